"""A release's chart, brought to this machine in the version that its controller would choose."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from opfit.cache.store import cache_directory, digest_of, put, recall, remember
from opfit.codec.emitter import dump
from opfit.data.paths import lookup
from opfit.repository.model import DeployedRelease
from opfit.sources.chart_address import chart_tag, mirrored_address
from opfit.sources.chart_images import chart_file, chart_metadata
from opfit.sources.charts import helm, is_remote, pull_chart
from opfit.sources.download import download, shown_url
from opfit.sources.given_values import merged_values
from opfit.sources.options import Chart, ValuesText
from opfit.sources.values import plain_values, read_values, values_in
from opfit.system.errors import InputError
from opfit.system.files import scratch_directory
from opfit.system.programs import program_output

# How many requests run at once.
DOWNLOADS = 8

EXACT_VERSION = re.compile(r"v?[0-9]+\.[0-9]+\.[0-9]+(?:[-+_][\w.+-]+)?")
_FULL_VERSION = re.compile(r"v?[0-9]+\.[0-9]+\.[0-9]+(?:[-+].*)?")
_TAG_OR_DIGEST = re.compile(r"(oci://[^/]+/[^:@]+)[:@](.+)")
# The folder of an image directory that holds the charts' archives.
_CARRIED = "opfit-charts"


class FetchedChart(Struct, frozen=True):
    """A remote chart's archive in the cache."""

    path: str
    # The tag or the digest that it has in an OCI repository, or else its version.
    version: str


def address_of(chart: Chart) -> str:
    """The `oci://` address of a remote chart, or its classic repository's URL followed by its name."""
    return f"{chart.repo.rstrip('/')}/{chart.location}" if chart.repo else _split(chart)[0]


def wanted_version(chart: Chart) -> str:
    """The version, range, tag or digest that a remote chart is asked for by."""
    return _split(chart)[1] or chart.version


def is_floating(chart: Chart) -> bool:
    """Whether the chart's version can change while the repository stays the same."""
    version = wanted_version(chart)
    return is_remote(chart) and not (EXACT_VERSION.fullmatch(version) or version.startswith("sha256:"))


def index_digests(charts: Iterable[Chart]) -> dict[str, str]:
    """A digest of the index of each classic repository that can be read without a login, by its URL."""

    def digest(url: str) -> str:
        with suppress(InputError):
            return hashlib.sha256(download(f"{url.rstrip('/')}/index.yaml")).hexdigest()
        return ""

    urls = sorted({each.repo for each in charts if each.repo.startswith(("http://", "https://"))})
    with ThreadPoolExecutor(DOWNLOADS) as pool:
        return dict(zip(urls, pool.map(digest, urls), strict=True))


def fetch_chart(
    chart: Chart, tag_filter: str = "", *, mirror: str = "", from_dir: str | None = None, index_digest: str = ""
) -> FetchedChart:
    """The archive of a remote chart. It comes from the cache if its repository's index, or its digest, is unchanged.

    `from_dir` is a directory that `carry` wrote. The `mirror` is asked if the chart's own repository fails.
    """
    if from_dir:
        key = _key(chart, tag_filter)
        if not (carried := next(Path(from_dir, _CARRIED).glob(f"{key}-*.tgz"), None)):
            raise InputError(f"{from_dir} has no copy of {address_of(chart)}: run `opfit mirror --to-dir` again")
        return _kept(carried, carried.stem.removeprefix(f"{key}-").replace("=", ":"))
    try:
        return _fetched(chart, tag_filter, index_digest)
    except InputError as error:
        if mirror:
            with suppress(InputError):
                return _fetched(_in_mirror(chart, mirror), tag_filter, "")
        raise error from None


def carry(chart: Chart, tag_filter: str, fetched: FetchedChart, directory: str) -> None:
    """Puts the archive into an image directory, so that the repository can be rendered behind an air gap."""
    key, folder = _key(chart, tag_filter), Path(directory, _CARRIED)
    file = folder / f"{key}-{fetched.version.replace(':', '=')}.tgz"
    put(file, Path(fetched.path).read_bytes())
    file.chmod(0o644)
    for earlier in set(folder.glob(f"{key}-*.tgz")) - {file}:
        earlier.unlink()


def with_local_chart(release: DeployedRelease, fetched: FetchedChart | None) -> DeployedRelease:
    """The release with a chart that Helm can render as it is, and with all of its values."""
    assert release.chart
    chart = release.chart
    title = chart.title or (shown_url(address_of(chart)) if fetched else chart.location)
    path = fetched.path if fetched else _with_dependencies(chart)
    values = [*_default_values(release, path), *chart.values]
    return replace(release, chart=replace(chart, location=path, repo="", version="", title=title, values=values))


def _split(chart: Chart) -> tuple[str, str]:
    parts = _TAG_OR_DIGEST.fullmatch(chart.location)
    return (parts[1], parts[2]) if parts else (chart.location, "")


def _key(chart: Chart, tag_filter: str) -> str:
    return digest_of("chart", chart.location, chart.repo, chart.version, tag_filter)


def _in_mirror(chart: Chart, mirror: str) -> Chart:
    address, suffix = mirrored_address(mirror, address_of(chart)), chart.location.removeprefix(_split(chart)[0])
    return Chart(address + suffix, version=chart.version)


def _fetched(chart: Chart, tag_filter: str, index_digest: str) -> FetchedChart:
    address, version = _split(chart)
    # Helm passes over the tags that start with a `v`, and so needs crane to see them all.
    if tag_filter and not version and (tags := _crane("ls", address).split()):
        version = _newest_tag(address, tags, chart.version, tag_filter)
        chart = Chart(f"{address}:{version}")
    state = index_digest
    if version.startswith("sha256:"):
        state = version
    elif address.startswith("oci://") and (version or not is_floating(chart)):
        state = _crane("digest", f"{address}:{version or chart_tag(chart.version)}").strip()
    key = digest_of(_key(chart, ""), state)
    if state and (known := recall(key, FetchedChart)) and _is_sound(Path(known.path)):
        return known
    with scratch_directory() as scratch:
        # Helm takes no tag but a version, and any digest.
        by_name = Chart(chart.location, version=chart.version, repo=chart.repo)
        archive = pull_chart(Chart(f"{address}@{state}") if state.startswith("sha256:") else by_name, scratch)
        own = chart_metadata(archive).get("version")
        fetched = _kept(Path(archive), version or str(own))
    if state:
        remember(key, fetched)
    return fetched


def _crane(verb: str, address: str) -> str:
    """What crane prints. It is empty without crane or its login, and then Helm does it all."""
    with suppress(InputError):
        return program_output(["crane", verb, "--", address.removeprefix("oci://")], address)
    return ""


def _newest_tag(address: str, tags: list[str], wanted: str, tag_filter: str) -> str:
    """The newest tag in a range. Helm chooses it from an index, as it reads ranges with the same library as Flux."""
    try:
        versions = [each.replace("_", "+") for each in tags if re.search(tag_filter, each)]
    except re.error as error:
        raise InputError(f"its semverFilter is no regular expression: {error}") from None
    entries = [{"name": "chart", "version": each} for each in versions if _FULL_VERSION.fullmatch(each)]
    with scratch_directory() as scratch:
        Path(scratch, "tags-index.yaml").write_text(dump({"apiVersion": "v1", "entries": {"chart": entries}}))
        Path(scratch, "repositories.yaml").write_text(dump({"repositories": [{"name": "tags"}]}))
        settings = [f"--repository-cache={scratch}", f"--repository-config={scratch}/repositories.yaml"]
        command = [helm(), "search", "repo", "--output=json", f"--version={wanted}", *settings]
        found = json.loads(program_output(command, address))
    if not found:
        raise InputError(f"{address} has no version that matches {wanted}")
    return chart_tag(found[0]["version"])


def _kept(archive: Path, version: str) -> FetchedChart:
    content = archive.read_bytes()
    file = cache_directory("sources") / f"sha256-{hashlib.sha256(content).hexdigest()}.tgz"
    if not _is_sound(file):
        put(file, content)
    return FetchedChart(str(file), version)


def _is_sound(file: Path) -> bool:
    return file.is_file() and hashlib.sha256(file.read_bytes()).hexdigest() in file.name


def _with_dependencies(chart: Chart) -> str:
    """The path of a chart from Git. If its `charts` directory lacks a dependency, a package that has them all."""
    directory = Path(chart.location)
    if not directory.is_dir():
        return chart.location
    wanted = chart_metadata(chart.location).get("dependencies") or []
    if all(any(directory.glob(f"charts/{lookup(each, 'name')}*")) for each in wanted):
        return chart.location
    with scratch_directory() as scratch:
        # The copies keep their paths, since a dependency may be `file://../common`.
        repositories = (str(lookup(each, "repository")) for each in wanted)
        beside = [directory / each.removeprefix("file://") for each in repositories if each.startswith("file://")]
        for source in filter(Path.is_dir, (each.resolve() for each in (directory, *beside))):
            shutil.copytree(source, f"{scratch}{source}", dirs_exist_ok=True, ignore=shutil.ignore_patterns(".git"))
        copy = f"{scratch}{directory.resolve()}"
        program_output([helm(), "package", "--dependency-update", f"--destination={scratch}", "--", copy], chart.name)
        return _kept(next(Path(scratch).glob("*.tgz")), "").path


def _default_values(release: DeployedRelease, path: str) -> list[ValuesText]:
    """Values that make the chart see its `default_values_files` in place of its values.yaml."""
    if not release.default_values_files:
        return []
    values: dict[str, Any] = {}
    for name in release.default_values_files:
        if os.path.isabs(name):
            text = read_values(name).text if os.path.isfile(name) else None
        else:
            text = chart_file(path, name)
        if text is None and not release.ignores_missing_values_files:
            raise InputError(f"its values file {name} is not there")
        values = merged_values(values, values_in(text or "", name))
    own = values_in(chart_file(path, "values.yaml") or "", "values.yaml")
    return [plain_values("valuesFiles", _replacing(own, values))] if values else []


def _replacing(defaults: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    """The values, with a null for each default that they lack, which makes Helm drop it."""
    result = dict.fromkeys(defaults) | values
    for key, value in values.items():
        if isinstance(value, dict) and isinstance(defaults.get(key), dict):
            result[key] = _replacing(defaults[key], value)
    return result
