"""Filling a layout from registries, so that a run killed at any moment leaves a valid one that the next run continues.

`crane pull` cannot share a layout with another crane, and writes manifests in place. So crane fetches single blobs,
each is checked and then renamed into place, and an image enters the index only when all of it is there.
"""

import fcntl
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

import msgspec

from opfit.registry.crane import Crane
from opfit.registry.failures import Failure, FailureCause
from opfit.registry.layout import (
    NAME,
    SUBJECT,
    DamagedLayout,
    Layout,
    file_fault,
    name_of,
    read_layout,
    salvage_layout,
    subject_of,
)
from opfit.registry.oci import Descriptor, describe, digest_of, walk
from opfit.system.errors import InputError, OperationError
from opfit.system.files import reason_of

_DRAFTS = ".partial"


class Downloads:
    """Saves images into one layout, from any thread."""

    def __init__(self, layout: Layout, crane: Crane, pool: ThreadPoolExecutor, *, was_mended: bool) -> None:
        self.was_mended = was_mended
        self.layout, self._crane, self._pool = layout, crane, pool
        self._lock = threading.Lock()
        self._blobs: dict[str, tuple[str, Future[bool]]] = {}

    def save(
        self,
        repository: str,
        digest: str,
        name: str,
        *,
        manifest: bytes = b"",
        blobs: Sequence[bytes] = (),
        subject: str = "",
    ) -> bool:
        """Puts an image in the layout under `name`. False if it was there already, and intact.

        `manifest` and `blobs` are given where the repository does not have them, and `subject` for an attachment.
        """
        try:
            for data in blobs:
                self._store_bytes(Descriptor("", digest_of(data), len(data)), data)
            root, has_changed = self._download(repository, digest, manifest)
            annotations = {NAME: name, SUBJECT: subject} if subject else {NAME: name}
            return self._add_to_index(msgspec.structs.replace(root, annotations=annotations)) or has_changed
        except OSError as error:
            raise Failure(FailureCause.OTHER, f"cannot write to the directory: {reason_of(error)}") from None

    def _download(self, repository: str, digest: str, data: bytes) -> tuple[Descriptor, bool]:
        changed = False

        def read(manifest: Descriptor) -> bytes:
            nonlocal changed
            changed |= self._ensure(repository, manifest)
            return self.layout.blob(manifest.digest).read_bytes()

        root = self.layout.holding(digest)
        if root is None or self.layout.fault(root):
            data = data or self._crane.manifest(f"{repository}@{digest}")
            root, changed = describe(digest, data), True
            self._store_bytes(root, data)
        parts = [part for part in walk(root, read) if not part.is_manifest and not part.is_foreign]
        begun = [(part, *self._begin(repository, part)) for part in parts]
        wait([download for _, _, download in begun])
        for part, origin, download in begun:
            # A shared layer that another repository would not give may still come from this one.
            retry = download.exception() and origin != repository
            changed |= self._ensure(repository, part) if retry else download.result()
        return root, changed

    def _begin(self, repository: str, blob: Descriptor) -> tuple[str, Future[bool]]:
        with self._lock:
            if blob.digest not in self._blobs:
                self._blobs[blob.digest] = repository, self._pool.submit(self._ensure, repository, blob)
            return self._blobs[blob.digest]

    def _ensure(self, repository: str, blob: Descriptor) -> bool:
        if not self.layout.fault(blob):
            return False
        reference = f"{repository}@{blob.digest}"
        if blob.is_manifest:
            self._store_bytes(blob, self._crane.manifest(reference))
        else:
            self._store(blob, lambda draft: self._crane.blob(reference, draft))
        return True

    def _store_bytes(self, blob: Descriptor, data: bytes) -> None:
        self._store(blob, lambda draft: draft.write(data))

    def _store(self, blob: Descriptor, fill: Callable[[IO[bytes]], object]) -> None:
        with tempfile.TemporaryDirectory(dir=self.layout.path / _DRAFTS) as scratch:
            draft = Path(scratch, "blob")
            with draft.open("wb") as stream:
                fill(stream)
            if fault := file_fault(draft, blob):
                raise Failure(FailureCause.MISMATCH, f"{blob.digest} as the registry sent it {fault}")
            os.replace(draft, self.layout.blob(blob.digest))

    def _add_to_index(self, root: Descriptor) -> bool:
        name = name_of(root)
        with self._lock:
            former = self.layout.named(name)
            if former and (former.digest, subject_of(former)) == (root.digest, subject_of(root)):
                return False
            images = {name_of(image) or image.digest: image for image in self.layout.images}
            if former and former.digest != root.digest:
                # The tag has moved. An earlier lock may still ask for what it was.
                pinned = f"{name}@{former.digest}"
                images[pinned] = msgspec.structs.replace(former, annotations={NAME: pinned})
            images[name] = root
            layout = replace(self.layout, images=tuple(images.values()))
            layout.write()
            self.layout = layout
            return True


@contextmanager
def downloading(directory: str, crane: Crane) -> Iterator[Downloads]:
    """Opens a layout for this process alone, making it if `directory` is new or empty."""
    path = Path(directory)
    try:
        path.mkdir(parents=True, exist_ok=True)
        with _exclusive(path):
            layout, was_mended = _open(path)
            pool = ThreadPoolExecutor(crane.jobs)
            try:
                yield Downloads(layout, crane, pool, was_mended=was_mended)
            finally:
                pool.shutdown(cancel_futures=True)
                shutil.rmtree(path / _DRAFTS, ignore_errors=True)
    except OSError as error:
        reason = "it is not a directory" if isinstance(error, FileExistsError) else reason_of(error)
        raise OperationError(f"cannot write {directory}: {reason}") from None


def _open(path: Path) -> tuple[Layout, bool]:
    """The layout, and whether its index had to be mended."""
    # A repository's chart archives are put there before the images.
    present = {entry.name for entry in path.iterdir()} - {"lost+found", ".DS_Store", "opfit-charts"}
    # The drafts' folder is made first, so it marks a first run that was killed before it wrote the rest.
    if present and present.isdisjoint({"oci-layout", _DRAFTS}):
        raise InputError(f"{path} holds other files and is not an OCI layout: name a new or empty directory")
    try:
        layout, is_damaged = read_layout(str(path)) if "oci-layout" in present else Layout(path), False
    except DamagedLayout:
        layout, is_damaged = salvage_layout(path), True
    (path / _DRAFTS).mkdir(exist_ok=True)
    for leftover in (path / _DRAFTS).iterdir():
        shutil.rmtree(leftover, ignore_errors=True)
    (path / "blobs" / "sha256").mkdir(parents=True, exist_ok=True)
    if is_damaged or "oci-layout" not in present:
        layout.write()
    return layout, is_damaged


@contextmanager
def _exclusive(path: Path) -> Iterator[None]:
    """Locks the directory. The system drops the lock when its process dies, so a killed run blocks nothing."""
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
