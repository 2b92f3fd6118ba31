"""A HelmRelease's `postRenderers`: the user's own, which run first, and opfit's patches for what values cannot carry.

helm-controller runs each as a kustomization of what Helm has rendered. That never includes `crds/`. It includes hooks
unless `postRenderStrategy` is `nohooks`, which is how older controllers behave, and a feature gate makes the default.
"""

import pathlib
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from typing import Any

from opfit.codec.emitter import dump
from opfit.data.paths import ABSENT, assign, lookup
from opfit.export.gitops.files import field
from opfit.export.gitops.record import removed
from opfit.export.kustomize import guarded_patch
from opfit.export.selectors import Selectors
from opfit.export.values.derive import Derived, Remainder
from opfit.export.values.renderer import Rendering
from opfit.export.values.report import not_carried
from opfit.objects.reader import read_resources
from opfit.objects.resource import Body, Resource
from opfit.results.findings import Finding
from opfit.sources.overlays import build_overlay
from opfit.system.errors import InputError

_PATH = ("spec", "postRenderers")
_MARK = "# Written by opfit, which replaces this patch on its next run.\n"
_GUARD_NOTE = "# It changes nothing, and fails if the chart no longer has this object.\n"
_POSITION = ("metadata", "annotations", "opfit.dev/position")
_MERGE_KEYS = ("name", "containerPort", "port", "mountPath", "topologyKey", "ip")
_SHORTEST_SECRET = 4
_FIX = "run `opfit controller`, which fits pods as they are created"


def without_patches(release: Resource) -> Body:
    renderers = []
    for index, renderer in enumerate(field(release, _PATH, list)):
        patches = field(release, (*_PATH, index, "kustomize", "patches"), list)
        others = [each for each in patches if not str(lookup(each, "patch")).startswith(_MARK)]
        if others == patches:
            renderers.append(renderer)
        elif others or lookup(renderer, "kustomize", "images"):
            renderers.append(assign(renderer, ("kustomize", "patches"), others or ABSENT))
    if renderers == field(release, _PATH, list):
        return release.body
    body: Body = assign(release.body, _PATH, renderers or ABSENT)
    return body


def own_post_render(release: Resource) -> Callable[[Rendering], Rendering] | None:
    """The release's post-renderers as a function, so that values are judged by what reaches the cluster."""
    steps = [field(release, (*_PATH, index, "kustomize"), dict) for index in range(len(field(release, _PATH, list)))]
    shows_hooks = _strategy(release) != "nohooks"

    def post_render(rendering: Rendering) -> Rendering:
        shown = [key for key, each in rendering.items() if not key.is_static and (shows_hooks or not _is_hook(each))]
        text = "---\n".join(dump(assign(rendering[key].body, _POSITION, f"n{at}")) for at, key in enumerate(shown))
        with tempfile.TemporaryDirectory(prefix="opfit-") as scratch:
            for step in steps:
                pathlib.Path(scratch, "rendered.yaml").write_text(text, encoding="utf-8")
                pathlib.Path(scratch, "kustomization.yaml").write_text(_kustomization(step), encoding="utf-8")
                try:
                    text = build_overlay(scratch)
                except InputError as error:
                    raise InputError(str(error).replace(scratch, f"the postRenderers of {release.label}")) from None
        result = {key: each for key, each in rendering.items() if key not in shown}
        for resource in read_resources(text):
            # A patch that replaces all annotations takes the position with them.
            position = lookup(resource.body, *_POSITION)
            key = (
                shown[int(position[1:])] if position else next(k for k in shown if rendering[k].label == resource.label)
            )
            body = removed(resource.body, _POSITION) if position else resource.body
            result[key] = Resource(body, rendering[key].origin, rendering[key].default_namespace)
        return {key: result[key] for key in rendering if key in result}

    return post_render if any(steps) else None


def add_patches(
    release: Resource, derived: Derived, secrets: Collection[str], *, knows_namespace: bool
) -> list[Finding]:
    """Gives a finding for each change that a patch cannot be relied on for either."""
    patches: list[dict[str, Any]] = []
    findings: list[Finding] = []
    strategy, selectors = _strategy(release), Selectors(derived.objects)
    for remainder in derived.remainders:
        patch = guarded_patch(remainder.rendered, remainder.fitted)
        is_hook = _is_hook(remainder.rendered)
        if obstacle := _obstacle(remainder, derived, patch, secrets):
            findings += not_carried(derived, remainder, _FIX, obstacle)
            continue
        if not knows_namespace and selectors.has_namesake(remainder.rendered):
            obstacle = "another object has its kind and name, and the release's namespace is unknown"
            findings += not_carried(derived, remainder, "give the release's namespace with -n", obstacle)
            continue
        if is_hook and strategy not in ("combined", "separate"):
            fix = "with helm-controller 1.6 or later, set spec.postRenderStrategy: combined"
            findings += not_carried(derived, remainder, fix, "it is a hook, which Flux may hide from post-renderers")
            if strategy == "nohooks":
                continue
        target = selectors.target(remainder.rendered)
        if not knows_namespace:
            target.pop("namespace", None)
        patches.append({"target": target, "patch": _MARK + patch})
        # A guard has to find its object in each run of the post-renderer.
        is_in_every_run = strategy == "combined" or (strategy != "separate" and not is_hook)
        if is_in_every_run and knows_namespace and remainder.is_always_there:
            patches += _guard(remainder.fitted)
    if patches:
        release.body = assign(release.body, _PATH, [*field(release, _PATH, list), {"kustomize": {"patches": patches}}])
    return findings


def _obstacle(remainder: Remainder, derived: Derived, patch: str, secrets: Collection[str]) -> str:
    if remainder.identity.is_static:
        return "no post-renderer sees it"
    if remainder.fitted is remainder.rendered:
        return "with the derived values, opfit no longer sees where to patch it"
    if remainder.identity in derived.randomly_named or not lookup(remainder.rendered.body, "metadata", "name"):
        return "it has another name each time, so no patch can select it"
    if remainder.rendered.kind == "Secret" and "/metadata/" not in patch:
        return "a patch would put its data into this file"
    if any(len(secret) >= _SHORTEST_SECRET and secret in patch for secret in secrets):
        return "a patch would put a value from a Secret into this file"
    return ""


def _guard(resource: Resource) -> Iterator[dict[str, str]]:
    """A patch whose target is gone does nothing, but an empty strategic merge without a target fails."""
    # The merge would also drop one of two list items that share a key.
    if not _repeats_a_key(resource.body):
        metadata = {
            key: value for key, value in resource.body["metadata"].items() if key in ("name", "namespace") and value
        }
        empty = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}
        yield {"patch": _MARK + _GUARD_NOTE + dump(empty)}


def _repeats_a_key(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_repeats_a_key, value.values()))
    if not isinstance(value, list):
        return False
    keys = Counter((key, str(item[key])) for item in value for key in _merge_keys(item))
    return any(count > 1 for count in keys.values()) or any(map(_repeats_a_key, value))


def _merge_keys(item: Any) -> list[str]:
    """Mounts are merged by their path, and several may have the name of one volume."""
    found = [key for key in _MERGE_KEYS if lookup(item, key) is not None]
    return ["mountPath"] if "mountPath" in found else found


def _kustomization(step: dict[str, Any]) -> str:
    """The two deprecated fields are those of the beta versions of HelmRelease."""
    patches = [
        *(step.get("patches") or ()),
        *({"patch": dump(each)} for each in step.get("patchesStrategicMerge") or ()),
        *({**each, "patch": dump(each.get("patch"))} for each in step.get("patchesJson6902") or ()),
    ]
    return dump({"resources": ["rendered.yaml"], "patches": patches, "images": step.get("images") or []})


def _strategy(release: Resource) -> str:
    strategy: str = field(release, ("spec", "postRenderStrategy"), str)
    return strategy


def _is_hook(resource: Resource) -> bool:
    return bool(lookup(resource.outline, "metadata", "annotations", "helm.sh/hook"))
