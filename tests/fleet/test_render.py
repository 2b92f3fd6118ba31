"""The tree: what it holds, what is rendered to make it, and what may be removed from it."""

import base64
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.export.support import assert_same, kustomize_build
from tests.fleet.forked import forked_opfit
from tests.fleet.support import (
    GENERATED_SECRET,
    counting_helm,
    fleet,
    patch_of,
    tree,
    without_guards,
    write_app,
    write_chart,
    write_fleet,
    write_profile,
)
from tests.support.bundles import write_bundle
from tests.support.cli import EXAMPLE, objects, opfit, run
from tests.support.objects import TOLERATION, as_yaml, config_map, crd, data, find, thing, workload, write

pytestmark = pytest.mark.slow
TWO = "[{name: a, sources: [a.yaml]}, {name: b, sources: [b.yaml]}]"
RENDER = ("render", "--out", "out")


def two_apps(clusters="[{name: x}, {name: w}]"):
    write_app("a")
    write_app("b")
    write_fleet(TWO, clusters)


def test_kustomize_builds_what_render_gives_and_the_bytes_repeat():
    write_chart(
        "chart", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: k}\ndata: {v: {{ .Capabilities.KubeVersion }} }"
    )
    write_bundle(Path("bundle"))
    write_profile("base.yaml", {"tolerations": [TOLERATION], "labels": {"team": "a"}})
    write_profile("prod.yaml", "{images: {mirrors: [{to: m.test}]}, moveNamespaces: {widgets: infra}}")
    write_profile("own.yaml", "ports: [{from: 5000, to: 5005}]")
    Path("three.yaml").write_text("replicas: 3")
    releases = [
        {"name": "chart", "sources": [{"chart": "chart"}]},
        {"name": "widgets", "sources": [EXAMPLE], "profile": data("ports: [{from: 5000, to: 5005}]")},
        {"name": "bundle", "sources": ["bundle"], "withoutOlm": True},
    ]
    clusters = "[{name: prod, kubeVersion: 1.33.1, profiles: [prod.yaml], releases: {chart: {values: [three.yaml]}}}, {name: dev}]"
    write_fleet(releases, clusters, profiles=["base.yaml"])
    fleet(*RENDER)
    sources = {"chart": ["chart"], "widgets": [EXAMPLE, "-p", "own.yaml"], "bundle": ["bundle", "--without-olm"]}
    for cluster, flags in (("prod", ["-p", "prod.yaml", "--kube-version", "1.33.1"]), ("dev", [])):
        for name, own in sources.items():
            values = ["--values", "three.yaml"] if (cluster, name) == ("prod", "chart") else []
            arguments = ("-p", "base.yaml", *flags, *own, *values, "--name", name, "-n", name)
            expected = objects(forked_opfit("render", *arguments).stdout)
            assert_same(map(without_guards, kustomize_build(f"out/{cluster}/{name}")), expected)
            assert len(list(Path("out", cluster, name).glob("*.yaml"))) == len(expected) + 1
    fleet("render", "--out", "again", env={"OPFIT_CACHE": "another-cache"})
    assert tree("again") == tree()


def test_a_chart_is_rendered_once_for_each_input_that_it_can_see(monkeypatch):
    write_chart("plain")
    write_chart("versioned", "# {{ .Capabilities.KubeVersion }}")
    clusters = "[{name: x, kubeVersion: 1.33.0}, {name: w, kubeVersion: 1.34.0}, {name: z, kubeVersion: 1.34.0}]"
    write_fleet("[{name: plain, sources: [plain]}, {name: versioned, sources: [versioned]}]", clusters)
    rendered_charts = counting_helm(monkeypatch)
    fleet(*RENDER)
    assert rendered_charts() == ["plain", "versioned", "versioned"]
    fleet("check")
    assert rendered_charts() == []
    Path("plain/values.yaml").write_text("replicas: 7")
    assert fleet(*RENDER).stderr.count("updated") == 3
    assert rendered_charts() == ["plain"] and b"replicas: 7" in tree()["x/plain/deployment-plain.yaml"]


@pytest.mark.parametrize("question", ['"test.example.com/v1/Thing"', '(printf "%s/%s" "test.example.com" "v1")'])
def test_a_chart_sees_the_crds_of_the_other_releases_on_its_cluster(question):
    write_chart(
        "asks", f"{{{{ if .Capabilities.APIVersions.Has {question} }}}}\n{as_yaml(config_map('{}'))}{{{{ end }}}}"
    )
    write_chart("brings", as_yaml(crd("{}")))
    write(Path("crd.yaml"), crd("{}"))
    releases = "[{name: asks, sources: [asks]}, {name: chart, sources: [brings], enabled: false}, {name: file, sources: [crd.yaml], enabled: false}]"
    write_fleet(
        releases,
        "[{name: x, releases: {chart: {enabled: true}}}, {name: w, releases: {file: {enabled: true}}}, {name: z}]",
    )
    fleet(*RENDER, "--only", "asks")
    assert [name for name in sorted(tree()) if "configmap" in name] == [
        f"{each}/asks/configmap-config.yaml" for each in "wx"
    ]


def test_a_chart_that_reads_all_of_its_capabilities_sees_each_clusters():
    config = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: k}\ndata: {all: {{ toJson .Capabilities | quote }} }"
    write_chart("all", config)
    write_fleet(
        "[{name: all, sources: [all]}]", "[{name: x, kubeVersion: 1.31.7}, {name: w, apiVersions: [own.test/v1]}]"
    )
    fleet(*RENDER)
    assert b"v1.31.7" in tree()["x/all/configmap-k.yaml"] and b"own.test/v1" in tree()["w/all/configmap-k.yaml"]


def if_served(api, text):
    return f'{{{{ if .Capabilities.APIVersions.Has "{api}" }}}}\n{text}{{{{ end }}}}'


def test_a_chart_whose_crds_no_other_asks_about_is_rendered_once(monkeypatch):
    own = as_yaml(crd("{}")).replace("test.example.com", "own.example.com")
    write_chart("asks", own, if_served("test.example.com/v1", as_yaml(config_map("{}"))))
    write_chart("brings", as_yaml(crd("{}")), if_served("absent.example.com/v1", ""))
    write_fleet("[{name: asks, sources: [asks]}, {name: brings, sources: [brings]}]", "[{name: x}]")
    rendered_charts = counting_helm(monkeypatch)
    fleet(*RENDER)
    assert rendered_charts() == ["asks", "brings"] and "x/asks/configmap-config.yaml" in tree()


def test_a_chart_sees_a_crd_whose_group_only_a_render_shows():
    computed = as_yaml(crd("{}")).replace("test.example.com", "{{ `test` }}.example.com")
    write_chart("asks", if_served("test.example.com/v1", as_yaml(config_map("{}"))))
    write_chart("brings", computed, if_served("absent.example.com/v1", ""))
    write_fleet("[{name: asks, sources: [asks]}, {name: brings, sources: [brings]}]", "[{name: x}]")
    fleet(*RENDER)
    assert "x/asks/configmap-config.yaml" in tree()


def test_check_says_what_is_stale_and_writes_nothing():
    two_apps()
    assert "x/a would be created" in fleet(*RENDER, "--check", status=1).stderr and not Path("out").exists()
    fleet(*RENDER)
    fleet(*RENDER, "--check")
    write_app("a", "image: example.com/app:2")
    Path("out/w/b/deployment-b.yaml").write_text("edited")
    before = tree()
    stale = [line for line in fleet(*RENDER, "--check", status=1).stderr.splitlines() if "would" in line]
    assert stale == ["x/a would be updated", "w/a would be updated", "w/b would be updated"]
    assert "was edited" in fleet(*RENDER, status=1).stderr
    assert tree() == before


def test_it_removes_only_what_it_wrote():
    two_apps()
    theirs = [write(Path("out", name), {"a": "b"}) for name in ("README.md", "x/kustomization.yaml", "x/theirs/a.yaml")]
    fleet(*RENDER)
    write_fleet("[{name: a, sources: [a.yaml]}]", "[{name: x}]")
    fleet(*RENDER, "--only", "a", "--in", "x")
    assert Path("out/x/b").exists() and Path("out/w/a").exists()
    note = write(Path("out/x/b/note.yaml"), {"a": "b"})
    assert "which opfit did not write" in fleet(*RENDER, status=1).stderr
    note.unlink()
    fleet(*RENDER)
    assert sorted(os.listdir("out/x")) == ["a", "kustomization.yaml", "theirs"] and not Path("out/w").exists()
    assert all(each.exists() for each in theirs)


def test_one_failing_release_leaves_the_whole_tree_as_it_was():
    two_apps()
    fleet(*RENDER)
    before = tree()
    write_app("a", "image: example.com/app:2")
    Path("b.yaml").write_text("kind: [")
    assert "b.yaml:" in fleet(*RENDER, status=2).stderr and tree() == before


KILLED = """
import os, pathlib, signal, sys
from opfit.cli.main import main
method, calls, original = sys.argv[1], [int(sys.argv[2])], getattr(pathlib.Path, sys.argv[1])
def counted(*arguments, **options):
    calls[0] -= 1
    if not calls[0]:
        os.kill(os.getpid(), int(os.environ["SIGNAL"]))
    return original(*arguments, **options)
setattr(pathlib.Path, method, counted)
sys.argv[1:] = ["fleet", "render", "--out", "out"]
main()
"""


@pytest.mark.parametrize(
    ("method", "call", "signal", "left"), [("mkdir", 9, 9, "old"), ("rename", 2, 15, "new"), ("rename", 4, 9, "")]
)
def test_a_kill_never_leaves_a_release_half_written(method, call, signal, left):
    def visible():
        return {name: content for name, content in tree().items() if not name.startswith(".opfit-staging")}

    two_apps()
    fleet(*RENDER)
    write_app("a", "image: example.com/app:2")
    write_app("b", "image: example.com/app:2")
    fleet("render", "--out", "new")
    trees = {"old": tree(), "new": tree("new")}
    assert run("env", f"SIGNAL={signal}", sys.executable, "-c", KILLED, method, call, check=False).returncode == -signal
    if left:
        assert visible() == trees[left]
    else:
        assert all(content in (trees["old"][name], trees["new"][name]) for name, content in visible().items())
        fleet(*RENDER, "--check", status=1)
    fleet(*RENDER)
    assert tree() == trees["new"]


def test_a_generated_secret_is_refused_and_then_written_once():
    def secret():
        return find(kustomize_build("out/default/db"), "Secret")["stringData"]

    write_chart("db", GENERATED_SECRET)
    write_fleet("[{name: db, sources: [db]}]")
    assert "[secret-generated]" in fleet(*RENDER, status=1).stderr and not Path("out").exists()
    fleet(*RENDER, "--write-secrets", "--strict")
    first = secret()
    shutil.rmtree("cache")
    fleet(*RENDER, "--write-secrets", "--check")
    Path("db/values.yaml").write_text("{replicas: 1, user: other}")
    fleet(*RENDER, "--write-secrets")
    assert secret() == first | {"user": "other"}


def test_patches_go_before_fitting_and_one_that_misses_is_refused():
    write_chart("db", GENERATED_SECRET)
    sidecar = "- {op: add, path: /spec/template/spec/containers/-, value: {name: s, image: redis}}"
    write(
        Path("delete.yaml"),
        data("{apiVersion: v1, kind: Secret, metadata: {name: password, namespace: db}, $patch: delete}"),
    )
    patches = [{"patch": sidecar, "target": {"kind": "Deployment"}}, {"path": "delete.yaml"}]
    release = {
        "name": "db",
        "sources": ["db"],
        "patches": patches,
        "profile": {"images": {"mirrors": [{"to": "m.test"}]}},
    }
    write_fleet([release])
    fleet(*RENDER, "--strict")
    [deployment] = kustomize_build("out/default/db")
    assert deployment["spec"]["template"]["spec"]["containers"][1]["image"] == "m.test/docker.io/library/redis"
    assert deployment["metadata"] == {"name": "db", "namespace": "db"}
    patches[0]["target"]["name"] = "renamed"
    write_fleet([release])
    assert "patch 1 of the release db changes nothing" in fleet(*RENDER, status=2).stderr


def test_a_change_beside_a_generated_part_gets_through_and_restarts_the_pods():
    def now():
        built = kustomize_build("out/default/db")
        url = base64.b64decode(find(built, "Secret")["data"]["url"]).decode()
        return url, find(built, "Deployment")["spec"]["template"]["metadata"]["annotations"]["checksum"]

    url = '{{ printf "postgres://app:%s@%s/db" (randAlphaNum 12) .Values.host | b64enc }}'
    write_chart("db", f"apiVersion: v1\nkind: Secret\nmetadata: {{name: db}}\ndata:\n  url: {url}")
    deployment = as_yaml(workload(name="db", annotations={"checksum": "SUM"}))
    Path("db/templates/0.yaml").write_text(deployment.replace("SUM", "{{ randAlphaNum 9 | sha256sum | quote }}"))
    write_fleet("[{name: db, sources: [db]}]")
    seen = []
    for values in ("host: old", "{host: old, unused: 1}", "host: new"):
        Path("db/values.yaml").write_text(values)
        fleet(*RENDER, "--write-secrets")
        seen.append(now())
    assert seen[0] == seen[1] and seen[2][0] == seen[0][0].replace("@old", "@new") and seen[2][1] != seen[0][1]
    Path("db/templates/1.yaml").write_text(Path("db/templates/1.yaml").read_text().replace("postgres://app:", "other="))
    assert "[value-unrecoverable]" in fleet(*RENDER, "--write-secrets").stderr and now() == seen[2]


def test_another_fleets_directory_and_lock_are_left_alone():
    two_apps()
    fleet(*RENDER)
    before = tree()
    Path("other.yaml").write_text(Path("opfit.yaml").read_text().replace("platform", "other"))
    write_app("a", "image: example.com/app:2")
    assert "written by the fleet platform" in fleet(*RENDER, "-f", "other.yaml", status=1).stderr and tree() == before
    fleet("lock")
    assert "the lock of the fleet platform" in fleet("lock", "-f", "other.yaml", status=2).stderr


def test_empty_documents_may_stand_around_the_objects_of_a_chart_that_generates_values():
    write_chart("db", GENERATED_SECRET)
    Path("db/templates/0.yaml").write_text("# A licence, and no object.")
    write_fleet("[{name: db, sources: [db]}]")
    fleet(*RENDER, "--write-secrets")
    shutil.rmtree("cache")
    fleet(*RENDER, "--write-secrets", "--check")


@pytest.mark.parametrize("field", ["name", "namespace"])
def test_a_generated_value_is_kept_in_an_object_that_a_patch_renames(field):
    write_chart("db", GENERATED_SECRET)
    patches = [patch_of("Secret", "replace", f"/metadata/{field}", "other")]
    write_fleet([{"name": "db", "sources": ["db"], "patches": patches}])
    fleet(*RENDER, "--write-secrets")
    shutil.rmtree("cache")
    fleet(*RENDER, "--write-secrets", "--check")


def test_a_generated_value_that_a_patch_replaces_is_no_longer_one():
    write_chart("db", GENERATED_SECRET)
    patches = [patch_of("Secret", "replace", "/stringData/password", "${PASSWORD}")]
    write_fleet([{"name": "db", "sources": ["db"], "patches": patches}])
    fleet(*RENDER, "--strict")


def test_a_generated_value_that_a_patch_shifts_is_kept():
    deployment = as_yaml(workload("env: [{name: KEY, value: RANDOM}]", name="keyed", namespace=""))
    write_chart("db", deployment.replace("RANDOM", "{{ randAlpha 16 }}"))
    patch = patch_of("Deployment", "add", "/spec/template/spec/containers/0/env/0", {"name": "A", "value": "a"})
    patch["target"]["name"] = "keyed"
    write_fleet([{"name": "db", "sources": ["db"], "patches": [patch]}])
    fleet(*RENDER)
    shutil.rmtree("cache")
    fleet(*RENDER, "--check")


def test_a_generated_name_is_not_said_to_be_kept():
    named = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a{{ randNumeric 12 }}, annotations: {%s}}"
    write_chart("db", named % "", named % "helm.sh/hook: pre-upgrade")
    write_fleet("[{name: db, sources: [db]}]")
    assert fleet(*RENDER).stderr.count("generates the name of ConfigMap/a") == 2


@pytest.mark.parametrize("blank", [None, ""])
def test_kustomize_builds_a_binding_whose_subject_has_a_blank_namespace(blank):
    subject = {"kind": "ServiceAccount", "name": "a"}
    fields = {"roleRef": {"kind": "Role", "name": "a"}, "subjects": [subject | {"namespace": blank}]}
    binding = thing("rbac.authorization.k8s.io/v1", "RoleBinding", "a", fields, "a")
    write(Path("a.yaml"), thing("v1", "ServiceAccount", "a", {}, "a"), binding)
    write_fleet("[{name: a, sources: [a.yaml]}]")
    fleet(*RENDER)
    assert find(kustomize_build("out/default/a"), "RoleBinding")["subjects"][0]["name"] == "a"


def test_a_chart_that_fails_is_named_with_its_cluster_and_release():
    write_chart("db", '{{ if .Values.broken }}{{ fail "no" }}{{ end }}')
    Path("broken.yaml").write_text("broken: true")
    write_fleet(
        "[{name: a, sources: [db]}, {name: b, sources: [db]}]",
        "[{name: x}, {name: w, releases: {b: {values: [broken.yaml]}}}]",
    )
    assert "error: w/b: db: helm failed" in fleet(*RENDER, status=2).stderr


def test_a_patch_that_is_a_directory_is_called_one():
    write_chart("db")
    write_fleet("[{name: db, sources: [db], patches: [{path: db}]}]")
    assert "directory" in fleet(*RENDER, status=2).stderr


def test_a_release_that_a_source_only_declares_is_reported_on_every_route():
    file = write(Path("app.yaml"), thing("helm.toolkit.fluxcd.io/v2", "HelmRelease", "app"))
    write_fleet([{"name": "app", "sources": ["app.yaml"], "profile": {"images": {"mirrors": [{"to": "m.test"}]}}}])
    for done in (
        fleet("render", "--out", "out"),
        fleet("check"),
        opfit("plugin", "post-render", "--mirror", "m.test", input=file.read_text()),
    ):
        assert "[release-unopened]" in done.stdout + done.stderr
