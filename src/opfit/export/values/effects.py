"""What values change beyond the goal: a harmless echo of themselves, or a side effect that rules them out.

An echo is a value that the chart passes on under its own name: into a ConfigMap or Secret that records the values, an
operator's `IMAGE_PULL_SECRETS`, a ServiceAccount. Refusing those would leave many charts without their only key for a
setting.
"""

import json
import re
from collections.abc import Iterable
from typing import NamedTuple

from opfit.data.paths import Path, lookup
from opfit.export.values.facts import Difference, Fact, Item, Place, path_to
from opfit.export.values.goal import Goal
from opfit.export.values.keys import ChartKeys, key_name
from opfit.export.values.proposals import Assignment, Proposal
from opfit.export.values.renderer import Rendering
from opfit.export.values.words import key_words, words
from opfit.objects.crds import is_custom
from opfit.objects.resource import Resource
from opfit.settings.table import SETTINGS

_CHECKSUM = re.compile(r"[0-9a-f]{32,}")
_LABEL_VALUE = re.compile(r"\w(?:[\w.-]{0,61}\w)?")
_VERSION_LABEL = "app.kubernetes.io/version"
_OPTIONS = ("args", "command", "env")
_NARROWING = frozenset(name for name, setting in SETTINGS.items() if setting.narrows)


class Effects(NamedTuple):
    echoes: list[Place]
    side_effects: list[Place]
    # One of the echoes is a checksum, which may also be of something that the chart generates.
    has_checksum: bool


class Judge:
    def __init__(self, goal: Goal, keys: ChartKeys) -> None:
        self._goal = goal
        self._keys = keys
        self._with_pods = {goal.identities[component.resource] for component in goal.fitted.components}
        uses = goal.fitted.images.uses
        self._staying_images = {use.mapped.source.written for use in uses if use.mapped.target == use.mapped.source}
        # The places that differ from one render to the next, whatever the values.
        self.unstable: set[Place] = set()

    def may_echo(self, key: Path, fact: Fact, rendering: Rendering) -> bool:
        """Whether a fact that holds a key's value stands where an echo may, and under that key's name."""
        identity, address = fact.place
        if identity not in self._goal.before or identity not in rendering:
            return False
        resource = rendering[identity]
        if address[-1] == _VERSION_LABEL:
            return not {"tag", "version"}.isdisjoint(words(key_name(key)))
        context = " ".join(step.name if isinstance(step, Item) else step for step in address)
        if identity.kind in ("ConfigMap", "Secret") and address[0] in ("data", "stringData"):
            context += f" {lookup(resource.body, *path_to(resource.body, address))}"
        elif _option_of(fact.place):
            context = context.partition("ontainers")[2] + f" {fact.value}"
        elif not self._takes_fields(resource, fact.place):
            return False
        return key_words(key_name(key)) <= words(context)

    def effects(self, difference: Difference, rendering: Rendering, proposals: Iterable[Proposal]) -> Effects:
        assignments = [assignment for proposal in proposals for assignment in proposal.assignments]
        by_place: dict[Place, tuple[list[Fact], list[Fact]]] = {}
        beyond = (difference.gained - self._goal.wanted, difference.lost - self._goal.obsolete)
        for side, facts in enumerate(beyond):
            for fact in (each for each in facts if each.place not in self.unstable):
                by_place.setdefault(_option_of(fact.place) or fact.place, ([], []))[side].append(fact)
        checksums = {place for place, (gained, lost) in by_place.items() if _is_checksum(gained, lost)}
        found = Effects([], [], has_checksum=bool(checksums))
        for place, (gained, lost) in by_place.items():
            is_echo = place in checksums or self._is_echo(gained, lost, rendering, assignments)
            (found.echoes if is_echo else found.side_effects).append(place)
        return found

    def _takes_fields(self, resource: Resource, place: Place) -> bool:
        """Where fitting knows a resource's pods, it has left them alone on purpose. A pull secret harms none."""
        if place.address[0] == "metadata" or not (is_custom(resource) or resource.kind == "ServiceAccount"):
            return False
        if "imagePullSecrets" in place.address:
            return True
        return place.object not in self._with_pods and _NARROWING.isdisjoint(place.address)

    def _is_echo(self, gained: list[Fact], lost: list[Fact], rendering: Rendering, made: list[Assignment]) -> bool:
        if not gained or any(image in str(fact.value) for fact in lost for image in self._staying_images):
            return False
        sources = [each for each in made if any(self.may_echo(each.key, fact, rendering) for fact in gained)]
        if not sources:
            return False
        place = gained[0].place
        if place.address[-1] == _VERSION_LABEL:
            return bool(_LABEL_VALUE.fullmatch(str(gained[0].value)))
        new, old = (frozenset().union(*(words(str(fact.value)) for fact in facts)) for facts in (gained, lost))
        if _option_of(place) and not lost:
            # Each new option has to be named after a key and hold its value, and may have more words in its name.
            options = [gained] if "env" in place.address else [[fact] for fact in gained]
            return all(any(self._holds(option, each, rendering) for each in sources) for option in options)
        return new ^ old <= self._vocabulary(sources)

    def _holds(self, option: list[Fact], assignment: Assignment, rendering: Rendering) -> bool:
        text = " ".join(str(fact.value) for fact in option)
        has_value = not (words(json.dumps(assignment.value)) - words(key_name(assignment.key))).isdisjoint(words(text))
        return has_value and any(self.may_echo(assignment.key, fact, rendering) for fact in option)

    def _vocabulary(self, assignments: list[Assignment]) -> frozenset[str]:
        return words(json.dumps([[each.key, each.value, self._keys.value(each.key)] for each in assignments]))


def _option_of(place: Place) -> Place | None:
    """A container's args or command, or one of its env vars, if the place is in one."""
    for at, step in enumerate(place.address[:-1]):
        if step in _OPTIONS and at and isinstance(place.address[at - 1], Item):
            return Place(place.object, place.address[: at + 2])
    return None


def _is_checksum(gained: list[Fact], lost: list[Fact]) -> bool:
    """A checksum follows what it is taken of, and that is judged by itself."""
    is_hash = all(_may_hold_checksum(each.place) and _CHECKSUM.fullmatch(str(each.value)) for each in (*gained, *lost))
    return is_hash and len(gained) == len(lost)


def _may_hold_checksum(place: Place) -> bool:
    """In a name, a label or a Secret, a hash identifies or protects something."""
    return "annotations" in place.address or "env" in place.address or place.object.kind == "ConfigMap"
