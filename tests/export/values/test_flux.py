"""`export flux`: a HelmRelease's values and then its patches, through the real helm and kustomize, give `render`."""

import base64
import json
import textwrap

import pytest

from opfit.actions.export_flux import export_flux
from opfit.actions.export_gitops import GitOpsOptions
from opfit.cli.gitops import writing_files
from opfit.codec.loader import load
from opfit.system.errors import InputError, OperationError
from tests.export.in_process import opfit
from tests.export.support import SELECTED_WITH_CARE, canonical
from tests.export.values.support import (
    ALL,
    CRD,
    MIRROR,
    SECRET,
    SELECTOR,
    TOLERATED,
    TOLERATION,
    chart,
    deployment,
    differing,
    fitted,
    post_rendered,
    profile_of,
    reported,
    repository,
    template,
    usual_chart,
)
from tests.support.cli import ROOT, objects, run
from tests.support.registry import Registry

pytestmark = pytest.mark.slow
RELEASE = """\
# The operator.
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: x
  namespace: ns
spec:
  interval: 10m  # often enough
  chart:
    spec: {chart: app, version: 1.0.0, sourceRef: {kind: HelmRepository, name: acme}}
"""
VALUES = """\
  values:
    # Why we log more.
    level: debug
    tolerations:
      - key: mine  # ours
        operator: Exists
    image:
      registry: ghcr.io  # a fork
"""
MINE = {"key": "mine", "operator": "Exists"}
HOOK = deployment(name="hook", kind="Job", metadata=", annotations: {helm.sh/hook: pre-install}")


def source(kind, spec):
    return f"---\napiVersion: source.toolkit.fluxcd.io/v1\nkind: {kind}\nmetadata: {{name: acme, namespace: ns}}\nspec: {spec}\n"


def export(tmp_path, text, flags, *others, **options):
    """Gives the release's file and the findings."""
    (tmp_path / "release.yaml").write_bytes(text.encode())
    options.setdefault("charts", [str(tmp_path / "chart")])
    names = [str(tmp_path / name) for name in ("release.yaml", *others)]
    exported = export_flux(names, GitOpsOptions(profile=profile_of(flags), **options))
    return exported.files[0].text, exported.findings


def deployed(tmp_path, text, directory=None):
    release = objects(text)[0]
    return post_rendered(
        release, template(directory or tmp_path / "chart", release["spec"].get("values", {})), tmp_path / "post"
    )


def spec_of(text):
    return objects(text)[0]["spec"]


def test_a_release_with_its_repository_deploys_what_render_gives(tmp_path):
    directory = usual_chart(tmp_path / "chart")
    with repository(tmp_path / "repo", directory) as url:
        (tmp_path / "release.yaml").write_text(RELEASE + VALUES)
        (tmp_path / "repository.yaml").write_text(source("HelmRepository", f"{{url: '{url}'}}"))
        text = opfit("export", "flux", "release.yaml", "repository.yaml", *ALL.split(), "--strict", cwd=tmp_path).stdout
    assert [each["kind"] for each in objects(text)] == ["HelmRelease", "HelmRepository"]
    assert differing(deployed(tmp_path, text), fitted(template(directory, load(VALUES)["values"]), ALL)) == []
    assert [line for line in (RELEASE + VALUES).splitlines() if line not in text.splitlines()] == [
        "      registry: ghcr.io  # a fork"
    ]
    assert "registry: reg.test/m/ghcr.io  # a fork" in text


def test_a_chart_in_an_oci_repository(tmp_path):
    run("helm", "package", usual_chart(tmp_path / "chart"), "--destination", tmp_path)
    by_reference = RELEASE.partition("  chart:")[0] + "  chartRef: {kind: OCIRepository, name: acme}\n"
    with Registry(tmp_path / "registry") as registry:
        url = f"oci://{registry.host}/charts"
        run("helm", "push", tmp_path / "app-1.0.0.tgz", url, "--plain-http")
        for text in (
            RELEASE + source("HelmRepository", f"{{type: oci, url: '{url}'}}"),
            by_reference + source("OCIRepository", f"{{url: '{url}/app', ref: {{tag: 1.0.0}}}}"),
        ):
            assert list(spec_of(export(tmp_path, text, SECRET, charts=[])[0])["values"]) == ["imagePullSecrets"]


def test_running_again_replaces_what_was_written(tmp_path):
    usual_chart(tmp_path / "chart")
    first, _ = export(tmp_path, RELEASE + VALUES, ALL)
    assert export(tmp_path, first, ALL)[0] == first
    other = "--mirror other.test --toleration gpu:NoSchedule"
    assert objects(export(tmp_path, first, other)[0]) == objects(export(tmp_path, RELEASE + VALUES, other)[0])
    assert export(tmp_path, first, "")[0] == RELEASE + VALUES


def test_what_the_last_release_wrote_is_taken_out_again(tmp_path):
    usual_chart(tmp_path / "chart")
    assert export(tmp_path, (ROOT / "tests/repository/written-by-0.1.yaml").read_text(), "")[0] == RELEASE + VALUES


def test_an_edit_that_is_saved_during_the_run_stays(tmp_path):
    file, chart_path = tmp_path / "release.yaml", str(usual_chart(tmp_path / "chart"))
    file.write_text(RELEASE)
    exported = export_flux([str(file)], GitOpsOptions(profile=profile_of(MIRROR), charts=[chart_path]))
    file.write_text(RELEASE + "  timeout: 20m\n")
    with (
        pytest.raises(OperationError, match="changed while"),
        writing_files(exported.files, str(file), [str(file)], False),
    ):
        pass
    assert file.read_text() == RELEASE + "  timeout: 20m\n"


def test_a_proxys_password_is_neither_written_nor_printed_unasked(tmp_path):
    (tmp_path / "release.yaml").write_text(RELEASE)
    command = [
        "export",
        "flux",
        "release.yaml",
        "--chart",
        usual_chart(tmp_path / "chart"),
        "--proxy",
        "http://me:madeUp@proxy.test",
    ]
    for out in ("-", "release.yaml"):
        done = opfit(*command, "--out", out, cwd=tmp_path, status=1)
        assert "secret-in-file" in done.stderr
        assert "madeUp" not in done.stdout + done.stderr + (tmp_path / "release.yaml").read_text()


def test_edits_between_two_runs_stay(tmp_path):
    usual_chart(tmp_path / "chart")
    first, _ = export(tmp_path, RELEASE + VALUES, ALL)
    edited = first.replace("      - key: mine", "      - {key: later}\n      - key: mine").replace(
        "registry: reg.test/m/ghcr.io", "registry: own.test"
    )
    assert spec_of(export(tmp_path, edited, "")[0])["values"] == {
        "level": "debug",
        "tolerations": [{"key": "later"}, MINE],
        "image": {"registry": "own.test"},
    }


def test_a_changed_chart_fails_instead_of_being_patched_in_the_wrong_place(tmp_path):
    chart(tmp_path / "chart", "{}", deployment())
    text, _ = export(tmp_path, RELEASE, MIRROR)
    changed = {
        "another image": deployment(image="quay.io/acme/app:2.0"),
        "another name": deployment(name="renamed"),
        "another container first": deployment().replace(
            "- name: main", "- {name: first, image: 'quay.io/acme/app:1.0'}\n      - name: main"
        ),
    }
    assert "reg.test" in json.dumps(deployed(tmp_path, text))
    for name, own in changed.items():
        with pytest.raises(AssertionError, match=r"test failed|testing value|no resource matches"):
            deployed(tmp_path, text, chart(tmp_path / name, "{}", own))


def test_a_guard_does_not_merge_repeated_entries(tmp_path):
    directory = chart(
        tmp_path / "chart", "{}", deployment(container=["env: [{name: A, value: a}, {name: A, value: b}]"])
    )
    assert (
        differing(deployed(tmp_path, export(tmp_path, RELEASE, SELECTOR)[0]), fitted(template(directory), SELECTOR))
        == []
    )


@pytest.mark.parametrize(
    ("strategy", "is_patched", "is_reported"),
    [("", True, True), ("nohooks", False, True), ("combined", True, False), ("separate", True, False)],
)
def test_hooks_depend_on_the_post_render_strategy(tmp_path, strategy, is_patched, is_reported):
    chart(tmp_path / "chart", "{}", HOOK)
    text, findings = export(tmp_path, RELEASE + (f"  postRenderStrategy: {strategy}\n" if strategy else ""), SELECTOR)
    assert ("postRenderers" in text, bool(findings)) == (is_patched, is_reported)
    assert ("It changes nothing" in text) == (strategy == "combined")


def test_what_no_patch_can_select_is_reported(tmp_path):
    random = "{apiVersion: v1, kind: ConfigMap, metadata: {name: 'a-{{ randAlpha 9 | lower }}'}}"
    chart(tmp_path / "chart", "{}", random, files={"crds/a.yaml": CRD})
    text, findings = export(tmp_path, RELEASE, "--label team=a")
    assert text == RELEASE
    assert sorted(each.message.rpartition(", ")[2] for each in findings) == [
        "so no patch can select it",
        "which Helm installs as it is",
    ]


def test_the_users_post_renderers_stay_and_keep_their_effect(tmp_path):
    own = """\
  postRenderers:
    - kustomize:
        images: [{name: quay.io/acme/app, newTag: '1.1'}]  # a fix
        patches:
          - target: {kind: Deployment}
            patch: '- {op: add, path: /spec/template/spec/containers/-, value: {name: side, image: busybox}}'
"""
    usual_chart(tmp_path / "chart")
    text, findings = export(tmp_path, RELEASE + own, ALL)
    assert (own in text, findings) == (True, [])
    images = [each["image"] for each in deployed(tmp_path, text)[0]["spec"]["template"]["spec"]["containers"]]
    assert images == ["reg.test/m/quay.io/acme/app:1.1", "reg.test/m/docker.io/library/busybox"]
    assert export(tmp_path, text, "")[0] == RELEASE + own


def test_values_from_are_read_where_they_are_given_and_reported_where_not(tmp_path):
    usual_chart(tmp_path / "chart")
    references = "  valuesFrom: [{kind: ConfigMap, name: a}, {kind: ConfigMap, name: b, valuesKey: b.yaml}, {kind: Secret, name: absent}]\n"
    (tmp_path / "a.yaml").write_text(
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {values.yaml: 'image: {registry: ghcr.io}'}}"
    )
    (tmp_path / "own.yaml").write_text(json.dumps({"tolerations": [MINE]}))
    (tmp_path / "kustomization.yaml").write_text(
        "{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization, configMapGenerator: [{name: b, files: [b.yaml=own.yaml], options: {disableNameSuffixHash: true}}]}"
    )
    text, findings = export(tmp_path, RELEASE + references, f"{MIRROR} {TOLERATION}", "a.yaml", "kustomization.yaml")
    assert spec_of(text)["values"] == {"image": {"registry": "reg.test/m/ghcr.io"}, "tolerations": [MINE, TOLERATED]}
    assert reported(findings, "values-unread") == ["HelmRelease/x "]


def test_nothing_from_a_secret_is_copied_or_printed(tmp_path):
    directory = usual_chart(tmp_path / "chart")
    values = base64.b64encode(b"{tolerations: [{key: hunter2, operator: Exists}]}").decode()
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "s"},
        "data": {"values.yaml": values},
        "stringData": {"host": "hunter2.test"},
    }
    (tmp_path / "secret.json").write_text(json.dumps(secret))
    (tmp_path / "release.yaml").write_text(
        RELEASE
        + "  valuesFrom: [{kind: Secret, name: s}, {kind: Secret, name: s, valuesKey: host, targetPath: image.registry}]\n"
    )
    done = opfit(
        "export",
        "flux",
        "release.yaml",
        "secret.json",
        "--chart",
        directory,
        *MIRROR.split(),
        *TOLERATION.split(),
        cwd=tmp_path,
    )
    assert "hunter2" not in done.stdout + done.stderr
    assert values not in done.stdout
    assert "a value from a Secret" in done.stderr


def test_the_release_has_the_name_that_flux_gives_it(tmp_path):
    chart(
        tmp_path / "chart",
        "{}",
        deployment(name="{{ .Release.Name }}").replace("namespace: ns", "namespace: {{ .Release.Namespace }}"),
    )
    text, _ = export(tmp_path, RELEASE + "  targetNamespace: apps\n", SELECTOR)
    assert spec_of(text)["postRenderers"][0]["kustomize"]["patches"][0]["target"] == {
        "group": "apps",
        "kind": "Deployment",
        "name": "apps-x",
        "namespace": "apps",
    }


# fmt: off
STYLES = {
    "CRLF and a BOM": "\ufeff" + (RELEASE + VALUES).replace("\n", "\r\n"),
    "no last newline": (RELEASE + VALUES).removesuffix("\n"),
    "empty sections": RELEASE + "  values: {}  # none yet\n  postRenderers: []  # nor these\n",
    "null values": RELEASE + "  values:  # none yet\n  timeout: 5m\n",
    "anchors": RELEASE + "  values:\n    shared: &shared\n      - {key: mine}  # ours\n    tolerations: *shared  # the same\n    image: &image\n      registry: quay.io\n    copy:\n      <<: *image  # merged\n",
    "a List": "apiVersion: v1\nkind: List\nitems:\n  - " + textwrap.indent((RELEASE + VALUES).partition("\n")[2], "    ").lstrip(),
    "JSON": json.dumps(load(RELEASE + VALUES)),
}
# fmt: on


@pytest.mark.parametrize("text", STYLES.values(), ids=STYLES)
def test_a_file_in_any_style_keeps_its_comments_and_its_other_values(tmp_path, text):
    directory = usual_chart(tmp_path / "chart")
    result, _ = export(tmp_path, text, ALL)
    own = spec_of(text)["values"] or {}
    assert differing(deployed(tmp_path, result), fitted(template(directory, own), ALL)) == []
    assert [spec_of(result)["values"].get(key) for key in ("shared", "copy")] == [own.get("shared"), own.get("copy")]
    assert [line for line in text.splitlines() if line.partition("#")[2] not in result] == []


def test_files_are_edited_in_place_and_the_chart_goes_by_its_name(tmp_path):
    directory = usual_chart(tmp_path / "chart")
    (tmp_path / "apps").mkdir()
    (tmp_path / "apps/a.yaml").write_text(RELEASE)
    with repository(tmp_path / "repo", chart(tmp_path / "db", "{}", deployment(), name="db")) as url:
        (tmp_path / "apps/b.yaml").write_text(
            RELEASE.replace("chart: app", "chart: db") + source("HelmRepository", f"{{url: '{url}'}}")
        )
        command = ["export", "flux", "apps", "--chart", directory, *SECRET.split(), "--out"]
        assert "other files" in opfit(*command, "apps/a.yaml", cwd=tmp_path, status=2).stderr
        opfit(*command, "apps", cwd=tmp_path)
    assert "--path apps" in opfit("export", "flux", "flux:apps", status=2).stderr
    specs = [spec_of((tmp_path / "apps" / name).read_text()) for name in ("a.yaml", "b.yaml")]
    assert [spec.keys() & {"values", "postRenderers"} for spec in specs] == [{"values"}, {"postRenderers"}]


def test_another_version_of_the_chart_is_reported(tmp_path):
    usual_chart(tmp_path / "chart")
    assert "version 1.2.0" in export(tmp_path, RELEASE.replace("1.0.0", "1.2.0"), "")[1][0].message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (source("HelmRepository", "{}"), "there is no HelmRelease here"),
        (
            RELEASE + source("GitRepository", "{}"),
            "release.yaml:9: HelmRelease/x: the files name no Helm or OCI repository",
        ),
        (RELEASE + "  postRenderers: 3\n", "spec.postRenderers must be a list"),
        (
            RELEASE.replace("  name: x", "  annotations: {opfit.dev/values: '[1'}\n  name: x"),
            "opfit.dev/values is damaged",
        ),
    ],
)
def test_bad_input_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        export(tmp_path, text, ALL, charts=[])


@pytest.mark.parametrize("name", SELECTED_WITH_CARE)
def test_each_patch_reaches_its_own_object_alone(tmp_path, name):
    directory = chart(tmp_path / "chart", "{}", *SELECTED_WITH_CARE[name])
    text, findings = export(tmp_path, RELEASE, "--label team=a")
    assert findings == []
    expected = fitted(template(directory), "--label team=a")
    assert sorted(deployed(tmp_path, text), key=canonical) == sorted(expected, key=canonical)


def test_namesakes_are_not_patched_while_the_namespace_is_unknown(tmp_path):
    chart(tmp_path / "chart", "{}", *SELECTED_WITH_CARE["one name with and without a namespace"])
    text, findings = export(tmp_path, RELEASE.replace("  namespace: ns\n", ""), "--label team=a")
    assert "postRenderers" not in spec_of(text)
    assert [each.code for each in findings if "namespace is unknown" in each.message] == ["values-cannot-carry"] * 2
