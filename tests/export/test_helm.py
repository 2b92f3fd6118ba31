from random import Random

import pytest

from opfit.codec.emitter import dump
from opfit.codec.loader import load
from opfit.export.helm.chart import chart_files
from opfit.fitting import fit
from opfit.fitting.operands import TextTemplate
from opfit.sandbox.certificates import Authority
from opfit.sources.load import load_sources
from tests.export.in_process import opfit, rendered
from tests.export.support import assert_same, export_chart, helm_template, kustomize_build
from tests.support import corpus, generate, tools
from tests.support.cli import EXAMPLE, objects, run
from tests.support.objects import (
    TOLERATE,
    TOLERATION,
    as_yaml,
    codes,
    config_map,
    crd,
    custom,
    data,
    find,
    pod_of,
    profile,
    resources,
    service,
    thing,
    workload,
    write,
)


def seeded_setting(random, values):
    """Values for the chart, and the profile that says the same."""
    name = random.choice(list(values["components"]))
    own = {key: value for key, value in generate.placement(random).items() if key in values["components"][name]}
    own |= dict(
        generate.some(
            random,
            [
                (k, v)
                for k, v in (("replicas", 0), ("resources", {"limits": {"cpu": "2"}}))
                if k in values["components"][name]
            ],
        )
    )
    ports = {
        port: 31000 + at
        for at, port in enumerate(generate.some(random, list(values["components"][name].get("ports", ())), 1))
    }
    chart = {"components": {name: own | ({"ports": ports} if ports else {})}}
    spec = {
        "components": [
            {"names": [name], **own, "ports": [{"from": int(old), "to": new} for old, new in ports.items()]}
        ],
        "images": {},
    }
    if random.random() < 0.5:
        chart["imagePullSecrets"] = spec["imagePullSecrets"] = [{"name": "s2"}, {"name": "new"}]
    if random.random() < 0.5:
        chart["global"], spec["images"]["mirrors"] = {"imageRegistry": "m.test:5000"}, [{"to": "m.test:5000"}]
    key, image = random.choice(list(values["images"].items()))
    if (
        random.random() < 0.5
        and sum(each["repository"] == image["repository"] for each in values["images"].values()) == 1
    ):
        chart["images"] = {key: {"repository": "o.test/x", "tag": 20241225}}
        spec["images"]["overrides"] = [{"from": image["repository"], "to": "o.test/x:20241225"}]
    return chart, spec


def assert_value_equals_setting(directory, loaded, random, helm):
    chart, spec = seeded_setting(random, load((directory / "chart" / "values.yaml").read_text()))
    (directory / "values.yaml").write_text(dump(chart))
    fitted = fit(loaded, profile(spec))
    # No pull secret reaches a pod inside a text, as the chart's README says.
    in_text = {each.resource for each in fitted.components if isinstance(each, TextTemplate)}
    images_only = fit(loaded, profile({"images": spec["images"]})).resources
    expected = [
        (other if each in in_text else each).body for each, other in zip(fitted.resources, images_only, strict=True)
    ]
    assert_same(helm_template(directory / "chart", "--values", directory / "values.yaml", helm=helm), expected)


@pytest.mark.slow
def test_setting_a_value_equals_setting_it_in_the_profile(tmp_path):
    for seed in range(30 * generate.SCALE):
        random = Random(seed)
        loaded = resources(generate.operator(random)) if seed % 4 else load_sources([EXAMPLE])
        export_chart(tmp_path / "chart", loaded, profile())
        assert_value_equals_setting(tmp_path, loaded, random, 3 + seed % 2)


@corpus.needs_corpus
@pytest.mark.parametrize(
    "name", ["thundernetes", "cert-manager", "koperator", "metallb", "camel-k", "katib", "zalando-postgres"]
)
def test_the_same_on_real_operators(name, tmp_path):
    loaded = [each for each in load_sources([corpus.source(name)]) if each.kind != "CustomResourceDefinition"]
    export_chart(tmp_path / "chart", loaded, profile())
    for seed in range(3 * generate.SCALE):
        assert_value_equals_setting(tmp_path, loaded, Random(seed), 3 + seed % 2)


@pytest.mark.parametrize(
    "text",
    [
        "image: {registry: quay.io, repository: a/b, tag: 1.10}",
        "image: {repository: quay.io/a/b, tag: v1, digest: 'sha256:" + "ab" * 32 + "'}",
        "{repository: quay.io/a, image: b, version: '2'}",
    ],
)
def test_an_image_in_several_fields(text, tmp_path):
    loaded = resources([config_map({"c.yaml": text}), custom(text.replace("1.10", "7"))])
    export_chart(tmp_path, loaded, profile())
    assert_same(helm_template(tmp_path), [each.body for each in loaded])
    expected = fit(loaded, profile(None, "--mirror", "m.test/x")).resources
    assert_same(helm_template(tmp_path, "--set", "global.imageRegistry=m.test/x"), [each.body for each in expected])


def test_the_readme_names_the_pods_in_a_text(tmp_path):
    export_chart(tmp_path, resources([config_map({"errand": as_yaml(workload(kind="Job"))}, "jobs")]), profile())
    assert "only the images of jobs-errand" in (tmp_path / "README.md").read_text()


def test_upstreams_text_stays_text(tmp_path, helm):
    texts = [
        "{{ .Values.x }}",
        "a {{{ b }}} {{- c -}}\n`{{`\n",
        "<no value>",
        '{"image":"quay.io/a/b:1"}',
        "{{x}}\nimage: quay.io/a/b:1\n<no value>\n",
    ]
    bodies = [
        config_map({f"k{at}": text for at, text in enumerate(texts)}),
        crd({"description": texts[1]}),
        workload(pod={"tolerations": [{"key": "`{{"}]}),
    ]
    expected = export_chart(tmp_path, resources(bodies), profile({"tolerations": [TOLERATION]}))
    assert_same(helm_template(tmp_path, helm=helm), expected)


def test_the_release_namespace_reaches_every_reference(tmp_path):
    def operator(namespace):
        hook = f"webhooks: [{{name: a.b.c, clientConfig: {{service: {{name: svc, namespace: {namespace}}}}}, namespaceSelector: {{matchExpressions: [{{key: kubernetes.io/metadata.name, operator: NotIn, values: [{namespace}]}}]}}}}]"
        return [
            thing("v1", "Namespace", namespace, namespace=""),
            workload(
                f"{{args: [--leader-namespace={namespace}, --name=app, 'http://svc.{namespace}.svc:80']}}",
                namespace=namespace,
            ),
            service("[{port: 80}]", namespace=namespace),
            thing(
                "rbac.authorization.k8s.io/v1",
                "RoleBinding",
                "app",
                f"subjects: [{{kind: ServiceAccount, name: app, namespace: {namespace}}}]",
                "kube-system",
            ),
            thing(
                "admissionregistration.k8s.io/v1",
                "MutatingWebhookConfiguration",
                "app",
                hook,
                "",
                annotations={"cert-manager.io/inject-ca-from": f"{namespace}/app"},
            ),
            thing(
                "cert-manager.io/v1",
                "Certificate",
                "app",
                f"spec: {{dnsNames: [svc.{namespace}, svc.{namespace}.svc.cluster.local]}}",
                namespace,
            ),
        ]

    export_chart(tmp_path, resources(operator("app")), profile())
    assert_same(helm_template(tmp_path, "--namespace", "other"), operator("other"))
    assert_same(helm_template(tmp_path, "--set", "namespaceOverride=default"), operator("default"))


def test_bad_values_are_refused(tmp_path):
    opfit("export", "helm", EXAMPLE, "--out", tmp_path / "c")
    for value, complaint in (("ports.5000=70000", "schema"), ("ports.5000=8081", "twice"), ("toleration=x", "schema")):
        done = run("helm", "template", tmp_path / "c", "--set", f"components.widget-operator.{value}", check=False)
        assert (done.returncode, complaint in done.stderr) == (1, True)


def test_a_chart_too_large_for_helms_record_offers_its_crds_apart(tmp_path):
    source = write(tmp_path / "a.yaml", workload(), crd({"description": Random(1).randbytes(500_000).hex()}))
    assert "--crds-apart" in opfit("export", "helm", source, "--out", tmp_path / "c").stderr
    assert "warning" not in opfit("export", "helm", source, "--out", tmp_path / "c", "--crds-apart").stderr
    assert [each["kind"] for each in (*helm_template(tmp_path / "c"), *rendered(tmp_path / "c" / "crds-apart"))] == [
        "Deployment",
        "CustomResourceDefinition",
    ]


@corpus.needs_corpus
def test_thundernetes_port_as_a_value(tmp_path):
    source, key = corpus.source("thundernetes"), "components.thundernetes-controller-manager.ports.5000"
    opfit("export", "helm", source, "--out", tmp_path / "c")
    assert_same(helm_template(tmp_path / "c", "--set", f"{key}=5005"), rendered(source, "--port", "5000=5005"))
    assert "schema" in run("helm", "template", tmp_path / "c", "--set", f"{key}=70000", check=False).stderr


@corpus.needs_corpus
def test_awx_images_and_pull_secrets_as_values(tmp_path):
    source = corpus.source("awx-operator")
    opfit("export", "helm", source, "--out", tmp_path / "c")
    values = "images.awxOperator.repository=o.test/op,images.awxOperator.tag=20241225,images.kubeRbacProxy.repository=o.test/p,imagePullSecrets[0].name=s"
    chart = helm_template(tmp_path / "c", "--set", values)
    assert [each["image"] for each in pod_of(find(chart, "Deployment"))["containers"]] == [
        "o.test/p:v0.15.0",
        "o.test/op:20241225",
    ]
    flags = (
        "--image",
        "quay.io/ansible/awx-operator=o.test/op:20241225",
        "--image",
        "gcr.io/kubebuilder/kube-rbac-proxy=o.test/p",
        "--pull-secret",
        "s",
    )
    opfit("export", "kustomize", source, *flags, "--out", tmp_path / "k")
    assert_same(kustomize_build(tmp_path / "k"), chart)


def test_a_placeholder_keeps_its_quotes_or_its_lack_of_them(tmp_path):
    text = as_yaml(workload({"env": [{"name": "WORKERS", "value": "${COUNT}"}]})) + "  minReadySeconds: ${SECONDS}\n"
    opfit("export", "helm", "-", "--out", tmp_path / "chart", input=text)
    printed = run("helm", "template", tmp_path / "chart").stdout
    assert 'value: "${COUNT}"\n' in printed and "minReadySeconds: ${SECONDS}\n" in printed
    flow = 'apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n  containers:\n  - {name: a, env: [{name: A, value: "${X}"}]}\n'
    assert '"${X}"' in opfit("render", "-", "--env", "B=c", input=flow).stdout


def test_a_list_where_a_recipe_expects_a_mapping_is_kept_and_reported(tmp_path):
    body = thing("kafka.banzaicloud.io/v1beta1", "KafkaCluster", "k", "{spec: {cruiseControlConfig: [1]}}")
    done = opfit("export", "helm", "-", *TOLERATE, "--out", tmp_path / "chart", input=as_yaml(body))
    assert "spec.cruiseControlConfig" in done.stderr and "[setting-unreachable]" in done.stderr
    assert helm_template(tmp_path / "chart")[0]["spec"]["cruiseControlConfig"] == [1]


def test_a_port_that_render_refuses_is_not_offered(tmp_path):
    container = {"command": ["sh", "-c", "exec /manager"], "ports": [{"name": "metrics", "containerPort": 8080}]}
    loaded = resources([workload(container | {"image": "example.com/camel-k:2.0.0"}, name="camel-k-operator")])
    assert "port-untold" in codes(fit(loaded, profile(None, "--port", "8080=9090")))
    export_chart(tmp_path, loaded, profile())
    assert "8080" not in (tmp_path / "values.yaml").read_text()


def test_a_chart_that_is_exported_again_gets_a_new_version_if_it_changed(tmp_path):
    def export(*flags):
        done = opfit("export", "helm", EXAMPLE, "--out", tmp_path / "chart", *flags)
        return data((tmp_path / "chart" / "Chart.yaml").read_text())[
            "version"
        ], "chart-version-unchanged" in done.stderr

    assert [export(), export(), export(*TOLERATE), export(*TOLERATE)] == [("0.1.0", False)] * 2 + [("0.1.1", False)] * 2
    assert export("--version", "0.1.1") == ("0.1.1", True)
    assert export("--version", "2.0.0", *TOLERATE) == ("2.0.0", False)


def test_helm_4_parts_an_alias_from_its_anchor_and_the_message_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", tools.search_path(helm=4))
    monkeypatch.setenv("HELM_PLUGINS", str(tmp_path / "plugins"))
    (tmp_path / "chart" / "templates").mkdir(parents=True)
    (tmp_path / "chart" / "Chart.yaml").write_text("{apiVersion: v2, name: gear, version: 0.1.0}")
    items = [
        f"- apiVersion: v1\n  kind: ConfigMap\n  metadata: {{name: {name}}}\n  data: {data}\n"
        for name, data in (("a", "&d {k: v}"), ("b", "*d"))
    ]
    (tmp_path / "chart" / "templates" / "a.yaml").write_text("apiVersion: v1\nkind: List\nitems:\n" + "".join(items))
    renderer = opfit("plugin", "helm").stdout.strip()
    done = run("helm", "template", tmp_path / "chart", "--post-renderer", renderer, check=False)
    assert done.returncode and "Helm 4 splits a List" in done.stderr and "opfit export values" in done.stderr

    monkeypatch.setenv("PATH", tools.search_path(helm=3))
    opfit("plugin", "helm")
    assert "failed to load" not in run("helm", "plugin", "list").stderr


def test_a_namespace_that_stays_behind_in_a_name_is_reported():
    hook = thing("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "injector.gear-system", {}, "")
    given = resources([workload(namespace="gear-system"), hook])
    findings = chart_files(fit(given, profile({}), complete=True), "chart", "1.0.0", crds_apart=False)[1]
    assert [(each.code, each.path) for each in findings] == [("namespace-mention-remains", "metadata.name")]


def test_a_proxy_a_ca_file_and_pod_security_follow_the_release_namespace(tmp_path):
    (tmp_path / "ca.pem").write_bytes(Authority().pem)
    flags = ["--proxy", "http://proxy.test:3128", "--ca-file", tmp_path / "ca.pem", "--pod-security", "openshift"]
    source = write(tmp_path / "in.yaml", workload(namespace="gear"), service("[{port: 80}]", namespace="gear"))
    done = opfit("export", "helm", source, *flags, "--out", tmp_path / "chart")
    expected = objects(opfit("render", source, *flags, "--move-namespace", "gear=infra").stdout)
    assert_same(helm_template(tmp_path / "chart", "-n", "infra"), expected)
    assert ("ConfigMap" in {each["kind"] for each in expected}, "gear" in str(expected)) == (True, False)
    assert "namespace-mention-remains" not in done.stderr
