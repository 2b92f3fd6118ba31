"""Fixes for a host port that is taken: a flag that moves it to a number that is free."""

from collections import Counter
from collections.abc import Iterable
from enum import IntEnum
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from opfit.checks.facts import Facts
from opfit.checks.node_ports import allowed_range
from opfit.checks.scheduling.pod_sets import PodSet
from opfit.checks.scheduling.topology import Snapshot
from opfit.fitting import Workload
from opfit.fitting.port_moves import PortPlan, plan_move, port_flag, suggestions
from opfit.profile.profile import Move
from opfit.results.findings import listing

# Nodes commonly use these without a pod that declares them: etcd, the API server, the kubelet, kube-proxy and the like.
_NODE_PORTS = (2379, 2380, 2381, 6443, 9099, 9100, *range(10248, 10260))
# Below these a process needs a privilege, and above them Linux picks the ports of outgoing connections.
_FIRST, _LAST = 1024, 32767


class Movable(IntEnum):
    NO = 0
    UNVERIFIED = 1
    YES = 2


class _Way(NamedTuple):
    movable: Movable
    # The `from` of the move, and what follows the comma in its flag.
    source: int | str = 0
    suffix: str = ""
    note: str = ""


class PortFixes:
    """Chooses free host ports. One port of one component gets the same number each time, and no other gets it."""

    def __init__(self, pod_sets: list[PodSet], snapshot: Snapshot, facts: Facts) -> None:
        self._pod_sets, self._snapshot, self._facts = pod_sets, snapshot, facts
        self._chosen: dict[tuple[PodSet, int], int] = {}

    def preference(self, pod_set: PodSet, number: int) -> tuple[Movable, bool]:
        """How readily a port can move. Of two components that clash, the one with the greater preference should."""
        return _way(pod_set, number).movable, (pod_set, number) in self._chosen

    def fix(self, pod_set: PodSet, numbers: Iterable[int]) -> str:
        flags, notes, fixed = [], [], []
        for number in dict.fromkeys(numbers):
            way = _way(pod_set, number)
            if way.movable is Movable.NO:
                fixed.append(number)
            else:
                flags.append(port_flag(self._name(pod_set), way.source, self._free(pod_set, number), way.suffix))
            if way.note:
                notes.append(f"(unverified for {number}: {way.note})")
        if fixed:
            notes.append(
                f"opfit knows no way to move port {listing(fixed)} of {pod_set.component.name} alone: "
                "keep it on other nodes, or name the arg or env var that sets the port in a move"
            )
        return "; ".join(filter(None, (" ".join(flags), *notes)))

    def _name(self, pod_set: PodSet) -> str:
        component = pod_set.component
        namesakes = Counter(each.name for each in pod_set.fitted.components)
        is_ambiguous = namesakes[component.name] > 1 and component.namespace
        return f"{component.namespace}/{component.name}" if is_ambiguous else component.name

    def _free(self, pod_set: PodSet, number: int) -> int:
        if (pod_set, number) not in self._chosen:
            taken = self._taken | set(self._chosen.values())
            nearby = chain(range(max(number + 1, _FIRST), _LAST + 1), range(_FIRST, 65536))
            self._chosen[pod_set, number] = next((each for each in nearby if each not in taken), number)
        return self._chosen[pod_set, number]

    @cached_property
    def _taken(self) -> set[object]:
        """The numbers in use on any node or in any component, so that a fix is good wherever its pod lands."""
        taken: set[object] = {*_NODE_PORTS, *allowed_range(self._facts)[0]}
        for host in self._snapshot.hosts.values():
            taken.update(port.number for port in host.ports)
            taken.add(host.kubelet_port)
        for pod_set in self._pod_sets:
            taken.update(port.number for port in pod_set.pod.bound_ports)
            # Moves are never chained, so a number that one leaves cannot be another's target.
            taken.update(move.port for move in _moves(pod_set))
        for survey in {pod_set.survey for pod_set in self._pod_sets}:
            for pod in survey.pods.values():
                taken.update(pod.listeners, (mention.port for found in pod.mentions.values() for mention in found))
        return taken


def _moves(pod_set: PodSet) -> tuple[Move, ...]:
    return pod_set.component.settings(pod_set.fitted.profile).ports


def _way(pod_set: PodSet, number: int) -> _Way:
    workload = pod_set.component
    if not isinstance(workload, Workload) or workload not in pod_set.survey.pods:
        return _Way(Movable.NO)
    for move in _moves(pod_set):
        was_made = (workload, number) in pod_set.fitted.former_ports or move.only == "hostPort"
        if move.to == number and was_made and move.only != "service":
            # A later move with the same `from` replaces the one that brought the port here.
            ways = {"arg": move.arg, "env": move.env, "configMap": move.config_map, "only": move.only}
            ways["with"] = move.with_
            return _Way(Movable.YES, move.from_, ",".join(f"{key}={value}" for key, value in ways.items() if value))
    listener = pod_set.survey.pods[workload].find(number)
    if listener and listener.is_on_host and isinstance(plan_move(pod_set.survey, listener), PortPlan):
        return _Way(Movable.YES, number)
    if pod_set.pod.spec.get("hostNetwork") is not True:
        return _Way(Movable.YES, number, "only=hostPort")
    if listener and not listener.bindings and (guesses := suggestions(listener)):
        return _Way(Movable.UNVERIFIED, number, guesses[0].way, guesses[0].reason)
    return _Way(Movable.NO)
