"""The difference between two versions of an object, as JSON Patch (RFC 6902)."""

from collections.abc import Iterator
from typing import Any

from opfit.data.paths import ABSENT, Path


def differences(old: Any, new: Any, path: Path = ()) -> Iterator[tuple[Path, Any, Any]]:
    """The smallest places that differ, each with its old and new value. Either may be ABSENT."""
    if old is new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from differences(old.get(key, ABSENT), new.get(key, ABSENT), (*path, key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) <= len(new):
        for index, item in enumerate(new):
            yield from differences(old[index] if index < len(old) else ABSENT, item, (*path, index))
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        yield path, old, new


def json_pointer(path: Path) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def json_patch(old: Any, new: Any) -> list[dict[str, Any]]:
    return [
        {"op": "remove", "path": json_pointer(path)}
        if after is ABSENT
        else {"op": "add" if before is ABSENT else "replace", "path": json_pointer(path), "value": after}
        for path, before, after in differences(old, new)
    ]
