"""Reading input within the size limit, and writing output whole or not at all."""

import codecs
import json
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from opfit.system.errors import InputError, OperationError
from opfit.system.limits import MAX_BYTES


def read_stream(stream: IO[bytes], name: str) -> str:
    return decode(stream.read(MAX_BYTES + 1), name)


def read_file(path: str) -> str:
    try:
        with open(path, "rb") as stream:
            return read_stream(stream, path)
    except OSError as error:
        raise InputError(f"{path}: {(error.strerror or 'cannot be read').lower()}") from None


@contextmanager
def rereadable(path: str) -> Iterator[str]:
    """The path itself, or a private copy of stdin or a pipe, which only this process can read, and only once."""
    is_special = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    if path == os.devnull or not (path in ("-", "/dev/stdin") or path.startswith("/dev/fd/") or is_special):
        yield path
        return
    import tempfile

    text = read_stream(sys.stdin.buffer, "<stdin>") if path == "-" else read_file(path)
    with tempfile.NamedTemporaryFile(prefix="opfit-", suffix=".yaml") as copy:
        copy.write(text.encode())
        copy.flush()
        yield copy.name


def decode(data: bytes, name: str) -> str:
    """UTF-8, UTF-16 or UTF-32, which YAML and JSON tell apart in the same way. A UTF-8 BOM stays."""
    if len(data) > MAX_BYTES:
        raise InputError(f"{name}: larger than {MAX_BYTES // 2**20} MiB, which is the limit")
    try:
        return codecs.decode(data, json.detect_encoding(data).removesuffix("-sig"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}:{line}: not {error.encoding.upper()} text: save the file as UTF-8") from None


def write_file(path: str, text: str) -> None:
    """Replace a file in one step, keeping its permissions. A pipe or device is written to instead."""
    target = os.path.realpath(path)
    draft = f"{target}.{os.getpid()}.tmp"
    try:
        mode = os.stat(path).st_mode if os.path.exists(path) else None
        if mode is not None and not stat.S_ISREG(mode):
            with open(path, "wb") as stream:
                stream.write(text.encode())
            return
        os.makedirs(os.path.dirname(target), exist_ok=True)
        with open(draft, "xb") as stream:
            if mode is not None:
                os.chmod(draft, stat.S_IMODE(mode))
            stream.write(text.encode())
        os.replace(draft, target)
    except OSError as error:
        raise OperationError(f"cannot write {path}: {(error.strerror or 'failed').lower()}") from None
    finally:
        if os.path.exists(draft):
            os.remove(draft)
