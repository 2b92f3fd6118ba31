"""The rules, applied to each object and component that they are for."""

from collections.abc import Iterable, Iterator, Set

from opfit.checks.requirements import has_placeholder
from opfit.checks.rules.containers import container_faults, port_number, port_or_name, resource_faults
from opfit.checks.rules.services import service_faults
from opfit.checks.schemas import as_finding
from opfit.data.paths import format_path, lookup
from opfit.fitting import Component, Workload
from opfit.fitting.operands import Operand, PodTemplate
from opfit.objects.crds import is_custom
from opfit.objects.cursor import Cursor
from opfit.objects.olm import is_csv
from opfit.objects.resource import Resource
from opfit.objects.selectors import selects
from opfit.objects.services import service_references
from opfit.results.codes import Code
from opfit.results.findings import Finding, warning
from opfit.validation.fault import Fault
from opfit.validation.names import invalid, label_selector, labels, spelled
from opfit.validation.placement import placement_faults

_NAME_GRAMMARS = {
    "Namespace": "DNS label",
    "Service": "Service name",
    "StatefulSet": "DNS label",
    **dict.fromkeys(
        ("ConfigMap", "Secret", "ServiceAccount", "Pod", "Deployment", "DaemonSet", "Job", "CronJob"), "name"
    ),
}


def check_rules(
    resources: Iterable[Resource], components: Iterable[Component], bundled: Set[Resource]
) -> Iterator[Finding]:
    """Applies Kubernetes' hand-written rules. OLM installs the `bundled` objects, and replaces their namespace."""
    for resource in resources:
        for fault in _object_faults(resource):
            if resource not in bundled or fault.path != ("metadata", "namespace"):
                yield as_finding(resource, fault)
    for component in components:
        if isinstance(component, PodTemplate):
            yield from _template_findings(component)
        elif isinstance(component, Workload):
            yield from (as_finding(component.resource, fault) for fault in _workload_faults(component))
        elif isinstance(component, Operand):
            yield from _operand_findings(component)


def _object_faults(resource: Resource) -> Iterator[Fault]:
    root = Cursor(resource, (), resource.outline)
    name, spec = root / "metadata" / "name", root / "spec"
    yield from _metadata_faults(root / "metadata")
    if name.value and (grammar := "name" if is_custom(resource) else _NAME_GRAMMARS.get(resource.kind)):
        yield from spelled(name, grammar)
    elif not resource.name and resource.group != "kind.x-k8s.io":
        yield invalid(name, "is required", code=Code.SCHEMA_REQUIRED)
    if (resource.group, resource.kind) == ("", "Service"):
        yield from service_faults(spec)
    elif (resource.group, resource.kind) == ("networking.k8s.io", "NetworkPolicy"):
        yield from label_selector(spec / "podSelector")
        for rule in (*(spec / "ingress").items(), *(spec / "egress").items()):
            yield from (fault for port in (rule / "ports").items() for fault in _policy_port(port))
    for service in service_references(resource):
        yield from port_number(service / "port")


def _metadata_faults(metadata: Cursor) -> Iterator[Fault]:
    yield from labels(metadata / "labels")
    for key, value in (metadata / "annotations").fields():
        yield from spelled(value, "label key", key.lower())
    if (metadata / "namespace").value:
        yield from spelled(metadata / "namespace", "DNS label")


def _policy_port(item: Cursor) -> Iterator[Fault]:
    first, last = item / "port", item / "endPort"
    yield from port_or_name(first)
    yield from port_number(last)
    if type(last.value) is int and (type(first.value) is not int or last.value < first.value):
        yield invalid(last, "needs a numeric port that is not above it", code=Code.PORT_RANGE)


def _workload_faults(workload: Workload) -> Iterator[Fault]:
    yield from placement_faults(workload.pod)
    yield from container_faults(workload.pod)
    if workload.template_path:
        yield from _metadata_faults(workload.template / "metadata")
    if (replicas := workload.replicas) and type(replicas.value) is int and replicas.value < 0:
        yield invalid(replicas, "must not be negative")
    selector = workload.cursor / "spec" / "selector"
    if (workload.resource.group == "apps" or is_csv(workload.resource)) and selector.value is not None:
        yield from label_selector(selector)
        if not any(selector.mapping.values()) or not selects(selector.value, workload.labels):
            yield invalid(selector, "does not select the pods of its own template")
    if not is_csv(workload.resource) and is_custom(workload.resource):
        # Its operator or a trigger may fill in the image.
        return
    for container in (workload.pod / "containers").items():
        if (container / "image").value in (None, ""):
            yield invalid(container / "image", "is required", code=Code.SCHEMA_REQUIRED)


def _template_findings(template: PodTemplate) -> Iterator[Finding]:
    """The faults of a custom resource's pod template, which its operator may fill in before it makes a pod."""
    for fault in _workload_faults(template):
        if not has_placeholder(lookup(template.resource.body, *fault.path), *fault.path[-1:]):
            yield as_finding(template.resource, fault, is_certain=False)


def _operand_findings(operand: Operand) -> Iterator[Finding]:
    """The faults for which an operand's pods would be refused, although the server stores its resource."""
    pod = Cursor.of(Resource(operand.pod_spec()))
    for fault in (*placement_faults(pod), *resource_faults(pod / "containers" / 0 / "resources")):
        binding = next((operand.bindings[str(step)] for step in fault.path if step in operand.bindings), None)
        where = Cursor.of(operand.resource, binding.path if binding else operand.path)
        message = f"the pods of {operand.label} will be refused: {format_path(fault.path)}: {fault.message}"
        yield warning(fault.code, where, message, fault.fix)
