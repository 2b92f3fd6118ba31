"""`fleet status`: how each release is doing on each cluster. Nothing is rendered."""

from dataclasses import dataclass, field
from functools import partial

from opfit.cluster import parallel
from opfit.cluster.client import Client
from opfit.cluster.release.health import release_health
from opfit.cluster.release.helm_record import read_helm_record
from opfit.cluster.release.inventory import ReleaseRef, Stored
from opfit.data.paths import lookup
from opfit.fleet.fleet import EVERYTHING, Cluster, Fleet, Member, Selection, errors_about
from opfit.fleet.installed import connect_to, inputs_digest, installed_on, ref_of
from opfit.fleet.remotes import resolved
from opfit.sources.chart_images import chart_metadata
from opfit.system.activity import activity
from opfit.system.errors import OpfitError


@dataclass(frozen=True)
class ReleaseStatus:
    """One release on one cluster. A version is empty where there is no chart, or it is unknown."""

    cluster: str
    # Its name in the fleet.
    name: str
    release: ReleaseRef
    wanted: str = ""
    installed: str = ""
    # ready, unready, incomplete, absent, failed, pending or unknown.
    health: str = "unknown"
    # In what the cluster differs from the fleet: version, files, objects, helm or orphaned.
    drift: list[str] = field(default_factory=list)
    # One sentence for each thing that is wrong.
    problems: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return self.health == "ready" and not self.drift


def fleet_status(
    fleet: Fleet, selection: Selection = EVERYTHING, *, kubeconfig: str | None = None, from_dir: str | None = None
) -> list[ReleaseStatus]:
    """A status for each selected release. A cluster that does not answer leaves the others unaffected."""
    clusters = resolved(fleet.selected(selection), from_dir).clusters
    clients = {cluster: connect_to(cluster, kubeconfig) for cluster in clusters}
    with activity("reading the releases"):
        found = parallel.each(lambda cluster: _of_cluster(fleet, cluster, clients[cluster]), clusters)
    return [each for own in found for each in own if selection.covers(each.cluster, each.name)]


def _of_cluster(fleet: Fleet, cluster: Cluster, client: Client) -> list[ReleaseStatus]:
    wanted = {member: (_wanted_version(member), inputs_digest(member.release)) for member in cluster.members}
    try:
        there = installed_on(fleet, cluster.name, client)
        found = parallel.each(lambda each: _of_member(each, *wanted[each], client, there.releases), cluster.members)
        return found + parallel.each(lambda each: _of_orphan(cluster, client, there.releases[each]), there.orphans)
    except OpfitError as error:
        return [
            ReleaseStatus(cluster.name, each.name, ref_of(each), wanted[each][0], problems=[str(error)])
            for each in wanted
        ]


def _of_member(
    member: Member, wanted: str, inputs: str, client: Client, releases: dict[ReleaseRef, Stored]
) -> ReleaseStatus:
    release = ref_of(member)
    status = partial(ReleaseStatus, member.cluster, member.name, release, wanted)
    if (stored := releases.get(release)) is None:
        if helm := read_helm_record(client, release):
            problem = "Helm has it; `opfit fleet install --adopt` takes it over"
            return status(helm.chart.version if helm.chart else "", "unknown", ["helm"], [problem])
        return status(health="absent")
    inventory, health = stored.inventory, release_health(client, stored)
    installed, drift, problems = _installed_version(stored), [], health.problems
    if inventory.charts is None:
        problems.append("an older opfit installed it, and recorded no version; `opfit fleet install` does")
        drift.append("files")
    elif installed != wanted:
        drift.append("version")
    elif inventory.fleet_inputs != inputs:
        problems.append(
            "it was not installed from the files as they are now; `opfit fleet diff` shows what that changes"
        )
        drift.append("files")
    if health.drifted or health.missing:
        drift.append("objects")
    state = health.state if inventory.status == "installed" else inventory.status
    return status(installed, state, drift, problems)


def _of_orphan(cluster: Cluster, client: Client, stored: Stored) -> ReleaseStatus:
    problem = "it has left the fleet; `opfit fleet install --prune` uninstalls it"
    release, version, state = stored.release, _installed_version(stored), release_health(client, stored).state
    return ReleaseStatus(cluster.name, release.name, release, "", version, state, ["orphaned"], [problem])


def _wanted_version(member: Member) -> str:
    with errors_about(member.key):
        return ",".join(str(lookup(chart_metadata(each.location), "version")) for each in member.charts)


def _installed_version(stored: Stored) -> str:
    return ",".join(each.version for each in stored.inventory.charts or ())
