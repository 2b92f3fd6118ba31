"""`render`, `inspect`, `check` and `mirror`, for a release whose source is a repository."""

import dataclasses
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from opfit.actions.loading import Loaded
from opfit.actions.release import Release
from opfit.actions.repository.jobs import (
    UNMATCHED,
    DeclaredRelease,
    Results,
    is_repeatable,
    load_deployed,
    merged_findings,
    results_of,
    unknown_apis,
    unopened,
)
from opfit.actions.repository.opening import OpenCluster, open_repository
from opfit.fitting import Fitted, discover
from opfit.objects.secrets import is_secret
from opfit.objects.writer import write_resources
from opfit.repository.charts import address_of, carry, is_floating, wanted_version
from opfit.results.findings import Finding
from opfit.sources.chart_address import mirrored_address
from opfit.system.activity import activity
from opfit.system.errors import InputError

if TYPE_CHECKING:
    from opfit.actions.inspect import Inspection
    from opfit.actions.mirror import MirrorOptions
    from opfit.checks.engine import Report
    from opfit.checks.facts import Facts
    from opfit.registry.charts import ChartCopy


class RenderedText(Struct, frozen=True):
    text: str
    findings: list[Finding]
    has_secrets: bool


class RenderedRepository(Struct, frozen=True):
    # The YAML of each release that could be opened.
    texts: dict[str, str]
    findings: list[Finding]
    has_secrets: bool


class FittedRepository(Struct, frozen=True):
    """The releases of a repository, each as it was loaded and as it is fitted."""

    cluster: OpenCluster
    # Their findings are their releases' own, and not yet in place.
    fits: dict[DeclaredRelease, Fitted]
    loaded: dict[DeclaredRelease, Loaded]
    # Those about the repository as a whole, and the releases that could not be opened.
    findings: list[Finding]


def render_repository(given: Release) -> RenderedRepository:
    cluster = open_repository(given)
    rendered = results_of(_render, cluster.releases, RenderedText, "rendering")
    findings = _all_findings(given, cluster, rendered)
    texts = {key: each.text for key, each in rendered.values.items()}
    return RenderedRepository(texts, findings, any(each.has_secrets for each in rendered.values.values()))


def _render(release: DeclaredRelease) -> tuple[RenderedText, bool]:
    loaded = load_deployed(release)
    fitted = _fitted(release, loaded)
    may_cache, text = is_repeatable(loaded), write_resources(fitted.resources)
    has_secrets = not may_cache or any(map(is_secret, fitted.resources)) or bool(release.deployed.with_secrets)
    return RenderedText(text, release.located(fitted.findings), has_secrets), may_cache


def _fitted(release: DeclaredRelease, loaded: Loaded, *, complete: bool = False) -> Fitted:
    fitted, unknown = release.fit(loaded.resources, complete=complete), unknown_apis(release, complete=complete)
    return replace(fitted, findings=[*loaded.findings, *unknown, *fitted.findings])


def _all_findings(
    given: Release, cluster: OpenCluster, results: "Results[RenderedText] | Results[Inspection]"
) -> list[Finding]:
    of_releases = merged_findings({key: each.findings for key, each in results.values.items()})
    return [*given.profile.without_accepted([*cluster.findings, *results.unopened]), *of_releases]


def inspect_repository(given: Release) -> "Inspection":
    """Describes all releases. Each entry also names its `release`, and `releases` lists those."""
    from opfit.actions.inspect import Inspection, describe

    cluster = open_repository(given)
    inspected = results_of(_inspect, cluster.releases, Inspection, "inspecting")
    description = describe(discover([])) | {
        "releases": [_described(each) for each in cluster.releases if each.key in inspected.values]
    }
    for key, each in inspected.values.items():
        for section, entries in each.description.items():
            description[section].extend(entry | {"release": key} for entry in entries)
    return Inspection(description, _all_findings(given, cluster, inspected))


def _inspect(release: DeclaredRelease) -> "tuple[Inspection, bool]":
    from opfit.actions.inspect import Inspection, describe

    loaded = load_deployed(release)
    fitted = _fitted(release, loaded)
    own = [each for each in fitted.resources if not release.is_followed(each)]
    description = describe(discover(own, fitted.sites.context, release.profile))
    return Inspection(description, release.located(fitted.findings)), is_repeatable(loaded)


def _described(release: DeclaredRelease) -> dict[str, object]:
    declaration, chart = release.deployed.declaration, release.deployed.chart
    return {
        "release": release.key,
        "file": declaration.file,
        "line": declaration.line,
        "chart": chart.name if chart else None,
        "version": release.fetched.version if release.fetched else None,
    }


def fit_repository(
    given: Release, *, complete: bool = False, upstream: bool = False, from_dir: str | None = None
) -> FittedRepository:
    """All releases, fitted in this process, for the commands that judge them together."""

    def load(release: DeclaredRelease) -> Loaded | Finding:
        try:
            return load_deployed(release)
        except InputError as error:
            return unopened(release, error)

    cluster = open_repository(given, upstream=upstream, from_dir=from_dir)
    result = FittedRepository(cluster, {}, {}, given.profile.without_accepted(cluster.findings))
    with activity("rendering") as update, ThreadPoolExecutor(os.cpu_count()) as pool:
        for release, loaded in zip(cluster.releases, pool.map(load, cluster.releases), strict=True):
            update(f"rendering: {len(result.fits) + 1}/{len(cluster.releases)} {release.key}")
            if isinstance(loaded, Finding):
                result.findings.extend(given.profile.without_accepted([loaded]))
            else:
                result.loaded[release], result.fits[release] = loaded, _fitted(release, loaded, complete=complete)
    return result


def check_repository(given: Release, facts_for: "Callable[[list[Fitted]], Facts]") -> "Report":
    """Checks the releases as one cluster, in which they share CRDs, ports and nodes."""
    from opfit.checks.engine import Report, check_together

    fitted = fit_repository(given)
    reports = check_together(
        {release.key: each for release, each in fitted.fits.items()}, facts_for(list(fitted.fits.values()))
    )
    by_release = {
        each.key: each.located([*reports[each.key].findings, *fitted.loaded[each].mended]) for each in fitted.fits
    }
    return Report(
        [*fitted.findings, *merged_findings(by_release)],
        [placement for each in reports.values() for placement in each.placements],
        sum(each.objects for each in reports.values()),
    )


def repository_to_mirror(given: Release, options: "MirrorOptions") -> "tuple[list[Fitted], list[ChartCopy]]":
    """The fits of upstream's images, and with `charts.mirror` the charts, whose archives go to `to_dir`."""
    fitted = fit_repository(given, complete=True, upstream=True, from_dir=options.from_dir)
    by_release = {release.key: release.located(each.findings) for release, each in fitted.fits.items()}
    shared = [*fitted.findings, *(each for each in merged_findings(by_release) if each.code in UNMATCHED)]
    fits = [replace(given.fit([], complete=True), findings=shared)]
    for release, each in fitted.fits.items():
        fits.append(replace(each, findings=[found for found in by_release[release.key] if found.code not in UNMATCHED]))
    copies = []
    for release in fitted.cluster.releases:
        if release.declared_chart and release.fetched:
            if options.to_dir and not options.dry_run:
                carry(release.declared_chart, release.deployed.tag_filter, release.fetched, options.to_dir)
            if given.profile.chart_mirror:
                copies.append(_chart_copy(release))
    return fits, list(dict.fromkeys(copies))


def _chart_copy(release: DeclaredRelease) -> "ChartCopy":
    from opfit.registry.charts import ChartCopy

    chart, fetched = release.declared_chart, release.fetched
    assert chart
    assert fetched
    url, version = address_of(chart), fetched.version
    copy = ChartCopy(url, version, mirrored_address(release.profile.chart_mirror, url), fetched.path)
    if version.startswith("sha256:"):
        return dataclasses.replace(copy, version="", digest=version)
    if chart.repo:
        # In an OCI repository, one version is the tag as it is spelled, and a range passes over tags with a `v`.
        tag = version.removeprefix("v") if is_floating(chart) else wanted_version(chart)
        return dataclasses.replace(copy, version=tag)
    return copy
