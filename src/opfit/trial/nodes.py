"""The nodes of a trial: one real node for the operator, and simulated ones for all that it creates."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from opfit.cluster.client import Client
from opfit.cluster.discovery import LEASE, NODE, POD, Kind
from opfit.cluster.errors import ApiError
from opfit.cluster.readiness import has_condition
from opfit.data.paths import lookup
from opfit.objects.resource import Body
from opfit.system.errors import InputError
from opfit.validation.placement import REQUIRED

TRIAL_KEY = "opfit.dev/trial"
_TAINT = {"key": TRIAL_KEY, "effect": "NoSchedule"}
_REFUSAL = "in a trial, only opfit puts pods on real nodes"
_MOST_NODES = 20
_HEARTBEAT_SECONDS = 10
_ADMISSION = "admissionregistration.k8s.io/v1"
_POLICY = Kind(_ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", False)
_POLICY_BINDING = Kind(_ADMISSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", False)
_ROOM = {"cpu": "64", "memory": "256Gi", "ephemeral-storage": "1Ti", "pods": "250"}


class Nodes:
    """A trial's nodes. `real` names the one that runs the operator, and `created` are the objects made for them."""

    def __init__(self, client: Client, given: Sequence[Body]) -> None:
        self._client, self._given = client, given
        self._real_nodes = client.list(NODE).items
        ready = [each for each in self._real_nodes if has_condition(each, "Ready")]
        if not ready:
            raise InputError(f"the cluster at {client.server} has no Ready node to run the operator on")
        self._model = ready[0]
        self.real: str = self._model["metadata"]["name"]
        self.real_names = [each["metadata"]["name"] for each in self._real_nodes]
        self.simulated: list[Body] = []
        self.created: list[Body] = []
        self._beaten_at = time.monotonic()

    def set_up(self) -> None:
        self._keep_pods_off_real_nodes()
        shaped = [{"metadata": {"labels": {"topology.kubernetes.io/zone": zone}}} for zone in "abc"]
        for number, given in enumerate(self._given[:_MOST_NODES] or shaped, 1):
            node = self._client.create(NODE, self._node(given, number))
            # Admission adds a not-ready taint.
            taints = {"spec": {"taints": lookup(given, "spec", "taints")}}
            self.simulated.append(self._client.patch(NODE, node["metadata"]["name"], "", taints))
        self.created += self.simulated

    def are_guarded(self) -> bool:
        """Whether the API server has loaded the policy that keeps other pods off the real nodes."""
        pod = {"nodeName": self.real, "containers": [{"name": "probe", "image": "probe.invalid/probe"}]}
        try:
            self._client.create(POD, _object(POD, {"name": "opfit-trial", "namespace": "default"}, pod), dry_run=True)
        except ApiError as refusal:
            return _REFUSAL in refusal.detail
        return False

    def restore(self) -> None:
        """Gives the real nodes back their labels and taints."""
        for node in self._real_nodes:
            patch = [
                {"op": "add", "path": "/metadata/labels", "value": node["metadata"].get("labels", {})},
                {"op": "add", "path": "/spec/taints", "value": node["spec"].get("taints", [])},
            ]
            self._client.patch(NODE, node["metadata"]["name"], "", patch, style="json")

    def label(self, labels: dict[str, str], *, real: bool) -> None:
        """Labels the real node, or else every simulated node."""
        patch = {"metadata": {"labels": labels}}
        if labels and real:
            self._client.patch(NODE, self.real, "", patch)
        elif labels:
            self.simulated = [self._client.patch(NODE, each["metadata"]["name"], "", patch) for each in self.simulated]

    def choose(self, pod: Body, turn: int) -> str:
        """A simulated node for a pod. If none has the labels that it asks for, it gets one all the same."""
        wanted = required_labels(pod["spec"]).items()
        fitting = [each for each in self.simulated if wanted <= each["metadata"]["labels"].items()] or self.simulated
        return str(fitting[turn % len(fitting)]["metadata"]["name"])

    def beat(self) -> None:
        """Renews the simulated nodes' leases when that is due, so that no controller takes them for dead."""
        if time.monotonic() - self._beaten_at < _HEARTBEAT_SECONDS:
            return
        self._beaten_at = time.monotonic()
        for node in self.simulated:
            name, uid = node["metadata"]["name"], node["metadata"]["uid"]
            owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid}
            metadata = {"name": name, "namespace": "kube-node-lease", "ownerReferences": [owner]}
            spec = {"holderIdentity": name, "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")}
            with suppress(ApiError):
                self._client.apply(LEASE, _object(LEASE, metadata, spec))

    def _keep_pods_off_real_nodes(self) -> None:
        """Lets only the trial put a pod on a real node. That takes a policy, since a pod may tolerate any taint."""
        for node in self._real_nodes:
            taints = [*node["spec"].get("taints", ()), _TAINT]
            self._client.patch(NODE, node["metadata"]["name"], "", {"spec": {"taints": taints}})
        is_by_trial = f"has(object.metadata.annotations) && '{TRIAL_KEY}' in object.metadata.annotations"
        names_no_real_node = f"!has(object.spec.nodeName) || !(object.spec.nodeName in {self.real_names})"
        rule = {
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "operations": ["CREATE"],
            "resources": ["pods", "pods/binding"],
        }
        validation = {
            "expression": f"request.kind.kind == 'Binding' ? {is_by_trial} : {names_no_real_node}",
            "message": _REFUSAL,
        }
        policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}
        binding = {"policyName": "opfit-trial", "validationActions": ["Deny"]}
        if self._client.discovery.kind(_ADMISSION, _POLICY.name) is None:
            raise InputError(f"the cluster at {self._client.server} is too old: a trial needs Kubernetes 1.30 or later")
        for kind, spec in ((_POLICY, policy), (_POLICY_BINDING, binding)):
            self.created.append(self._client.create(kind, _object(kind, {"name": "opfit-trial"}, spec)))

    def _node(self, given: Body, number: int) -> Body:
        name = lookup(given, "metadata", "name")
        name = name if name and name not in self.real_names else f"simulated-{number}"
        info = self._model["status"]["nodeInfo"] | (lookup(given, "status", "nodeInfo") or {})
        labels = {
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": info["architecture"],
            "kubernetes.io/hostname": name,
        }
        status = {
            "capacity": lookup(given, "status", "capacity") or _ROOM,
            "allocatable": lookup(given, "status", "allocatable") or _ROOM,
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
            # This range is reserved for documentation, so an operator that dials a node reaches nothing.
            "addresses": [
                {"type": "InternalIP", "address": f"192.0.2.{number}"},
                {"type": "Hostname", "address": name},
            ],
            "nodeInfo": info,
        }
        metadata = {"name": name, "labels": labels | (lookup(given, "metadata", "labels") or {})}
        return _object(NODE, metadata, {}) | {"status": status}


def required_labels(pod_spec: Any) -> dict[str, str]:
    """Labels with which a node meets a pod's selector, and the first term of its required affinity."""
    labels = {key: str(value) for key, value in (lookup(pod_spec, "nodeSelector") or {}).items()}
    for expression in _first_term(pod_spec, "matchExpressions"):
        if expression.get("operator") in ("In", "Exists"):
            labels.setdefault(expression["key"], str(lookup(expression, "values", 0) or ""))
    # Every node has these already, and a pod may list several values for them.
    return {key: value for key, value in labels.items() if key not in ("kubernetes.io/os", "kubernetes.io/arch")}


def pinned_node(pod_spec: Any) -> str:
    """The node that a DaemonSet has made a pod for."""
    return next((str(lookup(each, "values", 0)) for each in _first_term(pod_spec, "matchFields")), "")


def _first_term(pod_spec: Any, part: str) -> Iterator[dict[str, Any]]:
    yield from lookup(pod_spec, "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms", 0, part) or ()


def _object(kind: Kind, metadata: Body, spec: Body) -> Body:
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec}
