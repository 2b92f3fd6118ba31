"""Filling a layout from registries, so that a run killed at any moment leaves a sound one that the next run continues.

`crane pull` cannot share a layout with another crane, and writes manifests in place. So crane fetches single blobs,
each is checked and then renamed into place, and an image enters the index only when all of it is there.
"""

import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

import msgspec

from opfit.registry.crane import Crane
from opfit.registry.failures import Cause, Failure
from opfit.registry.layout import NAME, Layout, file_fault, name_of, read_layout
from opfit.registry.oci import Descriptor, describe, walk
from opfit.system.errors import InputError, OperationError

_DRAFTS = ".partial"


class Downloads:
    def __init__(self, layout: Layout, crane: Crane, pool: ThreadPoolExecutor) -> None:
        self._layout, self._crane, self._pool = layout, crane, pool
        self._lock = threading.Lock()
        self._blobs: dict[str, tuple[str, Future[bool]]] = {}

    def save(self, repository: str, digest: str, name: str) -> bool:
        """Put an image in the layout under `name`. False if it was there already, and sound."""
        changed = False

        def read(manifest: Descriptor) -> bytes:
            nonlocal changed
            changed |= self._ensure(repository, manifest)
            return self._layout.blob(manifest.digest).read_bytes()

        if not (root := self._layout.holding(digest)):
            data = self._crane.manifest(f"{repository}@{digest}")
            root = describe(digest, data)
            self._store(root, lambda draft: draft.write(data))
        parts = [part for part in walk(root, read) if not part.is_manifest and not part.is_foreign]
        begun = [(part, *self._begin(repository, part)) for part in parts]
        wait([download for _, _, download in begun])
        for part, origin, download in begun:
            # A shared layer that another repository would not give may still come from this one.
            retry = download.exception() and origin != repository
            changed |= self._ensure(repository, part) if retry else download.result()
        return self._enter(root, name) or changed

    def _begin(self, repository: str, blob: Descriptor) -> tuple[str, Future[bool]]:
        with self._lock:
            if blob.digest not in self._blobs:
                self._blobs[blob.digest] = repository, self._pool.submit(self._ensure, repository, blob)
            return self._blobs[blob.digest]

    def _ensure(self, repository: str, blob: Descriptor) -> bool:
        if not self._layout.fault(blob):
            return False
        reference = f"{repository}@{blob.digest}"
        if blob.is_manifest:
            self._store(blob, lambda draft: draft.write(self._crane.manifest(reference)))
        else:
            self._store(blob, lambda draft: self._crane.blob(reference, draft))
        return True

    def _store(self, blob: Descriptor, fill: Callable[[IO[bytes]], object]) -> None:
        with tempfile.TemporaryDirectory(dir=self._layout.path / _DRAFTS) as scratch:
            draft = Path(scratch, "blob")
            with draft.open("wb") as stream:
                fill(stream)
            if fault := file_fault(draft, blob):
                raise Failure(Cause.MISMATCH, f"{blob.digest} as the registry sent it {fault}")
            os.replace(draft, self._layout.blob(blob.digest))

    def _enter(self, root: Descriptor, name: str) -> bool:
        with self._lock:
            former = self._layout.named(name)
            if former and former.digest == root.digest:
                return False
            images = {name_of(image) or image.digest: image for image in self._layout.images}
            if former:
                # The tag has moved. An earlier lock may still ask for what it was.
                pinned = f"{name}@{former.digest}"
                images[pinned] = msgspec.structs.replace(former, annotations={NAME: pinned})
            images[name] = msgspec.structs.replace(root, annotations={NAME: name})
            layout = replace(self._layout, images=tuple(images.values()))
            layout.write()
            self._layout = layout
            return True


@contextmanager
def downloading(directory: str, crane: Crane) -> Iterator[Downloads]:
    """Opens a layout for this process alone, making it if `directory` is new or empty."""
    path = Path(directory)
    try:
        path.mkdir(parents=True, exist_ok=True)
        with _exclusive(path):
            layout = _begin_or_continue(path)
            pool = ThreadPoolExecutor(crane.jobs)
            try:
                yield Downloads(layout, crane, pool)
            finally:
                pool.shutdown(cancel_futures=True)
                shutil.rmtree(path / _DRAFTS, ignore_errors=True)
    except OSError as error:
        reason = "it is not a directory" if isinstance(error, FileExistsError) else error.strerror or "failed"
        raise OperationError(f"cannot write {directory}: {reason.lower()}") from None


def _begin_or_continue(path: Path) -> Layout:
    present = {entry.name for entry in path.iterdir()} - {"lost+found", ".DS_Store"}
    # The drafts' folder is made first, so it marks a first run that was killed before it wrote the rest.
    if present and present.isdisjoint({"oci-layout", _DRAFTS}):
        raise InputError(f"{path} holds other files and is not an OCI layout: name a new or empty directory")
    layout = read_layout(str(path)) if "oci-layout" in present else Layout(path)
    (path / _DRAFTS).mkdir(exist_ok=True)
    for leftover in (path / _DRAFTS).iterdir():
        shutil.rmtree(leftover, ignore_errors=True)
    (path / "blobs" / "sha256").mkdir(parents=True, exist_ok=True)
    if "oci-layout" not in present:
        layout.write()
    return layout


@contextmanager
def _exclusive(path: Path) -> Iterator[None]:
    """The system drops the lock when its process dies, so a killed run never blocks the next."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    handle = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OperationError(f"another opfit is writing to {path}: wait until it has finished") from None
        except OSError:
            pass  # Some network file systems cannot lock a directory.
        yield
    finally:
        os.close(handle)
