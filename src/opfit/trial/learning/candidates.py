"""The places that may set something in an operator's pods, each with a marker that nothing else contains."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from opfit.data.paths import Path, assign, lookup
from opfit.objects.identity import ObjectRef
from opfit.objects.reference import parse_reference
from opfit.objects.resource import Resource
from opfit.recipes.spellings import decode, encode

IMAGE_ROLES = ("image", "registry")
# Where each setting stands in a pod's spec.
SETTING_PATHS: dict[str, Path] = {
    "tolerations": ("tolerations",),
    "nodeSelector": ("nodeSelector",),
    "affinity": ("affinity",),
    "nodeAffinity": ("affinity", "nodeAffinity"),
    "podAffinity": ("affinity", "podAffinity"),
    "podAntiAffinity": ("affinity", "podAntiAffinity"),
    "topologySpreadConstraints": ("topologySpreadConstraints",),
    "imagePullSecrets": ("imagePullSecrets",),
}
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

_numbers = itertools.count(1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidate:
    """A place to try. `role` is one of IMAGE_ROLES or SETTING_PATHS, and `current` is what the sources have there."""

    resource: Resource
    role: str
    current: Any = None
    # The tag that an image's marker gets, for an operator that refuses one without.
    suffix: str = ""
    marker: str = field(default_factory=lambda: f"opfit{next(_numbers)}x")

    @property
    def marked_name(self) -> str:
        """What stands for the current image, repository or registry, without any tag."""
        if self.role == "registry":
            return f"{self.marker}.invalid"
        is_one_word = self.current and "/" not in self.current and "." not in self.current.partition(":")[0]
        return self.marker if is_one_word else f"{self.marker}.invalid/{self.marker}"

    @property
    def marked_suffix(self) -> str:
        reference = parse_reference(self.current) if self.current and self.role == "image" else None
        return reference.suffix if reference else self.suffix

    @property
    def marked_image(self) -> str:
        return self.marked_name + self.marked_suffix + ("/" if str(self.current).endswith("/") else "")

    def write(self, body: Any) -> Any:
        """The resource's body with the marker in it."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False, kw_only=True)
class FieldCandidate(Candidate):
    """A field of a custom resource. `pattern` is its path, with * for each item of a list or a map."""

    path: Path
    pattern: tuple[str, ...]
    spelling: str = "native"
    # Whether its section can be added without switching anything on.
    is_creatable: bool = False
    is_in_pod_spec: bool = False
    # How many steps at the end of its path are keys of maps, which do not stand for sections.
    keys: int = 0

    @property
    def depth(self) -> int:
        """How many steps of its path lead to a section that the resource has."""
        depths = range(len(self.path) - 1 - self.keys, 0, -1)
        return next((depth for depth in depths if isinstance(lookup(self.resource.body, *self.path[:depth]), dict)), 1)

    @property
    def marked_value(self) -> Any:
        if self.role in IMAGE_ROLES:
            return self.marked_image
        current = None if self.spelling == "name" else decode(self.spelling, self.current)
        return encode(self.spelling, _with_marker(self.role, current, self.marker))

    def write(self, body: Any) -> Any:
        return assign(body, self.path, self.marked_value)


@dataclass(frozen=True, eq=False, kw_only=True)
class EntryCandidate(FieldCandidate):
    """A field of an item that the list at `items` lacks. `path` has the item's name, and `pattern` no step for it."""

    items: Path
    name: str

    @property
    def depth(self) -> int:
        return len(self.items)

    def write(self, body: Any) -> Any:
        names = [lookup(item, "name") for item in lookup(body, *self.items) or ()]
        item = (*self.items, names.index(self.name) if self.name in names else len(names))
        body = assign(body, (*item, "name"), self.name)
        return assign(body, item + self.path[len(item) :], self.marked_value)


@dataclass(frozen=True, eq=False, kw_only=True)
class OptionCandidate(Candidate):
    """An env var, a flag or a ConfigMap's key of one of the operator's containers, set or not."""

    workload: ObjectRef
    container: str
    kind: Literal["env", "arg", "config"]
    name: str
    # The value's own place in `resource` where it is set, and otherwise that of the container.
    path: Path
    # What stands before the value at that place, such as `--image=`.
    lead: str = ""
    # For a port: the value, with {port} in it, and the port that its help gives.
    form: str = ""
    default_port: int = 0

    def write(self, body: Any) -> Any:
        return self.written(body, self.marked_image)

    def written(self, body: Any, value: str) -> Any:
        if self.current is not None:
            return assign(body, self.path, self.lead + value)
        path = (*self.path, "env" if self.kind == "env" else "args")
        item = {"name": self.name, "value": value} if self.kind == "env" else f"{self.name}={value}"
        return assign(body, path, [*(lookup(body, *path) or ()), item])


def with_markers(resources: Iterable[Resource], candidates: Iterable[Candidate]) -> list[Resource]:
    bodies: dict[Resource, Any] = {}
    for each in candidates:
        bodies[each.resource] = each.write(bodies.get(each.resource, each.resource.body))
    return [each.with_body(bodies[each]) if each in bodies else each for each in resources]


def halves(candidates: list[Candidate]) -> tuple[list[Candidate], list[Candidate]]:
    return candidates[: len(candidates) // 2], candidates[len(candidates) // 2 :]


def node_labels(candidates: Iterable[Candidate]) -> dict[str, str]:
    """The labels that the markers ask of nodes."""
    return {each.marker: "marker" for each in candidates if each.role == "nodeSelector"}


def _with_marker(role: str, current: Any, marker: str) -> Any:
    """A setting's value with a marker added. No marker keeps a pod from a node that has `node_labels`."""
    if role == "nodeSelector":
        return (current or {}) | {marker: "marker"}
    if role == "affinity":
        return assign(current, ("nodeAffinity",), _with_marker("nodeAffinity", lookup(current, "nodeAffinity"), marker))
    if role.endswith("Affinity"):
        expression = {"matchExpressions": [{"key": marker, "operator": "Exists"}]}
        term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": expression}
        entry = {"weight": 1} | ({"preference": expression} if role == "nodeAffinity" else {"podAffinityTerm": term})
        return assign(current, (PREFERRED,), [*(lookup(current, PREFERRED) or ()), entry])
    items: dict[str, Any] = {
        "tolerations": {"key": marker, "operator": "Exists", "effect": "NoSchedule"},
        "topologySpreadConstraints": {"maxSkew": 1, "topologyKey": marker, "whenUnsatisfiable": "ScheduleAnyway"},
        "imagePullSecrets": {"name": marker},
    }
    return [*(current or ()), items[role]]
