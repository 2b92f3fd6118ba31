"""Finds the ports that one pod listens on."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from opfit.fitting.components import Workload
from opfit.fitting.entries import Entry
from opfit.fitting.inputs import InputReader, Inputs
from opfit.fitting.ports.certainty import certain_bindings
from opfit.fitting.ports.listener import Listener
from opfit.fitting.ports.mentions import Mention, Sets, mentions, opens_a_port
from opfit.objects.containers import containers, handlers, port_actions
from opfit.objects.cursor import Cursor
from opfit.results.changes import Site

if TYPE_CHECKING:
    from opfit.recipes.model import ContainerPort

PORT_ANNOTATION = "prometheus.io/port"
_HEALTH = frozenset(("health", "healthz", "probe"))


class PodPorts:
    """The listeners of one pod. `options` are what recipes say of each container, by its name."""

    def __init__(self, workload: Workload, reader: InputReader, options: dict[str, Sequence["ContainerPort"]]) -> None:
        self.workload = workload
        self.listeners: dict[int, Listener] = {}
        self.inputs: dict[str, Inputs] = {}
        self.mentions: dict[str, list[Mention]] = {}
        pod = workload.pod
        for container in containers(pod):
            name = (container / "name").text
            self.inputs[name] = reader.read(pod, container)
            self.mentions[name] = list(_mentions(self.inputs[name]))
            for declaration in (container / "ports").items():
                self._declare(name, declaration)
        for container in containers(pod):
            name = (container / "name").text
            # Probes that use a port's name follow it on their own.
            for probed in (each for each in _probed(container) if type(each.value) is int):
                self.listener(probed.value, name).references.append(Site.of(probed))
            for option in options.get(name, ()):
                self._take_option(name, option)
            for mention in self.mentions[name]:
                if mention.site.resource is workload.resource:
                    is_listener = mention.sets is Sets.SURELY
                else:
                    is_listener = mention.site.resource not in self.inputs[name].named and opens_a_port(mention)
                if is_listener:
                    self.listener(mention.port, name)

    def listener(self, number: int, container: str = "") -> Listener:
        return self.listeners.setdefault(number, Listener(self.workload, number, container))

    def find(self, port: int | str) -> Listener | None:
        if isinstance(port, int):
            return self.listeners.get(port)
        return next((listener for listener in self.listeners.values() if port in listener.names), None)

    def binds(self, number: int) -> bool:
        """Whether the number may be in use. A ConfigMap can hold one that is too doubtful to be listed."""
        surely = (m for found in self.mentions.values() for m in found if m.sets is Sets.SURELY)
        return number in self.listeners or any(mention.port == number for mention in surely)

    def link(self) -> None:
        """Gives each listener the values that set it or dial it. Every listener must be known by then."""
        annotation = self.workload.template / "metadata" / "annotations" / PORT_ANNOTATION
        for listener in self.listeners.values():
            found = [(name, m) for name, each in self.mentions.items() for m in each if m.port == listener.number]
            if not listener.bindings:
                self._bind(listener, found)
            moving = (m.site for _, m in found if m.is_local or (m.sets is Sets.SURELY and listener.bindings))
            listener.references += [site for site in dict.fromkeys(moving) if site not in listener.bindings]
            if str(annotation.value) == str(listener.number):
                listener.references.append(Site.of(annotation))
        for container in containers(self.workload.pod):
            self._find_missed_probes(container)

    def _find_missed_probes(self, container: Cursor) -> None:
        """Marks the ports that a container probes, where nothing probes the one that it is told to serve them on."""
        ports = (each.value for each in _probed(container) if isinstance(each.value, int | str))
        probed = list(filter(None, map(self.find, ports)))
        told = {
            each.port
            for each in self.mentions[(container / "name").text]
            if each.sets is Sets.SURELY and not _HEALTH.isdisjoint(each.entry.words)
        }
        if len(told) == 1 and (served := self.find(*told)) and served not in probed:
            for listener in probed:
                # Where both ports are declared, the author knew of both.
                if not (listener.bindings or listener.option or (listener.declarations and served.declarations)):
                    listener.probes_belong_on = served.number

    def _bind(self, listener: Listener, found: list[tuple[str, Mention]]) -> None:
        # A declared port belongs to its container. Any container may serve one that is only probed or targeted.
        owners = [listener.container] if listener.declarations else list(self.inputs)
        holders = [entry for name in owners for entry in _holding(self.inputs[name], listener.number)]
        bindings = certain_bindings(listener, found, holders)
        listener.bindings += dict.fromkeys(mention.site for _, mention in bindings)
        if bindings:
            listener.container = listener.container or bindings[0][0]
        else:
            listener.candidates = holders

    def _declare(self, container: str, declaration: Cursor) -> None:
        number = (declaration / "containerPort").value
        if type(number) is int:
            listener = self.listener(number, container)
            listener.declarations.append(declaration)
            if name := (declaration / "name").text:
                listener.names.append(name)
            same = (declaration / key for key in ("containerPort", "hostPort"))
            listener.references += [Site.of(cursor) for cursor in same if cursor.value == number]

    def _take_option(self, container: str, option: "ContainerPort") -> None:
        inputs = self.inputs[container]
        given = _given(inputs, option)
        numbers = [mention for mention in self.mentions[container] if mention.entry in given]
        binding = numbers[-1].site if numbers else next((e.site() for e in given if e.text.isdecimal()), None)
        number = int(binding.value) if binding else option.port
        namesake = self.find(option.name) if option.name else None
        # It is switched off, or this release sets it in another way.
        if not number or (given and not binding) or (namesake and namesake.number != number and not binding):
            return
        listener = self.listener(number, container)
        listener.option, listener.container = option, container
        if binding:
            listener.bindings.append(binding)
        if option.name and not namesake:
            listener.names.append(option.name)


def _holding(inputs: Inputs, number: int) -> list[Entry]:
    """The args and env vars whose whole value is the number."""
    return [entry for entry in (*inputs.args, *inputs.env) if entry.text == str(number)]


def _given(inputs: Inputs, option: "ContainerPort") -> list[Entry]:
    if option.arg:
        return [entry for entry in inputs.args if entry.names[-1:] == (option.arg.partition("=")[0].lstrip("-"),)]
    return [entry for entry in inputs.env if entry.names == (option.env,)]


def _mentions(inputs: Inputs) -> Iterator[Mention]:
    variables = {entry.names[0]: entry for entry in inputs.env if len(entry.names) == 1}
    yield from mentions([*inputs.args, *inputs.env, *inputs.files], variables)
    # A probe's command dials the container that it runs in.
    yield from (replace(m, sets=Sets.NO, is_local=not m.host) for m in mentions(inputs.commands, variables))


def _probed(container: Cursor) -> Iterator[Cursor]:
    """The ports of the container's own pod that its probes and hooks dial, by number or by name."""
    for handler in handlers(container):
        for action in port_actions(handler):
            is_own = (action / "host").text in ("", "localhost", "127.0.0.1", "::1")
            if is_own and (action / "port").value is not None:
                yield action / "port"
