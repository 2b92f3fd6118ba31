"""Ports that lead nowhere. The server takes such objects, and not every listener is declared, so these are warnings."""

from collections.abc import Iterator

from opfit.fitting.port_moves import Listener, PodPorts, Survey, port_flag
from opfit.objects.catalog import Catalog
from opfit.objects.containers import containers, handlers, port_actions
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.objects.services import service_references
from opfit.results.codes import Code
from opfit.results.findings import Finding, listing, warning


def check_wiring(survey: Survey, known: Catalog) -> Iterator[Finding]:
    """Warnings for probes, Services, policies and webhooks. `known` also holds the Services of other releases."""
    for pod in survey.pods.values():
        yield from _probes(pod)
        yield from _shared_numbers(pod)
    for service in survey.catalog.of_kind("Service"):
        pods = [survey.pods[each] for each in survey.index.behind(service)]
        for item in Cursor.of(service, ("spec", "ports")).items():
            yield from _reaches(item / ("targetPort" if (item / "targetPort").value else "port"), pods)
    for policy in survey.catalog.of_kind("NetworkPolicy", "networking.k8s.io"):
        spec = Cursor.of(policy, ("spec",))
        pods = [survey.pods[each] for each in survey.index.selected((spec / "podSelector").value, policy.namespace)]
        for item in (item for rule in (spec / "ingress").items() for item in (rule / "ports").items()):
            if "endPort" not in item.mapping:
                yield from _reaches(item / "port", pods)
    for resource in survey.resources:
        yield from _registrations(known, resource)


def _is_served(pod: PodPorts, port: int | str) -> bool:
    listener = pod.find(port)
    return bool(listener and (listener.declarations or listener.bindings or listener.references or listener.option))


def _reaches(port: Cursor, pods: list[PodPorts]) -> Iterator[Finding]:
    """A warning for a port that none of the pods serves. A pod that declares no port may serve any number."""
    if not pods or type(port.value) not in (int, str) or any(_is_served(pod, port.value) for pod in pods):
        return
    declared = [each.title for pod in pods for each in pod.listeners.values() if each.declarations]
    if declared or isinstance(port.value, str):
        names = listing(pod.workload.name for pod in pods)
        message = f"{port.resource.label} leads to port {port.value}, which {names} is not known to listen on"
        yield warning(Code.PORT_DANGLING, port, message, f"declare that port, or use one of: {listing(declared)}")


def _probes(pod: PodPorts) -> Iterator[Finding]:
    label = pod.workload.label
    for container in containers(pod.workload.pod):
        names = [(each / "name").value for each in (container / "ports").items()]
        for port in (action / "port" for handler in handlers(container) for action in port_actions(handler)):
            listener = pod.find(port.value) if isinstance(port.value, int | str) else None
            if isinstance(port.value, str) and port.value not in names:
                message = f"{label} probes the port {port.value}, which that container does not name"
                yield warning(
                    Code.PORT_DANGLING, port, message, f"use a number, or one of: {listing(filter(None, names))}"
                )
            elif listener and (told := _told_instead(pod, listener)):
                message = f"{label} probes port {listener.number}, and is told to listen on {listing(told)}"
                fix = "make them agree"
                if listener.probes_belong_on:
                    fix = port_flag(pod.workload.name, listener.number, listener.probes_belong_on)
                yield warning(Code.PORT_DANGLING, port, message, fix)


def _told_instead(pod: PodPorts, probed: Listener) -> list[int]:
    """The ports that a container listens on in place of a probed one.

    Probes often use an undeclared default, so only a container whose ports are all accounted for can be judged.
    """
    if probed.probes_belong_on:
        return [probed.probes_belong_on]
    if probed.declarations or probed.bindings or probed.option:
        return []
    own = [each for each in pod.listeners.values() if each.declarations and each.container == probed.container]
    return [each.number for each in own if not each.name] if all(each.bindings for each in own) else []


def _shared_numbers(pod: PodPorts) -> Iterator[Finding]:
    """A warning for each port that two containers declare, although they share one network."""
    for listener in pod.listeners.values():
        first: dict[str, Cursor] = {}
        for declared in (each for each in listener.declarations if each.path[-4] == "containers"):
            if first.setdefault((declared / "protocol").text or "TCP", declared).path[-3] != declared.path[-3]:
                message = f"two containers of {pod.workload.label} declare port {listener.number}, and one can bind it"
                yield warning(Code.PORT_DUPLICATE, declared / "containerPort", message, "give each its own port")


def _registrations(known: Catalog, resource: Resource) -> Iterator[Finding]:
    for reference in (each for each in service_references(resource) if each.value):
        name, port = (reference / "name").text, (reference / "port").value or 443
        service = known.find("Service", name, (reference / "namespace").text)
        ports = [(each / "port").value for each in Cursor.of(service, ("spec", "ports")).items()] if service else []
        if service is None:
            message = f"{resource.label} calls the Service {name}, which is not among the sources"
            yield warning(Code.PORT_DANGLING, reference / "name", message, "make sure that something else creates it")
        elif port not in ports and Cursor.of(service, ("spec", "type")).value != "ExternalName":
            message = f"{resource.label} calls port {port} of {service.label}, which has no such port"
            yield warning(Code.PORT_DANGLING, reference / "port", message, f"use one of: {listing(ports)}")
