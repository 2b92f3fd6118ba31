"""Objects other than Services that name a pod's port by number: policies, monitors, routes and a kind cluster."""

from collections.abc import Iterator

from msgspec import Struct

from opfit.fitting.components import Workload
from opfit.fitting.pod_index import PodIndex
from opfit.fitting.ports.listener import Listener
from opfit.objects.catalog import Catalog
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.objects.selectors import selects

_MONITORING = "monitoring.coreos.com"


class PortRule(Struct, frozen=True):
    """An entry of a policy, a monitor or a route that names a port."""

    item: Cursor
    port: Cursor
    # Whether it also covers pods that are not among the objects.
    serves_others: bool = False


def rules_by_workload(catalog: Catalog, index: PodIndex) -> dict[Workload, list[PortRule]]:
    found: dict[Workload, list[PortRule]] = {}
    for rule, workloads in (
        *_policy_rules(catalog, index),
        *_monitor_rules(catalog, index),
        *_route_rules(catalog, index),
    ):
        for workload in dict.fromkeys(workloads):
            found.setdefault(workload, []).append(rule)
    return found


def kind_mappings(catalog: Catalog, host_port: int) -> Iterator[Cursor]:
    """A kind cluster's mappings of a host port. Its node is a container, so that is their `containerPort`."""
    for cluster in catalog.of_kind("Cluster", "kind.x-k8s.io"):
        for cursor in Cursor.of(cluster, ("nodes",)).items():
            for mapping in (cursor / "extraPortMappings").items():
                if (mapping / "containerPort").value == host_port:
                    yield from (
                        mapping / key for key in ("containerPort", "hostPort") if (mapping / key).value == host_port
                    )


def _policy_rules(catalog: Catalog, index: PodIndex) -> Iterator[tuple[PortRule, list[Workload]]]:
    for policy in catalog.of_kind("NetworkPolicy", "networking.k8s.io"):
        spec = Cursor.of(policy, ("spec",))
        selected = index.selected((spec / "podSelector").mapping, policy.namespace)
        for rule in (spec / "ingress").items():
            yield from ((PortRule(item, item / "port"), selected) for item in (rule / "ports").items())
        for rule in (spec / "egress").items():
            peers = [_peer_workloads(catalog, index, peer) for peer in (rule / "to").items()]
            is_wide = not all(peers) or not all((peer / "podSelector").value for peer in (rule / "to").items())
            for item in (rule / "ports").items():
                yield PortRule(item, item / "port", is_wide), [workload for peer in peers for workload in peer]


def _peer_workloads(catalog: Catalog, index: PodIndex, peer: Cursor) -> list[Workload]:
    pods, namespaces = (peer / "podSelector").value, (peer / "namespaceSelector").value
    if namespaces is None:
        return index.selected(pods, peer.resource.namespace)
    anywhere = index.selected(pods or {}, "")
    return [each for each in anywhere if selects(namespaces, _namespace_labels(catalog, each.namespace))]


def _namespace_labels(catalog: Catalog, name: str) -> dict[str, str]:
    namespace = catalog.find("Namespace", name)
    own = Cursor.of(namespace, ("metadata", "labels")).mapping if namespace else {}
    return own | {"kubernetes.io/metadata.name": name}


def _watched(monitor: Resource) -> list[str]:
    choice = Cursor.of(monitor, ("spec", "namespaceSelector"))
    names = [each.text for each in (choice / "matchNames").items()]
    return [""] if (choice / "any").value else names or [monitor.namespace]


def _monitor_rules(catalog: Catalog, index: PodIndex) -> Iterator[tuple[PortRule, list[Workload]]]:
    for monitor in catalog.of_kind("PodMonitor", _MONITORING):
        spec = Cursor.of(monitor, ("spec",))
        selected = [pod for scope in _watched(monitor) for pod in index.selected((spec / "selector").value, scope)]
        for item in (spec / "podMetricsEndpoints").items():
            yield from ((PortRule(item, item / field), selected) for field in ("targetPort", "portNumber"))
    monitors = catalog.of_kind("ServiceMonitor", _MONITORING)
    for item in (item for monitor in monitors for item in Cursor.of(monitor, ("spec", "endpoints")).items()):
        if type((item / "targetPort").value) is int:
            scopes, selector = _watched(item.resource), Cursor.of(item.resource, ("spec", "selector")).value
            services = [
                service
                for service in catalog.of_kind("Service")
                if ("" in scopes or service.namespace in ("", *scopes))
                and selects(selector, Cursor.of(service, ("metadata", "labels")).mapping)
            ]
            yield PortRule(item, item / "targetPort"), [pod for service in services for pod in index.behind(service)]


def _route_rules(catalog: Catalog, index: PodIndex) -> Iterator[tuple[PortRule, list[Workload]]]:
    """The ports of OpenShift Routes, which are the pod's and not the Service's."""
    for route in catalog.of_kind("Route", "route.openshift.io"):
        spec = Cursor.of(route, ("spec",))
        if service := catalog.find("Service", (spec / "to" / "name").text, route.namespace):
            yield PortRule(spec / "port", spec / "port" / "targetPort"), index.behind(service)


def covers_by_range(rule: PortRule, listener: Listener) -> range | None:
    """A policy's `port` to `endPort`, where the listener is in it."""
    first, last = rule.port.value, (rule.item / "endPort").value
    span = range(first, last + 1) if type(first) is int and type(last) is int else range(0)
    return span if listener.number in span else None
