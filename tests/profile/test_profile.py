import json
from pathlib import Path

import jsonschema_rs
import pytest

from opfit.profile.load import load_profile
from opfit.recipes.library import load_recipes
from opfit.system.errors import InputError
from tests.support.cli import EXAMPLE, EXAMPLE_PROFILE, opfit
from tests.support.objects import data, profile, profile_document, write

FORMATS = Path(__file__).parents[1] / "formats"


@pytest.mark.parametrize("effect", ["NoSchedule", "NoExecute", "PreferNoSchedule"])
@pytest.mark.parametrize(
    ("start", "fields"),
    [
        ("key=value", {"operator": "Equal", "value": "value"}),
        ("key", {"operator": "Exists"}),
        ("key=", {"operator": "Equal"}),
    ],
)
def test_the_toleration_flag(start, fields, effect):
    def parsed(text):
        return profile(None, "--toleration", text).spec["tolerations"]

    expected = {"key": "key", **fields, "effect": effect}
    assert parsed(f"{start}:{effect}") == parsed(f"{start}:{effect}:") == [expected]
    if effect == "NoExecute":
        assert (
            parsed(f"{start}:{effect}:120") == parsed(f"{start}:{effect}120") == [expected | {"tolerationSeconds": 120}]
        )
    else:
        with pytest.raises(InputError, match="needs the effect NoExecute"):
            parsed(f"{start}:{effect}:120")


@pytest.mark.parametrize(
    ("flag", "texts"),
    [
        (
            "--toleration",
            [
                "key-NoSchedule",
                "key=value:Something",
                "key@wrong=value:PreferNoSchedule",
                "key=value%wrong:NoSchedule:120",
            ],
        ),
        ("--toleration", ["existKey", "existKey:", "existKey:Something", "existKey:PreferNoSchedule:something"]),
        ("--node-selector", ["key1", "kubernetes.io@hostname=worker0", "key=path/to/value"]),
        ("--resources", ["limits.memory=expectSomeError!", "", "limit.cpu=1"]),
        ("--port", ["80", "80=0", "80=70000", "80=http"]),
        ("--mirror", ["https://m.test", "plain", "m.test/a:tag"]),
    ],
)
def test_bad_flags_are_refused_by_name(flag, texts):
    for text in texts:
        with pytest.raises(InputError, match=flag):
            profile(None, flag, text)


def test_a_url_in_the_wrong_field_is_quoted_without_its_password():
    with pytest.raises(InputError) as refusal:
        profile("{podSecurity: 'http://me:hunter2@p.test', 'http://me:hunter2@p.test': 1}")
    assert len(refusal.value.problems) == 2 and "hunter2" not in "".join(refusal.value.problems)


def test_a_password_in_a_flag_is_not_repeated():
    assert "hunter2" not in opfit("render", EXAMPLE, "--mirror", "me:hunter2@m.test", status=2).stderr


def test_layering(tmp_path):
    first = "{tolerations: [{operator: Exists}], nodeSelector: {a: '1', b: '1'}, priorityClassName: x, ports: [{from: 1, to: 2}, {from: 3, to: 4}]}"
    files = [
        str(write(tmp_path / f"{at}.yaml", profile_document(each)))
        for at, each in enumerate([first, "{nodeSelector: {b: '2'}, priorityClassName: null}"])
    ]
    assert load_profile(files, [("--port", "1=5"), ("--toleration", "a:NoSchedule")]).as_document()["spec"] == data(
        "{tolerations: [{operator: Exists}, {key: a, operator: Exists, effect: NoSchedule}], nodeSelector: {a: '1', b: '2'}, ports: [{from: 1, to: 5}, {from: 3, to: 4}]}"
    )


def test_all_problems_come_in_one_run_with_line_and_nearest_name(tmp_path):
    (tmp_path / "p.yaml").write_text(
        "apiVersion: opfit.dev/v1alpha1\nkind: Profile\nspec:\n  toleration: []\n  nodeSelector: {a: 1}\n  imagePullPolicy: always\n"
    )
    assert opfit("render", EXAMPLE, "-p", "p.yaml", status=2, cwd=tmp_path).stderr.splitlines() == [
        "error: p.yaml:4: spec.toleration: unknown field; did you mean tolerations?",
        "error: p.yaml:5: spec.nodeSelector.a: expected a string, and found a whole number: put it in quotes",
        "error: p.yaml:6: spec.imagePullPolicy: 'always' is not allowed; did you mean Always?",
    ]


def test_the_schema_takes_real_profiles_and_recipes_and_refuses_a_misspelling():
    validator = jsonschema_rs.validator_for(json.loads(opfit("schema").stdout))
    assert [
        validator.is_valid(data(Path(file).read_text()))
        for file in (EXAMPLE_PROFILE, FORMATS / "profile-v1alpha1.yaml")
    ] == [True, True]
    assert not validator.is_valid(profile_document("{toleration: []}"))
    assert jsonschema_rs.is_valid(
        json.loads(opfit("schema", "recipe").stdout), data(opfit("recipes", "koperator").stdout)
    )


def test_a_profile_of_format_v1alpha1_opens_whole():
    file = FORMATS / "profile-v1alpha1.yaml"
    assert load_profile([str(file)]).as_document("everything") == data(file.read_text())


def test_a_recipe_and_a_profile_in_each_others_place_are_sent_to_their_flags(tmp_path):
    with pytest.raises(InputError, match="found a Recipe: give it with --recipe"):
        load_profile([str(write(tmp_path / "r.yaml", profile_document("{}") | {"kind": "Recipe"}))])
    with pytest.raises(InputError, match="found a Profile: give it with -p"):
        load_recipes([EXAMPLE_PROFILE])
