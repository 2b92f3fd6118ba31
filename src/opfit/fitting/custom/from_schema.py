"""The parts of a custom resource that no recipe knows, from the shapes in its CRD's schema."""

from collections.abc import Iterator
from typing import Any

from opfit.data.paths import format_path, lookup
from opfit.fitting.custom.conditions import item_name
from opfit.fitting.custom.operand import FieldBinding, Operand, settings_taken
from opfit.fitting.custom.shapes import setting_of, stem
from opfit.fitting.entries import words_of
from opfit.objects.crds import properties
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.settings.affinity import AFFINITY_PARTS

_PLACEMENT = frozenset(("tolerations", "affinity", "nodeAffinity", "nodeSelector"))
_WRAPPERS = frozenset(("spec", "template", "pod", "placement", "scheduling", "config", "affinity"))
_SIGNS_OF_PODS = _PLACEMENT | {"replicas", "instances", "containers", "imagePullPolicy", "imagePullSecrets"}
RECIPE_HINT = "describe its fields in a recipe"


def schema_operands(resource: Resource, schema: Any) -> list[Operand]:
    """`schema` is None where the CRD is not at hand."""
    spec = Cursor.of(resource, ("spec",))
    operands = list(_sections(spec, properties(schema).get("spec"), (), {}))
    if not operands and _shows_pods(spec.value, 3):
        hint = RECIPE_HINT if schema else f"add its CRD to the sources, or {RECIPE_HINT}"
        return [Operand(resource.name, resource, spec.path, {}, False, (), hint=hint)]
    return operands


def _sections(
    section: Cursor, schema: Any, names: tuple[str, ...], shared: dict[str, FieldBinding]
) -> Iterator[Operand]:
    groups: dict[tuple[str, ...], dict[str, FieldBinding]] = {}
    inner = {}
    for field, described in properties(schema).items():
        if found := setting_of(field, described):
            groups.setdefault(stem(field), {}).setdefault(found[0], FieldBinding((*section.path, field), found[1]))
        elif properties(described) and properties(described).keys() < set(AFFINITY_PARTS):
            bindings = {operand: FieldBinding((*section.path, field, operand)) for operand in properties(described)}
            groups.setdefault(stem(field), {}).update(bindings)
        elif wrapped := _wrapped_affinity(section / field, described):
            groups.setdefault(stem(field), {})["affinity"] = wrapped
        else:
            inner[field] = described
    # One list of pull secrets often serves every section below it.
    shared = shared | {name: binding for name, binding in groups.get((), {}).items() if name == "imagePullSecrets"}
    operands = [
        _operand(section, (*names, *words), shared | bindings)
        for words, bindings in groups.items()
        if _PLACEMENT & bindings.keys()
    ]
    yield from operands
    for field, described in inner.items() if section.value is not None or not operands else ():
        own = (*names, *(word for word in words_of(field) if word not in _WRAPPERS))
        cursor = section / field
        yield from _sections(cursor, described, own, shared)
        for item in cursor.items():
            yield from _sections(item, lookup(described, "items"), (*own, item_name(item)), shared)
        for key, item in cursor.fields() if isinstance(lookup(described, "additionalProperties"), dict) else ():
            yield from _sections(item, described["additionalProperties"], (*own, key), shared)


def _wrapped_affinity(section: Cursor, schema: Any) -> FieldBinding | None:
    """An operator's own `affinity` section, where one field takes Kubernetes' form."""
    found = [(field, setting_of(field, described)) for field, described in properties(schema).items()]
    taken = [(field, setting[0]) for field, setting in found if setting]
    is_wrapper = section.path[-1] == "affinity" and isinstance(section.value, dict) and len(taken) == 1
    return FieldBinding((*section.path, taken[0][0])) if is_wrapper and taken[0][1] == "affinity" else None


def _operand(section: Cursor, names: tuple[str, ...], bindings: dict[str, FieldBinding]) -> Operand:
    resource = section.resource
    name = "-".join((resource.name, *names))
    daemon = any("daemonset" in "".join(words_of(each)) for each in (resource.kind, "".join(names)))
    if isinstance(section.value, dict):
        return Operand(
            name, resource, section.path, {}, daemon, settings_taken(bindings), bindings=bindings, hint=RECIPE_HINT
        )
    # Creating a section can switch a feature on.
    hint = f"if those pods run, add the section {format_path(section.path)} to the resource"
    return Operand(name, resource, section.path, {}, daemon, (), hint=hint, is_running=False)


def _shows_pods(value: Any, depth: int) -> bool:
    if not isinstance(value, dict) or not depth:
        return False
    return not _SIGNS_OF_PODS.isdisjoint(value) or any(_shows_pods(item, depth - 1) for item in value.values())
