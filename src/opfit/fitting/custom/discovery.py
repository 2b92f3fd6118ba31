"""The components inside a custom resource or a ConfigMap: from its recipe if it has one, and otherwise by shape."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from opfit.data.paths import format_path
from opfit.fitting.components import Component
from opfit.fitting.crd_defaults import default_at
from opfit.fitting.custom.from_schema import schema_operands
from opfit.fitting.custom.olm import (
    EXTENSION_CONFIG,
    catalog_operands,
    is_catalog_source,
    is_extension,
    unconfigured_extension,
)
from opfit.fitting.custom.operand import Operand
from opfit.fitting.custom.subscriptions import subscription_operand
from opfit.fitting.custom.templates import text_components
from opfit.fitting.index import ObjectIndex
from opfit.objects.crds import is_custom
from opfit.objects.cursor import Cursor
from opfit.objects.olm import is_subscription
from opfit.objects.resource import Resource
from opfit.recipes.conditions import leads_to
from opfit.recipes.paths import steps


def operands_of(sites: ObjectIndex, resource: Resource) -> Iterable[Component]:
    if is_subscription(resource):
        return [subscription_operand(resource, sites.known)]
    if sites.context.recipes.describes(resource):
        from opfit.fitting.custom.from_recipe import described_operands
        from opfit.fitting.custom.subjects import subjects_of

        subjects = subjects_of(resource, sites.context.recipes)
        described = [_with_defaults(sites, each) for one in subjects for each in described_operands(sites, one)]
        return [*described, *_left_out(sites, resource, described)]
    if is_catalog_source(resource):
        return catalog_operands(resource)
    if is_extension(resource):
        if Cursor.of(resource, EXTENSION_CONFIG).value is None:
            return [unconfigured_extension(resource)]
        return [subscription_operand(resource, sites.known, EXTENSION_CONFIG)]
    if is_custom(resource):
        found = [
            _with_defaults(sites, each) if isinstance(each, Operand) else each
            for each in schema_operands(resource, sites)
        ]
        # A shipped recipe lists every kind of its group that becomes pods.
        is_known_group = any(
            file.shipped for (group, _), file in sites.context.recipes.kinds.items() if group == resource.group
        )
        return [each for each in found if each.takes or not is_known_group]
    return text_components(resource, Cursor.of(resource, ("data",)))


def is_found_by_shape(sites: ObjectIndex, resource: Resource) -> bool:
    """Whether its components come from its schema, and not from a recipe or from what opfit knows of OLM."""
    is_of_olm = is_subscription(resource) or is_catalog_source(resource) or is_extension(resource)
    return is_custom(resource) and not is_of_olm and not sites.context.recipes.describes(resource)


def _with_defaults(sites: ObjectIndex, operand: Operand) -> Operand:
    """The operand, with the CRD's defaults in its bindings, so that writing a field keeps what it stood for."""
    crd, bindings = sites.known.crd_of(operand.resource), {}
    for name, binding in operand.bindings.items():
        default = default_at(crd, operand.resource, binding.path)
        bindings[name] = replace(binding, crd_default=default.value, needs={**default.beside, **binding.needs})
    return replace(operand, bindings=bindings)


def _left_out(sites: ObjectIndex, resource: Resource, described: list[Operand]) -> Iterator[Operand]:
    """The pods that a resource's schema shows, and that a recipe of the user's does not account for."""
    if not (entry := sites.context.recipes.unproven_entry(resource)):
        return
    for found in schema_operands(resource, sites):
        bindings = found.bindings.values() if isinstance(found, Operand) else ()
        places = [binding.path for binding in bindings] or [found.path]
        is_named = any(leads_to(place, path) for place in places for path in entry.paths)
        is_section = any(leads_to(found.path, steps(part.at)) for part in entry.components)
        if not (described and (is_named or is_section)):
            hint = f"give the recipe a component for {format_path(found.path)}, with `create: true` if that is absent"
            yield Operand(found.name, resource, found.path, {}, found.daemon, (), hint=hint)
