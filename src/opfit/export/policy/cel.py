"""Writing CEL. A value from a profile enters an expression only through `literal`, so it always stays data.

Expressions use only what Kubernetes 1.34 accepts in a new policy. That leaves out `cel.bind`, `distinct` and `flatten`.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

# The API server parses at most 100,000 characters of one expression.
MAX_EXPRESSION = 100_000
_MAX_TABLE_PART = 80_000


def literal(value: Any) -> str:
    """Plain data as CEL. Kubernetes refuses mixed types, so unless all items are strings each is `dyn`."""
    if isinstance(value, str):
        return '"' + "".join(map(_escaped, value)) + '"'
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, Mapping):
        items = _items(list(value.values()))
        return "{" + ", ".join(f"{literal(key)}: {item}" for key, item in zip(value, items, strict=True)) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(_items(value)) + "]"
    return repr(value)


def _items(values: list[Any]) -> list[str]:
    if all(isinstance(value, str) for value in values):
        return list(map(literal, values))
    return [f"dyn({literal(value)})" for value in values]


def _escaped(character: str) -> str:
    if character in '\\"':
        return f"\\{character}"
    if " " <= character <= "~":
        return character
    return f"\\u{ord(character):04x}" if ord(character) < 0x10000 else f"\\U{ord(character):08x}"


def bind(name: str, value: str, body: str) -> str:
    """`body`, in which `name` stands for `value`."""
    return f"[{value}].map({name}, {body})[0]"


def record(**fields: str) -> str:
    """A map of expressions of one type."""
    return "{" + ", ".join(f'"{name}": {value}' for name, value in fields.items()) + "}"


def union(earlier: str, later: str) -> str:
    """Two maps as one, in which the later wins."""
    rest = f"dyn({earlier}).transformMap(key, value, !(key in later), value)"
    return bind("later", f"dyn({later})", f"dyn([dyn({rest}), later].transformMapEntry(at, part, part))")


def joined(lists: Iterable[str]) -> str:
    return "\n+ ".join(lists) or "[]"


def only_if(condition: str, items: str) -> str:
    return f"({condition} ? {items} : [])"


def patch(path: str, value: str | None = None) -> str:
    """One operation, which without a value removes the field. A variable cannot hold a JSONPatch, so it is a map."""
    return record(path=f"dyn({path})") if value is None else record(path=f"dyn({path})", value=f"dyn({value})")


def as_json_patches(patches: str) -> str:
    """The patches as JSONPatch objects. With none, a test that fails spares the server from decoding again."""
    return bind(
        "patches",
        patches,
        '\npatches.size() == 0 ? [JSONPatch{op: "test", path: "/kind", value: ""}] : patches.map(p, has(p.value)\n'
        '  ? JSONPatch{op: "add", path: string(p.path), value: p.value}\n'
        '  : JSONPatch{op: "remove", path: string(p.path)})',
    )


class PolicyVariables:
    """A policy's variables. Each is evaluated only if it is used, at most once, and has a cost limit of its own."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._uses: Counter[str] = Counter()

    def add(self, name: str, expression: str) -> str:
        """Adds a variable and returns its reference. An expression is stored once, and a taken name gets a number."""
        if expression not in self._names:
            self._uses[name] += 1
            self._names[expression] = name if self._uses[name] == 1 else f"{name}_{self._uses[name]}"
        return f"variables.{self._names[expression]}"

    def add_table(self, name: str, rows: Mapping[str, Any]) -> "Table":
        parts: list[dict[str, Any]] = [{}]
        size = 0
        for key, value in rows.items():
            row_size = len(literal({key: [value]}))
            if size + row_size > _MAX_TABLE_PART:
                parts.append({})
                size = 0
            parts[-1][key] = value
            size += row_size
        return Table([self.add(name, f"dyn({literal(part)})") for part in parts])

    def as_json(self) -> list[dict[str, str]]:
        return [{"name": name, "expression": expression} for expression, name in self._names.items()]


class Table:
    """A map that may be too long for one expression. A lookup costs the same whatever its size."""

    def __init__(self, parts: list[str]) -> None:
        self._parts = parts

    def has(self, key: str) -> str:
        return "(" + " || ".join(f"{key} in {part}" for part in self._parts) + ")"

    def get(self, key: str, default: str) -> str:
        return "(" + "".join(f"{key} in {part} ? {part}[{key}] : " for part in self._parts) + f"dyn({default}))"
