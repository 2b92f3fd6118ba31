"""A rolling update that never ends, because the new pod waits for a host port that the old pod holds."""

import json
import math
import shlex
from collections.abc import Iterator
from typing import Any

from opfit.checks.facts import Facts
from opfit.checks.scheduling.conflicts import pinned_to
from opfit.checks.scheduling.pod_sets import PodSet
from opfit.checks.scheduling.pods import Pod, clashes, mapping, running_pods
from opfit.checks.upgrade import is_within
from opfit.data.paths import lookup
from opfit.fitting import Workload
from opfit.objects.olm import is_csv
from opfit.results.codes import Code
from opfit.results.findings import Finding, warning

_STOP_FIRST = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}


def check_rollout(pod_set: PodSet, nodes: list[str], facts: Facts) -> Iterator[Finding]:
    """Warns of an update that would wait for the old pod's host port. A pod could start on `nodes` without it."""
    workload, pod = pod_set.component, pod_set.pod
    if not isinstance(workload, Workload) or not pod.bound_ports or not pod_set.replicas:
        return
    if workload.kind == "DaemonSet":
        field = "updateStrategy"
        is_stuck = _count((workload.cursor / "spec" / field / "rollingUpdate" / "maxSurge").value, 100) > 0
    elif workload.kind == "Deployment" or is_csv(workload.resource):
        field, live = "strategy", facts.deployments.get((pod.namespace, workload.name))
        strategy = (workload.cursor / "spec" / field).mapping or mapping(lookup(live, field))
        is_updated = not is_within(workload.template.value, lookup(live, "template"))
        has_no_room = bool(pinned_to(pod)) or (is_updated and _has_no_spare_node(pod_set, nodes, facts))
        is_stuck = has_no_room and _starts_before_stopping(strategy, pod_set.replicas)
    else:
        return
    if is_stuck:
        message = (
            f"a rolling update of {workload.label} will hang: the old pod holds host port {pod.bound_ports[0].number} "
            "until the new one is ready, and the new one has no other node to start on"
        )
        yield warning(Code.HOST_PORT_ROLLOUT, workload.cursor / "spec" / field, message, _fix(workload, field))


def _fix(workload: Workload, field: str) -> str:
    in_source = f"set {field}.rollingUpdate to maxSurge: 0 and maxUnavailable: 1 in the source"
    if (workload.cursor / "spec" / field).value or is_csv(workload.resource):
        # The next install, or OLM, would undo a patch.
        return in_source
    namespace = ["-n", workload.namespace] if workload.namespace else []
    patch = json.dumps({"spec": {field: _STOP_FIRST}}, separators=(",", ":"))
    return (
        f"{in_source}, or run: {shlex.join(['kubectl', *namespace, 'patch', 'deployment', workload.name, '-p', patch])}"
    )


def _count(value: object, replicas: int) -> float:
    """A number of pods, or a percentage of the replicas, not yet rounded."""
    if isinstance(value, str) and value.endswith("%") and value[:-1].isdecimal():
        return int(value[:-1]) * replicas / 100
    return value if type(value) is int else 0


def _starts_before_stopping(strategy: dict[str, Any], replicas: int) -> bool:
    """Whether an update starts a new pod first, as by default for up to three replicas."""
    rolling = {"maxSurge": "25%", "maxUnavailable": "25%"} | mapping(strategy.get("rollingUpdate"))
    surge, unavailable = (_count(rolling[name], replicas) for name in ("maxSurge", "maxUnavailable"))
    return strategy.get("type") != "Recreate" and surge > 0 and math.floor(unavailable) == 0


def _has_no_spare_node(pod_set: PodSet, nodes: list[str], facts: Facts) -> bool:
    held = {
        old.spec.get("nodeName") for old in running_pods(facts.pods) if pod_set.owns(old) and _holds(old, pod_set.pod)
    }
    return bool(nodes) and held.issuperset(nodes)


def _holds(old: Pod, new: Pod) -> bool:
    """Whether an old pod has a port that the new one needs. Its undeclared ports are taken to be the same."""
    has_undeclared = old.spec.get("hostNetwork") is True and bool(new.undeclared_ports)
    return has_undeclared or bool(clashes(new.bound_ports, old.host_ports))
