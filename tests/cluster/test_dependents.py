"""A change is judged by what depends on it: values, objects that others name, claims, and Jobs that have run."""

import pytest

from opfit.cluster.client import connect
from opfit.cluster.release.listing import installed_releases
from opfit.data.paths import assign, lookup
from tests.cluster.support import MAIN, QUICK, opfit, opfit_json, refused, writes_during
from tests.support.cli import run
from tests.support.objects import as_yaml, crd, custom, pod_of, thing, workload
from tests.support.processes import eventually

STORAGE = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
CLAIM = thing("v1", "PersistentVolumeClaim", "data", {"spec": STORAGE}, "")
MOUNT = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
SECRET = "---\napiVersion: v1\nkind: Secret\nmetadata: {name: db}\ndata: {key: {{ %s | b64enc }} }\n"


@pytest.fixture(scope="module", autouse=True)
def _nodes(cluster, kubelet):
    cluster.add_node("general", {"pool": "general"})
    cluster.add_node("infra", {"pool": "infra"})


def database(container=None, name="db", **storage):
    body = workload(MOUNT | (container or {}), name=name, kind="StatefulSet", namespace="")
    return assign(body, ("spec", "volumeClaimTemplates"), [{"metadata": {"name": "data"}, "spec": STORAGE | storage}])


def has_claim(releases, name="data-db-0"):
    return eventually(lambda: releases.get("persistentvolumeclaims", name))


@pytest.mark.parametrize(
    ("expression", "then"),
    [
        (".Values.key", ()),
        ('printf "%s:%s" .Values.user .Values.key', ("--set", "user=somebody,key=")),
        (".Values.key | sha256sum", ("--set", "other=2")),
        ('printf "db://me:%s@db" (urlquery .Values.key)', ()),
        ('.Values.key | default "changeme"', ("--set", "key=")),
    ],
    ids=["plain", "beside-another", "digest", "url", "empty"],
)
def test_a_secret_does_not_fall_back_to_the_charts_default(releases, cluster, expression, then):
    install = ("install", *releases.chart(SECRET % expression, "key: changeme"))
    opfit(*install, "--set", "key=only copy,other=1,user=somebody")
    first, said = releases.secret("db"), []
    assert writes_during(cluster, lambda: said.append(opfit(*install, *then, status=1).stderr)) == []
    assert "[value-unrecoverable]" in said[0] and "only copy" not in said[0]
    opfit(*install, *then, "--recreate", "Secret/db")
    assert releases.secret("db") != first


def test_a_secret_changes_with_its_value_or_its_chart_while_other_values_are_dropped(releases):
    opfit("install", *releases.chart(SECRET % ".Values.key"), "--set", "key=the-first,a=1,b=2")
    opfit("install", *releases.chart(SECRET % ".Values.key"), "--set", "key=x,b=2", "--strict")
    opfit("install", *releases.chart(SECRET % 'print "v2:" .Values.key'), "--set", "key=x", "--strict")
    assert releases.secret("db") == {"key": "v2:x"}


def test_nor_does_it_once_the_inventory_is_lost(releases):
    chart = releases.chart(SECRET % ".Values.key", "key: changeme")
    opfit("install", *chart, "--set", "key=only-copy")
    releases.kubectl("delete", "secret/opfit.release.demo")
    assert "[value-unrecoverable]" in opfit("install", *chart, status=1).stderr


def test_a_value_that_the_chart_now_reads_under_another_name_is_not_lost(releases):
    opfit("install", *releases.chart(SECRET % ".Values.key"), "--set", "key=only-copy")
    renamed = releases.chart(SECRET % ".Values.new", "new: changeme")
    assert "[value-unrecoverable]" in opfit("install", *renamed, "--set", "key=only-copy", status=1).stderr


@pytest.mark.parametrize("existing", ["db", "elsewhere"])
def test_a_secret_stays_when_the_chart_is_told_to_use_an_existing_one(releases, existing):
    user = workload({"envFrom": [{"secretRef": {"name": '{{ .Values.existing | default "db" }}'}}]}, namespace="")
    own = "{{ if not .Values.existing }}\n" + SECRET % ".Values.key" + "{{ end }}\n"
    install = ("install", *releases.chart(as_yaml(user) + own, "key: changeme"), "--no-wait", "--strict")
    opfit(*install, "--set", "key=only-copy")
    for _ in range(2):
        assert "kept       Secret/db" in opfit(*install, "--set", f"existing={existing}").stderr
    assert "[value-unrecoverable]" in opfit(*install, status=1).stderr
    releases.uninstall()
    assert releases.secret("db") == {"key": "only-copy"}


def test_what_a_remaining_workload_names_stays_until_it_is_named_no_more(releases):
    account = thing("v1", "ServiceAccount", "runner")
    user = workload(pod={"serviceAccountName": "runner", "volumes": [{"name": "v", "configMap": {"name": "main"}}]})
    releases.install([MAIN, account, user], *QUICK)
    assert releases.install([user], *QUICK, "--delete-data").stderr.count("it is used by Deployment/app") == 2
    releases.kubectl("create", "-f", "-", bodies=[workload(pod="serviceAccountName: runner", name="own", namespace="")])
    releases.install([workload()], *QUICK)
    assert "ServiceAccount/runner" in releases.uninstall().stderr.partition("it is used by Deployment/own")[0]
    assert (releases.names("configmaps"), releases.names("serviceaccounts")) == (set(), {"default", "runner"})


def test_a_secret_that_is_back_in_the_source_follows_it_again(releases):
    def secret(value):
        return thing("v1", "Secret", "db", {"stringData": {"a": value}})

    user = workload({"envFrom": [{"secretRef": {"name": "db"}}]})
    for bodies in ([user, secret("1")], [user], [user, secret("1")], [user, secret("2")]):
        releases.install(bodies, *QUICK)
    assert releases.secret("db") == {"a": "2"}


def test_the_secret_of_a_custom_resource_that_stays_is_not_uninstalled(releases):
    cluster = custom({"users": [{"passwordSecret": {"name": "db"}}]}, kind="Base")
    secret = thing("v1", "Secret", "db", {"stringData": {"a": "b"}})
    releases.install([crd("x-kubernetes-preserve-unknown-fields: true", "Base"), cluster, secret], *QUICK)
    assert "it is used by Base/one" in releases.uninstall().stderr
    releases.uninstall("--delete-data")
    assert releases.names("secrets") == set()


def test_a_generated_variable_comes_back_after_an_uninstall_or_a_prune(releases):
    def key():
        return pod_of(releases.get("statefulsets", "db"))["containers"][0]["env"]

    templates = as_yaml(database({"env": [{"name": "KEY", "value": "k{{ randAlphaNum 16 }}"}]}))
    install = ("install", *releases.chart(templates), "--no-wait", "--strict")
    opfit(*install)
    first, _ = key(), has_claim(releases)
    assert "PersistentVolumeClaim/data-db-0" in releases.uninstall().stderr
    opfit(*install)
    assert key() == first
    releases.install([MAIN])
    releases.install([MAIN], "--label", "a=b")
    opfit(*install)
    assert key() == first


@pytest.mark.parametrize("has_data", [True, False])
def test_after_an_uninstall_a_forgotten_password_matters_while_its_claim_remains(releases, has_data):
    secret = SECRET % ".Values.key | default uuidv4"
    chart = releases.chart(as_yaml(database() if has_data else crd("{}", "Idle")) + secret)
    opfit("install", *chart, "--no-wait", "--set", "key=only-copy")
    assert not has_data or has_claim(releases)
    releases.uninstall()
    opfit("install", *chart, "--no-wait", status=int(has_data))


def test_what_an_earlier_release_installed_loses_no_value(releases, released):
    templates = as_yaml(database({"env": [{"name": "KEY", "value": "k{{ randAlphaNum 16 }}"}]}))
    templates += SECRET % ".Values.key" + (SECRET % "randAlphaNum 9").replace("db}", "made}")
    install = ("install", *releases.chart(templates, "key: changeme"), "--no-wait")

    def values():
        return releases.secret("db"), releases.secret("made"), pod_of(releases.get("statefulsets", "db"))

    run(released.program, *install, "--set", "key=only-copy")
    first, _ = values(), has_claim(releases)
    assert "[value-unrecoverable]" in opfit(*install, status=1).stderr
    releases.uninstall()
    opfit(*install, "--set", "key=only-copy")
    assert values() == first


@pytest.mark.parametrize("adopts", [False, True])
def test_a_finished_job_runs_again_for_other_work_and_not_for_a_fit(releases, adopts):
    def uid():
        return releases.get("jobs", "seed")["metadata"]["uid"]

    seed = workload("args: [restore]", name="seed", kind="Job", namespace="")
    releases.kubectl("apply", "-f", "-", bodies=[seed]) if adopts else releases.install([seed])
    eventually(lambda: lookup(releases.get("jobs", "seed"), "status", "completionTime"))
    first = uid()
    for fit in (("--label", "team=a"), ("--mirror", "m.example.com", "--env", "seed:A=b")):
        assert "kept       Job/seed" in releases.install([seed], *fit, "--strict", "--adopt").stderr
    assert uid() == first
    releases.install([seed], "--label", "team=a", "--recreate", "Job/seed")
    second = uid()
    releases.install([workload("{args: [restore], env: [{name: B, value: c}]}", name="seed", kind="Job")])
    assert len({first, second, uid()}) == 3


def test_neither_does_one_that_has_deleted_itself(releases):
    seed = assign(workload(name="seed", kind="Job"), ("spec", "ttlSecondsAfterFinished"), 0)
    releases.install([seed])
    eventually(lambda: not releases.names("jobs"))
    assert "created" not in releases.install([seed], "--label", "team=a").stderr
    assert opfit_json("list", "-n", releases.namespace)["releases"][0]["health"] == "ready"


def test_helm_cannot_delete_what_was_adopted_until_it_gets_its_record_back(releases):
    chart, where = releases.chart(as_yaml(CLAIM) + SECRET % "randAlphaNum 9"), ("-n", releases.namespace)
    run("helm", "install", "demo", chart[0], *where, "--set", "a=b")
    first, [listed] = releases.secret("db"), installed_releases(connect(), releases.namespace)
    assert "retired    Helm's record" in opfit("install", *chart, "--adopt", "--dry-run").stderr
    assert run("helm", "list", "-q", *where).stdout == "demo\n"
    opfit("install", *chart, "--adopt", "--strict")
    assert run("helm", "uninstall", "demo", *where, check=False).returncode
    assert (releases.secret("db"), releases.names("persistentvolumeclaims")) == (first, {"data"})
    [adopted] = installed_releases(connect(), releases.namespace)
    for each in (listed, adopted):
        assert [(chart.name, chart.version, chart.values) for chart in each.charts] == [("c", "1.0.0", {"a": "b"})]

    releases.kubectl("label", "secret", "-l", "owner=opfit,name=demo", "owner=helm", "--overwrite")
    releases.kubectl("delete", "secret", "opfit.release.demo")
    run("helm", "upgrade", "demo", chart[0], *where)
    opfit("install", *chart, "--adopt")
    releases.uninstall("--delete-data")
    assert releases.names("secrets") == set()


def test_a_database_does_not_start_again_on_an_empty_claim(releases):
    releases.install([database()], *QUICK)
    has_claim(releases)
    move = ("--move-namespace", f"{releases.namespace}={releases.namespace}-new", "--create-namespace")
    without_storage = workload(MOUNT, "volumes: [{name: data, emptyDir: {}}]", name="db")
    for bodies, flags in (([database()], move), ([database(name="renamed")], ()), ([without_storage], ())):
        assert "its data is in PersistentVolumeClaim/data-db-0" in refused(releases, bodies, *QUICK, *flags)
    releases.uninstall()
    assert "[value-unrecoverable]" in refused(releases, [database()], *QUICK, *move)
    releases.install([database()], *QUICK)
    releases.kubectl("create", "-f", "-", bodies=[assign(CLAIM, ("metadata", "name"), "data-renamed-0")])
    releases.install([database(name="renamed")], *QUICK)
    releases.install([database(name="renamed")], *QUICK, *move, "--recreate", "StatefulSet/renamed")
    assert releases.names("persistentvolumeclaims") == {"data-db-0", "data-renamed-0"}


def test_a_pod_is_not_placed_away_from_its_volume(releases, cluster):
    terms = [{"matchExpressions": [{"key": "pool", "operator": "In", "values": ["general"]}]}]
    volume = {"storageClassName": "local", "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"]}
    volume |= {"local": {"path": "/mnt/db"}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}
    cluster.apply(thing("v1", "PersistentVolume", "local", {"spec": volume}, ""))
    bodies = [database(storageClassName="local")]
    releases.install(bodies, "--no-wait")
    eventually(lambda: cluster.get("/api/v1/persistentvolumes/local")["status"]["phase"] == "Bound")
    said = refused(releases, bodies, "--node-selector", "pool=infra")
    assert "[unschedulable]" in said and "the claim data-db-0: general" in said
    opfit(*releases.arguments("check", bodies, "--cluster", "--strict", "--node-selector", "pool=general"))


@pytest.mark.parametrize("plural", ["deployments", "replicasets"])
def test_the_garbage_collector_does_not_take_what_is_kept(releases, cluster, plural):
    def owners():
        return cluster.get(f"/apis/apps/v1/namespaces/{releases.namespace}/{plural}")["items"]

    releases.install([workload(), CLAIM], *QUICK)
    metadata, kind = eventually(owners)[0]["metadata"], {"deployments": "Deployment"}.get(plural, "ReplicaSet")
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": metadata["name"], "uid": metadata["uid"]}
    cluster.call("PATCH", releases.path("persistentvolumeclaims", "data"), {"metadata": {"ownerReferences": [owner]}})
    releases.uninstall()
    eventually(lambda: not owners())
    assert not {"ownerReferences", "deletionTimestamp"} & has_claim(releases, "data")["metadata"].keys()


def test_adoption_restarts_no_pod_for_a_checksum_of_a_value_that_is_looked_up(releases):
    def template():
        return releases.get("deployments", "app")["spec"]["template"]

    password = '(lookup "v1" "Secret" .Release.Namespace "db" | dig "data" "key" (randAlpha 9 | b64enc) | b64dec)'
    pod = workload(namespace="", annotations={"checksum/secret": "{{ print " + password + " .Values.a | sha256sum }}"})
    chart = releases.chart(as_yaml(pod) + SECRET % password)
    run("helm", "install", "demo", chart[0], "-n", releases.namespace)
    first = template()
    for _ in range(2):
        opfit("install", *chart, "--adopt", "--no-wait")
        assert template() == first
    opfit("install", *chart, "--no-wait", "--set", "a=b")
    assert template() != first


def test_list_shows_the_chart_and_what_is_wrong(releases):
    def listed():
        [row] = opfit_json("list", "-n", releases.namespace)["releases"]
        return row["status"], row["health"], [each.replace(f" in {releases.namespace}", "") for each in row["problems"]]

    chart = releases.chart(as_yaml(workload(namespace="", replicas=1)))
    opfit("install", *chart)
    assert opfit("list", "-n", releases.namespace).stdout.split()[-3:] == ["c", "1.0.0", "ready"]
    releases.kubectl("scale", "deployment/app", "--replicas=0")
    eventually(lambda: listed() == ("installed", "ready", []))
    releases.kubectl("set", "image", "deployment/app", "main=other:1")
    assert "Deployment/app was changed in the cluster" in listed()[2]
    releases.kubectl("delete", "deployment/app")
    assert listed() == ("degraded", "incomplete", ["Deployment/app is missing"])
    opfit("install", *chart, *QUICK, "--node-selector", "pool=none")
    assert listed()[:2] == ("installed", "unready")
