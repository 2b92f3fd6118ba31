import json
from random import Random

import msgspec
import pytest

from opfit.controller.annotation import UnreadableRecordError, parse_record
from opfit.controller.originals import changed_fields, new_record, restored
from opfit.controller.reconciling.plan import plan_batch
from opfit.data.paths import assign
from opfit.fitting import Context
from tests.controller.support import subject
from tests.recipes.test_drafts import with_recipe
from tests.support import generate
from tests.support.objects import TOLERATION, config_map, custom, data, pod_of, profile, workload


def stored(fields):
    return parse_record(msgspec.json.encode(new_record(fields)).decode())


def test_a_record_leads_back_to_the_original():
    fields = 0
    for seed in range(80 * generate.SCALE):
        random = Random(seed)
        subjects = [subject(assign(each, ("metadata", "namespace"), "ns")) for each in generate.operator(random)]
        spec = generate.profile_spec(random) | {"moveNamespaces": None}
        for plan in plan_batch(subjects, profile(spec), Context(is_whole=False)):
            assert restored(plan.desired, stored(plan.fields), lambda *_: False) == plan.subject.original
            fields += len(plan.fields)
    assert fields > 500


@pytest.mark.parametrize(
    ("was", "now"),
    [("port: 80\n{0}a=b/c:1,é", "port: 8080\n{0}a=m.test/b/c:1,é"), ("{0}x", "{0}x, y z"), ("11{0}11", "1{0}1")],
)
def test_a_long_text_has_a_small_record(was, now):
    was, now = (config_map({"file": text.format("key: value\n" * 15_000)}) for text in (was, now))
    record = stored(changed_fields(was, now))
    assert (len(msgspec.json.encode(record)) < 300, record.format) == (True, 2)
    assert restored(now, record, lambda *_: False) == was
    upgraded = config_map({"file": "another text"})
    assert restored(upgraded, record, lambda *_: False) == upgraded


def test_a_record_holds_no_password_of_the_proxy_and_still_leads_back():
    original = workload("{env: [{name: HTTP_PROXY, value: 'http://upstream'}]}")
    [plan] = plan_batch([subject(original)], profile({"proxy": {"http": "http://me:hunter2@p"}}), Context())
    record = stored(plan.fields)
    assert ("hunter2" in str(plan.desired), "hunter2" in str(record)) == (True, False)
    assert restored(plan.desired, record, lambda *_: True) == original


def test_the_servers_defaults_do_not_keep_a_field_from_being_restored():
    original = workload()
    spec = {"caBundle": {"configMap": "ca"}, "defaultResources": {"limits": {"cpu": "0.5"}}}
    [plan] = plan_batch([subject(original)], profile(spec), Context())
    live = json.loads(json.dumps(plan.desired))
    pod_of(live)["volumes"][0]["configMap"]["defaultMode"] = 420
    pod_of(live)["containers"][0]["resources"]["limits"]["cpu"] = "500m"
    assert restored(live, stored(plan.fields), lambda *_: False) == original


@pytest.mark.parametrize("key", ["name", "component"])
@pytest.mark.parametrize("spec", ["{}", "{parts: []}", "{parts: [{KEY: other}, {KEY: b, size: 2}]}"])
def test_the_items_that_components_get_in_a_list_go_again_unless_others_have_written_in_them(tmp_path, key, spec):
    fields = "create: true, fields: {tolerations: tolerations, nodeSelector: pod.where}"
    parts = ", ".join(f"{{name: {each}, at: spec.parts, entry: {{{key}: {each}}}, {fields}}}" for each in "abc")
    kinds = f"[{{match: {{group: test.example.com, kind: Thing}}, components: [{parts}]}}]"
    head = "apiVersion: opfit.dev/v1alpha1, kind: Recipe, metadata: {name: gear}"
    context = with_recipe(tmp_path, f"{{{head}, spec: {{versions: ['>=0'], resources: {kinds}}}}}")
    original = custom(spec.replace("KEY", key))

    def reconciled(live, record, wanted):
        before = restored(live, record, lambda *_: False)
        [plan] = plan_batch([subject(before)], profile(wanted), context)
        return plan.desired, stored(plan.fields)

    live, record = reconciled(original, stored([]), {"tolerations": [TOLERATION], "nodeSelector": {"a": "b"}})
    assert str(live).count("tolerations") == str(live).count("where") == 3
    changed = reconciled(live, record, {"components": [{"names": ["c"], "tolerations": [TOLERATION]}]})
    own = original["spec"].get("parts", [])
    assert changed[0]["spec"]["parts"] == [*own, {key: "c", "tolerations": [TOLERATION]}]
    assert reconciled(*changed, {})[0] == reconciled(live, record, {})[0] == original

    last = ("spec", "parts", len(live["spec"]["parts"]) - 1)
    edited = assign(assign(live, (*last, "size"), 5), (*last, "tolerations"), data("[{key: by-hand}]"))
    assert reconciled(edited, record, {})[0]["spec"]["parts"] == [*own, {key: "c", "size": 5}]


@pytest.mark.parametrize(
    "field",
    [
        {"path": ["data", "a"], "made": 10**12},
        {"path": ["data", "a"], "made": -1},
        {"path": []},
        {"path": ["a"] * 5000},
        {"path": [{"name": "a"}]},
        {"path": ["data", {}]},
        {"path": ["metadata", "ownerReferences"], "was": []},
        {"path": ["metadata"]},
        {"path": ["kind"], "was": "Secret"},
        {"path": ["data", "a"], "digest": "1", "splices": [[9, 0, ""]]},
        {"path": "data"},
    ],
)
@pytest.mark.parametrize("section", ["fields", "earlier"])
def test_a_field_that_fitting_never_records_is_refused(field, section):
    with pytest.raises(UnreadableRecordError, match="damaged"):
        parse_record(json.dumps({"format": 1, "fields": []} | {section: [field]}))


@pytest.mark.parametrize(
    ("text", "cause"),
    [("{", "damaged"), ("null", "damaged"), ("[" * 100_000, "damaged"), ('{"format": 3}', "newer")],
    ids=["cut", "null", "deep", "newer"],
)
def test_a_text_that_is_no_record_is_refused(text, cause):
    with pytest.raises(UnreadableRecordError, match=cause):
        parse_record(text)


def test_no_valid_record_breaks_restoring_or_the_rest_of_a_batch():
    live = workload("{env: [{name: A, value: b}], resources: {limits: {cpu: 1}}}", "{tolerations: [{key: a}]}")
    container = ["spec", "template", "spec", "containers", {"name": "main"}]
    paths = [
        [*container, "env", {"name": "A"}, "value"],
        [*container, "resources", "limits", "cpu"],
        [*container[:3], "tolerations", "a"],
    ]
    values = [None, 1, "b", True, [], {}, [1], [{"name": "main"}], {"name": "A"}, [{"key": "a"}], {"containers": 1}]
    wanted = profile(
        "{tolerations: [{key: b, operator: Exists}], images: {mirrors: [{to: m.test}]}, proxy: {http: 'http://p'}}"
    )
    for seed in range(150 * generate.SCALE):
        random = Random(seed)
        path = random.choice(paths)[: random.randint(1, 8)]
        field = {"path": path, "made": random.randrange(len(path)), "setting": random.random() < 0.7}
        field |= {key: random.choice(values) for key in ("was", "fitted") if random.random() < 0.8}
        original = restored(live, parse_record(json.dumps({"format": 1, "fields": [field]})), lambda *_: False)
        plans = plan_batch([subject(original), subject(workload(name="other"))], wanted, Context(is_whole=False))
        assert "m.test" in next(str(plan.desired) for plan in plans if plan.subject.key.name == "other")
