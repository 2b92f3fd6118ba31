"""Digests of everything that a result depends on, which are the keys of the cache."""

import hashlib
import os
import shutil
from functools import cache
from pathlib import Path

from opfit.fleet.cache import digest_of
from opfit.sources.load import as_source, manifest_files, source_kind
from opfit.sources.options import Chart, Package, Source
from opfit.system.errors import InputError


def forget_fingerprints() -> None:
    """Each file is read once for a verb. A long-lived process calls this before the next."""
    _content_digest_of.cache_clear()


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


@cache
def program_fingerprint() -> str:
    """Another opfit, helm or kustomize may give another result."""
    own = (file for file in _files(str(Path(__file__).parents[1])) if not file.endswith(".pyc"))
    programs = filter(None, map(shutil.which, ("helm", "kustomize", "kubectl")))
    states = {file: os.stat(file) for file in (*own, *programs)}
    return digest_of([(file, state.st_size, state.st_mtime_ns) for file, state in states.items()])


@cache
def _content_digest_of(path: str) -> str:
    """Of a file, or of a directory with all that is below it."""
    try:
        return digest_of(
            [(file[len(path) :], hashlib.sha256(Path(file).read_bytes()).digest()) for file in _files(path)]
        )
    except OSError as error:
        raise InputError(f"{error.filename}: {(error.strerror or 'cannot be read').lower()}") from None


def _files(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    return sorted(os.path.join(folder, name) for folder, _, names in os.walk(path, followlinks=True) for name in names)
