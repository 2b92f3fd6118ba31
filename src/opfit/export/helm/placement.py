"""Each component's placement, pull secrets, replicas and resources as values, merged as a profile's would be."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from opfit.data.paths import ABSENT, Path, assign, lookup, present
from opfit.export.helm.draft import Draft
from opfit.export.helm.template import Expression, Nested, When, go_string
from opfit.fitting.components import Component, Workload
from opfit.fitting.containers import find_container
from opfit.fitting.custom.filling import operand_edits
from opfit.fitting.custom.operand import FieldBinding, Operand
from opfit.fitting.pods import inherited_pull_secrets
from opfit.objects.resource import Resource
from opfit.settings.affinity import AFFINITY_PARTS, merge_affinity_part
from opfit.settings.table import SETTINGS

EMPTY: dict[str, Any] = {
    "replicas": None,
    "resources": {},
    "tolerations": [],
    "nodeSelector": {},
    "affinity": {},
    "topologySpreadConstraints": [],
    "priorityClassName": "",
}
_SECRETS = "imagePullSecrets"


def add_placement(draft: Draft) -> None:
    draft.values[_SECRETS] = merged_field(_SECRETS, [], draft.fitted.profile.spec.get(_SECRETS), False)
    bindings = {component: dict(_bindings(component)) for component in draft.components}
    sharers = Counter(
        (component.resource, binding.path) for component, own in bindings.items() for binding in own.values()
    )
    done: set[tuple[Resource, Path]] = set()
    for component, own in bindings.items():
        for setting, binding in own.items():
            place = (component.resource, binding.path)
            if place not in done and (setting == _SECRETS or sharers[place] == 1):
                _offer(draft, component, setting, binding)
                done.add(place)


def _bindings(component: Component) -> Iterator[tuple[str, FieldBinding]]:
    if isinstance(component, Workload):
        if component.replicas:
            yield "replicas", FieldBinding(component.replicas.path)
        if container := find_container(component.template):
            yield "resources", FieldBinding((*container.path, "resources"))
        yield from ((name, FieldBinding((*component.pod.path, name))) for name in (_SECRETS, *list(EMPTY)[2:]))
    elif isinstance(component, Operand) and component.is_running and not component.inherits:
        for name, binding in component.bindings.items():
            is_hidden = binding.overridden_by and lookup(component.resource.body, *binding.overridden_by)
            is_simple = binding.encoding in ("native", "yaml", "names") and not binding.needs and not is_hidden
            if is_simple and name in (*EMPTY, *AFFINITY_PARTS, _SECRETS):
                yield name, binding


def merged_field(field: str, upstream: Any, wanted: Any, replaces: bool) -> Any:
    if not wanted or replaces:
        return wanted or upstream
    return (merge_affinity_part(field) if field in AFFINITY_PARTS else SETTINGS[field].merge)(upstream, wanted)


def _wanted(draft: Draft, component: Component, setting: str) -> tuple[Any, bool]:
    settings = component.settings(draft.fitted.profile)
    edits = operand_edits(settings, component) if isinstance(component, Operand) else settings.edits
    edit = next((each for each in edits if each.field == setting and not each.container), None)
    if setting == _SECRETS:
        return draft.values[_SECRETS], bool(edit and edit.replaces)
    return (edit.value, edit.replaces) if edit else (None, False)


def _offer(draft: Draft, component: Component, setting: str, binding: FieldBinding) -> None:
    counterpart, original = draft.components[component]
    body, (wanted, replaces) = component.resource.body, _wanted(draft, counterpart, setting)
    try:
        current, upstream = binding.current(body), None if replaces else binding.current(original.body)
    except ValueError:
        return
    inherited = (
        inherited_pull_secrets(draft.sited.sites.known, component)
        if setting == _SECRETS and isinstance(component, Workload)
        else None
    )
    upstream, otherwise = (
        None if replaces else upstream or inherited,
        ABSENT if replaces else present(original.body, binding.path),
    )
    if setting in ("replicas", "priorityClassName"):
        upstream, wanted, otherwise = (
            None,
            lookup(body, *binding.path),
            ABSENT if lookup(body, *binding.path) else present(body, binding.path),
        )
    elif (
        not wanted
        or binding.encoding != "native"
        or merged_field(setting, upstream, wanted, replaces) != lookup(body, *binding.path)
    ):
        # Where the value would not give the fitted field, that stands in the template, and the value adds to it.
        upstream, wanted, otherwise = current or inherited, None, present(body, binding.path)
    elif not upstream:
        wanted = lookup(body, *binding.path)
    value = f".Values.{_SECRETS}"
    if setting != _SECRETS:
        steps = ("affinity", setting) if setting in AFFINITY_PARTS else (setting,)
        own = draft.own_values(component)
        own.setdefault(steps[0], EMPTY[steps[0]])
        own |= {} if wanted is None else assign(own, steps, wanted)
        value = ".".join((draft.variable(component, component.resource), *steps))
    condition = f'not (kindIs "invalid" {value})' if setting == "replicas" else value
    draft.templates[component.resource].put(
        binding.path, When(condition, _merging(draft, setting, binding, upstream, value), otherwise)
    )


def _merging(draft: Draft, setting: str, binding: FieldBinding, upstream: Any, value: str) -> Expression | Nested:
    if setting in ("replicas", "priorityClassName"):
        return Expression(f"{value} | {'int' if setting == 'replicas' else 'quote'}")
    if upstream:
        theirs = go_string(json.dumps({setting: upstream} if setting in AFFINITY_PARTS else upstream))
        if setting in AFFINITY_PARTS:
            merge = draft.include("merge.affinity", theirs, f'(dict "{setting}" {value})')
            value = f"({merge} | mustFromJson).{setting}"
        else:
            value = f"{draft.include(f'merge.{setting}', theirs, value)} | mustFromJson"
    if binding.encoding == "names":
        return Expression(draft.include("names", f"({value})"))
    return Expression(f'printf "%s\\n" ({value} | toYaml) | toJson') if binding.encoding == "yaml" else Nested(value)
