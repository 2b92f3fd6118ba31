"""The user's own files: read whole, edited in place, and written back with their comments."""

import os
import sys
from collections.abc import Iterator, Sequence

from msgspec import Struct

from opfit.codec.documents import Document, split_documents
from opfit.codec.splice import edited_text
from opfit.data.paths import Path, assign, lookup
from opfit.objects.resource import Origin, Resource
from opfit.sources.load import KUSTOMIZATION_FILES, manifest_files
from opfit.system.files import read_file, read_stream


class GivenFile(Struct, eq=False):
    """One of the user's files. It may also hold what is no Kubernetes object, such as a chart's values."""

    name: str
    text: str
    documents: list[Document]
    resources: list[Resource]

    def edited_text(self) -> str:
        """The file's text with the present bodies of its resources."""
        pieces = []
        for document in self.documents:
            value = document.value
            for resource in self.resources:
                if resource.origin and resource.origin.document is document and not resource.is_as_read:
                    value = assign(value, resource.origin.path, resource.body)
            pieces += [document.before, edited_text(document, value), document.after]
        return "".join(pieces) or self.text


class GivenFiles:
    """The files and directories that an export is given."""

    def __init__(self, locations: Sequence[str], namespace: str = "") -> None:
        names = [name for each in locations for name in (_files_under(each) if os.path.isdir(each) else [each])]
        distinct = {os.path.realpath(name): name for name in names}.values()
        self.all = [_read(name, namespace, is_named=name in locations) for name in distinct]

    def of_kind(self, group: str, kind: str) -> list[Resource]:
        return [each for file in self.all for each in file.resources if (each.group, each.kind) == (group, kind)]


def _files_under(directory: str) -> Iterator[str]:
    """The files at any depth, as Flux reads them. A chart's templates are no YAML, so charts are left out."""
    yield from manifest_files(directory)
    for entry in sorted(os.scandir(directory), key=lambda entry: entry.name):
        is_chart = os.path.exists(os.path.join(entry.path, "Chart.yaml"))
        if entry.is_dir(follow_symlinks=False) and not entry.name.startswith(".") and not is_chart:
            yield from _files_under(entry.path)


def _read(name: str, namespace: str, *, is_named: bool) -> GivenFile:
    shown = "<stdin>" if name == "-" else name
    text = read_stream(sys.stdin.buffer, shown) if name == "-" else read_file(name)
    is_kustomization = os.path.basename(name) in KUSTOMIZATION_FILES
    if is_kustomization or not (is_named or "apiVersion" in text):
        # A repository also holds other tools' files, which need not even be YAML. Kustomize reads what it needs.
        return GivenFile(shown, text, [], [])
    documents = split_documents(text, shown)
    resources = [each for document in documents for each in _objects(document, (), namespace)]
    return GivenFile(shown, text, documents, resources)


def _objects(document: Document, path: Path, namespace: str) -> Iterator[Resource]:
    body = lookup(document.value, *path)
    if lookup(body, "kind") == "List" and isinstance(body.get("items"), list):
        for index in range(len(body["items"])):
            yield from _objects(document, (*path, "items", index), namespace)
    elif lookup(body, "apiVersion") and lookup(body, "kind"):
        yield Resource(body, Origin(document, path), namespace)
