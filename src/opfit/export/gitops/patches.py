"""Changes to a Kustomization's objects, as files of kustomize's PatchTransformer.

Kustomize runs a kustomization's `transformers` last, even after the patches, images and components that Flux adds.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from opfit.codec.emitter import dump
from opfit.codec.loader import load
from opfit.data.paths import Path, assign, lookup
from opfit.export.kustomize import guarded_patch
from opfit.export.selectors import Selectors
from opfit.objects.resource import Body, Resource
from opfit.output.names import slug
from opfit.repository.flux.objects import Applied

_ANNOTATIONS = ("metadata", "annotations")
# What kustomize adds to the name of a ConfigMap or Secret that it generates.
_NAME_HASH = re.compile(r"-[bcdfghkmt24-9]{10}\b")


class ObjectPatch(Struct, frozen=True):
    """One file of an overlay."""

    name: str
    object: Applied
    text: str
    # The object with this patch and those before it. It is None for a file that is kept from the last export.
    result: Body | None


def file_stems(objects: list[Applied]) -> dict[Applied, str]:
    """A name for each object's files, which stays the same when other objects come and go."""
    short = {each: slug(each.resource.kind, _without_hash(each.resource)) for each in objects}
    counts = Counter(short.values())
    long = {
        each: stem if counts[stem] == 1 else slug(stem, each.resource.namespace, each.resource.group)
        for each, stem in short.items()
    }
    counts = Counter(long.values())
    return {each: stem if counts[stem] == 1 else f"{stem}-{at}" for at, (each, stem) in enumerate(long.items())}


def inline_patch(old: Resource, new: Resource) -> str:
    """A guarded JSON patch. Kustomize trims its text, so a comment protects the line break of a block at its end."""
    if lookup(old.body, *_ANNOTATIONS) and not lookup(new.body, *_ANNOTATIONS):
        # Kustomize keeps notes of its own there, so the annotations have to go one by one.
        new = new.with_body(assign(new.body, _ANNOTATIONS, {}))
    patch = guarded_patch(old, new)
    return patch if load(patch.strip()) == load(patch) else f"{patch}# End of the patch.\n"


def patch_target(resource: Resource, selectors: Selectors) -> dict[str, str]:
    """The `target` for a built object. A generator's hash is added to its name after the last patch."""
    target = selectors.target(resource)
    if _without_hash(resource) != resource.name:
        target["name"] = f"{target['name'].rpartition('-')[0]}(-[a-z0-9]{{10}})?"
    return target


def container_images(value: Any, path: Path = ()) -> Iterator[tuple[Path, str]]:
    """The images that kustomize renames: those in every list that is called `containers` or `initContainers`."""
    if path[-2:-1] in (("containers",), ("initContainers",)) and isinstance(lookup(value, "image"), str):
        yield (*path, "image"), value["image"]
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from container_images(item, (*path, step))


def object_patch(name: str, applied: Applied, before: Body, after: Body, selectors: Selectors) -> ObjectPatch:
    """The PatchTransformer for one object, which fails if that is no longer as it was `before`."""
    transformer = {
        "apiVersion": "builtin",
        "kind": "PatchTransformer",
        "metadata": {"name": name.removesuffix(".yaml")},
        "target": patch_target(applied.built, selectors),
        "patch": inline_patch(Resource(before), Resource(after)),
    }
    return ObjectPatch(name, applied, dump(transformer), after)


def unexpected(
    built: Iterable[Resource], objects: list[Applied], results: dict[Applied, Body | None], added: list[Body]
) -> list[str]:
    """The objects that a build should have and lacks, or has in another form. A result of None may be anything."""
    built = list(built)
    unknown = {each.built.ref for each, result in results.items() if result is None}
    unchanged = {_text_of(each.built) for each in objects if each not in results} & set(map(_text_of, built))
    expected = [each.built.with_body(body) if (body := results.get(each)) else each.built for each in objects]
    wanted, actual = (
        {
            canonical(each.body): each.label
            for each in side
            if each.ref not in unknown and _text_of(each) not in unchanged
        }
        for side in ([*expected, *map(Resource, added)], built)
    )
    return sorted({(wanted | actual)[each] for each in wanted.keys() ^ actual.keys()})


def _text_of(resource: Resource) -> str | None:
    """The text of an object that has not been changed, which spares parsing it."""
    return resource.origin.document.text if resource.origin and resource.is_as_read else None


def canonical(body: Body) -> str:
    """An object as a text without generators' hashes, which follow the content."""
    return _NAME_HASH.sub("", json.dumps(body, sort_keys=True))


def _without_hash(resource: Resource) -> str:
    is_generated = resource.kind in ("ConfigMap", "Secret") and _NAME_HASH.fullmatch(resource.name[-11:])
    return resource.name[:-11] if is_generated else resource.name
