"""Running opfit in a process that is forked from one which has imported it, as importing is most of a short run."""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile

from opfit.cli.main import COMMANDS

_SERVER = multiprocessing.get_context("forkserver")
_VERBS = ("check", "compare", "diff", "install", "lock", "mirror", "render", "status", "update")
_COMMANDS = (
    *COMMANDS,
    *(f"fleet.{verb}" for verb in _VERBS),
    *(f"export.{each}" for each in ("flux", "helm", "values")),
)
# Each child runs the main script's imports again, and so would import pytest.
_SERVER.set_forkserver_preload([__name__, "pytest", *(f"opfit.cli.{each}" for each in _COMMANDS)])


def forked_opfit(*arguments, status=0, cwd=None):
    """Like `tests.support.cli.opfit`, but every run has the same hash seed."""
    with tempfile.NamedTemporaryFile() as out, tempfile.NamedTemporaryFile() as err:
        job = (list(map(str, arguments)), dict(os.environ), os.path.abspath(cwd or "."), out.name, err.name)
        process = _SERVER.Process(target=_run, args=job)
        process.start()
        process.join(400)
        if process.is_alive():
            process.kill()
        done = subprocess.CompletedProcess(arguments, process.exitcode, out.read().decode(), err.read().decode())
    assert "Traceback" not in done.stderr, done.stderr
    assert status in (None, done.returncode), f"status {done.returncode}\n{done.stderr}\n{done.stdout[-3000:]}"
    return done


def forked_json(*arguments, **options):
    return json.loads(forked_opfit(*arguments, "-o", "json", **options).stdout)


def _run(arguments, environment, directory, out, err):
    from opfit.cli.program import run

    for descriptor, file in ((0, os.devnull), (1, out), (2, err)):
        os.dup2(os.open(file, os.O_RDWR | os.O_APPEND), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(directory)
    tempfile.tempdir = None
    # opfit's own workers start as they do anywhere else.
    multiprocessing.set_start_method(None, force=True)
    sys.argv = ["opfit", *arguments]
    run()
