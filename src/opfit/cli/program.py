"""The process around the commands. Python's start and end are most of a short run, so both are kept brief."""

import atexit
import gc
import os
import sys
from contextlib import suppress


def run(*command: str) -> None:
    # Modules and parsed YAML are many objects without garbage, which the collector would walk again and again.
    gc.set_threshold(200_000, 20, 20)
    statuses: list[int] = []
    # Handlers run in reverse order, and after the threads have ended, so every other clean-up comes first.
    atexit.register(_end_process, statuses)
    try:
        _main(command)
    except SystemExit as end:
        if isinstance(end.code, int):
            statuses.append(end.code)
        raise


def _main(command: tuple[str, ...]) -> None:
    from opfit.cli.main import main

    main(*command)


# CPython keeps frames in chunks of 16 KiB, and maps a new one for every call that crosses the end of the last. In a
# loop that can take a tenth of a run. A frame this large gets a chunk of 1 MiB, whose rest holds all deeper calls.
# https://github.com/python/cpython/issues/142183
_main.__code__ = _main.__code__.replace(co_stacksize=2**16)


def _end_process(statuses: list[int]) -> None:
    """Ends the process without freeing each object, if it has a status and its output is written."""
    with suppress(OSError, ValueError):
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        if statuses:
            os._exit(statuses[0])


def post_renderer() -> None:
    """The entry point of opfit-post-renderer. Helm and Kustomize each want a program of its own."""
    run("plugin", "post-render")


def krm() -> None:
    run("plugin", "krm")
