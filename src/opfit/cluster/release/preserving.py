"""Putting a release's generated values back into its objects, from the cluster and from the inventory."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from opfit.cluster.release.desired import Desired
from opfit.cluster.release.inventory import Inventory, Item
from opfit.cluster.release.options import ReleaseContext
from opfit.cluster.release.ownership import after_write, is_remade, plan_write
from opfit.data.paths import ABSENT, assign, lookup
from opfit.generated.detection import generated_keys
from opfit.generated.fields import RenderedTwice
from opfit.generated.preservation import Preserved, preserve
from opfit.generated.texts import texts_in
from opfit.objects.data import has_keys
from opfit.objects.hooks import hook_events
from opfit.objects.identity import ObjectRef
from opfit.objects.resource import Body
from opfit.objects.secrets import is_secret

_FIX = "set the value in the chart's values, or add --regenerate to replace all that the chart generates"
_POD_ANNOTATIONS = ("spec", "template", "metadata", "annotations")
_CHECKSUM = re.compile("checksum|hash", re.IGNORECASE)

Lives = Mapping[ObjectRef, Body | None]


def with_kept_values(
    objects: Sequence[Desired], lives: Lives, moved: Sequence[Body], before: Inventory, context: ReleaseContext
) -> tuple[list[Desired], Preserved]:
    """The objects with their earlier generated values. `moved` are the live objects that leave the release."""
    items = {item.id: item for item in before.items}
    namesakes = {(each["kind"], each["metadata"]["name"]): each for each in moved}

    def previous(each: Desired) -> Body | None:
        # A hook that runs is made anew, so what its last run had is out of date.
        if is_remade(each):
            return None
        last = items[each.id].last if each.id in items else None
        return lives[each.id] or last or namesakes.get((each.id.kind, each.id.name))

    objects = [_with_generated_keys(each, lives[each.id], items.get(each.id)) for each in objects]
    rendered = [
        RenderedTwice(e.resource, e.id, e.body, e.second_render or e.body, previous(e), context.options.regenerate)
        for e in objects
        if e.second_render or is_secret(e.resource)
    ]
    is_unfinished = before.status in ("pending", "failed")
    kept = preserve(rendered, fix=_FIX, given=context.value_layers, is_first=is_unfinished and not context.is_upgrade)
    result = _with_bodies(objects, kept.bodies)
    # A checksum over generated values cannot be worked out, and its job is to restart the pods when they change.
    is_quiet = not is_unfinished and not any(_changes_keys(each, lives[each.id]) for each in result)
    if is_quiet:
        result = _with_bodies(objects, kept.with_checksums)
    return [_with_live_checksums(e, lives[e.id], items.get(e.id), is_quiet=is_quiet) for e in result], kept


def _with_bodies(objects: Sequence[Desired], bodies: Mapping[ObjectRef, Body]) -> list[Desired]:
    return [each.with_body(bodies[each.id]) if each.id in bodies else each for each in objects]


def _with_generated_keys(desired: Desired, live: Body | None, before: Item | None) -> Desired:
    """Marks the generated keys. One that `lookup` finds no longer differs between renders, so the inventory tells."""
    if not has_keys(desired.resource.outline):
        return desired
    is_looked_up, keys = desired.id in desired.context.looked_up, set(before.generated if before else ())
    if not is_looked_up:
        # A value that the source has come to hold is no longer the only copy.
        keys -= {key for key in keys if lookup(desired.body, "data", key) == (lookup(live, "data", key) or ABSENT)}
    keys |= generated_keys(desired.body, desired.second_render or desired.body)
    if not keys and is_looked_up and desired.id.kind == "Secret":
        keys = set(desired.body.get("data") or ())
    return replace(desired, generated_keys=tuple(sorted(keys))) if keys else desired


def _changes_keys(desired: Desired, live: Body | None) -> bool:
    """Whether the install changes what a Secret or ConfigMap holds."""
    if not has_keys(desired.resource.outline) or hook_events(desired.resource):
        return False
    if live is None:
        return True
    write = plan_write(desired, live, adopts=not desired.is_ours(live))
    return (after_write(live, write).get("data") or {}) != (live.get("data") or {})


def _with_live_checksums(desired: Desired, live: Body | None, before: Item | None, *, is_quiet: bool) -> Desired:
    """Keeps a pod's checksum that only differs because `lookup` now finds the value which it covers.

    A first render computes it over another random value than the Secret gets, so the second would restart the pods.
    """
    present = lookup(live, *_POD_ANNOTATIONS)
    if not (live and present and desired.context.looked_up) or is_remade(desired):
        return desired
    follows_first_render = is_quiet and (not desired.is_ours(live) or bool(before and before.has_generated))
    given = texts_in([chart.values for chart in desired.context.charts])
    checksums = {
        key: value
        for key, value in (lookup(desired.body, *_POD_ANNOTATIONS) or {}).items()
        if _CHECKSUM.search(key) and present.get(key, value) != value and value not in given
        if follows_first_render or (before and before.checksums.get(key) == value)
    }
    body = desired.body
    for key in checksums:
        body = assign(body, (*_POD_ANNOTATIONS, key), present[key])
    return replace(desired.with_body(body), checksums=checksums) if checksums else desired
