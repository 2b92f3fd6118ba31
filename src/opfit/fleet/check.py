"""`fleet check`: each cluster as a whole, offline."""

from dataclasses import dataclass

from opfit.actions.render import render
from opfit.checks.engine import Report, check_together
from opfit.checks.facts import Facts
from opfit.checks.nodes_file import read_nodes
from opfit.fleet.charts import CachingRenderer
from opfit.fleet.fleet import EVERYTHING, Cluster, Fleet, FleetFinding, Member, Selection
from opfit.fleet.prepare import prepared
from opfit.fleet.together import Summary, fleet_findings, summary_of
from opfit.fleet.workers import run_all
from opfit.results.findings import has_errors


@dataclass(frozen=True)
class FleetReport:
    findings: list[FleetFinding]
    # The placements and the count of objects of each selected release.
    reports: dict[Member, Report]

    @property
    def ok(self) -> bool:
        return not has_errors(each.finding for each in self.findings)


def check_fleet(fleet: Fleet, selection: Selection = EVERYTHING, *, from_dir: str | None = None) -> FleetReport:
    """The releases that are not selected still take their ports and their room on the nodes."""
    clusters = prepared(fleet, selection, from_dir).clusters
    reports: dict[Member, Report] = {}
    summaries: dict[Member, Summary] = {}
    for cluster, results in zip(clusters, run_all(_check_cluster, [(each,) for each in clusters]), strict=True):
        for member, (report, summary) in zip(cluster.members, results, strict=True):
            summaries[member] = summary
            if selection.covers(member.cluster, member.name):
                reports[member] = report
    return FleetReport(selection.findings(fleet_findings(fleet, summaries)), reports)


def _check_cluster(cluster: Cluster) -> list[tuple[Report, Summary]]:
    fits = {member.name: render(member.release, renderer=CachingRenderer()) for member in cluster.members}
    reports = check_together(fits, read_nodes(cluster.nodes) if cluster.nodes else Facts())
    return [(reports[name], summary_of(fitted, reports[name].findings)) for name, fitted in fits.items()]
