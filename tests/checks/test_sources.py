"""Findings that depend on how objects are written down: OLM bundles, repeated keys and namesakes."""

import json

import pytest

import opfit
from tests.checks.support import checked, verdicts
from tests.support.cli import opfit_json
from tests.support.cluster import node_object
from tests.support.objects import as_yaml, config_map, crd, data, service, thing, workload, write


def csv(deployment=None, api_version="operators.coreos.com/v1alpha1", namespace="PLACEHOLDER"):
    deployments = [{"name": "app", "spec": (deployment or workload())["spec"]}]
    spec = {"install": {"strategy": "deployment", "spec": {"deployments": deployments}}}
    return thing(api_version, "ClusterServiceVersion", "app.v1.0.0", {"spec": spec}, namespace)


def bundle(directory, *bodies):
    write(directory / "metadata" / "annotations.yaml", {"annotations": {}})
    for index, body in enumerate(bodies):
        write(directory / "manifests" / f"{index}.yaml", body)
    return directory


def found(*sources):
    return verdicts(opfit.check(opfit.load(*sources)).findings)


@pytest.mark.parametrize("api_version", ["operators.coreos.com/v1alpha1", "v1alpha1", "binding.example.com/v1"])
@pytest.mark.parametrize("namespace", ["PLACEHOLDER", "placeholder", "$(NS)"])
def test_a_sound_bundle_has_no_finding(api_version, namespace, tmp_path):
    assert found(bundle(tmp_path, csv(None, api_version, namespace), config_map("{}", namespace=namespace))) == []


@pytest.mark.parametrize(
    ("deployment", "expected"),
    [
        (workload(replicas="1"), ["error schema-type"]),
        (workload("{ports: [{containerPort: 70000}]}"), ["error port-range"]),
        (workload("{image: ''}"), ["error schema-required"]),
        ({"spec": workload()["spec"] | data("selector: {matchLabels: {a: b}}")}, ["error value-invalid"]),
        (workload("{imagePullPolcy: Always}"), ["warning schema-unknown-field"]),
        (workload("{ports: [{containerPort: 80}, {containerPort: 80}]}"), ["warning port-duplicate"]),
    ],
)
def test_the_deployments_of_a_csv_are_checked_as_olm_creates_them(deployment, expected):
    assert verdicts(checked([csv(deployment)])) == expected


@pytest.mark.parametrize(
    ("body", "in_bundle", "applied"),
    [
        (
            service("[{port: 80}]", "{typo: 1}", app="x"),
            ["warning schema-unknown-field"],
            ["error schema-unknown-field"],
        ),
        (config_map("{}", namespace="PLACEHOLDER"), [], ["error value-invalid"]),
        (thing("rbac.authorization.k8s.io/v1beta1", "Role", "r"), ["warning api-removed"], ["error api-removed"]),
        (thing("policy/v1beta1", "PodDisruptionBudget", "r"), ["error api-removed"], ["error api-removed"]),
        (
            thing("test.example.com/v1", "Secret", "s", "spec: {}"),
            ["warning olm-cannot-carry"],
            ["error schema-required"],
        ),
    ],
)
def test_only_a_bundles_own_objects_are_judged_as_olm_takes_them(body, in_bundle, applied, tmp_path):
    own = [csv(), crd("{required: [a], properties: {a: {type: string}}}", "Secret")]
    assert found(bundle(tmp_path / "one", *own, body)) == in_bundle
    assert found(bundle(tmp_path / "two", *own), write(tmp_path / "beside.yaml", body)) == applied


def test_a_csvs_placeholder_is_not_looked_for_in_the_cluster():
    assert checked([csv(namespace="placeholder")], namespaces={}) == []
    assert verdicts(checked([csv()], serves={("operators.coreos.com/v1alpha1", "ClusterServiceVersion"): False})) == [
        "error kind-missing"
    ]


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_malformed_workload_does_not_hide_its_namesakes_errors(kind):
    bodies = [workload(kind=kind, namespace="one", replicas="1"), workload(pod="nodeSelector: {a: b}", kind=kind)]
    findings = checked(bodies, nodes=[node_object("a")])
    assert [(each.code, each.ref.namespace) for each in findings] == [("schema-type", "one"), ("unschedulable", "ns")]


RULES = """
apiVersion: opfit.dev/v1alpha1
kind: Recipe
metadata: {name: w}
spec:
  versions: ["1"]
  portRules:
    - group: x.example.com
      kind: W
      ports: {p: {path: "spec.listeners[*].port", title: port}}
      checks: [{ports: [p], tests: [{must: beUnique}]}]
"""


@pytest.mark.parametrize("text", [RULES, json.dumps(data(RULES))], ids=["yaml", "json"])
def test_a_recipe_may_have_port_rules_alone(text, tmp_path):
    (tmp_path / "recipe.yaml").write_text(text)
    source = write(
        tmp_path / "in.yaml", thing("x.example.com/v1", "W", "w", "spec: {listeners: [{port: 1}, {port: 1}]}")
    )
    findings = opfit_json("check", source, "--recipe", tmp_path / "recipe.yaml", status=1)["findings"]
    assert [each["code"] for each in findings if each["severity"] == "error"] == ["port-duplicate"]


MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (MAP + "data:\n  a: x\n  b: w\n  'a': z\n", [("data.a", 7)]),
        (MAP + "data: {}\ndata: {}\n", [("data", 5)]),
        ('{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c", "name": "d"}}', [("metadata.name", 1)]),
        (
            "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Namespace, metadata: {name: a}}\n"
            "- {apiVersion: v1, kind: Namespace, metadata: {name: a, name: b}}\n",
            [("metadata.name", 5)],
        ),
        (
            as_yaml(crd("{}")).replace("served: true", "served: false\n    served: true"),
            [("spec.versions[0].served", 14)],
        ),
        (MAP + "data: &d {a: x}\nbinaryData: {<<: *d, a: eA==}\n", []),
    ],
)
def test_a_repeated_key_is_a_warning(text, expected, tmp_path):
    (tmp_path / "a.yaml").write_text(text)
    findings = opfit.check(opfit.load(tmp_path / "a.yaml")).findings
    assert [(each.path, each.line) for each in findings] == expected
    assert set(verdicts(findings)) <= {"warning key-duplicate"}


def test_a_repeated_env_var_is_a_warning():
    assert verdicts(checked([workload("{env: [{name: A, value: a}, {name: A, value: b}]}")])) == [
        "warning env-duplicate"
    ]
