"""A record of each field that fitting changed, and the way back from it to the original object.

A field that someone has changed since is either an upgrade, and so the new original, or an edit, which is put back.
"""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from typing import Any

import msgspec
from msgspec import UNSET

from opfit.controller.telemetry import without_credentials
from opfit.data.paths import ABSENT, Path, assign, child, lookup
from opfit.objects.resource import Body
from opfit.objects.stored_form import holds_quantity, is_stored_form
from opfit.results.changes import replace_spans

# A field's name, or the item of a list that has these values, such as its name, wherever it has moved to.
Step = str | dict[str, str]
# The start and end of a part of a fitted text, and what the original had there.
Splice = tuple[int, int, str]

FORMAT = 2

_LONG_TEXT = 512
_SEPARATORS = re.compile(r'([\s",;=<>]+)')


class RecordedField(msgspec.Struct, frozen=True, omit_defaults=True):
    """One changed field. `was` and `fitted` are unset where the field is absent."""

    path: list[Step]
    was: Any = UNSET
    fitted: Any = UNSET
    # How many of the sections above it did not exist.
    made: int = 0
    # The profile sets the whole field, so an edit of it is put back.
    setting: bool = False
    # The port moves that changed it.
    moves: tuple[str, ...] = ()
    # A long text has these two in place of `was` and `fitted`, since all annotations share 256 KiB.
    digest: str = ""
    splices: tuple[Splice, ...] = ()


class Record(msgspec.Struct, frozen=True):
    """All the changed fields of one object."""

    format: int
    fields: list[RecordedField]
    # When an installer last wrote the object.
    installs: str = ""
    # The record before this one. It is needed if the patch that belongs to this one never arrived.
    earlier: list[RecordedField] | msgspec.UnsetType = UNSET


def new_record(fields: list[RecordedField], installs: str = "", earlier: list[RecordedField] | None = None) -> Record:
    """A record to store. It holds no password that fitting wrote, since operators copy annotations around."""

    def masked(own: list[RecordedField]) -> list[RecordedField]:
        return [msgspec.structs.replace(each, fitted=_masked(each.fitted)) for each in own]

    return Record(FORMAT, masked(fields), installs, UNSET if earlier is None else masked(earlier))


class FittedPaths(msgspec.Struct):
    """What a fit tells about an object's paths, beyond their values."""

    # The profile sets these whole.
    settings: set[Path] = msgspec.field(default_factory=set)
    # The port move that changed each.
    moves: dict[Path, str] = msgspec.field(default_factory=dict)
    # The list items that were added for components. Each is a section, in which others may write too.
    entries: dict[Path, Body] = msgspec.field(default_factory=dict)


def changed_fields(original: Body, fitted: Body, paths: FittedPaths | None = None) -> list[RecordedField]:
    """The fields that differ, and all that the profile sets whole."""
    settings, moves, entries = msgspec.structs.astuple(paths or FittedPaths())
    list_keys = {path[:-1]: tuple(entry) for path, entry in entries.items()}
    above_settings = {path[:end] for path in settings for end in range(len(path))}

    def field(was: Any, now: Any, path: Path, steps: list[Step], made: int) -> RecordedField:
        own = {move for at, move in moves.items() if at[: len(path)] == path or path[: len(at)] == at}
        names = tuple(sorted(own))
        if isinstance(was, str) and isinstance(now, str) and len(now) > _LONG_TEXT:
            return RecordedField(steps, moves=names, digest=_digest(now), splices=tuple(_splices(was, now)))
        return RecordedField(steps, _unset(was), _unset(now), made, path in settings, names)

    def walk(was: Any, now: Any, path: Path, steps: list[Step], made: int) -> Iterator[RecordedField]:
        is_new = was is ABSENT or was is None
        made_below, keys = made + 1 if is_new else made, list_keys.get(path, ("name",))
        if is_new and entries.get(path, now) != now:
            yield from walk(entries[path], now, path, steps, made_below)
        elif path in settings:
            yield field(was, now, path, steps, made)
        elif was == now and path not in above_settings:
            return
        elif isinstance(now, dict) and (isinstance(was, dict) or (is_new and now and isinstance(steps[-1], str))):
            before = {} if is_new else was
            for key in dict.fromkeys((*before, *now, *(each[-1] for each in settings if each[:-1] == path))):
                old, new = before.get(key, ABSENT), now.get(key, ABSENT)
                yield from walk(old, new, (*path, key), [*steps, str(key)], made_below)
        elif (items := _item_steps(now, keys)) and (is_new or _item_steps(was, keys) == items[: len(was)]):
            for index, step in enumerate(items):
                old = ABSENT if is_new or index >= len(was) else was[index]
                yield from walk(old, now[index], (*path, index), [*steps, step], made_below)
        elif was != now:
            yield field(was, now, path, steps, made)

    return list(walk(original, fitted, (), [], 0))


def restored(live: Body, record: Record, is_upgrade: Callable[[RecordedField, Any], bool]) -> Body:
    """The object as it was before fitting. `is_upgrade` judges each setting that someone else has changed."""
    body = live
    for field in record.earlier or ():
        if _is_as_fitted(field, value_of(body, field)):
            body = _with_value(body, field, _original_value(field, value_of(body, field)))
    for field in record.fields:
        now, was = value_of(body, field), _absent(field.was)
        if _is_as_fitted(field, now):
            body = _with_value(body, field, _original_value(field, now))
        elif field.setting and now != was and not is_upgrade(field, now):
            body = _with_value(body, field, was)
        else:
            body = _with_value(body, field, _without_ours(now, was, _absent(field.fitted)))
    return body


def value_of(body: Body, field: RecordedField) -> Any:
    """The value that an object has in a recorded field, or ABSENT."""
    path = _locate(body, field.path)
    value = None if path is None else lookup(body, *path)
    return ABSENT if value is None else value


def keeps_ours(field: RecordedField, now: Any) -> bool:
    """Whether a value was made from the fitted one, which upstream never sees."""
    return bool(_without_ours(now, _absent(field.was), _absent(field.fitted)) != now)


def _is_as_fitted(field: RecordedField, now: Any) -> bool:
    if field.digest:
        return isinstance(now, str) and _digest(now) == field.digest
    now, fitted = _masked(now), _masked(_absent(field.fitted))
    is_list_item, is_quantity = isinstance(field.path[-1], dict), any(map(holds_quantity, field.path[-2:]))
    if now is ABSENT or not (is_list_item or is_quantity) or (isinstance(now, dict) and not is_list_item):
        return bool(now == fitted)
    return is_stored_form(now, fitted, is_list_item=is_list_item, is_quantity=is_quantity)


def _masked(value: Any) -> Any:
    """The value without the logins in its URLs."""
    if isinstance(value, dict):
        return {key: _masked(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_masked, value))
    return without_credentials(value) if isinstance(value, str) and "@" in value else value


def _original_value(field: RecordedField, fitted: Any) -> Any:
    if field.digest:
        return replace_spans(fitted, (((start, end), text) for start, end, text in field.splices))
    return _absent(field.was)


def _with_value(body: Body, field: RecordedField, value: Any) -> Body:
    """The object with this value in the field, and without the empty sections that were made for it."""
    if (path := _locate(body, field.path)) is None:
        return body
    if value != value_of(body, field):
        body = assign(body, path, value)
    for level in range(1, field.made + 1):
        # An added list item is empty once it has only the values that identify it.
        if lookup(body, *path[:-level]) in ({}, [], field.path[-level - 1]):
            body = assign(body, path[:-level], ABSENT)
    return body


def _without_ours(now: Any, was: Any, fitted: Any) -> Any:
    """A value that someone has changed, without the parts that still come from fitting."""
    fitted = _masked(fitted)
    if _masked(now) == fitted:
        return was
    if isinstance(now, dict) and isinstance(fitted, dict):
        if was is ABSENT and "name" in fitted:
            # An added list item is not valid in parts, so one that someone has changed is theirs.
            return now
        before = was if isinstance(was, dict) else {}
        kept = {key: _without_ours(item, before.get(key, ABSENT), fitted.get(key, ABSENT)) for key, item in now.items()}
        return {key: item for key, item in kept.items() if item is not ABSENT}
    if isinstance(now, list) and isinstance(fitted, list):
        originals = was if isinstance(was, list) else []
        items = []
        for item in now:
            if item in originals or _masked(item) not in fitted:
                items.append(item)
            elif (index := fitted.index(_masked(item))) < len(originals):
                items.append(originals[index])
        return items
    return now


def _splices(was: str, now: str) -> Iterator[Splice]:
    """The parts in which two texts differ. Fitting replaces parts of words, so they are compared by word."""
    old_words, new_words = _SEPARATORS.split(was), _SEPARATORS.split(now)
    if len(old_words) != len(new_words):
        old_words, new_words = [was], [now]
    offset = 0
    for old, new in zip(old_words, new_words, strict=True):
        if old != new:
            head = _common_length(old, new)
            tail = _common_length(old[head:][::-1], new[head:][::-1])
            yield offset + head, offset + len(new) - tail, old[head : len(old) - tail]
        offset += len(new)


def _common_length(first: str, second: str) -> int:
    return sum(takewhile(bool, map(str.__eq__, first, second)))


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()


def _locate(body: Body, steps: list[Step]) -> Path | None:
    path: Path = ()
    value: Any = body
    for step in steps:
        if isinstance(step, str):
            path += (step,)
        elif step in (items := _item_steps(value, step)):
            path += (items.index(step),)
        else:
            return None
        value = child(value, path[-1])
    return path


def _item_steps(items: Any, keys: Iterable[str]) -> list[dict[str, str]]:
    """The step to each item of a list. There are none unless the values of these keys tell all items apart."""
    steps = [{key: lookup(item, key) for key in keys} for item in items] if isinstance(items, list) else []
    are_texts = all(isinstance(value, str) for step in steps for value in step.values())
    return steps if are_texts and len({tuple(step.values()) for step in steps}) == len(steps) else []


def _unset(value: Any) -> Any:
    return UNSET if value is ABSENT else value


def _absent(value: Any) -> Any:
    return ABSENT if value is UNSET else value
