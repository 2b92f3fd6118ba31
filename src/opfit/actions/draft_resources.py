"""The `resources` of a drafted recipe: the image fields and the components that a CRD's schema shows."""

import json
from collections.abc import Iterator
from typing import Any

from opfit.data.paths import lookup
from opfit.fitting.describing import SchemaField, component_words, schema_fields
from opfit.objects.crds import defined_kind, schema_of, served_versions
from opfit.objects.resource import Resource
from opfit.recipes.resources import regular_plural
from opfit.settings.affinity import AFFINITY_PARTS
from opfit.settings.table import PLACEMENT


def resource_lines(crd: Resource) -> Iterator[str]:
    """The entry for a CRD's kind, or nothing for one that has neither images nor placement."""
    (group, kind), versions = defined_kind(crd), list(served_versions(crd))
    fields = schema_fields(schema_of(crd, versions[-1])) if versions and group and kind else []
    # The items of a list are containers or the like, whose images have no default.
    images = [each for each in fields if each.role == "image" and "*" not in each.section]
    components = list(_component_lines(fields))
    if not images and not components:
        return
    plural = str(lookup(crd.outline, "spec", "names", "plural") or "")
    irregular = f", plural: {json.dumps(plural)}" if plural != regular_plural(kind) else ""
    yield f"- match: {{group: {json.dumps(group)}, kind: {json.dumps(kind)}{irregular}}}"
    if images:
        # An entry would make an image of whatever its field holds, so none is switched on unread.
        yield "  # TODO: give each the default that the operator uses while it is empty, and its `operatorSets`."
        yield "  # images:"
        for image in images:
            yield f'  #   - {{path: {".".join(image.section + image.path)}, default: "REPOSITORY:{{version}}"}}'
    yield "  # TODO: add every other pod and Job that the operator makes, even those that have no fields."
    yield "  # TODO: give each its pods' real name and `labels`, and `create: true` if it runs without its section."
    yield "  components:"
    yield from (f"    {line}" for line in components or ['- name: "{name}"'])


def _component_lines(fields: list[SchemaField]) -> Iterator[str]:
    groups: dict[tuple[tuple[str, ...], tuple[str, ...]], dict[str, SchemaField]] = {}
    for field in fields:
        group = groups.setdefault((field.section, field.stem), {})
        # A field for one pull secret is the older one, where there is also a list.
        if field.role not in ("image", "registry", "tag") and group.get(field.role, field).spelling in (
            "name",
            field.spelling,
        ):
            group[field.role] = field
    for group in groups.values():
        if "podSpec" in group:
            yield from _component_head(group["podSpec"])
            yield "  podSpec: ."
        elif not PLACEMENT.isdisjoint(group):
            yield from _component_head(next(iter(group.values())))
            yield "  fields:"
            for setting, field in group.items():
                if not (setting in AFFINITY_PARTS and "affinity" in group):
                    yield f"    {setting}: {_recipe_field(field)}"


def _recipe_field(field: SchemaField) -> str:
    entry: dict[str, Any] = {"path": ".".join(field.path)}
    if field.spelling != "native":
        entry["spelling"] = field.spelling
    if field.default:
        entry["defaults"] = [{"value": field.default}]
    return json.dumps(entry) if len(entry) > 1 else ".".join(field.path)


def _component_head(field: SchemaField) -> Iterator[str]:
    words = ["{name}", *(word for step in field.section for word in component_words(step)), *field.stem]
    if "*" in field.section:
        words.append("{key}")
    yield f'- name: "{"-".join(words)}"'
    if field.section != ("spec",):
        yield f"  at: {'.'.join(field.section)}"
        if field.is_creatable and field.role != "podSpec":
            yield "  create: true"
