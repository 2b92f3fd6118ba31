"""The leader's one loop. Events only say where to look, and what is done follows from the state found there."""

import threading
import time
from contextlib import ExitStack, closing
from typing import NamedTuple

from opfit.cluster.olm import CSV
from opfit.controller.cache import Key
from opfit.controller.reconciling.ca_bundles import CaBundles
from opfit.controller.reconciling.manager import Manager
from opfit.controller.reconciling.plan import Problem
from opfit.controller.reconciling.pod_watch import PodWatch
from opfit.controller.reconciling.publishing import publish
from opfit.controller.reconciling.pull_secrets import PullSecrets
from opfit.controller.reconciling.reconciler import Reconciler
from opfit.controller.reconciling.status import Observed
from opfit.controller.reconciling.writer import WriteResult
from opfit.controller.scope import Layers
from opfit.controller.telemetry import BACKOFFS, MISSED_PODS, in_background, log_errors
from opfit.results.codes import Code

_TICK_SECONDS = 1
_GATHER_SECONDS = 0.05
_FIRST_RETRY = {WriteResult.STALE: 0.1, WriteResult.FAILED: 1}
_LONGEST_RETRY = 300


class Leader:
    """Reconciles while this replica leads. It waits for `synced`, since an empty cache would look like no Profiles."""

    def __init__(self, manager: Manager, synced: list[threading.Event]) -> None:
        self._manager, self._synced = manager, synced
        self._lock, self._wake = threading.Lock(), threading.Event()
        self._changed: set[Key] = set()
        self._is_leading = False
        manager.cache.listeners.append(self._see)
        manager.scope.on_change = self._wake.set
        in_background("leader", self._run)

    def _see(self, key: Key) -> None:
        if self._is_leading:
            with self._lock:
                self._changed.add(key)
            self._wake.set()

    def _run(self) -> None:
        while True:
            self._manager.heartbeat.beat()
            if self._manager.election.is_leader and all(each.is_set() for each in self._synced):
                self._is_leading = True
                with log_errors("leader"):
                    self._lead()
                self._is_leading = False
            time.sleep(0.2)

    def _lead(self) -> None:
        election, number = self._manager.election, self._manager.election.term
        with ExitStack() as cleanups:
            term = _Term(self._manager, self._wake, cleanups)
            while election.is_leader and election.term == number:
                self._wake.clear()
                with self._lock:
                    changed, self._changed = self._changed, set()
                term.step(changed)
                self._wake.wait(_TICK_SECONDS)
                time.sleep(_GATHER_SECONDS)


class _Retry(NamedTuple):
    due: float
    pause: float


class _Term:
    """What the leader knows during one term. It is rebuilt each time, since another replica may have led."""

    def __init__(self, manager: Manager, wake: threading.Event, cleanups: ExitStack) -> None:
        """`cleanups` ends the term's watches, also if it fails to begin."""
        self._manager = manager
        self._pods = cleanups.enter_context(closing(PodWatch(manager)))
        self._reconciler = Reconciler(manager, self._pods.root_images)
        self._known_root_images: dict[str, frozenset[str]] = {}
        self._secrets = cleanups.enter_context(closing(PullSecrets(manager, self._pods, wake.set)))
        for gauge in (MISSED_PODS, BACKOFFS):
            cleanups.callback(gauge.set, 0)
        self._ca_bundles = CaBundles(manager, self._pods)
        self._backoffs = (self._reconciler.writer.backoffs, self._pods.backoffs)
        self._applied: dict[str, Layers] = {}
        self._retries: dict[Key, _Retry] = {}
        self._published = 0.0
        self._must_sweep = True
        for namespace in manager.cache.namespaces():
            for key in manager.cache.within(namespace):
                self._reconciler.operators.track(key)

    def step(self, changed: set[Key]) -> None:
        self._manager.heartbeat.beat()
        profiles = self._manager.scope.profiles
        with log_errors("CA bundles"):
            self._ca_bundles.sync()
        self._copy_pull_secrets()
        work = self._work(changed)
        for namespace, keys in work.items():
            self._manager.heartbeat.beat()
            # A namespace that fails is missing from `_applied`, and so is tried again whole.
            layers, before = self._manager.scope.layers(namespace), self._applied.pop(namespace, None)
            with log_errors("reconcile"):
                self._schedule(namespace, keys, self._reconciler.reconcile(namespace, keys))
                if before is not layers and (layers.names or (before and before.names)):
                    self._pods.look_again(namespace)
                self._applied[namespace] = layers
        if work:
            # Only now are the components known that an entry's secret is for.
            self._copy_pull_secrets()
        if self._must_sweep:
            with log_errors("records"):
                self._reconciler.records.sweep()
                self._must_sweep = False
        # A status must not speak of a generation that has not been acted on.
        if time.monotonic() - self._published > _TICK_SECONDS / 2 and profiles is self._manager.scope.profiles:
            self._published = time.monotonic()
            backoffs = [backoff for each in self._backoffs for backoff in each.current()]
            MISSED_PODS.set(len(self._pods.missed))
            BACKOFFS.set(len(backoffs))
            unfinished = [name for name in work if name not in self._applied]
            problems = [
                *self._secrets.problems.values(),
                *self._ca_bundles.problems(self._components),
                *map(_unfinished, unfinished),
            ]
            observed = Observed(self._reconciler.outcomes, problems, backoffs, self._pods.missed.copy())
            publish(self._manager, profiles, observed)

    def _copy_pull_secrets(self) -> None:
        scope, with_objects = self._manager.scope, set(self._manager.cache.namespaces())
        pending = {name for name in with_objects if self._applied.get(name) is not scope.layers(name)}
        with log_errors("pull secrets"):
            self._secrets.sync(self._components, pending)

    def _components(self, namespace: str) -> set[str]:
        states = (self._reconciler.outcomes.get(key) for key in self._manager.cache.within(namespace))
        return {name for each in states if each for name in each.components} | self._pods.workload_names(namespace)

    def _work(self, changed: set[Key]) -> dict[str, set[Key] | None]:
        """The objects to look at in each namespace, or None for all of them."""
        scope, cache, reconciler = self._manager.scope, self._manager.cache, self._reconciler
        for key in changed:
            if cache.get(key) is None:
                reconciler.forget(key)
                self._must_sweep |= key.kind == CSV
        operators = [key for key in changed if reconciler.operators.track(key)]
        if operators:
            changed |= {key for key in reconciler.outcomes if key.is_custom}
        for namespace, images in self._pods.root_images.copy().items():
            if self._known_root_images.get(namespace) != images:
                self._known_root_images[namespace] = images
                changed |= cache.within(namespace).keys()
        self._pods.backoffs.end_expired()
        changed |= {key for key in reconciler.writer.backoffs.end_expired() if isinstance(key, Key)}
        changed |= {key for key, retry in self._retries.items() if retry.due <= time.monotonic()}
        by_namespace: dict[str, set[Key]] = {}
        for key in changed:
            by_namespace.setdefault(key.namespace, set()).add(key)
        present = {*cache.namespaces(), *by_namespace}
        self._applied = {name: layers for name, layers in self._applied.items() if name in present}
        stale = [name for name in present if self._applied.get(name) is not scope.layers(name)]
        if any(name in self._applied and self._applied[name].names for name in stale):
            # The other writer may accept the new settings.
            for each in self._backoffs:
                each.clear()
        return {**by_namespace, **dict.fromkeys(stale)}

    def _schedule(self, namespace: str, tried: set[Key] | None, results: dict[Key, WriteResult]) -> None:
        """Schedules a retry of each failed write, after twice the pause of the one before."""
        keys = [key for key in self._retries if key.namespace == namespace and (tried is None or key in tried)]
        former = {key: self._retries.pop(key) for key in keys}
        for key, result in results.items():
            pause = min(former[key].pause * 2, _LONGEST_RETRY) if key in former else _FIRST_RETRY[result]
            self._retries[key] = _Retry(time.monotonic() + pause, pause)


def _unfinished(namespace: str) -> Problem:
    message = "the controller could not finish with this namespace, and keeps trying: its log says why"
    return Problem(namespace, f"Namespace/{namespace}", Code.CLUSTER_UNREADABLE, message, is_failure=True)
