"""The controller's logs, which are JSON lines, and its Prometheus metrics."""

import datetime
import json
import logging
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from prometheus_client import Counter, Gauge, Histogram

from opfit.cluster.errors import ApiError
from opfit.system.errors import OpfitError

_LOGGER = logging.getLogger("opfit")

ADMISSION_REQUESTS = Counter("opfit_admission_requests", "Admission requests.", ["webhook", "result"])
ADMISSION_SECONDS = Histogram(
    "opfit_admission_duration_seconds",
    "Time from the start of an admission request to its answer.",
    ["webhook"],
    # The API server gives up after 3 seconds.
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 3),
)
WRITES = Counter("opfit_writes", "Patches of fitted objects.", ["result"])
ERRORS = Counter("opfit_errors", "Failed attempts.", ["task"])
CERTIFICATE_LOADS = Counter("opfit_certificate_loads", "Serving certificates that were loaded.")
CERTIFICATE_EXPIRY = Gauge("opfit_certificate_expiry_seconds", "When the serving certificate expires.")
LEADER = Gauge("opfit_leader", "Whether this replica reconciles.")
MISSED_PODS = Gauge("opfit_missed_pods", "Pods that run without the settings of their Profiles.")
BACKOFFS = Gauge("opfit_backoffs", "Objects and pod owners that are left alone because another writer undoes changes.")


def now_text(timespec: str = "seconds") -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec=timespec).replace("+00:00", "Z")


def without_credentials(text: str) -> str:
    """The text without the logins in its URLs. The API server and other webhooks may quote a proxy's URL."""
    return re.sub(r"\S+", lambda word: _masked(word[0]), text)


def _masked(word: str) -> str:
    scheme, separator, rest = word.partition("://")
    return f"{scheme}{separator}...@{rest.rpartition('@')[2]}" if "@" in rest else word


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {"time": now_text("milliseconds"), "level": record.levelname.lower(), "message": record.getMessage()}
        trace = {"trace": self.formatException(record.exc_info)} if record.exc_info else {}
        fields = line | getattr(record, "fields", {}) | trace
        return json.dumps({key: without_credentials(str(value)) for key, value in fields.items()})


def start_logging() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    _LOGGER.setLevel(logging.INFO)


def log(message: str, level: int = logging.INFO, **fields: Any) -> None:
    _LOGGER.log(level, message, extra={"fields": fields})


@contextmanager
def log_errors(task: str) -> Iterator[None]:
    """Logs and counts any error, so that the loop around it goes on."""
    try:
        yield
    except Exception as error:
        ERRORS.labels(task).inc()
        text = error.about(task) if isinstance(error, ApiError) else f"{task}: {error}"
        _LOGGER.error(text, exc_info=not isinstance(error, OpfitError))


def in_background(task: str, loop: Callable[[], None]) -> None:
    threading.Thread(target=loop, name=task, daemon=True).start()


def repeat(task: str, step: Callable[[], None], wake: threading.Event, *, seconds: float, retry: float = 1) -> None:
    """Runs a step in the background for ever: when `wake` is set, or else after `seconds`, or `retry` if it failed."""

    def loop() -> None:
        while True:
            wake.clear()
            pause = retry
            with log_errors(task):
                step()
                pause = seconds
            wake.wait(pause)

    in_background(task, loop)
