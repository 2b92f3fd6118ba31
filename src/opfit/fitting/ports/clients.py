"""Whatever names a Service's own port by number, and so has to follow when that number moves."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from opfit.fitting.embedded import tree_of
from opfit.fitting.entries import tree_entries
from opfit.fitting.ports.listeners import PodPorts
from opfit.fitting.ports.mentions import Mention, mentions
from opfit.objects.catalog import same_namespace
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.objects.services import service_references
from opfit.results.changes import Site

# A pod of a headless Service comes first in its name.
_CLUSTER_NAME = re.compile(r"(?:[^.]+\.)??([^.]+)\.([^.]+)\.svc(?:\..*)?|([^.]+)(?:\.([^.]+))?")


class _ServiceClient(NamedTuple):
    """A site that holds a port of the Service with this name and namespace."""

    name: str
    namespace: str
    port: object
    site: Site


class Clients:
    """The sites that dial each Service's ports by number."""

    def __init__(self, resources: list[Resource], pods: Iterable[PodPorts]) -> None:
        self._by_service: dict[str, list[_ServiceClient]] = {}
        for client in _all_clients(resources, pods):
            self._by_service.setdefault(client.name, []).append(client)

    def of(self, service: Resource, port: int) -> list[Site]:
        clients = self._by_service.get(service.name, [])
        return [
            each.site for each in clients if each.port == port and same_namespace(each.namespace, service.namespace)
        ]


def _all_clients(resources: list[Resource], pods: Iterable[PodPorts]) -> Iterator[_ServiceClient]:
    for resource in resources:
        yield from _references(resource)
    for pod in pods:
        for found in pod.mentions.values():
            yield from (client for mention in found for client in _dialled(mention))
    for config in (each for each in resources if (each.group, each.kind) == ("", "ConfigMap")):
        for mention in mentions(tree_entries(tree_of(Cursor.of(config, ("data",))))):
            yield from _dialled(mention)


def _dialled(mention: Mention) -> Iterator[_ServiceClient]:
    if named := _CLUSTER_NAME.fullmatch(mention.host):
        own = mention.site.resource.namespace
        name, namespace = named[1] or named[3], named[2] or named[4] or own
        yield _ServiceClient(name, own if "$" in namespace else namespace, mention.port, mention.site)
        if named[4]:
            yield _ServiceClient(named[4], own, mention.port, mention.site)


def _references(resource: Resource) -> Iterator[_ServiceClient]:
    for service in service_references(resource):
        if service.value:
            port = service / "port"
            yield _ServiceClient(
                (service / "name").text, (service / "namespace").text, port.value or 443, Site.of(port)
            )
    if resource.kind == "Ingress":
        spec = Cursor.of(resource, ("spec",))
        paths = (path for rule in (spec / "rules").items() for path in (rule / "http" / "paths").items())
        for backend in (spec / "defaultBackend", spec / "backend", *(path / "backend" for path in paths)):
            for name, port in (
                (backend / "service" / "name", backend / "service" / "port" / "number"),
                (backend / "serviceName", backend / "servicePort"),
            ):
                yield _ServiceClient(name.text, resource.namespace, port.value, Site.of(port))
    elif resource.group == "gateway.networking.k8s.io":
        for rule in Cursor.of(resource, ("spec", "rules")).items():
            for backend in (rule / "backendRefs").items():
                if (backend / "kind").value in (None, "Service"):
                    namespace, port = (backend / "namespace").text or resource.namespace, backend / "port"
                    yield _ServiceClient((backend / "name").text, namespace, port.value, Site.of(port))
