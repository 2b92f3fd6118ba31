"""What a CustomResourceDefinition defines."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from opfit.codec.loader import YamlError, load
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
# A key that is no deeper than a version's own fields, with its value only where that is needed.
_SHALLOW_KEY = re.compile(r"\n(?! {7}) {0,6}(?:- )?(?:(?:name|served): \S+|\w+:)")


def is_crd(resource: Resource) -> bool:
    return resource.kind == CRD_KIND and resource.group == CRD_GROUP


def is_custom(resource: Resource) -> bool:
    """Whether the object is of a kind that Kubernetes does not bring itself."""
    return "." in resource.group and resource.group not in _BUILT_IN


def defined_kind(crd: Resource) -> tuple[str, str]:
    """The group and kind, without parsing the CRD's schemas."""
    return str(lookup(crd.outline, "spec", "group")), str(lookup(crd.outline, "spec", "names", "kind"))


def served_versions(crd: Resource) -> list[str]:
    spec = Cursor.of(crd, ("spec",))
    served = [(each / "name").text for each in (spec / "versions").items() if (each / "served").value is not False]
    return served if (spec / "versions").value else [(spec / "version").text]


def api_versions_of(resources: Iterable[Resource]) -> list[str]:
    """What the CRDs among these add to a cluster, as Helm lists it: GROUP/VERSION, and GROUP/VERSION/KIND."""
    found = []
    for crd in filter(is_crd, resources):
        group, kind = defined_kind(crd)
        for version in served_versions(_without_schemas(crd)):
            found += [f"{group}/{version}", f"{group}/{version}/{kind}"]
    return list(dict.fromkeys(found))


def _without_schemas(crd: Resource) -> Resource:
    """The text of an unparsed CRD's versions, cut to the lines that can be a version's own fields."""
    if text := crd.unparsed_text:
        with suppress(YamlError):
            shallow = Resource(load("".join(_SHALLOW_KEY.findall(f"\n{text}"))))
            if all(served_versions(shallow)):
                return shallow
    return crd


def schema_of(crd: Resource, version: str) -> Any:
    spec = Cursor.of(crd, ("spec",))
    own = [(each / "schema").value for each in (spec / "versions").items() if (each / "name").value == version]
    return lookup(next(filter(None, own), (spec / "validation").value), "openAPIV3Schema")


def properties(schema: Any) -> dict[str, Any]:
    found = lookup(schema, "properties")
    return found if isinstance(found, dict) else {}


def schema_at(schema: Any, *path: str | int) -> Any:
    """The schema of the value at a path, through fields, the entries of maps and the items of lists."""
    for step in path:
        own = properties(schema).get(step) if isinstance(step, str) else lookup(schema, "items")
        schema = own or lookup(schema, "additionalProperties")
    return schema


def keeps_unlisted_fields(schema: dict[str, Any]) -> bool:
    """Whether the server stores the fields of an object that its `properties` lack."""
    return bool(schema.get("x-kubernetes-preserve-unknown-fields") or schema.get("additionalProperties"))
