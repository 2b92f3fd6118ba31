"""Each component as the pods that it asks the scheduler for."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from opfit.checks.scheduling.pods import Pod
from opfit.data.paths import lookup
from opfit.fitting.components import Component, Workload
from opfit.fitting.custom.operand import Operand
from opfit.fitting.custom.subscriptions import Subscription
from opfit.objects.cursor import Cursor


@dataclass(frozen=True, eq=False)
class PodSet:
    """It is not `is_whole` where an operator makes the pods, and may give them more than we can see."""

    component: Component
    pod: Pod
    replicas: int
    is_whole: bool

    @property
    def where(self) -> Cursor:
        return self.component.pod if isinstance(self.component, Workload) else self.component.cursor

    @property
    def is_lasting(self) -> bool:
        return self.component.kind not in ("Job", "CronJob")


def pod_sets(components: Iterable[Component]) -> Iterator[PodSet]:
    for component in components:
        replicas: Any = None
        if isinstance(component, Workload):
            spec, is_whole = component.pod.mapping, True
            replicas = component.replicas.value if component.replicas else None
        elif isinstance(component, Operand) and component.is_running and not component.inherits:
            spec, is_whole = component.pod_spec(), "tolerations" in component.bindings
            replicas = (
                lookup(component.resource.body, *component.bindings["replicas"].path)
                if "replicas" in component.bindings
                else None
            )
            if isinstance(component, Subscription):
                spec["tolerations"] = [*(spec.get("tolerations") or ()), *component.own_tolerations]
                is_whole = component.csv is not None
        else:
            continue
        pod = Pod(spec, component.labels, component.namespace or "default", component.daemon)
        yield PodSet(component, pod, replicas if type(replicas) is int else 1, is_whole)
