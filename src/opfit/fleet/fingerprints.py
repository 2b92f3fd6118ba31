"""Digests of everything that a result depends on, which are the keys of the cache."""

import hashlib
import os
import shutil
from functools import cache, lru_cache
from pathlib import Path

import opfit
from opfit.fleet.cache import digest_of
from opfit.sources.load import as_source, manifest_files, source_kind
from opfit.sources.options import Chart, Package, Source
from opfit.system.errors import InputError


def source_fingerprint(source: Source | str) -> str:
    """Empty for a Kustomize directory, which may read any file or URL."""
    source = as_source(source)
    if isinstance(source, Chart):
        return digest_of([_content_digest_of(each) for each in (source.location, *source.values)], source.version)
    if isinstance(source, Package):
        return digest_of(source)
    kind = source_kind(source.location)
    if kind == "directory":
        return digest_of([(file, _content_digest_of(file)) for file in manifest_files(source.location)])
    return "" if kind == "overlay" else _content_digest_of(source.location)


def _content_digest_of(path: str) -> str:
    """Of a file, or of a directory with all that is below it."""
    try:
        return _content_digest(path, _stamps(path))
    except OSError as error:
        raise InputError(f"{error.filename}: {(error.strerror or 'cannot be read').lower()}") from None


@cache
def program_fingerprint() -> str:
    """Another opfit, helm or kustomize may give another result."""
    programs = filter(None, map(shutil.which, ("helm", "kustomize", "kubectl")))
    own = [stamp for stamp in _stamps(os.path.dirname(opfit.__file__)) if not stamp[0].endswith(".pyc")]
    return digest_of(own, [_stamps(program) for program in programs])


def _stamps(path: str) -> tuple[tuple[str, int, int], ...]:
    files = [os.path.join(folder, name) for folder, _, names in os.walk(path, followlinks=True) for name in names]
    states = ((file, os.stat(file)) for file in (sorted(files) if os.path.isdir(path) else [path]))
    return tuple((file, state.st_size, state.st_mtime_ns) for file, state in states)


@lru_cache(maxsize=4096)
def _content_digest(path: str, stamps: tuple[tuple[str, int, int], ...]) -> str:
    """The stamps only spare one process from reading the same files again."""
    return digest_of([(file[len(path) :], hashlib.sha256(Path(file).read_bytes()).digest()) for file, _, _ in stamps])
