"""Which keys get a marker, and in which render.

A key that is unset often takes the place of another once it is set, as in `.Values.a.x | default .Values.global.x`. So
candidates are marked in layers from the broadest to the narrowest, and a layer is only rendered if it is still needed.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from opfit.data.paths import Path, lookup
from opfit.export.values.effects import Judge
from opfit.export.values.facts import Fact, compare
from opfit.export.values.goal import Goal, Replacement, Section
from opfit.export.values.keys import ChartKeys, is_global, key_name
from opfit.export.values.markers import Markers, Probe
from opfit.export.values.passthrough import copied_keys, merge_candidates, merge_points, merged_key
from opfit.export.values.permits import Permits
from opfit.export.values.proposals import Assignment, Proposal
from opfit.export.values.renderer import ObjectId, Renderer, Rendering
from opfit.export.values.scalars import Variable, scalar_proposals, set_variables, unset_variable
from opfit.export.values.sections import Collection, marked_entry, section_proposals, spellings
from opfit.export.values.sifting import Failure, refusal, sift
from opfit.export.values.words import key_words, words
from opfit.objects.reference import Reference, parse_reference
from opfit.system.errors import InputError

_IMAGE_SETTINGS = frozenset({"mirrors", "overrides", "digests"})
# The last word of a key that holds each part of an image reference.
_REGISTRY = ("registry", "hub", "prefix")
_NAME = ("repository", "repo", "image", "name", "override")
_DIGEST = ("digest", "sha", "sha256")
_TAG = ("tag", "version")
_IMAGE_PARTS = ("registry", "repository", "tag", "digest")

# Each key with a sample of what it would have to hold.
Scalars = dict[Path, Any]
Collections = dict[Path, Section]
# The needs that are open at the time of the call.
Needs = Callable[[], set[Fact]]


class Prober:
    def __init__(self, renderer: Renderer, goal: Goal, keys: ChartKeys, judge: Judge, permits: Permits) -> None:
        self._renderer, self._goal, self._keys, self._judge = renderer, goal, keys, judge
        self._permits = permits
        self._markers = Markers(goal.before)
        self._set = set_variables(goal, keys, self._markers)
        # The keys whose value the chart has refused. Another spelling may do.
        self.refused: dict[Path, str] = {}
        self._tried_as_collection: set[Path] = set()

    def layers(self, inexact: Needs, unmet: Needs) -> Iterator[list[Proposal]]:
        """The proposals of one layer at a time. `inexact` has the `unmet` needs, and those met only with an echo."""
        everything = set(self._goal.needs)
        collections = self._collections(everything, self._keys.for_field)
        scalars = self._scalars(everything, self._keys.for_field) | self._image_keys(everything, _REGISTRY)
        yield self._probe({}, _only(collections, is_global), with_set_keys=True) + self._probe(
            _only(scalars, is_global), _only(collections, lambda key: len(key) == 1)
        )
        needs = inexact()
        collections = self._collections(needs, self._keys.for_field)
        scalars = self._scalars(needs, self._keys.for_field) | self._image_keys(needs, _REGISTRY)
        yield self._probe(_only(scalars, _is_local), _only(collections, lambda key: _is_local(key) and len(key) > 1))
        # A key that is named like both a list and a text has so far been marked as the list.
        scalars = self._scalars(unmet(), self._keys.for_field)
        yield self._probe(_only(scalars, self._tried_as_collection.__contains__), {})
        yield from self._last_resorts(unmet)

    def _last_resorts(self, unmet: Needs) -> Iterator[list[Proposal]]:
        needs = unmet()
        names = self._image_keys(needs, _NAME)
        yield self._switches(needs)
        yield self._probe(_only(self._image_keys(needs, _REGISTRY), _is_local) | names, {}) if names else []
        for part in (_DIGEST, _TAG, (*_REGISTRY, *_NAME, *_TAG)):
            needs = {fact for each in self._replacements(unmet()) if _changes_suffix(each) for fact in each.facts}
            yield self._probe(self._image_keys(needs, part), {})
        needs = unmet()
        known = set(self._keys.all)
        scalars = self._scalars(needs, self._keys.guesses) | self._passed_through(self._replacements(needs))
        sections = self._sections(needs)
        collections = self._collections(needs, self._keys.guesses)
        collections |= {key: each for each in sections for key in self._keys_for(each.place.object, each.path)}
        yield self._probe(
            _only(scalars, lambda key: key not in known), _only(collections, lambda key: key not in known)
        )
        collections = self._collections(unmet(), self._keys.for_field)
        yield self._probe({}, _only(collections, self.refused.__contains__), spelling=1)
        for spelling in (0, 1):
            yield self._probe({}, self._collections(unmet(), self._keys.inside), spelling=spelling)
        yield self._merges(unmet())

    def _probe(
        self, scalars: Scalars, sections: Collections, *, with_set_keys: bool = False, spelling: int = 0
    ) -> list[Proposal]:
        """Keys that are set are marked beside unset ones too, since one text may be made of both."""
        unset = [unset_variable(key, like, self._markers) for key, like in scalars.items() if key not in sections]
        variables = [*self._set, *unset] if unset or with_set_keys else []
        self._tried_as_collection.update(sections)
        collections = []
        for key, section in sections.items():
            for each in spellings(key, current := self._keys.collection(key), section)[spelling : spelling + 1]:
                marker = self._markers.word()
                collections.append(Collection(key, current, each, marker, marked_entry(section, marker)))
        candidates: list[Variable | Collection] = [*variables, *collections]
        if not (rendering := self._render([each.probe for each in candidates])):
            return []
        self._set = [each for each in self._set if each.key not in self.refused]
        probe = Probe(self._goal.before, rendering, (each.marker for each in candidates))
        return [
            *scalar_proposals(self._goal, self._judge, variables, probe),
            *section_proposals(self._goal, self._judge, collections, probe),
        ]

    def _switches(self, needs: set[Fact]) -> list[Proposal]:
        """A boolean holds no marker. Each key gets a number instead, and is flipped in the renders of its set bits."""
        wanted = [each for each in self._replacements(needs) if isinstance(each.new, bool)]
        flips = {
            key: Assignment(key, each.new)
            for each in wanted
            for named in [*self._keys.for_field(str(each.path[-1])), *self._keys_for(each.place.object, each.path)]
            for key in (named, (*named, "enabled"))
            if self._keys.value(key) is (not each.new) or (key == named and self._keys.value(key) is None)
        }
        numbered = dict(enumerate(flips.values(), 1))
        codes = dict.fromkeys(wanted, 0)
        for bit in range(len(numbered).bit_length()):
            rendering = self._render([Proposal((flip,)) for number, flip in numbered.items() if number >> bit & 1])
            gained = compare(self._goal.before, rendering).gained if rendering else {}
            for each in wanted:
                if Fact(each.place, each.new) in gained:
                    codes[each] |= 1 << bit
        return [
            Proposal((flip,), frozenset(claims))
            for number, flip in numbered.items()
            if (claims := {fact for each, code in codes.items() if code == number for fact in each.facts})
        ]

    def _merges(self, needs: set[Fact]) -> list[Proposal]:
        """One render shows where the chart merges each free mapping, and a second tries the fields under those."""
        sections, fields = self._sections(needs), self._fields(needs)
        if not sections and not fields:
            return []
        markers = {key: self._markers.word() for key in merge_candidates(self._keys)}
        rendering = self._render([Proposal((Assignment((*key, word), word),)) for key, word in markers.items()])
        points = merge_points(markers, Probe(self._goal.before, rendering, markers.values()))
        scalars = {merged_key(points, each.place): each.new for each in fields}
        collections = {merged_key(points, each.place): each for each in sections}
        return self._probe(
            _only(scalars, lambda key: bool(key) and self._keys.is_open(key) and self._is_unset(key)),
            _only(collections, lambda key: bool(key) and self._keys.is_open(key)),
        )

    def _render(self, probes: list[Proposal]) -> Rendering:
        """With as many of the probes as the chart accepts. Empty if that is none."""
        renderings: list[Rendering] = [{}]

        def attempt(some: list[Proposal]) -> Failure | None:
            try:
                renderings.append(self._permits.render(self._renderer.probe, some)[0])
            except InputError as error:
                return refusal(str(error), some, self._keys)
            return None

        _, refused = sift(probes, attempt)
        self.refused |= {key: reason for probe, reason in refused.items() for key in probe.keys}
        return self._goal.comparable(renderings[-1])

    def _replacements(self, needs: set[Fact]) -> list[Replacement]:
        return [each for each in self._goal.replacements if Fact(each.place, each.new) in needs]

    def _image_replacements(self, needs: set[Fact]) -> list[Replacement]:
        return [each for each in self._replacements(needs) if _IMAGE_SETTINGS & set(self._goal.settings(each.facts))]

    def _fields(self, needs: set[Fact]) -> list[Replacement]:
        """The texts and numbers that are neither an image nor in a new entry of a list or a mapping."""
        images = set(self._image_replacements(needs))
        inner = {section.place for section in self._goal.sections}
        found = []
        for each in self._replacements(needs):
            identity, address = each.place
            is_new_entry = each.old is None and any((identity, address[:at]) in inner for at in range(len(address)))
            if each not in images and not isinstance(each.new, bool) and not is_new_entry:
                found.append(each)
        return found

    def _sections(self, needs: set[Fact]) -> list[Section]:
        holders = {
            (fact.place.object, fact.place.address[:at]) for fact in needs for at in range(len(fact.place.address))
        }
        return [section for section in self._goal.sections if section.place in holders]

    def _collections(self, needs: set[Fact], keys_for: Callable[[str], list[Path]]) -> Collections:
        """A key that may serve several fields is marked for the one that it is named after."""
        found: Collections = {}
        # Where a field is spelled in several ways, a list of whole entries tells most, and so comes last.
        sections = sorted(self._sections(needs), key=lambda each: isinstance(lookup(each.after, 0), dict))
        for field, section in {each.field: each for each in sections}.items():
            for key in keys_for(field):
                is_better = key not in found or key_words(field) <= words(key_name(key))
                if is_better and spellings(key, self._keys.collection(key), section):
                    found[key] = section
        return found

    def _scalars(self, needs: set[Fact], keys_for: Callable[[str], list[Path]]) -> Scalars:
        """Unset keys that are named like the fields which need a value."""
        samples = {}
        for each in self._fields(needs):
            is_port = "ports" in self._goal.settings(each.facts)
            samples["port" if is_port else key_name(each.path)] = 8080 if is_port else each.new
        return {key: like for field, like in samples.items() for key in keys_for(field) if self._is_unset(key)}

    def _image_keys(self, needs: set[Fact], endings: tuple[str, ...]) -> Scalars:
        """A key for a tag gets a real tag as its sample, because many charts compare versions."""
        replacements = self._image_replacements(needs)
        if not replacements:
            return {}
        tag = next((old.tag for each in replacements if (old := _reference(each.old))), "")
        guesses = [key for part in _IMAGE_PARTS for key in self._keys.guesses(part) if "image" in words(str(key[-2:]))]
        return {
            key: tag if key_name(key).lower().endswith(_TAG) else ""
            for key in (*self._keys.all, *guesses)
            if self._is_unset(key) and _is_image_key(key, endings)
        }

    def _passed_through(self, replacements: list[Replacement]) -> Scalars:
        return {
            key: each.new
            for each in replacements
            for key in self._keys_for(each.place.object, each.path)
            if not isinstance(each.new, bool) and self._is_unset(key)
        }

    def _keys_for(self, identity: ObjectId, path: Path) -> Iterator[Path]:
        return copied_keys(self._keys, self._goal.before[identity], path)

    def _is_unset(self, key: Path) -> bool:
        return self._keys.value(key) in (None, "") and key not in self.refused


def _only(candidates: dict[Path, Any], wanted: Callable[[Path], bool]) -> dict[Path, Any]:
    return {key: value for key, value in candidates.items() if wanted(key)}


def _is_local(key: Path) -> bool:
    return not is_global(key)


def _is_image_key(key: Path, endings: tuple[str, ...]) -> bool:
    name = key_name(key).lower()
    is_about_images = "image" in str(key).lower() or name.endswith(("registry", "repository", "hub")) or name == "tag"
    return name.endswith(endings) and is_about_images and not name.startswith(("secret", "user"))


def _reference(text: Any) -> Reference | None:
    """The image that ends a text, such as `--image=IMAGE`."""
    return parse_reference(re.split(r"[=\s]", str(text))[-1].strip("\"'"))


def _changes_suffix(replacement: Replacement) -> bool:
    old, new = _reference(replacement.old), _reference(replacement.new)
    return bool(old and new and old.suffix != new.suffix)
