"""Telling a process a port that its manifest does not mention, through an arg, an env var or a ConfigMap's key."""

import re
from collections.abc import Iterator

from opfit.fitting.containers import appended, command_line, find_container
from opfit.fitting.ports.listeners import Listener
from opfit.fitting.run import Run
from opfit.objects.cursor import Cursor
from opfit.profile.profile import Move
from opfit.results.changes import Cause
from opfit.results.codes import Code
from opfit.results.findings import Finding, error, warning

_SHELL = re.compile(r"(?:.*/)?(?:ba|a|da|z|k)?sh")


def is_configurable(listener: Listener, move: Move | None = None) -> bool:
    option = listener.option
    return bool(
        (move and (move.arg or move.env or move.config_map)) or (not option.fixed if option else listener.bindings)
    )


def refusal(listener: Listener, to: int | str) -> tuple[str, str]:
    """Why the port cannot move, and the way round."""
    subject = f"port {listener.title} of {listener.workload.label}"
    outer = "`only: service` or `only: hostPort` moves just the outer number"
    if listener.option and listener.option.fixed:
        return f"{subject} cannot move: {listener.option.fixed}", f"in a profile, {outer}"
    return (
        f"{subject} cannot move: no arg, env var or ConfigMap sets it, and containerPort only describes it",
        f'say how in a profile: ports: [{{from: {listener.number}, to: {to}, arg: "--its-option={{port}}"}}], '
        f"or with `env: NAME` or `configMap: NAME/KEY`; {outer}",
    )


def configure_listener(run: Run, listener: Listener, move: Move) -> Iterator[Finding]:
    """Runs after the known sites have moved, so an option that is there already has its new number."""
    workload, cause = listener.workload, cause_of(move)
    option = None if listener.bindings or move.arg or move.env or move.config_map else listener.option
    arg, env = (option.arg, option.env) if option else (move.arg, move.env)
    if option:
        run.sites.operators.note_use_in(workload)
    container = find_container(workload.template, move.container or listener.container)
    if move.config_map:
        name, _, key = move.config_map.partition("/")
        config = run.sites.known.find("ConfigMap", name, workload.namespace)
        if config is None or config not in run.sites.own:
            yield error(
                Code.PORT_UNTOLD, workload.pod, f"{cause}: there is no ConfigMap {name}", "add it to the sources"
            )
        elif problem := _set_value(run, Cursor.of(config, ("data", key)), listener, move):
            yield problem
    elif container is None and (arg or env):
        yield error(Code.CONTAINER_UNMATCHED, workload.pod, f"{workload.label} has no container {move.container}")
    elif container and env:
        variables = container / "env"
        same = [each for each in variables.items() if (each / "name").value == env]
        if not same or "valueFrom" in same[-1].mapping:
            run.log.set(same[-1] if same else appended(variables), {"name": env, "value": str(move.to)}, cause)
        elif problem := _set_value(run, same[-1] / "value", listener, move):
            yield problem
    elif container and arg:
        yield from _set_arg(run, container, arg.replace("{port}", str(move.to)), cause)


def cause_of(move: Move) -> Cause:
    return Cause("ports", f"port {move.from_}={move.to}")


def _set_value(run: Run, cursor: Cursor, listener: Listener, move: Move) -> Finding | None:
    """A value that has more in it than the number, such as an address or a whole file, keeps the rest."""
    text = "" if cursor.value is None else str(cursor.value)
    old, new = (re.compile(rf"(?<![\w.]){number}(?!\.?\w)") for number in (listener.number, move.to))
    if not text or text.isdecimal():
        run.log.set(cursor, str(move.to), cause_of(move))
    elif len(old.findall(text)) == 1 and not new.search(text):
        run.log.set(cursor, old.sub(str(move.to), text), cause_of(move))
    elif not new.search(text):
        message = f"{cause_of(move)}: {cursor.resource.label} does not hold {listener.number} exactly once there"
        return error(Code.PORT_UNTOLD, cursor, message, "write the port into that value first")
    return None


def _set_arg(run: Run, container: Cursor, arg: str, cause: Cause) -> Iterator[Finding]:
    option, _, value = arg.partition("=")
    line = command_line(container)
    for item, following in zip(line, [*line[1:], None], strict=False):
        if item.text == arg or (value and item.text.startswith(f"{option}=")):
            run.log.set(item, arg, cause)
            return
        if value and item.text == option and following:
            run.log.set(following, value, cause)
            return
    label = f"container {(container / 'name').text} of {container.resource.label}"
    if any(_SHELL.fullmatch(item.text) for item in line) and any(re.fullmatch(r"-\w*c\w*", i.text) for i in line[:4]):
        if not any(arg in item.text for item in line):
            message = f"{label} runs a shell script, which would not get the arg {option}"
            yield error(Code.PORT_UNTOLD, container, message, "use `env: NAME`, or add the option to the script")
        return
    if not line:
        message = f"{label} had no args, so {arg} takes the place of its image's CMD"
        yield warning(
            Code.PORT_ARG_REPLACES_CMD, container, message, "check that the image has an ENTRYPOINT and no CMD"
        )
    run.log.set(appended(container / "args"), arg, cause)
