"""The webhooks that an operator registers for its operands. Those pods are simulated, and cannot answer."""

import time
from collections.abc import Container
from contextlib import suppress

from opfit.cluster.client import Client
from opfit.cluster.discovery import SERVICE, Kind
from opfit.cluster.errors import ApiError
from opfit.data.paths import lookup
from opfit.fitting import workloads_of
from opfit.objects.identity import ObjectRef
from opfit.objects.resource import Body
from opfit.trial.tracking import Tracker

_ADMISSION = "admissionregistration.k8s.io/v1"
_MUTATING = Kind(_ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", False)
_VALIDATING = Kind(_ADMISSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", False)
# An operator that applies its configuration again would put back a changed failurePolicy. It leaves this field alone.
_NEVER = {"name": "opfit-trial", "expression": "false"}
_OF_PODS = {"*", "pods", "deployments", "statefulsets", "daemonsets", "replicasets", "jobs", "cronjobs"}
_POD_GROUPS = {"*", "", "apps", "batch"}
_SECONDS_BETWEEN_LOOKS = 0.5


class OperandWebhooks:
    """Switches those webhooks off, so that the operator goes on. `for_pods` names those that could change pods."""

    def __init__(self, client: Client, tracker: Tracker, real: Container[ObjectRef]) -> None:
        self._client, self._tracker, self._real = client, tracker, real
        self._looked_at = 0.0
        self.for_pods: set[str] = set()

    def step(self) -> None:
        if time.monotonic() - self._looked_at < _SECONDS_BETWEEN_LOOKS:
            return
        for kind in (_MUTATING, _VALIDATING):
            # If it fails, the configuration has changed or gone, and the next step sees that.
            with suppress(ApiError):
                for configuration in self._client.list(kind).items:
                    self._switch_off(kind, configuration)
        self._looked_at = time.monotonic()

    def _switch_off(self, kind: Kind, configuration: Body) -> None:
        on = (each for each in configuration.get("webhooks") or () if _NEVER not in each.get("matchConditions", ()))
        if hooks := [each for each in on if self._is_simulated(lookup(each, "clientConfig", "service"))]:
            patch = {"webhooks": [{"name": each["name"], "matchConditions": [_NEVER]} for each in hooks]}
            self._client.patch(kind, configuration["metadata"]["name"], "", patch, style="strategic")
            self.for_pods.update(each["name"] for each in hooks if kind == _MUTATING and _sees_pods(each))

    def _is_simulated(self, target: Body | None) -> bool:
        """Whether a Service leads to simulated pods, and to no others."""
        if not target:
            return False
        selector = lookup(self._client.get(SERVICE, target["name"], target["namespace"]), "spec", "selector")
        servers = [
            self._tracker.workload_of(each).ref
            for each in self._tracker.live()
            if selector and each.namespace == target["namespace"]
            for workload in workloads_of(each)
            if selector.items() <= workload.labels.items()
        ]
        return bool(servers) and not any(each in self._real for each in servers)


def _sees_pods(webhook: Body) -> bool:
    return any(
        _POD_GROUPS.intersection(rule.get("apiGroups", ())) and _OF_PODS.intersection(rule.get("resources", ()))
        for rule in webhook.get("rules") or ()
    )
