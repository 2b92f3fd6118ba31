import signal
import sys
import threading
from collections.abc import Callable
from typing import Any

import click

from opfit.actions.release import Release
from opfit.actions.render import render
from opfit.cli.options import FILE, output_option, release_options, strict_option
from opfit.cli.output import emit, emit_json, report, say, table
from opfit.registry.crane import Crane
from opfit.registry.lock import pins_of, read_lock, write_lock
from opfit.registry.runs import Run
from opfit.registry.transfers import Outcome, Status, Transfer, transfers_of
from opfit.results.codes import Code

_ABOUT_IMAGES = ("image-", "override-", "recipe-", Code.OLM_CANNOT_CARRY)


@click.command("mirror")
@release_options
@click.option("--dry-run", is_flag=True, help="List each source and target, and copy nothing.")
@click.option("--verify", is_flag=True, help="Copy nothing, and fail if the target lacks anything.")
@click.option("--to-dir", type=FILE, metavar="DIR", help="Save the images in an OCI layout, for an air gap.")
@click.option("--from-dir", type=FILE, metavar="DIR", help="Take the images from such a layout.")
@click.option("--lock", type=FILE, metavar="FILE", help="Write the images' digests there, as a profile.")
@click.option("--insecure", is_flag=True, help="Allow plain HTTP and untrusted certificates.")
@click.option("--jobs", type=click.IntRange(1, 64), default=8, metavar="N", help="Transfers at once. Default: 8.")
@output_option("text", "json")
@strict_option
def command(
    release: Release,
    to_dir: str | None,
    from_dir: str | None,
    lock: str | None,
    jobs: int,
    output: str,
    **flags: bool,
) -> None:
    """Copy an operator's images to where the profile points: exactly those that `render` will ask for."""
    if (
        (to_dir and (from_dir or flags["verify"]))
        or (flags["dry_run"] and (flags["verify"] or lock))
        or (flags["verify"] and lock)
    ):
        raise click.UsageError(
            "--to-dir excludes --from-dir and --verify; --dry-run, --verify and --lock exclude each other"
        )
    if not (
        release.profile.images.mirrors
        or release.profile.images.overrides
        or to_dir
        or flags["dry_run"]
        or (lock and not from_dir)
    ):
        raise click.UsageError("there is nowhere to copy to: give --mirror, --image or a profile that has them")
    fitted = render(release, complete=True)
    transfers, findings = transfers_of(fitted.images)
    report(
        [
            *(each for each in fitted.findings if each.severity == "error" or each.code.startswith(_ABOUT_IMAGES)),
            *findings,
        ],
        strict=flags["strict"],
    )
    if flags["dry_run"]:
        _list(transfers, output)
        return
    former = read_lock(lock) if lock else {}
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Crane(jobs, flags["insecure"]) as crane:
        run = Run(transfers, crane, _progress(len(transfers)), locking=bool(lock))
        outcomes = (
            run.verify(from_dir)
            if flags["verify"]
            else run.save(to_dir)
            if to_dir
            else run.push(from_dir)
            if from_dir
            else run.copy()
        )
    has_failed = _summarize(outcomes, former)
    if lock and not has_failed:
        write_lock(lock, former | pins_of(outcomes))
    if output == "json":
        emit_json({"images": list(map(_outcome_row, outcomes))})
    sys.exit(int(has_failed or (flags["strict"] and any(each.moved_to for each in outcomes))))


def _row(transfer: Transfer) -> dict[str, Any]:
    return {"source": str(transfer.source), "target": str(transfer.target), "route": transfer.route}


def _outcome_row(outcome: Outcome) -> dict[str, Any]:
    failure = outcome.failure and {"cause": outcome.failure.cause, "message": outcome.failure.detail}
    return _row(outcome.transfer) | {
        "status": outcome.status,
        "digest": outcome.digest or None,
        "movedTo": outcome.moved_to or None,
        "failure": failure,
    }


def _list(transfers: list[Transfer], output: str) -> None:
    if output == "json":
        emit_json({"images": list(map(_row, transfers))})
    else:
        emit(
            table(
                ("SOURCE", "TARGET"),
                ((each.source, each.target if each.is_copied else "(stays)") for each in transfers),
            )
        )


def _progress(total: int) -> Callable[[Outcome], None]:
    lock, numbers = threading.Lock(), iter(range(1, total + 1))

    def tell(outcome: Outcome) -> None:
        transfer = outcome.transfer
        target = f" -> {transfer.target}" if transfer.is_copied and outcome.status is not Status.SAVED else ""
        with lock:
            say(f"[{next(numbers)}/{total}] {outcome.status:8} {transfer.source}{target}")

    return tell


def _summarize(outcomes: list[Outcome], former: dict[str, str]) -> bool:
    for each in outcomes:
        source = each.transfer.source
        if each.moved_to:
            say(f"warning: the tag {source} has moved to {each.moved_to}; it stays pinned to {each.transfer.pin}")
        elif each.digest and former.get(source.normal, each.digest) != each.digest:
            say(
                f"warning: the tag {source} has moved from {former[source.normal]} to {each.digest} since the last lock"
            )
        if each.foreign:
            say(f"warning: {each.transfer.target} holds another image than {source}, and is left as it is")
    failed = [(each.transfer.source, each.failure) for each in outcomes if each.failure]
    for source, failure in failed:
        say(
            f"error: {source}: {failure.cause.replace('not-', 'not ')}: {failure.detail}"
            + f"\n  fix: {failure.fix}" * bool(failure.fix)
        )
    say(
        ", ".join(
            f"{count} {status}" for status in Status if (count := sum(each.status is status for each in outcomes))
        )
        or "no images"
    )
    return bool(failed)
