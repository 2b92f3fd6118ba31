"""Which workloads a selector picks, at a cost that does not grow with the number of workloads."""

from collections.abc import Iterable, Mapping
from typing import Any

from opfit.data.paths import lookup
from opfit.fitting.components import Workload
from opfit.objects.resource import Resource
from opfit.objects.selectors import selects

_ANYWHERE = None


class PodIndex:
    """Workloads by namespace and label."""

    def __init__(self, workloads: Iterable[Workload]) -> None:
        self._buckets: dict[tuple[str | None, str, str], list[Workload]] = {}
        for workload in workloads:
            for scope in (workload.namespace, _ANYWHERE):
                for key, value in (("", ""), *workload.labels.items()):
                    self._buckets.setdefault((scope, key, str(value)), []).append(workload)

    def selected(self, selector: Any, namespace: str) -> list[Workload]:
        """The workloads that a LabelSelector picks. An object that names no namespace may end up in any."""
        wanted = lookup(selector, "matchLabels")
        labels = wanted.items() if wanted and isinstance(wanted, Mapping) else [("", "")]
        found: list[Workload] = []
        for scope in (namespace, "") if namespace else (_ANYWHERE,):
            fewest = min((self._buckets.get((scope, key, str(value)), []) for key, value in labels), key=len)
            found += fewest
        return [workload for workload in found if selects(selector, workload.labels)]

    def behind(self, service: Resource) -> list[Workload]:
        """The workloads that a Service's selector picks. An empty one picks nothing."""
        labels = lookup(service.body, "spec", "selector")
        return self.selected({"matchLabels": labels}, service.namespace) if labels else []
