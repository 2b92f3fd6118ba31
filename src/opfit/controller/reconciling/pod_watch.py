"""Pods after admission: which ones it missed, and which owners keep replacing the ones that it fitted."""

import logging
import threading
import time
from typing import NamedTuple

from opfit.cluster.discovery import CONFIG_MAP, POD, SECRET
from opfit.controller.admission.pods import ADMITTED
from opfit.controller.cache import Key
from opfit.controller.informer import Name, Watch
from opfit.controller.reconciling.backoff import Backoff, Backoffs
from opfit.controller.reconciling.manager import Manager
from opfit.controller.telemetry import log, log_errors
from opfit.data.paths import lookup
from opfit.fitting.pod_alone import workload_names
from opfit.objects.pods import is_running, pod_owner
from opfit.objects.resource import Body
from opfit.settings.ca_bundle import CA_VOLUME

# These make pods from a template, and never compare a pod with it.
_TOLERANT_OWNERS = ("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job")
_YOUNG_SECONDS = 30
_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


class _Needs(NamedTuple):
    """The names that a pod's workload may have, and the pull secrets and CA bundle that it uses."""

    names: list[str]
    objects: list[Key]


class PodWatch:
    """Watches all pods, for one term as leader."""

    def __init__(self, manager: Manager) -> None:
        self._manager = manager
        self.missed: set[Name] = set()
        # By namespace, the images that the kubelet would not start under `runAsNonRoot`.
        self.root_images: dict[str, frozenset[str]] = {}
        self.backoffs = Backoffs(limit=5, seconds=120)
        # When each fitted pod was first seen, and the backoff that its early deletion counts towards.
        self._fitted: dict[Name, tuple[float, Backoff]] = {}
        # By namespace and then by name, for the pods that use any.
        self._needs: dict[str, dict[str, _Needs]] = {}
        # The watch may deliver a pod before its own event can be put here.
        self._listed = threading.Event()
        self._watch = Watch(manager.client, POD, self._see)
        self._listed = self._watch.synced

    def close(self) -> None:
        self._watch.stop()

    def is_used(self, key: Key) -> bool:
        """Whether a pod may still need this pull secret or CA bundle."""
        return not self._listed.is_set() or any(key in each.objects for each in self._needs_in(key.namespace))

    def workload_names(self, namespace: str) -> set[str]:
        """The names of the workloads whose pods use a pull secret or a CA bundle."""
        return {name for each in self._needs_in(namespace) for name in each.names}

    def _needs_in(self, namespace: str) -> list[_Needs]:
        return list(self._needs.get(namespace, {}).values())

    def _note_needs(self, name: Name, body: Body) -> None:
        namespace, spec = name[0], body["spec"]
        objects = [Key(SECRET, namespace, each.get("name", "")) for each in spec.get("imagePullSecrets") or ()]
        if any(lookup(each, "configMap", "name") == CA_VOLUME for each in spec.get("volumes") or ()):
            objects.append(Key(CONFIG_MAP, namespace, CA_VOLUME))
        if objects:
            names = workload_names(*pod_owner(body["metadata"])[:2], body["metadata"].get("labels") or {})
            self._needs.setdefault(namespace, {})[name[1]] = _Needs(names, objects)

    def look_again(self, namespace: str) -> None:
        """Judges a namespace's pods again, after its settings have changed."""
        self.missed -= {name for name in tuple(self.missed) if name[0] == namespace}
        if not self._manager.scope.layers(namespace).names:
            return
        for page in self._manager.client.pages(POD, namespace, fields=_UNFINISHED, size=200):
            self._manager.heartbeat.beat()
            for body in page.items:
                with log_errors("pods"):
                    self._judge((namespace, body["metadata"]["name"]), body)

    def _see(self, name: Name, body: Body | None) -> None:
        if body and is_running(body):
            self._note_needs(name, body)
            if refused := _refused_as_root(body):
                self.root_images[name[0]] = self.root_images.get(name[0], frozenset()) | refused
            self._judge(name, body)
            return
        self._needs.get(name[0], {}).pop(name[1], None)
        self.missed.discard(name)
        if name not in self._fitted:
            return
        seen_at, backoff = self._fitted.pop(name)
        is_deleted = body is None or "deletionTimestamp" in body["metadata"]
        is_early = is_deleted and time.monotonic() - seen_at < _YOUNG_SECONDS
        if is_early and self.backoffs.count(backoff.pods_of, backoff):
            log("backing off from its pods", logging.WARNING, object=backoff.object, namespace=name[0], by=backoff.by)

    def _judge(self, name: Name, body: Body) -> None:
        namespace = name[0]
        if not self._manager.scope.layers(namespace).names:
            return
        if self._manager.fitter.is_missed(body):
            self.missed.add(name)
        else:
            self.missed.discard(name)
        owner, was_fitted = pod_owner(body["metadata"]), lookup(body, "metadata", "annotations", ADMITTED)
        # The pods of the first list are not new, so they do not count.
        if was_fitted and owner.kind not in _TOLERANT_OWNERS and self._listed.is_set():
            by = str(lookup(body, "metadata", "managedFields", 0, "manager") or "its operator")
            backoff = Backoff(namespace, f"{owner.kind}/{owner.name}", by, f"{namespace}/{owner.uid}")
            self._fitted.setdefault(name, (time.monotonic(), backoff))


def _refused_as_root(pod: Body) -> set[str]:
    """The images of the containers that wait because of `runAsNonRoot`, which only the kubelet's message says."""
    statuses = (
        each for sort in ("initContainerStatuses", "containerStatuses") for each in lookup(pod, "status", sort) or ()
    )
    return {each["image"] for each in statuses if "runAsNonRoot" in str(lookup(each, "state", "waiting", "message"))}
