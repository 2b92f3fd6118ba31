"""The rounds of learning. Each is a fresh run with many markers, and is split only if the operator balks."""

import dataclasses
import re
from collections.abc import Iterator, Sequence

from opfit.cluster.discovery import CRD
from opfit.cluster.errors import ApiError
from opfit.data.paths import ABSENT, assign
from opfit.fitting import Fitted, fit
from opfit.fitting.describing import find_pod_creators
from opfit.fitting.port_moves import is_configurable
from opfit.objects.containers import find_container
from opfit.objects.crds import schema_of
from opfit.objects.reference import parse_reference
from opfit.objects.resource import Resource
from opfit.profile.profile import Profile
from opfit.recipes.library import Recipes
from opfit.system.activity import activity
from opfit.trial.learning.candidates import (
    IMAGE_ROLES,
    Candidate,
    FieldCandidate,
    OptionCandidate,
    halves,
    node_labels,
    with_markers,
)
from opfit.trial.learning.confirming import Confirmer, Learned
from opfit.trial.learning.differences import Effect, side_effects
from opfit.trial.learning.facts import Fact, Holds, ImageFact, SettingFact, facts_of, landed
from opfit.trial.learning.fields import likely_fields, unlikely_fields
from opfit.trial.learning.inference import inferred_facts, may_create_pods
from opfit.trial.learning.options import OperatorContainer, help_of, names_in
from opfit.trial.learning.ports import port_facts
from opfit.trial.learning.recipe import home_of
from opfit.trial.learning.subject import Subject
from opfit.trial.observation import Observation
from opfit.trial.run import Patience
from opfit.trial.running import Runner
from opfit.trial.signs import is_listening

# One marker can hide another, so those that have not shown are tried again without it.
_MOST_LAYERS = 3


class Learner:
    """Learns one operator. `unmarked` is the run of `unfitted`, the plain sources, and has to be still going on."""

    def __init__(self, runner: Runner, unfitted: Fitted, unmarked: Observation, recipes: Recipes, name: str) -> None:
        self._runner, self._unfitted, self._unmarked, self._recipes = runner, unfitted, unmarked, recipes
        self._resources = unfitted.resources
        self._images = {image for pod in unmarked.pods.values() for image in pod.images.values()}
        self._facts: list[Fact] = []
        # All that differed in the round that tried each candidate.
        self._effects_in_round: dict[Candidate, set[Effect]] = {}
        self._subject = Subject(name, [], unmarked)
        # The pods to expect are known, so a run need not wait long for more.
        made = (key for key, pod in unmarked.pods.items() if pod.has_settings)
        expected = frozenset(key._replace(stem=key.stem.rstrip("+")) for key in made)
        self.patience = Patience(1.5, max(2 * unmarked.longest_pause, 5), expected, allowed_restarts=0)

    def learn(self) -> Learned:
        with activity("reading the operator's help and image"):
            containers = list(self._containers())
            ports = {each.workload: self._fixed_ports(each) for each in containers}
        given = {each.ref for each in self._unmarked.resources}
        self._unmarked.resources = [each for each in self._resources if each.ref in given]
        for resource in self._unmarked.resources:
            self._read_definition(resource)
        self._subject.has_pod_creators = any(
            may_create_pods(self._runner.client, each) for each in self._unmarked.pods.values()
        )
        if self._unmarked.pods:
            self._learn_pods(containers)
        for container in containers:
            self._learn_ports(container, ports[container.workload])
        self._choose_subject(containers)
        confirmer = Confirmer(self._runner, self.patience, self._resources, self._recipes, self._subject, self._facts)
        return confirmer.confirmed(self._effects_in_round)

    def _learn_pods(self, containers: list[OperatorContainer]) -> None:
        schemas = self._subject.schemas.items()
        likely = [each for resource, schema in schemas for each in likely_fields(resource, schema, self._images)]
        self._try_fields(likely, "fields")
        self._try([each for one in containers for each in one.image_options(self._resources, self._images)], "options")
        tried = {(each.resource, each.path) for each in likely}
        pods = self._unmarked.pods.values()
        unlikely = (each for resource, schema in schemas for each in unlikely_fields(resource, schema, pods))
        untried = [each for each in unlikely if (each.resource, each.path) not in tried and self._is_wanted(each)]
        self._try_fields(untried, "other fields")
        self._learn_defaults()
        self._facts += inferred_facts(self._subject, self._facts, set(self._effects_in_round))

    def _containers(self) -> Iterator[OperatorContainer]:
        """The containers that run for real, with what they say of their options."""
        names: dict[str, list[str]] = {}
        for workload in self._unfitted.sites.workloads:
            pod = self._unmarked.running.get(workload.resource.ref)
            if not pod or pod.body["spec"].get("nodeName") != self._runner.nodes.real or workload.kind == "Job":
                continue
            for container in (workload.pod / "containers").items():
                image = (container / "image").text
                if image not in names and (reference := parse_reference(image)):
                    names[image] = names_in(self._runner.venue.images.contents(reference))
                help_text = help_of(self._runner, pod, (container / "name").text)
                yield OperatorContainer(workload, container, help_text, names.get(image, []))

    def _read_definition(self, resource: Resource) -> None:
        """Reads a resource's CRD from the cluster, since some operators make their own."""
        self._subject.schemas[resource] = None
        if kind := self._runner.client.discovery.kind(resource.api_version, resource.kind):
            self._subject.plurals[resource] = kind.plural
            if crd := self._runner.client.get(CRD, f"{kind.plural}.{kind.group}"):
                self._subject.definitions[resource] = Resource(crd)
                self._subject.schemas[resource] = schema_of(Resource(crd), resource.version)

    def _run(self, resources: list[Resource], purpose: str, *, is_idle: bool = False) -> Observation:
        patience = Patience(0, 0, frozenset(), 0) if is_idle else self.patience
        return self._runner.run(fit(resources, Profile()), purpose, patience, is_idle=is_idle)

    def _try_fields(self, candidates: list[FieldCandidate], purpose: str) -> None:
        self._subject.fields += candidates
        accepted: list[Candidate] = []
        for resource in dict.fromkeys(each.resource for each in candidates):
            own: list[Candidate] = [each for each in candidates if each.resource is resource]
            # A webhook may refuse every second resource, and then only a run can tell.
            accepted += self._accepted(resource, [], own) if self._is_accepted(resource) else own
        self._try(accepted, purpose)

    def _is_accepted(self, resource: Resource) -> bool:
        try:
            self._runner.creator.create(resource, dry_run=True)
        except ApiError:
            return False
        return True

    def _accepted(self, resource: Resource, kept: list[Candidate], candidates: list[Candidate]) -> list[Candidate]:
        """Those of the candidates whose markers the server takes beside the kept ones. Dry runs cost no round."""
        if self._is_accepted(with_markers([resource], [*kept, *candidates])[0]):
            return candidates
        if len(candidates) > 1:
            first, second = halves(candidates)
            taken = self._accepted(resource, kept, first)
            return taken + self._accepted(resource, kept + taken, second)
        if candidates[0].role != "image" or candidates[0].current:
            return []
        suffixes = sorted({reference.suffix for reference in map(parse_reference, self._images) if reference} - {""})
        tagged = (dataclasses.replace(candidates[0], suffix=suffix) for suffix in suffixes)
        return next(([each] for each in tagged if self._is_accepted(with_markers([resource], [*kept, each])[0])), [])

    def _try(self, candidates: Sequence[Candidate], purpose: str, layer: int = 1) -> None:
        if not (candidates := list(candidates)):
            return
        self._runner.nodes.label(node_labels(candidates), real=False)
        marked = self._run(with_markers(self._resources, candidates), f"trying {purpose} ({len(candidates)})")
        facts, shown = facts_of(candidates, self._unmarked, marked), landed(candidates, marked)
        self._facts += facts
        self._subject.note_labels(marked)
        self._effects_in_round |= dict.fromkeys(shown, side_effects(self._unmarked, marked))
        rest = [each for each in candidates if each not in shown]
        if not marked.has_run or not self._unmarked.pods.keys() <= marked.pods.keys():
            # What the operator says often quotes the value that it cannot take.
            troubles = (*marked.failures, *marked.refusals, *marked.open_ends)
            said = " ".join([*marked.said, *(text for each in troubles for text in (each.what, *each.said))])
            innocent = [each for each in rest if each.marker not in said]
            if len(innocent) < len(candidates):
                self._try([each for each in innocent if self._is_wanted(each)], purpose, layer)
            elif len(candidates) > 1:
                for half in halves(candidates):
                    self._try([each for each in half if self._is_wanted(each)], purpose, layer)
            return
        names = {fact.name_field for fact in facts if isinstance(fact, ImageFact)}
        useless = shown - {fact.candidate for fact in facts} - names
        if useless and layer < _MOST_LAYERS:
            # A registry's marker may only have failed since the marker of a name stood behind it.
            again = [each for each in candidates if each in useless and each.role == "registry" and len(useless) > 1]
            self._try([each for each in (*rest, *again) if self._is_wanted(each)], purpose, layer + 1)

    def _is_wanted(self, candidate: Candidate) -> bool:
        """Whether some pod still lacks a way to set what the candidate may set."""
        pods = self._unmarked.pods
        if candidate.role in IMAGE_ROLES:
            reached = {(each.pod, each.slot) for each in self._facts if isinstance(each, ImageFact)}
            return any((key, slot) not in reached for key, pod in pods.items() for slot in pod.images)
        placed = {
            each.pod for each in self._facts if isinstance(each, SettingFact) and each.candidate.role == candidate.role
        }
        return any(key not in placed and pod.has_settings for key, pod in pods.items())

    def _learn_defaults(self) -> None:
        """Finds the images that the operator uses for the fields that the resources have filled in."""
        filled = [
            (each, each.candidate)
            for each in self._facts
            if isinstance(each, ImageFact)
            and isinstance(each.candidate, FieldCandidate)
            and each.holds is Holds.IMAGE
            and each.candidate.current
            and "*" not in each.candidate.pattern
        ]
        emptied = {each: each for each in self._resources}
        for _, place in filled:
            without = place.resource.with_body(assign(emptied[place.resource].body, place.path, ABSENT))
            if self._is_accepted(without):
                emptied[place.resource] = without
        if list(emptied.values()) != self._resources:
            observed = self._run(list(emptied.values()), "looking for default images")
            for fact, place in filled:
                image = observed.pods[fact.pod].texts.get(fact.slot, "") if fact.pod in observed.pods else ""
                if parse_reference(image):
                    self._subject.defaults[place] = image

    def _fixed_ports(self, container: OperatorContainer) -> set[int]:
        """The ports on which its pod listens now, and that nothing in the sources sets."""
        listeners = [each for each in self._unfitted.sites.ports().listeners if each.workload is container.workload]
        set_ports = {each.number for each in listeners if each.bindings}
        ports = {each.number for each in listeners if not is_configurable(each) or each.option}
        ports |= {each.default_port for each in container.port_options(self._resources)} - {0}
        pod = self._unmarked.running[container.workload.resource.ref]
        return {port for port in ports - set_ports if is_listening(self._runner.client, pod, port)}

    def _learn_ports(self, container: OperatorContainer, ports: set[int]) -> None:
        def run_idle(resources: list[Resource]) -> Observation:
            return self._run(resources, f"moving the ports of {container.workload.name}", is_idle=True)

        options = container.port_options(self._resources)
        self._facts += port_facts(self._runner, run_idle, self._resources, options, ports)

    def _choose_subject(self, containers: list[OperatorContainer]) -> None:
        """Picks the recipe's containers and name. Other operators among the sources are left to their own recipes."""
        homes = [home_of(pod, self._facts, self._unmarked.resources) for pod in self._unmarked.pods.values()]
        former = [file.name for home in homes if home and (file := self._recipes.kinds.get((home.group, home.kind)))]
        found = (each for each in find_pod_creators(self._unfitted.sites) if each.recipe in ("", *former))
        creators = {each.workload: len(each.creates) for each in found}
        options = (each.candidate for each in self._facts)
        named = {(each.workload, each.container) for each in options if isinstance(each, OptionCandidate)}
        chosen = [
            each
            for each in containers
            if (each.workload.resource.ref, each.name) in named or (each.workload in creators and _is_main(each))
        ]
        # The recipe is named after the first.
        chosen.sort(key=lambda each: ("webhook" in each.workload.name, -creators.get(each.workload, 0)))
        self._subject.containers = [(each.workload, each.container) for each in chosen or containers[:1]]
        wanted = next(
            iter(former), self._subject.name or next((each.workload.name for each in chosen or containers), "")
        )
        self._subject.name = re.sub(r"[^a-z0-9]+", "-", wanted.lower())[:63].strip("-") or "operator"


def _is_main(container: OperatorContainer) -> bool:
    main = find_container(container.workload.template)
    return main is not None and main.path == container.container.path
