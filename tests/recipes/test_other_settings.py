"""Settings of shipped operators that change which images they pull, or which pods they make."""

import json
from fnmatch import fnmatch

import pytest

from opfit.codec.loader import load
from tests.recipes.fixtures import FIXTURES, ISTIO_VALUES, operator, resource
from tests.recipes.test_images import DIGEST, MIRROR, container_of, listed, tagless, victoria
from tests.support.objects import TOLERATE, TOLERATION, changed, codes, config_map, find, fitted, thing


def istio(enabled, **settings):
    values = json.loads(ISTIO_VALUES)
    values["global"] |= settings
    values["pilot"] = {"env": {"PILOT_ENABLE_AGENTGATEWAY": enabled}}
    return [FIXTURES["istio"].bodies[0], config_map({"values": json.dumps(values, indent=2)}, "istio-sidecar-injector")]


@pytest.mark.parametrize(
    ("enabled", "settings", "pulled"),
    [
        (True, {}, "docker.io/istio/agentgateway:1.30.3"),
        ("true", {"hub": "acme.test/mesh", "tag": "1.30.1"}, "acme.test/mesh/agentgateway:1.30.1"),
        ("true", {"variant": "distroless"}, "docker.io/istio/agentgateway:1.30.3-distroless"),
        ("true", {"agentgateway": {"image": "acme.test/agentgateway:2"}}, "acme.test/agentgateway:2"),
    ],
)
def test_istios_agentgateway_has_an_image_of_its_own(enabled, settings, pulled):
    result = fitted(istio(enabled, **settings), None, *MIRROR)
    values = json.loads(find(result, "ConfigMap")["data"]["values"])["global"]
    assert ({each for each in listed(result) if "agentgateway" in each}, codes(result)) == ({pulled}, [])
    assert values["agentgateway"] == {"image": f"m.test/{pulled}"}
    assert values["hub"].startswith("m.test/")


def test_istios_agentgateway_is_not_listed_while_it_is_off():
    result = fitted(istio("false"), None, *MIRROR)
    assert listed(result) == {"docker.io/istio/pilot:1.30.3", "docker.io/istio/proxyv2:1.30.3"}


@pytest.mark.parametrize(
    ("controller", "found"), [("istio.io/gateway-controller", ["setting-unreachable"]), ("acme.test/controller", [])]
)
def test_a_gateway_class_of_istios_under_another_name_is_reported(controller, found):
    given = resource("gateway.networking.k8s.io", "GatewayClass", f"{{controllerName: {controller}}}")
    assert codes(fitted([*istio("false"), given], None, *TOLERATE)) == found


def test_the_names_in_calicos_image_set_stay_and_its_digests_are_listed():
    spec = {"images": [{"image": "calico/node", "digest": DIGEST}]}
    bodies = [*FIXTURES["calico"].bodies, resource("operator.tigera.io", "ImageSet", json.dumps(spec))]
    result = fitted(bodies, None, *MIRROR)
    assert (find(result, "ImageSet")["spec"], codes(result)) == (spec, [])
    assert {each for each in listed(result) if DIGEST in each} == {f"quay.io/calico/node@{DIGEST}"}


@pytest.mark.parametrize(
    ("tag", "fields", "pulled"),
    [("v0.74.1-ubi", "", "v0.74.1"), ("v0.74.1", "env: [{name: VM_OPERATOR_VERSION, value: v0.73.0}]", "v0.73.0")],
)
def test_the_tag_of_victoriametrics_reloader(tag, fields, pulled):
    result = fitted([operator(f"victoriametrics/operator:{tag}", fields=fields)], None, *MIRROR)
    reloaders = {each for each in listed(result) if "reloader" in each}
    assert reloaders == {f"victoriametrics/operator:config-reloader-{pulled}"}


@pytest.mark.parametrize(
    ("kind", "spec", "unknown"),
    [
        ("VMDistributed", "{zones: [{name: a}]}", ""),
        ("VMDistributed", "{zoneCommon: {vmcluster: {spec: {clusterVersion: v1.9.0}}}}", "vmstorage vmselect vminsert"),
        ("VMDistributed", "{zones: [{name: a}, {name: b, vmagent: {spec: {image: {tag: v1.9.0}}}}]}", "vmagent"),
        ("VLDistributed", "{zones: [{vlcluster: {spec: {vlselect: {image: {tag: v1.9.0}}}}}]}", "victoria-logs"),
    ],
)
def test_a_tag_that_a_zone_chooses_is_unknown(kind, spec, unknown):
    bodies = [operator("victoriametrics/operator:v0.74.1"), resource("operator.victoriametrics.com", kind, spec)]
    assert tagless(fitted(bodies, None, *MIRROR)) == {f"victoriametrics/{name}" for name in unknown.split()}


@pytest.mark.parametrize(
    ("spec", "pulled"),
    [
        ("{}", "quay.io/victoriametrics/vmagent:v1.148.0"),
        ("{image: {tag: v1.9.0}}", "quay.io/victoriametrics/vmagent:v1.9.0"),
        ("{image: {repository: acme/agent, tag: v2}}", "quay.io/acme/agent:v2"),
        ("{image: {repository: acme.test/team/agent}}", "acme.test/team/agent:v1.148.0"),
    ],
)
def test_an_operators_registry_goes_before_short_names(spec, pulled):
    bodies = victoria(spec, "env: [{name: VM_CONTAINERREGISTRY, value: quay.io}]")
    result = fitted(bodies, None, *MIRROR)
    assert (pulled in listed(result), codes(result)) == (True, [])
    assert {each for each in listed(result) if each.count("/") < 2} == {"victoriametrics/operator:v0.74.1"}
    assert listed(fitted(result.resources)) == {str(pull.mapped.target) for pull in result.images.pulls}
    assert changed(fitted(bodies, None, "--mirror", "ghcr.io=m.test")) == {}


@pytest.mark.parametrize(
    ("suffix", "spec", "written"),
    [
        (f"@{DIGEST}", "{}", None),
        (f"@{DIGEST}", "{version: 12.1.0}", "m.test/docker.io/grafana/grafana:12.1.0"),
        (":11.0.0", "{}", "m.test/docker.io/grafana/grafana:13.0.1"),
    ],
)
def test_a_digest_that_grafanas_operator_pins_is_not_outranked(suffix, spec, written):
    fields = f"env: [{{name: RELATED_IMAGE_GRAFANA, value: 'acme.test/grafana{suffix}'}}]"
    pinning = operator("ghcr.io/grafana/grafana-operator:v5.24.0", fields=fields)
    result = fitted([pinning, resource("grafana.integreatly.org", "Grafana", spec)], None, *MIRROR)
    assert (find(result, "Grafana")["spec"].get("version"), codes(result)) == (written, [])
    assert f"acme.test/grafana{suffix}" in listed(result)


def test_a_word_for_the_default_registry_is_no_registry():
    installation = resource("operator.tigera.io", "Installation", "{registry: UseDefault}")
    result = fitted([FIXTURES["calico"].bodies[0], installation], None, *MIRROR)
    assert (find(result, "Installation")["spec"], codes(result)) == ({"registry": "m.test/quay.io/"}, [])
    assert "quay.io/calico/node:v3.32.1" in listed(result)


def test_the_collectors_of_a_cluster_observability_follow_the_operators_arg():
    image = "ghcr.io/open-telemetry/opentelemetry-collector-releases/opentelemetry-collector-k8s:0.158.0"
    bodies = [FIXTURES["opentelemetry"].bodies[0], resource("opentelemetry.io", "ClusterObservability")]
    result = fitted(bodies, None, *MIRROR)
    assert (image in listed(result), codes(result)) == (True, [])
    assert f"--clusterobservability-collector-image=m.test/{image}" in container_of(result)["args"]
    assert codes(fitted(bodies[1:], None, *MIRROR, "--operator-version", "opentelemetry=0.158.0")) == [
        "image-unreachable"
    ]


@pytest.mark.parametrize(
    ("strategy", "storage", "tolerations"),
    [
        ("production", "", [TOLERATION]),
        ("production", "elasticsearch: {nodeCount: 3}", [TOLERATION]),
        ("production", "elasticsearch: {doNotProvision: true}", None),
        ("production", "options: {es: {server-urls: 'http://es:9200'}}", None),
        ("allInOne", "", None),
    ],
)
def test_the_elasticsearch_that_jaeger_provisions_tolerates(strategy, storage, tolerations):
    spec = f"{{strategy: {strategy}, storage: {{type: elasticsearch, {storage}}}}}"
    result = fitted([resource("jaegertracing.io", "Jaeger", spec)], None, *TOLERATE)
    section = find(result, "Jaeger")["spec"]["storage"].get("elasticsearch", {})
    assert (section.get("tolerations"), codes(result)) == (tolerations, [])


@pytest.mark.parametrize(
    ("collector", "found"), [("{}", ["setting-unreachable"]), ("{options: {kafka: {producer: {brokers: k}}}}", [])]
)
def test_the_kafka_that_jaeger_provisions_is_reported(collector, found):
    spec = f"{{strategy: streaming, storage: {{type: cassandra}}, collector: {collector}}}"
    assert codes(fitted([resource("jaegertracing.io", "Jaeger", spec)], None, *TOLERATE)) == found


@pytest.mark.parametrize("spec", ["{}", "{image: {repository: acme/agent, tag: v2}}"])
@pytest.mark.parametrize(
    ("registry", "mirror", "is_reported"),
    [("quay.io", "m.test", True), ("quay.io", "m.test/vm", False), ("", "m.test", False)],
)
def test_a_target_that_the_operator_would_prefix_again_is_reported(spec, registry, mirror, is_reported):
    bodies = victoria(spec, f"env: [{{name: VM_CONTAINERREGISTRY, value: '{registry}'}}]")
    bodies[0]["spec"]["template"]["spec"]["containers"][0]["image"] = "quay.io/victoriametrics/operator:v0.74.1"
    result = fitted(bodies, {"images": {"mirrors": [{"from": registry or "docker.io", "to": mirror, "flatten": True}]}})
    ending = "vmagent:v1.148.0" if spec == "{}" else "agent:v2"
    assert set(codes(result)) == ({"image-unreachable"} if is_reported else set())
    assert any(fnmatch(each.message, f"* pull quay.io/m.test/*{ending}") for each in result.findings) == is_reported


@pytest.mark.parametrize(
    ("value", "kind", "spec", "is_pulled"),
    [
        ("true", "Gateway", "{gatewayClassName: istio}", True),
        ("false", "Gateway", "{gatewayClassName: istio}", False),
        ("", "Gateway", "{gatewayClassName: istio-agentgateway}", True),
        ("", "GatewayClass", "{controllerName: istio.io/agentgateway-controller}", True),
    ],
)
def test_istios_agentgateway_is_switched_on_outside_the_values(value, kind, spec, is_pulled):
    fields = f"env: [{{name: PILOT_ENABLE_AGENTGATEWAY, value: '{value}'}}]"
    istiod = operator("docker.io/istio/pilot:1.30.3", fields=fields)
    result = fitted([istiod, istio(None)[1], resource("gateway.networking.k8s.io", kind, spec)], None, *MIRROR)
    assert ("docker.io/istio/agentgateway:1.30.3" in listed(result), codes(result)) == (is_pulled, [])


@pytest.mark.parametrize(
    "output", ["{type: docker, image: 'acme.test/connect:1'}", "{type: imagestream, image: 'connect:1'}"]
)
def test_the_image_that_a_build_pushes_stays_and_a_plugins_moves(output):
    spec = f"{{build: {{output: {output}}}, plugins: [{{artifacts: [{{type: image, reference: acme/plugin}}]}}]}}"
    given = resource("kafka.strimzi.io", "KafkaConnect", spec)
    result = fitted([FIXTURES["strimzi"].bodies[0], given], None, *MIRROR)
    after = find(result, "KafkaConnect")["spec"]
    assert (after["build"], codes(result)) == (given["spec"]["build"], [])
    assert after["plugins"][0]["artifacts"][0]["reference"] == "m.test/docker.io/acme/plugin"
    assert not [each for each in listed(result) if "connect" in each]


@pytest.mark.parametrize(("image", "found"), [("", ["image-tag-unknown"]), ("image: 'quay.io/ceph/nvmeof:1.5'", [])])
def test_rooks_nvme_gateway_tolerates_and_its_image_is_moved_or_reported(image, found):
    gateway = resource("ceph.rook.io", "CephNVMeOFGateway", f"{{instances: 1, {image}}}")
    result = fitted([FIXTURES["rook"].bodies[0], gateway], None, *MIRROR, *TOLERATE)
    spec = find(result, "CephNVMeOFGateway")["spec"]
    assert (spec["placement"], codes(result)) == ({"tolerations": [TOLERATION]}, found)
    assert spec.get("image") == ("m.test/quay.io/ceph/nvmeof:1.5" if image else None)


@pytest.mark.parametrize(("switch", "found"), [("true", ["setting-unreachable"]), ("false", [])])
def test_rooks_discovery_daemon_is_reported(switch, found):
    given = config_map({"ROOK_ENABLE_DISCOVERY_DAEMON": switch}, "rook-ceph-operator-config")
    result = fitted([FIXTURES["rook"].bodies[0], given], None, *MIRROR, *TOLERATE)
    assert (find(result, "ConfigMap")["data"], codes(result)) == (given["data"], found)


def test_the_job_that_detects_an_external_cephs_version_tolerates():
    spec = "{external: {enable: true}, cephVersion: {image: 'quay.io/ceph/ceph:v20'}}"
    result = fitted([resource("ceph.rook.io", "CephCluster", spec)], None, *TOLERATE)
    assert find(result, "CephCluster")["spec"]["placement"] == {"mon": {"tolerations": [TOLERATION]}}


@pytest.mark.parametrize(
    ("image", "container", "variable"),
    [
        ("acme.test/plugin:v0.14.0", "barman-cloud", "SIDECAR_IMAGE, valueFrom: {secretKeyRef: {name: s, key: k}}"),
        (
            "rabbitmq/cluster-operator:2.22.3",
            "operator",
            "DEFAULT_RABBITMQ_IMAGE, valueFrom: {configMapKeyRef: {name: c, key: k}}",
        ),
        ("cloudnative-pg/cloudnative-pg:1.30.0", "manager", "POSTGRES_IMAGE_NAME, value: ''"),
    ],
)
def test_an_option_whose_image_cannot_be_read_is_reported(image, container, variable):
    bodies = [operator(image, container, f"env: [{{name: {variable}}}]")]
    assert codes(fitted(bodies, None, *MIRROR)) == ["image-unreachable"]
    assert codes(fitted(bodies, None, *TOLERATE)) == []


@pytest.mark.parametrize("workload", ["envoyDeployment", "envoyDaemonSet"])
def test_the_tolerations_in_an_envoy_patch_do_not_hide_the_profiles(workload):
    own = {"key": "own", "operator": "Exists"}
    patch = {"value": {"spec": {"template": {"spec": {"tolerations": [own], "hostNetwork": True}}}}}
    spec = {"provider": {"type": "Kubernetes", "kubernetes": {workload: {"patch": patch}}}}
    result = fitted([resource("gateway.envoyproxy.io", "EnvoyProxy", json.dumps(spec))], None, *TOLERATE)
    assert find(result, "EnvoyProxy")["spec"]["provider"]["kubernetes"][workload] == {
        "patch": {"value": {"spec": {"template": {"spec": {"hostNetwork": True}}}}},
        "pod": {"tolerations": [own, TOLERATION]},
    }


def test_the_tolerations_in_a_patch_in_envoy_gateways_configuration_are_folded_in():
    patch = "{value: {spec: {template: {spec: {tolerations: [{key: own}]}}}}}"
    text = f"rateLimit: {{}}\nprovider:\n  kubernetes:\n    rateLimitDeployment:\n      patch: {patch}\n"
    result = fitted([FIXTURES["envoy-gateway"].bodies[0], config_map({"envoy-gateway.yaml": text})], None, *TOLERATE)
    after = load(find(result, "ConfigMap")["data"]["envoy-gateway.yaml"])["provider"]["kubernetes"][
        "rateLimitDeployment"
    ]
    assert after["pod"] == {"tolerations": [{"key": "own"}, TOLERATION]}
    assert after["patch"] == {"value": {"spec": {"template": {"spec": {}}}}}


@pytest.mark.parametrize(
    ("defaults", "count"), [("{}", 6), ("{deployCsiAddons: true}", 7), ("{imageSet: {name: images}}", 0)]
)
def test_cephs_csi_images_are_reported_without_an_image_set(defaults, count):
    given = resource("csi.ceph.io", "OperatorConfig", f"{{driverSpecDefaults: {defaults}}}")
    result = fitted([FIXTURES["rook"].bodies[0], given], None, *MIRROR)
    assert codes(result) == ["image-unreachable"] * count
    assert ("quay.io/cephcsi/cephcsi:v3.17.0" in listed(result)) == bool(count)


@pytest.mark.parametrize(("given", "written"), [("", ""), ("acme.test/updater:1", "m.test/acme.test/updater:1")])
def test_rabbitmqs_updater_stays_off(given, written):
    vault = f"{{defaultUserPath: secret/user, defaultUserUpdaterImage: '{given}'}}"
    cluster = resource("rabbitmq.com", "RabbitmqCluster", f"{{secretBackend: {{vault: {vault}}}}}")
    result = fitted([cluster], None, *MIRROR, "--operator-version", "rabbitmq=2.22.3")
    assert find(result, "RabbitmqCluster")["spec"]["secretBackend"]["vault"]["defaultUserUpdaterImage"] == written


def test_zalandos_sidecars_may_have_short_names():
    given = thing(
        "acid.zalan.do/v1", "OperatorConfiguration", "x", "configuration: {sidecar_docker_images: {log: 'busybox:1'}}"
    )
    after = find(fitted([given], None, *MIRROR), "OperatorConfiguration")["configuration"]
    assert after["sidecar_docker_images"] == {"log": "m.test/docker.io/library/busybox:1"}


@pytest.mark.parametrize(
    ("recipe", "group", "kind", "spec", "count"),
    [
        ("mariadb", "k8s.mariadb.com", "MariaDB", "{metrics: {enabled: true}}", 2),
        ("mariadb", "k8s.mariadb.com", "MariaDB", "{image: 'mariadb:11', galera: {enabled: true}}", 2),
        ("mariadb", "k8s.mariadb.com", "MaxScale", "{}", 1),
        ("mariadb", "k8s.mariadb.com", "Backup", "{}", 1),
        ("strimzi", "kafka.strimzi.io", "Kafka", "{kafka: {}, entityOperator: {topicOperator: {}}}", 2),
        ("strimzi", "kafka.strimzi.io", "KafkaConnect", "{}", 1),
        ("strimzi", "kafka.strimzi.io", "KafkaBridge", "{image: 'acme.test/bridge:1'}", 0),
    ],
)
def test_an_image_that_only_the_absent_operator_names_is_reported(recipe, group, kind, spec, count):
    given = resource(group, kind, spec)
    result = fitted([given], None, *MIRROR)
    assert codes(result) == ["image-tag-unknown"] * count
    assert all(finding.fix.startswith("add what sets") for finding in result.findings)
    assert codes(fitted([FIXTURES[recipe].bodies[0], given], None, *MIRROR)) == []
