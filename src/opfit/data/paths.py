"""Paths into plain data, and updates that leave the original as it was."""

import enum
import re
from typing import Any, Final

Path = tuple[str | int, ...]


class Absent(enum.Enum):
    """No value at all, which differs from `null`."""

    ABSENT = enum.auto()


ABSENT: Final = Absent.ABSENT

_FIELD_NAME = re.compile(r"[\w$-]+")


def format_path(path: Path) -> str:
    """Spell a path as Kubernetes does: `spec.brokers[1].id`, `metadata.labels[app.kubernetes.io/name]`."""
    steps = (f".{step}" if isinstance(step, str) and _FIELD_NAME.fullmatch(step) else f"[{step}]" for step in path)
    return "".join(steps).removeprefix(".")


def child(value: Any, step: str | int) -> Any:
    """One step down, or None where the data has another shape."""
    if isinstance(value, dict):
        return value.get(step)
    if isinstance(value, list) and isinstance(step, int) and 0 <= step < len(value):
        return value[step]
    return None


def lookup(value: Any, *path: str | int) -> Any:
    for step in path:
        value = child(value, step)
    return value


def assign(value: Any, path: Path, new: Any) -> Any:
    """A copy of `value` with `new` at `path`, sharing everything off the path.

    Missing sections are created, an index one past the end appends, and ABSENT removes.
    """
    if not path:
        return new
    step = path[0]
    inner = assign(child(value, step), path[1:], new)
    if isinstance(step, int):
        items = list(value) if isinstance(value, list) else []
        items[step : step + 1] = [] if inner is ABSENT else [inner]
        return items
    fields = dict(value) if isinstance(value, dict) else {}
    if inner is ABSENT:
        fields.pop(step, None)
    else:
        fields[step] = inner
    return fields


def can_assign(value: Any, path: Path) -> bool:
    """Whether `assign` would keep everything above the path, and not overwrite a section of another shape."""
    for step in path:
        if value and not isinstance(value, list if isinstance(step, int) else dict):
            return False
        value = child(value, step)
    return True


def keeps_shape(old: Any, new: Any) -> bool:
    """Whether no list or mapping in `new` stands where `old` has something else, such as a `${VARIABLE}`."""
    if not old or old is ABSENT or not isinstance(new, list | dict):
        return True
    if isinstance(old, dict) and isinstance(new, dict):
        return all(keeps_shape(old.get(key), item) for key, item in new.items())
    return isinstance(old, list) and isinstance(new, list)


def present(value: Any, path: Path) -> Any:
    """The field at `path`, or ABSENT, which `lookup` does not tell from null."""
    holder = lookup(value, *path[:-1])
    return holder.get(path[-1], ABSENT) if isinstance(holder, dict) else ABSENT
