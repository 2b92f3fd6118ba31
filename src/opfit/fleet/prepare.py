"""What every offline verb of a fleet starts with: locked sources, and charts that see the fleet's own CRDs."""

from collections.abc import Callable, Iterable
from functools import partial

from msgspec.structs import replace

from opfit.fleet.cache import digest_of, recall, remember
from opfit.fleet.charts import Traits, narrowed, render_into_cache, served_key, traits_of, with_api_versions
from opfit.fleet.fingerprints import forget_fingerprints, program_fingerprint, source_fingerprint
from opfit.fleet.fleet import Cluster, Fleet, Member, Selection, errors_about
from opfit.fleet.remotes import resolved
from opfit.fleet.workers import run_all
from opfit.objects.crds import api_versions_of
from opfit.sources.load import load_sources
from opfit.sources.options import Chart, Manifests


def prepared(fleet: Fleet, selection: Selection, from_dir: str | None = None) -> Fleet:
    """The selected clusters with all of their releases, since each may depend on the others' CRDs."""
    fleet.selected(selection)
    return rendered_charts(resolved(fleet.selected(Selection(selection.clusters)), from_dir))


def rendered_charts(fleet: Fleet) -> Fleet:
    """Takes a fleet whose sources are all local. Afterwards, each of its charts is rendered in the cache."""
    forget_fingerprints()
    fleet = replace(
        fleet,
        clusters=[
            replace(each, members=[member.with_charts(narrowed) for member in each.members]) for each in fleet.clusters
        ],
    )
    charts = {traits_of(chart) for member in fleet.members for chart in _charts(member)}
    waiting = {each for each in charts if _can_wait(each, charts - {each})}
    served = _render(fleet.members, lambda chart: traits_of(chart) not in waiting)
    while True:
        told = replace(fleet, clusters=[_with_own_apis(cluster, served) for cluster in fleet.clusters])
        brought = _render(told.members, lambda _: True)
        known = {old: served[old] | brought[new] for old, new in zip(fleet.members, told.members, strict=True)}
        if known == served:
            return told
        served = known


def _can_wait(chart: Traits, others: set[Traits]) -> bool:
    """Until its questions about APIs have answers, if it seems to bring none that the others ask about."""
    asked = (api.partition("/")[0] for other in others for api in other.asks_for)
    return bool(chart.asks_for) and chart.crd_groups.isdisjoint(asked)


def _with_own_apis(cluster: Cluster, of_charts: dict[Member, set[str]]) -> Cluster:
    """A release sees the CRDs of the others. As in a first `helm install`, it does not see its own."""
    if not any(traits_of(chart).asks_for for member in cluster.members for chart in _charts(member)):
        return cluster
    served = {member: [*of_charts[member], *_served_by_manifests(member)] for member in cluster.members}
    members = []
    for member in cluster.members:
        apis = {api for other, own in served.items() if other is not member for api in own}
        members.append(member.with_charts(partial(with_api_versions, served=apis)))
    return replace(cluster, members=members)


def size_of(member: Member) -> int:
    return sum(traits_of(chart).size for chart in _charts(member))


def _charts(member: Member) -> list[Chart]:
    return [source for source in member.release.sources if isinstance(source, Chart)]


def _render(members: Iterable[Member], is_wanted: Callable[[Chart], bool]) -> dict[Member, set[str]]:
    """Gives the API versions that each release's charts bring."""
    keys: dict[Member, list[str]] = {}
    jobs: dict[str, tuple[str, Chart, str, str]] = {}
    for member in members:
        own = [(chart, member.name, member.release.namespace) for chart in _charts(member) if is_wanted(chart)]
        keys[member] = [served_key(*job) for job in own]
        for key, job in zip(keys[member], own, strict=True):
            jobs.setdefault(key, (member.key, *job))
    served = {key: known for key in jobs if (known := recall(key, list[str])) is not None}
    missing = [key for key in jobs if key not in served]
    sizes = [traits_of(jobs[key][1]).size for key in missing]
    served.update(zip(missing, run_all(_render_chart, [jobs[key] for key in missing], sizes), strict=True))
    return {member: {api for key in own for api in served[key]} for member, own in keys.items()}


def _render_chart(member: str, chart: Chart, name: str, namespace: str) -> list[str]:
    with errors_about(member):
        return render_into_cache(chart, name, namespace)


def _served_by_manifests(member: Member) -> list[str]:
    served: list[str] = []
    for source in member.release.sources:
        if isinstance(source, Manifests):
            fingerprint = source_fingerprint(source)
            key = digest_of("served", program_fingerprint(), fingerprint)
            own = recall(key, list[str]) if fingerprint else None
            if own is None:
                remember(key, own := api_versions_of(load_sources([source])))
            served += own
    return served
