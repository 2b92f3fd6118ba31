from opfit.controller.manifests import controller_objects
from opfit.recipes.library import load_recipes
from tests.support.cli import objects
from tests.support.in_process import opfit
from tests.support.objects import find

RELEASED = (
    "3scale awx camel-k cert-manager cloudnative-pg koperator prometheus-operator rook strimzi thundernetes".split()
)


def custom_rights(bodies):
    rules = find(bodies, "ClusterRole")["rules"]
    return {(rule["apiGroups"][0], plural) for rule in rules for plural in rule["resources"]}


def kinds_of(*names):
    files = (file for file in load_recipes().files if file.name in names)
    return {(kind.match.group, kind.match.resource) for file in files for kind in file.recipe.spec.resources}


def test_it_asks_for_rights_on_the_released_recipes_and_the_chosen_ones_only():
    later = kinds_of(*(file.name for file in load_recipes().files if file.name not in RELEASED))
    default = custom_rights(controller_objects("ns", "a.io/opfit:1", load_recipes(), (), ()))
    assert (kinds_of(*RELEASED) <= default, default & later) == (True, set())
    chosen = custom_rights(objects(opfit("controller", "manifests", "--watch-recipe", "dask").stdout))
    assert chosen - default == kinds_of("dask") != set()


def test_an_unknown_recipe_is_refused():
    assert "there is no recipe desk" in opfit("controller", "manifests", "--watch-recipe", "desk", status=2).stderr
