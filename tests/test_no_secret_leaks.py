"""Marked secrets are planted in each kind of input. No command may write or print one, in any spelling."""

import base64
import os
from pathlib import Path
from random import Random
from urllib.parse import quote

import pytest

from tests.export.values.support import chart
from tests.fleet.forked import forked_opfit
from tests.fleet.support import write_fleet, write_profile
from tests.support import generate
from tests.support.objects import TOLERATION, thing, workload, write

# Each holds the mark whole, so that it can be found however the rest is escaped.
SPELLINGS = (
    int,
    lambda mark: f"a\"b'{mark}\\c",
    lambda mark: f"one\n{mark}\ntwo\n",
    lambda mark: f"p@ss/{mark} é%",
)
TEMPLATE = """
apiVersion: v1
kind: Secret
metadata: {name: app}
data: {password: {{ .Values.password | toString | b64enc | quote }} }
---
apiVersion: v1
kind: ConfigMap
metadata: {name: app}
data:
  config.yaml: |
    image: quay.io/acme/worker:1
    token: {{ .Values.token | toString | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      tolerations: {{ toJson .Values.tolerations }}
      containers:
        - name: main
          image: quay.io/acme/app:1
          args: [--token={{ .Values.token | toString | urlquery }}]
          env: {{ toJson (append .Values.env (dict "name" "TOKEN" "value" (.Values.token | toString | b64enc))) }}
"""
PROFILE = {
    "tolerations": [TOLERATION],
    "images": {"mirrors": [{"to": "m.test"}]},
    "components": [{"names": ["app"], "env": [{"name": "A", "value": "b"}]}],
}


def spellings_of(mark):
    """The mark itself, and what stays of it in base64 at each of the three alignments."""
    shifted = (base64.b64encode(b"x" * shift + mark.encode()).decode()[4:-4] for shift in range(3))
    return [mark, *shifted]


def in_values(secret, encrypt):
    write(Path("in/values.yaml"), {"password": secret})


def in_encrypted_values(secret, encrypt):
    encrypt(write(Path("in/values.yaml"), {"token": secret, "env": [{"name": "KEY", "value": str(secret)}]}))


def in_a_secret(secret, encrypt):
    write(Path("in/more.yaml"), thing("v1", "Secret", "more", {"stringData": {"key": str(secret)}}, ""))


def in_an_encrypted_secret(secret, encrypt):
    in_a_secret(secret, encrypt)
    encrypt(Path("in/more.yaml"), "^stringData$")


def in_the_proxys_url(secret, encrypt):
    url = f"http://me:{quote(str(secret), safe='')}@proxy.test:3128"
    write_profile("in/profile.yaml", PROFILE | {"proxy": {"http": url, "https": url}})


def in_fluxs_values_from(secret, encrypt):
    data = {"stringData": {"values.yaml": write(Path("in/flux-values"), {"token": secret}).read_text()}}
    write(Path("in/flux-secret.yaml"), thing("v1", "Secret", "values", data))


INPUTS = (
    in_values,
    in_encrypted_values,
    in_a_secret,
    in_an_encrypted_secret,
    in_the_proxys_url,
    in_fluxs_values_from,
)


def commands(name):
    """Every command that reads these inputs, but for `render`, which prints what it is asked for."""
    of_chart = f"in/chart --values in/values.yaml -p in/profile.yaml --name app -n {name}"
    release = f"in/more.yaml {of_chart}"
    return [
        f"inspect {release} -o json",
        f"render {release} --explain --out {os.devnull}",
        f"check {release} -o sarif",
        "compare out/plain/one/app in/more.yaml -p in/profile.yaml -o markdown",
        f"mirror {release} --dry-run",
        f"export helm {release} --out out/chart",
        f"export kustomize {release} --out out/overlay",
        f"export values {of_chart} --out out/values.yaml",
        "export flux in/flux.yaml in/flux-secret.yaml --chart in/chart -p in/profile.yaml --out out/flux/",
        "export argocd in/argocd.yaml --chart in/chart -p in/profile.yaml --out out/argocd.yaml",
        "export policy -p in/profile.yaml --out out/policy",
        "fleet check",
        "fleet render --out out/tree",
        "fleet compare --against out/plain",
        f"diff {release}",
        f"install {release} --no-wait --skip-checks -o json",
        "fleet diff",
        "fleet status -o json",
        "list -o json",
        f"audit -p in/profile.yaml -n {name}",
        f"uninstall app -n {name}",
    ]


def write_inputs(name):
    chart(Path("in/chart"), "{password: changeme, token: none, env: [], tolerations: []}", TEMPLATE)
    write(Path("in/values.yaml"), {})
    write(Path("in/more.yaml"), workload(name="more", namespace=""))
    write_profile("in/profile.yaml", PROFILE)
    write(Path("in/flux-secret.yaml"), thing("v1", "Secret", "values", {"stringData": {"values.yaml": "{}"}}))
    spec = {"chart": {"spec": {"chart": "app"}}, "valuesFrom": [{"kind": "Secret", "name": "values"}]}
    write(Path("in/flux.yaml"), thing("helm.toolkit.fluxcd.io/v2", "HelmRelease", "app", {"spec": spec}))
    spec = {"source": {"chart": "app", "targetRevision": "1.0.0"}, "destination": {"namespace": name}}
    write(Path("in/argocd.yaml"), thing("argoproj.io/v1alpha1", "Application", "app", {"spec": spec}))
    sources = [{"chart": "./in/chart", "values": ["in/values.yaml"]}, "in/more.yaml"]
    clusters = [{"name": "one", "context": "opfit-test"}]
    write_fleet([{"name": "app", "namespace": name, "sources": sources}], clusters, profiles=["in/profile.yaml"])


@pytest.mark.parametrize("seed", range(generate.SCALE))
@pytest.mark.parametrize("plant", INPUTS)
def test_no_command_writes_or_prints_a_secret(plant, seed, cluster, encrypt, tmp_path, monkeypatch):
    name = f"{plant.__name__}-{seed}".replace("_", "-")
    # Helm prints a longer number as a float.
    mark = str(Random(name).randrange(10**5, 10**6))
    spell = SPELLINGS[(INPUTS.index(plant) + seed) % len(SPELLINGS)]
    mark = mark if spell is int else f"{mark}mark{mark}"
    monkeypatch.chdir(tmp_path)
    for variable in ("OPFIT_CACHE", "TMPDIR"):
        (tmp_path / variable).mkdir()
        monkeypatch.setenv(variable, str(tmp_path / variable))
    cluster.add_namespace(name)
    cluster.add_node(name)
    write_inputs(name)
    forked_opfit("fleet", "render", "--out", "out/plain")
    plant(spell(mark), encrypt)

    texts = {}
    for command in commands(name):
        if plant is in_fluxs_values_from and "in/flux-secret.yaml" not in command:
            continue
        done = forked_opfit(*command.split(), status=None)
        assert "Usage:" not in done.stderr and (done.returncode < 2 or "SOPS" in done.stderr), done.stderr
        texts[command] = done.stdout + done.stderr
    for path in Path().rglob("*"):
        if path.is_file() and path.parts[0] != "in":
            texts[str(path)] = path.read_text(errors="replace")
    wanted = [each for each in spellings_of(mark) if len(each) >= 6]
    assert [place for place, text in texts.items() if any(each in text for each in wanted)] == []
