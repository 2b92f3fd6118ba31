"""Noticing that someone keeps undoing our work, and leaving them alone for a while."""

import threading
import time
from collections.abc import Hashable
from dataclasses import dataclass

_FIRST_PAUSE = 600
_LONGEST_PAUSE = 6 * 3600


@dataclass(frozen=True)
class Backoff:
    """`pods_of` is set where it is admission that pauses, for the pods of that owner."""

    namespace: str
    object: str
    by: str
    pods_of: str = ""


class Fights:
    """`rounds` within `seconds` make a fight. Each pause is twice as long as the one before."""

    def __init__(self, rounds: int, seconds: float) -> None:
        self._rounds, self._seconds = rounds, seconds
        self._lock = threading.Lock()
        self._times: dict[Hashable, list[float]] = {}
        self._paused: dict[Hashable, tuple[Backoff, float]] = {}
        self._pauses: dict[Hashable, float] = {}

    def is_fight(self, subject: Hashable) -> bool:
        """Counts one more round."""
        with self._lock:
            now = time.monotonic()
            times = self._times[subject] = [
                *(each for each in self._times.get(subject, ()) if now - each < self._seconds),
                now,
            ]
            return len(times) >= self._rounds

    def pause(self, subject: Hashable, backoff: Backoff) -> None:
        with self._lock:
            self._pauses[subject] = min(self._pauses.get(subject, _FIRST_PAUSE / 2) * 2, _LONGEST_PAUSE)
            self._paused[subject] = backoff, time.monotonic() + self._pauses[subject]
            self._times.pop(subject, None)

    def is_paused(self, subject: Hashable) -> bool:
        return subject in self._paused

    def backoffs(self) -> list[Backoff]:
        with self._lock:
            return [backoff for backoff, _ in self._paused.values()]

    def expired(self) -> list[Hashable]:
        """Ends the pauses that are over, and gives their subjects."""
        with self._lock:
            now = time.monotonic()
            over = [subject for subject, (_, until) in self._paused.items() if until < now]
            self._paused = {subject: each for subject, each in self._paused.items() if subject not in over}
            self._times = {subject: times for subject, times in self._times.items() if now - times[-1] < self._seconds}
            return over

    def forget(self, subject: Hashable | None = None) -> None:
        """Without a subject, all."""
        with self._lock:
            for known in (self._times, self._paused, self._pauses):
                known.clear() if subject is None else known.pop(subject, None)
