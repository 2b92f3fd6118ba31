"""The controller strands nothing: no pod away from its volume, and none without what it mounts or pulls with."""

import pytest

from opfit.sandbox.certificates import Authority
from tests.controller.support import apply, becomes, owned
from tests.support.controller import HOME
from tests.support.objects import config_map, crd, custom, data, required, service, thing, workload
from tests.support.processes import eventually

POD = workload(kind="Pod")
CLAIMED = "{volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}"


@pytest.fixture(scope="module", autouse=True)
def _nodes(cluster):
    for pool in ("disk", "infra"):
        cluster.add_node(pool, labels={"pool": pool})


def add_local_claim(space):
    common = {"accessModes": ["ReadWriteOnce"], "storageClassName": space.name}
    affinity = {
        "required": required({"pool": ["disk"]})["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    }
    volume = common | {"capacity": {"storage": "1Gi"}, "local": {"path": "/data"}, "nodeAffinity": affinity}
    volume["claimRef"] = {"namespace": space.name, "name": "data"}
    apply(space.cluster, thing("v1", "PersistentVolume", space.name, {"spec": volume}, ""))
    space.cluster.call("PATCH", f"/api/v1/persistentvolumes/{space.name}/status", {"status": {"phase": "Bound"}})


def mounted(pod):
    return [each for each in pod.get("volumes") or () if each["name"] == "opfit-ca-bundle"]


def test_no_pod_is_moved_away_from_its_volume(space, cluster):
    add_local_claim(space)
    apply(cluster, crd("properties: {nodeSelector: {type: object, additionalProperties: {type: string}}}"))
    cluster.wait_for_crds()
    space.apply(
        workload(pod=CLAIMED, replicas=0), workload(name="free", replicas=0), custom({"nodeSelector": {"pool": "disk"}})
    )
    uid = cluster.get(f"/apis/test.example.com/v1/namespaces/{space.name}/things/one")["metadata"]["uid"]
    space.apply(owned(workload(pod=CLAIMED, kind="Pod"), "Thing", "one", uid, "test.example.com/v1"))
    space.set_profile({"nodeSelector": {"pool": "infra"}})
    becomes(
        lambda: [each for each, code in space.findings() if code == "unschedulable"], ["Deployment/app", "Thing/one"]
    )
    assert "nodeSelector" not in space.template()
    assert space.status()["fitted"] == 1
    pods = (workload(pod=spec, kind="Pod", name="new") for spec in (CLAIMED, "{}"))
    assert [space.admitted(pod)["spec"].get("nodeSelector") for pod in pods] == [None, {"pool": "infra"}]


def test_a_profile_deletes_no_claim_by_scaling_down(space):
    database = workload(kind="StatefulSet", replicas=3)
    database["spec"]["persistentVolumeClaimRetentionPolicy"] = {"whenScaled": "Delete"}
    space.apply(database)
    space.set_profile({"components": [{"names": ["app"], "replicas": 1}]})
    becomes(space.findings, [("StatefulSet/app", "value-unrecoverable")])
    assert space.get("statefulsets", "app")["spec"]["replicas"] == 3


def test_a_ca_bundle_is_mounted_only_once_it_is_there_and_is_not_taken_away(space, cluster):
    space.apply(workload(replicas=0), config_map({"another-key": "a"}, "ca"))
    space.set_profile({"caBundle": {"configMap": "ca"}, "priorityClassName": "system-node-critical"})
    becomes(space.findings, [("ConfigMap/ca", "ca-bundle-missing")])
    assert (mounted(space.template()), mounted(space.admitted(POD)["spec"])) == ([], [])
    assert "priorityClassName" in space.template()
    space.apply(config_map({"ca.crt": "a"}, "ca"))
    eventually(lambda: mounted(space.template()) and mounted(space.admitted(POD)["spec"]))
    cluster.call("DELETE", space.path("configmaps", "ca"))
    becomes(space.findings, [("ConfigMap/ca", "ca-bundle-missing"), ("Deployment/app", "ca-bundle-missing")])
    assert mounted(space.template())
    space.apply(thing("v1", "Secret", "ca", {"stringData": {"tls.crt": "a"}}))
    space.set_profile({"caBundle": {"secret": "ca", "key": "tls.crt"}})
    eventually(lambda: "secret" in mounted(space.template())[0])


def test_the_copies_that_a_pod_uses_outlast_their_profile(space, cluster):
    secret = {"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": "{}"}}
    apply(cluster, *(thing("v1", "Secret", name, secret, HOME) for name in ("used", "unused")))
    pem = Authority().pem.decode()
    entry = {"names": ["idle"], "imagePullSecrets": [{"name": "unused"}]}
    space.apply(workload(name="idle", replicas=0))
    space.set_profile({"caBundle": {"pem": pem}, "imagePullSecrets": [{"name": "used"}], "components": [entry]})
    assert space.get("configmaps", "opfit-ca-bundle")["data"] == {"ca.crt": pem}
    assert mounted(space.admitted(POD, dry_run=False)["spec"])
    eventually(lambda: space.get("secrets", "unused"))
    space.delete_profile()
    becomes(lambda: space.get("secrets", "unused"), None)
    assert space.get("secrets", "used") and space.get("configmaps", "opfit-ca-bundle")
    cluster.call("DELETE", space.path("pods", "app"))
    becomes(lambda: (space.get("secrets", "used"), space.get("configmaps", "opfit-ca-bundle")), (None, None))


def test_a_new_pod_calls_the_services_beside_it_directly_and_a_new_service_restarts_nothing(space):
    def direct(pod):
        return next(each["value"] for each in pod["containers"][0]["env"] if each["name"] == "NO_PROXY").split(",")

    space.apply(workload(replicas=0))
    space.set_profile({"proxy": {"https": {"secret": "proxy", "key": "url"}}})
    space.admitted(POD, dry_run=False, name="early")
    template = space.template()
    space.apply(service("[{port: 80}]"))
    space.apply(service("[{port: 443, name: a}, {port: 8080, name: b}]", name="io"))
    eventually(lambda: {"svc", f"svc.{space.name}", "io:8080"} <= set(direct(space.admitted(POD)["spec"])))
    assert not {"io", "io:443"} & set(direct(space.admitted(POD)["spec"]))
    assert "$(NO_PROXY)" in direct(space.admitted(workload("envFrom: [{secretRef: {name: s}}]", kind="Pod"))["spec"])
    space.set_profile({"proxy": {"https": {"secret": "proxy", "key": "url"}}, "operatorVersions": {"rook": "1.0.0"}})
    assert (space.template(), space.status()["missedPods"]) == (template, 0)


def test_run_as_non_root_is_left_out_until_a_lock_shows_the_user(space):
    space.apply(workload({"image": "a.test/app:1"}, replicas=0))
    space.set_profile({"podSecurity": "restricted"})
    assert ("runAsNonRoot" in space.template()["securityContext"], space.findings()) == (
        False,
        [("Deployment/app", "image-user-unknown")],
    )
    space.set_profile(data("{podSecurity: restricted, images: {users: {'a.test/app:1': '65532'}}}"))
    assert (space.template()["securityContext"]["runAsNonRoot"], space.findings()) == (True, [])


def test_run_as_non_root_stays_on_fitted_workloads_until_the_kubelet_refuses_their_image(space):
    container = {"image": "a.test/app:1"}
    space.set_profile(data("{podSecurity: restricted, images: {users: {'a.test/app:1': '65532'}}}"))
    space.apply(workload(container, replicas=0), space.owned(workload(container, name="agent", kind="DaemonSet")))
    becomes(lambda: space.template().get("securityContext", {}).get("runAsNonRoot"), True)
    agent = f"/apis/apps/v1/namespaces/{space.name}/daemonsets/agent"
    before = space.template(), space.cluster.get(agent)["spec"]
    # This is how an earlier release left them: with the field, and with no lock in the Profile.
    space.set_profile({"podSecurity": "restricted"})
    assert (space.template(), space.cluster.get(agent)["spec"], space.findings()) == (*before, [])
    space.apply(workload(container, {"nodeName": "none"}, name="stuck", kind="Pod"))
    waiting = {
        "reason": "CreateContainerConfigError",
        "message": "container has runAsNonRoot and image will run as root",
    }
    status = container | {
        "name": "main",
        "imageID": "",
        "ready": False,
        "restartCount": 0,
        "state": {"waiting": waiting},
    }
    pod = f"/api/v1/namespaces/{space.name}/pods/stuck/status"
    space.cluster.call("PATCH", pod, {"status": {"containerStatuses": [status]}})
    becomes(lambda: "runAsNonRoot" in space.template()["securityContext"], False)
    becomes(space.findings, [("Deployment/app", "image-user-unknown")])
