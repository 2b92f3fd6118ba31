"""The fields of a CRD's schema that may set something in pods. Drafts of recipes and trials start from these."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from opfit.data.paths import lookup
from opfit.fitting.custom.shapes import setting_fields, stem
from opfit.fitting.custom.switches import can_be_created
from opfit.fitting.entries import words_of
from opfit.fitting.images.recognise import REGISTRY_WORDS, REPOSITORY_WORDS, is_image_word
from opfit.objects.crds import properties
from opfit.recipes.paths import is_plain
from opfit.recipes.spellings import decode


class SchemaField(Struct, frozen=True):
    """A field whose shape or name suits one role.

    `role` is a key of a recipe's `fields`, such as `tolerations`, or one of `image`, `registry`, `tag` and `podSpec`.
    """

    # The section that holds it, from `spec` on, with * for each item of a list or a map.
    section: tuple[str, ...]
    # Its path within that section. It is empty for a `podSpec`, which is the section itself.
    path: tuple[str, ...]
    role: str
    spelling: str = "native"
    # What it is for, where one section serves several pods: `cache` for cacheTolerations.
    stem: tuple[str, ...] = ()
    # The schema's default, in Kubernetes' own shape.
    default: Any = None
    # Whether its section can be added to a resource that lacks it without switching anything on.
    is_creatable: bool = False


def schema_fields(schema: Any) -> list[SchemaField]:
    """All such fields of one version's schema, in its order."""
    return list(_fields(properties(schema).get("spec"), ("spec",), is_creatable=True))


def _fields(schema: Any, section: tuple[str, ...], *, is_creatable: bool) -> Iterator[SchemaField]:
    if items := lookup(schema, "items") or lookup(schema, "additionalProperties"):
        yield from _fields(items, (*section, "*"), is_creatable=False)
        return
    if properties(schema).keys() >= {"containers", "tolerations", "restartPolicy"}:
        yield SchemaField(section, (), "podSpec", is_creatable=is_creatable)
        return
    settings, others = setting_fields(schema)
    for each in settings:
        if all(map(is_plain, each.path)):
            default = _decoded(each.encoding, each.default)
            yield SchemaField(section, each.path, each.setting, each.encoding, each.stem, default, is_creatable)
    for name, field in others.items():
        if not is_plain(name):
            continue
        if lookup(field, "type") == "string" and (role := _image_role(name, section)):
            yield SchemaField(section, (name,), role, "native", stem(name), field.get("default"), is_creatable)
        elif isinstance(field, dict):
            yield from _fields(field, (*section, name), is_creatable=is_creatable and can_be_created(name, schema))


def _image_role(name: str, section: tuple[str, ...]) -> str:
    last = "".join(words_of(name)[-1:])
    is_in_image = any(map(is_image_word, (*words_of(section[-1]), *words_of(name))))
    if is_image_word(last) or last in REPOSITORY_WORDS or (last == "name" and is_in_image):
        return "image"
    if last in REGISTRY_WORDS:
        return "registry"
    return "tag" if last == "tag" or (last == "version" and is_in_image) else ""


def _decoded(spelling: str, default: Any) -> Any:
    try:
        return decode(spelling, default)
    except ValueError:
        return None
