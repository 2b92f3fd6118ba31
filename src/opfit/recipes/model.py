"""What a Recipe may hold. Validation and the JSON Schema come from these classes."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta, field

from opfit.objects.reference import parse_reference
from opfit.recipes.rules import PortRules
from opfit.recipes.versions import RANGE
from opfit.settings.kubernetes import EnvName, Model, NamespaceName, PortNumber
from opfit.settings.table import OPERAND_FIELDS

_PATH = r"[\w-]+(?:\.(?:[\w-]+|\*))*"
PLACEHOLDER = re.compile(r"(v?)\{([^{}]*)\}")

Text = Annotated[str, Meta(min_length=1, title="text")]
Pattern = Annotated[str, Meta(pattern=f"^{_PATH}$", title="a path, such as spec.brokers.*.config")]
FieldPath = Annotated[str, Meta(pattern=r"^[\w-]+(?:\.[\w-]+)*$", title="a path without *, such as pod.tolerations")]
Condition = Annotated[str, Meta(pattern=f"^{_PATH}(?:=.+)?$", title="a condition: PATH or PATH=VALUE")]
Range = Annotated[str, Meta(pattern=RANGE, title="a version range, such as 1.30 or >=1.4 <2")]
ArgName = Annotated[str, Meta(pattern=r"^--?[\w.-]+$", title="an arg's name, such as --sidecar-image")]
if TYPE_CHECKING:
    Setting = str
else:
    Setting = Literal[OPERAND_FIELDS]
Spelling = Literal["native", "yaml", "names", "name", "taints"]
_SPELLS = {"names": "imagePullSecrets", "name": "imagePullSecrets", "taints": "tolerations"}


def _check_placeholders(text: str, known: tuple[str, ...], *, paths: bool = False) -> None:
    for _, name in PLACEHOLDER.findall(text):
        if name not in known and not (paths and name.startswith("spec.")):
            allowed = [f"{{{name}}}" for name in known] + ["{spec.FIELD}"] * paths
            raise ValueError(f"{text!r} has the unknown placeholder {{{name}}}; use {' or '.join(allowed)}")


def _check_image(text: str, *, paths: bool) -> None:
    _check_placeholders(text, ("version",), paths=paths)
    if text and parse_reference(PLACEHOLDER.sub("1", text)) is None:
        raise ValueError(f"{text!r} is not an image reference")


class Conditional(Model, frozen=True, kw_only=True):
    """Holds where every `when` is true of the resource, and no `unless`."""

    when: list[Condition] = field(default_factory=list)
    unless: list[Condition] = field(default_factory=list)


class Default(Conditional, frozen=True, kw_only=True):
    """What the operator uses while the field is empty, and stops using once it is set."""

    value: Any


class Field(Model, frozen=True):
    """A field that takes one setting, where its path alone does not say enough."""

    path: FieldPath
    spelling: Spelling = "native"
    fallback: Annotated[FieldPath | None, Meta(description="Read in its place while it is empty.")] = None
    overridden_by: Annotated[FieldPath | None, Meta(description="An older field that wins where it is set.")] = None
    defaults: list[Default] = field(default_factory=list)
    needs: Annotated[dict[FieldPath, Any], Meta(description="Values to set beside it.")] = field(default_factory=dict)


class Part(Conditional, frozen=True, kw_only=True):
    """Pods that the operator makes for a resource. With no `fields`, no setting can reach them."""

    name: Text
    at: Annotated[Pattern, Meta(description="The section. Paths that do not start with spec. start here.")] = "spec"
    create: Annotated[bool, Meta(description="The pods exist without the section, and it is safe to create.")] = False
    fields: dict[Setting, FieldPath | Field] = field(default_factory=dict)
    overrides: Annotated[bool, Meta(description="Only its filled fields count: the rest is inherited.")] = False
    daemon: Annotated[bool, Meta(description="A node agent, which top-level selectors skip.")] = False
    labels: dict[str, str] = field(default_factory=dict)
    versions: list[Range] = field(default_factory=list)
    hint: Annotated[str, Meta(description="The way round for settings that it cannot take.")] = ""

    def __post_init__(self) -> None:
        for text in (self.name, *self.labels.values()):
            _check_placeholders(text, ("name", "key"))
        for setting, spelled in self.fields.items():
            if isinstance(spelled, Field) and _SPELLS.get(spelled.spelling, setting) != setting:
                raise ValueError(f"the spelling {spelled.spelling} is for {_SPELLS[spelled.spelling]}, not {setting}")
        if "affinity" in self.fields and any(name.endswith("Affinity") for name in self.fields):
            raise ValueError("give affinity, or its parts such as nodeAffinity, and not both")


class ResourceImage(Conditional, frozen=True, kw_only=True):
    """A field of a custom resource that holds an image, with the one compiled in for when it is empty."""

    path: Pattern
    tag_path: Annotated[FieldPath | None, Meta(description="The field of the tag, where it stands apart.")] = None
    default: str = ""
    versions: list[Range] = field(default_factory=list)
    entry: Annotated[dict[str, str] | None, Meta(description="For a list: the item, with {image} in it.")] = None
    operator_sets: Annotated[str, Meta(description="The env var or arg that sets the same default.")] = ""

    def __post_init__(self) -> None:
        _check_image(self.default, paths=True)
        if "*" in self.path and (self.default or self.tag_path):
            raise ValueError("a path with * cannot have a default or a tagPath")
        if self.entry is not None and not (self.default and "{image}" in self.entry.values()):
            raise ValueError("an entry needs a default, and one value that is {image}")


class KindMatch(Model, frozen=True):
    group: Text
    kind: Text
    plural: Annotated[str, Meta(description="For the controller's permissions, where it is not regular.")] = ""

    @property
    def resource(self) -> str:
        return self.plural or re.sub(
            r"(?<=[^aeiou])ys$", "ies", self.kind.lower() + ("es" if self.kind[-1] in "sS" else "s")
        )


class CustomResource(Model, frozen=True):
    """One kind of custom resource."""

    match: KindMatch
    images: list[ResourceImage] = field(default_factory=list)
    components: list[Part] = field(default_factory=list)


class ContainerImage(Model, frozen=True):
    """An env var or arg that holds an image, with the one compiled in for when it is absent."""

    env: EnvName | None = None
    arg: ArgName | None = None
    default: str = ""
    versions: list[Range] = field(default_factory=list)
    repository_only: Annotated[bool, Meta(description="The operator adds the tag itself.")] = False

    def __post_init__(self) -> None:
        _check_image(self.default, paths=False)
        if (self.env is None) == (self.arg is None):
            raise ValueError("give either env or arg")


class ContainerPort(Model, frozen=True):
    """A listener, its default number, and what tells the process another one."""

    port: PortNumber
    name: NamespaceName | None = None
    arg: Annotated[str, Meta(pattern=r"^-[^=]+=.*\{port\}", title="an arg such as --port={port}")] | None = None
    env: EnvName | None = None
    fixed: Annotated[str, Meta(description="Why it cannot move.")] = ""
    versions: list[Range] = field(default_factory=list)

    def __post_init__(self) -> None:
        if sum(map(bool, (self.arg, self.env, self.fixed))) != 1:
            raise ValueError("give one of arg, env and fixed")


class ContainerMatch(Model, frozen=True):
    """Any one of these is enough, so that a container is still known after its image is renamed."""

    image: Annotated[str, Meta(description="The end of the image's repository.")] = ""
    container: Annotated[str, Meta(description="The container's name.")] = ""
    env: Annotated[str, Meta(description="The name of an env var that it has.")] = ""
    arg: Annotated[str, Meta(description="The start of an arg that it has.")] = ""
    workload: Annotated[str, Meta(description="The workload's name, meaning its default container.")] = ""

    def __post_init__(self) -> None:
        if not (self.image or self.container or self.env or self.arg or self.workload):
            raise ValueError("give at least one of image, container, env, arg and workload")


class VersionSource(Model, frozen=True):
    """Where a container says which version it is."""

    env: EnvName | None = None
    image_tag: bool = True
    label: str | None = "app.kubernetes.io/version"


class Container(Model, frozen=True):
    """A container of the operator itself."""

    match: ContainerMatch
    version_from: VersionSource = VersionSource()
    images: list[ContainerImage] = field(default_factory=list)
    ports: list[ContainerPort] = field(default_factory=list)


class RecipeSpec(Model, frozen=True):
    versions: Annotated[list[Range], Meta(min_length=1, description="The versions that it was read from.")]
    source: Annotated[str, Meta(description="The repository and revisions that were read.")] = ""
    containers: list[Container] = field(default_factory=list)
    resources: list[CustomResource] = field(default_factory=list)
    port_rules: list[PortRules] = field(default_factory=list)


class Metadata(Model, frozen=True):
    name: NamespaceName


class Recipe(Model, frozen=True):
    """What no manifest shows about one operator: compiled-in images, port settings and the parts of its resources."""

    api_version: Literal["opfit.dev/v1alpha1"]
    kind: Literal["Recipe"]
    metadata: Metadata
    spec: RecipeSpec

    @property
    def name(self) -> str:
        return self.metadata.name
