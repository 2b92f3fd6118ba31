"""Custom resources that no recipe knows, and Subscriptions."""

import pytest

from opfit.fitting.context import Context
from tests.support.objects import (
    TOLERATE,
    TOLERATION,
    changed,
    codes,
    crd,
    custom,
    data,
    fitted,
    required,
    resources,
    thing,
    workload,
)

TOLERATIONS = "{type: array, items: {type: object, properties: {key: {}, operator: {}, effect: {}, value: {}}}}"
TERMS = "{type: object, properties: {requiredDuringSchedulingIgnoredDuringExecution: {properties: {nodeSelectorTerms: {}}}}}"
AFFINITY = f"{{type: object, properties: {{nodeAffinity: {TERMS}, podAffinity: {{}}, podAntiAffinity: {{}}}}}}"
SECTION = f"{{type: object, properties: {{tolerations: {TOLERATIONS}, affinity: {AFFINITY}}}}}"
SCHEMA = crd(f"""properties:
  pullSecrets: {{type: array, items: {{type: string}}}}
  cacheTolerations: {TOLERATIONS}
  cacheNodeSelector: {{type: object, additionalProperties: {{type: string}}}}
  server: {SECTION}
  backup: {SECTION}
  pools: {{type: array, items: {{type: object, properties: {{name: {{}}, template: {SECTION}}}}}}}
""")
ONE = custom("{server: {}, pools: [{name: hot, template: {}}]}")


def test_fields_are_found_by_shape_and_no_section_is_created():
    result = fitted([SCHEMA, ONE], None, *TOLERATE, "--node-selector", "a=b", "--pull-secret", "s")
    placed = {"tolerations": [TOLERATION], "affinity": required({"a": ["b"]})}
    assert result.resources[1].body["spec"] == {
        "server": placed,
        "pools": [{"name": "hot", "template": placed}],
        "cacheTolerations": [TOLERATION],
        "cacheNodeSelector": {"a": "b"},
        "pullSecrets": ["s"],
    }
    assert [(each.code, each.path) for each in result.findings] == [("setting-unreachable", "spec.backup")]
    assert [each.name for each in result.components] == ["one-cache", "one-server", "one-backup", "one-pools-hot"]


def test_a_part_is_set_by_its_name():
    result = fitted([SCHEMA, ONE], {"components": [{"names": ["one-server"], "tolerations": [TOLERATION]}]})
    assert changed(result) == {"Thing server.tolerations": [TOLERATION]}


def test_a_resource_that_shows_pods_and_lacks_its_crd_is_reported():
    assert codes(fitted([custom("{replicas: 3}"), custom("{dnsNames: [a]}", "two")], None, *TOLERATE)) == [
        "setting-unreachable"
    ]


@pytest.mark.parametrize(
    ("body", "is_reported"),
    [
        (custom("{image: 'a.io/b:1'}"), True),
        (custom("{stages: [{run: {script: {image: 'a.io/b:1'}}}]}"), True),
        (custom("{image: a.io/b}", kind="ImageWatch"), False),
        (custom("{bootDisk: {image: debian-12}}"), False),
        (custom("{match: {image: 'a.io/*'}}"), False),
    ],
)
def test_a_resource_that_runs_an_image_and_has_no_placement_is_reported(body, is_reported):
    assert codes(fitted([body], None, *TOLERATE)) == (["setting-unreachable"] if is_reported else [])


@pytest.mark.parametrize(
    ("switch", "seccomp", "is_filled"),
    [
        ("boolean", "properties: {type: {type: string}}", True),
        ("boolean", "x-kubernetes-preserve-unknown-fields: true", True),
        ("string", "properties: {type: {type: string}}", False),
        ("boolean", "description: closed", False),
    ],
)
def test_a_security_context_is_filled_only_if_its_schema_takes_the_values(switch, seccomp, is_filled):
    fields = f"fsGroup: {{}}, runAsNonRoot: {{type: {switch}}}, seccompProfile: {{type: object, {seccomp}}}"
    schema = crd(f"properties: {{tolerations: {TOLERATIONS}, securityContext: {{properties: {{{fields}}}}}}}")
    result = fitted([schema, custom("{}")], None, "--pod-security", "restricted")
    assert bool(changed(result)) == is_filled


SUBSCRIPTION = thing("operators.coreos.com/v1alpha1", "Subscription", "demo", "spec: {name: demo}")
DEPLOYMENTS = [
    {"name": "manager", "spec": workload("{resources: {limits: {cpu: 1}}}", "nodeSelector: {os: linux}")["spec"]}
]
CSV = thing(
    "operators.coreos.com/v1alpha1",
    "ClusterServiceVersion",
    "demo.v1",
    {"spec": {"install": {"spec": {"deployments": DEPLOYMENTS}}}},
)
FLAGS = (*TOLERATE, "--node-selector", "a=b", "--resources", "limits.memory=1Gi", "--env", "A=b")


def test_a_subscription_repeats_what_olm_would_replace():
    result = fitted([SUBSCRIPTION], None, *FLAGS, context=Context(resources([CSV])))
    expected = data(
        "{nodeSelector: {os: linux, a: b}, resources: {limits: {cpu: 1, memory: 1Gi}}, env: [{name: A, value: b}]}"
    )
    assert (result.resources[0].body["spec"]["config"], codes(result)) == (expected | {"tolerations": [TOLERATION]}, [])


def test_a_subscription_without_its_csv_warns_of_what_olm_replaces():
    assert codes(fitted([SUBSCRIPTION], None, *FLAGS)) == ["olm-replaces", "olm-replaces"]


def test_what_a_subscription_cannot_carry_is_an_error_only_as_a_flag():
    for flag, spec in {
        ("--pull-secret", "s"): "imagePullSecrets: [{name: s}]",
        ("--mirror", "m.test"): "images: {mirrors: [{to: m.test}]}",
        ("--image", "a=b"): "images: {overrides: [{from: a, to: b}]}",
        ("--port", "metrics=1"): "ports: [{from: metrics, to: 1}]",
    }.items():
        found = [*fitted([SUBSCRIPTION], None, *flag).findings, *fitted([SUBSCRIPTION], spec).findings]
        assert [(each.severity, each.code) for each in found] == [
            ("error", "olm-cannot-carry"),
            ("warning", "olm-cannot-carry"),
        ]
        assert "opfit export olm" in found[0].fix
