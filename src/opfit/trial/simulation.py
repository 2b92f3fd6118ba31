"""What a scheduler, kubelets and a provisioner would do for an operator's pods, so that the operator goes on."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from opfit.cluster.client import Client
from opfit.cluster.discovery import CLAIM, POD, VOLUME
from opfit.cluster.errors import ApiError
from opfit.data.paths import lookup
from opfit.objects.resource import Body, Resource
from opfit.trial.nodes import TRIAL_KEY, Nodes, pinned_node
from opfit.trial.tracking import Tracker, uid_of

_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_CONDITIONS = ("PodScheduled", "Initialized", "ContainersReady", "Ready")
# With this, no workload waits out its minReadySeconds.
_LONG_AGO = "2020-01-01T00:00:00Z"


class Simulator:
    """Binds and starts pods, and provisions claims.

    The pods that `runs_for_real` accepts go to the real node. Claims of `own_classes` are left to the operator.
    """

    def __init__(
        self,
        client: Client,
        tracker: Tracker,
        nodes: Nodes,
        runs_for_real: Callable[[Resource], bool],
        own_classes: set[str],
    ) -> None:
        self._client, self._tracker, self._nodes = client, tracker, nodes
        self._runs_for_real, self._own_classes = runs_for_real, own_classes
        self._done: set[tuple[str, str]] = set()

    def step(self, *, ends_bare_pods: bool = False) -> list[Resource]:
        """Moves each pod and claim on, and gives those that it changed.

        A pod that no Job owns, and that is not restarted, may be a task or a server. It ends with `ends_bare_pods`.
        """
        self._nodes.beat()
        changed = []
        for resource in (*self._tracker.live(POD), *self._tracker.live(CLAIM)):
            action = self._next_action(resource, ends_bare_pods)
            if action and (done := (uid_of(resource.body), action.__name__)) not in self._done:
                # If it fails, the object has changed or gone, and the next step sees that.
                with suppress(ApiError):
                    action(resource)
                    self._done.add(done)
                    changed.append(resource)
        return changed

    def _next_action(self, resource: Resource, ends_bare_pods: bool) -> Callable[[Resource], None] | None:
        spec, phase = resource.body["spec"], lookup(resource.body, "status", "phase")
        is_leaving = "deletionTimestamp" in resource.body["metadata"]
        if resource.kind == CLAIM.name:
            return self._provision if phase == "Pending" and not spec.get("volumeName") and not is_leaving else None
        if spec.get("nodeName") in self._nodes.real_names or spec.get("schedulingGates"):
            return None
        if is_leaving:
            return self._remove
        if not spec.get("nodeName"):
            if self._tracker.has_unseen_workload(resource):
                return None
            # A DaemonSet's pod for a real node stays unbound. Its controller counts it all the same.
            if self._runs_for_real(resource) or pinned_node(spec) not in self._nodes.real_names:
                return self._bind
        if phase == "Pending":
            return self._start
        is_of_job = self._tracker.workload_of(resource).kind in ("Job", "CronJob")
        ends = spec.get("restartPolicy") != "Always" and (is_of_job or ends_bare_pods)
        return self._complete if phase == "Running" and ends else None

    def _bind(self, pod: Resource) -> None:
        if self._runs_for_real(pod):
            node = self._nodes.real
        else:
            node = pinned_node(pod.body["spec"]) or self._nodes.choose(pod.body, len(self._done))
        binding = {"metadata": {"name": pod.name, "annotations": {TRIAL_KEY: "bound"}}, "target": {"name": node}}
        self._client.request("POST", POD.path(pod.namespace, pod.name, "binding"), binding)

    def _start(self, pod: Resource) -> None:
        # This range is reserved for documentation, so an operator that dials its operand reaches nothing.
        address = f"198.51.100.{len(self._done) % 254 + 1}"
        self._set_status(pod, is_running=True, podIP=address, podIPs=[{"ip": address}], startTime=_now())

    def _complete(self, pod: Resource) -> None:
        self._set_status(pod, is_running=False)

    def _remove(self, pod: Resource) -> None:
        self._client.request("DELETE", POD.path(pod.namespace, pod.name), {"gracePeriodSeconds": 0})

    def _set_status(self, pod: Resource, *, is_running: bool, **more: object) -> None:
        spec, now = pod.body["spec"], _now()
        gates = [each["conditionType"] for each in spec.get("readinessGates") or ()]
        status = {
            "phase": "Running" if is_running else "Succeeded",
            "conditions": [
                {"type": name, "status": str(is_running or "Ready" not in name), "lastTransitionTime": _LONG_AGO}
                for name in (*_CONDITIONS, *gates)
            ],
            "containerStatuses": [_container_status(each, is_running, now) for each in spec["containers"]],
            "initContainerStatuses": [
                _container_status(each, is_running and each.get("restartPolicy") == "Always", now)
                for each in spec.get("initContainers") or ()
            ],
        }
        self._client.patch(POD, pod.name, pod.namespace, {"status": status | more}, subresource="status")

    def _provision(self, claim: Resource) -> None:
        spec = claim.body["spec"]
        if spec.get("storageClassName") in self._own_classes:
            annotations = {_SELECTED_NODE: self._nodes.simulated[0]["metadata"]["name"]}
            self._client.patch(CLAIM, claim.name, claim.namespace, {"metadata": {"annotations": annotations}})
            return
        name = f"trial-{uid_of(claim.body)}"
        volume = {
            "capacity": spec["resources"]["requests"],
            "claimRef": {"namespace": claim.namespace, "name": claim.name, "uid": uid_of(claim.body)},
            "hostPath": {"path": f"/var/opfit/{name}", "type": "DirectoryOrCreate"},
        } | {key: spec[key] for key in ("accessModes", "storageClassName", "volumeMode") if key in spec}
        self._client.apply(
            VOLUME, {"apiVersion": "v1", "kind": VOLUME.name, "metadata": {"name": name}, "spec": volume}
        )
        # Otherwise the claim would wait for the volume controller's next round.
        self._client.patch(CLAIM, claim.name, claim.namespace, {"spec": {"volumeName": name}})


def _container_status(container: Body, is_running: bool, now: str) -> Body:
    ended = {"terminated": {"exitCode": 0, "reason": "Completed", "startedAt": now, "finishedAt": now}}
    return {
        "name": container["name"],
        "image": container.get("image", ""),
        "imageID": "",
        "ready": is_running,
        "started": is_running,
        "restartCount": 0,
        "state": {"running": {"startedAt": now}} if is_running else ended,
    }


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
