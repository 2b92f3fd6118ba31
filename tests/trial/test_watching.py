"""Watching the tests' operator. To share one cluster, these trials take a sandbox as their `--context`."""

import pytest

from opfit.cluster.client import connect
from opfit.cluster.discovery import NAMESPACE
from opfit.trial.cleaning import Cleaner
from opfit.trial.tracking import uid_of
from tests.support.cli import opfit, opfit_json
from tests.support.objects import TOLERATE, workload, write
from tests.support.processes import eventually
from tests.support.sandbox import BUSYBOX, running_node_cluster, sandbox_environment
from tests.support.trial import widget, widget_operator

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def node_cluster(upstream):
    with running_node_cluster() as cluster:
        cluster.let_in(upstream.port)
        yield cluster


@pytest.fixture
def watch(node_cluster, operator_image, tmp_path):
    def run(spec, *flags):
        source = write(tmp_path / "widgets.yaml", *widget_operator(operator_image), widget(spec))
        found = opfit_json("trial", source, "--context", "opfit-test", *flags, status=1, env=sandbox_environment())
        eventually(lambda: not node_cluster.get("/api/v1/namespaces/widgets"), "the trial's namespace to go", 180, 0.5)
        return found

    return run


def messages(found, code):
    return [each["message"].partition("\nfix")[0] for each in found["findings"] if each["code"] == code]


def test_every_kind_of_pod_is_seen_and_judged(watch, node_cluster):
    node = node_cluster.get("/api/v1/nodes")["items"][0]
    port = ("--port", "widget-operator:8090=8091,arg=--admin-port={port}")
    found = watch({"agentRepository": "quay.io/acme/agent"}, "--mirror", "quay.io=mirror.test", *TOLERATE, *port)
    pods = {
        each["object"]: ([image["reference"] for image in each["images"]], each["missing"]) for each in found["pods"]
    }
    assert pods == {
        "Deployment/demo-server": (["quay.io/acme/server:2.1", "quay.io/acme/sidecar:2.1"], []),
        "DaemonSet/demo-agent": (["mirror.test/acme/agent:2.1-ubi"], []),
        "CronJob/demo-backup": (["quay.io/acme/backup:2.1"], ["tolerations"]),
        "Job/demo-migrate": (["quay.io/acme/migrator:2.1"], []),
        "ConfigMap/settings": (["quay.io/acme/worker:2.1"], []),
        "DaemonSet/shop": (["quay.io/acme/proxy:2.1"], []),
    }
    assert len(messages(found, "image-unreachable")) == 7
    assert "agent:2.1-ubi, which `opfit mirror` would not put there" in str(messages(found, "image-unreachable"))
    assert messages(found, "setting-unreachable") == ["CronJob/demo-backup of Widget/demo lacks tolerations"]
    assert messages(found, "operator-failed") == [
        "Deployment/widget-operator was told to listen on 8091, and listens on 8090"
    ]

    [after] = node_cluster.get("/api/v1/nodes")["items"]
    assert (after["metadata"]["labels"], after["spec"]) == (node["metadata"]["labels"], node["spec"])
    assert node_cluster.kubectl("get", "crds,validatingadmissionpolicies,validatingwebhookconfigurations").stdout == ""


def test_a_webhook_refuses_the_fitted_resource(watch):
    [message] = messages(watch({}, "--toleration", "forbidden:NoSchedule"), "write-refused")
    assert "widgets do not put up with that" in message
    assert "unfitted, that does not happen" in message


def test_a_root_image_does_not_start_under_pod_security(watch):
    [message] = messages(watch({}, "--pod-security", "restricted"), "operator-failed")
    assert "image will run as root" in message
    assert "unfitted, that does not happen" in message


def test_an_operator_that_never_settles_is_no_pass(watch):
    found = watch({"waits": True})
    message, of_webhook = messages(found, "trial-incomplete")
    assert "Ready is False: the server does not answer" in message
    assert "log: reconciling demo" in message
    assert "mesh.test.example.com, a webhook for pods whose server is only simulated" in of_webhook
    assert len(found["findings"]) == 2


def test_a_namespace_with_an_owner_is_gone_before_the_next_run(node_cluster):
    client = connect(str(node_cluster.kubeconfig))
    cleaner = Cleaner(client)
    owner = client.request("POST", "/apis/rbac.authorization.k8s.io/v1/clusterroles", {"metadata": {"name": "owner"}})
    reference = {"apiVersion": owner["apiVersion"], "kind": "ClusterRole", "name": "owner", "uid": uid_of(owner)}
    client.create(NAMESPACE, {"metadata": {"name": "owned", "ownerReferences": [reference]}})
    cleaner.clean_run()
    eventually(cleaner.is_clean, "the cleaning to end")
    assert client.get(NAMESPACE, "owned") is None


def test_a_cluster_in_use_is_refused(node_cluster, operator_image, tmp_path):
    node_cluster.apply(workload({"image": BUSYBOX}, namespace="default", replicas=0))
    source = write(tmp_path / "widgets.yaml", *widget_operator(operator_image))
    assert "it has Deployment/app in default" in opfit("trial", source, "--context", "opfit-test", status=2).stderr
    assert node_cluster.get("/api/v1/namespaces/widgets") is None
    node_cluster.kubectl("delete", "deployment/app", "--cascade=foreground")
