"""Small objects that opfit makes itself."""

from typing import Any

from opfit.objects.rbac import RBAC_GROUP
from opfit.objects.resource import Body


def new_object(api_version: str, kind: str, name: str, namespace: str = "", **fields: Any) -> Body:
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {}) | fields.pop("metadata", {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def account(name: str, namespace: str) -> Body:
    return new_object("v1", "ServiceAccount", name, namespace)


def role(name: str, namespace: str, rules: list[Body]) -> Body:
    """A Role, or without a namespace a ClusterRole."""
    return new_object(f"{RBAC_GROUP}/v1", "Role" if namespace else "ClusterRole", name, namespace, rules=rules)


def binding(name: str, namespace: str, granted: tuple[str, str], to: tuple[str, str]) -> Body:
    """Grants a role, by kind and name, to a ServiceAccount, by namespace and name."""
    return new_object(
        f"{RBAC_GROUP}/v1",
        "RoleBinding" if namespace else "ClusterRoleBinding",
        name,
        namespace,
        roleRef={"apiGroup": RBAC_GROUP, "kind": granted[0], "name": granted[1]},
        subjects=[{"kind": "ServiceAccount", "name": to[1], "namespace": to[0]}],
    )
