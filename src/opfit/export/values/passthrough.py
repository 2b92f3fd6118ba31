"""Mappings that a chart copies or merges into an object whole, so that any field there can be a key of them."""

from collections.abc import Iterator

from opfit.data.paths import Path, lookup
from opfit.export.values.facts import Place
from opfit.export.values.keys import ChartKeys, key_name
from opfit.export.values.markers import Probe
from opfit.export.values.words import words
from opfit.objects.crds import is_custom
from opfit.objects.resource import Resource

_MERGE_WORDS = frozenset({"merge", "override", "patch", "spec", "template"})

# The key whose entries become fields at each place.
MergePoints = dict[Place, Path]


def copied_keys(keys: ChartKeys, resource: Resource, path: Path) -> Iterator[Path]:
    """The keys for a field of a custom resource, under the mappings that look like a part of that resource."""
    if not is_custom(resource) or not all(isinstance(step, str) for step in path):
        return
    for holder in (key for key in keys.all if isinstance(keys.value(key), dict)):
        for length in range(1, len(path)):
            part, mapping = lookup(resource.body, *path[:length]), keys.value(holder)
            shared = [name for name, value in mapping.items() if value and lookup(part, name) == value]
            is_named = words(key_name(holder)) - {"spec"} == words(resource.kind if length == 1 else path[length - 1])
            if (is_named or len(shared) * 2 > len(mapping)) and keys.is_open(key := (*holder, *path[length:])):
                yield key


def merge_candidates(keys: ChartKeys) -> list[Path]:
    """Mappings with a name such as `extraPodSpec` or `merge`."""
    named = (key for key in keys.all if isinstance(key[-1], str) and not _MERGE_WORDS.isdisjoint(words(key[-1])))
    return [key for key in named if isinstance(keys.value(key), dict)]


def merge_points(markers: dict[Path, str], probe: Probe) -> MergePoints:
    """Each of these mappings was given its marker as a field."""
    return {
        probe.place_of(fact): key
        for key, marker in markers.items()
        for fact in probe.landings[marker]
        if fact.place.address[-1] == marker
    }


def merged_key(points: MergePoints, place: Place) -> Path:
    """The key for a field under the nearest merge point, or none. A merge cannot reach into a list's item."""
    rest: Path = ()
    for at, step in reversed(list(enumerate(place.address))):
        if not isinstance(step, str):
            break
        rest = (step, *rest)
        if holder := points.get(Place(place.object, place.address[:at])):
            return (*holder, *rest)
    return ()
