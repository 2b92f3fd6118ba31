"""A pod and a node, reduced to what the scheduler's filters look at."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from opfit.checks.quantities import quantity
from opfit.checks.rules.containers import host_port
from opfit.data.paths import lookup
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Body, Resource
from opfit.results.codes import Code
from opfit.validation.placement import REQUIRED

HostPort = tuple[object, str, str]

_CORDONED = "node.kubernetes.io/unschedulable"
# The DaemonSet controller adds these to its pods.
_DAEMON_TOLERATIONS = [
    {"key": f"node.kubernetes.io/{name}", "operator": "Exists", "effect": effect}
    for effect, names in (
        ("NoExecute", ("not-ready", "unreachable")),
        ("NoSchedule", ("disk-pressure", "memory-pressure", "pid-pressure", Code.UNSCHEDULABLE)),
    )
    for name in names
]


def mappings(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _amounts(values: Any) -> Counter[str]:
    """In thousandths, which is as fine as the scheduler counts."""
    parsed = ((name, quantity(value)) for name, value in mapping(values).items())
    return Counter({name: math.ceil(amount * 1000) for name, amount in parsed if amount is not None})


def _requests(holder: Mapping[str, Any]) -> Counter[str]:
    """A limit without a request is the request."""
    return _amounts(mapping(lookup(holder, "resources", "limits")) | mapping(lookup(holder, "resources", "requests")))


@dataclass(frozen=True, eq=False)
class Pod:
    spec: Mapping[str, Any]
    labels: Mapping[str, Any]
    namespace: str
    daemon: bool = False

    @cached_property
    def tolerations(self) -> list[dict[str, Any]]:
        own = mappings(self.spec.get("tolerations"))
        network = [{"key": "node.kubernetes.io/network-unavailable", "operator": "Exists", "effect": "NoSchedule"}]
        return own + _DAEMON_TOLERATIONS + network * bool(self.spec.get("hostNetwork")) if self.daemon else own

    @cached_property
    def requests(self) -> Counter[str]:
        """Init containers run one at a time, beside the sidecars that started before them."""
        sidecars, peak = Counter[str](), Counter[str]()
        for container in mappings(self.spec.get("initContainers")):
            peak |= sidecars + _requests(container)
            sidecars += _requests(container) if container.get("restartPolicy") == "Always" else Counter()
        total = sum(map(_requests, mappings(self.spec.get("containers"))), sidecars) | peak
        whole = _amounts(lookup(self.spec, "resources", "requests"))
        return Counter({**total, **whole}) + _amounts(self.spec.get("overhead")) + Counter(pods=1000)

    @cached_property
    def host_ports(self) -> list[HostPort]:
        sidecars = [each for each in mappings(self.spec.get("initContainers")) if each.get("restartPolicy") == "Always"]
        holder = Resource({})
        ports = (
            port for each in (*sidecars, *mappings(self.spec.get("containers"))) for port in mappings(each.get("ports"))
        )
        found = (host_port(Cursor(holder, (), port), self.spec.get("hostNetwork") is True) for port in ports)
        return [port for port in found if port[0]]

    @property
    def selector(self) -> dict[str, Any]:
        return mapping(self.spec.get("nodeSelector"))

    @property
    def node_terms(self) -> list[dict[str, Any]]:
        return mappings(lookup(self.spec, "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"))

    def pod_terms(self, sort: str) -> list[dict[str, Any]]:
        return mappings(lookup(self.spec, "affinity", sort, REQUIRED))

    def tolerates(self, taint: Mapping[str, Any]) -> bool:
        return any(
            each.get("effect") in (None, "", taint.get("effect"))
            and each.get("key") in (None, "", taint.get("key"))
            and (each.get("operator") == "Exists" or (each.get("value") or "") == (taint.get("value") or ""))
            for each in self.tolerations
        )


@dataclass(eq=False)
class Host:
    """A node."""

    name: str
    labels: Mapping[str, Any]
    taints: list[dict[str, Any]]
    free: Counter[str] | None
    ports: list[HostPort] = field(default_factory=list)

    @classmethod
    def of(cls, node: Body) -> "Host":
        taints = [each for each in mappings(lookup(node, "spec", "taints")) if each.get("effect") != "PreferNoSchedule"]
        if lookup(node, "spec", Code.UNSCHEDULABLE) and not any(each.get("key") == _CORDONED for each in taints):
            taints.append({"key": _CORDONED, "effect": "NoSchedule", "isImplied": True})
        room = lookup(node, "status", "allocatable") or lookup(node, "status", "capacity")
        name, labels = str(lookup(node, "metadata", "name")), mapping(lookup(node, "metadata", "labels"))
        return cls(name, labels, taints, _amounts(room) if room else None)

    @property
    def written_taints(self) -> list[dict[str, Any]]:
        """A cordon keeps pods off as a taint does, but spread counts the node until the taint is really there."""
        return [taint for taint in self.taints if "isImplied" not in taint]

    def copy(self) -> "Host":
        return Host(
            self.name, self.labels, self.taints, None if self.free is None else self.free.copy(), list(self.ports)
        )

    def take(self, pod: Pod) -> None:
        self.ports += pod.host_ports
        if self.free is not None:
            self.free.subtract(pod.requests)


def clashes(one: Iterable[HostPort], other: list[HostPort]) -> list[HostPort]:
    everywhere = ("", "0.0.0.0")
    return [
        port
        for port in one
        if any(
            port[:2] == taken[:2] and (port[2] == taken[2] or port[2] in everywhere or taken[2] in everywhere)
            for taken in other
        )
    ]
