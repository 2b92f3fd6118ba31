"""Running opfit as a user does, and reading what it prints."""

import json
import os
import subprocess
import sys
from pathlib import Path

from opfit.objects.reader import read_resources

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = str(ROOT / "examples" / "operator.yaml")
EXAMPLE_PROFILE = str(ROOT / "examples" / "profile.yaml")
OPFIT = str(Path(sys.executable).with_name("opfit"))


def opfit(*arguments, status=0, input=None, env=None, cwd=None):
    """`status=None` accepts any."""
    done = subprocess.run(
        [OPFIT, *map(str, arguments)],
        input=input.encode() if isinstance(input, str) else input or b"",
        capture_output=True,
        timeout=400,
        env=os.environ | (env or {}),
        cwd=cwd,
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    assert status in (None, done.returncode), f"status {done.returncode}\n{done.stderr}\n{done.stdout[-3000:]}"
    return done


def opfit_json(*arguments, **options):
    return json.loads(opfit(*arguments, "-o", "json", **options).stdout)


def objects(text):
    return [resource.body for resource in read_resources(text)]


def rendered(*arguments, **options):
    return objects(opfit("render", *arguments, **options).stdout)


def run(*command, input=None, check=True, cwd=None):
    done = subprocess.run(list(map(str, command)), input=input, capture_output=True, text=True, timeout=300, cwd=cwd)
    assert not (check and done.returncode), done.stderr + done.stdout[-2000:]
    return done
