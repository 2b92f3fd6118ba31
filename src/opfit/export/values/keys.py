"""The keys that a chart may understand: those with a value, and those that its files only mention."""

import re
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path as FilePath
from typing import Any, NamedTuple

from opfit.data.paths import ABSENT, Path, assign, lookup
from opfit.export.values.renderer import Values
from opfit.export.values.words import key_words, words
from opfit.sources.renderer import can_generate, template_actions
from opfit.sources.values import values_in
from opfit.system.errors import InputError

_REFERENCE = re.compile(r"\.Values((?:\)?\.\w+)+)")
_CONDITION = re.compile(r"\s*\{\{-?\s*(?:if|with)\b")
_END = re.compile(r"\s*\{\{-?\s*end\b")
_VARIABLE = re.compile(r"\$\w+")
_ASSIGNMENT = re.compile(r"(\$\w+) *:?=[^}\n]*")
_AS_TEXT = re.compile(r"\btpl +\$?\.Values[\w.]+")
_NOW = re.compile(r"(?:\{\{-?|[(=|]|\bdate \S+)\s*now\b")
_BESIDE_POD_SETTINGS = frozenset({"image", "repository", "resources", "tolerations", "nodeSelector", "affinity"})


class TemplateFile(NamedTuple):
    # Where the values of its chart are, among those of the top chart.
    prefix: Path
    text: str

    def references(self, text: str) -> Iterator[Path]:
        for match in _REFERENCE.finditer(text):
            yield _under(self.prefix, tuple(match[1].replace(")", "")[1:].split(".")))


class ChartKeys:
    """A chart's keys. `values` are the chart's and the user's together. No key at or under a `locked` one is used."""

    def __init__(self, directory: FilePath, values: Values, locked: Collection[Path] = ()) -> None:
        self.values = values
        # By the names that Helm gives them in its output and its errors.
        self.templates: dict[str, TemplateFile] = {}
        self._defaults: dict[Path, Any] = {}
        self._read(directory, str(lookup(_yaml(directory / "Chart.yaml"), "name")), ())
        for prefix in dict.fromkeys(each.prefix for each in self.templates.values() if each.prefix):
            self._lift_globals(prefix)
        present = list(_paths(self.values, ()))
        mentioned = [key for each in self.templates.values() for key in each.references(each.text)]
        self._locked = set(locked)
        self.all = [key for key in dict.fromkeys([*present, *self._defaults, *mentioned]) if self.is_open(key)]

    def value(self, key: Path) -> Any:
        return lookup(self.values, *key)

    def is_users(self, key: Path) -> bool:
        """Whether the user's values have set a key."""
        return bool(self.value(key)) and self.value(key) != self._defaults.get(key)

    def collection(self, key: Path) -> Any:
        """A key's value, or an empty text if it is unset and can only be a text. Each wrong guess costs renders."""
        return "" if self.value(key) is None and key in self._text_keys else self.value(key)

    def is_open(self, key: Path) -> bool:
        """Whether a key can be set without replacing what holds it. A leading underscore marks a chart's internals."""
        for length, step in enumerate(key):
            holder = self.value(key[:length])
            fits = isinstance(holder, list) if isinstance(step, int) else holder is None or isinstance(holder, dict)
            if not fits or str(step).startswith("_") or key[: length + 1] in self._locked:
                return False
        return True

    def for_field(self, field: str) -> list[Path]:
        """The keys that are named like a field of an object, or that a template uses where it writes that field."""
        wanted = key_words(field)
        named = [key for key in self.all if isinstance(key[-1], str) and wanted <= words(key[-1])]
        return list(dict.fromkeys([*named, *filter(self.is_open, self._written_at(field))]))

    def inside(self, field: str) -> list[Path]:
        """The empty keys under one that is named like a field, as where `env` has a key for each kind of variable."""
        holders = set(self.for_field(field))
        return [key for key in self.all if key[:-1] in holders and self.value(key) in (None, {}, [])]

    def guesses(self, field: str) -> list[Path]:
        """The field as a key beside other pod settings, for templates that are handed a part of the values."""
        if not self.mentions(f".{field}"):
            return []
        return [key for holder in self._component_keys if self.is_open(key := (*holder, field))]

    def mentions(self, text: str) -> bool:
        return any(text in template.text for template in self.templates.values())

    def used_near(self, template_name: str, line: int | None = None) -> set[Path]:
        """The keys that a template uses around a line, or anywhere."""
        if not (template := self.templates.get(template_name)):
            return set()
        text = template.text if line is None else "\n".join(template.text.split("\n")[max(line - 4, 0) : line + 1])
        return set(template.references(text))

    def conditions(self, template_name: str) -> set[Path]:
        """The keys that a template tests, and that can therefore switch something on."""
        if not (template := self.templates.get(template_name)):
            return set()
        return set(template.references("\n".join(re.findall(r"\bif .*", template.text))))

    @property
    def can_generate(self) -> bool:
        return can_generate(template_actions([each.text.encode() for each in self.templates.values()]))

    @cached_property
    def reads_clock(self) -> bool:
        return any(_NOW.search(each.text) for name, each in self.templates.items() if not name.endswith("NOTES.txt"))

    @cached_property
    def _text_keys(self) -> set[Path]:
        """The keys that are handed to `tpl` as they are, in a template that does not ask for their type."""
        strict = (each for each in self.templates.values() if not re.search("typeOf|typeIs|kindOf|kindIs", each.text))
        return {key for each in strict for key in each.references(" ".join(_AS_TEXT.findall(each.text)))}

    @cached_property
    def _component_keys(self) -> list[Path]:
        holders = (key[:-1] for key in self.all if key[-1] in _BESIDE_POD_SETTINGS)
        return list(dict.fromkeys(holders))

    def _lift_globals(self, subchart: Path) -> None:
        """Moves a subchart's defaults for `global` to the top. Helm gives each subchart a copy with those added."""
        if isinstance(copy := self.value((*subchart, "global")), dict):
            for key in _paths(copy, ()):
                if self.value(("global", *key)) is None and all(isinstance(step, str) for step in key):
                    self.values = assign(self.values, ("global", *key), lookup(copy, *key))
            self.values = assign(self.values, (*subchart, "global"), ABSENT)

    def _written_at(self, field: str) -> Iterator[Path]:
        start = re.compile(rf"([ -]*){re.escape(field)}:")
        for template in (each for each in self.templates.values() if f"{field}:" in each.text):
            lines = template.text.split("\n")
            for at, line in enumerate(lines):
                if match := start.match(line):
                    block = [lines[at - 1]] if at and _CONDITION.match(lines[at - 1]) else []
                    block += [line, *_body(lines[at + 1 : at + 8], len(match[1]))]
                    variables = set(_VARIABLE.findall("\n".join(block)))
                    block += [found[0] for found in _ASSIGNMENT.finditer(template.text) if found[1] in variables]
                    yield from template.references("\n".join(block))

    def _read(self, directory: FilePath, name: str, prefix: Path) -> None:
        """Notes the templates and the default values of a chart and its subcharts."""
        defaults = _yaml(directory / "values.yaml")
        for key in _paths(defaults, ()):
            self._defaults.setdefault(_under(prefix, key), lookup(defaults, *key))
        for file in sorted((directory / "templates").rglob("*")):
            if file.is_file():
                text = file.read_text(encoding="utf-8", errors="replace")
                self.templates[f"{name}/{file.relative_to(directory).as_posix()}"] = TemplateFile(prefix, text)
        dependencies = lookup(_yaml(directory / "Chart.yaml"), "dependencies") or []
        for file in sorted(directory.glob("charts/*/Chart.yaml")):
            subchart = _yaml(file)
            own = str(lookup(subchart, "name"))
            for alias in [each.get("alias") or own for each in dependencies if each.get("name") == own] or [own]:
                # A library's templates are given the values of the chart that calls them.
                inner = prefix if lookup(subchart, "type") == "library" else (*prefix, alias)
                self._read(file.parent, f"{name}/charts/{alias}", inner)


def is_global(key: Path) -> bool:
    return key[0] == "global"


def key_name(key: Path) -> str:
    """The last step that is not a list's index."""
    return next(step for step in reversed(key) if isinstance(step, str))


def _under(prefix: Path, key: Path) -> Path:
    """A subchart's key as the top chart spells it. All charts share one `global`."""
    return key if is_global(key) else (*prefix, *key)


def _body(lines: list[str], indent: int) -> Iterator[str]:
    """The lines of a field's value, up to the next field or the end of a block."""
    for line in lines:
        if _END.match(line) or re.match(rf" {{0,{indent}}}\w", line):
            return
        yield line


def _paths(value: Any, path: Path) -> Iterator[Path]:
    steps = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for step, inner in steps:
        yield (*path, step)
        yield from _paths(inner, (*path, step))


def _yaml(file: FilePath) -> Any:
    """A file of the chart. One that is missing, or that only Helm can read, just suggests no keys."""
    try:
        return values_in(file.read_text(encoding="utf-8", errors="replace"), str(file))
    except (OSError, InputError):
        return None
