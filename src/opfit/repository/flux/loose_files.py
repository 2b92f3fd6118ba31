"""HelmReleases in files that are given without their cluster, as each kustomization among those files builds them."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from opfit.objects.resource import Resource
from opfit.repository.flux.kustomization import directory_of, generated_kustomization, variables_of
from opfit.repository.flux.objects import KUSTOMIZE_GROUP, Applied, Objects, applied
from opfit.repository.flux.variables import Variables
from opfit.repository.kustomize import BuiltObject, build, files_of, read_kustomization, written_as
from opfit.repository.tree import Tree, joined
from opfit.sources.load import KUSTOMIZATION_FILES
from opfit.system.errors import InputError

# Each round follows one more level of nested Kustomizations.
_MOST_ROUNDS = 8


class Variant(Struct, frozen=True):
    """One way in which a document is deployed."""

    object: Applied
    # Those of its own build come first.
    neighbours: Objects
    # None if no Flux Kustomization among the files builds it.
    variables: Variables | None


class LooseFiles(Struct, frozen=True):
    """How the objects in the given files are deployed."""

    # By document. One that is only a patch has none.
    variants: dict[Resource, list[Variant]]
    # What kustomize says of each directory that it cannot build.
    failures: dict[str, str]


class _Root(Struct, frozen=True):
    directory: str
    flux: Resource | None = None


def read_loose_files(tree: Tree, documents: Mapping[str, list[Resource]]) -> LooseFiles:
    """Finds how each object is deployed. `documents` has those of each given file, by its path in the tree."""
    read = LooseFiles({each: [] for own in documents.values() for each in own}, {})
    objects, earlier = Objects(), None
    for _ in range(_MOST_ROUNDS):
        roots = list(_roots(tree, documents, read))
        variables = [_variables(each.flux, objects) for each in roots]
        if (state := ([(each.directory, each.flux and each.flux.body) for each in roots], variables)) == earlier:
            break
        earlier, objects = state, Objects()
        read = _read(tree, documents, list(zip(roots, variables, strict=True)), objects)
    return read


def _roots(tree: Tree, documents: Mapping[str, list[Resource]], known: LooseFiles) -> Iterator[_Root]:
    """The directories that Flux Kustomizations name, and the Kustomize directories that no other one includes."""
    directories = {os.path.dirname(each) for each in documents if os.path.basename(each) in KUSTOMIZATION_FILES}
    included: set[str] = set()
    for file, own in documents.items():
        for document in (each for each in own if (each.group, each.kind) == (KUSTOMIZE_GROUP, "Kustomization")):
            for flux in [each.object.resource for each in known.variants[document]] or [document]:
                if directory := _directory_for(tree, file, directory_of(flux)):
                    included |= {tree.kustomization_in(directory), *_inputs(tree, _Root(directory, flux))}
                    yield _Root(directory, flux)
    for directory in directories:
        included.update(_inputs(tree, _Root(directory)))
    for directory in sorted(directories):
        is_component = (read_kustomization(tree, directory) or {}).get("kind") == "Component"
        if tree.kustomization_in(directory) not in included and not is_component:
            yield _Root(directory)


def _directory_for(tree: Tree, file: str, path: str) -> str:
    """The directory that a Flux Kustomization's path names, from a root somewhere above its own file."""
    above = [str(each) for each in Path(file).parents]
    git_roots = [each for each in above if os.path.exists(tree.on_disk(joined(each, ".git")))]
    candidates = git_roots[:1] or ([] if path == "." else above[:-1])
    return next(filter(tree.is_directory, (joined(each, path) for each in candidates)), "")


def _kustomization(tree: Tree, root: _Root) -> dict[str, object]:
    return generated_kustomization(tree, root.directory, root.flux or Resource({}))


def _inputs(tree: Tree, root: _Root) -> set[str]:
    return set(files_of(tree, root.directory, _kustomization(tree, root))[0])


def _variables(flux: Resource | None, objects: Objects) -> tuple[Variables, Variables]:
    try:
        return variables_of(flux or Resource({}), flux or Resource({}), objects)
    except InputError:
        # Each cluster may have its own ConfigMap of that name.
        return Variables(is_complete=False), Variables(is_complete=False)


def _read(
    tree: Tree,
    documents: Mapping[str, list[Resource]],
    roots: list[tuple[_Root, tuple[Variables, Variables]]],
    everything: Objects,
) -> LooseFiles:
    read = LooseFiles({each: [] for own in documents.values() for each in own}, {})
    loose = dict(documents)
    for root, (variables, decoys) in roots:
        inputs = _inputs(tree, root)
        if inputs.isdisjoint(documents) and root.flux:
            continue
        try:
            built = build(tree, root.directory, _kustomization(tree, root))
            objects = [applied(each, tree, variables, decoys, upstream=False) for each in built]
        except InputError as error:
            read.failures[root.directory] = str(error)
            continue
        neighbours = Objects(everything)
        neighbours.add(objects)
        everything.add(objects)
        for each in objects:
            if document := written_as(each.built, documents.get(each.file, [])):
                read.variants[document].append(Variant(each, neighbours, variables if root.flux else None))
        for path in inputs:
            loose.pop(path, None)
    for file, own in loose.items():
        objects = [
            applied(BuiltObject(each.copy(), file), tree, Variables(), Variables(), upstream=False) for each in own
        ]
        everything.add(objects)
        for document, each in zip(own, objects, strict=True):
            read.variants[document].append(Variant(each, everything, None))
    return read
