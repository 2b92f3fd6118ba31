"""Backing off from another writer that keeps undoing the controller's changes."""

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass

_FIRST_PAUSE = 600
_LONGEST_PAUSE = 6 * 3600


@dataclass(frozen=True, order=True)
class Backoff:
    """An object that is left alone, and the writer that caused this."""

    namespace: str
    object: str
    by: str
    # If it is admission that pauses, the owner whose pods it leaves alone, as `NAMESPACE/UID`.
    pods_of: str = ""


class Backoffs:
    """Pauses a subject that has been undone `limit` times within `seconds`. Each pause doubles the last."""

    def __init__(self, limit: int, seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._limit, self._seconds, self._clock = limit, seconds, clock
        self._lock = threading.Lock()
        self._undone_at: dict[Hashable, list[float]] = {}
        self._paused: dict[Hashable, tuple[Backoff, float]] = {}
        self._last_pause: dict[Hashable, float] = {}

    def count(self, subject: Hashable, backoff: Backoff) -> bool:
        """Counts one undone change, and returns whether that starts a pause."""
        with self._lock:
            if subject in self._paused:
                return False
            now = self._clock()
            recent = [at for at in self._undone_at.pop(subject, ()) if now - at < self._seconds]
            if len(recent) + 1 < self._limit:
                self._undone_at[subject] = [*recent, now]
                return False
            pause = min(self._last_pause[subject] * 2, _LONGEST_PAUSE) if subject in self._last_pause else _FIRST_PAUSE
            self._last_pause[subject] = pause
            self._paused[subject] = backoff, now + pause
            return True

    def is_paused(self, subject: Hashable) -> bool:
        return subject in self._paused

    def current(self) -> list[Backoff]:
        with self._lock:
            return [backoff for backoff, _ in self._paused.values()]

    def end_expired(self) -> list[Hashable]:
        """Ends the pauses that are over, and returns their subjects."""
        with self._lock:
            now = self._clock()
            over = [subject for subject, (_, until) in self._paused.items() if until < now]
            for subject in over:
                del self._paused[subject]
            self._undone_at = {key: times for key, times in self._undone_at.items() if now - times[-1] < self._seconds}
            return over

    def forget(self, subject: Hashable) -> None:
        with self._lock:
            for known in (self._undone_at, self._paused, self._last_pause):
                known.pop(subject, None)

    def clear(self) -> None:
        with self._lock:
            self._undone_at, self._paused, self._last_pause = {}, {}, {}
