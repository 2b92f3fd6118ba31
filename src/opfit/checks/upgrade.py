"""What an API server refuses, or users lose, when one version of an object replaces another."""

from collections.abc import Iterator
from typing import Any

from opfit.data.paths import Path, format_path, lookup
from opfit.objects.crds import is_crd, served_versions
from opfit.objects.cursor import Cursor
from opfit.objects.quantities import quantity
from opfit.objects.rbac import RBAC_GROUP
from opfit.objects.resource import Resource
from opfit.objects.secrets import stored_data
from opfit.results.codes import Code
from opfit.results.findings import Finding, error, warning

_STORAGE = "storage.k8s.io"
_IMMUTABLE = {
    ("apps", "Deployment"): "spec.selector",
    ("apps", "ReplicaSet"): "spec.selector",
    ("apps", "DaemonSet"): "spec.selector",
    ("apps", "StatefulSet"): "spec.selector spec.serviceName spec.podManagementPolicy spec.volumeClaimTemplates",
    ("batch", "Job"): "spec.selector spec.template spec.completionMode spec.completions spec.podFailurePolicy "
    "spec.successPolicy spec.backoffLimitPerIndex spec.managedBy",
    ("", "Service"): "spec.clusterIP",
    ("", "Secret"): "type",
    ("", "PersistentVolumeClaim"): "spec.accessModes spec.storageClassName spec.volumeMode spec.selector",
    (RBAC_GROUP, "RoleBinding"): "roleRef",
    (RBAC_GROUP, "ClusterRoleBinding"): "roleRef",
    (_STORAGE, "StorageClass"): "provisioner parameters reclaimPolicy volumeBindingMode",
    (_STORAGE, "CSIDriver"): "spec.attachRequired spec.volumeLifecycleModes",
    ("scheduling.k8s.io", "PriorityClass"): "value preemptionPolicy",
    ("networking.k8s.io", "IngressClass"): "spec.controller",
    ("node.k8s.io", "RuntimeClass"): "handler",
    ("apiextensions.k8s.io", "CustomResourceDefinition"): "spec.scope spec.names.kind",
}
# What the server takes these to be where a manifest leaves them out.
_DEFAULTS = {
    "spec.podManagementPolicy": "OrderedReady",
    "spec.completionMode": "NonIndexed",
    "spec.volumeMode": "Filesystem",
    "spec.attachRequired": True,
    "spec.volumeLifecycleModes": ["Persistent"],
    "type": "Opaque",
    "reclaimPolicy": "Delete",
    "volumeBindingMode": "Immediate",
    "preemptionPolicy": "PreemptLowerPriority",
}
# The server fills these in, and keeps them for as long as a manifest leaves them out.
_ASSIGNED = {
    ("Service", "spec.clusterIP"),
    ("PersistentVolumeClaim", "spec.storageClassName"),
    ("Job", "spec.selector"),
}
# These have defaults of their own inside, so a live object has more than its manifest.
_DEFAULTED_INSIDE = ("spec.template", "spec.volumeClaimTemplates", "spec.podFailurePolicy", "roleRef")


def has_upgrade_rules(resource: Resource) -> bool:
    return (resource.group, resource.kind) in _IMMUTABLE or (resource.group, resource.kind) == ("", "ConfigMap")


def upgrade_findings(old: Resource, new: Resource, *, old_is_live: bool = False) -> list[Finding]:
    """What stands against putting the new object in place of the old."""
    findings = [immutable_finding(new, path) for path in immutable_changes(old, new, old_is_live=old_is_live)]
    return [*findings, *crd_version_findings(old, new)] if is_crd(new) else findings


def immutable_changes(old: Resource, new: Resource, *, old_is_live: bool = False) -> Iterator[Path]:
    """The fields that differ, and that the server does not let change."""
    names = _IMMUTABLE.get((new.group, new.kind), "").split()
    if not new.group and new.kind in ("ConfigMap", "Secret") and old.outline.get("immutable"):
        names += ["immutable", "data", "binaryData"]
    for name in names:
        path = tuple(name.split("."))
        before, after = _stored(old, path), _stored(new, path)
        becomes_headless = after == "None" and lookup(old.outline, "spec", "type") != "ExternalName"
        if (new.kind, name) in _ASSIGNED and not (before and after) and not becomes_headless:
            continue
        before, after = (_DEFAULTS.get(name) if each in (None, "") else each for each in (before, after))
        is_partial = old_is_live and name in _DEFAULTED_INSIDE and after
        if not (is_within(after, before) if is_partial else (before or None) == (after or None)):
            yield path


def _stored(resource: Resource, path: Path) -> Any:
    """The value that the server keeps for a field, where it derives that from others."""
    body = resource.outline
    value = lookup(body, *path)
    if path == ("data",):
        return stored_data(body)
    if path == ("spec", "completions"):
        # An indexed Job may be resized.
        if lookup(body, "spec", "completionMode") == "Indexed":
            return None
        return 1 if value is None and lookup(body, "spec", "parallelism") is None else value
    return value


def immutable_finding(new: Resource, path: Path) -> Finding:
    message = f"{format_path(path)} of {new.label} is immutable, and this would change it"
    fix = f"keep its value, or let `opfit install --recreate {new.label}` delete the object and create it anew"
    return error(Code.FIELD_IMMUTABLE, Cursor.of(new, path), message, fix)


def crd_version_findings(old: Resource, new: Resource) -> Iterator[Finding]:
    """Findings on the versions that a CRD drops. A live one lists those in storage; a manifest has only its own."""
    versions = Cursor.of(new, ("spec", "versions"))
    names = {(each / "name").text for each in versions.items()}
    stored = lookup(old.outline, "status", "storedVersions") or storage_versions(old)
    lost = [version for version in stored if names and version not in names]
    for version in lost:
        message = f"{new.label} drops the version {version}, in which objects may still be stored"
        fix = (
            f"with a release that has both versions, write every object again, and then remove {version} from the "
            "CRD's status.storedVersions"
        )
        yield error(Code.CRD_VERSION_REMOVED, versions, message, fix)
    for version in served_versions(old):
        if version not in lost and version not in served_versions(new):
            message = f"{new.label} stops serving the version {version}, so whatever still uses it will fail"
            yield warning(Code.CRD_VERSION_REMOVED, versions, message, "move manifests and clients to a served version")


def storage_versions(crd: Resource) -> list[str]:
    return [(each / "name").text for each in Cursor.of(crd, ("spec", "versions")).items() if (each / "storage").value]


def is_within(wanted: Any, live: Any) -> bool:
    """Whether a live value is what was asked for, but for the server's defaults and its spelling of quantities."""
    if isinstance(wanted, dict):
        return all(is_within(value, lookup(live, key)) for key, value in wanted.items())
    if isinstance(wanted, list):
        items = live if isinstance(live, list) else []
        return len(wanted) == len(items) and all(map(is_within, wanted, items))
    if wanted is None or wanted == live or not (wanted or live):
        return True
    return quantity(wanted) is not None and quantity(wanted) == quantity(live)
