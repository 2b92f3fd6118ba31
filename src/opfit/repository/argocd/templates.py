"""An ApplicationSet's templates, filled with parameters. helm runs the Go ones, since it has Sprig's functions too."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from opfit.cache.entries import program_fingerprint
from opfit.cache.store import digest_of, recall, remember
from opfit.sources.charts import evaluated
from opfit.sources.options import Chart, ValuesText
from opfit.system.errors import InputError

Parameters = dict[str, Any]

ACTION = re.compile(r"\{\{(.*?)\}\}", re.DOTALL)
# How a Go template writes two opening braces.
BRACES = "{{`{{`}}"
_NO_VALUE = "<no value>"
# A string, which stays as it is, or a call of one of Argo CD's own functions.
_OWN_CALL = re.compile(r'"(?:\\.|[^"\\])*"|`[^`]*`|(?<![\w.$])(normalize|slugify)(?: +(\d+))?(?: +(true|false))?\b')
_NORMALIZED = 'regexReplaceAll "[^-a-z0-9.]" (lower .) "-" | trunc 253 | trimAll "-."'
# A slug is cut after a whole word, unless its first is too long or the caller says otherwise.
_SLUG = """{{- $slug := regexReplaceAll "[^a-z0-9]+" (lower .) "-" | trimAll "-" -}}
{{- $words := regexFind "^.*-" (print $slug "-" | trunc (add1 LENGTH | int)) -}}
{{- ternary $words "" BY_WORDS | default (trunc LENGTH $slug) | trimAll "-" -}}"""
_RUN = """{{- $texts := list }}
{{- range .Values.jobs }}{{ $texts = append $texts (include .template (mustFromJson .parameters)) }}{{ end }}"""


class TemplateEngine(NamedTuple):
    """Go templates, or the older kind that only replaces `{{name}}` and leaves an unknown name as it is."""

    is_go: bool
    # With `missingkey=error`.
    is_strict: bool = False

    def filled(self, jobs: Sequence[tuple[Any, Parameters]]) -> list[Any]:
        """Each value with its parameters put into every text and key."""
        if not self.is_go:
            return [with_texts(value, _replacer(parameters)) for value, parameters in jobs]
        wanted = [(text, json.dumps(parameters)) for value, parameters in jobs for text in _templates_in(value)]
        results = iter(self._executed(wanted) if wanted else ())
        return [with_texts(value, lambda text: next(results) if "{{" in text else text) for value, _ in jobs]

    def _executed(self, jobs: list[tuple[str, str]]) -> list[str]:
        key = digest_of("go templates", program_fingerprint(), jobs)
        if (texts := recall(key, list[str])) is None:
            remember(key, texts := _run_by_helm(jobs))
        results = []
        for (template, _), text in zip(jobs, texts, strict=True):
            # Argo CD holds labels and annotations as texts, so that `index` gives an empty one for a missing key.
            result = text.replace(_NO_VALUE, "") if "index " in template else text
            if self.is_strict and _NO_VALUE in result:
                raise InputError(f"a parameter is missing in {template.strip()[:200]}")
            results.append(result)
        return results


def normalized(name: str) -> str:
    """A name as Argo CD makes it fit for DNS."""
    return re.sub(r"[^-a-z0-9.]", "-", name.lower())[:253].strip("-.")


def _replacer(parameters: Parameters) -> Callable[[str], str]:
    def replacement(action: re.Match[str]) -> str:
        value = parameters.get(action[1].strip())
        return value if isinstance(value, str) else action[0]

    return lambda text: ACTION.sub(replacement, text)


def with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """The value with each of its texts and keys changed."""
    if isinstance(value, dict):
        return {with_texts(key, change): with_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [with_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _templates_in(value: Any) -> list[str]:
    found: list[str] = []

    def note(text: str) -> str:
        found.append(text)
        return text

    with_texts(value, note)
    return [text for text in found if "{{" in text]


def _run_by_helm(jobs: list[tuple[str, str]]) -> list[str]:
    helpers: dict[str, str] = {}

    def included(call: re.Match[str]) -> str:
        if not call[1]:
            return call[0]
        slug = _SLUG.replace("LENGTH", call[2] or "50").replace("BY_WORDS", call[3] or "true")
        helpers[call[0]] = f"{{{{ {_NORMALIZED} }}}}" if call[1] == "normalize" else slug
        return f'include "{call[0]}"'

    names = {text: f"_{at}.tpl" for at, text in enumerate(dict.fromkeys(text for text, _ in jobs))}
    files = {name: ACTION.sub(lambda action: _OWN_CALL.sub(included, action[0]), text) for text, name in names.items()}
    files["_helpers.tpl"] = "".join(f'{{{{ define "{name}" }}}}{text}{{{{ end }}}}' for name, text in helpers.items())
    listed = [{"template": f"probe/templates/{names[text]}", "parameters": parameters} for text, parameters in jobs]
    chart = Chart("its template", [ValuesText("parameters", json.dumps({"jobs": listed}))])
    try:
        return list(evaluated("$texts", chart, files, _RUN))
    except InputError as error:
        cause = re.split(r'_\d+\.tpl[":\d)]* *', str(error).partition("\n\n")[0])[-1]
        raise InputError(f"its template fails: {' '.join(cause.split())}") from None
