"""An image that a profile cannot move, and the advice that its warning gives."""

from msgspec import Struct

from opfit.objects.cursor import Cursor
from opfit.results.codes import Code
from opfit.results.findings import Finding, warning

REDIRECT = "redirect its pulls with `opfit export mirrors` or `opfit export policy`"


class Gap(Struct, frozen=True):
    """An image that a profile cannot move. `name` is its name or prefix in normal form, and empty if unknown."""

    code: Code
    where: Cursor | None
    name: str
    # What it is in a few words, for a list.
    summary: str
    message: str
    fix: str

    def finding(self) -> Finding:
        return warning(self.code, self.where, self.message, f"{self.fix}; then {accept_hint(self.code, self.where)}")


def accept_hint(code: Code, where: Cursor | None) -> str:
    scope = f", object: {where.resource.label}" if where else ""
    return f"add {{code: {code}{scope}, reason: ...}} to the profile's accept"
