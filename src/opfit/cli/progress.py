"""What an install is doing: live on a terminal, and as plain lines elsewhere."""

import sys
import threading
from collections import Counter
from collections.abc import Mapping, Sequence

import click

from opfit.cli.output import finding_texts, printable, say, tally
from opfit.cli.terminal import STDERR, Style, is_terminal, styled
from opfit.cluster.release.progress import Progress, ReleaseOutcome
from opfit.objects.identity import ObjectRef
from opfit.results.findings import Finding
from opfit.system.activity import using_terminal

_COLOURS: dict[str, Style] = {
    "created": "green",
    "adopted": "green",
    "configured": "yellow",
    "recreated": "yellow",
    "deleted": "red",
    "kept": "cyan",
}
_ONE_QUESTION = threading.Lock()


class TerminalProgress(Progress):
    """Prints to stderr. Where releases run side by side, each line begins with the `prefix` of its own."""

    def __init__(self, *, yes: bool = False, prefix: str = "") -> None:
        self._yes, self._prefix = yes, f"{prefix}: " if prefix else ""
        self._states: Mapping[ObjectRef, str] = {}

    def report(self, findings: Sequence[Finding]) -> None:
        for text in finding_texts(findings):
            self.note(text)

    def confirm(self, heading: str, lines: Sequence[str]) -> bool:
        with _ONE_QUESTION:
            self.note("\n  ".join([heading, *lines]))
            if self._yes or not (sys.stdin.isatty() and sys.stderr.isatty()):
                return True
            with using_terminal():
                return click.confirm("Delete them?", err=True)

    def note(self, text: str) -> None:
        say(self._prefix + text)

    def line(self, word: str, text: str) -> None:
        column = styled(f"{word:10}", _COLOURS[word]) if word in _COLOURS else f"{word:10}"
        self.note(f"{column} {printable(text)}")

    def done(self, action: str, identity: ObjectRef) -> None:
        self.line(action, str(identity))

    def waiting(self, states: Mapping[ObjectRef, str]) -> None:
        # A terminal has the status line for this.
        if not is_terminal(STDERR):
            for identity in (each for each, why in states.items() if self._states.get(each) != why):
                self.line("waiting", f"{identity}: {states[identity]}")
        self._states = states


def action_counts(objects: Sequence[tuple[str, ObjectRef]]) -> str:
    """How many objects each action met, such as "2 created, 5 unchanged"."""
    counts = Counter(action for action, _ in objects)
    return ", ".join(f"{count} {action}" for action, count in counts.items()) or "nothing to do"


def summary(outcome: ReleaseOutcome, *, dry_run: bool) -> str:
    """The last line of an install or an uninstall."""
    result = action_counts(outcome.objects) if outcome.ok else "nothing was changed"
    findings = f" ({tally(outcome.findings)})" if outcome.findings and is_terminal(STDERR) else ""
    return f"release {outcome.release}{' (dry run)' if dry_run else ''}: {result}{findings}"
