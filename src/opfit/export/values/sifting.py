"""Finding the few proposals that spoil a render, with few renders."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from opfit.data.paths import Path
from opfit.export.values.keys import ChartKeys
from opfit.export.values.markers import MARKER
from opfit.export.values.proposals import Proposal
from opfit.results.changes import Site

_TEMPLATE_PLACE = re.compile(r"([\w./-]+/templates/[\w./-]+\w)(?::([0-9]+))?")
# Helm's warnings come before its error, and name keys that are not to blame for that.
_LOG_LINE = re.compile(r"^(?:WARNING|level=|failed to load plugins|\w+\.go:[0-9]+: ).*\n?", re.MULTILINE)
# Helm names the value that a schema refuses as `at '/a/b'`, and before 3.18.5 as `- a.b:`.
_SCHEMA_PLACE = re.compile(r"^(?:([\w-]+):$|\s*- (?:at '/?(.*?)'|(\S+)): (.*))", re.MULTILINE)


class RenderFailure(NamedTuple):
    """Why a render with some proposals is of no use. The `guilty` are known to cause that; `suspects` may."""

    reason: str
    guilty: Sequence[Proposal] = ()
    suspects: Sequence[Proposal] = ()
    # The site that they also change, if that is the reason.
    stray: Site | None = None


def sift(
    proposals: list[Proposal], attempt: Callable[[list[Proposal]], RenderFailure | None]
) -> tuple[list[Proposal], dict[Proposal, RenderFailure]]:
    """The proposals that pass together, and the failure of each of the others."""
    good: list[Proposal] = []
    bad: dict[Proposal, RenderFailure] = {}
    pending = list(proposals)
    while pending and (failure := attempt(good + pending)):
        if guilty := [each for each in pending if each in failure.guilty]:
            bad |= dict.fromkeys(guilty, failure)
            pending = [each for each in pending if each not in bad]
            continue
        suspects = [each for each in pending if each in failure.suspects]
        pending = [each for each in pending if each not in failure.suspects] + suspects
        # A binary search for the first that fails, which starts by leaving out the suspects.
        passing, failing = 0, len(pending)
        middle = len(pending) - len(suspects)
        while failing - passing > 1:
            if not passing < middle < failing:
                middle = (passing + failing) // 2
            if found := attempt(good + pending[:middle]):
                failing, failure = middle, found
            else:
                passing = middle
        good += pending[:passing]
        bad[pending[passing]] = failure
        pending = pending[failing:]
    return good + pending, bad


def refusal(complaint: str, proposals: list[Proposal], keys: ChartKeys) -> RenderFailure:
    """The failure that Helm's complaint describes. It often shows a marker, a key, or the line that failed."""
    message = _LOG_LINE.sub("", complaint.partition(" failed: ")[2] or complaint)
    if "the specifications of the schema" in message:
        refused = set(_refused_by_schema(message))
        guilty = [each for each in proposals if any(tuple(map(str, key)) in refused for key in each.keys)]
        holders = [each for each in proposals if _touches(each, refused)]
        return RenderFailure("the chart's schema refuses it", guilty, holders)
    markers = {marker for marker in MARKER.findall(message) if not marker.isdigit()}
    guilty = [each for each in proposals if markers & set(MARKER.findall(str(each.assignments)))]
    named = [each for each in proposals if any(".".join(map(str, key)) in message for key in each.keys)]
    places = _TEMPLATE_PLACE.findall(message)[-1:]
    near = {key for name, line in places for key in keys.used_near(name, int(line) if line else None)}
    reason = message.partition("\n")[0]
    return RenderFailure(f"the chart refuses it ({reason[:200]})", guilty, named or using(proposals, near))


def using(proposals: list[Proposal], keys: set[Path]) -> list[Proposal]:
    """The proposals that set one of these keys. Failing that, something inside one, or else beside one."""
    exact = [each for each in proposals if not keys.isdisjoint(each.keys)]
    inside = [each for each in proposals if _touches(each, keys)]
    return exact or inside or [each for each in proposals if _touches(each, {key[:-1] for key in keys if key[1:]})]


def _touches(proposal: Proposal, keys: set[Path]) -> bool:
    return any(own[: len(key)] == key[: len(own)] for own in proposal.keys for key in keys)


def _refused_by_schema(message: str) -> Iterable[Path]:
    """Each refused value and what holds it, both from the top and under the name of the chart that complained."""
    chart = ""
    for name, pointer, dotted, problem in _SCHEMA_PLACE.findall(message):
        chart = name or chart
        steps = [step for step in (pointer.split("/") if pointer else dotted.split(".")) if step not in ("", "(root)")]
        unknown = re.match(r"[aA]dditional propert(?:y|ies) (.*) (?:is )?not allowed", problem)
        for extra in [[each] for each in re.findall(r"[\w.-]+", unknown[1])] if unknown else [[]]:
            path = (*steps, *extra)
            for length in range(1, len(path) + 1):
                if length == len(path) or path[length].isdigit():
                    yield from (path[:length], (chart, *path[:length]))
