"""Giving a process a port that its manifest does not set, through an arg, an env var or a ConfigMap's key."""

import re
from typing import TYPE_CHECKING

from opfit.fitting.ports.edits import AS_STRING, AppendItem, Hole, PortEdit, PortPlan, PortRefusal, SetSite
from opfit.fitting.ports.listener import Listener
from opfit.fitting.ports.suggestions import port_flag, suggestions
from opfit.objects.catalog import Catalog
from opfit.objects.containers import command_line, find_container, runs_a_script
from opfit.objects.cursor import Cursor
from opfit.profile.profile import Move
from opfit.results.changes import Cause, Site
from opfit.results.codes import Code
from opfit.results.findings import error, listing, warning

if TYPE_CHECKING:
    from opfit.recipes.model import ContainerPort


def is_configurable(listener: Listener) -> bool:
    """Whether the manifest or a recipe says how to give the process another port."""
    return isinstance(plan_configuration(Catalog([]), listener, None, []), PortPlan)


def cause_of(move: Move) -> Cause:
    return Cause("ports", f"port {move.from_}={move.to}")


def names_a_setting(move: Move) -> bool:
    return bool(move.arg or move.env or move.config_map)


def plan_configuration(
    catalog: Catalog, listener: Listener, move: Move | None, moving: list[Site]
) -> PortPlan | PortRefusal:
    """What the process needs beyond the change of the sites that are `moving`."""
    option = listener.option
    if move and move.to == listener.probes_belong_on:
        return PortPlan()
    if move and move.config_map:
        return _plan_config_map(catalog, move.config_map, listener, move, moving)
    if move and (move.arg or move.env):
        return _plan_in_container(move, listener, move, moving)
    if (option and option.fixed) or not (option or listener.bindings):
        return _refusal(listener, move.to if move else "TO")
    if listener.bindings or option is None:
        return PortPlan()
    return _plan_in_container(option, listener, move, moving)


def _plan_config_map(
    catalog: Catalog, entry: str, listener: Listener, move: Move, moving: list[Site]
) -> PortPlan | PortRefusal:
    name, _, key = entry.partition("/")
    if config := catalog.find("ConfigMap", name, listener.workload.namespace):
        return _plan_value(Cursor.of(config, ("data", key)), listener, move, moving)
    message = f"{cause_of(move)}: there is no ConfigMap {name}"
    return PortRefusal([error(Code.PORT_UNTOLD, listener.workload.pod, message, "add it to the sources")])


def _plan_in_container(
    way: "Move | ContainerPort", listener: Listener, move: Move | None, moving: list[Site]
) -> PortPlan | PortRefusal:
    """Sets the arg or the env var that `way` names."""
    workload, name = listener.workload, (move and move.container) or listener.container
    container = find_container(workload.template, name)
    if container is None:
        return PortRefusal([error(Code.CONTAINER_UNMATCHED, workload.pod, f"{workload.label} has no container {name}")])
    if way.arg:
        return _plan_arg(container, way.arg, listener)
    return _plan_env(container, way.env or "", listener, move, moving)


def _refusal(listener: Listener, to: int | str) -> PortRefusal:
    subject = f"port {listener.title} of {listener.workload.label} cannot move"
    outer = "`,only=service` or `,only=hostPort` moves just the outer number"
    if listener.option and listener.option.fixed:
        return PortRefusal([error(Code.PORT_UNTOLD, listener.where, f"{subject}: {listener.option.fixed}", outer)])
    if listener.candidates:
        names = listing(entry.names[-1] if entry.names else "an arg" for entry in listener.candidates)
        message = f"{subject}: the number appears in {names}, and it is not certain what sets the listener"
    else:
        message = f"{subject}: no arg, env var or ConfigMap sets it, and containerPort only describes it"
    name = listener.workload.name
    if guesses := suggestions(listener):
        flags = " or ".join(port_flag(name, listener.number, to, guess.way) for guess in guesses)
        fix = f"{flags} (unverified: {guesses[0].reason})"
    else:
        flag = port_flag(name, listener.number, to, "arg=--ITS-OPTION={port}")
        fix = f"name what sets it, as in {flag}, or with `,env=NAME` or `,configMap=NAME/KEY`; {outer}"
    return PortRefusal([error(Code.PORT_UNTOLD, listener.where, message, fix)])


def _plan_env(
    container: Cursor, name: str, listener: Listener, move: Move | None, moving: list[Site]
) -> PortPlan | PortRefusal:
    variables, variable = container / "env", {"name": name, "value": AS_STRING}
    same = [each for each in variables.items() if (each / "name").value == name]
    if not same:
        return PortPlan([AppendItem(Site.of(variables), variable)])
    if "valueFrom" in same[-1].mapping:
        return PortPlan([SetSite(Site.of(same[-1]), variable)])
    return _plan_value(same[-1] / "value", listener, move, moving)


def _plan_value(cursor: Cursor, listener: Listener, move: Move | None, moving: list[Site]) -> PortPlan | PortRefusal:
    """Puts the number into a value, and keeps the rest of one such as an address or a whole file."""
    text = "" if cursor.value is None else str(cursor.value)
    if not text or text.isdecimal():
        return PortPlan([SetSite(Site.of(cursor), AS_STRING)])
    if any(site.resource is cursor.resource and site.path == cursor.path for site in moving):
        return PortPlan()
    if move and _occurrences(move.to, text):
        # The user has written the new number there already.
        return PortPlan()
    spans = _occurrences(listener.number, text)
    if len(spans) == 1:
        return PortPlan([SetSite(Site.of(cursor, spans[0]), AS_STRING)])
    message = f"port {listener.title} cannot move: that value of {cursor.resource.label} does not hold it exactly once"
    return PortRefusal([error(Code.PORT_UNTOLD, cursor, message, "write the new port into that value first")])


def _occurrences(number: int, text: str) -> list[tuple[int, int]]:
    return [match.span() for match in re.finditer(rf"(?<![\w.]){number}(?!\.?\w)", text)]


def _plan_arg(container: Cursor, arg: str, listener: Listener) -> PortPlan | PortRefusal:
    option, _, value = arg.partition("=")
    whole, line = Hole(tuple(arg.split("{port}"))), command_line(container)
    edits: list[PortEdit] = []
    for item, following in zip(line, [*line[1:], None], strict=False):
        if item.text == whole.holding(listener.number) or (value and item.text.startswith(f"{option}=")):
            edits.append(SetSite(Site.of(item), whole))
        elif value and item.text == option and following:
            edits.append(SetSite(Site.of(following), Hole(tuple(value.split("{port}")))))
    if edits:
        return PortPlan(edits)
    label = f"container {(container / 'name').text} of {container.resource.label}"
    if runs_a_script(container):
        holds_the_arg = any(str(whole.holding(listener.number)) in item.text for item in line)
        if holds_the_arg and listener.bindings:
            return PortPlan()
        message = f"{label} runs a shell script, which would not get the arg {option}"
        return PortRefusal(
            [error(Code.PORT_UNTOLD, container, message, "use `,env=NAME`, or add the option to the script")]
        )
    edits.append(AppendItem(Site.of(container / "args"), whole))
    if line:
        return PortPlan(edits)
    message = f"{label} had no args, so {option} takes the place of its image's CMD"
    fix = "check that the image has an ENTRYPOINT and no CMD"
    return PortPlan(edits, [warning(Code.PORT_ARG_REPLACES_CMD, container, message, fix)])
