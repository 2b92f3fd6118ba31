"""Fitting a pod as it is created: its images, pull secrets and placement."""

import base64
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import msgspec

from opfit.controller.cache import Cache, Key
from opfit.controller.scope import Layers, Scope
from opfit.data.patch import json_patch
from opfit.data.paths import assign
from opfit.fitting.context import Context
from opfit.fitting.custom.operand import Operand
from opfit.fitting.discovery import discover
from opfit.fitting.pod_alone import fit_pod
from opfit.objects.crds import is_custom
from opfit.objects.resource import Body, Resource
from opfit.objects.selectors import has_labels
from opfit.profile.profile import Profile, Settings
from opfit.recipes.library import Recipes
from opfit.results.findings import has_errors
from opfit.settings.setting import Edit
from opfit.settings.table import SETTINGS

ADMITTED = "opfit.dev/profiles"
_REMEMBERED_PODS = 2048
_LARGEST_REMEMBERED = 32 * 2**10


class _PodFields(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    """Only what fitting reads, so that the pods of one template come out the same."""


class _Container(_PodFields):
    name: Any = None
    image: Any = None
    image_pull_policy: Any = None
    command: Any = None
    args: Any = None
    env: Any = None
    lifecycle: Any = None
    liveness_probe: Any = None
    readiness_probe: Any = None
    startup_probe: Any = None


class _Volume(_PodFields):
    image: Any = None


class _Spec(_PodFields):
    containers: list[_Container] | None = None
    init_containers: list[_Container] | None = None
    volumes: list[_Volume] | None = None
    node_name: str = ""
    image_pull_secrets: Any = None
    tolerations: Any = None
    node_selector: Any = None
    affinity: Any = None
    topology_spread_constraints: Any = None
    priority_class_name: Any = None
    priority: Any = None
    preemption_policy: Any = None


class _Owner(_PodFields):
    kind: str = ""
    name: str = ""
    uid: str = ""


class _Metadata(_PodFields):
    name: str = ""
    generate_name: str = ""
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    owner_references: list[_Owner] | None = None


class Pod(_PodFields):
    metadata: _Metadata
    spec: _Spec

    @property
    def owner(self) -> _Owner:
        """A pod that has none stands for itself."""
        name = self.metadata.name or self.metadata.generate_name.rstrip("-")
        return next(iter(self.metadata.owner_references or ()), None) or _Owner("Pod", name, name)

    @property
    def component_names(self) -> list[str]:
        """The name of the workload that made it, told from the owner's without asking the server."""
        owner, labels = self.owner, self.metadata.labels or {}
        if owner.kind == "ReplicaSet":
            return [owner.name.removesuffix(f"-{labels.get('pod-template-hash')}")]
        if owner.kind == "ReplicationController":
            return [labels.get("deploymentconfig", owner.name)]
        return [owner.name, re.sub(r"-[0-9]{8,}$", "", owner.name)] if owner.kind == "Job" else [owner.name]


class PodFitter:
    def __init__(self, scope: Scope, cache: Cache, recipes: Recipes, schemas: Mapping[str, Resource]) -> None:
        self._scope, self._cache, self._recipes, self._schemas = scope, cache, recipes, schemas
        self._operands: dict[str, tuple[Operand, ...]] = {}
        self._remembered = lru_cache(_REMEMBERED_PODS)(self._patch_for)
        cache.listeners.append(self._forget_operands)

    def patch(self, pod: Pod, namespace: str) -> bytes:
        """A JSON Patch in base64, or nothing."""
        layers = self._scope.layers(namespace)
        if (
            not layers.names
            or namespace == "kube-system"
            or f"{namespace}/{pod.owner.uid}" in self._scope.paused_owners
        ):
            return b""
        annotations = pod.metadata.annotations
        if annotations and "kubernetes.io/config.mirror" in annotations:
            return b""
        text, entries = msgspec.json.encode(pod.spec), tuple[int, ...]()
        is_bound = bool(pod.spec.node_name) or pod.owner.kind == "DaemonSet"
        operands = self._operands_in(namespace)
        own = [
            operand for operand in operands if operand.labels and has_labels(operand.labels, pod.metadata.labels or {})
        ]
        if layers.profile.entries:
            names = [*pod.component_names, *(operand.name for operand in own)]
            entries = layers.profile.matching_entries(names, namespace)
        work = self._remembered if len(text) < _LARGEST_REMEMBERED else self._patch_for
        is_bound |= any(operand.daemon for operand in own)
        return work(text, layers, entries, () if own else operands, is_bound, bool(annotations))

    def _patch_for(
        self,
        spec: bytes,
        layers: Layers,
        entries: tuple[int, ...],
        operands: tuple[Operand, ...],
        is_bound: bool,
        has_annotations: bool,
    ) -> bytes:
        before: Body = {"metadata": {"annotations": {}} if has_annotations else {}, "spec": msgspec.json.decode(spec)}
        profile = layers.profile
        entries = _entries_already_met(before, profile, operands, entries)
        after, findings = fit_pod(before, profile, _for_pods(profile, entries, is_bound))
        if after is before or has_errors(findings):
            return b""
        if after["spec"].get("priorityClassName") != before["spec"].get("priorityClassName"):
            # The server worked these out from the former class, and does so again only if they are absent.
            after = assign(
                after, ("spec",), {k: v for k, v in after["spec"].items() if k not in ("priority", "preemptionPolicy")}
            )
        after = assign(after, ("metadata", "annotations", ADMITTED), ",".join(layers.names))
        return base64.b64encode(msgspec.json.encode(json_patch(before, after)))

    def _forget_operands(self, key: Key) -> None:
        if "." in key.kind.group:
            self._operands.pop(key.namespace, None)

    def _operands_in(self, namespace: str) -> tuple[Operand, ...]:
        if (operands := self._operands.get(namespace)) is None:
            cached = (each for key, each in self._cache.within(namespace).items() if "." in key.kind.group)
            resources = filter(is_custom, (Resource(each.body) for each in cached))
            context = Context(list(self._schemas.values()), self._recipes, is_whole=False)
            components = discover(resources, context).components
            operands = self._operands[namespace] = tuple(each for each in components if isinstance(each, Operand))
        return operands


@lru_cache(maxsize=1024)
def _for_pods(profile: Profile, entries: tuple[int, ...], is_bound: bool) -> Settings:
    return profile.settings_of(entries).at_admission(is_pinned=is_bound)


def _entries_already_met(
    pod: Body, profile: Profile, operands: tuple[Operand, ...], entries: tuple[int, ...]
) -> tuple[int, ...]:
    """A part whose labels we do not know may have its own placement, to which the top level's must not be added."""
    for operand in operands:
        theirs = () if operand.labels else profile.matching_entries(operand.names, operand.namespace)
        if not set(theirs) <= set(entries):
            spec, rows = operand.pod_spec(), (row for row in SETTINGS.values() if row.narrows)
            placement = tuple(
                Edit(row, row.target, row.name, spec[row.name], row.merge) for row in rows if row.name in spec
            )
            if fit_pod(pod, Profile(), Settings(placement))[0] is pod:
                return theirs
    return entries
