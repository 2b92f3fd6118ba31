"""Edits to a repository's plain files, with a record in each directory by which a later run takes them out again."""

import copy
import os
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal

import msgspec

from opfit.codec.documents import split_documents
from opfit.codec.emitter import dump
from opfit.codec.loader import YamlError, load
from opfit.codec.splice import edited_text
from opfit.data.patch import differences
from opfit.data.paths import ABSENT, Path, assign, lookup, present
from opfit.objects.resource import Resource
from opfit.repository.tree import Tree, joined
from opfit.system.errors import InputError

# Argo CD only reads files that end in .yaml, .yml, .json or .jsonnet.
RECORD = ".opfit-originals"
_HEADER = "# `opfit export argocd` changed these fields, and reads this file to change them back. Keep it in Git.\n"


class FieldEdit(msgspec.Struct, omit_defaults=True):
    """One field that was changed."""

    file: str
    # The object's kind, namespace and name. It is empty in a file that holds no object.
    object: str
    path: Annotated[list[str | int], msgspec.Meta(min_length=1)]
    was: Any = msgspec.UNSET
    now: Any = msgspec.UNSET
    # How many of the lists and mappings around the field were made for it.
    made: int = 0
    # The source that it is for, where one file has the edits of several.
    owner: str = ""

    def undone(self, body: Any) -> Any:
        """The document without this edit, unless the field has been changed since."""
        path = tuple(self.path)
        was, now = (ABSENT if each is msgspec.UNSET else each for each in (self.was, self.now))
        if isinstance(path[-1], int):
            # Other items may have come or gone before it.
            items = lookup(body, *path[:-1])
            if isinstance(items, list) and now in items:
                body = assign(body, path if lookup(body, *path) == now else (*path[:-1], items.index(now)), was)
        elif present(body, path) == now:
            body = assign(body, path, was)
        for length in range(len(path) - 1, len(path) - 1 - self.made, -1):
            if lookup(body, *path[:length]) in ({}, []):
                body = assign(body, path[:length], ABSENT)
        return body


class _Record(msgspec.Struct):
    format: Literal[1]
    edits: list[FieldEdit]


def recorded_edits(tree: Tree, directory: str) -> list[FieldEdit]:
    path = joined(directory, RECORD)
    try:
        return msgspec.convert(load(tree.text(path)), _Record).edits if tree.is_file(path) else []
    except (YamlError, msgspec.ValidationError):
        raise InputError(f"{tree.shown(path)} is damaged: restore it from Git") from None


def record_text(edits: list[FieldEdit]) -> str | None:
    """The text of a directory's record. There is none without edits."""
    return _HEADER + dump(msgspec.to_builtins(_Record(1, sorted(edits, key=lambda e: e.file)))) if edits else None


def restoring_edits(tree: Tree, files: list[str]) -> dict[str, str | None]:
    """The text of each edited file as it was. A field that has been changed since stays."""
    restored: dict[str, EditableFile] = {}
    for directory in (os.path.dirname(each) for each in files if os.path.basename(each) == RECORD):
        for edit in reversed(recorded_edits(tree, directory)):
            if tree.is_file(path := joined(directory, os.path.basename(edit.file))):
                if path not in restored:
                    restored[path] = EditableFile(tree.text(path), tree.shown(path))
                restored[path].change(edit.object, edit.undone)
    return {path: each.text() for path, each in restored.items()}


class EditableFile:
    """A file whose objects are changed one by one, by their names. Its comments and its layout stay."""

    def __init__(self, text: str | None, name: str) -> None:
        # A file that is not there yet has no text, and counts as an empty mapping.
        self._text, self._documents = text, split_documents(text or "", name)
        self._values = [each.value for each in self._documents] or [{}]
        self._places: dict[str, list[Path]] = {}
        for at, value in enumerate(self._values):
            is_list = str(lookup(value, "kind")).endswith("List") and isinstance(value.get("items"), list)
            for path in [(at, "items", index) for index in range(len(value["items"]))] if is_list else [(at,)]:
                self._places.setdefault(name_of(lookup(self._values, *path)), []).append(path)

    def copy(self) -> "EditableFile":
        return copy.copy(self)

    def change(self, name: str, change: Callable[[Any], Any]) -> None:
        for path in self._places.get(name, ()):
            self._values = assign(self._values, path, change(lookup(self._values, *path)))

    def check(self, name: str) -> None:
        """Raises InputError if the change to this object cannot be written."""
        for at, *_ in self._places.get(name, ()) if self._documents else ():
            edited_text(self._documents[int(at)], self._values[int(at)])

    def text(self) -> str | None:
        """The present text. A file of which nothing is left has none."""
        if not self._documents:
            return (self._text or "") + dump(self._values[0]) if self._values[0] else self._text
        if self._values == [{}] and self._documents[0].value:
            return None
        pairs = zip(self._documents, self._values, strict=True)
        return "".join(each.before + edited_text(each, value) + each.after for each, value in pairs)


def name_of(body: Any) -> str:
    """An object's kind, namespace and name. It is empty for a kustomization, and for what is no object."""
    is_object = lookup(body, "kind") and lookup(body, "metadata", "name")
    if not is_object or "kustomize.config" in str(body.get("apiVersion")):
        return ""
    resource = Resource(body)
    return "/".join(filter(None, (resource.kind, resource.namespace, resource.name)))


def field_edits(file: str, old: Any, new: Any, owner: str = "") -> Iterator[FieldEdit]:
    """The edits that turn a document of this file into another."""

    def leaves(path: Path, was: Any, now: Any, made: int) -> Iterator[FieldEdit]:
        if was is ABSENT and isinstance(now, dict) and now and isinstance(path[-1], str):
            for key, inner in now.items():
                yield from leaves((*path, key), ABSENT, inner, made + 1)
        elif was is ABSENT and isinstance(now, list) and now and isinstance(path[-1], str):
            for index, item in enumerate(now):
                yield from leaves((*path, index), ABSENT, item, made + 1)
        else:
            was, now = (msgspec.UNSET if each is ABSENT else each for each in (was, now))
            yield FieldEdit(os.path.basename(file), name_of(new), list(path), was, now, made, owner)

    for path, was, now in differences(old, new):
        yield from leaves(path, was, now, 0)
