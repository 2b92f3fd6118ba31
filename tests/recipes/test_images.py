"""The ways in which recipes set images: options, prefixes, joined fields and files in ConfigMaps."""

import json

import pytest

from opfit.codec.loader import load
from tests.recipes.fixtures import FIXTURES, ISTIO_VALUES, operator, resource
from tests.support.objects import changed, codes, config_map, find, fitted, pod_of, workload

MIRROR = ("--mirror", "m.test")
DIGEST = "sha256:" + "a" * 64
PROMETHEUS = "quay.io/prometheus/prometheus"


def listed(result):
    return {str(pull.mapped.source) for pull in result.images.pulls if pull.has_tag}


def tagless(result):
    return {str(pull.mapped.source) for pull in result.images.pulls if not pull.has_tag}


def container_of(result):
    return pod_of(find(result, "Deployment"))["containers"][0]


def prometheus(spec, fields="", version="v0.80.0"):
    image = f"quay.io/prometheus-operator/prometheus-operator:{version}"
    return [operator(image, fields=fields), resource("monitoring.coreos.com", "Prometheus", spec)]


@pytest.mark.parametrize(
    ("spec", "suffix"),
    [
        ("{version: v2.55.1}", ":v2.55.1"),
        ("{version: 2.55.1}", ":v2.55.1"),
        ("{version: v2.55.1, tag: v2.53.0}", ":v2.53.0"),
        (f"{{tag: v2.53.0, sha: {'a' * 64}}}", f"@{DIGEST}"),
    ],
)
def test_a_version_is_listed_and_never_frozen(spec, suffix):
    result = fitted(prometheus(spec), None, *MIRROR)
    assert find(result, "Prometheus")["spec"] == load(spec)
    assert f"--prometheus-default-base-image=m.test/{PROMETHEUS}" in container_of(result)["args"]
    assert (PROMETHEUS + suffix in listed(result), codes(result)) == (True, [])


def test_without_its_operator_such_an_image_is_reported():
    result = fitted(prometheus("{version: v2.55.1}")[1:], None, *MIRROR)
    assert (changed(result), codes(result), listed(result)) == ({}, ["image-unreachable"], {f"{PROMETHEUS}:v2.55.1"})


def test_a_digest_that_the_profile_asks_for_is_written():
    settings = {"images": {"digests": {f"{PROMETHEUS}:v2.55.1": DIGEST}}}
    result = fitted(prometheus("{version: v2.55.1}"), settings, *MIRROR)
    assert find(result, "Prometheus")["spec"]["image"] == f"m.test/{PROMETHEUS}:v2.55.1@{DIGEST}"


def test_an_override_that_the_option_cannot_follow_is_reported():
    result = fitted(prometheus("{version: v2.55.1}"), None, "--image", f"{PROMETHEUS}:v2.55.1=o.test/p")
    assert (changed(result), codes(result)) == ({}, ["image-unreachable"])


@pytest.mark.parametrize(("version", "tag"), [("v0.80.0", "v3.1.0"), ("v0.87.1", "v3.7.3"), ("v0.93.1", "v3.13.1")])
def test_the_default_follows_the_operators_version(version, tag):
    assert f"{PROMETHEUS}:{tag}" in listed(fitted(prometheus("{}", version=version), None, *MIRROR))


@pytest.mark.parametrize(("given", "pulled"), [(":v0.42.4", ":v0.42.4"), ("", ":v0.40.0")])
def test_a_base_image_keeps_its_tag_which_then_wins(given, pulled):
    arg = f"--thanos-default-base-image=%sacme.test/thanos{given}"
    result = fitted(prometheus("{thanos: {version: v0.40.0}}", f"args: ['{arg % ''}']"), None, *MIRROR)
    assert container_of(result)["args"][0] == arg % "m.test/"
    assert f"acme.test/thanos{pulled}" in listed(result)
    assert ("acme.test/thanos:v0.40.0" in listed(result), tagless(result), codes(result)) == (not given, set(), [])


def test_an_arg_is_not_added_to_a_script():
    body = operator("quay.io/jetstack/cert-manager-controller:v1.21.1", fields="command: [sh, -c, exec controller]")
    result = fitted([body], None, *MIRROR)
    assert ("args" in container_of(result), codes(result)) == (False, ["image-unreachable"])
    assert "quay.io/jetstack/cert-manager-acmesolver:v1.21.1" in listed(result)


def test_an_option_that_is_set_in_its_other_spelling_is_not_added():
    image = "quay.io/jaegertracing/jaeger-operator:1.65.0"
    result = fitted([operator(image, fields="args: [--jaeger-query-image=acme.test/query:2]")], None, *MIRROR)
    assert "RELATED_IMAGE_JAEGER_QUERY" not in [each["name"] for each in container_of(result)["env"]]
    assert {each for each in listed(result) if "query" in each} == {"acme.test/query:2"}


def test_a_default_that_only_a_configuration_sets_is_reported():
    fields = "env: [{name: CONFIG_MAP_NAME, value: config}]"
    given = config_map({"docker_image": "acme.test/spilo:1", "connection_pooler_image": "acme.test/pooler:1"})
    result = fitted([operator("ghcr.io/zalando/postgres-operator:v2.0.1", fields=fields), given], None, *MIRROR)
    assert [(each.code, "logical-backup" in each.message) for each in result.findings] == [("image-unreachable", True)]


def victoria(spec, fields=""):
    agent = resource("operator.victoriametrics.com", "VMAgent", spec)
    return [operator("victoriametrics/operator:v0.74.1", fields=fields), agent]


def test_a_tag_from_the_operators_env():
    result = fitted(victoria("{}", "env: [{name: VM_METRICS_VERSION, value: v1.100.0}]"), None, *MIRROR)
    assert {"victoriametrics/vmagent:v1.100.0", "victoriametrics/vmselect:v1.100.0-cluster"} <= listed(result)
    assert "victoriametrics/vmagent:v1.148.0" not in listed(result)


def test_a_tag_that_another_field_changes_is_unknown():
    assert tagless(fitted(victoria("{license: {key: k}}"), None, *MIRROR)) == {"victoriametrics/vmagent"}


def test_a_repository_field_takes_no_tag():
    result = fitted(victoria("{image: {repository: acme/agent}}"), None, *MIRROR)
    assert find(result, "VMAgent")["spec"] == {"image": {"repository": "m.test/docker.io/acme/agent"}}
    assert "acme/agent:v1.148.0" in listed(result)
    alone = fitted(
        victoria("{componentVersion: v1.9.0}")[1:], None, *MIRROR, "--operator-version", "victoriametrics=0.74.1"
    )
    assert find(alone, "VMAgent")["spec"]["image"] == {"repository": "m.test/docker.io/victoriametrics/vmagent"}


def elastic(configuration):
    fields = "volumeMounts: [{name: conf, mountPath: /conf}]"
    pod = "volumes: [{name: conf, configMap: {name: config}}]"
    return [
        operator("docker.elastic.co/eck/eck-operator:3.5.0", fields=fields, pod=pod),
        config_map({"eck.yaml": configuration}),
        resource("kibana.k8s.elastic.co", "Kibana", "{version: 9.4.3}"),
    ]


def test_a_prefix_moves_where_it_is_written_and_is_added_where_it_is_not():
    result = fitted(elastic("a: b\ncontainer-registry: acme.test/e\n"), None, *MIRROR)
    assert find(result, "ConfigMap")["data"]["eck.yaml"] == "a: b\ncontainer-registry: m.test/acme.test/e\n"
    assert ("acme.test/e/kibana/kibana:9.4.3" in listed(result), "env" in container_of(result)) == (True, False)
    result = fitted(elastic("a: b\nubi-only: false\n"), None, *MIRROR)
    assert container_of(result)["env"] == [{"name": "CONTAINER_REGISTRY", "value": "m.test/docker.elastic.co"}]
    assert (find(result, "Kibana")["spec"], codes(result)) == ({"version": "9.4.3"}, [])


def test_names_that_another_option_changes_are_reported_and_not_listed():
    result = fitted(elastic("a: b\nubi-only: true\n"), None, *MIRROR)
    assert (codes(result), [each for each in listed(result) if "kibana" in each]) == (["image-tag-unknown"], [])


def test_a_flattened_mirror_cannot_be_a_prefix():
    result = fitted(elastic("a: b\n"), {"images": {"mirrors": [{"to": "m.test/flat", "flatten": True}]}})
    assert (find(result, "Kibana")["spec"], codes(result)) == ({"version": "9.4.3"}, ["image-unreachable"])


def test_one_resources_prefix_serves_the_other_kinds():
    tigera, installation, whisker = FIXTURES["calico"].bodies
    assert find(fitted([whisker, installation, tigera], None, *MIRROR), "Installation")["spec"] == {
        "registry": "m.test/quay.io/"
    }
    assert codes(fitted([tigera, whisker], None, *MIRROR)) == ["image-unreachable"] * 2


def test_an_unread_version_moves_the_prefix_and_lists_no_tag():
    result = fitted([operator("quay.io/tigera/operator:v1.42.0"), FIXTURES["calico"].bodies[1]], None, *MIRROR)
    assert (listed(result), "quay.io/calico/node" in tagless(result)) == ({"quay.io/tigera/operator:v1.42.0"}, True)


def test_joined_fields_list_only_what_is_pulled():
    result = fitted(FIXTURES["nvidia-gpu"].bodies[1:], None, *MIRROR)
    assert listed(result) == {"nvcr.io/nvidia/gpu-operator:v26.7.0", "nvcr.io/nvidia/k8s/container-toolkit:v1.20.0"}
    assert tagless(result) == {"nvcr.io/nvidia/driver"}
    assert set(changed(result)) == {f"ClusterPolicy {part}.repository" for part in ("validator", "driver", "toolkit")}


def test_a_digest_takes_no_suffix():
    driver = resource(
        "nvidia.com", "NVIDIADriver", f"{{repository: nvcr.io/nvidia, image: driver, version: '{DIGEST}'}}"
    )
    result = fitted([driver], None, *MIRROR)
    assert (listed(result), set(changed(result))) == ({f"nvcr.io/nvidia/driver@{DIGEST}"}, {"NVIDIADriver repository"})


@pytest.mark.parametrize(
    ("old", "new", "pulled"),
    [
        ("", "", "docker.io/istio/proxyv2:1.30.3"),
        ('"variant": ""', '"variant": "distroless"', "docker.io/istio/proxyv2:1.30.3-distroless"),
        ('"proxy": {"image": "proxyv2"}', '"proxy": {"image": "acme.test/proxy:2"}', "acme.test/proxy:2"),
    ],
)
def test_joined_fields_in_a_configmaps_json(old, new, pulled):
    text = ISTIO_VALUES.replace(old, new)
    result = fitted([config_map({"values": text}, "istio-sidecar-injector")], None, *MIRROR)
    start = pulled.partition("/")[0]
    assert listed(result) == {pulled}
    assert find(result, "ConfigMap")["data"]["values"] == text.replace(f'"{start}', f'"m.test/{start}')


def test_a_value_that_a_file_does_not_spell_out_is_reported():
    text = "base: &hub istio\nglobal: {hub: *hub, tag: 1.30.3, proxy: {image: proxyv2}}\n"
    result = fitted([config_map({"values": text}, "istio-sidecar-injector")], None, *MIRROR)
    assert (changed(result), listed(result)) == ({}, {"istio/proxyv2:1.30.3"})
    assert "image-unreachable" in codes(result)


def test_a_default_is_added_to_a_configmaps_file_with_what_it_needs():
    result = fitted(FIXTURES["envoy-gateway"].bodies, None, *MIRROR)
    text = find(result, "ConfigMap")["data"]["envoy-gateway.yaml"]
    deployment = {"container": {"image": "m.test/docker.io/envoyproxy/envoy:distroless-v1.39.0"}}
    provider = {"type": "Kubernetes", "kubernetes": {"envoyDeployment": deployment}}
    assert text.startswith("# Ours.\n")
    assert load(text)["envoyProxy"] == find(result, "EnvoyProxy")["spec"] == {"provider": provider}


@pytest.mark.parametrize("text", ["a: [", "- a list", json.dumps("text")])
def test_a_file_that_cannot_be_read_stays_and_is_reported(text):
    bodies = [FIXTURES["envoy-gateway"].bodies[0], config_map({"envoy-gateway.yaml": text})]
    result = fitted(bodies, None, *MIRROR, "--toleration", "a:NoSchedule")
    assert find(result, "ConfigMap")["data"] == {"envoy-gateway.yaml": text}
    assert set(codes(result)) == {"image-unreachable", "setting-unreachable"}


@pytest.mark.parametrize(
    ("given", "image", "turns_gzip_off"),
    [
        ("{}", "docker.io/grafana/grafana:13.0.1", True),
        ("{version: 12.1.0}", "docker.io/grafana/grafana:12.1.0", False),
        ("{version: 'acme.test/grafana:13.1.0'}", "acme.test/grafana:13.1.0", False),
    ],
)
def test_a_field_that_takes_a_tag_or_an_image(given, image, turns_gzip_off):
    bodies = [FIXTURES["grafana"].bodies[0], resource("grafana.integreatly.org", "Grafana", given)]
    spec = find(fitted(bodies, None, *MIRROR), "Grafana")["spec"]
    assert (spec["version"], "config" in spec) == (f"m.test/{image}", turns_gzip_off)


def test_a_lock_says_that_images_under_a_resources_registry_take_no_digest():
    digests = dict.fromkeys(listed(fitted(FIXTURES["calico"].bodies, None, *MIRROR)), DIGEST)
    result = fitted(FIXTURES["calico"].bodies, {"images": {"digests": digests}}, *MIRROR)
    assert codes(result) == ["image-unpinned"] * (len(digests) - 1)
    assert "quay.io/calico/node:v3.32.1 together itself" in result.findings[0].message


@pytest.mark.parametrize("suffix", [":v9", f"@{DIGEST}"])
def test_a_version_that_cannot_reach_an_image_under_a_registry_is_reported(suffix):
    result = fitted(FIXTURES["calico"].bodies, None, "--image", f"quay.io/calico/node=quay.io/calico/node{suffix}")
    assert codes(result) == ["image-unreachable"]


def annotated(key, value):
    body = workload(name="meshed")
    body["spec"]["template"]["metadata"]["annotations"] = {key: value}
    return body


@pytest.mark.parametrize(
    "asking",
    [
        annotated("sidecar.istio.io/proxyImageType", "distroless"),
        annotated("proxy.istio.io/config", "image:\n  imageType: distroless\n"),
        resource("networking.istio.io", "ProxyConfig", "{image: {imageType: distroless}}"),
        config_map({"mesh": "defaultConfig: {image: {imageType: distroless}}"}, "istio"),
    ],
)
def test_a_variant_that_another_object_asks_for_is_reported_unless_it_is_listed(asking):
    istiod, injector, *_ = FIXTURES["istio"].bodies
    result = fitted([istiod, injector, asking], None, *MIRROR)
    assert codes(result) == ["image-unreachable"]
    assert "the variant distroless" in result.findings[0].message
    values = ISTIO_VALUES.replace('"variant": ""', '"variant": "distroless"')
    assert (
        codes(fitted([istiod, config_map({"values": values}, "istio-sidecar-injector"), asking], None, *MIRROR)) == []
    )


@pytest.mark.parametrize(
    ("key", "value", "found"),
    [
        ("sidecar.istio.io/proxyImage", "docker.io/istio/proxyv2:1.29.0", ["image-doubtful"]),
        ("proxy.istio.io/config", "concurrency: 2", []),
        ("proxy.istio.io/config", "{not yaml", []),
    ],
)
def test_other_annotations_of_a_meshed_pod(key, value, found):
    assert codes(fitted([*FIXTURES["istio"].bodies, annotated(key, value)], None, *MIRROR)) == found


@pytest.mark.parametrize(("variant", "found"), [("", []), ("distroless", ["image-unreachable"])])
def test_asking_for_no_variant_needs_the_plain_tag(variant, found):
    values = ISTIO_VALUES.replace('"variant": ""', f'"variant": "{variant}"')
    asking = annotated("sidecar.istio.io/proxyImageType", "default")
    bodies = [FIXTURES["istio"].bodies[0], config_map({"values": values}, "istio-sidecar-injector"), asking]
    assert codes(fitted(bodies, None, *MIRROR)) == found
