"""Changes written into a document's own text, so that its comments and layout survive and a diff shows only them."""

import json
import re
from typing import Any, NamedTuple

import yaml

from opfit.codec.documents import Document
from opfit.codec.emitter import dump
from opfit.codec.loader import YamlError, load
from opfit.codec.marks import entries

_REST_OF_LINE = re.compile(r"[^\r\n]*")


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


def splice(document: Document, new: Any) -> str | None:
    """The document's text, edited to read as `new`. None where anchors or its style rule that out."""
    text = document.text
    edits = _edits(text, document.marks, document.value, new, in_flow=False)
    if edits is None:
        return None
    newline = "\r\n" if "\r\n" in text else "\n"
    pieces, position = [], 0
    for edit in sorted(dict.fromkeys(edits), key=lambda edit: edit.start):
        pieces += [text[position : edit.start], edit.text.replace("\n", newline)]
        position = edit.end
    result = "".join(pieces) + text[position:]
    try:
        return result if load(result) == new else None
    except YamlError:
        return None


def _edits(text: str, node: Any, old: Any, new: Any, in_flow: bool) -> list[_Edit] | None:
    """None asks the caller to write this value out afresh."""
    if old is new or (type(old) is type(new) and old == new):
        return []
    if isinstance(node, yaml.MappingNode) and isinstance(new, dict) and old.keys() <= new.keys():
        return _mapping_edits(text, node, old, new)
    if isinstance(node, yaml.SequenceNode) and isinstance(new, list) and len(old) <= len(new):
        return _sequence_edits(text, node, old, new)
    if not isinstance(node, yaml.ScalarNode) or not node.value or node.style in ("|", ">"):
        return None
    if isinstance(new, dict | list) or "\n" in str(new):
        return None
    keeps_quotes = isinstance(new, str) and new.isascii() and (in_flow or node.style == '"')
    written = json.dumps(new) if keeps_quotes else dump([new])[2:-1]
    return [_Edit(node.start_mark.index, node.end_mark.index, written)]


def _mapping_edits(text: str, node: Any, old: dict[str, Any], new: dict[str, Any]) -> list[_Edit] | None:
    written = entries(node)
    added = {key: value for key, value in new.items() if key not in old}
    if added and node.flow_style:
        return None
    column = node.value[0][0].start_mark.column if node.value else 0
    edits = []
    for key in old:
        if old[key] is new[key]:
            continue
        if key not in written:
            return None
        key_node, value_node = written[key]
        inner = _edits(text, value_node, old[key], new[key], bool(node.flow_style))
        if inner is None:
            if node.flow_style:
                return None
            inner = [_Edit(key_node.start_mark.index, _end(text, value_node), _block({key: new[key]}, column))]
        edits += inner
    return [*edits, _append(text, node, added, column)] if added else edits


def _sequence_edits(text: str, node: Any, old: list[Any], new: list[Any]) -> list[_Edit] | None:
    added = new[len(old) :]
    if added and node.flow_style:
        return None
    column = node.start_mark.column
    edits = []
    for item, before, after in zip(node.value, old, new, strict=False):
        inner = _edits(text, item, before, after, bool(node.flow_style))
        if inner is None:
            if node.flow_style:
                return None
            inner = [_Edit(item.start_mark.index, _end(text, item), _block([after], item.start_mark.column - 2)[2:])]
        edits += inner
    return [*edits, _append(text, node, added, column)] if added else edits


def _append(text: str, node: Any, added: Any, column: int) -> _Edit:
    line = _REST_OF_LINE.match(text, _end(text, node))
    assert line
    return _Edit(line.end(), line.end(), "\n" + " " * column + _block(added, column))


def _block(value: Any, column: int) -> str:
    """YAML whose first line continues the current one, and whose other lines stand at `column`."""
    return re.sub(r"\n(?=.)", "\n" + " " * column, dump(value).removesuffix("\n"))


def _end(text: str, node: Any) -> int:
    """Where a value's last character is. The parser's own end mark lies past the comments that follow a block."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    end: int = node.end_mark.index
    while text[end - 1] in " \r\n":
        end -= 1
    return end
