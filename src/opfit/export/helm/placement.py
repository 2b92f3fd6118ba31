"""A value for each row of the settings table that a chart offers, merged into upstream's as a profile's would be."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from opfit.data.paths import ABSENT, Path, assign, can_assign, lookup, present
from opfit.export.helm.draft import Draft
from opfit.export.helm.template import Expression, Nested, When, go_string
from opfit.fitting import Component, Workload
from opfit.fitting.operands import FieldBinding, Operand
from opfit.objects.resource import Resource
from opfit.settings import merge
from opfit.settings.affinity import AFFINITY_PARTS, merge_affinity
from opfit.settings.setting import Edit, Setting
from opfit.settings.table import SETTINGS

# One value at the top serves every component.
PULL_SECRETS = "imagePullSecrets"
COMPONENT_SETTINGS = {name: row for name, row in SETTINGS.items() if row.in_chart and name != PULL_SECRETS}
# The helper in helpers.tpl that repeats each merge. A row of the table needs none of its own.
_HELPERS: dict[merge.Merge, str] = {
    merge.replaced: "merge.replaced",
    merge.kept: "merge.kept",
    merge.united: "merge.united",
    merge.by_key: "merge.byKey",
    merge.tolerations: "merge.tolerations",
    merge.resources: "merge.resources",
    merge_affinity: "merge.affinity",
}


@dataclass(frozen=True)
class _ComponentField:
    """One field of one component. `name` is a setting's, or that of a part of affinity."""

    component: Component
    name: str
    binding: FieldBinding

    @property
    def setting(self) -> Setting:
        return SETTINGS["affinity" if self.name in AFFINITY_PARTS else self.name]

    @property
    def place(self) -> tuple[Resource, Path]:
        return self.component.resource, self.binding.path

    @property
    def fitted(self) -> Any:
        return lookup(self.component.resource.body, *self.binding.path)


@dataclass(frozen=True)
class _Split:
    """A fitted field, divided between the template and values.yaml."""

    # What the template holds, and merges the value into.
    base: Any
    # The value's default.
    default: Any
    # What the field is while the value is empty.
    otherwise: Any


def add_placement(draft: Draft) -> None:
    secrets = draft.fitted.profile.settings_of(()).of(PULL_SECRETS)
    draft.values[PULL_SECRETS] = secrets[0].merge([], secrets[0].value or []) if secrets else []
    fields = [
        field
        for component in draft.sites.components
        for field in _fields(component)
        if can_assign(component.resource.body, field.binding.path)
    ]
    sharers = Counter(field.place for field in fields)
    # A field that several components share cannot follow the values of one of them.
    offered = {field.place: field for field in fields if field.name == PULL_SECRETS or sharers[field.place] == 1}
    for field in offered.values():
        try:
            split = _split(draft, field)
        except ValueError:
            # Fitting has reported a field that cannot be read, if the profile sets it.
            continue
        _offer(draft, field, split)


def _fields(component: Component) -> Iterator[_ComponentField]:
    if isinstance(component, Workload):
        for row in (row for row in SETTINGS.values() if row.in_chart):
            for holder in component.holders(row.target):
                yield _ComponentField(component, row.name, FieldBinding((*holder.path, row.name)))
    elif isinstance(component, Operand) and component.is_running and not component.inherits:
        for name, binding in component.bindings.items():
            if name in (*COMPONENT_SETTINGS, *AFFINITY_PARTS, PULL_SECRETS) and _can_be_templated(component, binding):
                yield _ComponentField(component, name, binding)


def _can_be_templated(operand: Operand, binding: FieldBinding) -> bool:
    body = operand.resource.body
    is_hidden = binding.overridden_by and lookup(body, *binding.overridden_by)
    is_plain = binding.encoding in ("native", "yaml", "names") and not binding.needs
    return is_plain and not is_hidden


def _edit(draft: Draft, field: _ComponentField) -> Edit | None:
    component = field.component
    settings = component.settings(draft.fitted.profile)
    edits = component.edits(settings) if isinstance(component, Operand) else settings.edits
    own = (edit for edit in edits if edit.setting is field.setting and not edit.container)
    return next((edit for edit in own if edit.field == field.name), None)


def _split(draft: Draft, field: _ComponentField) -> _Split:
    """Divides a field. The profile's value is the default wherever that gives it, so a user can take it back."""
    component, binding = field.component, field.binding
    body, original = component.resource.body, draft.originals[component.resource].body
    if field.setting.json_type not in (list, dict):
        return _Split(None, field.fitted, ABSENT if field.fitted else present(body, binding.path))
    inherited = None
    if field.name == PULL_SECRETS and isinstance(component, Workload):
        inherited = component.inherited_pull_secrets(draft.sites.known)
    edit = _edit(draft, field)
    wanted = draft.values[PULL_SECRETS] if field.name == PULL_SECRETS else edit and edit.value
    if edit and wanted and binding.encoding == "native":
        base = None if edit.replaces else binding.current(original) or inherited
        if edit.merge(base, wanted) == field.fitted:
            otherwise = ABSENT if edit.replaces else present(original, binding.path)
            return _Split(base, wanted if base else field.fitted, otherwise)
    return _Split(binding.current(body) or inherited, None, present(body, binding.path))


def _offer(draft: Draft, field: _ComponentField, split: _Split) -> None:
    value = f".Values.{PULL_SECRETS}" if field.name == PULL_SECRETS else _add_value(draft, field, split.default)
    # To a template, 0 and false are empty.
    is_set = f'not (kindIs "invalid" {value})' if field.setting.json_type in (int, bool) else value
    merged = _merged(draft, field, split.base, value)
    draft.templates[field.component.resource].put(field.binding.path, When(is_set, merged, split.otherwise))


def _add_value(draft: Draft, field: _ComponentField, default: Any) -> str:
    """Adds the field's value to values.yaml, and gives the expression that reads it."""
    setting, own = field.setting, draft.own_values(field.component)
    steps = (setting.name, field.name) if field.name in AFFINITY_PARTS else (field.name,)
    own.setdefault(setting.name, None if setting.json_type in (int, bool) else setting.json_type())
    if default is not None:
        own |= assign(own, steps, default)
    return ".".join((draft.variable(field.component, field.component.resource), *steps))


def _merged(draft: Draft, field: _ComponentField, base: Any, value: str) -> Expression | Nested:
    if field.setting.json_type not in (list, dict):
        return Expression(f"{value} | {'int' if field.setting.json_type is int else 'toJson'}")
    if base and field.name in AFFINITY_PARTS:
        upstream = go_string(json.dumps({field.name: base}))
        merged = draft.include("merge.affinity", upstream, f'(dict "{field.name}" {value})')
        value = f"({merged} | mustFromJson).{field.name}"
    elif base:
        value = f"{_merge_call(draft, field.setting.merge, go_string(json.dumps(base)), value)} | mustFromJson"
    match field.binding.encoding:
        case "names":
            return Expression(draft.include("names", f"({value})"))
        case "yaml":
            return Expression(f'printf "%s\\n" ({value} | toYaml) | toJson')
    return Nested(value)


def _merge_call(draft: Draft, function: merge.Merge, upstream: str, value: str) -> str:
    if isinstance(function, merge.Keyed):
        of_items = f"{draft.name}.{_HELPERS[function.combine]}"
        return draft.include("merge.keyed", upstream, value, *map(go_string, (of_items, *function.fields)))
    return draft.include(_HELPERS[function], upstream, value)
