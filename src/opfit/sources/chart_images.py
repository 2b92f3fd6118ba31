"""A chart's own files, and the images that its Chart.yaml lists for Artifact Hub and for tools that relocate charts."""

import os
import tarfile
from typing import Any

from opfit.codec.loader import YamlError, load
from opfit.data.paths import lookup
from opfit.sources.values import values_in
from opfit.system.errors import InputError
from opfit.system.files import decode, read_file

_ANNOTATIONS = ("artifacthub.io/images", "helm.sh/images", "images")


def chart_file(path: str, name: str) -> str | None:
    """The text of a file in a chart's directory or archive."""
    if os.path.isdir(path):
        return read_file(os.path.join(path, name)) if os.path.isfile(os.path.join(path, name)) else None
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                if member.name.partition("/")[2] == os.path.normpath(name) and (file := archive.extractfile(member)):
                    return decode(file.read(), name)
    except (OSError, EOFError, tarfile.TarError):
        raise InputError(f"{path}: it is not a chart's archive") from None
    return None


def chart_metadata(chart_path: str) -> dict[str, Any]:
    """The Chart.yaml of a directory or an archive. It is empty if there is none."""
    return values_in(chart_file(chart_path, "Chart.yaml") or "", os.path.join(chart_path, "Chart.yaml"), "it")


def annotated_images(chart_path: str) -> tuple[str, ...]:
    """The images in a chart's annotations. An annotation of another form lists nothing."""
    images: list[object] = []
    try:
        annotations = lookup(chart_metadata(chart_path), "annotations")
        for key in _ANNOTATIONS:
            items = load(str(lookup(annotations, key) or ""))
            if isinstance(items, list):
                images += [lookup(item, "image") for item in items]
    except (InputError, YamlError):
        pass
    return tuple(dict.fromkeys(image for image in images if isinstance(image, str)))
