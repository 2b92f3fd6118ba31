"""The parts of the OCI image format that `mirror` uses."""

import hashlib
from collections.abc import Callable, Iterator
from typing import Annotated

import msgspec

from opfit.registry.failures import Failure, FailureCause

INDEX = "application/vnd.oci.image.index.v1+json"
IMAGE = "application/vnd.oci.image.manifest.v1+json"
MANIFEST_TYPES = (
    INDEX,
    IMAGE,
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
MAX_MANIFEST_BYTES = 16 * 2**20


class Platform(msgspec.Struct, frozen=True, omit_defaults=True):
    os: str = ""
    architecture: str = ""
    variant: str | None = None

    def __str__(self) -> str:
        return "/".join(filter(None, (self.os, self.architecture, self.variant)))


class Attachment(msgspec.Struct, frozen=True):
    """A manifest about the one whose digest is `subject`. cosign's older kind has a `tag`; an OCI referrer has none."""

    subject: str
    digest: str
    tag: str = ""


class Descriptor(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    media_type: str
    # A digest becomes a file's name, so its form is checked.
    digest: Annotated[str, msgspec.Meta(pattern=r"\Asha256:[0-9a-f]{64}\Z")]
    size: int
    annotations: dict[str, str] | None = None
    platform: Platform | None = None

    @property
    def is_manifest(self) -> bool:
        return self.media_type in MANIFEST_TYPES

    @property
    def is_foreign(self) -> bool:
        """Whether it is a layer that its licence keeps out of other registries, as older Windows base layers are."""
        return ".foreign." in self.media_type or ".nondistributable." in self.media_type


class Manifest(msgspec.Struct, frozen=True, rename="camel"):
    """An image's manifest, or an index of them."""

    schema_version: int
    media_type: str = ""
    config: Descriptor | None = None
    layers: list[Descriptor] | None = None
    manifests: list[Descriptor] | None = None

    @property
    def parts(self) -> list[Descriptor]:
        return [*(self.manifests or ()), *([self.config] if self.config else ()), *(self.layers or ())]


def digest_of(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def digest_tag(digest: str) -> str:
    """A tag that keeps an image from a registry's clean-up. `sha256-HEX` would be taken for a list of referrers."""
    return f"digest-{digest.partition(':')[2]}"[:128]


def parse_manifest(data: bytes) -> Manifest:
    try:
        manifest = msgspec.json.decode(data, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Failure(FailureCause.OTHER, f"not an OCI manifest: {error}") from None
    if manifest.schema_version != 2:
        detail = f"a manifest of schema version {manifest.schema_version} cannot be kept in an OCI layout"
        raise Failure(FailureCause.OTHER, detail, "use a newer build of the image")
    return manifest


def listed_manifests(data: bytes) -> list[Descriptor]:
    """The entries of an index. Anything else has none, and that includes formats that opfit cannot read."""
    try:
        return [entry for entry in parse_manifest(data).manifests or () if entry.is_manifest]
    except Failure:
        return []


def describe(digest: str, data: bytes) -> Descriptor:
    """The descriptor of a manifest. Only OCI's own formats may leave out their media type."""
    manifest = parse_manifest(data)
    return Descriptor(manifest.media_type or (IMAGE if manifest.config else INDEX), digest, len(data))


def walk(root: Descriptor, read: Callable[[Descriptor], bytes]) -> Iterator[Descriptor]:
    """`root` and everything below it, each once. A manifest is yielded before it is read."""
    seen, waiting = {root.digest}, [root]
    while waiting:
        descriptor = waiting.pop()
        yield descriptor
        if descriptor.is_manifest:
            for part in parse_manifest(read(descriptor)).parts:
                if part.digest not in seen:
                    seen.add(part.digest)
                    waiting.append(part)
