"""Confirming a recipe: fitted with it, the pods get what was asked for, and nothing else changes."""

from collections.abc import Mapping
from dataclasses import dataclass

from opfit.codec.documents import Document
from opfit.codec.emitter import dump
from opfit.fitting import Context, Fitted, fit
from opfit.objects.resource import Body, Resource
from opfit.profile.profile import Profile
from opfit.recipes.library import RecipeFile, Recipes
from opfit.trial.judging import PodVerdict, judge_pod
from opfit.trial.learning.candidates import IMAGE_ROLES, PREFERRED, Candidate, halves
from opfit.trial.learning.differences import PROBE_MIRROR, Effect, side_effects
from opfit.trial.learning.facts import Fact, PortFact
from opfit.trial.learning.gates import changed_fields, gate_of, with_sections
from opfit.trial.learning.recipe import gate_hint, recipe_of
from opfit.trial.learning.subject import Gate, Subject
from opfit.trial.observation import Observation, PodKey
from opfit.trial.run import Patience
from opfit.trial.running import Runner

_PROBE_LABELS = {"opfit.dev/probe": "probe"}
_PROBE_TERM = {"weight": 1, "preference": {"matchExpressions": [{"key": "opfit.dev/probe", "operator": "Exists"}]}}
# The profile with which a recipe is confirmed. It asks for all that a recipe can have learned.
_PROBE = Profile(
    {
        "images": {"mirrors": [{"to": PROBE_MIRROR}]},
        "imagePullSecrets": [{"name": "opfit-probe"}],
        "tolerations": [{"key": "opfit.dev/probe", "operator": "Exists", "effect": "NoSchedule"}],
        "nodeSelector": _PROBE_LABELS,
        "affinity": {"nodeAffinity": {PREFERRED: [_PROBE_TERM]}},
    }
)


@dataclass(frozen=True)
class Learned:
    """The facts that were confirmed, and what the pods lacked in the run that confirmed them."""

    subject: Subject
    facts: list[Fact]
    verdicts: list[PodVerdict]

    @property
    def is_whole(self) -> bool:
        """False if some pod stays unfitted, and the recipe has no resource under which to say so."""
        has_gaps = any(each.unmoved or each.unlisted or each.missing for each in self.verdicts)
        return bool(self.subject.unmarked.resources) or not has_gaps

    @property
    def hints(self) -> dict[PodKey, str]:
        """What a resource's author can do, so that settings reach a kind of pod."""
        gated = ((each, gate) for each in self.facts for gate in self.subject.gates if gate.holds(each.candidate))
        return {
            each.pod: gate_hint(self.subject, gate, self.facts)
            for each, gate in gated
            if not isinstance(each, PortFact)
        }

    def recipe(self, *, is_draft: bool) -> Body:
        unreached = [
            (each.pod.key, image)
            for each in self.verdicts
            for slot, image in self.subject.unmarked.pods.get(each.pod.key, each.pod).images.items()
            if each.pod.texts.get(slot) in (*each.unmoved, *each.unlisted)
        ]
        return recipe_of(self.subject, self.facts, unreached, is_draft=is_draft)


def with_recipe(recipes: Recipes, recipe: Body) -> Recipes:
    return Recipes((*recipes.own, RecipeFile(recipe["metadata"]["name"], Document("<trial>", dump(recipe)))))


class Confirmer:
    """Tries a recipe in real runs. `resources` are the sources, unfitted, and `recipes` those known before."""

    def __init__(
        self,
        runner: Runner,
        patience: Patience,
        resources: list[Resource],
        recipes: Recipes,
        subject: Subject,
        facts: list[Fact],
    ) -> None:
        self._runner, self._patience, self._resources, self._recipes = runner, patience, resources, recipes
        self._subject, self._facts = subject, facts
        self._probes: dict[frozenset[Candidate], tuple[Fitted, Observation]] = {}

    def confirmed(self, in_round: Mapping[Candidate, set[Effect]]) -> Learned:
        """Fits the sources with the recipe, and drops each candidate that then changes anything else.

        `in_round` has all that differed in the round that tried each candidate, which narrows the search.
        """
        self._runner.nodes.label(_PROBE_LABELS, real=False)
        kept = list(dict.fromkeys(each.candidate for each in self._facts))
        if self._effects(kept):
            self._open_gates(self._effects(kept))
        # Nothing says when an image's default is used once a gate is open.
        gated = {each for each in kept for gate in self._subject.gates if gate.holds(each)}
        kept = [each for each in kept if each not in gated or each.role not in IMAGE_ROLES]
        # What also differs without any candidate is chance, or is not the recipe's doing.
        if self._effects(kept) and (effects := self._effects(kept) - self._effects([])):
            suspects = [each for each in kept if effects & in_round.get(each, set()) and self._may_cause(each, effects)]
            innocent = [each for each in kept if each not in suspects]
            if not self._is_harmless(innocent):
                innocent, suspects = [], kept
            kept = innocent + self._harmless(innocent, suspects)
        fitted, observed = self._probe(frozenset(kept))
        self._subject.confirmed = observed.resources
        verdicts = [judge_pod(pod, fitted, fitted.sites.context.recipes) for pod in observed.pods.values()]
        return Learned(self._subject, [each for each in self._facts if each.candidate in kept], verdicts)

    def _pods_of(self, candidate: Candidate) -> set[PodKey]:
        return {each.pod for each in self._facts if each.candidate is candidate and not isinstance(each, PortFact)}

    def _may_cause(self, candidate: Candidate, effects: set[Effect]) -> bool:
        """Whether it reaches one of the pods that have changed. A lost pod can be any candidate's doing."""
        return any(place in ("failure", "presence") or key in self._pods_of(candidate) for key, place in effects)

    def _open_gates(self, effects: set[Effect]) -> None:
        """Finds the sections whose CRD defaults cause these effects, and goes on with resources that have them."""
        reached: dict[Gate, set[PodKey]] = {}
        for fact in self._facts:
            if gate := gate_of(fact.candidate, self._subject.schemas):
                reached.setdefault(gate, set()).update(self._pods_of(fact.candidate))
        gates = [gate for gate, pods in reached.items() if changed_fields(effects, pods)]
        while gates:
            resources = with_sections(self._resources, gates)
            opened = self._runner.run(fit(resources, Profile()), "looking at the CRD's defaults", self._patience)
            caused = side_effects(self._subject.unmarked, opened) & effects
            if not opened.has_run or opened.pods.keys() != self._subject.unmarked.pods.keys():
                return
            found = {gate: fields for gate in gates if (fields := changed_fields(caused, reached[gate]))}
            if len(found) == len(gates):
                self._subject.gates, self._subject.unmarked.pods, self._resources = found, opened.pods, resources
                self._probes.clear()
                return
            gates = list(found)

    def _harmless(self, kept: list[Candidate], candidates: list[Candidate]) -> list[Candidate]:
        if self._is_harmless([*kept, *candidates]):
            return candidates
        if len(candidates) == 1:
            return []
        first, second = halves(candidates)
        taken = self._harmless(kept, first)
        return taken + self._harmless(kept + taken, second)

    def _is_harmless(self, candidates: list[Candidate]) -> bool:
        return self._effects(candidates) <= self._effects([])

    def _effects(self, candidates: list[Candidate]) -> set[Effect]:
        return side_effects(self._subject.unmarked, self._probe(frozenset(candidates))[1])

    def _probe(self, candidates: frozenset[Candidate]) -> tuple[Fitted, Observation]:
        """A run that is fitted with a recipe of these candidates alone."""
        if candidates not in self._probes:
            recipe = recipe_of(self._subject, [each for each in self._facts if each.candidate in candidates])
            fitted = fit(self._resources, _PROBE, Context(recipes=with_recipe(self._recipes, recipe)), complete=True)
            self._probes[candidates] = fitted, self._runner.run(fitted, "confirming the recipe", self._patience)
        return self._probes[candidates]
