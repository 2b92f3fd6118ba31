"""What others added stays, and what the server would refuse is found before any write."""

import os
import pty
import subprocess
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from opfit.actions.install import InstallOptions, apply_install, plan_install
from opfit.actions.release import Release
from opfit.cluster.client import connect
from opfit.cluster.release.inventory import Inventory, Item, ReleaseRef, Stored, read_inventory, write_inventory
from opfit.data.paths import assign
from opfit.objects.identity import ObjectRef
from opfit.system.errors import OperationError
from tests.cluster.support import Releases, opfit, opfit_json, writes_during
from tests.support.cli import OPFIT
from tests.support.objects import (
    TOLERATE,
    config_map,
    crd,
    custom,
    pod_of,
    profile_document,
    service,
    thing,
    workload,
    write,
)
from tests.support.processes import eventually

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
RBAC = "rbac.authorization.k8s.io"
QUICK = ("--no-wait", "--skip-checks")
MAIN = config_map({"a": "b"}, "main")


def maps(count):
    return [config_map({"a": "b"}, f"m{number}") for number in range(count)]


def refused(releases, bodies, *flags):
    """What an install says that must stop before its first write."""
    said = []
    assert writes_during(releases.cluster, lambda: said.append(releases.install(bodies, *flags, status=1).stderr)) == []
    return said[0]


def test_replicas_that_another_manager_set_stay_unless_the_profile_sets_them(releases, tmp_path):
    def replicas():
        return releases.get("statefulsets", "app")["spec"]["replicas"]

    database = workload(kind="StatefulSet", replicas=1)
    database["spec"]["persistentVolumeClaimRetentionPolicy"] = {"whenScaled": "Delete"}
    releases.install([database], *QUICK)
    releases.kubectl("scale", "statefulset/app", "--replicas=3")
    assert releases.diff([database]).stdout == ""
    assert "its 3 replicas" in releases.install([database], *QUICK, *TOLERATE).stderr
    renamed = assign(database, ("spec", "serviceName"), "other")
    assert "spec.serviceName of StatefulSet/app is immutable" in refused(releases, [renamed], *QUICK)
    for _ in range(2):
        releases.install([renamed], *QUICK, "--recreate", "StatefulSet/app")
        assert replicas() == 3
    two = write(tmp_path / "profile.yaml", profile_document("components: [{names: [app], replicas: 2}]"))
    assert "deletes the claims" in releases.install([renamed], *QUICK, "-p", two).stderr
    assert replicas() == 2
    # The server records no owner for either of these.
    for count in (0, 4):
        releases.kubectl("scale", "statefulset/app", f"--replicas={count}")
        releases.install([renamed], *QUICK)
        assert replicas() == count


@pytest.mark.parametrize("replicas", [1, None])
def test_a_source_with_fewer_replicas_deletes_claims_only_with_delete_data(releases, replicas):
    def database(count):
        policy = ("spec", "persistentVolumeClaimRetentionPolicy")
        return [assign(workload(kind="StatefulSet", replicas=count), policy, {"whenScaled": "Delete"})]

    releases.install(database(3), *QUICK)
    assert "[value-unrecoverable]" in refused(releases, database(replicas), *QUICK)
    assert "claims of StatefulSet/app" in releases.install(database(replicas), *QUICK, "--delete-data").stderr


def test_a_custom_resource_stays_scaled_whatever_its_crd_calls_the_count(releases, cluster):
    scale = {"scale": {"specReplicasPath": ".spec.instances", "statusReplicasPath": ".status.instances"}}
    kind = crd("x-kubernetes-preserve-unknown-fields: true", "Database")
    releases.install([assign(kind, ("spec", "versions", 0, "subresources"), scale)], *QUICK, name="operator")
    cluster.wait_for_crds()
    path = f"/apis/test.example.com/v1/namespaces/{releases.namespace}/databases/one"
    releases.install([custom("instances: 1", kind="Database")], *QUICK)
    for count in (3, 0):
        releases.kubectl("scale", "database/one", f"--replicas={count}")
        releases.install([custom({"instances": 1, "other": count}, kind="Database")], *QUICK)
        assert cluster.get(path)["spec"] == {"instances": count, "other": count}


@pytest.mark.parametrize("installer", [["apply"], ["apply", "--server-side"]])
@pytest.mark.parametrize("shipped", [{}, {"data": None}, {"data": {"password": ""}}])
def test_keys_that_the_user_filled_in_survive_adoption_and_uninstall(releases, installer, shipped):
    filled = thing("v1", "Secret", "s", {"stringData": {"password": "hunter2"}}, "", labels={"mine": "yes"})
    releases.kubectl(*installer, "-f", "-", bodies=[filled])
    empty = [thing("v1", "Secret", "s", shipped)]
    assert "-  password" not in releases.diff(empty, "--adopt", status=1).stdout
    releases.install(empty, *QUICK, "--adopt", "--strict")
    releases.install([thing("v1", "Secret", "s")], *QUICK)
    assert "kept       Secret/s" in releases.uninstall().stderr
    assert (releases.secret("s"), releases.get("secrets", "s")["metadata"]["labels"]) == (
        {"password": "hunter2"},
        {"mine": "yes"},
    )
    releases.uninstall("--delete-data")
    assert releases.names("secrets") == set()


def test_a_key_without_an_owner_stays_when_the_sources_last_key_goes(releases):
    releases.install([thing("v1", "Secret", "s", {"stringData": {"a": "1"}})], *QUICK)
    # The server records `stringData` as this manager's, and nobody as the owner of `data.mine`.
    releases.kubectl(
        "apply", "--server-side", "-f", "-", bodies=[thing("v1", "Secret", "s", {"stringData": {"mine": "2"}}, "")]
    )
    releases.install([thing("v1", "Secret", "s")], *QUICK)
    assert releases.secret("s") == {"mine": "2"}


def test_a_secret_value_that_was_set_in_the_cluster_is_only_overwritten_on_request(releases):
    bodies = [thing("v1", "Secret", "s", {"stringData": {"password": "changeme"}})]
    releases.install(bodies)
    releases.kubectl("patch", "secret/s", "-p", '{"stringData": {"password": "real"}}')
    assert "[value-kept]" in releases.install(bodies).stderr
    assert releases.secret("s") == {"password": "real"}
    releases.install(bodies, "--recreate", "secret/s")
    assert releases.secret("s") == {"password": "changeme"}


def test_a_number_in_a_secret_is_not_turned_into_some_other_text(releases):
    releases.install([thing("v1", "Secret", "s", {"stringData": {"pin": 0}})], *QUICK, status=1)
    assert releases.get("secrets", "s") is None


def test_adopting_what_a_former_release_kept_loses_no_key(releases):
    keep = {"helm.sh/resource-policy": "keep"}
    releases.install([thing("v1", "Secret", "s", {"stringData": {"old": "1"}}, annotations=keep)])
    releases.uninstall()
    releases.install([thing("v1", "Secret", "s", {"stringData": {"new": "2"}})], "--adopt", name="other")
    assert releases.secret("s") == {"old": "1", "new": "2"}


def test_a_namespace_and_a_crd_that_another_release_uses_are_not_pruned(releases, cluster, tmp_path):
    releases.install([MAIN, crd("{}", "Used"), thing("v1", "Namespace", "used")])
    cluster.wait_for_crds()
    guest = write(tmp_path / "guest.yaml", custom("{}", kind="Used", namespace="used"))
    opfit("install", guest, "--name", "guest", "-n", "used")
    said = releases.install([MAIN], "--delete-data").stderr
    assert said.count("it is needed by the release used/guest") == 2
    assert cluster.get("/apis/test.example.com/v1/namespaces/used/useds/one")
    assert "deletionTimestamp" not in cluster.get("/api/v1/namespaces/used")["metadata"]


def test_pruning_most_of_a_release_is_a_warning_and_a_terminal_asks(releases):
    releases.install(maps(17))
    assert "[prune-large]" in refused(releases, [MAIN], "--strict")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"n\n")
    command = [OPFIT, *map(str, releases.arguments("install", [MAIN]))]
    assert subprocess.run(command, stdin=terminal, stdout=terminal, stderr=terminal, timeout=120).returncode == 1
    assert len(releases.names("configmaps")) == 17
    assert "[prune-large]" not in releases.install(maps(14)).stderr
    releases.install([MAIN])
    assert releases.names("configmaps") == {"main"}


def test_of_two_releases_with_the_same_objects_one_is_refused(releases, cluster):
    source, client = str(releases.arguments("install", [*maps(20), workload()])[1]), connect()
    options = InstallOptions(wait=False, skip_checks=True)
    plans = [
        plan_install(client, Release(sources=[source], name=n, namespace=releases.namespace), options) for n in "ab"
    ]
    with ThreadPoolExecutor(2) as pool:
        errors = [each.exception() for each in [pool.submit(apply_install, plan) for plan in plans]]
    assert sorted(isinstance(each, OperationError) for each in errors) == [False, True]
    objects = [releases.get("configmaps", f"m{number}") for number in range(20)] + [releases.get("deployments", "app")]
    winner = "ab"[errors.index(None)]
    assert {each["metadata"]["annotations"]["opfit.dev/release"] for each in objects} == {
        f"{releases.namespace}/{winner}"
    }


def test_what_happens_between_the_plan_and_the_write_is_not_overwritten(releases):
    releases.install([workload(replicas=1), MAIN], *QUICK)
    source = str(releases.arguments("install", [workload({"image": "a:2"}, replicas=1)])[1])
    release = Release(sources=[source], name="demo", namespace=releases.namespace)
    planned = plan_install(connect(), release, InstallOptions(wait=False, skip_checks=True))
    releases.kubectl("scale", "deployment/app", "--replicas=2")
    releases.kubectl("patch", "configmap/main", "-p", '{"data": {"mine": "1"}}')
    with pytest.raises(OperationError, match="has just gained mine"):
        apply_install(planned)
    assert (releases.get("deployments", "app")["spec"]["replicas"], releases.names("configmaps")) == (2, {"main"})


def test_a_release_is_planned_on_what_an_earlier_one_will_bring(releases, cluster, tmp_path):
    first = write(tmp_path / "first.yaml", crd("{}", "Early"), thing("v1", "Namespace", "early", namespace=""))
    second = write(tmp_path / "second.yaml", custom("{}", kind="Early", namespace="early"))
    client, later = connect(), Release(sources=[str(second)], name="second", namespace="early")
    plans = [plan_install(client, Release(sources=[str(first)], name="first", namespace=releases.namespace))]
    assert not plan_install(client, later).ok
    plans.append(plan_install(client, later, InstallOptions(strict=True), plans[0].fitted.resources))
    assert [apply_install(each).ok for each in plans] == [True, True]
    assert cluster.get("/apis/test.example.com/v1/namespaces/early/earlys/one")


def test_others_resources_go_while_the_operator_runs(releases, cluster):
    releases.install([crd("{}", "Held"), workload()], *QUICK)
    cluster.wait_for_crds()
    path = "/apis/test.example.com/v1/namespaces/default/helds"
    cluster.call(
        "POST", path, assign(custom("{}", kind="Held", namespace="default"), ("metadata", "finalizers"), ["a.b/c"])
    )
    said = releases.uninstall("--delete-data", "--timeout", "1s", status=1).stderr
    assert "Held/one in default was not gone in time: it is held by a.b/c" in said
    assert releases.get("deployments", "app")
    cluster.call("PATCH", f"{path}/one", {"metadata": {"finalizers": []}})
    releases.uninstall("--delete-data")
    assert (cluster.get(f"{CRDS}/helds.test.example.com"), releases.names("deployments")) == (None, set())


def test_uninstall_fails_while_a_finalizer_holds_any_object(releases):
    releases.install([MAIN], *QUICK)
    releases.kubectl("patch", "configmap/main", "-p", '{"metadata": {"finalizers": ["a.b/c"]}}')
    assert "it is held by a.b/c" in releases.uninstall("--timeout", "0s", status=1).stderr
    releases.kubectl("patch", "configmap/main", "-p", '{"metadata": {"finalizers": null}}')
    releases.uninstall()
    assert releases.names("secrets") == set()


def binding(role):
    return thing(f"{RBAC}/v1", "RoleBinding", "app", {"roleRef": {"apiGroup": RBAC, "kind": "Role", "name": role}})


@pytest.mark.parametrize(
    ("old", "new", "field"),
    [
        (
            workload(),
            assign(workload(labels={"b": "c"}), ("spec", "selector", "matchLabels", "b"), "c"),
            "spec.selector",
        ),
        (binding("old"), binding("new"), "roleRef"),
        (
            service("[{port: 80}]", name="app"),
            service("[{port: 80}]", "{clusterIP: None}", name="app"),
            "spec.clusterIP",
        ),
    ],
)
def test_an_immutable_field_is_named_and_recreate_replaces_the_object(releases, old, new, field):
    label = f"{old['kind']}/app"
    releases.install([old], *QUICK)
    said = refused(releases, [new, MAIN], *QUICK)
    assert f"{field} of {label} is immutable" in said and f"--recreate {label}" in said and "[field-immutable]" in said
    assert "[field-immutable]" in releases.diff([new], status=2).stderr
    if field != "spec.clusterIP":
        invalid = assign(new, ("metadata", "labels"), {"a": "not valid"})
        assert "[write-refused]" in refused(releases, [invalid], *QUICK, "--recreate", label)
    assert f"recreated  {label}" in releases.install([new], *QUICK, "--recreate", label).stderr
    assert releases.diff([new]).stdout == ""
    assert "no such object" in releases.install([new], *QUICK, "--recreate", "Pod/x", status=2).stderr


def test_recreating_a_claim_needs_delete_data_too(releases):
    def claim(mode):
        return thing(
            "v1",
            "PersistentVolumeClaim",
            "c",
            f"spec: {{accessModes: [{mode}], resources: {{requests: {{storage: 1Gi}}}}}}",
        )

    releases.install([claim("ReadWriteOnce")])
    assert "--delete-data" in refused(releases, [claim("ReadWriteMany")], "--recreate", "PersistentVolumeClaim/c")


@pytest.mark.parametrize(
    ("kind", "name", "type"), [("Deployment", "strategy", "Recreate"), ("StatefulSet", "updateStrategy", "OnDelete")]
)
def test_a_servers_default_does_not_block_another_strategy(releases, kind, name, type):
    releases.install([workload(kind=kind)], *QUICK)
    changed = [assign(workload(kind=kind), ("spec", name), {"type": type})]
    assert "-    rollingUpdate:" in releases.diff(changed, status=1).stdout
    releases.install(changed, *QUICK)
    assert releases.get(f"{kind.lower()}s", "app")["spec"][name] == {"type": type}
    assert releases.diff(changed).stdout == ""


@pytest.mark.parametrize("port", ["{name: hook, containerPort: 9443}", "{containerPort: 9443}"])
def test_a_moved_port_replaces_another_managers_and_an_edit_by_hand_stays(releases, port):
    bodies = [workload(f"{{args: [--port=9443], ports: [{port}]}}", namespace="")]
    releases.kubectl("apply", "--server-side", "--field-manager=some-gitops", "-f", "-", bodies=bodies)
    releases.kubectl("set", "env", "deployment/app", "BY=hand")
    text = releases.diff(bodies, "--adopt", "--port", "9443=9444", status=1).stdout
    assert "-        - containerPort: 9443" in text and "-        - name: BY" not in text
    releases.install(bodies, *QUICK, "--adopt", "--port", "9443=9444")
    [container] = pod_of(releases.get("deployments", "app"))["containers"]
    assert ([each["containerPort"] for each in container["ports"]], len(container["env"])) == ([9444], 1)


def test_a_moved_port_replaces_one_that_kubectl_applied_over_the_release(releases):
    bodies = [workload("{args: [--port=9443], ports: [{name: hook, containerPort: 9443}]}", namespace="")]
    releases.install(bodies, *QUICK)
    releases.kubectl("apply", "--server-side", "-f", "-", bodies=bodies)
    releases.install(bodies, *QUICK, "--port", "9443=9444")
    assert len(pod_of(releases.get("deployments", "app"))["containers"][0]["ports"]) == 1


def test_the_last_of_a_repeated_variable_wins(releases):
    env = "[{name: A, value: all}, {name: B, value: $(A)}, {name: A, value: '$(A),team'}]"
    assert "[env-duplicate]" in releases.install([workload(f"env: {env}")], "--no-wait", "--skip-checks").stderr
    assert pod_of(releases.get("deployments", "app"))["containers"][0]["env"] == [
        {"name": "B", "value": "all"},
        {"name": "A", "value": "all,team"},
    ]


def test_dropping_a_stored_crd_version_is_an_error_and_no_longer_serving_one_a_warning(releases):
    def versioned(**versions):
        body = crd("{}", "Versioned")
        [first] = body["spec"]["versions"]
        listed = [
            first | {"name": name, "served": served, "storage": name == max(versions)}
            for name, served in versions.items()
        ]
        return [assign(body, ("spec", "versions"), listed)]

    def checked(bodies, status):
        findings = opfit_json(*releases.arguments("check", bodies, "--cluster"), status=status)["findings"]
        return [(each["code"], each["severity"]) for each in findings]

    releases.install(versioned(v1=True))
    assert checked(versioned(v2=True), 1) == [("crd-version-removed", "error")]
    assert refused(releases, versioned(v2=True)).count("error:") == 1
    assert checked(versioned(v1=False, v2=True), 0) == [("crd-version-removed", "warning")]
    assert "[crd-version-removed]" in releases.install(versioned(v1=False, v2=True)).stderr


@pytest.mark.parametrize("mend", ["ignore", "drop", "uninstall"])
def test_a_failing_webhook_on_secrets_does_not_lock_its_release_out(releases, cluster, mend):
    def guard(policy):
        webhook = {
            "name": "secrets.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": policy,
            "clientConfig": {"service": {"name": "none", "namespace": releases.namespace}},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": releases.namespace}},
            "rules": [{"apiGroups": [""], "apiVersions": ["*"], "resources": ["secrets"], "operations": ["*"]}],
        }
        return thing(
            "admissionregistration.k8s.io/v1",
            "ValidatingWebhookConfiguration",
            releases.namespace,
            {"webhooks": [webhook]},
        )

    def is_blocked():
        return cluster.request("POST", f"{releases.path('secrets')}?dryRun=All", {"metadata": {"name": "x"}})[0] == 500

    def secret(value):
        return thing("v1", "Secret", "s", {"stringData": {"a": value}})

    releases.install([secret("1"), guard("Fail")], *QUICK)
    eventually(is_blocked)
    releases.install([secret("1"), guard("Fail"), MAIN], *QUICK)
    assert is_blocked() and releases.diff([secret("1"), guard("Fail"), MAIN]).stdout == ""
    if mend == "uninstall":
        releases.uninstall()
        assert releases.names("secrets") == set()
    else:
        releases.install([secret("2"), MAIN, *([guard("Ignore")] if mend == "ignore" else [])], *QUICK)
        assert releases.secret("s") == {"a": "2"}


def test_a_large_inventory_is_compressed_and_one_too_large_is_refused_first(releases, monkeypatch):
    random, client, release = Random(1), connect(), ReleaseRef("large", releases.namespace)
    names = [random.randbytes(125).hex() for _ in range(3700)]
    inventory = Inventory(
        items=[Item(ObjectRef("", "ConfigMap", releases.namespace, name), name[:16]) for name in names]
    )
    write_inventory(client, Stored(release, Inventory()), inventory)
    assert read_inventory(client, release).inventory == inventory
    monkeypatch.setattr("opfit.cluster.release.inventory._SECRET_BYTES", 8000)
    assert "[release-too-large]" in refused(releases, [config_map({}, name) for name in names[:60]], *QUICK)


def test_a_servers_warning_fails_a_strict_dry_run(cluster, tmp_path):
    releases = Releases(cluster, "restricted", tmp_path)
    cluster.kubectl("label", "namespace", "restricted", "pod-security.kubernetes.io/warn=restricted")
    assert "[pod-security]" in refused(releases, [workload()], *QUICK, "--dry-run", "--strict")


def test_diff_masks_variables_that_the_profile_sets_and_any_field_of_a_secret(releases):
    releases.install([workload()], *QUICK, "--env", "app:OLD=hunter1", "--env", "app:TOKEN=hunter2")
    flags = ("--env", "app:TOKEN=hunter4", "--proxy", "http://me:hunter5@proxy.example.com")
    text = releases.diff([workload()], *flags, status=1).stdout
    assert "hunter" not in text and "value: '*** (after)'" in text and "http://***@proxy.example.com" in text
    misspelt = [thing("v1", "Secret", "s", {"stringdata": {"password": "hunter3"}})]
    # The server cannot judge an object whose namespace is missing, and then it is shown.
    for namespace in (releases.namespace, "not-there"):
        releases.namespace = namespace
        done = releases.diff(misspelt, status=None)
        assert "hunter" not in done.stdout + done.stderr and "stringdata" in done.stdout + done.stderr
