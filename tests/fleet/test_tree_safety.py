"""A tree loses no data under Flux or Argo CD, holds no secret unasked, and keeps its generated values consistent."""

import base64
import shutil
import subprocess
from pathlib import Path

import bcrypt
import pytest

from opfit.cache.charts import CachingRenderer
from opfit.codec.emitter import dump
from opfit.fleet.syncing import guarded
from opfit.objects.reader import read_resources
from opfit.objects.writer import write_resources
from opfit.sources.options import Chart
from opfit.sources.values import plain_values
from tests.fleet.support import (
    GENERATED_SECRET,
    fleet,
    rendered_into,
    tree,
    without_guards,
    write_app,
    write_chart,
    write_fleet,
    write_profile,
)
from tests.support.cli import OPFIT, objects, run
from tests.support.objects import as_yaml, config_map, crd, pod_of, service, thing, workload, write

pytestmark = pytest.mark.slow
RENDER = ("render", "--out", "out")
SECRETS = (*RENDER, "--write-secrets")
ONE = "[{name: a, sources: [a.yaml]}]"
WITH_VALUES = "[{name: db, sources: [{chart: db, values: [values.yaml]}]}]"
CLAIM = thing("v1", "PersistentVolumeClaim", "data", "spec: {accessModes: [ReadWriteOnce]}", "")
FLUX, ARGO = "kustomize.toolkit.fluxcd.io/", "argocd.argoproj.io/sync-options"


def written(name, release="a", cluster="default"):
    [body] = objects(Path("out", cluster, release, f"{name}.yaml").read_text())
    return body


def annotated(body, annotations):
    return body | {"metadata": body["metadata"] | {"annotations": annotations}}


def test_data_is_guarded_and_its_leaving_is_a_warning():
    definition, plain = annotated(crd("{}"), {ARGO: "Replace=true,Delete=confirm"}), config_map("{}", namespace="")
    write(Path("a.yaml"), CLAIM, definition, plain)
    write_fleet(ONE)
    fleet(*RENDER, "--strict")
    guards = {f"{FLUX}prune": "disabled", ARGO: "Prune=false,Delete=false"}
    assert written("persistentvolumeclaim-data")["metadata"]["annotations"] == guards
    merged = guards | {ARGO: "Replace=true,Delete=confirm,Prune=false"}
    assert written(f"customresourcedefinition-{definition['metadata']['name']}") == annotated(definition, merged)
    assert "annotations" not in written("configmap-config")["metadata"]

    write(Path("a.yaml"), plain)
    write(Path("b.yaml"), definition)
    write_fleet("[{name: a, sources: [a.yaml]}, {name: b, sources: [b.yaml]}]")
    said = fleet(*RENDER).stderr
    assert said.count("[data-leaves-tree]") == 1 and "warning: PersistentVolumeClaim/data in a leaves" in said
    write_fleet(ONE)
    assert "[data-leaves-tree]" in fleet(*RENDER, "--strict", status=1).stderr and Path("out/default/b").exists()


@pytest.mark.parametrize("metadata", ["metadata:\n  name: a\n", "metadata:\n  name: a", "metadata: {\nname: a\n}\n"])
def test_a_crd_is_guarded_however_its_metadata_is_written(metadata):
    plain = {key: value for key, value in crd("{}").items() if key != "metadata"}
    [resource] = read_resources(dump(plain) + metadata)
    [body] = objects(write_resources([guarded(resource, is_generated=False)]))
    assert without_guards(body) == plain | {"metadata": {"name": "a"}} != body


def test_a_tree_of_the_last_release_keeps_its_values_and_loses_no_unguarded_data():
    shutil.copytree(Path(__file__).with_name("tree-526f036"), ".", dirs_exist_ok=True)
    password = written("secret-password", "db")["stringData"]["password"]
    Path("values.yaml").write_text("claim: false")
    assert "without a guard" in fleet(*SECRETS, status=1).stderr
    Path("values.yaml").write_text("claim: true")
    fleet(*SECRETS, "--strict")
    assert written("secret-password", "db")["stringData"]["password"] == password
    Path("values.yaml").write_text("claim: false")
    fleet(*SECRETS)


def test_what_a_remaining_workload_needs_does_not_leave():
    database = workload("envFrom: [{configMapRef: {name: config}}]", kind="StatefulSet", namespace="")
    database["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}}]
    write(Path("a.yaml"), database, config_map("{}", namespace=""))
    write_fleet(ONE)
    fleet(*RENDER)
    write_fleet("[{name: a, namespace: other, sources: [a.yaml]}]")
    assert "would start on empty claims" in fleet(*RENDER, status=1).stderr
    write_fleet(ONE)
    write(Path("a.yaml"), database)
    assert "StatefulSet/app still needs it" in fleet(*RENDER, status=1).stderr
    Path("out/default/a/configmap-config.yaml").unlink()
    fleet(*RENDER, "--strict")


def test_flux_replaces_an_upgrade_hook_and_runs_an_install_hook_once():
    def hook(name, events):
        job = annotated(workload(name=name, kind="Job", namespace=""), {"helm.sh/hook": events})
        job["spec"]["ttlSecondsAfterFinished"] = 0
        return job

    write_chart("a", as_yaml(hook("migrate", "pre-upgrade"), hook("seed", "post-install")))
    write_fleet("[{name: a, sources: [a]}]")
    said = fleet(*RENDER).stderr
    assert said.count("[hook-in-tree]") == 1 and "the upgrade hook Job/migrate at the first apply" in said
    assert written("job-migrate")["metadata"]["annotations"][f"{FLUX}force"] == "enabled"
    assert written("job-seed")["metadata"]["annotations"][f"{FLUX}ssa"] == "IfNotPresent"
    assert "ttlSecondsAfterFinished" not in written("job-seed")["spec"]


def test_two_runs_into_one_tree_take_turns():
    write_fleet([{"name": f"r{at}", "sources": ["a.yaml"]} for at in range(4)], "[{name: dev}, {name: prod}]")
    for version in "12":
        write(Path("a.yaml"), *(config_map({"v": version}, f"c{at}", "") for at in range(20)))
        runs = [subprocess.Popen([OPFIT, "fleet", *RENDER, "--in", name]) for name in ("dev", "prod")]
        assert [each.wait() for each in runs] == [0, 0]
        fleet(*RENDER, "--check")
        assert len(Path("out/.opfit-fleet-platform").read_text().split()) == 8


@pytest.mark.parametrize("origin", ["values", "proxy"])
def test_a_given_password_is_only_written_on_request(origin):
    write_chart("db", "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {key: {{ .Values.key }} }")
    Path("db/values.yaml").write_text("key: changeme")
    Path("values.yaml").write_text("key: madeUpPw" if origin == "values" else "replicas: 2")
    write_profile("p.yaml", {"proxy": {"http": "http://me:madeUpPw@proxy.test:3128"}} if origin == "proxy" else {})
    write_fleet(WITH_VALUES, profiles=["p.yaml"])
    said = fleet(*RENDER, status=1).stderr
    assert "[secret-in-file]" in said and "madeUpPw" not in said and not Path("out").exists()
    fleet(*SECRETS)
    holders = [each for each in Path().glob("*/**/*") if each.is_file() and b"madeUpPw" in each.read_bytes()]
    assert [(each.parts[0], each.stat().st_mode & 0o777) for each in holders] == [("out", 0o600)]


def secret_chart(template, condition="true"):
    secret = f"apiVersion: v1\nkind: Secret\nmetadata: {{name: s}}\nstringData:\n  key: {template}"
    write_chart("db", f"{{{{ if {condition} }}}}\n{secret}\n{{{{ end }}}}")
    Path("db/values.yaml").write_text("{replicas: 1, word: changeme, renamed: changeme}")
    write_fleet(WITH_VALUES)


def problems(values, **options):
    write(Path("values.yaml"), {"user": "somebody"} | values)
    return [each.finding.message for each in rendered_into("out", **options).findings]


@pytest.mark.parametrize(
    ("template", "blank"),
    [
        ("{{ .Values.word }}", None),
        ("'db://{{ .Values.user }}:{{ .Values.word | urlquery }}/x'", ""),
        ("{{ .Values.word | toString | sha1sum }}", ""),
    ],
)
def test_a_value_that_is_no_longer_given_does_not_fall_back_to_the_default(template, blank):
    secret_chart(template)
    assert problems({"word": "made up", "replicas": 2}) == problems({"word": "made/up"}) == []
    before = tree()
    assert b"made" not in before["default/db/.opfit-given"]
    for values in ({}, {"word": blank}):
        assert problems(values) == ["Secret/s would lose its value of key: you no longer give word"]
    assert tree() == before
    fleet("render" if blank is None else "update", *SECRETS[1:], "--recreate", "Secret/s")
    assert tree() != before


def test_nor_does_one_that_the_chart_refuses_or_reads_under_another_name():
    secret_chart("{{ .Values.word | sha1sum }}")
    problems({"word": "madeUp"})
    secret_chart('{{ if ne .Values.word "changeme" }}{{ fail "gone" }}{{ end }}default')
    assert problems({}) == ["Secret/s would lose its value of key: no input sets it"]
    secret_chart("{{ .Values.word }}")
    assert problems({"word": "madeUp"}) == []
    secret_chart("{{ .Values.renamed }}")
    assert problems({"word": "madeUp"}) == ["Secret/s would lose its value of key: no input sets it"]
    assert problems({"renamed": "madeUp"}) == []


def test_nor_does_a_secret_leave_with_it_or_lose_it_in_a_tree_without_a_record():
    secret_chart("{{ .Values.word }}", "not .Values.existing")
    problems({"word": "madeUp"})
    assert problems({"existing": "other"}) == ["Secret/s would lose its value of key: you no longer give word"]
    Path("out/default/db/.opfit-given").unlink()
    assert problems({}) == ["Secret/s would lose its value of key: no input sets it"]
    assert problems({"word": "another"}) == problems({"word": "another", "existing": "other"}) == []


def test_sops_values_are_decrypted_in_memory_and_an_encrypted_object_passes_through(encrypt):
    write_chart("db", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndata: {key: {{ .Values.key }} }")
    encrypt(write(Path("values.yaml"), {"key": "madeUpPw"}), "key")
    encrypt(write(Path("sealed.yaml"), thing("v1", "Secret", "s", "stringData: {a: b}", "db")), "stringData")
    write_fleet("[{name: db, sources: [{chart: db, values: [values.yaml]}, sealed.yaml]}]")
    assert "configmap-c.yaml would hold a secret value from values.yaml" in fleet(*RENDER, status=1).stderr
    fleet(*SECRETS)
    assert written("configmap-c", "db")["data"] == {"key": "madeUpPw"}
    assert tree()["default/db/secret-s.yaml"] == Path("sealed.yaml").read_bytes()
    write_fleet("[{name: db, sources: [db], patches: [{path: sealed.yaml}]}]")
    assert "a patch is not decrypted" in fleet(*SECRETS, status=2).stderr


def test_each_cluster_has_its_own_generated_value_and_deleting_the_file_renews_it():
    def passwords():
        fleet(*SECRETS, "--strict")
        return [written("secret-password", "db", each)["stringData"]["password"] for each in ("x", "w", "z")]

    write_chart("db", GENERATED_SECRET)
    write_fleet("[{name: db, sources: [db]}]", "[{name: x}, {name: w}, {name: z}]")
    first = passwords()
    Path("out/w/db/secret-password.yaml").unlink()
    second = passwords()
    assert (second[0], second[2]) == (first[0], first[2]) and len({*first, *second}) == 4
    assert written("secret-password", "db", "x")["metadata"]["annotations"][f"{FLUX}prune"] == "disabled"
    write_fleet("[{name: db, namespace: other, sources: [db]}]", "[{name: x}, {name: w}, {name: z}]")
    fleet(*SECRETS)
    assert passwords() == second


def test_a_generated_value_is_kept_in_a_text_that_fitting_edits():
    text = "image: quay.io/acme/agent:1\\ntoken: {{ randAlpha 16 }}\\n"
    write_chart("a", f'apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: c}}\ndata: {{a.yaml: "{text}"}}')
    write_fleet("[{name: a, sources: [a]}]")
    fleet(*RENDER)
    before = written("configmap-c")["data"]["a.yaml"]
    write_fleet("[{name: a, sources: [a], profile: {images: {mirrors: [{to: m.test}]}}}]")
    fleet(*RENDER)
    assert written("configmap-c")["data"]["a.yaml"] == before.replace("quay.io", "m.test/quay.io")


def test_a_certificate_of_a_new_authority_is_refused():
    secrets = """{{- $ca := genCAWithKey "ca" 365 (genPrivateKey "ecdsa") }}
{{- range .Values.services }}
{{- $cert := genSignedCertWithKey . nil (list .) 365 $ca (genPrivateKey "ecdsa") }}
---
apiVersion: v1
kind: Secret
metadata: {name: {{ . }}}
data: {ca.crt: {{ $ca.Cert | b64enc }}, tls.crt: {{ $cert.Cert | b64enc }}, tls.key: {{ $cert.Key | b64enc }} }
{{- end }}"""
    write_chart("db", secrets)
    write_fleet(WITH_VALUES)
    Path("values.yaml").write_text("services: [one]")
    fleet(*SECRETS)
    Path("values.yaml").write_text("services: [one, two]")
    assert "[value-unrecoverable]" in fleet(*SECRETS, status=1).stderr
    Path("out/default/db/secret-one.yaml").unlink()
    fleet(*SECRETS)
    assert written("secret-one", "db")["data"]["ca.crt"] == written("secret-two", "db")["data"]["ca.crt"]


def test_a_hash_follows_its_password():
    hashed = '{{ htpasswd "me" .Values.password | b64enc }}'
    write_chart("db", f"apiVersion: v1\nkind: Secret\nmetadata: {{name: auth}}\ndata:\n  users: {hashed}")
    write_fleet(WITH_VALUES)
    hashes = []
    for values in ("password: one", "{password: one, replicas: 2}", "password: two"):
        Path("values.yaml").write_text(values)
        fleet(*SECRETS, "--strict")
        hashes.append(base64.b64decode(written("secret-auth", "db")["data"]["users"]).removeprefix(b"me:"))
    assert hashes[0] == hashes[1] and bcrypt.checkpw(b"two", hashes[2])
    Path("db/values.yaml").write_text("password: changeme")
    assert problems({}) == ["Secret/auth would lose its value of users: you no longer give password"]


@pytest.mark.parametrize(("source", "in_values"), [("a", False), ("a-1.0.0.tgz", False), ("a", True)])
def test_a_time_of_day_counts_as_generated(source, in_values, monkeypatch):
    stamp = "{{ now | unixEpoch | sha1sum }}"
    value = "{{ tpl .Values.at . }}" if in_values else stamp
    write_chart("a", f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: c}}\ndata: {{at: '{value}'}}")
    run("helm", "package", "a")
    chart, earlier = Chart(source, [plain_values("values", {"at": stamp} if in_values else {})]), {}
    if not in_values:
        monkeypatch.delattr("opfit.cache.charts.time")
    for _ in range(3):
        renderer = CachingRenderer(earlier)
        renderer(chart, "a", "a")
        assert [each.label for each in renderer.generated("a").pairs] == ["ConfigMap/c"]


@pytest.mark.parametrize("only", [(), ("--only", "a")])
def test_a_call_to_another_releases_service_goes_direct(only):
    write_app("a")
    write(Path("b.yaml"), service("[{port: 80}]", namespace="") | {"metadata": {"name": "store"}})
    write_profile("p.yaml", {"proxy": {"http": "http://proxy.test:3128"}})
    write_fleet("[{name: a, sources: [a.yaml]}, {name: b, sources: [b.yaml]}]", profiles=["p.yaml"])
    fleet(*RENDER, *only)
    env = {each["name"]: each["value"] for each in pod_of(written("deployment-a"))["containers"][0]["env"]}
    assert {"store.b", ".b"} & set(env["NO_PROXY"].split(","))
