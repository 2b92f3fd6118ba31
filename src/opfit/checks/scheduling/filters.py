"""Why a node cannot take a pod, whatever other pods there are around it."""

from collections.abc import Iterator
from typing import NamedTuple

from opfit.checks.scheduling.pods import Host, Pod, clashes, mappings
from opfit.objects.selectors import has_labels, requirement_holds

_CONDITION_TAINT = "node.kubernetes.io/"


class Reason(NamedTuple):
    """`text` follows a number of nodes, as in "3 have the taint ..."."""

    text: str
    fix: str = ""
    may_preempt: bool = False


def matches_labels(pod: Pod, host: Host) -> bool:
    if not has_labels(pod.selector, host.labels):
        return False
    terms = [(mappings(term.get("matchExpressions")), mappings(term.get("matchFields"))) for term in pod.node_terms]
    return not terms or any(
        (on_labels or on_fields)
        and all(requirement_holds(each, host.labels) for each in on_labels)
        and all(requirement_holds(each, {"metadata.name": host.name}) for each in on_fields)
        for on_labels, on_fields in terms
    )


def mismatches(pod: Pod, host: Host) -> Iterator[Reason]:
    """What rules the node out even when it is empty."""
    if (named := pod.spec.get("nodeName")) and named != host.name:
        yield Reason(f"are not the nodeName {named}")
    elif missing := [f"{key}={value}" for key, value in pod.selector.items() if host.labels.get(key) != value]:
        yield Reason(f"lack the label {missing[0]}", f"label a node {missing[0]}, or choose another --node-selector")
    elif not matches_labels(pod, host):
        yield Reason(
            "do not match its required node affinity", "change the affinity; `replace: [affinity]` drops upstream's"
        )
    # A pod that names its node passes the scheduler by, and the kubelet only minds NoExecute.
    taints = [
        each for each in host.taints if not pod.tolerates(each) and (not named or each.get("effect") == "NoExecute")
    ]
    if taints:
        texts = [
            f"{each.get('key')}{'=' * bool(each.get('value'))}{each.get('value') or ''}:{each.get('effect')}"
            for each in taints
        ]
        is_unwell = any(text.startswith(_CONDITION_TAINT) for text in texts)
        fix = "uncordon or repair a node" if is_unwell else " ".join(f"--toleration {text}" for text in texts)
        yield Reason(f"have the taint{'s' * (len(texts) > 1)} {' and '.join(texts)}", fix)


def shortage(pod: Pod, host: Host) -> Reason | None:
    """What the pods that are there leave it short of."""
    if taken := clashes(pod.host_ports, host.ports):
        return Reason(f"have host port {taken[0][0]} in use", f"--port {taken[0][0]}=PORT, or fewer replicas", True)
    for name, amount in pod.requests.items() if host.free is not None else ():
        if host.free is not None and amount > host.free[name]:
            fix = "add a node" if name == "pods" else f"--resources requests.{name}=LESS, or add a node"
            return Reason(
                "hold as many pods as they may" if name == "pods" else f"have too little {name} free", fix, True
            )
    return None
