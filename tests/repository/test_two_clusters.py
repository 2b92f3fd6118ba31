"""Two clusters on one base, through the command line, and judged by the real flux, helm and kustomize."""

import json

import pytest

from tests.export.in_process import opfit, opfit_json
from tests.export.values.support import ALL, repository, usual_chart
from tests.repository.support import by_label, deployed_by_flux, pods, snapshot, two_clusters
from tests.support.registry import Registry, image, layer

pytestmark = pytest.mark.slow
PROFILES = {"prod": ALL.split(), "test": ["--mirror", "other.test", "--label", "stage=test"]}
WORKLOADS = {
    "Deployment/source-controller",
    "Deployment/app",
    "Deployment/own",
    "Deployment/worker",
    "Deployment/plain",
    "Job/job",
}


def export(root, cluster, *flags, **options):
    return opfit(
        "export", "flux", "--path", f"clusters/{cluster}", "--out", f"fitted/{cluster}", *flags, cwd=root, **options
    )


def test_each_cluster_is_fitted_to_its_own_profile_and_can_be_given_back(tmp_path, charts_url):
    root = two_clusters(tmp_path / "repo", charts_url)
    before = snapshot(root)
    wanted = {
        name: by_label(opfit("render", f"flux:clusters/{name}", *flags, "--strict", cwd=root).stdout)
        for name, flags in PROFILES.items()
    }
    assert "out of date" in export(root, "prod", *PROFILES["prod"], "--check", status=1).stderr
    assert snapshot(root) == before
    for name, flags in PROFILES.items():
        export(root, name, *flags, "--strict")
    fitted = snapshot(root)
    assert {path.split("/")[0] for path in fitted if fitted[path] != before.get(path)} == {"clusters", "fitted"}

    for name, registry in (("prod", "reg.test/m/quay.io/"), ("test", "other.test/quay.io/")):
        deployed = deployed_by_flux(root, f"./clusters/{name}", tmp_path / "scratch")
        assert pods(deployed).keys() == WORKLOADS
        assert all(pod["containers"][0]["image"].startswith(registry) for pod in pods(deployed).values())
        assert {label: deployed[label] for label in WORKLOADS} == {label: wanted[name][label] for label in WORKLOADS}
    assert b"worker:${TAG}" in fitted["fitted/prod/apps/deployment-worker.yaml"]
    assert b"on-prod" not in b"".join(fitted.values())

    assert json.loads(export(root, "prod", *PROFILES["prod"], "--check", "-o", "json").stdout)["files"] == []
    for name, flags in PROFILES.items():
        export(root, name, *flags)
    assert snapshot(root) == fitted
    for name in PROFILES:
        export(root, name)
    assert snapshot(root) == before
    assert not (root / "fitted").exists()


def test_a_cluster_crosses_an_air_gap_with_its_charts(tmp_path):
    names = ["fluxcd/source:1.0", "acme/app:1.0", "acme/worker:v1", "acme/plain:2.0", "acme/job:3.0"]
    with Registry(tmp_path / "target") as target:
        flags = ["--mirror", f"{target.host}/m", "--chart-mirror", f"oci://{target.host}/charts", "--strict"]
        with (
            Registry(tmp_path / "source") as source,
            repository(tmp_path / "served", usual_chart(tmp_path / "app")) as url,
        ):
            for name in names:
                source.put(name, image(layer(name)))
            root = two_clusters(tmp_path / "repo", url, source.host)
            export(root, "prod", *flags)
            listed = opfit_json("mirror", "flux:clusters/prod", *flags, "--dry-run", cwd=root)["images"]
            assert {each["source"] for each in listed} >= {f"{source.host}/{name}" for name in names}
            opfit("mirror", "flux:clusters/prod", *flags, "--to-dir", tmp_path / "disk", cwd=root)
        inside = {"OPFIT_CACHE": str(tmp_path / "inside")}
        opfit("mirror", "flux:clusters/prod", *flags, "--from-dir", tmp_path / "disk", cwd=root, env=inside)
        deployed = deployed_by_flux(root, "./clusters/prod", tmp_path / "scratch")
        assert deployed["HelmRepository/acme"]["spec"]["url"].startswith(f"oci://{target.host}/charts/")
        assert pods(deployed).keys() == WORKLOADS
        for pod in pods(deployed).values():
            assert pod["containers"][0]["image"].startswith(f"{target.host}/m/")
            assert target.digest(pod["containers"][0]["image"])
        export(root, "prod", *flags, "--check", env=inside)
