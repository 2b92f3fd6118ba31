"""Every shipped recipe against a small operator of its kind."""

import pytest

from opfit.fitting.operands import Operand
from opfit.objects.reference import parse_reference
from opfit.profile.validation import validate
from opfit.recipes.index import current_index, read_index
from opfit.recipes.library import Recipes
from opfit.recipes.model import Recipe
from tests.recipes.fixtures import FIXTURES
from tests.support.objects import TOLERATE, TOLERATION, codes, fitted

FILES = {file.name: file for file in Recipes().files}


def test_the_index_is_current():
    assert read_index() == current_index(), "run python -m opfit.recipes.index"


def test_every_recipe_has_a_fixture():
    assert sorted(FILES) == sorted(FIXTURES)


@pytest.mark.parametrize("name", FILES)
def test_it_is_valid_and_names_only_options_that_it_has(name):
    validate(FILES[name].document, Recipe)
    recipe = FILES[name].recipe
    described = [*recipe.spec.resources, *recipe.spec.config_maps]
    options = {
        name for each in recipe.spec.containers for option in (*each.images, *each.prefixes) for name in option.names
    }
    options |= {prefix.path for each in described for prefix in each.prefixes}
    assert recipe.name == name
    assert {image.operator_sets for each in described for image in each.images} - {""} <= options


@pytest.mark.parametrize("name", FIXTURES)
def test_its_images_are_listed_and_moved(name):
    result = fitted(FIXTURES[name].bodies, None, "--mirror", "m.test")
    listed = {pull.mapped.source.normal for pull in result.images.pulls if pull.has_tag}
    assert listed >= {parse_reference(text).normal for text in FIXTURES[name].images.split()}
    assert codes(result) == []
    copied = {pull.mapped.target.normal for pull in result.images.pulls}
    assert {pull.mapped.source.normal for pull in fitted(result.resources).images.pulls} == copied


@pytest.mark.parametrize("name", FIXTURES)
def test_its_components_tolerate_or_are_reported(name):
    fixture = FIXTURES[name]
    result = fitted(fixture.bodies, None, *TOLERATE)
    operands = [each for each in result.components if isinstance(each, Operand)]
    placed = [each.name for each in operands if TOLERATION in each.pod_spec().get("tolerations", [])]
    assert sorted(placed) == sorted(fixture.placed.split())
    assert codes(result) == ["setting-unreachable"] * len(fixture.reported.split())
    assert all(each in finding.message for each, finding in zip(fixture.reported.split(), result.findings, strict=True))


@pytest.mark.parametrize("name", [name for name, fixture in FIXTURES.items() if fixture.port])
def test_its_port_moves(name):
    number, option = FIXTURES[name].port
    result = fitted(FIXTURES[name].bodies, None, "--port", f"{number}=19999")
    container = result.sites.workloads[0].pod.value["containers"][0]
    assert option in [*container.get("args", []), *container.get("env", [])]


@pytest.mark.parametrize("name", FIXTURES)
def test_only_an_operators_recipe_covers_it(name):
    sites = fitted(FIXTURES[name].bodies).sites
    assert sites.operators.recipe_of(sites.workloads[0]) == ("" if FILES[name].recipe.spec.framework else name)
