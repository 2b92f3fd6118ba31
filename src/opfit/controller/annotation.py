"""The annotation that holds an object's record. Anyone who may edit the object can write it, so it is validated."""

from itertools import pairwise
from typing import Any

import msgspec

from opfit.controller.originals import FORMAT, Record, RecordedField
from opfit.data.paths import ABSENT, assign, lookup
from opfit.objects.resource import Body
from opfit.system.errors import OperationError

ORIGINAL = "opfit.dev/original"

_ANNOTATIONS = ("metadata", "annotations")
_LONGEST_PATH = 64


class UnreadableRecordError(OperationError):
    """The object cannot be fitted or restored until its record is mended."""


def annotation_of(body: Body) -> str | None:
    text: str | None = lookup(body, *_ANNOTATIONS, ORIGINAL)
    return text


def with_record(body: Body, record: Record | None) -> Body:
    """The object with this record in its annotation, or with None, without the annotation."""
    if record:
        body = assign(body, (*_ANNOTATIONS, ORIGINAL), msgspec.json.encode(record).decode())
    elif annotation_of(body) is not None:
        others = {key: value for key, value in lookup(body, *_ANNOTATIONS).items() if key != ORIGINAL}
        body = assign(body, _ANNOTATIONS, others or ABSENT)
    return body


def parse_record(text: str | None) -> Record | None:
    if not text:
        return None
    damaged = UnreadableRecordError(f"its recorded original is damaged: remove the annotation {ORIGINAL}")
    try:
        plain = msgspec.json.decode(text)
        version = lookup(plain, "format")
        if isinstance(version, int) and version > FORMAT:
            raise UnreadableRecordError("its original was recorded by a newer opfit: upgrade the controller")
        record = msgspec.convert(plain, Record)
        is_valid = record.format >= 1 and _are_valid(record.fields) and _are_valid(record.earlier or [])
    except (msgspec.MsgspecError, RecursionError):
        raise damaged from None
    if not is_valid:
        raise damaged
    return record


def _are_valid(fields: list[RecordedField]) -> bool:
    return all(map(_is_valid, fields)) and len({str(field.path) for field in fields}) == len(fields)


def _is_valid(field: RecordedField) -> bool:
    offsets = [0, *(offset for start, end, _ in field.splices for offset in (start, end))]
    return (
        0 <= field.made < len(field.path) <= _LONGEST_PATH
        and _can_be_fitted(field.path)
        and {} not in field.path
        and all(first <= second for first, second in pairwise(offsets))
    )


def _can_be_fitted(path: list[Any]) -> bool:
    """Whether fitting may change this path. It never changes an object's identity, owners or status."""
    if path[0] == "metadata":
        return len(path) == 3 and path[1] in ("labels", "annotations") and path[2] != ORIGINAL
    return isinstance(path[0], str) and path[0] not in ("apiVersion", "kind", "status")
