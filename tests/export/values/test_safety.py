"""`export values` loses no file, and spreads no secret."""

import stat

import pytest

from opfit.actions.export_values import export_values
from opfit.actions.release import Release
from opfit.sources.options import Chart
from opfit.system.errors import InputError
from tests.export.in_process import opfit
from tests.export.values.support import MIRROR, chart, deployment, derived, field, profile_of, usual_chart
from tests.support.sops import encrypt  # noqa: F401

ENV = "--env LOG=debug"
OWN = "extraEnv: [{name: DB_PASSWORD, value: madeUpPw}]\n"
PROXY = "--proxy http://me:madeUpPw@proxy.example.test:3128"


def env_chart(tmp_path, *templates, fallback=""):
    env = field("env", f".Values.extraEnv{fallback}")
    return chart(tmp_path / "chart", "{extraEnv: [], password: ''}", deployment(container=[env]), *templates)


def mode_of(file):
    return stat.S_IMODE(file.stat().st_mode)


def test_a_copy_of_the_users_list_says_so_and_is_no_more_readable(tmp_path):
    directory, own, out = env_chart(tmp_path), tmp_path / "own.yaml", tmp_path / "out.yaml"
    own.write_text(OWN)
    own.chmod(0o640)
    derived(directory, ENV, values=[str(own)]).write(str(out))
    assert (mode_of(out), "repeats what your own values have" in out.read_text()) == (0o640, True)
    opfit("export", "values", directory, "--values", "-", *ENV.split(), "--out", out, input=OWN)
    assert mode_of(out) == 0o600
    assert "repeats" not in derived(directory, ENV).text


@pytest.mark.parametrize(
    ("own", "fallback", "is_secret"),
    [
        (OWN, "", True),
        ("extraEnv: [{name: PIN, value: 12}]\n", "", True),
        ("password: madeUpPw\n", " | default (list (dict `name` `PW` `value` .Values.password))", True),
        ("password: madeUpPw\n", "", False),
    ],
)
def test_what_sops_has_encrypted_is_not_copied_unasked(tmp_path, encrypt, own, fallback, is_secret):  # noqa: F811
    (tmp_path / "own.yaml").write_text(own)
    source = Chart(str(env_chart(tmp_path, fallback=fallback)), [str(encrypt(tmp_path / "own.yaml"))])
    release = Release(sources=[source], profile=profile_of(ENV))
    exported = export_values(release)
    assert [each.code for each in exported.findings] == (["secret-in-file"] if is_secret else [])
    assert ("LOG" in exported.text, "madeUpPw" in str(exported)) == (not is_secret, False)
    if is_secret:
        export_values(release, write_secrets=True).write(str(tmp_path / "out.yaml"))
        assert mode_of(tmp_path / "out.yaml") == 0o600


def test_a_list_that_the_chart_puts_into_a_secret_is_not_copied_unasked(tmp_path):
    secret = "{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {a: {{ (first .Values.extraEnv).value | b64enc }} } }"
    (tmp_path / "own.yaml").write_text(OWN)
    exported = derived(env_chart(tmp_path, secret), ENV, values=[str(tmp_path / "own.yaml")])
    assert [each.code for each in exported.findings] == ["secret-in-file"]


def test_a_proxys_password_is_not_written_unasked(tmp_path):
    command = ["export", "values", env_chart(tmp_path), *PROXY.split()]
    done = opfit(*command, status=1)
    assert ("[secret-in-file]" in done.stderr, "madeUpPw" in done.stdout + done.stderr) == (True, False)
    opfit(*command, "--write-secrets", "--out", tmp_path / "out.yaml")
    assert mode_of(tmp_path / "out.yaml") == 0o600


def test_only_an_earlier_export_is_replaced(tmp_path):
    directory = usual_chart(tmp_path / "chart")
    exported, other = derived(directory, MIRROR), chart(tmp_path / "other", "{}")
    (tmp_path / "own.yaml").write_text("level: debug\n")
    for file in (directory / "values.yaml", other / "values.yaml", directory / "Chart.yaml", tmp_path / "own.yaml"):
        before = file.read_text()
        with pytest.raises(InputError, match="would lose"):
            exported.write(str(file))
        assert file.read_text() == before
    for each in (derived(directory, ""), exported, exported):
        each.write(str(tmp_path / "out.yaml"))
    assert (tmp_path / "out.yaml").read_text() == exported.text
