"""Values that a chart generates stay as they are in the tree, from where a cluster may have them already."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path as File
from typing import Any

from msgspec import Struct

from opfit.actions.release import Release
from opfit.cluster.release.templates import Template, decoded, encoded
from opfit.codec.emitter import dump
from opfit.data.patch import differences
from opfit.data.paths import Path, assign, format_path, lookup
from opfit.objects.identity import ObjectRef
from opfit.objects.reader import read_resources
from opfit.objects.resource import Body, Resource
from opfit.sources.unstable import Renderer, as_in_second
from opfit.system.errors import InputError, OperationError


class GeneratedField(Struct, frozen=True):
    """A field that differs between two renders. `parts` are its generated stretches, if it is text."""

    path: Path
    parts: list[str]
    is_encoded: bool

    @property
    def is_checksum(self) -> bool:
        return "template" in self.path and self.path[-2:-1] == ("annotations",)


Generated = dict[ObjectRef, list[GeneratedField]]


def generated_in(release: Release, resources: list[Resource], renderer: Renderer) -> Generated:
    """What is still generated after the patches. An object whose name is generated has no fields."""
    pairs = {first.ref: (first, second) for first, second in renderer.unstable(release.namespace)}
    generated: Generated = {}
    for each in resources:
        ref = ref_before_patches(each)
        if ref not in pairs:
            continue
        first, second = pairs[ref]
        fields = list(_generated_fields(each, as_in_second(each, first, second)))
        if fields and ref != each.ref:
            raise InputError(
                f"a patch of the release {release.name} renames or moves {first.label}, "
                "so the value that the chart generates in it would be replaced on every run\n"
                "fix: set its name, or the value, with the chart's values"
            )
        if fields or (first is second and ref == each.ref):
            generated[each.ref] = fields
    return generated


def ref_before_patches(resource: Resource) -> ObjectRef:
    if resource.is_as_read or resource.origin is None:
        return resource.ref
    return Resource(resource.origin.body, None, resource.default_namespace).ref


def _generated_fields(first: Resource, second: Resource) -> Iterator[GeneratedField]:
    for path, one, other in differences(first.body, second.body):
        is_encoded = first.kind == "Secret" and path[0] == "data"
        is_text = isinstance(one, str) and isinstance(other, str)
        parts = Template.of(decoded(one, is_encoded), decoded(other, is_encoded)).generated if is_text else []
        yield GeneratedField(path, parts, is_encoded)


def with_earlier_values(
    files: dict[str, str], generated: Mapping[str, list[GeneratedField]], tree: File
) -> dict[str, str]:
    """Only the generated parts are kept, so a change beside one in the same text still gets through."""
    bodies = {name: _body(files[name]) for name in generated}
    earlier = {name: _read(tree / name) for name in generated}
    known: dict[str, str] = {}
    # A Secret is where a value lives, so it is read last, and wins over the copies in other objects.
    for name in sorted(generated, key=lambda name: bodies[name]["kind"] == "Secret"):
        for field in generated[name]:
            known |= _earlier_parts(field, bodies[name], earlier[name], tree / name)

    def restore(*, checksums: bool) -> dict[str, str]:
        for name, fields in generated.items():
            for field in (each for each in fields if each.is_checksum == checksums):
                bodies[name] = _restored(field, bodies[name], earlier[name], known)
        return files | {name: dump(body) for name, body in bodies.items()}

    result = restore(checksums=False)
    # A checksum's job is to restart the pods when their configuration changes.
    configuration = (name for name in result if name.startswith(("secret-", "configmap-")))
    is_same = all(_body(result[name]) == _read(tree / name) for name in configuration)
    return restore(checksums=True) if is_same else result


def _earlier_parts(field: GeneratedField, body: Body, earlier: Any, file: File) -> dict[str, str]:
    now, before = lookup(body, *field.path), lookup(earlier, *field.path)
    if not (field.parts and isinstance(now, str) and isinstance(before, str)):
        return {}
    found = _template(decoded(now, field.is_encoded), field.parts).read(decoded(before, field.is_encoded))
    if body["kind"] == "Secret" and not found:
        raise OperationError(
            f"{file}: {format_path(field.path)} has changed around its generated part, which cannot be found any more\n"
            "fix: set the value with the chart's values, or delete the file to have a new one generated"
        )
    return found


def _restored(field: GeneratedField, body: Body, earlier: Any, known: Mapping[str, str]) -> Body:
    value = lookup(body, *field.path)
    if field.parts and isinstance(value, str):
        text = _template(decoded(value, field.is_encoded), field.parts).filled(known)
        value = encoded(text, field.is_encoded)
    elif value is not None:
        value = lookup(earlier, *field.path)
    restored: Body = body if value is None else assign(body, field.path, value)
    return restored


def _template(text: str, parts: list[str]) -> Template:
    """The parts were found before fitting, which may have changed the text between them."""
    fixed, found = [], []
    for part in parts:
        before, match, after = text.partition(part)
        if match:
            fixed.append(before)
            found.append(part)
            text = after
    return Template([*fixed, text], found)


def _body(text: str) -> Any:
    """The file of an object also holds the empty documents that stood around it in the chart."""
    return next((each.body for each in read_resources(text)), None)


def _read(file: File) -> Any:
    with suppress(OSError, InputError):
        return _body(file.read_text(encoding="utf-8", errors="replace"))
    return None
