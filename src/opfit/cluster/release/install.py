"""Carrying out a plan, in stages."""

import contextlib
from dataclasses import dataclass
from typing import Any

from opfit.cluster.client import Client
from opfit.cluster.discovery import NAMESPACE
from opfit.cluster.errors import ApiError
from opfit.cluster.olm import SUBSCRIPTION, csv_of, release_if_stuck
from opfit.cluster.release.desired import Desired
from opfit.cluster.release.hooks import delete_policies, hooks_for
from opfit.cluster.release.inventory import Item, ReleaseRef
from opfit.cluster.release.lock import Lock
from opfit.cluster.release.operation import Operation
from opfit.cluster.release.plan import Plan, Step
from opfit.cluster.release.removal import holds_data
from opfit.fitting.components import WORKLOAD_KINDS
from opfit.fitting.custom.subscriptions import is_subscription
from opfit.objects.builders import new_object
from opfit.objects.crds import defined_kind, is_crd, is_custom
from opfit.objects.identity import ObjectRef
from opfit.system.errors import OperationError

_FOUNDATIONS, _SETTINGS, _WORKLOADS, _WEBHOOKS, _CUSTOM = range(5)


@dataclass(frozen=True)
class InstallOptions:
    profile: dict[str, Any]
    new_namespaces: list[str]
    wait: bool = True
    delete_data: bool = False


def install(operation: Operation, plan: Plan, options: InstallOptions) -> bool:
    """False if the plan has become stale, and then the release is untouched. With nothing to do, it writes nothing."""
    before = plan.stored.inventory
    is_unfinished = before.status != "installed"
    acts = is_unfinished or plan.changes(options.delete_data)
    if acts or before.holder or (before.profile, before.items) != (options.profile, plan.items(options.delete_data)):
        _make_namespaces(operation, plan, options.new_namespaces)
        lock = Lock(operation.client, plan.stored)
        identities = [
            *(step.desired.id for step in plan.steps if not step.is_shared),
            *(hook.id for hook in plan.hooks),
        ]
        digests = {item.id: item.digest for item in before.items}
        both = {item.id: item for item in before.items} | {
            each: Item(each, digests.get(each, "")) for each in identities
        }
        if not lock.take(items=list(both.values()), revision=0 if before.status == "uninstalled" else before.revision):
            return False
        with lock:
            operation.confirm = lock.confirm
            if acts:
                _carry_out(operation, plan, options, "upgrade" if lock.stored.inventory.revision else "install")
            revision = lock.stored.inventory.revision + 1
            lock.finish(
                status="installed",
                revision=revision,
                profile=options.profile,
                items=plan.items(options.delete_data),
            )
    # Outside the lock, so that the install which mends a stuck one need not wait for it.
    if options.wait:
        operation.wait_until_ready(
            step.desired for step in plan.steps if step.action != "unchanged" or not is_crd(step.desired.resource)
        )
    return True


def missing_namespaces(client: Client, release: ReleaseRef, objects: list[Desired]) -> list[str]:
    """Those that neither the cluster nor the objects have. One that the user may not look up is taken to be there."""
    brought = {each.id.name for each in objects if each.id.kind == "Namespace"}
    missing = []
    for name in sorted({release.namespace, *(each.id.namespace for each in objects)} - brought - {""}):
        with contextlib.suppress(ApiError):
            missing += [] if client.get(NAMESPACE, name, metadata_only=True) else [name]
    return missing


def _make_namespaces(operation: Operation, plan: Plan, names: list[str]) -> None:
    """The inventory needs its namespace first."""
    own = ObjectRef("", "Namespace", "", plan.stored.release.namespace)
    for step in plan.steps:
        if step.desired.id == own and step.action == "created":
            operation.client.apply(NAMESPACE, step.desired.body)
    for name in names:
        try:
            operation.client.create(NAMESPACE, new_object("v1", "Namespace", name))
            operation.done("created", ObjectRef("", "Namespace", "", name))
        except ApiError as refusal:
            if refusal.code != 409:
                raise


def _stage(desired: Desired) -> int:
    """Webhooks are registered late, since they cannot answer for objects that their own pods need."""
    kind = desired.id.kind
    if is_crd(desired.resource) or kind == "Namespace":
        return _FOUNDATIONS
    if (desired.id.group, kind) in WORKLOAD_KINDS or kind in ("RoleBinding", "ClusterRoleBinding"):
        return _WORKLOADS
    if is_custom(desired.resource) and kind != "OperatorGroup":
        return _CUSTOM
    return _WEBHOOKS if kind.endswith("WebhookConfiguration") or kind == "APIService" else _SETTINGS


def _carry_out(operation: Operation, plan: Plan, options: InstallOptions, event: str) -> None:
    stages: list[list[Step]] = [[] for _ in range(_CUSTOM + 1)]
    for step in plan.steps:
        if step.action != "unchanged":
            stages[_stage(step.desired)].append(step)
    postponed = operation.apply(stages[_FOUNDATIONS])
    _run_hooks(operation, hooks_for(plan.hooks, f"pre-{event}"), waits_for_last=True)
    for steps in stages[_SETTINGS:_CUSTOM]:
        postponed |= operation.apply(steps)
    used = {(step.desired.id.group, step.desired.id.kind) for step in stages[_CUSTOM]}
    crds = [step.desired for step in stages[_FOUNDATIONS] if is_crd(step.desired.resource) and step not in postponed]
    operation.wait_until_ready(crd for crd in crds if defined_kind(crd.resource) in used)
    operation.apply_when_possible([*postponed, *stages[_CUSTOM]])
    for step in plan.steps:
        may_be_held = step.action != "unchanged" or plan.stored.inventory.status != "installed"
        if is_subscription(step.desired.resource) and may_be_held:
            _release_csv(operation, step.desired.id)
    operation.remove(each for each in plan.leaving if each.goes(options.delete_data))
    if hooks := hooks_for(plan.hooks, f"post-{event}"):
        operation.wait_until_ready(step.desired for step in plan.steps if options.wait)
        _run_hooks(operation, hooks, waits_for_last=options.wait)


def _release_csv(operation: Operation, subscription: ObjectRef) -> None:
    client = operation.client
    csv = csv_of(client, client.get(SUBSCRIPTION, subscription.name, subscription.namespace))
    if csv and release_if_stuck(client, csv):
        name, phase = csv["metadata"]["name"], csv["status"]["phase"]
        operation.progress.note(
            f"released {name}: OLM holds changes back while it is {phase}, so it was set to Pending"
        )


def _run_hooks(operation: Operation, hooks: list[Desired], *, waits_for_last: bool) -> None:
    disposable = [hook for hook in hooks if not holds_data(hook.resource)]
    for hook in hooks:
        if hook in disposable:
            operation.delete_and_wait(hook)
        operation.apply_when_possible([Step(hook, "created")])
        if hook.id.kind not in ("Job", "Pod"):
            continue
        if hook is hooks[-1] and not waits_for_last:
            return
        try:
            operation.wait_until_ready([hook])
        except OperationError:
            with contextlib.suppress(OperationError):
                _delete_hooks(operation, [hook], "hook-failed")
            raise
    _delete_hooks(operation, disposable, "hook-succeeded")


def _delete_hooks(operation: Operation, hooks: list[Desired], policy: str) -> None:
    for hook in (hook for hook in hooks if policy in delete_policies(hook)):
        operation.client.delete(hook.kind, hook.id.name, hook.id.namespace)
