"""Distinct values that can be found again in a chart's output."""

import itertools
import re
from collections.abc import Iterable

from opfit.export.values.facts import Fact, Place, compare
from opfit.export.values.renderer import Rendering

MARKER = re.compile(r"opfit[0-9]+x|(?<![\w.])[0-9]+(?!\w)")


class Markers:
    def __init__(self, rendering: Rendering) -> None:
        texts = (each.origin.document.text for each in rendering.values() if each.origin and not each.unparsed_text)
        taken = {marker for text in texts for marker in MARKER.findall(text)}
        self._words = (word for number in itertools.count() if (word := f"opfit{number}x") not in taken)
        self._counts = (number for number in itertools.count(11) if str(number) not in taken)
        self._ports = (number for number in itertools.count(31001) if str(number) not in taken)

    def word(self) -> str:
        """It is valid in a name, a label and an image reference, and needs no quotes."""
        return next(self._words)

    def number(self, like: int) -> int:
        """A chart may loop over a count, so a small number gets a small marker. Any other is a valid node port."""
        return next(self._counts if like < 50 else self._ports)


class Probe:
    """A render with markers in it."""

    def __init__(self, before: Rendering, rendering: Rendering, markers: Iterable[str]) -> None:
        self.rendering = rendering
        # The new facts that hold each marker. An object that one of them switches on is no fault of the others.
        self.landings: dict[str, list[Fact]] = {marker: [] for marker in markers}
        for fact in (each for each in compare(before, rendering).gained if each.place.object in before):
            for marker in self.markers_in((fact.place.address, fact.value)):
                self.landings[marker].append(fact)

    def markers_in(self, value: object) -> set[str]:
        return {marker for marker in MARKER.findall(str(value)) if marker in self.landings}

    def place_of(self, fact: Fact) -> Place:
        """Up to the first step that only exists as a marker."""
        steps = itertools.takewhile(lambda step: not self.markers_in(step), fact.place.address)
        return Place(fact.place.object, tuple(steps))
