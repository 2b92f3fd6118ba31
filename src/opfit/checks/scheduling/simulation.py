"""The components' pods placed on the nodes, one by one, as the scheduler's filters allow."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from opfit.checks.facts import Facts
from opfit.checks.scheduling.filters import Reason, mismatches, shortage
from opfit.checks.scheduling.pod_sets import PodSet
from opfit.checks.scheduling.pods import Host, Pod, mapping
from opfit.checks.scheduling.topology import Snapshot, Topology
from opfit.data.paths import lookup
from opfit.fitting.custom.filling import ADMISSION_HINT
from opfit.objects.selectors import has_labels
from opfit.results.codes import Code
from opfit.results.findings import Finding, finding, warning

_MOST_REASONS = 6


@dataclass
class Outcome:
    """`nodes` could each take its first pod. `reasons` say, for each node, why it takes no more."""

    nodes: list[Host]
    placed: list[Host]
    wanted: int
    reasons: Counter[tuple[Reason, ...]]


def schedule(pod_sets: list[PodSet], facts: Facts) -> tuple[dict[PodSet, list[str]], list[Finding]]:
    """Only pods with no choice of node count against the others, since the rest may come in any order."""
    forced = _world(pod_sets, facts)
    together = forced.copy()
    placements: dict[PodSet, list[str]] = {}
    findings: list[Finding] = []
    choices = {
        each: [host for host in forced.hosts.values() if not any(mismatches(each.pod, host))] for each in pod_sets
    }
    for pod_set in sorted(
        pod_sets, key=lambda each: (bool(each.pod.pod_terms("podAffinity")), not each.pod.daemon, len(choices[each]))
    ):
        outcome = _place(pod_set, forced, choices[pod_set])
        placements[pod_set] = sorted(host.name for host in outcome.nodes)
        findings += _judge(pod_set, outcome, facts)
        if pod_set.is_lasting and outcome.placed:
            shared = _place(pod_set, together, choices[pod_set])
            if len(shared.placed) < len(outcome.placed) == outcome.wanted:
                message = f"{pod_set.component.label} fits alone, and may not beside the other components"
                findings.append(warning(Code.SCHEDULE_CROWDED, pod_set.where, *_explained(message, shared)))
            for host in shared.placed:
                together.place(pod_set.pod, host)
            if pod_set.pod.daemon or len(outcome.nodes) == 1:
                for host in outcome.placed:
                    forced.place(pod_set.pod, host)
            else:
                for snapshot in (forced, together):
                    snapshot.expected += [(pod_set.pod, host) for host in outcome.nodes]
    return placements, findings


def _world(pod_sets: list[PodSet], facts: Facts) -> Snapshot:
    """Pods of the components themselves are left out, since installing replaces them."""
    hosts = (Host.of(node) for node in facts.nodes or ())
    snapshot = Snapshot({host.name: host for host in hosts}, facts.namespaces or {})
    own: dict[str, list[PodSet]] = {}
    for pod_set in pod_sets:
        own.setdefault(pod_set.pod.namespace, []).append(pod_set)
    for body in facts.pods or ():
        metadata, spec = mapping(body.get("metadata")), mapping(body.get("spec"))
        pod = Pod(spec, mapping(metadata.get("labels")), str(metadata.get("namespace") or "default"))
        host = snapshot.hosts.get(str(spec.get("nodeName")))
        is_own = any(_is_pod_of(each, str(metadata.get("name")), pod) for each in own.get(pod.namespace, ()))
        if host and not is_own and lookup(body, "status", "phase") not in ("Succeeded", "Failed"):
            snapshot.place(pod, host)
    return snapshot


def _is_pod_of(pod_set: PodSet, name: str, pod: Pod) -> bool:
    component = pod_set.component
    if component.kind == "Pod":
        return name == component.name
    # Template labels change between versions. A selector cannot.
    selector = (component.cursor / "spec" / "selector" / "matchLabels").mapping or component.labels
    names = component.names
    return has_labels(selector, pod.labels) if selector else any(name.startswith(f"{each}-") for each in names)


def _place(pod_set: PodSet, snapshot: Snapshot, matching: list[Host]) -> Outcome:
    """Leaves the world as it is."""
    pod, topology = pod_set.pod, Topology(pod_set.pod, snapshot)
    hosts = {host.name: snapshot.hosts[host.name] for host in matching}

    def objection(name: str) -> Reason | None:
        return shortage(pod, hosts[name]) or topology.objection(hosts[name])

    nodes = [host for name, host in hosts.items() if not objection(name)]
    wanted, placed, candidates = len(hosts) if pod.daemon else pod_set.replicas, list[Host](), list(hosts)
    while candidates and len(placed) < wanted:
        before = len(placed)
        for name in candidates:
            if len(placed) < wanted and not objection(name):
                hosts[name] = hosts[name].copy()
                hosts[name].take(pod)
                topology.add_replica(hosts[name])
                placed.append(hosts[name])
        # A node without limits could take replicas for ever.
        if pod.daemon or len(placed) == before or len(placed) > 100_000:
            break
    reasons = Counter[tuple[Reason, ...]]()
    if len(placed) < wanted or not nodes:
        taken = {host.name for host in placed if pod.daemon}
        reasons.update((reason,) for name in hosts if name not in taken and (reason := objection(name)))
        if not (pod.daemon and hosts):
            reasons.update(tuple(mismatches(pod, host)) for name, host in snapshot.hosts.items() if name not in hosts)
    return Outcome(nodes, placed, wanted, reasons)


def _judge(pod_set: PodSet, outcome: Outcome, facts: Facts) -> Iterator[Finding]:
    label, total = pod_set.component.label, len(facts.nodes or ())
    nodes = f"{total} node{'s' * (total != 1)}"
    if pod_set.pod.daemon and not outcome.wanted:
        yield warning(Code.DAEMONSET_NO_NODE, pod_set.where, *_explained(f"{label} matches none of {nodes}", outcome))
    elif len(outcome.placed) < outcome.wanted:
        share = f"only {len(outcome.placed)} of the {outcome.wanted} pods of {label} can be scheduled on {nodes}"
        message, fix = _explained(
            share if outcome.placed else f"{label} cannot be scheduled on any of {nodes}", outcome
        )
        priority = lookup(facts.priority_classes, str(pod_set.pod.spec.get("priorityClassName")), "value") or 0
        is_outranked = any((lookup(pod, "spec", "priority") or 0) < priority for pod in facts.pods or ())
        may_preempt = is_outranked and any(each[0].may_preempt for each in outcome.reasons)
        if may_preempt:
            message += "\nits priority may let it evict other pods"
        if "tolerations" not in pod_set.component.takes:
            fix = ADMISSION_HINT
        if not total:
            fix = "add a node; where they come on demand, install with --skip-checks"
        is_certain = pod_set.is_whole and not may_preempt
        yield finding("error" if is_certain else "warning", Code.UNSCHEDULABLE, pod_set.where, message, fix)


def _explained(headline: str, outcome: Outcome) -> tuple[str, str]:
    """The fix offered is for the nodes that need least."""
    groups = sorted(outcome.reasons.items(), key=lambda group: (len(group[0]), -group[1]))
    lines = [f"{count} {', and '.join(_agreeing(each.text, count) for each in reasons)}" for reasons, count in groups]
    rest = [f"and {len(lines) - _MOST_REASONS} more groups of nodes"] * (len(lines) > _MOST_REASONS)
    fixes = [" and ".join(each.fix for each in reasons) for reasons, _ in groups if all(each.fix for each in reasons)]
    nearest = [fix for fix, (reasons, _) in zip(fixes, groups, strict=False) if len(reasons) == len(groups[0][0])]
    return "\n".join([headline, *lines[:_MOST_REASONS], *rest]), "; or ".join(nearest[:3])


def _agreeing(text: str, count: int) -> str:
    verb, _, rest = text.partition(" ")
    singular = {"have": "has", "are": "is", "do": "does", "lack": "lacks", "hold": "holds"}
    return f"{singular.get(verb, verb)} {rest}" if count == 1 else text
