"""Which pods the holders of a custom resource stand for, and at which level each of their settings is written."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from opfit.data.paths import lookup
from opfit.fitting.custom.holders import Holder, Presence
from opfit.fitting.custom.operand import POD_FIELDS, FieldBinding
from opfit.fitting.custom.shapes import SettingField
from opfit.fitting.custom.switches import description_of, has_count, has_image, is_placing
from opfit.objects.crds import properties
from opfit.settings.affinity import AFFINITY_PARTS
from opfit.settings.table import PLACEMENT

PULL_SECRETS = "imagePullSecrets"

# Only these pass from a section to those inside it. A container's resources, for one, do not.
_INHERITED = frozenset((*POD_FIELDS, *AFFINITY_PARTS))
_MANY = 4
_EXCLUSIVE = re.compile(r"exclusive|cannot be (?:set|used|specified) (?:together|with)", re.IGNORECASE)
_SHARED = re.compile(
    r"overrid|inherit|global|cluster-level|\b(?:all|every) (?:\w+ ){0,2}(?:pod|component)", re.IGNORECASE
)
_OF_PODS = re.compile(r"\bpods?\b|schedul|\brun|deploy|placement", re.IGNORECASE)


class Level(Struct, eq=False):
    """All holders that are about the same pods, and the field that each setting goes to."""

    key: tuple[str, ...]
    holders: list[Holder]
    bindings: dict[str, FieldBinding]
    descriptions: dict[str, str]
    # It has no pods of its own, and only holds settings for the levels inside it.
    is_shared_only: bool = False
    is_daemon: bool = False

    @property
    def main(self) -> Holder:
        """The holder that it is called after."""
        placing = (each for each in self.holders if any(field.setting in PLACEMENT for field in each.fields))
        return min(placing, key=lambda each: each.section.presence, default=self.holders[0])

    @property
    def is_placed(self) -> bool:
        """Whether it places pods. A node selector alone may choose the nodes that an operator configures."""
        if self.bindings.keys() == {"nodeSelector"} and not self.has_workload:
            return not self.descriptions["nodeSelector"] or bool(_OF_PODS.search(self.descriptions["nodeSelector"]))
        return not PLACEMENT.isdisjoint(self.bindings)

    @property
    def own_placement(self) -> frozenset[str]:
        """The placement settings that it has fields for, whatever it takes from the levels around it."""
        return PLACEMENT & {field.setting for holder in self.holders for field in holder.fields}

    @property
    def schemas(self) -> list[Any]:
        return [each.section.schema for each in self.holders if not each.stem]

    @property
    def has_workload(self) -> bool:
        return any(has_count(schema) or has_image(schema) for schema in self.schemas)

    def is_inside(self, other: "Level") -> bool:
        return self is not other and self.key[: len(other.key)] == other.key

    def is_written(self, setting: str) -> bool:
        binding = self.bindings.get(setting)
        return bool(binding and lookup(self.holders[0].section.cursor.resource.body, *binding.path))


def levels_of(holders: list[Holder]) -> list[Level]:
    by_key: dict[tuple[str, ...], list[Holder]] = {}
    for holder in holders:
        by_key.setdefault(holder.level, []).append(holder)
    return [_level(key, own) for key, own in by_key.items()]


def _level(key: tuple[str, ...], holders: list[Holder]) -> Level:
    def rank(pair: tuple[Holder, SettingField]) -> tuple[bool, ...]:
        section, field = pair[0].section, pair[1]
        is_deprecated = "deprecated" in description_of(field.schema).lower()
        # A field for one pull secret is the older one, where there is also a list.
        is_empty = not section.cursor.at(field.path).value
        is_absent = section.presence is not Presence.WRITTEN
        return field.encoding == "name", is_empty, is_deprecated, is_absent, field.path[-1] != field.setting

    pairs = [(holder, field) for holder in holders for field in holder.fields]
    best: dict[str, tuple[Holder, SettingField]] = {}
    for holder, field in sorted(pairs, key=rank):
        best.setdefault(field.setting, (holder, field))
    chosen = [best[setting] for setting in dict.fromkeys(field.setting for _, field in pairs)]
    if "affinity" in best:
        chosen = [(holder, field) for holder, field in chosen if field.setting not in AFFINITY_PARTS]
    bindings = {
        field.setting: FieldBinding(holder.section.cursor.path + field.path, field.encoding) for holder, field in chosen
    }
    return Level(key, holders, bindings, {field.setting: description_of(field.schema) for _, field in chosen})


def is_shared_only(outer: Level, inner: list[Level]) -> bool:
    """Whether a level cannot be pods of its own, since it lacks tolerations and a workload, and those inside do not."""
    if "tolerations" in outer.bindings or not inner:
        return False
    return all("tolerations" in each.bindings for each in inner) and not any(map(has_count, outer.schemas))


def only_refines(inner: Level, outer: Level) -> bool:
    """Whether it is an item such as a rack, which only gives some of the outer level's replicas an affinity."""
    has_only_affinity = inner.is_inside(outer) and inner.own_placement <= {"affinity", "nodeAffinity"}
    return has_only_affinity and inner.main.section.is_in_plain_item and any(map(has_count, outer.schemas))


def share_settings(outer: Level, inner: list[Level], named: set[Level]) -> None:
    """Give each setting to the outer level or to those inside it, and not to both. `named` ones keep their fields."""
    if not (outer.is_shared_only or holds_defaults(outer, inner)):
        # Inside a level with a workload of its own, and under a prefix as in `cacheTolerations`, there are other pods.
        is_workload = outer.has_workload or outer.is_daemon
        inner = [each for each in inner if only_refines(each, outer) or not (is_workload or each.main.stem)]
    if not inner:
        return
    for setting in _INHERITED & outer.bindings.keys():
        binding = outer.bindings[setting]
        prefers_inner = outer.is_shared_only or _is_described(_EXCLUSIVE, outer, inner, setting)
        if prefers_inner and not outer.is_written(setting) and all(setting in each.bindings for each in inner):
            if outer.is_shared_only:
                del outer.bindings[setting]
            else:
                outer.bindings[setting] = inner[0].bindings[setting]
            continue
        for each in inner:
            if each.is_written(setting):
                continue
            is_own = each in named and setting in each.bindings and each.bindings[setting].encoding == binding.encoding
            each.bindings[setting] = replace(each.bindings[setting], fallback=binding.path) if is_own else binding


def holds_defaults(outer: Level, inner: list[Level]) -> bool:
    """Whether descriptions say that the inner levels inherit from the outer one, or many sections repeat its fields."""
    repeats = sum(is_placing(each) for schema in outer.schemas for each in properties(schema).values())
    return repeats >= _MANY or _is_described(_SHARED, outer, inner) or _is_described(_EXCLUSIVE, outer, inner)


def _is_described(pattern: re.Pattern[str], outer: Level, inner: list[Level], setting: str = "") -> bool:
    settings = [setting] if setting else PLACEMENT
    texts = (level.descriptions.get(name, "") for level in (outer, *inner) for name in settings)
    return any(map(pattern.search, texts))


def pull_secret_levels(level: Level, levels: list[Level]) -> Iterator[Level]:
    """The levels whose pull secrets may serve this one, from the nearest: those around it, and those of its images."""
    placed = [each for each in levels if each.is_placed and each is not level and not level.is_inside(each)]
    for depth in range(len(level.key), -1, -1):
        for other in levels:
            if other.key[:depth] == level.key[:depth] and PULL_SECRETS in other.bindings:
                is_anothers = any(other is each or other.is_inside(each) for each in placed)
                if len(other.key) == depth or (holds_an_image(other) and not is_anothers):
                    yield other


def holds_an_image(level: Level) -> bool:
    is_written = any(each.section.presence is Presence.WRITTEN for each in level.holders)
    return is_written and ("image" in level.key[-1:] or any(map(has_image, level.schemas)))
