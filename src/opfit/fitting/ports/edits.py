"""The edits of a port move, as data with a hole where the new number goes.

Fitting fills each hole with a number, and the Helm export fills it with a template expression.
"""

from collections.abc import Callable
from typing import Any

from msgspec import Struct, field

from opfit.results.changes import Site
from opfit.results.findings import Finding


class Hole(Struct, frozen=True):
    """The new number: an integer, or with `pieces` the string that results from joining them with it."""

    pieces: tuple[str, ...] = ()

    def holding(self, number: int) -> int | str:
        return str(number).join(self.pieces) if self.pieces else number


AS_INTEGER, AS_STRING = Hole(), Hole(("", ""))


class PortEdit(Struct, frozen=True):
    """One write of a port move. Its value is a hole, or a mapping with one."""

    site: Site
    value: Hole | dict[str, Any]

    def filled(self, fill: Callable[[Hole], Any]) -> Any:
        """Its value, with what `fill` gives in place of the hole."""
        if isinstance(self.value, Hole):
            return fill(self.value)
        return {key: fill(item) if isinstance(item, Hole) else item for key, item in self.value.items()}


class SetSite(PortEdit, frozen=True):
    """Sets a site. It may be absent, as an implicit `targetPort` is."""


class AppendItem(PortEdit, frozen=True):
    """Adds an arg, an env var or a copied rule to the list at `site`, which may be absent."""


class PortPlan(Struct, frozen=True):
    """The edits that move a port, and the warnings that apply whenever they are made."""

    edits: list[PortEdit] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)


class PortRefusal(Struct, frozen=True):
    """The errors that say why a port cannot move."""

    errors: list[Finding]


def set_number(site: Site) -> SetSite:
    """The edit that puts the new number at a site, in the type that the site has."""
    return SetSite(site, AS_STRING if isinstance(site.value, str) and site.value else AS_INTEGER)
