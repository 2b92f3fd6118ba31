"""Each custom resource's parts: from its recipe where it has one, and otherwise from its CRD."""

from collections.abc import Iterator

from opfit.fitting.custom.from_schema import schema_operands
from opfit.fitting.custom.operand import Operand
from opfit.fitting.custom.subscriptions import is_subscription, subscription_operand
from opfit.fitting.discovery import Sites
from opfit.objects.crds import is_custom, schema_of
from opfit.objects.resource import Resource


def operands_of(sites: Sites, resource: Resource) -> Iterator[Operand]:
    if is_subscription(resource):
        yield subscription_operand(resource, sites.known)
    elif known := sites.context.recipes.for_kind(resource.group, resource.kind):
        from opfit.fitting.custom.from_recipe import recipe_operands

        yield from recipe_operands(resource, *known, sites.operators.version(known[0].name))
    elif is_custom(resource):
        crd = sites.known.crd_of(resource)
        yield from schema_operands(resource, schema_of(crd, resource.version) if crd else None)
