"""Switches that a chart demands before it accepts a value, such as one that allows images from another registry."""

import re
from collections.abc import Callable

from opfit.export.values.keys import ChartKeys
from opfit.export.values.proposals import Assignment, Proposal, overlay
from opfit.export.values.renderer import Rendering, Values
from opfit.system.errors import InputError


class Permits:
    """A switch counts if the chart's complaint names it, and `is_inert` confirms that it changes no object."""

    def __init__(self, keys: ChartKeys, is_inert: Callable[[Proposal], bool]) -> None:
        self._keys, self._is_inert = keys, is_inert
        self._switches = {
            ".".join(map(str, key)): Proposal((Assignment(key, True),)) for key in keys.all if keys.value(key) is False
        }

    def render(self, render: Callable[[Values], Rendering], plan: list[Proposal]) -> tuple[Rendering, list[Proposal]]:
        """The objects with these values, and the switches that it took. Raises InputError if none helps."""
        try:
            return render(overlay(self._keys.values, plan)), []
        except InputError as error:
            named = (self._switches.get(word) for word in re.findall(r"\w+(?:[.-]\w+)*", str(error)))
            # A switch that is being tried alone must not ask for another, which might ask for the first.
            if any(each in self._switches.values() for each in plan):
                raise
            if not (needed := [each for each in dict.fromkeys(named) if each and self._is_inert(each)]):
                raise
        return render(overlay(self._keys.values, plan + needed)), needed
