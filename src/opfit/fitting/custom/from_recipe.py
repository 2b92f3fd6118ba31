"""The parts of a custom resource, as its recipe lists them."""

from collections.abc import Iterator
from typing import Any

from opfit.fitting.custom.conditions import absolute, expand, holds
from opfit.fitting.custom.operand import FieldBinding, Operand, settings_taken
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.recipes import model
from opfit.recipes.versions import still_holds


def recipe_operands(
    resource: Resource, recipe: model.Recipe, kind: model.CustomResource, version: str
) -> Iterator[Operand]:
    for described in kind.components:
        for section, key in expand(Cursor.of(resource), tuple(described.at.split("."))):
            exists = isinstance(section.value, dict)
            if not (exists or described.create or described.at == "spec") or not holds(described, section):
                continue
            names = {"name": resource.name, "key": key}
            bindings: dict[str, FieldBinding] = {
                name: _binding(field, section, names) for name, field in described.fields.items()
            }
            is_current = still_holds(version, described.versions)
            yield Operand(
                _filled(described.name, names),
                resource,
                section.path,
                _filled(described.labels, names),
                described.daemon,
                settings_taken(bindings),
                bindings=bindings,
                hint=described.hint,
                inherits=described.overrides,
                ignored_by="" if is_current else f"{recipe.name} {version or 'in its current release'}",
                # A section that its author wrote shows that the component is meant to run.
                is_running=is_current or (exists and not described.create and described.at != "spec"),
            )


def _binding(field: str | model.Field, section: Cursor, names: dict[str, str]) -> FieldBinding:
    if isinstance(field, str):
        return FieldBinding(absolute(section, field))
    return FieldBinding(
        absolute(section, field.path),
        field.spelling,
        fallback=absolute(section, field.fallback) if field.fallback else None,
        overridden_by=absolute(section, field.overridden_by) if field.overridden_by else None,
        default=next((_filled(each.value, names) for each in field.defaults if holds(each, section)), None),
        needs={absolute(section, path): value for path, value in field.needs.items()},
    )


def _filled(value: Any, names: dict[str, str]) -> Any:
    if isinstance(value, str):
        return model.PLACEHOLDER.sub(lambda match: match[1] + names.get(match[2], f"{{{match[2]}}}"), value)
    if isinstance(value, dict):
        return {key: _filled(item, names) for key, item in value.items()}
    return [_filled(item, names) for item in value] if isinstance(value, list) else value
