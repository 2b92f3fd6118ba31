"""A component of a custom resource: pods that an operator makes, and the field that takes each of their settings."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from opfit.data.paths import ABSENT, Path, lookup
from opfit.fitting.components import Component
from opfit.objects.containers import containers
from opfit.objects.cursor import Cursor
from opfit.profile.profile import Settings
from opfit.recipes.spellings import decode, encode
from opfit.settings.affinity import AFFINITY_PARTS, merge_affinity, merge_affinity_part, selector_as_affinity
from opfit.settings.setting import Edit, Target
from opfit.settings.table import OPERAND_FIELDS, SETTINGS

_TARGETS = {name: SETTINGS[name].target if name in SETTINGS else Target.POD for name in OPERAND_FIELDS}
_TARGETS |= {"securityContext": Target.POD, "containerSecurityContext": Target.CONTAINER}
# The fields of a container, by the name that recipes give each.
CONTAINER_FIELDS = {
    name: "securityContext" if name == "containerSecurityContext" else name
    for name, target in _TARGETS.items()
    if target in (Target.CONTAINER, Target.EVERY_CONTAINER)
}
POD_FIELDS = tuple(name for name, target in _TARGETS.items() if target is Target.POD and name not in AFFINITY_PARTS)
# The settings that write other fields than one of their own name, with the fields that each needs.
_NEEDED_FIELDS = {
    "proxy": {"env"},
    "caBundle": {"env", "volumes", "volumeMounts"},
    "podSecurity": {"securityContext", "containerSecurityContext"},
    "defaultResources": {"resources"},
}


class FieldBinding(Struct, frozen=True):
    """The field that takes one setting. While it is empty, the operator reads `fallback`, and then uses `default`."""

    path: Path
    encoding: str = "native"
    fallback: Path | None = None
    overridden_by: Path | None = None
    default: Any = None
    needs: Mapping[Path, Any] = field(default_factory=dict)
    # The encoding and the value of a field in the operator's configuration, which goes before `default`.
    configured: tuple[str, Any] = ("native", None)
    # What the API server fills in while the field is absent. Unlike `default`, an empty value hides it too.
    crd_default: Any = None

    @property
    def place(self) -> Path:
        """What identifies the field, so that two bindings with the same place are the same field."""
        return self.path

    def inherited(self, body: Any) -> Any:
        fallback = self.fallback and decode(self.encoding, lookup(body, *self.fallback))
        return fallback or decode(*self.configured) or self.default

    def current(self, body: Any) -> Any:
        """What the operator reads now, in Kubernetes' shape. Raises ValueError where the field cannot be read."""
        if self.overridden_by and (older := lookup(body, *self.overridden_by)):
            return decode(self.encoding, older if isinstance(older, list | dict) else [older])
        written = lookup(body, *self.path)
        own = decode(self.encoding, self.crd_default if written is None else written)
        return own if own or own == 0 else self.inherited(body)

    def writes(self, body: Any, value: Any) -> dict[Path, Any]:
        """What makes the operator read `value`, which may be ABSENT. Raises ValueError where it cannot be encoded."""
        writes = {self.path: ABSENT if value is ABSENT else encode(self.encoding, value)}
        if value is not ABSENT:
            writes |= {path: needed for path, needed in self.needs.items() if lookup(body, *path) is None}
        if self.overridden_by:
            writes[self.overridden_by] = ABSENT
        return writes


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
    # It counts as a node agent only because narrowing one would do more harm than leaving other pods wide.
    may_be_daemon: bool = False
    # The operator fills in resources that are unset, so `defaultResources` has nothing to add.
    has_own_resources: bool = False
    # Its pods tolerate every taint, so they need no field for tolerations.
    tolerates_all: bool = False
    # Where the resource holds its whole pod spec. The bindings of a container's fields are then the first container's.
    pod_path: Path | None = None
    # The fields that a patch in the resource sets too, where it wins over the bindings.
    patch: frozenset[str] = frozenset()
    # The ports that its pods hold on their node with `hostNetwork`, or None if no recipe states them.
    host_ports: tuple[int, ...] | None = None

    def edits(self, settings: Settings) -> list[Edit]:
        """The edits in the terms of the fields that it has, which may be affinity alone, or its parts."""
        edits = [edit for edit in settings.edits if not edit.container]
        if any(edit.condition for edit in edits):
            pod = self.pod_spec()
            edits = [edit for edit in edits if edit.applies_to(pod)]
        if "nodeSelector" not in self.bindings and "nodeSelector" in self.takes:
            edits = _with_selector_as_affinity(edits)
        if self.bindings.keys().isdisjoint(AFFINITY_PARTS):
            return edits
        parts = [part for edit in edits if edit.field == "affinity" for part in _affinity_parts(edit)]
        return [edit for edit in edits if edit.field != "affinity"] + parts

    def bindings_for(self, edit: Edit) -> Iterator[FieldBinding]:
        """The fields that take an edit. One for every container has several where the whole pod spec is there."""
        if edit.binding not in self.bindings or (self.has_own_resources and edit.setting.name == "defaultResources"):
            return
        if self.pod_path and edit.target is Target.EVERY_CONTAINER:
            pod = Cursor.of(self.resource, self.pod_path)
            yield from (FieldBinding((*container.path, edit.field)) for container in containers(pod))
        else:
            yield self.bindings[edit.binding]

    def pod_spec(self) -> dict[str, Any]:
        """As much of its pods' spec as the resource shows."""
        if self.pod_path:
            return dict(Cursor.of(self.resource, self.pod_path).mapping)
        spec: dict[str, Any] = {}
        container = {"name": self.name}
        for name, value in self._current_values():
            if name in AFFINITY_PARTS:
                spec.setdefault("affinity", {})[name] = value
            elif name in CONTAINER_FIELDS:
                container[CONTAINER_FIELDS[name]] = value
            elif name in POD_FIELDS:
                spec[name] = value
        return spec | {"containers": [container]}

    def _current_values(self) -> Iterator[tuple[str, Any]]:
        for name, binding in self.bindings.items():
            try:
                value = binding.current(self.resource.body)
            except ValueError:
                continue
            if value:
                yield name, value


def pod_bindings(pod: Cursor) -> dict[str, FieldBinding]:
    """The bindings of a pod spec, and of its first container."""
    bindings = {name: FieldBinding((*pod.path, name)) for name in POD_FIELDS}
    if (first := pod / "containers" / 0).mapping:
        bindings |= {name: FieldBinding((*first.path, field)) for name, field in CONTAINER_FIELDS.items()}
    return bindings


def settings_taken(bindings: Mapping[str, FieldBinding]) -> tuple[str, ...]:
    names = {"affinity" if name in AFFINITY_PARTS else name for name in bindings}
    if "affinity" in bindings or "nodeAffinity" in bindings:
        names.add("nodeSelector")
    names |= {setting for setting, needed in _NEEDED_FIELDS.items() if needed <= bindings.keys()}
    return tuple(name for name in SETTINGS if name in names)


def _with_selector_as_affinity(edits: list[Edit]) -> list[Edit]:
    selector = next((edit.value for edit in edits if edit.field == "nodeSelector"), None)
    if not selector:
        return edits
    nothing = Edit(Target.POD, "affinity", None, merge_affinity, setting=SETTINGS["affinity"])
    affinity = next((edit for edit in edits if edit.field == "affinity"), nothing)
    both = replace(affinity, value=merge_affinity(affinity.value, selector_as_affinity(selector)))
    return [edit for edit in edits if edit.field not in ("nodeSelector", "affinity")] + [both]


def _affinity_parts(edit: Edit) -> Iterator[Edit]:
    for part in AFFINITY_PARTS:
        if (value := lookup(edit.value, part) or None) or edit.replaces:
            yield replace(edit, field=part, value=value, merge=merge_affinity_part(part))
