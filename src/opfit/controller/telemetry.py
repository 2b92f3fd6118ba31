"""Logs as JSON lines, and metrics in Prometheus' text format."""

import datetime
import json
import logging
import re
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
    "backoffs": "Objects and pod owners that are left alone because another writer keeps undoing the changes.",
}


def now_text(timespec: str = "seconds") -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec=timespec).replace("+00:00", "Z")


def without_credentials(text: str) -> str:
    """Messages quote what the API server and other webhooks say, and those may quote a proxy's URL."""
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
            if gauge := self.gauges.get(name):
                lines.append(f"opfit_{name} {float(gauge()):.0f}")
        return "\n".join(lines) + "\n"


METRICS = Metrics()


@contextmanager
def surviving(task: str) -> Iterator[None]:
    """Logs and counts any error, so that the loop around it goes on."""
    try:
        yield
    except Exception as error:
        METRICS.count("errors_total", f'task="{task}"')
        text = error.about(task) if isinstance(error, ApiError) else f"{task}: {error}"
        _LOGGER.error(text, exc_info=not isinstance(error, OpfitError))


def in_background(task: str, loop: Callable[[], None]) -> None:
    threading.Thread(target=loop, name=task, daemon=True).start()
