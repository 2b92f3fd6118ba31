"""`export flux` on a Git repository as people keep it: nested, with overlays, and partly encrypted."""

import pytest

from opfit.actions.export_gitops import GitOpsOptions, export_flux
from opfit.system.errors import InputError
from tests.export.values.support import ALL, MIRROR, profile_of, reported, usual_chart
from tests.export.values.test_flux import RELEASE, export

KUSTOMIZATION = "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n"
PATCH = RELEASE.partition("spec:")[0] + "spec: {values: {tolerations: []}}\n"
VALUES_FROM = RELEASE + "  valuesFrom: [{kind: ConfigMap, name: v, targetPath: level}]\n"


def export_tree(tmp_path, files):
    directory = usual_chart(tmp_path / "charts/app")
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return export_flux([str(tmp_path)], GitOpsOptions(profile=profile_of(MIRROR), chart=str(directory)))


def test_a_directory_is_read_at_any_depth_without_its_charts(tmp_path):
    exported = export_tree(tmp_path, {"apps/x/release.yaml": RELEASE, ".github/broken.yaml": "{"})
    assert ["reg.test/m/quay.io" in each.text for each in exported.files] == [True]


def test_patches_that_change_the_values_of_a_release_are_reported(tmp_path):
    patches = """patches:
    - path: patch.yaml
    - {target: {kind: HelmRelease}, patch: "[{op: remove, path: /spec/values/image}]"}
    - {target: {kind: HelmRelease}, patch: "[{op: remove, path: /spec/interval}]"}
    - {target: {kind: HelmRelease, name: other}, patch: "[{op: remove, path: /spec/values/image}]"}
    """
    files = {"base/release.yaml": RELEASE, "prod/patch.yaml": PATCH, "prod/kustomization.yaml": KUSTOMIZATION + patches}
    exported = export_tree(tmp_path, files)
    assert [each.split()[-1] for each in reported(exported.findings, "values-unread")] == ["patches[0]", "patches[1]"]
    assert [each.name for each in exported.files if each.has_releases] == [str(tmp_path / "base/release.yaml")]


def config_map(directory, level):
    text = f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: v}}\ndata: {{values.yaml: {level}}}\n"
    return {f"{directory}/values.yaml": text}


def generator(directory, level):
    text = KUSTOMIZATION + "configMapGenerator: [{name: v, files: [values.yaml=level.txt]}]\n"
    return {f"{directory}/kustomization.yaml": text, f"{directory}/level.txt": level}


@pytest.mark.parametrize("values", [config_map, generator])
def test_two_sources_of_values_with_one_name_must_agree(tmp_path, values):
    files = {"release.yaml": VALUES_FROM, **values("prod", "info")}
    assert export_tree(tmp_path, files | values("test", "info")).findings == []
    with pytest.raises(InputError, match=r"prod/.* has another of the same name"):
        export_tree(tmp_path, files | values("test", "debug"))


def test_an_encrypted_release_is_not_edited(tmp_path):
    with pytest.raises(InputError, match="SOPS"):
        export_tree(tmp_path, {"release.yaml": RELEASE + "sops: {mac: 'ENC[x]'}\n"})


@pytest.mark.parametrize(
    "values", ["  values: {}  # none\n", "  values:\n    image: {}  # none\n    tolerations: []  # yet\n"]
)
def test_an_empty_profile_restores_empty_values_with_their_comments(tmp_path, values):
    usual_chart(tmp_path / "chart")
    assert export(tmp_path, export(tmp_path, RELEASE + values, ALL)[0], "")[0] == RELEASE + values
