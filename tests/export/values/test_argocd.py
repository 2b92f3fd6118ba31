"""`export argocd`: an Application's `valuesObject`, on top of the values that it gets in other ways."""

from opfit.actions.export_gitops import GitOpsOptions, export_argocd
from tests.export.values.support import (
    ALL,
    CRD,
    MIRROR,
    SECRET,
    TOLERATED,
    TOLERATION,
    differing,
    fitted,
    profile_of,
    reported,
    repository,
    template,
    usual_chart,
)
from tests.support.cli import objects, opfit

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


def export(tmp_path, text, flags, *others):
    (tmp_path / "application.yaml").write_text(text)
    names = [str(tmp_path / name) for name in ("application.yaml", *others)]
    exported = export_argocd(names, GitOpsOptions(profile=profile_of(flags), charts=[str(tmp_path / "chart")]))
    [file] = exported.files
    return file.text, exported.findings


def test_an_application_of_a_repository(tmp_path, helm):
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


def test_values_in_a_string_become_the_object_which_would_hide_them(tmp_path):
    usual_chart(tmp_path / "chart")
    text, _ = export(
        tmp_path, HEAD + SOURCE + "    helm:\n      values: |\n        # Why.\n        level: debug\n", SECRET
    )
    assert objects(text)[0]["spec"]["source"]["helm"] == {
        "valuesObject": {"level": "debug", "imagePullSecrets": [{"name": "regcred"}]}
    }
    assert "# Why." in text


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
    assert reported(findings, "values-unread") == ["Application/x spec.sources[1].helm.valueFiles[2]"]
    assert reported(findings) == ["Deployment/app spec.template.spec.containers[0].image"]
    reordered = text.replace("    - {repoURL: 'https://git.example.com/a.git', ref: git}\n", "")
    assert "valuesObject" not in export(tmp_path, reordered, "", "team/own.yaml")[0]


def test_a_source_that_is_no_chart_is_reported(tmp_path):
    usual_chart(tmp_path / "chart")
    other = (
        HEAD.replace("name: x", "name: plain") + "  source: {repoURL: 'https://git.example.com/a.git', path: apps}\n"
    )
    text, findings = export(tmp_path, f"{HEAD}{SOURCE}---\n{other}", SECRET)
    assert (text.endswith(other), reported(findings)) == (True, ["Application/plain spec.source"])


def test_a_directory_in_git_is_a_chart_by_its_path_and_not_by_its_name(tmp_path):
    usual_chart(tmp_path / "chart")
    sources = "  sources: [{repoURL: 'https://git.example.com/a.git', path: chart}, {path: extra/app}]\n"
    text, findings = export(tmp_path, HEAD + sources, SECRET)
    assert ["helm" in each for each in objects(text)[0]["spec"]["sources"]] == [True, False]
    assert [each.path for each in findings] == ["spec.sources[1]"]


def test_crds_that_are_skipped_need_no_values(tmp_path):
    usual_chart(tmp_path / "chart", files={"crds/a.yaml": CRD})
    findings = export(tmp_path, HEAD + SOURCE + "    helm: {skipCrds: true}\n", "--label a=b")[1]
    assert {each.object for each in findings} == {"Deployment/app"}
