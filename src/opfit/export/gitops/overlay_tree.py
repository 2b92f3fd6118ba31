"""The directory of overlays that fits one Flux cluster, and the edits that make the cluster's own files refer to it."""

import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from msgspec import Struct, field

from opfit.codec.documents import Document
from opfit.codec.emitter import dump
from opfit.codec.splice import edited_file
from opfit.data.paths import lookup
from opfit.export.gitops.patches import ObjectPatch, file_stems, object_patch, unexpected
from opfit.export.selectors import Selectors
from opfit.objects.resource import Body, Resource
from opfit.output.names import slug
from opfit.repository.fields import field as field_of
from opfit.repository.flux.kustomization import directory_of, generated_kustomization, own_kustomization, scanned
from opfit.repository.flux.objects import Applied
from opfit.repository.flux.reader import Build, FluxCluster
from opfit.repository.flux.restore import Original, marked, may_be_flux_kustomization, original_of
from opfit.repository.kustomize import Kustomization, build, with_paths
from opfit.repository.model import Declaration
from opfit.repository.tree import Tree, is_inside, joined
from opfit.results.codes import Code
from opfit.results.findings import Finding, listing
from opfit.system.errors import InputError

_HEADER = "# Written by `opfit export flux`, which replaces this file on its next run.\n"
_LISTED = "# Flux took every file of the directory. They are listed here, so export again when you add one.\n"
_POINTERS = ("path", "components", "sourceRef")
_COMPONENT = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}
# What Flux adds with these fields runs after a component, and could undo it.
_AFTER_COMPONENTS = ("patches", "patchesStrategicMerge", "patchesJson6902", "images", "namePrefix", "nameSuffix")

# Paths in the repository, with their new texts.
Texts = dict[str, str]


class BuildChanges(Struct, frozen=True):
    """What fitting makes of one Kustomization."""

    patches: list[ObjectPatch] = field(default_factory=list)
    # New objects, by the names of their files.
    added: dict[str, Body] = field(default_factory=dict)

    def result_of(self, applied: Applied) -> Body:
        """The object with the patches so far."""
        results = (each.result for each in reversed(self.patches) if each.object is applied and each.result)
        return next(results, applied.built.body)


class _OverlayForm(NamedTuple):
    """One way to write an overlay."""

    # The fields that point the Flux Kustomization at it.
    pointers: dict[str, Any]
    # Its kustomization without the changes, and a comment on that.
    base: Kustomization
    note: str = ""


def overlay_name(kustomization: Declaration) -> str:
    namespace, name = kustomization.namespace, kustomization.name
    return slug(name) if namespace in ("flux-system", "") else f"{slug(namespace)}_{slug(name)}"


def overlay_tree(cluster: FluxCluster, changes: Mapping[Build, BuildChanges], out: str) -> tuple[Texts, list[Finding]]:
    """The files under `out`, and the edited ones of the cluster's directory. Kustomize has confirmed each overlay."""
    writer = _OverlayWriter(cluster, changes, out)
    # A parent's overlay points its Kustomizations at theirs, so those come first.
    for built in reversed(cluster.builds[1:]):
        writer.write_overlay(built)
    writer.write_root()
    if writer.texts:
        writer.texts |= _top(cluster, out)
    return writer.texts, writer.findings


def _top(cluster: FluxCluster, out: str) -> Texts:
    """An empty kustomization in `out`. Where Flux takes every file of a directory, it then passes over the overlays."""
    top = marked(
        {"resources": [], "buildMetadata": ["originAnnotations"]}, Original(cluster=cluster.builds[0].directory)
    )
    return {joined(out, "kustomization.yaml"): _HEADER + dump(top)}


def _listed(tree: Tree, directory: str, holder: str) -> Kustomization:
    """A kustomization for `holder` with the files that Flux takes from a directory without one."""
    entries = (each for each in scanned(tree, directory) if original_of(tree, each) is None)
    return {"resources": [os.path.relpath(tree.in_repository(each), holder) for each in entries]}


class _OverlayWriter:
    """Collects the texts of the overlays, each in the first form that kustomize confirms."""

    def __init__(self, cluster: FluxCluster, changes: Mapping[Build, BuildChanges], out: str) -> None:
        self._cluster, self._tree, self._changes, self._out = cluster, cluster.tree, changes, out
        # The new `path`, `components` and `sourceRef` of each Flux Kustomization that has an overlay.
        self._pointers: dict[Applied, dict[str, Any]] = {}
        self.texts: Texts = {}
        self.findings: list[Finding] = []

    def write_overlay(self, built: Build) -> None:
        changes = self._with_pointers(built, self._pointers)
        if not (changes.patches or changes.added):
            return
        assert built.object
        directory = joined(self._out, overlay_name(built.declaration))
        files = {joined(directory, each.name): each.text for each in changes.patches}
        files |= {joined(directory, name): dump(body) for name, body in changes.added.items()}
        own = {"resources": list(changes.added), "transformers": [each.name for each in changes.patches]}
        problem = ""
        for pointers, base, note in self._forms(built, directory):
            kustomization = base | {key: [*(base.get(key) or ()), *names] for key, names in own.items() if names}
            texts = files | {joined(directory, "kustomization.yaml"): _HEADER + note + dump(kustomization)}
            flux = built.flux.with_body(built.flux.body | {"spec": built.flux.body["spec"] | pointers})
            if not (problem := self._problem(built, changes, texts, flux)):
                self.texts |= texts
                self._pointers[built.object] = pointers
                self._refuse_withheld(flux, texts)
                return
        self._refuse(built, problem)

    def _pointers_to(self, built: Build, overlay: str) -> tuple[dict[str, Any], Original]:
        """The fields that point a Flux Kustomization at its overlay, and what they were."""
        assert built.object
        flux, written = built.flux, built.object.built
        pointers: dict[str, Any] = {"path": f"./{overlay}"}
        if components := field_of(flux, ("spec", "components"), list):
            paths = (built.tree.in_repository(joined(built.directory, each)) for each in components)
            pointers["components"] = [os.path.relpath(each, overlay) for each in paths]
        reference = field_of(flux, ("spec", "sourceRef"), dict)
        # An artifact holds only a part of the repository, and not the overlay.
        if (whole := self._cluster.sources.git_reference(reference, flux)) != reference:
            pointers["sourceRef"] = whole
        source = field_of(written, ("spec", "sourceRef"), dict) if "sourceRef" in pointers else {}
        return pointers, Original(
            field_of(written, ("spec", "path"), str), field_of(written, ("spec", "components"), list), source
        )

    def _forms(self, built: Build, overlay: str) -> Iterator[_OverlayForm]:
        """The ways in which an overlay can get the old objects, best first."""
        old = built.tree.in_repository(built.directory)
        pointers, original = self._pointers_to(built, overlay)
        if not built.tree.kustomization_in(built.directory):
            if component := self._as_component(built, overlay):
                yield component
            yield _OverlayForm(pointers, marked(_listed(built.tree, built.directory, overlay), original), _LISTED)
            return
        yield _OverlayForm(pointers, marked({"resources": [os.path.relpath(old, overlay)]}, original))

        def moved(name: str, _: str) -> str:
            path = joined(built.directory, name)
            exists = built.tree.is_file(path) or built.tree.is_directory(path)
            return os.path.relpath(built.tree.in_repository(path), overlay) if exists else name

        # Flux edits the kustomization file itself, which is not always the same as adding a layer on top of it.
        note = f"# This repeats the kustomization of {old}, so export again when that changes.\n"
        repeated = with_paths(own_kustomization(built.tree, built.directory), moved)
        yield _OverlayForm(pointers, marked(repeated, original), note)

    def _as_component(self, built: Build, overlay: str) -> _OverlayForm | None:
        """The overlay as the last of `spec.components`, which leaves it to Flux to find the directory's files."""
        assert built.object
        flux, written = built.flux, built.object.built
        path, others = os.path.relpath(overlay, built.directory), field_of(written, ("spec", "components"), list)
        # A variable may stand for more than one directory.
        is_reachable = built.tree is self._tree and joined(directory_of(written), path) == overlay
        if not is_reachable or any(lookup(flux.body, "spec", name) for name in _AFTER_COMPONENTS):
            return None
        # The patches are for the objects in this namespace, which Flux would only set afterwards.
        namespace = field_of(flux, ("spec", "targetNamespace"), str)
        base = marked({"namespace": namespace} if namespace else {}) | _COMPONENT
        return _OverlayForm({"components": [*others, path]}, base)

    def _with_pointers(self, built: Build, pointers: Mapping[Applied, dict[str, Any]]) -> BuildChanges:
        """The build's changes, with a patch for each of its Flux Kustomizations that `pointers` has."""
        own = self._changes[built]
        changes = BuildChanges(list(own.patches), own.added)
        stems, selectors = file_stems(built.objects), Selectors(each.built for each in built.objects)
        for each in filter(pointers.__contains__, built.objects):
            before = changes.result_of(each)
            after = before | {"spec": before["spec"] | pointers[each]}
            changes.patches.append(object_patch(f"{stems[each]}.path.yaml", each, before, after, selectors))
        return changes

    def write_root(self) -> None:
        """Edits the files of the cluster's own directory, whose path `flux bootstrap` insists on."""
        root, problem = self._cluster.builds[0], ""
        for edits_in_place in (True, False):
            texts, edited = self._pointed_in_place(root) if edits_in_place else ({}, set())
            changes = self._with_pointers(root, {k: each for k, each in self._pointers.items() if k not in edited})
            for by_holder in self._holders(root, changes):
                attempt = dict(texts)
                for holder, own in by_holder.items():
                    attempt |= self._transformers_for(root, holder, own)
                expected = self._with_pointers(root, self._pointers)
                if not (problem := self._problem(root, expected, self.texts | attempt, root.flux)):
                    self.texts |= attempt
                    self._refuse_withheld(root.flux, attempt)
                    return
        self._refuse(root, problem)

    def _pointed_in_place(self, root: Build) -> tuple[Texts, set[Applied]]:
        """The cluster's files with their Kustomizations pointed at overlays, but for those that are patched."""
        waiting = [each for each in root.objects if each in self._pointers and is_inside(each.file, root.directory)]
        edited: set[Applied] = set()

        def pointed(document: Document, file: str) -> Any:
            if may_be_flux_kustomization(document) and isinstance(spec := lookup(document.value, "spec"), dict):
                for each in waiting:
                    is_same = all(spec.get(key) == each.built.body["spec"].get(key) for key in _POINTERS)
                    if each.file == file and is_same and each.built.name == lookup(document.value, "metadata", "name"):
                        edited.add(each)
                        return document.value | {"spec": spec | self._pointers[each]}
            return None

        texts = {}
        for file in sorted({each.file for each in waiting if self._tree.is_file(each.file)}):
            texts[file] = edited_file(self._tree.text(file), self._tree.shown(file), lambda each: pointed(each, file))  # noqa: B023
        return texts, edited

    def _holders(self, root: Build, changes: BuildChanges) -> Iterator[dict[str, BuildChanges]]:
        """The ways to share the changes among the Kustomize directories under the cluster's, best first."""
        if not self._tree.kustomization_in(root.directory):
            directories = [each for each in scanned(self._tree, root.directory) if self._tree.is_directory(each)]
            by_holder: dict[str, BuildChanges] = {}
            for patch in changes.patches:
                holder = next((each for each in directories if is_inside(patch.object.file, each)), "")
                by_holder.setdefault(holder, BuildChanges()).patches.append(patch)
            if changes.added:
                by_holder.setdefault(next(iter(by_holder), ""), BuildChanges()).added.update(changes.added)
            if "" not in by_holder:
                yield by_holder
        yield {root.directory: changes} if changes.patches or changes.added else {}

    def _transformers_for(self, root: Build, holder: str, changes: BuildChanges) -> Texts:
        """The directories with these changes, and the holder's kustomization file with references to them."""
        inside = os.path.relpath(holder, root.directory)
        name = overlay_name(root.declaration)
        if inside not in (".", "flux-system"):
            name += f".{slug(inside)}"
        parts = {
            "resources": (f"{name}.objects", {name: dump(body) for name, body in changes.added.items()}),
            "transformers": (name, {each.name: each.text for each in changes.patches}),
        }
        texts: Texts = {}
        references = {}
        for key, (folder, files) in parts.items():
            if files:
                files = files | {"kustomization.yaml": _HEADER + dump(marked({"resources": list(files)}))}
                texts |= {joined(self._out, f"{folder}/{file}"): text for file, text in files.items()}
                references[key] = os.path.relpath(joined(self._out, folder), holder)

        def referring(kustomization: Kustomization) -> Kustomization:
            return kustomization | {key: [*(kustomization.get(key) or ()), path] for key, path in references.items()}

        if file := self._tree.kustomization_in(holder):
            return texts | {
                file: edited_file(self._tree.text(file), self._tree.shown(file), lambda each: referring(each.value))
            }
        listed = marked(referring(_listed(self._tree, holder, holder)))
        return texts | {joined(holder, "kustomization.yaml"): _HEADER + _LISTED + dump(listed)}

    def _problem(self, built: Build, changes: BuildChanges, texts: Texts, flux: Resource) -> str:
        """What is wrong with the objects that Flux would build from these files. It is empty if nothing is."""
        tree = self._tree.edited(texts | _top(self._cluster, self._out))
        directory = directory_of(flux) if built.object else built.directory
        try:
            objects = build(tree, directory, generated_kustomization(tree, directory, flux))
        except InputError as error:
            return str(error)
        results: dict[Applied, Body | None] = {each.object: each.result for each in changes.patches}
        results |= {each.object: None for each in changes.patches if each.result is None}
        wrong = unexpected((each.resource for each in objects), built.objects, results, list(changes.added.values()))
        return f"{listing(wrong, 4)} would not be as fitted" if wrong else ""

    def _refuse_withheld(self, flux: Resource, texts: Texts) -> None:
        """Raises InputError if the Kustomization's source would not give these files to Flux."""
        for path in (each for each in texts if is_inside(each, self._out)):
            if source := self._cluster.sources.withholding(flux, path):
                fix = "change its spec.ignore or spec.sparseCheckout, or choose another --out"
                raise InputError(f"{source.label} keeps {self._out} from Flux: {fix}")

    def _refuse(self, built: Build, problem: str) -> None:
        message = f"no overlay can fit {built.declaration.key}: {problem}"
        fix = "export without --only, with every chart available; or leave it out of the profile's changes"
        self.findings.append(built.declaration.error(Code.VALUES_CANNOT_CARRY, message, fix))
