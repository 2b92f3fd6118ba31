"""Running independent jobs on every core."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

_MOST_WORKERS = 8


def run_all(function: Callable[..., T], jobs: Sequence[tuple[Any, ...]], sizes: Sequence[int] = ()) -> list[T]:
    """The results, in order. Parsing and fitting hold the interpreter's lock, so the workers are processes.

    With `sizes` the largest jobs start first, so that none of them is left to run alone at the end.
    """
    workers = min(len(jobs), os.cpu_count() or 1, _MOST_WORKERS)
    if workers < 2:
        return [function(*job) for job in jobs]
    pool = ProcessPoolExecutor(workers, initializer=_end_with_parent)
    try:
        order = sorted(range(len(jobs)), key=lambda at: -sizes[at] if sizes else 0)
        futures = {at: pool.submit(function, *jobs[at]) for at in order}
        return [futures[at].result() for at in range(len(jobs))]
    finally:
        pool.shutdown(cancel_futures=True)


def _end_with_parent() -> None:
    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
