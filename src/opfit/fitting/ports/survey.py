"""Every listener among the objects, and everything that holds its number, inside its pod and beyond it."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Struct

from opfit.fitting.components import Workload
from opfit.fitting.inputs import InputReader
from opfit.fitting.pod_index import PodIndex
from opfit.fitting.ports.clients import Clients
from opfit.fitting.ports.listener import Listener
from opfit.fitting.ports.listeners import PORT_ANNOTATION, PodPorts
from opfit.fitting.ports.outside import PortRule, kind_mappings, rules_by_workload
from opfit.objects.catalog import Catalog
from opfit.objects.cursor import Cursor
from opfit.objects.olm import is_csv
from opfit.objects.resource import Resource
from opfit.results.changes import Site

if TYPE_CHECKING:
    from opfit.recipes.model import ContainerPort

Options = Callable[[Workload], dict[str, Sequence["ContainerPort"]]]


class ServicePort(Struct, frozen=True):
    """An item of a Service's `ports`. Its `target` is absent where it is implicit."""

    cursor: Cursor

    @property
    def service(self) -> Resource:
        return self.cursor.resource

    @property
    def port(self) -> Cursor:
        return self.cursor / "port"

    @property
    def target(self) -> Cursor:
        return self.cursor / "targetPort"

    @property
    def is_direct(self) -> bool:
        """Whether its number is what the outside dials: on a load balancer's address, or on the pod's own."""
        spec = Cursor.of(self.service, ("spec",))
        return bool((spec / "type").value == "LoadBalancer" or (spec / "clusterIP").value == "None")


class Survey:
    """All workloads' listeners, and the sites that have to follow each. A change to the objects makes it stale."""

    def __init__(self, resources: list[Resource], workloads: list[Workload], options: Options) -> None:
        self.resources = resources
        self.catalog = Catalog(resources)
        self.index = PodIndex(workloads)
        reader = InputReader(self.catalog)
        self.pods = {workload: PodPorts(workload, reader, options(workload)) for workload in workloads}
        self.services: dict[Listener, list[ServicePort]] = {}
        self.definitions: dict[Listener, list[Site]] = {}
        for service in self.catalog.of_kind("Service"):
            self._add_service(service)
        for workload in workloads:
            for number, site in _olm_targets(workload):
                self.definitions.setdefault(self.pods[workload].listener(number), []).append(site)
        for pod in self.pods.values():
            pod.link()

    @property
    def listeners(self) -> list[Listener]:
        return [listener for pod in self.pods.values() for _, listener in sorted(pod.listeners.items())]

    @cached_property
    def clients(self) -> Clients:
        return Clients(self.resources, self.pods.values())

    @cached_property
    def rules(self) -> dict[Workload, list[PortRule]]:
        return rules_by_workload(self.catalog, self.index)

    @cached_property
    def holders(self) -> dict[Site, list[Listener]]:
        """For each site, the listeners that depend on it. They can only move together."""
        found: dict[Site, list[Listener]] = {}
        for listener in self.listeners:
            for site in self.sites(listener):
                found.setdefault(site, []).append(listener)
        return found

    def sites(self, listener: Listener) -> list[Site]:
        """Every site that has to change when a listener moves."""
        sites = [*listener.bindings, *listener.references, *self.definitions.get(listener, ())]
        for service_port in self.services.get(listener, ()):
            sites += self._service_sites(service_port, listener.number)
        if listener.is_on_host:
            sites += map(Site.of, kind_mappings(self.catalog, listener.number))
        sites += [Site.of(rule.port) for rule in self.rules_for(listener)]
        return list(dict.fromkeys(sites))

    def rules_for(self, listener: Listener) -> list[PortRule]:
        rules = self.rules.get(listener.workload, ())
        return [rule for rule in rules if rule.port.value == listener.number and "endPort" not in rule.item.mapping]

    def equal_service_ports(self, listener: Listener) -> list[ServicePort]:
        """The Service ports that lead to a listener and have its number."""
        return [each for each in self.services.get(listener, ()) if each.port.value == listener.number]

    def outer_sites(self, service_port: ServicePort) -> list[Site]:
        """A Service's own number, and all that dials it."""
        return [Site.of(service_port.port), *self.clients.of(service_port.service, service_port.port.value)]

    def _service_sites(self, service_port: ServicePort, number: int) -> Iterator[Site]:
        moves_too = service_port.is_direct and service_port.port.value == number
        if moves_too:
            yield from self.outer_sites(service_port)
        if service_port.target.value == number or not (service_port.target.value or moves_too):
            yield Site.of(service_port.target)
        annotation = Cursor.of(service_port.service, ("metadata", "annotations", PORT_ANNOTATION))
        if str(annotation.value) == str(number):
            yield Site.of(annotation)

    def _add_service(self, service: Resource) -> None:
        behind = [self.pods[each] for each in self.index.behind(service)]
        for item in Cursor.of(service, ("spec", "ports")).items():
            target = (item / "targetPort").value or (item / "port").value
            if type(target) not in (int, str):
                continue
            found = list(filter(None, (pod.find(target) for pod in behind)))
            # A loose selector also picks pods that serve nothing, so it is believed only where nothing else is known.
            if not found and isinstance(target, int):
                serving = [pod for pod in behind if pod.workload.kind not in ("Job", "CronJob")]
                found = [pod.listener(target) for pod in [pod for pod in serving if pod.binds(target)] or serving]
            for listener in found:
                self.services.setdefault(listener, []).append(ServicePort(item))


def _olm_targets(workload: Workload) -> Iterator[tuple[int, Site]]:
    """The pod's ports that OLM makes Services for. A webhook's `containerPort` is that Service's own port."""
    if not is_csv(workload.resource):
        return
    spec = Cursor.of(workload.resource, ("spec",))
    webhooks, services = spec / "webhookdefinitions", spec / "apiservicedefinitions" / "owned"
    for definitions, field in ((webhooks, "targetPort"), (services, "containerPort")):
        for definition in definitions.items():
            number = (definition / field).value or (definition / "containerPort").value or 443
            if (definition / "deploymentName").value == workload.name and type(number) is int:
                yield number, Site.of(definition / field)
