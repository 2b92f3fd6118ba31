"""A recipe's port rules, applied to a custom resource. Messages have the form of Kubernetes' own field errors."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from opfit.checks.facts import Facts
from opfit.checks.node_ports import allowed_range
from opfit.data.paths import Path, format_path
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.recipes.library import Recipes
from opfit.recipes.rules import EACH, Condition, NamedPort, PortRules, PortTest, path_steps
from opfit.results.codes import Code
from opfit.results.findings import Finding, Severity, finding

_CODES = {
    "beUnique": Code.PORT_DUPLICATE,
    "beInRange": Code.PORT_RANGE,
    "beNodePort": Code.NODE_PORT_RANGE,
    "differ": Code.PORT_CONFLICT,
    "notBeUsed": Code.PORT_DISCOURAGED,
}


@dataclass(frozen=True, eq=False)
class _Port:
    """One field. `numbers` are the ports that it stands for, each with the offset that gives it."""

    described: NamedPort
    cursor: Cursor
    numbers: list[tuple[int, int]]

    @property
    def items(self) -> dict[Path, int]:
        """The index of the item that holds the port, for each list on its path."""
        return {self.cursor.path[:at]: step for at, step in enumerate(self.cursor.path) if isinstance(step, int)}


def rules_for(resource: Resource, recipes: Recipes) -> list[PortRules]:
    """The port rules of a resource's kind. A user's recipe may have some without otherwise describing the kind."""
    kind = (resource.group, resource.kind)
    files = [file for file in recipes.files if not file.shipped] if recipes.own else []
    if kind in recipes.kinds and recipes.kinds[kind] not in files:
        files.append(recipes.kinds[kind])
    return [rules for file in files for rules in file.recipe.spec.port_rules if (rules.group, rules.kind) == kind]


def check_port_rules(resources: Iterable[Resource], recipes: Recipes, facts: Facts) -> Iterator[Finding]:
    for resource in resources:
        for rules in rules_for(resource, recipes):
            yield from _Judge(resource, rules, facts).findings()


class _Judge:
    """Applies one kind's port rules to one resource."""

    def __init__(self, resource: Resource, rules: PortRules, facts: Facts) -> None:
        self._root, self._rules, self._facts = Cursor.of(resource), rules, facts
        found = {name: list(self._instances(port)) for name, port in rules.ports.items()}
        self._ports = {
            name: [port for port in ports if not self._equal(port, found.get(port.described.unless_equal_to, []))]
            for name, ports in found.items()
        }

    def findings(self) -> Iterator[Finding]:
        for check in self._rules.checks:
            seen: set[int] = set()
            for port in (port for name in check.ports for port in self._ports[name]):
                for test in check.tests:
                    if self._holds(test.when, port.items) and not (
                        test.unless and self._holds(test.unless, port.items)
                    ):
                        yield from self._apply(test, port, seen)
                seen.add(port.cursor.value)

    def _read(self, path: str, items: dict[Path, int]) -> list[Cursor]:
        cursors = [self._root]
        for step in path_steps(path):
            if step == EACH:
                cursors = [each for n in cursors for each in ([n / items[n.path]] if n.path in items else n.items())]
            else:
                cursors = [cursor / step for cursor in cursors]
        default = self._rules.defaults.get(path)
        return [
            Cursor(cursor.resource, cursor.path, default if cursor.value in (None, "") else cursor.value)
            for cursor in cursors
        ]

    def _holds(self, condition: Condition, items: dict[Path, int]) -> bool:
        def is_among(value: Any, wanted: Any) -> bool:
            return bool(value in wanted if isinstance(wanted, list) else value == wanted)

        return all(
            any(is_among(n.value, wanted) for n in self._read(path, items)) for path, wanted in condition.items()
        )

    def _instances(self, described: NamedPort) -> Iterator[_Port]:
        offsets = [cursor.value for cursor in self._read(described.plus.path, {})] if described.plus else [0]
        for cursor in self._read(described.path, {}):
            if type(cursor.value) is int:
                port = _Port(described, cursor, [(cursor.value + each, each) for each in offsets if type(each) is int])
                if self._holds(described.when, port.items):
                    yield port

    def _beside(self, port: _Port, others: list[_Port]) -> list[_Port]:
        """The other ports in the same list items. Of a port's own kind, only those before it."""
        if others and others[0].described.path == port.described.path:
            return [other for other in others if other.cursor.path < port.cursor.path]
        items = port.items
        return [other for other in others if all(items.get(path, at) == at for path, at in other.items.items())]

    def _equal(self, port: _Port, others: list[_Port]) -> bool:
        return any(other.cursor.value == port.cursor.value for other in self._beside(port, others))

    def _apply(self, test: PortTest, port: _Port, seen: set[int]) -> Iterator[Finding]:
        severity: Severity = test.severity
        offenders, problem = [offset for _, offset in port.numbers], ""
        if test.must == "beUnique":
            if port.cursor.value in seen:
                message = f"{format_path(port.cursor.path)}: Duplicate value: {port.cursor.value}"
                yield finding(severity, _CODES[test.must], port.cursor, message, test.fix)
            return
        if test.must == "differ":
            others = [other for name in test.from_ for other in self._beside(port, self._ports[name])]
            taken = [(other, {number for number, _ in other.numbers}) for other in others]
            hits = [(offset, other) for number, offset in port.numbers for other, numbers in taken if number in numbers]
            clashing = dict.fromkeys(f"{self._title(other)} ({other.cursor.value})" for _, other in hits)
            offenders, problem = [offset for offset, _ in hits], f"collides with {' and '.join(clashing)}"
        elif test.must != "notBeUsed":
            span, known, title = (
                allowed_range(self._facts) if test.must == "beNodePort" else (range(1, 65536), severity, "1 to 65535")
            )
            # What is no port at all is another test's to report.
            is_judged = (lambda number: 0 < number < 65536) if test.must == "beNodePort" else (lambda _: True)
            offenders = [offset for number, offset in port.numbers if number not in span and is_judged(number)]
            severity, problem = known if severity == "error" else severity, f"is outside {title}"
        if offenders:
            plus = port.described.plus
            whose = f" for {plus.of} [{' '.join(map(str, offenders))}]" if plus else ""
            detail = f"{self._title(port)} {problem}{whose}" if problem else ""
            parts = (format_path(port.cursor.path), f"Invalid value: {port.cursor.value}", test.message, detail)
            yield finding(severity, _CODES[test.must], port.cursor, ": ".join(filter(None, parts)), test.fix)

    def _title(self, port: _Port) -> str:
        """A port's title, with the name of the list item that holds it in place of `{name}`."""
        return port.described.title.replace("{name}", self._root.at((*port.cursor.path[:-1], "name")).text)
