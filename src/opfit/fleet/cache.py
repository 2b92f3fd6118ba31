"""A directory of files that are named by a digest, so that an entry is never stale."""

import hashlib
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from opfit.system.errors import OperationError

T = TypeVar("T")

_UNUSED_FOR = 30 * 86400


def cache_directory(name: str) -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("OPFIT_CACHE") or Path(home, "opfit"), name)


def digest_of(*parts: Any) -> str:
    return hashlib.sha256(msgspec.msgpack.encode(parts)).hexdigest()


def put(file: Path, content: bytes) -> None:
    """Whole or not at all, and readable by the user alone, since rendered objects may hold Secrets."""
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as draft:
            draft.write(content)
        os.replace(draft.name, file)
    except OSError as error:
        reason = (error.strerror or "failed").lower()
        raise OperationError(f"cannot write in {file.parent}: {reason}; OPFIT_CACHE names another cache") from None


def remember(key: str, value: Any) -> None:
    put(cache_directory("results") / key, msgspec.msgpack.encode(value))


def touch(key: str) -> bool:
    """Whether the cache has this result, which then counts as used."""
    try:
        os.utime(cache_directory("results") / key)
    except OSError:
        return False
    return True


def recall(key: str, model: type[T]) -> T | None:
    try:
        return (
            msgspec.msgpack.decode((cache_directory("results") / key).read_bytes(), type=model) if touch(key) else None
        )
    except (OSError, msgspec.DecodeError):
        return None


def forget_unused() -> None:
    """Only results go, which can be computed again. A locked source may be the only copy behind an air gap."""
    for file in cache_directory("results").glob("*"):
        with suppress(OSError):
            if file.stat().st_mtime < time.time() - _UNUSED_FOR:
                file.unlink()
