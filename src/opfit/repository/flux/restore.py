"""How files under a cluster's directory refer to opfit's overlays, and the edits that take those references out.

A Flux Kustomization's `spec.path` or `spec.components` may name an overlay, and so may a kustomization file. Each
overlay says in an annotation what the reference replaced, so the user's files hold nothing but the reference.
"""

import os
import re
from typing import Any

import msgspec

from opfit.codec.documents import Document
from opfit.codec.splice import edited_file
from opfit.data.paths import ABSENT, assign, lookup
from opfit.repository.flux.objects import KUSTOMIZE_GROUP
from opfit.repository.kustomize import Kustomization, read_kustomization
from opfit.repository.tree import Tree, from_root, joined
from opfit.sources.load import KUSTOMIZATION_FILES
from opfit.system.errors import InputError

_RECORD = ("metadata", "annotations", "opfit.dev/original")
_KUSTOMIZATION = re.compile(r"kind[\"']?:\s*[\"']?Kustomization\b")
_OWN_FIELDS = {"apiVersion", "kind", "metadata", "resources", "transformers"}


class Original(msgspec.Struct, omit_defaults=True):
    """The fields of a Flux Kustomization before it was pointed at an overlay. All are empty for any other use."""

    path: str | None = None
    components: list[str] = []
    # Only if it was changed.
    source: dict[str, Any] = {}
    # The directory of the cluster that the overlays are for. Only the top of opfit's directory has it.
    cluster: str = ""


def marked(kustomization: Kustomization, original: Original | None = None) -> Kustomization:
    """A kustomization with the annotation by which opfit knows it as its own."""
    header = {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"}
    record: Kustomization = assign(header, _RECORD, msgspec.json.encode(original or Original()).decode())
    return record | {key: value for key, value in kustomization.items() if key not in record}


def original_of(tree: Tree, directory: str) -> Original | None:
    """What a directory's kustomization says that it replaced. None if it is not opfit's."""
    try:
        record = lookup(read_kustomization(tree, directory), *_RECORD)
    except InputError:
        return None
    try:
        return None if record is None else msgspec.json.decode(str(record), type=Original)
    except msgspec.DecodeError:
        raise InputError(f"{tree.shown(directory)}: {_RECORD[-1]} is damaged: restore it from Git") from None


def may_be_flux_kustomization(document: Document) -> bool:
    """Whether a document looks like a Flux Kustomization. Its text tells, which spares parsing Flux's own CRDs."""
    text = document.text
    return KUSTOMIZE_GROUP in text and "openAPIV3Schema" not in text and bool(_KUSTOMIZATION.search(text))


def restoring_edits(tree: Tree, directory: str) -> dict[str, str | None]:
    """Each file under a cluster's directory that refers to an overlay, with its text without that. None deletes it."""
    edits: dict[str, str | None] = {}
    for path in tree.entries(directory):
        if not tree.is_file(path):
            # An overlay's own files stay as they are.
            edits |= restoring_edits(tree, path) if original_of(tree, path) is None else {}
        elif os.path.basename(path) in KUSTOMIZATION_FILES:
            is_own = original_of(tree, directory) is not None
            if is_own and (read_kustomization(tree, directory) or {}).keys() <= _OWN_FIELDS:
                edits[path] = None
            else:
                edits[path] = edited_file(
                    tree.text(path), tree.shown(path), lambda each: _without_overlays(tree, directory, _value_of(each))
                )
        elif path.endswith((".yaml", ".yml")) and KUSTOMIZE_GROUP.encode() in tree.read(path):
            edits[path] = edited_file(tree.text(path), tree.shown(path), lambda each: _pointed_back(tree, each))
    return {path: text for path, text in edits.items() if text != tree.text(path)}


def _value_of(document: Document) -> Any:
    """A document's data, or None if it is no YAML. Flux may never read it, and otherwise the build reports it."""
    try:
        return document.value
    except InputError:
        return None


def _without_overlays(tree: Tree, directory: str, content: Any) -> Any:
    """A kustomization, or a Flux Kustomization's `spec`, without the overlays in its lists of paths."""
    for key in ("resources", "transformers", "components"):
        if isinstance(listed := lookup(content, key), list):
            others = [each for each in listed if original_of(tree, joined(directory, str(each))) is None]
            content = content if others == listed else assign(content, (key,), others or ABSENT)
    return content


def _pointed_back(tree: Tree, document: Document) -> Any:
    if not may_be_flux_kustomization(document) or lookup(_value_of(document), "kind") != "Kustomization":
        return None
    spec = lookup(document.value, "spec")
    overlay = from_root(str(lookup(spec, "path") or ""))
    if (original := original_of(tree, overlay)) is None or original.path is None:
        return document.value | {"spec": _without_overlays(tree, overlay, spec)} if spec else None
    directory = from_root(original.path)
    spec = assign(spec, ("path",), original.path or ABSENT)
    if isinstance(spec.get("components"), list):
        # The user may have added one since, and the others get back their spelling.
        spelled = {joined(directory, each): each for each in original.components}
        paths = (joined(overlay, str(each)) for each in spec["components"])
        spec["components"] = [spelled.get(each) or os.path.relpath(each, directory) for each in paths]
    return document.value | {"spec": spec | ({"sourceRef": original.source} if original.source else {})}
