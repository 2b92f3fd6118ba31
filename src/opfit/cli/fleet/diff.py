import sys
from typing import Any

import click

from opfit.actions.install import InstallOptions
from opfit.cli import releases
from opfit.cli.fleet import fleet_options, from_dir_option, kubeconfig_option, prune_option, report
from opfit.cli.help import example
from opfit.cli.options import strict_option
from opfit.cli.output import emit, say
from opfit.fleet.fleet import Fleet, Selection
from opfit.fleet.install import diff_fleet
from opfit.fleet.plan import plan_fleet
from opfit.results.findings import listing


@click.command("diff", epilog=example("opfit fleet diff --in prod"))
@fleet_options
@prune_option
@releases.plan_options
@releases.delete_data_option
@kubeconfig_option
@from_dir_option
@strict_option
def command(fleet: Fleet, selection: Selection, prune: bool, kubeconfig: str, from_dir: str, **flags: Any) -> None:
    """Show what `fleet install` would change. The status is 0 for nothing, 1 for differences and 2 for a failure."""
    options = InstallOptions(create_namespace=True, **flags)
    with releases.failing_as_diff():
        plan = plan_fleet(
            fleet, options, selection, prune=prune, kubeconfig=kubeconfig, from_dir=from_dir, previews_adoption=True
        )
        report(plan.findings, status=releases.DIFF_FAILURE)
        text = "".join(f"# {key}\n{own}" for key, own in diff_fleet(plan))
    emit(releases.coloured_diff(text))
    adopted = [member.key for each in plan.clusters for member, own in each.releases.items() if own.options.adopt]
    if adopted and not options.adopt:
        say(f"Helm has {listing(adopted, 6)}, so this shows what `opfit fleet install --adopt` does")
    sys.exit(1 if text else 0)
