"""Each way in which a chart exposes a setting: the values that come out, and that Helm then renders what `render` does."""

import pytest

from opfit.codec.loader import load
from opfit.export.values.strategies import STRATEGIES
from tests.export.values.support import (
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
    template,
)
from tests.support.cli import ROOT, objects

DIGEST = "sha256:" + "a" * 64
PINNED = {"images": {"digests": {"quay.io/acme/app:1.0": DIGEST}}}
SPLIT = "{{ .Values.image.registry }}/{{ .Values.image.repository }}:{{ .Values.image.tag }}"
SPLIT_VALUES = "image: {registry: quay.io, repository: acme/app, tag: '1.0'}"
OWN = {"key": "own", "operator": "Exists"}
CONFIG = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: config, namespace: ns}\ndata:\n  config.yaml: |\n"
PORT = ["args: ['--port={{ .Values.port }}']", "ports: [{containerPort: {{ .Values.port }} }]"]


def under_global(name, registry):
    image = f"{{{{ .Values.global.imageRegistry | default .Values.{name}.registry }}}}/acme/{name}:1.0"
    return deployment(name=name, image=image), f"{name}: {{registry: {registry}}}\n"


def with_config_parsed(body):
    return body | {"data": {key: load(text) for key, text in body.get("data", {}).items()}}


def case(values, templates, flags, expected, spec=None):
    return values, [templates] if isinstance(templates, str) else templates, flags, expected, spec


# fmt: off
SHAPES = {
    "a registry apart": case(SPLIT_VALUES, deployment(image=SPLIT), MIRROR, {"image": {"registry": "reg.test/m/quay.io"}}),
    "a repository on Docker Hub": case("repository: nginx", deployment(image="{{ .Values.repository }}:1.0"), MIRROR, {"repository": "reg.test/m/docker.io/library/nginx"}),
    "a key in lower case": case("agentimagePrefix: acme", deployment(image="{{ .Values.agentimagePrefix }}/app:1.0"), MIRROR, {"agentimagePrefix": "reg.test/m/docker.io/acme"}),
    "a whole reference": case("image: quay.io/acme/app:1.0", deployment(image="{{ .Values.image }}"), MIRROR, {"image": "reg.test/m/quay.io/acme/app:1.0"}),
    "a registry that is unset": case("image: {registry: null}", deployment(image="{{ .Values.image.registry | default `quay.io` }}/acme/app:1.0"), MIRROR, {"image": {"registry": "reg.test/m/quay.io"}}),
    "a registry that only a helper knows": case("image: {repository: acme/app}", deployment(image="{{ with .Values.image }}{{ .registry | default `quay.io` }}/{{ .repository }}{{ end }}:1.0"), MIRROR, {"image": {"registry": "reg.test/m/quay.io"}}),
    "one global registry": case("global: {imageRegistry: ''}\n" + under_global("a", "quay.io")[1] + under_global("b", "quay.io")[1], [under_global(name, "")[0] for name in "ab"], MIRROR, {"global": {"imageRegistry": "reg.test/m/quay.io"}}),
    "a global registry over two real ones": case("global: {imageRegistry: ''}\n" + under_global("a", "quay.io")[1] + under_global("b", "ghcr.io")[1], [under_global(name, "")[0] for name in "ab"], MIRROR, {"a": {"registry": "reg.test/m/quay.io"}, "b": {"registry": "reg.test/m/ghcr.io"}}),
    "several images in one command": case("{registry: '', a: acme/a, b: acme/b}", deployment(image="{{ .Values.registry | default `quay.io` }}/{{ .Values.a }}:1.0", container=["command: [run, --a-image, '{{ .Values.registry | default `quay.io` }}/{{ .Values.a }}:1.0', --b-image, '{{ .Values.registry | default `quay.io` }}/{{ .Values.b }}:1.0']"]), MIRROR, {"registry": "reg.test/m/quay.io"}),
    "a flattened name": case(SPLIT_VALUES, deployment(image=SPLIT), "", {"image": {"registry": "reg.test", "repository": "m/quay.io-acme-app"}}, {"images": {"mirrors": [{"to": "reg.test/m", "flatten": True}]}}),
    "an override with a tag": case(SPLIT_VALUES, deployment(image=SPLIT), "--image quay.io/acme/app=reg.test/own/app:2.0", {"image": {"registry": "reg.test", "repository": "own/app", "tag": "2.0"}}),
    "a digest after an unset tag": case("image: {repository: quay.io/acme/app, tag: ''}", deployment(image="{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"), MIRROR, {"image": {"repository": "reg.test/m/quay.io/acme/app", "tag": f"1.0@{DIGEST}"}}, PINNED),
    "a digest of its own": case("image: {digest: ''}", deployment(image="quay.io/acme/app:1.0{{ with .Values.image.digest }}@{{ . }}{{ end }}"), "", {"image": {"digest": DIGEST}}, PINNED),
    "an image inside a list": case("init: [{name: a, image: 'quay.io/acme/init:1'}]", deployment(field("initContainers", ".Values.init"), image="reg.test/m/app:1"), MIRROR, {"init": [{"name": "a", "image": "reg.test/m/quay.io/acme/init:1"}]}),
    "an image inside a text": case('config: "a: 1\\nimage: quay.io/acme/agent:1\\n"', CONFIG + "{{ .Values.config | indent 4 }}", MIRROR, {"config": "a: 1\nimage: reg.test/m/quay.io/acme/agent:1\n"}),
    "equal lines from two keys": case("{a: 'quay.io/acme/agent:1', b: 'quay.io/acme/agent:1'}", CONFIG + "    - image: {{ .Values.a }}\n    - image: {{ .Values.b }}\n", MIRROR, dict.fromkeys("ab", "reg.test/m/quay.io/acme/agent:1")),
    "defaults that a template merges in": case("_defaults: {hub: quay.io/acme}", ["{{ $_ := set $ `Values` (merge .Values .Values._defaults) }}" + deployment(image="{{ .Values.hub }}/app:1.0")], MIRROR, {"hub": "reg.test/m/quay.io/acme"}),
    "pull secrets as in Kubernetes": case("imagePullSecrets: []", deployment(field("imagePullSecrets", ".Values.imagePullSecrets")), SECRET, {"imagePullSecrets": [{"name": "regcred"}]}),
    "pull secrets as names": case("pullSecrets: []", deployment("{{- with .Values.pullSecrets }}", "imagePullSecrets:", "{{- range . }}", "- name: {{ . }}", "{{- end }}{{ end }}"), SECRET, {"pullSecrets": ["regcred"]}),
    "pull secrets as names, or else a failure": case("pullSecrets: []", deployment("{{- with .Values.pullSecrets }}", "imagePullSecrets:", "{{- range . }}", "- name: {{ lower . }}", "{{- end }}{{ end }}"), SECRET, {"pullSecrets": ["regcred"]}),
    "one pull secret under another name": case("credentials: ''", deployment("{{- if .Values.credentials }}", "imagePullSecrets:", "- name: {{ .Values.credentials }}", "{{- end }}"), SECRET, {"credentials": "regcred"}),
    "a list with default entries": case("tolerations: [{key: own, operator: Exists}]", deployment(field("tolerations", ".Values.tolerations")), TOLERATION, {"tolerations": [OWN, TOLERATED]}),
    "default entries in the template": case("tolerations: []", deployment("tolerations: {{ .Values.tolerations | default (list (dict `key` `own` `operator` `Exists`)) | toJson }}"), TOLERATION, {"tolerations": [OWN, TOLERATED]}),
    "entries that the template keeps": case("tolerations: []", deployment("tolerations: {{ concat (list (dict `key` `own` `operator` `Exists`)) .Values.tolerations | toJson }}"), TOLERATION, {"tolerations": [TOLERATED]}),
    "a list as a text": case("tolerations: ''", deployment("{{- with .Values.tolerations }}", "tolerations: {{ tpl . $ | nindent 8 }}", "{{- end }}"), TOLERATION, {"tolerations": "- key: dedicated\n  operator: Equal\n  value: infra\n  effect: NoSchedule\n"}),
    "a key that only a template names": case("{}", deployment(field("nodeSelector", ".Values.nodeSelector")), SELECTOR, {"nodeSelector": {"pool": "infra"}}),
    "a key that only a helper names": case("web: {resources: {}}", deployment("{{ with .Values.web }}" + field("nodeSelector", ".nodeSelector") + "{{ end }}").replace(".Values.web }}{{ with", ".Values.web }}\n\n      {{ with"), SELECTOR, {"web": {"nodeSelector": {"pool": "infra"}}}),
    "a key behind a template's variable": case("custom: {ns: null}", "{{ $own := .Values.custom.ns }}\n" + deployment("nodeSelector: {{ toJson $own }}"), SELECTOR, {"custom": {"ns": {"pool": "infra"}}}),
    "a mapping with defaults": case("nodeSelector: {os: linux}", deployment(field("nodeSelector", ".Values.nodeSelector")), SELECTOR, {"nodeSelector": {"pool": "infra"}}),
    "a mapping that is replaced": case("nodeSelector: {os: linux}", deployment(field("nodeSelector", ".Values.nodeSelector")), "", {"nodeSelector": {"os": None, "pool": "infra"}}, {"components": [{"names": ["app"], "replace": ["nodeSelector"], "nodeSelector": {"pool": "infra"}}]}),
    "global, and a local key that hides it": case("{global: {tolerations: []}, a: {tolerations: []}, b: {tolerations: []}, c: {tolerations: [{key: own, operator: Exists}]}}", [deployment(field("tolerations", f".Values.{name}.tolerations | default .Values.global.tolerations"), name=name) for name in "abc"], TOLERATION, {"global": {"tolerations": [TOLERATED]}, "c": {"tolerations": [OWN, TOLERATED]}}),
    "global would confine a DaemonSet": case("{global: {nodeSelector: {}}, app: {nodeSelector: {}}}", [deployment(field("nodeSelector", ".Values.app.nodeSelector | default .Values.global.nodeSelector")), deployment(field("nodeSelector", ".Values.global.nodeSelector"), name="agent", kind="DaemonSet")], SELECTOR, {"app": {"nodeSelector": {"pool": "infra"}}}),
    "a delete hook": case("cleanup: {tolerations: []}", deployment(field("tolerations", ".Values.cleanup.tolerations"), kind="Job", metadata=", annotations: {helm.sh/hook: pre-delete}"), TOLERATION, {"cleanup": {"tolerations": [TOLERATED]}}),
    "env as a list": case("extraEnv: []", deployment(container=["env: {{ concat (list (dict `name` `OWN` `value` `x`)) .Values.extraEnv | toJson }}"]), "--env A=b", {"extraEnv": [{"name": "A", "value": "b"}]}),
    "env as a mapping": case("env: {}", deployment(container=["env:", "{{- range $name, $value := .Values.env }}", "- {name: {{ $name }}, value: {{ quote $value }} }", "{{- end }}"]), "--env A=b", {"env": {"A": "b"}}),
    "env with names in upper case": case("env: {}", deployment(container=["env:", "{{- range $name, $value := .Values.env }}", "- {name: {{ upper $name }}, value: {{ quote $value }} }", "{{- end }}"]), "--env A=b", {"env": {"A": "b"}}),
    "env under a key for its kind": case("env: {plain: null, secret: null}", deployment(container=["env:", *(f"- {{name: OWN{at}, value: x}}" for at in range(8)), "{{- range $name, $value := .Values.env.plain }}", "- {name: {{ $name }}, value: {{ quote $value }} }", "{{- end }}"]), "--env A=b", {"env": {"plain": {"A": "b"}}}),
    "another key that would switch on an object": case("{app: {labels: {}}, extra: {labels: {}}}", ["apiVersion: v1\nkind: Service\nmetadata: {name: a, namespace: ns, labels: {{ toJson .Values.app.labels }} }\n", "{{ if .Values.extra.labels }}apiVersion: v1\nkind: Service\nmetadata: {name: b, labels: {{ toJson .Values.app.labels }} }\n{{ end }}"], "--label team=a", {"app": {"labels": {"team": "a"}}}),
    "resources": case("resources: {limits: {cpu: 1, memory: 1Gi}}", deployment(container=[field("resources", ".Values.resources")]), "--resources limits.memory=2Gi", {"resources": {"limits": {"memory": "2Gi"}}}),
    "scalars": case("{replicaCount: 1, priorityClassName: '', image: {pullPolicy: IfNotPresent}}", deployment(field("priorityClassName", ".Values.priorityClassName"), spec="replicas: {{ .Values.replicaCount }}", container=["imagePullPolicy: {{ .Values.image.pullPolicy }}"]), "", {"replicaCount": 3, "priorityClassName": "high", "image": {"pullPolicy": "Always"}}, {"priorityClassName": "high", "imagePullPolicy": "Always", "components": [{"names": ["app"], "replicas": 3}]}),
    "a port": case("{port: 8080, other: 8080}", deployment(container=PORT), "--port 8080=9090", {"port": 9090}),
    "a port inside an address": case("{listen: '0.0.0.0:8080', port: 8080}", deployment(container=["args: ['--listen-address={{ .Values.listen }}']", PORT[1]]), "--port 8080=9090", {"listen": "0.0.0.0:9090", "port": 9090}),
    "a switch among others": case("{a: {hostNetwork: false}, b: {hostNetwork: {enabled: false}}, c: {hostNetwork: false}}", [deployment(f"{{{{- if .Values.{key} }}}}", "hostNetwork: true", "dnsPolicy: ClusterFirstWithHostNet", "{{- end }}", name=key[0]) for key in ("a.hostNetwork", "b.hostNetwork.enabled", "c.hostNetwork")], "--host-network b", {"b": {"hostNetwork": {"enabled": True}}}),
    "a port inside a ConfigMap's YAML": case("config: {port: 8080}", [CONFIG + "{{ toYaml .Values.config | indent 4 }}", deployment("volumes: [{name: c, configMap: {name: config}}]", container=["volumeMounts: [{name: c, mountPath: /c}]", "ports: [{containerPort: {{ .Values.config.port }} }]"])], "--port 8080=9090", {"config": {"port": 9090}}),
    "a pod template inside a ConfigMap": case("worker: {tolerations: []}", CONFIG + "    apiVersion: v1\n    kind: Pod\n    metadata: {name: worker}\n    spec:\n      tolerations: {{ toJson .Values.worker.tolerations }}\n      containers:\n      - {name: a, image: 'quay.io/acme/a:1'}\n", TOLERATION, {"worker": {"tolerations": [TOLERATED]}}),
    "a repository that starts with a slash": case("image: {base: quay.io, repository: /acme/app}", deployment(image="{{ if hasPrefix `/` .Values.image.repository }}{{ .Values.image.base }}{{ end }}{{ .Values.image.repository }}:1.0"), MIRROR, {"image": {"base": "reg.test/m/quay.io"}}),
    "unset keys that want a text": case("{nodeSelector: null, tolerations: null}", deployment(*(f"{{{{ if .Values.{key} }}}}{key}: {{{{ tpl .Values.{key} . | nindent 8 }}}}{{{{ end }}}}" for key in ("nodeSelector", "tolerations"))), f"{SELECTOR} {TOLERATION}", {"nodeSelector": "pool: infra\n", "tolerations": "- key: dedicated\n  operator: Equal\n  value: infra\n  effect: NoSchedule\n"}),
    "an unset key that turns out to want a text": case("nodeSelector: null", deployment("{{ with .Values.nodeSelector }}nodeSelector: {{ nindent 8 . }}{{ end }}").replace("}}nodeSelector", "}}\n      nodeSelector"), SELECTOR, {"nodeSelector": "pool: infra\n"}),
    "one pull secret under a name in the plural": case("imagePullSecrets: null", deployment("{{- with .Values.imagePullSecrets }}", "imagePullSecrets:", "- name: {{ . }}", "{{- end }}"), SECRET, {"imagePullSecrets": "regcred"}),
    "labels": case("commonLabels: {}", "apiVersion: v1\nkind: Service\nmetadata: {name: a, namespace: ns, labels: {{ toJson .Values.commonLabels }} }\n", "--label team=a", {"commonLabels": {"team": "a"}}),
}
# fmt: on


# The shape that needs each strategy.
BY_STRATEGY = {
    "present values": "a registry apart",
    "global keys": "one global registry",
    "component keys": "a delete hook",
    "switches": "a switch among others",
    "digests": "a digest of its own",
    "tags": "a digest after an unset tag",
    "unlisted keys": "a key that only a helper names",
    "other spellings": "pull secrets as names, or else a failure",
    "nested keys": "env under a key for its kind",
}


@pytest.mark.parametrize("name", SHAPES)
def test_a_shape(tmp_path, name):
    values, templates, flags, expected, spec = SHAPES[name]
    directory = chart(tmp_path / "chart", values, *templates)
    exported = derived(directory, flags, spec)
    assert (load(exported.text), exported.findings) == (expected, [])
    assert {strategy for strategy, shape in BY_STRATEGY.items() if shape == name} <= exported.yields.keys()
    actual, wanted = objects(template(directory, exported.text)), fitted(template(directory), flags, spec)
    assert differing(map(with_config_parsed, actual), map(with_config_parsed, wanted)) == []


def test_a_mapping_that_is_copied_into_a_custom_resource(tmp_path):
    pod_fields = {
        "size": {"type": "integer"},
        "image": {"type": "string"},
        "nodeSelector": {"type": "object", "additionalProperties": {"type": "string"}},
    }
    schema = {
        "openAPIV3Schema": {"type": "object", "properties": {"spec": {"type": "object", "properties": pod_fields}}}
    }
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.com"},
        "spec": {"group": "example.com", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"}, "versions": [{"name": "v1", "schema": schema}]},
    }  # fmt: skip
    widget = "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: w}\nspec: {{ toJson .Values.operand }}\n"
    directory = chart(tmp_path / "chart", "operand: {size: 3}", widget, files={"crds/crd.yaml": crd})
    assert derived(directory, SELECTOR).values == {"operand": {"nodeSelector": {"pool": "infra"}}}


def test_each_strategy_has_a_shape_and_a_row_in_the_docs():
    docs = (ROOT / "docs" / "helm.md").read_text()
    for each in STRATEGIES:
        assert (BY_STRATEGY[each.name] in SHAPES, f"| {each.name} |" in docs) == (True, True)
