"""Pod specs in any data, told by their shape and, where there is one, by a schema."""

import re
from collections.abc import Iterator
from typing import Any

from opfit.data.paths import Path, lookup
from opfit.fitting.entries import is_prose, words_of
from opfit.objects.crds import properties, schema_at
from opfit.objects.cursor import Cursor

WORKLOADS = ("deployment", "statefulset", "daemonset")

_WHOLE_POD = frozenset(
    "containers initContainers tolerations nodeSelector affinity topologySpreadConstraints imagePullSecrets volumes "
    "securityContext priorityClassName runtimeClassName hostNetwork dnsPolicy".split()
)
_POD_FIELDS = _WHOLE_POD | frozenset(
    "activeDeadlineSeconds automountServiceAccountToken dnsConfig enableServiceLinks ephemeralContainers hostAliases "
    "hostIPC hostPID hostUsers hostname hostnameOverride nodeName os overhead preemptionPolicy priority readinessGates "
    "resourceClaims resources restartPolicy schedulerName schedulingGates serviceAccount serviceAccountName "
    "setHostnameAsFQDN shareProcessNamespace subdomain terminationGracePeriodSeconds workloadRef".split()
)
# Under these keys a pod's shape describes pods to find or to alter. More fields would change what it matches.
_RULE_WORDS = frozenset("match matches pattern validate mutate patch patches exclude conditions selector".split())
_WRAPPERS = frozenset(("spec", "template", "pod", "placement", "scheduling", "config", "affinity"))
_WILDCARD = re.compile(r"[*?|!]")


def pod_specs_in(section: Cursor, schema: Any) -> Iterator[Cursor]:
    """The pod specs below a section that can take any field. `schema` is the section's, or None if it is open."""
    for name, field in section.fields():
        if not is_about_rules(name):
            described = schema_at(schema, name)
            if described or takes_any_field(schema):
                yield from _at(field, described)
    for item in section.items():
        yield from _at(item, lookup(schema, "items"))


def is_about_rules(key: str) -> bool:
    return is_prose(key) or not _RULE_WORDS.isdisjoint(words_of(key))


def is_whole_pod(schema: Any) -> bool:
    """Whether a schema is Kubernetes' own PodSpec, and so takes every setting."""
    return properties(schema).keys() >= _WHOLE_POD


def takes_any_field(schema: Any) -> bool:
    """Whether the API server keeps any field here: the CRD has no schema, or the section is open."""
    return not isinstance(schema, dict) or lookup(schema, "x-kubernetes-preserve-unknown-fields") is True


def is_daemon(pod: Cursor) -> bool:
    """Whether a key above it, or a field such as `kind` or `mode` beside one, says that it is a DaemonSet's."""
    root = Cursor.of(pod.resource)
    if any("daemonset" in "".join(words_of(str(step))) for step in pod.path):
        return True
    return any(says_daemon(root.at(pod.path[:end]), None) for end in range(len(pod.path)) if _wraps(pod.path[end:]))


def says_daemon(section: Cursor, schema: Any) -> bool:
    """Whether a section has `mode: daemonset`, `daemonSet: true` or the like, as written or as a default."""
    defaults = {name: lookup(each, "default") for name, each in properties(schema).items()}
    for name, value in (defaults | section.mapping).items():
        if isinstance(value, str) and name != "name" and "".join(words_of(value)).endswith("daemonset"):
            return True
        if value is True and "".join(words_of(name)).endswith("daemonset"):
            return True
    return False


def component_words(key: str) -> tuple[str, ...]:
    """The words of a key that name a part of a resource, without those that only wrap a pod's fields."""
    return tuple(word for word in words_of(key) if word not in _WRAPPERS)


def _wraps(path: Path) -> bool:
    return all(isinstance(step, str) and not component_words(step) for step in path)


def _at(cursor: Cursor, schema: Any) -> Iterator[Cursor]:
    if isinstance(cursor.value, dict) and (is_whole_pod(schema) or _has_shape(cursor, schema)):
        yield cursor
    elif isinstance(cursor.value, dict | list):
        yield from pod_specs_in(cursor, schema)


def _has_shape(cursor: Cursor, schema: Any) -> bool:
    fields = cursor.mapping.keys()
    if not takes_any_field(schema) or not fields or not fields <= _POD_FIELDS:
        return False
    names = [(each / "name").text for each in (cursor / "containers").items()]
    if any(not name or _WILDCARD.search(name) for name in names):
        return False
    # The key of a template, or of the spec in one.
    key = cursor.path[-2] if cursor.path[-1] == "spec" and len(cursor.path) > 1 else cursor.path[-1]
    words = set(words_of(str(key)))
    if names:
        has_images = all((each / "image").text for each in (cursor / "containers").items())
        return has_images or cursor.path[-1] == "spec" or not words.isdisjoint(("pod", "template", "spec"))
    if cursor.path[-1] == "spec":
        is_of_workload = any(str(step).lower() in WORKLOADS for step in cursor.path[-4:-2])
        is_placed = not fields.isdisjoint(("tolerations", "affinity"))
        return "pod" in words or ("template" in words and (is_of_workload or is_placed))
    return words >= {"pod", "template"} or words >= {"pod", "spec"}
