"""Where images are read from: registries, or a directory that replaces all of them. A repository includes its host."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from opfit.objects.reference import Reference, parse_reference
from opfit.registry.charts import packaged
from opfit.registry.crane import Crane
from opfit.registry.failures import Failure, FailureCause
from opfit.registry.layout import NAME, Layout, name_of, subject_of
from opfit.registry.oci import Attachment, Descriptor, describe, digest_of, parse_manifest, walk
from opfit.registry.requests import RegistryRequests
from opfit.registry.transfers import Transfer, pulled_name
from opfit.system.files import scratch_directory

# cosign keeps signatures, attestations and bills of materials under the image's digest with these endings.
_COSIGN_SUFFIXES = (".sig", ".att", ".sbom")


@dataclass(frozen=True)
class RegistryOrigin:
    """Reads images from their registries."""

    crane: Crane

    def resolve(self, source: Reference) -> str:
        return self.crane.digest(pulled_name(source))

    def manifest(self, repository: str, digest: str) -> bytes:
        return self.crane.manifest(f"{repository}@{digest}")

    def config(self, repository: str, digest: str) -> bytes:
        return self.crane.config(f"{repository}@{digest}")

    def attachments(self, repository: str, subject: str) -> list[Attachment]:
        tags = [subject.replace(":", "-") + suffix for suffix in _COSIGN_SUFFIXES]
        tagged = [Attachment(subject, digest, tag) for tag in tags if (digest := self._lookups.tagged(repository, tag))]
        return tagged + [Attachment(subject, digest) for digest in self._lookups.referrers(repository, subject)]

    def send(self, repository: str, digest: str, destination: str) -> None:
        self.crane.copy(f"{repository}@{digest}", destination)

    def send_index(self, repository: str, index: bytes, target: str, destination: str) -> None:
        """Pushes a new index. Once its images are in `target`, crane needs only their manifests for that."""
        with _scratch_layout(index) as layout:
            for image in parse_manifest(index).parts:
                self.send(repository, image.digest, f"{target}@{image.digest}")
                layout.add_blob(self.manifest(repository, image.digest))
            self.crane.push(str(layout.path), destination)

    @cached_property
    def _lookups(self) -> RegistryRequests:
        return RegistryRequests(self.crane)


@dataclass(frozen=True)
class LayoutOrigin:
    """Reads images from a directory that `--to-dir` wrote."""

    crane: Crane
    layout: Layout

    def resolve(self, source: Reference) -> str:
        if image := self._find(source, source.digest):
            return image.digest
        raise self._absent(pulled_name(source))

    def manifest(self, repository: str, digest: str) -> bytes:
        try:
            data = self.layout.blob(digest).read_bytes()
        except OSError:
            raise self._absent(f"{repository}@{digest}") from None
        if digest_of(data) != digest:
            detail = f"{self.layout.blob(digest)} does not match its digest"
            raise Failure(FailureCause.MISMATCH, detail, "carry this file over again")
        return data

    def config(self, repository: str, digest: str) -> bytes:
        config = parse_manifest(self.manifest(repository, digest)).config
        return self.manifest(repository, config.digest) if config else b""

    def attachments(self, repository: str, subject: str) -> list[Attachment]:
        return [
            Attachment(subject, each.digest, tag)
            for each, tag in self._attached(repository)
            if subject_of(each) == subject
        ]

    def holds_attachments(self, repository: str) -> bool:
        return bool(self._attached(repository))

    def send(self, repository: str, digest: str, destination: str) -> None:
        with self.layout.alone(describe(digest, self.manifest(repository, digest))) as path:
            self.crane.push(path, destination)

    def send_index(self, repository: str, index: bytes, target: str, destination: str) -> None:
        with _scratch_layout(index) as layout:
            for image in parse_manifest(index).parts:
                for part in walk(image, lambda manifest: self.manifest(repository, manifest.digest)):
                    if not layout.blob(part.digest).is_symlink():
                        layout.blob(part.digest).symlink_to(self.layout.blob(part.digest).resolve())
            self.crane.push(str(layout.path), destination)

    def refuse_damage(self, transfers: Iterable[Transfer]) -> None:
        images: list[Descriptor | None] = []
        for transfer in transfers:
            if transfer.is_copied:
                images.append(self._find(transfer.source, transfer.digest) or self._find(transfer.source, ""))
                images += (image for image, _ in self._attached(transfer.source.name))
        self.layout.refuse_damage(image for image in images if image)

    def _find(self, source: Reference, digest: str) -> Descriptor | None:
        return self.layout.holding(digest) if digest else self.layout.named(pulled_name(source))

    def _attached(self, repository: str) -> list[tuple[Descriptor, str]]:
        """A repository's attachments, each with its tag if it has one."""
        named = ((image, parse_reference(name_of(image))) for image in self.layout.images if subject_of(image))
        return [(image, name.tag) for image, name in named if name and name.name == repository]

    def _absent(self, name: str) -> Failure:
        fix = "repeat the --to-dir run with the same sources and profiles as this one"
        return Failure(FailureCause.NOT_FOUND, f"{self.layout.path} does not hold {name}", fix)


@contextmanager
def _scratch_layout(manifest: bytes, *blobs: bytes, name: str = "") -> Iterator[Layout]:
    """A temporary layout of one manifest."""
    root = replace(describe(digest_of(manifest), manifest), annotations={NAME: name} if name else None)
    with scratch_directory() as scratch:
        layout = Layout(Path(scratch), (root,))
        for blob in (manifest, *blobs):
            layout.add_blob(blob)
        layout.write()
        yield layout


@contextmanager
def archive_origin(transfer: Transfer, crane: Crane) -> Iterator[LayoutOrigin]:
    """A temporary layout that holds one chart under its source's name."""
    with _scratch_layout(*packaged(transfer.archive), name=pulled_name(transfer.source)) as layout:
        yield LayoutOrigin(crane, layout)


ImageOrigin = RegistryOrigin | LayoutOrigin
