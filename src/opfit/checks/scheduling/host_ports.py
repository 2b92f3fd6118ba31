"""Host ports that something else on the same node needs: a replica, another component, the kubelet or another pod."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from opfit.checks.scheduling.conflicts import can_meet, follows, pinned_to
from opfit.checks.scheduling.filters import mismatches
from opfit.checks.scheduling.free_ports import PortFixes
from opfit.checks.scheduling.pod_sets import PodSet
from opfit.checks.scheduling.pods import Host, HostPort, clashes
from opfit.checks.scheduling.topology import Snapshot
from opfit.fitting.operands import Operand
from opfit.results.codes import Code
from opfit.results.findings import Finding, Severity, finding, listing

_DEFAULT_KUBELET_PORT = 10250
# More components than this on one port would give more findings than anyone reads.
_MOST_SHARERS = 50


class PortFinding(NamedTuple):
    """A finding about host ports, with the pod set that its fix moves."""

    pod_set: PodSet
    finding: Finding
    # The pod sets and port numbers that it is about, where the scheduler would object to the same clash.
    explains: tuple[tuple[PodSet, int], ...] = ()


def check_host_ports(pod_sets: list[PodSet], snapshot: Snapshot, fixes: PortFixes) -> Iterator[PortFinding]:
    hosts = {
        each: [host for host in snapshot.hosts.values() if not any(mismatches(each.pod, host))]
        for each in pod_sets
        if each.pod.bound_ports and each.replicas
    }
    for pod_set, own in hosts.items():
        all_ports = tuple((pod_set, port.number) for port in pod_set.pod.bound_ports)
        yield from (PortFinding(pod_set, found, all_ports) for found in _replicas(pod_set, own))
        for found in (*_kubelet(pod_set, own, fixes), *_other_pods(pod_set, own, fixes)):
            yield PortFinding(pod_set, found)
    yield from (PortFinding(each, _unknown(each)) for each in pod_sets if _hides_its_ports(each))
    by_number: dict[int, list[PodSet]] = {}
    for pod_set in hosts:
        for number in dict.fromkeys(port.number for port in pod_set.pod.bound_ports):
            by_number.setdefault(number, []).append(pod_set)
    for number, sharing in by_number.items():
        for one, other in combinations(sharing[:_MOST_SHARERS], 2):
            if severity := _severity_of_pair(one, other, number, hosts):
                moving = max(other, one, key=lambda each: fixes.preference(each, number))
                names = f"{one.component.label} and {other.component.label}"
                message = (
                    f"{names} both need host port {number}, and {'must' if severity == 'error' else 'may'} share a node"
                )
                found = _clash(severity, moving, message, fixes.fix(moving, [number]))
                yield PortFinding(moving, found, ((one, number), (other, number)))


def _hides_its_ports(pod_set: PodSet) -> bool:
    component, pod = pod_set.component, pod_set.pod
    is_unstated = isinstance(component, Operand) and component.host_ports is None
    is_on_host = True in (pod.spec.get("hostNetwork"), (component.cursor / "hostNetwork").value)
    return is_unstated and is_on_host and bool(pod_set.replicas) and not pod.host_ports


def _unknown(pod_set: PodSet) -> Finding:
    message = f"{pod_set.component.label} uses the host's network, and nothing says which ports it takes there"
    fix = "state its `hostPorts` in a recipe, so that they are checked"
    return finding("warning", Code.HOST_PORTS_UNKNOWN, pod_set.where, message, fix)


def _clash(severity: Severity, pod_set: PodSet, message: str, fix: str) -> Finding:
    return finding(severity, Code.HOST_PORT_CLASH, pod_set.where, message, fix)


def _replicas(pod_set: PodSet, hosts: list[Host]) -> Iterator[Finding]:
    pod, label = pod_set.pod, pod_set.component.label
    if pod_set.replicas < 2 or pod.daemon:
        return
    number = pod.bound_ports[0].number
    # With a declared port, the scheduler keeps the replicas apart, and too few nodes make them unschedulable.
    if pinned_to(pod) or (not pod.host_ports and 0 < len(hosts) < pod_set.replicas):
        message = f"replicas of {label} must share a node, and each needs host port {number}"
        yield _clash("error", pod_set, message, "use fewer replicas, or allow more nodes")
    elif not pod.host_ports and not pod.pod_terms("podAntiAffinity"):
        message = f"replicas of {label} may share a node, since they do not declare their host port {number}"
        yield _clash("warning", pod_set, message, "declare it under `ports`, or require anti-affinity between them")


def _kubelet(pod_set: PodSet, hosts: list[Host], fixes: PortFixes) -> Iterator[Finding]:
    """Clashes with the kubelet's port. The scheduler does not know of it, and starts a pod that cannot bind."""
    stated = {host.kubelet_port for host in hosts}
    for number in dict.fromkeys(port.number for port in pod_set.pod.bound_ports if port.protocol == "TCP"):
        need = f"{pod_set.component.label} needs host port {number}"
        if number in stated:
            names = listing((host.name for host in hosts if host.kubelet_port == number), 3)
            message = f"{need}, which the kubelet has on {names}"
            yield _clash("error", pod_set, message, fixes.fix(pod_set, [number]))
        elif number == _DEFAULT_KUBELET_PORT and (not hosts or None in stated):
            message = f"{need}, which is the kubelet's port unless the cluster has changed it"
            yield _clash("warning", pod_set, message, fixes.fix(pod_set, [number]))


def _other_pods(pod_set: PodSet, hosts: list[Host], fixes: PortFixes) -> Iterator[Finding]:
    """Clashes of undeclared ports with running pods. The scheduler only avoids a node for a declared one."""
    for port in pod_set.pod.undeclared_ports:
        if taken := [host.name for host in hosts if clashes([port], host.ports)]:
            message = (
                f"{pod_set.component.label} listens on host port {port.number} without declaring it, "
                f"and another pod has that port on {listing(taken, 3)}"
            )
            is_certain = pod_set.pod.daemon or len(taken) == len(hosts)
            yield _clash("error" if is_certain else "warning", pod_set, message, fixes.fix(pod_set, [port.number]))


def _severity_of_pair(one: PodSet, other: PodSet, number: int, hosts: dict[PodSet, list[Host]]) -> Severity | None:
    def numbered(ports: list[HostPort]) -> list[HostPort]:
        return [port for port in ports if port.number == number]

    if not clashes(numbered(one.pod.bound_ports), other.pod.bound_ports):
        return None
    if _is_always_beside(one, other, hosts) or _is_always_beside(other, one, hosts):
        return "error"
    are_daemons = one.pod.daemon and other.pod.daemon
    if hosts[one] and hosts[other] and not are_daemons and set(hosts[one]).isdisjoint(hosts[other]):
        return None
    is_kept_apart = clashes(one.pod.host_ports, other.pod.host_ports) and not are_daemons
    return "warning" if not is_kept_apart and can_meet(one.pod, other.pod) else None


def _is_always_beside(pod_set: PodSet, other: PodSet, hosts: dict[PodSet, list[Host]]) -> bool:
    """Whether `other` is on every node that the pod set can be on, by their rules or on these nodes."""
    own, others = set(hosts[pod_set]), set(hosts[other])
    is_on_all_its_nodes = other.pod.daemon or other.replicas >= len(others)
    are_lasting = pod_set.is_lasting and other.is_lasting
    return follows(pod_set.pod, other.pod) or (bool(own) and own <= others and is_on_all_its_nodes and are_lasting)
