"""The annotations in which admission records the name that each moved image had.

There is one for each container and image volume, with the value `ORIGINAL=FITTED`. Writing one twice changes nothing,
and a reader can tell by FITTED whether it still describes the pod.
"""

from collections.abc import Mapping
from typing import Any

from opfit.objects.reference import Reference, parse_reference

# Each is followed by the name of the container or volume.
CONTAINER_PREFIX = "image.opfit.dev/"
VOLUME_PREFIX = "image-volume.opfit.dev/"


def original_images(annotations: Mapping[str, Any]) -> dict[str, Reference]:
    """The original of each fitted image, by the fitted image's text."""
    originals = {}
    for key, value in annotations.items():
        if str(key).startswith((CONTAINER_PREFIX, VOLUME_PREFIX)):
            original, _, fitted = str(value).partition("=")
            if reference := parse_reference(original):
                originals[fitted] = reference
    return originals
