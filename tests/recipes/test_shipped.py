"""The shipped recipes against their operators' real files."""

import pytest

from opfit.codec.loader import load
from opfit.data.paths import assign
from opfit.objects.crds import defined_kind, is_crd
from opfit.recipes.library import Recipes
from opfit.sources.load import load_sources
from tests.recipes.paths import missing_paths
from tests.support import corpus
from tests.support.objects import TOLERATE, TOLERATION, changed, codes, data, find, fitted, pod_of, required
from tests.support.samples import RECIPES, operator_of, resources_for

pytestmark = corpus.needs_corpus
MIRROR = "mirror.test:5000"


def with_sample(name, spec="{}"):
    *operator, sample = load_sources([corpus.source(name), corpus.samples(name)[0]])
    return [*operator, sample.body | {"spec": sample.body["spec"] | data(spec)}]


def spec_after(bodies, *settings):
    result = fitted(bodies, *settings)
    return result.resources[-1].body["spec"], result


@pytest.mark.parametrize("name", RECIPES)
def test_every_path_is_in_the_real_crd(name):
    crds = {defined_kind(each): each for each in operator_of(name) if is_crd(each)}
    recipe = next(file.recipe for file in Recipes().files if file.name == name)
    for kind in recipe.spec.resources:
        crd = crds[kind.match.group, kind.match.kind]
        assert kind.match.resource == crd.outline["spec"]["names"]["plural"]
        assert missing_paths(recipe, kind, crd) == []


@pytest.mark.parametrize("name", RECIPES)
def test_every_compiled_image_is_mirrored_and_every_component_tolerates_or_is_reported(name):
    bodies = [*operator_of(name), *resources_for(name)]
    result = fitted(bodies, None, "--mirror", MIRROR, *TOLERATE, "--operator-version", f"{name}={RECIPES[name]}")
    after = fitted(result.resources, None, "--operator-version", f"{name}={RECIPES[name]}")
    assert after.images.compiled == []
    assert [use for use in after.images.uses if use.site.reference.registry != MIRROR] == []
    assert "image-tag-unknown" not in codes(result)
    parts = [each for each in result.components if hasattr(each, "bindings") and each.is_running and not each.inherits]
    assert parts
    for part in parts:
        is_reported = any(each.code == "setting-unreachable" and part.name in each.message for each in result.findings)
        assert TOLERATION in part.pod_spec().get("tolerations", []) or is_reported, part.name


A, B = required({"pool": ["a"]}), required({"pool": ["b"]})
THREESCALE = {
    "apicast.productionSpec.": A,
    "apicast.stagingSpec.": A,
    "backend.listenerSpec.": A,
    **dict.fromkeys(("backend.workerSpec.", "backend.cronSpec.", "system.appSpec.", "system.sidekiqSpec."), B),
    **dict.fromkeys(("system.searchdSpec.", "system.memcached", "zync.appSpec.", "zync.queSpec.", "zync.database"), B),
}


def test_3scale_affinity_a_for_these_and_b_for_the_rest():
    entry = {"names": ["apicast-*", "backend-listener"], "affinity": A}
    spec, result = spec_after(
        with_sample("3scale"), {"affinity": B, "tolerations": [TOLERATION], "components": [entry]}
    )
    expected = {"wildcardDomain": "example.com"}
    for prefix, affinity in THREESCALE.items():
        for name, value in (("affinity", affinity), ("tolerations", [TOLERATION])):
            expected = assign(
                expected, tuple((prefix + (name if prefix[-1] == "." else name.title())).split(".")), value
            )
    assert spec == expected
    unreached = [each.message.split(" of ")[0].split()[-1] for each in result.findings]
    assert unreached == ["system-app-pre", "system-app-post", "system-searchd-manticore-reindex"]


def test_3scale_selector_becomes_affinity():
    assert spec_after(with_sample("3scale"), None, "--node-selector", "pool=b")[0]["zync"]["databaseAffinity"] == B


def test_3scale_components_of_older_releases():
    names = ["backend-redis", "system-redis", "system-mysql", "system-postgresql", "system-sphinx"]
    settings = {"components": [{"names": names, "affinity": A}]}
    spec, result = spec_after(with_sample("3scale"), settings)
    assert (spec["backend"], spec["system"]) == (
        {"redisAffinity": A},
        {"redisAffinity": A, "sphinxSpec": {"affinity": A}},
    )
    assert codes(result).count("component-ignored") == 3
    bodies = with_sample("3scale", "system: {database: {postgresql: {}}}")
    spec, result = spec_after(bodies, settings, "--operator-version", "3scale=2.9")
    assert (spec["system"]["database"], codes(result)) == ({"postgresql": {"affinity": A}}, [])


@pytest.mark.parametrize("with_operator", [True, False])
def test_awx_operand_images(with_operator):
    bodies = with_sample("awx-operator")[0 if with_operator else -1 :]
    spec, result = spec_after(bodies, None, "--mirror", MIRROR, "--operator-version", "awx=24.6.1")
    names = [
        "ansible/awx:24.6.1",
        "ansible/awx-ee:24.6.1",
        "ansible/awx-ee:latest",
        "centos/centos:stream9",
        "sclorg/postgresql-15-c9s:latest",
    ]
    found = {str(use.site.reference) for use in fitted(result.resources).images.uses}
    assert found >= {f"{MIRROR}/docker.io/library/redis:7", *(f"{MIRROR}/quay.io/{name}" for name in names)}
    assert codes(result) == []
    assert spec.get("image_version") == (None if with_operator else "24.6.1")


def test_awx_without_its_version_warns():
    result = fitted(with_sample("awx-operator"), None, "--mirror", MIRROR)
    assert {(each.severity, each.code) for each in result.findings} == {("warning", "image-tag-unknown")}
    assert all("--operator-version awx=" in each.fix for each in result.findings)


def test_awx_spellings_keep_what_the_fallback_had():
    own = {"tolerations": "- {key: old, operator: Exists}\n", "web_node_selector": "a: b\n", "image_pull_secret": "old"}
    spec, _ = spec_after(
        with_sample("awx-operator", own), None, *TOLERATE, "--node-selector", "c=y", "--pull-secret", "new"
    )
    assert load(spec["web_tolerations"]) == [{"key": "old", "operator": "Exists"}, TOLERATION]
    assert load(spec["postgres_tolerations"]) == [TOLERATION]
    assert load(spec["web_node_selector"]) == {"a": "b", "c": "y"}
    assert (spec["image_pull_secrets"], "image_pull_secret" in spec) == (["old", "new"], False)


def test_camel_k_ports_get_their_args():
    result = fitted(load_sources([corpus.source("camel-k")]), None, "--port", "metrics=9090", "--port", "health=9091")
    container = pod_of(find(result, "Deployment"))["containers"][0]
    assert container["args"] == ["--monitoring-port=9090", "--health-port=9091"]
    assert (container["ports"][0]["containerPort"], container["livenessProbe"]["httpGet"]["port"]) == (9090, 9091)


def test_koperator_images_go_through_the_cluster():
    bare = data("{apiVersion: kafka.banzaicloud.io/v1beta1, kind: KafkaCluster, metadata: {name: k}, spec: {}}")
    assert changed(fitted([bare], None, "--mirror", "m.test")) == {
        "KafkaCluster clusterImage": "m.test/ghcr.io/banzaicloud/kafka:2.13-3.4.1",
        "KafkaCluster cruiseControlConfig": {"image": "m.test/ghcr.io/banzaicloud/cruise-control:2.5.123"},
        "KafkaCluster monitoringConfig": {"jmxImage": "m.test/ghcr.io/banzaicloud/jmx-javaagent:0.16.1"},
        "KafkaCluster envoyConfig": {"image": "m.test/docker.io/envoyproxy/envoy:v1.22.2"},
    }


def test_zalando_needs_no_recipe():
    result = fitted(with_sample("zalando-postgres"), {"tolerations": [TOLERATION], "affinity": A})
    assert {key: value for key, value in changed(result).items() if key.startswith("postgresql")} == {
        "postgresql tolerations": [TOLERATION],
        "postgresql nodeAffinity": A["nodeAffinity"],
    }
