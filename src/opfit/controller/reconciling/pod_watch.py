"""Pods after admission: which ones it missed, and whose owner keeps replacing the ones that it fitted."""

import logging
import time

import msgspec

from opfit.cluster.discovery import POD
from opfit.controller.admission.pods import ADMITTED, Pod, PodFitter
from opfit.controller.informer import Name, Watch
from opfit.controller.reconciling.backoff import Backoff, Fights
from opfit.controller.reconciling.manager import Manager
from opfit.controller.telemetry import log
from opfit.data.paths import lookup
from opfit.objects.resource import Body

# These make pods from a template, and never compare a pod with it.
_TOLERANT_OWNERS = ("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job")
_YOUNG_SECONDS = 30
_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


class PodWatch:
    def __init__(self, surroundings: Manager, fitter: PodFitter) -> None:
        self._around, self._fitter = surroundings, fitter
        self.missed: set[Name] = set()
        self.fights = Fights(rounds=5, seconds=120)
        self._young: dict[Name, tuple[float, Backoff]] = {}
        self._watch = Watch(surroundings.client, POD, self._see)

    def stop(self) -> None:
        self._watch.stop()

    def look_again(self, namespace: str) -> None:
        """After the settings there have changed."""
        is_covered = self._around.scope.layers(namespace).names
        self.missed -= {name for name in tuple(self.missed) if name[0] == namespace}
        for page in self._around.client.pages(POD, namespace, fields=_UNFINISHED, size=200) if is_covered else ():
            for body in page.items:
                self._judge((namespace, body["metadata"]["name"]), body)

    def _see(self, name: Name, body: Body | None) -> None:
        is_going = body is None or "deletionTimestamp" in body["metadata"]
        if body is not None and not is_going and lookup(body, "status", "phase") not in ("Succeeded", "Failed"):
            self._judge(name, body)
            return
        self.missed.discard(name)
        born, backoff = self._young.pop(name, (0, None))
        is_early = is_going and time.monotonic() - born < _YOUNG_SECONDS
        if (
            backoff
            and is_early
            and not self.fights.is_paused(backoff.pods_of)
            and self.fights.is_fight(backoff.pods_of)
        ):
            log("backing off from its pods", logging.WARNING, object=backoff.object, namespace=name[0], by=backoff.by)
            self.fights.pause(backoff.pods_of, backoff)

    def _judge(self, name: Name, body: Body) -> None:
        if not self._around.scope.layers(name[0]).names:
            return
        # Where it runs by now is no reason to spare it.
        pod = msgspec.convert(body | {"spec": body["spec"] | {"nodeName": ""}}, Pod)
        (self.missed.add if self._fitter.patch(pod, name[0]) else self.missed.discard)(name)
        owner = pod.owner
        if (
            ADMITTED in (pod.metadata.annotations or {})
            and owner.kind not in _TOLERANT_OWNERS
            and self._watch_is_live()
        ):
            by = str(lookup(body, "metadata", "managedFields", 0, "manager") or "its operator")
            self._young.setdefault(
                name, (time.monotonic(), Backoff(name[0], f"{owner.kind}/{owner.name}", by, f"{name[0]}/{owner.uid}"))
            )

    def _watch_is_live(self) -> bool:
        """Pods of the first list are not young."""
        return hasattr(self, "_watch") and self._watch.synced.is_set()
