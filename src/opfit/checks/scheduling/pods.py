"""A pod and a node, reduced to what the scheduler's filters look at."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from opfit.checks.rules.containers import host_port
from opfit.data.paths import lookup
from opfit.objects.cursor import Cursor
from opfit.objects.quantities import quantity
from opfit.objects.resource import Body, Resource
from opfit.objects.selectors import tolerates
from opfit.validation.placement import REQUIRED

_CORDONED = "node.kubernetes.io/unschedulable"
# The DaemonSet controller adds these to its pods.
_DAEMON_TOLERATIONS = [
    {"key": f"node.kubernetes.io/{name}", "operator": "Exists", "effect": effect}
    for effect, names in (
        ("NoExecute", ("not-ready", "unreachable")),
        ("NoSchedule", ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")),
    )
    for name in names
]
_HOST_NETWORK_TOLERATION = {
    "key": "node.kubernetes.io/network-unavailable",
    "operator": "Exists",
    "effect": "NoSchedule",
}


class HostPort(NamedTuple):
    number: int
    protocol: str
    address: str


def mappings(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def thousandths(values: Any) -> Counter[str]:
    """A mapping of quantities in thousandths, which is as fine as the scheduler counts."""
    parsed = ((name, quantity(value)) for name, value in mapping(values).items())
    return Counter({name: math.ceil(amount * 1000) for name, amount in parsed if amount is not None})


def _stated(holder: Mapping[str, Any], bound: str) -> Counter[str]:
    """The requests or the limits of a container. A limit without a request is also the request."""
    return thousandths(mapping(lookup(holder, "resources", "limits")) | mapping(lookup(holder, "resources", bound)))


@dataclass(frozen=True, eq=False)
class Pod:
    spec: Mapping[str, Any]
    labels: Mapping[str, Any]
    namespace: str
    daemon: bool = False
    # Only a pod that exists has a name.
    name: str = ""
    # What it listens on in the host's network without saying so in `ports`.
    undeclared_ports: tuple[HostPort, ...] = ()

    @cached_property
    def tolerations(self) -> list[dict[str, Any]]:
        tolerations = mappings(self.spec.get("tolerations"))
        if self.daemon:
            tolerations += _DAEMON_TOLERATIONS
        if self.daemon and self.spec.get("hostNetwork"):
            tolerations.append(_HOST_NETWORK_TOLERATION)
        return tolerations

    @cached_property
    def requests(self) -> Counter[str]:
        """What it takes from a node, its place among the node's pods included."""
        return self.total("requests") + Counter(pods=1000)

    def total(self, bound: str) -> Counter[str]:
        """Its `requests` or `limits`. Init containers run one at a time, beside the sidecars that started earlier."""
        sidecars, peak = Counter[str](), Counter[str]()
        for container in mappings(self.spec.get("initContainers")):
            peak |= sidecars + _stated(container, bound)
            if container.get("restartPolicy") == "Always":
                sidecars += _stated(container, bound)
        total = sum((_stated(each, bound) for each in mappings(self.spec.get("containers"))), sidecars) | peak
        whole = thousandths(lookup(self.spec, "resources", bound))
        return Counter({**total, **whole}) + thousandths(self.spec.get("overhead"))

    @cached_property
    def host_ports(self) -> list[HostPort]:
        """The host ports that it declares, which are all that the scheduler sees."""
        sidecars = [each for each in mappings(self.spec.get("initContainers")) if each.get("restartPolicy") == "Always"]
        holder = Resource({})
        ports = (
            port for each in (*sidecars, *mappings(self.spec.get("containers"))) for port in mappings(each.get("ports"))
        )
        found = (host_port(Cursor(holder, (), port), self.spec.get("hostNetwork") is True) for port in ports)
        return [HostPort(number, *rest) for number, *rest in found if type(number) is int and number]

    @property
    def bound_ports(self) -> list[HostPort]:
        return [*self.host_ports, *self.undeclared_ports]

    @property
    def selector(self) -> dict[str, Any]:
        return mapping(self.spec.get("nodeSelector"))

    @property
    def node_terms(self) -> list[dict[str, Any]]:
        return mappings(lookup(self.spec, "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"))

    def pod_terms(self, sort: str) -> list[dict[str, Any]]:
        return mappings(lookup(self.spec, "affinity", sort, REQUIRED))

    def tolerates(self, taint: Mapping[str, Any]) -> bool:
        return any(tolerates(each, taint) for each in self.tolerations)


def running_pods(bodies: Iterable[Body] | None) -> Iterator[Pod]:
    """The pods of a cluster that have not ended."""
    for body in bodies or ():
        if lookup(body, "status", "phase") not in ("Succeeded", "Failed"):
            metadata = mapping(body.get("metadata"))
            labels, namespace = mapping(metadata.get("labels")), str(metadata.get("namespace") or "default")
            yield Pod(mapping(body.get("spec")), labels, namespace, name=str(metadata.get("name")))


@dataclass(eq=False)
class Host:
    """A node, with the room and the host ports that the pods on it have left."""

    name: str
    labels: Mapping[str, Any]
    taints: list[dict[str, Any]]
    free: Counter[str] | None
    ports: list[HostPort] = field(default_factory=list)
    # None where the node does not say.
    kubelet_port: int | None = None

    @classmethod
    def of(cls, node: Body) -> "Host":
        taints = [each for each in mappings(lookup(node, "spec", "taints")) if each.get("effect") != "PreferNoSchedule"]
        if lookup(node, "spec", "unschedulable") and not any(each.get("key") == _CORDONED for each in taints):
            taints.append({"key": _CORDONED, "effect": "NoSchedule", "isImplied": True})
        room = lookup(node, "status", "allocatable") or lookup(node, "status", "capacity")
        name, labels = str(lookup(node, "metadata", "name")), mapping(lookup(node, "metadata", "labels"))
        port = lookup(node, "status", "daemonEndpoints", "kubeletEndpoint", "Port")
        kubelet_port = port if type(port) is int and port else None
        return cls(name, labels, taints, thousandths(room) if room else None, kubelet_port=kubelet_port)

    @property
    def written_taints(self) -> list[dict[str, Any]]:
        """Its taints without that of a cordon, since spread counts a node until the taint is really there."""
        return [taint for taint in self.taints if "isImplied" not in taint]

    def copy(self) -> "Host":
        return replace(self, free=None if self.free is None else self.free.copy(), ports=list(self.ports))

    def take(self, pod: Pod) -> None:
        self.ports += pod.host_ports
        if self.free is not None:
            self.free.subtract(pod.requests)


def clashes(wanted: Iterable[HostPort], taken: list[HostPort]) -> list[HostPort]:
    """The wanted ports that are taken."""
    return [port for port in wanted if any(_overlap(port, other) for other in taken)]


def _overlap(one: HostPort, other: HostPort) -> bool:
    addresses = {one.address, other.address}
    share_an_address = len(addresses) == 1 or not addresses.isdisjoint(("", "0.0.0.0"))
    return (one.number, one.protocol) == (other.number, other.protocol) and share_an_address
