"""Discovering what can be set in a list of objects: components, images, ports and namespace references."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from opfit.fitting.components import Component
from opfit.fitting.context import Context
from opfit.fitting.images.finders import FoundImages, find_images
from opfit.fitting.index import ObjectIndex
from opfit.objects.crds import is_custom
from opfit.objects.cursor import Cursor
from opfit.objects.reference import Reference, parse_reference
from opfit.objects.resource import Resource
from opfit.profile.images import mapper_for
from opfit.profile.profile import Profile
from opfit.results.changes import Site

if TYPE_CHECKING:
    from opfit.fitting.images.compiled import RecipeImages
    from opfit.fitting.ports.survey import Survey

_NO_CONTEXT, _NO_PROFILE = Context(), Profile()


def discover(resources: Iterable[Resource], context: Context = _NO_CONTEXT, profile: Profile = _NO_PROFILE) -> "Sites":
    """Find the sites of these objects. The profile only helps to tell which version each known operator is."""
    return Sites(list(resources), context, profile)


class Sites(ObjectIndex):
    """The sites of some objects. Each kind is found on request, so a command pays only for the finders it needs.

    Components are found once, because they hold paths. The methods look again on each call, because their results hold
    spans of text, which a change makes stale.
    """

    @cached_property
    def components(self) -> list[Component]:
        """The workloads and the operands of custom resources, in the order of their objects."""
        found: list[Component] = []
        for resource, workloads in self.workloads_by_resource.items():
            found += workloads
            if not workloads and self._may_hold_pods(resource):
                from opfit.fitting.custom.discovery import operands_of

                found += operands_of(self, resource)
        return found

    def rediscover(self, resources: set[Resource]) -> list[Component]:
        """Find the components of these custom resources again, in place of their former ones, and return them."""
        from opfit.fitting.custom.discovery import operands_of

        fresh = {each: list(operands_of(self, each)) for each in self.resources if each in resources}
        by_resource: dict[Resource, list[Component]] = {}
        for component in self.components:
            by_resource.setdefault(component.resource, []).append(component)
        self.components = [component for own in (by_resource | fresh).values() for component in own]
        return [component for own in fresh.values() for component in own]

    def _may_hold_pods(self, resource: Resource) -> bool:
        if resource.kind != "ConfigMap" or resource.group:
            return is_custom(resource)
        texts = (each.text for _, each in Cursor.of(resource, ("data",)).fields())
        return any("containers" in text for text in texts) or self.context.recipes.describes(resource)

    @cached_property
    def chart_images(self) -> dict[Reference, str]:
        """The images that the charts' annotations list, each with its chart."""
        origins = (each.origin for each in self.resources if each.origin)
        charts = {origin.document.rendered_from: origin.chart_images for origin in origins}
        listed = ((parse_reference(text), chart) for chart, texts in charts.items() for text in texts)
        return {reference: chart for reference, chart in listed if reference}

    def images(self) -> tuple[FoundImages, "RecipeImages | None"]:
        """The images that the objects hold, and what recipes know beyond them, if any recipe applies."""
        targets = (target.partition("/")[0] for target in mapper_for(self.profile).targets)
        found = find_images(self.resources, targets, self.context.search_images)
        if not self.operators.containers and not any(map(self.context.recipes.describes, self.resources)):
            return found, None
        from opfit.fitting.images.from_recipes import known_images

        known = known_images(self)
        return known.merged_into(found), known

    def ports(self) -> "Survey":
        from opfit.fitting.ports.survey import Survey

        return Survey(self.resources, self.workloads, self.operators.port_options)

    def namespace_references(self, namespace: str) -> list[tuple[Site, str]]:
        """Each site that names the namespace, with the whole text that holds it."""
        from opfit.fitting.namespaces import namespace_references

        return list(namespace_references(self.resources, namespace))
