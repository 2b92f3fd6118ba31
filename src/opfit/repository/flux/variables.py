"""A Kustomization's `postBuild`, in the syntax of https://github.com/fluxcd/pkg/tree/main/envsubst."""

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase

from msgspec import Struct

from opfit.data.paths import lookup
from opfit.objects.resource import Resource
from opfit.system.errors import InputError
from opfit.system.limits import MAX_DEPTH

SUBSTITUTE = "kustomize.toolkit.fluxcd.io/substitute"

_START = re.compile(r"\$[${]")
_BRACE = re.compile(r"\$\{|\}")
_EXPRESSION = re.compile(r"(#?)(\w+)(?:(:[-=?+]|[:=]|,,?|\^\^?|/[/#%]?|##?|%%?)(.*))?", re.DOTALL)
_ESCAPED = re.compile(r"\$+(?=[${])")


class Variables(Struct, frozen=True):
    """The variables of one Kustomization."""

    values: Mapping[str, str] = {}
    # Without this, a ConfigMap or Secret could not be read, and a variable that has no value stays as it is written.
    is_complete: bool = True

    def apply_to(self, resource: Resource) -> bool:
        """Whether Flux substitutes in this object. It does nothing at all while it has no variable."""
        return (bool(self.values) or not self.is_complete) and not is_exempt(resource)

    def substituted(self, text: str) -> str:
        return "".join(value for _, value in self.pieces(text)) if "$" in text else text

    def pieces(self, text: str) -> Iterator[tuple[str, str]]:
        """The text in pieces, each as it is written and as Flux makes it."""
        position = 0
        while start := _START.search(text, position):
            yield text[position : start.start()], text[position : start.start()]
            position = start.end() if start[0] == "$$" else _closing_brace(text, start.end()) + 1
            written = text[start.start() : position]
            yield written, "$" if written == "$$" else self._value_of(written)
        yield text[position:], text[position:]

    def _value_of(self, written: str) -> str:
        if not (parts := _EXPRESSION.fullmatch(written[2:-1])):
            raise InputError(f"Flux cannot substitute {written[:60]}: write $$ for a dollar sign that has to stay")
        counts, name, operator, argument = parts.groups("")
        if name not in self.values and not self.is_complete and operator not in (":-", ":=", "="):
            return written
        value = self.values.get(name, "")
        return str(len(value.encode())) if counts else _operated(value, operator, self.substituted(argument))


def is_exempt(resource: Resource) -> bool:
    """Whether a label or an annotation switches substitution off for this object."""
    return any(
        lookup(resource.outline, "metadata", each, SUBSTITUTE) == "disabled" for each in ("annotations", "labels")
    )


def escaped(text: str) -> str:
    """The spelling that Flux makes into this text."""
    return _ESCAPED.sub(lambda dollars: dollars[0] * 2, text)


def _closing_brace(text: str, position: int) -> int:
    depth = 1
    for brace in _BRACE.finditer(text, position):
        depth += -1 if brace[0] == "}" else 1
        if not depth:
            return brace.start()
        if depth > MAX_DEPTH:
            break
    raise InputError("Flux cannot substitute a ${ that is never closed: write $$ for a dollar sign that has to stay")


def _operated(value: str, operator: str, argument: str) -> str:
    match operator:
        case "," | "^":
            return (value[:1].lower() if operator == "," else value[:1].upper()) + value[1:]
        case ",," | "^^":
            return value.lower() if operator == ",," else value.upper()
        case "#" | "##":
            ends = [end for end in range(1, len(value) + 1) if fnmatchcase(value[:end], argument)] or [0]
            return value[ends[0 if operator == "#" else -1] :]
        case "%" | "%%":
            starts = [start for start in range(len(value)) if fnmatchcase(value[start:], argument)] or [len(value)]
            return value[: starts[-1 if operator == "%" else 0]]
        case ":":
            if not (span := re.fullmatch(r"(\d+)(?::(\d+))?", argument)):
                return value
            return value[int(span[1]) :][: int(span[2] or len(value))]
        case "/" | "//" | "/#" | "/%":
            return _replaced(value, operator, argument)
    # Flux treats `:+` and `:?` as it does `:-`.
    return value or argument


def _replaced(value: str, operator: str, argument: str) -> str:
    old, new, *_ = (re.sub(r"\\([/\\])", r"\1", each) for each in (*re.split(r"(?<!\\)/", argument, maxsplit=1), ""))
    if operator == "/#":
        return new + value.removeprefix(old) if new and value.startswith(old) else value
    if operator == "/%":
        return value.removesuffix(old) + new if new and value.endswith(old) else value
    return value.replace(old, new, 1 if operator == "/" else -1)
