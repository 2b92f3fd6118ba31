"""The `resources` of a drafted recipe: the image fields and the components that a CRD's schema shows."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from opfit.data.paths import lookup
from opfit.fitting.custom.encodings import decode
from opfit.fitting.custom.shapes import setting_of, stem
from opfit.fitting.entries import words_of
from opfit.objects.crds import defined_kind, properties, schema_of, served_versions
from opfit.objects.resource import Resource
from opfit.recipes.resources import regular_plural
from opfit.settings.affinity import AFFINITY_PARTS

_PLACEMENT = frozenset(("tolerations", "affinity", "nodeAffinity", "nodeSelector"))
_WRAPPERS = frozenset(("spec", "specs", "template", "pod", "config"))

_Steps = tuple[str, ...]


def resource_lines(crd: Resource) -> Iterator[str]:
    """Nothing for a kind that has neither images nor placement."""
    (group, kind), versions = defined_kind(crd), list(served_versions(crd))
    spec = properties(schema_of(crd, versions[-1])).get("spec") if versions and group and kind else None
    sections = list(_sections(spec, ("spec",)))
    images = [line for path, schema in sections for line in _image_lines(path, schema)]
    components = [line for path, schema in sections for line in _component_lines(path, schema)]
    if not images and not components:
        return
    plural = str(lookup(crd.outline, "spec", "names", "plural") or "")
    irregular = f", plural: {json.dumps(plural)}" if plural != regular_plural(kind) else ""
    yield f"- match: {{group: {json.dumps(group)}, kind: {json.dumps(kind)}{irregular}}}"
    if images:
        # An entry would make an image of whatever its field holds, so none is switched on unread.
        yield "  # TODO: give each the default that the operator uses while it is empty, and its `operatorSets`."
        yield "  # images:"
        yield from (f"  #   {line}" for line in images)
    yield "  # TODO: add every other pod and Job that the operator makes, even those that have no fields."
    yield "  # TODO: give each its pods' real name and `labels`, and `create: true` if it runs without its section."
    yield "  components:"
    yield from (f"    {line}" for line in components or ['- name: "{name}"'])


def _sections(schema: Any, path: _Steps) -> Iterator[tuple[_Steps, Any]]:
    """Each mapping that a recipe's path can name, without the insides of pod specs and of settings."""
    if inner := lookup(schema, "items") or lookup(schema, "additionalProperties"):
        yield from _sections(inner, (*path, "*"))
    elif properties(schema):
        yield path, schema
        if not _is_pod_spec(schema):
            for name, field in _fields(schema).items():
                if not setting_of(name, field):
                    yield from _sections(field, (*path, name))


def _fields(schema: Any) -> dict[str, Any]:
    return {name: field for name, field in properties(schema).items() if re.fullmatch(r"[\w-]+", name, re.ASCII)}


def _is_pod_spec(schema: Any) -> bool:
    return properties(schema).keys() >= {"containers", "tolerations", "restartPolicy"}


def _image_lines(path: _Steps, schema: Any) -> Iterator[str]:
    # The items of a list are containers or the like, whose images have no default.
    if "*" not in path:
        for name, field in _fields(schema).items():
            if words_of(name)[-1:] == ("image",) and lookup(field, "type") == "string":
                yield f'- {{path: {".".join((*path, name))}, default: "REPOSITORY:{{version}}"}}'


def _component_lines(path: _Steps, schema: Any) -> Iterator[str]:
    if _is_pod_spec(schema):
        yield from _component_head(path, ())
        yield "  podSpec: ."
        return
    groups: dict[_Steps, dict[str, dict[str, Any]]] = {}
    for name, field in _fields(schema).items():
        if found := setting_of(name, field):
            setting, spelling = found
            group = groups.setdefault(stem(name, setting), {})
            if setting not in group or group[setting].get("spelling") == "name":
                group[setting] = _recipe_field(name, spelling, field.get("default"))
    for words, fields in groups.items():
        if not _PLACEMENT.isdisjoint(fields):
            yield from _component_head(path, words)
            yield "  fields:"
            for setting, field in fields.items():
                if not (setting in AFFINITY_PARTS and "affinity" in fields):
                    yield f"    {setting}: {json.dumps(field) if len(field) > 1 else field['path']}"


def _recipe_field(name: str, spelling: str, default: Any) -> dict[str, Any]:
    """A recipe takes the place of the schema, so it has to repeat the schema's default."""
    field: dict[str, Any] = {"path": name}
    if spelling != "native":
        field["spelling"] = spelling
    if default:
        with suppress(ValueError):
            field["defaults"] = [{"value": decode(spelling, default)}]
    return field


def _component_head(path: _Steps, words: _Steps) -> Iterator[str]:
    own = [word for step in path for word in words_of(step) if word not in _WRAPPERS]
    key = ["{key}"] if "*" in path else []
    name = "-".join(("{name}", *own, *words, *key))
    yield f'- name: "{name}"'
    if path != ("spec",):
        yield f"  at: {'.'.join(path)}"
