"""Discovering what can be set in a list of objects: components, images, ports and namespace references."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from opfit.fitting.catalog import Catalog
from opfit.fitting.components import Component, Workload, find_workloads, workloads_of
from opfit.fitting.context import Context
from opfit.fitting.images.finders import Found, find_images
from opfit.fitting.operators import Operators
from opfit.objects.crds import is_custom
from opfit.objects.resource import Resource
from opfit.profile.profile import Profile
from opfit.results.changes import Site

if TYPE_CHECKING:
    from opfit.fitting.images.compiled import Known
    from opfit.fitting.ports.survey import Survey

_NO_CONTEXT, _NO_PROFILE = Context(), Profile()


def discover(resources: Iterable[Resource], context: Context = _NO_CONTEXT, profile: Profile = _NO_PROFILE) -> "Sites":
    """Nothing is changed. The profile only helps to tell which version each known operator is."""
    return Sites(list(resources), context, profile)


class Sites:
    """Each kind of site is found when it is asked for, so a command pays only for the finders that it needs.

    Components are found once, because they hold paths. The methods look again on each call, because their results hold
    spans of text, which a change makes stale.
    """

    def __init__(self, resources: list[Resource], context: Context, profile: Profile) -> None:
        self.resources = resources
        self.context = context
        self._profile = profile
        self._workloads_by_resource = {resource: list(workloads_of(resource)) for resource in resources}
        self.workloads: list[Workload] = [each for own in self._workloads_by_resource.values() for each in own]

    @cached_property
    def own(self) -> set[Resource]:
        return set(self.resources)

    @cached_property
    def known(self) -> Catalog:
        """What may be read: the resources, and behind them those of the context."""
        return Catalog([*self.context.related, *self.resources])

    @cached_property
    def operators(self) -> Operators:
        workloads = [*self.workloads, *find_workloads(self.context.related)]
        return Operators(workloads, self.context.recipes, self._profile)

    @cached_property
    def components(self) -> list[Component]:
        """The workloads and the operands of custom resources, in the order of their objects."""
        found: list[Component] = []
        for resource, workloads in self._workloads_by_resource.items():
            found += workloads
            if not workloads and is_custom(resource):
                from opfit.fitting.custom.discovery import operands_of

                found += operands_of(self, resource)
        return found

    def images(self) -> tuple[Found, "Known | None"]:
        """The images that the objects hold, and what recipes know beyond them, if any recipe applies."""
        found, kinds = find_images(self.resources), self.context.recipes.kinds
        if not self.operators.containers and not any((each.group, each.kind) in kinds for each in self.resources):
            return found, None
        from opfit.fitting.images.compiled import known_images

        known = known_images(self)
        # A site that a recipe declares takes the place of what the finders made of it.
        declared = {image.site: image for image in known.declared if image.site.resource in self.own}
        found.left_alone = [site for site in found.left_alone if site not in declared]
        found.images = [declared.pop(image.site, image) for image in found.images] + list(declared.values())
        return found, known

    def ports(self) -> "Survey":
        from opfit.fitting.ports.survey import Survey

        return Survey(self.resources, self.workloads, self.operators.port_options)

    def namespace_references(self, namespace: str) -> list[tuple[Site, str]]:
        """Each site that names the namespace, with the whole text that holds it."""
        from opfit.fitting.namespaces import namespace_references

        return list(namespace_references(self.resources, namespace))
