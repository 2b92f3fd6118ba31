"""The user's own helm, kustomize and crane, whose behaviour opfit takes as the definition."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence

from opfit.system.errors import InputError
from opfit.system.files import decode

_INSTALL_PAGES = {
    "helm": "https://helm.sh/docs/intro/install/",
    "kustomize": "https://kubectl.docs.kubernetes.io/installation/kustomize/",
    "crane": "https://github.com/google/go-containerregistry/tree/main/cmd/crane",
}
_TIMEOUT_SECONDS = 300


def find_program(name: str, purpose: str) -> str:
    if path := shutil.which(name):
        return path
    raise InputError(f"{purpose} needs {name}, which is not on PATH: install it from {_INSTALL_PAGES[name]}")


def program_output(command: Sequence[str], subject: str, env: Mapping[str, str] | None = None) -> str:
    """What a program prints for `subject`. If it fails, its own complaint is the message."""
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
            env={**os.environ, **(env or {})},
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"{subject}: {command[0]} did not finish in {_TIMEOUT_SECONDS} seconds") from None
    except OSError as error:
        raise InputError(f"{subject}: cannot run {command[0]}: {error.strerror}") from None
    except ValueError:
        raise InputError(f"{subject}: a name or value has a character that {command[0]} cannot be given") from None
    if done.returncode:
        complaint = done.stderr.decode(errors="replace").strip().removeprefix("Error: ")
        raise InputError(f"{subject}: {command[0].rpartition('/')[2]} failed: {complaint}")
    return decode(done.stdout, subject)
