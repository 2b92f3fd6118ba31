"""Where a remote chart is, and where it is once `charts.mirror` has it."""

import re
from urllib.parse import urlsplit


def chart_repository(url: str) -> str:
    """The name of a chart's OCI repository, as `HOST/PATH/CHART`.

    `url` is an `oci://` address, or a classic repository's URL followed by `/` and the chart's name. The result has
    no login, tag or digest, and only characters that a registry allows.
    """
    parts = urlsplit(url)
    path = re.sub(r"[:@][^/]*(?::[^/]*)?$", "", parts.path) if parts.scheme == "oci" else parts.path
    return "/".join(filter(None, (parts.netloc.rpartition("@")[2].lower(), *map(_segment, path.split("/")))))


def mirrored_address(mirror: str, url: str) -> str:
    """The `oci://` address that a chart has in the mirror: `MIRROR/HOST/PATH/CHART`. One that is there stays."""
    root, source = mirror.removeprefix("oci://").rstrip("/"), chart_repository(url)
    if url.startswith("oci://") and source.startswith(f"{root}/"):
        return f"oci://{source}"
    host, _, path = source.partition("/")
    return f"oci://{root}/{_segment(host)}/{path}"


def chart_tag(version: str) -> str:
    """The tag of a chart's version. A tag cannot hold `+`, so Helm writes `_`."""
    return version.replace("+", "_")


def is_loopback(address: str) -> bool:
    """Whether an `oci://` address is on this machine, where a registry may speak plain HTTP."""
    return bool(re.match(r"oci://(?:localhost|127\.[\d.]+|\[::1\])[:/]", address))


def _segment(text: str) -> str:
    """A valid segment of a repository's name. One that is valid already stays as it is."""
    separated = re.sub(r"[^a-z0-9]+", lambda run: run[0] if re.fullmatch(r"[._]|__|-+", run[0]) else "-", text.lower())
    return separated.strip("._-")
