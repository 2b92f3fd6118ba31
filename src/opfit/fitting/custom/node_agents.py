"""Whether a part of a custom resource becomes a DaemonSet, which a top-level node selector must not narrow."""

import re
from enum import Enum, auto
from typing import Any

from opfit.data.paths import lookup
from opfit.fitting.custom.levels import Level
from opfit.fitting.custom.pod_specs import says_daemon
from opfit.fitting.custom.switches import description_of, has_count
from opfit.fitting.entries import words_of
from opfit.objects.catalog import Catalog
from opfit.objects.crds import properties
from opfit.objects.cursor import Cursor
from opfit.objects.olm import CSV_KIND, OLM_GROUP
from opfit.objects.rbac import RBAC_GROUP, Grant, csv_grants

_DAEMON_SET = re.compile(r"daemon[ _]?set", re.IGNORECASE)
_OTHER_WORKLOAD = re.compile(r"Deployment|(?i:stateful[ _]?set)")
_AGENTS = (("agent",), ("daemon",), ("node",), ("node", "plugin"), ("node", "exporter"))
# Only a pod that looks after its node has fields like these.
_OF_THE_NODE = re.compile(
    r"containerlog|mountpropagation|kubelet(?:dir|path|root)|(?:cri|runtime)socket", re.IGNORECASE
)
_STORAGE = re.compile(r"storage|persist|claim", re.IGNORECASE)


class NodeAgent(Enum):
    NO = auto()
    MAYBE = auto()
    YES = auto()


def judge_node_agent(level: Level, known: Catalog) -> NodeAgent:
    """Whether its pods are a DaemonSet's: by a field that says so, by what their fields mention, or by their name."""
    sections = [each.section for each in level.holders if not each.stem]
    kind = words_of(level.main.section.cursor.resource.kind)
    if "daemonset" in "".join((*kind, *level.key)) or any(says_daemon(each.cursor, each.schema) for each in sections):
        return NodeAgent.YES
    if any(has_count(schema) or _chooses_its_workload(schema) for schema in level.schemas):
        return NodeAgent.NO
    daemons, others = _mentions(level)
    if daemons > others or (not others and any(map(_OF_THE_NODE.search, _field_names(level)))):
        return NodeAgent.YES
    return NodeAgent.NO if others else _by_rights(level, _created_by_operator(level, known))


def _by_rights(level: Level, created: list[list[str]]) -> NodeAgent:
    """Judge pods that show no number by their name, and by the workloads that their operator may create."""
    if name := _agent_name(level):
        if any("daemonsets" in each for each in created):
            return NodeAgent.YES
        if created and not any("*" in each for each in created):
            return NodeAgent.NO
        # Many an `agent` is a Deployment.
        return NodeAgent.MAYBE if name == ("agent",) else NodeAgent.YES
    if level.key or any(map(_STORAGE.search, _field_names(level))):
        return NodeAgent.NO
    # Generated roles list every workload, ReplicaSets too, and tell nothing.
    is_allowed = any("daemonsets" in each and "replicasets" not in each for each in created)
    return NodeAgent.MAYBE if is_allowed else NodeAgent.NO


def _agent_name(level: Level) -> tuple[str, ...] | None:
    """The last words of its name, if node agents are called so. A section inside an agent's is one of its modes."""
    cursor = level.main.section.cursor
    around = (words for step in cursor.path if (words := words_of(str(step)))[-1:] == ("agent",))
    names = [level.key or words_of(cursor.resource.kind), *around]
    return next((each for name in names for each in _AGENTS if name[-len(each) :] == each), None)


def _created_by_operator(level: Level, known: Catalog) -> list[list[str]]:
    """For each role that names the resource's group and may create workloads of `apps`, the names of those."""
    group = level.main.section.cursor.resource.group
    roles = (role for kind in ("ClusterRole", "Role") for role in known.of_kind(kind, RBAC_GROUP))
    rule_sets = [list(Cursor.of(role, ("rules",)).items()) for role in roles]
    for csv in known.of_kind(CSV_KIND, OLM_GROUP):
        rule_sets.append([rule for _, grant in csv_grants(csv) for rule in grant.rules])
    own = (
        rules for rules in rule_sets if any(e in (group, "*") for rule in rules for e in (rule / "apiGroups").sequence)
    )
    created = (Grant("", True, "", rules).allowed("create") for rules in own)
    return [names for pairs in created if (names := [name for of, name in pairs if of in ("apps", "*")])]


def _field_names(level: Level) -> list[str]:
    return [name for schema in level.schemas for name in properties(schema)]


def _mentions(level: Level) -> tuple[int, int]:
    """How often its fields and descriptions mention a DaemonSet, and how often another kind of workload."""
    schemas = [*level.schemas, *(each for schema in level.schemas for each in properties(schema).values())]
    # A description starts with the name of its own field.
    descriptions = (description_of(each).partition(" ")[2] for each in schemas)
    text = " ".join((*map(str.title, _field_names(level)), *descriptions))
    return len(_DAEMON_SET.findall(text)), len(_OTHER_WORKLOAD.findall(text))


def _chooses_its_workload(schema: Any) -> bool:
    """Whether a field chooses between a DaemonSet and another kind, as `mode` or `useDaemonSet` does."""
    return any(
        _DAEMON_SET.search(name if lookup(each, "type") == "boolean" else str(lookup(each, "enum")))
        for name, each in properties(schema).items()
    )
