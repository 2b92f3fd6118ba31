"""The leader's one loop. Events only say where to look; what is done follows from the state found there."""

import threading
import time

from opfit.cluster.olm import CSV
from opfit.controller.admission.pods import PodFitter
from opfit.controller.cache import Key
from opfit.controller.reconciling.manager import Manager
from opfit.controller.reconciling.pod_watch import PodWatch
from opfit.controller.reconciling.pull_secrets import PullSecrets
from opfit.controller.reconciling.reconciler import Reconciler
from opfit.controller.reconciling.status import Observed, publish
from opfit.controller.scope import Layers
from opfit.controller.telemetry import METRICS, in_background, surviving

_TICK_SECONDS = 1
_GATHER_SECONDS = 0.05
_LONGEST_RETRY = 300


class Leader:
    """Waits for every cache in `synced`, since an empty one would look as if the Profiles were gone."""

    def __init__(self, surroundings: Manager, fitter: PodFitter, synced: list[threading.Event]) -> None:
        self._around, self._fitter, self._synced = surroundings, fitter, synced
        self._lock, self._wake = threading.Lock(), threading.Event()
        self._changed: set[Key] = set()
        self._is_leading = False
        surroundings.cache.listeners.append(self._see)
        surroundings.scope.on_change = lambda _: self._wake.set()
        in_background("leader", self._run)

    def _see(self, key: Key) -> None:
        if self._is_leading:
            with self._lock:
                self._changed.add(key)
            self._wake.set()

    def _run(self) -> None:
        for each in self._synced:
            each.wait()
        while True:
            if self._around.election.is_leader:
                with surviving("leader"):
                    self._lead()
            time.sleep(0.2)

    def _lead(self) -> None:
        election, number = self._around.election, self._around.election.term
        self._is_leading = True
        term = _Term(self._around, self._fitter, self._wake)
        try:
            while election.is_leader and election.term == number:
                self._wake.clear()
                with self._lock:
                    changed, self._changed = self._changed, set()
                term.step(changed)
                self._wake.wait(_TICK_SECONDS)
                time.sleep(_GATHER_SECONDS)
        finally:
            self._is_leading = False
            term.end()


class _Term:
    def __init__(self, surroundings: Manager, fitter: PodFitter, wake: threading.Event) -> None:
        self._around = surroundings
        self._reconciler = Reconciler(surroundings)
        self._secrets = PullSecrets(surroundings, wake.set)
        self._pods = PodWatch(surroundings, fitter)
        self._applied: dict[str, Layers] = {}
        self._retries: dict[Key, tuple[float, float]] = {}
        self._published = 0.0
        self._must_sweep = True
        for namespace in surroundings.cache.namespaces():
            for key in surroundings.cache.within(namespace):
                self._reconciler.batches.note(key)
        METRICS.gauges["missed_pods"] = lambda: len(self._pods.missed)
        METRICS.gauges["backoffs"] = lambda: len(self._reconciler.fights.backoffs()) + len(self._pods.fights.backoffs())

    def end(self) -> None:
        self._secrets.stop()
        self._pods.stop()
        del METRICS.gauges["missed_pods"], METRICS.gauges["backoffs"]

    def step(self, changed: set[Key]) -> None:
        with surviving("pull secrets"):
            self._secrets.sync()
        profiles = self._around.scope.profiles
        for namespace, keys in self._work(changed).items():
            layers, before = self._around.scope.layers(namespace), self._applied.pop(namespace, None)
            with surviving("reconcile"):
                self._schedule(keys, self._reconciler.reconcile(namespace, keys), namespace)
                if before is not layers and (layers.names or (before and before.names)):
                    self._pods.look_again(namespace)
                self._applied[namespace] = layers
        if self._must_sweep:
            with surviving("records"):
                self._reconciler.records.sweep()
                self._must_sweep = False
        # A status must not speak of a generation that has not been acted on.
        if time.monotonic() - self._published > _TICK_SECONDS / 2 and profiles is self._around.scope.profiles:
            self._published = time.monotonic()
            with surviving("status"):
                backoffs = [*self._reconciler.fights.backoffs(), *self._pods.fights.backoffs()]
                publish(
                    self._around,
                    Observed(
                        self._reconciler.outcomes,
                        [*self._secrets.problems.values()],
                        backoffs,
                        self._pods.missed.copy(),
                    ),
                )

    def _work(self, changed: set[Key]) -> dict[str, set[Key] | None]:
        """By namespace, the objects to look at, or None for all."""
        scope, cache, now = self._around.scope, self._around.cache, time.monotonic()
        self._pods.fights.expired()
        self._must_sweep |= any(key.kind == CSV and cache.get(key) is None for key in changed)
        if [key for key in changed if self._reconciler.batches.note(key)]:
            changed |= {key for key in self._reconciler.outcomes if "." in key.kind.group}
        changed |= {key for key in self._reconciler.fights.expired() if isinstance(key, Key)}
        changed |= {key for key, (due, _) in self._retries.items() if due <= now}
        by_namespace: dict[str, set[Key]] = {}
        for key in changed:
            by_namespace.setdefault(key.namespace, set()).add(key)
        present = {*cache.namespaces(), *by_namespace}
        self._applied = {name: layers for name, layers in self._applied.items() if name in present}
        stale = [name for name in present if self._applied.get(name) is not scope.layers(name)]
        if any(name in self._applied and self._applied[name].names for name in stale):
            # New settings deserve a new try.
            self._reconciler.fights.forget()
            self._pods.fights.forget()
        return {**by_namespace, **dict.fromkeys(stale)}

    def _schedule(self, keys: set[Key] | None, again: dict[Key, bool], namespace: str) -> None:
        former = {
            key: self._retries.pop(key)
            for key in list(self._retries)
            if key.namespace == namespace and (keys is None or key in keys)
        }
        for key, has_failed in again.items():
            pause = min(former[key][1] * 2 if key in former else 1 if has_failed else 0.1, _LONGEST_RETRY)
            self._retries[key] = time.monotonic() + pause, pause
