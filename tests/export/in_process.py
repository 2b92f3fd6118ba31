"""opfit's commands, run in the test's own process, since a start-up takes longer than most of them do."""

import contextlib
import json
import sys
import tempfile
from subprocess import CompletedProcess
from unittest import mock

import pytest

from opfit.cli.main import main
from tests.support import cli


def opfit(*arguments, status=0, input="", env=None, cwd="."):
    """As `tests.support.cli.opfit`. With `env` it starts a process, since opfit remembers what it found in its own."""
    if env:
        return cli.opfit(*arguments, status=status, input=input, env=env, cwd=cwd)
    with contextlib.ExitStack() as stack:
        stdin, stdout, stderr = (
            stack.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8", newline="")) for _ in range(3)
        )
        stdin.write(input)
        stdin.seek(0)
        stack.enter_context(contextlib.chdir(cwd))
        stack.enter_context(mock.patch.multiple(sys, argv=[cli.OPFIT], stdin=stdin, stdout=stdout, stderr=stderr))
        with pytest.raises(SystemExit) as end:
            main(*map(str, arguments))
        stdout.seek(0)
        stderr.seek(0)
        done = CompletedProcess(arguments, end.value.code, stdout.read(), stderr.read())
    assert done.returncode == status, f"status {done.returncode}\n{done.stderr}\n{done.stdout[-3000:]}"
    return done


def opfit_json(*arguments, **options):
    return json.loads(opfit(*arguments, "-o", "json", **options).stdout)


def rendered(*arguments, **options):
    return cli.objects(opfit("render", *arguments, **options).stdout)
