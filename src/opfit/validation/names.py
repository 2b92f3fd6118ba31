"""The grammars of Kubernetes' names, labels and selectors."""

import re
from collections.abc import Iterable, Iterator

from opfit.objects.cursor import Cursor
from opfit.results.codes import Code
from opfit.validation.fault import Fault
from opfit.validation.grammar import DNS_LABEL, LABEL_NAME, SUBDOMAIN

_GRAMMARS = {
    "label key": (
        rf"(?:(?=[^/]{{1,253}}/){SUBDOMAIN}/)?{LABEL_NAME}",
        "an optional DNS prefix and /, then up to 63 of a-z A-Z 0-9 - _ .",
    ),
    "label value": (f"(?:{LABEL_NAME})?", "up to 63 of a-z A-Z 0-9 - _ . that start and end with a letter or digit"),
    "DNS label": (f"(?=.{{1,63}}$){DNS_LABEL}", "up to 63 of a-z 0-9 -"),
    "Service name": (f"(?=[a-z].{{0,62}}$){DNS_LABEL}", "up to 63 of a-z 0-9 - that start with a letter"),
    "name": (f"(?=.{{1,253}}$){SUBDOMAIN}", "up to 253 of a-z 0-9 - ."),
    "port name": (f"(?=.{{1,15}}$)(?=.*[a-z])(?!.*--){DNS_LABEL}", "up to 15 of a-z 0-9 - with a letter among them"),
    "env var name": ("[ -<>-~]+", "printable ASCII without ="),
}


def invalid(cursor: Cursor, message: str, fix: str = "", code: Code = Code.VALUE_INVALID) -> Fault:
    return Fault(code, cursor.path, message, fix)


def is_valid(text: str, grammar: str) -> bool:
    return len(text) < 1000 and bool(re.fullmatch(_GRAMMARS[grammar][0], text))


def spelled(cursor: Cursor, grammar: str, text: str | None = None) -> Iterator[Fault]:
    """A fault for a string that does not follow a grammar. A value of another type is the schema's to report."""
    text = cursor.text if text is None and (cursor.value is None or isinstance(cursor.value, str)) else text
    if text is not None and not is_valid(text, grammar):
        yield invalid(cursor, f"{text[:80]!r} is not a valid {grammar}", f"use {_GRAMMARS[grammar][1]}")


def labels(cursor: Cursor) -> Iterator[Fault]:
    for key, value in cursor.fields():
        yield from spelled(value, "label key", key)
        yield from spelled(value, "label value")


def value_count(requirement: Cursor, *, of_nodes: bool = False) -> Iterator[Fault]:
    operator, values = (requirement / "operator").value, requirement / "values"
    if operator in ("In", "NotIn"):
        if not values.value:
            yield invalid(values, f"the operator {operator} needs values")
    elif operator in ("Exists", "DoesNotExist"):
        if values.value:
            yield invalid(values, f"the operator {operator} takes no values")
    elif of_nodes and operator in ("Gt", "Lt"):
        if len(values.sequence) != 1:
            yield invalid(values, f"the operator {operator} takes one value")
    else:
        yield invalid(requirement / "operator", "is not an operator", "use In, NotIn, Exists or DoesNotExist")


def label_selector(cursor: Cursor) -> Iterator[Fault]:
    yield from labels(cursor / "matchLabels")
    for requirement in (cursor / "matchExpressions").items():
        yield from value_count(requirement)
        yield from spelled(requirement / "key", "label key")
        yield from (fault for value in (requirement / "values").items() for fault in spelled(value, "label value"))


def repeated_names(items: Iterable[Cursor], whose: str, code: Code = Code.VALUE_INVALID) -> Iterator[Fault]:
    names = (item / "name" for item in items)
    return repeats([(name, name.value) for name in names if name.value], f"{whose} name", code)


def repeats(cursors: list[tuple[Cursor, object]], what: str, code: Code = Code.VALUE_INVALID) -> Iterator[Fault]:
    """A fault for each place whose identity came before."""
    seen = set()
    for cursor, identity in cursors:
        if repr(identity) in seen:
            yield invalid(cursor, f"repeats {what}", code=code)
        seen.add(repr(identity))
