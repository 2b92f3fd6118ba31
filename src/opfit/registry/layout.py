"""The directory that crosses an air gap: a standard OCI image layout, whose images are named as at their source."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from opfit.registry.failures import Failure
from opfit.registry.oci import INDEX, MAX_MANIFEST_BYTES, Descriptor, digest_of, parse_manifest, walk
from opfit.system.errors import InputError, OperationError
from opfit.system.files import read_file, reason_of, scratch_directory, write_file

NAME = "org.opencontainers.image.ref.name"
# On a signature or another attachment: the digest of what it refers to.
SUBJECT = "dev.opfit.subject"
VERSION = "1.0.0"
_MEND = "carry it over again, or repeat the --to-dir run, which mends it"


class _Marker(msgspec.Struct, rename="camel"):
    image_layout_version: str


@dataclass(frozen=True)
class Layout:
    """An OCI layout on disk, and the entries of its index."""

    path: Path
    images: tuple[Descriptor, ...] = ()

    def named(self, name: str) -> Descriptor | None:
        return next((image for image in self.images if name_of(image) == name), None)

    def holding(self, digest: str) -> Descriptor | None:
        return next((image for image in self.images if image.digest == digest), None)

    def blob(self, digest: str) -> Path:
        return self.path.joinpath("blobs", *digest.split(":"))

    def add_blob(self, data: bytes) -> None:
        file = self.blob(digest_of(data))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)

    def fault(self, blob: Descriptor) -> str:
        """What is wrong with a blob's file, or nothing."""
        return file_fault(self.blob(blob.digest), blob)

    def refuse_damage(self, images: Iterable[Descriptor]) -> None:
        """Reads every byte of these images, and names each file that does not match its digest."""
        faults: dict[str, str] = {}
        users: dict[str, list[str]] = {}
        blobs: dict[str, Descriptor] = {}

        def read(manifest: Descriptor) -> bytes:
            too_large = "is too large for a manifest" if manifest.size > MAX_MANIFEST_BYTES else ""
            if not (fault := too_large or self.fault(manifest)):
                data = self.blob(manifest.digest).read_bytes()
                try:
                    parse_manifest(data)
                    return data
                except Failure as failure:
                    fault = f"is {failure.detail}"
            faults[manifest.digest] = fault
            return _index_text(()).encode()

        for image in {(name_of(image), image.digest): image for image in images}.values():
            for part in walk(image, read):
                users.setdefault(part.digest, []).append(name_of(image) or image.digest)
                if not part.is_manifest and not part.is_foreign:
                    blobs[part.digest] = part
        with ThreadPoolExecutor() as pool:
            faults.update(zip(blobs, pool.map(self.fault, blobs.values()), strict=True))
        lines = [
            f"  {self.blob(digest)} {fault} (part of {', '.join(users[digest])})"
            for digest, fault in sorted(faults.items())
            if fault
        ]
        if lines:
            fix = "  fix: carry these files over again, or repeat the --to-dir run, which replaces them"
            raise OperationError("\n".join([f"{self.path} is damaged, so nothing was pushed", *lines, fix]))

    @contextmanager
    def alone(self, image: Descriptor) -> Iterator[str]:
        """A layout of this one image, which is what `crane push` takes. The directory itself may be read-only."""
        with scratch_directory() as scratch:
            os.symlink(self.path.resolve() / "blobs", Path(scratch, "blobs"), target_is_directory=True)
            Layout(Path(scratch), (image,)).write()
            yield scratch

    def write(self) -> None:
        write_file(str(self.path / "index.json"), _index_text(self.images))
        write_file(str(self.path / "oci-layout"), msgspec.json.encode(_Marker(VERSION)).decode() + "\n")


class DamagedLayout(InputError):
    """A layout's `index.json` or `oci-layout` cannot be read."""


def read_layout(directory: str) -> Layout:
    path = Path(directory)
    marker, index = path / "oci-layout", path / "index.json"
    if not marker.is_file():
        lack = "it has no oci-layout file" if path.is_dir() else "there is no such directory"
        raise InputError(f"{directory} is not an OCI layout, as {lack}: name a directory that --to-dir wrote")
    try:
        version = msgspec.json.decode(_json_of(marker), type=_Marker).image_layout_version
    except (msgspec.DecodeError, RecursionError) as error:
        raise DamagedLayout(f"{marker} is damaged ({error}): {_MEND}") from None
    if version != VERSION:
        raise InputError(
            f"{marker}: layout version {version!r} is not {VERSION}, which this opfit reads: upgrade opfit"
        )
    try:
        return Layout(path, tuple(parse_manifest(_json_of(index)).manifests or ()))
    except Failure as failure:
        raise DamagedLayout(f"{index} is damaged ({failure.detail}): {_MEND}") from None


def salvage_layout(path: Path) -> Layout:
    """The images that can still be read from a damaged index."""
    index, images = path / "index.json", []
    text = index.read_bytes().decode(errors="replace") if index.exists() else ""
    for start in re.finditer(r"{", text):
        with suppress(ValueError, RecursionError, msgspec.ValidationError):
            images.append(msgspec.convert(json.JSONDecoder().raw_decode(text, start.start())[0], Descriptor))
    return Layout(path, tuple(images))


def name_of(image: Descriptor) -> str:
    return (image.annotations or {}).get(NAME, "")


def subject_of(image: Descriptor) -> str:
    return (image.annotations or {}).get(SUBJECT, "")


def file_fault(file: Path, blob: Descriptor) -> str:
    try:
        if (size := file.stat().st_size) != blob.size:
            return f"has {size} bytes instead of {blob.size}"
        with file.open("rb") as stream:
            intact = f"sha256:{hashlib.file_digest(stream, 'sha256').hexdigest()}" == blob.digest
    except FileNotFoundError:
        return "is missing"
    except OSError as error:
        return f"cannot be read: {reason_of(error)}"
    return "" if intact else "does not match its digest"


def _json_of(file: Path) -> bytes:
    try:
        return read_file(str(file)).removeprefix("\ufeff").encode()
    except InputError as error:
        raise DamagedLayout(f"{error}: {_MEND}") from None


def _index_text(images: Iterable[Descriptor]) -> str:
    index = {"schemaVersion": 2, "mediaType": INDEX, "manifests": sorted(images, key=name_of)}
    return msgspec.json.format(msgspec.json.encode(index)).decode() + "\n"
