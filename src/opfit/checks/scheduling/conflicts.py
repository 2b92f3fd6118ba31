"""What is wrong on any nodes: node rules that no node can meet, and host ports of pods that must share a node."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

from opfit.checks.scheduling.pod_sets import PodSet
from opfit.checks.scheduling.pods import Pod, clashes, mappings
from opfit.checks.scheduling.topology import Snapshot
from opfit.objects.selectors import requirement_holds
from opfit.results.codes import Code
from opfit.results.findings import Finding, error, finding

_HOSTNAME = "kubernetes.io/hostname"
_NAME = "metadata.name"
Requirements = list[dict[str, Any]]


def _alternatives(pod: Pod) -> list[Requirements]:
    """A node has to meet all of any one."""
    fixed = pod.selector | ({_NAME: pod.spec["nodeName"]} if pod.spec.get("nodeName") else {})
    always = [{"key": key, "operator": "In", "values": [value]} for key, value in fixed.items()]
    terms = [mappings(term.get("matchExpressions")) + mappings(term.get("matchFields")) for term in pod.node_terms]
    return [always + term for term in terms if term] if terms else [always]


def _possible_values(requirements: Requirements, key: str, others: Requirements) -> list[dict[str, Any]]:
    """Labels that meet the requirements on `key`, from a sample with one of each kind that any rule tells apart."""
    named = [
        str(value) for each in (*requirements, *others) for value in each.get("values") or () if each.get("key") == key
    ]
    numbers = [
        str(int(text) + step)
        for text in named
        if text.removeprefix("-").isdecimal() and len(text) < 20
        for step in (-1, 1)
    ]
    sample: list[dict[str, Any]] = [{}, *({key: value} for value in dict.fromkeys((*named, *numbers, "\0other")))]
    return [
        labels
        for labels in sample
        if all(requirement_holds(each, labels) for each in requirements if each.get("key") == key)
    ]


def _impossible_key(requirements: Requirements) -> str | None:
    keys = (str(each.get("key")) for each in requirements)
    return next((key for key in keys if not _possible_values(requirements, key, [])), None)


def _implies(own: Requirements, other: Requirements) -> bool:
    return all(
        requirement_holds(each, labels)
        for each in other
        for labels in _possible_values(own, str(each.get("key")), other)
    )


def contradiction(pod_set: PodSet) -> Finding | None:
    pod = pod_set.pod
    keys = [_impossible_key(each) for each in _alternatives(pod)]
    near, apart = pod.pod_terms("podAffinity"), pod.pod_terms("podAntiAffinity")
    if all(keys):
        why = (
            f"its node selector and required node affinity contradict each other on {keys[0]}"
            if keys
            else "its node affinity has only empty terms"
        )
    elif any(term in apart for term in near):
        why = "it requires to be both near and apart from the same pods"
    else:
        return None
    fix = "correct the profile; `replace: [affinity]` or `replace: [nodeSelector]` drops upstream's rule"
    return error(
        Code.AFFINITY_CONTRADICTION, pod_set.where, f"{pod_set.component.label} can run on no node: {why}", fix
    )


def host_port_clashes(pod_sets: list[PodSet]) -> Iterator[Finding]:
    exposed = [each for each in pod_sets if each.pod.host_ports and each.replicas]
    for pod_set in exposed:
        if pod_set.replicas > 1 and not pod_set.pod.daemon and _pinned_to(pod_set.pod):
            port = pod_set.pod.host_ports[0][0]
            message = f"the replicas of {pod_set.component.label} all need host port {port} on one node"
            yield error(Code.HOST_PORT_CLASH, pod_set.where, message, "use one replica, or allow more nodes")
    by_number: dict[str, list[PodSet]] = {}
    for pod_set in exposed:
        for number in {str(port[0]) for port in pod_set.pod.host_ports}:
            by_number.setdefault(number, []).append(pod_set)
    for one, other in dict.fromkeys(pair for sharing in by_number.values() for pair in combinations(sharing[:50], 2)):
        taken = clashes(one.pod.host_ports, other.pod.host_ports)
        must = taken and (_follows(one.pod, other.pod) or _follows(other.pod, one.pod))
        may = taken and one.pod.daemon and other.pod.daemon and _can_meet(one.pod, other.pod)
        if must or may:
            names, port = f"{one.component.label} and {other.component.label}", taken[0][0]
            message = f"{names} both need host port {port}, and {'must' if must else 'may'} share a node"
            fix = f"--port {other.component.name}:{port}=PORT, or keep them apart with a nodeSelector"
            yield finding("error" if must else "warning", Code.HOST_PORT_CLASH, other.where, message, fix)


def _pinned_to(pod: Pod) -> set[str]:
    """The one node's name, if the pod allows no other."""
    for key in (_NAME, _HOSTNAME):
        values = {labels.get(key) for each in _alternatives(pod) for labels in _possible_values(each, key, [])}
        if len(values) == 1 and None not in values:
            return set(map(str, values))
    return set()


def _can_meet(one: Pod, other: Pod) -> bool:
    return any(_impossible_key(mine + theirs) is None for mine in _alternatives(one) for theirs in _alternatives(other))


def _follows(pod: Pod, other: Pod) -> bool:
    """Whether `other` is on every node that `pod` can be on."""
    if _pinned_to(pod) & _pinned_to(other):
        return True
    if any(
        term.get("topologyKey") == _HOSTNAME and Snapshot({}, {}).is_meant(term, pod, other)
        for term in pod.pod_terms("podAffinity")
    ):
        return True
    covers = all(any(_implies(mine, theirs) for theirs in _alternatives(other)) for mine in _alternatives(pod))
    tolerates_as_much = pod.daemon or all(
        each in other.tolerations or {"operator": "Exists"} in other.tolerations for each in pod.tolerations
    )
    return other.daemon and covers and tolerates_as_much
