"""Helm charts as OCI artifacts, so that they travel as images do."""

import tarfile
from dataclasses import dataclass
from pathlib import Path

import msgspec
import yaml

from opfit.objects.reference import Reference, parse_reference
from opfit.profile.images import Route
from opfit.registry.layout import Layout, name_of
from opfit.registry.oci import IMAGE, Descriptor, digest_of, parse_manifest
from opfit.registry.transfers import Transfer
from opfit.sources.chart_address import chart_repository, chart_tag
from opfit.system.errors import InputError

_CONFIG = "application/vnd.cncf.helm.config.v1+json"
_CONTENT = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
_METADATA = ("apiVersion", "name", "version", "appVersion", "description", "type")


@dataclass(frozen=True)
class ChartCopy:
    """One version of a remote chart, and the `oci://` address that it goes to."""

    # An `oci://` address, or a classic repository's URL followed by `/` and the chart's name.
    url: str
    # The tag in an OCI registry, or else the chart's version.
    version: str
    target: str
    # The fetched archive. A classic repository's chart needs it, unless it comes from a directory.
    archive: str = ""
    # The digest that pins an OCI chart.
    digest: str = ""

    def as_transfer(self) -> Transfer:
        suffix = (f":{chart_tag(self.version)}" if self.version else "") + (f"@{self.digest}" if self.digest else "")
        source = parse_reference(chart_repository(self.url) + suffix)
        target = parse_reference(self.target.removeprefix("oci://") + suffix)
        if not (source and target):
            raise InputError(f"the chart {chart_repository(self.url)}{suffix} has no valid name in an OCI registry")
        route = Route.IN_PLACE if source.name == target.name else Route.MIRROR
        archive = "" if self.url.startswith("oci://") else self.archive
        return Transfer(source, target, route, is_chart=True, archive=archive)


def archive_metadata(archive: str) -> dict[str, str]:
    """The name, versions and description in an archive's Chart.yaml."""
    with tarfile.open(archive) as files:
        member = next(each for each in files if each.name.partition("/")[2] == "Chart.yaml")
        # Every value is read as text, so that a version such as 1.10 stays as it is.
        fields = yaml.load(files.extractfile(member) or "", yaml.CBaseLoader)
    return {key: fields[key] for key in _METADATA if fields.get(key)}


def packaged(archive: str) -> list[bytes]:
    """The manifest, configuration and layer that Helm reads a chart from. The same archive gives the same bytes."""
    config, content = msgspec.json.encode(archive_metadata(archive)), Path(archive).read_bytes()
    manifest = {
        "schemaVersion": 2,
        "mediaType": IMAGE,
        "config": Descriptor(_CONFIG, digest_of(config), len(config)),
        "layers": [Descriptor(_CONTENT, digest_of(content), len(content))],
    }
    return [msgspec.json.encode(manifest), config, content]


def saved_charts(layout: Layout, name: str) -> dict[Reference, Path]:
    """The archive of each saved version of the charts with this name. A damaged one is refused."""
    found = {}
    for image in layout.images:
        reference = parse_reference(name_of(image))
        if reference and reference.name.endswith(f"/{name}") and image.media_type == IMAGE:
            layout.refuse_damage([image])
            for layer in parse_manifest(layout.blob(image.digest).read_bytes()).layers or ():
                if layer.media_type == _CONTENT:
                    found[reference] = layout.blob(layer.digest)
    return found
