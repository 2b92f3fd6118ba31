"""Directories of a repository, built by the real kustomize.

Each build runs on a copy of just the files that its kustomizations name. So it leaves the work tree alone, reads
nothing outside it, and can be cached by those files.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from opfit.cache.entries import entry_for
from opfit.codec.documents import split_documents
from opfit.codec.emitter import dump
from opfit.codec.loader import load
from opfit.data.paths import lookup
from opfit.objects.reader import read_rendered
from opfit.objects.resource import Resource
from opfit.repository.tree import Tree, joined
from opfit.sources.overlays import build_overlay
from opfit.sources.values import values_in
from opfit.system.errors import InputError
from opfit.system.files import scratch_directory

Kustomization = dict[str, Any]

_PLUGIN_FIELDS = ("generators", "transformers", "validators")
_PATH_FIELDS = frozenset(
    (
        *_PLUGIN_FIELDS,
        *("resources", "bases", "components", "crds", "configurations", "patchesStrategicMerge"),
        *("path", "paths", "files", "envs", "env", "targetFilePath"),
    )
)
_ORIGIN = re.compile(r"^    config\.kubernetes\.io/origin: \|\n((?:      .*\n)+)", re.MULTILINE)
_NO_ANNOTATIONS = re.compile(r"^  annotations:\n(?!    )", re.MULTILINE)


class BuiltObject(Struct, frozen=True):
    resource: Resource
    # The path in the tree of the file that it came from. Where kustomize does not say, it is the kustomization's.
    file: str


def read_kustomization(tree: Tree, directory: str) -> Kustomization | None:
    """The content of a directory's kustomization file, if it has one."""
    file = tree.kustomization_in(directory)
    return values_in(tree.text(file), tree.shown(file), "a kustomization") if file else None


def with_paths(value: Any, change: Callable[[str, str], str], key: str = "") -> Any:
    """A kustomization with `change(path, key)` in place of each text that may be a path."""
    if isinstance(value, dict):
        return {name: with_paths(item, change, name) for name, item in value.items()}
    if isinstance(value, list):
        return [with_paths(item, change, key) for item in value]
    if not isinstance(value, str) or key not in _PATH_FIELDS or "\n" in value:
        return value
    name, equals, path = value.rpartition("=") if key == "files" else ("", "", value)
    return name + equals + change(path, key)


def files_of(tree: Tree, directory: str, kustomization: Kustomization) -> tuple[dict[str, bytes], bool]:
    """The files that a build reads besides its own kustomization, and whether the tree has all that it names."""
    files: dict[str, bytes] = {}
    is_complete = True

    def visit(holder: str, content: Any, plugin_root: str = "") -> None:
        def take(name: str, key: str) -> str:
            nonlocal is_complete
            path = joined(holder, name)
            if tree.is_file(path):
                is_new = path not in files
                files.setdefault(path, tree.read(path))
                if is_new and (key in _PLUGIN_FIELDS or plugin_root):
                    # A plugin's paths start at the kustomization that uses it.
                    for document in split_documents(tree.text(path), tree.shown(path)):
                        visit(plugin_root or holder, document.value)
            elif (file := tree.kustomization_in(path)) and file not in files:
                files[file] = tree.read(file)
                visit(path, read_kustomization(tree, path), holder if key in _PLUGIN_FIELDS else plugin_root)
            elif not file and ("://" in name or key in ("resources", "bases", "components")):
                is_complete = False
            if os.path.isabs(name) and os.path.isfile(name):
                raise InputError(f"{tree.shown(holder)}: its kustomization reads {name}, outside the repository")
            return name

        with_paths(content, take)

    visit(directory, kustomization)
    return files, is_complete


def build(tree: Tree, directory: str, kustomization: Kustomization) -> list[BuiltObject]:
    """The objects of a directory, with `kustomization` in place of its own file."""
    if not kustomization:
        return []
    files, is_complete = files_of(tree, directory, kustomization)
    own = dump(kustomization | {"buildMetadata": ["originAnnotations"]}).encode()
    own_file = tree.kustomization_in(directory) or joined(directory, "kustomization.yaml")
    files[own_file] = own
    text = built_text(files, directory, tree.shown(directory), is_repeatable=is_complete)
    built = []
    for document in split_documents(text, directory):
        origin = _ORIGIN.search(document.text)
        plain = _NO_ANNOTATIONS.sub("", _ORIGIN.sub("", document.text, 1), 1)
        file = (origin and _file_of(load(origin[1]), directory)) or own_file
        built += [BuiltObject(each, file) for each in read_rendered(plain, tree.shown(directory))]
    return built


def built_text(files: Mapping[str, bytes], directory: str, title: str, *, is_repeatable: bool = True) -> str:
    """What kustomize prints for a directory among these files."""
    entry = entry_for([], is_patched=True).part("kustomize", directory, sorted(files.items()))
    if is_repeatable and (known := entry.read(str)) is not None:
        return known
    with scratch_directory() as scratch:
        root = os.path.realpath(scratch)
        for path, content in files.items():
            Path(root, path).parent.mkdir(parents=True, exist_ok=True)
            Path(root, path).write_bytes(content)
        try:
            text = build_overlay(os.path.join(root, directory), title, ["--load-restrictor=LoadRestrictionsNone"])
        except InputError as error:
            lines = (each for each in str(error).splitlines() if not each.startswith("# Warning:"))
            raise InputError("\n".join(lines).replace(f"{root}/", "")) from None
    if is_repeatable:
        entry.write(text)
    return text


def written_as(built: Resource, candidates: Iterable[Resource]) -> Resource | None:
    """The object that a built one came from. Kustomize may have added to its name, and changed its namespace."""
    return max(
        (each for each in candidates if each.kind == built.kind),
        key=lambda each: (each.name in built.name, len(each.name), each.namespace == built.namespace),
        default=None,
    )


def line_of(tree: Tree, file: str, built: Resource) -> int:
    """The line at which a built object starts in its file."""
    lines: dict[Resource, int] = {}
    with suppress(InputError):
        for document in split_documents(tree.text(file), file):
            if built.kind in document.text and lookup(document.value, "kind") == built.kind:
                lines[Resource(document.value)] = document.line()
    written = written_as(built, lines)
    return lines[written] if written else 1


def _file_of(origin: dict[str, str], directory: str) -> str:
    path = origin.get("path") or origin.get("configuredIn")
    return joined(directory, path) if path and "repo" not in origin else ""
