"""What fitting did to a chart's objects, as facts that values have to bring about."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from opfit.data.patch import differences
from opfit.data.paths import ABSENT, Path, lookup
from opfit.export.values.facts import Fact, as_admitted, differing_fields, facts_at, parsed, with_data_opened
from opfit.export.values.renderer import Rendering
from opfit.fitting import Fitted
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.profile.images import Mapped
from opfit.results.changes import Change, Site

# Half of one of these breaks what worked before, such as a probe that moves without its listener.
_WHOLE_RELEASE = ("ports", "moveNamespaces")
_WHOLE_OBJECT = {"caBundle": "caBundle", "hostNetwork": "hostNetwork", "volumes": "volumes", "volumeMounts": "volumes"}


class RenderDifference(NamedTuple):
    """How a render differs from the one without derived values."""

    gained: Counter[Fact]
    lost: Counter[Fact]
    # What it has in the place of each fitted object, unless that is gone.
    counterparts: dict[Resource, Resource]

    def value_at(self, site: Site) -> Any:
        return lookup(self.counterparts[site.resource].body, *site.path)


class Replacement(NamedTuple):
    """A scalar or a line that is to change. `old` is None where there is none yet."""

    site: Site
    old: Any
    new: Any

    @property
    def facts(self) -> set[Fact]:
        return {Fact(self.site, value) for value in (self.old, self.new) if value is not None}


class ChangedSection(NamedTuple):
    """A list or a mapping that is to gain or lose entries, such as one pod's tolerations."""

    site: Site
    before: Any
    after: Any

    @property
    def field(self) -> str:
        return str(self.site.path[-1])


class Goal:
    """The difference between a chart's `rendering` and its fit. Every site here is in an object of `after`."""

    def __init__(self, rendering: Rendering, fitted: Fitted) -> None:
        self.fitted = fitted
        # The objects that fitting has added come last.
        self.results = dict(zip(rendering, fitted.resources, strict=False))
        with_data = {change.site.resource for change in fitted.changes if change.site.path[0] == "data"}
        self._opened = {key for key, each in self.results.items() if each in with_data}
        self.before, self.after = self.comparable(rendering), self.comparable(self.results)
        self.identities = {resource: identity for identity, resource in self.after.items()}
        self.wanted, self.obsolete, _ = self.difference(self.results)
        self._uses = {site: use for use in fitted.images.uses for site in use.site.sites}
        changes: dict[Resource, list[Change]] = {}
        for change in fitted.changes:
            changes.setdefault(change.site.resource, []).append(change)
        own = {self.after[identity]: changes.get(each, []) for identity, each in self.results.items()}
        # Each fact that is to come or to go, with the changes that ask for that.
        self.needs = {fact: self._causes(fact, own[fact.site.resource]) for fact in self.obsolete + self.wanted}
        self.replacements = list(self._replacements())
        self.sections = [section for each in own.items() for section in self._sections(*each)]

    def comparable(self, rendering: Rendering) -> Rendering:
        """The objects in the form of `before` and `after`."""
        opened = (key for key in rendering if key.kind == "Secret" or (key.kind == "ConfigMap" and key in self._opened))
        return as_admitted(rendering) | {key: with_data_opened(rendering[key]) for key in opened}

    def difference(self, rendering: Rendering) -> RenderDifference:
        found, objects = RenderDifference(Counter(), Counter(), {}), self.comparable(rendering)
        for identity in (each for each in self.before if each in objects):
            old, new, fitted = self.before[identity], objects[identity], self.after[identity]
            found.counterparts[fitted] = new
            if old.outline is not new.outline:
                for place, was, value in differing_fields(Cursor.of(fitted), old.body, new.body):
                    before, after = Counter(facts_at(place, was)), Counter(facts_at(place, value))
                    found.gained.update(after - before)
                    found.lost.update(before - after)
        return found

    def achieved(self, difference: RenderDifference) -> set[Fact]:
        done: Counter[Fact] = (difference.gained & self.wanted) + (difference.lost & self.obsolete)
        return {fact for fact, count in done.items() if count == self.wanted[fact] + self.obsolete[fact]}

    def changes(self, facts: Iterable[Fact]) -> Iterator[Change]:
        return (change for fact in facts for change in self.needs.get(fact, ()))

    def settings(self, facts: Iterable[Fact]) -> list[str]:
        return sorted({change.cause.setting for change in self.changes(facts)})

    def images(self, facts: Iterable[Fact]) -> list[Mapped]:
        """The images whose move asks for these facts."""
        return [self._uses[change.site].mapped for change in self.changes(facts) if change.site in self._uses]

    def half_done(self, achieved: set[Fact]) -> set[Fact]:
        """The facts that have been achieved, and do harm without another that has not."""
        groups: dict[Hashable, set[Fact]] = {}
        for fact, changes in self.needs.items():
            for change in changes:
                setting, use = change.cause.setting, self._uses.get(change.site)
                if setting in _WHOLE_RELEASE:
                    groups.setdefault(change.cause, set()).add(fact)
                elif setting in _WHOLE_OBJECT:
                    groups.setdefault((_WHOLE_OBJECT[setting], fact.site.resource), set()).add(fact)
                elif use and len(use.site.sites) > 1:
                    groups.setdefault(tuple(use.site.sites), set()).add(fact)
        return {fact for group in groups.values() if not group <= achieved for fact in group & achieved}

    def _causes(self, fact: Fact, changes: list[Change]) -> list[Change]:
        """The changes that ask for a fact. Several may write one field, each in a line or an entry of its own."""
        path = fact.site.path
        related = [each for each in changes if each.site.path[: len(path)] == path[: len(each.site.path)]]

        def count(change: Change, value: Any) -> int:
            place = Cursor.of(fact.site.resource, change.site.path)
            return [each.value for each in facts_at(place, parsed(value))].count(fact.value)

        def concerns(change: Change) -> bool:
            if change.site.span:
                return str(change.new if fact in self.wanted else change.old) in str(fact.value)
            return count(change, change.new) != count(change, change.old)

        return related if len(related) == 1 else list(filter(concerns, related)) or related

    def _replacements(self) -> Iterator[Replacement]:
        """Pairs what goes at each site with what comes there, in their order."""
        by_site: dict[Site, tuple[list[Any], list[Any]]] = {}
        for side, facts in enumerate((self.obsolete, self.wanted)):
            for site, value in facts:
                by_site.setdefault(site, ([], []))[side].append(value)
        for site, sides in by_site.items():
            yield from (Replacement(site, old, new) for old, new in zip_longest(*sides) if new is not None)

    def _sections(self, resource: Resource, changes: list[Change]) -> Iterator[ChangedSection]:
        identity = self.identities[resource]
        paths = [_section_path(change.site.path, change.old, change.new) for change in changes]
        if identity in self._opened:
            # A change names only the text, and the sections are inside it.
            inner = (_section_path(*each) for each in differences(self.before[identity].body, resource.body))
            paths += [path for path in inner if len(path) > 2]
        for path in dict.fromkeys(filter(None, paths)):
            old, new = lookup(self.before[identity].body, *path), lookup(resource.body, *path)
            if old != new and isinstance(shape := new or old, dict | list):
                empty = type(shape)()
                yield ChangedSection(Site(resource, path), old or empty, new or empty)


def _section_path(path: Path, old: Any, new: Any) -> Path:
    """The list or mapping that a change replaces or adds to. Empty if there is none."""
    if isinstance(path[-1], int):
        return path[:-1] if old is ABSENT else ()
    if isinstance(new, dict | list) or isinstance(old, dict | list):
        return path
    is_new_entry = old is ABSENT and len(path) > 1 and isinstance(path[-2], str) and path[-2] != "spec"
    return path[:-1] if is_new_entry else ()
