"""Whether an object has become what it was asked to be, and if it has not, why."""

import contextlib
from collections.abc import Iterator
from typing import Any

from opfit.cluster.client import Client
from opfit.cluster.discovery import DEPLOYMENT, EVENT, POD
from opfit.cluster.errors import ApiError
from opfit.cluster.olm import csv_of
from opfit.data.paths import lookup
from opfit.fitting.components import OLM_GROUP, workloads_of
from opfit.objects.resource import Body, Resource

AWAITED = frozenset(
    [("apps", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet")]
    + [("batch", "Job"), ("", "Pod"), (OLM_GROUP, "Subscription"), ("apiextensions.k8s.io", "CustomResourceDefinition")]
)
FAILED = "failed"
_MOST_PODS = 3


def has_condition(body: Body, condition: str) -> bool:
    return any(each.get("type") == condition and each.get("status") == "True" for each in _conditions(body))


def _conditions(body: Body) -> list[dict[str, Any]]:
    return lookup(body, "status", "conditions") or []


def not_ready_reason(client: Client, body: Body | None) -> str:
    """In a few words; empty when it is ready, and FAILED when it never will be."""
    if body is None:
        return "it is gone"
    kind, spec, status = body["kind"], body.get("spec") or {}, body.get("status") or {}
    if kind == "CustomResourceDefinition":
        return "" if has_condition(body, "Established") else "not established"
    if kind == "Subscription":
        return _lacking_of_subscription(client, body)
    if kind in ("Job", "Pod"):
        if has_condition(body, "Failed") or status.get("phase") == "Failed":
            return FAILED
        is_service = kind == "Pod" and spec.get("restartPolicy") == "Always"
        is_done = has_condition(body, "Ready" if is_service else "Complete") or status.get("phase") == "Succeeded"
        return "" if is_done or spec.get("suspend") else "not ready" if is_service else "not finished"
    if status.get("observedGeneration", 0) < body["metadata"]["generation"]:
        return "not yet seen by its controller"
    if kind == "DaemonSet":
        wanted, updated, ready = (
            status.get(f, 0) for f in ("desiredNumberScheduled", "updatedNumberScheduled", "numberAvailable")
        )
    else:
        wanted, updated, ready = (
            spec.get("replicas", 1),
            status.get("updatedReplicas", 0),
            status.get("availableReplicas", 0),
        )
    strategy = spec.get("updateStrategy") or {}
    is_by_hand = (
        spec.get("paused") or strategy.get("type") == "OnDelete" or lookup(strategy, "rollingUpdate", "partition")
    )
    if not is_by_hand and (updated < wanted or status.get("replicas", 0) > max(updated, wanted)):
        return f"{min(updated, wanted)} of {wanted} pods updated" if updated < wanted else "its new pods are not ready"
    return f"{ready} of {wanted} pods ready" if ready < wanted else ""


def _lacking_of_subscription(client: Client, subscription: Body) -> str:
    csv = csv_of(client, subscription)
    if csv is None:
        is_manual = lookup(subscription, "spec", "installPlanApproval") == "Manual"
        return (
            "its InstallPlan needs approval"
            if is_manual and lookup(subscription, "status", "installPlanRef")
            else "OLM has not made its ClusterServiceVersion"
        )
    phase = lookup(csv, "status", "phase") or "new"
    return "" if phase == "Succeeded" else f"{csv['metadata']['name']} is {phase}"


def diagnosis(client: Client, body: Body) -> list[str]:
    """From its conditions, its pods and their events, as far as the user may read those."""
    lines: dict[str, None] = {}
    with contextlib.suppress(ApiError):
        for line in _clues(client, body):
            lines[line] = None
    return list(lines)


def _clues(client: Client, body: Body) -> Iterator[str]:
    resource = Resource(body)
    for condition in _conditions(body):
        is_bad_news = any(word in str(condition.get("type")) for word in ("Fail", "Unhealthy", "Missing", "Pending"))
        if condition.get("message") and (condition.get("status") == "True") is is_bad_news:
            yield f"{resource.label}: {condition.get('reason') or condition.get('type')}: {condition['message']}"
    for container in (
        *(lookup(body, "status", "initContainerStatuses") or ()),
        *(lookup(body, "status", "containerStatuses") or ()),
    ):
        state = lookup(container, "state", "waiting") or lookup(container, "state", "terminated") or {}
        if state.get("reason") not in (None, "Completed", "PodInitializing"):
            why = f"{state['reason']} {state.get('message', '')}".strip()
            yield f"{resource.label}: container {container['name']}: {why}"
    fields = f"involvedObject.uid={body['metadata']['uid']},type=Warning"
    events = client.list(EVENT, resource.namespace, fields=fields).items if resource.namespace else []
    yield from (
        f"{resource.label}: {each.get('reason')}: {each.get('message')}"
        for each in events[-2:]
        if each.get("reason") != "FailedScheduling"
    )
    for inner in _below(client, resource):
        if message := inner["kind"] == "ClusterServiceVersion" and lookup(inner, "status", "message"):
            yield f"{Resource(inner).label}: {lookup(inner, 'status', 'reason')}: {message}"
        yield from _clues(client, inner)


def _below(client: Client, resource: Resource) -> list[Body]:
    if resource.kind == "Subscription":
        return list(filter(None, [csv_of(client, resource.body)]))
    if resource.kind == "ClusterServiceVersion":
        return list(
            filter(None, (client.get(DEPLOYMENT, each.name, resource.namespace) for each in workloads_of(resource)))
        )
    labels = ",".join(
        f"{key}={value}" for key, value in (lookup(resource.body, "spec", "selector", "matchLabels") or {}).items()
    )
    pods = client.list(POD, resource.namespace, labels=labels).items if labels else []
    return [pod for pod in pods if not has_condition(pod, "Ready")][:_MOST_PODS]
