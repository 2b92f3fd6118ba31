"""Reading input within the size limit, and writing output whole or not at all."""

import codecs
import errno
import json
import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from opfit.system.errors import InputError, OperationError
from opfit.system.limits import MAX_BYTES

# The mode of a file that holds a secret.
PRIVATE = 0o600


def read_stream(stream: IO[bytes], name: str) -> str:
    return decode(stream.read(MAX_BYTES + 1), name)


def read_file(path: str) -> str:
    try:
        with open(path, "rb") as stream:
            return read_stream(stream, path)
    except OSError as error:
        raise InputError(f"{path}: {reason_of(error)}") from None


def is_stream(path: str) -> bool:
    """Whether the path stands for stdin or a pipe, which only this process can read, and only once."""
    is_special = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    return path != os.devnull and (path in ("-", "/dev/stdin") or path.startswith("/dev/fd/") or is_special)


def read_once(path: str) -> str:
    """The text of a file or a pipe, or of stdin for `-`."""
    return read_stream(sys.stdin.buffer, "<stdin>") if path == "-" else read_file(path)


def decode(data: bytes, name: str) -> str:
    """The text of bytes in UTF-8, UTF-16 or UTF-32, which YAML and JSON tell apart alike. A UTF-8 BOM stays."""
    if len(data) > MAX_BYTES:
        raise InputError(f"{name}: larger than {MAX_BYTES // 2**20} MiB, which is the limit")
    try:
        return codecs.decode(data, json.detect_encoding(data).removesuffix("-sig"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}:{line}: not {error.encoding.upper()} text: save the file as UTF-8") from None


def write_file(path: str, text: str, mode_limit: int = 0o777) -> None:
    """Replaces a file in one step. Files that are meant for Git go through `opfit.output` instead."""
    with staged_file(path, text.encode(), mode_limit) as replace:
        replace()


@contextmanager
def staged_file(path: str, content: bytes, mode_limit: int = 0o777) -> Iterator[Callable[[], object]]:
    """Writes a draft beside the file, with its owner and mode, and gives the function that puts it in its place.

    `mode_limit` has the only permission bits that it may have. A pipe or a device is written to instead.
    """
    target = os.path.realpath(path)
    draft = f"{target}.{os.getpid()}.tmp"
    try:
        old = os.stat(path) if os.path.exists(path) else None
        if old and not stat.S_ISREG(old.st_mode):
            with open(path, "wb") as stream:
                yield lambda: stream.write(content)
            return
        os.makedirs(os.path.dirname(target), exist_ok=True)
        mode = (stat.S_IMODE(old.st_mode) if old else 0o666) & mode_limit
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as stream:
            if old:
                os.chmod(draft, mode)
                # Only root can give a file away.
                with suppress(PermissionError):
                    os.chown(draft, old.st_uid, old.st_gid)
            stream.write(content)
        yield lambda: os.replace(draft, target)
    except OSError as error:
        raise cannot_write(path, error) from None
    finally:
        if os.path.exists(draft):
            os.remove(draft)


@contextmanager
def scratch_directory() -> Iterator[str]:
    """A private temporary directory. If its disk is full, the error names it."""
    import tempfile

    try:
        with tempfile.TemporaryDirectory(prefix="opfit-") as scratch:
            yield scratch
    except OSError as error:
        if not is_disk_full(error):
            raise
        raise OperationError(
            f"cannot write in {tempfile.gettempdir()}: {reason_of(error)}; TMPDIR names another directory"
        ) from None


def is_disk_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def reason_of(error: OSError) -> str:
    return (error.strerror or "failed").lower()


def cannot_write(path: str, error: OSError) -> OperationError:
    return OperationError(f"cannot write {path}: {reason_of(error)}")
