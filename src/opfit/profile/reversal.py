"""The name that an image had before a mirror moved it."""

import re

from opfit.objects.reference import DEFAULT_REGISTRY, Reference, is_under, parse_prefix, parse_reference
from opfit.profile.model import Mirror


def path_in_mirror(image: Reference, mirror: Mirror) -> str | None:
    """The part of an image's name after the mirror's target, with its slash. None if it is not in that mirror."""
    target = parse_prefix(mirror.to) or mirror.to
    return image.name.removeprefix(target) if is_under(image.name, target) else None


def is_flattened(image: Reference, mirror: Mirror) -> bool:
    """Whether the mirror may have turned slashes of this name into dashes, which cannot be undone."""
    path = path_in_mirror(image, mirror) or ""
    return mirror.flatten and path.count("/") == 1 and "-" in path


def unmirrored(image: Reference, mirror: Mirror) -> Reference | None:
    """The upstream image that the mirror turns into this one. None if there is none, or it cannot be told."""
    path = path_in_mirror(image, mirror)
    if path is None or is_flattened(image, mirror):
        return None
    # A mirror of everything writes a registry's port after a dash.
    name = f"{parse_prefix(mirror.from_)}{path}" if mirror.from_ else re.sub(r"^([^/]+)-(\d+)/", r"\1:\2/", path[1:])
    upstream = parse_reference(name + image.suffix)
    if upstream is None or not upstream.names_registry:
        return None
    # Docker Hub has no names below an official image.
    is_below_official = is_under(upstream.name, f"{DEFAULT_REGISTRY}/library") and upstream.repository.count("/") > 1
    return None if is_below_official else upstream
