"""A Flux Kustomization's build, as in https://github.com/fluxcd/pkg/blob/main/kustomize/kustomize_generator.go."""

import os
from collections.abc import Iterator

from opfit.codec.emitter import dump
from opfit.data.paths import lookup
from opfit.objects.resource import Resource
from opfit.repository.fields import field, item_paths
from opfit.repository.flux.objects import Objects, data_of
from opfit.repository.flux.variables import Variables
from opfit.repository.kustomize import Kustomization, read_kustomization
from opfit.repository.tree import Tree, from_root, joined
from opfit.system.errors import InputError

_SUBSTITUTE_FROM = ("spec", "postBuild", "substituteFrom")


def directory_of(kustomization: Resource) -> str:
    return from_root(field(kustomization, ("spec", "path"), str))


def scanned(tree: Tree, directory: str) -> Iterator[str]:
    """What Flux takes from a directory without a kustomization file: YAML at any depth, and Kustomize directories."""
    for path in tree.entries(directory):
        if tree.is_file(path):
            if path.endswith((".yaml", ".yml")):
                yield path
        elif tree.kustomization_in(path):
            yield path
        else:
            yield from scanned(tree, path)


def own_kustomization(tree: Tree, directory: str) -> Kustomization:
    """A directory's kustomization file, or the one that Flux makes up for it."""
    if not tree.is_directory(directory):
        raise InputError(f"its path, {directory}, is not in the repository")
    if (written := read_kustomization(tree, directory)) is not None:
        return written
    return {"resources": [f"./{os.path.relpath(each, directory)}" for each in scanned(tree, directory)]}


def generated_kustomization(tree: Tree, directory: str, flux: Resource) -> Kustomization:
    """A directory's kustomization, with what the Flux Kustomization adds to it."""
    result = dict(own_kustomization(tree, directory))
    for name, own_name in (
        ("targetNamespace", "namespace"),
        ("namePrefix", "namePrefix"),
        ("nameSuffix", "nameSuffix"),
    ):
        if text := field(flux, ("spec", name), str):
            result[own_name] = text
    components = [field(flux, path, str) for path in item_paths(flux, ("spec", "components"))]
    if lookup(flux.body, "spec", "ignoreMissingComponents"):
        components = [each for each in components if tree.is_directory(joined(directory, each))]
    operations = [field(flux, path, dict) for path in item_paths(flux, ("spec", "patchesJson6902"))]
    additions = {
        "components": components,
        "patches": field(flux, ("spec", "patches"), list),
        "patchesStrategicMerge": list(map(dump, field(flux, ("spec", "patchesStrategicMerge"), list))),
        "patchesJson6902": [each | {"patch": dump(each.get("patch"))} for each in operations],
    }
    for name, added in additions.items():
        if added:
            result[name] = [*_listed(result, name), *added]
    for path in item_paths(flux, ("spec", "images")):
        result["images"] = _with_image(_listed(result, "images"), field(flux, path, dict))
    return result


def _listed(kustomization: Kustomization, name: str) -> list[dict[str, str]]:
    if not isinstance(items := kustomization.get(name) or [], list):
        raise InputError(f"{name} must be a list in its kustomization file")
    return items


def _with_image(images: list[dict[str, str]], image: dict[str, str]) -> list[dict[str, str]]:
    """The entries with one more, merged into any of its name. A tag and a digest replace each other."""
    for index, old in enumerate(images):
        if lookup(old, "name") == image.get("name"):
            replaced = ("newTag", "digest") if image.get("newTag") or image.get("digest") else ()
            kept = {key: value for key, value in old.items() if key not in replaced}
            return [*images[:index], kept | image, *images[index + 1 :]]
    return [*images, image]


def has_its_variables(flux: Resource, objects: Objects) -> bool:
    return all(objects.find("", field(flux, path, dict), flux) for path in item_paths(flux, _SUBSTITUTE_FROM))


def variables_of(flux: Resource, decoy: Resource, objects: Objects) -> tuple[Variables, Variables]:
    """A Kustomization's variables, and the same with another value for each that came from a Secret."""
    values: dict[str, str] = {}
    decoys: dict[str, str] = {}
    is_complete = True
    for path in item_paths(flux, _SUBSTITUTE_FROM):
        source = objects.find("", field(flux, path, dict), flux)
        try:
            data = data_of(source) if source else None
        except InputError:
            data = None
        # Even an optional one may be in the cluster, and what is unknown is better left than made empty.
        is_complete = is_complete and data is not None
        if data:
            values, decoys = values | data.texts, decoys | data.decoys
    inline = ("spec", "postBuild", "substitute")
    for name in field(flux, inline, dict):
        values[name], decoys[name] = (_text(each, (*inline, name)) for each in (flux, decoy))
    real, other = ({name: text.replace("\n", "") for name, text in each.items()} for each in (values, decoys))
    return Variables(real, is_complete), Variables(other, is_complete)


def _text(flux: Resource, path: tuple[str, ...]) -> str:
    value = lookup(flux.body, *path)
    return str(value).lower() if isinstance(value, bool) else str(field(flux, path, str))
