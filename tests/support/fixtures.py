"""Fixtures for every test: the real programs on PATH, a real control plane on request, and never the user's cluster."""

import os

import pytest

from tests.support import corpus, tools
from tests.support.cluster import Cluster
from tests.support.stand_ins import Kubelet

# The fixtures that start a control plane or a registry, or install a release.
_SERVERS = {"cluster", "server", "target", "node_cluster", "released"}
_LONGEST = {"trial", "sandbox", "dask", "cluster", "controller", "docs"}


@pytest.fixture(scope="session", autouse=True)
def _isolated_environment(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("environment")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", tools.search_path())
        patch.setenv("KUBECONFIG", str(scratch / "no-kubeconfig"))
        patch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
        # Kubernetes and its tools then spend a tenth less time collecting garbage.
        patch.setenv("GOGC", "400")
        # Most tests start opfit afresh, and compiling it each time would take longer than they do.
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        patch.setenv("PYTHONPYCACHEPREFIX", os.environ.get("PYTHONPYCACHEPREFIX", str(tools.ROOT.parent / "bytecode")))
        for name in (
            "KUBECACHEDIR",
            "HELM_CACHE_HOME",
            "HELM_CONFIG_HOME",
            "HELM_DATA_HOME",
            "DOCKER_CONFIG",
            "OPFIT_CACHE",
        ):
            patch.setenv(name, str(scratch / name.lower()))
        yield


@pytest.fixture(scope="module")
def cluster(_isolated_environment):
    """A control plane with no nodes, shared by a module's tests. KUBECONFIG names it meanwhile."""
    with Cluster() as running, pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", str(running.kubeconfig))
        yield running


@pytest.fixture(scope="module")
def kubelet(cluster):
    with Kubelet(cluster) as running:
        yield running


@pytest.fixture(params=[3, 4], ids=["helm3", "helm4"])
def helm(request, monkeypatch):
    """Runs the test once with each Helm first on PATH, and gives its major version."""
    monkeypatch.setenv("PATH", tools.search_path(helm=request.param))
    return request.param


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`make test-quick` leaves out whatever is `slow`, which every test on a server or on the corpus is."""
    for item in items:
        if _SERVERS.intersection(item.fixturenames) or corpus.needs_corpus.mark in item.iter_markers():
            item.add_marker("slow")
    # The longest files start first, so that no worker is left alone with one at the end.
    items.sort(key=lambda item: item.path.parent.name not in _LONGEST)
