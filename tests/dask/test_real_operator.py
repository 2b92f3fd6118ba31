"""The real Dask operator, on a cluster whose only node is tainted."""

import pytest

from tests.controller.support import Space, becomes, kill, owned
from tests.support import dask
from tests.support.controller import Controller, install_manifests
from tests.support.in_process import opfit
from tests.support.objects import TOLERATE, TOLERATION, config_map, write
from tests.support.processes import eventually
from tests.support.stand_ins import Kubelet

FLAGS = ("--mirror", "reg.test/m", "--pull-secret", "regcred", *TOLERATE)
SPEC = {
    "images": {"mirrors": [{"to": "reg.test/m"}]},
    "imagePullSecrets": [{"name": "regcred"}],
    "tolerations": [TOLERATION],
}
# Two schedulers, three workers and the job's runner.
PODS = 6


@pytest.fixture(scope="module", autouse=True)
def _node(cluster):
    def status_of(pod):
        """The operator deletes a job's cluster once its runner has finished, so that pod is left waiting."""
        return {} if pod["metadata"].get("labels", {}).get("dask.org/component") == "job-runner" else None

    cluster.add_node("infra", taints=["dedicated=infra:NoSchedule"])
    with Kubelet(cluster, status_of):
        yield


def work(namespace):
    return dask.dask_cluster("one", namespace), dask.dask_job("job", namespace)


def assert_fitted(pods):
    for pod in (each["spec"] for each in pods):
        assert [container["image"] for container in pod["containers"]] == [f"reg.test/m/{dask.IMAGE}"]
        assert (pod["tolerations"].count(TOLERATION), pod["nodeName"]) == (1, "infra")
        assert pod["imagePullSecrets"] == [{"name": "regcred"}]


def leftovers(cluster):
    """All that the operator made or holds, in any namespace."""
    selected = ("/api/v1/pods", "/api/v1/services", "/apis/apps/v1/deployments")
    paths = [f"{path}?labelSelector=dask.org/component" for path in selected]
    paths += [f"{dask.API}/{plural}" for plural in ("daskclusters", "daskjobs", "daskworkergroups")]
    return [item["metadata"]["name"] for path in paths for item in (cluster.get(path) or {}).get("items", ())]


def wait_for_the_garbage_collector(cluster):
    """It looks for new kinds every 30 seconds, and never collects for a kind that came and went in between."""
    cluster.apply(owned(config_map("{}", "orphan", "default"), "DaskCluster", api_version="kubernetes.dask.org/v1"))
    eventually(lambda: not cluster.get("/api/v1/namespaces/default/configmaps/orphan"), timeout=240)


@pytest.fixture(scope="module")
def sources(cluster, tmp_path_factory):
    """The sources of the release `dask`, whose operator serves every namespace until the last test removes it."""
    files = dask.chart(), write(tmp_path_factory.mktemp("dask") / "work.yaml", *work("dask"))
    opfit("install", *files, "--name", "dask", "-n", "dask", "--create-namespace", *FLAGS)
    with dask.DaskOperator(cluster):
        yield files


def test_through_install(cluster, sources):
    assert_fitted(dask.scheduled_pods(cluster, "dask", PODS))
    assert f"reg.test/m/{dask.IMAGE}" in opfit("mirror", *sources, "--mirror", "reg.test/m", "--dry-run").stdout


@pytest.mark.parametrize("flags", [[], ["--watch-recipe", "dask"]], ids=["admission", "recipe"])
def test_through_the_controller_alone(cluster, sources, flags):
    install_manifests(cluster, *flags)
    space = Space(cluster, f"work-{len(flags)}")
    path = f"{dask.API}/namespaces/{space.name}/daskclusters/one"
    with Controller(cluster) as controller:
        space.set_profile(SPEC)
        space.apply(*work(space.name))
        assert_fitted(dask.scheduled_pods(cluster, space.name, PODS))
        # The controller watches the operator's resources only where it has been given the rights.
        assert ("DaskCluster" in [line.get("kind") for line in controller.logs()]) == bool(flags)
        becomes(lambda: "reg.test" in str(cluster.get(path)["spec"]), bool(flags))
        cluster.call("PATCH", path, {"spec": {"worker": {"replicas": 3}}})
        assert_fitted(dask.scheduled_pods(cluster, space.name, PODS + 1))
        becomes(lambda: (space.status()["backoffs"], space.status()["missedPods"]), ([], 0))
        assert [line for line in controller.logs() if "trace" in line] == []
        space.delete_profile()
        becomes(lambda: "reg.test" in str(cluster.get(path)["spec"]), False)
        kill(controller)


def test_uninstall_leaves_nothing_in_any_namespace(cluster, sources):
    # Only the operator can remove its finalizer, and it loses its rights when the release goes.
    Space(cluster, "tenant").apply(dask.dask_cluster("theirs", "tenant"))
    eventually(lambda: cluster.get(f"{dask.API}/namespaces/tenant/daskclusters/theirs")["metadata"].get("finalizers"))
    wait_for_the_garbage_collector(cluster)
    opfit("uninstall", "dask", "-n", "dask", "--delete-data")
    crds = cluster.get("/apis/apiextensions.k8s.io/v1/customresourcedefinitions")["items"]
    assert "kubernetes.dask.org" not in [each["spec"]["group"] for each in crds]
    eventually(lambda: not leftovers(cluster), "the operator's objects to go", timeout=180)
