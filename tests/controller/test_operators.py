import pytest

from opfit.controller.cache import Cache
from opfit.controller.reconciling.operators import KnownOperators
from opfit.recipes.library import Recipes
from tests.controller.support import cached
from tests.support.objects import config_map, workload

ENV = [{"name": "CONFIG_MAP_NAME", "value": "settings"}, {"name": "OTHER", "value": "other"}]
OPERATOR = workload({"name": "postgres-operator", "image": "ghcr.io/zalando/postgres-operator:v2.0.1", "env": ENV})


@pytest.mark.parametrize(
    ("name", "namespace", "counts"), [("settings", "ns", True), ("other", "ns", False), ("settings", "tenant", False)]
)
def test_only_the_configuration_that_a_recipe_reads_refits_custom_resources(name, namespace, counts):
    cache = Cache()
    operators = KnownOperators(cache, Recipes())
    operator, entry = cached(OPERATOR)
    cache.put(operator, entry.body | {"metadata": entry.body["metadata"] | {"resourceVersion": "1"}})
    key, _ = cached(config_map({}, name, namespace))
    assert (operators.track(operator), operators.track(key)) == (True, counts)
    assert operators.objects([key]) == ({operator, key} if counts else {operator})
