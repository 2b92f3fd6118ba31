"""`export argocd` on single files and with --chart: inline values, on top of those that come in other ways."""

import pytest

from opfit.actions.export_argocd.export import export_argocd
from opfit.actions.export_gitops import GitOpsOptions
from opfit.codec.loader import load
from tests.export.in_process import opfit
from tests.export.values.support import (
    ALL,
    CRD,
    MIRROR,
    SECRET,
    TOLERATED,
    TOLERATION,
    chart,
    deployment,
    differing,
    field,
    fitted,
    profile_of,
    reported,
    repository,
    template,
    usual_chart,
)
from tests.support.cli import objects

HEAD = """\
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: x  # also the release's
spec:
  destination: {namespace: ns}
"""
SOURCE = "  source:\n    repoURL: https://charts.example.com\n    chart: app\n    targetRevision: 1.0.0\n"
MINE = {"key": "mine", "operator": "Exists"}


def export(tmp_path, text, flags, *others, spec=None):
    (tmp_path / "application.yaml").write_text(text)
    names = [str(tmp_path / name) for name in ("application.yaml", *others)]
    exported = export_argocd(names, GitOpsOptions(profile=profile_of(flags, spec), charts=[str(tmp_path / "chart")]))
    [file] = exported.files
    return file.text, exported.findings


def test_an_application_of_a_repository(tmp_path):
    directory = usual_chart(tmp_path / "chart")
    with repository(tmp_path / "repo", directory) as url:
        done = opfit(
            "export", "argocd", "-", *ALL.split(), input=HEAD + SOURCE.replace("https://charts.example.com", url)
        )
    values = objects(done.stdout)[0]["spec"]["source"]["helm"]["valuesObject"]
    remainder = "Deployment/app spec.template.spec.nodeSelector"
    assert differing(objects(template(directory, values)), fitted(template(directory), ALL)) == [remainder]
    assert f"{remainder} [values-cannot-carry]" in done.stderr
    assert "# also the release's" in done.stdout


def test_running_again_replaces_what_was_written(tmp_path):
    usual_chart(tmp_path / "chart")
    first, _ = export(tmp_path, HEAD + SOURCE, ALL)
    assert export(tmp_path, first, ALL)[0] == first
    assert export(tmp_path, first, "")[0] == HEAD + SOURCE


def helm_of(text):
    return objects(text)[0]["spec"]["source"]["helm"]


def with_string(*lines):
    return HEAD + SOURCE + "    helm:\n      values: |\n" + "".join(f"        {line}\n" for line in lines)


def test_a_values_string_keeps_its_comments_its_nulls_and_its_second_document(tmp_path):
    usual_chart(tmp_path / "chart")
    given = with_string("# Why.", "level: null  # keep me", "---", "tolerations: [{key: second}]")
    text, findings = export(tmp_path, given, f"{SECRET} {TOLERATION}")
    values = "# Why.\nlevel: null  # keep me\nimagePullSecrets:\n- name: regcred\n---\ntolerations: [{key: second}]\n"
    assert helm_of(text) == {"values": values}
    assert reported(findings) == ["Deployment/app spec.template.spec.tolerations"]
    assert export(tmp_path, text, "")[0] == given


def test_a_derived_null_goes_into_a_string_where_no_apply_drops_it(tmp_path):
    chart(tmp_path / "chart", "nodeSelector: {os: linux}", deployment(field("nodeSelector", ".Values.nodeSelector")))
    spec = {"components": [{"names": ["app"], "replace": ["nodeSelector"], "nodeSelector": {"pool": "a"}}]}
    text, _ = export(tmp_path, HEAD + SOURCE, "", spec=spec)
    assert load(helm_of(text)["values"]) == {"nodeSelector": {"os": None, "pool": "a"}}
    assert export(tmp_path, text, "")[0] == HEAD + SOURCE
    given = HEAD + SOURCE + "    helm: {valuesObject: {a: b}}\n"
    text, [finding] = export(tmp_path, given, "", spec=spec)
    assert (text, "needs a null" in finding.message) == (given, True)


def test_an_empty_values_object_hides_the_string(tmp_path):
    usual_chart(tmp_path / "chart")
    text, _ = export(
        tmp_path, HEAD + SOURCE + "    helm: {valuesObject: {}, values: 'image: {registry: old}'}\n", MIRROR
    )
    assert helm_of(text) == {
        "valuesObject": {"image": {"registry": "reg.test/m/quay.io"}},
        "values": "image: {registry: old}",
    }


def test_a_parameter_in_the_charts_source_file_wins_over_the_values(tmp_path):
    parameters = {"helm": {"parameters": [{"name": "image.registry", "value": "quay.io", "forceString": True}]}}
    usual_chart(tmp_path / "chart", files={".argocd-source-x.yaml": parameters})
    given = HEAD + "  source: {repoURL: 'https://git.example.com/a.git', path: chart}\n"
    text, findings = export(tmp_path, given, MIRROR)
    assert (text, reported(findings)) == (given, ["Deployment/app spec.template.spec.containers[0].image"])


@pytest.mark.parametrize(("version", "codes"), [("1.0.0", []), ("1.x", ["chart-floating"])])
def test_a_tag_that_has_to_be_frozen_is_reported_for_a_range(tmp_path, version, codes):
    test = deployment(name="test", kind="Job", metadata=", annotations: {helm.sh/hook: test}")
    chart(tmp_path / "chart", "image: quay.io/acme/app:1.0", deployment(image="{{ .Values.image }}"), test)
    text, findings = export(tmp_path, HEAD + SOURCE.replace("1.0.0", version), MIRROR)
    assert ("reg.test/m/quay.io/acme/app:1.0" in text, [each.code for each in findings]) == (True, codes)


def test_value_files_and_parameters(tmp_path):
    usual_chart(tmp_path / "chart", files={"prod.yaml": {"imagePullSecrets": [{"name": "mine"}]}})
    (tmp_path / "team").mkdir()
    (tmp_path / "team/own.yaml").write_text("tolerations: [{key: mine, operator: Exists}]")
    sources = """\
  sources:
    - {repoURL: 'https://git.example.com/a.git', ref: git}
    - repoURL: charts.example.com
      chart: app
      helm:
        valueFiles: [prod.yaml, $git/team/own.yaml, $git/absent.yaml]
        parameters: [{name: image.registry, value: ghcr.io}]
"""
    text, findings = export(tmp_path, HEAD + sources, f"{MIRROR} {SECRET} {TOLERATION}", "team/own.yaml")
    values = objects(text)[0]["spec"]["sources"][1]["helm"]["valuesObject"]
    assert values == {"imagePullSecrets": [{"name": "mine"}, {"name": "regcred"}], "tolerations": [MINE, TOLERATED]}
    assert ["$git/absent.yaml" in each.message for each in findings if each.code == "values-unread"] == [True]
    assert reported(findings) == ["Deployment/app spec.template.spec.containers[0].image"]
    reordered = text.replace("    - {repoURL: 'https://git.example.com/a.git', ref: git}\n", "")
    assert "valuesObject" not in export(tmp_path, reordered, "", "team/own.yaml")[0]


def test_a_source_that_is_not_here_is_reported(tmp_path):
    usual_chart(tmp_path / "chart")
    other = (
        HEAD.replace("name: x", "name: plain") + "  source: {repoURL: 'https://git.example.com/a.git', path: apps}\n"
    )
    text, findings = export(tmp_path, f"{HEAD}{SOURCE}---\n{other}", SECRET)
    assert (text.endswith(other), reported(findings, "release-unopened")) == (True, ["Application/plain "])


def test_a_directory_in_git_is_a_chart_by_its_path_and_not_by_its_name(tmp_path):
    usual_chart(tmp_path / "chart")
    sources = "  sources: [{repoURL: 'https://git.example.com/a.git', path: chart}, {path: extra/app}]\n"
    text, findings = export(tmp_path, HEAD + sources, SECRET)
    assert ["helm" in each for each in objects(text)[0]["spec"]["sources"]] == [True, False]
    assert [each.object for each in findings] == ["Application/x[1]"]


def test_crds_that_are_skipped_need_no_values(tmp_path):
    usual_chart(tmp_path / "chart", files={"crds/a.yaml": CRD})
    findings = export(tmp_path, HEAD + SOURCE + "    helm: {skipCrds: true}\n", "--label a=b")[1]
    assert {each.object for each in findings} == {"Deployment/app"}
