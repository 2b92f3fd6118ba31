"""What opfit has written into an object's values, kept in an annotation, so that the next run can take it out again.

Each line is one key, as JSON: its `path` under `spec`, a `digest` of what was written, what `was` there if anything,
and for a list its changed `items` as pairs of old and new. `empty` is the path of an empty mapping that it filled.
"""

import hashlib
import json
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

import msgspec

from opfit.data.paths import ABSENT, Path, assign, lookup, present
from opfit.export.gitops.files import field, problem
from opfit.objects.resource import Body, Resource

ANNOTATION = ("metadata", "annotations", "opfit.dev/values")


class Entry(msgspec.Struct, omit_defaults=True):
    path: list[str | int]
    digest: str
    was: Any = msgspec.UNSET
    items: list[tuple[Any, Any]] = []
    empty: list[str | int] = []


def without_derived_values(resource: Resource) -> Body:
    """A value that has been edited since is the user's, and a list loses only opfit's entries."""
    body = resource.body
    try:
        entries = [
            msgspec.json.decode(line, type=Entry) for line in field(resource, ANNOTATION, str).split("\n") if line
        ]
    except msgspec.DecodeError:
        raise problem(
            resource, ANNOTATION, f"{ANNOTATION[-1]} is damaged: restore it, or remove it and the values that it lists"
        ) from None
    emptied: list[Path] = []
    for entry in entries:
        path = _where_now(body, ("spec", *entry.path), entry)
        value = present(body, path)
        if value is not ABSENT and _digest(value) == entry.digest:
            body = removed(body, path) if entry.was is msgspec.UNSET else assign(body, path, entry.was)
            if entry.empty:
                emptied.append(path[: len(path) - len(entry.path) + len(entry.empty)])
        elif isinstance(value, list):
            body = assign(body, path, list(_without_items(value, entry.items)))
    for path in emptied:
        body = assign(body, path, lookup(body, *path) or {})
    return removed(body, ANNOTATION) if entries else body


def with_derived_values(body: Body, path: Path, values: dict[str, Any], upstream: dict[str, Any]) -> Body:
    """Merges `values` in at `path`. `upstream` is what the chart saw without them."""
    lines = lookup(body, *ANNOTATION) or ""
    for key, new in _writes(lookup(body, *path) or {}, values, ()):
        was = present(body, (*path, *key))
        entry = Entry([*path[1:], *key], _digest(new), msgspec.UNSET if was is ABSENT else was)
        holders = (entry.path[:length] for length in range(1, len(entry.path)))
        entry.empty = next((each for each in holders if lookup(body, "spec", *each) == {}), [])
        if isinstance(new, list):
            before = lookup(upstream, *key) if isinstance(lookup(upstream, *key), list) else []
            gone, come = [each for each in before if each not in new], [each for each in new if each not in before]
            entry.items = list(zip_longest(gone, come))
        lines += msgspec.json.encode(entry).decode() + "\n"
        body = assign(body, (*path, *key), new)
    return assign(body, ANNOTATION, lines) if lines else body


def removed(body: Body, path: Path) -> Body:
    """Without the field, and without the mappings that held nothing else."""
    body = assign(body, path, ABSENT)
    return removed(body, path[:-1]) if lookup(body, *path[:-1]) == {} and isinstance(path[-2], str) else body


def _writes(existing: Any, values: dict[str, Any], path: Path) -> Iterator[tuple[Path, Any]]:
    for name, new in values.items():
        if isinstance(new, dict) and new and isinstance(existing.get(name, {}), dict):
            yield from _writes(existing.get(name, {}), new, (*path, name))
        else:
            yield (*path, name), new


def _where_now(body: Body, path: Path, entry: Entry) -> Path:
    """An Application's sources may have been put in another order since, or its one source into a list."""
    if path[1] not in ("source", "sources"):
        return path
    inside = path[2:] if path[1] == "source" else path[3:]
    sources = lookup(body, "spec", "sources")
    count = len(sources) if isinstance(sources, list) else 0
    places = [path, *(("spec", "sources", index, *inside) for index in range(count)), ("spec", "source", *inside)]
    return next((each for each in places if _digest(lookup(body, *each)) == entry.digest), path)


def _without_items(items: list[Any], pairs: list[tuple[Any, Any]]) -> Iterator[Any]:
    for item in items:
        original = next((old for old, new in pairs if new == item), item)
        if original is not None:
            yield original


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]
