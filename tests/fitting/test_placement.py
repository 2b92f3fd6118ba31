import pytest

from opfit.fitting.pod_alone import missing_settings
from tests.support.objects import (
    TOLERATE,
    TOLERATION,
    as_yaml,
    changed,
    codes,
    config_map,
    data,
    fitted,
    pod_of,
    profile,
    required,
    thing,
    workload,
)


def pod_after(pod, spec, *flags, **options):
    return pod_of(fitted([workload(pod=pod, **options)], spec, *flags).resources[0].body)


def test_lists_are_united_with_upstreams_first_and_selectors_merge_by_key():
    pod = "{tolerations: [{operator: Exists}], imagePullSecrets: [{name: a}], nodeSelector: {os: linux, pool: x}}"
    after = pod_after(pod, None, *TOLERATE, "--pull-secret", "b", "--pull-secret", "a", "--node-selector", "pool=y")
    assert after["tolerations"] == [{"operator": "Exists"}, TOLERATION]
    assert after["imagePullSecrets"] == [{"name": "a"}, {"name": "b"}]
    assert after["nodeSelector"] == {"os": "linux", "pool": "y"}


def test_a_first_pull_secret_carries_over_the_accounts():
    bodies = [
        workload(pod="serviceAccountName: sa"),
        thing("v1", "ServiceAccount", "sa", "imagePullSecrets: [{name: a}]"),
    ]
    assert changed(fitted(bodies, None, "--pull-secret", "b")) == {
        "Deployment imagePullSecrets": [{"name": "a"}, {"name": "b"}]
    }


def test_required_affinity_is_a_cross_product_that_spares_terms_which_imply_it():
    upstream, wanted = required({"os": ["linux"]}, {"zone": ["a"]}), required({"zone": ["a", "b"]}, {"gpu": ["y"]})
    expected = required({"os": ["linux"], "zone": ["a", "b"]}, {"os": ["linux"], "gpu": ["y"]}, {"zone": ["a"]})
    assert pod_after({"affinity": upstream}, {"affinity": wanted})["affinity"] == expected


def test_spread_constraints_merge_by_key_and_strictness():
    one = "{topologyKey: zone, whenUnsatisfiable: DoNotSchedule, maxSkew: %d}"
    after = pod_after(f"topologySpreadConstraints: [{one % 1}]", f"topologySpreadConstraints: [{one % 2}]")
    assert after["topologySpreadConstraints"] == [data(one % 2)]


def test_replace_makes_the_field_exactly_the_profiles():
    after = pod_after(
        "{tolerations: [{operator: Exists}], nodeSelector: {a: b}}", "replace: [tolerations, nodeSelector]", *TOLERATE
    )
    assert (after["tolerations"], "nodeSelector" in after) == ([TOLERATION], False)


def test_only_an_entry_narrows_a_daemon_set():
    top = "{nodeSelector: {pool: x}, replace: [nodeSelector]}"
    assert pod_after("nodeSelector: {os: linux}", top, kind="DaemonSet")["nodeSelector"] == {"os": "linux"}
    entry = "components: [{names: [ns/app], nodeSelector: {pool: x}}]"
    assert pod_after("nodeSelector: {os: linux}", entry, kind="DaemonSet")["nodeSelector"] == {
        "os": "linux",
        "pool": "x",
    }


def test_affinity_a_for_these_and_b_for_the_rest():
    a, b = required({"pool": ["a"]}), required({"pool": ["b"]})
    spec = {"affinity": b, "components": [{"names": ["api-*"], "affinity": a}, {"names": ["free"], "affinity": None}]}
    result = fitted([workload(name=name) for name in ("api-1", "db", "free")], spec)
    assert [pod_of(each.body).get("affinity") for each in result.resources] == [a, b, None]


def test_env_and_resources_go_to_the_container_that_is_no_proxy():
    body = workload("{name: kube-rbac-proxy}", "containers: [{name: m, image: m, resources: {limits: {cpu: 1}}}]")
    assert changed(fitted([body], None, "--env", "A=b=c", "--resources", "limits.memory=1Gi")) == {
        "Deployment containers[1].env": [{"name": "A", "value": "b=c"}],
        "Deployment containers[1].resources.limits.memory": "1Gi",
    }


@pytest.mark.parametrize(
    ("api_version", "kind", "wrap"),
    [
        ("batch/v1", "CronJob", lambda template: {"jobTemplate": {"spec": {"template": template}}}),
        ("apps.openshift.io/v1", "DeploymentConfig", lambda template: {"template": template}),
        ("v1", "Pod", lambda template: template["spec"]),
    ],
)
def test_every_kind_of_workload_is_a_component(api_version, kind, wrap):
    body = thing(api_version, kind, "x", {"spec": wrap(workload()["spec"]["template"])})
    assert list(changed(fitted([body], None, *TOLERATE)).values()) == [[TOLERATION]]


def test_what_matches_nothing_is_reported():
    assert codes(fitted([workload()], "components: [{names: [x], replicas: 2}]")) == ["component-unmatched"]
    assert codes(fitted([workload()], "components: [{names: [x], replicas: 2, optional: true}]")) == []
    assert codes(fitted([workload(kind="DaemonSet")], "components: [{names: [app], replicas: 2}]")) == [
        "setting-unreachable"
    ]
    assert fitted([workload()], None, "--env", "x:A=b").findings[0].severity == "error"


@pytest.mark.parametrize(
    ("body", "flags"),
    [
        (workload(pod={"tolerations": "${OWN}"}), TOLERATE),
        (workload(pod={"nodeSelector": "${OWN}"}), ("--node-selector", "a=b")),
        (workload(pod={"imagePullSecrets": {"name": "own"}}), ("--pull-secret", "s")),
        (workload({"resources": {"limits": "${OWN}"}}), ("--resources", "limits.cpu=1")),
        (config_map("{a: b}") | {"metadata": {"name": "a", "labels": "${OWN}"}}, ("--label", "a=b")),
        (config_map({"pod.yaml": as_yaml(workload(pod={"tolerations": "${OWN}"}))}), TOLERATE),
    ],
)
def test_a_variable_or_any_other_value_of_another_shape_is_reported_and_stays(body, flags):
    result = fitted([body], None, *flags)
    assert (changed(result), codes(result)) == ({}, ["setting-unreachable"])


def test_replace_also_replaces_a_variable():
    result = fitted([workload(pod={"tolerations": "${OWN}"})], {"replace": ["tolerations"]}, *TOLERATE)
    assert (changed(result), codes(result)) == ({"Deployment tolerations": [TOLERATION]}, [])


@pytest.mark.parametrize(
    ("own", "more", "is_lacking"),
    [
        ("{operator: Exists}", {}, False),
        ("{key: dedicated, operator: Exists}", {}, False),
        ("{operator: Exists}", {"replace": ["tolerations"]}, True),
        ("{operator: Exists, effect: NoExecute}", {}, True),
        ("{key: dedicated, value: other}", {}, True),
        ("{key: dedicated, value: infra}", {"tolerations": [{"key": "dedicated", "operator": "Exists"}]}, True),
        ("{operator: Exists, tolerationSeconds: 5}", {}, True),
    ],
)
def test_a_pod_lacks_no_toleration_that_one_of_its_own_covers(own, more, is_lacking):
    settings = profile({"tolerations": [TOLERATION]} | more).settings_of(())
    assert bool(missing_settings(workload(pod=f"tolerations: [{own}]", kind="Pod"), settings)) is is_lacking
