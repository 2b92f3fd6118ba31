"""Fitting one pod by itself, as admission does."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from opfit.data.paths import lookup
from opfit.fitting.context import Context
from opfit.fitting.discovery import discover
from opfit.fitting.images.finders import find_images
from opfit.fitting.images.fitting import move_images
from opfit.fitting.pods import fit_workload
from opfit.fitting.run import Run
from opfit.objects.resource import Body, Resource
from opfit.profile.profile import Profile, Settings
from opfit.results.findings import Finding
from opfit.settings.setting import Edit, Target
from opfit.validation.placement import REQUIRED

# The API server derives these fields from a class, and does so again for a new class only if they are absent.
DERIVED_FIELDS = {"priorityClassName": ("priority", "preemptionPolicy"), "runtimeClassName": ("overhead",)}

_ALONE = Context(is_whole=False)
_HOSTNAME = "kubernetes.io/hostname"


def fit_pod(pod: Body, profile: Profile, settings: Settings) -> tuple[Body, list[Finding]]:
    """Returns `pod` itself where nothing changes. The pod must already have its ServiceAccount's pull secrets."""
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
    """An ephemeral container may have no resources, and its pod can get no new volume for it to mount."""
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
