"""The ways in which recipes place pods: whole pod specs, joined strings, and fields in a ConfigMap's file."""

import json

import pytest

from opfit.codec.loader import load
from tests.recipes.fixtures import FIXTURES, resource
from tests.support.objects import TOLERATE, TOLERATION, changed, codes, config_map, find, fitted

TWO_CONTAINERS = "{initContainers: [{name: i, image: a}], containers: [{name: a, image: a}, {name: b, image: a}]}"


def test_a_whole_pod_spec_takes_settings_for_one_container_and_for_all():
    body = resource("kubernetes.dask.org", "DaskWorkerGroup", f"{{worker: {{spec: {TWO_CONTAINERS}}}}}")
    entry = {"names": ["x-worker"], "resources": {"limits": {"cpu": "1"}}, "hostNetwork": True}
    result = fitted([body], {"imagePullPolicy": "Never", "components": [entry]})
    assert codes(result) == []
    assert {path.removeprefix("DaskWorkerGroup worker.spec.") for path in changed(result)} == {
        *(f"{each}.imagePullPolicy" for each in ("initContainers[0]", "containers[0]", "containers[1]")),
        *("containers[0].resources", "hostNetwork", "dnsPolicy"),
    }


def test_an_absent_pod_spec_is_reported_and_not_created():
    result = fitted([resource("ray.io", "RayCluster", "{headGroupSpec: {}}")], None, *TOLERATE)
    assert (changed(result), codes(result)) == ({}, ["setting-unreachable"])


def longhorn(text, settings=None, *flags):
    result = fitted([config_map({"default-setting.yaml": text}, "longhorn-default-setting")], settings, *flags)
    return find(result, "ConfigMap")["data"]["default-setting.yaml"], codes(result)


def test_joined_strings_keep_what_they_had():
    before = "# Ours.\ntaint-toleration: 'old:; k=v:NoExecute'\nsystem-managed-components-node-selector: a:b\n"
    entry = {"names": ["longhorn-node-agents"], "nodeSelector": {"disk": "ssd"}}
    text, found = longhorn(before, {"components": [entry]}, *TOLERATE)
    assert (text.startswith("# Ours.\n"), found) == (True, [])
    assert load(text) == {
        "taint-toleration": "old:;k=v:NoExecute;dedicated=infra:NoSchedule",
        "system-managed-components-node-selector": "a:b;disk:ssd",
    }


def test_an_empty_file_is_filled():
    assert longhorn("", None, *TOLERATE) == ("taint-toleration: dedicated=infra:NoSchedule\n", [])


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("a: b", {"tolerations": [{"key": "a", "effect": "NoExecute", "tolerationSeconds": 5}]}),
        ("taint-toleration: no-colon", {"tolerations": [TOLERATION]}),
        ("a: b", {"nodeSelector": {"pool": "infra"}}),
    ],
)
def test_what_a_joined_string_cannot_carry_is_reported(text, settings):
    assert longhorn(text, settings) == (text, ["setting-unreachable"])


def test_json_stays_json():
    result = fitted(FIXTURES["istio"].bodies[:2], None, *TOLERATE, "--pull-secret", "regcred")
    values = json.loads(find(result, "ConfigMap")["data"]["values"])["global"]
    assert (values["imagePullSecrets"], values["waypoint"]) == (["regcred"], {"tolerations": [TOLERATION]})


def test_a_configmap_of_another_name_is_left_alone():
    assert changed(fitted([config_map({"default-setting.yaml": "a: b"})], None, *TOLERATE)) == {}


def test_a_list_that_wins_is_folded_in():
    pod = "{containers: [], tolerations: [{key: old}]}"
    override = f"{{override: {{statefulSet: {{spec: {{template: {{spec: {pod}}}}}}}}}}}"
    spec = find(fitted([resource("rabbitmq.com", "RabbitmqCluster", override)], None, *TOLERATE), "RabbitmqCluster")[
        "spec"
    ]
    assert spec["tolerations"] == [{"key": "old"}, TOLERATION]
    assert spec["override"]["statefulSet"]["spec"]["template"]["spec"] == {"containers": []}


def test_default_resources_do_not_hide_the_operators_own():
    kibana, backup = resource("kibana.k8s.elastic.co", "Kibana"), resource("k8s.mariadb.com", "Backup")
    result = fitted([kibana, backup], {"defaultResources": {"limits": {"memory": "64Mi"}}})
    assert (changed(result), codes(result)) == ({"Backup resources": {"limits": {"memory": "64Mi"}}}, [])
