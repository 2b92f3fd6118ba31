"""With `--chart-mirror`, a chart crosses with its images, and the real helm reads it from its new home."""

import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from opfit.sources.chart_address import mirrored_address
from tests.registry.support import APP, operator
from tests.support.cli import run
from tests.support.in_process import opfit, opfit_json


@pytest.fixture
def archive(source, tmp_path):
    (tmp_path / "chart" / "templates").mkdir(parents=True)
    (tmp_path / "chart" / "Chart.yaml").write_text("{apiVersion: v2, name: app, version: 1.2.0+b1, appVersion: 1.10}")
    operator(tmp_path / "chart" / "templates", source.put("app:1", APP))
    run("helm", "package", tmp_path / "chart", "--destination", tmp_path / "site" / "Charts")
    return tmp_path / "site" / "Charts" / "app-1.2.0+b1.tgz"


@pytest.fixture
def site(archive, tmp_path):
    run("helm", "repo", "index", archive.parent)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    "kind, is_carried",
    [("classic", False), ("classic", True), ("alias", True), ("url", True), ("oci", False), ("oci", True)],
)
def test_a_chart_arrives_with_its_images(source, target, site, archive, tmp_path, monkeypatch, kind, is_carried):
    for place in ("CONFIG", "CACHE"):
        monkeypatch.setenv(f"HELM_{place}_HOME", str(tmp_path / "helm"))
    url, home = f"http://127.0.0.1:{site.server_port}/Charts", f"127.0.0.1-{site.server_port}/charts/app"
    chart = {"classic": ["app", "--repo", url], "alias": ["ours/app"], "url": [f"{url}/{archive.name}"]}.get(kind)
    if kind == "alias":
        run("helm", "repo", "add", "ours", url)
    if kind == "oci":
        run("helm", "push", "--plain-http", archive, f"oci://{source.host}/charts")
        chart, home = [f"oci://{source.host}/charts/app"], f"127.0.0.1-{source.port}/charts/app"
        published = source.digest(f"{source.host}/charts/app:1.2.0_b1")
    command = ["mirror", *chart, "--mirror", f"{source.host}={target.host}", "--chart-mirror", f"oci://{target.host}/c"]
    if is_carried:
        opfit(*command, "--to-dir", tmp_path / "d")
        source.stop(), site.shutdown(), site.server_close()
        command += ["--from-dir", tmp_path / "d"]
    [first], [second] = (opfit_json(*command, "--strict")["charts"] for _ in range(2))
    assert (first["status"], second["status"]) == ("copied", "present")
    assert kind != "oci" or first["digest"] == published
    run(
        "helm", "pull", "--plain-http", f"oci://{target.host}/c/{home}", "--version=1.2.0+b1", "--destination", tmp_path
    )
    assert (tmp_path / archive.name).read_bytes() == archive.read_bytes()
    assert target.holds(f"{target.host}/app:1", APP)


@pytest.mark.parametrize(
    "url, path",
    [
        ("oci://ghcr.io/a/b:1.0", "ghcr.io/a/b"),
        (f"oci://r.test:5000/a/b:1@{APP.digest}", "r.test-5000/a/b"),
        ("https://me:secret@Charts.test/~Team//my%20charts/app", "charts.test/team/my-20charts/app"),
        ("oci://m.test/charts/ghcr.io/a/b", "ghcr.io/a/b"),
    ],
)
def test_a_charts_address_in_the_mirror(url, path):
    assert mirrored_address("oci://m.test/charts/", url) == f"oci://m.test/charts/{path}"
