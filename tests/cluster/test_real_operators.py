"""The corpus on the real control plane, with OLM's CRDs. The tests build on each other, in order."""

import json

from opfit.objects.writer import write_resources
from opfit.sources.load import load_sources
from tests.cluster.support import opfit, writes_during
from tests.support import corpus
from tests.support.cli import rendered
from tests.support.objects import TOLERATE, TOLERATION, crd, find, pod_of, thing, workload

pytestmark = corpus.needs_corpus
SETTINGS = (*TOLERATE, "--node-selector", "pool=infra", "--resources", "limits.memory=512Mi", "--env", "A=b")
OLM = "/apis/operators.coreos.com/v1alpha1/namespaces"


def define(cluster, group, *kinds):
    """Kinds without their real schemas, which would take the server many seconds."""
    cluster.apply(*(crd("x-kubernetes-preserve-unknown-fields: true", kind, group) for kind in kinds))
    cluster.wait_for_crds()


def test_camel_k_on_a_tainted_node(cluster, kubelet):
    cluster.add_node("only", {"pool": "infra"}, ["dedicated=infra:NoSchedule"])
    install = ("install", corpus.source("camel-k"), "--name", "camel-k", "--create-namespace")
    assert writes_during(cluster, lambda: opfit(*install, status=1)) == []
    opfit(*install, *TOLERATE, "--toleration", "b:NoExecute")
    assert [pod["spec"]["nodeName"] for pod in cluster.get("/api/v1/pods")["items"]] == ["only"]
    opfit(*install, *TOLERATE)
    assert pod_of(cluster.get("/apis/apps/v1/deployments")["items"][0])["tolerations"] == [TOLERATION]
    opfit("uninstall", "camel-k")
    assert cluster.get("/apis/apps/v1/deployments")["items"] == []
    assert "integrations.camel.apache.org" in cluster.kubectl("get", "crd").stdout


def test_a_subscription_takes_the_same_settings_and_releases_its_csv(cluster):
    install = ("install", "olm:camel-k", "--name", "camel-k", "-n", "olm-test", "--create-namespace")
    assert "OLM is not installed" in opfit(*install, status=1).stderr
    cluster.define(str(corpus.OLM_CRDS))
    assert "olm-cannot-carry" in opfit(*install, "--port", "metrics=9090", status=1).stderr
    opfit(*install, *SETTINGS, "--no-wait")
    path = f"{OLM}/olm-test/subscriptions/camel-k"
    assert cluster.get(path)["spec"] == find(rendered("olm:camel-k", *SETTINGS), "Subscription")["spec"]
    assert cluster.get(path)["spec"]["config"] == {
        "tolerations": [TOLERATION],
        "nodeSelector": {"pool": "infra"},
        "resources": {"limits": {"memory": "512Mi"}},
        "env": [{"name": "A", "value": "b"}],
    }

    deployments = [
        {"name": "camel-k-operator", "spec": workload(pod="nodeSelector: {kubernetes.io/os: linux}")["spec"]}
    ]
    spec = {"displayName": "x", "install": {"strategy": "deployment", "spec": {"deployments": deployments}}}
    cluster.apply(thing("operators.coreos.com/v1alpha1", "ClusterServiceVersion", "x.v1", {"spec": spec}, "olm-test"))
    csv = f"{OLM}/olm-test/clusterserviceversions/x.v1"
    cluster.call("PATCH", f"{csv}/status", {"status": {"phase": "Failed", "reason": "InstallCheckFailed"}})
    cluster.call("PATCH", f"{path}/status", {"status": {"installedCSV": "x.v1", "lastUpdated": "2026-01-01T00:00:00Z"}})
    changed = (*install, *TOLERATE, "--node-selector", "pool=infra")
    said = opfit(*changed, "--timeout", "2s", status=1).stderr
    assert "released x.v1" in said and "is not ready: x.v1 is Pending" in said
    assert cluster.get(path)["spec"]["config"] == {
        "tolerations": [TOLERATION],
        "nodeSelector": {"kubernetes.io/os": "linux", "pool": "infra"},
    }
    cluster.call("PATCH", f"{csv}/status", {"status": {"phase": "Succeeded"}})
    assert writes_during(cluster, lambda: opfit(*changed)) == []

    opfit("install", "olm:second", "--name", "second", "-n", "olm-test", "--no-wait")
    opfit("uninstall", "camel-k", "-n", "olm-test")
    assert (
        cluster.get(csv),
        cluster.kubectl("get", "operatorgroups", "-n", "olm-test", "-o", "name").stdout.count("\n"),
    ) == (None, 1)


def test_on_openshift_the_catalog_is_its_own(cluster):
    cluster.apply(crd("{}", "Route", "route.openshift.io"))
    cluster.wait_for_crds()
    opfit("install", "olm:third", "--name", "third", "-n", "olm-test", "--no-wait")
    assert cluster.get(f"{OLM}/olm-test/subscriptions/third")["spec"]["sourceNamespace"] == "openshift-marketplace"


def test_bundles_without_olm(cluster, kubelet):
    install = (
        "install",
        corpus.source("3scale"),
        "--name",
        "3scale",
        "-n",
        "threescale",
        "--create-namespace",
        *SETTINGS,
    )
    assert "no ServiceMonitor" in opfit(*install, status=1).stderr
    define(cluster, "monitoring.coreos.com", "ServiceMonitor")
    opfit(*install)
    [pod] = (each["spec"] for each in cluster.get("/api/v1/namespaces/threescale/pods")["items"])
    assert (TOLERATION in pod["tolerations"], pod["nodeSelector"]) == (True, {"pool": "infra"})
    assert (pod["containers"][0]["env"][-1], pod["containers"][0]["resources"]["limits"]["memory"]) == (
        {"name": "A", "value": "b"},
        "512Mi",
    )
    account = f"--as=system:serviceaccount:threescale:{pod['serviceAccountName']}"
    assert cluster.kubectl("auth", "can-i", "list", "apimanagers.apps.3scale.net", account).stdout == "yes\n"
    old = corpus.source("camel-k-olm")
    assert pod_of(find(rendered(old, "--without-olm", *SETTINGS), "Deployment"))["tolerations"] == [TOLERATION]
    assert (
        "apiextensions.k8s.io/v1beta1, which Kubernetes has removed"
        in opfit("install", old, "--name", "old", *TOLERATE, status=1).stderr
    )


def test_thundernetes_adopted_with_a_moved_port(cluster):
    define(cluster, "cert-manager.io", "Certificate", "Issuer")
    source = corpus.source("thundernetes")
    small = [each for each in load_sources([source]) if len(each.unparsed_text or "") < 250_000]
    cluster.kubectl("apply", "-f", "-", input=write_resources(small))
    opfit("install", source, "--name", "thundernetes", "--adopt", "--port", "5000=5005", *TOLERATE, "--no-wait")
    live = json.loads(
        cluster.kubectl(
            "get", "deployment,service", "-n", "thundernetes-system", "-o", "json", "--show-managed-fields"
        ).stdout
    )
    text = json.dumps(
        [[each["spec"], each["metadata"]["annotations"], each["metadata"]["managedFields"]] for each in live["items"]]
    )
    assert ("5000" in text, "5005" in text) == (False, True)
    opfit("uninstall", "thundernetes")
