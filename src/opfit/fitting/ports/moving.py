"""Makes the profile's port moves. All are planned on the unchanged objects, and then made together."""

from collections.abc import Iterator

from opfit.fitting.ports.configure import cause_of, names_a_setting
from opfit.fitting.ports.edits import AppendItem, PortEdit, PortRefusal, SetSite, set_number
from opfit.fitting.ports.leftovers import left_in_clients, left_in_pod
from opfit.fitting.ports.listener import Listener
from opfit.fitting.ports.matching import match_moves
from opfit.fitting.ports.outside import kind_mappings
from opfit.fitting.ports.plan import plan_move
from opfit.fitting.ports.survey import ServicePort, Survey
from opfit.fitting.run import Run
from opfit.objects.containers import appended
from opfit.objects.cursor import Cursor
from opfit.profile.profile import Move
from opfit.results.changes import Cause, Change, Site
from opfit.results.codes import Code
from opfit.results.findings import Finding, error


def move_ports(run: Run) -> None:
    survey = run.sites.ports()
    matches = match_moves(run, survey)
    edits: list[tuple[PortEdit, Move]] = []
    moving = {}
    for listener, move in matches.inner.items():
        together = {each for each, other in matches.inner.items() if other.to == move.to}
        plan = plan_move(survey, listener, move, together)
        if isinstance(plan, PortRefusal):
            run.findings += plan.errors
            continue
        moving[listener] = move
        edits += [(edit, move) for edit in plan.edits]
        run.findings += plan.warnings
        run.former_ports[listener.workload, move.to] = listener.number
        if listener.option and not listener.bindings and not names_a_setting(move):
            run.sites.operators.note_use_in(listener.workload)
    outer = [change for field in matches.outer for change in _outer_changes(run, survey, *field)]
    moved = {edit.site for edit, _ in edits} | {change.site for change in outer}
    for listener, move in moving.items():
        run.findings += left_in_pod(survey, listener, move.to, moved)
    earlier = len(run.log.changes)
    _apply(run, edits, outer)
    reported = {(each.ref, each.path) for each in run.findings if each.code == Code.PORT_MENTION_REMAINS}
    of_clients = left_in_clients(survey.resources, run.log.changes[earlier:])
    run.findings += [each for each in of_clients if (each.ref, each.path) not in reported]


def _apply(run: Run, edits: list[tuple[PortEdit, Move]], outer: list[Change]) -> None:
    changes = [
        edit.site.change(_value(edit, move), cause_of(move)) for edit, move in edits if isinstance(edit, SetSite)
    ]
    # A value that is replaced whole leaves no place for another port's change inside it.
    whole = {change.site for change in changes if not change.site.span}
    changes = [each for each in changes if not (each.site.span and Site(each.site.resource, each.site.path) in whole)]
    run.log.apply([*changes, *outer])
    run.findings += _doubled([*changes, *outer])
    for edit, move in edits:
        if isinstance(edit, AppendItem) and _value(edit, move) not in edit.site.cursor.sequence:
            run.log.set(appended(edit.site.cursor), _value(edit, move), cause_of(move))


def _value(edit: PortEdit, move: Move) -> object:
    return edit.filled(lambda hole: hole.holding(move.to))


def _outer_changes(run: Run, survey: Survey, cursor: Cursor, listener: Listener, move: Move) -> Iterator[Change]:
    cause = Cause("ports", f"{cause_of(move)} ({move.only} only)")
    service_port = ServicePort(Cursor.of(cursor.resource, cursor.path[:-1]))
    if cursor.path[-1] == "hostNetwork":
        message = f"{listener.workload.label} uses the host's network, so its host port is the one that it listens on"
        run.findings.append(error(Code.PORT_OUTER_FIXED, cursor, message, "leave out `only`, to move the listener"))
    elif move.only == "hostPort":
        yield from (
            Site.of(each).change(move.to, cause) for each in (cursor, *kind_mappings(survey.catalog, cursor.value))
        )
    elif Cursor.of(cursor.resource, ("spec", "clusterIP")).value == "None":
        message = f"{cursor.resource.label} is headless, so its clients dial the pod's own port"
        run.findings.append(error(Code.PORT_OUTER_FIXED, cursor, message, "leave out `only`, to move the listener"))
    else:
        yield from (site.change(_value(set_number(site), move), cause) for site in survey.outer_sites(service_port))
        if not service_port.target.value:
            yield Site.of(service_port.target).change(cursor.value, cause)


def _doubled(changes: list[Change]) -> Iterator[Finding]:
    """An error for each change that gives a Service or a container one outer number twice."""
    for change in changes:
        path, resource = change.site.path, change.site.resource
        if path[-1] == "hostPort" or (path[-1] == "port" and resource.kind == "Service"):
            protocol = Cursor.of(resource, (*path[:-1], "protocol")).value or "TCP"
            same = [item for item in Cursor.of(resource, path[:-2]).items() if (item / path[-1]).value == change.new]
            if [(item / "protocol").value or "TCP" for item in same].count(protocol) > 1:
                message = f"{change.cause}: {resource.label} already uses port {change.new}"
                yield error(Code.PORT_IN_USE, change.site.cursor, message, "choose a free port")
