"""`argocd:PATH`: generators, templates and sources, each as Argo CD reads it."""

from pathlib import Path

import pytest

from opfit.actions.release import Release
from opfit.actions.repository.verbs import render_repository
from opfit.codec.emitter import dump
from opfit.codec.loader import load
from opfit.system.errors import InputError
from tests.argocd.support import (
    URL,
    application,
    application_set,
    cluster_secret,
    elements,
    put,
    read,
    template,
    workload,
)
from tests.export.in_process import opfit
from tests.export.values.support import chart, usual_chart
from tests.support.cli import objects, run

PROD = {"matchLabels": {"env": "prod"}}
GIT_FILES = {
    "apps/One_A/config.json": '{"team": {"name": "a"}, "size": 2}',
    "apps/two/deep/config.json": '[{"team": {"name": "b"}}, {"team": {"name": "c"}}]',
    "apps/.hidden/x.txt": "",
    "apps/skip/x.txt": "",
}


def git(**fields):
    return {"git": {"repoURL": URL, "revision": "HEAD", **fields}}


DIRECTORIES = git(directories=[{"path": "apps/*"}, {"path": "apps/skip", "exclude": True}])
FILES = git(files=[{"path": "apps/*/config.json"}])
OVERRIDE = {"clusters": {"selector": PROD, "values": {"v": "2"}}}
MERGE = {"merge": {"mergeKeys": ["server"], "generators": [{"clusters": {"values": {"v": "1"}}}, OVERRIDE]}}


def matrix(*generators):
    return {"matrix": {"generators": list(generators)}}


# A generator, the name's template, whether that is a Go template, and the names.
# fmt: off
GENERATED = {
    "a list": (elements({"a": "x", "values": {"b": "y"}}), "{{a}}-{{ values.b }}-{{unknown}}", False, ["x-y-{{unknown}}"]),
    "a selector on the parameters": (elements({"a": "x"}, {"a": "y"}) | {"selector": {"matchLabels": {"a": "y"}}}, "{{a}}", False, ["y"]),
    "clusters, with the local one": ({"clusters": {}}, "{{name}}", False, ["dev", "in-cluster", "prod"]),
    "clusters by label, with values": ({"clusters": {"selector": PROD, "values": {"v": "{{metadata.labels.env}}"}}}, "{{values.v}}", False, ["prod"]),
    "clusters in Go": ({"clusters": {"selector": PROD}}, '{{ .metadata.labels.env | upper }}{{ index .metadata.labels "no" }}', True, ["PROD"]),
    "clusters as one list": ({"clusters": {"selector": PROD, "flatList": True}}, "{{ range .clusters }}{{ .name }}{{ end }}", True, ["prod"]),
    "directories": (DIRECTORIES, "{{path[0]}}-{{path.basenameNormalized}}", False, ["apps-one-a", "apps-two"]),
    "directories with a prefix": (git(directories=[{"path": "apps/t*"}], pathParamPrefix="p"), "{{ index .p.path.segments 1 }}", True, ["two"]),
    "files, at any depth": (FILES, "{{team.name}}-{{path.basename}}-{{path.filename}}", False, ["a-One_A-config.json", "b-deep-config.json", "c-deep-config.json"]),
    "files in Go": (FILES, "{{ .team.name }}{{ .size | default 1 }}", True, ["a2", "b1", "c1"]),
    "a matrix whose second generator uses the first": (matrix(elements({"e": "dev"}), {"clusters": {"selector": {"matchLabels": {"env": "{{e}}"}}, "values": {"v": "{{e}}.{{name}}"}}}), "{{values.v}}", False, ["dev.dev"]),
    "a list from a parameter": (matrix(elements({"all": [{"n": "x"}, {"n": "y"}]}), {"list": {"elementsYaml": "{{ .all | toJson }}"}}), "{{ .n }}", True, ["x", "y"]),
    "a merge": (MERGE, "{{name}}{{values.v}}", False, ["dev1", "in-cluster1", "prod2"]),
    "a merge in a matrix, in Go": (matrix(elements({"a": "x"}), MERGE), "{{ .a }}{{ .values.v }}{{ .name }}", True, ["x1dev", "x1in-cluster", "x2prod"]),
    "a generator's own template": ({"list": {"elements": [{"a": "x"}], "template": {"metadata": {"name": "own-{{a}}"}}}}, "{{a}}", False, ["own-x"]),
    "Argo CD's own functions": (elements({"a": "Feat/My.long_Name"}), '{{ normalize .a }}/{{ .a | slugify 10 }}/{{ slugify 10 false .a }}/{{ "normalize" }}', True, ["feat-my.long-name/feat-my/feat-my-lo/normalize"]),
}
# fmt: on


def names_of(generator, name, is_go=False, **spec):
    secrets = [cluster_secret("dev", env="dev"), cluster_secret("prod", env="prod")]
    body = application_set([generator], template(name, {"path": "apps/skip"}), goTemplate=is_go, **spec)
    put({"argo/set.yaml": body, "argo/clusters.yaml": secrets, **GIT_FILES})
    cluster = read()
    return [each.application.name for each in cluster.sources], [each.message for each in cluster.findings]


@pytest.mark.parametrize(("generator", "name", "is_go", "expected"), GENERATED.values(), ids=GENERATED)
def test_a_generator(generator, name, is_go, expected):
    assert names_of(generator, name, is_go) == (expected, [])


@pytest.mark.parametrize(
    ("generator", "name", "reason"),
    [
        ({"pullRequest": {}}, "x", "its pullRequest generator needs a server"),
        (matrix(elements({"a": "x"})), "x", "exactly two"),
        (elements("text"), "x", "must hold mappings"),
        ({"list": {"elements": {}}}, "x", "must be a list"),
        ("list", "x", "must be a mapping"),
        (git(directories=[{"path": "elsewhere/*"}]), "x", "lacks elsewhere"),
        (elements({"a": "x"}), "{{ .b }}", "a parameter is missing in {{ .b }}"),
        (elements({"a": "x"}), "{{ nosuch .a }}", 'function "nosuch" not defined'),
    ],
)
def test_what_cannot_be_generated_is_one_warning(generator, name, reason):
    names, [message] = names_of(generator, name, True, goTemplateOptions=["missingkey=error"])
    assert (names, reason in message) == ([], True), message


def test_a_template_patch_is_merged_and_a_null_in_a_template_is_lost():
    usual_chart(Path("chart"))
    body = template("{{ .a }}", {"path": "chart", "helm": {"valuesObject": {"gone": None, "level": "x"}}})
    patch = "{{ if eq .a `y` }}spec: {source: {helm: {releaseName: other}}}{{ end }}"
    put(
        {"argo/a.yaml": application_set([elements({"a": "x"}, {"a": "y"})], body, goTemplate=True, templatePatch=patch)}
    )
    releases = read().deployed().releases
    assert [(each.name, load(each.chart.values[0].text)) for each in releases] == [
        ("x", {"level": "x"}),
        ("other", {"level": "x"}),
    ]


def test_cluster_secrets_count_wherever_they_are_deployed_and_are_missed_if_there_are_none():
    by_label = application_set([{"clusters": {"selector": PROD}}], template("{{name}}", {"path": "apps"}))
    put({"argo/set.yaml": by_label, "apps/a.yaml": workload("a")})
    assert "no cluster Secret" in read().findings[0].message
    secrets = application_set([elements({})], template("secrets", {"path": "secrets"}), "later")
    put({"argo/z.yaml": secrets, "secrets/a.yaml": cluster_secret("prod", env="prod")})
    assert ([each.application.name for each in read().sources], read().findings) == (["secrets", "prod"], [])


def test_app_of_apps_through_a_directory_a_kustomization_and_a_chart():
    chart(Path("parent"), "{}", dump(application("leaf", {"path": "leaf"})))
    put(
        {
            "argo/root.yaml": application("root", {"path": "argo", "directory": {"recurse": True}}),
            "argo/more/k.yaml": application("k", {"path": "k", "kustomize": {"namePrefix": "p-"}}),
            "k/kustomization.yaml": {"resources": ["h.yaml"]},
            "k/h.yaml": ["# First.\n", application("h", {"path": "parent"})],
            "leaf/a.yaml": workload("leaf"),
        }
    )
    found = {each.declaration.name: (each.declaration.file, each.declaration.line) for each in read().sources}
    assert found == {
        "k": ("argo/more/k.yaml", 1),
        "root": ("argo/root.yaml", 1),
        "p-h": ("k/h.yaml", 3),
        "leaf": ("k/h.yaml", 3),
    }
    done = opfit("render", "argocd:argo", "--mirror", "m.test", "--strict")
    assert "m.test/quay.io/acme/app:1.0" in done.stdout


def rendered_values(source, *others, files=None):
    """The values that the chart sees."""
    chart(Path("chart"), "{}", "{apiVersion: v1, kind: ConfigMap, metadata: {name: v}, data: {{ toJson .Values }} }")
    put({"argo/a.yaml": application("demo", {"path": "chart", **source}, *others), **(files or {})})
    rendered = render_repository(Release(sources=["argocd:argo"]))
    return objects(rendered.texts["Application/demo"])[0]["data"], [each.code for each in rendered.findings]


def test_values_come_in_argo_cds_order():
    helm = {
        "valueFiles": ["own.yaml", "$git/env/*.yaml", "$git/env/a.yaml", "/absent.yaml", "$ARGOCD_APP_NAME.yaml"],
        "ignoreMissingValueFiles": True,
        "values": "d: inline\ne: inline",
        "parameters": [
            {"name": "e", "value": "a,$ARGOCD_APP_NAMESPACE"},
            {"name": "f", "value": "1", "forceString": True},
            {"name": "g", "value": "true"},
        ],
        "fileParameters": [{"name": "h.i", "path": "own.yaml"}],
    }
    files = {
        "chart/own.yaml": "{a: own, b: own}",
        "chart/demo.yaml": "{c: demo, d: demo}",
        "env/a.yaml": "{b: a}",
        "env/b.yaml": "{b: b, c: b}",
        "absent.yaml/keep": "",
    }
    values, codes = rendered_values({"helm": helm}, {"ref": "git"}, files=files)
    expected = {"a": "own", "b": "a", "c": "demo", "d": "inline", "e": "a,ns", "f": "1", "g": True}
    assert (values, codes) == (expected | {"h": {"i": "{a: own, b: own}"}}, [])


def test_an_empty_values_object_hides_the_string_and_source_files_come_last():
    files = {
        "chart/.argocd-source.yaml": {"helm": {"valuesObject": {"a": "all", "b": "all"}}, "path": "other"},
        "chart/.argocd-source-demo.yaml": {"helm": {"valuesObject": {"b": "own"}}},
    }
    assert rendered_values({"helm": {"valuesObject": {}, "values": "a: string"}})[0] == {}
    assert rendered_values({}, files=files)[0] == {"a": "all", "b": "own"}


def test_a_missing_values_file_is_reported_unless_it_may_be_missing():
    assert "values-unread" in rendered_values({"helm": {"valueFiles": ["absent.yaml"]}})[1]


def test_kustomize_options_do_what_kustomize_edit_does():
    own = {
        "resources": ["a.yaml"],
        "images": [{"name": "quay.io/acme/app", "newTag": "2"}, {"name": "b", "newTag": "2"}],
    }
    files = {"kustomization.yaml": own, "a.yaml": [workload("a"), workload("b", "b:1"), workload("c", "c:1")]}
    images = ["quay.io/acme/app=m.test/app:*", "b=m.test/b", f"c@sha256:{'a' * 64}"]
    options = {"images": images, "nameSuffix": "-s", "commonLabels": {"of": "$ARGOCD_APP_NAME"}}
    options |= {"replicas": [{"name": "a", "count": "3"}], "namespace": "other"}
    put({f"{folder}/{name}": content for name, content in files.items() for folder in ("k", "../edited")})
    put({"argo/a.yaml": application("demo", {"path": "k", "kustomize": options})})
    edits = [["set", "image", *images], ["set", "namesuffix", "--", "-s"], ["add", "label", "of:demo"]]
    for edit in [*edits, ["set", "replicas", "a=3"], ["set", "namespace", "other"]]:
        run("sh", "-c", 'cd ../edited && kustomize edit "$@"', "sh", *edit)
    assert [each.resource.body for each in read().sources[0].objects] == objects(
        run("kustomize", "build", "../edited").stdout
    )


def test_a_directory_takes_the_files_that_argo_cd_takes():
    options = {"recurse": True, "include": "{*.yaml,*.json}", "exclude": "not/*"}
    files = {name: workload(name[0]) for name in ("a.yaml", "b/deep/x.yaml", "c.yml", "not/deep/d.yaml")}
    files |= {"e.yaml": ["# +argocd:skip-file-rendering\n", workload("e")], "values.yaml": "a: b"}
    put(
        {
            "argo/a.yaml": application("a", {"path": "d", "directory": options}),
            **{f"d/{k}": v for k, v in files.items()},
        }
    )
    assert [each.resource.name for each in read().sources[0].objects] == ["a", "b"]


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ({"path": "d", "repoURL": "https://me:madeUpPw@git.example.test/other.git"}, "is another repository"),
        ({"path": "d", "targetRevision": "v1"}, "pinned to v1"),
        ({"path": "d", "targetRevision": "0123abc"}, "pinned to 0123abc"),
        ({"path": "absent"}, "is not in the repository"),
        ({"path": "d", "plugin": {}}, "a plugin renders it"),
        ({"path": "d", "helm": {}, "kustomize": {}}, "both helm and kustomize"),
        ({"path": "d", "helm": {"valueFiles": "a.yaml"}}, "must be a list"),
        ({"path": "d", "helm": {"values": "a: {{b}}"}}, "lack the parameter for {{b}}"),
        ({"path": "j"}, "Jsonnet"),
    ],
)
def test_a_source_that_cannot_be_opened_does_not_stop_the_others(source, reason):
    put({"d/a.yaml": workload("old"), "j/a.jsonnet": "{}"})
    script = "git init -q && git add . && git -c user.name=a -c user.email=a@a.test commit -qm a && git tag v1"
    run("sh", "-c", f"{script} && git remote add origin git@git.example.test:platform")
    put({"argo/a.yaml": [application("bad", source), application("good", {"path": "d"})], "d/a.yaml": workload("a")})
    deployed = read().deployed()
    [finding] = deployed.findings
    assert [each.key for each in deployed.releases] == ["Application/good"]
    assert (finding.code, reason in finding.message, "madeUpPw" in finding.message) == ("release-unopened", True, False)


def test_a_path_without_applications_is_an_error():
    put({"argo/a.yaml": workload("a")})
    with pytest.raises(InputError, match="no Application or ApplicationSet"):
        read()


def test_a_record_of_format_1_gives_the_original_and_a_damaged_one_is_named():
    record = """
format: 1
edits:
- {file: a.yaml, object: Deployment/a, path: [spec, template, spec, containers, 0, image], was: 'app:1', now: 'm.test/app:1'}
- {file: a.yaml, object: Deployment/a, path: [metadata, labels, team], now: a, made: 1}
"""
    fitted = workload("a", "m.test/app:1") | {"metadata": {"name": "a", "labels": {"team": "a"}}}
    put({"argo/a.yaml": application("a", {"path": "d"}), "d/a.yaml": fitted, "d/.opfit-originals": record})
    assert read(upstream=True).sources[0].objects[0].resource.body == workload("a", "app:1")
    put({"d/.opfit-originals": "<<<<<<< ours"})
    with pytest.raises(InputError, match="opfit-originals is damaged"):
        read(upstream=True)
