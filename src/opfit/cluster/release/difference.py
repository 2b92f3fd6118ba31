"""A plan as a unified diff, with the values of Secrets masked."""

import difflib
from collections.abc import Iterator
from typing import Any

from opfit.cluster.client import Client
from opfit.cluster.release.inventory import RELEASE_KEY
from opfit.cluster.release.plan import Plan, preview
from opfit.codec.emitter import dump
from opfit.objects.identity import ObjectRef
from opfit.objects.ownership import without_server_fields
from opfit.objects.resource import Body

# kubectl's annotation repeats the whole object, a Secret's values included.
_HIDDEN_ANNOTATIONS = ("kubectl.kubernetes.io/last-applied-configuration", "deployment.kubernetes.io/revision")


def plan_diff(client: Client, plan: Plan, delete_data: bool) -> Iterator[str]:
    for step in plan.steps:
        if step.action != "unchanged":
            yield _diff(step.desired.id, step.live, preview(client, step), is_adopted=step.action == "adopted")
    yield from (_diff(each.id, each.live, None) for each in plan.leaving if each.goes(delete_data))


def _diff(identity: ObjectRef, before: Body | None, after: Body | None, *, is_adopted: bool = False) -> str:
    hidden = _HIDDEN_ANNOTATIONS if is_adopted else (*_HIDDEN_ANNOTATIONS, RELEASE_KEY)
    old, new = (_shown(body, hidden) if body else {} for body in (before, after))
    if (identity.group, identity.kind) == ("", "Secret"):
        old, new = _masked(old, new, "before"), _masked(new, old, "after")
    name = "/".join(filter(None, (identity.namespace, identity.kind, identity.name)))
    lines = [dump(_sorted(body)).splitlines(keepends=True) if body else [] for body in (old, new)]
    return "".join(difflib.unified_diff(lines[0], lines[1], f"live/{name}", f"fitted/{name}"))


def _shown(body: Body, hidden: tuple[str, ...]) -> Body:
    body = without_server_fields(body)
    annotations = body["metadata"].pop("annotations", None) or {}
    kept = {key: value for key, value in annotations.items() if key not in hidden}
    body["metadata"] |= {"annotations": kept} if kept else {}
    return body


def _masked(secret: Body, other: Body, side: str) -> Body:
    values, others = secret.get("data"), other.get("data") or {}
    if not isinstance(values, dict):
        return {key: value for key, value in secret.items() if key != "data"}
    return secret | {"data": {key: "***" if others.get(key, v) == v else f"*** ({side})" for key, v in values.items()}}


def _sorted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value)}
    return list(map(_sorted, value)) if isinstance(value, list) else value
