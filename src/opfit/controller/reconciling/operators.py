"""The running operators that recipes know. Custom resources learn their version and their configuration from them."""

from collections.abc import Iterable, Iterator

from opfit.controller.cache import Cache, Key
from opfit.controller.telemetry import log_errors
from opfit.fitting import workloads_of
from opfit.fitting.operands import KnownContainer, known_containers
from opfit.objects.identity import ObjectRef
from opfit.objects.resource import Resource
from opfit.recipes.library import Recipes


class KnownOperators:
    """Keeps track of the operators in the cache, and of the objects that configure them."""

    def __init__(self, cache: Cache, recipes: Recipes) -> None:
        self._cache, self._recipes = cache, recipes
        # For each operator, the objects that configure it in a way that its recipe reads.
        self._configurations: dict[Key, set[ObjectRef]] = {}

    def track(self, key: Key) -> bool:
        """Returns whether the object is, or was until now, such an operator or its configuration."""
        cached, was_known = self._cache.get(key), self._configurations.pop(key, None) is not None
        if cached and key.is_workload and not cached.is_owned:
            with log_errors("operators"):
                workloads = workloads_of(Resource(cached.body))
                if known := [each for workload in workloads for each in known_containers(workload, self._recipes)]:
                    self._configurations[key] = {ref for each in known for ref in _configurations(each, key.namespace)}
        return was_known or key in self._configurations or self._is_configuration(key)

    def objects(self, beside: Iterable[Key]) -> set[Key]:
        """All operators, and the configuration among the objects of one namespace."""
        return {*self._configurations, *filter(self._is_configuration, beside)}

    def _is_configuration(self, key: Key) -> bool:
        ref = ObjectRef(key.kind.group, key.kind.name, key.namespace, key.name)
        return any(ref in refs for refs in self._configurations.values())


def _configurations(operator: KnownContainer, namespace: str) -> Iterator[ObjectRef]:
    """The objects that configure an operator. Only its own namespace counts, or a tenant could place any pod."""
    env = {(each / "name").text: (each / "value").text for each in (operator.cursor / "env").items()}
    for place in operator.file.recipe.spec.configured:
        if name := env.get(place.named_by):
            yield ObjectRef(place.group, place.kind, namespace, name.removeprefix(f"{namespace}/"))
