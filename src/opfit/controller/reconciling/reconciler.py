"""Bringing the objects of one namespace to the fit of their originals."""

import hashlib
import logging
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import cache

import msgspec

from opfit.cluster.discovery import CONFIG_MAP, SERVICE_ACCOUNT
from opfit.cluster.errors import ApiError
from opfit.cluster.olm import CSV, SUBSCRIPTION, csv_of, release_if_stuck
from opfit.controller.cache import Cached, Key
from opfit.controller.names import FIELD_MANAGER
from opfit.controller.reconciling import managed_fields
from opfit.controller.reconciling.backoff import Backoff, Fights
from opfit.controller.reconciling.batches import Batches
from opfit.controller.reconciling.desired import DesiredState, desired_states
from opfit.controller.reconciling.manager import Manager, Problem
from opfit.controller.reconciling.originals import FORMAT, Field, Record, changed_fields, restored
from opfit.controller.reconciling.records import Records
from opfit.controller.scope import Layers
from opfit.controller.telemetry import METRICS, log
from opfit.data.patch import json_patch
from opfit.fitting.context import Context
from opfit.objects.resource import Body, Resource
from opfit.results.codes import Code
from opfit.system.errors import OperationError

_WRITERS = 8


@dataclass(frozen=True, slots=True)
class Outcome:
    """`ports` are those of the profile's moves that were found beside it."""

    is_fitted: bool = False
    problems: tuple[Problem, ...] = ()
    components: tuple[str, ...] = ()
    ports: frozenset[str] = frozenset()


@dataclass
class _Subject:
    key: Key
    cached: Cached
    live: Body
    record: Record | None
    original: Body = field(default_factory=dict)


class Reconciler:
    """For one term as leader."""

    def __init__(self, surroundings: Manager) -> None:
        self._around, self._client = surroundings, surroundings.client
        self.records = Records(self._client, surroundings.scope.own_namespace)
        self.batches = Batches(surroundings, self.records)
        self.fights = Fights(rounds=6, seconds=600)
        self.outcomes: dict[Key, Outcome] = {}
        self._written: dict[Key, bytes] = {}
        self._unreleased: set[Key] = set()

    def reconcile(self, namespace: str, keys: set[Key] | None) -> dict[Key, bool]:
        """Without `keys`, every object. Gives those to look at again, each with whether that is for a failure."""
        layers, cache = self._around.scope.layers(namespace), self._around.cache
        for key in [key for key in (self.outcomes if keys is None else keys) if key.namespace == namespace]:
            cached = cache.get(key)
            if cached is None or cached.is_owned or not layers.names:
                self.outcomes.pop(key, None)
                self._written.pop(key, None)
                self.fights.forget(key)
        results: dict[Key, Future[bool | None]] = {}
        under_way: list[Future[bool | None]] = []
        with ThreadPoolExecutor(_WRITERS) as pool:
            for batch in () if layers.problem else self.batches.of(namespace, keys, layers):
                if self._around.scope.layers(namespace) is not layers or not self._around.election.is_leader:
                    break
                # One batch is fitted while the one before it is written.
                pairs = self._desires(namespace, batch, layers)
                wait(under_way[:-_WRITERS])
                # What a pod reads at its start goes before the pods.
                for is_first in (True, False):
                    stage = {
                        pair[0].key: pool.submit(self._converge, *pair)
                        for pair in pairs
                        if (pair[0].key.kind == CONFIG_MAP) is is_first
                    }
                    under_way, results = list(stage.values()), results | stage
                    wait(under_way if is_first else ())
        return {key: has_failed for key, result in results.items() if (has_failed := result.result()) is not None}

    def _desires(self, namespace: str, batch: dict[Key, Cached], layers: Layers) -> list[tuple[_Subject, DesiredState]]:
        subjects = list(filter(None, (self._subject(key, cached) for key, cached in batch.items())))
        context = Context(self._related(namespace, batch) if layers.names else [], self._around.recipes, is_whole=False)
        wanted = (
            desired_states([Resource(each.original) for each in subjects], layers.profile, context) if subjects else []
        )
        return list(zip(subjects, wanted, strict=True))

    def _related(self, namespace: str, batch: Iterable[Key]) -> list[Resource]:
        kinds = {key.kind for key in batch}
        wanted = {SERVICE_ACCOUNT, *([CSV] if SUBSCRIPTION in kinds else [])}
        found = {key: cached for key, cached in self._around.cache.within(namespace).items() if key.kind in wanted}
        has_custom = any("." in kind.group for kind in kinds)
        found |= self.batches.operators() if has_custom else {}
        subjects = filter(None, (self._subject(key, cached) for key, cached in found.items() if key not in batch))
        return [*(Resource(each.original) for each in subjects), *(self._around.schemas.values() if has_custom else ())]

    def _subject(self, key: Key, cached: Cached) -> _Subject | None:
        live = cached.body
        try:
            subject = _Subject(key, cached, live, self.records.read(key, live))
        except OperationError as error:
            self.outcomes[key] = Outcome(
                problems=(Problem(key.namespace, str(key), Code.ORIGINAL_UNREADABLE, str(error), True),)
            )
            return None
        whole, record = cache(lambda: self._whole(key)), subject.record
        subject.original = self.records.embedded(key, live, None)
        if record:
            subject.original = restored(
                subject.original, record, lambda *asked: managed_fields.is_upgrade(whole(), record.installs, *asked)
            )
        return subject

    def _whole(self, key: Key) -> Body:
        """With its managedFields, which are too large to cache."""
        return self._client.get(key.kind, key.name, key.namespace, metadata_only=True) or {"metadata": {}}

    def _converge(self, subject: _Subject, desired_state: DesiredState) -> bool | None:
        """None when it is done. Otherwise it is to be looked at again, and True says that it failed."""
        key, again = subject.key, None
        problems = [
            Problem(key.namespace, str(key), each.code, each.text, each.severity == "error")
            for each in desired_state.findings
        ]
        is_fitted = desired_state.body is not None and desired_state.body != subject.original
        try:
            if desired_state.body is not None and not self.fights.is_paused(key):
                self._write(subject, desired_state.body, desired_state)
            if key in self._unreleased:
                self._release(key)
        except ApiError as refusal:
            again = refusal.code not in (404, 409)
            METRICS.count("writes_total", f'result="{"failed" if again else "conflict"}"')
            if again:
                is_fitted = False
                problems.append(Problem(key.namespace, str(key), Code.WRITE_REFUSED, refusal.about(key), True))
                log(refusal.about(key), logging.WARNING, namespace=key.namespace)
        if self._around.scope.layers(key.namespace).names:
            self.outcomes[key] = Outcome(
                is_fitted, tuple(problems), tuple(desired_state.components), frozenset(desired_state.ports)
            )
        return again

    def _write(self, subject: _Subject, desired: Body, desired_state: DesiredState) -> None:
        key, uid, former = subject.key, subject.live["metadata"]["uid"], subject.record
        fields = (
            changed_fields(subject.original, desired, desired_state.settings) if desired != subject.original else []
        )
        is_undone = desired != self.records.embedded(key, subject.live, None)
        record = Record(FORMAT, fields, subject.cached.installed_at) if fields else None
        if not is_undone and record == former:
            return
        digest = hashlib.blake2b(msgspec.json.encode([uid, fields]), digest_size=12).digest()
        if not self._around.election.is_leader:
            return
        self.records.store(key, uid, Record(FORMAT, fields, earlier=former.fields) if former else record)
        if patch := json_patch(subject.live, self.records.embedded(key, desired, record)):
            before = self._whole(key) if self._written.get(key) == digest else None
            same = {"op": "replace", "path": "/metadata/resourceVersion", "value": subject.cached.version}
            written = self._client.patch(
                key.kind, key.name, key.namespace, [same, *patch], style="json", manager=FIELD_MANAGER
            )
            if is_undone and written["metadata"]["resourceVersion"] != subject.cached.version:
                self._count_round(key, digest, fields, before)
            self._unreleased.update([key] if key.kind in (CSV, SUBSCRIPTION) and is_undone else [])
            if key.kind != CONFIG_MAP:
                self._around.cache.put(key, written, is_own_write=True)
            METRICS.count("writes_total", 'result="patched"')
            log("fitted" if record else "restored", object=str(key), namespace=key.namespace)
        self.records.store(key, uid, record)

    def _count_round(self, key: Key, digest: bytes, fields: list[Field], undone: Body | None) -> None:
        """`undone` is the object as its other writer left it, if we have just made the same change as last time."""
        self._written[key] = digest
        if undone and self.fights.is_fight(key):
            by = managed_fields.last_writer(undone, fields)
            log("backing off", logging.WARNING, object=str(key), namespace=key.namespace, by=by)
            self.fights.pause(key, Backoff(key.namespace, str(key), by))

    def _release(self, key: Key) -> None:
        live = self._client.get(key.kind, key.name, key.namespace)
        if release_if_stuck(self._client, live if key.kind == CSV else csv_of(self._client, live)):
            log("released a ClusterServiceVersion that OLM was holding", object=str(key), namespace=key.namespace)
        self._unreleased.discard(key)
