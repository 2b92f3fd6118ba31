"""A Profile's status, worked out from what the leader has observed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

import msgspec

from opfit.controller.cache import Cache, Key
from opfit.controller.informer import Name
from opfit.controller.reconciling.backoff import Backoff
from opfit.controller.reconciling.plan import Problem
from opfit.controller.reconciling.reconciler import ObjectState
from opfit.controller.scope import MOST_MIRRORS, Layers, recorded_mirrors, status_items
from opfit.controller.telemetry import now_text, without_credentials
from opfit.objects.resource import Body
from opfit.profile.load import profile_from_objects
from opfit.profile.profile import Profile, ProfileEntry
from opfit.recipes.library import RECIPE_HINT
from opfit.results.codes import Code
from opfit.results.findings import Finding, listing
from opfit.settings.setting import Target, is_set
from opfit.settings.table import SETTINGS

_MOST_FINDINGS = 25
_MOST_BACKOFFS = 250
# These cannot reach a workload through its pods.
_TEMPLATE_ONLY = ("ports", *(name for name, row in SETTINGS.items() if not row.at_admission))


@dataclass(frozen=True)
class Observed:
    """What the leader knows about all namespaces."""

    outcomes: Mapping[Key, ObjectState]
    # The problems that belong to no fitted object.
    problems: list[Problem]
    backoffs: list[Backoff]
    missed_pods: set[Name]


def profile_status(profile: Body, namespaces: Mapping[str, Layers], observed: Observed, cache: Cache) -> Body:
    """The status of a Profile that applies in these namespaces."""
    outcomes = {key: each for key, each in observed.outcomes.items() if key.namespace in namespaces}
    backoffs = sorted(each for each in observed.backoffs if each.namespace in namespaces)
    missed = sorted("/".join(name) for name in observed.missed_pods if name[0] in namespaces)
    invalid = next((layers.problem for layers in namespaces.values() if layers.problem), "")
    problems = [each for each in observed.problems if each.namespace in namespaces]
    problems += [problem for outcome in outcomes.values() for problem in outcome.problems]
    if namespaces and not invalid:
        problems += _profile_problems(profile, namespaces, outcomes, cache)
    problems.sort(key=lambda each: (not each.is_failure, each))
    fitted = sum(each.is_fitted for each in outcomes.values())

    if invalid:
        reason, message = "Invalid", invalid
    elif not namespaces:
        reason, message = "NoNamespace", "it applies in no namespace: set spec.namespaces or spec.namespaceSelector"
    elif backoffs:
        reason, message = "BackedOff", "; ".join(map(_backoff_text, backoffs[:3]))
    elif problems and problems[0].is_failure:
        reason, message = "Failed", f"{problems[0].object} in {problems[0].namespace}: {problems[0].message}"
    else:
        reason, message = "Fitted", f"{fitted} objects are fitted"
    return {
        "observedGeneration": profile["metadata"]["generation"],
        "conditions": [
            _condition(profile, "Ready", reason == "Fitted", reason, message),
            _pods_fitted(profile, missed),
        ],
        "namespaces": len(namespaces),
        "fitted": fitted,
        "unreached": len(problems),
        "missedPods": len(missed),
        "findings": [_finding(each) for each in problems[:_MOST_FINDINGS]],
        "backoffs": [_backoff(each) for each in backoffs[:_MOST_BACKOFFS]],
        "usedMirrors": _used_mirrors(profile, namespaces),
    }


def _profile_problems(
    body: Body, namespaces: Mapping[str, Layers], outcomes: Mapping[Key, ObjectState], cache: Cache
) -> Iterator[Problem]:
    """What the Profile asks for, and no object could take."""
    profile, label = _parsed(msgspec.json.encode(body.get("spec") or {})), f"Profile/{body['metadata']['name']}"
    found: list[Problem] = [Problem("", label, Code.SETTING_UNREACHABLE, each) for each in _not_carried(profile)]
    components = ((name, key.namespace) for key, each in outcomes.items() for name in each.components)
    for entry in profile.unmatched_entries(components) if profile.entries else []:
        found += _unmatched_entry(entry, label, namespaces, cache)
    if lost := [name for name in _TEMPLATE_ONLY if name != "ports" and is_set(profile.spec.get(name))]:
        found += [_unreachable(key, lost) for key in _owned(namespaces, cache) if key.is_workload]
    met = {port for ports in {each.met_ports for each in outcomes.values()} for port in ports}
    for values in (profile.spec, *(entry.values for entry in profile.entries)):
        for move in values.get("ports") or ():
            if not move.get("optional") and str(move["from"]) not in met:
                message = f"no workload that can be edited has the port {move['from']}"
                found.append(Problem("", label, Code.PORT_UNMATCHED, message))
    for problem in found:
        if profile.without_accepted([Finding("warning", problem.code, problem.object, "", problem.message)]):
            yield problem


@lru_cache(maxsize=256)
def _parsed(spec: bytes) -> Profile:
    return profile_from_objects([{"spec": msgspec.json.decode(spec)}])


def _not_carried(profile: Profile) -> Iterator[str]:
    if profile.namespace_moves:
        yield "the controller cannot move live objects, and ignores moveNamespaces: use it with opfit install or render"
    for name, row in SETTINGS.items():
        if row.target is Target.METADATA and is_set(profile.spec.get(name)):
            yield (
                f"{name} reach workloads, pods, Services, the ConfigMaps of workloads and fitted custom resources, "
                "but no other kind, since the controller may not patch those"
            )


def _unmatched_entry(
    entry: ProfileEntry, label: str, namespaces: Mapping[str, Layers], cache: Cache
) -> Iterator[Problem]:
    """Reports an entry without a component. One for an owned workload still reaches that workload's pods."""
    key = next((key for key in _owned(namespaces, cache) if entry.matches(key.name, key.namespace)), None)
    if key is None:
        message = f"no workload or custom resource has a component {' or '.join(entry.names)}"
        yield Problem("", label, Code.COMPONENT_UNMATCHED, message)
    elif lost := [name for name in _TEMPLATE_ONLY if entry.values.get(name) is not None]:
        yield _unreachable(key, lost)


def _owned(namespaces: Mapping[str, Layers], cache: Cache) -> Iterator[Key]:
    """The workloads and custom resources that operators own."""
    for namespace in namespaces:
        yield from (key for key, cached in cache.within(namespace).items() if cached.is_owned and key.kind.group)


def _unreachable(key: Key, settings: list[str]) -> Problem:
    message = f"{listing(settings)} cannot reach {key}, which an operator owns: {RECIPE_HINT}"
    return Problem(key.namespace, str(key), Code.SETTING_UNREACHABLE, message)


def _used_mirrors(profile: Body, namespaces: Mapping[str, Layers]) -> list[Body]:
    """The mirrors that the Profile has had. After a restart, they tell which images a former one had moved."""
    used = list(recorded_mirrors(profile))
    for layers in dict.fromkeys(namespaces.values()):
        used += layers.former_mirrors
        if not layers.problem:
            used += _parsed(msgspec.json.encode(profile.get("spec") or {})).images.mirrors
    return [msgspec.to_builtins(each) for each in dict.fromkeys(used)][-MOST_MIRRORS:]


def _finding(problem: Problem) -> Body:
    message = without_credentials(problem.message)[:1000]
    return {"namespace": problem.namespace, "object": problem.object, "code": str(problem.code), "message": message}


def _backoff(backoff: Backoff) -> Body:
    item = {"namespace": backoff.namespace, "object": backoff.object, "by": backoff.by}
    return item | {"podsOf": backoff.pods_of} if backoff.pods_of else item


def _backoff_text(backoff: Backoff) -> str:
    what = "keeps replacing the fitted pods of" if backoff.pods_of else "keeps undoing the changes to"
    return f"{backoff.by} {what} {backoff.object} in {backoff.namespace}"


def _pods_fitted(profile: Body, missed: list[str]) -> Body:
    if not missed:
        return _condition(profile, "PodsFitted", True, "NoneMissed", "")
    message = f"these run without its settings until they are recreated: {listing(missed, 5)}"
    return _condition(profile, "PodsFitted", False, "PodsMissed", message)


def _condition(profile: Body, kind: str, holds: bool, reason: str, message: str) -> Body:
    since = None
    for each in status_items(profile, "conditions"):
        if (each.get("type"), each.get("status")) == (kind, str(holds)):
            since = each.get("lastTransitionTime")
    return {
        "type": kind,
        "status": str(holds),
        "reason": reason,
        "message": without_credentials(message)[:2000],
        "lastTransitionTime": since or now_text(),
        "observedGeneration": profile["metadata"]["generation"],
    }
