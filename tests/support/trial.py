"""The operators that trials run: the tests' own, and the example of the guide."""

import base64

from opfit.sandbox.certificates import Authority
from tests.support import images
from tests.support.cli import ROOT
from tests.support.objects import crd, data, service, thing, workload
from tests.support.registry import Registry
from tests.support.sandbox import require_sandbox, sandbox_environment

_TEXT, _TEXTS = {"type": "string"}, {"type": "object", "additionalProperties": {"type": "string"}}
_OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_SECRETS = {"type": "array", "items": {"type": "object", "properties": {"name": _TEXT}}}
_TOLERATIONS = {
    "type": "array",
    "items": {"type": "object", "properties": dict.fromkeys(("key", "operator", "value", "effect"), _TEXT)},
}
_WIDGET_FIELDS = {
    "engine": _TEXT,
    "runOn": _TEXTS,
    "credentials": _SECRETS,
    "putUpWith": _TOLERATIONS,
    "backup": {
        "type": "object",
        "properties": {"keep": {"type": "integer", "default": 7}, "tolerations": _TOLERATIONS},
    },
    "overrides": {
        "type": "array",
        "items": {"type": "object", "properties": {"name": _TEXT, "imagePullSecrets": _SECRETS}},
    },
    "config": {"type": "object", "additionalProperties": _TEXTS},
    "workers": {
        "type": "object",
        "properties": {"replicas": {"type": "integer"}, "tolerations": _TOLERATIONS, "nodeSelector": _TEXTS},
    },
    "diskImage": _TEXT,
    "legacyImage": _TEXT,
    "agentRepository": _TEXT,
    "targetNodeSelector": _TEXTS,
    "affinity": _OPEN,
    "waits": {"type": "boolean"},
}


def push_widget_operator(registry):
    program = {"operator.py": ROOT / "tests" / "trial" / "widget_operator.py"}
    layers = images.busybox(), images.python(), program
    return images.push_image(
        f"{registry.host}/acme/widget-operator:2.1", *layers, entrypoint=["python", "-I", "/operator.py"]
    )


def widget(spec="{}", name="demo"):
    return thing("test.example.com/v1", "Widget", name, {"spec": data(spec)}, "widgets")


def widget_operator(image, args=(), more_fields=()):
    """Its objects, and an application into whose pods it injects a container."""
    definition = crd({"properties": _WIDGET_FIELDS | dict(more_fields)}, "Widget")
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"] = _OPEN
    authority = Authority()
    certificate = b"".join(authority.issue("webhook", ["webhook.widgets.svc"])).decode()
    container = {
        "name": "manager",
        "image": image,
        "args": list(args),
        "ports": [{"name": "admin", "containerPort": 8090}],
        "readinessProbe": {"tcpSocket": {"port": 9443}},
        "volumeMounts": [{"name": "tls", "mountPath": "/tls"}],
    }
    pod = {"serviceAccountName": "operator", "volumes": [{"name": "tls", "secret": {"secretName": "tls"}}]}
    rules = [
        {"apiGroups": ["test.example.com"], "resources": ["widgets"], "verbs": ["list", "watch", "patch"]},
        {"apiGroups": ["apps"], "resources": ["deployments", "daemonsets"], "verbs": ["create", "get"]},
        {"apiGroups": ["batch"], "resources": ["jobs", "cronjobs"], "verbs": ["create"]},
        {"apiGroups": ["", "admissionregistration.k8s.io"], "resources": ["*"], "verbs": ["create"]},
    ]
    rbac = "rbac.authorization.k8s.io"
    binding = {
        "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "operator"},
        "subjects": [{"kind": "ServiceAccount", "name": "operator", "namespace": "widgets"}],
    }
    injected = {"objectSelector": {"matchLabels": {"app": "shop"}}, "failurePolicy": "Ignore"}
    return [
        definition,
        thing("v1", "ServiceAccount", "operator", namespace="widgets"),
        thing("v1", "Secret", "tls", {"stringData": {"tls.pem": certificate}}, "widgets"),
        thing(f"{rbac}/v1", "ClusterRole", "operator", {"rules": rules}, ""),
        thing(f"{rbac}/v1", "ClusterRoleBinding", "operator", binding, ""),
        workload(container, pod, "widget-operator", namespace="widgets"),
        service([{"port": 443, "targetPort": 9443}], name="webhook", app="widget-operator", namespace="widgets"),
        _webhook("Validating", "test.example.com", "widgets", authority),
        _webhook("Mutating", "", "pods", authority, **injected),
        workload({"image": image}, name="shop", kind="DaemonSet", namespace="widgets"),
    ]


def _webhook(sort, group, plural, authority, **more):
    target = {
        "service": {"name": "webhook", "namespace": "widgets"},
        "caBundle": base64.b64encode(authority.pem).decode(),
    }
    rule = {"apiGroups": [group], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [plural]}
    hook = {"name": f"{plural}.test.example.com", "clientConfig": target, "rules": [rule], "sideEffects": "None"}
    hooks = {"webhooks": [hook | {"admissionReviewVersions": ["v1"]} | more]}
    return thing("admissionregistration.k8s.io/v1", f"{sort}WebhookConfiguration", "widgets", hooks, "")


def with_trial_example(stack, directory):
    """Points the copy of the example in `directory` at a stand-in for its image. Gives the variables for a trial."""
    require_sandbox()
    registry = stack.enter_context(Registry(directory / "upstream"))
    stand_in = images.push_image(f"{registry.host}/library/python:3.13-slim", images.busybox(), images.python())
    example = directory / "examples" / "trial" / "operator.yaml"
    example.write_text(example.read_text().replace("docker.io/library/python:3.13-slim", stand_in))
    return sandbox_environment()
