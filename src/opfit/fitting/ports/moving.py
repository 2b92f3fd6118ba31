"""Port moves into changes. All are planned on the objects as they came, and made together."""

import re
from collections.abc import Iterator

from opfit.data.paths import format_path
from opfit.fitting.containers import appended
from opfit.fitting.embedded import tree_of
from opfit.fitting.entries import tree_entries
from opfit.fitting.ports.configure import cause_of, configure_listener
from opfit.fitting.ports.listeners import Listener
from opfit.fitting.ports.matching import match_moves
from opfit.fitting.ports.outside import Rule, covers_by_range, kind_mappings
from opfit.fitting.ports.survey import Reach, ServicePort, spelled
from opfit.fitting.run import Run
from opfit.objects.cursor import Cursor
from opfit.profile.profile import Move
from opfit.results.changes import Cause, Change, Site
from opfit.results.codes import Code
from opfit.results.findings import Finding, error, listing, warning


def move_ports(run: Run) -> None:
    survey = run.sites.ports()
    matches, reach = match_moves(run, survey), Reach(survey)
    changes: list[Change] = []
    copies: list[tuple[Rule, Move]] = []
    for listener, move in matches.inner.items():
        rules = {Site.of(rule.port): rule for rule in reach.rules_for(listener)}
        for site in reach.sites(listener):
            staying = [each for each in reach.holders[site] if getattr(matches.inner.get(each), "to", None) != move.to]
            rule = rules.get(site)
            if rule and isinstance(rule.item.path[-1], int) and (staying or rule.serves_others):
                copies.append((rule, move))
            elif staying:
                run.findings.append(_shared(site, listener, staying))
            else:
                changes.append(site.change(spelled(site, move.to), cause_of(move)))
    for cursor, listener, move in matches.outer:
        changes += _outer_changes(run, reach, cursor, listener, move)
    moved = {change.site for change in changes}
    leftovers = {each: list(_leftovers(reach, each, move, moved)) for each, move in matches.inner.items()}
    run.log.apply(changes)
    run.findings += _doubled(changes)
    for rule, move in copies:
        _add_copy(run, rule, move)
    for listener, move in matches.inner.items():
        run.former_ports[listener.workload, move.to] = listener.number
        told = len(run.log.changes)
        run.findings += configure_listener(run, listener, move)
        settled = {(c.site.resource.label, format_path(c.site.path)) for c in run.log.changes[told:]}
        run.findings += [found for found in leftovers[listener] if (found.object, found.path) not in settled]


def _shared(site: Site, listener: Listener, staying: list[Listener]) -> Finding:
    others = listing(each.workload.name for each in staying)
    message = f"{site.resource.label} holds port {listener.number} for {listener.workload.name} and for {others}"
    return error(Code.PORT_SHARED, site.cursor, message, "move it for all of them, to the same number")


def _add_copy(run: Run, rule: Rule, move: Move) -> None:
    """Others still need the old number, so the new one is added beside it."""
    items = Cursor.of(rule.item.resource, rule.item.path[:-1])
    copy = rule.item.mapping | {str(rule.port.path[-1]): move.to}
    if copy not in items.sequence:
        run.log.set(appended(items), copy, cause_of(move))


def _outer_changes(run: Run, reach: Reach, cursor: Cursor, listener: Listener, move: Move) -> Iterator[Change]:
    cause = Cause("ports", f"{cause_of(move)} ({move.only} only)")
    service_port = ServicePort(Cursor.of(cursor.resource, cursor.path[:-1]))
    if cursor.path[-1] == "hostNetwork":
        message = f"{listener.workload.label} uses the host's network, so its host port is the one that it listens on"
        run.findings.append(error(Code.PORT_OUTER_FIXED, cursor, message, "leave out `only`, to move the listener"))
    elif move.only == "hostPort":
        yield from (
            Site.of(each).change(move.to, cause) for each in (cursor, *kind_mappings(reach.survey, cursor.value))
        )
    elif Cursor.of(cursor.resource, ("spec", "clusterIP")).value == "None":
        message = f"{cursor.resource.label} is headless, so its clients dial the pod's own port"
        run.findings.append(error(Code.PORT_OUTER_FIXED, cursor, message, "leave out `only`, to move the listener"))
    else:
        yield from (site.change(spelled(site, move.to), cause) for site in reach.outer_sites(service_port))
        if not service_port.target.value:
            yield Site.of(service_port.target).change(cursor.value, cause)


def _doubled(changes: list[Change]) -> Iterator[Finding]:
    """A Service or a container cannot have one outer number twice."""
    for change in changes:
        path, resource = change.site.path, change.site.resource
        if path[-1] == "hostPort" or (path[-1] == "port" and resource.kind == "Service"):
            protocol = Cursor.of(resource, (*path[:-1], "protocol")).value or "TCP"
            items = Cursor.of(resource, path[:-2]).items()
            if (
                sum((i / path[-1]).value == change.new and ((i / "protocol").value or "TCP") == protocol for i in items)
                > 1
            ):
                message = f"{change.cause}: {resource.label} already uses port {change.new}"
                yield error(Code.PORT_IN_USE, change.site.cursor, message, "choose a free port")


def _leftovers(reach: Reach, listener: Listener, move: Move, moved: set[Site]) -> Iterator[Finding]:
    workload, number = listener.workload, listener.number
    entries = [entry for inputs in reach.survey.pods[workload].inputs.values() for entry in inputs.all]
    entries += tree_entries(tree_of(workload.template / "metadata" / "annotations"))
    pattern = re.compile(rf"(?<![\w.-]){number}(?![.-]?\w)")
    sites = (entry.site(match.span()) for entry in entries for match in pattern.finditer(entry.text))
    for site in dict.fromkeys(site for site in sites if site not in moved):
        message = f"{workload.label} moves from port {number}, which still stands at {format_path(site.path)}"
        fix = "if that is the same port, name it with `arg`, `env` or `configMap` in a profile or a recipe"
        yield warning(Code.PORT_MENTION_REMAINS, site.cursor, f"{message} of {site.resource.label}", fix)
    for rule in reach.rules.get(workload, ()):
        if (span := covers_by_range(rule, listener)) and move.to not in span:
            message = f"{rule.item.resource.label} allows {number} of {workload.label} by a range that lacks {move.to}"
            yield warning(
                Code.PORT_MENTION_REMAINS, rule.item / "endPort", message, f"add port {move.to} to the policy"
            )
