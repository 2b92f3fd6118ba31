"""`python -m tests.support.python313 [PYTEST ARGUMENTS]` runs tests on the Python of the controller's image.

Without arguments, it runs the tests of the client and the controller.
"""

import subprocess
import sys

from tests.support import tools
from tests.support.cli import ROOT

DEFAULT_TESTS = ("tests/cluster/test_client.py", "tests/cluster/test_connections.py", "tests/controller")


def environment():
    """A virtual environment with this checkout installed, which is renewed when the dependencies change."""
    venv = ROOT / ".cache" / "venv-3.13"
    stamp, wanted = (
        venv / "installed.txt",
        (ROOT / "pyproject.toml").read_text() + (ROOT / "constraints.txt").read_text(),
    )
    if not stamp.exists() or stamp.read_text() != wanted:
        subprocess.run([tools.program("python3.13"), "-m", "venv", venv], check=True)
        install = ["install", "--quiet", "--constraint", "constraints.txt", "--editable", ".[dev]"]
        subprocess.run([venv / "bin" / "pip", *install], cwd=ROOT, check=True)
        stamp.write_text(wanted)
    return venv


if __name__ == "__main__":
    sys.exit(subprocess.run([environment() / "bin" / "pytest", *(sys.argv[1:] or DEFAULT_TESTS)], cwd=ROOT).returncode)
