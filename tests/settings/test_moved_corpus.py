"""Each corpus distribution that has a namespace of its own moves to another."""

import pytest

from opfit.fitting import fit
from opfit.objects.scopes import own_namespace
from opfit.sources.load import load_sources
from tests.support import corpus
from tests.support.cli import opfit_json
from tests.support.cluster import Cluster
from tests.support.objects import as_yaml, profile

pytestmark = [corpus.needs_corpus, pytest.mark.slow]
WITH_A_NAMESPACE = (
    "cert-manager prometheus-operator argo-cd awx-operator cloudnative-pg flux katib keda knative-serving koperator "
    "metallb tekton-pipelines thundernetes rook strimzi"
).split()


@pytest.fixture(scope="module")
def server():
    # No pod runs here, so no operator's webhook would answer.
    plugins = "--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook"
    with Cluster(controllers=False, scheduler=False, apiserver_args=[plugins]) as running:
        yield running


@pytest.mark.parametrize("name", WITH_A_NAMESPACE)
def test_nothing_refers_to_the_old_namespace(name):
    loaded = load_sources([corpus.source(name)])
    old = own_namespace(loaded)
    moved = fit(loaded, profile(None, "--move-namespace", f"{old}=moved")).resources
    assert old and old not in {each.name if each.kind == "Namespace" else each.namespace for each in moved}
    lines = as_yaml(*(each.outline for each in moved)).splitlines()
    assert [line for line in lines if line.strip() == f"namespace: {old}" or f".{old}.svc" in line] == []


# Between them they have webhooks, a CRD's conversion webhook, an APIService and a binding in kube-system.
@pytest.mark.parametrize("name", ["keda", "metallb", "katib"])
def test_it_installs(server, name):
    old, new = own_namespace(load_sources([corpus.source(name)])), f"moved-{name[::-1]}"
    arguments = (corpus.source(name), "--move-namespace", f"{old}={new}", "-n", new)
    flags = ("--name", name, "--kubeconfig", server.kubeconfig, "--create-namespace", "--no-wait", "--skip-checks")
    installed = opfit_json("install", *arguments, *flags)["objects"]
    assert new in {each["namespace"] for each in installed}
    assert [each for each in installed if old in (each["namespace"], each["object"].removeprefix("Namespace/"))] == []
