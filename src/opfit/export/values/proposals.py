"""Values that are expected to bring about a part of the goal, and the choice of the fewest among them."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct

from opfit.data.paths import ABSENT, Path, assign, lookup
from opfit.export.values.facts import Fact
from opfit.export.values.keys import is_global
from opfit.export.values.renderer import Values
from opfit.results.changes import Site


class Assignment(Struct, frozen=True):
    """A key's new value. With `part`, the key holds a text, and the value replaces only that part of it."""

    key: Path
    value: Any
    part: str = ""

    @property
    def written_key(self) -> Path:
        """The key that stands in a values file. For a key inside a list that is the list, as Helm replaces it whole."""
        return tuple(itertools.takewhile(lambda step: isinstance(step, str), self.key))

    @property
    def copies(self) -> bool:
        """Whether what is written may repeat more of the key's present value than a name or a number."""
        is_text = isinstance(self.value, str) and "\n" in self.value
        return bool(self.part) or self.key != self.written_key or isinstance(self.value, list) or is_text


class Proposal(Struct, frozen=True, eq=False):
    """Assignments that only work together."""

    assignments: tuple[Assignment, ...]
    # The needs that it should meet.
    claims: frozenset[Fact] = frozenset()
    # The chart also passes it on to places that fitting leaves alone.
    has_echoes: bool = False
    # It repeats a tag of the chart's, which an upgrade of the chart would then not change.
    holds_tag: bool = False
    # The claims that each key has a part in, where that is not all of them.
    reach: Mapping[Path, set[Fact]] = {}
    # Where its probe showed a side effect. Such a proposal only serves to say why a change is not carried.
    stray: Site | None = None
    strategy: str = ""

    @property
    def keys(self) -> list[Path]:
        return [assignment.key for assignment in self.assignments]

    @property
    def is_list(self) -> bool:
        return isinstance(self.assignments[0].value, list)


def choose(proposals: Iterable[Proposal]) -> list[Proposal]:
    """A greedy cover of the needs: exact before inexact, then the most for each key, then `global`."""
    chosen: list[Proposal] = []
    covered: set[Fact] = set()
    taken: set[tuple[Path, str]] = set()
    for proposal in sorted(proposals, key=_rank):
        targets = {(each.key, each.part) for each in proposal.assignments}
        # One list may stand in for another in some pods. Two scalars or mappings for one place would clash.
        adds = not proposal.claims <= covered if proposal.is_list else covered.isdisjoint(proposal.claims)
        if adds and taken.isdisjoint(targets):
            chosen.append(proposal)
            covered |= proposal.claims
            taken |= targets
    counts = Counter(fact for proposal in chosen for fact in proposal.claims)
    for proposal in list(chosen):
        if all(counts[fact] > 1 for fact in proposal.claims):
            chosen.remove(proposal)
            counts.subtract(proposal.claims)
    return chosen


def overlay(values: Values, proposals: Iterable[Proposal]) -> Values:
    """What has to go on top of `values` to make these assignments. Helm merges mappings, and replaces lists whole."""
    assignments = [assignment for proposal in proposals for assignment in proposal.assignments]
    result = values
    for each in sorted(assignments, key=lambda assignment: len(assignment.key)):
        value = each.value
        if each.part:
            value = part_pattern(each.part).sub(str(value).replace("\\", r"\\"), str(lookup(result, *each.key)))
        result = assign(result, each.key, value)
    changed: Values = _changed(values, result)
    return changed


def part_pattern(part: str) -> re.Pattern[str]:
    """Finds a number or a name where it is not the middle of a longer one."""
    before = r"(?<![\w.])" if part.isdigit() else r"(?<![\w./-])"
    return re.compile(rf"{before}{re.escape(part)}(?!\w)")


def _changed(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    # Null removes a key that an earlier values file has set.
    return {
        key: _changed(old.get(key), new.get(key)) for key in old | new if old.get(key, ABSENT) != new.get(key, ABSENT)
    }


def _rank(proposal: Proposal) -> tuple[Any, ...]:
    sites = {fact.site for fact in proposal.claims}
    reach = len(sites) / len(proposal.assignments)
    return proposal.has_echoes, proposal.holds_tag, -reach, not all(map(is_global, proposal.keys))
