"""What an object was before it was fitted: a record of each changed field, and the way back from it.

A field that someone has changed since is either an upgrade, and so the new original, or an edit, which is put back.
"""

from collections.abc import Callable, Iterator, Set
from typing import Any

import msgspec
from msgspec import UNSET

from opfit.data.paths import ABSENT, Path, assign, child, lookup
from opfit.objects.resource import Body

FORMAT = 1
# A field's name, or the item of a list that has this name, wherever it has moved to.
Step = str | dict[str, str]


class Field(msgspec.Struct, frozen=True, omit_defaults=True):
    """`was` and `fitted` are unset for an absent field. `made` counts the sections above it that did not exist."""

    path: list[Step]
    was: Any = UNSET
    fitted: Any = UNSET
    made: int = 0
    setting: bool = False


class Record(msgspec.Struct, frozen=True):
    """`installs` says when the installers last wrote. `earlier` serves if the patch that went with this never came."""

    format: int
    fields: list[Field]
    installs: str = ""
    earlier: list[Field] | msgspec.UnsetType = UNSET


def changed_fields(original: Body, fitted: Body, settings: Set[Path]) -> list[Field]:
    """`settings` are the paths of the fields that the profile sets, and those count whether they changed or not."""
    above = {path[:at] for path in settings for at in range(len(path))}

    def walk(was: Any, now: Any, path: Path, steps: list[Step], made: int) -> Iterator[Field]:
        below = made + (was is ABSENT or was is None)
        if path in settings:
            yield Field(steps, _unset(was), _unset(now), made, setting=True)
        elif was == now and path not in above:
            return
        elif isinstance(now, dict) and (isinstance(was, dict) or (below > made and now and isinstance(steps[-1], str))):
            before = was if isinstance(was, dict) else {}
            for key in dict.fromkeys((*before, *now, *(p[-1] for p in settings if p[:-1] == path))):
                yield from walk(before.get(key, ABSENT), now.get(key, ABSENT), (*path, key), [*steps, str(key)], below)
        elif (names := _names(now)) and (below > made or names[: len(was)] == _names(was)):
            for index, name in enumerate(names):
                old = was[index] if isinstance(was, list) and index < len(was) else ABSENT
                yield from walk(old, now[index], (*path, index), [*steps, {"name": name}], below)
        elif was != now:
            yield Field(steps, _unset(was), _unset(now), made)

    return list(walk(original, fitted, (), [], 0))


def restored(live: Body, record: Record, is_upgrade: Callable[[Field, Any], bool]) -> Body:
    """`is_upgrade` is asked about each setting that someone else has changed, with its value now."""
    body: Body = live
    for field, is_current in (
        *((each, False) for each in record.earlier or ()),
        *((each, True) for each in record.fields),
    ):
        if (path := _locate(body, field.path)) is None:
            continue
        holder = lookup(body, *path[:-1])
        now, was, fitted = (
            ABSENT if child(holder, path[-1]) is None else holder[path[-1]],
            _absent(field.was),
            _absent(field.fitted),
        )
        if now == fitted or (is_current and field.setting and now != was and not is_upgrade(field, now)):
            original = was
        elif is_current:
            original = _without_ours(now, was, fitted)
        else:
            continue
        if original != now:
            body = assign(body, path, original)
        for section in (path[:-level] for level in range(1, field.made + 1)):
            body = assign(body, section, ABSENT) if lookup(body, *section) in ({}, []) else body
    return body


def keeps_ours(field: Field, now: Any) -> bool:
    """Whether a value was made from the fitted one, which upstream never sees."""
    return bool(_without_ours(now, _absent(field.was), _absent(field.fitted)) != now)


def _without_ours(now: Any, was: Any, fitted: Any) -> Any:
    if now == fitted:
        return was
    if isinstance(now, dict) and isinstance(fitted, dict):
        before = was if isinstance(was, dict) else {}
        pairs = (
            (key, _without_ours(item, before.get(key, ABSENT), fitted.get(key, ABSENT))) for key, item in now.items()
        )
        return {key: item for key, item in pairs if item is not ABSENT}
    if isinstance(now, list) and isinstance(fitted, list):
        earlier = was if isinstance(was, list) else []
        items = (
            item if item in earlier or item not in fitted else dict(enumerate(earlier)).get(fitted.index(item), ABSENT)
            for item in now
        )
        return [item for item in items if item is not ABSENT]
    return now


def _locate(body: Body, steps: list[Step]) -> Path | None:
    path: Path = ()
    for step in steps:
        names = [] if isinstance(step, str) else _names(lookup(body, *path))
        if not isinstance(step, str) and step["name"] not in names:
            return None
        path += (step if isinstance(step, str) else names.index(step["name"]),)
    return path


def _names(items: Any) -> list[str]:
    """Empty unless every item has a name of its own."""
    names = [lookup(item, "name") for item in items] if isinstance(items, list) else []
    return names if all(isinstance(name, str) for name in names) and len(set(names)) == len(names) else []


def _unset(value: Any) -> Any:
    return UNSET if value is ABSENT else value


def _absent(value: Any) -> Any:
    return ABSENT if value is UNSET else value
