import dataclasses
import signal
import time

import click

from opfit.actions.in_cluster import release_ref
from opfit.actions.release import Release
from opfit.checks.engine import check
from opfit.cli import releases
from opfit.cli.cluster_options import ClusterChoice, cluster_options
from opfit.cli.options import output_option, release_options, strict_option
from opfit.cli.output import emit_json, report, say
from opfit.cli.progress import Progress
from opfit.cluster.release.desired import desired_objects
from opfit.cluster.release.install import InstallOptions, install, missing_namespaces
from opfit.cluster.release.lock import wait_until_free
from opfit.cluster.release.operation import Operation
from opfit.cluster.release.plan import Plan, make_plan, server_dry_run
from opfit.results.findings import listing
from opfit.system.errors import OperationError


@click.command("install")
@release_options
@click.option("--create-namespace", is_flag=True, help="Create the namespaces that are missing.")
@click.option("--wait/--no-wait", default=True, help="Wait until the pods are ready, which is the default.")
@releases.timeout_option
@click.option("--dry-run", is_flag=True, help="Say what would be done, and write nothing.")
@click.option("--skip-checks", is_flag=True, help="Do not run `check --cluster` first.")
@releases.adopt_option
@releases.delete_data_option
@releases.yes_option
@cluster_options
@output_option("text", "json")
@strict_option
def command(release: Release, cluster: ClusterChoice, timeout: int, output: str, **flags: bool) -> None:
    """Install an operator as the release --name, or change its settings or version by running this again.

    Each run takes all settings anew: what has left the profile or the source leaves the cluster.
    """
    releases.need_name(release.name)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    client, progress = cluster.connect(), Progress()
    ref = release_ref(client, release)
    client.transport.on_warning = progress.warn
    operation = Operation(client, progress, time.monotonic() + timeout)
    stored = wait_until_free(client, ref, operation.deadline, progress.note)
    prepared = releases.prepare(client, release, stored.inventory)
    fitted, findings = prepared.fitted, prepared.fitted.findings
    if not flags["skip_checks"]:
        facts = prepared.reader.facts(fitted)
        findings = check(fitted, dataclasses.replace(facts, creates_namespaces=flags["create_namespace"])).findings
    report([*findings, *prepared.findings], strict=flags["strict"])

    objects = desired_objects(client, fitted.resources, fitted.sites.known, ref)
    missing = missing_namespaces(client, ref, objects)
    if missing and not flags["create_namespace"]:
        raise OperationError(f"the namespace {listing(missing)} does not exist\nfix: add --create-namespace")
    options = InstallOptions(release.profile.as_document(release.name), missing, flags["wait"], flags["delete_data"])
    while True:
        plan = make_plan(client, stored, objects, adopt=flags["adopt"])
        asks = not (flags["yes"] or flags["dry_run"])
        releases.announce_removal(client, plan.leaving, delete_data=options.delete_data, asks=asks)
        if flags["dry_run"]:
            server_dry_run(client, plan)
            _pretend(plan, progress, options.delete_data)
            break
        if install(operation, plan, options):
            break
        stored = wait_until_free(client, ref, operation.deadline, progress.note)

    unchanged = [("unchanged", step.desired.id) for step in plan.steps if step.action == "unchanged"]
    say(f"release {ref}{' (dry run)' * flags['dry_run']}: {progress.summary(len(unchanged))}")
    if output == "json":
        rows = [
            {"object": f"{each.kind}/{each.name}", "namespace": each.namespace or None, "action": action}
            for action, each in sorted([*progress.results, *unchanged], key=lambda row: row[1])
        ]
        emit_json({"name": release.name, "namespace": ref.namespace, "objects": rows})


def _pretend(plan: Plan, progress: Progress, delete_data: bool) -> None:
    for step in (step for step in plan.steps if step.action != "unchanged"):
        progress.done(step.action, step.desired.id)
    for each in (each for each in plan.leaving if each.goes(delete_data)):
        progress.done("deleted", each.id)
