"""Running opfit's command line in the tests' own process, which spares its start-up. The arguments are those of `cli`."""

import io
import json
import signal
import subprocess
import sys
import tempfile

import pytest

from opfit.cli.main import main
from tests.support.cli import objects


def opfit(*arguments, status=0, input="", env=None):
    """`status=None` accepts any. What a program that opfit starts prints by itself is not caught."""
    on_sigterm, code = signal.getsignal(signal.SIGTERM), 0
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryFile("w+", encoding="utf-8") as stdout:
        for name, value in (env or {}).items():
            patch.setenv(name, value)
        patch.setattr(sys, "argv", ["opfit", *map(str, arguments)])
        patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(input.encode())))
        patch.setattr(sys, "stdout", stdout)
        patch.setattr(sys, "stderr", stderr := io.StringIO())
        try:
            main()
        except SystemExit as end:
            code = end.code or 0
        finally:
            signal.signal(signal.SIGTERM, on_sigterm)
        stdout.seek(0)
        done = subprocess.CompletedProcess(arguments, code, stdout.read(), stderr.getvalue())
    assert status in (None, code), f"status {code}\n{done.stderr}\n{done.stdout[-3000:]}"
    return done


def opfit_json(*arguments, **options):
    return json.loads(opfit(*arguments, "-o", "json", **options).stdout)


def rendered(*arguments, **options):
    return objects(opfit("render", *arguments, **options).stdout)
