"""The controller beside Kubernetes' own controllers and scheduler, which make pods and give them nodes."""

import json
import time

import pytest

from opfit.data.paths import assign
from tests.controller.support import becomes
from tests.support.objects import (
    TOLERATION,
    pod_of,
    required,
    workload,
)
from tests.support.processes import eventually

TOLERATE = {"tolerations": [TOLERATION]}
MIRROR = {"images": {"mirrors": [{"to": "m.test"}]}}
OWN = {"key": "own", "operator": "Exists"}
SCHEDULES_PODS = True


def nodes_of_pods(space):
    return [pod["spec"].get("nodeName") for pod in space.pods()]


@pytest.fixture(scope="module", autouse=True)
def _node(cluster, kubelet):
    cluster.add_node("infra", taints=["dedicated=infra:NoSchedule"])


def test_a_profile_fits_a_deployment_keeps_it_so_and_restores_it(space, cluster):
    space.apply(workload(pod={"tolerations": [OWN]}))
    original = cluster.get(space.deployment_path)["spec"]
    becomes(lambda: nodes_of_pods(space), [None])
    space.set_profile(TOLERATE)
    assert space.template()["tolerations"] == [OWN, TOLERATION]
    becomes(lambda: nodes_of_pods(space), ["infra"])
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
    eventually(lambda: None in nodes_of_pods(space))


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
    space.apply(space.owned(workload()))
    becomes(lambda: nodes_of_pods(space), ["infra"])
    assert cluster.get(space.deployment_path)["metadata"]["generation"] == 1


def test_at_rest_only_the_lease_is_written(space, cluster):
    space.apply(workload(), workload(name="agent", kind="DaemonSet"))
    space.set_profile(
        TOLERATE | MIRROR | {"components": [{"names": ["app"], "resources": {"limits": {"cpu": "1000m"}}}]}
    )
    cluster.kubectl("rollout", "status", "-n", space.name, "deployment/app")
    becomes(lambda: space.status()["missedPods"], 0)
    time.sleep(2)
    before = len(cluster.writes())
    time.sleep(3)
    assert {each["objectRef"]["resource"] for each in cluster.writes()[before:]} == {"leases"}


def test_an_operators_daemon_set_is_fitted_at_admission_follows_the_profile_and_is_restored(space, cluster):
    agent, path = space.owned(workload(kind="DaemonSet")), space.path("daemonsets", "app")
    cluster.call(
        "PATCH", f"/api/v1/namespaces/{space.name}/serviceaccounts/default", {"imagePullSecrets": [{"name": "own"}]}
    )
    space.set_profile(TOLERATE | MIRROR | {"nodeSelector": {"pool": "none"}, "imagePullSecrets": [{"name": "s"}]})
    space.apply(agent)
    becomes(lambda: nodes_of_pods(space), ["infra"])
    assert space.pods()[0]["spec"]["imagePullSecrets"] == [{"name": "own"}, {"name": "s"}]
    fitted = cluster.get(path)
    # An operator that writes its own version again causes no rollout.
    cluster.call("PUT", path, assign(agent, ("metadata", "namespace"), space.name))
    space.apply(agent)
    assert cluster.get(path)["metadata"]["generation"] == fitted["metadata"]["generation"]
    space.set_profile(TOLERATE | {"images": {"mirrors": [{"to": "new.test"}]}})
    assert pod_of(cluster.get(path))["containers"][0]["image"] == "new.test/example.com/app:1"
    space.delete_profile()
    becomes(lambda: "tolerations" in pod_of(cluster.get(path)), False)
    assert not any(
        word in str(assign(cluster.get(path), ("metadata", "managedFields"), [])) for word in ("opfit", "new.test")
    )


def test_an_operators_daemon_set_from_before_the_profile_is_reported(space, cluster):
    space.apply(space.owned(workload(kind="DaemonSet")))
    space.set_profile(TOLERATE)
    becomes(space.findings, [("DaemonSet/app", "daemonset-unfitted")])
    assert (space.status()["conditions"][0]["status"], space.pods()) == ("False", [])
    cluster.kubectl(*space.status()["findings"][0]["message"].partition("kubectl ")[2].split())
    becomes(lambda: (nodes_of_pods(space), space.findings()), (["infra"], []))


def test_a_pod_that_names_its_node_is_not_narrowed(space):
    space.set_profile(TOLERATE | {"nodeSelector": {"pool": "other"}})
    by_label, by_pool = {"kubernetes.io/hostname": ["infra"]}, {"pool": ["a"]}
    by_field = json.loads(json.dumps(required({"metadata.name": ["infra"]})).replace("Expressions", "Fields"))
    pinned = [
        {"nodeSelector": {"kubernetes.io/hostname": "infra"}},
        {"affinity": by_field},
        {"affinity": required(by_label)},
    ]
    for number, pod in enumerate(pinned):
        space.admitted(workload(pod=pod, name=f"pinned-{number}", kind="Pod"), dry_run=False)
    becomes(lambda: nodes_of_pods(space), ["infra"] * 3)
    loose = space.admitted(workload(pod={"affinity": required(by_label, by_pool)}, kind="Pod"))
    assert loose["spec"]["nodeSelector"] == {"pool": "other"}
