"""Choose values from what the probes showed, and keep those that a render of the real chart confirms."""

import itertools
import pathlib
import tempfile
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from opfit.data.paths import Path, format_path, lookup
from opfit.export.values.effects import Judge
from opfit.export.values.facts import Fact, Place, as_admitted, compare, path_to
from opfit.export.values.goal import Goal
from opfit.export.values.keys import ChartKeys
from opfit.export.values.permits import Permits
from opfit.export.values.probing import Prober
from opfit.export.values.proposals import Proposal, choose, overlay
from opfit.export.values.renderer import HelmCall, ObjectId, Renderer, Rendering, Values
from opfit.export.values.sifting import Failure, refusal, sift, using
from opfit.fitting.engine import Fitted
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.results.changes import Change
from opfit.results.findings import Finding, has_errors, listing
from opfit.system.errors import InputError

Fit = Callable[[list[Resource]], Fitted]


class Remainder(Struct, frozen=True):
    """One object as the chart renders it with the derived values, and what fitting still changes in it."""

    identity: ObjectId
    rendered: Resource
    # This is `rendered` itself where the changes are known only from the chart's objects without the values.
    fitted: Resource
    changes: list[Change]
    # It is there on an install and on an upgrade.
    is_always_there: bool = True


class Derived(Struct, frozen=True):
    """The findings are those of the fit. With an error among them, do not use the rest."""

    findings: list[Finding]
    values: Values = {}
    # What each key reaches, in words.
    comments: dict[Path, str] = {}
    # The switches that change no object, and without which the chart refuses the other values.
    permits: list[Path] = []
    # All that the chart renders with the values.
    objects: list[Resource] = []
    remainders: list[Remainder] = []
    # Why a value was not used, by the object and the setting that it would have served.
    reasons: dict[tuple[ObjectId, str], str] = {}
    # The places that differ from the fitted objects, because the chart passes a value on to them.
    echoes: list[Cursor] = []
    # The pods whose new pull secrets come from their ServiceAccount.
    inheriting: list[Cursor] = []
    # The objects that get another name on each render.
    randomly_named: set[ObjectId] = set()
    # The chart's values and the user's, without the derived ones.
    upstream: Values = {}
    change_count: int = 0
    render_count: int = 0


class _Trial(NamedTuple):
    rendering: Rendering
    achieved: set[Fact]
    echoes: list[Place]
    permits: list[Proposal]


def derive(call: HelmCall, fit: Fit, locked: Collection[Path] = ()) -> Derived:
    """Nothing at or under a `locked` key is set or copied."""
    with tempfile.TemporaryDirectory(prefix="opfit-") as scratch:
        renderer = Renderer(call, pathlib.Path(scratch))
        rendering, values = renderer.first()
        if not rendering:
            raise InputError(f"{call.chart.location} (rendered): is empty: it holds no Kubernetes object")
        fitted = fit(list(rendering.values()))
        if has_errors(fitted.findings):
            return Derived(fitted.findings)
        keys = ChartKeys(renderer.directory, values, locked)
        return _Search(renderer, rendering, Goal(rendering, fitted), keys).run(fit)


class _Search:
    def __init__(self, renderer: Renderer, rendering: Rendering, goal: Goal, keys: ChartKeys) -> None:
        self._renderer, self._goal, self._keys = renderer, goal, keys
        self._judge = Judge(goal, keys)
        self._permits = Permits(keys, self._is_inert)
        self._prober = Prober(renderer, goal, keys, self._judge, self._permits)
        self._proposals: list[Proposal] = []
        self._rejected: dict[Proposal, str] = {}
        self._outcomes: dict[frozenset[Proposal], _Trial | Failure] = {frozenset(): _Trial(rendering, set(), [], [])}
        self._knows_unstable = False
        self._repeated = _repeated_keys(rendering)

    def run(self, fit: Fit) -> Derived:
        plan = self._confirmed_plan() if self._goal.needs else []
        trial = self._outcome(plan)
        assert isinstance(trial, _Trial)
        values = overlay(self._keys.values, plan + trial.permits)
        permits = [key for each in trial.permits for key in each.keys]
        refitted = fit(list(as_admitted(trial.rendering).values()))
        remainders = self._with_upgrade(_remainders(refitted, trial.rendering), fit, trial, values)
        remainders += self._overlooked(trial, remainders)
        if any(not each.identity.is_static and self._keys.mentions("rand") for each in remainders):
            self._find_unstable()
        echoes = (_cursor(trial.rendering, place) for place in trial.echoes)
        return Derived(
            findings=self._goal.fitted.findings + [each for each in refitted.findings if each.severity == "error"],
            values=values,
            comments=self._comments(plan) | dict.fromkeys(permits, "The chart refuses the other values without this."),
            permits=permits,
            objects=list(trial.rendering.values()),
            remainders=remainders,
            reasons=self._reasons(),
            echoes=list({(each.resource, each.path): each for each in echoes}.values()),
            inheriting=list(self._inheriting(trial)),
            randomly_named={place.object for place in self._judge.unstable if place.address == ("metadata", "name")},
            upstream=self._keys.values,
            change_count=len(self._goal.fitted.changes),
            render_count=self._renderer.count,
        )

    def _confirmed_plan(self) -> list[Proposal]:
        layers = self._prober.layers(self._inexact, self._unmet)
        while True:
            while self._inexact() and (more := next(layers, None)) is not None:
                self._proposals += more
            plan, rejected = sift(self._plan(), self._attempt)
            if not rejected:
                trial = self._outcome(plan)
                assert isinstance(trial, _Trial)
                half_done = self._goal.half_done(trial.achieved)
                culprits = [each for each in plan if each.claims & half_done]
                if half_done and not culprits:
                    # A value has had more effect than its probe showed.
                    culprits = [each for each in plan if self._goal.half_done(self._achieved_by(each))] or plan
                rejected = dict.fromkeys(culprits, "the chart has no values for the rest of that setting")
            if not rejected:
                return plan
            self._rejected |= rejected
            self._prober.refused |= {key: reason for each, reason in rejected.items() for key in each.keys}

    def _is_inert(self, switch: Proposal) -> bool:
        outcome = self._outcome([switch])
        return isinstance(outcome, _Trial) and not outcome.achieved and not outcome.echoes

    def _achieved_by(self, proposal: Proposal) -> set[Fact]:
        outcome = self._outcome([proposal])
        return outcome.achieved if isinstance(outcome, _Trial) else set()

    def _plan(self) -> list[Proposal]:
        refused = [each.assignments for each in self._rejected]
        return choose(each for each in self._proposals if not each.stray and each.assignments not in refused)

    def _inexact(self) -> set[Fact]:
        return self._left_by([each for each in self._plan() if not each.has_echoes])

    def _unmet(self) -> set[Fact]:
        return self._left_by(self._plan())

    def _left_by(self, plan: list[Proposal]) -> set[Fact]:
        """No value reaches a static CRD, so none is looked for."""
        covered = {fact for each in plan for fact in each.claims}
        return {fact for fact in self._goal.needs if fact not in covered and not fact.place.object.is_static}

    def _attempt(self, plan: list[Proposal]) -> Failure | None:
        outcome = self._outcome(plan)
        return outcome if isinstance(outcome, Failure) else None

    def _outcome(self, plan: list[Proposal]) -> _Trial | Failure:
        if frozenset(plan) not in self._outcomes:
            self._outcomes[frozenset(plan)] = self._try(plan)
        return self._outcomes[frozenset(plan)]

    def _try(self, plan: list[Proposal]) -> _Trial | Failure:
        try:
            rendering, permits = self._permits.render(self._renderer.trial, plan)
        except InputError as error:
            return refusal(str(error), plan, self._keys)
        admitted = self._goal.comparable(rendering)
        difference = compare(self._goal.before, admitted)
        effects = self._judge.effects(difference, admitted, plan)
        if effects.side_effects and self._keys.reads_clock:
            # A time of day may have been the same in the earlier renders, and have moved on since.
            self._knows_unstable = False
        if (effects.side_effects or effects.has_checksum) and not self._knows_unstable:
            self._find_unstable()
            effects = self._judge.effects(difference, admitted, plan)
        achieved = self._goal.achieved(difference)
        if idle := [each for each in plan if not each.claims <= achieved]:
            return Failure("it does not have the effect that it should", guilty=idle)
        if effects.side_effects:
            return self._side_effect(effects.side_effects[0], rendering, plan)
        if repeated := [each for each in _repeated_keys(rendering) if each not in self._repeated]:
            # Kustomize refuses such an object, and Flux runs that on every release.
            identity, path = repeated[0]
            reason = f"it makes the chart write {format_path(path)} of {rendering[identity].label} twice"
            return Failure(reason, suspects=_claiming(plan, identity))
        return _Trial(rendering, achieved, effects.echoes, permits)

    def _side_effect(self, place: Place, rendering: Rendering, plan: list[Proposal]) -> Failure:
        identity = place.object
        in_object = _claiming(plan, identity)
        suspects = using(in_object or plan, self._keys.conditions(identity.template))
        return Failure(_what_else(place, self._goal.before, rendering), suspects=suspects or in_object)

    def _find_unstable(self) -> None:
        """A second render without any new value shows what the chart generates anew each time."""
        if not self._knows_unstable:
            self._knows_unstable = True
            gained, lost = compare(self._goal.before, self._goal.comparable(self._renderer.trial({})))
            self._judge.unstable |= {fact.place for fact in gained + lost}

    def _with_upgrade(self, found: list[Remainder], fit: Fit, trial: _Trial, values: Values) -> list[Remainder]:
        """Some objects are only rendered on an install, and others only on an upgrade."""
        if not (self._keys.mentions(".Release.IsUpgrade") or self._keys.mentions(".Release.IsInstall")):
            return found
        try:
            upgraded = self._renderer.trial(values, is_upgrade=True)
        except InputError:
            # Such a chart looks for its earlier release, which only a cluster has.
            return found
        installed, later = ({each.ref for each in rendering.values()} for rendering in (trial.rendering, upgraded))
        if later - installed:
            remainders = _remainders(fit(list(as_admitted(upgraded).values())), upgraded)
            found = found + [each for each in remainders if each.rendered.ref not in installed]
        return [replace(each, is_always_there=each.rendered.ref in installed & later) for each in found]

    def _overlooked(self, trial: _Trial, remainders: list[Remainder]) -> list[Remainder]:
        """A second fit may miss what the first asked for, as when a recipe no longer knows a renamed image."""
        seen = {(each.identity, change.cause.setting) for each in remainders for change in each.changes}
        missed: dict[ObjectId, list[Change]] = {}
        for fact, changes in self._goal.needs.items():
            identity = fact.place.object
            if fact in self._goal.wanted and fact not in trial.achieved and fact.place not in self._judge.unstable:
                own = missed.setdefault(identity, [])
                own += [each for each in changes if (identity, each.cause.setting) not in seen and each not in own]
        rendered = {identity: trial.rendering.get(identity, self._goal.before[identity]) for identity in missed}
        return [
            Remainder(identity, each, each, missed[identity]) for identity, each in rendered.items() if missed[identity]
        ]

    def _inheriting(self, trial: _Trial) -> Iterator[Cursor]:
        admitted = as_admitted(trial.rendering)
        for section in self._goal.sections:
            identity = section.place.object
            if section.field == "imagePullSecrets" and lookup(admitted[identity].body, *section.path) == section.after:
                field = Cursor.of(trial.rendering[identity], section.path)
                if not field.value:
                    yield field

    def _comments(self, plan: list[Proposal]) -> dict[Path, str]:
        reach: dict[Path, set[Fact]] = {}
        with_tags = set()
        for proposal in plan:
            for key in proposal.keys:
                # A list is written whole, so its comment stands for all that is in it.
                written = tuple(itertools.takewhile(lambda step: isinstance(step, str), key))
                reach.setdefault(written, set()).update(proposal.reach.get(key, proposal.claims))
                if proposal.holds_tag:
                    with_tags.add(written)
        comments = {}
        for key, facts in reach.items():
            objects = sorted({self._goal.before[fact.place.object].label for fact in facts})
            comments[key] = f"{', '.join(self._goal.settings(facts))} for {listing(objects, 4)}"
            if key in with_tags:
                comments[key] += "\nThis holds a tag of the chart's, so derive it again for each version of the chart."
        return comments

    def _reasons(self) -> dict[tuple[ObjectId, str], str]:
        before = self._goal.before
        strays = [(each, _what_else(each.stray, before, before)) for each in self._proposals if each.stray]
        return {
            (fact.place.object, setting): f"{listing(map(format_path, proposal.keys), 2)} is not used, because {reason}"
            for proposal, reason in [*strays, *reversed(self._rejected.items())]
            for fact in proposal.claims
            for setting in self._goal.settings([fact])
        }


def _remainders(fitted: Fitted, rendering: Rendering) -> list[Remainder]:
    changes: dict[Resource, list[Change]] = {}
    for change in fitted.changes:
        changes.setdefault(change.site.resource, []).append(change)
    return [
        Remainder(identity, rendering[identity], resource, changes[resource])
        for identity, resource in zip(rendering, fitted.resources, strict=True)
        if resource in changes
    ]


def _claiming(plan: list[Proposal], identity: ObjectId) -> list[Proposal]:
    return [each for each in plan if any(fact.place.object == identity for fact in each.claims)]


def _repeated_keys(rendering: Rendering) -> list[tuple[ObjectId, Path]]:
    documents = {key: each.origin.document for key, each in rendering.items() if each.origin and not each.unparsed_text}
    return [(identity, path) for identity, document in documents.items() for path in document.repeated_keys]


def _what_else(place: Place, before: Rendering, after: Rendering) -> str:
    if place.object not in before:
        return f"it also adds {after[place.object].label}"
    if place.object not in after:
        return f"it also removes {before[place.object].label}"
    return f"it also changes {format_path(_cursor(after, place).path)} of {before[place.object].label}"


def _cursor(rendering: Rendering, place: Place) -> Cursor:
    resource = rendering[place.object]
    return Cursor.of(resource, path_to(resource.body, place.address))
