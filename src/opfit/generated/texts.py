"""The texts among a chart's values and in its Secrets, and which parts of one the chart generates."""

import base64
import difflib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from opfit.data.paths import Path

PEM = r"-----BEGIN [A-Z0-9 ]+-----.*?-----END [A-Z0-9 ]+-----"
# "-----BEGIN" in base64.
PEM_START = "LS0tLS1CRUdJT"
BCRYPT = r"\$2[aby]\$\d\d\$[./A-Za-z0-9]{53}"
_LINE = re.compile(rf"(?:{PEM}|[^\n])*\n?", re.DOTALL)
_WORD = re.compile(rf"{PEM}|{BCRYPT}|\w+|.", re.DOTALL)
# Random texts have shorter runs in common by chance, and by their format, as with the dashes of a UUID.
_SHORTEST_FIXED = 4


@dataclass(frozen=True)
class GeneratedText:
    """A text split into `fixed[0] + generated[0] + fixed[1] + ...`. It ends with a fixed part, which may be empty."""

    fixed: list[str]
    generated: list[str]

    @classmethod
    def of(cls, first: str, second: str) -> "GeneratedText":
        fixed, generated = [""], list[str]()
        for is_fixed, text in _pieces(first, second):
            if is_fixed:
                fixed[-1] += text
            elif generated and not fixed[-1]:
                generated[-1] += text
            else:
                generated.append(text)
                fixed.append("")
        is_whole = len("".join(fixed)) < _SHORTEST_FIXED and not re.search(f"{PEM}|{BCRYPT}", first, re.DOTALL)
        return cls(["", ""], [first]) if is_whole else cls(fixed, generated)

    def filled(self, values: Mapping[str, str]) -> str:
        """The text with other values in place of the generated parts."""
        parts = (values.get(part, part) + after for part, after in zip(self.generated, self.fixed[1:], strict=True))
        return self.fixed[0] + "".join(parts)

    def read(self, text: str) -> dict[str, str]:
        """What an earlier render has in place of each generated part, as far as that can be told."""
        if self.fixed == ["", ""]:
            return {self.generated[0]: text}
        shapes = list(map(_shape, self.generated))
        pattern = "".join(re.escape(before) + shape for before, shape in zip(self.fixed, [*shapes, ""], strict=True))
        if match := re.fullmatch(pattern, text, re.DOTALL):
            return dict(zip(self.generated, match.groups(), strict=True))
        found = {}
        for index, part in enumerate(self.generated):
            # The rest of the text has changed, so the part is looked for after the words that lead up to it.
            before, after = self.fixed[index], self.fixed[index + 1]
            line = before[before.rstrip().rfind("\n") + 1 :]
            end = re.escape(after[:1]) or r"(?=\s|\Z)"
            for lead in (line, line[-12:]):
                matches = re.findall(re.escape(lead) + shapes[index] + end, text, re.DOTALL)
                if len(matches) == 1 and (lead.strip() or is_pem(part)):
                    found[part] = matches[0]
                    break
        return found


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, str]]:
    """Each text and number in a value, at any depth, with its path. A switch is neither."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    elif value not in (None, "") and not isinstance(value, bool):
        yield path, str(value)


def texts_in(value: Any) -> set[str]:
    return {text for _, text in leaves(value)}


def decoded(value: str, is_encoded: bool) -> str:
    """The text of a field that may be in base64. Latin-1 takes any bytes."""
    try:
        return base64.b64decode(value).decode("latin-1") if is_encoded else value
    except ValueError:
        return value


def encoded(text: str, is_encoded: bool) -> str:
    return base64.b64encode(text.encode("latin-1", "replace")).decode() if is_encoded else text


def is_pem(text: str) -> bool:
    return text.startswith("-----BEGIN ")


def _shape(part: str) -> str:
    if is_pem(part):
        return f"({PEM})"
    if "\n" in part:
        return "(.+?)"
    return r"([^\n]+?)" if " " in part else r"(\S+?)"


def _pieces(first: str, second: str) -> Iterator[tuple[bool, str]]:
    lines, others = _LINE.findall(first), _LINE.findall(second)
    if len(lines) != len(others):
        yield False, first
        return
    for line, other in zip(lines, others, strict=True):
        if line == other:
            yield True, line
            continue
        words = _WORD.findall(line)
        runs = difflib.SequenceMatcher(None, words, _WORD.findall(other), autojunk=False).get_opcodes()
        for index, (change, start, end, _, _) in enumerate(runs):
            text = "".join(words[start:end])
            yield change == "equal" and (len(text) >= _SHORTEST_FIXED or index in (0, len(runs) - 1)), text
