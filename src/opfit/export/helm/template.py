"""An object as a Go template. Expressions are put into its data as special values, and all other text stays text."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from opfit.codec.emitter import dump
from opfit.data.paths import ABSENT, Path, assign, can_assign, child, lookup
from opfit.objects.resource import Resource
from opfit.results.changes import Site, Span

# Helm deletes this from all that it renders.
LOST_TEXT = "<no value>"


@dataclass(frozen=True)
class Expression:
    """A value that the expression prints whole, as YAML on one line."""

    code: str


@dataclass(frozen=True)
class Nested:
    """A mapping or a list, given as a value."""

    code: str


@dataclass(frozen=True)
class Text:
    """A string of literal pieces and expressions, each of which prints only what a name or a number holds."""

    pieces: tuple[str | Expression, ...]


@dataclass(frozen=True)
class When:
    """A value that is only written under a condition."""

    condition: str
    value: Any
    otherwise: Any = ABSENT


@dataclass
class Template:
    """Collects expressions for one object. `prelude` holds actions that run first, such as naming a variable."""

    resource: Resource
    prelude: list[str] = field(default_factory=list)
    condition: str = ""
    _values: list[tuple[Path, Any]] = field(default_factory=list)
    _spans: dict[Path, dict[Span, str]] = field(default_factory=dict)

    @property
    def paths(self) -> list[Path]:
        return [*self._spans, *(path for path, _ in self._values)]

    def put(self, path: Path, value: Any) -> None:
        if can_assign(self.resource.outline, path):
            self._values.append((path, value))

    def append(self, path: Path, value: Any) -> None:
        self.put((*path, -1), value)

    def put_text(self, site: Site, code: str, base: Any = None) -> None:
        """Puts an expression into a text. Where two overlap, the first counts."""
        start, end = site.span or (0, len(str(site.value if base is None else base)))
        spans = self._spans.setdefault(site.path, {})
        if all(end <= other[0] or other[1] <= start for other in spans):
            spans[start, end] = code

    def text(self, body: Any) -> str:
        tree = _with_bare_placeholders(body, self.resource.origin.document.text) if self.resource.origin else body
        for path, spans in self._spans.items():
            tree = assign(tree, path, _interleaved(str(lookup(body, *path)), spans))
        for path, value in self._values:
            tree = assign(tree, (*path[:-1], len(lookup(tree, *path[:-1]) or ())) if path[-1] == -1 else path, value)
        return "".join(
            f"{line}\n" for line in (*(f"{{{{- {each} }}}}" for each in self.prelude), *_entries(tree, body, 0))
        )


def go_string(text: str) -> str:
    return f"`{text}`" if '"' in text and not re.search("[`\r\n]", text) else json.dumps(text, ensure_ascii=False)


def escaped(text: str) -> str:
    return re.sub(r"\{\{+", lambda match: f'{{{{ "{match[0]}" }}}}', text)


def _with_bare_placeholders(body: Any, source: str) -> Any:
    """The body with each `${NAME}` unquoted that its author left so, since it may stand for a number."""
    bare = {each for each in re.findall(r": (\$\{[\w:=-]+\})\s*$", source, re.MULTILINE) if f'"{each}"' not in source}

    def restored(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: restored(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(restored, value))
        return Expression(go_string(value)) if isinstance(value, str) and value in bare else value

    return restored(body) if bare else body


def _interleaved(text: str, spans: dict[Span, str]) -> Text:
    pieces: list[str | Expression] = []
    position = 0
    for (start, end), code in sorted(spans.items()):
        pieces += [text[position:start], Expression(code)]
        position = end
    return Text((*pieces, text[position:]))


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, Expression | Nested | Text | When) and not (
        isinstance(value, str) and LOST_TEXT in value
    )


def _entries(value: Any, base: Any, indent: int, guard: str = "") -> Iterator[str]:
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        had = key in base if isinstance(base, dict) else isinstance(base, list) and key < len(base)
        yield from _entry(key, item, child(base, key) if had else ABSENT, indent, guard)


def _conditions(value: Any, base: Any) -> list[str] | None:
    """The conditions under which a section is there, if it only holds what values may put in it."""
    if isinstance(value, When):
        return [value.condition] if value.otherwise is ABSENT else None
    if not isinstance(value, dict | list) or (base and base is not ABSENT):
        return None
    inner = [_conditions(item, ABSENT) for item in (value.values() if isinstance(value, dict) else value)]
    return None if not inner or None in inner else list(dict.fromkeys(each for found in inner for each in found or ()))


def _any_of(conditions: list[str]) -> str:
    return conditions[0] if len(conditions) == 1 else "or " + " ".join(f"({each})" for each in conditions)


def _entry(key: str | int, value: Any, base: Any, indent: int, guard: str = "") -> Iterator[str]:
    """The lines of one field or item. `guard` is the condition that is known to hold."""
    pad = " " * indent
    if isinstance(value, When) and value.condition == guard:
        value = value.value
    if _is_plain(value):
        text = escaped(dump([value] if isinstance(key, int) else {key: value}))
        yield from (pad + line if line else line for line in text.removesuffix("\n").split("\n"))
        return
    if not isinstance(value, When) and (conditions := _conditions(value, base)) and _any_of(conditions) != guard:
        value = When(_any_of(conditions), value, base)
    head = pad + ("-" if isinstance(key, int) else f"{escaped(dump([key])[2:-1])}:")
    if isinstance(value, When):
        yield f"{pad}{{{{- if {value.condition} }}}}"
        yield from _entry(key, value.value, ABSENT, indent, value.condition)
        if value.otherwise is not ABSENT:
            yield f"{pad}{{{{- else }}}}"
            yield from _entry(key, value.otherwise, ABSENT, indent)
        yield f"{pad}{{{{- end }}}}"
    elif isinstance(value, Expression):
        yield f"{head} {{{{ {value.code} }}}}"
    elif isinstance(value, Nested):
        yield from (head, f"{pad}  {{{{- {value.code} | toYaml | nindent {indent + 2} }}}}")
    elif isinstance(value, Text | str):
        first, *rest = _scalar(value if isinstance(value, Text) else Text((value,)))
        yield from (f"{head} {first}", *(pad + line if line else line for line in rest))
    else:
        first, *rest = _entries(value, base, indent + 2, guard)
        is_inline = isinstance(key, int) and not first.lstrip().startswith("{{-")
        yield from (f"{head} {first.lstrip()}", *rest) if is_inline else (head, first, *rest)


def _scalar(text: Text) -> list[str]:
    """The lines of a text: quoted, or as a block, so that whatever is put in stays a string."""
    literal = "".join(piece for piece in text.pieces if isinstance(piece, str))
    marker = "EXPRESSION"
    while marker in literal:
        marker += "Q"
    whole = "".join(piece if isinstance(piece, str) else f"_{marker}_" for piece in text.pieces)
    written = dump([whole])[2:-1]
    if not written.startswith("|") or LOST_TEXT in whole:
        written = (written if written.startswith('"') else json.dumps(whole, ensure_ascii=False)).replace(
            LOST_TEXT, "\\x3cno value>"
        )
    first, *rest = (re.sub(r"\{\Z", '{{ "{" }}', escaped(part)) for part in written.split(f"_{marker}_"))
    codes = (piece.code for piece in text.pieces if isinstance(piece, Expression))
    return (first + "".join(f"{{{{ {code} }}}}{part}" for code, part in zip(codes, rest, strict=True))).split("\n")
