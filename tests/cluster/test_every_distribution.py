"""Corpus distributions in one cluster: a quick share, or with OPFIT_TEST_SCALE=2 every one."""

import pytest

from tests.cluster.support import opfit, writes_during
from tests.support import corpus
from tests.support.cluster import Cluster
from tests.support.generate import SCALE

pytestmark = corpus.needs_corpus
# Others need these.
FIRST = ("cert-manager", "prometheus-operator")
EVERY = (*FIRST, *(name for name in corpus.DISTRIBUTIONS if name not in FIRST))
# Judging large CRDs takes the server longest. These have webhooks, aggregated roles, bundles, and a directory.
QUICK_SHARE = ("cert-manager", "knative-serving", "jaeger-operator", "camel-k-olm", "rook")
REFUSED = {"camel-k-olm": "apiextensions.k8s.io/v1beta1, which Kubernetes has removed"}
# Its custom resources wait for its own webhook, and no pod runs here to answer.
OWN_WEBHOOK = ("knative-serving",)


def wave_through(server):
    for plural in ("mutatingwebhookconfigurations", "validatingwebhookconfigurations"):
        path = f"/apis/admissionregistration.k8s.io/v1/{plural}"
        for each in server.get(path)["items"]:
            hooks = [
                {"name": hook["name"], "matchConditions": [{"name": "never", "expression": "false"}]}
                for hook in each["webhooks"]
            ]
            server.call(
                "PATCH",
                f"{path}/{each['metadata']['name']}",
                {"webhooks": hooks},
                content_type="application/strategic-merge-patch+json",
            )


@pytest.fixture(scope="module")
def server():
    with Cluster(controllers=False, scheduler=False) as running:
        for name in "abc":
            running.add_node(name, capacity={"cpu": "64"})
        yield running


@pytest.mark.parametrize("name", EVERY if SCALE > 1 else QUICK_SHARE)
def test_it_installs_once_or_is_refused_for_a_true_reason(server, name):
    arguments = (corpus.source(name), "--name", name, "-n", name, "--kubeconfig", server.kubeconfig)
    install = ("install", *arguments, "--create-namespace", "--no-wait", "--timeout", "20s")
    if name in REFUSED:
        assert REFUSED[name] in opfit(*install, status=1).stderr
        return
    if name in OWN_WEBHOOK:
        assert "failed calling webhook" in opfit(*install, "--timeout", "1s", status=1).stderr
        wave_through(server)
    opfit(*install)
    assert writes_during(server, lambda: opfit(*install)) == []
    # No pod runs, so no webhook would answer the next operator's objects.
    server.kubectl("delete", "validatingwebhookconfigurations,mutatingwebhookconfigurations", "--all")
