"""Containers: their names, ports, probes and resources."""

from collections.abc import Iterator

from opfit.objects.containers import containers, handlers, port_actions
from opfit.objects.cursor import Cursor
from opfit.objects.quantities import quantity
from opfit.results.codes import Code
from opfit.validation.fault import Fault
from opfit.validation.names import invalid, is_valid, repeated_names, repeats, spelled

_ACTIONS = ("exec", "httpGet", "tcpSocket", "grpc", "sleep")
_STANDARD_RESOURCES = ("cpu", "memory", "ephemeral-storage")


def container_faults(pod: Cursor) -> Iterator[Fault]:
    if (pod / "containers").value == []:
        yield invalid(pod / "containers", "needs at least one container")
    on_host = (pod / "hostNetwork").value is True
    volumes = [(volume / "name").value for volume in (pod / "volumes").items()]
    # A StatefulSet adds its claims, and OLM its certificates.
    has_all_its_volumes = pod.resource.kind in ("Pod", "Deployment", "DaemonSet", "Job")
    for container in containers(pod):
        yield from spelled(container / "name", "DNS label")
        yield from _ports(container, on_host and "containers" in container.path)
        yield from resource_faults(container / "resources")
        yield from _escalation(container / "securityContext")
        for variable in (container / "env").items():
            yield from spelled(variable / "name", "env var name")
            if (variable / "value").value and (variable / "valueFrom").value is not None:
                yield invalid(variable / "valueFrom", "an env var takes value or valueFrom, not both")
        for handler in handlers(container):
            if handler.value is not None and sum(handler.mapping.get(name) is not None for name in _ACTIONS) != 1:
                yield invalid(handler, f"needs exactly one of {', '.join(_ACTIONS)}")
            for action in port_actions(handler):
                yield from port_or_name(action / "port")
        for mount in (container / "volumeMounts").items():
            if has_all_its_volumes and (mount / "name").value not in volumes:
                yield invalid(mount / "name", "names no volume of the pod")
    yield from repeated_names(containers(pod), "a container's")
    # Init containers run one at a time, so only the others can clash among themselves.
    for together in ([*(pod / "containers").items()], *([each] for each in (pod / "initContainers").items())):
        ports = [port for container in together for port in (container / "ports").items() if (port / "hostPort").value]
        taken = [(port / "hostPort", host_port(port, False)) for port in ports]
        yield from repeats(list(taken), "a host port of this pod", Code.PORT_DUPLICATE)


def _escalation(context: Cursor) -> Iterator[Fault]:
    # The server only knows the capability by this spelling, which is not the usual one.
    is_admin = "CAP_SYS_ADMIN" in (context / "capabilities" / "add").sequence
    if (context / "allowPrivilegeEscalation").value is False and ((context / "privileged").value is True or is_admin):
        what = "CAP_SYS_ADMIN" if is_admin else "privileged: true"
        fix = "leave it out for this component, as with securityContext: {allowPrivilegeEscalation: null} in an entry"
        yield invalid(context / "allowPrivilegeEscalation", f"cannot be false beside {what}", fix)


def host_port(port: Cursor, on_host_network: bool) -> tuple[object, str, str]:
    number = (port / "hostPort").value or (on_host_network and (port / "containerPort").value)
    return number, (port / "protocol").text or "TCP", (port / "hostIP").text


def port_number(cursor: Cursor, lowest: int = 1) -> Iterator[Fault]:
    if type(cursor.value) is int and not lowest <= cursor.value <= 65535:
        yield invalid(cursor, f"{cursor.value} is not a port", "use 1 to 65535", Code.PORT_RANGE)


def port_or_name(cursor: Cursor, lowest: int = 1) -> Iterator[Fault]:
    yield from spelled(cursor, "port name") if isinstance(cursor.value, str) else port_number(cursor, lowest)


def _ports(container: Cursor, on_host_network: bool) -> Iterator[Fault]:
    ports = list((container / "ports").items())
    for port in ports:
        yield from port_number(port / "containerPort")
        yield from port_number(port / "hostPort", lowest=0)
        if (port / "name").value:
            yield from spelled(port / "name", "port name")
        if on_host_network and (port / "hostPort").value not in (None, 0, (port / "containerPort").value):
            yield invalid(port / "hostPort", "must equal containerPort under hostNetwork")
    yield from repeated_names(ports, "a port's", Code.PORT_DUPLICATE)


def resource_faults(resources: Cursor) -> Iterator[Fault]:
    amounts = [pair for bound in ("limits", "requests") for pair in (resources / bound).fields()]
    for name, cursor in amounts:
        amount, is_extended = quantity(cursor.value), "/" in name and "kubernetes.io/" not in name
        is_standard = name in _STANDARD_RESOURCES or name.startswith("hugepages-")
        if not is_valid(name, "label key") or not ("/" in name or is_standard) or name.startswith("requests."):
            yield invalid(cursor, f"{name} is not a resource", "use cpu, memory, ephemeral-storage or DOMAIN/NAME")
        elif amount is not None and (amount < 0 or (is_extended and amount.denominator != 1)):
            yield invalid(cursor, "must be a whole number, 0 or more" if is_extended else "must not be negative")
        elif amount is not None and cursor.path[-2] == "requests":
            limit = quantity((resources / "limits" / name).value)
            if (is_extended or name.startswith("hugepages-")) and limit != amount:
                yield invalid(cursor, f"a request of {name} needs an equal limit")
            elif limit is not None and amount > limit:
                fix = f"--resources limits.{name}={cursor.value}, or a lower request"
                yield invalid(cursor, f"{cursor.value} is above the limit {(resources / 'limits' / name).value}", fix)
    names = {name for name, _ in amounts}
    if any(name.startswith("hugepages-") for name in names) and names.isdisjoint(("cpu", "memory")):
        yield invalid(resources, "huge pages need cpu or memory beside them")
