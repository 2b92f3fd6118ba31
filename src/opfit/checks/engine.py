"""Every check, over fitted objects and what is known of the cluster."""

from dataclasses import dataclass

from opfit.checks.facts import Facts
from opfit.checks.node_ports import check_node_ports
from opfit.checks.port_rules import check_port_rules
from opfit.checks.requirements import check_requirements
from opfit.checks.rules.objects import check_rules
from opfit.checks.scheduling.conflicts import contradiction, host_port_clashes
from opfit.checks.scheduling.pod_sets import pod_sets
from opfit.checks.scheduling.simulation import schedule
from opfit.checks.schemas import check_schemas
from opfit.checks.wiring import check_wiring
from opfit.fitting.engine import Fitted
from opfit.results.codes import Code
from opfit.results.findings import Finding, has_errors

_NO_FACTS = Facts()


@dataclass(frozen=True)
class Placement:
    """The nodes that a pod of the component could start on."""

    component: str
    nodes: list[str]


@dataclass(frozen=True)
class Report:
    findings: list[Finding]
    placements: list[Placement]
    # How many objects were checked.
    objects: int = 0

    @property
    def ok(self) -> bool:
        return not has_errors(self.findings)


def check(fitted: Fitted, facts: Facts = _NO_FACTS) -> Report:
    """The findings of the fitting come first."""
    resources, sites = fitted.resources, fitted.sites
    of_schemas = list(check_schemas(resources, sites.known, facts))
    reported = {(each.object, each.path, each.file, each.line) for each in of_schemas}
    of_rules = check_rules(resources, fitted.components)
    findings = [
        *fitted.findings,
        *of_schemas,
        *(each for each in of_rules if (each.object, each.path, each.file, each.line) not in reported),
        *check_port_rules(resources, sites.context.recipes, facts),
        *check_node_ports(resources, facts),
        *check_wiring(sites.ports()),
        *check_requirements(fitted, facts),
    ]
    # What is malformed has been reported, and cannot be reasoned about.
    malformed = {each.object for each in of_schemas if each.code == Code.SCHEMA_TYPE}
    wanted = [each for each in pod_sets(fitted.components) if each.component.resource.label not in malformed]
    contradictions = {pod_set: found for pod_set in wanted if (found := contradiction(pod_set))}
    possible = [pod_set for pod_set in wanted if pod_set not in contradictions]
    findings += [*contradictions.values(), *host_port_clashes(possible)]
    placements = []
    if facts.nodes is not None:
        nodes, of_scheduling = schedule(possible, facts)
        findings += of_scheduling
        placements = [Placement(pod_set.component.name, nodes.get(pod_set, [])) for pod_set in wanted]
    return Report(fitted.profile.without_accepted(dict.fromkeys(findings)), placements, len(resources))
