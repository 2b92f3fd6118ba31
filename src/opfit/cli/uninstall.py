import contextlib
import time

import click

from opfit.cli import releases
from opfit.cli.cluster_options import ClusterChoice, cluster_options
from opfit.cli.options import dns_label, namespace_option
from opfit.cli.output import say
from opfit.cli.progress import Progress
from opfit.cluster.client import Client
from opfit.cluster.errors import ApiError
from opfit.cluster.release.inventory import ReleaseRef, list_inventories
from opfit.cluster.release.lock import wait_until_free
from opfit.cluster.release.operation import Operation
from opfit.cluster.release.removal import find_leaving
from opfit.cluster.release.uninstall import others_objects, uninstall
from opfit.system.errors import OperationError


@click.command("uninstall")
@click.argument("name", metavar="RELEASE", callback=dns_label(53))
@namespace_option("The release's namespace. Default: the context's.")
@releases.delete_data_option
@releases.yes_option
@click.option("--dry-run", is_flag=True, help="Say what would go, and delete nothing.")
@releases.timeout_option
@cluster_options
def command(
    name: str, namespace: str, delete_data: bool, yes: bool, dry_run: bool, timeout: int, cluster: ClusterChoice
) -> None:
    """Remove a release. Its CRDs, namespaces, volume claims and custom resources stay, unless you ask."""
    client, progress = cluster.connect(), Progress()
    release = ReleaseRef(name, namespace or client.namespace)
    operation = Operation(client, progress, time.monotonic() + timeout)
    while True:
        stored = wait_until_free(client, release, operation.deadline, progress.note)
        if not stored.version:
            raise OperationError(
                f"there is no release {name} in the namespace {release.namespace}{_elsewhere(client, name)}"
            )
        if stored.inventory.status == "uninstalled" and not delete_data:
            raise OperationError(f"the release {release} is uninstalled already; --delete-data removes what was kept")
        needed = others_objects(client, release) if delete_data else []
        leaving = find_leaving(client, release, [item.id for item in stored.inventory.items], needed)
        releases.announce_removal(client, leaving, delete_data=delete_data, asks=not (yes or dry_run))
        if dry_run:
            for each in (each for each in leaving if each.goes(delete_data)):
                progress.done("deleted", each.id)
        if dry_run or uninstall(operation, stored, leaving, delete_data=delete_data):
            break
    say(f"release {release}{' (dry run)' * dry_run}: {progress.summary()}")


def _elsewhere(client: Client, name: str) -> str:
    with contextlib.suppress(ApiError):
        return "".join(
            f"\nfix: -n {each.release.namespace}" for each in list_inventories(client, "") if each.release.name == name
        )
    return ""
