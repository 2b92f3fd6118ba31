"""Learning recipes in the sandbox: of the tests' operator, and of the real Dask operator."""

import json

import pytest

from opfit.actions.release import Release
from opfit.actions.render import render
from opfit.actions.trial import TrialOptions, trial
from opfit.codec.loader import load
from opfit.recipes import library
from opfit.sources.options import Chart
from tests.support import dask, images
from tests.support.cli import opfit, opfit_json, rendered
from tests.support.objects import TOLERATE, TOLERATION, profile, required, thing, write
from tests.support.sandbox import sandbox_environment
from tests.support.trial import widget, widget_operator

pytestmark = pytest.mark.slow

FLAGS = ("--mirror", "mirror.test", "--pull-secret", "regcred", "--node-selector", "pool=infra", *TOLERATE)
# Two of the Dask operator's handlers race to write a cluster's phase, so it may stay Pending.
_DASK_MAY_SAY_PENDING = {"code": "trial-incomplete", "object": "DaskCluster/one", "reason": "its phase is unreliable"}


@pytest.fixture(scope="module")
def learned(operator_image, tmp_path_factory):
    """The sources, the recipe's file, and the trial's report. The operator's image crosses by a directory."""
    directory = tmp_path_factory.mktemp("learned")
    source, recipe = (
        write(directory / "widgets.yaml", *widget_operator(operator_image), widget({"workers": {"replicas": 1}})),
        directory / "recipe.yaml",
    )
    opfit("mirror", source, "--to-dir", directory / "images")
    flags = [*FLAGS, "--port", "widget-operator:8080=8085", "--from-dir", directory / "images", "--out", recipe]
    return source, recipe, opfit_json("trial", source, *flags, status=1, env=sandbox_environment())


def test_the_options_for_images_and_ports_are_learned(learned):
    [container] = load(learned[1].read_text())["spec"]["containers"]
    assert sorted(container["images"], key=lambda each: each["default"]) == [
        {"arg": "--migrator-image", "default": "quay.io/acme/migrator:2.1"},
        {"env": "PROXY_IMAGE", "default": "quay.io/acme/proxy:2.1"},
        {"env": "WIDGET_SIDECAR_IMAGE", "default": "quay.io/acme/sidecar:2.1"},
    ]
    assert container["ports"] == [{"port": 8080, "arg": "--metrics-address=:{port}"}]


def test_fields_with_unusual_names_are_set_and_decoys_are_not(learned):
    source, recipe, _ = learned
    affinity = required({"zone": ["a"]})
    site = {
        "apiVersion": "opfit.dev/v1alpha1",
        "kind": "Profile",
        "metadata": {"name": "site"},
        "spec": {"affinity": affinity},
    }
    fitted = rendered(source, "-p", write(source.with_name("site.yaml"), site), *FLAGS, "--recipe", recipe)
    assert next(each["spec"] for each in fitted if each["kind"] == "Widget") == {
        "engine": "mirror.test/quay.io/acme/server:2.1",
        "runOn": {"pool": "infra"},
        "credentials": [{"name": "regcred"}],
        "putUpWith": [{"key": "acme/reserved", "operator": "Exists"}, TOLERATION],
        "overrides": [{"name": "backup", "imagePullSecrets": [{"name": "regcred"}]}],
        "config": {"settings": {"worker-image": "mirror.test/quay.io/acme/worker:2.1"}},
        # No run shows the pods that the server would start.
        "workers": {"replicas": 1, "tolerations": [TOLERATION], "nodeSelector": {"pool": "infra"}},
    }


def test_a_section_whose_defaults_change_pods_is_filled_once_its_author_adds_it(learned):
    source, recipe, found = learned
    assert "for tolerations, add `spec.backup: {}` to the resource" in json.dumps(found["findings"])
    assert "add `spec.backup: {}`" in opfit("render", source, *FLAGS, "--recipe", recipe).stderr
    opened = write(source.with_name("opened.yaml"), widget({"backup": {}}))
    assert rendered(opened, *FLAGS, "--recipe", recipe)[0]["spec"]["backup"] == {"tolerations": [TOLERATION]}


def test_a_fleet_takes_the_learned_recipe(learned, tmp_path):
    source, recipe, _ = learned
    release = {"name": "widgets", "namespace": "widgets", "sources": [str(source)]}
    release["profile"] = {"images": {"mirrors": [{"to": "mirror.test"}]}}
    spec = {"recipes": [str(recipe)], "releases": [release], "clusters": [{"name": "prod"}]}
    fleet = write(tmp_path / "opfit.yaml", thing("opfit.dev/v1alpha1", "Fleet", "site", {"spec": spec}, ""))
    opfit("fleet", "render", "-f", fleet, "--out", tmp_path / "tree", "--write-secrets")
    [file] = (tmp_path / "tree" / "prod" / "widgets").glob("widget-demo*")
    assert load(file.read_text())["spec"]["engine"] == "mirror.test/quay.io/acme/server:2.1"


def test_what_nothing_sets_is_reported_by_the_trial_and_by_its_recipe(learned):
    source, recipe, found = learned
    assert {each["object"]: each["missing"] for each in found["pods"] if each["missing"]} == {
        "CronJob/demo-backup": ["tolerations", "nodeSelector"],
        "Job/demo-migrate": ["nodeSelector"],
    }
    unmoved = {
        image["reference"]
        for each in found["pods"]
        for image in each["images"]
        if image["reference"] != image["fitted"]
    }
    assert unmoved == {"quay.io/acme/agent:2.1", "quay.io/acme/backup:2.1"}
    assert {each["code"] for each in found["findings"]} == {"image-unreachable", "setting-unreachable"}
    findings = opfit_json("check", source, *FLAGS, "--recipe", recipe)["findings"]
    assert {each["code"] for each in findings} >= {"image-unreachable", "setting-unreachable"}
    assert "operands-unknown" not in json.dumps(findings)
    assert all(name in json.dumps(findings) for name in (*unmoved, "demo-backup", "demo-migrate"))


def test_the_dask_operators_recipe_is_learned(upstream, tmp_path, monkeypatch):
    image = images.push_image(
        f"{upstream.host}/dask/dask-kubernetes-operator:2026.3.0", *dask.layers(), entrypoint=dask.ENTRYPOINT
    )
    chart = Chart(str(dask.chart()), sets=[f"image.name={image.rpartition(':')[0]}", "image.tag=2026.3.0"])
    sources = [chart, str(write(tmp_path / "work.yaml", dask.dask_cluster("one", "dask", workers=1)))]

    def release(*recipes):
        return Release(
            sources=sources,
            name="dask",
            namespace="dask",
            profile=profile({"accept": [_DASK_MAY_SAY_PENDING]}, *FLAGS),
            recipes=library.load_recipes(recipes),
        )

    shipped = render(release())
    others = [each for each in library.Recipes().files if each.name != "dask"]
    monkeypatch.setattr(library, "_shipped", lambda: others)
    assert "operands-unknown" in [each.code for each in render(release()).findings]
    for name, value in sandbox_environment().items():
        monkeypatch.setenv(name, value)
    found = trial(release(), TrialOptions(learns=True, timeout=1200))
    assert found.findings == []
    assert sorted(str(each.pod.key) for each in found.pods) == [
        "Deployment/one-default-worker",
        "Deployment/one-scheduler",
    ]
    (tmp_path / "recipe.yaml").write_text(found.recipe)
    own = render(release(str(tmp_path / "recipe.yaml")))
    assert own.findings == []
    assert [each.body for each in own.resources] == [each.body for each in shipped.resources]
