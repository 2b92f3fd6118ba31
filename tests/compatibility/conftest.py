import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.cli import ROOT, run

RELEASED = "6283281"


@dataclass(frozen=True)
class Released:
    source: Path
    # Its `opfit`, and a Python that imports it.
    program: Path
    python: Path


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """The release, installed from this repository's history beside today's dependencies."""
    if run("git", "-C", ROOT, "cat-file", "-e", RELEASED, check=False).returncode:
        pytest.skip(f"the history lacks commit {RELEASED}, so only tests/formats speaks for it")
    home = tmp_path_factory.mktemp("released")
    run("git", "-C", ROOT, "archive", "--prefix=source/", "--output", home / "source.tar", RELEASED)
    run("tar", "-C", home, "-xf", home / "source.tar")
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", home / "site", home / "source")
    for name, arguments in (("opfit", "-m opfit"), ("python", "")):
        (home / name).write_text(f'#!/bin/sh\nPYTHONPATH="{home}/site" exec "{sys.executable}" {arguments} "$@"\n')
        (home / name).chmod(0o755)
    assert str(home) in run(home / "python", "-c", "import opfit; print(opfit.__file__)").stdout
    return Released(home / "source", home / "opfit", home / "python")
