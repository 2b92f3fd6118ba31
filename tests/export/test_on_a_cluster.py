"""Exported charts and bundles, and the post-renderer, on one real API server."""

import json

from opfit.sources.load import load_sources
from tests.export.in_process import opfit, opfit_json, rendered
from tests.support import corpus
from tests.support.bundles import write_bundle
from tests.support.cli import EXAMPLE, run
from tests.support.objects import TOLERATE, TOLERATION, crd, data, find, pod_of, workload, write


def test_install_upgrade_and_uninstall(cluster, helm, tmp_path):
    namespace, kind = f"helm{helm}", f"Kept{helm}"
    bodies = [each.body for each in load_sources([EXAMPLE])] + [crd("{}", kind)]
    opfit("export", "helm", write(tmp_path / "a.yaml", *bodies), "--out", tmp_path / "c")
    run("helm", "install", "x", tmp_path / "c", "-n", namespace, "--create-namespace")
    run("helm", "upgrade", "x", tmp_path / "c", "-n", namespace, "--set", "components.widget-operator.ports.5000=5005")
    path = f"/apis/apps/v1/namespaces/{namespace}/deployments/widget-operator"
    assert pod_of(cluster.get(path))["containers"][0]["ports"] == data(
        "[{containerPort: 5005, hostPort: 5005, protocol: TCP}]"
    )
    run("helm", "uninstall", "x", "-n", namespace)
    assert cluster.get(path) is None
    assert {kind, "Widget"} <= {
        each["spec"]["names"]["kind"]
        for each in json.loads(cluster.kubectl("get", "crd", "-o", "json").stdout)["items"]
    }


def test_the_post_renderer(cluster, helm, tmp_path, monkeypatch):
    monkeypatch.setenv("HELM_PLUGINS", str(tmp_path / "plugins"))
    chart, namespace = tmp_path / "chart", f"post{helm}"
    write(chart / "templates" / "a.yaml", workload(namespace=""))
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: c, version: 1.0.0}")
    install = (
        "helm",
        "install",
        "x",
        chart,
        "-n",
        namespace,
        "--create-namespace",
        "--post-renderer",
        opfit("plugin", "helm").stdout.strip(),
    )
    for bad, complaint in (("--port=1=2", "no component has the port 1"), ("--tolerate=x", "No such option")):
        failed = run(*install, f"--post-renderer-args={bad}", check=False)
        assert (failed.returncode, complaint in failed.stderr) == (1, True)
    done = run(*install, "--post-renderer-args=--toleration=dedicated=infra:NoSchedule")
    assert ("hooks-hidden" in done.stderr) == (helm == 3)
    assert pod_of(cluster.get(f"/apis/apps/v1/namespaces/{namespace}/deployments/app"))["tolerations"] == [TOLERATION]


@corpus.needs_corpus
def test_3scales_bundle_lists_every_image_and_olms_crd_takes_it(cluster, tmp_path):
    opfit("export", "olm", corpus.source("3scale"), "--mirror", "m.test", "--out", tmp_path)
    csv = find(rendered(tmp_path), "ClusterServiceVersion")
    listed = {each["image"] for each in csv["spec"]["relatedImages"]}
    assert listed == {
        each["reference"] for each in opfit_json("inspect", corpus.source("3scale"), "--mirror", "m.test")["images"]
    }
    assert len(listed) == len({each["name"] for each in csv["spec"]["relatedImages"]}) > 8
    cluster.define(corpus.OLM_CRDS)
    cluster.add_namespace("placeholder")
    cluster.apply(csv)


def test_a_bundle_with_olm_and_without(tmp_path, cluster):
    bundle = write_bundle(tmp_path)
    assert [(each["name"], each["kind"]) for each in opfit_json("inspect", bundle)["components"]] == [
        ("manager", "ClusterServiceVersion")
    ]
    plain = rendered(bundle, "--without-olm", "-n", "default", "--port", "9443=10250", *TOLERATE)
    assert sorted(each["kind"] for each in plain) == sorted(
        "CustomResourceDefinition ServiceAccount Role RoleBinding Deployment Service Issuer Certificate ValidatingWebhookConfiguration".split()
    )
    pod = pod_of(find(plain, "Deployment"))
    assert (pod["tolerations"], pod["volumes"][0]["secret"]["secretName"]) == (
        [TOLERATION],
        find(plain, "Certificate")["spec"]["secretName"],
    )
    assert find(plain, "Service")["spec"]["ports"] == [{"name": "https-443", "port": 443, "targetPort": 10250}]
    assert (
        find(plain, "CustomResourceDefinition")["spec"]["conversion"]["webhook"]["clientConfig"]["service"]["name"]
        == "manager-service"
    )
    cluster.apply(*(each for each in plain if not each["apiVersion"].startswith("cert-manager")))
