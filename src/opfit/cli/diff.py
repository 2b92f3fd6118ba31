import sys
from typing import Any

import click

from opfit.actions.diff import diff
from opfit.actions.install import InstallOptions
from opfit.actions.release import Release
from opfit.cli import releases
from opfit.cli.cluster_options import ClusterChoice, cluster_options
from opfit.cli.help import example
from opfit.cli.options import release_options, strict_option
from opfit.cli.output import emit, report
from opfit.cli.progress import TerminalProgress


@click.command("diff", epilog=example("opfit diff ./chart --name db -n db --values db.yaml -p cluster.yaml"))
@release_options
@releases.plan_options
@releases.delete_data_option
@cluster_options
@strict_option
def command(release: Release, cluster: ClusterChoice, **flags: Any) -> None:
    """Show what `install` would change. The status is 0 for nothing, 1 for differences and 2 for a failure."""
    releases.need_name(release.name)
    with releases.failing_as_diff():
        difference = diff(cluster.connect(), release, InstallOptions(skip_checks=True, create_namespace=True, **flags))
    report(difference.findings, status=releases.DIFF_FAILURE)
    for remark in difference.remarks:
        TerminalProgress().line(*remark)
    emit(releases.coloured_diff(difference.text))
    sys.exit(1 if difference.text else 0)
