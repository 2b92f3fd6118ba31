"""What a CRD's schema shows about a section: whether it is switched off, and whether adding it switches it on."""

import re
from typing import Any

from opfit.data.paths import lookup
from opfit.fitting.custom.pod_specs import WORKLOADS, component_words
from opfit.fitting.custom.shapes import setting_fields
from opfit.fitting.entries import words_of
from opfit.objects.crds import properties
from opfit.settings.table import PLACEMENT

_ON = ("enabled", "enable")
_OFF = ("disabled", "disable")
_COUNTS = frozenset(("replicas", "instances"))
_OTHER_COUNTS = frozenset(("size", "clustersize", "count", "replicacount", "nodecount", "members"))
_GROUPING_WORDS = frozenset(
    "options settings custom kube kubernetes k8s policy override overrides common global general default "
    "defaults configuration pods scheduler component plan".split()
)
_ELSEWHERE = (("external",), ("existing",), ("connection",), ("connection", "info"))
_SEVERAL = 3
_ONE_OF = re.compile(r"\b(?:only|exactly|at most) one\b", re.IGNORECASE)
_SWITCHES_ON = re.compile(
    r"\benabl|\b(?:if|when) (?:\w+ ){0,3}(?:set|specified|present|provided|defined|nil|omitted)\b",
    re.IGNORECASE,
)


def description_of(schema: Any) -> str:
    return " ".join(str(lookup(schema, "description") or "").split())


def is_off(value: Any, schema: Any) -> bool:
    """Whether a section's own switch is off. That of an absent section is, unless its default says otherwise."""
    fields = properties(schema)
    state = {name: lookup(fields.get(name), "default") for name in (*_ON, *_OFF)}
    state |= value if isinstance(value, dict) else {}
    if any(state[name] is False for name in _ON) or any(state[name] is True for name in _OFF):
        return True
    return value is None and any(name in fields and state[name] is None for name in _ON)


def required_fields(schema: Any) -> list[str]:
    """The fields that the server demands of a section and does not fill in."""
    required = lookup(schema, "required")
    names = required if isinstance(required, list) else []
    return [name for name in map(str, names) if lookup(properties(schema).get(name), "default") is None]


def has_count(schema: Any) -> bool:
    """Whether a section says how many pods there are."""
    return any(lookup(each, "type") == "integer" and is_count(name) for name, each in properties(schema).items())


def is_count(name: str) -> bool:
    """Whether a number under this key counts pods."""
    words = words_of(name)
    return not _COUNTS.isdisjoint(words) or "".join(words) in _OTHER_COUNTS


def has_image(schema: Any) -> bool:
    """Whether a section chooses an image."""
    return any(words_of(name)[-1:] == ("image",) or name == "imageName" for name in properties(schema))


def part_words(name: str, parent: Any, kind: str = "") -> tuple[str, ...]:
    """The words of a key that name other pods than its parent's. A key such as `podOptions` has none."""
    own = _own_words(name)
    if own == ("node",) and words_of(name) != own:
        return ()
    if "".join(own) in ("deployment", "statefulset"):
        workloads = {"".join(_own_words(each)) for each in properties(parent)} & set(WORKLOADS)
        return () if len(workloads) == 1 else own
    # `solrOptions` in a SolrCloud only groups, where a plain `tidb` in a TidbCluster is one part of several.
    return own if own == words_of(name) else tuple(word for word in own if word not in words_of(kind))


def _own_words(name: str) -> tuple[str, ...]:
    return tuple(word for word in component_words(name) if word not in _GROUPING_WORDS)


def is_alternative(name: str, parent: Any) -> bool:
    """Whether a section is one of several among which its parent chooses."""
    rules = str(lookup(parent, "x-kubernetes-validations") or "")
    is_described = _ONE_OF.search(description_of(parent))
    return f"has(self.{name})" in rules or "oneOf" in parent or "maxProperties" in parent or bool(is_described)


def external_alternative(name: str, parent: Any) -> str:
    """The section that names a running service in place of this one, where their parent does little but choose."""
    fields = properties(parent)
    if len(fields) > _SEVERAL or not part_words(name, parent):
        return ""
    wanted = {*_ELSEWHERE, ("external", *words_of(name))}
    return next((key for key, schema in fields.items() if words_of(key) in wanted and properties(schema)), "")


def is_fixed_part(name: str, parent: Any, written: Any) -> bool:
    """Whether a section only tunes pods that always run, as several sections of one type do.

    A section that switches a feature on needs fields of its own for that. `written` is the parent's value.
    """
    schema, parts = properties(parent)[name], _parts_of_one_type(parent)
    if not parts or required_fields(schema) or starts_pods(schema) or _is_described_as_switch(schema):
        return False
    # An author who writes some of them may leave the others out on purpose.
    if any(lookup(written, each) is not None for each in parts):
        return False
    part = properties(parent)[parts[0]]
    wrapped = (inner for key, inner in properties(schema).items() if not part_words(key, schema))
    return name in parts or any(properties(each).keys() == properties(part).keys() for each in wrapped)


def _parts_of_one_type(parent: Any) -> list[str]:
    """The names of its sections for pods that all have the same fields, if there are several."""
    by_fields: dict[frozenset[str], list[str]] = {}
    for name, schema in properties(parent).items():
        if has_count(schema) or is_placing(schema):
            by_fields.setdefault(frozenset(properties(schema)), []).append(name)
    return next((names for names in by_fields.values() if len(names) >= _SEVERAL), [])


def can_be_created(name: str, parent: Any, kind: str = "") -> bool:
    """Whether adding this section of `parent` leaves the resource valid, and starts no pods that did not run."""
    schema = properties(parent).get(name)
    # The `spec` of a workload comes with whatever is written for its pods.
    is_complete = required_fields(schema) in ([], ["spec"] if name.lower() in WORKLOADS else [])
    if not properties(schema) or not is_complete or _has_switch(schema) or words_of(name)[-1:] == ("image",):
        return False
    if "deprecated" in description_of(schema).lower():
        return False
    if not part_words(name, parent, kind):
        return True
    # A number of replicas only overrides one that its parent has, where the parent cannot place those pods itself.
    is_override = has_count(parent) and not is_placing(parent) and not starts_pods(schema)
    if is_alternative(name, parent) or has_image(schema) or (has_count(schema) and not is_override):
        return False
    _, others = setting_fields(schema)
    if is_placing(schema):
        is_feature = _is_described_as_switch(schema) or any(map(has_image, others.values()))
        return not others or not is_feature
    only_lists_parts = _parts_of_one_type(schema) and not _is_described_as_switch(schema)
    return bool(only_lists_parts) or all(can_be_created(each, schema, kind) for each in others)


def _is_described_as_switch(schema: Any) -> bool:
    return bool(_SWITCHES_ON.search(description_of(schema).partition(". ")[0]))


def is_placing(schema: Any) -> bool:
    """Whether a section has placement fields of its own."""
    return any(field.setting in PLACEMENT for field in setting_fields(schema)[0])


def starts_pods(schema: Any) -> bool:
    """Whether the server gives a section replicas as soon as it is there."""
    return any(lookup(properties(schema), name, "default") for name in _COUNTS)


def _has_switch(schema: Any) -> bool:
    return not properties(schema).keys().isdisjoint((*_ON, *_OFF))
