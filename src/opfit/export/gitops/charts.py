"""Which `--chart` stands for which use of a chart, and whether it is the one that the files deploy."""

import os
import re
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from opfit.data.paths import Path
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.repository.charts import EXACT_VERSION, wanted_version
from opfit.repository.fields import problem
from opfit.results.codes import Code
from opfit.results.findings import Finding, listing, warning
from opfit.sources.chart_images import chart_metadata
from opfit.sources.charts import is_remote
from opfit.sources.options import Chart
from opfit.system.errors import InputError


class ChartUse(Struct, frozen=True):
    """One use of a chart by a HelmRelease or an Application."""

    resource: Resource
    # The section of the resource that names the chart.
    path: Path
    chart_name: str
    # Its location is empty if the files do not say where Helm can get it.
    chart: Chart
    # The chart's directory, if it is in a Git repository.
    git_path: str = ""


def replaced_charts(uses: list[ChartUse], locations: Sequence[str], repo: str, version: str) -> list[ChartUse | None]:
    """Each use with the chart that `--chart`, `--repo` and `--chart-version` give it. None if they give it none."""

    def replaced(use: ChartUse, location: str) -> ChartUse | None:
        chart = replace(use.chart, version=version or use.chart.version)
        if location or (repo and not locations):
            return replace(use, chart=replace(chart, location=location or use.chart_name, repo=repo))
        return replace(use, chart=chart) if chart.location and not locations else None

    return list(map(replaced, uses, _given_charts(uses, locations, repo)))


def _given_charts(uses: list[ChartUse], locations: Sequence[str], repo: str) -> list[str]:
    """For each use, the `--chart` that has its path in Git, or else its name. Empty if there is none."""
    if len(locations) == len({(use.chart_name, use.git_path) for use in uses}) == 1:
        # It may be a fork, under another name.
        return [locations[0]] * len(uses)
    names = {each: _name_of(each, repo) for each in locations if not any(is_at(use, each) for use in uses)}
    chosen = []
    for use in uses:
        found = [each for each in locations if is_at(use, each)]
        found = found or [each for each, name in names.items() if name == use.chart_name]
        if len(found) > 1:
            raise problem(use.resource, use.path, "--chart is given twice for it: export each version's releases apart")
        chosen.append(found[0] if found else "")
    if unused := next((each for each in names if each not in chosen), None):
        wanted = listing(use.chart_name for use in uses) or "no chart"
        raise InputError(f"--chart {unused} is {names[unused]}, and the files name {wanted}")
    return chosen


def is_at(use: ChartUse, location: str) -> bool:
    """Whether the location ends in the path that the use's chart has in Git."""
    return bool(use.git_path) and os.path.abspath(location).endswith(os.sep + os.path.normpath(use.git_path))


def other_chart(use: ChartUse, path: str) -> Iterator[Finding]:
    """A warning if the chart at `path` has another name or version than the one that the files deploy."""
    metadata = _metadata(path)
    name, version = metadata.get("name"), str(metadata.get("version"))
    wanted = wanted_version(use.chart).replace("_", "+")
    if use.chart_name != name and not is_remote(use.chart) and not is_at(use, use.chart.location):
        message = f"{use.resource.label} deploys {use.git_path or use.chart_name}, and the values come from {name}"
    elif EXACT_VERSION.fullmatch(wanted) and wanted.removeprefix("v") != version.removeprefix("v"):
        message = f"{use.resource.label} deploys version {wanted} of its chart, and the values come from {version}"
    else:
        return
    yield warning(Code.VALUES_UNREAD, Cursor.of(use.resource, use.path), message, "give that one as --chart")


def _name_of(location: str, repo: str) -> str:
    if is_remote(Chart(location, repo=repo)):
        return re.split("[:@]", location.rstrip("/").rpartition("/")[2])[0]
    return str(_metadata(location).get("name"))


def _metadata(path: str) -> dict[str, object]:
    if not (metadata := chart_metadata(path)):
        raise InputError("--chart is no chart: it has no Chart.yaml")
    return metadata
