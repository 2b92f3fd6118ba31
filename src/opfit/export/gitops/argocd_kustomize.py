"""The `kustomize.images` and `kustomize.patches` that fit a Kustomize source.

Argo CD adds its patches to the directory's own, which run before that kustomization's names, labels and images. So they
are written for the objects as they are at that moment, and the real kustomize confirms the result.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from opfit.data.patch import differences
from opfit.data.paths import Path, assign, lookup
from opfit.export.gitops.patches import canonical, container_images, inline_patch, patch_target
from opfit.export.selectors import Selectors
from opfit.objects.reference import Reference, parse_reference
from opfit.objects.resource import Body, Resource
from opfit.repository.argocd.model import AppSource
from opfit.repository.argocd.plain_sources import image_name, kustomization_of
from opfit.repository.kustomize import build
from opfit.repository.tree import Tree
from opfit.sources.given_values import merged_values

_AFTER_PATCHES = frozenset(
    "namespace namePrefix nameSuffix commonLabels labels commonAnnotations patchesJson6902 replicas images imageTags "
    "replacements transformers vars".split()
)
_IN_ORDER = {"sortOptions": {"order": "fifo"}}


def kustomize_fields(tree: Tree, source: AppSource, fitted: Mapping[int, Body]) -> tuple[dict[str, Any], list[str]]:
    """The source's new fields for these fitted objects, by their positions, and the objects that still differ."""
    kustomization = kustomization_of(tree, source)
    early = {key: value for key, value in kustomization.items() if key not in _AFTER_PATCHES}
    before, built = (
        [each.resource for each in build(tree, source.directory, own | _IN_ORDER)] for own in (early, kustomization)
    )
    by_ref = {source.objects[at].resource.ref: body for at, body in fitted.items()}
    wanted = [by_ref.get(each.ref, each.body) for each in built]
    # A transformer that adds or drops an object leaves no way to tell which was which.
    steps = list(zip(before, built, wanted, strict=True)) if len(before) == len(built) else []
    own = list(map(str, lookup(source.spec, "kustomize", "images") or ()))
    renamed = _renamed_images(steps, own)
    images = [*(renamed.get(image_name(each), each) for each in own), *renamed.values()]
    patches = list(_patches(steps, renamed, Selectors(before)))
    options: dict[str, Any] = {"images": list(dict.fromkeys(images))} if renamed else {}
    options |= {"patches": [*(lookup(source.spec, "kustomize", "patches") or ()), *patches]} if patches else {}
    fields = {"kustomize": options} if options else {}
    edited = kustomization_of(tree, replace(source, spec=merged_values(source.spec, fields)))
    actual = {canonical(each.resource.body) for each in build(tree, source.directory, edited)}
    return fields, [Resource(each).label for each in wanted if canonical(each) not in actual]


# An object as Argo CD's patches see it, as it is built, and as it is wanted.
_Stages = tuple[Resource, Resource, Body]


def _renamed_images(steps: list[_Stages], own: list[str]) -> dict[str, str]:
    """An item of `kustomize.images` for each name whose containers all get one new name, and one suffix or none."""
    moves: dict[str, set[tuple[str, str]]] = {}
    for early, built, wanted in (each for each in steps if each[0].kind != "CustomResourceDefinition"):
        for path, _ in container_images(early.body):
            first, old, new = (_reference(body, path) for body in (early.body, built.body, wanted))
            if first and old and new:
                # With `*`, the tag stays the kustomization's own. It would drop that one's digest.
                keeps_tag = new.suffix == old.suffix and not old.digest and first.written not in map(image_name, own)
                moves.setdefault(first.written, set()).add(
                    ("" if new == old else new.written, ":*" if keeps_tag else new.suffix)
                )
    single = ((name, *results.pop()) for name, results in moves.items() if len(results) == 1)
    return {name: f"{name}={written}{suffix}" for name, written, suffix in single if written}


def _patches(steps: list[_Stages], renamed: dict[str, str], selectors: Selectors) -> Iterator[dict[str, Any]]:
    for early, built, wanted in steps:
        body = early.body
        by_name = {
            at for at, _ in container_images(body) if (image := _reference(body, at)) and image.written in renamed
        }
        for path, _, new in differences(built.body, wanted):
            # A patch would show a Secret's data.
            if path not in by_name and (early.kind != "Secret" or path[0] == "metadata"):
                body = assign(body, path, merged_values(lookup(body, *path), new))
        if body != early.body:
            yield {"target": patch_target(early, selectors), "patch": inline_patch(early, Resource(body))}


def _reference(body: Body, path: Path) -> Reference | None:
    return parse_reference(str(lookup(body, *path)))
