"""A chart in the making."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from opfit.export.directory import unique
from opfit.export.helm.template import Template, go_string
from opfit.fitting.components import Component
from opfit.fitting.engine import Fitted, fit
from opfit.objects.resource import Resource
from opfit.profile.profile import Profile


@dataclass
class Draft:
    """`fitted` is the profile's work. `sited` describes its result anew, so that its sites and spans are current."""

    name: str
    fitted: Fitted
    values: dict[str, Any] = field(default_factory=dict)
    # What the helpers know of each image as it was exported.
    exported_images: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def sited(self) -> Fitted:
        versions = Profile({"operatorVersions": self.fitted.profile.operator_versions}, self.fitted.profile.from_flags)
        return fit(self.fitted.resources, versions, self.fitted.sites.context, complete=True)

    @cached_property
    def templates(self) -> dict[Resource, Template]:
        return {resource: Template(resource) for resource in self.sited.resources}

    @cached_property
    def components(self) -> dict[Component, tuple[Component, Resource]]:
        """For each of `sited`: the same in `fitted`, and its object as upstream wrote it."""
        counterparts = dict(
            zip(self.sited.resources, zip(self.fitted.resources, self.fitted.originals, strict=True), strict=True)
        )
        by_place = {(each.resource, each.path, each.name): each for each in self.fitted.components}
        found = {}
        for component in self.sited.components:
            resource, original = counterparts[component.resource]
            found[component] = by_place.get((resource, component.path, component.name), component), original
        return found

    @cached_property
    def keys(self) -> dict[Component, str]:
        taken: set[str] = set()
        return {component: unique(component.name, taken) for component in self.sited.components}

    def own_values(self, component: Component) -> dict[str, Any]:
        own: dict[str, Any] = self.values.setdefault("components", {}).setdefault(self.keys[component], {})
        return own

    def variable(self, component: Component, resource: Resource) -> str:
        """The name by which a template knows the component's values."""
        key, prelude = self.keys[component], self.templates[resource].prelude
        name = "$" + "".join(character if character.isascii() and character.isalnum() else "_" for character in key)
        binding = f":= index .Values.components {go_string(key)}"
        while any(line.startswith(f"{name} :=") and line != f"{name} {binding}" for line in prelude):
            name += "_"
        prelude += [f"{name} {binding}"] * (f"{name} {binding}" not in prelude)
        return name

    def include(self, helper: str, *arguments: str) -> str:
        argument = arguments[0] if len(arguments) == 1 else f"(list {' '.join(arguments)})"
        return f'include "{self.name}.{helper}" {argument}'
