"""The parts of a custom resource that no recipe knows, from the shapes in its CRD's schema."""

from collections.abc import Iterator
from typing import Any

from opfit.data.paths import Path, format_path, lookup
from opfit.fitting.components import Component
from opfit.fitting.custom.conditions import item_name
from opfit.fitting.custom.operand import FieldBinding, Operand, settings_taken
from opfit.fitting.custom.pod_specs import is_about_rules, own_words, pod_specs_in, says_daemon, takes_any_field
from opfit.fitting.custom.shapes import setting_of, stem
from opfit.fitting.custom.templates import template_component, text_components
from opfit.fitting.entries import words_of
from opfit.fitting.images.recognise import MACHINE_WORDS
from opfit.objects.crds import properties
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.settings.affinity import AFFINITY_PARTS

_PLACEMENT = frozenset(("tolerations", "affinity", "nodeAffinity", "nodeSelector"))
_SIGNS_OF_PODS = _PLACEMENT | {"replicas", "instances", "containers", "imagePullPolicy", "imagePullSecrets"}
RECIPE_HINT = "describe its fields in a recipe"

_Groups = dict[tuple[str, ...], dict[str, FieldBinding]]


def schema_operands(resource: Resource, schema: Any) -> list[Component]:
    """`schema` is None where the sources lack the CRD."""
    spec, spec_schema = Cursor.of(resource, ("spec",)), properties(schema).get("spec")
    templates: list[Component] = []
    taken: list[Path] = []
    for pod in pod_specs_in(spec, spec_schema):
        templates.append(template_component(pod, schema))
        taken.append(pod.path)
    sections = _sections(spec, spec_schema, (), {}, is_daemon=False)
    operands = [each for each in sections if not any(_overlaps(each, path) for path in taken)]
    found = [*operands, *templates, *text_components(resource, spec)]
    if not operands and (_holds_pod_fields(spec, taken) or (not found and _suggests_pods(spec))):
        hint = RECIPE_HINT if schema else f"add its CRD to the sources, or {RECIPE_HINT}"
        found.append(Operand(resource.name, resource, spec.path, {}, False, (), hint=hint))
    return found


def _overlaps(operand: Operand, pod: Path) -> bool:
    """Whether it is that pod spec, a part of it, or an open section in which it was found."""
    is_inside = operand.path[: len(pod)] == pod
    return is_inside or (not operand.bindings and pod[: len(operand.path)] == operand.path)


def _sections(
    section: Cursor, schema: Any, names: tuple[str, ...], shared: dict[str, FieldBinding], *, is_daemon: bool
) -> Iterator[Operand]:
    groups, inner = _grouped_fields(section, schema)
    is_daemon = is_daemon or says_daemon(section, schema)
    # One list of pull secrets often serves every section below it.
    shared = shared | {name: binding for name, binding in groups.get((), {}).items() if name == "imagePullSecrets"}
    operands = [
        _operand(section, (*names, *words), shared | bindings, is_daemon=is_daemon and not words)
        for words, bindings in groups.items()
        if _PLACEMENT & bindings.keys()
    ]
    yield from operands
    if section.value is None and operands:
        return
    for field, described in inner.items():
        own, cursor = (*names, *own_words(field)), section / field
        if section.value is not None and not operands and _is_open_template(field, described):
            hint = f"the schema does not show the shape of {format_path(cursor.path)}: write a pod's spec there"
            yield Operand(
                "-".join((cursor.resource.name, *own)), cursor.resource, cursor.path, {}, False, (), hint=hint
            )
        yield from _sections(cursor, described, own, shared, is_daemon=is_daemon and own == names)
        for item in cursor.items():
            yield from _sections(item, lookup(described, "items"), (*own, item_name(item)), shared, is_daemon=False)
        if isinstance(values := lookup(described, "additionalProperties"), dict):
            for key, item in cursor.fields():
                yield from _sections(item, values, (*own, key), shared, is_daemon=False)


def _grouped_fields(section: Cursor, schema: Any) -> tuple[_Groups, dict[str, Any]]:
    """The fields that take a setting, by what they are for, and the schemas of the other fields."""
    groups: _Groups = {}
    inner = {}
    for field, described in properties(schema).items():
        if found := setting_of(field, described):
            setting, encoding = found
            group = groups.setdefault(stem(field, setting), {})
            # A field for one pull secret is the older one, where there is also a list.
            if setting not in group or group[setting].encoding == "name":
                group[setting] = FieldBinding((*section.path, field), encoding, crd_default=described.get("default"))
        elif properties(described) and properties(described).keys() < set(AFFINITY_PARTS):
            bindings = {part: _inner_binding(section / field, described, part) for part in properties(described)}
            groups.setdefault(stem(field), {}).update(bindings)
        elif wrapped := _wrapped_affinity(section / field, described):
            groups.setdefault(stem(field), {})["affinity"] = wrapped
        else:
            inner[field] = described
    return groups, inner


def _inner_binding(section: Cursor, schema: Any, field: str) -> FieldBinding:
    """Writing the field creates the section, which ends the section's own default, so that is written out too."""
    whole = schema["default"] if section.value is None and isinstance(schema.get("default"), dict) else {}
    default = lookup(whole, field) or lookup(properties(schema)[field], "default")
    needs = {(*section.path, name): value for name, value in whole.items() if name != field}
    return FieldBinding((*section.path, field), needs=needs, crd_default=default)


def _is_open_template(field: str, schema: Any) -> bool:
    return (
        words_of(field)[-2:] in (("pod", "template"), ("pod", "spec"))
        and takes_any_field(schema)
        and not properties(schema)
    )


def _wrapped_affinity(section: Cursor, schema: Any) -> FieldBinding | None:
    """An operator's own `affinity` section, where one field takes Kubernetes' form."""
    found = [(field, setting_of(field, described)) for field, described in properties(schema).items()]
    taken = [(field, setting[0]) for field, setting in found if setting]
    is_wrapper = section.path[-1] == "affinity" and isinstance(section.value, dict) and len(taken) == 1
    return _inner_binding(section, schema, taken[0][0]) if is_wrapper and taken[0][1] == "affinity" else None


def _operand(section: Cursor, names: tuple[str, ...], bindings: dict[str, FieldBinding], *, is_daemon: bool) -> Operand:
    resource = section.resource
    name = "-".join((resource.name, *names))
    daemon = is_daemon or any("daemonset" in "".join(words_of(each)) for each in (resource.kind, "".join(names)))
    if isinstance(section.value, dict):
        return Operand(
            name, resource, section.path, {}, daemon, settings_taken(bindings), bindings=bindings, hint=RECIPE_HINT
        )
    # Creating a section can switch a feature on.
    hint = f"if those pods run, add the section {format_path(section.path)} to the resource"
    return Operand(name, resource, section.path, {}, daemon, (), hint=hint, is_running=False)


def _holds_pod_fields(section: Cursor, taken: list[Path]) -> bool:
    """Whether containers or tolerations appear at any depth, outside the pod specs that were found."""
    if section.path in taken:
        return False
    if (section / "containers").sequence or (section / "tolerations").sequence:
        return True
    inner = [field for name, field in section.fields() if not is_about_rules(name)]
    return any(_holds_pod_fields(each, taken) for each in (*inner, *section.items()))


def _suggests_pods(spec: Cursor) -> bool:
    # A kind such as ImageRepository is about an image, and does not run it.
    return _shows_pods(spec.value, 3) or ("image" not in words_of(spec.resource.kind) and _holds_image(spec))


def _holds_image(section: Cursor) -> bool:
    if (section / "image").value and MACHINE_WORDS.isdisjoint(words_of(str(section.path))):
        return True
    inner = [field for name, field in section.fields() if not is_about_rules(name)]
    return any(map(_holds_image, (*inner, *section.items())))


def _shows_pods(value: Any, depth: int) -> bool:
    if not isinstance(value, dict) or not depth:
        return False
    inner = (item for key, item in value.items() if not is_about_rules(key))
    return not _SIGNS_OF_PODS.isdisjoint(value) or any(_shows_pods(item, depth - 1) for item in inner)
