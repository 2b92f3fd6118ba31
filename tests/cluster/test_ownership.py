"""What others added, scaled or need stays."""

import os
import pty
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from opfit.actions.install import InstallOptions, apply_install, plan_install
from opfit.actions.release import Release
from opfit.cluster.client import connect
from opfit.data.paths import assign
from opfit.system.errors import OperationError
from tests.cluster.support import MAIN, QUICK, opfit, refused
from tests.support.cli import OPFIT
from tests.support.objects import (
    TOLERATE,
    config_map,
    crd,
    custom,
    profile_document,
    thing,
    workload,
    write,
)

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def maps(count):
    return [config_map({"a": "b"}, f"m{number}") for number in range(count)]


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


@pytest.mark.parametrize(
    ("installer", "shipped"),
    [
        (["apply"], {"data": None}),
        (["apply"], {"data": {"password": ""}}),
        (["apply", "--server-side"], {}),
        (["apply", "--server-side"], {"data": {"password": ""}}),
    ],
)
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
