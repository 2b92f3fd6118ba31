"""`audit` and `mirror --cluster`, which only read a cluster."""

import pytest

from opfit.actions.audit import AuditOptions, audit_cluster
from opfit.cluster.client import Client, connect
from opfit.data.paths import assign
from tests.registry.support import operator
from tests.support import registry as images
from tests.support.cli import EXAMPLE
from tests.support.in_process import opfit, opfit_json
from tests.support.objects import codes, crd, custom, profile, thing, workload, write
from tests.support.processes import eventually
from tests.support.registry import Registry

MIRROR = ("--mirror", "reg.test/m")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    with Registry(tmp_path_factory.mktemp("source")) as running:
        yield running


@pytest.fixture(scope="module")
def stray(cluster, source):
    """An image that runs in a Deployment of a custom resource."""
    image = source.put("team/helper:1", images.image(images.layer("helper")))
    cluster.add_namespace("ns")
    cluster.apply(crd("{}"))
    cluster.wait_for_crds()
    thing = cluster.call("POST", "/apis/test.example.com/v1/namespaces/ns/things", custom("{}"))
    owner = {"apiVersion": thing["apiVersion"], "kind": "Thing", "name": "one", "uid": thing["metadata"]["uid"]}
    cluster.apply(assign(workload({"image": image}, replicas=2), ("metadata", "ownerReferences"), [owner]))
    eventually(lambda: len(cluster.get("/api/v1/namespaces/ns/pods")["items"]) == 2)
    return image


def test_a_stray_image_is_found_saved_and_mirrored(cluster, stray, tmp_path):
    with Registry(tmp_path / "target") as target:
        flags, saved, writes = ("--mirror", target.host), tmp_path / "images.yaml", len(cluster.writes())
        (found,) = opfit_json("audit", "-n", "ns", *flags, "--save-images", saved, status=1)["workloads"]
        assert (found["object"], found["pods"], found["images"][0]["reference"]) == ("Thing/one", 2, stray)
        assert len(cluster.writes()) == writes
        opfit("mirror", "-p", saved, *flags)
        assert target.digest(found["images"][0]["fitted"])


def test_what_kubectl_saves_gives_the_same_pods(cluster, stray):
    saved = cluster.kubectl("get", "pods,replicasets,deployments", "-A", "-o", "yaml").stdout
    live = opfit_json("audit", "-n", "ns", *MIRROR, status=1)
    assert opfit_json("audit", "-", "-n", "ns", *MIRROR, input=saved, status=1) == live


def test_a_user_who_may_only_list_pods_gets_the_nearest_owner(cluster, stray):
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]
    client = connect(str(cluster.kubeconfig_for_user("reader", rules, "ns")))
    found = audit_cluster(client, AuditOptions(profile=profile(None, *MIRROR), namespace="ns"))
    assert [each.ref.label for each in found.workloads] == ["Deployment/app"]
    assert set(codes(found)) == {"cluster-unreadable"}


def test_what_the_server_stores_of_a_fitted_operator_is_fitted(cluster):
    cluster.add_namespace("widgets")
    flags = (*MIRROR, "--toleration", "a=b:NoSchedule", "--node-selector", "a=b", "--pull-secret", "s", "--label", "a=")
    flags += ("--proxy", "http://p.test", "--ca-bundle", "corp/ca.crt", "--pod-security", "restricted", "-n", "widgets")
    opfit("install", EXAMPLE, "--name", "widgets", "--no-wait", "--skip-checks", *flags)
    eventually(lambda: cluster.get("/api/v1/namespaces/widgets/pods")["items"])
    assert opfit_json("audit", *flags) == {"workloads": [], "findings": []}


def test_a_chart_that_is_mirrored_sees_the_clusters_version(cluster, tmp_path):
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: c, version: 1.0.0}")
    operator(tmp_path / "templates", "a.test/kubectl:{{ .Capabilities.KubeVersion.Version }}")
    [row] = opfit_json("mirror", tmp_path, "--dry-run", "--cluster")["images"]
    assert row["source"] == "a.test/kubectl:v1.34.3"


def test_mirroring_for_a_cluster_needs_no_key_for_an_encrypted_secret(cluster, tmp_path):
    ciphertext = "ENC[AES256_GCM,data:AAAA,iv:AAAA,tag:AAAA,type:str]"
    secret = thing("v1", "Secret", "s", {"stringData": {"k": ciphertext}, "sops": {"mac": ciphertext}})
    sources = operator(tmp_path, "a.test/app:1"), write(tmp_path / "secret.yaml", secret)
    [row] = opfit_json("mirror", *sources, "--dry-run", "--cluster")["images"]
    assert row["source"] == "a.test/app:1"


def test_many_pods_are_paged_and_their_owners_are_listed_once(cluster, monkeypatch):
    monkeypatch.setitem(Client.pages.__kwdefaults__, "size", 50)
    cluster.add_namespace("many")
    for number in range(30):
        parent = cluster.call("POST", "/api/v1/namespaces/many/configmaps", {"metadata": {"name": f"c{number}"}})
        owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": f"c{number}", "uid": parent["metadata"]["uid"]}
        metadata = {"generateName": "p-", "ownerReferences": [owner]}
        spec = {"containers": [{"name": "c", "image": "nginx"}], "schedulerName": "none"}
        for _ in range(2):
            cluster.call("POST", "/api/v1/namespaces/many/pods", {"metadata": metadata, "spec": spec})
    before = len(cluster.requests())
    found = audit_cluster(connect(), AuditOptions(profile=profile(None, *MIRROR), namespace="many"))
    assert [each.pods for each in found.workloads] == [2] * 30
    resources = [each.get("objectRef", {}).get("resource") for each in cluster.requests()[before:]]
    assert (resources.count("pods"), resources.count("configmaps") < 30) == (2, True)
