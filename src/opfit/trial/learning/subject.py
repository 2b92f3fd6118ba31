"""What a recipe is about, as the rounds of learning have come to know it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from opfit.fitting import Workload
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.trial.learning.candidates import Candidate, FieldCandidate
from opfit.trial.observation import Observation, PodKey


class Gate(NamedTuple):
    """An absent section that only a resource's author may add, since its CRD's defaults change the pods."""

    resource: Resource
    path: tuple[str, ...]

    def holds(self, candidate: Candidate) -> bool:
        is_field = isinstance(candidate, FieldCandidate) and candidate.path[: len(self.path)] == self.path
        return is_field and candidate.resource is self.resource


@dataclass
class Subject:
    """The operator's containers, and the run in which nothing was marked."""

    name: str
    containers: list[tuple[Workload, Cursor]]
    unmarked: Observation
    # The plural and the schema of each custom resource.
    plurals: dict[Resource, str] = field(default_factory=dict)
    schemas: dict[Resource, Any] = field(default_factory=dict)
    # Every field that was tried.
    fields: list[FieldCandidate] = field(default_factory=list)
    # What the operator uses for a field of an image that the resource has filled in, once that is empty.
    defaults: dict[Candidate, str] = field(default_factory=dict)
    # The custom resources as the confirming run had them, with the sections that fitting adds.
    confirmed: list[Resource] = field(default_factory=list)
    definitions: dict[Resource, Resource] = field(default_factory=dict)
    # Whether an operand may create pods of its own, and the components that only a schema shows of those.
    has_pod_creators: bool = False
    inferred: dict[PodKey, Resource] = field(default_factory=dict)
    # Each gate, with the fields of pods that it changes.
    gates: dict[Gate, list[str]] = field(default_factory=dict)
    # The labels that had another value in some run, as a hash of the pod's spec has.
    varying_labels: set[tuple[PodKey, str]] = field(default_factory=set)

    def note_labels(self, observed: Observation) -> None:
        for key in self.unmarked.pods.keys() & observed.pods.keys():
            differing = self.unmarked.pods[key].labels.items() - observed.pods[key].labels.items()
            self.varying_labels.update((key, name) for name, _ in differing)
