"""The platforms of an image, and the index that holds only some of them."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from opfit.registry.oci import Descriptor, Platform, parse_manifest
from opfit.system.errors import InputError

# BuildKit lists an image's provenance beside it in the index, and names that image in this annotation.
_ATTESTED = "vnd.docker.reference.digest"
_DEFAULT_VARIANTS = {"amd64": "v1", "arm64": "v8", "arm": "v7"}


def parse_platform(text: str) -> Platform:
    if not (match := re.fullmatch(r"([a-z0-9]+)/([a-z0-9]+)(?:/([a-z0-9.]+))?", text.strip())):
        raise InputError(f"--platform {text}: expected OS/ARCH or OS/ARCH/VARIANT, such as linux/arm64")
    return Platform(match[1], match[2], match[3])


def satisfies(platform: Platform, wanted: Platform) -> bool:
    """A field that `wanted` leaves empty matches anything."""
    variant = platform.variant or _DEFAULT_VARIANTS.get(platform.architecture, "")
    has_os_and_variant = wanted.os in ("", platform.os) and wanted.variant in (None, variant)
    return has_os_and_variant and wanted.architecture == platform.architecture


def platforms_of(manifest: bytes, read_config: Callable[[Descriptor], bytes]) -> tuple[Platform, ...]:
    """An index lists its platforms. A single image names its own in its configuration."""
    parsed = parse_manifest(manifest)
    if parsed.config is None:
        return tuple(each.platform for each in parsed.manifests or () if each.platform and not _attested_by(each))
    try:
        platform = msgspec.json.decode(read_config(parsed.config), type=Platform)
    except msgspec.DecodeError:
        return ()
    return (platform,) if platform.architecture else ()


def subset_index(manifest: bytes, wanted: Sequence[Platform]) -> bytes | None:
    """The index without other platforms. None if it has no others, or none of these, or if it is a single image.

    Locks hold the digest of these bytes, so the way in which they are written must never change.
    """
    entries = parse_manifest(manifest).manifests or []
    chosen = {each.digest for each in entries if each.platform and any(satisfies(each.platform, w) for w in wanted)}
    kept = [
        position
        for position, each in enumerate(entries)
        if each.digest in chosen or _attested_by(each) in chosen or not (each.platform or _attested_by(each))
    ]
    if not chosen or len(kept) == len(entries):
        return None
    index: dict[str, Any] = msgspec.json.decode(manifest)
    return msgspec.json.encode(index | {"manifests": [index["manifests"][position] for position in kept]})


def _attested_by(entry: Descriptor) -> str:
    return (entry.annotations or {}).get(_ATTESTED, "")
