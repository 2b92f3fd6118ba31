import dataclasses
import functools
import itertools
import signal
import sys
import threading
from collections import Counter
from collections.abc import Sequence
from typing import Any

import click

from opfit.actions.mirror import MirrorOptions, MirrorResult, Progress, plan_mirror, run_mirror, to_mirror
from opfit.actions.release import Release
from opfit.cli.cluster_options import ClusterChoice, cluster_options
from opfit.cli.help import example
from opfit.cli.optional_sources import optional_sources
from opfit.cli.options import FILE, Command, duration, output_option, release_options, strict_option
from opfit.cli.output import emit, emit_json, finding_texts, report, say, table
from opfit.fitting import Fitted
from opfit.registry.charts import ChartCopy
from opfit.registry.transfers import ImageOutcome, Transfer, TransferStatus


def mirror_options(command: Command) -> Command:
    """Every flag of `mirror`, with `-o` and `--strict`. Gives the command `options: MirrorOptions` and `output`."""

    @click.option("--dry-run", is_flag=True, help="List each source and target, and copy nothing.")
    @click.option("--verify", is_flag=True, help="Copy nothing, and fail if the target lacks anything.")
    @click.option("--to-dir", type=FILE, metavar="DIR", help="Save everything in an OCI layout, for an air gap.")
    @click.option("--from-dir", type=FILE, metavar="DIR", help="Take everything from such a layout.")
    @click.option("--lock", type=FILE, metavar="FILE", help="Write the images' digests and users there, as a profile.")
    @click.option("--signatures", is_flag=True, help="Copy cosign's tags and OCI referrers too.")
    @click.option(
        "--platform", "platforms", multiple=True, metavar="OS/ARCH", help="Copy only these, which changes the digest."
    )
    @click.option("--insecure", is_flag=True, help="Allow plain HTTP and untrusted certificates.")
    @click.option("--jobs", type=click.IntRange(1, 64), default=8, metavar="N", help="Transfers at once. Default: 8.")
    @click.option(
        "--idle-timeout", default="1m", callback=duration, metavar="TIME", help="For a silent registry. Default: 1m."
    )
    @output_option("text", "json")
    @strict_option
    @functools.wraps(command)
    def with_options(*args: Any, **given: Any) -> Any:
        options = MirrorOptions(**{field.name: given.pop(field.name) for field in dataclasses.fields(MirrorOptions)})
        return command(*args, options=options, **given)

    return with_options


@optional_sources
@click.command("mirror", epilog=example("opfit mirror operator.yaml --mirror registry.example.com --lock lock.yaml"))
@release_options
@mirror_options
@click.option("--cluster", "asks_cluster", is_flag=True, help="Render charts for the cluster of the kubeconfig.")
@cluster_options
def command(release: Release, options: MirrorOptions, output: str, asks_cluster: bool, cluster: ClusterChoice) -> None:
    """Copy the images that `render` will ask for, and the charts, to where the profile points."""
    if (cluster.context or cluster.kubeconfig) and not asks_cluster:
        raise click.UsageError("--context and --kubeconfig need --cluster")
    with to_mirror(release, options, cluster.connect() if asks_cluster else None) as (fits, charts):
        mirror_and_print(fits, options, output, charts)


def mirror_and_print(
    fits: Sequence[Fitted], options: MirrorOptions, output: str, charts: Sequence[ChartCopy] = ()
) -> MirrorResult:
    """Runs the mirror and prints its progress and result. Ends the command with status 1 unless it succeeds."""
    plan = plan_mirror(fits, options, charts)
    report(plan.findings)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    result = run_mirror(plan, options, _progress(len(plan.transfers)))
    if not options.dry_run:
        _summarize(result)
    if output == "json":
        rows = map(_row, plan.transfers) if options.dry_run else map(_outcome_row, result.outcomes)
        listed: dict[str, list[Any]] = {"images": [], "charts": []}
        # After an error in the plan, there are no outcomes.
        for transfer, row in zip(plan.transfers, rows, strict=False):
            listed["charts" if transfer.is_chart else "images"].append(row)
        emit_json(listed | {"findings": [each.as_json() for each in (*plan.findings, *result.findings)]})
    elif options.dry_run:
        pairs = ((each.source, each.target if each.is_copied else "(stays)") for each in plan.transfers)
        emit(table(("SOURCE", "TARGET"), pairs))
    if not result.succeeded:
        sys.exit(1)
    return result


def _row(transfer: Transfer) -> dict[str, Any]:
    return {"source": str(transfer.source), "target": str(transfer.target), "route": transfer.route}


def _outcome_row(outcome: ImageOutcome) -> dict[str, Any]:
    failure = outcome.failure and {"cause": outcome.failure.cause, "message": outcome.failure.detail}
    return _row(outcome.transfer) | {
        "status": outcome.status,
        "digest": outcome.digest or None,
        "movedTo": outcome.moved_to or None,
        "subsetOf": outcome.whole_digest or None,
        "signatures": outcome.signatures,
        "failure": failure,
    }


def _progress(total: int) -> Progress:
    lock, numbers = threading.Lock(), itertools.count(1)

    def print_line(outcome: ImageOutcome) -> None:
        transfer = outcome.transfer
        target = f" -> {transfer.target}" if transfer.is_copied and outcome.status is not TransferStatus.SAVED else ""
        with lock:
            say(f"[{next(numbers)}/{total}] {outcome.status:8} {transfer.source}{target}")

    return print_line


def _summarize(result: MirrorResult) -> None:
    for text in finding_texts(result.findings):
        say(text)
    for outcome in result.outcomes:
        source = outcome.transfer.source
        former = result.former_pins.get(source.normal, outcome.digest)
        if outcome.digest and former != outcome.digest:
            say(f"the tag {source} has moved from {former} to {outcome.digest} since the last lock")
    for outcome in result.outcomes:
        if failure := outcome.failure:
            say(f"error: {outcome.transfer.source}: {failure.cause.replace('-', ' ')}: {failure.detail}")
            if failure.fix:
                say(f"  fix: {failure.fix}")
    counts = Counter(outcome.status for outcome in result.outcomes)
    say(", ".join(f"{counts[status]} {status}" for status in TransferStatus if counts[status]) or "no images")
