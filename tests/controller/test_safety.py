"""What a shared production cluster does to the controller: bad data, refused writes, operators' own objects."""

import json

import pytest

from opfit.data.paths import assign
from tests.controller.support import Space, apply, becomes, kill, owned
from tests.support.bundles import csv
from tests.support.controller import HOME
from tests.support.objects import TOLERATION, config_map, crd, data, pod_of, service, thing, workload
from tests.support.processes import eventually

ORIGINAL = "opfit.dev/original"
TOLERATE = {"tolerations": [TOLERATION]}
MIRROR = {"images": {"mirrors": [{"to": "m.test"}]}}
MOVE = {"ports": [{"from": 5000, "to": 5005}]}
LISTENER = "{args: ['--listen=:5000'], ports: [{containerPort: 5000}]}"
SERVICE = service("[{port: 80, targetPort: 5000}]")
POD = workload(kind="Pod")
PASSWORD = "s3cret"
CLUSTER_WIDE = data(f"""
labels: {{team: platform}}
annotations: {{contact: platform}}
proxy: {{https: 'http://me:{PASSWORD}@proxy.test:3128'}}
caBundle: {{configMap: corp-ca}}
podSecurity: restricted
defaultResources: {{requests: {{cpu: '0.05'}}}}
runtimeClassName: sandbox
""")


@pytest.fixture(scope="module", autouse=True)
def _runtime_classes(cluster):
    apply(cluster, thing("node.k8s.io/v1", "RuntimeClass", "sandbox", "handler: a", ""))
    apply(cluster, thing("node.k8s.io/v1", "RuntimeClass", "heavy", "{handler: b, overhead: {podFixed: {cpu: 1}}}", ""))


def target_port(space):
    return space.get("services", "svc")["spec"]["ports"][0]["targetPort"]


def refuse_updates(space, plural, message="frozen", unless="false"):
    """Returns the policy's binding, once the API server enforces it."""
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": [plural]}
    selector = {"matchLabels": {"kubernetes.io/metadata.name": space.name}}
    policy = {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": selector},
        "validations": [{"expression": unless, "message": message}],
    }
    version, binding = "admissionregistration.k8s.io/v1", {"policyName": space.name, "validationActions": ["Deny"]}
    apply(
        space.cluster,
        thing(version, "ValidatingAdmissionPolicy", space.name, {"spec": policy}, ""),
        thing(version, "ValidatingAdmissionPolicyBinding", space.name, {"spec": binding}, ""),
    )
    path = space.path(plural, "svc" if plural == "services" else "app")
    eventually(lambda: space.cluster.request("PATCH", path, {"metadata": {"labels": {"a": "b"}}})[0] == 422)
    return f"/apis/{version}/validatingadmissionpolicybindings/{space.name}"


def test_a_damaged_record_stops_only_its_own_object(space, cluster, controller):
    space.set_profile(TOLERATE)
    for name, field in (("huge", {"path": ["data", "a"], "made": 10**12}), ("empty", {"path": []})):
        record = json.dumps({"format": 1, "fields": [field]})
        space.apply(assign(config_map("{a: b}", name), ("metadata", "annotations"), {ORIGINAL: record}))
    becomes(space.findings, [("ConfigMap/empty", "original-unreadable"), ("ConfigMap/huge", "original-unreadable")])
    space.apply(workload())
    becomes(lambda: space.template().get("tolerations"), [TOLERATION])
    assert controller.page("/healthz") == "ok\n"
    cluster.call("PATCH", space.path("configmaps", "huge"), {"metadata": {"annotations": None}})
    becomes(space.findings, [("ConfigMap/empty", "original-unreadable")])


def test_an_object_that_is_nested_too_deep_for_python_does_not_stall_its_kind(space, cluster):
    space.apply(workload(name="deep"))
    entry = {
        "manager": "m",
        "operation": "Update",
        "apiVersion": "apps/v1",
        "fieldsType": "FieldsV1",
        "fieldsV1": "DEEP",
    }
    patch = json.dumps({"metadata": {"managedFields": [entry]}}).replace('"DEEP"', '{"f:a":' * 3000 + "{}" + "}" * 3000)
    cluster.kubectl("patch", "-n", space.name, "deployment/deep", "--type=merge", "--patch", patch)
    space.apply(workload())
    space.set_profile(TOLERATE)
    becomes(lambda: (space.template().get("tolerations"), space.status()["fitted"]), ([TOLERATION], 2))
    cluster.kubectl("delete", "-n", space.name, "deployment/deep")


def test_a_port_in_a_large_config_map_moves_with_a_small_record(space):
    text = "port: 5000\n" + "".join(f"setting{number:04}: some value\n" for number in range(5700))
    container = "{ports: [{containerPort: 5000}], volumeMounts: [{name: v, mountPath: /etc/app}]}"
    space.apply(
        config_map({"app.yaml": text}),
        SERVICE,
        workload(container, "{volumes: [{name: v, configMap: {name: config}}]}"),
    )

    def state():
        return space.get("configmaps", "config")["data"]["app.yaml"], target_port(space)

    space.set_profile(MOVE)
    becomes(state, (text.replace("port: 5000", "port: 5005"), 5005))
    assert len(text) > 135_000 > 400 > len(space.get("configmaps", "config")["metadata"]["annotations"][ORIGINAL])
    space.delete_profile()
    becomes(state, (text, 5000))


def test_a_move_waits_whole_while_one_of_its_writes_is_refused(space, cluster):
    space.apply(workload(LISTENER), SERVICE)
    binding = refuse_updates(space, "services")
    space.set_profile(TOLERATE | MOVE)
    becomes(space.findings, [("Service/svc", "write-refused")])
    assert ("5005" in str(space.template()), space.template()["tolerations"]) == (False, [TOLERATION])
    cluster.call("DELETE", binding)
    becomes(lambda: (space.template()["containers"][0]["args"], target_port(space)), (["--listen=:5005"], 5005))
    becomes(space.findings, [])


def test_a_move_is_taken_back_when_a_write_fails_after_its_dry_run(space, controller):
    space.apply(workload(LISTENER), SERVICE)
    refuse_updates(space, "deployments", unless="request.dryRun")
    space.set_profile(MOVE)

    def history():
        return [
            line["message"]
            for line in controller.logs()
            if (line.get("namespace"), line.get("object")) == (space.name, "Service/svc")
        ]

    becomes(history, ["fitted", "restored"])
    becomes(space.findings, [("Deployment/app", "write-refused")])
    assert ("5005" in str(space.template()), target_port(space)) == (False, 5000)
    space.delete_profile()


def test_a_service_that_an_operator_owns_prevents_the_move(space):
    space.apply(space.owned(SERVICE), workload(LISTENER))
    space.set_profile(MOVE)
    becomes(space.findings, [("Service/svc", "setting-unreachable")])
    assert ("5005" in str(space.template()), target_port(space)) == (False, 5000)


def test_the_service_of_an_olm_bundle_follows_its_operators_port(space, cluster):
    definition = crd({"x-kubernetes-preserve-unknown-fields": True}, "ClusterServiceVersion", "operators.coreos.com")
    apply(cluster, assign(definition, ("spec", "versions", 0, "name"), "v1alpha1"))
    cluster.wait_for_crds()
    operator = assign(csv(), ("spec", "install", "spec", "deployments", 0, "spec"), workload(LISTENER)["spec"])
    path = f"/apis/operators.coreos.com/v1alpha1/namespaces/{space.name}/clusterserviceversions"
    metadata = cluster.call("POST", path, assign(operator, ("metadata", "namespace"), space.name))["metadata"]
    space.apply(owned(SERVICE, operator["kind"], metadata["name"], metadata["uid"], operator["apiVersion"]))

    def state():
        return "--listen=:5005" in str(cluster.get(f"{path}/{metadata['name']}")["spec"]), target_port(space)

    space.set_profile(MOVE)
    becomes(state, (True, 5005))
    space.delete_profile()
    becomes(state, (False, 5000))


def test_an_entry_gets_its_pull_secret_only_where_it_matches(space, cluster):
    other = Space(cluster, "team-b")
    secret = {"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": "{}"}}
    apply(cluster, *(thing("v1", "Secret", name, secret, HOME) for name in ("own", "shared")))
    space.apply(workload(name="billing", replicas=0))
    other.apply(workload(name="web", replicas=0))
    entry = {"names": ["billing"], "imagePullSecrets": [{"name": "own"}]}
    space.set_profile(
        {"namespaces": [space.name, other.name], "imagePullSecrets": [{"name": "shared"}], "components": [entry]}
    )
    eventually(lambda: space.get("secrets", "own") and other.get("secrets", "shared"))
    space.set_profile({"namespaces": [space.name, other.name], "components": [entry]})
    eventually(lambda: other.get("secrets", "shared") is None)
    assert other.get("secrets", "own") is None


def test_images_that_an_operator_copied_follow_a_new_mirror_even_after_a_restart(space, controller):
    def admitted_image():
        return space.admitted(workload({"image": "m.test/docker.io/library/a:1"}, kind="Pod"))["spec"]["containers"][0][
            "image"
        ]

    space.set_profile(MIRROR)
    space.set_profile({"images": {"mirrors": [{"to": "new.test/all"}]}})
    assert admitted_image() == "new.test/all/docker.io/library/a:1"
    kill(controller)
    controller.start()
    becomes(admitted_image, "new.test/all/docker.io/library/a:1")


@pytest.mark.parametrize(("policy", "left"), [("Delete", 3), ("Retain", 1)])
def test_restoring_never_scales_down_a_stateful_set_that_would_lose_claims(space, policy, left):
    def state():
        live = space.get("statefulsets", "app")
        return live["spec"]["replicas"], "tolerations" in pod_of(live)

    database = workload(kind="StatefulSet", replicas=1)
    space.apply(assign(database, ("spec", "persistentVolumeClaimRetentionPolicy"), {"whenScaled": policy}))
    space.set_profile(TOLERATE | {"components": [{"names": ["app"], "replicas": 3}]})
    becomes(state, (3, True))
    space.delete_profile()
    becomes(state, (left, False))


def test_an_object_that_gets_an_owner_after_it_was_fitted_is_restored(space, cluster):
    space.apply(workload())
    original = space.template()
    space.set_profile(TOLERATE | MIRROR)
    becomes(lambda: space.template().get("tolerations"), [TOLERATION])
    cluster.call("PATCH", space.deployment_path, {"metadata": space.owned({})["metadata"]})
    becomes(space.template, original)
    assert ORIGINAL not in space.get("deployments", "app")["metadata"].get("annotations", {})


def test_a_new_ephemeral_container_is_fitted_and_an_old_one_is_left(space, cluster):
    def debug(name):
        cluster.kubectl("debug", "-n", space.name, "app", "--image=busybox:1", "--container", name, "--profile=legacy")
        return space.get("pods", "app")["spec"]["ephemeralContainers"]

    space.admitted(POD, dry_run=False)
    debug("before")
    space.set_profile(MIRROR | CLUSTER_WIDE | {"podSecurity": None})
    before, after = debug("after")
    assert (before["image"], after["image"]) == ("busybox:1", "m.test/docker.io/library/busybox:1")
    assert {each["name"].upper() for each in after["env"]} == {"HTTPS_PROXY", "NO_PROXY"}


def test_the_cluster_wide_settings_reach_a_new_pod(space, cluster):
    cluster.kubectl("label", "namespace", space.name, "pod-security.kubernetes.io/enforce=restricted")
    space.apply(config_map({"ca.crt": "a"}, "corp-ca"))
    space.set_profile(CLUSTER_WIDE | MIRROR)
    pod = space.admitted(workload(pod={"runtimeClassName": "heavy"}, kind="Pod"))
    container = pod["spec"]["containers"][0]
    assert pod["metadata"]["labels"] == {"app": "app", "team": "platform"}
    assert pod["metadata"]["annotations"] == {
        "contact": "platform",
        "image.opfit.dev/main": "example.com/app:1=m.test/example.com/app:1",
        "opfit.dev/profiles": space.name,
    }
    assert (pod["spec"]["runtimeClassName"], container["resources"]) == ("sandbox", {"requests": {"cpu": "50m"}})
    assert {"HTTPS_PROXY", "SSL_CERT_FILE"} <= {each["name"] for each in container["env"]}
    assert [each["name"][:8] for each in container["volumeMounts"]] == ["kube-api", "opfit-ca"]


def test_the_reconciler_carries_every_cluster_wide_setting_and_restores_it(space, cluster):
    def specs():
        found = (space.get("deployments", "app"), space.get("services", "svc"))
        return [(each["spec"], each["metadata"].get("labels")) for each in found]

    space.apply(workload(), SERVICE)
    original = specs()
    entry = data("""
        {names: [app], hostNetwork: true, podSecurity: null, securityContext: {runAsUser: 7, readOnlyRootFilesystem: true},
         volumes: [{name: keys, secret: {secretName: keys}}], volumeMounts: [{name: keys, mountPath: /keys, readOnly: false}]}""")
    space.apply(config_map({"ca.crt": "a"}, "corp-ca"))
    space.set_profile(CLUSTER_WIDE | {"moveNamespaces": {space.name: "other"}, "components": [entry]})
    pod = space.template()
    assert (pod["hostNetwork"], pod["securityContext"], pod["volumes"][0]["secret"]["secretName"]) == (
        True,
        {"runAsUser": 7},
        "keys",
    )
    assert [labels for _, labels in specs()] == [{"team": "platform"}] * 2
    assert "moveNamespaces" in str(space.status()["findings"])
    cluster.kubectl("label", "-n", space.name, "service/svc", "by=hand")
    space.delete_profile()
    becomes(specs, [original[0], (original[1][0], {"by": "hand"})])


def test_a_proxys_password_reaches_no_log_event_or_status(space, cluster, controller):
    space.apply(workload())
    refuse_updates(space, "deployments", f"{CLUSTER_WIDE['proxy']['https']} is not an approved proxy")
    space.set_profile({"proxy": CLUSTER_WIDE["proxy"]})
    becomes(space.findings, [("Deployment/app", "write-refused")])
    readers = (space.status, controller.logs, lambda: cluster.get("/api/v1/namespaces/default/events"))
    becomes(
        lambda: [("...@proxy.test" in text, PASSWORD in text) for text in (str(read()) for read in readers)],
        [(True, False)] * 3,
    )
    space.delete_profile()
