"""What an install is doing: live on a terminal, and as plain lines elsewhere."""

import sys
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import click

from opfit.cli.output import finding_text, printable, say
from opfit.cluster.release.progress import Outcome, Progress
from opfit.objects.identity import ObjectRef
from opfit.results.findings import Finding


class TerminalProgress(Progress):
    def __init__(self, *, yes: bool = False) -> None:
        self._yes = yes
        self._lock = threading.Lock()
        self._states: Mapping[ObjectRef, str] = {}
        self._live: Any = None

    def report(self, findings: Sequence[Finding]) -> None:
        for finding in findings:
            self.note(finding_text(finding))

    def confirm(self, heading: str, lines: Sequence[str]) -> bool:
        self.note("\n  ".join([heading, *lines]))
        if self._yes or not (sys.stdin.isatty() and sys.stderr.isatty()):
            return True
        return click.confirm("Delete them?", err=True)

    def note(self, text: str) -> None:
        with self._lock:
            say(text)

    def done(self, action: str, identity: ObjectRef) -> None:
        self.note(f"{action:10} {identity}")

    def waiting(self, states: Mapping[ObjectRef, str]) -> None:
        with self._lock:
            if sys.stderr.isatty():
                self._draw(states)
            else:
                for identity in (each for each, why in states.items() if self._states.get(each) != why):
                    say(f"{'waiting':10} {identity}: {states[identity]}")
            self._states = states

    def _draw(self, states: Mapping[ObjectRef, str]) -> None:
        if not states:
            if self._live:
                self._live.stop()
            self._live = None
            return
        from rich.console import Console
        from rich.status import Status
        from rich.text import Text

        text = Text("\n  ".join(printable(f"{identity}: {why}") for identity, why in states.items()))
        if self._live is None:
            self._live = Status(text, console=Console(stderr=True))
            self._live.start()
        self._live.update(text)


def counted(objects: Sequence[tuple[str, ObjectRef]]) -> str:
    counts = Counter(action for action, _ in objects)
    return ", ".join(f"{count} {action}" for action, count in counts.items()) or "nothing to do"


def summary(outcome: Outcome, *, dry_run: bool) -> str:
    return f"release {outcome.release}{' (dry run)' if dry_run else ''}: {counted(outcome.objects)}"
