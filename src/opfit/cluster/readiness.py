"""Whether an object has become what it was asked to be, and if it has not, why."""

import contextlib
from collections.abc import Iterator
from typing import Any

from opfit.cluster.client import Client
from opfit.cluster.discovery import DEPLOYMENT, EVENT, POD, Kind
from opfit.cluster.errors import ApiError
from opfit.cluster.olm import csv_of
from opfit.cluster.olm_rollout import awaited_upgrade, has_config
from opfit.data.paths import lookup
from opfit.fitting import workloads_of
from opfit.objects.hooks import hook_events
from opfit.objects.identity import ObjectRef
from opfit.objects.olm import OLM_GROUP
from opfit.objects.resource import Body, Resource

AWAITED = frozenset(
    [("apps", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet")]
    + [("batch", "Job"), ("", "Pod"), (OLM_GROUP, "Subscription"), ("apiextensions.k8s.io", "CustomResourceDefinition")]
)
FAILED = "has failed"
VANISHED = "was deleted before it was seen to succeed"
# The reasons that no waiting will mend.
HOPELESS = (FAILED, VANISHED)
_MOST_PODS = 3


class Watcher:
    """Follows one object from `version`, at which it was written or read. `before` is what it was until then."""

    def __init__(self, client: Client, kind: Kind, identity: ObjectRef, version: str, before: Body | None) -> None:
        self._client, self._kind, self._id, self._version, self._before = client, kind, identity, version, before
        # The object when it was last seen.
        self.last: Body | None = None

    def not_ready_reason(self) -> str:
        """Why the object is not ready, in a few words. It is empty when the object is ready."""
        live = self._read()
        self.last = live or self.last or self._before
        if live:
            return live_reason(self._client, live, self._before)
        if self._kind.name not in ("Job", "Pod"):
            return "it is gone"
        self.last = self._final_state() or self.last
        reason = not_ready_reason(self.last) if self.last else VANISHED
        return reason if reason in ("", FAILED) else VANISHED

    def _read(self) -> Body | None:
        if lookup(self.last, "spec", "ttlSecondsAfterFinished") is None:
            return self._client.get(self._kind, self._id.name, self._id.namespace)
        # A list has a current version even while the Job is idle, and a watch can only start from a recent one.
        found = self._client.list(self._kind, self._id.namespace, fields=f"metadata.name={self._id.name}")
        if found.items:
            self._version = found.resource_version
        return next(iter(found.items), None)

    def _final_state(self) -> Body | None:
        """The state of a Job that was deleted the moment that it ended, from the event of its deletion."""
        events = self._client.watch(
            self._kind,
            self._id.namespace,
            resource_version=self._version,
            fields=f"metadata.name={self._id.name}",
            seconds=5,
        )
        with contextlib.suppress(ApiError):
            return next((body for event, body in events if event == "DELETED"), None)
        return None


def live_reason(client: Client, live: Body, before: Body | None = None) -> str:
    """Why an object of an awaited kind is not ready, or empty if it is. `before` is what it was until this install."""
    return _subscription_reason(client, live, before) if live["kind"] == "Subscription" else not_ready_reason(live)


def has_condition(body: Body, condition: str) -> bool:
    return any(each.get("type") == condition and each.get("status") == "True" for each in _conditions(body))


def is_running(body: Body) -> bool:
    """Whether a Job or a pod is at work. One that cannot pull its image, or find a node, is not."""
    status = body.get("status") or {}
    return bool(status.get("ready")) if body["kind"] == "Job" else status.get("phase") == "Running"


def _conditions(body: Body) -> list[dict[str, Any]]:
    return lookup(body, "status", "conditions") or []


def not_ready_reason(body: Body) -> str:
    """Why a workload or a CRD is not ready, or empty if it is."""
    kind, spec, status = body["kind"], body.get("spec") or {}, body.get("status") or {}
    if kind == "CustomResourceDefinition":
        return "" if has_condition(body, "Established") else "not established"
    if kind in ("Job", "Pod"):
        if has_condition(body, "Failed") or status.get("phase") == "Failed":
            return FAILED
        is_service = kind == "Pod" and spec.get("restartPolicy") == "Always"
        is_done = has_condition(body, "Ready" if is_service else "Complete") or status.get("phase") == "Succeeded"
        # What follows a hook relies on it, and a queue such as Kueue resumes a Job that it has suspended.
        if is_done or (spec.get("suspend") and not hook_events(Resource(body))):
            return ""
        return "not ready" if is_service else "not finished"
    if status.get("observedGeneration", 0) < body["metadata"]["generation"]:
        return "not yet seen by its controller"
    if kind == "DaemonSet":
        wanted, counts = status.get("desiredNumberScheduled", 0), ("updatedNumberScheduled", "numberAvailable")
    else:
        wanted, counts = spec.get("replicas", 1), ("updatedReplicas", "availableReplicas")
    updated, ready = (status.get(name, 0) for name in counts)
    strategy = spec.get("updateStrategy") or {}
    is_by_hand = (
        spec.get("paused") or strategy.get("type") == "OnDelete" or lookup(strategy, "rollingUpdate", "partition")
    )
    if not is_by_hand and (updated < wanted or status.get("replicas", 0) > max(updated, wanted)):
        return f"{min(updated, wanted)} of {wanted} pods updated" if updated < wanted else "its new pods are not ready"
    return f"{ready} of {wanted} pods ready" if ready < wanted else ""


def _subscription_reason(client: Client, subscription: Body, before: Body | None) -> str:
    csv = csv_of(client, subscription)
    if csv is None:
        is_manual = lookup(subscription, "spec", "installPlanApproval") == "Manual"
        if is_manual and lookup(subscription, "status", "installPlanRef"):
            return "its InstallPlan needs approval"
        return "OLM has not made its ClusterServiceVersion"
    phase = lookup(csv, "status", "phase") or "new"
    if phase != "Succeeded":
        return f"{csv['metadata']['name']} is {phase}"
    if coming := awaited_upgrade(client, subscription, before):
        return f"OLM has not installed {coming}"
    for workload in workloads_of(Resource(csv)):
        deployment = client.get(DEPLOYMENT, workload.name, workload.namespace)
        if deployment and not has_config(deployment, workload.pod.mapping, subscription, before):
            return f"OLM has not given Deployment/{workload.name} the new settings"
        if deployment and (reason := not_ready_reason(deployment)):
            return f"Deployment/{workload.name}: {reason}"
    return ""


def diagnosis(client: Client, body: Body) -> list[str]:
    """Lines that explain why an object is stuck, from such conditions, pods and events as the user may read."""
    lines: list[str] = []
    with contextlib.suppress(ApiError):
        lines += _explanations(client, body)
    return list(dict.fromkeys(lines))


def _explanations(client: Client, body: Body) -> Iterator[str]:
    resource = Resource(body)
    # A CSV's conditions are the history of its phases. Its present one is in its status.
    conditions = [] if resource.kind == "ClusterServiceVersion" else _conditions(body)
    for condition in conditions:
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
    # The events of a CSV tell of its former phases too.
    has_events = resource.namespace and resource.kind != "ClusterServiceVersion"
    events = client.list(EVENT, resource.namespace, fields=fields).items if has_events else []
    yield from (
        f"{resource.label}: {each.get('reason')}: {each.get('message')}"
        for each in events[-2:]
        if each.get("reason") != "FailedScheduling"
    )
    for inner in _below(client, resource):
        if message := inner["kind"] == "ClusterServiceVersion" and lookup(inner, "status", "message"):
            yield f"{Resource(inner).label}: {lookup(inner, 'status', 'reason')}: {message}"
        yield from _explanations(client, inner)


def _below(client: Client, resource: Resource) -> list[Body]:
    if resource.kind == "Subscription":
        return list(filter(None, [csv_of(client, resource.body)]))
    if resource.kind == "ClusterServiceVersion":
        found = (client.get(DEPLOYMENT, each.name, resource.namespace) for each in workloads_of(resource))
        return list(filter(None, found))
    labels = ",".join(
        f"{key}={value}" for key, value in (lookup(resource.body, "spec", "selector", "matchLabels") or {}).items()
    )
    pods = client.list(POD, resource.namespace, labels=labels).items if labels else []
    return [pod for pod in pods if not has_condition(pod, "Ready")][:_MOST_PODS]
