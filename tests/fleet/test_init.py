"""A first fleet, from a live cluster and from a Helmfile."""

import os
import shutil
from pathlib import Path

import pytest

from opfit.fleet.init.found import FoundCluster, FoundRelease, FoundSource
from opfit.fleet.init.secret_shapes import looks_secret
from opfit.fleet.init.secret_values import secret_paths, split
from opfit.fleet.init.start import init_fleet
from opfit.generated.texts import leaves
from opfit.results.findings import FindingsError
from opfit.sources.options import Chart
from opfit.sources.values import plain_values
from tests.export.support import assert_same, kustomize_build
from tests.fleet.forked import forked_opfit
from tests.fleet.support import fleet, publish, serving, tree, without_guards, write_app, write_chart
from tests.support import tools
from tests.support.cli import objects, run
from tests.support.objects import data, write
from tests.support.registry import Registry
from tests.support.stand_ins import Kubelet

pytestmark = pytest.mark.slow
SECRET = """apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }} }
stringData: {dsn: "db://{{ .Values.login }}@db", salted: "{{ .Values.word | toString | sha1sum }}", own: {{ randAlpha 9 }} }
"""


@pytest.fixture(autouse=True)
def _own_helm_repositories(tmp_path, monkeypatch):
    for name in ("HELM_CONFIG_HOME", "HELM_CACHE_HOME", "HELMFILE_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "helm"))


def files_for_git(directory):
    run("git", "init", directory)
    listed = run("git", "ls-files", "--others", "--exclude-standard", cwd=directory).stdout.split()
    return "".join(Path(directory, each).read_text() for each in listed)


def test_a_value_is_secret_by_where_it_ends_or_by_its_name():
    private = {
        "login": "me",
        "word": 1234,
        "s3": {"accessKey": "a"},
        "url": "https://me:pw@example.com",
        "env": [{"name": "LEVEL", "value": "debug"}, {"name": "API_TOKEN", "value": "b"}],
    }
    public = {"replicas": 2, "s3": {"bucket": "c", "existingSecret": "d"}, "empty": {}, "on": True, "dropped": None}
    values = public | private | {"s3": public["s3"] | private["s3"]}
    chart = Chart(str(write_chart("db", SECRET)), [plain_values("values", values)])
    assert split(values, secret_paths(FoundRelease("db", "db", FoundSource("db"), values), chart)) == (public, private)


@pytest.mark.parametrize(
    ("values", "is_secret"),
    [
        ("passwords: {alice: word}", True),
        ("args: [--password=word]", True),
        ("args: [--token, word]", True),
        ('config: "[smtp]\\npassword = word"', True),
        ("headers: {Authorization: Bearer word}", True),
        ("hook: https://chat.test/services/T0/x7Kq9ZpL2mWv8RtY4bNc", True),
        ("salt: 0123456789abcdef0123456789abcdef", True),
        ("secret: {name: tls, key: tls.crt, annotations: {a: b}}", False),
        ("imagePullSecrets: [regcred]", False),
        ("args: [--token-file, /run/token, '--password=$(PASSWORD)', --use-token=true]", False),
        ('config: "proxy_pass: http://app"', False),
        ("role: AmazonEKSLoadBalancerController2", False),
        ("image: {tag: 0123456789abcdef0123456789abcdef01234567}", False),
        (f"image: app@sha256:{'0a' * 32}", False),
    ],
)
def test_a_secret_is_known_by_its_form(values, is_secret):
    assert any(looks_secret(data(values), path, text) for path, text in leaves(data(values))) == is_secret


def test_a_password_is_secret_in_every_release_and_a_profiles_is_refused(monkeypatch):
    source = FoundSource(str(write_chart("app").absolute()))
    values = {"db": {"password": "madeUpPw"}, "app": {"connection": "me/madeUpPw@db", "level": "debug"}}
    releases = [FoundRelease(name, name, source, own) for name, own in values.items()]
    monkeypatch.setattr("opfit.fleet.init.start.from_context", lambda *_: FoundCluster("c", "c", releases, []))
    init_fleet("new")
    assert "madeUp" not in files_for_git("new") and "debug" in files_for_git("new")
    releases.append(FoundRelease("own", "own", source, profile={"env": [{"name": "API_TOKEN", "value": "word"}]}))
    with pytest.raises(FindingsError) as refusal:
        init_fleet("other")
    assert [each.code for each in refusal.value.findings] == ["secret-in-file"] and not Path("other").exists()


def test_a_clusters_helm_releases_are_adopted_without_an_edit_or_a_restart(cluster):
    def pods():
        return {each["metadata"]["uid"] for each in cluster.get("/api/v1/pods")["items"]}

    cluster.add_node("plain")
    cluster.add_node("infra", {}, ["dedicated=infra:NoSchedule"])
    with Kubelet(cluster), serving("site") as url, serving("other") as other_url:
        publish(write_chart("db"), "other", other_url)
        publish(write_chart("db", SECRET, image="corp.example.com/db:1"), "site", url)
        run("helm", "repo", "add", "another", other_url)
        run("helm", "repo", "add", "site", url)
        for namespace in ("one", "two"):
            values = f"replicas=2,login=me:madeUp{namespace}"
            run("helm", "install", "db", "site/db", "-n", namespace, "--create-namespace", "--set", values, "--wait")
        run("helm", "install", "lost", write_chart("lost"), "-n", "one", "--set", "note=madeUpToo", "--wait")
        forked_opfit("install", write_chart("own"), "--name", "own", "-n", "one", "--label", "a=b")
        write(Path("new/.gitignore"), "*.swp")
        before = pods()

        said = forked_opfit("init", "--out", "new").stderr
        assert said.count("[chart-unknown]") == 1 and "lost 1.0.0 of one/lost" in said
        assert "madeUp" not in said + files_for_git("new") and "*.swp" in Path("new/.gitignore").read_text()
        assert {each.stat().st_mode & 0o777 for each in Path("new/secrets").glob("*/*")} == {0o600}
        [profile] = Path("new/clusters").glob("*/profile.yaml")
        assert "key: dedicated" in profile.read_text() and "to: corp.example.com" in profile.read_text()
        written = tree("new")
        assert "is there already" in forked_opfit("init", "--out", "new", status=1).stderr and tree("new") == written

        fleet("check", "--strict", cwd="new")
        assert "--adopt" in fleet("diff", status=1, cwd="new").stderr
        fleet("install", "--adopt", "--strict", cwd="new")
        assert fleet("diff", cwd="new").stdout == "" and pods() == before
        assert fleet("status", cwd="new").stdout.count("ready") == 3

        profile.write_text(profile.read_text().replace("  # ", "  "))
        assert "corp.example.com" not in fleet("diff", "--only", "one-db", status=1, cwd="new").stderr


def test_a_recorded_path_that_leads_to_another_chart_gives_no_secret_away(cluster):
    names = ("renamed", "bumped", "edited")
    for name in names:
        forked_opfit(
            "install",
            write_chart(name, SECRET),
            "--name",
            name,
            "--set",
            f"login=madeUp{name}",
            "--no-wait",
            "--skip-checks",
        )
        shutil.rmtree(name)
    write_chart("other").rename("renamed")
    write_chart("bumped", version="2.0.0")
    write_chart("edited")
    said = forked_opfit("init", "--out", "new").stderr
    assert "renamed 1.0.0 of" in said and "bumped 1.0.0 of" in said and "madeUp" not in files_for_git("new")
    charts = {each["name"]: each["sources"][0] for each in data(Path("new/opfit.yaml").read_text())["spec"]["releases"]}
    assert [charts[name]["chart"] for name in names] == ["renamed", "bumped", "../edited"]


HELMFILE = """environments:
  dev: {kubeContext: kind-dev, values: [{replicas: 1, version: 1.0.0, extra: {enabled: false}}]}
  prod: {values: [{replicas: 3, version: 1.1.0, extra: {enabled: true}}]}
---
repositories: [{name: site, url: "URL"}]
helmfiles: [more/helmfile.yaml]
releases:
  - name: db
    namespace: data
    chart: site/db
    version: {{ .Values.version }}
    values: [db.yaml.gotmpl, {note: "ref+echo://madeUpFetched", both: same}]
    set: [{name: login, value: "me:madeUpPw"}]
  - name: app
    namespace: apps
    chart: ./app
    needs: [data/db]
    strategicMergePatches:
      - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app}, spec: {minReadySeconds: 5}}
  - {name: extra, namespace: extra, chart: ./app, condition: extra.enabled}
"""


def test_a_helmfile_gives_the_objects_of_helmfile_template(monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{tools.program('helmfile').parent}")
    with serving("site") as url:
        for version in ("1.0.0", "1.1.0"):
            template = SECRET.replace("{{ randAlpha 9 }}", "fixed")
            publish(write_chart("db", template, version=version, image=f"example.com/db:{version}"), "site", url)
        write_chart("app")
        Path("more/plain").mkdir(parents=True)
        write_app("plain").rename("more/plain/a.yaml")
        releases = {"releases": [{"name": "plain", "namespace": "plain", "chart": "./plain"}]}
        write(Path("more/helmfile.yaml"), {"environments": {"dev": {}, "prod": {}}}, releases)
        Path("db.yaml.gotmpl").write_text("replicas: {{ .Values.replicas }}")
        Path("helmfile.yaml.gotmpl").write_text(HELMFILE.replace("URL", url))

        forked_opfit("init", "--helmfile", "helmfile.yaml.gotmpl", "--out", "new", "--strict")
        assert "madeUp" not in files_for_git("new") and data(Path("new/values/db.yaml").read_text()) == {"both": "same"}
        spec = data(Path("new/opfit.yaml").read_text())["spec"]
        assert [(each["name"], each.get("context")) for each in spec["clusters"]] == [
            ("dev", "kind-dev"),
            ("prod", None),
        ]
        assert [each.get("needs") for each in spec["releases"] if each["name"] == "app"] == [["db"]]
        fleet("render", "-f", "new/opfit.yaml", "--out", "out", "--write-secrets")
        for environment, count in (("dev", 3), ("prod", 4)):
            directories = list(Path("out", environment).iterdir())
            assert len(directories) == count
            for directory in directories:
                expected = objects(
                    run("helmfile", "-e", environment, "-l", f"name={directory.name}", "template").stdout
                )
                for each in expected:
                    each["metadata"]["namespace"] = (
                        each["metadata"].get("namespace") or kustomize_build(directory)[0]["metadata"]["namespace"]
                    )
                assert_same(map(without_guards, kustomize_build(directory)), expected)


WITH_SECRETS = """environments:
  default: {secrets: [environment.yaml]}
---
repositories: [{name: registry, url: "HOST/charts", oci: true, plainHttp: true}]
releases:
  - name: app
    namespace: app
    chart: registry/app
    version: 1.0.0
    secrets: [release.yaml]
    values: [{replicas: 2, two: "{{ .Values.two }}", three: "{{ requiredEnv "THREE" }}"}]
  - name: patched
    namespace: patched
    chart: ./app
    jsonPatches:
      - target: {kind: Deployment, name: app}
        patch: [{op: add, path: /spec/template/spec/subdomain, value: "{{ .Values.two }}"}]
"""


def test_a_helmfiles_secrets_stay_out_of_git_and_its_oci_chart_is_found(encrypt, tmp_path, monkeypatch):
    # Helmfile decrypts through a Helm plugin. This one has the same command, and runs the real sops.
    plugin = {"name": "secrets", "version": "4.6.0", "command": "sops"}
    write(Path("plugins/secrets/plugin.yaml"), plugin)
    monkeypatch.setenv("HELM_PLUGINS", str(tmp_path / "plugins"))
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{tools.program('helmfile').parent}")
    monkeypatch.setenv("THREE", "madeUpThree")
    encrypt(write(Path("release.yaml"), {"one": "madeUpOne"}))
    encrypt(write(Path("environment.yaml"), {"two": "madeUpTwo"}))
    with Registry(tmp_path / "registry") as registry:
        run("helm", "package", write_chart("app"))
        run("helm", "push", "app-1.0.0.tgz", f"oci://{registry.host}/charts", "--plain-http")
        Path("helmfile.yaml.gotmpl").write_text(WITH_SECRETS.replace("HOST", registry.host))
        forked_opfit("init", "--helmfile", "helmfile.yaml.gotmpl", "--out", "new", "--strict")
        fleet("render", "-f", "new/opfit.yaml", "--out", "out")
    assert "madeUp" not in files_for_git("new")
    private = data(Path("new/secrets/default/app.yaml").read_text())
    assert private == {"one": "madeUpOne", "two": "madeUpTwo", "three": "madeUpThree"}
    [source] = data(Path("new/opfit.yaml").read_text())["spec"]["releases"][0]["sources"]
    assert source == {"chart": f"oci://{registry.host}/charts/app", "version": "1.0.0", "values": ["values/app.yaml"]}
    assert b"replicas: 2" in tree()["default/app/deployment-app.yaml"]
    assert b"subdomain: madeUpTwo" in tree()["default/patched/deployment-app.yaml"]
