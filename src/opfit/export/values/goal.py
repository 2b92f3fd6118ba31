"""What fitting did to a chart's objects, in the terms in which values can be matched to it."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from opfit.data.patch import differences
from opfit.data.paths import ABSENT, Path, lookup
from opfit.export.values.facts import (
    Difference,
    Fact,
    Place,
    address_of,
    as_admitted,
    compare,
    facts_at,
    lines_of,
    opened,
    with_data_decoded,
    with_documents_opened,
)
from opfit.export.values.renderer import ObjectId, Rendering
from opfit.fitting.engine import Fitted
from opfit.results.changes import Change

# Half of one of these breaks what worked before, such as a probe that moves without its listener.
_WHOLE_RELEASE = ("ports", "moveNamespaces")
_WHOLE_OBJECT = {"caBundle": "caBundle", "hostNetwork": "hostNetwork", "volumes": "volumes", "volumeMounts": "volumes"}


class Replacement(NamedTuple):
    """A scalar or a line that is to change. `old` is None where there is none yet."""

    place: Place
    path: Path
    old: Any
    new: Any

    @property
    def facts(self) -> set[Fact]:
        return {Fact(self.place, value) for value in (self.old, self.new) if value is not None}


class Section(NamedTuple):
    """A list or a mapping that is to gain or lose entries, such as one pod's tolerations."""

    place: Place
    path: Path
    before: Any
    after: Any

    @property
    def field(self) -> str:
        return str(self.path[-1])


class Goal:
    """`fitted` is the fit of the objects in `rendering`."""

    def __init__(self, rendering: Rendering, fitted: Fitted) -> None:
        self.fitted = fitted
        self.identities = dict(zip(fitted.resources, rendering, strict=True))
        changed = (self.identities[change.site.resource] for change in fitted.changes if change.site.path[0] == "data")
        self._config_maps = {identity for identity in changed if identity.kind == "ConfigMap"}
        self.before = self.comparable(rendering)
        self.after = self.comparable(dict(zip(rendering, fitted.resources, strict=True)))
        self.wanted, self.obsolete = compare(self.before, self.after)
        # Each fact that is to come or to go, with the changes that ask for that.
        self.needs: dict[Fact, list[Change]] = {}
        self.replacements: list[Replacement] = []
        self.sections: list[Section] = []
        changes: dict[ObjectId, list[Change]] = {}
        for change in fitted.changes:
            changes.setdefault(self.identities[change.site.resource], []).append(change)
        for identity, own in changes.items():
            self._add_differences(identity, own)
            self.sections += self._sections(identity, own)

    def comparable(self, rendering: Rendering) -> Rendering:
        """In the form of `before` and `after`."""
        opened_maps = {each: with_documents_opened(rendering[each]) for each in self._config_maps & rendering.keys()}
        secrets = {each: with_data_decoded(rendering[each]) for each in rendering if each.kind == "Secret"}
        return as_admitted(rendering) | opened_maps | secrets

    def achieved(self, difference: Difference) -> set[Fact]:
        done: Counter[Fact] = (difference.gained & self.wanted) + (difference.lost & self.obsolete)
        return {fact for fact, count in done.items() if count == self.wanted[fact] + self.obsolete[fact]}

    def settings(self, facts: Iterable[Fact]) -> list[str]:
        return sorted({change.cause.setting for fact in facts for change in self.needs.get(fact, ())})

    def half_done(self, achieved: set[Fact]) -> set[Fact]:
        """What has been achieved, and does harm without something else that has not."""
        images = {
            site: number
            for number, use in enumerate(self.fitted.images.uses)
            for site in use.site.sites
            if len(use.site.sites) > 1
        }
        groups: dict[Hashable, set[Fact]] = {}
        for fact, changes in self.needs.items():
            for change in changes:
                setting = change.cause.setting
                if setting in _WHOLE_RELEASE:
                    groups.setdefault((setting, change.cause.detail), set()).add(fact)
                elif setting in _WHOLE_OBJECT:
                    groups.setdefault((_WHOLE_OBJECT[setting], fact.place.object), set()).add(fact)
                elif change.site in images:
                    groups.setdefault(images[change.site], set()).add(fact)
        return {fact for group in groups.values() if not group <= achieved for fact in group & achieved}

    def _add_differences(self, identity: ObjectId, changes: list[Change]) -> None:
        before, after = self.before[identity].body, self.after[identity].body
        for path, old, new in differences(before, after):
            place = Place(identity, address_of(after, path))
            related = [change for change in changes if _overlap(change.site.path, path)]
            for fact in (*facts_at(Place(identity, address_of(before, path)), old), *facts_at(place, new)):
                if fact in self.wanted or fact in self.obsolete:
                    self.needs.setdefault(fact, []).extend(_concerning(fact, related, is_wanted=fact in self.wanted))
            for leaf, was, value in _leaves(path, old, new):
                self.replacements += _line_by_line(Place(identity, address_of(after, leaf)), leaf, was, value)

    def _sections(self, identity: ObjectId, changes: list[Change]) -> Iterator[Section]:
        before, after = self.before[identity].body, self.after[identity].body
        paths = [_section_path(change.site.path, change.old, change.new) for change in changes]
        if identity in self._config_maps:
            # A change names only the text, and the sections are inside it.
            inner = (_section_path(*each) for each in differences(before, after))
            paths += [path for path in inner if len(path) > 2]
        for path in dict.fromkeys(filter(None, paths)):
            old, new = lookup(before, *path), lookup(after, *path)
            if old != new and isinstance(shape := new or old, dict | list):
                empty = type(shape)()
                yield Section(Place(identity, address_of(after, path)), path, old or empty, new or empty)


def _section_path(path: Path, old: Any, new: Any) -> Path:
    """The list or mapping that a change replaces or adds to. Empty if there is none."""
    if isinstance(path[-1], int):
        return path[:-1] if old is ABSENT else ()
    if isinstance(new, dict | list) or isinstance(old, dict | list):
        return path
    is_new_entry = old is ABSENT and len(path) > 1 and isinstance(path[-2], str) and path[-2] != "spec"
    return path[:-1] if is_new_entry else ()


def _leaves(path: Path, old: Any, new: Any) -> Iterator[tuple[Path, Any, Any]]:
    if isinstance(new, dict):
        for key, inner in new.items():
            yield from _leaves((*path, key), None, inner)
    elif isinstance(new, str | int | float) and not isinstance(old, dict | list):
        yield path, None if old is ABSENT else old, new


def _line_by_line(place: Place, path: Path, old: Any, new: Any) -> list[Replacement]:
    before, after = lines_of(old), lines_of(new)
    if len(before) != len(after):
        return []
    return [Replacement(place, path, one, other) for one, other in zip(before, after, strict=True) if one != other]


def _overlap(one: Path, other: Path) -> bool:
    return one[: len(other)] == other[: len(one)]


def _concerning(fact: Fact, changes: list[Change], *, is_wanted: bool) -> list[Change]:
    """Several settings may change one field, each in a line or an entry of its own."""

    def holds(value: Any) -> int:
        return [each.value for each in facts_at(fact.place, opened(value))].count(fact.value)

    def concerns(change: Change) -> bool:
        if change.site.span:
            return str(change.new if is_wanted else change.old) in str(fact.value)
        return holds(change.new) != holds(change.old)

    return changes if len(changes) == 1 else list(filter(concerns, changes)) or changes
