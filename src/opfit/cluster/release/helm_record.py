"""What Helm has stored about one of its releases, for a release that takes its place."""

import base64
import contextlib
import gzip
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import msgspec

from opfit.cluster.client import Client
from opfit.cluster.discovery import CONFIG_MAP, SECRET
from opfit.cluster.errors import ApiError
from opfit.cluster.release.inventory import ReleaseRef
from opfit.data.paths import lookup
from opfit.objects.reader import read_resources
from opfit.objects.resource import Body, Resource
from opfit.system.errors import OperationError


@dataclass(frozen=True)
class HelmRecord:
    release: ReleaseRef
    # The values that its user gave, without the chart's defaults.
    values: dict[str, Any]
    objects: list[Resource]


def helm_release_of(live: Body | None) -> ReleaseRef | None:
    name, namespace = (
        lookup(live, "metadata", "annotations", f"meta.helm.sh/release-{part}") for part in ("name", "namespace")
    )
    return ReleaseRef(name, namespace or "") if name else None


def read_helm_record(client: Client, release: ReleaseRef, *, with_values: bool) -> HelmRecord | None:
    """The revision that `helm upgrade` would start from: the deployed one, or else the last that was tried."""
    labels = f"owner=helm,name={release.name},status notin (uninstalled,superseded)"
    found = client.list(SECRET, release.namespace, labels=labels).items
    if not found:
        with contextlib.suppress(ApiError):
            found = client.list(CONFIG_MAP, release.namespace, labels=labels).items
    if not found:
        return None
    try:
        stored = _decoded(_current(found))
    except (ValueError, KeyError, OSError, EOFError, zlib.error, msgspec.MsgspecError):
        if not with_values:
            return HelmRecord(release, {}, [])
        raise unknown_values(release, "cannot be read") from None
    objects = read_resources(stored.get("manifest") or "", f"the Helm release {release}", release.namespace)
    return HelmRecord(release, stored.get("config") or {}, objects)


def unknown_values(release: ReleaseRef, reason: str) -> OperationError:
    return OperationError(
        f"Helm's record of the release {release} {reason}, so its values are not known\n"
        "fix: give them with --values, and add --reset-values"
    )


def _current(records: Iterable[Body]) -> Body:
    def rank(record: Body) -> tuple[bool, int]:
        labels = record["metadata"]["labels"]
        return labels.get("status") == "deployed", int(labels["version"])

    return max(records, key=rank)


def _decoded(record: Body) -> Body:
    text = record["data"]["release"]
    packed = base64.b64decode(base64.b64decode(text) if record["kind"] == "Secret" else text)
    return msgspec.json.decode(gzip.decompress(packed), type=Body)
