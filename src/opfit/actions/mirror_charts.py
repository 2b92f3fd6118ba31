"""A release's remote charts for `mirror`: each is fetched once, to be both rendered and copied."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import msgspec
from msgspec.structs import replace

from opfit.actions.release import Release
from opfit.objects.reference import Reference, parse_reference
from opfit.registry.charts import ChartCopy, archive_metadata, saved_charts
from opfit.registry.layout import read_layout
from opfit.results.findings import listing
from opfit.sources.chart_address import chart_repository, chart_tag, mirrored_address
from opfit.sources.charts import helm, is_remote, pull_chart
from opfit.sources.load import as_source
from opfit.sources.options import Chart
from opfit.system.errors import InputError
from opfit.system.files import scratch_directory
from opfit.system.programs import program_output

_ONE_VERSION = re.compile(r"v?\d+\.\d+\.\d+(?:[-+]\S+)?")


@contextmanager
def fetched_charts(release: Release, from_dir: str | None) -> Iterator[tuple[Release, list[ChartCopy]]]:
    """The release with its remote charts on this machine, and the copies that its `charts.mirror` asks for."""
    sources, copies, mirror = list(map(as_source, release.sources)), [], release.profile.chart_mirror
    with ExitStack() as stack:
        for index, chart in enumerate(sources):
            if not (isinstance(chart, Chart) and is_remote(chart)):
                continue
            scratch = stack.enter_context(scratch_directory())
            if from_dir and (saved := _saved(chart, from_dir, scratch)):
                name, archive = saved
                url, version, digest = f"oci://{name.name}", name.tag, name.digest
            else:
                archive = pull_chart(chart, scratch)
                url, version, digest = _origin(chart, archive) if mirror else ("", "", "")
            sources[index] = replace(chart, location=archive, repo="", version="", title=chart.name)
            if mirror:
                copies.append(ChartCopy(url, version, mirrored_address(mirror, url), archive, digest))
        yield replace(release, sources=sources), copies


def _origin(chart: Chart, archive: str) -> tuple[str, str, str]:
    """The URL, version and digest of a chart that has been pulled."""
    metadata = archive_metadata(archive)
    if reference := _oci_reference(chart):
        # Helm names the archive after the tag that it chose, which may differ from the chart's version.
        chosen = os.path.basename(archive).removeprefix(f"{os.path.basename(reference.name)}-").removesuffix(".tgz")
        return chart.location, reference.tag or (metadata["version"] if reference.digest else chosen), reference.digest
    repository, _, name = chart.location.rpartition("/")
    if "://" in chart.location:
        name = metadata["name"]
    elif not chart.repo:
        known = msgspec.json.decode(program_output([helm(), "repo", "list", "--output=json"], chart.location))
        repository = next(each["url"] for each in known if each["name"] == repository)
    return f"{(chart.repo or repository).rstrip('/')}/{name}", metadata["version"], ""


def _oci_reference(chart: Chart) -> Reference | None:
    return parse_reference(chart.location.removeprefix("oci://")) if chart.location.startswith("oci://") else None


def _saved(chart: Chart, directory: str, scratch: str) -> tuple[Reference, str] | None:
    """The chart's name in a directory that `--to-dir` wrote, and a copy of its archive."""
    reference = _oci_reference(chart)
    address = chart_repository(f"{chart.repo}/{chart.location}" if chart.repo else chart.location)
    name, version = os.path.basename(address), (reference and reference.tag) or chart.version
    if file := re.fullmatch(rf"(.+?)-({_ONE_VERSION.pattern})\.t(?:ar\.)?gz", os.path.basename(chart.location)):
        name, version = file[1], file[2]
    saved = saved_charts(read_layout(directory), name)
    # The repositories that helm knows by a name may be unknown on this side, so those charts go by their own name.
    found = [each for each in saved if not (reference or chart.repo) or each.name.endswith(address)]
    found = [each for each in found if each.digest == (reference.digest if reference else "")]
    if _ONE_VERSION.fullmatch(version) or (reference and reference.tag):
        found = [each for each in found if each.tag.removeprefix("v") == chart_tag(version).removeprefix("v")]
    if len(found) > 1:
        raise InputError(f"{directory} holds several such charts: {listing(found)}\nfix: give one with --chart-version")
    return (found[0], str(shutil.copyfile(saved[found[0]], f"{scratch}/{name}.tgz"))) if found else None
