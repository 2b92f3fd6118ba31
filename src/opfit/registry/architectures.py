"""Which architectures a profile selects for the pods that pull an image."""

from collections.abc import Mapping
from typing import Any

from opfit.data.paths import lookup
from opfit.fitting import Fitted, Workload
from opfit.objects.cursor import Cursor
from opfit.profile.profile import Settings
from opfit.settings.affinity import NODE_TERMS

_LABELS = ("kubernetes.io/arch", "beta.kubernetes.io/arch")


def selected_architectures(fitted: Fitted, image: Cursor | None) -> frozenset[str]:
    """The architectures of the nodes that an image's pods may land on, if the profile limits them."""
    if not (fitted.profile.sets("nodeSelector") or fitted.profile.sets("affinity")):
        return frozenset()
    settings = _settings_for(fitted, image)
    selectors = [edit.value for edit in settings.of("nodeSelector") if edit.value]
    if selected := frozenset(selector[label] for selector in selectors for label in _LABELS if label in selector):
        return selected
    terms = [term for edit in settings.of("affinity") for term in lookup(edit.value, *NODE_TERMS) or ()]
    return frozenset(name for term in terms for name in _named_by(term))


def _settings_for(fitted: Fitted, image: Cursor | None) -> Settings:
    """The settings of the innermost component that runs the image. One that is passed on gets the top level's."""
    if image:
        owners = [
            component
            for component in fitted.components
            if component.resource is image.resource and image.path[: len(component.path)] == component.path
            if not isinstance(component, Workload) or image.path[-1] == "image"
        ]
        if owners:
            return max(owners, key=lambda component: len(component.path)).settings(fitted.profile)
    return fitted.profile.settings_of(())


def _named_by(term: Mapping[str, Any]) -> list[str]:
    expressions = (each for each in term.get("matchExpressions") or () if each["key"] in _LABELS)
    return [name for each in expressions if each["operator"] == "In" for name in each["values"]]
