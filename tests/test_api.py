"""The verbs from Python: they return data, and print nothing."""

import pytest

import opfit
from tests.support.cli import EXAMPLE, rendered
from tests.support.objects import TOLERATE, TOLERATION, config_map, write

PROFILE = {"tolerations": [TOLERATION], "images": {"mirrors": [{"to": "m.test"}]}}


def test_the_offline_verbs(tmp_path, capfd):
    release = opfit.release(EXAMPLE, profile=PROFILE)
    assert opfit.render(release).objects == rendered(EXAMPLE, *TOLERATE, "--mirror", "m.test")
    assert opfit.check(release).ok
    transfers = opfit.mirror(release, opfit.MirrorOptions(dry_run=True)).plan.transfers
    assert "m.test/docker.io/library/postgres:17" in [str(each.target) for each in transfers]
    assert "kustomization.yaml" in opfit.export_kustomize(release).files
    opfit.export_helm(release, str(tmp_path / "chart")).write(str(tmp_path / "chart"))
    chart = opfit.Chart(str(tmp_path / "chart"), sets=["components.widget-operator.replicas=3"])
    assert [
        each["spec"]["replicas"] for each in opfit.render(opfit.release(chart)).objects if each["kind"] == "Deployment"
    ] == [3]
    assert capfd.readouterr() == ("", "")


def test_an_export_with_an_error_writes_nothing(tmp_path):
    export = opfit.export_kustomize(
        opfit.release(EXAMPLE, profile={"ports": [{"from": 5000, "to": 8081}, {"from": 8081, "to": 1}]})
    )
    assert not export.ok
    with pytest.raises(opfit.InputError):
        export.write(str(tmp_path / "out"))
    assert not (tmp_path / "out").exists()


def test_the_verbs_on_a_cluster(cluster, tmp_path, capfd):
    client, release = (
        opfit.connect(),
        opfit.release(write(tmp_path / "a.yaml", config_map("{a: b}")), name="a", namespace="ns"),
    )
    assert [each.code for each in opfit.check(release, client=client).findings] == [opfit.Code.NAMESPACE_MISSING]
    assert "+kind: ConfigMap" in opfit.diff(client, release).text
    assert opfit.install(client, release, opfit.InstallOptions(create_namespace=True)).ok
    assert opfit.diff(client, release).text == ""
    assert [(action, ref.label) for action, ref in opfit.uninstall(client, "a", "ns").objects] == [
        ("deleted", "ConfigMap/config")
    ]
    assert capfd.readouterr() == ("", "")
