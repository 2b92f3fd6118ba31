"""What a recipe says of a custom resource, or of a file in a ConfigMap: its images and its components."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta, field

from opfit.objects.reference import parse_prefix
from opfit.recipes.paths import is_from_the_top, steps
from opfit.recipes.syntax import (
    Condition,
    Conditional,
    FieldPath,
    Pattern,
    Range,
    Tags,
    Text,
    check_image,
    check_placeholders,
)
from opfit.settings.kubernetes import EnvName, Model, PortNumber
from opfit.settings.table import OPERAND_FIELDS

if TYPE_CHECKING:
    Setting = str
else:
    Setting = Literal[OPERAND_FIELDS]
Spelling = Literal["native", "yaml", "names", "name", "taints", "joinedTaints", "joinedPairs", "toleration"]
_ONLY_FOR = {
    "names": "imagePullSecrets",
    "name": "imagePullSecrets",
    "taints": "tolerations",
    "joinedTaints": "tolerations",
    "toleration": "tolerations",
    "joinedPairs": "nodeSelector",
}
_PLACEHOLDERS = ("version", "spec.FIELD", "at.FIELD")
_PodPath = Annotated[str, Meta(pattern=r"^(?:\.|[\w-]+(?:\.[\w-]+)*)$", title="a path without *, or . for the section")]
Needs = Annotated[dict[FieldPath, Any], Meta(description="Values to set along with it, where they are unset.")]
UnknownWith = Annotated[list[Condition], Meta(description="Any of these changes the image in a way that is unknown.")]


class Default(Conditional, frozen=True, kw_only=True):
    """What the operator uses while the field is empty, and stops using once it is set."""

    value: Any


class Configured(Model, frozen=True, kw_only=True):
    """A field of the operator's own configuration, which is another object."""

    kind: Text
    group: str = ""
    named_by: Annotated[Text, Meta(description="The operator's env var that holds the object's name.")]
    path: FieldPath
    spelling: Spelling = "native"


class Field(Model, frozen=True):
    """A field that takes one setting, where its path alone does not say enough."""

    path: FieldPath
    spelling: Spelling = "native"
    fallback: Annotated[FieldPath | None, Meta(description="Read in its place while it is empty.")] = None
    overridden_by: Annotated[FieldPath | None, Meta(description="An older field that wins where it is set.")] = None
    configured: Annotated[list[Configured], Meta(description="Used while it is empty, before `defaults`.")] = field(
        default_factory=list
    )
    names_env: Annotated[
        EnvName | None, Meta(description="The operator's env var whose comma-separated pull secrets it hides.")
    ] = None
    defaults: list[Default] = field(default_factory=list)
    needs: Needs = field(default_factory=dict)


class StatedHostPort(Conditional, frozen=True, kw_only=True):
    """A port that a component's pods listen on, and so hold on their node when they use its network."""

    port: PortNumber
    path: Annotated[FieldPath | None, Meta(description="A field that gives another number.")] = None


class Part(Conditional, frozen=True, kw_only=True):
    """Pods that the operator makes for a resource. With no `fields` and no `podSpec`, no setting can reach them."""

    name: Text
    at: Annotated[Pattern, Meta(description="The section. Paths that do not start with spec. start here.")] = "spec"
    key_from: Annotated[str, Meta(description="The field of the section that gives {key}.")] = ""
    entry: Annotated[
        dict[str, str] | None, Meta(description="Where `at` is a list: the item with these values, added if absent.")
    ] = None
    create: Annotated[bool, Meta(description="The pods exist without the section, and it is safe to create.")] = False
    pod_spec: Annotated[_PodPath | None, Meta(description="A whole pod spec, which takes every pod setting.")] = None
    fields: dict[Setting, FieldPath | Field] = field(default_factory=dict)
    needs: Needs = field(default_factory=dict)
    overrides: Annotated[bool, Meta(description="Only its filled fields count: the rest is inherited.")] = False
    daemon: Annotated[bool, Meta(description="A node agent, which top-level selectors skip.")] = False
    tolerates_all: Annotated[bool, Meta(description="Its pods tolerate every taint anyway.")] = False
    patch: Annotated[FieldPath | None, Meta(description="A pod spec that wins over its fields.")] = None
    host_ports: Annotated[
        list[PortNumber | StatedHostPort] | None, Meta(description="All ports that its pods hold with hostNetwork.")
    ] = None
    labels: dict[str, str] = field(default_factory=dict)
    versions: list[Range] = field(default_factory=list)
    hint: Annotated[str, Meta(description="The workaround for settings that it cannot take.")] = ""

    def __post_init__(self) -> None:
        for text in (self.name, *self.labels.values(), *(self.entry or {}).values()):
            check_placeholders(text, "name", "key")
        if self.entry is not None and (not self.entry or self.at == "spec" or self.pod_spec):
            raise ValueError("an entry needs the values of its item and the list in `at`, and cannot have a podSpec")
        for setting, spelled in self.fields.items():
            if not isinstance(spelled, Field):
                continue
            for spelling in (spelled.spelling, *(each.spelling for each in spelled.configured)):
                if _ONLY_FOR.get(spelling, setting) != setting:
                    raise ValueError(f"the spelling {spelling} is for {_ONLY_FOR[spelling]}, not {setting}")
        if ("affinity" in self.fields or self.pod_spec) and any(name.endswith("Affinity") for name in self.fields):
            raise ValueError("give affinity, or its parts such as nodeAffinity, and not both")


class Trigger(Model, frozen=True, kw_only=True):
    """Something outside a resource that decides whether an image counts."""

    env: Annotated[EnvName | None, Meta(description="An env var of the operator that is switched on.")] = None
    recipe: Annotated[str, Meta(description="Or the operator of this recipe, among the sources.")] = ""
    group: str = ""
    kind: Annotated[str, Meta(description="Or any object of this kind for which `when` holds.")] = ""
    when: list[Condition] = field(default_factory=list)

    def __post_init__(self) -> None:
        if sum(map(bool, (self.env, self.recipe, self.kind))) != 1 or (self.when and not self.kind):
            raise ValueError("give an env, a recipe, or a kind and its conditions")


class ResourceImage(Conditional, frozen=True, kw_only=True):
    """An image that the operator runs for a resource: the field that holds it, and the default for an empty field."""

    at: Annotated[Pattern | None, Meta(description="A section that must exist. Relative paths start here.")] = None
    path: Pattern | None = None
    prefix_path: Annotated[FieldPath | None, Meta(description="The field that goes before `path`.")] = None
    tag_path: Annotated[FieldPath | None, Meta(description="The field of the tag, where it stands apart.")] = None
    tag_suffix: Annotated[str, Meta(description="What the operator adds to the tag. * stands for unknown text.")] = ""
    repository_only: Annotated[bool, Meta(description="The operator adds the tag to `path` itself.")] = False
    default: str = ""
    tags: Tags = field(default_factory=list)
    also_with: Annotated[list[Trigger], Meta(description="Any of these counts in place of `when` and `unless`.")] = (
        field(default_factory=list)
    )
    unless_with: Annotated[list[Trigger], Meta(description="With any of these it does not count.")] = field(
        default_factory=list
    )
    hint: Annotated[str, Meta(description="What to do about it, where it has no field.")] = ""
    unknown_with: UnknownWith = field(default_factory=list)
    versions: list[Range] = field(default_factory=list)
    entry: Annotated[dict[str, str] | None, Meta(description="For a list: the item, with {image} in it.")] = None
    needs: Needs = field(default_factory=dict)
    operator_sets: Annotated[str, Meta(description="The env var, arg or prefix that sets the same image.")] = ""

    def __post_init__(self) -> None:
        check_image(self.default, self.tags, *_PLACEHOLDERS)
        check_placeholders(self.tag_suffix, *_PLACEHOLDERS)
        if not self.path and (not (self.default or self.hint) or self.prefix_path or self.tag_path or self.entry):
            raise ValueError("give a path; only an image that has no field at all can do with a default or a hint")
        if "*" in (self.path or "") and (self.default or self.tag_path):
            raise ValueError("a path with * cannot have a default or a tagPath")
        if self.entry is not None and not (self.default and "{image}" in self.entry.values()):
            raise ValueError("an entry needs a default, and one value that is {image}")
        if self.prefix_path and (self.default or not self.tag_path):
            raise ValueError("a prefixPath needs a tagPath, and cannot have a default")
        if self.tag_suffix and not self.prefix_path:
            raise ValueError("a tagSuffix needs a prefixPath")


class ResourcePrefix(Model, frozen=True):
    """A field that holds the registry of the images that name its `path` in `operatorSets`."""

    path: FieldPath
    default: Text
    means_default: Annotated[str, Meta(description="A value that the operator reads as the default.")] = ""
    unknown_with: UnknownWith = field(default_factory=list)

    def __post_init__(self) -> None:
        check_prefix(self.default)


def check_prefix(text: str) -> None:
    if parse_prefix(text) is None:
        raise ValueError(f"{text!r} is not a registry, or a path in one")


class Described(Model, frozen=True, kw_only=True):
    prefixes: list[ResourcePrefix] = field(default_factory=list)
    images: list[ResourceImage] = field(default_factory=list)
    components: list[Part] = field(default_factory=list)

    @property
    def paths(self) -> list[tuple[str, ...]]:
        """Every section and field that its entries name, from the top of the resource."""
        paths = [_steps("spec", prefix.path) for prefix in self.prefixes]
        for image in self.images:
            own = filter(None, (image.path, image.prefix_path, image.tag_path, *image.needs))
            paths += (_steps(image.at or "", path) for path in own)
        for part in self.components:
            fields = [Field(each) if isinstance(each, str) else each for each in part.fields.values()]
            named = (path for each in fields for path in (each.path, each.fallback, each.overridden_by, *each.needs))
            section = f"{part.at}.*" if part.entry else part.at
            paths += (_steps(section, path) for path in (".", part.pod_spec, *part.needs, *named) if path)
        return paths


def _steps(section: str, path: str) -> tuple[str, ...]:
    return steps(path) if is_from_the_top(path) else steps(section) + steps(path)


class KindMatch(Model, frozen=True):
    group: Text
    kind: Text
    plural: Annotated[str, Meta(description="For the controller's permissions, where it is not regular.")] = ""

    @property
    def resource(self) -> str:
        return self.plural or regular_plural(self.kind)


def regular_plural(kind: str) -> str:
    return re.sub(r"(?<=[^aeiou])ys$", "ies", kind.lower() + ("es" if kind[-1] in "sS" else "s"))


class CustomResource(Described, frozen=True, kw_only=True):
    """One kind of custom resource."""

    match: KindMatch
    observed_sections: Annotated[list[Pattern], Meta(description="The sections and switches that a trial saw.")] = (
        field(default_factory=list)
    )
    observed_when: Annotated[list[Condition], Meta(description="What held for every resource that a trial saw.")] = (
        field(default_factory=list)
    )


class FileMatch(Model, frozen=True):
    key: Annotated[str, Meta(min_length=1, description="The key in the ConfigMap's data.")]
    name: Annotated[str, Meta(description="The ConfigMap's name, which may hold *.")] = "*"
    value: Annotated[str, Meta(description="For a key that is a switch: the text that turns it on.")] = ""


class ConfigFile(Described, frozen=True, kw_only=True):
    """YAML or JSON in a ConfigMap. Paths treat it as the `spec` of a resource."""

    match: FileMatch
