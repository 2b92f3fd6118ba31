"""Post-renderers for what a chart's values cannot carry, which helm-controller runs as kustomizations."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from opfit.codec.emitter import dump
from opfit.codec.loader import load
from opfit.data.patch import differences, json_pointer
from opfit.data.paths import assign, lookup
from opfit.export.gitops.patches import container_images, inline_patch
from opfit.export.selectors import Selectors
from opfit.export.values.derive import Derived, Remainder
from opfit.export.values.renderer import Rendering
from opfit.export.values.report import not_carried
from opfit.objects.resource import Resource
from opfit.repository.post_render import is_hook
from opfit.repository.record import PATCH_MARK
from opfit.results.findings import Finding

_GUARD_NOTE = "# It changes nothing, and fails if the chart no longer has this object.\n"
_MERGE_KEYS = ("name", "containerPort", "port", "mountPath", "topologyKey", "ip")
_IMAGE = re.compile(r"(.*?)((?::[\w.-]+)?(?:@sha256:\w+)?)")
_FIX = "run `opfit controller`, which fits pods as they are created"
_HOOK_FIX = "with helm-controller 1.6 or later, set spec.postRenderStrategy: combined"


class PatchContext(Struct, frozen=True):
    """What decides whether a patch can be relied on."""

    # The chart's objects at its next revision, with other secrets and generated values. None if it then fails.
    variant: Rendering | None
    has_secrets: bool
    # As in `DeployedRelease.post_render_strategy`.
    strategy: str
    knows_namespace: bool
    # Whether a container's image is renamed wherever it stands, which leaves its tag to the chart.
    renames_images: bool


class PostRenderers(Struct, frozen=True):
    """The post-renderers for one release."""

    # These run first.
    images: list[dict[str, str]]
    patches: list[dict[str, Any]]
    # One for each change that they cannot be relied on for either.
    findings: list[Finding]


def post_renderers(derived: Derived, context: PatchContext) -> PostRenderers:
    result, selectors = PostRenderers([], [], []), Selectors(derived.objects)
    renames = _renames(derived, context) if context.renames_images else {}
    result.images.extend({"name": old, "newName": new} for old, new in renames.items())
    for remainder in derived.remainders:
        rendered = remainder.rendered
        patch = inline_patch(_renamed(rendered, renames), remainder.fitted)
        if obstacle := _obstacle(remainder, derived, patch, context):
            result.findings.extend(not_carried(derived, remainder, _FIX, obstacle))
            continue
        if not context.knows_namespace and selectors.has_namesake(rendered):
            obstacle = "another object has its kind and name, and the release's namespace is unknown"
            result.findings.extend(not_carried(derived, remainder, "give the release's namespace with -n", obstacle))
            continue
        if is_hook(rendered) and context.strategy not in ("combined", "separate"):
            obstacle = "it is a hook, which Flux may hide from post-renderers"
            result.findings.extend(not_carried(derived, remainder, _HOOK_FIX, obstacle))
            if context.strategy == "nohooks":
                continue
        if load(patch):
            result.patches.extend(_patches(remainder, patch, selectors, context))
    return result


def _patches(remainder: Remainder, patch: str, selectors: Selectors, context: PatchContext) -> Iterator[dict[str, Any]]:
    rendered, target = remainder.rendered, selectors.target(remainder.rendered)
    if not context.knows_namespace:
        target.pop("namespace", None)
    pattern = _name_pattern(rendered, (context.variant or {}).get(remainder.identity, rendered))
    yield {"target": target | ({"name": pattern} if pattern else {}), "patch": PATCH_MARK + patch}
    # A guard has to find its object in each run of the post-renderer.
    is_in_every_run = context.strategy == "combined" or (context.strategy != "separate" and not is_hook(rendered))
    is_lasting = (
        remainder.is_always_there and not pattern and remainder.identity in (context.variant or [remainder.identity])
    )
    if is_in_every_run and context.knows_namespace and is_lasting:
        yield from _guard(remainder.fitted)


def _obstacle(remainder: Remainder, derived: Derived, patch: str, context: PatchContext) -> str:
    """Why this patch cannot be written. It is empty if it can."""
    rendered, variant = remainder.rendered, (context.variant or {}).get(remainder.identity)
    if remainder.identity.is_static:
        return "no post-renderer sees it"
    if remainder.fitted is rendered:
        return "with the derived values, opfit no longer sees where to patch it"
    is_renamed = variant is not None and variant.name != rendered.name and not _name_pattern(rendered, variant)
    if is_renamed or remainder.identity in derived.randomly_named or not lookup(rendered.body, "metadata", "name"):
        return "it has another name each time, so no patch can select it"
    if exposes_secret_data(rendered, patch):
        return "a patch would put its data into this file"
    if context.has_secrets and (variant is None or _holds_difference(patch, rendered, variant)):
        return "a patch would put a value from a Secret into this file"
    if variant and _holds_difference(patch, rendered, variant):
        return "the field is another in each revision, so a patch would freeze it"
    return ""


def exposes_secret_data(resource: Resource, patch: str) -> bool:
    """Whether a patch of this object would hold a part of a Secret's data."""
    return resource.kind == "Secret" and any(not each["path"].startswith("/metadata/") for each in load(patch))


def _holds_difference(patch: str, resource: Resource, variant: Resource) -> bool:
    """Whether the patch names a field that the two renderings of an object differ in, or a section with one."""
    changed = [f"{json_pointer(path)}/" for path, _, _ in differences(resource.body, variant.body)]
    named = [f"{each['path']}/" for each in load(patch)]
    return any(one.startswith(other) or other.startswith(one) for one in changed for other in named)


def _name_pattern(resource: Resource, variant: Resource) -> str:
    """A regular expression for a name that holds the release's revision, which is 1 here and 2 in the variant."""
    one, other = (re.split(r"(\d+)", each.name) for each in (resource, variant))
    pairs = list(zip(one, other, strict=False))
    if (
        one == other
        or len(one) != len(other)
        or any(a != b and (a.lstrip("0"), b.lstrip("0")) != ("1", "2") for a, b in pairs)
    ):
        return ""
    return "".join(a.replace(".", r"\.") if a == b else "[0-9]+" for a, b in pairs)


def _name_and_tag(image: str) -> tuple[str, str]:
    parts = _IMAGE.fullmatch(image)
    return (parts[1], parts[2]) if parts else (image, "")


def _renames(derived: Derived, context: PatchContext) -> dict[str, str]:
    """The new name of each image that gets the same one in all containers, and keeps its tag."""
    remainders = {each.rendered: each for each in derived.remainders}
    outcomes: dict[str, set[str]] = {}
    for resource in {*derived.objects, *remainders}:
        remainder = remainders.get(resource)
        variant = (context.variant or {}).get(remainder.identity) if remainder else None
        for path, image in container_images(resource.outline):
            (name, tag), (new, new_tag) = map(
                _name_and_tag, (image, str(lookup((remainder.fitted if remainder else resource).body, *path)))
            )
            is_secret = context.has_secrets and (variant is None or lookup(variant.body, *path) != image)
            outcomes.setdefault(name, set()).add(name if is_secret or tag != new_tag else new)
    return {name: min(new) for name, new in sorted(outcomes.items()) if len(new) == 1 and name not in new}


def _renamed(resource: Resource, renames: dict[str, str]) -> Resource:
    body = resource.body
    for path, image in container_images(body):
        name, tag = _name_and_tag(image)
        body = assign(body, path, renames[name] + tag) if name in renames else body
    return resource.with_body(body)


def _guard(resource: Resource) -> Iterator[dict[str, str]]:
    """A patch that fails if the object is gone: an empty strategic merge without a target."""
    # The merge would also drop one of two list items that share a key.
    if not _repeats_a_key(resource.body):
        metadata = {
            key: value for key, value in resource.body["metadata"].items() if key in ("name", "namespace") and value
        }
        empty = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}
        yield {"patch": PATCH_MARK + _GUARD_NOTE + dump(empty)}


def _repeats_a_key(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_repeats_a_key, value.values()))
    if not isinstance(value, list):
        return False
    keys = Counter((key, str(item[key])) for item in value for key in _merge_keys(item))
    return any(count > 1 for count in keys.values()) or any(map(_repeats_a_key, value))


def _merge_keys(item: Any) -> list[str]:
    """The keys by which a list's item may be merged. Several mounts may have the name of one volume."""
    found = [key for key in _MERGE_KEYS if lookup(item, key) is not None]
    return ["mountPath"] if "mountPath" in found else found
