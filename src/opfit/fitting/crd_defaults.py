"""What the API server fills into a custom resource from the defaults of its CRD."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from msgspec import Struct

from opfit.data.paths import Path, lookup
from opfit.objects.crds import schema_at, schema_of
from opfit.objects.resource import Resource

# A default that is a list or a mapping with something in it.
_COLLECTION_DEFAULT = re.compile(r"default:(?: *\n| *[\[{](?![\]}]))")


class CrdDefault(Struct, frozen=True):
    """What stands in for an absent field. `beside` are defaults of the sections above, which writing it would end."""

    value: Any
    beside: dict[Path, Any]


def default_at(crd: Resource | None, resource: Resource, path: Path) -> CrdDefault:
    """The default of a field, whether it is the field's own or part of that of an absent section above it."""
    if crd is None or not _may_default(crd, path):
        return CrdDefault(None, {})
    schema, is_written = schema_of(crd, resource.version), True
    value: Any = resource.body
    beside: dict[Path, Any] = {}
    for end, step in enumerate(path, 1):
        schema, value = schema_at(schema, step), lookup(value, step)
        if end == len(path):
            return CrdDefault(lookup(schema, "default") if is_written or value is None else value, beside)
        if value is None and isinstance(value := lookup(schema, "default"), dict):
            is_written = False
            beside |= _beside(path[:end], value, path)
    return CrdDefault(None, {})


def _beside(path: Path, value: Any, written: Path) -> Iterator[tuple[Path, Any]]:
    if path != written[: len(path)]:
        yield path, value
    elif isinstance(value, dict) and path != written:
        for key, item in value.items():
            yield from _beside((*path, key), item, written)


def _may_default(crd: Resource, path: Path) -> bool:
    """Whether a key on the path may have a default that matters. Parsing a large CRD would double a render's time."""
    text = crd.unparsed_text
    return text is None or '"default":' in text or not _keys_with_defaults(text).isdisjoint(path)


@lru_cache(maxsize=16)
def _keys_with_defaults(text: str) -> set[str]:
    keys = set()
    for match in _COLLECTION_DEFAULT.finditer(text):
        start = text.rfind("\n", 0, match.start()) + 1
        keys.add(line_above(text, start, match.start() - start).partition(":")[0])
    return keys


def line_above(text: str, end: int, indent: int) -> str:
    """The line of the property that holds the line at `end`, or for a `name` or an `items`, of the one above it."""
    while end > 0:
        start = text.rfind("\n", 0, end - 1) + 1
        line = text[start:end]
        key = line.lstrip(" ")
        if key.strip() and len(line) - len(key) < indent:
            if not key.startswith(("name:", "items:", "properties:")):
                return key
            indent = len(line) - len(key)
        end = start
    return ""
