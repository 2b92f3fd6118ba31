"""A plan as a unified diff, with secret values masked."""

import base64
import difflib
import re
from collections.abc import Iterator, Set
from dataclasses import dataclass
from typing import Any

from opfit.cluster.release.inventory import RELEASE_KEY
from opfit.cluster.release.plan import InstallPlan
from opfit.cluster.release.steps import Step
from opfit.codec.emitter import dump
from opfit.data.paths import ABSENT, lookup
from opfit.generated.given import SHORTEST_INSIDE
from opfit.generated.texts import texts_in
from opfit.objects.identity import ObjectRef
from opfit.objects.ownership import without_server_fields
from opfit.objects.resource import Body
from opfit.objects.secrets import is_secret

# kubectl's annotation repeats the whole object, a Secret's values included.
_HIDDEN_ANNOTATIONS = ("kubectl.kubernetes.io/last-applied-configuration", "deployment.kubernetes.io/revision")
_PLAIN_IN_SECRETS = ("apiVersion", "kind", "metadata", "type", "immutable")
_URL_USER = re.compile(r"://[^/\s]+@")


@dataclass(frozen=True)
class _Masking:
    """Masks the variables that a profile sets, and secret texts wherever they stand."""

    variables: Set[str]
    texts: list[str]
    # The objects that are masked whole as Secrets are, as `Kind/name`.
    objects: Set[str]

    def of(self, value: Any, other: Any, side: str, *, hides_all: bool = False) -> Any:
        """The value with its secrets masked. One that differs from `other`, on the other side, names its side."""
        if isinstance(value, dict):
            is_variable = isinstance(value.get("name"), str) and value["name"] in self.variables
            return {
                key: self.of(
                    inner,
                    other.get(key, ABSENT) if isinstance(other, dict) else ABSENT,
                    side,
                    hides_all=hides_all or key in self.variables or (is_variable and key == "value"),
                )
                for key, inner in value.items()
            }
        if isinstance(value, list):
            others = other if isinstance(other, list) else []
            return [
                self.of(each, _partner(each, at, others), side, hides_all=hides_all) for at, each in enumerate(value)
            ]
        stars = "***" if other in (value, ABSENT) else f"*** ({side})"
        if hides_all:
            return stars
        if not isinstance(value, str):
            return value
        for text in self.texts:
            value = value.replace(text, stars)
        return _URL_USER.sub(f"://{stars}@", value)


def plan_diff(plan: InstallPlan, variables: Set[str]) -> Iterator[str]:
    """The diff of each object that changes. The values of these environment `variables` are masked."""
    texts = sorted((text for text in _secret_texts(plan) if len(text) >= SHORTEST_INSIDE), key=len, reverse=True)
    decrypted = {item.id.label for item in plan.stored.inventory.items if item.is_decrypted}
    masking = _Masking(variables, texts, {*plan.context.decrypted, *decrypted})
    yield from _hook_diffs(plan, "pre", masking)
    yield from (_step_diff(step, masking) for step in plan.steps if step.action != "unchanged")
    yield from (_diff(each.id, each.live, None, masking) for each in plan.removal.going)
    yield from _hook_diffs(plan, "post", masking)


def _secret_texts(plan: InstallPlan) -> set[str]:
    """What a chart generates, and those of the user's values, old or new, that were decrypted or end in a Secret."""
    charts = [*plan.context.charts, *(plan.stored.inventory.charts or ())]
    texts = texts_in([lookup(chart.values, *path) for chart in charts for path in chart.secret_paths])
    secrets = [step for step in (*plan.steps, *plan.hook_steps) if is_secret(step.desired.resource)]
    stored = texts_in([lookup(body, "data") for step in secrets for body in (step.live, step.desired.body)])
    texts |= {text for text in texts_in([chart.values for chart in charts]) if _base64(text) in stored}
    return {*plan.preserved.texts, *map(_base64, texts), *(line for text in texts for line in text.splitlines())}


def _base64(text: str) -> str:
    return base64.b64encode(text.encode(errors="replace")).decode()


def _hook_diffs(plan: InstallPlan, phase: str, masking: _Masking) -> Iterator[str]:
    for hook in plan.hooks(phase):
        yield f"# {phase}-{plan.event} hook: {hook.desired.id}\n"
        if hook.action != "unchanged":
            yield _step_diff(hook, masking)


def _step_diff(step: Step, masking: _Masking) -> str:
    identity, live = step.desired.id, None if step.action == "created" else step.live
    text = _diff(identity, live, step.after or step.desired.body, masking, shows_owner=step.action == "adopted")
    if step.action == "recreated":
        return f"# deleted and created anew: {identity}\n{text}"
    return text or f"# only the owners of its fields change: {identity}\n"


def _diff(
    identity: ObjectRef, before: Body | None, after: Body | None, masking: _Masking, *, shows_owner: bool = False
) -> str:
    hidden = _HIDDEN_ANNOTATIONS if shows_owner else (*_HIDDEN_ANNOTATIONS, RELEASE_KEY)
    old, new = (_shown(body, hidden) if body else {} for body in (before, after))
    hides_all = (identity.group, identity.kind) == ("", "Secret") or identity.label in masking.objects

    def lines(body: Body, other: Body, side: str) -> list[str]:
        masked = {
            key: masking.of(value, other.get(key, ABSENT), side, hides_all=hides_all and key not in _PLAIN_IN_SECRETS)
            for key, value in body.items()
        }
        return dump(_sorted(masked)).splitlines(keepends=True) if body else []

    name = "/".join(filter(None, (identity.namespace, identity.kind, identity.name)))
    return "".join(
        difflib.unified_diff(lines(old, new, "before"), lines(new, old, "after"), f"live/{name}", f"fitted/{name}")
    )


def _partner(item: Any, index: int, others: list[Any]) -> Any:
    if name := lookup(item, "name"):
        return next((each for each in others if lookup(each, "name") == name), ABSENT)
    if item in others:
        return item
    return others[index] if index < len(others) else ABSENT


def _shown(body: Body, hidden: tuple[str, ...]) -> Body:
    body = without_server_fields(body)
    annotations = body["metadata"].pop("annotations", None) or {}
    kept = {key: value for key, value in annotations.items() if key not in hidden}
    body["metadata"] |= {"annotations": kept} if kept else {}
    return body


def _sorted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value, key=str)}
    return list(map(_sorted, value)) if isinstance(value, list) else value
