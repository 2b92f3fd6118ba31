"""What a CustomResourceDefinition defines."""

from typing import Any

from opfit.data.paths import lookup
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource

CRD_KIND = "CustomResourceDefinition"
CRD_GROUP = "apiextensions.k8s.io"

_BUILT_IN = frozenset(
    f"{name}.k8s.io"
    for name in "admissionregistration apiextensions apiregistration authentication authorization certificates "
    "coordination discovery events flowcontrol.apiserver internal.apiserver networking node rbac.authorization "
    "resource scheduling settings storage storagemigration".split()
)


def is_crd(resource: Resource) -> bool:
    return resource.kind == CRD_KIND and resource.group == CRD_GROUP


def is_custom(resource: Resource) -> bool:
    """Of a kind that Kubernetes does not bring itself."""
    return "." in resource.group and resource.group not in _BUILT_IN


def defined_kind(crd: Resource) -> tuple[str, str]:
    """The group and kind, without parsing the CRD's schemas."""
    return str(lookup(crd.outline, "spec", "group")), str(lookup(crd.outline, "spec", "names", "kind"))


def served_versions(crd: Resource) -> list[str]:
    spec = Cursor.of(crd, ("spec",))
    served = [(each / "name").text for each in (spec / "versions").items() if (each / "served").value is not False]
    return served if (spec / "versions").value else [(spec / "version").text]


def schema_of(crd: Resource, version: str) -> Any:
    spec = Cursor.of(crd, ("spec",))
    own = [(each / "schema").value for each in (spec / "versions").items() if (each / "name").value == version]
    return lookup(next(filter(None, own), (spec / "validation").value), "openAPIV3Schema")


def properties(schema: Any) -> dict[str, Any]:
    found = lookup(schema, "properties")
    return found if isinstance(found, dict) else {}
