"""Kustomize patches among the given files, which change a release after opfit has seen it."""

import os
import re
from collections.abc import Iterator
from typing import Any

from opfit.data.paths import Path, lookup
from opfit.export.gitops.files import KUSTOMIZE_GROUP, Files, field, file_of
from opfit.export.gitops.layout import FLUX_GROUP, Layout
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.results.codes import Code
from opfit.results.findings import Finding, warning
from opfit.system.files import read_file

_PATCH_LISTS: dict[str, list[Path]] = {
    KUSTOMIZE_GROUP: [("patches",), ("patchesStrategicMerge",), ("patchesJson6902",)],
    FLUX_GROUP: [("spec", "patches")],
}
# The fields of a HelmRelease or an Application that decide what its chart renders.
_CHART_INPUT = re.compile(r"\b(?:values\w*|postRenderers|chart|chartRef|helm|targetRevision)[\"']?(?:[:/]|\s*$)", re.M)


def without_patch_files(resources: list[Resource], files: Files) -> list[Resource]:
    """A strategic merge patch looks like the object that it changes."""
    paths = {_patch_file(cursor) for cursor in _patches(files)}
    patches = [each for file in files.all if os.path.realpath(file.name) in paths for each in file.resources]
    return [each for each in resources if each not in patches]


def unread_patches(releases: list[Resource], files: Files, layout: Layout) -> Iterator[Finding]:
    for cursor in _patches(files):
        path = _patch_file(cursor)
        text = read_file(path) if path else str(lookup(cursor.value, "patch") or cursor.value)
        for release in releases:
            if _changes(cursor, text, release, layout):
                message = f"a patch changes {release.label} later, so it may replace or outdate the derived values"
                fix = "move what the patch sets into the release, or export the output of `kustomize build`"
                yield warning(Code.VALUES_UNREAD, cursor, message, fix)


def _changes(patch: Cursor, text: str, release: Resource, layout: Layout) -> bool:
    target = lookup(patch.value, "target")
    if lookup(target, "kind") == "Kustomization":
        # Such a patch hands patches of its own to the Kustomizations below.
        return release.kind in text and bool(_CHART_INPUT.search(text))
    if not layout.may_include(patch.resource, release):
        return False
    if _CHART_INPUT.search(text) and _selects(target, text, release.kind, release.name):
        return True
    sources = field(release, ("spec", "valuesFrom"), list)
    return any(_selects(target, text, str(lookup(each, "kind")), str(lookup(each, "name"))) for each in sources)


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


def _selects(target: Any, text: str, kind: str, name: str) -> bool:
    """A target whose name is a pattern is taken to match."""
    if not target:
        return kind in text and name in re.findall(r"[\w.-]+", text)
    wanted = str(lookup(target, "name") or "")
    is_named = wanted == name or not re.fullmatch(r"[\w-]+", wanted)
    return lookup(target, "kind") in (None, kind) and is_named
