"""One value for each port that can move, feeding all of its sites in the type that each has."""

from opfit.data.paths import present
from opfit.export.helm.draft import Draft
from opfit.export.helm.template import Expression, Text, When, go_string
from opfit.fitting.containers import find_container
from opfit.fitting.ports.configure import is_configurable
from opfit.fitting.ports.listeners import Listener
from opfit.fitting.ports.survey import Reach
from opfit.objects.resource import Resource
from opfit.results.changes import Site


def add_ports(draft: Draft) -> None:
    reach = Reach(draft.sited.sites.ports())
    for workload, pod in reach.survey.pods.items():
        listeners = [listener for _, listener in sorted(pod.listeners.items())]
        fixed = [listener.number for listener in listeners if not _offer(draft, reach, listener)]
        if len(fixed) < len(listeners) > 1:
            ports = f"{draft.variable(workload, workload.resource)}.ports"
            check = draft.include("distinctPorts", go_string(workload.name), ports, *map(str, fixed))
            draft.templates[workload.resource].prelude.append(check)


def _offer(draft: Draft, reach: Reach, listener: Listener) -> bool:
    """A port that another component's has to move with is not offered."""
    workload, sites = listener.workload, reach.sites(listener)
    rules = {Site.of(rule.port): rule for rule in reach.rules_for(listener) if isinstance(rule.item.path[-1], int)}
    if not is_configurable(listener) or any(len(reach.holders[site]) > 1 and site not in rules for site in sites):
        return False
    original = draft.fitted.former_ports.get((draft.components[workload][0], listener.number), listener.number)
    draft.own_values(workload).setdefault("ports", {})[str(original)] = listener.number

    def number(resource: Resource) -> str:
        return f'index {draft.variable(workload, resource)}.ports "{original}" | int'

    def moved(resource: Resource) -> str:
        return f"ne ({number(resource)}) {listener.number}"

    for site in sites:
        template, code, rule = draft.templates[site.resource], number(site.resource), rules.get(site)
        if rule and (rule.serves_others or len(reach.holders[site]) > 1):
            copy = rule.item.mapping | {str(site.path[-1]): Expression(code)}
            template.append(rule.item.path[:-1], When(moved(site.resource), copy))
        elif not site.value:
            template.put(
                site.path, When(moved(site.resource), Expression(code), present(site.resource.body, site.path))
            )
        elif isinstance(site.value, str):
            template.put_text(site, code)
        else:
            template.put(site.path, Expression(code))
    option, container = listener.option, find_container(workload.template, listener.container)
    if option and container and not listener.bindings:
        before, _, after = (option.arg or "{port}").partition("{port}")
        text = Text((before, Expression(number(workload.resource)), after))
        field, item = ("args", text) if option.arg else ("env", {"name": option.env, "value": text})
        draft.templates[workload.resource].append((*container.path, field), When(moved(workload.resource), item))
    return True
