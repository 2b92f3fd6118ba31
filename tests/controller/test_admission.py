import base64
import http.client
import signal
import socket
import ssl
import threading
import time

import pytest

from opfit.data.paths import assign
from tests.controller.support import LEASE, apply, becomes, kill
from tests.support import corpus
from tests.support.cli import objects
from tests.support.controller import HOME, Controller
from tests.support.in_process import opfit
from tests.support.kafka import BAD, BAD_PATHS, kafka_cluster
from tests.support.objects import TOLERATE as TOLERATION_FLAG
from tests.support.objects import TOLERATION, as_yaml, find, pod_of, profile_document, thing, workload
from tests.support.processes import eventually

POD = workload("{env: [{name: X_IMAGE, value: 'quay.io/a/b:1'}]}", kind="Pod")
TOLERATE = {"tolerations": [TOLERATION]}


def is_fitted(space):
    return TOLERATION in space.admitted(POD)["spec"]["tolerations"]


def test_the_manifests_pass_check_and_take_the_profile_flags(cluster, controller):
    text = opfit(
        "controller", "manifests", *TOLERATION_FLAG, "--image", "localhost/opfit=r.test/opfit:1", "--port", "9443=10250"
    ).stdout
    opfit("check", "-", "--strict", input=text)
    pod = pod_of(find(objects(text), "Deployment"))
    assert (
        pod["tolerations"],
        pod["containers"][0]["image"],
        "--webhook-port=10250" in pod["containers"][0]["args"],
    ) == ([TOLERATION], "r.test/opfit:1", True)
    # The namespace admits only restricted pods.
    cluster.call("POST", f"/api/v1/namespaces/{HOME}/pods?dryRun=All", {"metadata": {"name": "p"}, "spec": pod})

    def may(verb, resource, group=""):
        attributes = {"verb": verb, "resource": resource, "group": group}
        spec = {"user": f"system:serviceaccount:{HOME}:opfit", "resourceAttributes": attributes}
        return cluster.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})["status"][
            "allowed"
        ]

    assert may("patch", "deployments", "apps") and not may("create", "deployments", "apps")
    assert not (
        may("list", "secrets") or may("delete", "pods") or may("patch", "clusterroles", "rbac.authorization.k8s.io")
    )


def test_the_webhooks_latency_is_a_histogram(space, controller):
    before = controller.metric('admission_duration_seconds_bucket{le="+Inf",webhook="mutate"}')
    eventually(
        lambda: space.admitted(POD) and controller.metric('admission_duration_seconds_count{webhook="mutate"}') > before
    )


def test_a_pod_gets_images_pull_secrets_and_placement_and_nothing_else(space, cluster):
    apply(cluster, thing("scheduling.k8s.io/v1", "PriorityClass", "high", {"value": 7}, ""))
    settings = {
        "images": {"mirrors": [{"to": "m.test"}]},
        "imagePullSecrets": [{"name": "s"}],
        "priorityClassName": "high",
    }
    entry = {"names": ["app"], "nodeSelector": {"b": "c"}, "env": [{"name": "A", "value": "b"}]}
    space.set_profile(TOLERATE | settings | {"nodeSelector": {"a": "b"}, "components": [entry]})
    spec = space.admitted(POD)["spec"]
    assert (spec["containers"][0]["image"], spec["containers"][0]["env"]) == (
        "m.test/example.com/app:1",
        [{"name": "X_IMAGE", "value": "m.test/quay.io/a/b:1"}],
    )
    assert (spec["nodeSelector"], spec["imagePullSecrets"], spec["priority"]) == (
        {"a": "b", "b": "c"},
        [{"name": "s"}],
        7,
    )
    daemon = space.admitted(
        POD, ownerReferences=[{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "app", "uid": "1"}]
    )["spec"]
    assert ("nodeSelector" in daemon, TOLERATION in daemon["tolerations"]) == (False, True)
    space.set_profile(TOLERATE | {"namespaces": ["kube-system"]})
    assert not is_fitted(space)
    cluster.call("POST", "/api/v1/namespaces/kube-system/serviceaccounts", {"metadata": {"name": "default"}})
    space.name = "kube-system"
    assert not is_fitted(space)


def test_it_backs_off_from_an_operator_that_keeps_replacing_fitted_pods(space, cluster):
    space.set_profile(TOLERATE)
    path = f"/api/v1/namespaces/{space.name}/pods"

    def backoffs_after_one_more_pod():
        cluster.call("POST", f"{path}?fieldManager=picky", assign(POD, ("metadata", "namespace"), space.name))
        # The control plane finishes a deletion by name, so it may have taken this pod for the last one.
        assert cluster.request("DELETE", f"{path}/app")[0] in (200, 404)
        return [(each["object"], each["by"]) for each in space.status()["backoffs"]]

    assert eventually(backoffs_after_one_more_pod, "a backoff") == [("Pod/app", "picky")]
    becomes(lambda: is_fitted(space), False)


def test_an_invalid_profile_is_refused(cluster, controller):
    bad = profile_document(
        "{tolerations: [{key: a, effect: NoSchedule, tolerationSeconds: 1}], images: {mirrors: [{to: 'https://m.test'}]}}"
    )
    status, answer = cluster.request("POST", "/apis/opfit.dev/v1alpha1/profiles", bad)
    assert (status, answer["reason"]) == (422, "Invalid")
    assert {cause["field"] for cause in answer["details"]["causes"]} == {
        "spec.tolerations[0].effect",
        "spec.images.mirrors[0]",
    }


@corpus.needs_corpus
def test_a_kafka_cluster_with_bad_ports_is_refused_and_an_old_one_can_go(cluster, controller):
    cluster.define(corpus.CORPUS / "koperator/extras/kafkaclusters.crd.yaml")
    for existing in ([], [kafka_cluster()]):
        for each in existing:
            cluster.kubectl("apply", "-f", "-", input=as_yaml(each))
        refused = cluster.kubectl("apply", "-f", "-", input=as_yaml(BAD), check=False)
        assert (refused.returncode, [path in refused.stderr for path in BAD_PATHS]) == (1, [True] * 4)
    path = "/apis/kafka.banzaicloud.io/v1beta1/namespaces/default/kafkaclusters"
    old = BAD | {"metadata": {"name": "old", "finalizers": ["a.b/c"]}}
    causes = cluster.request("POST", path, old)[1]["details"]["causes"]
    assert [(each["field"], each["message"].rpartition(" ")[2]) for each in causes] == list(
        zip(BAD_PATHS, ["[port-duplicate]"] * 2 + ["[port-range]"] * 2, strict=True)
    )
    kill(controller)
    cluster.call("POST", path, old)
    controller.start()
    cluster.call("DELETE", f"{path}/old")
    cluster.call("PATCH", f"{path}/old", {"metadata": {"finalizers": None}})
    assert cluster.get(f"{path}/old") is None


@pytest.mark.parametrize(
    ("body", "length", "status"),
    [
        (b"{", None, 400),
        (
            b'{"request": {"uid": "1", "operation": "CREATE", "object": {"metadata": {"labels": 1}, "spec": {}}}}',
            None,
            400,
        ),
        (b'{"request": {"uid": "1", "object": ' + b"[" * 100_000, None, 400),
        (b"", 2**30, 413),
    ],
    ids=["broken", "misshapen", "deep", "oversized"],
)
def test_bad_requests_are_refused(cluster, controller, body, length, status):
    secret = cluster.get(f"/api/v1/namespaces/{HOME}/secrets/opfit-webhook-certificate")
    context = ssl.create_default_context(cadata=base64.b64decode(secret["data"]["ca.crt"]).decode())
    connection = http.client.HTTPConnection(controller.address)
    connection.sock = context.wrap_socket(
        socket.create_connection((controller.address, 9443), 5), server_hostname=f"opfit.{HOME}.svc"
    )
    connection.request("POST", "/mutate", body, {"Content-Length": str(length or len(body))})
    assert connection.getresponse().status == status


def test_certificates_rotate_under_load(space, cluster, controller):
    space.set_profile(TOLERATE)
    kill(controller)
    secret = f"/api/v1/namespaces/{HOME}/secrets/opfit-webhook-certificate"
    cluster.call("PATCH", secret, {"data": {"tls.crt": "YQ=="}})
    results, done = [], threading.Event()

    def load():
        while not done.wait(0.03):
            results.append(is_fitted(space))

    with Controller(cluster, "--certificate-lifetime", "6s") as short:
        eventually(lambda: is_fitted(space))
        thread = threading.Thread(target=load)
        thread.start()
        try:
            eventually(lambda: short.metric("certificate_loads_total") >= 2)
            # A new authority as well, which makes the API server open new connections.
            cluster.call("DELETE", secret)
            eventually(lambda: short.metric("certificate_loads_total") >= 4)
        finally:
            done.set()
            thread.join()
        kill(short)
    controller.start()
    assert (len(results) > 20, set(results)) == (True, {True})


def test_pods_start_while_it_is_dead_and_it_catches_up(space, cluster, controller):
    space.set_profile(TOLERATE)
    kill(controller)
    assert TOLERATION not in space.admitted(POD, dry_run=False)["spec"]["tolerations"]
    space.apply(workload())
    controller.start()
    becomes(lambda: space.template().get("tolerations"), [TOLERATION])
    eventually(lambda: f"{space.name}/app," in space.status()["conditions"][1]["message"] + ",")


def test_only_the_leader_writes_and_another_takes_over(space, cluster, controller):
    space.set_profile(TOLERATE)
    cluster.call("PATCH", LEASE, {"spec": {"holderIdentity": "another", "leaseDurationSeconds": 3600}})
    becomes(lambda: controller.metric("leader"), 0)
    space.apply(workload())
    time.sleep(1)
    assert ("tolerations" in space.template(), is_fitted(space)) == (False, True)
    cluster.call("PATCH", LEASE, {"spec": {"leaseDurationSeconds": 1}})
    becomes(lambda: space.template().get("tolerations"), [TOLERATION])
    with Controller(cluster, address="127.97.0.1") as second:
        assert (second.metric("leader"), controller.stop()) == (0, 0)
        space.set_profile({})
        assert "tolerations" not in space.template()
        kill(second)
    controller.start()


def test_it_survives_a_restart_of_the_api_server_and_expired_watches(space, cluster, controller):
    space.apply(workload(name="gone"))
    space.set_profile(TOLERATE)
    controller.process.send_signal(signal.SIGSTOP)
    space.apply(workload())
    cluster.call("DELETE", space.deployment_path.removesuffix("app") + "gone")
    # A server that starts anew cannot replay what happened before, so every watch has expired.
    cluster.restart_apiserver()
    controller.process.send_signal(signal.SIGCONT)
    becomes(lambda: space.template().get("tolerations"), [TOLERATION])
    becomes(lambda: (space.status()["fitted"], is_fitted(space)), (1, True))
