"""Subscriptions, against stand-ins for OLM's kinds. The tests play OLM's part."""

import pytest

from opfit.data.paths import assign
from tests.cluster.support import opfit
from tests.support.objects import TOLERATE, TOLERATION, crd, thing, workload

GROUP = "operators.coreos.com"


@pytest.fixture(scope="module", autouse=True)
def _olm(cluster, kubelet):
    def kind(name, version, group=GROUP):
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        served = {"name": version, "served": True, "storage": True, "schema": schema}
        if name in ("Subscription", "ClusterServiceVersion"):
            served["subresources"] = {"status": {}}
        return assign(crd("{}", name, group), ("spec", "versions"), [served])

    def package(name, **channels):
        listed = [
            {
                "name": channel,
                "currentCSV": f"{name}.{channel}",
                "currentCSVDesc": {
                    "installModes": [
                        {"type": mode, "supported": mode in modes} for mode in ("OwnNamespace", "AllNamespaces")
                    ]
                },
            }
            for channel, modes in channels.items()
        ]
        status = {"catalogSource": "operatorhubio-catalog", "defaultChannel": "alpha", "channels": listed}
        return thing(f"packages.{GROUP}/v1", "PackageManifest", name, {"status": status}, "olm")

    cluster.add_node("plain")
    cluster.add_namespace("olm")
    cluster.apply(
        kind("Subscription", "v1alpha1"),
        kind("ClusterServiceVersion", "v1alpha1"),
        kind("OperatorGroup", "v1"),
        kind("PackageManifest", "v1", f"packages.{GROUP}"),
    )
    cluster.wait_for_crds()
    cluster.apply(package("global", alpha="AllNamespaces"), package("local", alpha="OwnNamespace", beta="OwnNamespace"))


def path(releases, plural, name=""):
    version = "v1" if plural == "operatorgroups" else "v1alpha1"
    return f"/apis/{GROUP}/{version}/namespaces/{releases.namespace}/{plural}/{name}".rstrip("/")


def install(releases, package, *flags, name="demo", **options):
    return opfit("install", f"olm:{package}", "--name", name, "-n", releases.namespace, *flags, **options)


def add_csv(releases, name, status, **spec):
    strategy = {"strategy": "deployment", "spec": {"deployments": [{"name": "app", "spec": workload()["spec"]}]}}
    body = thing(
        f"{GROUP}/v1alpha1", "ClusterServiceVersion", name, {"spec": {"install": strategy} | spec}, releases.namespace
    )
    releases.cluster.call("POST", path(releases, "clusterserviceversions"), body)
    releases.cluster.call("PATCH", f"{path(releases, 'clusterserviceversions', name)}/status", {"status": status})


def subscribed(releases, **status):
    releases.cluster.call("PATCH", f"{path(releases, 'subscriptions', 'local')}/status", {"status": status})


def test_there_is_no_channel_unless_given_and_a_live_one_stays(releases, cluster):
    for flags, expected in (([], None), (["--channel", "beta"], "beta"), ([], "beta")):
        install(releases, "local", "--no-wait", *flags)
        assert cluster.get(path(releases, "subscriptions", "local"))["spec"].get("channel") == expected
    assert "one of: alpha, beta" in install(releases, "local", "--channel", "stable", status=1).stderr


@pytest.mark.parametrize("package", ["global", "local"])
def test_the_operator_group_follows_the_install_modes(releases, cluster, package):
    install(releases, package, "--no-wait")
    targets = cluster.get(path(releases, "operatorgroups", package))["spec"].get("targetNamespaces")
    assert targets == (None if package == "global" else [releases.namespace])
    other = "local" if package == "global" else "global"
    assert "[install-mode]" in install(releases, other, name="other", status=1).stderr


def test_a_change_is_awaited_in_the_operators_deployment(releases):
    def stuck(*flags):
        return install(releases, "local", *flags, "--timeout", "0s", status=1).stderr

    def deploy(pod):
        releases.kubectl("apply", "-f", "-", bodies=[workload(pod=pod, namespace="")])

    install(releases, "local", "--no-wait")
    history = [{"phase": "Pending", "reason": "RequirementsNotMet", "message": "long ago"}]
    add_csv(releases, "local.alpha", {"phase": "Succeeded", "conditions": history})
    subscribed(releases, installedCSV="local.alpha", currentCSV="local.alpha")
    deploy({})
    install(releases, "local")
    said = stuck(*TOLERATE)
    assert "OLM has not given Deployment/app the new settings" in said and "long ago" not in said
    deploy({"tolerations": [TOLERATION], "nodeSelector": {"no": "node"}})
    assert "Deployment/app: " in stuck(*TOLERATE)
    deploy({"tolerations": [TOLERATION]})
    install(releases, "local", *TOLERATE)
    assert "the new settings" in stuck()
    assert "OLM has not installed local.beta" in stuck("--channel", "beta")


def test_uninstall_follows_replaces(releases, cluster):
    install(releases, "local", "--no-wait")
    add_csv(releases, "local.v1", {"phase": "Replacing"})
    add_csv(releases, "local.v2", {"phase": "Installing"}, replaces="local.v1")
    add_csv(releases, "unrelated.v1", {"phase": "Succeeded"})
    subscribed(releases, installedCSV="local.v2", currentCSV="local.v2")
    assert releases.uninstall("--dry-run").stderr.count("deleted    ClusterServiceVersion/local") == 2
    releases.uninstall()
    left = cluster.get(path(releases, "clusterserviceversions"))["items"]
    assert [each["metadata"]["name"] for each in left] == ["unrelated.v1"]
