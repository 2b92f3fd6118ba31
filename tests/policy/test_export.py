import pytest

from opfit.actions.export_policy import export_policy
from opfit.export.policy import merges
from opfit.sandbox.certificates import Authority
from opfit.settings.table import SETTINGS
from opfit.system.errors import InputError
from tests.policy.support import exported
from tests.support.cli import objects
from tests.support.in_process import opfit
from tests.support.objects import codes, profile

MIRROR = ("--mirror", "reg.test/m")


def test_the_files_and_what_the_command_says(tmp_path):
    done = opfit("export", "policy", *MIRROR, "--enforce", "deny", "--strict", "--out", tmp_path / "out")
    kinds = {path.name: [each["kind"] for each in objects(path.read_text())] for path in tmp_path.glob("out/*.yaml")}
    mutating = ["MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding"]
    assert kinds == {
        **dict.fromkeys(("pods.yaml", "daemonsets.yaml", "ephemeral-containers.yaml"), mutating),
        "enforce.yaml": ["ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"],
    }
    assert "env or args" in done.stderr


def test_strict_writes_nothing_and_no_password_is_printed(tmp_path):
    flags = ("--proxy", "http://user:hunter2@p.test", "--pod-security", "restricted", "--out", tmp_path / "out")
    refused = opfit("export", "policy", *flags, "--strict", status=1)
    assert not (tmp_path / "out").exists()
    unasked = opfit("export", "policy", *flags, status=1)
    assert "[secret-in-file]" in unasked.stderr and "hunter2" not in unasked.stderr and not (tmp_path / "out").exists()
    written = opfit("export", "policy", *flags, "--write-secrets")
    assert (tmp_path / "out" / "pods.yaml").stat().st_mode & 0o777 == 0o600
    assert "[policy-cannot-carry]" in written.stderr
    assert "hunter2" not in refused.stdout + refused.stderr + written.stdout + written.stderr


@pytest.mark.parametrize(
    ("version", "expected"), [("", "v1"), ("1.36", "v1"), ("v1.35.2-eks-1", "v1beta1"), ("1.34.3", "v1beta1")]
)
def test_the_api_version(version, expected):
    pods = export_policy(profile(None, *MIRROR), kube_version=version).objects["pods.yaml"]
    assert {each["apiVersion"] for each in pods} == {f"admissionregistration.k8s.io/{expected}"}
    assert pods[0]["spec"]["failurePolicy"] == "Ignore"


@pytest.mark.parametrize(
    ("flags", "options", "message"),
    [
        (MIRROR, {"kube_version": "1.33"}, "1.34 or later"),
        (MIRROR, {"kube_version": "new"}, "expected a version"),
        ((), {}, "nothing for a policy to do"),
        (("--pull-secret", "a"), {"enforce": "deny"}, "would allow no image"),
    ],
)
def test_refusals(flags, options, message):
    with pytest.raises(InputError, match=message):
        export_policy(profile(None, *flags), **options)


@pytest.mark.parametrize(
    ("spec", "paths"),
    [
        ("podSecurity: restricted", ["spec.podSecurity"]),
        ("podSecurity: baseline", []),
        ({"caBundle": {"pem": Authority().pem.decode()}}, ["spec.caBundle"]),
        ("{ports: [{from: 1, to: 2}], moveNamespaces: {a: b}}", ["spec.ports", "spec.moveNamespaces"]),
        ("components: [{names: [a], replicas: 2, hostNetwork: true}]", ["spec.hostNetwork", "spec.replicas"]),
        ("components: [{names: [a], nodeSelector: {a: b}}]", ["spec.components[0]"]),
        ("caBundle: {configMap: corp}", ["spec.caBundle"]),
        ("tolerations: [{operator: Exists, effect: NoExecute, tolerationSeconds: 9007199254740993}]", ["spec.tolerations"]),
        ("images: {mirrors: [{to: m.test}], overrides: [{from: m.test/a/b, to: o.test/b}]}", ["spec.images.overrides[0]"]),
        ("{podSecurity: restricted, accept: [{code: policy-cannot-carry}]}", []),
    ],
)  # fmt: skip
def test_what_a_policy_cannot_carry(spec, paths):
    found = exported(spec).findings
    assert [(each.code, each.path) for each in found] == [("policy-cannot-carry", path) for path in paths]


def test_a_setting_whose_merge_has_no_translation_is_reported_and_left_out(monkeypatch):
    monkeypatch.delitem(merges._MERGES, SETTINGS["labels"].merge)
    export = exported("{labels: {team: marked}, priorityClassName: high}")
    assert [each.path for each in export.findings] == ["spec.labels"]
    assert "marked" not in export.files["pods.yaml"]
    assert '"high"' in export.files["pods.yaml"]


@pytest.mark.parametrize(
    "spec",
    [
        {"tolerations": [{"key": f"k{number}", "operator": "Exists"} for number in range(65)]},
        {"components": [{"names": [f"*{number}"], "priorityClassName": "a"} for number in range(8)]},
        {"annotations": {"a": "x" * 100_000}},
        {"images": {"digests": {f"a.test/{number}": "sha256:" + "0" * 64 for number in range(12_000)}}},
        {"proxy": {"https": "http://p.test", "noProxy": [f"host-{number}" for number in range(129)]}},
    ],
    ids=["items", "entries", "expression", "object", "hosts"],
)
def test_too_much_for_a_policy_is_refused(spec):
    export = exported(spec)
    assert (set(codes(export)), export.findings[0].severity, export.files) == ({"policy-too-costly"}, "error", {})


def test_entries_that_share_no_pod_do_not_multiply():
    entries = [{"names": [f"app{number}", f"job{number}-*"], "priorityClassName": "a"} for number in range(10, 50)]
    assert "policy-too-costly" not in codes(exported({"components": entries}))
