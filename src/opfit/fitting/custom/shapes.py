"""Which setting a field of a CRD's schema takes, judged by its shape and, where many things share that, its name."""

from typing import Any, NamedTuple

from opfit.data.paths import lookup
from opfit.fitting.entries import words_of
from opfit.objects.crds import properties
from opfit.settings.affinity import AFFINITY_PARTS
from opfit.settings.table import SETTINGS
from opfit.validation.placement import REQUIRED

# These words belong to the setting, in whichever way an operator spells it.
_SETTING_WORDS = frozenset(
    "toleration tolerations node nodes selector selectors pod pods affinity anti topology spread constraints image "
    "pull secrets policy priority runtime class name env resource resources requirements replicas".split()
)
_WORDS_OF_ONE_SETTING = {
    "volumes": ("extra", "additional"),
    "volumeMounts": ("extra", "additional"),
    "imagePullSecrets": ("secret",),
}
_SCALARS = {
    "string": ["dnsPolicy", *(row.name for row in SETTINGS.values() if row.json_type is str and not row.expand)],
    "boolean": ["hostNetwork", *(row.name for row in SETTINGS.values() if row.json_type is bool and not row.expand)],
}


class SettingField(NamedTuple):
    """A field of a section that takes a setting. `path` starts at the section, and `stem` says what it is for."""

    setting: str
    path: tuple[str, ...]
    encoding: str
    stem: tuple[str, ...]
    schema: Any
    default: Any = None


def setting_fields(section: Any) -> tuple[list[SettingField], dict[str, Any]]:
    """The fields of a section's schema that take a setting, and the schemas of its other fields."""
    found, others = [], {}
    for name, schema in properties(section).items():
        inner, default = properties(schema), lookup(schema, "default")
        if taken := setting_of(name, schema):
            found.append(SettingField(taken[0], (name,), taken[1], stem(name, taken[0]), schema, default))
        elif inner and inner.keys() < set(AFFINITY_PARTS):
            for part, described in inner.items():
                own = lookup(default, part) or lookup(described, "default")
                found.append(SettingField(part, (name, part), "native", stem(name), described, own))
        elif inner.keys() == {"name"} and "".join(words_of(name)).endswith("imagepullsecret"):
            words, own = stem(name, "imagePullSecrets"), lookup(default, "name")
            found.append(SettingField("imagePullSecrets", (name, "name"), "name", words, schema, own))
        elif name == "pullSecret" and lookup(schema, "type") == "string" and "pullPolicy" in properties(section):
            found.append(SettingField("imagePullSecrets", (name,), "name", (), schema, default))
        else:
            others[name] = schema
    return found, others


def stem(field: str, setting: str = "") -> tuple[str, ...]:
    """What a field is for: `cacheTolerations` and `cache_node_selector` belong together."""
    if field.lower() == setting.lower():
        return ()
    own = {*words_of(setting), *_WORDS_OF_ONE_SETTING.get(setting, ())}
    return tuple(word for word in words_of(field) if word not in _SETTING_WORDS and word not in own)


def setting_of(field: str, schema: Any) -> tuple[str, str] | None:
    """The setting that a field takes, and its encoding."""
    name, kind, items = "".join(words_of(field)), lookup(schema, "type"), lookup(schema, "items")
    fields, item_fields = properties(schema).keys(), properties(items).keys()
    if item_fields >= {"key", "operator", "effect"} or (name.endswith("tolerations") and _is_open_list(schema)):
        return "tolerations", "native"
    if item_fields >= {"maxSkew", "topologyKey"} or (name.endswith("spreadconstraints") and _is_open_list(schema)):
        return "topologySpreadConstraints", "native"
    if kind == "array":
        if name.endswith("pullsecrets") and lookup(items, "type") == "string":
            return "imagePullSecrets", "names"
        if name.endswith("pullsecrets") and (item_fields == {"name"} or _is_open(items)):
            return "imagePullSecrets", "native"
        if name.endswith("volumes") and item_fields >= {"name", "configMap", "emptyDir"}:
            return "volumes", "native"
        if name.endswith("volumemounts") and item_fields >= {"name", "mountPath", "readOnly"}:
            return "volumeMounts", "native"
        return ("env", "native") if name == "env" and item_fields >= {"name", "value"} else None
    if kind == "string" and name.endswith(("imagepullsecret", "imagepullsecretname")):
        return "imagePullSecrets", "name"
    if kind in ("string", "boolean"):
        return next(((each, "native") for each in _SCALARS[kind] if name.endswith(each.lower())), None)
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
    if name.endswith(("nodeselector", "nodeselectors")) and holds_text:
        return "nodeSelector"
    # A plain `labels` may be meant for a Service or a claim.
    if name.endswith(("podlabels", "podannotations")) and holds_text:
        return "labels" if name.endswith("labels") else "annotations"
    if name.endswith("securitycontext") and fields >= {"runAsNonRoot", "seccompProfile"} and _has_native_types(schema):
        if fields >= {"allowPrivilegeEscalation", "capabilities"}:
            return "containerSecurityContext"
        return "securityContext" if "fsGroup" in fields else None
    return "resources" if name.endswith(("resources", "resourcerequirements")) and "limits" in fields else None


def _has_native_types(context: Any) -> bool:
    """Whether a security context takes Kubernetes' values. A hand-written schema may refuse or prune them."""
    fields = properties(context)
    switches = (lookup(fields, name, "type") for name in ("runAsNonRoot", "allowPrivilegeEscalation"))
    profile = fields["seccompProfile"]
    is_pruned = lookup(profile, "type") == "object" and "type" not in properties(profile) and not _is_open(profile)
    return all(kind in (None, "boolean") for kind in switches) and not is_pruned


def _is_open(schema: Any) -> bool:
    return lookup(schema, "x-kubernetes-preserve-unknown-fields") is True and not properties(schema)


def _is_open_list(schema: Any) -> bool:
    """Whether it takes a list of any mappings. kubebuilder's Schemaless marker leaves no type at all."""
    items = lookup(schema, "items")
    if lookup(schema, "type") not in ("array", None) or lookup(items, "type") not in ("object", None):
        return False
    return _is_open(items) or (_is_open(schema) and not properties(items))
