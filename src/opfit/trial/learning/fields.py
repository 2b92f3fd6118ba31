"""The candidates in a custom resource: by their schema's shape, and where there is no schema, by their values."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from opfit.data.paths import Path, lookup
from opfit.fitting.describing import SchemaField, schema_fields
from opfit.objects.crds import keeps_unlisted_fields, properties
from opfit.objects.cursor import Cursor
from opfit.objects.reference import parse_reference
from opfit.objects.resource import Resource
from opfit.recipes.conditions import expand
from opfit.recipes.paths import is_plain
from opfit.trial.learning.candidates import IMAGE_ROLES, SETTING_PATHS, EntryCandidate, FieldCandidate
from opfit.trial.observation import ObservedPod, without_chance

_OF_POD_SPEC = ("tolerations", "nodeSelector", "affinity", "imagePullSecrets")
# What a recipe can spell as a key.
_KEY = re.compile(r"[\w./-]+", re.ASCII)
_ABOUT_IMAGES = re.compile(r"image|registry|repository|container", re.IGNORECASE)
_NAMES_IMAGES = re.compile(r"image|registry", re.IGNORECASE)
_ABOUT_PULLING = re.compile(r"pull|registry", re.IGNORECASE)


def likely_fields(resource: Resource, schema: Any, images: set[str]) -> list[FieldCandidate]:
    """The fields that look like a setting, in sections that the resource has or can safely be given."""
    found = [each for each in _by_schema(resource, schema) if each.is_creatable or each.depth == len(each.path) - 1]
    return _unique([*found, *_by_value(Cursor.of(resource, ("spec",)), ("spec",), schema, images)])


def unlikely_fields(resource: Resource, schema: Any, pods: Iterable[ObservedPod]) -> list[FieldCandidate]:
    """Fields that look like a setting in any section, those that only have its shape, and those under pods' names."""
    spec, pods = Cursor.of(resource, ("spec",)), list(pods)
    by_shape = _by_shape(spec, ("spec",), properties(schema).get("spec"), _image_keys(resource, pods))
    return _unique([*_by_schema(resource, schema), *by_shape, *_by_name(resource, schema, pods)])


def _image_keys(resource: Resource, pods: list[ObservedPod]) -> list[tuple[str, ...]]:
    """The keys under which a map may hold an image: its container or env var, or its ConfigMap and the key there.

    A key with the resource's own name in it would be wrong for any other resource.
    """
    keys: list[tuple[str, ...]] = []
    for pod in pods:
        for slot in pod.images:
            if pod.is_configuration and resource.name not in pod.workload.name:
                keys.append((pod.workload.name, slot.container))
            keys.append((slot.option.lstrip("-") or slot.container,))
            if pod.has_settings and not slot.option:
                keys += [(f"{name}/{slot.container}",) for name in _names(resource, pod) if resource.name not in name]
    return [key for key in dict.fromkeys(keys) if all(map(_KEY.fullmatch, key))]


def _names(resource: Resource, pod: ObservedPod) -> list[str]:
    """The names by which a resource may mean a workload."""
    name = lookup(pod.workload.body, "metadata", "generateName") or pod.workload.name
    names = dict.fromkeys((name, name.removeprefix(f"{resource.name}-")))
    return [each for each in names if without_chance(each) == each]


def _by_name(resource: Resource, schema: Any, pods: list[ObservedPod]) -> Iterator[FieldCandidate]:
    """The settings in a list or a map of overrides, for an item that is named after each workload."""
    names = list(dict.fromkeys(name for pod in pods if pod.has_settings for name in _names(resource, pod)))
    for described in schema_fields(schema):
        whole = (*described.section, *described.path)
        if whole.count("*") != 1 or described.role not in (*SETTING_PATHS, "podSpec"):
            continue
        items, rest = whole[: whole.index("*")], whole[whole.index("*") + 1 :]
        holder, written = schema_at(schema, items), lookup(resource.body, *items)
        if "deprecated" in str(holder.get("description")).lower():
            continue
        fields = (
            {(*rest, role): role for role in _OF_POD_SPEC} if described.role == "podSpec" else {rest: described.role}
        )
        for inner, role in fields.items():
            shared: dict[str, Any] = {"resource": resource, "role": role, "spelling": described.spelling}
            for name in names:
                path = (*items, name, *inner)
                if "name" in properties(holder.get("items")):
                    if name not in (lookup(item, "name") for item in written or ()):
                        yield EntryCandidate(**shared, path=path, pattern=(*items, *inner), items=items, name=name)
                elif "items" not in holder and resource.name not in name and not lookup(written, name):
                    yield FieldCandidate(**shared, path=path, pattern=path, keys=len(inner) + 1)


def schema_at(schema: Any, path: Path) -> Any:
    """The schema of a field, where the path may lead through lists and maps."""
    for step in path:
        schema = lookup(schema, "properties", step) or lookup(schema, "items") or lookup(schema, "additionalProperties")
    return schema


def _unique(candidates: list[FieldCandidate]) -> list[FieldCandidate]:
    by_path: dict[Path, FieldCandidate] = {}
    for each in candidates:
        if isinstance(each.current, str | None) or each.role not in IMAGE_ROLES:
            by_path.setdefault(each.path, each)
    return list(by_path.values())


def _by_schema(resource: Resource, schema: Any) -> Iterator[FieldCandidate]:
    for described in schema_fields(schema):
        for section, _ in expand(Cursor.of(resource), described.section):
            if described.role == "podSpec" and section.mapping:
                yield from _in_pod_spec(section, described.section)
            elif described.role in (*IMAGE_ROLES, *SETTING_PATHS):
                yield _candidate(section, described)


def _candidate(section: Cursor, described: SchemaField) -> FieldCandidate:
    place = section.at(described.path)
    # The server fills in a default, and a marker has to keep it.
    default = described.default if described.spelling == "native" else None
    return FieldCandidate(
        resource=section.resource,
        role=described.role,
        current=place.value or default or None,
        path=place.path,
        pattern=(*described.section, *described.path),
        spelling=described.spelling,
        is_creatable=described.is_creatable,
    )


def _field(place: Cursor, pattern: tuple[str, ...], role: str, **more: Any) -> FieldCandidate:
    return FieldCandidate(
        resource=place.resource, role=role, current=place.value or None, path=place.path, pattern=pattern, **more
    )


def _in_pod_spec(section: Cursor, pattern: tuple[str, ...]) -> Iterator[FieldCandidate]:
    for name in _OF_POD_SPEC:
        yield _field(section / name, (*pattern, name), name, is_in_pod_spec=True)
    for name in ("initContainers", "containers"):
        for container in (section / name).items():
            yield _field(container / "image", (*pattern, name, "*", "image"), "image")


def _by_value(place: Cursor, pattern: tuple[str, ...], parent: Any, images: set[str]) -> Iterator[FieldCandidate]:
    """Texts that are an observed image or its start, and the usual fields of sections that take any."""
    step = pattern[-1]
    schema = properties(parent).get(step) if step != "*" else lookup(parent, "items")
    if place.text and any(image == place.text or _starts_with(image, place.text) for image in images):
        yield _field(place, pattern, "image")
    is_open = not properties(schema) and (schema is None or keeps_unlisted_fields(schema))
    if place.mapping and is_open and (place / "containers").sequence:
        yield from _in_pod_spec(place, pattern)
    elif is_open and (
        pattern == ("spec",) or not place.mapping.keys().isdisjoint(("image", "replicas", *_OF_POD_SPEC))
    ):
        yield from (_field(place / name, (*pattern, name), name) for name in ("image", *_OF_POD_SPEC))
    for item in place.items():
        yield from _by_value(item, (*pattern, "*"), schema, images)
    for key, item in place.fields():
        if is_plain(key):
            yield from _by_value(item, (*pattern, key), schema, images)


def _starts_with(image: str, text: str) -> bool:
    reference = parse_reference(image)
    return reference is not None and "." in text and f"{reference.written}/".startswith(f"{text.removesuffix('/')}/")


def _by_shape(
    section: Cursor, pattern: tuple[str, ...], schema: Any, keys: list[tuple[str, ...]]
) -> Iterator[FieldCandidate]:
    for name, field in properties(schema).items():
        place, path = section / name, (*pattern, name)
        if not is_plain(name) or not isinstance(field, dict):
            continue
        is_about_images = any(map(_NAMES_IMAGES.search, path[-2:]))
        values = field.get("additionalProperties")
        if is_about_images and lookup(values, "type") == "string":
            yield from (_field(place.at(key), (*path, *key), "image", keys=1) for key in keys if len(key) == 1)
        elif lookup(values, "additionalProperties", "type") == "string":
            yield from (_field(place.at(key), (*path, *key), "image", keys=2) for key in keys if len(key) == 2)
        elif found := _role_of_shape(name, field):
            yield _field(place, path, found[0], spelling=found[1])
        elif place.mapping or (is_about_images and properties(field)):
            yield from _by_shape(place, path, field, keys)
        else:
            for item in place.items():
                yield from _by_shape(item, (*path, "*"), field.get("items"), keys)


def _role_of_shape(name: str, schema: dict[str, Any]) -> tuple[str, str] | None:
    words, items = f"{name} {schema.get('description', '')}", schema.get("items")
    is_about_secrets = bool(_ABOUT_PULLING.search(words) and re.search("secret|credential", words, re.IGNORECASE))
    if lookup(schema, "additionalProperties", "type") == "string":
        return None if name.lower().endswith(("labels", "annotations")) else ("nodeSelector", "native")
    if properties(items).keys() == {"name"}:
        return "imagePullSecrets", "native"
    if lookup(items, "type") == "string" and (is_about_secrets or name.lower().endswith("secrets")):
        return "imagePullSecrets", "names"
    if schema.get("type") != "string" or "enum" in schema:
        return None
    if is_about_secrets:
        return "imagePullSecrets", "name"
    # Without a description there is nothing to go by, so any text may be an image.
    return ("image", "native") if _ABOUT_IMAGES.search(words) or "description" not in schema else None
