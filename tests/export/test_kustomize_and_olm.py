import shutil
from pathlib import Path

import pytest

from opfit.codec.loader import load
from tests.export.in_process import opfit, rendered
from tests.export.support import SELECTED_WITH_CARE, assert_same, canonical, kustomize_build
from tests.support import corpus
from tests.support.bundles import write_bundle
from tests.support.cli import EXAMPLE, EXAMPLE_PROFILE, OPFIT, objects, run
from tests.support.objects import TOLERATE, TOLERATION, as_yaml, find, pod_of, workload, write


def test_an_overlay_fails_on_a_base_that_changed(tmp_path):
    opfit("export", "kustomize", EXAMPLE, "-p", EXAMPLE_PROFILE, "--out", tmp_path)
    base, text = tmp_path / "base" / "upstream.yaml", Path(EXAMPLE).read_text()
    assert base.read_text() == text
    assert_same(kustomize_build(tmp_path), rendered(EXAMPLE, "-p", EXAMPLE_PROFILE))
    for old, new in (
        ("widget-operator:1.4.0", "widget-operator:1.5.0"),
        ("name: API_PORT", "name: OTHER"),
        ("      serviceAccountName:", "      tolerations: [{operator: Exists}]\n      serviceAccountName:"),
        ("name: widget-api", "name: renamed"),
    ):
        base.write_text(text.replace(old, new))
        assert run("kustomize", "build", tmp_path, check=False).returncode == 1, old


def test_an_export_replaces_only_what_opfit_wrote(tmp_path):
    out = tmp_path / "out"
    opfit("export", "helm", EXAMPLE, "--out", out)
    opfit("export", "kustomize", EXAMPLE, "--out", out)
    before = sorted(tmp_path.rglob("*"))
    assert not (out / "Chart.yaml").exists()
    opfit("export", "helm", EXAMPLE, "--port", "1=2", "--out", out, status=1)
    assert sorted(tmp_path.rglob("*")) == before
    for name, complaint in (("notes.txt", "did not write"), ("kustomization.yaml", "was edited")):
        (out / name).write_text("mine")
        assert complaint in opfit("export", "helm", EXAMPLE, "--out", out, status=1).stderr
        assert (out / name).read_text() == "mine"
        (out / name).unlink()


def test_the_krm_function_gives_what_render_does(tmp_path):
    shutil.copy(EXAMPLE, tmp_path / "operator.yaml")
    config = load(Path(EXAMPLE_PROFILE).read_text())
    config["metadata"]["annotations"] = {"config.kubernetes.io/function": f"exec: {{path: {OPFIT}-krm}}"}
    write(tmp_path / "profile.yaml", config)
    write(tmp_path / "kustomization.yaml", {"resources": ["operator.yaml"], "transformers": ["profile.yaml"]})
    build = ("kustomize", "build", "--enable-alpha-plugins", "--enable-exec", tmp_path)
    assert_same(objects(run(*build).stdout), rendered(EXAMPLE, "-p", EXAMPLE_PROFILE))
    write(tmp_path / "profile.yaml", config | {"spec": {"toleration": []}})
    assert "did you mean tolerations" in run(*build, check=False).stderr


def test_a_bundle_is_copied_whole_with_its_related_images(tmp_path):
    bundle = write_bundle(tmp_path / "bundle")
    opfit("export", "olm", bundle, "--mirror", "m.test", "--out", tmp_path / "out")
    assert (tmp_path / "out/metadata/annotations.yaml").read_bytes() == (
        bundle / "metadata/annotations.yaml"
    ).read_bytes()
    assert find(rendered(tmp_path / "out"), "ClusterServiceVersion")["spec"]["relatedImages"] == [
        {"name": "app", "image": "m.test/example.com/app:1"},
        {"name": "side-car", "image": "m.test/quay.io/a/b:1"},
    ]
    assert "takes one bundle" in opfit("export", "olm", EXAMPLE, "--out", tmp_path / "x", status=2).stderr


@corpus.needs_corpus
def test_camel_ks_bundle_carries_what_a_subscription_cannot(tmp_path):
    flags = ("--port", "metrics=9090", "--image", "apache/camel-k=o.test/camel-k", *TOLERATE)
    opfit("export", "olm", corpus.source("camel-k-olm"), *flags, "--out", tmp_path)
    pod = pod_of(find(rendered(tmp_path), "ClusterServiceVersion")["spec"]["install"]["spec"]["deployments"][0])
    assert (pod["containers"][0]["args"], pod["containers"][0]["image"]) == (
        ["--monitoring-port=9090"],
        "o.test/camel-k:1.2.0",
    )
    assert pod["tolerations"] == [TOLERATION]


def test_an_overlay_builds_where_upstream_repeats_a_key(tmp_path):
    text = as_yaml(workload()) + "  replicas: 1\n  replicas: 2\n"
    opfit("export", "kustomize", "-", "--mirror", "m.test", "--out", tmp_path / "out", input=text)
    assert kustomize_build(tmp_path / "out")[0]["spec"]["replicas"] == 2


@pytest.mark.parametrize("name", SELECTED_WITH_CARE)
def test_each_patch_of_an_overlay_reaches_its_own_object_alone(tmp_path, name):
    (source := tmp_path / "in.yaml").write_text("\n---\n".join(SELECTED_WITH_CARE[name]))
    opfit("export", "kustomize", source, "--label", "team=a", "--out", tmp_path / "out")
    assert sorted(kustomize_build(tmp_path / "out"), key=canonical) == sorted(
        rendered(source, "--label", "team=a"), key=canonical
    )
