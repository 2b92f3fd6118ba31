"""What follows from the node rules of pods alone: that no node can meet them, or that two pods must share one."""

from typing import Any

from opfit.checks.scheduling.pod_sets import PodSet
from opfit.checks.scheduling.pods import Pod, mappings
from opfit.checks.scheduling.topology import Snapshot
from opfit.objects.selectors import requirement_holds
from opfit.results.codes import Code
from opfit.results.findings import Finding, error

_HOSTNAME = "kubernetes.io/hostname"
_NAME = "metadata.name"
Requirements = list[dict[str, Any]]


def _alternatives(pod: Pod) -> list[Requirements]:
    """The pod's alternative lists of requirements. A node has to meet all of one list."""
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


def pinned_to(pod: Pod) -> set[str]:
    """The one node's name, if the pod allows no other."""
    for key in (_NAME, _HOSTNAME):
        values = {labels.get(key) for each in _alternatives(pod) for labels in _possible_values(each, key, [])}
        if len(values) == 1 and None not in values:
            return set(map(str, values))
    return set()


def can_meet(one: Pod, other: Pod) -> bool:
    return any(_impossible_key(mine + theirs) is None for mine in _alternatives(one) for theirs in _alternatives(other))


def follows(pod: Pod, other: Pod) -> bool:
    """Whether `other` is on every node that `pod` can be on."""
    if pinned_to(pod) & pinned_to(other):
        return True
    if any(
        term.get("topologyKey") == _HOSTNAME and Snapshot({}, {}).is_meant(term, pod, other)
        for term in pod.pod_terms("podAffinity")
    ):
        return True
    covers = all(any(_implies(mine, theirs) for theirs in _alternatives(other)) for mine in _alternatives(pod))
    return other.daemon and covers and (pod.daemon or all(map(other.tolerates, pod.tolerations)))
