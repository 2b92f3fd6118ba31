"""What the server would refuse is worked around, or found before any write. A preview shows no secret."""

from random import Random

import pytest

from opfit.cluster.client import connect
from opfit.cluster.release.inventory import Inventory, Item, ReleaseRef, Stored, read_inventory, write_inventory
from opfit.data.paths import assign
from opfit.objects.identity import ObjectRef
from tests.cluster.support import MAIN, QUICK, Releases, opfit, opfit_json, refused
from tests.support.objects import (
    as_yaml,
    config_map,
    crd,
    custom,
    pod_of,
    service,
    thing,
    workload,
    write,
)
from tests.support.processes import eventually

RBAC = "rbac.authorization.k8s.io"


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


def test_a_services_only_port_is_put_back_after_another_manager_moved_it(releases):
    releases.install([service("[{port: 80}]")], *QUICK)
    releases.kubectl("patch", "service/svc", "--type=merge", "-p", '{"spec": {"ports": [{"port": 81}]}}')
    releases.install([service("[{port: 80}]")], *QUICK)
    assert [each["port"] for each in releases.get("services", "svc")["spec"]["ports"]] == [80]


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


def test_a_crd_that_lacks_a_field_which_someone_uses_needs_delete_data(releases):
    def knowing(*names):
        fields = {name: {"type": "string"} | ({"default": "x"} if name == "preset" else {}) for name in names}
        return [
            crd({"properties": {"items": {"type": "array", "items": {"type": "object", "properties": fields}}}}, "Aged")
        ]

    releases.install(knowing("used", "unused", "preset", "other"), *QUICK)
    releases.cluster.wait_for_crds()
    releases.kubectl("apply", "-f", "-", bodies=[custom("items: [{used: a}]", kind="Aged", namespace="")])
    said = refused(releases, knowing("other"), *QUICK)
    assert "no longer has spec.items[0].used, which the server then drops from Aged/one" in said
    rules = [{"apiGroups": ["", "apiextensions.k8s.io"], "resources": ["*"], "verbs": ["*"]}]
    blind = ("--kubeconfig", releases.cluster.kubeconfig_for_user("blind", rules))
    assert "spec.items[0].unused" in refused(releases, knowing("used"), *QUICK, *blind)
    releases.install(knowing("used"), *QUICK, "--strict")
    said = releases.install(knowing("other"), *QUICK, "--strict", "--delete-data").stderr
    assert "no longer has spec.items[0].used" in said.partition("--delete-data deletes:")[2]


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


def test_encrypted_values_and_objects_are_installed_decrypted_and_never_shown(releases, tmp_path, encrypt):
    def sources(word):
        secret = thing("v1", "Secret", "s", {"stringData": {"a": word}}, "")
        objects = encrypt(
            write(tmp_path / "objects.yaml", secret, config_map({"a": word}, "c", "")), "^(stringD|d)ata$"
        )
        return *chart, objects, "--values", encrypt(write(tmp_path / "values.yaml", {"key": word}))

    chart = releases.chart(as_yaml(config_map({"url": "db://{{ urlquery .Values.key }}"}, "main", "")))
    opfit("install", *sources("marked one"))
    assert releases.secret("s") == releases.get("configmaps", "c")["data"] == {"a": "marked one"}
    assert releases.get("configmaps", "main")["data"] == {"url": "db://marked+one"}
    for arguments in (sources("marked two"), (*chart, "--set", "key=plain")):
        shown = opfit("diff", *arguments, status=1)
        assert "marked" not in shown.stdout + shown.stderr and "***" in shown.stdout
