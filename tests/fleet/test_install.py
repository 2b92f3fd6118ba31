"""A fleet on two real control planes."""

import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.fleet.forked import forked_json, forked_opfit
from tests.fleet.support import (
    GENERATED_SECRET,
    fleet,
    patch_of,
    publish,
    serving,
    tree,
    write_app,
    write_chart,
    write_fleet,
    write_profile,
)
from tests.support import registry as images
from tests.support.bundles import csv
from tests.support.cli import OPFIT, run
from tests.support.cluster import Cluster
from tests.support.objects import TOLERATION, config_map, crd, custom, data, pod_of, service, thing, workload, write
from tests.support.processes import eventually
from tests.support.registry import Registry
from tests.support.stand_ins import Kubelet

pytestmark = pytest.mark.slow
BOTH = "[{name: prod, context: prod}, {name: dev, context: dev}]"
PROD = "[{name: prod, context: prod}]"
NEVER_READY = "{nodeSelector: {pool: absent}}"


@pytest.fixture(scope="module")
def clusters(_isolated_environment, tmp_path_factory):
    """One kubeconfig reaches both, and its current context is prod."""
    with ExitStack() as stack:
        running = {name: stack.enter_context(Cluster()) for name in ("prod", "dev")}
        merged = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "prod",
            "clusters": [],
            "users": [],
            "contexts": [],
        }
        for name, cluster in running.items():
            stack.enter_context(Kubelet(cluster))
            cluster.add_node("plain")
            cluster.add_node("infra", {"pool": "infra"}, ["dedicated=infra:NoSchedule"])
            own = data(cluster.kubeconfig.read_text())
            for section in ("clusters", "users"):
                merged[section].append(own[section][0] | {"name": name})
            merged["contexts"].append({"name": name, "context": {"cluster": name, "user": name}})
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("KUBECONFIG", str(write(tmp_path_factory.mktemp("fleet") / "kubeconfig", merged)))
        yield running


@pytest.fixture(autouse=True)
def _empty_clusters(clusters):
    yield
    write_fleet([], BOTH)
    Path("opfit.lock").unlink(missing_ok=True)
    fleet("install", "--all", "--prune")


def deployment(cluster, name):
    status, body = cluster.request("GET", f"/apis/apps/v1/namespaces/{name}/deployments/{name}")
    return body if status == 200 else None


def statuses(*flags, **options):
    return {each["name"]: each["status"] for each in forked_json("fleet", "install", *flags, **options)["releases"]}


def test_a_call_to_another_releases_service_goes_direct(clusters):
    write_app("caller")
    write(Path("b.yaml"), service("[{port: 80}]", namespace="") | {"metadata": {"name": "store"}})
    write_profile("p.yaml", {"proxy": {"http": "http://proxy.test:3128"}})
    write_fleet("[{name: caller, sources: [caller.yaml]}, {name: b, sources: [b.yaml]}]", PROD, profiles=["p.yaml"])
    fleet("install", "--only", "caller")
    env = {
        each["name"]: each["value"] for each in pod_of(deployment(clusters["prod"], "caller"))["containers"][0]["env"]
    }
    assert {"store.b", ".b"} & set(env["NO_PROXY"].split(","))


def test_across_an_air_gap_onto_two_clusters(clusters, tmp_path, monkeypatch):
    with Registry(tmp_path / "target") as target:
        with serving("site") as url, Registry(tmp_path / "source") as source:
            image = {
                name: source.put(f"{name}:1", images.image(images.layer(name)))
                for name in ("repo", "oci", "url", "bundle")
            }
            publish(write_chart("repo", image=image["repo"]), "site", url)
            run("helm", "package", write_chart("oci", image=image["oci"]))
            run("helm", "push", "oci-1.0.0.tgz", f"oci://{source.host}/charts", "--plain-http")
            write(Path("site/url.yaml"), workload({"image": image["url"]}, name="url", namespace=""))
            bundle = csv(installModes=[{"type": "OwnNamespace", "supported": True}])
            bundle["spec"]["install"]["spec"]["deployments"] = [
                {"name": "bundle", "spec": workload({"image": image["bundle"]}, name="bundle")["spec"]}
            ]
            write(Path("bundle/manifests/csv.yaml"), bundle)
            write(Path("bundle/metadata/annotations.yaml"), {"annotations": {}})
            write_profile("base.yaml", {"images": {"mirrors": [{"to": target.host}]}})
            write_profile("prod.yaml", {"tolerations": [TOLERATION], "nodeSelector": {"pool": "infra"}})
            releases = [
                {"name": "repo", "sources": [{"chart": "repo", "repo": url, "version": "1.0.0"}]},
                {
                    "name": "oci",
                    "sources": [{"chart": f"oci://{source.host}/charts/oci", "version": "1.0.0"}],
                    "needs": ["repo"],
                },
                {"name": "url", "sources": [f"{url}/url.yaml"]},
                {"name": "bundle", "sources": ["bundle"], "withoutOlm": True},
            ]
            write_fleet(
                releases, BOTH.replace("context: prod", "context: prod, profiles: [prod.yaml]"), profiles=["base.yaml"]
            )
            assert "there is no lock" in fleet("mirror", "--to-dir", "disk", status=2).stderr
            fleet("lock", "--images")
            fleet("mirror", "--to-dir", "disk")
            fleet("render", "--out", "near")
        for name in ("repo", "oci", "site"):
            shutil.rmtree(name)
        monkeypatch.setenv("OPFIT_CACHE", str(tmp_path / "far-cache"))
        fleet("mirror", "--from-dir", "disk")
        fleet("render", "--out", "far", "--strict")
        assert tree("far") == tree("near")
        assert set(statuses("--all", "--strict").values()) == {"installed"}
        assert fleet("diff").stdout == ""
        for name, flags, node in (("prod", ["-p", "prod.yaml"], "infra"), ("dev", [], "plain")):
            pods = clusters[name].get("/api/v1/pods")["items"]
            assert [pod["spec"]["nodeName"] for pod in pods] == [node] * 4
            assert all(target.digest(pod["spec"]["containers"][0]["image"]) for pod in pods)
            assert forked_json("audit", "--context", name, "-p", "base.yaml", *flags)["workloads"] == []


def test_nothing_is_written_until_every_cluster_and_release_has_passed(clusters):
    def refused(*flags, status):
        before = [len(each.writes()) for each in clusters.values()]
        message = fleet("install", *flags, status=status).stderr
        written = [
            each for cluster, count in zip(clusters.values(), before, strict=True) for each in cluster.writes()[count:]
        ]
        assert [each for each in written if each["objectRef"].get("namespace") in ("first", "second")] == []
        return message

    ports = "{args: [--port=9100], ports: [{containerPort: 9100, hostPort: 9100}]}"
    write_app("first", ports, kind="DaemonSet")
    write_app("second", ports, kind="DaemonSet")
    releases = "[{name: first, sources: [first.yaml]}, {name: second, sources: [second.yaml]}]"
    write_fleet(releases, BOTH)
    assert "--in CLUSTER, or give --all" in refused(status=2)
    assert "need --only" in refused("--all", "--regenerate", status=2)
    assert "[host-port-clash]" in refused("--all", status=1)
    write_app("second")
    write_fleet(releases, BOTH.replace("context: dev", "context: absent"))
    assert "the cluster dev" in refused("--all", status=2)
    write_fleet(releases, "[{name: prod}]")
    assert "has no context" in refused(status=2)


def test_a_context_that_leads_to_another_cluster_of_the_fleet_is_refused(clusters):
    write_app("mixed")
    write_fleet("[{name: mixed, sources: [mixed.yaml]}]", BOTH)
    fleet("install", "--in", "prod")
    assert deployment(clusters["prod"], "mixed") and not deployment(clusters["dev"], "mixed")
    write_fleet("[{name: mixed, sources: [mixed.yaml]}]", "[{name: prod, context: dev}, {name: dev, context: prod}]")
    assert "where prod is installed" in fleet("install", "--in", "dev", status=1).stderr


def test_a_failure_stops_its_dependents_and_a_second_run_finishes(clusters):
    write(Path("base.yaml"), crd("{}"), workload(pod=NEVER_READY, name="base", namespace=""))
    write(Path("child.yaml"), custom("{}", namespace=""))
    write_app("grandchild")
    write_app("free")
    needs = {"grandchild": ["child"], "child": ["base"], "base": [], "free": []}
    write_fleet([{"name": name, "sources": [f"{name}.yaml"], "needs": own} for name, own in needs.items()], PROD)
    assert "[unschedulable]" in fleet("install", status=1).stderr
    write(Path("free.yaml"), config_map("{}", namespace=""))
    assert statuses("--skip-checks", "--timeout", "5s", status=1) == {
        "base": "failed",
        "child": "skipped",
        "grandchild": "skipped",
        "free": "installed",
    }
    assert not deployment(clusters["prod"], "grandchild")
    write(Path("base.yaml"), crd("{}"), workload(name="base", namespace=""))
    assert "# prod/child\n" in fleet("diff", status=1).stdout
    assert set(statuses().values()) == {"installed"}
    assert clusters["prod"].get("/apis/test.example.com/v1/namespaces/child/things/one")


def test_a_killed_install_is_finished_by_the_next(clusters):
    write_app("stuck", pod=NEVER_READY)
    write_app("later")
    write_fleet("[{name: stuck, sources: [stuck.yaml]}, {name: later, sources: [later.yaml], needs: [stuck]}]", PROD)
    with subprocess.Popen([OPFIT, "fleet", "install", "--skip-checks"], stderr=subprocess.DEVNULL) as process:
        eventually(lambda: deployment(clusters["prod"], "stuck"), "the first release")
        process.kill()
    write_app("stuck")
    assert statuses() == {"stuck": "installed", "later": "installed"}
    assert "nodeSelector" not in pod_of(deployment(clusters["prod"], "stuck"))


def test_a_release_that_left_the_file_goes_only_with_prune(clusters):
    for name in ("stays", "leaves", "foreign"):
        write_app(name)
    forked_opfit("install", "foreign.yaml", "--name", "foreign", "-n", "foreign", "--create-namespace", "--no-wait")
    write_fleet("[{name: stays, sources: [stays.yaml]}, {name: leaves, sources: [leaves.yaml]}]", PROD)
    fleet("install")
    write_fleet("[{name: stays, sources: [stays.yaml]}]", PROD)
    assert "the release leaves/leaves is installed on prod" in fleet("install").stderr
    assert fleet("diff", "--prune", status=1).stdout == "# prod/leaves\n- Deployment/leaves in leaves\n"
    assert statuses("--prune", "--dry-run")["leaves"] == "pruned" and deployment(clusters["prod"], "leaves")
    assert statuses("--prune") == {"stays": "installed", "leaves": "pruned"}
    assert [bool(deployment(clusters["prod"], name)) for name in ("stays", "leaves", "foreign")] == [True, False, True]
    forked_opfit("uninstall", "foreign", "-n", "foreign")


def test_a_generated_value_stays_in_an_object_that_a_patch_renames():
    write_chart("db", GENERATED_SECRET)
    patches = [patch_of("Secret", "replace", "/metadata/name", "other")]
    write_fleet([{"name": "renamed", "sources": ["db"], "patches": patches}], PROD)
    fleet("install", "--no-wait")
    fleet("diff")


def test_another_fleet_of_the_same_name_is_not_pruned(clusters, monkeypatch):
    def in_directory(directory, *names):
        Path(directory).mkdir(exist_ok=True)
        with monkeypatch.context() as patch:
            patch.chdir(directory)
            for name in names:
                write(Path(f"{name}.yaml"), config_map("{}", namespace=""))
            write_fleet([{"name": name, "sources": [f"{name}.yaml"]} for name in names], PROD)
        return "-f", f"{directory}/opfit.yaml"

    fleet("install", *in_directory(".", "team-a", "extra"))
    other = in_directory("other", "team-b")
    assert "another fleet of this name" in fleet("install", *other).stderr
    assert "[release-conflict]" in fleet("install", *other, "--prune", status=1).stderr
    forked_opfit("uninstall", "team-b", "-n", "team-b")
    assert statuses(*in_directory("checkout", "team-a"), "--prune") == {"team-a": "installed", "extra": "pruned"}


def test_a_release_does_not_move_away_from_its_claims(clusters):
    claim = thing(
        "v1",
        "PersistentVolumeClaim",
        "data",
        "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}",
        "",
    )
    write(
        Path("db.yaml"),
        claim,
        workload(
            "volumeMounts: [{name: d, mountPath: /d}]",
            "volumes: [{name: d, persistentVolumeClaim: {claimName: data}}]",
            namespace="",
        ),
    )
    write_fleet("[{name: db, namespace: before, sources: [db.yaml]}]", PROD)
    fleet("install", "--no-wait", "--skip-checks")
    write_fleet("[{name: db, namespace: after, sources: [db.yaml]}]", PROD)
    assert "[value-unrecoverable]" in fleet("install", "--prune", "--no-wait", "--skip-checks", status=1).stderr


def test_values_that_only_helm_has_are_an_error():
    write_chart("hidden")
    run("helm", "install", "hidden", "./hidden", "-n", "hidden", "--create-namespace", "--set", "replicas=2")
    write_fleet("[{name: hidden, sources: [hidden]}]", PROD)
    assert "[values-missing]" in fleet("install", "--adopt", status=1).stderr
    write_fleet("[{name: hidden, sources: [{chart: hidden, values: {replicas: 2}}]}]", PROD)
    fleet("install", "--adopt", "--strict")
    write_fleet("[{name: hidden, sources: [hidden]}]", PROD)
    assert "+  replicas: 1" in fleet("diff", status=1).stdout


def test_status_shows_what_is_wrong_and_a_revert_goes_back(clusters, monkeypatch):
    def status(code=1):
        rows = forked_json("fleet", "status", status=code)["releases"]
        return {each["name"]: (each["wanted"], each["installed"], each["health"], *each["drift"]) for each in rows}

    def git(*arguments):
        run("git", "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments)

    names = ("deleted", "edited", "unready", "bumped", "changed")
    for name in names:
        write_chart(name)
    write_fleet([{"name": name, "sources": [name]} for name in names], PROD)
    assert set(status().values()) == {("1.0.0", None, "absent")}
    fleet("install")
    assert set(status(0).values()) == {("1.0.0", "1.0.0", "ready")}
    git("init")
    git("add", "opfit.yaml", *names)
    git("commit", "-m", "first")

    run("kubectl", "delete", "deployment", "deleted", "-n", "deleted")
    run("kubectl", "set", "image", "deployment/edited", "*=example.com/other:1", "-n", "edited")
    run("kubectl", "rollout", "status", "deployment/edited", "-n", "edited")
    run("kubectl", "cordon", "plain")
    run("kubectl", "delete", "pod", "--all", "-n", "unready", "--force")
    write_chart("bumped", version="1.1.0", image="example.com/app:2")
    Path("changed/values.yaml").write_text("replicas: 2")
    try:
        eventually(lambda: status()["unready"] == ("1.0.0", "1.0.0", "unready"), "the pod that cannot start")
    finally:
        run("kubectl", "uncordon", "plain")
    found = status()
    assert [found[name] for name in names if name != "unready"] == [
        ("1.0.0", "1.0.0", "incomplete", "objects"),
        ("1.0.0", "1.0.0", "ready", "objects"),
        ("1.1.0", "1.0.0", "ready", "version"),
        ("1.0.0", "1.0.0", "ready", "files"),
    ]
    assert "prod/deleted: Deployment/deleted in deleted is missing" in fleet("status", status=1).stderr

    git("commit", "-am", "second")
    fleet("install")
    git("revert", "--no-edit", "HEAD")
    fleet("install")
    assert set(status(0).values()) == {("1.0.0", "1.0.0", "ready")}
    assert pod_of(deployment(clusters["prod"], "bumped"))["containers"][0]["image"] == "example.com/app:1"


def test_a_prune_that_a_failure_holds_back_is_reported(clusters):
    write_app("leaves")
    write_app("fails", pod=NEVER_READY)
    write_fleet("[{name: leaves, sources: [leaves.yaml]}]", PROD)
    fleet("install")
    write_fleet("[{name: fails, sources: [fails.yaml]}]", PROD)
    assert statuses("--prune", "--skip-checks", "--timeout", "2s", status=1) == {"fails": "failed", "leaves": "skipped"}
    assert deployment(clusters["prod"], "leaves")
