"""From a release's sources to the objects that an install sends: reading, fitting and checking. It writes nothing."""

import dataclasses
from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from opfit.actions.dropped_values import ChartValues, value_change
from opfit.actions.in_cluster import fit_for_cluster, loaded_for_cluster, release_ref
from opfit.actions.loading import Hooks, Loaded
from opfit.actions.release import Release
from opfit.actions.secrets import secret_objects
from opfit.checks.engine import check
from opfit.checks.facts import Facts
from opfit.cluster.chart_view import ChartView
from opfit.cluster.client import Client
from opfit.cluster.facts import ClusterReader
from opfit.cluster.packages import package_findings
from opfit.cluster.release.desired import Desired, desired_objects
from opfit.cluster.release.helm_record import helm_release_of
from opfit.cluster.release.inventory import InstalledChart, ReleaseRef, Stored
from opfit.cluster.release.options import ReleaseContext
from opfit.cluster.release.values import earlier_values
from opfit.data.paths import lookup
from opfit.fitting import Fitted
from opfit.generated.detection import without_generated
from opfit.generated.given import ValueChange
from opfit.objects.crds import defined_kind, is_crd
from opfit.objects.data import has_keys
from opfit.objects.dependents import work_digest
from opfit.objects.hooks import hook_events
from opfit.objects.identity import ObjectRef
from opfit.objects.resource import Body, Resource
from opfit.results.findings import Finding
from opfit.sources.chart_images import chart_metadata
from opfit.sources.download import shown_url
from opfit.sources.given_values import merged_values
from opfit.sources.load import as_source
from opfit.sources.options import Chart, Package
from opfit.sources.renderer import Renderer
from opfit.sources.user_values import secret_paths, user_values
from opfit.sources.values import plain_values


@dataclass(frozen=True)
class PreparedChart:
    """A chart of a release, as it was rendered."""

    source: Chart
    # With the adopted values under the user's own.
    record: InstalledChart
    own_values: dict[str, Any]


@dataclass(frozen=True)
class PreparedRelease:
    """A release that is read and fitted for one cluster."""

    release: Release
    loaded: Loaded
    fitted: Fitted
    charts: list[PreparedChart]
    view: ChartView
    reader: ClusterReader
    # The live objects that a chart asked for.
    looked_up: Set[ObjectRef]


def prepare(
    client: Client,
    release: Release,
    related: Sequence[Resource],
    *,
    is_upgrade: bool,
    values: dict[str, Any],
    regenerate: bool,
) -> PreparedRelease:
    """Reads and fits a release. `values` lie under those of every chart."""
    ref, sources = release_ref(client, release), list(map(as_source, release.sources))
    under = [plain_values("the values of the adopted Helm release", values)] if values else []
    sources = [
        replace(each, values=[*under, *each.values], is_upgrade=is_upgrade) if isinstance(each, Chart) else each
        for each in sources
    ]
    has_package = any(isinstance(each, Package) for each in sources)
    release = replace(
        release, sources=sources, namespace=ref.namespace, without_olm=release.without_olm or not has_package
    )

    def is_regenerated(live: Body) -> bool:
        return regenerate and has_keys(live) and ref in (ReleaseRef.owner_of(live), helm_release_of(live))

    view = ChartView(client, related, is_regenerated)
    # A pulled chart is only there while it is rendered.
    metadata: dict[str, Any] = {}

    def render(chart: Chart, name: str, namespace: str) -> str:
        metadata[chart.location] = chart_metadata(chart.location)
        return view.render(chart, name, namespace)

    loaded = loaded_for_cluster(client, release, Hooks.INSTALL_AND_DELETE, Renderer(render))
    charts = []
    for source, rendering in zip((each for each in sources if isinstance(each, Chart)), loaded.renderings, strict=True):
        local = replace(rendering.chart, values=rendering.chart.values[len(under) :])
        own, address = user_values(local), (_shown(source.name), _shown(source.repo))
        name, version = (str(lookup(metadata[local.location], key)) for key in ("name", "version"))
        record = InstalledChart(name, version, merged_values(values, own), *address, secret_paths(local))
        charts.append(PreparedChart(source, record, own))
    fitted, reader = fit_for_cluster(client, release, loaded.resources, related)
    looked_up = frozenset(view.looked_up if any(each.looks_up for each in loaded.renderings) else ())
    return PreparedRelease(release, loaded, fitted, charts, view, reader, looked_up)


def _shown(location: str) -> str:
    return shown_url(location) if "://" in location else location


def checked(
    client: Client, prepared: PreparedRelease, related: Sequence[Resource], *, creates_namespaces: bool
) -> list[Finding]:
    """The findings of `check --cluster`, those of the fitting among them."""
    facts = _with_related(prepared.reader.facts(prepared.fitted), related)
    report = check(
        prepared.fitted, dataclasses.replace(facts, creates_namespaces=creates_namespaces), finds_repeated_keys=False
    )
    return [*report.findings, *package_findings(client, prepared.fitted.resources)]


def decrypted_objects(prepared: PreparedRelease) -> set[str]:
    """The objects that were decrypted, or that a chart has put a decrypted value into, as `Kind/name`."""
    found = {each.label for each in prepared.loaded.resources if each.origin and each.origin.is_decrypted}
    if any(each.record.secret_paths for each in prepared.charts):
        found |= {each.label for each in secret_objects(prepared.release, prepared.loaded)}
    return found


def objects_of(client: Client, prepared: PreparedRelease, context: ReleaseContext) -> list[Desired]:
    """The fitted objects as they are sent, each with what a second render of its chart makes of it."""
    fitted, generated, resources = prepared.fitted, prepared.loaded.generated, prepared.loaded.resources
    seconds = list(map(generated.in_second, resources))
    again: dict[ObjectRef, Body] = {}
    if seconds != resources:
        refitted = prepared.release.fit(seconds, fitted.sites.context.related)
        pairs = zip(fitted.originals, refitted.originals, refitted.resources, strict=True)
        differing = [resource for first, second, resource in pairs if first is not second]
        again = {each.id: each.body for each in desired_objects(client, differing, refitted.sites.known, context)}
    originals = dict(zip(fitted.resources, fitted.originals, strict=True))
    scaled = {each.resource for each in fitted.components if each.settings(fitted.profile).of("replicas")}

    def completed(desired: Desired) -> Desired:
        original = originals[desired.resource]
        is_job = (original.group, original.kind) == ("batch", "Job") and not hook_events(original)
        return dataclasses.replace(
            desired,
            sets_replicas=desired.resource in scaled,
            second_render=again.get(desired.id),
            has_generated_name=generated.names(original),
            work=work_digest(without_generated(original.body, generated.in_second(original).body)) if is_job else "",
        )

    return list(map(completed, desired_objects(client, fitted.resources, fitted.sites.known, context)))


def changed_values(prepared: PreparedRelease, stored: Stored) -> ValueChange:
    """How the charts' values differ from those of the last install."""
    before, ref = stored.inventory, stored.release
    charts = [ChartValues(e.source, earlier_values(before, e.record), e.record.values) for e in prepared.charts]
    return value_change(charts, lambda chart: prepared.view.render(chart, ref.name, ref.namespace))


def _with_related(facts: Facts, related: Sequence[Resource]) -> Facts:
    crds = list(filter(is_crd, related))
    kinds = set(map(defined_kind, crds))

    def named(kind: str) -> dict[str, Body]:
        return {each.name: each.body for each in related if each.kind == kind}

    namespaces = {name: body["metadata"].get("labels") or {} for name, body in named("Namespace").items()}
    return dataclasses.replace(
        facts,
        crds=[*facts.crds, *crds],
        serves={key: served or (key[0].partition("/")[0], key[1]) in kinds for key, served in facts.serves.items()},
        namespaces=None if facts.namespaces is None else {**namespaces, **facts.namespaces},
        priority_classes=None
        if facts.priority_classes is None
        else {**named("PriorityClass"), **facts.priority_classes},
        missing_secrets=facts.missing_secrets - {(e.namespace, e.name) for e in related if e.kind == "Secret"},
    )
