"""The sections of a custom resource that hold settings for pods, whether they are written or could be."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from opfit.data.paths import Path, lookup
from opfit.fitting.custom.pod_specs import WORKLOADS, component_words, is_about_rules, is_whole_pod, takes_any_field
from opfit.fitting.custom.shapes import SettingField, setting_fields, setting_of, stem
from opfit.fitting.custom.switches import (
    can_be_created,
    external_alternative,
    has_count,
    has_image,
    is_alternative,
    is_fixed_part,
    is_off,
    is_placing,
    part_words,
    required_fields,
)
from opfit.fitting.entries import words_of
from opfit.objects.crds import properties
from opfit.objects.cursor import Cursor
from opfit.recipes.conditions import item_name

_TEMPLATE_WORDS = (("pod", "template"), ("pod", "spec"))
_OPEN = {"x-kubernetes-preserve-unknown-fields": True}
_WORKLOAD_SPEC = {"properties": {"template": {"properties": {"spec": _OPEN}}}}


class Presence(IntEnum):
    WRITTEN = 0
    # It is absent, and adding it changes nothing but the settings in it.
    CREATABLE = 1
    # It is absent, and its pods may run without it or only with it.
    UNCERTAIN = 2


class ResourceSection(Struct, frozen=True):
    """A mapping in a custom resource, or the place for one."""

    cursor: Cursor
    schema: Any
    # What is written there, or what the server fills in.
    value: Any
    # What its component is called after the resource's name.
    words: tuple[str, ...] = ()
    # Sections with the same level are about the same pods, and one that starts with another lies inside it.
    level: tuple[str, ...] = ()
    presence: Presence = Presence.WRITTEN
    # The outermost absent section on the way to it, with its schema.
    absent: tuple[Path, Any] | None = None
    # It is in an item of a list or a map that shows no workload. Some such items become no pods at all.
    is_in_plain_item: bool = False
    # It is in a section for a service that the operator runs itself, unless the resource names an external one.
    is_provided: bool = False


class Holder(Struct, frozen=True):
    """The fields of one section that are for the same pods. Without `stem`, those are the section's own pods."""

    section: ResourceSection
    stem: tuple[str, ...]
    fields: list[SettingField]
    # It is a pod template whose schema shows no fields.
    is_open: bool = False

    @property
    def level(self) -> tuple[str, ...]:
        return self.section.level + (part_words("-".join(self.stem), None) if self.stem else ())

    @property
    def is_pod_spec(self) -> bool:
        return self.is_open or (not self.stem and is_whole_pod(self.section.schema))


def holders_in(section: ResourceSection) -> Iterator[Holder]:
    """The holders of a section and of all inside it that is not switched off. Each section gives one without a stem."""
    fields, others = setting_fields(section.schema)
    groups: dict[tuple[str, ...], list[SettingField]] = {(): []}
    for field in (*fields, *_wrapped_affinity(section, others)):
        groups.setdefault(field.stem, []).append(field)
    _adopt_lone_affinity(groups)
    yield from (Holder(section, words, own) for words, own in groups.items())
    for name, schema in others.items():
        if is_about_rules(name) or not isinstance(schema, dict) or name == "affinity":
            continue
        inner = _inner_section(section, name, schema)
        schema = inner.schema
        if is_off(inner.value, schema) or (inner.value is None and _is_unchosen(section, inner, name)):
            continue
        if _is_open_template(inner.cursor.path, schema):
            yield _open_template(section, inner)
        elif properties(schema):
            yield from holders_in(inner)
        elif not inner.value and is_placing(schema.get("additionalProperties")):
            # Only the operator knows which keys such a map takes.
            entry = replace(inner, cursor=inner.cursor / "NAME", presence=Presence.UNCERTAIN)
            yield Holder(entry, (), setting_fields(schema["additionalProperties"])[0])
        items = [(item_name(item), item, schema.get("items")) for item in inner.cursor.items()]
        items += [(key, item, schema.get("additionalProperties")) for key, item in inner.cursor.fields()]
        for key, item, of_item in items:
            if properties(of_item) and isinstance(item.value, dict) and not is_off(item.value, of_item):
                is_plain = not (has_count(of_item) or has_image(of_item))
                words, level = (*inner.words, key), (*inner.level, key)
                yield from holders_in(
                    ResourceSection(item, of_item, item.value, words, level, is_in_plain_item=is_plain)
                )


def _is_unchosen(outer: ResourceSection, inner: ResourceSection, name: str) -> bool:
    """Whether an absent section runs no pods, because it takes its author's choice, or that fell on another."""
    if _needs_a_choice(inner.schema) or lookup(outer.value, external_alternative(name, outer.schema)):
        return True
    return inner.level != outer.level and is_alternative(name, outer.schema)


def _open_template(outer: ResourceSection, inner: ResourceSection) -> Holder:
    """A pod spec can be created by its name alone. A `podTemplate` may be a spec, or hold one."""
    is_spec = words_of(str(inner.cursor.path[-1]))[-1] == "spec"
    is_free = inner.value is None and outer.presence is not Presence.UNCERTAIN and not outer.is_in_plain_item
    presence = Presence.CREATABLE if is_spec and is_free else Presence.UNCERTAIN
    return Holder(replace(inner, presence=presence), (), [], is_open=True)


def _adopt_lone_affinity(groups: dict[tuple[str, ...], list[SettingField]]) -> None:
    """Give a section's only affinity to its own pods, even under a name such as `searchAffinity`."""
    having = [words for words, fields in groups.items() if any(each.setting == "affinity" for each in fields)]
    is_placed = any(each.setting == "tolerations" for each in groups[()])
    if is_placed and len(having) == 1 and having[0] and len(groups[having[0]]) == 1:
        groups[()] += groups.pop(having[0])


def _inner_section(outer: ResourceSection, name: str, schema: dict[str, Any]) -> ResourceSection:
    cursor, words = outer.cursor / name, component_words(name)
    is_workload_spec = name == "spec" and str(outer.cursor.path[-1]).lower() in WORKLOADS
    if is_workload_spec and takes_any_field(schema) and not properties(schema):
        schema = _WORKLOAD_SPEC
    own_level = part_words(name, outer.schema, cursor.resource.kind)
    value = lookup(outer.value, name)
    if value is None and outer.presence is Presence.WRITTEN:
        value = schema.get("default")
    inner = replace(
        outer, cursor=cursor, schema=schema, value=value, words=outer.words + words, level=outer.level + own_level
    )
    if isinstance(inner.value, dict | list):
        return inner
    may_add = inner.value is None and not outer.is_in_plain_item
    is_creatable = may_add and (
        schema is _WORKLOAD_SPEC
        or can_be_created(name, outer.schema, cursor.resource.kind)
        or is_fixed_part(name, outer.schema, outer.value)
    )
    is_provided = outer.is_provided or bool(external_alternative(name, outer.schema))
    presence = max(outer.presence, Presence.CREATABLE if is_creatable else Presence.UNCERTAIN)
    return replace(inner, presence=presence, absent=outer.absent or (cursor.path, schema), is_provided=is_provided)


def _needs_a_choice(schema: Any) -> bool:
    """Whether a section requires a value that only its author can give, so that nothing runs without it."""
    fields = properties(schema)
    return any(name != "containers" and not _holds_a_pod(name, fields.get(name)) for name in required_fields(schema))


def _holds_a_pod(name: str, schema: Any) -> bool:
    return name in ("spec", "template") and not _needs_a_choice(schema)


def _is_open_template(path: Path, schema: Any) -> bool:
    is_template = path[-2:] == ("template", "spec") or words_of(str(path[-1]))[-2:] in _TEMPLATE_WORDS
    return is_template and takes_any_field(schema) and not properties(schema)


def _wrapped_affinity(section: ResourceSection, others: dict[str, Any]) -> Iterator[SettingField]:
    """The field that takes Kubernetes' form, in an `affinity` section of the operator's own that is written."""
    inner = properties(others.get("affinity"))
    taken = [(name, found[0]) for name, schema in inner.items() if (found := setting_of(name, schema))]
    if isinstance((section.cursor / "affinity").value, dict) and [setting for _, setting in taken] == ["affinity"]:
        name = taken[0][0]
        yield SettingField("affinity", ("affinity", name), "native", stem("affinity"), inner[name])
