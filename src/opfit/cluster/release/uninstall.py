"""Removing a release. Its inventory stays for as long as it has kept data, so that --delete-data can follow later."""

from dataclasses import dataclass

from msgspec.structs import replace

from opfit.cluster.client import Client
from opfit.cluster.release.desired import desired_objects
from opfit.cluster.release.executor import Executor, Operation, deleting
from opfit.cluster.release.helm_record import delete_retired_record
from opfit.cluster.release.hooks import running_hooks
from opfit.cluster.release.inventory import Stored, delete_inventory
from opfit.cluster.release.lock import ReleaseLock
from opfit.cluster.release.options import InstallOptions, ReleaseContext
from opfit.cluster.release.owners import detach
from opfit.cluster.release.plan import hooks_for
from opfit.cluster.release.planner import Planner
from opfit.cluster.release.removal import NAMESPACES, Removal, plan_removal
from opfit.cluster.release.steps import Step
from opfit.objects.catalog import Catalog
from opfit.objects.hooks import hook_events
from opfit.objects.resource import Resource
from opfit.results.codes import Code
from opfit.results.findings import Finding, listing, warning


@dataclass(frozen=True, kw_only=True)
class UninstallOptions:
    """The flags of `opfit uninstall`. `timeout` is in seconds."""

    delete_data: bool = False
    run_hooks: bool = False
    dry_run: bool = False
    timeout: float = 300


@dataclass(frozen=True)
class UninstallPlan:
    """What happens to each object of a release that is uninstalled."""

    stored: Stored
    options: UninstallOptions
    removal: Removal
    hooks: list[Step]
    findings: list[Finding]


def plan_uninstall(client: Client, stored: Stored, options: UninstallOptions) -> UninstallPlan:
    removal = plan_removal(client, stored, delete_data=options.delete_data)
    resources = list(map(Resource, stored.inventory.hooks))
    if resources and not options.run_hooks:
        message = f"the chart's delete hooks are not run: {listing(each.label for each in resources)}"
        finding = warning(Code.HOOK_NOT_RUN, resources[0], message, "`opfit uninstall --run-hooks` runs them")
        return UninstallPlan(stored, options, removal, [], [finding])
    objects = desired_objects(client, resources, Catalog([]), ReleaseContext(stored.release, InstallOptions()))
    lives = {each.id: client.get(each.kind, each.id.name, each.id.namespace) for each in objects}
    # An adopted Helm release may have left hooks of these names, which Helm would replace too.
    are_hooks = all(hook_events(Resource(live)) for live in lives.values() if live)
    planner = Planner(client, stored.inventory, ReleaseContext(stored.release, InstallOptions(adopt=are_hooks)))
    hooks = planner.steps(objects, lives)
    findings = [*planner.conflicts(), *(each for hook in hooks for each in hook.findings)]
    return UninstallPlan(stored, options, removal, hooks, findings)


def uninstall(executor: Executor, plan: UninstallPlan) -> bool:
    """Carries out a plan, or reports it in a dry run. False if it has become stale, and then nothing was written."""
    client, before, removal = executor.client, plan.stored.inventory, plan.removal
    operations = [
        Operation(lambda _: detach(client, removal.staying, [each.live for each in removal.going])),
        running_hooks(hooks_for(plan.hooks, "pre-delete"), "pre-delete"),
        deleting([each for each in removal.going if each.stage != NAMESPACES]),
        running_hooks(hooks_for(plan.hooks, "post-delete"), "post-delete"),
        deleting([each for each in removal.going if each.stage == NAMESPACES]),
    ]
    if plan.options.dry_run:
        executor.run(operations, dry_run=True)
        return True
    lock, revision = ReleaseLock(client, plan.stored), 0 if before.status == "uninstalled" else before.revision
    if not lock.take(replace(before, revision=revision, items=removal.pending_items(before.items))):
        return False
    with lock:
        executor.confirm = lock.confirm
        executor.run(operations)
        for release in before.adopted:
            delete_retired_record(client, release)
        # The values may hold the only copy of the password for a volume that stays.
        charts = before.charts and [each if removal.claims else replace(each, values={}) for each in before.charts]
        has_values = before.values or any(each.values for each in charts or ())
        if (removal.kept_items or has_values) and not plan.options.delete_data:
            left = replace(before, items=removal.kept_items, charts=charts, profile={}, hooks=[], adopted=[])
            lock.finish(replace(left, status="uninstalled"))
        else:
            lock.abandon()
            delete_inventory(client, plan.stored.release)
    return True
