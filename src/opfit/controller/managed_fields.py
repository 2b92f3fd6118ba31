"""Who changed a field, read from an object's managedFields."""

from collections.abc import Iterator
from typing import Any

import msgspec

from opfit.controller.names import FIELD_MANAGER
from opfit.controller.originals import RecordedField, Step, keeps_ours
from opfit.data.paths import ABSENT
from opfit.objects.ownership import is_installer
from opfit.objects.resource import Body


def _entries(live: Body) -> list[Body]:
    entries = live["metadata"].get("managedFields") or ()
    return [each for each in entries if each.get("manager") != FIELD_MANAGER and each.get("subresource") != "status"]


def _is_installer(entry: Body) -> bool:
    return entry.get("operation") == "Apply" or is_installer(entry)


def was_written_by_controller(live: Body) -> bool:
    return any(each.get("manager") == FIELD_MANAGER for each in live["metadata"].get("managedFields") or ())


def last_install(live: Body) -> str:
    return max((str(each.get("time", "")) for each in _entries(live) if _is_installer(each)), default="")


def owners(live: Body, steps: list[Step]) -> Iterator[Body]:
    for entry in _entries(live):
        fields = entry.get("fieldsV1") or {}
        for step in steps:
            key = f"f:{step}" if isinstance(step, str) else f"k:{msgspec.json.encode(step, order='sorted').decode()}"
            # An atomic list or mapping is owned whole.
            fields = fields.get(key) if fields else fields
            if fields is None:
                break
        if fields is not None and entry.get("fieldsV1"):
            yield entry


def is_upgrade(live: Body, installed: str, field: RecordedField, now: Any) -> bool:
    """Whether a changed value is an upgrade, which an installer or a program wrote afresh, and not an edit."""
    if now is ABSENT:
        return last_install(live) != installed
    writers = list(owners(live, field.path))
    by_program = any(not str(each.get("manager")).startswith("kubectl") for each in writers)
    return any(map(_is_installer, writers)) or (by_program and not keeps_ours(field, now))


def last_writer(live: Body, fields: list[RecordedField]) -> str:
    entries = [entry for field in fields for entry in owners(live, field.path)] or _entries(live)
    latest = max(entries, key=lambda entry: str(entry.get("time", "")), default={})
    return str(latest.get("manager") or "another writer")
