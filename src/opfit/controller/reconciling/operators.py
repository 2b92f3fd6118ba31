"""The running operators that recipes know. Custom resources learn their version and their configuration from them."""

from opfit.cluster.discovery import CONFIG_MAP
from opfit.controller.cache import Cache, Key
from opfit.controller.telemetry import surviving
from opfit.fitting.components import Workload, workloads_of
from opfit.fitting.containers import containers
from opfit.fitting.operators import is_known_operator
from opfit.objects.resource import Resource
from opfit.recipes.library import Recipes


class KnownOperators:
    def __init__(self, cache: Cache, recipes: Recipes) -> None:
        self._cache, self._recipes = cache, recipes
        # For each operator, the values of its env vars, among which is the name of its configuration.
        self._env_values: dict[Key, set[str]] = {}

    def track(self, key: Key) -> bool:
        """Returns whether the object is, or was until now, such an operator or its configuration."""
        cached, was_known = self._cache.get(key), self._env_values.pop(key, None) is not None
        if cached and key.is_workload and not cached.is_owned:
            with surviving("operators"):
                known = [each for each in workloads_of(Resource(cached.body)) if is_known_operator(each, self._recipes)]
                if known:
                    self._env_values[key] = {value for each in known for value in _env_values(each)}
        return was_known or key in self._env_values or self._is_configuration(key)

    def objects(self, namespace: str) -> set[Key]:
        """All operators, and the configuration in this namespace. One tenant's must not place another's pods."""
        return {*self._env_values, *filter(self._is_configuration, self._cache.within(namespace))}

    def _is_configuration(self, key: Key) -> bool:
        if not (key.kind == CONFIG_MAP or key.is_custom):
            return False
        names = (key.name, f"{key.namespace}/{key.name}")
        own = (values for operator, values in self._env_values.items() if operator.namespace == key.namespace)
        return any(not values.isdisjoint(names) for values in own)


def _env_values(workload: Workload) -> set[str]:
    return {(each / "value").text for container in containers(workload.pod) for each in (container / "env").items()}
