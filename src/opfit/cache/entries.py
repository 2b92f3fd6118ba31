"""The place of a result in the cache, which follows from the bytes of its sources and the programs that read them."""

import hashlib
import os
import shutil
import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

from opfit.cache.store import digest_of, recall, remember
from opfit.sources.charts import helm, helm_build, is_remote
from opfit.sources.load import as_source, manifest_files, source_kind
from opfit.sources.options import Chart, Manifests, Package, Source, ValuesText
from opfit.sources.overlays import build_overlay
from opfit.system.errors import InputError
from opfit.system.files import reason_of
from opfit.system.programs import program_output

T = TypeVar("T")

_LOCAL_KINDS = ("file", "directory", "bundle")
# Some file systems keep times in steps of two seconds.
_COARSEST_TIME_NS = 3 * 10**9


class _Snapshot(Struct, frozen=True):
    """A file or directory as it was when it was read. Of one that `is_flat`, only its own manifests count."""

    path: str
    is_flat: bool
    content: str
    # The inode and time of change of each file and directory, which also show an edit that was undone.
    states: tuple[tuple[str, int, int], ...]
    # Whether one of them was so new that another edit could get the same time.
    is_recent: bool

    @property
    def is_current(self) -> bool:
        try:
            if _states(path for path, _, _ in self.states) != self.states:
                return False
            return not self.is_recent or _take_snapshot(self.path, self.is_flat).content == self.content
        except (OSError, InputError):
            return False


class CacheEntry(Struct, frozen=True):
    """Where one result is kept. Without a key its inputs cannot all be known, and it is never kept."""

    key: str = ""
    snapshots: tuple[_Snapshot, ...] = ()

    def part(self, *more: Any) -> "CacheEntry":
        """The entry of another result of the same sources, which also depends on `more`."""
        return CacheEntry(self.key and digest_of(self.key, *more), self.snapshots)

    def read(self, model: type[T]) -> T | None:
        return recall(self.key, model) if self.key else None

    def write(self, value: Any) -> None:
        """Stores the result, unless a source has been touched since the key was made, and so may have given another."""
        if self.key and all(each.is_current for each in self.snapshots):
            remember(self.key, value)


def entry_for(sources: Iterable[Source | str], *, is_patched: bool = False) -> CacheEntry:
    """The entry for these sources, by their content and options. Their paths and titles are not part of it."""
    inputs: list[Any] = [program_fingerprint(), is_patched and _kustomize_version()]
    snapshots: list[_Snapshot] = []
    for source in map(as_source, sources):
        if isinstance(source, Package):
            inputs.append(source)
        elif isinstance(source, Chart) and not is_remote(source) and not any(map(_is_url, source.values)):
            options = (source.sets, source.version, source.kube_version, source.api_versions, source.is_upgrade)
            inputs.append((helm_build(helm()), content_digest(source), options, source.skips_schema))
            snapshots += (_snapshot(each, False) for each in (source.location, *source.values) if isinstance(each, str))
        elif isinstance(source, Manifests) and (kind := source_kind(source.location)) in _LOCAL_KINDS:
            snapshots.append(_snapshot(source.location, kind == "directory"))
            inputs.append((kind, snapshots[-1].content))
        else:
            # A Kustomize directory may read any file or URL.
            return CacheEntry()
    return CacheEntry(digest_of(inputs), tuple(snapshots))


def content_digest(source: Source | str) -> str:
    """Digest of what a source on this machine holds, with a chart's values. Nothing is decrypted for it."""
    source = as_source(source)
    if not isinstance(source, Chart | Manifests):
        return digest_of(source)
    if isinstance(source, Chart):
        inputs = (source.location, *source.values)
        return digest_of(
            [each.text if isinstance(each, ValuesText) else _snapshot(each, False).content for each in inputs]
        )
    kind = source_kind(source.location)
    if kind == "overlay":
        return digest_of(build_overlay(source.location))
    return _snapshot(source.location, kind == "directory").content


def forget_inputs() -> None:
    """Has files and programs looked at again. They are read once for a command, so a long-lived process calls this."""
    _snapshot.cache_clear()
    _version.cache_clear()
    helm_build.cache_clear()


@cache
def program_fingerprint() -> str:
    """A digest that changes with opfit's own files."""
    own = (file for file in _files(str(Path(__file__).parents[1])) if not file.endswith(".pyc"))
    return digest_of([(file, (state := os.stat(file)).st_size, state.st_mtime_ns) for file in own])


@cache
def _version(*command: str) -> str:
    """What a program says of itself. Its file tells nothing, since a version manager's shim never changes."""
    return program_output(command, command[0])


def _kustomize_version() -> str:
    if kustomize := shutil.which("kustomize"):
        return _version(kustomize, "version")
    kubectl = shutil.which("kubectl")
    return _version(kubectl, "version", "--client") if kubectl else ""


def _is_url(values: str | ValuesText) -> bool:
    return isinstance(values, str) and "://" in values


def _take_snapshot(path: str, is_flat: bool) -> _Snapshot:
    try:
        files = manifest_files(path) if is_flat else _files(path)
        # A directory's time shows a file that was added and removed again.
        folders = {path, *map(os.path.dirname, files)} if os.path.isdir(path) else ()
        states = _states((*files, *folders))
        contents = [(file[len(path) :].lstrip("/"), hashlib.sha256(Path(file).read_bytes()).digest()) for file in files]
    except OSError as error:
        raise InputError(f"{error.filename}: {reason_of(error)}") from None
    is_recent = any(changed > time.time_ns() - _COARSEST_TIME_NS for _, _, changed in states)
    return _Snapshot(path, is_flat, digest_of(contents), states, is_recent)


def _states(paths: Iterable[str]) -> tuple[tuple[str, int, int], ...]:
    return tuple((path, (state := os.stat(path)).st_ino, state.st_ctime_ns) for path in paths)


_snapshot = cache(_take_snapshot)


def _files(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    found = (os.path.join(folder, name) for folder, _, names in os.walk(path, followlinks=True) for name in names)
    return sorted(filter(os.path.isfile, found))
