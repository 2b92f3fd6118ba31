"""The one description of how a listener moves, which every route consumes."""

from collections.abc import Collection

from opfit.fitting.ports.configure import plan_configuration
from opfit.fitting.ports.edits import AS_INTEGER, AppendItem, PortEdit, PortPlan, PortRefusal, SetSite, set_number
from opfit.fitting.ports.listener import Listener
from opfit.fitting.ports.survey import Survey
from opfit.profile.profile import Move
from opfit.results.changes import Site
from opfit.results.codes import Code
from opfit.results.findings import Finding, error, listing


def plan_move(
    survey: Survey, listener: Listener, move: Move | None = None, together: Collection[Listener] = ()
) -> PortPlan | PortRefusal:
    """The edits that move a listener to any number, or why it cannot move. Nothing is changed.

    `move` may name the arg, env var or ConfigMap that sets the port. `together` are the listeners that move to the
    same number, and so may share sites with this one.
    """
    sites = survey.sites(listener)
    following = survey.equal_service_ports(listener) if move and move.with_ == "service" else []
    sites = list(dict.fromkeys([*sites, *(site for each in following for site in survey.outer_sites(each))]))
    implicit_targets = {Site.of(each.target) for each in following if not each.target.value}
    configuration = plan_configuration(survey.catalog, listener, move, sites)
    if isinstance(configuration, PortRefusal):
        return configuration
    replaced = [edit.site for edit in configuration.edits if isinstance(edit, SetSite) and not edit.site.span]
    rules = {Site.of(rule.port): rule for rule in survey.rules_for(listener) if isinstance(rule.item.path[-1], int)}
    edits: list[PortEdit] = []
    errors: list[Finding] = []
    for site in sites:
        staying = [each for each in survey.holders.get(site, ()) if each is not listener and each not in together]
        rule = rules.get(site)
        if rule and (staying or rule.serves_others):
            # Other pods still need the old number, so the new one is added beside it.
            items = Site(site.resource, rule.item.path[:-1])
            edits.append(AppendItem(items, rule.item.mapping | {str(site.path[-1]): AS_INTEGER}))
        elif staying:
            errors.append(_shared(site, listener, staying))
        elif site not in implicit_targets and not any(_is_within(site, whole) for whole in replaced):
            edits.append(set_number(site))
    return PortRefusal(errors) if errors else PortPlan([*edits, *configuration.edits], configuration.warnings)


def _is_within(site: Site, whole: Site) -> bool:
    return site.resource is whole.resource and site.path[: len(whole.path)] == whole.path


def _shared(site: Site, listener: Listener, staying: list[Listener]) -> Finding:
    others = listing(each.workload.name for each in staying)
    message = f"{site.resource.label} holds port {listener.number} for {listener.workload.name} and for {others}"
    return error(Code.PORT_SHARED, site.cursor, message, "move it for all of them, to the same number")
