"""What a run with markers shows: which candidate sets which image or setting of which pods."""

import enum
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from opfit.data.paths import ABSENT, assign, lookup
from opfit.objects.reference import DEFAULT_REGISTRY, parse_prefix, parse_reference
from opfit.trial.learning.candidates import IMAGE_ROLES, SETTING_PATHS, Candidate, FieldCandidate, OptionCandidate
from opfit.trial.observation import Observation, ObservedPod, PodKey, Slot


class Holds(enum.Enum):
    """How much of an image's name a candidate holds."""

    IMAGE = enum.auto()
    REPOSITORY = enum.auto()
    PREFIX = enum.auto()


@dataclass(frozen=True)
class ImageFact:
    """A candidate sets an image of a kind of pod. `image` is what the pod has there when nothing is marked."""

    candidate: Candidate
    pod: PodKey
    slot: Slot
    image: str
    holds: Holds
    # For a prefix: its unmarked value, and the field with the rest of the name, if there is one.
    prefix: str = ""
    name_field: FieldCandidate | None = None


@dataclass(frozen=True)
class SettingFact:
    """A field reaches a kind of pod. `replaced` is what that has while the field is empty, and loses once it is set."""

    candidate: FieldCandidate
    pod: PodKey
    replaced: Any = None


@dataclass(frozen=True)
class PortFact:
    candidate: OptionCandidate
    port: int


Fact = ImageFact | SettingFact | PortFact


def landed(candidates: list[Candidate], marked: Observation) -> set[Candidate]:
    """The candidates whose markers are anywhere in a pod."""
    text = "".join(_text_of(pod) for pod in marked.pods.values())
    return {each for each in candidates if each.marker in text}


def facts_of(candidates: list[Candidate], unmarked: Observation, marked: Observation) -> list[Fact]:
    """The facts that one run shows. A marker that also shows where it does not belong gives none."""
    arrived = landed(candidates, marked)
    present = [each for each in candidates if each in arrived]
    astray = {
        each
        for each in present
        if any(_is_astray(each, pod, unmarked.pods.get(key)) for key, pod in marked.pods.items())
    }
    facts: list[Fact] = []
    for key, before in unmarked.pods.items():
        if after := marked.pods.get(key):
            facts += _image_facts([each for each in present if each.role in IMAGE_ROLES], before, after)
            facts += _setting_facts(present, before, after)
    astray |= _mixing_images(facts)
    return [fact for fact in facts if fact.candidate not in astray]


def _mixing_images(facts: list[Fact]) -> set[Candidate]:
    """The candidates that would give one name to images that differ."""
    names: dict[Candidate, set[str]] = defaultdict(set)
    for each in facts:
        if isinstance(each, ImageFact) and (reference := parse_reference(each.image)):
            held = {Holds.IMAGE: reference.normal, Holds.REPOSITORY: reference.name, Holds.PREFIX: each.prefix}
            names[each.candidate].add(held[each.holds])
    return {candidate for candidate, own in names.items() if len(own) > 1}


def lost_part(before: Any, after: Any) -> Any:
    """What a setting's value had before and lacks after, or None."""
    if isinstance(before, list):
        return [item for item in before if item not in (after or ())] or None
    if isinstance(before, dict):
        parts = {key: lost_part(value, lookup(after, key)) for key, value in before.items()}
        return {key: part for key, part in parts.items() if part is not None} or None
    return None if before == after else before


def _text_of(pod: ObservedPod) -> str:
    """A pod's spec and labels. Annotations are left out, since operators copy whole resources into them."""
    return json.dumps([pod.spec, lookup(pod.pod.body, "metadata", "labels")])


def _is_astray(candidate: Candidate, pod: ObservedPod, unmarked: ObservedPod | None) -> bool:
    if candidate.marker not in _text_of(pod):
        return False
    if unmarked is None:
        return True
    if candidate.role in IMAGE_ROLES:
        # It may stand wherever the unmarked pod has a value too, which the last run compares.
        return any(candidate.marker in text and slot not in unmarked.texts for slot, text in pod.texts.items())
    rest = assign(pod.own_spec, SETTING_PATHS[candidate.role], ABSENT)
    return candidate.marker in json.dumps([rest, lookup(pod.pod.body, "metadata", "labels")])


def _setting_facts(candidates: list[Candidate], before: ObservedPod, after: ObservedPod) -> Iterator[SettingFact]:
    for each in candidates:
        if isinstance(each, FieldCandidate) and each.role in SETTING_PATHS and before.has_settings:
            old, new = (lookup(pod.spec, *SETTING_PATHS[each.role]) for pod in (before, after))
            if each.marker in json.dumps(new):
                yield SettingFact(each, before.key, lost_part(old, new))


def _image_facts(candidates: list[Candidate], before: ObservedPod, after: ObservedPod) -> Iterator[ImageFact]:
    for slot, image in before.images.items():
        text = after.texts.get(slot, "")
        first = next((each for each in candidates if text.startswith(each.marked_name)), None)
        if first is None or not (reference := parse_reference(image)):
            continue
        rest, name_field = text.removeprefix(first.marked_name), None
        for each in candidates:
            if each.current and each.marked_image in rest:
                rest = rest.replace(each.marked_image, each.current)
                name_field = each if isinstance(each, FieldCandidate) else None
        if rest == first.marked_suffix and (not first.current or first.current == image):
            yield ImageFact(first, before.key, slot, image, Holds.IMAGE)
        elif rest == reference.suffix and not first.marked_suffix:
            yield ImageFact(first, before.key, slot, image, Holds.REPOSITORY)
        elif rest.startswith("/") and (prefix := _prefix(image, reference.normal, rest)):
            yield ImageFact(first, before.key, slot, image, Holds.PREFIX, prefix, name_field)


def _prefix(image: str, normal: str, rest: str) -> str:
    """What stands before `rest` in an image's name. Nothing, if the operator has changed more than that."""
    whole = next((each for each in (image, normal) if each.endswith(rest)), "")
    prefix = whole.removesuffix(rest) or (DEFAULT_REGISTRY if whole else "")
    return prefix if parse_prefix(prefix) else ""
