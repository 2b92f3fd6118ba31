"""Files as people really save them, and files that cannot be read."""

import json
from pathlib import Path

import pytest

from opfit.system.limits import MAX_BYTES
from tests.support.cli import EXAMPLE, EXAMPLE_PROFILE, objects, opfit, rendered
from tests.support.objects import TOLERATE, TOLERATION, as_yaml, pod_of, workload

TEXT = Path(EXAMPLE).read_text()
HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
FORMS = {
    "bom": TEXT.encode("utf-8-sig"),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "powershell": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "markers": ("---\n# only a comment\n---\n" + TEXT.replace("\n---\n", "\n...\n--- # next\n") + "---\n").encode(),
    "list": as_yaml({"apiVersion": "v1", "kind": "List", "items": objects(TEXT)}).encode(),
    "json": "\n".join(json.dumps(each, indent="\t") for each in objects(TEXT)).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_it_reads_as_the_clean_file_does(form):
    assert rendered("-", "-p", EXAMPLE_PROFILE, input=FORMS[form]) == rendered(EXAMPLE, "-p", EXAMPLE_PROFILE)


@pytest.mark.parametrize("form", ["bom", "crlf", "markers", "list"])
def test_an_empty_profile_gives_the_same_bytes(form):
    assert opfit("render", "-", input=FORMS[form]).stdout.encode() == FORMS[form]


def test_comments_survive_and_an_alias_is_a_copy():
    assert opfit("render", EXAMPLE, "-p", EXAMPLE_PROFILE).stdout.startswith(TEXT.partition("apiVersion")[0])
    text = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n  tolerations:\n  containers:\n  - &c {name: a, image: a}\n  - {<<: *c, name: b}\n"
    spec = rendered("-", "--env", "A=b", *TOLERATE, input=text)[0]["spec"]
    assert (["env" in each for each in spec["containers"]], spec["tolerations"]) == ([True, False], [TOLERATION])


def test_users_text_stays_text():
    value = "a: b\n---\n{{ x }} $(y) '\"\x1b[2J"
    done = opfit("render", "-", "--env", f"A={value}", "--explain", input=as_yaml(workload()))
    assert pod_of(objects(done.stdout)[0])["containers"][0]["env"] == [{"name": "A", "value": value}]
    assert ("set A" in done.stderr, "a: b" in done.stderr) == (True, False)
    assert (
        "\x1b"
        not in opfit(
            "render",
            "-",
            "--port",
            "1=2",
            input=as_yaml(workload("{ports: [{containerPort: 3}]}", name="a\x1b[2J")),
            status=1,
        ).stderr
    )


BOMB = (
    HEAD
    + "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
    + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))
)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (HEAD + "---\n" + HEAD + "data:\n  a: b\n c: d\n", "bad.yaml:10: invalid YAML"),
        (HEAD + "data:\n\ta: b\n", "indented with a tab"),
        (HEAD + "{{- if .Values.x }}\ndata: {}\n{{- end }}\n", "unrendered Helm template"),
        ("<!DOCTYPE html><html>Not Found</html>", "HTML"),
        ("404: Not Found", "bad.yaml:1: not a Kubernetes object"),
        ("# a\r" + HEAD.replace("\n", "\r"), "CR alone"),
        (f"```yaml\n{HEAD}```\n", "Markdown"),
        ("", "is empty"),
        ("# nothing\n", "is empty"),
        (HEAD.encode() + b"# \xe9\n", "bad.yaml:4: not UTF-8"),
        (HEAD + "data: " + "[" * 200_000, "levels deep"),
        ('{"a":' * 200_000, "levels deep"),
        (BOMB, "aliases expand"),
        (b"#" * (MAX_BYTES + 1), "larger than 64 MiB"),
    ],
    ids=range(14),
)
def test_bad_input_gets_its_cause_and_no_output(content, complaint, tmp_path):
    (tmp_path / "bad.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    (tmp_path / "out.yaml").write_text("before")
    done = opfit("render", EXAMPLE, "bad.yaml", "--out", "out.yaml", status=2, cwd=tmp_path)
    assert complaint in done.stderr
    assert (done.stdout, (tmp_path / "out.yaml").read_text()) == ("", "before")
