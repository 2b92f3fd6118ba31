"""What 526f036 wrote into Git: a fleet's lock and tree, and the annotation in Flux's and Argo CD's files."""

from pathlib import Path

import pytest

from tests.export.values.support import usual_chart
from tests.fleet.forked import forked_opfit
from tests.fleet.support import GENERATED_SECRET, fleet, publish, serving, write_chart, write_fleet
from tests.support.cli import objects, run
from tests.support.objects import TOLERATE, find, thing, write
from tests.support.releases import release

pytestmark = pytest.mark.slow

_APPLICATION = {"source": {"chart": "app", "targetRevision": "1.0.0", "helm": {"valuesObject": {"level": "debug"}}}}
_HELM_RELEASE = {"chart": {"spec": {"chart": "app", "version": "1.0.0"}}, "values": {"level": "debug"}}
DECLARATIONS = {
    "flux": thing("helm.toolkit.fluxcd.io/v2", "HelmRelease", "x", {"spec": _HELM_RELEASE}),
    "argocd": thing(
        "argoproj.io/v1alpha1", "Application", "x", {"spec": _APPLICATION | {"destination": {"namespace": "ns"}}}
    ),
}


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPFIT_CACHE", str(tmp_path / "cache"))
    return release("526f036").program


@pytest.mark.parametrize("cache", ["cache", "new-cache"])
def test_its_lock_holds_and_its_tree_keeps_the_generated_password(program, cache):
    def built():
        return objects(run("kustomize", "build", "out/default/app").stdout)

    with serving("charts") as url:
        publish(write_chart("app", GENERATED_SECRET), "charts", url)
        write_fleet([{"name": "app", "sources": [{"chart": "app", "repo": url, "version": "1.x"}]}])
        run(program, "fleet", "lock")
        run(program, "fleet", "render", "--out", "out", "--write-secrets")
        before = built()
        publish(write_chart("app", GENERATED_SECRET, version="1.1.0", image="example.com/app:2"), "charts", url)
        fleet("render", "--out", "out", "--write-secrets", env={"OPFIT_CACHE": str(Path(cache).absolute())})
    assert find(built(), "Secret")["stringData"] == find(before, "Secret")["stringData"]
    assert find(built(), "Deployment")["spec"] == find(before, "Deployment")["spec"]


@pytest.mark.parametrize("tool", DECLARATIONS)
def test_what_it_exported_is_taken_back_by_an_empty_profile(program, tool):
    file = write(Path("release.yaml"), DECLARATIONS[tool])
    arguments = ("export", tool, file, "--chart", usual_chart(Path("chart")), "--out", file)
    run(program, *arguments, *TOLERATE, "--mirror", "m.test")
    assert "opfit.dev/values" in file.read_text()
    forked_opfit(*arguments)
    assert objects(file.read_text()) == [DECLARATIONS[tool]]
