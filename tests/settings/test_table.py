"""Every row of the settings table, by every route: render, a chart, values, admission and a custom resource."""

import pytest

from opfit.codec.emitter import dump
from opfit.data.paths import assign, lookup
from opfit.fitting import Context
from opfit.fitting.pod_alone import fit_pod
from opfit.recipes.library import load_recipes
from opfit.settings.affinity import AFFINITY_PARTS
from opfit.settings.setting import Target
from opfit.settings.table import OPERAND_FIELDS, SETTINGS
from tests.export.support import assert_same, export_chart, helm_template
from tests.export.values.support import chart, derived
from tests.support import generate
from tests.support.cli import ROOT
from tests.support.objects import as_yaml, codes, custom, fitted, profile, resources, thing, workload, write

RECIPE = {
    "versions": ["1"],
    "resources": [
        {
            "match": {"group": "test.example.com", "kind": "Thing"},
            "components": [
                {"name": "app", "fields": {name: name for name in OPERAND_FIELDS if name not in AFFINITY_PARTS}}
            ],
        }
    ],
}
HOLDERS = {
    Target.POD: ("spec", "template", "spec"),
    Target.CONTAINER: ("spec", "template", "spec", "containers", 0),
    Target.EVERY_CONTAINER: ("spec", "template", "spec", "containers", 0),
    Target.WORKLOAD: ("spec",),
    Target.METADATA: ("spec", "template", "metadata"),
}


def holds(found, wanted):
    return found.items() >= wanted.items() if isinstance(wanted, dict) and found else found == wanted


@pytest.mark.parametrize("name", SETTINGS)
def test_a_row_goes_by_every_route(name, tmp_path):
    # A plain field that takes a name needs no sample of its own.
    row, value = SETTINGS[name], generate.SETTING_SAMPLES.get(name, "sample")
    spec = {"components": [{"names": ["app"], name: value}], "images": {"users": {"example.com/app:1": "7"}}}
    writes = [each for each in row.writes(value) if not each.only_changes]

    result = fitted([workload()], spec)
    body = result.resources[0].body
    assert writes and codes(result) == []
    for each in writes:
        assert holds(lookup(body, *HOLDERS[each.target], each.field), each.value)

    assert_same(helm_template(export(tmp_path / "fitted", spec)), [body])
    if row.in_chart:
        values = write(tmp_path / "values.yaml", chart_values(name, value))
        assert_same(helm_template(export(tmp_path / "plain", {}), "--values", values), [body])

    pod, wanted = workload()["spec"]["template"], profile(spec)
    admitted, _ = fit_pod(pod, wanted, wanted.settings_of((0,)).at_admission(is_pinned=False))
    assert admitted == (body["spec"]["template"] if row.at_admission else pod)
    pinned, _ = fit_pod(pod, wanted, wanted.settings_of((0,)).at_admission(is_pinned=True))
    assert pinned == (pod if row.narrows else admitted)

    result = fitted([custom("{}")], spec, context=with_recipe(tmp_path))
    assert set(codes(result)) <= {"image-user-unknown"}
    for edit in wanted.settings_of((0,)).edits:
        if not edit.only_changes:
            assert holds(result.resources[0].body["spec"][edit.binding], edit.value)

    assert f"`{name}`" in (ROOT / "docs" / "profile.md").read_text()


def upstream_of(value):
    """What upstream may have written in a field that takes such a value: other entries, and one with the same key."""
    if isinstance(value, dict):
        return {key: upstream_of(inner) if isinstance(inner, dict | list) else "2" for key, inner in value.items()}
    first = value[0]
    if not isinstance(first, dict):
        return [f"other-{first}"]
    key = next((key for key, inner in first.items() if isinstance(inner, str)), None)
    changed = {name: inner + 1 for name, inner in first.items() if type(inner) is int}
    changed |= {name: upstream_of(inner) for name, inner in first.items() if isinstance(inner, list) and inner}
    return [first | {key: f"other{first[key]}"}, *([first | changed] if changed else [])] if key else [first | changed]


@pytest.mark.parametrize(
    "name", [name for name, row in SETTINGS.items() if row.json_type in (list, dict) and not row.expand]
)
def test_a_row_merges_into_upstreams_value_on_every_route(name, tmp_path):
    row, value = SETTINGS[name], generate.SETTING_SAMPLES[name]
    path, spec = (*HOLDERS[row.target], name), {"components": [{"names": ["app"], name: value}]}
    present = {"other": "1"} if row.target is Target.METADATA else upstream_of(value)
    given = assign(workload(), path, present)
    body = fitted([given], spec).resources[0].body
    assert lookup(body, *path) == row.merge(present, value) != present

    assert_same(helm_template(export(tmp_path / "fitted", spec, given)), [body])
    if row.in_chart:
        values = write(tmp_path / "values.yaml", chart_values(name, value))
        assert_same(helm_template(export(tmp_path / "plain", {}, given), "--values", values), [body])

    if row.at_admission:
        wanted = profile(spec)
        settings = wanted.settings_of((0,)).at_admission(is_pinned=False)
        assert fit_pod(given["spec"]["template"], wanted, settings)[0] == body["spec"]["template"]

    operand = custom("{}") | {"spec": {name: present}}
    assert fitted([operand], spec, context=with_recipe(tmp_path)).resources[0].body["spec"][name] == lookup(body, *path)

    text = as_yaml(assign(given, path, "VALUE")).replace("VALUE", f"{{{{ toJson .Values.{name} }}}}")
    upstream = chart(tmp_path / "upstream", dump({name: present}), text)
    values = write(tmp_path / "derived.yaml", derived(upstream, "", spec).values)
    assert lookup(helm_template(upstream, "--values", values)[0], *path) == lookup(body, *path)


def chart_values(name, value):
    return {name: value} if name == "imagePullSecrets" else {"components": {"app": {name: value}}}


def with_recipe(tmp_path):
    recipe = write(tmp_path / "recipe.yaml", thing("opfit.dev/v1alpha1", "Recipe", "things", {"spec": RECIPE}, ""))
    return Context(recipes=load_recipes([str(recipe)]))


def export(directory, spec, given=None):
    export_chart(directory, resources([given or workload()]), profile(spec))
    return directory


def test_the_top_level_does_not_narrow_a_node_agent():
    spec = {name: generate.SETTING_SAMPLES[name] for name, row in SETTINGS.items() if row.narrows}
    agent = workload(kind="DaemonSet")
    assert len(spec) == 3 and fitted([agent], spec).resources[0].body == agent
    assert fitted([assign(agent, ("kind",), "Deployment")], spec).changes
