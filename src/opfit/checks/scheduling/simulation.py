"""The components' pods placed on the nodes, one by one, as the scheduler's filters allow."""

from collections import Counter
from collections.abc import Iterator, Set
from dataclasses import dataclass

from opfit.checks.facts import Facts
from opfit.checks.scheduling.filters import Reason, mismatches, shortage
from opfit.checks.scheduling.free_ports import PortFixes
from opfit.checks.scheduling.pod_sets import PodSet
from opfit.checks.scheduling.pods import Host, running_pods
from opfit.checks.scheduling.topology import Snapshot, Topology
from opfit.checks.scheduling.volumes import stranded_claims
from opfit.data.paths import lookup
from opfit.results.codes import Code
from opfit.results.findings import Finding, error, finding, listing, warning
from opfit.settings.table import ADMISSION_HINT

_MOST_REASONS = 6


@dataclass
class Placing:
    """What comes of placing one pod set."""

    # The nodes that could each take its first pod.
    nodes: list[Host]
    placed: list[Host]
    wanted: int
    # Why nodes take no more of its pods, with the number of nodes for each group of reasons.
    reasons: Counter[tuple[Reason, ...]]


def schedule(
    pod_sets: list[PodSet],
    cluster: Snapshot,
    fixes: PortFixes,
    facts: Facts,
    clashing: Set[tuple[PodSet, int]] = frozenset(),
) -> tuple[dict[PodSet, list[str]], list[tuple[PodSet, Finding]]]:
    """The nodes that each pod set could start on, and findings on those that cannot start.

    Only pods with no choice of node count against the others, since the rest may come in any order. The
    `clashing` host ports have been reported already, so a pod set that only they keep out gets no second finding.
    """
    forced, together = cluster.copy(), cluster.copy()
    placements: dict[PodSet, list[str]] = {}
    findings: list[tuple[PodSet, Finding]] = []
    choices = {
        each: [host for host in forced.hosts.values() if not any(mismatches(each.pod, host))] for each in pod_sets
    }
    for pod_set in sorted(
        pod_sets, key=lambda each: (bool(each.pod.pod_terms("podAffinity")), not each.pod.daemon, len(choices[each]))
    ):
        outcome = _place(pod_set, forced, choices[pod_set])
        placements[pod_set] = sorted(host.name for host in outcome.nodes)
        if not _is_explained(pod_set, outcome, clashing):
            findings += [(pod_set, found) for found in _judge(pod_set, outcome, fixes, facts)]
        is_placed = outcome.wanted and len(outcome.placed) == outcome.wanted
        if is_placed and facts.volumes and pod_set.is_workload and (stranded := list(_out_of_reach(pod_set, facts))):
            findings += [(pod_set, found) for found in stranded]
            placements[pod_set] = []
        if pod_set.is_lasting and outcome.placed:
            shared = _place(pod_set, together, choices[pod_set])
            if len(shared.placed) < len(outcome.placed) == outcome.wanted and not _is_explained(
                pod_set, shared, clashing
            ):
                message = f"{pod_set.component.label} fits alone, and may not beside the other components"
                explained = _explained(message, pod_set, shared, fixes)
                findings.append((pod_set, warning(Code.SCHEDULE_CROWDED, pod_set.where, *explained)))
            for host in shared.placed:
                together.place(pod_set.pod, host)
            if pod_set.pod.daemon or len(outcome.nodes) == 1:
                for host in outcome.placed:
                    forced.place(pod_set.pod, host)
            else:
                for snapshot in (forced, together):
                    snapshot.expected += [(pod_set.pod, host) for host in outcome.nodes]
    return placements, findings


def snapshot_of(pod_sets: list[PodSet], facts: Facts) -> Snapshot:
    """The nodes and their pods. Pods of the components themselves are left out, since installing replaces them."""
    hosts = (Host.of(node) for node in facts.nodes or ())
    snapshot = Snapshot({host.name: host for host in hosts}, facts.namespaces or {})
    own: dict[str, list[PodSet]] = {}
    for pod_set in pod_sets:
        own.setdefault(pod_set.pod.namespace, []).append(pod_set)
    for pod in running_pods(facts.pods):
        host = snapshot.hosts.get(str(pod.spec.get("nodeName")))
        if host and not any(each.owns(pod) for each in own.get(pod.namespace, ())):
            snapshot.place(pod, host)
    return snapshot


def _place(pod_set: PodSet, snapshot: Snapshot, matching: list[Host]) -> Placing:
    """Tries to place all replicas. The snapshot is not changed."""
    pod, topology = pod_set.pod, Topology(pod_set.pod, snapshot)
    hosts = {host.name: snapshot.hosts[host.name] for host in matching}

    def objection(name: str) -> Reason | None:
        has_replica = hosts[name] is not snapshot.hosts[name]
        return shortage(pod, hosts[name], has_replica=has_replica) or topology.objection(hosts[name])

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
    return Placing(nodes, placed, wanted, reasons)


def _is_explained(pod_set: PodSet, outcome: Placing, clashing: Set[tuple[PodSet, int]]) -> bool:
    """Whether pods stay out only for these host ports, of all the nodes that they would otherwise be allowed on."""
    # The reasons that other pods cause are those that preemption could lift.
    reasons = [each for group in outcome.reasons for each in group if each.may_preempt]
    return bool(reasons) and all(
        each.taken_ports and all((pod_set, number) in clashing for number in each.taken_ports) for each in reasons
    )


def _judge(pod_set: PodSet, outcome: Placing, fixes: PortFixes, facts: Facts) -> Iterator[Finding]:
    label, total = pod_set.component.label, len(facts.nodes or ())
    nodes = "1 node" if total == 1 else f"{total} nodes"
    if pod_set.pod.daemon and not outcome.wanted:
        explained = _explained(f"{label} matches none of {nodes}", pod_set, outcome, fixes)
        yield warning(Code.DAEMONSET_NO_NODE, pod_set.where, *explained)
    elif len(outcome.placed) < outcome.wanted:
        share = f"only {len(outcome.placed)} of the {outcome.wanted} pods of {label} can be scheduled on {nodes}"
        headline = share if outcome.placed else f"{label} cannot be scheduled on any of {nodes}"
        message, fix = _explained(headline, pod_set, outcome, fixes)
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


def _out_of_reach(pod_set: PodSet, facts: Facts) -> Iterator[Finding]:
    """An error if a volume that the pods already have is on none of the nodes that they may run on."""
    component = pod_set.component
    if stranded := stranded_claims(component.resource, pod_set.pod.spec, facts.volumes, facts.nodes or ()):
        lines = [f"only these reach the claim {name}: {listing(nodes, 3)}" for name, nodes in stranded.items()]
        headline = f"{component.label} cannot be scheduled on any node that reaches its volume"
        fix = "give it a placement that allows those nodes, or move the data to a new claim first"
        yield error(Code.UNSCHEDULABLE, pod_set.where, "\n".join([headline, *lines[:_MOST_REASONS]]), fix)


def _explained(headline: str, pod_set: PodSet, outcome: Placing, fixes: PortFixes) -> tuple[str, str]:
    """A message and a fix. The fix is for the nodes that need least."""
    groups = sorted(outcome.reasons.items(), key=lambda group: (len(group[0]), -group[1]))
    lines = [f"{count} {', and '.join(_agreeing(each.text, count) for each in reasons)}" for reasons, count in groups]
    if len(lines) > _MOST_REASONS:
        lines[_MOST_REASONS:] = [f"and {len(lines) - _MOST_REASONS} more groups of nodes"]
    offered = []
    for reasons, _ in groups:
        if len(reasons) == len(groups[0][0]):
            own = [each.fix or fixes.fix(pod_set, each.taken_ports) for each in reasons]
            if all(own):
                offered.append(" and ".join(own))
    return "\n".join([headline, *lines]), "; or ".join(offered[:3])


def _agreeing(text: str, count: int) -> str:
    verb, _, rest = text.partition(" ")
    singular = {"have": "has", "are": "is", "do": "does", "lack": "lacks", "hold": "holds"}
    return f"{singular.get(verb, verb)} {rest}" if count == 1 else text
