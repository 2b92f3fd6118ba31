"""What an install is doing: live on a terminal, and as plain lines elsewhere."""

import sys
import threading
from collections import Counter
from collections.abc import Mapping
from typing import Any

from opfit.cli.output import printable, say
from opfit.objects.identity import ObjectRef


class Progress:
    def __init__(self) -> None:
        self.results: list[tuple[str, ObjectRef]] = []
        self._lock = threading.Lock()
        self._states: Mapping[ObjectRef, str] = {}
        self._warned: set[str] = set()
        self._live: Any = None

    def note(self, text: str) -> None:
        with self._lock:
            say(text)

    def warn(self, text: str) -> None:
        """What the server says of an object that it takes, such as that its pods will break a security standard."""
        if text not in self._warned:
            self._warned.add(text)
            self.note(f"warning: the API server says: {text}")

    def done(self, action: str, identity: ObjectRef) -> None:
        self.results.append((action, identity))
        self.note(f"{action:10} {identity}")

    def waiting(self, states: Mapping[ObjectRef, str]) -> None:
        with self._lock:
            if sys.stderr.isatty():
                self._draw(states)
            else:
                for identity in (each for each, why in states.items() if self._states.get(each) != why):
                    say(f"{'waiting':10} {identity}: {states[identity]}")
            self._states = states

    def summary(self, unchanged: int = 0) -> str:
        counts = Counter(action for action, _ in self.results) + Counter(unchanged=unchanged)
        return ", ".join(f"{count} {action}" for action, count in counts.items()) or "nothing to do"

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
