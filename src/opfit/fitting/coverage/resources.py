"""Custom resources that lead to pulls of images which they do not name."""

from collections.abc import Iterator
from typing import Any

from opfit.data.paths import format_path, lookup
from opfit.fitting.coverage.gap import REDIRECT, Gap
from opfit.fitting.custom.olm import installs_bundles
from opfit.fitting.custom.pod_specs import pod_specs_in
from opfit.fitting.custom.switches import is_off
from opfit.fitting.discovery import Sites
from opfit.fitting.entries import words_of
from opfit.fitting.images.finders import FoundImages
from opfit.fitting.images.recognise import MACHINE_WORDS
from opfit.fitting.images.site import is_container_image, is_declaration
from opfit.objects.crds import is_crd, is_custom, properties, schema_at, schema_of
from opfit.objects.cursor import Cursor
from opfit.objects.olm import is_csv
from opfit.objects.resource import Resource
from opfit.recipes.conditions import leads_to
from opfit.results.codes import Code
from opfit.results.findings import listing


def resource_gaps(resources: list[Resource], sites: Sites, found: FoundImages) -> Iterator[Gap]:
    has_defaults = _gives_defaults(found)
    for resource in resources:
        if installs_bundles(resource):
            message = f"{resource.label} leads to bundles and operators whose images are named inside a catalog"
            fix = f"install a bundle's directory instead, or copy the catalog's images and {REDIRECT}"
            summary = "the images inside its catalog"
            yield Gap(Code.IMAGE_UNREACHABLE, Cursor.of(resource, ("spec",)), "", summary, message, fix)
        elif not has_defaults and (unset := _unaccounted_images(resource, sites)):
            fields = listing((format_path(each.path) for each in unset), 4)
            message = f"{resource.label} leaves {fields} unset, so its operator picks an image that is not known"
            fix = f"set it, or give its default in a recipe, or add that to images.extra and {REDIRECT}"
            yield Gap(Code.IMAGE_UNREACHABLE, unset[0], "", f"{fields} is unset", message, fix)


def _unaccounted_images(resource: Resource, sites: Sites) -> list[Cursor]:
    """The image fields that are unset, and that no recipe speaks for."""
    entry = sites.context.recipes.unproven_entry(resource)
    if sites.context.recipes.describes(resource) and not entry:
        return []
    crd = sites.known.crd_of(resource)
    unset = _unset_images(resource, schema_of(crd, resource.version) if crd else None)
    paths = entry.paths if entry else []
    return [field for field in unset if not any(leads_to(field.path, path) for path in paths)]


def _gives_defaults(found: FoundImages) -> bool:
    """Whether an operator is given images or a registry for its pods, by env var, arg or ConfigMap."""
    places = [image.site for image in found.images] + [prefix.site for prefix in found.prefixes]
    return any(
        not (is_container_image(site) or is_declaration(site))
        for site in places
        if is_csv(site.resource) or not (is_custom(site.resource) or is_crd(site.resource))
    )


def _unset_images(resource: Resource, schema: Any) -> list[Cursor]:
    spec, spec_schema = Cursor.of(resource, ("spec",)), properties(schema).get("spec")
    if any(map(_is_image_field, properties(spec_schema))) or any(map(_is_image_field, spec.mapping)):
        return list(_unset_fields(spec, spec_schema))
    pods = pod_specs_in(spec, spec_schema)
    of_pods = [each / "image" for pod in pods for each in (pod / "containers").items() if not (each / "image").value]
    return of_pods or list(_unset_fields(spec, spec_schema))


def _unset_fields(section: Cursor, schema: Any) -> Iterator[Cursor]:
    """The image fields of the outermost sections that have any. One further in usually only overrides those."""
    if is_off(section.mapping, schema):
        return
    fields = {name: each for name, each in properties(schema).items() if _is_image_field(name, each)}
    yield from (section / name for name, each in fields.items() if not _is_given(section / name, each))
    if not fields:
        for name, inner in section.fields():
            yield from _unset_fields(inner, schema_at(schema, name))
        for item in section.items():
            yield from _unset_fields(item, lookup(schema, "items"))


def _is_image_field(name: str, schema: Any = None) -> bool:
    words = words_of(name)
    is_named = words[-1:] == ("image",) or words[-2:] == ("image", "name")
    return is_named and MACHINE_WORDS.isdisjoint(words) and lookup(schema, "type") in (None, "string", "object")


def _is_given(field: Cursor, schema: Any) -> bool:
    """Whether an image is set. One that is a section needs its name, and not just a tag or a pull policy."""
    parts = [name for name in properties(schema) if name in ("repository", "name", "image", "registry")]
    if parts and not lookup(schema, "default"):
        return any(_is_given(field / name, properties(schema)[name]) for name in parts)
    return bool(field.value or lookup(schema, "default"))
