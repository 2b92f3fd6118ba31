"""Each component as the pods that it asks the scheduler for."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from opfit.checks.admission.limits import Limits, with_defaults
from opfit.checks.bundles import target_namespace
from opfit.checks.scheduling.pods import HostPort, Pod
from opfit.data.paths import lookup
from opfit.fitting import Component, Fitted, Workload
from opfit.fitting.operands import Operand, Subscription
from opfit.fitting.port_moves import Listener, Survey
from opfit.objects.containers import find_container
from opfit.objects.cursor import Cursor
from opfit.objects.olm import is_csv
from opfit.objects.selectors import has_labels
from opfit.objects.workloads import WORKLOAD_KINDS


@dataclass(frozen=True, eq=False)
class PodSet:
    """The identical pods of one component."""

    component: Component
    pod: Pod
    replicas: int
    # False where an operator makes the pods, and may give them more than the objects show.
    is_whole: bool
    # The release that it belongs to, and that release's ports.
    fitted: Fitted
    survey: Survey

    @property
    def where(self) -> Cursor:
        return self.component.pod if isinstance(self.component, Workload) else self.component.cursor

    @property
    def namespace(self) -> str:
        """The namespace of its pods, which is empty where the objects do not say."""
        return target_namespace(self.component.resource)

    @property
    def is_lasting(self) -> bool:
        return self.component.kind not in ("Job", "CronJob")

    @property
    def is_workload(self) -> bool:
        """Whether Kubernetes or OLM makes the pods from a template, just as it is written."""
        return self.is_whole and isinstance(self.component, Workload)

    def owns(self, pod: Pod) -> bool:
        """Whether a pod in the cluster is one that installing the component replaces."""
        component = self.component
        if pod.namespace != self.pod.namespace:
            return False
        if component.kind == "Pod":
            return pod.name == component.name
        # Template labels change between versions. A selector cannot.
        if selector := (component.cursor / "spec" / "selector" / "matchLabels").mapping or component.labels:
            return has_labels(selector, pod.labels)
        return any(pod.name.startswith(f"{name}-") for name in component.names)


def pod_sets(fitted: Fitted, survey: Survey, limits: Limits) -> Iterator[PodSet]:
    for component in fitted.components:
        resource = component.resource
        namespace = target_namespace(resource) or "default"
        replicas: Any = None
        undeclared: tuple[HostPort, ...] = ()
        if isinstance(component, Workload):
            spec = with_defaults(component.pod.mapping, limits.get(namespace, []))
            is_whole = (resource.group, resource.kind) in WORKLOAD_KINDS or is_csv(resource)
            replicas = component.replicas.value if component.replicas else None
            undeclared = tuple(_undeclared_ports(component, survey))
        elif isinstance(component, Operand) and component.is_running and not component.inherits:
            spec, is_whole = component.pod_spec(), "tolerations" in component.bindings
            if "replicas" in component.bindings:
                replicas = lookup(resource.body, *component.bindings["replicas"].path)
            if spec.get("hostNetwork") is True and component.host_ports:
                stated = {"ports": [{"containerPort": number} for number in component.host_ports]}
                spec["containers"] = [*(spec.get("containers") or ()), stated]
            if isinstance(component, Subscription):
                spec["tolerations"] = [*(spec.get("tolerations") or ()), *component.own_tolerations]
                is_whole = component.csv is not None
        else:
            continue
        pod = Pod(spec, component.labels, namespace, component.daemon, undeclared_ports=undeclared)
        yield PodSet(component, pod, replicas if type(replicas) is int else 1, is_whole, fitted, survey)


def _undeclared_ports(workload: Workload, survey: Survey) -> Iterator[HostPort]:
    """The host ports that a pod on the host's network takes, and that the scheduler does not see in `ports`."""
    if (workload.pod / "hostNetwork").value is not True or workload not in survey.pods:
        return
    for listener in survey.pods[workload].listeners.values():
        if not listener.declarations and not _ends_before_the_pod_starts(listener):
            services = survey.services.get(listener, ())
            protocols = {(each.cursor / "protocol").text or "TCP" for each in services} or {"TCP"}
            yield from (HostPort(listener.number, protocol, "") for protocol in sorted(protocols))


def _ends_before_the_pod_starts(listener: Listener) -> bool:
    container = find_container(listener.workload.template, listener.container)
    if container is None:
        return False
    return container.path[-2] == "initContainers" and (container / "restartPolicy").value != "Always"
