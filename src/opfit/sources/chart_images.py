"""The images that a chart's annotations list, for Artifact Hub and for tools that relocate charts."""

import os
import tarfile

from opfit.codec.loader import YamlError, load
from opfit.data.paths import lookup

_ANNOTATIONS = ("artifacthub.io/images", "helm.sh/images", "images")


def annotated_images(chart_path: str) -> tuple[str, ...]:
    """`chart_path` is a directory or an archive that Helm has read. An annotation of another form lists nothing."""
    images: list[object] = []
    try:
        annotations = lookup(load(_chart_yaml(chart_path).decode("utf-8-sig", "replace")), "annotations")
        for key in _ANNOTATIONS:
            items = load(str(lookup(annotations, key) or ""))
            if isinstance(items, list):
                images += [lookup(item, "image") for item in items]
    except YamlError:
        pass
    return tuple(dict.fromkeys(image for image in images if isinstance(image, str)))


def _chart_yaml(path: str) -> bytes:
    if os.path.isdir(path):
        with open(os.path.join(path, "Chart.yaml"), "rb") as file:
            return file.read()
    with tarfile.open(path) as archive:
        for member in archive:
            if member.name.partition("/")[2] == "Chart.yaml" and (content := archive.extractfile(member)):
                return content.read()
    return b""
