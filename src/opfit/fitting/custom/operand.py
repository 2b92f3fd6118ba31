"""A component of a custom resource: pods that an operator makes, and the field that takes each of their settings."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct, field

from opfit.data.paths import Path, lookup
from opfit.fitting.components import Component
from opfit.fitting.custom.encodings import decode
from opfit.settings.affinity import AFFINITY_PARTS
from opfit.settings.setting import Target
from opfit.settings.table import SETTINGS


class FieldBinding(Struct, frozen=True):
    """While the field is empty, the operator reads `fallback`, and then uses `default`. Setting it hides both."""

    path: Path
    encoding: str = "native"
    fallback: Path | None = None
    overridden_by: Path | None = None
    default: Any = None
    needs: Mapping[Path, Any] = field(default_factory=dict)

    def inherited(self, body: Any) -> Any:
        return (self.fallback and decode(self.encoding, lookup(body, *self.fallback))) or self.default

    def current(self, body: Any) -> Any:
        """What the operator reads now, in Kubernetes' shape. Raises ValueError where the field cannot be read."""
        if self.overridden_by and (older := lookup(body, *self.overridden_by)):
            return decode(self.encoding, [older])
        own = decode(self.encoding, lookup(body, *self.path))
        return own if own or own == 0 else self.inherited(body)


class Operand(Component, frozen=True, eq=False):
    """Pods that an operator makes for a custom resource."""

    bindings: Mapping[str, FieldBinding] = field(default_factory=dict)
    # The workaround for the settings that it cannot take.
    hint: str = ""
    # It takes its empty fields from another operand, so it gets new ones only when a profile names it.
    inherits: bool = False
    # The operator version that does not run it. Then too it gets new fields only when a profile names it.
    ignored_by: str = ""
    is_running: bool = True

    def pod_spec(self) -> dict[str, Any]:
        """As much of its pods' spec as the resource shows."""
        values = {}
        for setting, binding in self.bindings.items():
            try:
                values[setting] = binding.current(self.resource.body)
            except ValueError:
                continue
        spec: dict[str, Any] = {}
        container = {"name": self.name}
        for name, value in values.items():
            if value and name in AFFINITY_PARTS:
                spec.setdefault("affinity", {})[name] = value
            elif value and name in SETTINGS and SETTINGS[name].target in (Target.POD, Target.CONTAINER):
                (spec if SETTINGS[name].target is Target.POD else container)[name] = value
        return spec | {"containers": [container]}


def settings_taken(bindings: Mapping[str, FieldBinding]) -> tuple[str, ...]:
    names = {"affinity" if name in AFFINITY_PARTS else name for name in bindings}
    if "affinity" in bindings or "nodeAffinity" in bindings:
        names.add("nodeSelector")
    return tuple(name for name in SETTINGS if name in names)
