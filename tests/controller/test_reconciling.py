import base64
import json
import time
from pathlib import Path

import pytest

from opfit.sources.load import load_sources
from tests.controller.support import Space, becomes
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


@pytest.fixture(scope="module", autouse=True)
def _node(cluster, kubelet):
    cluster.add_node("infra", taints=["dedicated=infra:NoSchedule"])


def test_a_profile_fits_a_deployment_keeps_it_so_and_restores_it(space, cluster):
    space.apply(workload(pod={"tolerations": [OWN]}))
    original = cluster.get(space.deployment_path)["spec"]
    becomes(lambda: [pod["spec"].get("nodeName") for pod in space.pods()], [None])
    space.set_profile(TOLERATE)
    assert space.template()["tolerations"] == [OWN, TOLERATION]
    becomes(lambda: [pod["spec"].get("nodeName") for pod in space.pods()], ["infra"])
    for edit in ([OWN], None, [TOLERATION, OWN], [OWN, TOLERATION, {"operator": "Exists"}]):
        space.edit_template({"tolerations": edit})
        becomes(lambda: space.template().get("tolerations"), [OWN, TOLERATION])

    def shown(verb):
        return cluster.kubectl(verb, "profile", space.name).stdout

    becomes(lambda: shown("get").splitlines()[1].split()[1:7], ["True", "1", "1", "0", "0", "Fitted"])
    eventually(lambda: "1 objects are fitted" in shown("describe").partition("Events:")[2], "the event")
    space.delete_profile()
    becomes(lambda: cluster.get(space.deployment_path)["spec"], original)
    assert "opfit.dev/original" not in cluster.get(space.deployment_path)["metadata"]["annotations"]
    eventually(lambda: None in [pod["spec"].get("nodeName") for pod in space.pods()])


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
        items = json.loads(
            cluster.kubectl("get", "deployment,service,configmap", "-n", space.name, "-o", "json").stdout
        )["items"]
        return json.dumps(
            [each.get("spec", each.get("data")) for each in items if each["metadata"]["name"] != "kube-root-ca.crt"]
        )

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
    cluster.apply(
        profile_document("{namespaceSelector: {matchLabels: {fit: 'yes'}}, nodeSelector: {a: '1', b: '1'}}", "a-first")
    )
    cluster.kubectl("label", "namespace", space.name, "fit=yes")
    becomes(lambda: space.template()["nodeSelector"], {"a": "2", "b": "1"})
    cluster.kubectl("label", "namespace", space.name, "fit-")
    becomes(lambda: space.template()["nodeSelector"], {"a": "2"})


def test_a_custom_resource_whose_crd_comes_later(space, cluster):
    space.set_profile(TOLERATE | {"components": [{"names": ["absent"], "replicas": 1}]})
    cluster.apply(
        crd(
            "properties: {tolerations: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}}"
        )
    )
    cluster.wait_for_crds()
    space.apply(custom("{}"))
    becomes(lambda: cluster.get(f"/apis/test.example.com/v1/namespaces/{space.name}/things/one")["spec"], TOLERATE)
    assert [each["code"] for each in space.status()["findings"]] == ["component-unmatched"]


def test_a_resource_keeps_what_its_operators_configuration_gave_it(space, cluster):
    cluster.apply(crd({"x-kubernetes-preserve-unknown-fields": True}, "postgresql", "acid.zalan.do"))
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


def test_an_operator_that_keeps_resetting_its_deployment_is_left_alone_and_its_pods_are_fitted(
    space, cluster, controller
):
    cluster.call(
        "POST", space.deployment_path.removesuffix("/app") + "?fieldManager=stand-in", workload(namespace=space.name)
    )
    space.set_profile(TOLERATE)
    before = controller.metric('writes_total{result="patched"}')

    def backoffs_after_a_reset():
        space.edit_template({"tolerations": None}, manager="stand-in")
        return space.status()["backoffs"]

    becomes(backoffs_after_a_reset, [{"namespace": space.name, "object": "Deployment/app", "by": "stand-in"}])
    assert controller.metric('writes_total{result="patched"}') - before <= 6
    assert space.status()["conditions"][0]["reason"] == "BackedOff"
    space.apply(workload(name="job", kind="Job"))
    becomes(
        lambda: {(pod["metadata"]["labels"]["app"], TOLERATION in pod["spec"]["tolerations"]) for pod in space.pods()},
        {("app", True), ("job", True)},
    )


def test_an_owned_workload_is_only_reached_through_its_pods(space, cluster):
    space.set_profile(TOLERATE)
    owner = {
        "apiVersion": "v1",
        "kind": "Namespace",
        "name": space.name,
        "uid": cluster.get(f"/api/v1/namespaces/{space.name}")["metadata"]["uid"],
    }
    owned = workload()
    space.apply(owned | {"metadata": owned["metadata"] | {"ownerReferences": [owner]}})
    becomes(lambda: [pod["spec"].get("nodeName") for pod in space.pods()], ["infra"])
    assert cluster.get(space.deployment_path)["metadata"]["generation"] == 1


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
    cluster.apply(secret(HOME, "one"), secret(theirs, "own"))
    space.set_profile(
        {
            "namespaces": [space.name, theirs],
            "imagePullSecrets": [{"name": "regcred"}, {"name": "opfit-webhook-certificate"}],
        }
    )
    becomes(holders, {HOME: "one", space.name: "one", theirs: "own"})
    assert cluster.get(f"/api/v1/namespaces/{space.name}/secrets/opfit-webhook-certificate") is None
    cluster.apply(secret(HOME, "two"))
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


def test_at_rest_only_the_lease_is_written(space, cluster):
    space.apply(workload(), workload(name="agent", kind="DaemonSet"))
    space.set_profile(
        TOLERATE | MIRROR | {"components": [{"names": ["app"], "resources": {"limits": {"cpu": "1000m"}}}]}
    )
    cluster.kubectl("rollout", "status", "-n", space.name, "deployment/app")
    becomes(lambda: space.status()["missedPods"], 0)
    time.sleep(2)
    before = len(cluster.writes())
    time.sleep(4)
    assert {each["objectRef"]["resource"] for each in cluster.writes()[before:]} == {"leases"}


def test_a_deployment_config_where_the_kind_exists(space, cluster):
    cluster.apply(crd({"x-kubernetes-preserve-unknown-fields": True}, "DeploymentConfig", "apps.openshift.io"))
    cluster.wait_for_crds()
    space.set_profile(TOLERATE)
    space.apply(workload() | {"apiVersion": "apps.openshift.io/v1", "kind": "DeploymentConfig"})
    path = f"/apis/apps.openshift.io/v1/namespaces/{space.name}/deploymentconfigs/app"
    eventually(lambda: pod_of(cluster.get(path)).get("tolerations") == [TOLERATION])
