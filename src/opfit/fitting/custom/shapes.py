"""Which setting a field of a CRD's schema takes, judged by its shape and, where many things share that, its name."""

from typing import Any

from opfit.data.paths import lookup
from opfit.fitting.entries import words_of
from opfit.objects.crds import properties
from opfit.settings.affinity import AFFINITY_PARTS
from opfit.settings.table import OPERAND_FIELDS, SETTINGS
from opfit.validation.placement import REQUIRED

_SETTING_WORDS = frozenset(
    ("toleration", "nodes", "selectors", "pods", "requirements", "resource", *words_of(" ".join(OPERAND_FIELDS)))
)
_SCALARS = {
    kind: [row for row in SETTINGS.values() if row.name in OPERAND_FIELDS and row.json_type is json_type]
    for kind, json_type in (("string", str), ("boolean", bool))
}


def stem(field: str) -> tuple[str, ...]:
    """What a field is for: `cacheTolerations` and `cache_node_selector` belong together."""
    return tuple(word for word in words_of(field) if word not in _SETTING_WORDS)


def setting_of(field: str, schema: Any) -> tuple[str, str] | None:
    """The setting and its spelling."""
    name, kind, items = "".join(words_of(field)), lookup(schema, "type"), lookup(schema, "items")
    fields, item_fields = properties(schema).keys(), properties(items).keys()
    if kind == "array":
        if item_fields >= {"key", "operator", "effect"} or (name.endswith("tolerations") and _is_open(items)):
            return "tolerations", "native"
        if item_fields >= {"maxSkew", "topologyKey"} or (name.endswith("spreadconstraints") and _is_open(items)):
            return "topologySpreadConstraints", "native"
        if name.endswith("pullsecrets") and lookup(items, "type") == "string":
            return "imagePullSecrets", "names"
        if name.endswith("pullsecrets") and (item_fields == {"name"} or _is_open(items)):
            return "imagePullSecrets", "native"
        return ("env", "native") if name == "env" and item_fields >= {"name", "value"} else None
    if kind in ("string", "boolean"):
        return next(((row.name, "native") for row in _SCALARS[kind] if name.endswith(row.name.lower())), None)
    if kind == "integer":
        return ("replicas", "native") if name == "replicas" else None
    setting = _mapping_setting(name, schema, set(fields))
    return (setting, "native") if setting else None


def _mapping_setting(name: str, schema: Any, fields: set[str]) -> str | None:
    if fields == set(AFFINITY_PARTS) or (name == "affinity" and _is_open(schema)):
        return "affinity"
    if "nodeSelectorTerms" in properties(properties(schema).get(REQUIRED)):
        return "nodeAffinity"
    if REQUIRED in fields and lookup(properties(schema)[REQUIRED], "type") == "array":
        return "podAntiAffinity" if "anti" in name else "podAffinity"
    if _is_open(schema) and (part := next((p for p in AFFINITY_PARTS if name == p.lower()), None)):
        return part
    holds_text = lookup(schema, "additionalProperties", "type") == "string" or _is_open(schema)
    if name.endswith("nodeselector") and holds_text:
        return "nodeSelector"
    return "resources" if name.endswith(("resources", "resourcerequirements")) and "limits" in fields else None


def _is_open(schema: Any) -> bool:
    return lookup(schema, "x-kubernetes-preserve-unknown-fields") is True and not properties(schema)
