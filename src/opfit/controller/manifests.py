"""The objects that install the controller."""

import hashlib
from collections.abc import Collection, Iterable
from typing import Any

from opfit.codec.emitter import dump
from opfit.controller.crd import profile_crd
from opfit.controller.names import METRICS_PORT, NAME, PROFILE, WEBHOOK_KINDS, WEBHOOK_PORT
from opfit.controller.permissions import access_objects
from opfit.objects.builders import new_object
from opfit.objects.resource import Body
from opfit.recipes.library import Recipes

_LABELS = {"app.kubernetes.io/name": NAME}
_PORTS = {"webhook": WEBHOOK_PORT, "metrics": METRICS_PORT}
_RECIPES_MOUNT = "/etc/opfit"


def controller_objects(
    namespace: str, image: str, recipes: Recipes, watched: Collection[str], custom: Iterable[tuple[str, str]]
) -> list[Body]:
    """The install. `watched` names further recipes, and `custom` the group and plural of further kinds."""
    chosen = [
        file.recipe
        for file in recipes.files
        if not file.shipped or file.name in watched or file.recipe.spec.watched_by_default
    ]
    kinds = [(kind.match, recipe) for recipe in chosen for kind in recipe.spec.resources]
    ruled = [
        match
        for match, recipe in kinds
        if any((rule.group, rule.kind) == (match.group, match.kind) for rule in recipe.spec.port_rules)
    ]
    own = "---\n".join(dump(file.document.value) for file in recipes.own)
    selector = {"matchLabels": _LABELS}
    ports = [{"name": name, "port": port, "targetPort": name} for name, port in _PORTS.items()]
    return [
        new_object(
            "v1", "Namespace", namespace, metadata={"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
        ),
        profile_crd(),
        *access_objects(namespace, {*((match.group, match.resource) for match, _ in kinds), *custom}),
        *([new_object("v1", "ConfigMap", f"{NAME}-recipes", namespace, data={"recipes.yaml": own})] if own else []),
        new_object(
            "v1", "Service", NAME, namespace, metadata={"labels": _LABELS}, spec={"selector": _LABELS, "ports": ports}
        ),
        new_object(
            "apps/v1",
            "Deployment",
            NAME,
            namespace,
            spec={"replicas": 2, "selector": selector, "template": _pod(namespace, image, own)},
        ),
        new_object(
            "policy/v1", "PodDisruptionBudget", NAME, namespace, spec={"maxUnavailable": 1, "selector": selector}
        ),
        *_webhooks(namespace, [(PROFILE.group, PROFILE.plural), *((match.group, match.resource) for match in ruled)]),
    ]


def _pod(namespace: str, image: str, recipes: str) -> Body:
    args = ["controller", "run", f"--namespace={namespace}", *(f"--{name}-port={n}" for name, n in _PORTS.items())]
    volumes: list[Body] = [{"name": "tmp", "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}}]
    mounts: list[Body] = [{"name": "tmp", "mountPath": "/tmp"}]
    metadata: Body = {"labels": _LABELS}
    if recipes:
        args.append(f"--recipe={_RECIPES_MOUNT}/recipes.yaml")
        volumes.append({"name": "recipes", "configMap": {"name": f"{NAME}-recipes"}})
        mounts.append({"name": "recipes", "mountPath": _RECIPES_MOUNT, "readOnly": True})
        # Recipes are read at the start, so a change has to restart the pods.
        metadata["annotations"] = {"opfit.dev/recipes": hashlib.sha256(recipes.encode()).hexdigest()[:16]}
    container = {
        "name": "controller",
        "image": image,
        "args": args,
        "ports": [{"name": name, "containerPort": port} for name, port in _PORTS.items()],
        "livenessProbe": {
            "httpGet": {"path": "/healthz", "port": "metrics"},
            "timeoutSeconds": 5,
            "failureThreshold": 6,
        },
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": "metrics"}, "timeoutSeconds": 5, "periodSeconds": 5},
        "resources": {"requests": {"cpu": "100m", "memory": "160Mi"}, "limits": {"memory": "512Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": mounts,
    }
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": _LABELS}}
    spec = {
        "serviceAccountName": NAME,
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "topologySpreadConstraints": [apart | {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}],
        "containers": [container],
        "volumes": volumes,
    }
    return {"metadata": metadata, "spec": spec}


def _webhooks(namespace: str, validated: list[tuple[str, str]]) -> list[Body]:
    """The two webhook configurations. Both fail open, so the cluster works without the controller."""

    def webhook(name: str, rules: list[Body], **more: Any) -> Body:
        service = {"name": NAME, "namespace": namespace, "port": WEBHOOK_PORT, "path": f"/{name}"}
        return {
            "name": f"{name}.{PROFILE.group}",
            "clientConfig": {"service": service},
            "rules": rules,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Ignore",
            "timeoutSeconds": 3,
        } | more

    def rule(group: str, plural: str, *operations: str) -> Body:
        return {"apiGroups": [group], "apiVersions": ["*"], "resources": [plural], "operations": list(operations)}

    elsewhere = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system", namespace]}
    hooks = (
        # Reinvocation shows it the sidecars that other webhooks add.
        webhook(
            "mutate",
            [
                rule("", "pods", "CREATE"),
                rule("", "pods/ephemeralcontainers", "UPDATE"),
                rule("apps", "daemonsets", "CREATE", "UPDATE"),
            ],
            namespaceSelector={"matchExpressions": [elsewhere]},
            reinvocationPolicy="IfNeeded",
        ),
        webhook("validate", [rule(*each, "CREATE", "UPDATE") for each in validated]),
    )
    return [
        new_object(kind.api_version, kind.name, NAME, webhooks=[hook])
        for kind, hook in zip(WEBHOOK_KINDS, hooks, strict=True)
    ]
