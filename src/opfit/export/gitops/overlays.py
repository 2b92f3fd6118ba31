"""Kustomize patches among the given files, which change a release after opfit has seen it."""

import os
import re
from collections.abc import Iterator
from typing import Any

from opfit.data.paths import Path, lookup
from opfit.export.gitops.files import KUSTOMIZE_GROUP, Files, field, file_of
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.results.codes import Code
from opfit.results.findings import Finding, warning
from opfit.system.files import read_file

_PATCH_LISTS: dict[str, list[Path]] = {
    KUSTOMIZE_GROUP: [("patches",), ("patchesStrategicMerge",), ("patchesJson6902",)],
    "kustomize.toolkit.fluxcd.io": [("spec", "patches")],
}
# The fields of a HelmRelease or an Application that decide what its chart renders.
_CHART_INPUT = re.compile(r"\b(?:values\w*|postRenderers|chart|chartRef|helm|targetRevision)[\"']?(?:[:/]|\s*$)", re.M)


def without_patch_files(resources: list[Resource], files: Files) -> list[Resource]:
    """A strategic merge patch looks like the object that it changes."""
    paths = {_patch_file(cursor) for cursor in _patches(files)}
    patches = [each for file in files.all if os.path.realpath(file.name) in paths for each in file.resources]
    return [each for each in resources if each not in patches]


def unread_patches(releases: list[Resource], files: Files) -> Iterator[Finding]:
    for cursor in _patches(files):
        path = _patch_file(cursor)
        text = read_file(path) if path else str(lookup(cursor.value, "patch") or cursor.value)
        for release in releases:
            if _CHART_INPUT.search(text) and _selects(lookup(cursor.value, "target"), text, release):
                message = f"a patch changes {release.label} later, so it may replace or outdate the derived values"
                fix = "move what the patch sets into the release, or export the output of `kustomize build`"
                yield warning(Code.VALUES_UNREAD, cursor, message, fix)


def _patches(files: Files) -> Iterator[Cursor]:
    for resource in (each for file in files.all for each in file.resources):
        for path in _PATCH_LISTS.get(resource.group, ()):
            yield from (Cursor.of(resource, (*path, index)) for index in range(len(field(resource, path, list))))


def _patch_file(patch: Cursor) -> str:
    """Empty for an inline patch."""
    name = patch.value if isinstance(patch.value, str) else lookup(patch.value, "path")
    if not isinstance(name, str) or "\n" in name:
        return ""
    return os.path.realpath(os.path.join(os.path.dirname(file_of(patch.resource)), name))


def _selects(target: Any, text: str, release: Resource) -> bool:
    """A target whose name is a pattern is taken to match."""
    if not target:
        return release.kind in text and release.name in re.findall(r"[\w.-]+", text)
    name = str(lookup(target, "name") or "")
    is_named = name == release.name or not re.fullmatch(r"[\w-]+", name)
    return lookup(target, "kind") in (None, release.kind) and is_named
