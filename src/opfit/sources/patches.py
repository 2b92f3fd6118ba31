"""Kustomize patches, applied by the real kustomize to objects that have been read."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from opfit.codec.emitter import dump
from opfit.data.paths import ABSENT, assign, lookup
from opfit.objects.crds import CRD_KIND, is_crd
from opfit.objects.reader import read_resources
from opfit.objects.resource import Body, Resource
from opfit.objects.secrets import is_encrypted
from opfit.sources.overlays import build_overlay
from opfit.system.errors import InputError
from opfit.system.files import scratch_directory

# An annotation by which each object is known again, whatever a patch does to its name.
INDEX = ("metadata", "annotations", "opfit.dev/index")


def patched(resources: list[Resource], patches: Sequence[Mapping[str, Any]], release: str) -> list[Resource]:
    """The objects with the patches applied.

    Each object keeps its file and line. A patch that changes nothing is refused, since its target may be gone.
    """
    for number, patch in enumerate(patches, start=1):
        result = _apply(resources, patch, f"patch {number} of the release {release}")
        if result == resources:
            raise InputError(
                f"patch {number} of the release {release} changes nothing: correct its target, or remove it"
            )
        resources = result
    return resources


def _apply(resources: list[Resource], patch: Mapping[str, Any], title: str) -> list[Resource]:
    # CRDs are most of the text, so kustomize gets them only where the patch can mean one.
    kind = lookup(patch, "target", "kind") if "target" in patch else patch["patch"]
    skips_crds = bool(kind) and CRD_KIND not in kind and ("target" not in patch or kind.isalnum())
    sent = {
        str(index): assign(each.body, INDEX, str(index))
        for index, each in enumerate(resources)
        if lookup(each.outline, "metadata", "name") and not (skips_crds and is_crd(each)) and not is_encrypted(each)
    }
    with scratch_directory() as scratch:
        Path(scratch, "objects.yaml").write_text("---\n".join(map(dump, sent.values())), encoding="utf-8")
        kustomization = dump({"resources": ["objects.yaml"], "patches": [dict(patch)]})
        Path(scratch, "kustomization.yaml").write_text(kustomization, encoding="utf-8")
        built = [each.body for each in read_resources(build_overlay(scratch, title), title)]
    by_index = {lookup(body, *INDEX): body for body in built}
    if None in by_index:
        raise InputError(f"{title} replaces an object's annotations whole: patch them key by key")
    result = []
    for index, resource in enumerate(resources):
        before, after = sent.get(str(index)), by_index.get(str(index))
        if before is None or before == after:
            result.append(resource)
        elif after is not None:
            result.append(resource.with_body(without_index(after)))
    return result


def without_index(body: Body) -> Body:
    body = assign(body, INDEX, ABSENT)
    if not lookup(body, *INDEX[:-1]):
        body = assign(body, INDEX[:-1], ABSENT)
    return dict(body)
