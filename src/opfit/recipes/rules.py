"""Port rules as data: which ports a custom resource holds, and what must be true of them.

A path is field names joined by dots, with `[*]` for each item of a list. Where two paths pass through the same list,
they mean the same item, so a listener's port is compared with that listener's other fields.
"""

import re
from typing import Annotated, Literal

from msgspec import Meta, field

from opfit.settings.kubernetes import Model

EACH = "[*]"
_STEP = r"[^.\[\]]+(?:\[\*\])?"

RulePath = Annotated[str, Meta(pattern=rf"^{_STEP}(?:\.{_STEP})*$", title="a path, such as spec.listeners[*].port")]
Scalar = str | int | bool
Condition = dict[RulePath, Scalar | list[Scalar]]


def path_steps(path: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\[\*\]|[^.\[]+", path))


class Offsets(Model, frozen=True):
    """Makes a field the first of several ports: each number at `path` is added to it. `of` names what they number."""

    path: RulePath
    of: str


class NamedPort(Model, frozen=True):
    """A port field. It counts only where all of `when` holds, and not where it equals the port `unlessEqualTo`."""

    path: RulePath
    title: str
    plus: Offsets | None = None
    when: Condition = field(default_factory=dict)
    unless_equal_to: str = ""


class PortTest(Model, frozen=True):
    """One demand on a port, made where all of `when` holds and not all of `unless`. `message` leads the finding."""

    must: Literal["beUnique", "beInRange", "beNodePort", "differ", "notBeUsed"]
    from_: list[str] = field(name="from", default_factory=list)
    when: Condition = field(default_factory=dict)
    unless: Condition = field(default_factory=dict)
    severity: Literal["error", "warning"] = "error"
    message: str = ""
    fix: str = ""

    def __post_init__(self) -> None:
        if bool(self.from_) != (self.must == "differ"):
            raise ValueError("`must: differ` needs `from`, and no other test takes it")
        if self.must == "notBeUsed" and not self.message:
            raise ValueError("`must: notBeUsed` needs a message that says why")


class PortCheck(Model, frozen=True):
    """Each of `ports` in turn takes all of `tests`, which gives the order of the findings."""

    ports: Annotated[list[str], Meta(min_length=1)]
    tests: Annotated[list[PortTest], Meta(min_length=1)]


class PortRules(Model, frozen=True):
    """The rules of one kind. `defaults` are those that the operator applies in its code, and not in its CRD."""

    group: str
    kind: str
    ports: dict[str, NamedPort]
    checks: list[PortCheck]
    defaults: dict[RulePath, Scalar] = field(default_factory=dict)

    def __post_init__(self) -> None:
        used = [port.unless_equal_to for port in self.ports.values() if port.unless_equal_to]
        for check in self.checks:
            used += [*check.ports, *(name for test in check.tests for name in test.from_)]
        if unknown := [name for name in used if name not in self.ports]:
            raise ValueError(f"no port is named {unknown[0]}; `ports` has {', '.join(self.ports)}")
