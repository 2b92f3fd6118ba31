"""How an install or uninstall talks to its caller while it runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from opfit.cluster.release.inventory import ReleaseRef
from opfit.objects.identity import ObjectRef
from opfit.results.findings import Finding, has_errors
from opfit.system.errors import OperationError


class Progress:
    """This one shows nothing and agrees to everything. Override what you need; methods may be called from threads."""

    def report(self, findings: Sequence[Finding]) -> None:
        """Called with a plan's findings, before any write."""

    def confirm(self, heading: str, lines: Sequence[str]) -> bool:
        """Called before data or much of a release is deleted. False stops the operation with nothing written."""
        return True

    def note(self, text: str) -> None:
        """Called with a line that is worth showing."""

    def done(self, action: str, identity: ObjectRef) -> None:
        """Called for each object that was written or deleted, and for each hook that ran."""

    def waiting(self, states: Mapping[ObjectRef, str]) -> None:
        """Called with all that is still awaited, each with the reason. It is empty at the end."""


SILENT = Progress()


def ask(progress: Progress, heading: str, lines: Sequence[str], dry_run: bool) -> None:
    """Raises OperationError if the caller declines. With no lines there is nothing to ask."""
    if lines and dry_run:
        progress.note("\n  ".join([heading, *lines]))
    elif lines and not progress.confirm(heading, lines):
        raise OperationError("stopped, and nothing was changed")


@dataclass(frozen=True)
class Outcome:
    """What happened to each object, or would in a dry run. With an error among the findings, nothing was written."""

    release: ReleaseRef
    objects: list[tuple[str, ObjectRef]] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not has_errors(self.findings)
