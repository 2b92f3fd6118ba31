"""A chart's values on their way to helm, and what SOPS has encrypted."""

import os

import pytest

from opfit.actions.loading import Destination, load_release
from opfit.actions.release import Release
from opfit.actions.secrets import secret_objects
from opfit.sources.options import Chart
from opfit.sources.values import secret_values
from opfit.system.errors import InputError
from opfit.system.limits import MAX_BYTES
from tests.export.in_process import opfit, rendered
from tests.export.values.support import chart
from tests.fleet.support import patch_of
from tests.support import tools
from tests.support.cli import OPFIT, run
from tests.support.objects import config_map, thing, write

SECRET = "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {password: {{ .Values.password | quote }} }}"
CONFIG = "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {a: {{ %s | quote }} }}"
PATCHED = {
    "name": "app",
    "namespace": "ns",
    "sources": [{"chart": "./app"}],
    "patches": [patch_of("ConfigMap", "add", "/data/b", "c")],
}
CHECKSUM = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: d}
spec: {template: {metadata: {annotations: {checksum/secret: {{ .Values.password | toString | sha256sum }} }}}}
"""


@pytest.fixture
def app(tmp_path):
    templates = CONFIG % ("copy", ".Values.password | toString | b64enc"), CONFIG % ("open", ".Values.level")
    return chart(tmp_path / "app", "{password: changeme, level: info}", SECRET, CHECKSUM, *templates)


def secret(name="s"):
    return thing("v1", "Secret", name, "{stringData: {password: hunter2}}", "")


def holding_secrets(*sources):
    release = Release(sources=sources, name="x", namespace="ns")
    return {ref.name: str(each.code) for ref, each in secret_objects(release, load_release(release)).items()}


def test_a_values_file_may_have_any_name(app, tmp_path):
    values = write(tmp_path / 'Acme, "Inc"' / "values.yaml", {"password": "given"})
    assert rendered(app, "--values", values)[0]["stringData"] == {"password": "given"}
    values.write_text("a: [")
    assert str(values) in opfit("render", app, "--values", values, status=2).stderr


def test_a_values_file_past_the_limit_is_refused(app, tmp_path):
    with open(tmp_path / "large.yaml", "wb") as file:
        file.truncate(MAX_BYTES + 1)
    assert "which is the limit" in opfit("render", app, "--values", tmp_path / "large.yaml", status=2).stderr


def test_an_old_helm_is_refused(app, tmp_path):
    shim = tmp_path / "helm"
    shim.write_text(f'#!/bin/sh\n[ "$1" = version ] && echo v3.16.4+g1 && exit\nexec {tools.program("helm")} "$@"\n')
    shim.chmod(0o755)
    said = opfit("render", app, status=2, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}).stderr
    assert "v3.16.4" in said and "Helm 3.17 or later" in said


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can mount a small disk")
@pytest.mark.parametrize("verb", ["fleet check", "export values app --label a=b"])
def test_a_full_temporary_directory_is_named(app, tmp_path, verb):
    (tmp_path / "small").mkdir()
    write(tmp_path / "opfit.yaml", thing("opfit.dev/v1alpha1", "Fleet", "f", {"spec": {"releases": [PATCHED]}}, ""))
    script = 'mount -t tmpfs -o size=8k none small && head -c 4096 /dev/zero >small/fill && TMPDIR=$PWD/small "$@"'
    command = ("env", "OPFIT_CACHE=cache", OPFIT, *verb.split())
    done = run("unshare", "-m", "sh", "-c", script, "-", *command, check=False, cwd=tmp_path)
    [line] = done.stderr.splitlines()
    assert str(tmp_path / "small") in line and "no space left" in line


def test_encrypted_values_are_decrypted_or_refused(app, tmp_path, encrypt):
    values = encrypt(write(tmp_path / "values.yaml", {"password": "hunter2"}))
    assert rendered(app, "--values", values)[0]["stringData"] == {"password": "hunter2"}
    done = opfit("render", app, "--values", values, status=2, env={"SOPS_AGE_KEY_FILE": os.devnull})
    assert "sops failed" in done.stderr and done.stdout == ""
    values.write_text(values.read_text().partition("sops:")[0])
    assert "lacks the `sops` section" in opfit("render", app, "--values", values, status=2).stderr


def test_helms_complaint_shows_no_secret(tmp_path, encrypt):
    failing = chart(tmp_path / "app", "{}", '{{ fail (printf "%s is too weak" .Values.password) }}')
    values = encrypt(write(tmp_path / "values.yaml", {"password": "hunter2"}))
    assert "*** is too weak" in opfit("render", failing, "--values", values, status=2).stderr


def test_an_encrypted_object_passes_through_byte_for_byte(tmp_path, encrypt):
    file = encrypt(write(tmp_path / "secret.yaml", secret("one"), secret("two")), "^stringData$")
    assert opfit("render", file, "-n", "other", "--label", "a=b").stdout == file.read_text()
    assert holding_secrets(str(file)) == {}
    assert "Helm would install" in opfit("export", "helm", file, "--out", tmp_path / "chart", status=2).stderr


@pytest.mark.parametrize("only", [".*", "^stringData$"])
def test_a_cluster_gets_no_ciphertext(tmp_path, encrypt, only):
    def for_cluster(source):
        return load_release(Release(sources=[str(source)], namespace="ns"), destination=Destination.CLUSTER).resources

    file = encrypt(write(tmp_path / "secret.yaml", secret("one"), secret("two")), only)
    assert [(each.body["metadata"], each.body["stringData"]) for each in for_cluster(file)] == [
        ({"name": name, "namespace": "ns"}, {"password": "hunter2"}) for name in ("one", "two")
    ]
    if only != ".*":
        write(tmp_path / "kustomization.yaml", {"resources": ["secret.yaml"], "namePrefix": "x-"})
        assert [each.body["stringData"] for each in for_cluster(tmp_path)] == [{"password": "hunter2"}] * 2
    with pytest.raises(InputError, match="holds SOPS ciphertext"):
        for_cluster(write(tmp_path / "cut.yaml", config_map({"a": "ENC[AES256_GCM,data:AAAA,type:str]"})))


def test_a_secret_is_known_by_where_it_came_from(app, tmp_path, encrypt):
    def of_values(*values):
        return holding_secrets(Chart(str(app), values))

    both = {"s": "secret-in-file", "copy": "secret-in-file"}
    assert of_values() == of_values(str(write(tmp_path / "level.yaml", {"level": "debug"}))) == {}
    assert of_values(str(write(tmp_path / "plain.yaml", {"password": "hunter2"}))) == {"s": "secret-in-file"}
    assert of_values(str(encrypt(write(tmp_path / "sops.yaml", {"password": 7391, "level": "a"}), "password"))) == both
    assert of_values(secret_values("Secret/values", {"password": 'a"b\nc'})) == both
    assert holding_secrets(str(write(tmp_path / "secret.yaml", secret(), config_map("{a: b}")))) == {"s": both["s"]}
    generating = chart(tmp_path / "gen", "{}", SECRET.replace(".Values.password", "randAlpha 16"))
    assert holding_secrets(str(generating)) == {"s": "secret-generated"}
