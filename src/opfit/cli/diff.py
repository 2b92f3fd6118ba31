import sys

import click

from opfit.actions.in_cluster import release_ref
from opfit.actions.release import Release
from opfit.cli import releases
from opfit.cli.cluster_options import ClusterChoice, cluster_options
from opfit.cli.options import release_options, strict_option
from opfit.cli.output import emit, printable, report
from opfit.cluster.release.desired import desired_objects
from opfit.cluster.release.difference import plan_diff
from opfit.cluster.release.inventory import read_inventory
from opfit.cluster.release.plan import make_plan
from opfit.system.errors import OpfitError

_FAILURE = 2


@click.command("diff")
@release_options
@releases.adopt_option
@releases.delete_data_option
@cluster_options
@strict_option
def command(release: Release, cluster: ClusterChoice, adopt: bool, delete_data: bool, strict: bool) -> None:
    """Show what `install` would change. The status is 0 for nothing, 1 for differences and 2 for a failure."""
    releases.need_name(release.name)
    try:
        client = cluster.connect()
        ref = release_ref(client, release)
        stored = read_inventory(client, ref)
        prepared = releases.prepare(client, release, stored.inventory)
        report([*prepared.fitted.findings, *prepared.findings], strict=strict, status=_FAILURE)
        objects = desired_objects(client, prepared.fitted.resources, prepared.fitted.sites.known, ref)
        text = "".join(plan_diff(client, make_plan(client, stored, objects, adopt=adopt), delete_data))
    except OpfitError as error:
        error.status = _FAILURE
        raise
    emit(printable(text))
    sys.exit(1 if text else 0)
