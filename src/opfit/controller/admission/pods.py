"""Fitting pods at admission: new pods, ephemeral containers, and the pod templates of operators' DaemonSets."""

import base64
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import TypeVar

import msgspec

from opfit.cluster.discovery import SERVICE, SERVICE_ACCOUNT
from opfit.controller.admission.pod_fields import PODS, AdmittedPod, spec_decoder
from opfit.controller.annotation import UnreadableRecordError, annotation_of, parse_record, with_record
from opfit.controller.cache import Cache, Key
from opfit.controller.former_mirrors import following
from opfit.controller.names import DAEMON_SET
from opfit.controller.originals import changed_fields, new_record, restored
from opfit.controller.scope import Layers, ProfileScope
from opfit.controller.telemetry import log_errors
from opfit.controller.volumes import Volumes
from opfit.data.patch import json_patch
from opfit.data.paths import assign, lookup
from opfit.fitting import Context, discover
from opfit.fitting.operands import Operand
from opfit.fitting.pod_alone import (
    DERIVED_FIELDS,
    PodMatch,
    ephemeral_edits,
    fit_pod,
    is_pinned,
    match_pod,
    pod_settings,
)
from opfit.objects.crds import is_custom
from opfit.objects.original_images import CONTAINER_PREFIX, VOLUME_PREFIX
from opfit.objects.pods import is_static, pod_owner, spec_as_created
from opfit.objects.resource import Body, Resource
from opfit.objects.stored_form import is_stored_form
from opfit.objects.workloads import TEMPLATE_PATH
from opfit.profile.profile import Profile, Settings
from opfit.recipes.library import Recipes
from opfit.results.findings import has_errors
from opfit.settings.egress import PUBLIC_DOMAINS, hosts_by_port, service_hosts, service_ports
from opfit.settings.table import SETTINGS

ADMITTED = "opfit.dev/profiles"

_REMEMBERED_PODS = 2048
_LARGEST_REMEMBERED = 32 * 2**10
# Linux starts no program with a variable above 128 KiB, which this many of the longest names stay below.
_MOST_SERVICES = 600
_T = TypeVar("_T")


class PodFitter:
    """Makes the webhook's patches. Each is a JSON Patch in base64, and is empty where nothing changes."""

    def __init__(
        self, scope: ProfileScope, cache: Cache, recipes: Recipes, schemas: Mapping[str, Resource], volumes: Volumes
    ) -> None:
        self._scope, self._cache, self._recipes, self._schemas = scope, cache, recipes, schemas
        self._operands: dict[str, list[Operand]] = {}
        self._volumes = volumes
        self._service_hosts: dict[str, tuple[str, ...]] = {}
        # A change that comes while one of these two is worked out must still drop the result.
        self._lock = threading.Lock()
        self._remembered_patch = lru_cache(_REMEMBERED_PODS)(_pod_patch)
        cache.listeners.append(self._forget)

    def is_missed(self, pod: Body) -> bool:
        """Whether a stored pod lacks something that admission would have given it."""
        created = PODS.decode(msgspec.json.encode({"metadata": pod["metadata"], "spec": spec_as_created(pod)}))
        return bool(self.pod_patch(created, pod["metadata"]["namespace"], is_new=False))

    def pod_patch(self, pod: AdmittedPod, namespace: str, *, is_new: bool = True) -> bytes:
        """The patch for a pod. Only a new one can be expected to know of all the Services beside it."""
        layers, owner, labels = self._scope.layers(namespace), pod_owner(pod.metadata), pod.metadata.get("labels")
        is_paused = f"{namespace}/{owner.uid}" in self._scope.paused_owners
        if not _admits(layers, namespace) or is_static(pod.metadata) or is_paused:
            return b""
        visible = {"annotations": annotations} if (annotations := pod.metadata.get("annotations")) else {}
        if labels and _sets(layers.profile, "labels"):
            visible["labels"] = labels
        text = msgspec.json.encode({"metadata": visible, "spec": spec_decoder(layers.profile).decode(pod.spec)})
        match = self._match(owner[:2], labels, namespace, layers)
        if self._volumes.has_any(namespace) and self._would_strand(pod, namespace, layers, match):
            match = match._replace(is_pinned=True)
        needs_hosts = is_new and _sets(layers.profile, "proxy")
        hosts = self._remembered(self._service_hosts, namespace, self._hosts_in) if needs_hosts else ()
        patch = self._remembered_patch if len(text) < _LARGEST_REMEMBERED else _pod_patch
        return patch(text, layers, match, hosts, self._scope.enforces_restricted(namespace), is_new)

    def ephemeral_patch(self, pod: AdmittedPod, old: Body | None, namespace: str) -> bytes:
        """The patch for the ephemeral containers that a request adds. No others can change."""
        layers = self._scope.layers(namespace)
        if not _admits(layers, namespace):
            return b""
        present = {lookup(each, "name") for each in lookup(old, "spec", "ephemeralContainers") or ()}
        spec = msgspec.json.decode(pod.spec, type=Body)
        added = [None if lookup(each, "name") in present else each for each in spec.get("ephemeralContainers") or ()]
        match = self._match(pod_owner(pod.metadata)[:2], pod.metadata.get("labels"), namespace, layers)
        edits = ephemeral_edits(layers.profile.settings_of(match.entries).at_admission(is_pinned=True).edits)
        before = {"metadata": {}, "spec": {"ephemeralContainers": added}}
        # A condition is about the whole pod, which has the new containers among its own for that purpose.
        every = [*(spec.get("containers") or ()), *filter(None, added)]
        whole = spec | {"containers": every, "ephemeralContainers": []}
        edits = tuple(msgspec.structs.replace(edit, condition=None) for edit in edits if edit.applies_to(whole))
        return _encoded(before, _fitted(before, layers, Settings(edits)))

    def daemon_set_patch(self, daemon_set: Body, namespace: str) -> bytes:
        """The patch for a DaemonSet that has an owner. The reconciler fits the others."""
        layers, metadata = self._scope.layers(namespace), daemon_set.get("metadata")
        if not lookup(metadata, "ownerReferences") or lookup(metadata, "deletionTimestamp") or layers.problem:
            return b""
        try:
            record = parse_record(annotation_of(daemon_set))
        except UnreadableRecordError:
            return b""
        unmarked = with_record(daemon_set, None)
        original = restored(unmarked, record, lambda *_: True) if record else unmarked
        fitted = self.fitted_daemon_set(original, namespace, layers)
        if fitted == original == unmarked:
            return b""
        fields = changed_fields(original, fitted)
        return _encoded(daemon_set, with_record(fitted, new_record(fields) if fields else None))

    def fitted_daemon_set(self, original: Body, namespace: str, layers: Layers) -> Body:
        """The DaemonSet with its template fitted. That decides which nodes get a pod, so its pods come too late."""
        template = lookup(original, *TEMPLATE_PATH)
        if not _admits(layers, namespace) or not isinstance(lookup(template, "spec"), dict):
            return original
        name, labels = lookup(original, "metadata", "name") or "", lookup(template, "metadata", "labels")
        match = self._match(("DaemonSet", name), labels, namespace, layers)
        settings = layers.profile.settings_of(match.entries, daemon=True).at_admission(is_pinned=False)
        live = self._cache.get(Key(DAEMON_SET, namespace, name))
        if live and live.has_record and lookup(live.body, *TEMPLATE_PATH, "spec", "securityContext", "runAsNonRoot"):
            settings = _insisting_on_non_root(settings)
        if settings.of("imagePullSecrets") and not template["spec"].get("imagePullSecrets"):
            # Pods get their ServiceAccount's pull secrets only while they have none of their own.
            account = Key(SERVICE_ACCOUNT, namespace, template["spec"].get("serviceAccountName") or "default")
            if cached := self._cache.get(account):
                template = assign(template, ("spec", "imagePullSecrets"), cached.body["imagePullSecrets"])
        fitted = _with_original_images(template, _fitted(template, layers, settings))
        result: Body = assign(original, TEMPLATE_PATH, fitted)
        return result

    def _match(self, owner: tuple[str, str], labels: Body | None, namespace: str, layers: Layers) -> PodMatch:
        operands = self._remembered(self._operands, namespace, self._operands_in)
        return match_pod(layers.profile, namespace, owner, labels or {}, operands)

    def _would_strand(self, pod: AdmittedPod, namespace: str, layers: Layers, match: PodMatch) -> bool:
        """Whether the pod's placement would keep it from a volume that it has."""
        if b'"persistentVolumeClaim"' not in bytes(pod.spec):
            return False
        body = {"metadata": {"namespace": namespace}, "spec": msgspec.json.decode(pod.spec)}
        fitted = _fitted(body, layers, pod_settings(body, layers.profile, match))
        return bool(self._volumes.stranded(Resource({"kind": "Pod"} | body), body["spec"], fitted["spec"]))

    def _forget(self, key: Key) -> None:
        with self._lock:
            if key.is_custom:
                self._operands.pop(key.namespace, None)
            elif key.kind == SERVICE:
                self._service_hosts.pop(key.namespace, None)

    def _remembered(self, known: dict[str, _T], namespace: str, work_out: Callable[[str], _T]) -> _T:
        with self._lock:
            if namespace not in known:
                known[namespace] = work_out(namespace)
            return known[namespace]

    def _hosts_in(self, namespace: str) -> tuple[str, ...]:
        """The short names of a namespace's Services. Templates do not get them, or each new one would restart all."""
        services = {key.name: each for key, each in self._cache.within(namespace).items() if key.kind == SERVICE}
        found = service_hosts([(name, namespace) for name in services][:_MOST_SERVICES], namespace)
        for name in sorted(PUBLIC_DOMAINS & services.keys()):
            found += hosts_by_port(name, service_ports(services[name].body))
        return tuple(found)

    def _operands_in(self, namespace: str) -> list[Operand]:
        cached = (each for key, each in self._cache.within(namespace).items() if key.is_custom)
        context = Context(list(self._schemas.values()), self._recipes, is_whole=False)
        found: list[Operand] = []
        for resource in filter(is_custom, (Resource(each.body) for each in cached)):
            # One malformed resource must not keep the pods of its namespace from being fitted.
            with log_errors("operands"):
                found += [each for each in discover([resource], context).components if isinstance(each, Operand)]
        return found


def _admits(layers: Layers, namespace: str) -> bool:
    """Whether admission fits anything in the namespace. A fault in kube-system's pods could stop the cluster."""
    return bool(layers.names) and namespace != "kube-system"


def _pod_patch(
    text: bytes, layers: Layers, match: PodMatch, hosts: tuple[str, ...], is_restricted: bool, is_new: bool
) -> bytes:
    before: Body = msgspec.json.decode(text)
    match = match._replace(is_pinned=match.is_pinned or is_pinned(before["spec"]))
    settings = pod_settings(before, layers.profile, match)
    if is_restricted:
        settings = _insisting_on_non_root(settings)
    after = _fitted(before, layers, settings.with_hosts(list(hosts)) if hosts else settings)
    if after is before or (not is_new and is_stored_form(before, after)):
        return b""
    for name, derived in DERIVED_FIELDS.items():
        if after["spec"].get(name) != before["spec"].get(name):
            after = after | {"spec": {key: value for key, value in after["spec"].items() if key not in derived}}
    after = assign(_with_original_images(before, after), ("metadata", "annotations", ADMITTED), ",".join(layers.names))
    return _encoded(before, after)


def _insisting_on_non_root(settings: Settings) -> Settings:
    """The settings with `runAsNonRoot` asked for by name, so that it is set even where an image's user is unknown.

    A namespace that enforces `restricted` refuses any pod without it, and pods that run with it should keep it.
    """
    edits = (
        msgspec.structs.replace(edit, setting=SETTINGS["securityContext"])
        if edit.setting.name == "podSecurity" and lookup(edit.value, "runAsNonRoot")
        else edit
        for edit in settings.edits
    )
    return Settings(tuple(edits))


def _fitted(pod: Body, layers: Layers, settings: Settings) -> Body:
    """The fitted pod, or `pod` itself if nothing changes or it cannot be fitted."""
    profile = layers.profile
    if layers.former_mirrors:
        profile = following(layers.former_mirrors, profile, [Resource({"apiVersion": "v1", "kind": "Pod"} | pod)])
    fitted, findings = fit_pod(pod, profile, settings)
    return pod if has_errors(findings) else fitted


def _with_original_images(before: Body, after: Body) -> Body:
    moved = {key: f"{old.strip()}={new}" for key, old, new in _image_pairs(before["spec"], after["spec"]) if old != new}
    if not moved:
        return after
    path = ("metadata", "annotations")
    annotated: Body = assign(after, path, (lookup(after, *path) or {}) | moved)
    return annotated


def _image_pairs(before: Body, after: Body) -> Iterator[tuple[str, str, str]]:
    """The annotation's key for each container and image volume, with its image before and after fitting."""
    for field, prefix, path in (
        ("containers", CONTAINER_PREFIX, ("image",)),
        ("initContainers", CONTAINER_PREFIX, ("image",)),
        ("volumes", VOLUME_PREFIX, ("image", "reference")),
    ):
        for old, new in zip(before.get(field) or (), after.get(field) or (), strict=False):
            if lookup(old, "name"):
                yield f"{prefix}{old['name']}", lookup(old, *path), lookup(new, *path)


def _encoded(before: Body, after: Body) -> bytes:
    patch = json_patch(before, after)
    return base64.b64encode(msgspec.json.encode(patch)) if patch else b""


@lru_cache(maxsize=256)
def _sets(profile: Profile, setting: str) -> bool:
    return profile.sets(setting)
