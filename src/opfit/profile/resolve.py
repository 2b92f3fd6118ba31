"""A profile's top level and one component's entries, resolved into the edits of that component."""

from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

from msgspec import structs

from opfit.profile.layering import layer
from opfit.settings.setting import Edit, Setting, Target, is_set
from opfit.settings.table import SETTINGS

Values = Mapping[str, Any]

_NARROWING = frozenset(name for name, setting in SETTINGS.items() if setting.narrows)
_OF_ONE_CONTAINER = [name for name, setting in SETTINGS.items() if setting.target is Target.CONTAINER]


def resolve_edits(top_level: Values, entries: Sequence[Values], *, daemon: bool) -> tuple[Edit, ...]:
    """A component's edits, in the order of the table, which is the order in which new fields are written."""
    values = {name: value for name, value in top_level.items() if not (daemon and name in _NARROWING)}
    for entry in entries:
        values = layer(values, entry)
    replace = frozenset(values.get("replace", ()))
    if daemon and not any(entry.get("replace") for entry in entries):
        replace -= _NARROWING - values.keys()
    containers = _container_values(entries) or {"": {}}
    edits: list[Edit] = []
    for setting in SETTINGS.values():
        for container, own in containers.items() if setting.target is Target.CONTAINER else [("", values)]:
            edits += _edits(setting, own.get(setting.name), replace, container)
    return tuple(edits)


def _edits(setting: Setting, value: Any, replace: Set[str], container: str) -> Iterator[Edit]:
    if not is_set(value) and setting.name not in replace:
        return
    for write in setting.writes(_without_nulls(value) if is_set(value) else None):
        replaces = setting.name in replace and (write.target, write.field) == (setting.target, setting.name)
        edit = Edit(setting=setting, replaces=replaces, container=container, **structs.asdict(write))
        yield structs.replace(edit, target=Target.EVERY_CONTAINER, container="") if container == "*" else edit


def _container_values(entries: Sequence[Values]) -> dict[str, Values]:
    """The entries' container settings, by container. An entry that has none names the default container."""
    default = ""
    for entry in entries:
        if "container" in entry and not entry.keys() & _OF_ONE_CONTAINER:
            default = entry["container"] or ""
    containers: dict[str, Values] = {}
    for entry in entries:
        name = entry.get("container") or default
        own = {key: entry[key] for key in _OF_ONE_CONTAINER if key in entry}
        containers[name] = layer(containers.get(name, {}), own)
    # What is for every container goes first, so that one container's own settings win.
    return {name: containers[name] for name in sorted(containers, key=lambda name: name != "*") if containers[name]}


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value
