"""A release that takes the place of something that runs is an upgrade, and loses none of its values."""

import io

import pytest

from opfit.cluster.release.predecessor import find_predecessor
from opfit.data.paths import assign
from tests.cluster.support import hook, opfit, write_chart
from tests.support import cli
from tests.support.cli import run
from tests.support.objects import as_yaml, crd, thing, workload, write

APP = workload(namespace="")
HOOKS = [
    hook(workload(name="init-db", kind="Job"), "pre-install"),
    hook(workload(name="migrate", kind="Job"), "pre-upgrade"),
]
SECRET = thing("v1", "Secret", "db", {"stringData": {"password": "{{ .Values.password }}"}}, "")


@pytest.fixture(scope="module", autouse=True)
def _node(cluster, kubelet):
    cluster.add_node("plain")


def by_helm(releases):
    chart = releases.chart(as_yaml(APP, SECRET), "password: changeme")
    run("helm", "install", "demo", chart[0], "-n", releases.namespace, "--set", "password=real")
    return chart


def test_adopting_a_running_workload_runs_no_install_hook(releases):
    releases.kubectl("apply", "-f", "-", bodies=[APP])
    # The chart is rendered again as an upgrade, so stdin has to serve twice.
    arguments = ("-", *releases.chart(as_yaml(*HOOKS)), "--adopt", "--no-wait")
    cli.opfit("install", *arguments, input=as_yaml(APP))
    assert releases.names("jobs") == {"migrate"}


def test_what_comes_from_stdin_is_in_no_file_meanwhile(releases, tmp_path, monkeypatch):
    def searching(*arguments, **options):
        found.append([each for each in scratch.rglob("*") if each.is_file() and b"madeUpPw" in each.read_bytes()])
        return find_predecessor(*arguments, **options)

    found, scratch = [], tmp_path / "scratch"
    scratch.mkdir()
    text = as_yaml(thing("v1", "Secret", "db", {"stringData": {"password": "madeUpPw"}}, ""))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    monkeypatch.setattr("opfit.actions.install.find_predecessor", searching)
    opfit("install", "-", "--name", "demo", "-n", releases.namespace)
    assert (found, releases.secret("db")) == ([[]], {"password": "madeUpPw"})


def test_neither_does_installing_after_the_inventory_was_lost(releases):
    releases.install([APP], "--no-wait")
    releases.kubectl("delete", "secret/opfit.release.demo")
    releases.install([APP, *HOOKS], "--no-wait")
    assert releases.names("jobs") == {"migrate"}


@pytest.mark.parametrize(("name", "job", "password"), [("other", "init-db", "own"), ("demo", "migrate", "helms")])
def test_a_crd_brings_helms_values_only_from_the_release_of_the_same_name(releases, tmp_path, name, job, password):
    shared = crd("{}", name.title())
    other = write_chart(tmp_path / "other", as_yaml(shared))
    run("helm", "install", name, other, "-n", releases.namespace, "--set", "password=helms")
    opfit("install", *releases.chart(as_yaml(shared, SECRET, *HOOKS), "password: own"), "--adopt")
    assert (releases.names("jobs"), releases.secret("db")) == ({job}, {"password": password})


def test_a_helm_release_without_its_record_is_not_put_on_the_charts_defaults(releases):
    chart = by_helm(releases)
    releases.kubectl("delete", "secret", "-l", "owner=helm")
    assert "its values are not known" in opfit("install", *chart, "--adopt", status=1).stderr
    assert "[value-kept]" in opfit("install", *chart, "--adopt", "--reset-values", "--no-wait").stderr
    assert releases.secret("db") == {"password": "real"}


def test_only_its_chart_replaces_a_secret_that_helm_wrote(releases, tmp_path):
    chart = by_helm(releases)
    assert "+  password:" in opfit("diff", *chart, "--adopt", "--set", "password=new", status=1).stdout
    rendered = write(tmp_path / "rendered.yaml", *cli.objects(opfit("render", chart[0]).stdout))
    assert "[value-kept]" in opfit("install", rendered, *chart[1:], "--adopt", "--no-wait").stderr
    assert releases.secret("db") == {"password": "real"}


def test_adopted_values_outlast_helms_record_and_an_uninstall(releases):
    chart = by_helm(releases)
    opfit("install", *chart, "--adopt", "--no-wait")
    assert run("helm", "list", "-q", "-n", releases.namespace).stdout == ""
    assert "kept       the values" in releases.uninstall().stderr
    opfit("install", *chart, "--no-wait")
    assert releases.secret("db") == {"password": "real"}
    releases.uninstall("--delete-data")
    assert releases.names("secrets") == set()


def test_nothing_is_left_to_do_after_adopting_a_map_that_the_server_filled_in(releases):
    database = assign(
        workload(kind="StatefulSet", namespace=""),
        ("spec", "updateStrategy"),
        {"type": "RollingUpdate", "rollingUpdate": {}},
    )
    chart = releases.chart(as_yaml(database))
    run("helm", "install", "demo", chart[0], "-n", releases.namespace)
    opfit("install", *chart, "--adopt", "--no-wait")
    assert opfit("diff", *chart).stdout == ""


def test_the_diff_shows_the_one_change_that_helms_revision_brings(releases):
    chart = releases.chart(as_yaml(workload(namespace="", annotations={"at": "r{{ .Release.Revision }}"})))
    for _ in range(2):
        run("helm", "upgrade", "--install", "demo", chart[0], "-n", releases.namespace)
    assert "-        at: r2\n+        at: r1\n" in opfit("diff", *chart, "--adopt", status=1).stdout
    opfit("install", *chart, "--adopt", "--no-wait")
    assert opfit("diff", *chart).stdout == ""


def test_adopting_nothing_is_said(releases):
    assert "nothing to adopt" in releases.install([APP], "--adopt", "--dry-run").stderr
