"""An install as one list of operations, which a dry run reports and an install runs."""

from collections.abc import Iterator

from msgspec.structs import replace

from opfit.cluster.discovery import NAMESPACE
from opfit.cluster.errors import ApiError
from opfit.cluster.olm import SUBSCRIPTION, csv_of, release_if_stuck
from opfit.cluster.release.desired import Desired
from opfit.cluster.release.executor import Executor, Operation, TimedOutError, deleting, writing
from opfit.cluster.release.helm_record import retire_helm_record
from opfit.cluster.release.hooks import left_running, running_hooks, wait_for_last_runs
from opfit.cluster.release.inventory import ReleaseRef
from opfit.cluster.release.lock import ReleaseLock
from opfit.cluster.release.owners import detach
from opfit.cluster.release.plan import InstallPlan
from opfit.cluster.release.progress import Remark
from opfit.cluster.release.recording import finished_inventory, pending_inventory
from opfit.cluster.release.removal import WEBHOOK_KINDS, WEBHOOKS
from opfit.cluster.release.steps import Step
from opfit.cluster.release.writing import write_step
from opfit.objects.builders import new_object
from opfit.objects.crds import defined_kind, is_crd, is_custom
from opfit.objects.identity import ObjectRef
from opfit.objects.olm import is_subscription
from opfit.objects.workloads import WORKLOAD_KINDS
from opfit.results.findings import listing

_FOUNDATIONS, _SETTINGS, _WORKLOADS, _WEBHOOKS, _CUSTOM = range(5)


def install(executor: Executor, plan: InstallPlan) -> bool:
    """Carries out a plan, or reports it in a dry run. False if it has become stale, and then nothing was written."""
    before, options = plan.stored.inventory, plan.context.options
    lock = ReleaseLock(executor.client, plan.stored)
    if options.dry_run:
        executor.run([*_namespace_operations(plan), *_operations(plan, lock)], dry_run=True)
        return True
    # Only --no-wait leaves a hook running after a success. One that has failed an install is replaced, as by Helm.
    if before.status == "installed" and (running := left_running([*plan.hooks("pre"), *plan.hooks("post")])):
        wait_for_last_runs(executor, running)
        return False
    if plan.acts or finished_inventory(plan, {}) != before:
        executor.run(_namespace_operations(plan))
        if not lock.take(pending_inventory(plan)):
            return False
        with lock:
            executor.confirm = lock.confirm
            executor.run(_operations(plan, lock))
            finished = finished_inventory(plan, executor.written)
            lock.finish(replace(finished, revision=finished.revision + 1))
    # Outside the lock, so that the install which mends a stuck one need not wait for it.
    if options.wait:
        awaited = (step for step in plan.steps if step.action != "unchanged" or not is_crd(step.desired.resource))
        executor.wait_until_ready(step for step in awaited if not step.has_run)
    return True


def _namespace_operations(plan: InstallPlan) -> Iterator[Operation]:
    """Creating the namespaces, which comes before the lock because the inventory needs its own."""
    own = ObjectRef("", "Namespace", "", plan.stored.release.namespace)
    if first := [step for step in plan.steps if step.desired.id == own and step.action == "created"]:
        yield Operation(lambda executor: write_step(executor.client, first[0], lambda text: None))
    yield from map(_creating_namespace, plan.new_namespaces)


def _operations(plan: InstallPlan, lock: ReleaseLock) -> Iterator[Operation]:
    """All that an install does under its lock, in order."""
    before, context, going = plan.stored.inventory, plan.context, plan.removal.going
    # An install that was cut off may not have come to retire the records.
    yield from map(_retiring, context.adopts_from or (before.adopted if before.status in ("pending", "failed") else ()))
    if not plan.acts:
        return
    stages: list[list[Step]] = [[] for _ in range(_CUSTOM + 1)]
    for step in plan.steps:
        if step.action != "unchanged":
            stages[_stage(step.desired)].append(step)
    replaced = [e.live for e in (*plan.steps, *plan.hook_steps) if e.live and e.action in ("created", "recreated")]
    staying = [(e.desired.kind, e.live) for e in plan.steps if e.live and e.action != "recreated"]
    doomed = [*replaced, *(each.live for each in going)]
    yield Operation(lambda executor: detach(executor.client, [*staying, *plan.removal.staying], doomed))

    yield writing(stages[_FOUNDATIONS])
    hooks = plan.hooks("pre")
    if any(is_custom(hook.desired.resource) or hook.desired.id.kind in ("Job", "Pod") for hook in hooks):
        yield Operation(lambda executor: executor.wait_until_ready(stages[_FOUNDATIONS]))
    yield running_hooks(hooks, f"pre-{plan.event}")
    if hooks and not context.is_upgrade:
        yield Operation(lambda _: lock.record(pending_inventory(plan, after_pre_hooks=True)))
    yield from map(writing, stages[_SETTINGS:_CUSTOM])

    # A webhook that is on its way out may be what holds up the writes that were postponed.
    webhooks = [each for each in going if each.stage == WEBHOOKS]
    yield Operation(lambda executor: executor.remove(webhooks if executor.postponed else []))
    used = {(step.desired.id.group, step.desired.id.kind) for step in stages[_CUSTOM]}
    crds = [e for e in stages[_FOUNDATIONS] if is_crd(e.desired.resource) and defined_kind(e.desired.resource) in used]
    yield Operation(lambda executor: executor.wait_until_ready(crds))
    yield writing(stages[_CUSTOM])
    yield Operation(lambda executor: executor.apply_postponed())
    for step in plan.steps:
        if is_subscription(step.desired.resource) and (step.action != "unchanged" or before.status != "installed"):
            yield _releasing_csv(step.desired.id)
    yield deleting(going)
    if plan.hooks("post") and context.options.wait:
        yield Operation(lambda executor: _wait_before_hooks(executor, plan))
    yield running_hooks(plan.hooks("post"), f"post-{plan.event}", waits_for_last=context.options.wait)


def _stage(desired: Desired) -> int:
    """When an object is written. Webhooks come late, since they cannot answer for objects that their own pods need."""
    kind = desired.id.kind
    if is_crd(desired.resource) or kind == "Namespace":
        return _FOUNDATIONS
    if (desired.id.group, kind) in WORKLOAD_KINDS or kind in ("RoleBinding", "ClusterRoleBinding"):
        return _WORKLOADS
    if is_custom(desired.resource) and kind != "OperatorGroup":
        return _CUSTOM
    return _WEBHOOKS if kind in WEBHOOK_KINDS else _SETTINGS


def _creating_namespace(name: str) -> Operation:
    identity = ObjectRef("", "Namespace", "", name)

    def create(executor: Executor) -> None:
        try:
            executor.client.create(NAMESPACE, new_object("v1", "Namespace", name))
            executor.done("created", identity)
        except ApiError as refusal:
            if refusal.code != 409:
                raise

    return Operation(create, [("created", identity)])


def _retiring(release: ReleaseRef) -> Operation:
    remark = Remark("retired", f"Helm's record of {release}, so that Helm cannot delete these objects; a copy stays")
    return Operation(lambda executor: retire_helm_record(executor.client, release), remark=remark)


def _releasing_csv(subscription: ObjectRef) -> Operation:
    def release(executor: Executor) -> None:
        client = executor.client
        csv = csv_of(client, client.get(SUBSCRIPTION, subscription.name, subscription.namespace))
        if csv and release_if_stuck(client, csv):
            name, phase = csv["metadata"]["name"], csv["status"]["phase"]
            executor.progress.note(
                f"released {name}: OLM holds changes back while it is {phase}, so it was set to Pending"
            )

    return Operation(release)


def _wait_before_hooks(executor: Executor, plan: InstallPlan) -> None:
    """Waits for the workloads as `helm install --wait` does, which does not wait for Jobs."""
    try:
        executor.wait_until_ready(step for step in plan.steps if step.desired.id.kind != "Job")
    except TimedOutError as error:
        names = listing(hook.desired.id.label for hook in plan.hooks("post"))
        raise TimedOutError(
            f"{error}\nthe post-{plan.event} hook {names} is waiting for that, and has not run\n"
            "fix: if the pods only become ready once the hook has run, add --no-wait"
        ) from None
