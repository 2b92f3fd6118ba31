"""Sections that cannot be added without a side effect: the API server fills in their defaults."""

from collections.abc import Iterable, Mapping
from typing import Any

from opfit.data.paths import assign, lookup
from opfit.objects.crds import properties
from opfit.objects.resource import Resource
from opfit.trial.learning.candidates import Candidate, FieldCandidate
from opfit.trial.learning.differences import Effect
from opfit.trial.learning.subject import Gate
from opfit.trial.observation import PodKey


def gate_of(candidate: Candidate, schemas: Mapping[Resource, Any]) -> Gate | None:
    """The innermost absent section above a field that has defaults for other fields."""
    if not isinstance(candidate, FieldCandidate) or "*" in candidate.pattern:
        return None
    schema, found = schemas.get(candidate.resource), None
    for end, step in enumerate(candidate.pattern[:-1], 1):
        schema, path = properties(schema).get(step), candidate.pattern[:end]
        defaults = {name for name, each in properties(schema).items() if lookup(each, "default") is not None}
        if lookup(candidate.resource.body, *path) is None and defaults - {candidate.pattern[end]}:
            found = Gate(candidate.resource, path)
    return found


def with_sections(resources: list[Resource], gates: Iterable[Gate]) -> list[Resource]:
    """The resources with these sections written, and empty."""
    bodies = {each: each.body for each in resources}
    for resource, path in gates:
        bodies[resource] = assign(bodies[resource], path, lookup(bodies[resource], *path) or {})
    return [each.with_body(body) for each, body in bodies.items()]


def changed_fields(effects: set[Effect], pods: set[PodKey]) -> list[str]:
    """The fields of these pods and of their containers that differ."""
    names = set()
    for key, place in effects:
        if key in pods and type(place) is tuple:
            match place:
                case ("spec", "containers" | "initContainers", _, name, *_) | ("spec", name, *_) | (name, *_):
                    names.add(str(name))
    return sorted(names)
