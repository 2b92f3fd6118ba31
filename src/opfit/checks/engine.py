"""Every check, over fitted objects and what is known of the cluster."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from opfit.checks.admission.limit_ranges import check_limit_ranges, limits_by_namespace
from opfit.checks.admission.pod_security import check_pod_security
from opfit.checks.admission.quotas import check_quotas
from opfit.checks.bundles import installed_by_olm
from opfit.checks.facts import Facts
from opfit.checks.node_ports import check_node_ports, node_port_holders
from opfit.checks.port_rules import check_port_rules
from opfit.checks.repeated_keys import check_repeated_keys
from opfit.checks.requirements import check_requirements
from opfit.checks.rules.objects import check_rules
from opfit.checks.scheduling.conflicts import contradiction
from opfit.checks.scheduling.free_ports import PortFixes
from opfit.checks.scheduling.host_ports import check_host_ports
from opfit.checks.scheduling.pod_sets import PodSet, pod_sets
from opfit.checks.scheduling.rollouts import check_rollout
from opfit.checks.scheduling.simulation import schedule, snapshot_of
from opfit.checks.schemas import check_schemas
from opfit.checks.wiring import check_wiring
from opfit.fitting import Fitted
from opfit.objects.catalog import Catalog
from opfit.objects.secrets import is_encrypted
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


def check(fitted: Fitted, facts: Facts = _NO_FACTS, *, finds_repeated_keys: bool = True) -> Report:
    """Checks one release, after the findings of its fit. Finding repeated keys parses every CRD's schemas."""
    return check_together({"": fitted}, facts, finds_repeated_keys=finds_repeated_keys)[""]


def check_together(
    releases: Mapping[str, Fitted], facts: Facts = _NO_FACTS, *, finds_repeated_keys: bool = True
) -> dict[str, Report]:
    """A report for each of several releases, by name, that share one cluster.

    One release's CRDs, Namespaces and other objects serve the others, and all compete for ports, quota and nodes.
    A clash is reported once, in the release whose profile its fix is for.
    """
    known = _catalog_of(releases.values())
    limits, node_ports = limits_by_namespace(known, facts), node_port_holders(facts)
    findings: dict[str, list[Finding]] = {}
    wanted: dict[str, list[PodSet]] = {}
    for name, fitted in releases.items():
        survey, of_objects = fitted.sites.ports(), list(_check_objects(fitted, known, facts))
        findings[name] = [
            *fitted.findings,
            *of_objects,
            *check_port_rules(fitted.resources, fitted.sites.context.recipes, facts),
            *check_node_ports(fitted.resources, facts, node_ports),
            *check_wiring(survey, known),
            *check_requirements(fitted, known, facts),
        ]
        if finds_repeated_keys:
            findings[name] += check_repeated_keys(fitted.resources)
        # What is malformed has been reported, and cannot be reasoned about.
        malformed = {each.ref for each in of_objects if each.code == Code.SCHEMA_TYPE}
        wanted[name] = [
            each for each in pod_sets(fitted, survey, limits) if each.component.resource.ref not in malformed
        ]
        for pod_set in wanted[name]:
            findings[name] += [*check_pod_security(pod_set, known, facts), *check_limit_ranges(pod_set, limits)]
    release_of = {pod_set: name for name, own in wanted.items() for pod_set in own}
    nodes, of_pods = _check_pods(list(release_of), known, facts)
    for pod_set, found in of_pods:
        findings[release_of[pod_set]].append(found)
    reports = {}
    for name, fitted in releases.items():
        placements = []
        if facts.nodes is not None:
            placements = [Placement(pod_set.component.name, nodes.get(pod_set, [])) for pod_set in wanted[name]]
        reported = fitted.profile.without_accepted(dict.fromkeys(findings[name]))
        reports[name] = Report(reported, placements, len(fitted.resources))
    return reports


def _catalog_of(releases: Collection[Fitted]) -> Catalog:
    """All objects of the releases and their cluster. One in the sources hides the live one that it will replace."""
    related = (each for fitted in releases for each in fitted.sites.context.related)
    return Catalog([*related, *(each for fitted in releases for each in fitted.resources)])


def _check_objects(fitted: Fitted, known: Catalog, facts: Facts) -> Iterator[Finding]:
    """The findings of schemas and rules. A field that fails its schema is not reported again by a rule."""
    bundled = installed_by_olm(fitted.resources)
    readable = [each for each in fitted.resources if not is_encrypted(each)]
    of_schemas = list(check_schemas(readable, known, facts, bundled))
    reported = {(each.ref, each.path) for each in of_schemas}
    yield from of_schemas
    for found in check_rules(readable, fitted.components, bundled):
        if (found.ref, found.path) not in reported:
            yield found


def _check_pods(
    wanted: list[PodSet], known: Catalog, facts: Facts
) -> tuple[dict[PodSet, list[str]], list[tuple[PodSet, Finding]]]:
    """The nodes that each pod set could start on, and what comes of all the pods together."""
    contradictions = {pod_set: found for pod_set in wanted if (found := contradiction(pod_set))}
    possible = [pod_set for pod_set in wanted if pod_set not in contradictions]
    snapshot = snapshot_of(possible, facts)
    fixes = PortFixes(possible, snapshot, facts)
    of_ports = list(check_host_ports(possible, snapshot, fixes))
    findings = [*contradictions.items(), *((each.pod_set, each.finding) for each in of_ports)]
    nodes: dict[PodSet, list[str]] = {}
    if facts.nodes is not None:
        clashing = {port for each in of_ports if each.finding.severity == "error" for port in each.explains}
        nodes, of_scheduling = schedule(possible, snapshot, fixes, facts, clashing)
        findings += of_scheduling
    for pod_set in possible:
        findings += [(pod_set, found) for found in check_rollout(pod_set, nodes.get(pod_set, []), facts)]
    return nodes, [*findings, *check_quotas(possible, nodes, known, facts)]
