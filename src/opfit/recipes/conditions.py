"""A recipe's paths and conditions, read against one resource."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from opfit.data.paths import Path, lookup
from opfit.objects.cursor import Cursor
from opfit.recipes.paths import is_from_the_top, steps
from opfit.recipes.versions import in_ranges

if TYPE_CHECKING:
    from opfit.recipes.syntax import Conditional

_CONDITION = re.compile(r"([^<>=]+)(>=|<|=|)(.*)", re.DOTALL)


def absolute(section: Cursor, path: str) -> Path:
    """A recipe's path from the top. It starts at the section, or with `spec.` at the top. `.` is the section."""
    return steps(path) if is_from_the_top(path) else section.path + steps(path)


def expand(cursor: Cursor, pattern: Path, key: str = "") -> Iterator[tuple[Cursor, str]]:
    """The places that a path with `*` stands for, each with the name of the item that its last `*` took."""
    if not pattern:
        yield cursor, key
    elif pattern[0] != "*":
        yield from expand(cursor / pattern[0], pattern[1:], key)
    else:
        for name, item in (*cursor.fields(), *((item_name(item), item) for item in cursor.items())):
            yield from expand(item, pattern[1:], name)


def leads_to(path: Path, pattern: Path) -> bool:
    """Whether a pattern with `*` names this path, or something inside it."""
    pairs = zip(path, pattern, strict=False)
    return len(path) <= len(pattern) and all(wanted in ("*", step) for step, wanted in pairs)


def item_name(item: Cursor) -> str:
    names = (lookup(item.value, "name"), lookup(item.value, "id"), item.path[-1])
    return str(next(name for name in names if name is not None))


def holds(conditional: "Conditional", section: Cursor) -> bool:
    return all(is_true(text, section) for text in conditional.when) and not any(
        is_true(text, section) for text in conditional.unless
    )


def is_true(condition: str, section: Cursor) -> bool:
    path, sign, wanted = _CONDITION.findall(condition)[0]
    places = expand(Cursor.of(section.resource), absolute(section, path))
    return any(_compares(cursor.value, sign, wanted) for cursor, _ in places)


def _compares(value: Any, sign: str, wanted: str) -> bool:
    if not sign:
        return bool(value) or value == {}
    if value is None:
        return False
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if sign == "=":
        return text == wanted or any(fnmatchcase(text, pattern) for pattern in wanted.split("|"))
    return in_ranges(text, [sign + wanted])
