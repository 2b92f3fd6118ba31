"""Judging a write by what depends on the object: its claims, and the certificates that its pods trust."""

from collections.abc import Iterator, Mapping
from typing import Any

from opfit.cluster.discovery import POD
from opfit.controller.cache import Key
from opfit.controller.reconciling.manager import Manager
from opfit.controller.reconciling.plan import ObjectPlan, Problem
from opfit.controller.reconciling.records import embedded
from opfit.data.paths import lookup
from opfit.fitting import Component, Context, Workload, discover
from opfit.fitting.operands import Operand
from opfit.objects.resource import Body, Resource
from opfit.objects.scaling import deletes_claims
from opfit.objects.selectors import has_labels
from opfit.results.codes import Code
from opfit.results.findings import listing
from opfit.settings.ca_bundle import CA_VOLUME

# The fields of a pod that decide which nodes may take it.
NODE_FIELDS = ("tolerations", "nodeSelector", "affinity")


def loss_of(plan: ObjectPlan, manager: Manager) -> Problem | None:
    """Why the object has to stay as it is, if its plan would lose or strand something."""
    key, live = plan.subject.key, embedded(plan.subject.key, plan.subject.live, None)
    if plan.desired is None or plan.desired == live:
        return None
    if deletes_claims(live, plan.desired):
        message = f"{key} is left as it is, since fewer replicas would delete claims\nfix: scale it down yourself"
        return Problem.failure(key, Code.VALUE_UNRECOVERABLE, message)
    missing = manager.scope.layers(key.namespace).missing_ca_sources
    if missing and CA_VOLUME in str(live) and CA_VOLUME not in str(plan.desired):
        message = f"{key} is left as it is, since its pods would lose their CA bundle while {missing[0]} is missing"
        return Problem.failure(key, Code.CA_BUNDLE_MISSING, message)
    if manager.volumes.has_any(key.namespace) and (claims := dict(_stranded(key, live, plan.desired, manager))):
        message = (
            f"{key} is left as it is, since its pods could no longer reach the claim {listing(claims)}\n"
            f"fix: give it a components entry that allows {listing(name for own in claims.values() for name in own)}"
        )
        return Problem.failure(key, Code.UNSCHEDULABLE, message)
    return None


def _stranded(key: Key, live: Body, desired: Body, manager: Manager) -> Iterator[tuple[str, list[str]]]:
    context = Context(list(manager.schemas.values()), manager.recipes, is_whole=False)
    before, after = (
        {each.name: each for each in discover([Resource(body)], context).components} for body in (live, desired)
    )
    for name, component in after.items():
        was, now = _placement(before.get(name)), _placement(component)
        if was != now:
            users = [component.resource] if isinstance(component, Workload) else _pods_of(key, component, manager)
            for user in users:
                yield from manager.volumes.stranded(user, was, now).items()


def _placement(component: Component | None) -> Mapping[str, Any]:
    spec: Mapping[str, Any] = {}
    if isinstance(component, Workload):
        spec = component.pod.mapping
    elif isinstance(component, Operand):
        spec = component.pod_spec()
    return {name: spec[name] for name in NODE_FIELDS if spec.get(name)}


def _pods_of(key: Key, operand: Component, manager: Manager) -> list[Resource]:
    """The running pods of an operand: those with its labels, or without any, all that its resource owns."""
    pods = list(map(Resource, manager.client.list(POD, key.namespace).items))
    if operand.labels:
        return [pod for pod in pods if has_labels(operand.labels, lookup(pod.body, "metadata", "labels") or {})]
    # A ReplicaSet is not cached, and is named after its Deployment.
    owned = [
        other.name for other, each in manager.cache.within(key.namespace).items() if key.name in _owners(each.body)
    ]
    names = {key.name, *owned}
    return [pod for pod in pods if any({each, each.rpartition("-")[0]} & names for each in _owners(pod.body))]


def _owners(body: Body) -> list[str]:
    return [each["name"] for each in lookup(body, "metadata", "ownerReferences") or ()]
