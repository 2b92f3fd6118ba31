"""Taking over an object that kubectl or Helm installed, along with their claim to its fields.

A port's number is its key in a list. Applied under a new manager alone, a moved port would stand beside the old one.
"""

from typing import Any

from opfit.cluster.client import FIELD_MANAGER, Client
from opfit.cluster.release.desired import Desired
from opfit.data.paths import lookup
from opfit.objects.ownership import is_installer
from opfit.objects.resource import Body


def installer_of(live: Body) -> str:
    if release := lookup(live, "metadata", "annotations", "meta.helm.sh/release-name"):
        return f"the Helm release {release}"
    manager = str(lookup(live, "metadata", "managedFields", 0, "manager") or "something else")
    return "kubectl" if manager.startswith("kubectl") else manager


def take_over_fields(client: Client, desired: Desired) -> None:
    live = client.get(desired.kind, desired.id.name, desired.id.namespace, metadata_only=True)
    entries = lookup(live, "metadata", "managedFields") or []
    taken = [
        each
        for each in entries
        if is_installer(each) or (each.get("manager") == FIELD_MANAGER and not each.get("subresource"))
    ]
    if not taken:
        return
    fields: dict[str, Any] = {}
    for entry in taken:
        fields = _united(fields, entry.get("fieldsV1") or {})
    ours = taken[0] | {"manager": FIELD_MANAGER, "operation": "Apply", "fieldsV1": fields}
    kept = [each for each in entries if each not in taken]
    patch = [{"op": "replace", "path": "/metadata/managedFields", "value": [ours, *kept]}]
    client.patch(desired.kind, desired.id.name, desired.id.namespace, patch, style="json")


def _united(one: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    return {key: _united(one.get(key, {}), other.get(key, {})) for key in one | other}
