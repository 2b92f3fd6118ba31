import http.server
import shutil
import threading
from pathlib import Path

import pytest

from tests.export.in_process import opfit, rendered
from tests.fleet.support import publish, write_chart
from tests.support.bundles import csv
from tests.support.cli import EXAMPLE, OPFIT, objects, run
from tests.support.objects import TOLERATE, TOLERATION, as_yaml, config_map, find, pod_of, thing, workload, write
from tests.support.processes import free_ports
from tests.support.registry import Registry

CLEAN = objects(Path(EXAMPLE).read_text())


class Pages(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/hangs":
            self.server.done.wait(30)
            return
        body = Path(EXAMPLE).read_bytes()
        self.send_response(404 if self.path.startswith("/missing") else 200)
        self.send_header("Content-Length", str(len(body) + (self.path == "/cut")))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        server.done = threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.done.set()
        server.shutdown()


def test_a_url(site):
    assert rendered(f"{site}/a.yaml") == CLEAN
    failures = {
        f"{site}/missing?token=hunter2": "404",
        f"{site}/hangs": "timed out",
        f"{site}/cut": "connection ended",
        f"http://127.0.0.1:{free_ports(1)[0]}/a": "refused",
        "absent.yaml": "no such file",
    }
    said = opfit("render", *failures, status=2, env={"OPFIT_URL_TIMEOUT": "1"}).stderr
    assert [complaint in line for complaint, line in zip(failures.values(), said.splitlines(), strict=True)] == [
        True
    ] * 5
    assert "hunter2" not in said


def test_a_directory_is_read_in_order_and_not_recursively(tmp_path):
    for name in ("b.yml", "a.yaml", "c.txt", "sub/d.yaml"):
        write(tmp_path / name, config_map("{}", Path(name).stem))
    assert [each["metadata"]["name"] for each in rendered(tmp_path)] == ["a", "b"]


def test_an_overlay_through_kustomize_or_kubectl(tmp_path):
    write(tmp_path / "o" / "a.yaml", workload())
    write(tmp_path / "o" / "kustomization.yaml", {"resources": ["a.yaml"], "namePrefix": "x-"})
    assert rendered(tmp_path / "o")[0]["metadata"]["name"] == "x-app"
    assert "install it from" in opfit("render", tmp_path / "o", status=2, env={"PATH": str(tmp_path)}).stderr
    (tmp_path / "kubectl").symlink_to(shutil.which("kubectl"))
    assert rendered(tmp_path / "o", env={"PATH": str(tmp_path)}) == rendered(tmp_path / "o")


def test_a_chart_as_a_directory_an_archive_and_in_a_registry(tmp_path, helm):
    chart = tmp_path / "c"
    write(chart / "Chart.yaml", {"apiVersion": "v2", "name": "c", "version": "1.0.0"})
    write(
        chart / "templates" / "a.yaml",
        workload(
            {"image": "{{ .Values.a }}/{{ .Values.b }}"},
            name="{{ .Release.Name }}",
            namespace="{{ .Release.Namespace }}",
        ),
    )
    run("helm", "package", chart, "--destination", tmp_path)
    flags = (
        "--values",
        write(tmp_path / "v.yaml", {"a": "a.io"}),
        "--set",
        "b=x",
        "--name",
        "r",
        "-n",
        "n1",
        "--mirror",
        "m.test",
    )
    with Registry(tmp_path / "registry") as registry:
        run("helm", "push", tmp_path / "c-1.0.0.tgz", f"oci://{registry.host}/charts", "--plain-http")
        for source in (chart, tmp_path / "c-1.0.0.tgz", f"oci://{registry.host}/charts/c"):
            assert rendered(source, *flags) == [workload({"image": "m.test/a.io/x"}, name="r", namespace="n1")]
    assert "no SOURCE is one" in opfit("render", EXAMPLE, "--set", "a=b", status=2).stderr


@pytest.mark.parametrize("values", ["-", "/dev/stdin", "<(cat)"])
def test_a_charts_values_may_come_from_a_pipe(tmp_path, values):
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: c, version: 1.0.0}")
    # A chart that can generate values is rendered twice.
    template = as_yaml(config_map({"a": "{{ .Values.a }}{{ randAlpha 0 }}"}))
    (tmp_path / "templates" / "a.yaml").write_text(template)
    command = ("bash", "-c", f"{OPFIT} render {tmp_path} --strict --values {values}")
    assert objects(run(*command, input="a: mine").stdout)[0]["data"] == {"a": "mine"}
    assert "is empty" in run(*command, input="", check=False).stderr


def test_n_is_for_objects_that_name_no_namespace(tmp_path):
    file = write(
        tmp_path / "a.yaml",
        config_map("{}", namespace=""),
        config_map("{}"),
        thing("v1", "Namespace", "a", namespace=""),
    )
    assert [each["metadata"].get("namespace") for each in rendered(file, "-n", "given")] == ["given", "ns", None]


def test_a_package_is_a_subscription():
    group, subscription = rendered("olm:demo", "-n", "a", "--channel", "fast", "--approval", "manual", *TOLERATE)
    assert group["spec"] == {"targetNamespaces": ["a"]}
    assert subscription["spec"] == {
        "name": "demo",
        "channel": "fast",
        "source": "operatorhubio-catalog",
        "sourceNamespace": "olm",
        "installPlanApproval": "Manual",
        "config": {"tolerations": [TOLERATION]},
    }
    assert [each["kind"] for each in rendered("olm:demo", "-n", "operators")] == ["Subscription"]


def test_a_bundle_for_all_namespaces_gets_what_olm_adds():
    plain = rendered(
        "-", "--without-olm", input=as_yaml(csv(installModes=[{"type": "AllNamespaces", "supported": True}]))
    )
    assert {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get", "list", "watch"]} in find(
        plain, "ClusterRole"
    )["rules"]
    assert {"name": "OPERATOR_CONDITION_NAME", "value": "demo.v1.0.0"} in pod_of(find(plain, "Deployment"))[
        "containers"
    ][0]["env"]


def test_a_repository_takes_the_login_that_helm_has_stored(tmp_path, monkeypatch, helm):
    class Private(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] == "Basic bWU6cHc=":
                return super().do_GET()
            return self.send_error(401)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HELM_CONFIG_HOME", str(tmp_path / "helm"))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Private) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        publish(write_chart("private"), ".", url)
        assert "401" in opfit("render", "private", "--repo", url, status=2).stderr
        run("helm", "repo", "add", "mine", url, "--username=me", "--password=pw")
        assert rendered("private", "--repo", f"{url}/")[0]["kind"] == "Deployment"
        server.shutdown()
