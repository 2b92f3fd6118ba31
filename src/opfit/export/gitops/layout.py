"""Which kustomizations include each of the given files, and the namespace that they put it in."""

import os
from collections.abc import Iterator

from opfit.data.paths import lookup
from opfit.export.gitops.files import KUSTOMIZE_GROUP, Files, field
from opfit.objects.resource import Resource

FLUX_GROUP = "kustomize.toolkit.fluxcd.io"


class Layout:
    """A kustomization is either Kustomize's file or Flux's object of that name."""

    def __init__(self, files: Files) -> None:
        self._files = files
        overlays = [each for file in files.all for each in file.resources if each.group == KUSTOMIZE_GROUP]
        self._overlays = {os.path.dirname(_path_of(each)): each for each in overlays}
        # By the real path of a file, or of a directory with a kustomization.yaml.
        self._includers: dict[str, list[Resource]] = {}
        for directory, overlay in self._overlays.items():
            for name in (each for key in ("resources", "bases", "components") for each in field(overlay, (key,), list)):
                self._includers.setdefault(os.path.realpath(os.path.join(directory, str(name))), []).append(overlay)
        paths = [os.path.realpath(file.name) for file in files.all]
        for kustomization in files.of_kind(FLUX_GROUP, "Kustomization"):
            for path in self._built_by(kustomization, paths):
                self._includers.setdefault(path, []).append(kustomization)

    def set_namespaces(self, default: str) -> None:
        """A file that goes to several namespaces gets `default`, since what is written has to hold in each."""
        for resource in (each for file in self._files.all for each in file.resources):
            found = {_outermost_namespace(chain) or resource.namespace for chain in self._chains(resource)}
            resource.namespace = found.pop() if len(found) == 1 else default

    def may_include(self, kustomization: Resource, resource: Resource) -> bool:
        """A component changes its includer's resources, and one whose files are not given may hold any."""
        is_known = any(kustomization in each for each in self._includers.values())
        if kustomization.kind == "Component" or not is_known:
            return True
        chains = list(self._chains(resource))
        return chains == [[]] or any(kustomization in chain for chain in chains)

    def _chains(self, resource: Resource, inner: tuple[Resource, ...] = ()) -> Iterator[list[Resource]]:
        """Each way in which a resource is built, as the kustomizations from the innermost to the outermost."""
        path = _path_of(resource)
        if resource.group == KUSTOMIZE_GROUP:
            path, inner = os.path.dirname(path), (*inner, resource)
        includers = [each for each in self._includers.get(path, ()) if each not in inner]
        if not includers:
            yield list(inner)
        for each in includers:
            # Flux builds each of its Kustomizations apart from the one that holds it.
            yield from [[*inner, each]] if each.group == FLUX_GROUP else self._chains(each, inner)

    def _built_by(self, kustomization: Resource, paths: list[str]) -> set[str]:
        """Its path starts at a repository's root, so it stands for the one given directory that ends so."""
        ending = os.sep + os.path.normpath(field(kustomization, ("spec", "path"), str)).strip(os.sep)
        roots = {path.rpartition(ending + os.sep)[0] + ending for path in paths if ending + os.sep in path}
        if len(roots) != 1:
            return set()
        root = roots.pop() + os.sep
        # Flux takes every file below, but leaves a directory with a kustomization.yaml to that.
        overlays = sorted(each for each in self._overlays if (each + os.sep).startswith(root))
        inside = (path for path in paths if path.startswith(root))
        return {next((each for each in overlays if path.startswith(each + os.sep)), path) for path in inside}


def _outermost_namespace(chain: list[Resource]) -> str:
    names = (lookup(each.body, "namespace") or lookup(each.body, "spec", "targetNamespace") for each in reversed(chain))
    return str(next(filter(None, names), ""))


def _path_of(resource: Resource) -> str:
    assert resource.origin
    return os.path.realpath(resource.origin.document.file)
