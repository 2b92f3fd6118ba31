"""A recipe's paths and conditions, read against one resource."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from opfit.data.paths import Path, lookup
from opfit.objects.cursor import Cursor

if TYPE_CHECKING:
    from opfit.recipes.model import Conditional


def absolute(section: Cursor, path: str) -> Path:
    """A path starts at the section, unless it starts with `spec.`."""
    steps = tuple(path.split("."))
    return steps if steps[0] == "spec" else section.path + steps


def expand(cursor: Cursor, pattern: Path, key: str = "") -> Iterator[tuple[Cursor, str]]:
    """The places that a path with `*` stands for, each with the name of the item that its last `*` took."""
    if not pattern:
        yield cursor, key
    elif pattern[0] != "*":
        yield from expand(cursor / pattern[0], pattern[1:], key)
    else:
        for name, item in (*cursor.fields(), *((item_name(item), item) for item in cursor.items())):
            yield from expand(item, pattern[1:], name)


def item_name(item: Cursor) -> str:
    names = (lookup(item.value, "name"), lookup(item.value, "id"), item.path[-1])
    return str(next(name for name in names if name is not None))


def holds(conditional: "Conditional", section: Cursor) -> bool:
    return all(_is_true(text, section) for text in conditional.when) and not any(
        _is_true(text, section) for text in conditional.unless
    )


def _is_true(condition: str, section: Cursor) -> bool:
    path, equals, wanted = condition.partition("=")
    values = (cursor.value for cursor, _ in expand(Cursor.of(section.resource), absolute(section, path)))
    return any(_text(value) == wanted if equals else bool(value) or value == {} for value in values)


def _text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
