"""What each kind of change between two versions is called."""

import re
from pathlib import Path

import pytest

from opfit.cli.comparison import comparison_text
from opfit.objects import rbac
from tests.compare.support import compared, granted, versioned
from tests.fleet.support import fleet, publish, serving, write_app, write_chart, write_fleet, write_profile
from tests.support.bundles import csv
from tests.support.in_process import opfit, opfit_json
from tests.support.objects import codes, crd, data, thing, workload, write


@pytest.mark.parametrize(
    ("old", "new", "expected", "is_reversible"),
    [
        (["v1*"], ["v1*", "v2"], [], True),
        (["v1*", "v2"], ["v1", "v2*"], ["warning crd-storage-changed"], True),
        (["v1*"], ["v1", "v2*"], ["warning crd-storage-changed"], False),
        (["v1", "v2*"], ["v1-", "v2*"], ["warning crd-version-removed"], True),
        (["v1*"], ["v2*"], ["error crd-version-removed", "warning crd-storage-changed"], False),
    ],
)
def test_crd_versions(old, new, expected, is_reversible):
    result = compared([versioned(*old)], [versioned(*new)])
    assert ([f"{each.severity} {each.code}" for each in result.findings], result.is_reversible) == (
        expected,
        is_reversible,
    )


@pytest.mark.parametrize(
    ("new", "removed", "required"),
    [
        ("properties: {size: {type: integer}, tls: {type: object}}", ["v1 spec.items", "v1 spec.tls.key"], []),
        ("{x-kubernetes-preserve-unknown-fields: true, properties: {size: {type: string}}}", ["v1 spec.size"], []),
        (
            "{additionalProperties: true, properties: {items: {items: {type: object, required: [id]}}}}",
            ["v1 spec.items[*].id"],
            ["v1 spec.items[*].id"],
        ),
        (
            "{additionalProperties: true, required: [size, mode], properties: {size: {type: number}, mode: {default: a}}}",
            [],
            ["v1 spec.size"],
        ),
        ("{additionalProperties: true, properties: {extra: {type: object, required: [a]}}}", [], []),
    ],
)
def test_crd_fields(new, removed, required):
    old = "properties: {size: {type: integer}, items: {items: {type: object, properties: {id: {}}}}, tls: {properties: {key: {}}}}"
    result = compared([crd(old)], [crd(new)])
    assert (result.crds[0].removed_fields, result.crds[0].required_fields) == (removed, required)
    assert codes(result) == ["crd-field-removed"] * bool(removed) + ["crd-field-required"] * bool(required)


@pytest.mark.parametrize(
    ("old", "new", "removed"),
    [
        ("{type: object, x-kubernetes-preserve-unknown-fields: true}", "{type: object}", [".* (unlisted fields)"]),
        ("{type: object, additionalProperties: {type: string}}", "{type: object}", [".* (unlisted fields)"]),
        ("{type: object}", "{type: object, x-kubernetes-preserve-unknown-fields: true}", []),
        ("{enum: [a, b, c]}", "{enum: [a, d]}", [" (b|c)"]),
        ("{type: string}", "{type: string, enum: [a, b]}", [" (any value but a|b)"]),
        ("{enum: [a]}", "{enum: [b, a]}", []),
        ("{x-kubernetes-int-or-string: true}", "{type: integer}", [""]),
        ("{type: string}", "{x-kubernetes-int-or-string: true}", []),
    ],
)
def test_a_crd_field_that_takes_less(old, new, removed):
    result = compared(*([crd(f"properties: {{a: {each}}}")] for each in (old, new)))
    assert result.crds[0].removed_fields == [f"v1 spec.a{each}" for each in removed]


def test_a_crd_or_a_claim_that_is_gone():
    old = [crd("{}"), thing("v1", "PersistentVolumeClaim", "data")]
    assert codes(compared(old, [workload()])) == ["crd-removed", "value-unrecoverable"]


def test_a_kind_that_stays_in_another_group_is_not_said_to_go():
    former = crd("{}")
    former["metadata"]["name"], former["spec"]["group"] = "things.former.test", "former.test"
    [finding] = compared([former, crd("{}")], [crd("{}")]).findings
    assert finding.message.endswith("deletes every Thing.former.test")


def test_a_renamed_stateful_set_leaves_its_claims_behind():
    def database(name, *claims):
        body = workload(name=name, kind="StatefulSet")
        body["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": each}} for each in claims]
        return [body]

    assert codes(compared(database("a", "data"), database("b", "data"))) == ["value-unrecoverable"]
    assert codes(compared(database("a"), database("b"))) == []


def rule(resources, verbs, more=""):
    return f"{{apiGroups: [''], resources: [{resources}], verbs: [{verbs}], {more}}}"


PODS = granted(f"[{rule('pods', 'get, list')}, {rule('secrets', 'get')}]")


@pytest.mark.parametrize(
    ("new", "added", "removed"),
    [
        (granted(f"[{rule('secrets, pods', 'get')}, {rule('pods', 'list')}]", "renamed"), [], []),
        (granted(f"[{rule('pods, secrets', 'get')}]"), [], ["list pods cluster"]),
        (granted(f"""[{rule('"*"', "get, list")}]"""), ["get * cluster", "list * cluster"], []),
        (PODS + granted(f"[{rule('pods', 'get')}]", "own", "Role", "RoleBinding"), [], []),
        (
            granted(f"[{rule('pods, secrets', 'get')}, {rule('pods', 'list')}]", binding="RoleBinding"),
            [],
            ["get pods cluster", "list pods cluster", "get secrets cluster"],
        ),
        (
            granted(f"[{rule('pods', 'get, list')}, {rule('secrets', 'get', 'resourceNames: [a]')}]"),
            [],
            ["get secrets cluster"],
        ),
        (granted(None, "cluster-admin"), ["* * cluster"], []),
        (PODS + granted(None, "view"), ["bound role/view cluster"], []),
        (PODS + granted("[{nonResourceURLs: [/metrics], verbs: [get]}]", "urls"), ["get /metrics cluster"], []),
        (PODS + granted(f"[{rule('nodes', 'delete')}]", "unbound")[:1], [], []),
    ],
)
def test_permissions_by_effect(new, added, removed):
    result = compared(PODS, new)
    found = [
        [f"{each.verb} {each.resource} {each.scope}" for each in side]
        for side in (result.permissions_added, result.permissions_removed)
    ]
    assert found == [added, removed]


@pytest.mark.parametrize(
    ("labels", "gained"),
    [
        ({"rbac.authorization.k8s.io/aggregate-to-edit": "true"}, {"secrets", "role/edit", "role/view"}),
        ({"rbac.authorization.k8s.io/aggregate-to-view": "true"}, {"role/view"}),
        ({}, {"*"}),
        ({"team": "a"}, {'role/{"matchLabels": {"team": "a"}}'}),
    ],
)
def test_a_role_that_aggregates_roles_outside_the_sources(labels, gained):
    new = granted("[]")
    new[0]["aggregationRule"] = {"clusterRoleSelectors": [{"matchLabels": labels}]}
    added = compared(granted("[]"), new).permissions_added
    assert gained <= {each.resource for each in added if each.scope == "cluster"}
    assert "secrets" in gained or "*" in gained or len(added) == 1


def test_a_lesser_built_in_role_is_no_gain():
    assert compared(granted(None, "admin"), granted(None, "view")).permissions_added == []


@pytest.mark.parametrize(
    ("old", "new", "targets", "scopes", "found"),
    [
        ("AllNamespaces", "AllNamespaces", None, [], []),
        ("OwnNamespace", "AllNamespaces", None, ["cluster"], ["privilege-gained"]),
        ("OwnNamespace", "OwnNamespace AllNamespaces", None, ["cluster"], []),
        ("OwnNamespace AllNamespaces", "AllNamespaces", None, [], ["privilege-gained"]),
        ("OwnNamespace", "OwnNamespace SingleNamespace AllNamespaces", ["team"], ["namespace/team"], []),
    ],
)
def test_install_modes_decide_the_scope_of_a_bundles_permissions(old, new, targets, scopes, found):
    def bundle(modes):
        body = csv("demo.v1.0.0")
        body["spec"]["installModes"] = [{"type": each, "supported": True} for each in modes.split()]
        rules = [data(rule("secrets", "get"))]
        body["spec"]["install"]["spec"] |= {"permissions": [{"rules": rules}], "clusterPermissions": []}
        return [body]

    group = thing("operators.coreos.com/v1", "OperatorGroup", "g", {"spec": {"targetNamespaces": targets}})
    result = compared(bundle(old), [*bundle(new), group] if targets else bundle(new))
    assert ([each.scope for each in result.permissions_added], codes(result)) == (scopes, found)


def test_finding_an_accounts_roles_reads_each_binding_once(monkeypatch):
    read, accounts = [], rbac._accounts
    monkeypatch.setattr(rbac, "_accounts", lambda subject: read.append(subject) or accounts(subject))
    bodies = [each for at in range(30) for each in (workload(name=f"a{at}"), *granted(None, f"r{at}"))]
    compared(bodies, bodies, "images: {mirrors: [{to: m.test}]}")
    assert 30 <= len(read) <= 4 * 30


def test_an_account_of_the_same_name_in_another_namespace_is_another_account():
    new = granted(None, "cluster-admin")
    new[0]["subjects"].append({"kind": "ServiceAccount", "name": "op", "namespace": "other"})
    result = compared(granted(None, "cluster-admin"), new)
    assert ([each.account for each in result.permissions_added], result.permissions_removed) == (["other/op"], [])


def test_a_role_that_is_aggregated_to_a_built_in_one_needs_no_binding():
    def aggregated(*rules):
        role = granted(f"[{', '.join(rules)}]")[0]
        role["metadata"]["labels"] = {"rbac.authorization.k8s.io/aggregate-to-view": "true"}
        return [role]

    own = "{apiGroups: [example.com], resources: [things], verbs: [get]}"
    [finding] = compared(aggregated(rule("pods", "get")), aggregated(rule("pods, secrets", "get"), own)).findings
    assert finding.message == "whoever has the built-in role view gains access to secrets"


def test_a_bundles_new_name_is_no_change_of_its_images_permissions_or_warnings():
    result = compared(
        [csv("demo.v1.0.0")],
        [csv("demo.v2.0.0")],
        "{podSecurity: baseline, components: [{names: [manager], container: absent, env: [{name: A}]}]}",
    )
    assert (result.images_added, result.permissions_added, result.findings) == ([], [], [])


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("components: [{names: [web], replicas: 2}]", "the entry web no longer reaches web"),
        ("components: [{names: ['w*'], replicas: 2, optional: true}]", "the entry w* no longer reaches web"),
        ("ports: [{from: 80, to: 81}]", "the move of port 80"),
        ("images: {overrides: [{from: 'example.com/web:1', to: o.test/web}]}", "the override of example.com/web:1"),
    ],
)
def test_a_setting_that_no_longer_applies(spec, message):
    old, new = workload("{image: example.com/web:1, args: [--port=80]}", name="web"), workload(name="server")
    [finding] = compared([old, workload(name="worker")], [new, workload(name="worker")], spec).findings
    assert finding.code == "setting-lost" and message in finding.message


def test_only_new_warnings_are_given():
    old = [workload("image: '{{ a }}'")]
    result = compared(old, [*old, workload("image: '{{ b }}'", name="b")], "images: {mirrors: [{to: m.test}]}")
    assert [(each.code, each.object) for each in result.findings] == [("image-unreadable", "Deployment/b")]


def test_a_second_warning_of_one_kind_on_an_object_is_new():
    new = workload("image: '{{ a }}'", "initContainers: [{name: i, image: '{{ b }}'}]")
    [finding] = compared([workload("image: '{{ a }}'")], [new], "images: {mirrors: [{to: m.test}]}").findings
    assert "initContainers" in finding.path


def test_privileges_webhooks_and_ports():
    def hook(name, resources):
        rules = f"webhooks: [{{name: a, rules: [{{apiGroups: [''], operations: [CREATE], resources: [{resources}]}}]}}]"
        return thing("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", name, rules, "")

    def agent(name, path, ports):
        return workload(
            f"ports: {ports}", f"{{hostPID: true, volumes: [{{name: v, hostPath: {{path: {path}}}}}]}}", name
        )

    old = [agent("a", "/var/log", "[{name: web, containerPort: 80}]"), agent("b", "/run", "[]"), hook("old", "pods")]
    new = [
        agent("a", "/", "[{name: web, containerPort: 81}, {containerPort: 90}]"),
        agent("c", "/run", "[]"),
        hook("new", "pods, secrets"),
    ]
    result = compared(old, new)
    assert [each.message for each in result.findings] == [
        "a gains privileges: the host path /",
        "a mutating webhook with failurePolicy Fail intercepts more: secrets",
    ]
    assert result.ports == [("a", "web", 80, 81), ("a", None, None, 90)]


@pytest.mark.parametrize(
    ("old", "new", "gain"),
    [
        ("failurePolicy: Ignore", "", "now has failurePolicy Fail"),
        ("", "failurePolicy: Ignore", ""),
        ("namespaceSelector: {matchLabels: {a: b}}", "", "with failurePolicy Fail selects other objects"),
        ("matchConditions: [{expression: a}]", "matchConditions: []", "with failurePolicy Fail selects other objects"),
        ("objectSelector: {matchLabels: {a: b}}", "objectSelector: {matchLabels: {a: b, c: d}}", ""),
        ("objectSelector: {}", "", ""),
    ],
)
def test_a_webhook_that_stops_more_requests(old, new, gain):
    def hook(fields):
        hooks = f"webhooks: [{{rules: [{{apiGroups: [''], operations: [CREATE], resources: [pods]}}], {fields}}}]"
        return [thing("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "a", hooks, "")]

    messages = [each.message for each in compared(hook(old), hook(new)).findings]
    assert messages == ([f"a validating webhook {gain}: pods"] if gain else [])


def test_a_port_that_takes_anothers_number_and_the_port_of_a_service():
    def version(ports, number):
        return [
            workload(f"ports: {ports}", name="a"),
            thing("v1", "Service", "a", f"spec: {{ports: [{{name: m, port: {number}}}]}}"),
        ]

    old = version("[{name: m, containerPort: 8080}, {name: proxy, containerPort: 8443}]", 80)
    new = version("[{name: m, containerPort: 8443}]", 443)
    assert compared(old, new).ports == [("a", "m", 8080, 8443), ("Service/a", "m", 80, 443)]


def test_a_hook_may_change_what_a_job_may_not():
    def job(image, **annotations):
        body = workload({"image": image}, kind="Job")
        body["metadata"]["annotations"] = annotations
        return [body]

    assert codes(compared(job("a:1"), job("a:2"))) == ["field-immutable"]
    assert codes(compared(*(job(image, **{"helm.sh/hook": "pre-upgrade"}) for image in ("a:1", "a:2")))) == []


def test_the_summary_is_short_leads_with_the_danger_and_shows_no_secret(tmp_path):
    def version(name, versions, password):
        crds = [versioned(*versions, kind=f"Kind{index}") for index in range(30)]
        apps = [
            workload(
                {"image": f"example.com/app{index}:{name}", "env": [{"name": "TOKEN", "value": password}]},
                name=f"a{index}",
            )
            for index in range(30)
        ]
        return write(
            tmp_path / f"{name}.yaml",
            *crds,
            *apps,
            thing("v1", "Secret", "s", {"immutable": True, "stringData": {"k": password}}),
        )

    files = version("1", ["v1beta1*"], "hunter2"), version("2", ["v1beta1-", "v1*"], "hunter3")
    lines = opfit("compare", *files, "--mirror", "m.test", status=None).stdout.splitlines()
    assert lines[0] == "Version 1 -> 2"
    assert lines[3].startswith("  warning: v1beta1 is no longer served for Kind0") and "no way back" in lines[4]
    assert "  m.test/example.com/app0:2" in lines and len(lines) <= 40
    for output in ("text", "markdown", "json"):
        done = opfit("compare", *files, "-o", output, "--strict", status=1)
        assert "hunter" not in done.stdout + done.stderr
    assert opfit("compare", files[0], files[0], "--strict").stdout == "Nothing changes.\n"


def test_each_line_that_is_a_warning_says_so_unless_the_profile_accepts_it():
    old = [crd("properties: {a: {}}"), crd("{}", "Gone"), versioned("v1*", kind="Moved"), workload()]
    new = [crd("required: [b]"), versioned("v1-", "v2*", kind="Moved"), workload(pod="hostPID: true")]
    old.append(thing("v1", "PersistentVolumeClaim", "data"))

    def marked(spec=None):
        result = compared(old, new, spec)
        text = comparison_text(result, "text")
        assert text.endswith(f"0 errors, {len(result.findings)} warnings\n")
        return sorted(re.findall(r"^  warning: .* \[(.+)\]$", text, re.MULTILINE)), sorted(codes(result))

    shown, found = marked()
    assert (shown, len(found)) == (found, 7)
    shown, found = marked("accept: [{code: crd-removed}]")
    assert (shown, len(found)) == (found, 6)


def test_json_cuts_no_list_short(tmp_path):
    fields = ", ".join(f"field{index}: {{}}" for index in range(50))
    volumes = [{"name": f"v{index}", "hostPath": {"path": f"/path{index}"}} for index in range(10)]
    old = write(tmp_path / "old.yaml", crd(f"properties: {{{fields}}}"), workload())
    new = write(tmp_path / "new.yaml", crd("{}"), workload(pod={"volumes": volumes}))
    text = opfit("compare", old, new, "-o", "json").stdout
    assert "field49" in text and "/path9" in text


def test_in_markdown_a_name_stays_text(tmp_path):
    name = "x\n```\n@everyone <img src=a> [b](c)"
    new = write(tmp_path / "new.yaml", *granted([{"apiGroups": [""], "resources": [name], "verbs": ["get"]}]))
    lines = opfit("compare", write(tmp_path / "old.yaml", *PODS), new, "-o", "markdown").stdout.splitlines()
    at = next(index for index, line in enumerate(lines) if "@everyone" in line)
    assert (lines[at - 1], lines[at + 1]) == ("````text", "````")


def test_two_versions_of_a_remote_chart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with serving("site") as url:
        for version in ("1.0.0", "2.0.0"):
            publish(write_chart("app", version=version, image=f"example.com/app:{version}"), "site", url)
        found = opfit_json("compare", "app", "--repo", url, "--from-version", "1.0.0", "--to-version", "2.0.0")
        opfit("compare", "app", "--repo", url, "--from-version", "1.0.0", status=2)
    assert found["images"] == {"added": ["example.com/app:2.0.0"], "removed": ["example.com/app:1.0.0"]}
    assert found["objects"] == {"added": [], "removed": [], "changed": ["Deployment/app"]}
    assert found["versions"] == {"old": "1.0.0", "new": "2.0.0"}


@pytest.fixture
def _in_a_fleets_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPFIT_CACHE", str(tmp_path / "cache"))


@pytest.mark.usefixtures("_in_a_fleets_directory")
def test_a_fleet_against_its_earlier_tree():
    for name in ("same", "web", "gone"):
        write_app(name)
    profile = data("{images: {mirrors: [{to: m.test}]}, components: [{names: [web], replicas: 2, optional: true}]}")
    releases = [{"name": name, "sources": [f"{name}.yaml"], "profile": profile} for name in ("same", "web", "gone")]
    write_fleet(releases, "[{name: x}, {name: w}]")
    assert "holds no tree" in fleet("compare", "--against", "out", status=2).stderr
    fleet("render", "--out", "out")
    assert fleet("compare", "--against", "out").stdout == "Nothing changes.\n"
    write(Path("web.yaml"), workload("image: example.com/app:2", name="server", namespace=""))
    write_fleet(releases[:2], "[{name: x}, {name: w}]")
    web, gone = opfit_json("fleet", "compare", "--against", "out", "--in", "x")["releases"]
    assert (web["release"], web["images"]["added"]) == ("web", ["m.test/example.com/app:2"])
    assert [each["code"] for each in web["findings"]] == ["setting-lost"]
    assert (gone["release"], gone["objects"]["removed"]) == ("gone", ["Deployment/gone"])
    assert "## x/web, w/web\n" in fleet("compare", "--against", "out", "--strict", status=1).stdout


@pytest.mark.usefixtures("_in_a_fleets_directory")
def test_two_checkouts_of_a_fleet(monkeypatch):
    for checkout, policy, names in (
        ("main", "upsert-only", ["dns", "same", "gone"]),
        ("../branch", "sync", ["dns", "same"]),
    ):
        Path(checkout).mkdir()
        monkeypatch.chdir(checkout)
        for name in names:
            write_app(name, {"args": [f"--policy={policy}"] if name == "dns" else []})
        write_fleet([{"name": name, "sources": [f"{name}.yaml"]} for name in names])
    dns, gone = opfit_json("fleet", "compare", "--against", "../main")["releases"]
    assert [list(each.values()) for each in dns["changes"]] == [
        ["Deployment/dns", "containers[main].args", "--policy=upsert-only", "--policy=sync"]
    ]
    assert (gone["release"], gone["objects"]["removed"]) == ("gone", ["Deployment/gone"])


def fleet_findings():
    releases = opfit_json("fleet", "compare", "--against", "out")["releases"]
    return [f"{found['severity']} {found['code']}" for each in releases for found in each["findings"]]


@pytest.mark.usefixtures("_in_a_fleets_directory")
def test_every_warning_of_a_new_release_is_new():
    write_app("a")
    write_app("b", "image: '{{ a }}'")
    spec = "{images: {mirrors: [{to: m.test}]}, components: [{names: [a], replicas: 2}], ports: [{from: 1, to: 2}]}"
    profiles = [str(write_profile("base.yaml", spec))]
    write_fleet("[{name: a, sources: [a.yaml]}]", profiles=profiles)
    fleet("render", "--out", "out")
    write_fleet("[{name: a, sources: [a.yaml]}, {name: b, sources: [b.yaml]}]", profiles=profiles)
    assert fleet_findings() == ["warning image-unreadable"]


@pytest.mark.usefixtures("_in_a_fleets_directory")
def test_a_tree_that_was_copied_without_its_list_of_releases_is_refused():
    write_app("a")
    write_fleet("[{name: a, sources: [a.yaml]}]")
    fleet("render", "--out", "out")
    Path("out/.opfit-fleet-platform").unlink()
    write_fleet([])
    assert "no list of the releases" in fleet("compare", "--against", "out", status=2).stderr
