"""What `install`, `diff` and `uninstall` share."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass

import click
from msgspec.structs import replace

from opfit.actions.in_cluster import fit_for_cluster, load_for_cluster
from opfit.actions.release import Release
from opfit.cli.options import duration
from opfit.cli.output import say
from opfit.cluster.client import Client
from opfit.cluster.facts import ClusterReader
from opfit.cluster.release.hooks import hooks_not_run, is_installed
from opfit.cluster.release.inventory import Inventory
from opfit.cluster.release.removal import PruneCandidate, data_at_stake
from opfit.fitting.engine import Fitted
from opfit.objects.resource import Resource
from opfit.results.codes import Code
from opfit.results.findings import Finding, warning
from opfit.sources.load import as_source
from opfit.sources.options import Chart, Package

timeout_option = click.option(
    "--timeout", default="5m", metavar="TIME", callback=duration, help="How long to wait. Default: 5m."
)
adopt_option = click.option("--adopt", is_flag=True, help="Take over objects that kubectl or Helm installed.")
delete_data_option = click.option(
    "--delete-data", is_flag=True, help="Also delete CRDs, namespaces, volume claims and custom resources."
)
yes_option = click.option("--yes", is_flag=True, help="On a terminal, do not ask before deleting data.")


@dataclass(frozen=True)
class Prepared:
    """`findings` are about installing in particular."""

    fitted: Fitted
    reader: ClusterReader
    findings: list[Finding]


def need_name(name: str) -> None:
    if not name:
        raise click.UsageError("Missing option '--name': the release's name.")


def prepare(client: Client, release: Release, inventory: Inventory) -> Prepared:
    sources = list(map(as_source, release.sources))
    is_upgrade = inventory.status != "uninstalled" and inventory.revision > 0
    if not any(isinstance(source, Package) for source in sources):
        release = replace(release, without_olm=True)
    resources = load_for_cluster(client, release, is_upgrade=is_upgrade)
    findings = list(hooks_not_run(resources))
    if charts := [source for source in sources if isinstance(source, Chart)]:
        again = load_for_cluster(client, replace(release, sources=charts), is_upgrade=is_upgrade)
        findings += _unstable(resources, again)
    return Prepared(*fit_for_cluster(client, release, list(filter(is_installed, resources))), findings)


def _unstable(first: list[Resource], second: list[Resource]) -> Iterator[Finding]:
    bodies = {(each.label, each.namespace): each.outline for each in first}
    for each in second:
        if bodies.get((each.label, each.namespace)) != each.outline and is_installed(each):
            message = f"the chart renders {each.label} differently each time, so every install changes it"
            yield warning(
                Code.CHART_UNSTABLE, each, message, "set the generated value, such as a certificate, with --values"
            )


def announce_removal(client: Client, leaving: list[PruneCandidate], *, delete_data: bool, asks: bool) -> None:
    """Before anything is written."""
    for each in leaving:
        if not each.goes(delete_data):
            say(f"{'kept':10} {each.id}: {'others need it' if each.is_needed else 'it goes only with --delete-data'}")
    if at_stake := list(data_at_stake(client, [each for each in leaving if each.goes(delete_data)])):
        say("\n  ".join(["--delete-data deletes:", *at_stake]))
        if asks and sys.stdin.isatty() and sys.stderr.isatty():
            click.confirm("Delete them?", abort=True, err=True)
