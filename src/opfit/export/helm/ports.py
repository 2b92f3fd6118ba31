"""One value for each port that can move. It fills the same edits that a port move in a profile would make."""

from opfit.data.paths import present
from opfit.export.helm.draft import Draft
from opfit.export.helm.template import Expression, Text, When, go_string
from opfit.fitting.port_moves import AppendItem, Hole, Listener, PortEdit, PortPlan, plan_move


def add_ports(draft: Draft) -> None:
    survey = draft.sites.ports()
    for workload, pod in survey.pods.items():
        fixed = []
        for number, listener in sorted(pod.listeners.items()):
            plan = plan_move(survey, listener)
            if isinstance(plan, PortPlan):
                _offer(draft, listener, plan)
            else:
                fixed.append(str(number))
        if len(pod.listeners) > max(len(fixed), 1):
            ports = f"{draft.variable(workload, workload.resource)}.ports"
            check = draft.include("distinctPorts", go_string(workload.name), ports, *fixed)
            draft.templates[workload.resource].prelude.append(check)


def _offer(draft: Draft, listener: Listener, plan: PortPlan) -> None:
    """Adds a port's value. Its key is upstream's number, so that it stays the same whatever the profile says."""
    key = draft.fitted.former_ports.get((listener.workload, listener.number), listener.number)
    draft.own_values(listener.workload).setdefault("ports", {})[str(key)] = listener.number
    for edit in plan.edits:
        number = f'index {draft.variable(listener.workload, edit.site.resource)}.ports "{key}" | int'
        _put(draft, edit, Expression(number), has_moved=f"ne ({number}) {listener.number}")


def _put(draft: Draft, edit: PortEdit, number: Expression, has_moved: str) -> None:
    site, template = edit.site, draft.templates[edit.site.resource]
    value = edit.filled(lambda hole: _expression(hole, number))
    if isinstance(edit, AppendItem):
        template.append(site.path, When(has_moved, value))
    elif site.span:
        template.put_text(site, number.code)
    elif site.value and isinstance(edit.value, Hole):
        template.put(site.path, value)
    else:
        template.put(site.path, When(has_moved, value, site.value or present(site.resource.body, site.path)))


def _expression(hole: Hole, number: Expression) -> Expression | Text:
    if not hole.pieces:
        return number
    first, *rest = hole.pieces
    return Text((first, *(each for piece in rest for each in (number, piece))))
