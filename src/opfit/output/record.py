"""The record by which opfit knows the files that it wrote into a directory, and whether they were edited."""

import hashlib
import os
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from opfit.system.errors import OperationError

# In the format of sha256sum.
RECORD = ".opfit-export"
Files = Mapping[str, str | bytes]


def as_bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


def record_of(files: Files) -> bytes:
    return b"".join(_record_line(name, content) + b"\n" for name, content in sorted(files.items()))


def actual_record(directory: Path) -> bytes:
    """The record of what the directory holds now."""
    files = {}
    # A fleet's tree has thousands of files, and pathlib would take longer than reading them.
    for folder, _, names in os.walk(root := f"{directory}/"):
        for path in filter(os.path.isfile, (os.path.join(folder, name) for name in names)):
            with open(path, "rb") as file:
                files[path.removeprefix(root)] = file.read()
    files.pop(RECORD, None)
    return record_of(files)


def holds_exactly(directory: str, files: Files) -> bool:
    """Whether the last export to this directory wrote these files."""
    record = Path(directory, RECORD)
    return record.is_file() and record.read_bytes().splitlines() == record_of(files).splitlines()


def refuse_foreign(target: Path, name: str) -> None:
    """Raises OperationError if the directory holds a file that opfit did not write, or that was edited since."""
    if not target.exists():
        return
    if not target.is_dir() or Path.cwd().is_relative_to(target):
        raise OperationError(
            f"{name} is {'in use as the working directory' if target.is_dir() else 'a file'}: choose another --out"
        )
    record = target / RECORD
    written = set(record.read_bytes().splitlines()) if record.is_file() else set()
    names = {line[66:] for line in written}
    for path in sorted(
        each for each in target.rglob("*") if each != record and (each.is_symlink() or not each.is_dir())
    ):
        relative = path.relative_to(target).as_posix()
        if os.fsencode(relative) not in names or not path.is_file():
            raise OperationError(
                f"{name} holds {relative}, which opfit did not write\nfix: choose an empty or new --out"
            )
        if _record_line(relative, path.read_bytes()) not in written:
            raise OperationError(
                f"{relative} in {name} was edited after the export\nfix: delete it, or choose another --out"
            )


def _record_line(name: str, content: str | bytes) -> bytes:
    return (_digest_of_text(content) if isinstance(content, str) else _digest(content)) + b"  " + os.fsencode(name)


def _digest(data: bytes) -> bytes:
    # Git may check the files out with other line ends, which is no edit.
    return hashlib.sha256(data.replace(b"\r\n", b"\n") if b"\r" in data else data).hexdigest().encode()


@lru_cache(maxsize=512)
def _digest_of_text(text: str) -> bytes:
    """A release has the same CRDs on every cluster, and those are most of a tree."""
    return _digest(text.encode())
