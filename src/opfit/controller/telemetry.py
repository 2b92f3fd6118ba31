"""Logs as JSON lines, and metrics in Prometheus' text format."""

import datetime
import json
import logging
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from opfit.cluster.errors import ApiError
from opfit.system.errors import OpfitError

_LOGGER = logging.getLogger("opfit")
_HELP = {
    "admission_requests_total": "Admission requests, by webhook and result.",
    "writes_total": "Patches of fitted objects, by result.",
    "errors_total": "Failed attempts, by task.",
    "certificate_loads_total": "Serving certificates that were loaded.",
    "certificate_expiry_seconds": "When the serving certificate expires.",
    "leader": "Whether this replica reconciles.",
    "missed_pods": "Pods that run without the settings of their Profiles.",
    "backoffs": "Objects and pod owners that are left alone after a fight.",
}


def now_text(timespec: str = "seconds") -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec=timespec).replace("+00:00", "Z")


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {"time": now_text("milliseconds"), "level": record.levelname.lower(), "message": record.getMessage()}
        trace = {"trace": self.formatException(record.exc_info)} if record.exc_info else {}
        return json.dumps(line | getattr(record, "fields", {}) | trace, default=str)


def start_logging() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    _LOGGER.setLevel(logging.INFO)


def log(message: str, level: int = logging.INFO, **fields: Any) -> None:
    _LOGGER.log(level, message, extra={"fields": fields})


class Metrics:
    def __init__(self) -> None:
        self._counts = Counter[tuple[str, str]]()
        self._lock = threading.Lock()
        self.gauges: dict[str, Callable[[], float]] = {}

    def count(self, name: str, labels: str = "") -> None:
        with self._lock:
            self._counts[name, labels] += 1

    def text(self) -> str:
        with self._lock:
            counts = sorted(self._counts.items())
        lines = []
        for name, description in _HELP.items():
            lines += [
                f"# HELP opfit_{name} {description}",
                f"# TYPE opfit_{name} {'counter' if name.endswith('_total') else 'gauge'}",
            ]
            lines += [f"opfit_{name}{{{labels}}} {count}" for (own, labels), count in counts if own == name]
            lines += [f"opfit_{name} {float(self.gauges[name]()):.0f}"] if name in self.gauges else []
        return "\n".join(lines) + "\n"


METRICS = Metrics()


@contextmanager
def surviving(task: str) -> Iterator[None]:
    """For the body of a loop that has to go on whatever happens."""
    try:
        yield
    except Exception as error:
        METRICS.count("errors_total", f'task="{task}"')
        text = error.about(task) if isinstance(error, ApiError) else f"{task}: {error}"
        _LOGGER.error(text, exc_info=not isinstance(error, OpfitError))


def in_background(task: str, loop: Callable[[], None]) -> None:
    threading.Thread(target=loop, name=task, daemon=True).start()
