import os
import signal
import sys
from collections import Counter
from typing import Any

import click

from opfit.actions.install import InstallOptions
from opfit.cli import releases
from opfit.cli.fleet import fleet_options, from_dir_option, kubeconfig_option, prune_option, report
from opfit.cli.help import example
from opfit.cli.options import output_option, strict_option
from opfit.cli.output import emit_json, printable, say
from opfit.cli.progress import TerminalProgress, action_counts
from opfit.cli.terminal import STDERR, Style, is_terminal, styled
from opfit.fleet.fleet import Fleet, Selection
from opfit.fleet.install import ReleaseResult, Status, install_fleet
from opfit.fleet.plan import plan_fleet

_COLOURS: dict[Status, Style] = {
    Status.INSTALLED: "green",
    Status.PRUNED: "green",
    Status.FAILED: "red",
    Status.SKIPPED: "yellow",
}


@click.command("install", epilog=example("opfit fleet install --in prod"))
@fleet_options
@click.option("--all", "everywhere", is_flag=True, help="Install on every cluster.")
@prune_option
@click.option("--create-namespace/--no-create-namespace", default=True, help="Missing ones are created by default.")
@releases.install_options
@kubeconfig_option
@from_dir_option
@output_option("text", "json")
@strict_option
def command(
    fleet: Fleet,
    selection: Selection,
    everywhere: bool,
    prune: bool,
    yes: bool,
    kubeconfig: str | None,
    from_dir: str | None,
    output: str,
    **flags: Any,
) -> None:
    """Check every release, and then install them in the order of `needs`, in parallel where they are free."""
    options = InstallOptions(**flags)
    if len(fleet.clusters) > 1 and not (selection.clusters or everywhere or options.dry_run):
        raise click.UsageError("this fleet has several clusters: say which with --in CLUSTER, or give --all")
    plan = plan_fleet(fleet, options, selection, prune=prune, kubeconfig=kubeconfig, from_dir=from_dir)
    report(plan.findings)
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, _stop)
    results = install_fleet(plan, options, lambda key: TerminalProgress(yes=yes, prefix=key))
    for result in results:
        say(_line(result, options.dry_run))
    is_unfinished = any(each.status in (Status.FAILED, Status.SKIPPED) for each in results)
    if len(results) > 1 and is_terminal(STDERR):
        counts = ", ".join(f"{count} {status}" for status, count in Counter(each.status for each in results).items())
        say(f"{counts}; mend the failures, and run this again to finish" if is_unfinished else counts)
    if output == "json":
        emit_json({"releases": list(map(_row, results))})
    sys.exit(1 if is_unfinished else 0)


def _stop(number: int, _: object) -> None:
    """Ends the process at once, since a thread cannot be interrupted. The next install takes over from any point."""
    os.write(sys.stderr.fileno(), b"interrupted: run the same command again to finish\n")
    os._exit(128 + number)


def _line(result: ReleaseResult, is_dry_run: bool) -> str:
    detail = printable(result.reason) or action_counts(result.objects)
    status = styled(f"{result.status} (dry run)" if is_dry_run else result.status, _COLOURS[result.status])
    return f"{result.cluster}/{result.name} {status}: {detail}".replace("\n", "\n  ")


def _row(result: ReleaseResult) -> dict[str, Any]:
    objects = releases.object_rows(result.objects)
    release = {"cluster": result.cluster, "name": result.name, "namespace": result.release.namespace}
    return release | {"status": result.status, "reason": result.reason or None, "objects": objects}
