"""`export argocd` on a repository: afterwards Argo CD deploys what `render` gave before, or a finding says why not."""

import json
import stat
from pathlib import Path

import pytest

from opfit.actions.export_argocd.export import export_argocd
from opfit.actions.export_gitops import GitOpsOptions
from opfit.actions.release import Release
from opfit.actions.repository.verbs import render_repository
from opfit.codec.loader import load
from opfit.data.paths import lookup
from opfit.sources.options import Repository
from tests.argocd.support import (
    URL,
    application,
    application_set,
    cluster_secret,
    elements,
    put,
    read,
    snapshot,
    template,
    workload,
)
from tests.export.in_process import opfit
from tests.export.values.support import (
    MIRROR,
    SECRET,
    TOLERATED,
    TOLERATION,
    chart,
    deployment,
    field,
    profile_of,
    repository,
    usual_chart,
)
from tests.support.cli import objects
from tests.support.sops import encrypt  # noqa: F401

pytestmark = pytest.mark.slow
FIT = f"{MIRROR} {SECRET} {TOLERATION}"
TWO = [elements({"name": "a"}, {"name": "b"})]


def deployed(flags=""):
    """The workloads of each release, as Argo CD would get them."""
    rendered = render_repository(Release(sources=[Repository("argocd", "argo")], profile=profile_of(flags)))
    assert [each.message for each in rendered.findings if each.code == "release-unopened"] == []
    texts = rendered.texts
    found = {key: [each for each in objects(text) if each["kind"] == "Deployment"] for key, text in texts.items()}
    return {key: own for key, own in found.items() if own}


def export(flags, spec=None, *, within=".", only=(), **options):
    exported = export_argocd(
        ["argo"], GitOpsOptions(profile=profile_of(flags, spec), **options), within=within, only=only
    )
    put({each.name: each.text for each in exported.files})
    for name, (_, file) in exported.others.items():
        Path(name).write_text(file.text) if file else Path(name).unlink()
    return exported


def assert_fitted_and_taken_back(flags=FIT):
    """Gives the files as they were while fitted."""
    before, wanted = snapshot(), deployed(flags)
    assert wanted and wanted != deployed()
    assert export(flags).findings == []
    assert deployed() == wanted
    fitted = snapshot()
    assert export(flags).stale == []
    export("")
    assert snapshot() == before
    return fitted


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    directory = tmp_path_factory.mktemp("charts")
    with repository(directory / "served", usual_chart(directory / "chart")) as url:
        yield {"repoURL": url, "chart": "app", "targetRevision": "1.0.0"}


def test_a_template_with_parameters_in_its_values_string(served):
    values = (
        "# Ours.\nlevel: {{metadata.labels.level}}  # by cluster\ntolerations:\n- key: '{{name}}'\n  operator: Exists\n"
    )
    body = template("app-{{name}}", served | {"helm": {"values": values}})
    generator = {"clusters": {"selector": {"matchExpressions": [{"key": "level", "operator": "Exists"}]}}}
    secrets = [cluster_secret("dev", level="debug"), cluster_secret("prod", level="info")]
    put({"argo/set.yaml": application_set([generator], body), "argo/clusters.yaml": secrets})
    written = lookup(
        load(assert_fitted_and_taken_back()["argo/set.yaml"]), "spec", "template", "spec", "source", "helm"
    )
    assert list(written) == ["values"]
    assert written["values"].startswith(values)


def test_a_go_template_keeps_its_conditions_and_takes_braces_as_text():
    chart(Path("chart"), "{level: info, env: []}", deployment(container=[field("env", ".Values.env")]))
    values = "{{- if eq .name `a` }}\nlevel: debug\n{{- end }}\nof: {{ .name | quote }}\n"
    body = template("{{ .name }}", {"path": "chart", "helm": {"values": values}})
    put({"argo/set.yaml": application_set(TWO, body, goTemplate=True)})
    assert (
        values
        in load(assert_fitted_and_taken_back("--env A={{.name}}")["argo/set.yaml"])["spec"]["template"]["spec"][
            "source"
        ]["helm"]["values"]
    )


def test_one_template_serves_what_its_applications_can_share_and_names_the_others(served):
    sources = [{"ref": "git"}, served | {"helm": {"valueFiles": ["$git/values/{{name}}.yaml"]}}]
    own = {"values/a.yaml": {"tolerations": [{"key": "a"}]}, "values/b.yaml": {"level": "debug"}}
    put({"argo/set.yaml": application_set(TWO, template("{{name}}", *sources)), **own})
    shared = deployed(f"{MIRROR} {SECRET}")
    [finding] = export(FIT).findings
    assert "ApplicationSet/set cannot serve a, b in full" in finding.message
    assert (finding.message.endswith("in tolerations"), deployed()) == (True, shared)


@pytest.mark.parametrize("is_harmless", [True, False])
def test_a_key_that_only_some_need_is_shared_if_it_changes_nothing_for_the_others(tmp_path, is_harmless):
    extra = deployment(field("tolerations", ".Values.extra.tolerations"), name="extra")
    marker = "{{ else if .Values.extra.tolerations }}{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"
    own = "{{ if eq .Values.level `a` }}" + extra + ("" if is_harmless else marker) + "{{ end }}"
    directory = usual_chart(tmp_path / "chart", own)
    (directory / "values.yaml").write_text((directory / "values.yaml").read_text()[:-1] + ", extra: {tolerations: []}}")
    with repository(tmp_path / "served", directory) as url:
        source = {
            "repoURL": url,
            "chart": "app",
            "targetRevision": "1.0.0",
            "helm": {"valuesObject": {"level": "{{name}}"}},
        }
        put({"argo/set.yaml": application_set(TWO, template("{{name}}", source))})
        findings = export(TOLERATION).findings
    assert (
        "extra" in Path("argo/set.yaml").read_text().partition("annotations")[0] + str(read().sources[0].spec)
    ) == is_harmless
    assert ["cannot serve a in full" in each.message for each in findings] == ([] if is_harmless else [True])


def test_directories_of_every_type_under_one_template():
    usual_chart(Path("apps/chart"))
    own = {
        "resources": ["a.yaml"],
        "namePrefix": "p-",
        "namespace": "own",
        "images": [{"name": "app", "newName": "quay.io/acme/app", "newTag": "2"}],
    }
    generator = {"git": {"repoURL": URL, "directories": [{"path": "apps/*"}]}}
    put(
        {
            "argo/set.yaml": application_set([generator], template("{{path.basename}}", {"path": "{{path}}"})),
            "apps/overlay/kustomization.yaml": own,
            "apps/overlay/a.yaml": workload("a", "app"),
            "apps/plain/a.yaml": ["# Ours.\n", workload("plain"), workload("other", "nginx:1")],
            "apps/chart/.argocd-source-chart.yaml": "# The updater's.\nhelm:\n  parameters:\n  - {name: level, value: x}\n",
        }
    )
    before = snapshot()
    fitted = assert_fitted_and_taken_back()
    assert sorted(name for name, text in fitted.items() if text != before.get(name)) == [
        "apps/chart/.argocd-source-chart.yaml",
        "apps/chart/.opfit-originals",
        "apps/overlay/.argocd-source-overlay.yaml",
        "apps/overlay/.opfit-originals",
        "apps/plain/.opfit-originals",
        "apps/plain/a.yaml",
    ]
    refused = export(FIT, within="argo").findings
    assert (snapshot(), {each.fix for each in refused}) == (before, {"give the root of the repository as --out"})


def test_a_kustomize_source_keeps_its_own_tags_and_patches():
    patch = {"target": {"kind": "Deployment"}, "patch": "- {op: add, path: /spec/replicas, value: 2}"}
    options = {"images": ["b=quay.io/acme/b:3"], "patches": [patch], "nameSuffix": "-s"}
    generated = [{"name": "c", "literals": ["image=quay.io/acme/c:1"]}]
    own = {
        "resources": ["a.yaml"],
        "images": [{"name": "quay.io/acme/app", "newTag": "2"}],
        "configMapGenerator": generated,
    }
    put({"k/kustomization.yaml": own, "k/a.yaml": [workload("a"), workload("b", "b")]})
    put({"argo/a.yaml": application("a", {"path": "k", "kustomize": options})})
    put(assert_fitted_and_taken_back())
    put({"k/kustomization.yaml": own | {"images": [{"name": "quay.io/acme/app", "newTag": "9"}]}})
    images = [
        lookup(each, "spec", "template", "spec", "containers", 0, "image") for each in deployed()["Application/a"]
    ]
    assert images == ["reg.test/m/quay.io/acme/app:9", "reg.test/m/quay.io/acme/b:3"]


def test_children_are_fitted_in_their_files_or_beside_their_sources(served):
    chart(
        Path("parent"),
        "{}",
        "\n" + json.dumps(application("unused", {"path": "k"})).replace("unused", "{{ .Release.Name }}-k"),
        files={"values.yaml": "repoURL: a"},
    )
    put(
        {
            "argo/root.yaml": application("root", {"path": "children"}),
            "children/kustomization.yaml": {"resources": ["a.yaml"], "namespace": "argocd"},
            "children/a.yaml": [
                application("a", served),
                application("parent", {"path": "parent", "helm": {"values": "repoURL: b"}}),
            ],
            "k/kustomization.yaml": {"resources": ["a.yaml"]},
            "k/a.yaml": workload("a"),
        }
    )
    fitted = assert_fitted_and_taken_back()
    assert ("valuesObject" in fitted["children/a.yaml"], "k/.argocd-source-parent-k.yaml" in fitted) == (True, True)


def test_an_edit_that_a_later_patch_would_replace_is_not_written():
    usual_chart(Path("chart"))
    patch = "spec: {source: {helm: {valuesObject: null, values: 'level: x'}}}"
    put({"argo/set.yaml": application_set(TWO, template("{{name}}", {"path": "chart"}), templatePatch=patch)})
    exported = export(SECRET)
    assert (exported.stale, ["replaces the edit" in each.message for each in exported.findings]) == ([], [True])


def test_a_directory_that_another_cluster_deploys_is_left_alone():
    put(
        {
            "argo/a.yaml": application("a", {"path": "d"}),
            "other/a.yaml": application("a", {"path": "./d"}),
            "d/a.yaml": workload("a"),
        }
    )
    exported = export(MIRROR)
    assert (exported.stale, ["other/a.yaml deploys d too" in each.message for each in exported.findings]) == (
        [],
        [True],
    )


def test_a_manifest_follows_another_profile_and_keeps_a_later_edit():
    put({"argo/a.yaml": application("a", {"path": "d"}), "d/a.yaml": workload("a")})
    export(f"{MIRROR} {TOLERATION} --label team=a")
    body = load(Path("d/a.yaml").read_text())
    pod = body["spec"]["template"]["spec"]
    pod["tolerations"], body["metadata"]["labels"]["mine"] = [{"key": "mine"}, *pod["tolerations"]], "b"
    put({"d/a.yaml": body})
    export("--mirror other.test")
    [result] = deployed()["Application/a"]
    assert result["metadata"]["labels"] == {"mine": "b"}
    assert result["spec"]["template"]["spec"] == {
        "containers": [{"name": "main", "image": "other.test/quay.io/acme/app:1.0"}],
        "tolerations": [{"key": "mine"}],
    }


def test_charts_are_pointed_at_the_mirror_and_mirror_still_lists_upstream(served):
    source = served | {"repoURL": "{{url}}"}
    put(
        {
            "argo/a.yaml": [
                application("a", served),
                application_set([elements({"url": served["repoURL"]})], template("b", source)),
            ]
        }
    )
    before = snapshot()
    assert export(MIRROR, {"charts": {"mirror": "oci://127.0.0.1:1/charts"}}).findings == []
    host = served["repoURL"].removeprefix("http://").replace(":", "-")
    assert {each.location for each in (e.release.chart for e in read().sources)} == {
        f"oci://127.0.0.1:1/charts/{host}/app"
    }
    assert "quay.io/acme/app:1.0" in opfit("mirror", "argocd:argo", *MIRROR.split(), "--dry-run").stdout.split()
    export("")
    assert snapshot() == before


def test_a_chart_that_fails_keeps_its_values_and_does_not_stop_the_rest(served):
    put({"argo/a.yaml": application("a", served), "argo/b.yaml": application("b", served)})
    export(SECRET)
    broken = Path("argo/a.yaml").read_text().replace("1.0.0", "7.0.0")
    put({"argo/a.yaml": broken})
    exported = export(TOLERATION)
    assert (list(exported.releases.values()), Path("argo/a.yaml").read_text()) == (["unopened", "fitted"], broken)
    assert lookup(load(Path("argo/b.yaml").read_text()), "spec", "source", "helm") == {
        "valuesObject": {"tolerations": [TOLERATED]}
    }


def test_check_only_and_json():
    usual_chart(Path("chart"))
    put({f"argo/{name}.yaml": application(name, {"path": "chart"}) for name in "ab"})
    command, before = ["export", "argocd", "argocd:argo", *SECRET.split(), "-o", "json"], snapshot()
    answer = json.loads(opfit(*command, "--check", status=1).stdout)
    assert (answer["files"], answer["written"], snapshot()) == (["argo/a.yaml", "argo/b.yaml"], False, before)
    answer = json.loads(opfit(*command, "--out", ".", "--only", "b").stdout)
    assert ([each["status"] for each in answer["releases"]], answer["files"]) == (
        ["skipped", "fitted"],
        ["argo/b.yaml"],
    )
    opfit(*command, "--check", "--only", "b")
    assert "no release has that name" in opfit(*command, "--check", "--only", "c", status=2).stderr


def test_secrets_reach_no_file_unasked(encrypt):  # noqa: F811
    chart(Path("chart"), "env: []", deployment(container=[field("env", ".Values.env")]))
    put({"argo/a.yaml": application("a", {"path": "chart"}), "d/a.yaml": workload("a")})
    put({"argo/b.yaml": application("b", {"path": "d"})})
    before = snapshot()
    done = opfit("export", "argocd", "argo", "--out", ".", "--proxy", "http://me:madeUpPw@proxy.test:3128", status=1)
    assert ("[secret-in-file]" in done.stderr, "madeUpPw" in done.stderr, snapshot()) == (True, False, before)
    put({"chart/own.yaml": "env: [{name: PW, value: madeUpPw}]\n"})
    encrypt(Path("chart/own.yaml"))
    put({"argo/a.yaml": application("a", {"path": "chart", "helm": {"valueFiles": ["secrets://own.yaml"]}})})
    command = ["export", "argocd", "argo", "--env", "A=b", "--only", "a"]
    assert "madeUpPw" not in opfit(*command, status=1).stdout
    opfit(*command, "--out", ".", "--write-secrets")
    assert stat.S_IMODE(Path("argo/a.yaml").stat().st_mode) == 0o600


def test_a_base_that_clusters_share_is_fitted_by_patches_in_each_overlay(served):
    names = {"base/kustomization.yaml": {"resources": ["a.yaml"]}}
    own = {
        "target": {"kind": "Application", "name": "a"},
        "patch": "- {op: add, path: /spec/source/helm, value: {values: 'level: x'}}",
    }
    put({"base/a.yaml": [application("a", served), application_set(TWO, template("of-{{name}}", served))], **names})
    put({"argo/kustomization.yaml": {"resources": ["../base"], "namePrefix": "p-", "patches": [own]}})
    before = snapshot()
    fitted = assert_fitted_and_taken_back()
    assert [name for name, text in sorted(fitted.items()) if text != before.get(name)] == [
        "argo/.opfit-originals",
        "argo/kustomization.yaml",
    ]
    put(fitted)
    export(SECRET, only=["p-a"])
    images = {key: "reg.test" in str(own) for key, own in deployed().items()}
    assert images == {"Application/p-a": False, "Application/of-a": True, "Application/of-b": True}
