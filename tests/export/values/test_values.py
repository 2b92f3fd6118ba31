"""`export values`: what it refuses to use, what it reports, and the command."""

import re

import pytest

from opfit.actions.release import Release
from opfit.codec.emitter import dump
from opfit.codec.loader import load
from opfit.export.values.derive import derive
from opfit.export.values.keys import ChartKeys
from opfit.export.values.proposals import Assignment, Proposal
from opfit.export.values.renderer import HelmCall
from opfit.export.values.sifting import refusal
from opfit.sandbox.certificates import Authority
from opfit.sources.options import Chart, ValuesText
from opfit.system.errors import InputError
from tests.export.in_process import opfit
from tests.export.values.many import many_components
from tests.export.values.support import (
    ALL,
    MIRROR,
    SECRET,
    SELECTOR,
    TOLERATED,
    TOLERATION,
    chart,
    deployment,
    derived,
    differing,
    field,
    fitted,
    profile_of,
    reported,
    repository,
    template,
    usual_chart,
)
from tests.support.cli import EXAMPLE, objects, run

POD = "Deployment/app spec.template.spec"
TOLERATIONS = field("tolerations", ".Values.tolerations")
SPLIT = "{{ .Values.registry }}/acme/app:1.0"


def config(line, kind="ConfigMap", name="extra"):
    return f"apiVersion: v1\nkind: {kind}\nmetadata: {{name: {name}, namespace: ns}}\n{line}\n"


def test_the_command_writes_commented_values_and_reports_the_rest(tmp_path, helm):
    directory = usual_chart(tmp_path / "chart")
    done = opfit("export", "values", directory, "--name", "x", "-n", "ns", *ALL.split())
    assert "image:\n  # mirrors for Deployment/app\n  registry: reg.test/m/quay.io\n" in done.stdout
    assert "# tolerations for Deployment/app\ntolerations:\n" in done.stdout
    assert f"{POD}.nodeSelector [values-cannot-carry]" in done.stderr
    assert "the values carry 3 of 4 changes" in done.stderr
    actual = objects(template(directory, done.stdout))
    assert differing(actual, fitted(template(directory), ALL)) == [f"{POD}.nodeSelector"]


@pytest.mark.slow
def test_strict_writes_nothing_while_a_change_remains(tmp_path):
    command = ["export", "values", usual_chart(tmp_path / "chart"), "--strict", "--out", tmp_path / "out.yaml"]
    opfit(*command, *SELECTOR.split(), status=1)
    assert not (tmp_path / "out.yaml").exists()
    opfit(*command, *SECRET.split())
    assert load((tmp_path / "out.yaml").read_text()) == {"imagePullSecrets": [{"name": "regcred"}]}


@pytest.mark.slow
def test_bad_input_is_refused(tmp_path):
    directory, own = usual_chart(tmp_path / "chart"), tmp_path / "own.yaml"
    own.write_text("level: debug\n")
    (tmp_path / "bad.tgz").write_text("<html>")
    assert "one Helm chart" in opfit("export", "values", EXAMPLE, status=2).stderr
    assert "not a chart's archive" in opfit("export", "values", tmp_path / "bad.tgz", status=2).stderr
    assert "not 2.0.0" in opfit("export", "values", directory, "--chart-version", "2.0.0", status=2).stderr
    opfit("export", "values", directory, "--values", own, "--out", own, status=2)
    assert own.read_text() == "level: debug\n"


def test_nothing_to_change_gives_empty_values(tmp_path):
    directory = usual_chart(tmp_path / "chart")
    assert (derived(directory, "").text, derived(directory, "").renders) == ("{}\n", 1)
    (tmp_path / "fitted.yaml").write_text(derived(directory, ALL).text)
    assert derived(directory, ALL, values=[str(tmp_path / "fitted.yaml")]).values == {}


def test_the_users_own_entries_stay_and_their_other_values_are_not_repeated(tmp_path):
    directory, own = usual_chart(tmp_path / "chart"), tmp_path / "own.yaml"
    own.write_text("{level: debug, tolerations: [{key: mine, operator: Exists}], image: {registry: ghcr.io}}")
    assert derived(directory, ALL, values=[str(own)], sets=["imagePullSecrets[0].name=mine"]).values == {
        "image": {"registry": "reg.test/m/ghcr.io"},
        "imagePullSecrets": [{"name": "mine"}, {"name": "regcred"}],
        "tolerations": [{"key": "mine", "operator": "Exists"}, TOLERATED],
    }


def test_a_key_that_set_would_override_is_not_relied_on(tmp_path):
    exported = derived(usual_chart(tmp_path / "chart"), MIRROR, sets=["image.registry=ghcr.io"])
    assert (exported.values, reported(exported.findings)) == ({}, [f"{POD}.containers[0].image"])


def test_subcharts_under_an_alias_in_an_archive_and_with_a_global_of_their_own(tmp_path, helm):
    pod = field("tolerations", ".Values.tolerations"), field("imagePullSecrets", ".Values.global.pullSecrets")
    inner = deployment(*pod, name="{{ .Chart.Name }}", image=SPLIT)
    chart(tmp_path / "db", "{registry: quay.io, global: {pullSecrets: [{name: own}]}}", inner, name="db")
    about = "dependencies: [{name: db, version: 1.0.0, alias: one}, {name: db, version: 1.0.0, alias: two}]"
    directory = chart(tmp_path / "chart", "two: {registry: ghcr.io}", about=about)
    run("helm", "package", tmp_path / "db", "--destination", directory / "charts")
    run("helm", "package", directory, "--destination", tmp_path)
    assert derived(tmp_path / "app-1.0.0.tgz", f"{MIRROR} {SECRET} {TOLERATION}").values == {
        "global": {"pullSecrets": [{"name": "own"}, {"name": "regcred"}]},
        "one": {"registry": "reg.test/m/quay.io", "tolerations": [TOLERATED]},
        "two": {"registry": "reg.test/m/ghcr.io", "tolerations": [TOLERATED]},
    }


# fmt: off
SIDE_EFFECTS = {
    "another object appears": ([deployment(TOLERATIONS), "{{ if .Values.tolerations }}" + config("") + "{{ end }}"], "it also adds ConfigMap/extra"),
    "an object goes": ([deployment(TOLERATIONS), "{{ if not .Values.tolerations }}" + config("") + "{{ end }}"], "it also removes ConfigMap/extra"),
    "a feature switches on": ([deployment(TOLERATIONS, container=["args: [{{ if .Values.tolerations }}--tolerations=on{{ end }}]"])], "it also changes spec.template.spec.containers[0].args"),
    "a line of configuration changes": ([deployment(TOLERATIONS), config("data: {tolerations: {{ if .Values.tolerations }}strict{{ else }}loose{{ end }} }")], "it also changes data.tolerations"),
    "the chart refuses the real value": (["{{ range .Values.tolerations }}{{ if eq .key `dedicated` }}{{ fail `reserved` }}{{ end }}{{ end }}", deployment(TOLERATIONS)], "reserved"),
}
# fmt: on


@pytest.mark.parametrize(("templates", "reason"), SIDE_EFFECTS.values(), ids=SIDE_EFFECTS)
def test_a_value_with_a_side_effect_is_not_used(tmp_path, templates, reason):
    other = deployment(field("tolerations", ".Values.other.tolerations"), name="other")
    exported = derived(
        chart(tmp_path / "chart", "{tolerations: [], other: {tolerations: []}}", other, *templates), TOLERATION
    )
    assert exported.values == {"other": {"tolerations": [TOLERATED]}}
    assert reported(exported.findings) == [f"{POD}.tolerations"]
    assert reason in exported.findings[0].message


def test_a_shared_key_is_not_used_for_one_component_or_one_registry(tmp_path):
    templates = [
        deployment(TOLERATIONS, name=name, image=f"{{{{ .Values.registry }}}}/{name}/a:1") for name in ("app", "other")
    ]
    spec = {"components": [{"names": ["app"], "tolerations": [TOLERATED]}]}
    exported = derived(
        chart(tmp_path / "chart", "{registry: quay.io, tolerations: []}", *templates),
        "--mirror quay.io/app=reg.test/app",
        spec,
    )
    assert (exported.values, exported.remaining) == ({}, 2)


def test_a_value_that_makes_the_chart_write_a_key_twice_is_not_used(tmp_path):
    own = deployment("nodeSelector: {os: linux}", field("nodeSelector", ".Values.nodeSelector"))
    directory = chart(tmp_path / "chart", "nodeSelector: {}", own)
    exported = derived(directory, SELECTOR)
    assert exported.values == {}
    assert "write spec.template.spec.nodeSelector of Deployment/app twice" in exported.findings[0].message


@pytest.mark.parametrize(
    ("present", "flags", "is_harmless"),
    [
        ("{operator: Exists}", TOLERATION, True),
        ("{operator: Exists, effect: NoExecute}", TOLERATION, False),
        ("{operator: Exists}", "--toleration dedicated:NoExecute:60", False),
    ],
)
def test_a_missing_toleration_is_called_harmless_where_the_pod_tolerates_everything(
    tmp_path, present, flags, is_harmless
):
    exported = derived(chart(tmp_path / "chart", "{}", deployment(f"tolerations: [{present}]")), flags)
    [finding] = exported.findings
    assert (finding.code, "tolerate every taint" in finding.message) == ("values-cannot-carry", is_harmless)


def test_a_port_moves_whole_or_not_at_all(tmp_path):
    container = ["args: [--port=8080]", "ports: [{containerPort: {{ .Values.port }} }]"]
    exported = derived(chart(tmp_path / "chart", "port: 8080", deployment(container=container)), "--port 8080=9090")
    assert (exported.values, exported.remaining) == ({}, 2)


def test_a_mount_is_not_carried_without_its_volume(tmp_path):
    own = deployment(container=[field("volumeMounts", ".Values.volumeMounts")])
    assert derived(chart(tmp_path / "chart", "volumeMounts: []", own), "--ca-bundle corp/ca.crt").values == {}


def test_a_pull_secret_that_the_chart_passes_on_is_simply_carried(tmp_path):
    env = "env: [{{ range .Values.imagePullSecrets }}{name: OPERAND_PULL_SECRETS, value: {{ .name }} }{{ end }}]"
    annotations = ", annotations: {checksum: '{{ toJson .Values | sha256sum }}'}"
    templates = [
        deployment("serviceAccountName: app", container=[env], metadata=annotations),
        config("imagePullSecrets: {{ toJson .Values.imagePullSecrets }}", "ServiceAccount", "app"),
        config("data: {values: {{ toPrettyJson .Values | quote }} }"),
    ]
    exported = derived(chart(tmp_path / "chart", "imagePullSecrets: []", *templates), SECRET)
    assert (exported.values, exported.findings) == ({"imagePullSecrets": [{"name": "regcred"}]}, [])


def test_a_value_that_may_change_what_the_operator_runs_is_used_and_reported_once(tmp_path):
    env = "env: [{{ range $k, $v := .Values.nodeSelector }}{name: NODE_SELECTOR, value: {{ $k }} }{{ end }}]"
    templates = [
        deployment(field("nodeSelector", ".Values.nodeSelector"), container=[env]),
        config("data: {values: {{ toPrettyJson .Values | quote }} }"),
    ]
    directory = chart(tmp_path / "chart", "{nodeSelector: {}}", *templates)
    exported = derived(directory, SELECTOR)
    [finding] = exported.findings
    assert (exported.values, finding.code) == ({"nodeSelector": {"pool": "infra"}}, "values-differ")
    assert "passes nodeSelector on to Deployment/app, ConfigMap/extra" in finding.message
    assert derived(directory, SELECTOR, {"accept": [{"code": "values-differ", "reason": "known"}]}).findings == []


AGENT = "apiVersion: a.example.com/v1\nkind: Agent\n"
COPIES = {
    "a custom resource": (AGENT + "metadata: {name: a}\nspec: {tolerationsToCopy: VALUE}", True),
    "one whose pods the profile leaves alone": (AGENT + "metadata: {name: a}\nspec: {tolerations: VALUE}", False),
    "a field that narrows": (AGENT + "metadata: {name: a}\nconfig: {affinity: {tolerationsToCopy: VALUE}}", False),
    "metadata": (AGENT + "metadata: {name: a, tolerationsToCopy: VALUE}", False),
    "a built-in kind": (config("tolerationsToCopy: VALUE", "Service"), False),
}


@pytest.mark.parametrize(("other", "is_used"), COPIES.values(), ids=COPIES)
def test_which_fields_may_take_a_copy_of_a_value(tmp_path, other, is_used):
    other = other.replace("VALUE", "{{ toJson .Values.tolerations }} ")
    directory = chart(tmp_path / "chart", "tolerations: []", deployment(TOLERATIONS), other)
    spec = {"components": [{"names": ["app"], "tolerations": [TOLERATED]}]}
    assert bool(derived(directory, "", spec).values) == is_used


def test_a_key_for_a_login_is_not_taken_for_a_part_of_an_image(tmp_path):
    guard = "{{ if or .Values.image.secretRegistry .Values.cacheVersion }}{{ fail `not an image` }}{{ end }}"
    directory = chart(tmp_path / "chart", "{image: {secretRegistry: ''}, cacheVersion: ''}", guard, deployment())
    exported = derived(directory, "--image quay.io/acme/app=reg.test/app:2")
    assert (exported.values, exported.renders) == ({}, 1)


def test_a_schema_chooses_the_spelling_and_rules_out_a_key(tmp_path, helm):
    secrets = "imagePullSecrets: [{{ range .Values.pullSecrets }}{{ if kindIs `string` . }}{name: {{ . }} }{{ else }}{{ toJson . }}{{ end }}{{ end }}]"
    properties = {"pullSecrets": {"items": {"type": "string"}}, "registry": {"pattern": "^[a-z./]+$"}}
    schema = {"properties": properties, "additionalProperties": False}
    own = deployment(secrets, TOLERATIONS, image=SPLIT)
    directory = chart(
        tmp_path / "chart", "{registry: quay.io, pullSecrets: []}", own, files={"values.schema.json": schema}
    )
    exported = derived(directory, f"{MIRROR} {SECRET} {TOLERATION}")
    assert exported.values == {"registry": "reg.test/m/quay.io", "pullSecrets": ["regcred"]}
    assert "tolerations is not used, because the chart's schema refuses it" in exported.findings[0].message


def test_a_chart_that_fails_on_a_marker_and_differs_each_time(tmp_path):
    failing = "{{ if ((.Values.global).imageRegistry) }}{{ fail `no` }}{{ end }}"
    random = config("stringData: {a: {{ randAlpha 9 }} }", "Secret", "s-{{ randAlpha 9 | lower }}")
    exported = derived(usual_chart(tmp_path / "chart", failing, random), f"{MIRROR} {SECRET}")
    assert (set(exported.values), exported.findings) == ({"image", "imagePullSecrets"}, [])


def test_a_key_that_lands_elsewhere_too_is_named_with_that_place(tmp_path):
    selector = field("nodeSelector", ".Values.nodeSelector")
    port = ["args: ['--port={{ .Values.port }}']", "ports: [{name: web, containerPort: {{ .Values.port }} }]"]
    service = config(
        "spec: {selector: {app: app}, ports: [{port: {{ .Values.port }}, targetPort: web}]}", "Service", "s"
    )
    templates = deployment(selector, container=port), deployment(selector, name="agent", kind="DaemonSet"), service
    exported = derived(chart(tmp_path / "chart", "port: 8080", *templates), f"{SELECTOR} --port 8080=9090")
    assert {each.message.partition(": ")[2] for each in exported.findings} == {
        "port is not used, because it also changes spec.ports[0].port of Service/s",
        "nodeSelector is not used, because it also changes spec.template.spec.nodeSelector of DaemonSet/agent",
    }


def test_a_text_in_a_config_file_of_one_line_whose_key_is_named_like_a_list(tmp_path):
    fields = {"tolerations": {"path": "taint-toleration", "spelling": "joinedTaints"}}
    maps = [{"match": {"key": "a.yaml", "name": "config"}, "components": [{"name": "agents", "fields": fields}]}]
    spec = {"versions": ["1.0"], "containers": [{"match": {"image": "acme/app"}}], "configMaps": maps}
    recipe = {"apiVersion": "opfit.dev/v1alpha1", "kind": "Recipe", "metadata": {"name": "a"}, "spec": spec}
    (tmp_path / "recipe.yaml").write_text(dump(recipe))
    settings = 'data: {a.yaml: "level: info{{ with .Values.taintToleration }}\\ntaint-toleration: {{ . }}{{ end }}"}'
    templates = deployment(TOLERATIONS), config(settings, "ConfigMap", "config")
    directory = chart(tmp_path / "chart", "taintToleration: null", *templates)
    exported = derived(directory, TOLERATION, recipes=[str(tmp_path / "recipe.yaml")])
    assert exported.values == {"taintToleration": "dedicated=infra:NoSchedule", "tolerations": [TOLERATED]}


def test_a_clock_that_moves_on_during_the_search_is_no_side_effect(tmp_path):
    random = config("data: {a: {{ randAlpha 9 }} }", "Secret", "s")
    directory = usual_chart(
        tmp_path / "chart", random, config("data: {year: '{{ now | date `2006` }}'}", "ConfigMap", "c")
    )
    switch = "{{ if .Values.imagePullSecrets }}" + config("data: {}", "Secret", "more") + "{{ end }}"
    (directory / "templates/switch.yaml").write_text(switch)
    plain = []

    def with_clock(rendering):
        """The year changes as soon as the chart has been rendered twice without new values."""
        is_late = len(plain) > 1
        if not re.search("reg.test|regcred|opfit[0-9]", str([each.body for each in rendering.values()])):
            plain.append(rendering)
        later = {"data": {"year": "later"}} if is_late else {}
        return {key: each.with_body(each.body | later) if each.name == "c" else each for key, each in rendering.items()}

    call = HelmCall(Chart(str(directory)), str(directory), "x", "ns", post_render=with_clock)
    found = derive(call, Release(sources=[], profile=profile_of(f"{MIRROR} {SECRET}")).fit)
    assert found.values == {"image": {"registry": "reg.test/m/quay.io"}}


GUARD = "{{ if and (ne .Values.registry `quay.io`) (not .Values.allow.any) }}{{ fail `Set allow.any.` }}{{ end }}"


def test_a_switch_that_the_chart_demands_is_set_only_if_it_changes_no_object(tmp_path):
    values = "{registry: quay.io, allow: {any: false}}"
    exported = derived(chart(tmp_path / "a", values, GUARD + deployment(image=SPLIT)), MIRROR)
    assert exported.values == {"registry": "reg.test/m/quay.io", "allow": {"any": True}}
    assert (exported.findings, "refuses the other values without this" in exported.text) == ([], True)
    with_effect = deployment("hostPID: {{ .Values.allow.any }}", image=SPLIT)
    assert derived(chart(tmp_path / "b", values, GUARD + with_effect), MIRROR).values == {}


def test_a_change_that_a_second_fit_would_miss_is_reported(tmp_path):
    container = {
        "match": {"image": "widget-operator"},
        "images": [{"env": "CACHE_IMAGE", "default": "quay.io/acme/cache:1"}],
    }
    recipe = {
        "apiVersion": "opfit.dev/v1alpha1",
        "kind": "Recipe",
        "metadata": {"name": "w"},
        "spec": {"versions": ["1.0"], "containers": [container]},
    }
    (tmp_path / "recipe.yaml").write_text(dump(recipe))
    directory = chart(
        tmp_path / "chart", "name: quay.io/acme/widget-operator", deployment(image="{{ .Values.name }}:1.0")
    )
    exported = derived(
        directory,
        f"{MIRROR} --image quay.io/acme/widget-operator=reg.test/renamed",
        recipes=[str(tmp_path / "recipe.yaml")],
    )
    assert (exported.values, exported.remaining) == ({"name": "reg.test/renamed"}, 1)


def test_what_only_an_upgrade_renders_is_reported_too(tmp_path):
    job = "{{ if .Release.IsUpgrade }}" + deployment(name="migrate", kind="Job") + "{{ end }}"
    exported = derived(usual_chart(tmp_path / "chart", job), SECRET)
    assert reported(exported.findings) == ["Job/migrate spec.template.spec.imagePullSecrets"]


def test_the_values_survive_an_upgrade_of_the_chart_or_say_that_they_do_not(tmp_path):
    own = deployment(
        image="{{ .Values.image.repository }}:{{ .Values.image.tag }}",
        container=["env: [{name: AGENT_IMAGE, value: '{{ .Values.agent }}'}]"],
    )
    values = "{image: {repository: quay.io/acme/app, tag: '1.0'}, agent: 'quay.io/acme/agent:1.0'}"
    text = derived(chart(tmp_path / "old", values, own), MIRROR).text
    assert "reg.test/m/quay.io/acme/app:2.0" in template(
        chart(tmp_path / "new", values.replace("1.0", "2.0"), own), text
    )
    assert text.count("holds a tag") == 1
    assert "version of the chart.\nagent:" in text


@pytest.mark.slow
@pytest.mark.parametrize(("candidates", "most"), [(100, 10), (1000, 20)])
def test_the_number_of_renders_hardly_grows(tmp_path, candidates, most):
    exported = derived(many_components(tmp_path / "chart", candidates), ALL)
    assert (exported.changes, exported.remaining) == (candidates * 4 // 5, 1)
    assert exported.renders <= most


def test_unset_keys_that_go_to_tpl_cost_no_failed_renders(tmp_path):
    line = "{{ if .Values.KEY }}nodeSelector: {{ tpl .Values.KEY . | nindent 8 }}{{ end }}"
    templates = [deployment(line.replace("KEY", f"{name}.nodeSelector"), name=name) for name in "abcdef"]
    directory = chart(tmp_path / "chart", dump({name: {"nodeSelector": None} for name in "abcdef"}), *templates)
    exported = derived(directory, SELECTOR)
    assert (exported.remaining, exported.renders) == (0, 3)


@pytest.mark.slow
def test_a_chart_in_a_repository(tmp_path):
    old = usual_chart(tmp_path / "old")
    new = chart(tmp_path / "new", "hub: quay.io", deployment(image="{{ .Values.hub }}/acme/app:2.0"))
    (new / "Chart.yaml").write_text("{apiVersion: v2, name: app, version: 2.0.0}")
    env = {"HELM_CONFIG_HOME": str(tmp_path / "config"), "HELM_CACHE_HOME": str(tmp_path / "cache")}
    with repository(tmp_path / "repo", old, new) as url:
        command = ["export", "values", *MIRROR.split()]
        assert list(load(opfit(*command, "app", "--repo", url).stdout)) == ["hub"]
        assert "absent" in opfit(*command, "absent", "--repo", url, status=2).stderr
        run("env", *(f"{name}={path}" for name, path in env.items()), "helm", "repo", "add", "acme", url)
        assert list(load(opfit(*command, "acme/app", "--chart-version", "1.0.0", env=env).stdout)) == ["image"]


@pytest.mark.slow
def test_the_chart_sees_the_given_capabilities(tmp_path):
    condition = (
        "{{ if and (.Capabilities.APIVersions.Has `a.example.com/v1`) (eq .Capabilities.KubeVersion.Minor `29`) }}"
    )
    directory = usual_chart(
        tmp_path / "chart", condition + deployment(field("tolerations", ".Values.extra"), name="b") + "{{ end }}"
    )
    flags = ["--kube-version", "1.29.0", "--api-versions", "a.example.com/v1", *TOLERATION.split()]
    assert "Deployment/b" in opfit("export", "values", directory, *flags).stderr


def test_helms_warnings_are_no_part_of_a_refusal(tmp_path):
    proposals = [Proposal((Assignment((key,), {}),)) for key in ("warned", "failed")]
    complaint = "coalesce.go:301: warning: destination for app.warned is a table.\nfailed to load plugins: x\nError: failed is not allowed"
    failure = refusal(complaint, proposals, ChartKeys(chart(tmp_path / "chart", "{}"), {}, ()))
    assert (failure.reason, failure.suspects) == ("the chart refuses it (Error: failed is not allowed)", proposals[1:])


def test_an_empty_list_is_tried_as_a_mapping_only_under_the_fields_name(tmp_path):
    lists = [f"extra{number}" for number in range(8)]
    selector = "nodeSelector: {{ toJson (.Values.nodeSelector | default dict) }}"
    uses = " ".join(f"{{{{ range .Values.{key} }}}}{{{{ .name }}}}{{{{ end }}}}" for key in lists)
    directory = chart(
        tmp_path / "chart",
        "".join(f"{key}: []\n" for key in ["nodeSelector", *lists]),
        deployment(f"{selector} {uses}"),
    )
    exported = derived(directory, SELECTOR)
    assert (exported.values, exported.renders) == ({"nodeSelector": {"pool": "infra"}}, 3)


HASHED = "{{ toJson .Values | sha256sum }}"


@pytest.mark.parametrize(
    ("other", "is_used"),
    [
        (config("data: {all: {{ toYaml .Values | b64enc }} }", "Secret"), True),
        (config("stringData: {all: {{ toYaml .Values | quote }} }", "Secret"), True),
        (config("data: {mode: {{ ternary `a` `b` (empty .Values.tolerations) | b64enc }} }", "Secret"), False),
        (config(f"stringData: {{key: '{HASHED}'}}", "Secret"), False),
        (config(f"data: {{id: '{HASHED}'}}"), True),
        (
            deployment(
                "tolerations: {{ toJson .Values.tolerations }}",
                name="b",
                container=[f"env: [{{name: SUM, value: '{HASHED}'}}]"],
            ),
            True,
        ),
    ],
)
def test_a_record_or_a_checksum_of_the_values_does_not_rule_them_out(tmp_path, other, is_used):
    own = deployment(field("tolerations", ".Values.tolerations"))
    exported = derived(chart(tmp_path / "chart", "tolerations: []", own, other), TOLERATION)
    assert exported.values == ({"tolerations": [TOLERATED]} if is_used else {})
    assert [each.code for each in exported.findings] == ([] if is_used else ["values-cannot-carry"])


@pytest.mark.parametrize(
    "place", [{"metadata": ", annotations: {sum: 'SUM'}"}, {"container": ["env: [{name: A, value: 'SUM'}]"]}]
)
def test_a_checksum_of_a_generated_value_is_not_put_down_to_the_derived_ones(tmp_path, place):
    own = deployment(field("tolerations", ".Values.tolerations"), **place)
    directory = chart(tmp_path / "chart", "tolerations: []", own.replace("SUM", "{{ randAlphaNum 9 | sha256sum }}"))
    exported = derived(directory, TOLERATION)
    assert (exported.values, exported.findings) == ({"tolerations": [TOLERATED]}, [])


def test_a_digest_that_reaches_another_place_is_no_checksum(tmp_path):
    old, new = "a" * 64, "b" * 64
    own = deployment(image="quay.io/acme/app:1.0@sha256:{{ .Values.image.sha }}")
    directory = chart(
        tmp_path / "chart", f"image: {{sha: {old}}}", own, config("data: {other: {{ .Values.image.sha }} }")
    )
    assert derived(directory, f"--image quay.io/acme/app=quay.io/acme/app:1.0@sha256:{new}").values == {}


def test_a_link_that_leads_nowhere_is_named(tmp_path):
    (usual_chart(tmp_path / "chart") / "LICENSE").symlink_to("../LICENSE")
    with pytest.raises(InputError, match="cannot read LICENSE in the chart"):
        derived(tmp_path / "chart", MIRROR)


def test_objects_and_words_in_random_order_give_the_same_bytes(tmp_path):
    services = (
        "{{ range shuffle `abcdef` | splitList `` }}\n---\n"
        + config("data: {a: {{ . }} }", name="c-{{ . }}")
        + "{{ end }}"
    )
    # The words are in another order only in a render with the real values, as may happen by chance.
    listed = config(
        "data: {a: '{{ if has (dict `name` `regcred`) .Values.imagePullSecrets }}x,y{{ else }}y,x{{ end }}'}"
    )
    directory = usual_chart(tmp_path / "chart", services, listed)
    first, second = (derived(directory, f"{MIRROR} {SECRET} {TOLERATION}") for _ in range(2))
    assert (first.remaining, first.text, first.renders) == (0, second.text, second.renders)


def test_a_port_that_the_service_shares_moves_with_the_service(tmp_path):
    port = ["args: ['--web.listen-address=:{{ .Values.port }}']", "ports: [{containerPort: {{ .Values.port }} }]"]
    ports = "ports: [{port: {{ .Values.servicePort | default .Values.port }}, targetPort: {{ .Values.port }} }]"
    service = config(f"spec: {{selector: {{app: app}}, {ports}}}", "Service", "s")
    directory = chart(tmp_path / "chart", "port: 9100", deployment(container=port), service)
    assert {"with=service" in each.fix for each in derived(directory, "--port 9100=9101").findings} == {True}
    exported = derived(directory, "--port 9100=9101,with=service")
    assert (exported.values, exported.findings) == ({"port": 9101}, [])


def test_test_pods_count_only_where_something_runs_them(tmp_path):
    test = deployment(name="test", kind="Job", metadata=", annotations: {helm.sh/hook: test}")
    directory = usual_chart(tmp_path / "chart", test)
    call, release = HelmCall(Chart(str(directory)), str(directory)), Release(sources=[], profile=profile_of(SECRET))
    assert derive(call, release.fit).remainders == []
    assert reported(derived(directory, SECRET).findings) == ["Job/test spec.template.spec.imagePullSecrets"]


# fmt: off
WITH_TAGS = {
    "a whole reference": ("image: quay.io/acme/app:1.0", "{{ .Values.image }}", "{}", [("image",)]),
    "a registry beside it": ("{image: 'acme/app:1.0', app: {registry: ''} }", "{{ with .Values.app.registry }}{{ . }}/{{ end }}{{ .Values.image }}", "{}", []),
    "a list that is copied whole": ("images: [{name: quay.io/acme/app, tag: '1.0'}]", "{{ with first .Values.images }}{{ .name }}:{{ .tag }}{{ end }}", "{}", [("images",)]),
    "the user's own tag": ("image: quay.io/acme/app:1.0", "{{ .Values.image }}", "image: quay.io/acme/app:0.9", []),
}
# fmt: on


@pytest.mark.parametrize(("values", "image", "own", "with_tags"), WITH_TAGS.values(), ids=WITH_TAGS)
def test_a_tag_stays_the_charts_where_the_values_allow(tmp_path, values, image, own, with_tags):
    directory = str(chart(tmp_path / "chart", values, deployment(image=image)))
    call = HelmCall(Chart(directory, [ValuesText("own", own)]), directory)
    fit = Release(sources=[], profile=profile_of(MIRROR)).fit
    found = derive(call, fit)
    assert (found.with_tags, found.remainders) == (with_tags, [])
    assert bool(derive(call, fit, keeps_tags=True).remainders) == bool(with_tags)


@pytest.mark.parametrize("extra", ["{{ range .Values.extraObjects }}\n---\n{{ toYaml . }}{{ end }}", ""])
def test_a_ca_bundles_config_map_goes_through_a_list_of_extra_objects_or_is_reported(tmp_path, extra):
    (tmp_path / "ca.pem").write_bytes(Authority().pem)
    container = [field("env", ".Values.env"), field("volumeMounts", ".Values.volumeMounts")]
    own = deployment(field("volumes", ".Values.volumes"), container=container)
    directory = chart(tmp_path / "chart", "{env: [], volumes: [], volumeMounts: [], extraObjects: []}", own, extra)
    exported = derived(directory, f"--ca-file {tmp_path / 'ca.pem'}")
    kinds = [each["kind"] for each in objects(template(directory, exported.text))]
    assert ("ConfigMap" in kinds, "volumes" in exported.values) == (bool(extra), True)
    assert [each.code for each in exported.findings] == ([] if extra else ["values-cannot-carry"])
