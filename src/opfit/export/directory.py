"""An export's directory, which is replaced whole or not at all, and only if opfit wrote all that it holds."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from opfit.objects.resource import Resource
from opfit.system.errors import OperationError

# In the format of sha256sum.
RECORD = ".opfit-export"
Files = Mapping[str, str | bytes]


def replace_directory(name: str, files: Files) -> None:
    target = Path(os.path.realpath(name))
    try:
        refuse_foreign(target, name)
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{target.name}-", dir=target.parent) as scratch:
            new, old = Path(scratch, "new"), Path(scratch, "old")
            write_files(new, files)
            try:
                if target.exists():
                    shutil.copymode(target, new)
                    target.rename(old)
                new.rename(target)
            finally:
                if old.exists() and not target.exists():
                    old.rename(target)
    except OSError as error:
        raise OperationError(f"cannot write {name}: {(error.strerror or 'failed').lower()}") from None


def holds_exactly(directory: str, files: Files) -> bool:
    """Whether the last export to this directory wrote these files."""
    record = Path(directory, RECORD)
    return record.is_file() and record.read_bytes().splitlines() == record_of(files).splitlines()


def write_files(directory: Path, files: Files) -> None:
    for parent in {os.path.dirname(name) for name in files}:
        (directory / parent).mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (directory / name).write_bytes(_as_bytes(content))
    (directory / RECORD).write_bytes(record_of(files))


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


def _as_bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


def record_of(files: Files) -> bytes:
    return b"".join(_record_line(name, _as_bytes(content)) + b"\n" for name, content in sorted(files.items()))


def _record_line(name: str, data: bytes) -> bytes:
    """Git may check the files out with other line ends, which is no edit."""
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest().encode() + b"  " + os.fsencode(name)


def refuse_foreign(target: Path, name: str) -> None:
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


def file_names(resources: Iterable[Resource]) -> dict[Resource, str]:
    """One for each object, safe whatever it is called."""
    taken: set[str] = set()
    return {
        each: unique(re.sub(r"[^a-z0-9.]+", "-", each.label.lower())[:150].strip("-."), taken) + ".yaml"
        for each in resources
    }


def unique(name: str, taken: set[str]) -> str:
    """Adds it to `taken`."""
    chosen, number = name, 1
    while chosen in taken:
        number += 1
        chosen = f"{name}-{number}"
    taken.add(chosen)
    return chosen
