"""A Service's ports and selector."""

from collections.abc import Iterator

from opfit.checks.rules.containers import port_number, port_or_name
from opfit.objects.cursor import Cursor
from opfit.results.codes import Code
from opfit.validation.fault import Fault
from opfit.validation.names import invalid, labels, repeated_names, repeats, spelled


def service_faults(spec: Cursor) -> Iterator[Fault]:
    ports, kind = list((spec / "ports").items()), (spec / "type").text or "ClusterIP"
    is_headless = (spec / "clusterIP").value == "None"
    yield from labels(spec / "selector")
    if not ports and not is_headless and kind != "ExternalName":
        yield invalid(spec / "ports", "needs at least one port")
    if is_headless and kind in ("NodePort", "LoadBalancer"):
        yield invalid(spec / "clusterIP", f"a Service of type {kind} cannot be headless")
    for port in ports:
        name, target, node_port = port / "name", port / "targetPort", port / "nodePort"
        if name.value:
            yield from spelled(name, "DNS label")
        elif len(ports) > 1:
            yield invalid(name, "each of several ports needs a name")
        yield from port_number(port / "port")
        if target.value:
            yield from port_or_name(target)
        yield from port_number(node_port, lowest=0)
        if node_port.value and kind == "ClusterIP":
            yield invalid(node_port, "needs the type NodePort or LoadBalancer")
    yield from repeated_names(ports, "a port's", Code.PORT_DUPLICATE)
    outer = [(port / "nodePort", (port / "protocol").text or "TCP") for port in ports if (port / "nodePort").value]
    yield from repeats([(each, (each.value, protocol)) for each, protocol in outer], "a node port", Code.PORT_DUPLICATE)
