"""Objects other than Services that name a pod's port by number: policies, monitors, routes and a kind cluster."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec import Struct

from opfit.fitting.components import Workload
from opfit.fitting.ports.listeners import Listener
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.objects.selectors import selects

if TYPE_CHECKING:
    from opfit.fitting.ports.survey import Survey

_MONITORING = "monitoring.coreos.com"


class Rule(Struct, frozen=True):
    """An entry of a policy, a monitor or a route that names a port."""

    item: Cursor
    port: Cursor
    # Whether it also covers pods that are not among the objects.
    serves_others: bool = False


def rules_by_workload(survey: "Survey") -> dict[Workload, list[Rule]]:
    found: dict[Workload, list[Rule]] = {}
    for rule, workloads in (*_policy_rules(survey), *_monitor_rules(survey), *_route_rules(survey)):
        for workload in dict.fromkeys(workloads):
            found.setdefault(workload, []).append(rule)
    return found


def kind_mappings(survey: "Survey", host_port: int) -> Iterator[Cursor]:
    """A kind node is a container, so its `containerPort` is the pod's host port."""
    for cluster in survey.catalog.of_kind("Cluster", "kind.x-k8s.io"):
        for cursor in Cursor.of(cluster, ("nodes",)).items():
            for mapping in (cursor / "extraPortMappings").items():
                if (mapping / "containerPort").value == host_port:
                    yield from (
                        mapping / key for key in ("containerPort", "hostPort") if (mapping / key).value == host_port
                    )


def _policy_rules(survey: "Survey") -> Iterator[tuple[Rule, list[Workload]]]:
    for policy in survey.catalog.of_kind("NetworkPolicy", "networking.k8s.io"):
        spec = Cursor.of(policy, ("spec",))
        selected = survey.index.selected((spec / "podSelector").mapping, policy.namespace)
        for rule in (spec / "ingress").items():
            yield from ((Rule(item, item / "port"), selected) for item in (rule / "ports").items())
        for rule in (spec / "egress").items():
            peers = [_peer_workloads(survey, peer) for peer in (rule / "to").items()]
            is_wide = not all(peers) or not all((peer / "podSelector").value for peer in (rule / "to").items())
            for item in (rule / "ports").items():
                yield Rule(item, item / "port", is_wide), [workload for peer in peers for workload in peer]


def _peer_workloads(survey: "Survey", peer: Cursor) -> list[Workload]:
    pods, namespaces = (peer / "podSelector").value, (peer / "namespaceSelector").value
    if namespaces is None:
        return survey.index.selected(pods, peer.resource.namespace)
    anywhere = survey.index.selected(pods or {}, "")
    return [each for each in anywhere if selects(namespaces, _namespace_labels(survey, each.namespace))]


def _namespace_labels(survey: "Survey", name: str) -> dict[str, str]:
    namespace = survey.catalog.find("Namespace", name)
    own = Cursor.of(namespace, ("metadata", "labels")).mapping if namespace else {}
    return own | {"kubernetes.io/metadata.name": name}


def _watched(monitor: Resource) -> list[str]:
    choice = Cursor.of(monitor, ("spec", "namespaceSelector"))
    names = [each.text for each in (choice / "matchNames").items()]
    return [""] if (choice / "any").value else names or [monitor.namespace]


def _monitor_rules(survey: "Survey") -> Iterator[tuple[Rule, list[Workload]]]:
    for monitor in survey.catalog.of_kind("PodMonitor", _MONITORING):
        spec = Cursor.of(monitor, ("spec",))
        selected = [
            pod for scope in _watched(monitor) for pod in survey.index.selected((spec / "selector").value, scope)
        ]
        for item in (spec / "podMetricsEndpoints").items():
            yield from ((Rule(item, item / field), selected) for field in ("targetPort", "portNumber"))
    monitors = survey.catalog.of_kind("ServiceMonitor", _MONITORING)
    for item in (item for monitor in monitors for item in Cursor.of(monitor, ("spec", "endpoints")).items()):
        if type((item / "targetPort").value) is int:
            scopes, selector = _watched(item.resource), Cursor.of(item.resource, ("spec", "selector")).value
            services = [
                service
                for service in survey.catalog.of_kind("Service")
                if ("" in scopes or service.namespace in ("", *scopes))
                and selects(selector, Cursor.of(service, ("metadata", "labels")).mapping)
            ]
            yield Rule(item, item / "targetPort"), [pod for service in services for pod in _behind(survey, service)]


def _route_rules(survey: "Survey") -> Iterator[tuple[Rule, list[Workload]]]:
    """An OpenShift Route names the pod's port, not the Service's."""
    for route in survey.catalog.of_kind("Route", "route.openshift.io"):
        spec = Cursor.of(route, ("spec",))
        if service := survey.catalog.find("Service", (spec / "to" / "name").text, route.namespace):
            yield Rule(spec / "port", spec / "port" / "targetPort"), _behind(survey, service)


def _behind(survey: "Survey", service: Resource) -> list[Workload]:
    return survey.index.behind(Cursor.of(service, ("spec", "selector")).mapping, service.namespace)


def covers_by_range(rule: Rule, listener: Listener) -> range | None:
    """A policy's `port` to `endPort`, where the listener is in it."""
    first, last = rule.port.value, (rule.item / "endPort").value
    span = range(first, last + 1) if type(first) is int and type(last) is int else range(0)
    return span if listener.number in span else None
