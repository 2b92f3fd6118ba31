"""Changes, for people: what changed in each object, and which setting asked for it."""

import json
from collections.abc import Iterator
from typing import Any

from opfit.data.paths import ABSENT, format_path, lookup
from opfit.objects.resource import Resource
from opfit.results.changes import Change
from opfit.settings.table import SETTINGS

_LONGEST = 200


def explain(changes: list[Change]) -> Iterator[str]:
    by_resource: dict[Resource, list[Change]] = {}
    for change in changes:
        by_resource.setdefault(change.site.resource, []).append(change)
    for resource, own in by_resource.items():
        yield resource.label + (f" in {resource.namespace}" if resource.namespace else "")
        for change in own:
            yield f"  {format_path(change.site.path)}: {_difference(change)}  ({change.cause})"
    objects = len(by_resource)
    yield f"{len(changes)} change{'s' * (len(changes) != 1)} in {objects} object{'s' * (objects != 1)}"


def _difference(change: Change) -> str:
    old, new = change.old, change.new
    if _may_be_secret(change):
        before = old if isinstance(old, list) else []
        names = [lookup(item, "name") for item in new if item not in before] if isinstance(new, list) else []
        return "removed" if new is ABSENT else f"set {', '.join(map(str, names))}".strip()
    if old is ABSENT:
        return f"added {_short(new)}"
    if isinstance(old, list) and isinstance(new, list) and new[: len(old)] == old:
        return f"added {_short(new[len(old) :])}"
    return f"removed {_short(old)}" if new is ABSENT else f"{_short(old)} -> {_short(new)}"


def _may_be_secret(change: Change) -> bool:
    """A whole list of env vars shows upstream's values, whichever setting added to it."""
    setting = SETTINGS.get(change.cause.setting)
    is_env_list = isinstance(change.new, list) and any(
        lookup(item, "value") and lookup(item, "name") for item in change.new
    )
    return bool(setting and (setting.is_secret or is_env_list))


def _short(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."
