"""Whether the leader's loop still makes progress. A stuck leader keeps its lease, so only a restart helps."""

import time
from collections.abc import Callable

# One step is a request with its retries, or the fitting of one batch.
_STUCK_SECONDS = 180


class Heartbeat:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._last = clock()

    def beat(self) -> None:
        self._last = self._clock()

    def is_healthy(self) -> bool:
        return self._clock() - self._last < _STUCK_SECONDS
