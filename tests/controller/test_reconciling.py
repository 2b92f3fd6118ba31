import base64
import json
from pathlib import Path

import pytest

from opfit.sources.load import load_sources
from tests.controller.support import Space, apply, becomes
from tests.support import corpus
from tests.support.bundles import csv
from tests.support.cli import EXAMPLE
from tests.support.controller import HOME
from tests.support.objects import (
    TOLERATION,
    as_yaml,
    config_map,
    crd,
    custom,
    find,
    pod_of,
    profile_document,
    required,
    thing,
    workload,
)
from tests.support.processes import eventually

TOLERATE = {"tolerations": [TOLERATION]}
MIRROR = {"images": {"mirrors": [{"to": "m.test"}]}}
OWN = {"key": "own", "operator": "Exists"}
A, B = required({"pool": ["a"]}), required({"pool": ["b"]})


def test_under_replace_an_edit_of_an_empty_field_is_put_back(space):
    space.apply(workload())
    space.set_profile(TOLERATE | {"replace": ["nodeSelector"]})
    space.edit_template({"nodeSelector": {"a": "b"}})
    becomes(lambda: space.template().get("nodeSelector"), None)
    space.delete_profile()
    becomes(lambda: {"nodeSelector", "tolerations"} & space.template().keys(), set())


@pytest.mark.parametrize("flags", [[], ["--server-side", "--force-conflicts"]])
def test_an_upgrade_becomes_the_new_original(space, cluster, flags):
    def install(version, pod):
        cluster.kubectl(
            "apply",
            *flags,
            "-f",
            "-",
            input=as_yaml(workload({"image": f"a.io/app:{version}"}, pod, namespace=space.name)),
        )

    def state():
        template = space.template()
        return template["containers"][0]["image"], template.get("tolerations"), template.get("nodeSelector")

    install(1, {"nodeSelector": {"os": "a"}})
    space.set_profile(TOLERATE | MIRROR | {"nodeSelector": {"pool": "x"}})
    install(2, {"tolerations": [OWN], "nodeSelector": {"os": "b"}})
    becomes(state, ("m.test/a.io/app:2", [OWN, TOLERATION], {"os": "b", "pool": "x"}))
    space.set_profile({"images": {"mirrors": [{"to": "n.test"}]}})
    assert state() == ("n.test/a.io/app:2", [OWN], {"os": "b"})


def test_a_port_moves_with_its_service_and_images_with_their_config_map(space, cluster):
    def snapshot():
        lists = (space.get(plural, "")["items"] for plural in ("deployments", "services", "configmaps"))
        return json.dumps([each.get("spec", each.get("data")) for items in lists for each in items])

    space.apply(*(each.body for each in load_sources([EXAMPLE]) if each.kind in ("Deployment", "Service", "ConfigMap")))
    space.apply(workload("{ports: [{containerPort: 5000}]}"))
    before = snapshot()
    space.set_profile(MIRROR | {"ports": [{"from": 5000, "to": 5005}]})
    assert (snapshot().count("5005"), snapshot().count("m.test/")) == (5, 4)
    assert [(each["object"], each["code"]) for each in space.status()["findings"]] == [
        ("Deployment/app", "port-untold")
    ]
    space.delete_profile()
    becomes(snapshot, before)


def test_profiles_layer_by_name_and_select_namespaces_by_label(space, cluster):
    space.apply(workload())
    space.set_profile("{priorityClassName: second, nodeSelector: {a: '2'}}")
    apply(
        cluster,
        profile_document("{namespaceSelector: {matchLabels: {fit: 'yes'}}, nodeSelector: {a: '1', b: '1'}}", "a-first"),
    )
    cluster.kubectl("label", "namespace", space.name, "fit=yes")
    becomes(lambda: space.template()["nodeSelector"], {"a": "2", "b": "1"})
    cluster.kubectl("label", "namespace", space.name, "fit-")
    becomes(lambda: space.template()["nodeSelector"], {"a": "2"})


def test_a_custom_resource_whose_crd_comes_later(space, cluster):
    space.set_profile(TOLERATE | {"components": [{"names": ["absent"], "replicas": 1}]})
    apply(
        cluster,
        crd(
            "properties: {tolerations: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}}"
        ),
    )
    cluster.wait_for_crds()
    space.apply(custom("{}"))
    becomes(lambda: cluster.get(f"/apis/test.example.com/v1/namespaces/{space.name}/things/one")["spec"], TOLERATE)
    assert [each["code"] for each in space.status()["findings"]] == ["component-unmatched"]


def test_a_resource_keeps_what_its_operators_configuration_gave_it(space, cluster):
    apply(cluster, crd({"x-kubernetes-preserve-unknown-fields": True}, "postgresql", "acid.zalan.do"))
    cluster.wait_for_crds()
    env = [{"name": "CONFIG_MAP_NAME", "value": "settings"}]
    operator = workload({"name": "postgres-operator", "image": "ghcr.io/zalando/postgres-operator:v2.0.1", "env": env})
    space.apply(operator, thing("acid.zalan.do/v1", "postgresql", "db", {"spec": {}}))
    space.set_profile(TOLERATE)
    path = f"/apis/acid.zalan.do/v1/namespaces/{space.name}/postgresqls/db"
    becomes(lambda: cluster.get(path)["spec"], TOLERATE)
    space.apply(config_map({"toleration": "key:own,operator:Exists"}, "settings"))
    becomes(lambda: cluster.get(path)["spec"], {"tolerations": [OWN, TOLERATION]})
    other = Space(cluster, f"{space.name}-other")
    other.set_profile(TOLERATE)
    other.apply(thing("acid.zalan.do/v1", "postgresql", "db", {"spec": {}}))
    becomes(lambda: cluster.get(path.replace(space.name, other.name))["spec"], TOLERATE)


@corpus.needs_corpus
def test_an_api_manager_gets_a_for_these_and_b_for_the_rest(space, cluster):
    cluster.define(corpus.source("3scale"))
    space.apply(find(load_sources(corpus.samples("3scale")), "APIManager") | {"status": {}})

    def spec():
        return cluster.get(f"/apis/apps.3scale.net/v1alpha1/namespaces/{space.name}/apimanagers/apimanager-sample")[
            "spec"
        ]

    original = spec()
    for these, expected in ((["apicast-*"], [A, B]), (["backend-listener"], [B, A])):
        space.set_profile({"affinity": B, "components": [{"names": these, "affinity": A}]})
        eventually(lambda: "apicast" in spec())
        assert [spec()["apicast"]["stagingSpec"]["affinity"], spec()["backend"]["listenerSpec"]["affinity"]] == expected
    pod = workload(kind="Pod", name="made-by-the-operator", labels={"deployment": "backend-listener"})
    assert space.admitted(pod)["spec"]["affinity"] == A
    eventually(lambda: "system-app-pre" in str(space.status()["findings"]))
    space.delete_profile()
    becomes(spec, original)


@corpus.needs_corpus
def test_under_olm(space, cluster):
    cluster.define(corpus.OLM_CRDS)
    root = f"/apis/operators.coreos.com/v1alpha1/namespaces/{space.name}"
    copy = csv("copy.v1")
    copy["metadata"]["labels"] = {"olm.copiedFrom": "elsewhere"}
    space.apply(
        csv(),
        copy,
        thing(
            "operators.coreos.com/v1alpha1",
            "Subscription",
            "demo",
            "spec: {name: demo, source: s, sourceNamespace: olm}",
        ),
    )
    cluster.call("PATCH", f"{root}/clusterserviceversions/demo.v1.0.0/status", {"status": {"phase": "Installing"}})

    def state(name="demo.v1.0.0"):
        live = cluster.get(f"{root}/clusterserviceversions/{name}")
        pod = pod_of(live["spec"]["install"]["spec"]["deployments"][0])
        return pod["containers"][0]["image"], pod.get("imagePullSecrets"), live["metadata"].get("annotations")

    space.set_profile(TOLERATE | MIRROR | {"imagePullSecrets": [{"name": "s"}]})
    becomes(state, ("m.test/example.com/app:1", [{"name": "s"}], None))
    becomes(lambda: cluster.get(f"{root}/subscriptions/demo")["spec"].get("config"), TOLERATE)
    becomes(lambda: cluster.get(f"{root}/clusterserviceversions/demo.v1.0.0")["status"]["phase"], "Pending")
    space.apply(csv("demo.v2.0.0"))
    becomes(lambda: state("demo.v2.0.0"), state())
    space.delete_profile()
    becomes(state, state("copy.v1"))
    becomes(lambda: cluster.get(f"{root}/subscriptions/demo")["spec"].get("config"), None)
    becomes(lambda: cluster.get(f"/api/v1/namespaces/{HOME}/configmaps?labelSelector=opfit.dev/original")["items"], [])


def test_pull_secrets_are_copied_kept_current_and_never_put_over_anothers(space, cluster):
    def secret(namespace, user):
        text = base64.b64encode(json.dumps({"auths": {"m.test": {"username": user}}}).encode()).decode()
        return thing(
            "v1",
            "Secret",
            "regcred",
            {"type": "kubernetes.io/dockerconfigjson", "data": {".dockerconfigjson": text}},
            namespace,
        )

    def holders():
        found = cluster.get("/api/v1/secrets?fieldSelector=metadata.name=regcred")["items"]
        return {
            each["metadata"]["namespace"]: json.loads(base64.b64decode(each["data"][".dockerconfigjson"]))["auths"][
                "m.test"
            ]["username"]
            for each in found
        }

    theirs = Space(cluster, "theirs").name
    apply(cluster, secret(HOME, "one"), secret(theirs, "own"))
    space.set_profile(
        {
            "namespaces": [space.name, theirs],
            "imagePullSecrets": [{"name": "regcred"}, {"name": "opfit-webhook-certificate"}],
        }
    )
    becomes(holders, {HOME: "one", space.name: "one", theirs: "own"})
    assert cluster.get(f"/api/v1/namespaces/{space.name}/secrets/opfit-webhook-certificate") is None
    apply(cluster, secret(HOME, "two"))
    becomes(holders, {HOME: "two", space.name: "two", theirs: "own"})
    space.delete_profile()
    becomes(holders, {HOME: "two", theirs: "own"})


def test_an_original_of_format_1_is_restored(space, cluster):
    fitted = workload({"image": "m.test/a.io/app:1", "env": [{"name": "A", "value": "b"}]}, TOLERATE)
    fitted["metadata"]["annotations"] = {
        "opfit.dev/original": (Path(__file__).parents[1] / "formats" / "original-1.json").read_text()
    }
    space.apply(fitted)
    becomes(lambda: space.template()["containers"][0]["image"], "a.io/app:1")
    assert ("tolerations" in space.template(), "env" in space.template()["containers"][0]) == (False, False)


def test_a_deployment_config_where_the_kind_exists(space, cluster):
    apply(cluster, crd({"x-kubernetes-preserve-unknown-fields": True}, "DeploymentConfig", "apps.openshift.io"))
    cluster.wait_for_crds()
    space.set_profile(TOLERATE)
    space.apply(workload() | {"apiVersion": "apps.openshift.io/v1", "kind": "DeploymentConfig"})
    path = f"/apis/apps.openshift.io/v1/namespaces/{space.name}/deploymentconfigs/app"
    eventually(lambda: pod_of(cluster.get(path)).get("tolerations") == [TOLERATION])
