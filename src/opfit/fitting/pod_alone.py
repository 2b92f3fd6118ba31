"""Judging and fitting one pod by itself, as admission and `audit` do."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec.structs import replace

from opfit.data.paths import lookup
from opfit.fitting.components import Component, Workload, workloads_of
from opfit.fitting.context import Context
from opfit.fitting.discovery import discover
from opfit.fitting.images.finders import find_images
from opfit.fitting.images.fitting import move_images
from opfit.fitting.pods import fit_workload
from opfit.fitting.run import Run
from opfit.objects.resource import Body, Resource
from opfit.objects.selectors import has_labels, tolerates
from opfit.objects.stored_form import is_stored_form
from opfit.profile.profile import Profile, Settings
from opfit.results.findings import Finding
from opfit.settings.setting import Edit, Target
from opfit.validation.placement import REQUIRED

# The API server derives these fields from a class, and does so again for a new class only if they are absent.
DERIVED_FIELDS = {"priorityClassName": ("priority", "preemptionPolicy"), "runtimeClassName": ("overhead",)}

_ALONE = Context(is_whole=False)
_HOSTNAME = "kubernetes.io/hostname"


class PodMatch(NamedTuple):
    """What a pod's owner and labels say about the `components` entries that it gets."""

    entries: tuple[int, ...]
    # It has to run where it is, so it is never narrowed.
    is_pinned: bool
    # The entries that it gets if it belongs to one of the operands whose pods have no known labels.
    alternatives: tuple[tuple[int, ...], ...] = ()


def match_pod(
    profile: Profile, namespace: str, owner: tuple[str, str], labels: Mapping[str, str], operands: Iterable[Component]
) -> PodMatch:
    """Finds a pod's entries by its owner's kind and name, and by the labels of the operands that it may belong to."""
    operands = list(operands)
    own = [each for each in operands if each.labels and has_labels(each.labels, labels)]
    is_daemon = owner[0] == "DaemonSet" or any(each.daemon for each in own)
    if not profile.entries:
        return PodMatch((), is_daemon)
    names = [*workload_names(*owner, labels), *(name for each in own for name in each.names)]
    entries = profile.matching_entries(names, namespace)
    unlabelled = [] if own else [each for each in operands if not each.labels and not each.daemon]
    others = dict.fromkeys(profile.matching_entries([*names, *each.names], namespace) for each in unlabelled)
    return PodMatch(entries, is_daemon, tuple(each for each in others if each != entries))


def pod_settings(pod: Body, profile: Profile, match: PodMatch) -> Settings:
    """The settings that admission gives a pod.

    A pod that has the placement of an unlabelled operand is taken for that operand's. Otherwise the entries that
    it comes closest to win, and among equals its own.
    """
    choices = [_at_admission(profile, each, match.is_pinned) for each in (match.entries, *match.alternatives)]
    if len(choices) == 1:
        return choices[0]

    def placement(settings: Settings) -> tuple[Edit, ...]:
        return tuple(edit for edit in settings.edits if edit.setting.narrows and edit.value)

    def distance(settings: Settings) -> tuple[bool, int]:
        theirs = placement(settings)
        is_placed = theirs not in ((), placement(choices[0])) and not missing_settings(pod, Settings(theirs))
        return not is_placed, len(missing_settings(pod, settings))

    return min(choices, key=distance)


@lru_cache(maxsize=1024)
def _at_admission(profile: Profile, entries: tuple[int, ...], is_pinned: bool) -> Settings:
    return profile.settings_of(entries).at_admission(is_pinned=is_pinned)


def missing_settings(pod: Body, settings: Settings) -> list[str]:
    """The names of the settings that a pod lacks, as the API server stores it."""
    workloads = workloads_of(Resource({"apiVersion": "v1", "kind": "Pod"} | pod)) if settings.edits else ()
    lacking = (edit for workload in workloads for edit in settings.edits if _lacks(workload, edit))
    return list(dict.fromkeys(edit.setting.name for edit in lacking))


def _lacks(workload: Workload, edit: Edit) -> bool:
    if edit.value is None or not edit.applies_to(workload.pod.mapping):
        return False
    if edit.field == "tolerations" and not edit.replaces:
        lasting = [each for each in (workload.pod / edit.field).sequence if lookup(each, "tolerationSeconds") is None]
        edit = replace(edit, value=[one for one in edit.value if not any(tolerates(each, one) for each in lasting)])
    # The API server adds tolerations and pull secrets of its own, so under `replace` too a pod may have more.
    merging = replace(edit, replaces=False) if edit.replaces else edit
    holders = workload.holders(edit.target, edit.container)
    # An ephemeral container is someone's debugging session, and no part of the workload.
    present = ((holder / edit.field).value for holder in holders if "ephemeralContainers" not in holder.path)
    return not all(is_stored_form(value, merging.applied_to(value)) for value in present)


def fit_pod(pod: Body, profile: Profile, settings: Settings) -> tuple[Body, list[Finding]]:
    """The fitted pod, or `pod` itself if nothing changes. It must have its ServiceAccount's pull secrets."""
    resource = Resource({"apiVersion": "v1", "kind": "Pod"} | pod)
    run = Run(discover([resource], _ALONE), profile)
    for workload in run.sites.workloads:
        fit_workload(run, workload, settings)
    if not run.mapper.is_empty:
        move_images(run, find_images([resource]))
    if not run.log.changes:
        return pod, run.findings
    return pod | {key: resource.body[key] for key in ("metadata", "spec") if key in resource.body}, run.findings


def ephemeral_edits(edits: Iterable[Edit]) -> tuple[Edit, ...]:
    """The edits that an ephemeral container can take. It may have no resources, and its pod gets no new volume."""
    edits = [edit for edit in edits if edit.target is Target.EVERY_CONTAINER]
    left_out = {edit.setting for edit in edits if edit.field in ("resources", "volumeMounts")}
    return tuple(edit for edit in edits if edit.setting not in left_out)


def is_pinned(spec: Mapping[str, Any]) -> bool:
    """Whether a pod names the nodes that it is meant for. Narrowing it further could leave it Pending for ever."""
    if spec.get("nodeName") or lookup(spec.get("nodeSelector"), _HOSTNAME):
        return True
    terms = lookup(spec.get("affinity"), "nodeAffinity", REQUIRED, "nodeSelectorTerms")
    return isinstance(terms, list) and bool(terms) and all(map(_names_nodes, terms))


def workload_names(owner_kind: str, owner_name: str, labels: Mapping[str, str]) -> list[str]:
    """The names that a pod's workload may have, derived from the pod's owner without asking the API server."""
    if owner_kind == "ReplicaSet":
        return [owner_name.removesuffix(f"-{labels.get('pod-template-hash')}")]
    if owner_kind == "ReplicationController":
        return [labels.get("deploymentconfig", owner_name)]
    if owner_kind == "Job":
        # A CronJob adds the scheduled minute to the name of each Job.
        return [owner_name, re.sub(r"-[0-9]{8,}$", "", owner_name)]
    return [owner_name]


def _names_nodes(term: Any) -> bool:
    for field, key in (("matchFields", "metadata.name"), ("matchExpressions", _HOSTNAME)):
        for requirement in lookup(term, field) or ():
            if (lookup(requirement, "key"), lookup(requirement, "operator")) == (key, "In"):
                return True
    return False
