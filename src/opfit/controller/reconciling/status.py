"""Each Profile's status and events. They are written only when they change."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from opfit.cluster.discovery import EVENT
from opfit.controller.cache import Key
from opfit.controller.informer import Name
from opfit.controller.names import FIELD_MANAGER, PROFILE
from opfit.controller.reconciling.backoff import Backoff
from opfit.controller.reconciling.manager import Manager, Problem
from opfit.controller.reconciling.reconciler import Outcome
from opfit.controller.telemetry import now_text
from opfit.data.paths import lookup
from opfit.fitting.custom.from_schema import RECIPE_HINT
from opfit.objects.resource import Body
from opfit.profile.profile import name_matches
from opfit.results.codes import Code
from opfit.results.findings import listing

_MOST_LISTED = 25
_MOST_EVENTS = 5
_TEMPLATE_ONLY = ("ports", "env", "resources", "replicas")


@dataclass(frozen=True)
class Observed:
    outcomes: dict[Key, Outcome]
    problems: list[Problem]
    backoffs: list[Backoff]
    missed: set[Name]


def publish(surroundings: Manager, observed: Observed) -> None:
    client, scope = surroundings.client, surroundings.scope
    covered = scope.covered()
    for name, profile in scope.profiles.items():
        own = {namespace: layers.problem for namespace, layers in covered.items() if name in layers.names}
        before, status = profile.get("status") or {}, _status(surroundings, profile, own, observed)
        if status != before and surroundings.election.is_leader:
            patch = [
                {"op": "test", "path": "/metadata/uid", "value": profile["metadata"]["uid"]},
                {"op": "add", "path": "/status", "value": status},
            ]
            written = client.patch(PROFILE, name, "", patch, style="json", subresource="status", manager=FIELD_MANAGER)
            profile["status"] = written["status"]
            for kind, reason, message in list(_news(before, status))[:_MOST_EVENTS]:
                client.create(EVENT, _event(profile, kind, reason, message), manager=FIELD_MANAGER)


def _status(surroundings: Manager, profile: Body, namespaces: dict[str, str], observed: Observed) -> Body:
    """`namespaces` are the Profile's, each with what is wrong with the Profiles there."""
    outcomes = {key: each for key, each in observed.outcomes.items() if key.namespace in namespaces}
    backoffs = sorted((each for each in observed.backoffs if each.namespace in namespaces), key=str)
    missed = sorted("/".join(name) for name in observed.missed if name[0] in namespaces)
    invalid = next(filter(None, namespaces.values()), "")
    problems = [
        each
        for each in (*observed.problems, *(p for o in outcomes.values() for p in o.problems))
        if each.namespace in namespaces
    ]
    problems += [] if invalid or not namespaces else _unmatched(surroundings, profile, namespaces, outcomes)
    problems.sort(key=lambda each: (not each.is_failure, each))
    fitted = sum(each.is_fitted for each in outcomes.values())
    verdicts = (
        ("Invalid", invalid),
        (
            "NoNamespace",
            "" if namespaces else "it applies in no namespace: set spec.namespaces or spec.namespaceSelector",
        ),
        ("BackedOff", "; ".join(map(_fight_text, backoffs[:3]))),
        (
            "Failed",
            next((f"{each.object} in {each.namespace}: {each.message}" for each in problems if each.is_failure), ""),
        ),
    )
    reason, message = next((pair for pair in verdicts if pair[1]), ("Fitted", f"{fitted} objects are fitted"))
    pods = (
        ("PodsMissed", f"these run without its settings until they are made anew: {listing(missed, 5)}")
        if missed
        else ("NoneMissed", "")
    )
    return {
        "observedGeneration": profile["metadata"]["generation"],
        "conditions": [
            _condition(profile, "Ready", reason == "Fitted", reason, message),
            _condition(profile, "PodsFitted", not missed, *pods),
        ],
        "namespaces": len(namespaces),
        "fitted": fitted,
        "unreached": len(problems),
        "missedPods": len(missed),
        "findings": [
            {"namespace": p.namespace, "object": p.object, "code": p.code, "message": p.message[:1000]}
            for p in problems[:_MOST_LISTED]
        ],
        "backoffs": [
            {"namespace": each.namespace, "object": each.object, "by": each.by}
            | ({"podsOf": each.pods_of} if each.pods_of else {})
            for each in backoffs[: _MOST_LISTED * 10]
        ],
    }


def _unmatched(
    surroundings: Manager, profile: Body, namespaces: dict[str, str], outcomes: dict[Key, Outcome]
) -> Iterator[Problem]:
    spec, label = profile.get("spec") or {}, f"Profile/{profile['metadata']['name']}"
    entries = [each for each in spec.get("components") or () if not each.get("optional")]
    reached = (
        {(name, key.namespace) for key, each in outcomes.items() for name in each.components} if entries else set()
    )
    for entry in entries:
        if not any(name_matches(pattern, *component) for pattern in entry["names"] for component in reached):
            owned = (
                key
                for namespace in namespaces
                for key, each in surroundings.cache.within(namespace).items()
                if each.is_owned
            )
            found = next(
                (
                    key
                    for key in owned
                    if key.kind.group and any(name_matches(p, key.name, key.namespace) for p in entry["names"])
                ),
                None,
            )
            if found is None:
                yield Problem(
                    "",
                    label,
                    Code.COMPONENT_UNMATCHED,
                    f"no workload or custom resource has a component {' or '.join(entry['names'])}",
                )
            elif lost := [name for name in _TEMPLATE_ONLY if entry.get(name) is not None]:
                message = f"{listing(lost)} cannot reach {found}, which an operator owns: {RECIPE_HINT}"
                yield Problem(found.namespace, str(found), Code.SETTING_UNREACHABLE, message)
    met = {port for each in outcomes.values() for port in each.ports}
    for move in (move for holder in (spec, *entries) for move in holder.get("ports") or ()):
        if not move.get("optional") and str(move["from"]) not in met:
            yield Problem("", label, Code.PORT_UNMATCHED, f"no workload that can be edited has the port {move['from']}")


def _fight_text(backoff: Backoff) -> str:
    what = "keeps replacing the fitted pods of" if backoff.pods_of else "keeps undoing the changes to"
    return f"{backoff.by} {what} {backoff.object} in {backoff.namespace}"


def _condition(profile: Body, kind: str, holds: bool, reason: str, message: str) -> Body:
    same = (
        each
        for each in lookup(profile, "status", "conditions") or ()
        if (each.get("type"), each.get("status")) == (kind, str(holds))
    )
    since = next((each.get("lastTransitionTime") for each in same), None) or now_text()
    generation = profile["metadata"]["generation"]
    return {
        "type": kind,
        "status": str(holds),
        "reason": reason,
        "message": message[:2000],
        "lastTransitionTime": since,
        "observedGeneration": generation,
    }


def _news(before: Body, status: Body) -> Iterator[tuple[str, str, str]]:
    known = [(each.get("reason"), each.get("observedGeneration")) for each in before.get("conditions") or ()]
    for condition in status["conditions"]:
        if (condition["reason"], condition["observedGeneration"]) not in known and condition["message"]:
            yield "Normal" if condition["status"] == "True" else "Warning", condition["reason"], condition["message"]
    for each in (each for each in status["findings"] if each not in (before.get("findings") or ())):
        yield "Warning", "Unreached", f"{each['message']} [{each['code']}]"


def _event(profile: Body, kind: str, reason: str, message: str) -> dict[str, Any]:
    name, now = profile["metadata"]["name"], now_text()
    return {
        "metadata": {"generateName": f"{name[:200]}-", "namespace": "default"},
        "involvedObject": {
            "apiVersion": PROFILE.api_version,
            "kind": PROFILE.name,
            "name": name,
            "uid": profile["metadata"]["uid"],
        },
        "type": kind,
        "reason": reason,
        "message": message[:1000],
        "source": {"component": FIELD_MANAGER},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
