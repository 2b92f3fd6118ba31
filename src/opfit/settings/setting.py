"""What a row of the settings table says, and the edits that a value of it asks for."""

from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import Any, get_args, get_origin

from msgspec import Struct

from opfit.data.paths import ABSENT
from opfit.objects.resource import Body
from opfit.settings.flags import Flag
from opfit.settings.merge import Merge, replaced


class Target(Enum):
    """What holds the field that a setting writes."""

    POD = auto()
    # The container that a `components` entry names, or else the default one.
    CONTAINER = auto()
    # Init containers too.
    EVERY_CONTAINER = auto()
    # The spec of a Deployment or the like.
    WORKLOAD = auto()
    # The metadata of an object, and of its pod template.
    METADATA = auto()


class FieldWrite(Struct, frozen=True):
    """A value for one field, and how it joins what upstream wrote there."""

    target: Target
    field: str
    value: Any
    merge: Merge = replaced
    # Whether a pod with this spec is to get it.
    condition: Callable[[Body], bool] | None = None
    # It only alters what the field holds already, so nothing is lost where there is no such field.
    only_changes: bool = False
    # A pod gets it at admission, if it gets its setting there.
    at_admission: bool = True


class Setting(Struct, frozen=True, eq=False):
    """A row of the settings table. `name` is its key in a profile and, without `expand`, the field that it writes."""

    name: str
    # The msgspec type of its value.
    model: Any
    target: Target = Target.POD
    # How a later profile, flag or entry goes over an earlier one.
    layer: Merge = replaced
    # How its value joins what upstream wrote.
    merge: Merge = replaced
    # The fields that it writes, where these are not just the one of its name.
    expand: Callable[[Any], Iterable[FieldWrite]] | None = None
    # It limits where a pod may run, so the top level's value skips node agents.
    narrows: bool = False
    # It may stand at the top of a profile, as well as in a `components` entry.
    top_level: bool = True
    # The controller's webhook and the admission policy give it to new pods.
    at_admission: bool = True
    # An exported chart has a value for it. Otherwise it stands in the templates.
    in_chart: bool = True
    # It may be named under `replace`.
    is_replaceable: bool = True
    # Its value may hold a password, and is not printed.
    is_secret: bool = False
    flags: tuple[Flag, ...] = ()

    @property
    def json_type(self) -> type:
        """The type of its value in JSON: list, dict, str, int or bool."""
        model = self.model
        while (origin := get_origin(model)) not in (None, list, dict):
            first = get_args(model)[0]
            model = type(first) if isinstance(first, str) else first
        found: type = origin or model
        return dict if issubclass(found, Struct) else found

    def writes(self, value: Any) -> Iterable[FieldWrite]:
        if self.expand and value is not None:
            return self.expand(value)
        return [FieldWrite(self.target, self.name, value, self.merge)]


class Edit(FieldWrite, frozen=True, kw_only=True):
    """One field that a profile sets in one component. With `replaces` and no value, the field is removed."""

    setting: Setting
    replaces: bool = False
    # For Target.CONTAINER: the container's name, which is empty for the default one.
    container: str = ""

    @property
    def is_egress_env(self) -> bool:
        """Whether it sets the variables of the proxy or the CA, which must not hide a container's own."""
        return self.field == "env" and self.setting.name in ("proxy", "caBundle")

    @property
    def binding(self) -> str:
        """The field's name in a recipe, where the security contexts of a pod and of its containers are told apart."""
        is_of_container = self.field == "securityContext" and self.target is not Target.POD
        return "containerSecurityContext" if is_of_container else self.field

    def applies_to(self, pod: Body) -> bool:
        return self.condition is None or self.condition(pod)

    def applied_to(self, upstream: Any) -> Any:
        """The field's new value, or ABSENT to remove it."""
        if self.value is None:
            return ABSENT
        return self.value if self.replaces else self.merge(upstream, self.value)


def is_set(value: Any) -> bool:
    """Whether a setting's value asks for anything. `false` and 0 do; an empty string, list or mapping does not."""
    return isinstance(value, int) or bool(value)
