"""A repository's releases, made ready to render: each chart fetched, and told what its cluster serves."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct
from msgspec.structs import replace

from opfit.actions.release import Release
from opfit.actions.repository.jobs import DeclaredRelease, load_deployed, results_of
from opfit.cache.charts import narrowed, traits_of
from opfit.cache.entries import forget_inputs
from opfit.cache.store import forget_unused
from opfit.checks.builtin import builtin
from opfit.objects.crds import CRD_KIND, api_versions_of, defined_kind, is_crd, is_custom
from opfit.objects.reader import read_crds, read_resources
from opfit.repository.charts import DOWNLOADS, FetchedChart, fetch_chart, index_digests, with_local_chart
from opfit.repository.model import Deployed, DeployedRelease
from opfit.repository.read import read_repository
from opfit.results.findings import Finding
from opfit.sources.charts import is_remote
from opfit.sources.load import as_source
from opfit.sources.options import Chart, Repository
from opfit.system.activity import activity
from opfit.system.errors import InputError


class OpenCluster(Struct, frozen=True):
    """The releases of one cluster that are ready to render."""

    releases: list[DeclaredRelease]
    # Those of reading the repository, with one for each release that is not among `releases`.
    findings: list[Finding]


def open_repository(given: Release, *, upstream: bool = False, from_dir: str | None = None) -> OpenCluster:
    """Opens the repository that is the one source of `given`. With `upstream`, as before `export` fitted it."""
    source = as_source(given.sources[0])
    if len(given.sources) > 1 or not isinstance(source, Repository):
        raise InputError("flux:PATH and argocd:PATH are whole clusters: give one of them, and no other SOURCE")
    if given.name or given.namespace or given.without_olm:
        raise InputError(f"--name, --namespace and --without-olm are for one release, and {source.name} has many")
    forget_inputs()
    with activity(f"reading {source.name}"):
        deployed = read_repository(source, upstream=upstream, mirror=given.profile.chart_mirror, from_dir=from_dir)
    return open_releases(deployed, given, source.kube_version, source.api_versions, from_dir=from_dir)


def open_releases(
    deployed: Deployed,
    given: Release,
    kube_version: str = "",
    api_versions: Sequence[str] = (),
    *,
    from_dir: str | None = None,
    raises: bool = False,
) -> OpenCluster:
    """The releases with the profile and the recipes of `given`. With `raises`, a missing chart stops them all."""
    forget_unused()
    with activity("fetching charts"):
        charts = _fetch_all(deployed.releases, given.profile.chart_mirror, from_dir)
    releases, findings = [], list(deployed.findings)
    for each in deployed.releases:
        try:
            if isinstance(fetched := charts.get(_download_of(each)), InputError):
                raise fetched
            local = with_local_chart(each, fetched) if each.chart else each
            if chart := local.chart:
                offered = (*chart.api_versions, *api_versions)
                chart = replace(chart, kube_version=kube_version or chart.kube_version, api_versions=offered)
                local = replace(local, chart=narrowed(chart))
            releases.append(DeclaredRelease(local, given.profile, given.recipes, each.chart, fetched))
        except InputError as error:
            if raises:
                raise
            findings.append(each.declaration.unopened(str(error), "see that your helm can get its chart"))
    return OpenCluster(_with_crds(_with_services(_with_served_apis(releases))), findings)


_Download = tuple[str, str, str, str]


def _download_of(release: DeployedRelease) -> _Download:
    chart = release.chart or Chart("")
    return chart.location, chart.repo, chart.version, release.tag_filter


def _fetch_all(
    releases: list[DeployedRelease], mirror: str, from_dir: str | None
) -> dict[_Download, FetchedChart | InputError]:
    """Each remote chart once, however many releases have it."""
    wanted = {_download_of(each): each for each in releases if each.chart and is_remote(each.chart)}
    indexes = {} if from_dir else index_digests(each.chart for each in wanted.values() if each.chart)

    def fetch(release: DeployedRelease) -> FetchedChart | InputError:
        assert release.chart
        try:
            return fetch_chart(
                release.chart,
                release.tag_filter,
                mirror=mirror,
                from_dir=from_dir,
                index_digest=indexes.get(release.chart.repo, ""),
            )
        except InputError as error:
            return error

    with ThreadPoolExecutor(DOWNLOADS) as pool:
        return dict(zip(wanted, pool.map(fetch, wanted.values()), strict=True))


def _with_served_apis(releases: list[DeclaredRelease]) -> list[DeclaredRelease]:
    """The releases with the APIs of their cluster: the built-in kinds, and every CRD of the repository."""
    traits = {each: traits_of(each.deployed.chart) for each in releases if each.deployed.chart}
    if not any(each.reads_api_versions for each in traits.values()):
        return releases
    served = {f"{version}/{kind}" for version, kinds in builtin().kinds.items() for kind in kinds}
    for each in releases:
        served.update(api_versions_of(read_crds(each.deployed.manifests, each.key)))
    asked = {api.partition("/")[0] for each in traits.values() for api in each.asks_for}
    bringers = [_offering(each, served) for each, own in traits.items() if not asked.isdisjoint(own.crd_groups)]
    for brought in results_of(_served_apis, bringers, list[str], "looking for CRDs").values.values():
        served.update(brought)
    return [_offering(each, served) for each in releases]


def _offering(release: DeclaredRelease, served: set[str]) -> DeclaredRelease:
    """The release with the APIs that its chart may ask about, so that any other CRD does not render it again."""
    chart = release.deployed.chart
    if not (chart and (traits := traits_of(chart)).reads_api_versions):
        return release
    likely = (
        each for each in served if "." not in each.partition("/")[0] or "/".join(each.split("/")[:2]) in traits.asks_for
    )
    chart = replace(chart, api_versions=(*chart.api_versions, *sorted(likely)))
    return release.with_changes(chart=chart)


def _served_apis(release: DeclaredRelease) -> tuple[list[str], bool]:
    return api_versions_of(load_deployed(release).resources), True


def _with_crds(releases: list[DeclaredRelease]) -> list[DeclaredRelease]:
    """The releases with the CRDs of their custom resources, which usually come with an operator's chart."""
    if not (releases and (releases[0].profile.sets_pods or releases[0].profile.images.moves_images)):
        return releases
    wanted = {each: _custom_kinds(each) for each in releases}
    groups = {kind.partition("/")[0] for kinds in wanted.values() for kind in kinds}
    bringers = [
        each
        for each in releases
        if (
            groups & traits_of(chart).crd_groups
            if (chart := each.deployed.chart)
            else CRD_KIND in each.deployed.manifests
        )
    ]
    found = results_of(_crds, bringers if groups else [], dict[str, str], "looking for CRDs").values
    crds = {kind: text for own in found.values() for kind, text in own.items()}
    return [replace(each, crds=[crds[kind] for kind in wanted[each] if kind in crds]) for each in releases]


def _custom_kinds(release: DeclaredRelease) -> list[str]:
    custom = filter(is_custom, read_resources(release.deployed.manifests))
    return sorted({f"{each.group}/{each.kind}" for each in custom if not release.is_followed(each)})


def _crds(release: DeclaredRelease) -> tuple[dict[str, str], bool]:
    """The YAML of each CRD, by its group and kind."""
    crds = filter(is_crd, load_deployed(release).resources)
    return {"/".join(defined_kind(each)): each.origin.document.text for each in crds if each.origin}, True


def _with_services(releases: list[DeclaredRelease]) -> list[DeclaredRelease]:
    """The releases with each other's Services, which they have to call past a proxy."""
    if not (releases and releases[0].profile.sets("proxy")):
        return releases
    found = results_of(_services, releases, list[tuple[str, str]], "looking for Services").values
    services = sorted({service for own in found.values() for service in own})
    return [replace(each, profile=each.profile.with_services(services, each.deployed.namespace)) for each in releases]


def _services(release: DeclaredRelease) -> tuple[list[tuple[str, str]], bool]:
    resources = load_deployed(release).resources
    return [(each.name, each.namespace) for each in resources if (each.group, each.kind) == ("", "Service")], True
