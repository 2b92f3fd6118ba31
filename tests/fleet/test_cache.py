"""A run with a warm cache gives what a run with none gives."""

import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from opfit.fleet.load import load_fleet
from opfit.fleet.render import render_fleet
from tests.fleet.support import (
    GENERATED_SECRET,
    counting_helm,
    fleet,
    rendered_into,
    tree,
    write_app,
    write_chart,
    write_fleet,
)
from tests.support import tools
from tests.support.cli import OPFIT
from tests.support.generate import SCALE
from tests.support.objects import as_yaml, config_map, crd, profile_document, write

pytestmark = pytest.mark.slow
RENDER = ("render", "--out", "out")
NOTE = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: note}\ndata: {note: '{{ %s }}'}"


def helm_script(monkeypatch, text):
    Path("bin").mkdir()
    Path("bin/helm").write_text(f"#!/bin/sh\n{text}\n")
    Path("bin/helm").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}:{os.environ['PATH']}")


def test_an_edit_during_a_render_is_not_stored_as_the_result_of_the_old_file(monkeypatch):
    write_chart("c", NOTE % '"old"')
    write_fleet("[{name: c, sources: [c]}]")
    edit = '[ "$1" = template ] && [ -e edits ] && sed -i s/%s/ c/templates/1.yaml'
    helm_script(monkeypatch, f'{edit % "old/new"}\n{tools.program("helm")} "$@"\n{edit % "new/old"}\ntrue')
    Path("edits").touch()
    fleet(*RENDER)
    assert b"new" in tree()["default/c/configmap-note.yaml"]
    Path("edits").unlink()
    fleet(*RENDER)
    assert b"old" in tree()["default/c/configmap-note.yaml"]


def test_another_helm_behind_the_same_shim_renders_again(monkeypatch):
    write_chart("c", NOTE % ".Capabilities.HelmVersion.Version")
    write_fleet("[{name: c, sources: [c]}]")
    helm_script(monkeypatch, 'exec "$REAL_HELM" "$@"')
    for version in (3, 4):
        fleet(*RENDER, env={"REAL_HELM": str(tools.program("helm", version))})
        assert f"v{version}.".encode() in tree()["default/c/configmap-note.yaml"]


def test_a_tree_that_is_up_to_date_needs_no_helm_for_its_generated_values(monkeypatch):
    write_chart("db", GENERATED_SECRET)
    write_fleet("[{name: db, sources: [db]}]", "[{name: x}, {name: w}, {name: z}]")
    rendered_charts = counting_helm(monkeypatch)
    fleet(*RENDER, "--write-secrets")
    assert rendered_charts() == ["db"] * 3
    fleet(*RENDER, "--write-secrets", "--check", env={"PYTHONHASHSEED": "random"})
    assert rendered_charts() == []


def test_the_secrets_rule_renders_the_defaults_once_and_only_beside_values(monkeypatch):
    write_chart("db", "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {key: public}")
    write_fleet("[{name: db, sources: [{chart: db, values: [values.yaml]}]}]")
    rendered_charts = counting_helm(monkeypatch)
    for values, renders in (("{} # None yet.", 1), ("replicas: 2", 2), ("replicas: 3", 1)):
        Path("values.yaml").write_text(values)
        assert render_fleet(load_fleet("opfit.yaml")).ok and len(rendered_charts()) == renders


def test_a_file_name_need_not_be_utf8():
    write_chart("c")
    Path(os.fsdecode(b"c/caf\xe9.txt")).touch()
    write_fleet("[{name: c, sources: [c]}]")
    fleet(*RENDER)
    fleet(*RENDER, "--check")


def damage(chance):
    files = sorted(Path("cache").glob("*/*"))
    for file in chance.sample(files, len(files) // 2):
        content, at = file.read_bytes(), chance.randrange(file.stat().st_size + 1)
        other = chance.choice(files).read_bytes()
        file.write_bytes(chance.choice([b"", content[:at], content[:at] + b"?" + content[at + 1 :], other]))


def side_by_side(_):
    commands = [("check",), *(("render", "--out", "out", "--write-secrets", "--in", each) for each in "xw")]
    runs = [subprocess.Popen([OPFIT, "fleet", *each], stdout=subprocess.DEVNULL) for each in commands]
    assert [each.wait() for each in runs] == [0, 0, 0]


def edit_profile(chance):
    spec = {"labels": {"a": chance.choice("bc")}, "components": [{"names": ["absent"], "replicas": 1}]}
    Path("p.yaml").write_text(chance.choice(["", "# A comment.\n"]) + as_yaml(profile_document(spec)))


STEPS = [
    lambda chance: Path("values.yaml").write_text(f"{{replicas: {chance.randrange(2)}, user: u{chance.randrange(2)}}}"),
    lambda chance: Path("asks/templates/2.yaml").write_text(NOTE % chance.choice([1, ".Capabilities.KubeVersion"])),
    lambda chance: write(Path("plain.yaml"), chance.choice([crd("{}"), config_map("{}", namespace="")])),
    lambda _: shutil.rmtree("out/w/asks", ignore_errors=True),
    edit_profile,
    damage,
    side_by_side,
]


def result_in(directory):
    rendered = rendered_into(directory)
    assert rendered.ok
    findings = [str(each.as_json()).replace(f"{directory}/", "") for each in rendered.findings]
    return rendered.changes, findings, tree(directory)


@pytest.mark.parametrize("seed", range(SCALE))
def test_each_warm_result_equals_the_cold_one(seed, monkeypatch):
    chance = random.Random(seed)
    asking = as_yaml(config_map({"served": '{{ .Capabilities.APIVersions.Has "test.example.com/v1" }}'}, namespace=""))
    write_chart("asks", asking)
    write_chart("db", GENERATED_SECRET)
    write_app("plain")
    Path("values.yaml").write_text("{}")
    edit_profile(chance)
    releases = [{"name": name, "sources": [{"chart": name, "values": ["values.yaml"]}]} for name in ("asks", "db")]
    releases.append({"name": "plain", "sources": ["plain.yaml"]})
    write_fleet(releases, "[{name: x, kubeVersion: 1.32.0}, {name: w}]", profiles=["p.yaml"])
    rendered_into("out")
    for step in chance.sample(STEPS + STEPS[:-1], len(STEPS) * 2 - 1):
        step(chance)
        shutil.copytree("out", "cold")
        warm = result_in("out")
        with monkeypatch.context() as patch:
            patch.setenv("OPFIT_CACHE", "cold-cache")
            assert warm == result_in("cold")
        for name in ("cold", "cold-cache"):
            shutil.rmtree(name)
