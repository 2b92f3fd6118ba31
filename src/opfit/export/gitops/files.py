"""The user's own files: read whole, edited in place, and written back with their comments."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from opfit.codec.documents import Document, split_documents
from opfit.codec.emitter import dump
from opfit.codec.splice import splice, with_aliases_apart
from opfit.data.paths import Path, assign, lookup
from opfit.objects.resource import Origin, Resource
from opfit.sources.load import manifest_files
from opfit.system.errors import InputError
from opfit.system.files import read_file, read_stream

KUSTOMIZE_GROUP = "kustomize.config.k8s.io"
_KUSTOMIZATION_FILES = ("kustomization.yaml", "kustomization.yml")
_NOUNS: dict[type, str] = {dict: "a mapping", list: "a list", str: "a string"}


class File(Struct, eq=False):
    """It may also hold what is no Kubernetes object, such as a chart's values."""

    name: str
    text: str
    documents: list[Document]
    resources: list[Resource]

    def edited_text(self) -> str:
        """With the present bodies of its resources."""
        if not self.documents:
            return self.text
        pieces = []
        for document in self.documents:
            value = document.value
            for resource in self.resources:
                if resource.origin and resource.origin.document is document and not resource.is_as_read:
                    value = assign(value, resource.origin.path, resource.body)
            pieces += [document.before, _text_of(document, value), document.after]
        return "".join(pieces)


class Files:
    def __init__(self, locations: Sequence[str], namespace: str = "") -> None:
        names = [name for each in locations for name in (_files_under(each) if os.path.isdir(each) else [each])]
        distinct = {os.path.realpath(name): name for name in names}.values()
        self.all = [_read(name, namespace, is_named=name in locations) for name in distinct]

    def of_kind(self, group: str, kind: str) -> list[Resource]:
        return [each for file in self.all for each in file.resources if (each.group, each.kind) == (group, kind)]

    def find(self, group: str, kind: str, name: Any, namespace: str) -> Resource | None:
        """An object without a namespace gets one from a kustomization, so it may be in any."""
        named = [each for each in self.of_kind(group, kind) if each.name == name]
        exact = [each for each in named if each.namespace == namespace]
        found = exact or [each for each in named if not each.namespace or not namespace]
        if other := next((each for each in found if each.body != found[0].body), None):
            raise given_twice(other, (), file_of(found[0]))
        return found[0] if found else None

    def values_file(self, names: Sequence[str], chart_directory: str) -> str | None:
        """The text of the file that has one of these relative paths: in the chart, or else among the given ones."""
        for name in map(os.path.normpath, names):
            path = os.path.join(chart_directory, name)
            if chart_directory and not os.path.isabs(name) and os.path.isfile(path):
                return read_file(path)
            ending = os.sep + name.rpartition(f"..{os.sep}")[2]
            given = [file for file in self.all if os.path.abspath(file.name).endswith(ending)]
            if len(given) == 1:
                return given[0].text
        return None


def values_in(text: str, file: str) -> dict[str, Any]:
    documents = split_documents(text, file)
    values = documents[0].value if documents else None
    if not isinstance(values, dict | None):
        raise InputError(f"{file}: a chart's values must be a mapping")
    return values or {}


def field(resource: Resource, path: Path, expected: type) -> Any:
    """The value at `path`, or an empty one of its type."""
    value = lookup(resource.body, *path)
    if expected is str and isinstance(value, int | float):
        return str(value)
    if value is not None and not isinstance(value, expected):
        raise problem(resource, path, f"{'.'.join(map(str, path))} must be {_NOUNS[expected]}")
    return value or expected()


def problem(resource: Resource, path: Path, message: str) -> InputError:
    file, line = resource.locate(path)
    return InputError(f"{file}:{line}: {resource.label}: {message}")


def file_of(resource: Resource) -> str:
    return resource.locate()[0] or ""


def given_twice(resource: Resource, path: Path, first_file: str) -> InputError:
    message = f"{first_file} has another of the same name, so opfit cannot tell which one counts"
    return problem(resource, path, f"{message}: give the files of one cluster at a time")


def _files_under(directory: str) -> Iterator[str]:
    """At any depth, as Flux reads a directory. A chart's templates are no YAML, so charts are left out."""
    yield from manifest_files(directory)
    for entry in sorted(os.scandir(directory), key=lambda entry: entry.name):
        is_chart = os.path.exists(os.path.join(entry.path, "Chart.yaml"))
        if entry.is_dir(follow_symlinks=False) and not entry.name.startswith(".") and not is_chart:
            yield from _files_under(entry.path)


def _read(name: str, namespace: str, *, is_named: bool) -> File:
    shown = "<stdin>" if name == "-" else name
    text = read_stream(sys.stdin.buffer, shown) if name == "-" else read_file(name)
    is_overlay = os.path.basename(name) in _KUSTOMIZATION_FILES
    if not (is_named or is_overlay or "apiVersion" in text):
        # A repository also holds other tools' files, which need not even be YAML. Values are parsed when they are used.
        return File(shown, text, [], [])
    documents = split_documents(text, shown)
    if is_overlay and documents and isinstance(body := documents[0].value, dict) and "apiVersion" not in body:
        # Kustomize needs neither field.
        body = {"apiVersion": f"{KUSTOMIZE_GROUP}/v1beta1", "kind": "Kustomization"} | body
        return File(shown, text, [], [Resource(body, Origin(documents[0], ()), namespace)])
    return File(shown, text, documents, [each for document in documents for each in _objects(document, (), namespace)])


def _objects(document: Document, path: Path, namespace: str) -> Iterator[Resource]:
    body = lookup(document.value, *path)
    if lookup(body, "kind") == "List" and isinstance(body.get("items"), list):
        for index in range(len(body["items"])):
            yield from _objects(document, (*path, "items", index), namespace)
    elif lookup(body, "apiVersion") and lookup(body, "kind"):
        yield Resource(body, Origin(document, path), namespace)


def _text_of(document: Document, value: Any) -> str:
    if value == document.value:
        return document.text
    if lookup(document.value, "sops", "mac"):
        raise InputError(document.problem("an edit would break this file's SOPS checksum: give a decrypted copy"))
    if document.is_json:
        return json.dumps(value, indent=2, ensure_ascii=False) + "\n"
    if not document.text.endswith("\n"):
        # A block of text that is added at the end needs its last line break.
        document = Document(document.file, document.text + "\n", document.first_line)
    if edited := splice(with_aliases_apart(document, value), value):
        return edited
    if "#" in document.text:
        raise InputError(document.problem("cannot edit this document and keep its comments: write it in block style"))
    return dump(value)
