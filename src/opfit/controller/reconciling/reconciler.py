"""Bringing the objects of one namespace to the fit of their originals."""

from collections.abc import Iterator, Mapping, Set
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cache

from opfit.cluster.discovery import CONFIG_MAP, SERVICE_ACCOUNT
from opfit.cluster.olm import CSV, SUBSCRIPTION
from opfit.controller.annotation import UnreadableRecordError
from opfit.controller.cache import Cached, Key, as_cached
from opfit.controller.former_mirrors import following
from opfit.controller.managed_fields import is_upgrade
from opfit.controller.names import DAEMON_SET
from opfit.controller.originals import changed_fields, restored
from opfit.controller.reconciling.batches import Batcher
from opfit.controller.reconciling.losses import NODE_FIELDS
from opfit.controller.reconciling.manager import Manager
from opfit.controller.reconciling.operators import KnownOperators
from opfit.controller.reconciling.plan import LiveObject, ObjectPlan, Problem, crashed
from opfit.controller.reconciling.port_moves import CheckedPlans, plan_whole_moves
from opfit.controller.reconciling.records import Records, embedded
from opfit.controller.reconciling.writer import ObjectWriter, WriteResult, managed_fields_of
from opfit.controller.scope import Layers
from opfit.data.paths import assign, lookup
from opfit.fitting import Context
from opfit.objects.resource import Resource
from opfit.objects.scaling import REPLICAS, deletes_claims, replicas_of
from opfit.results.codes import Code
from opfit.results.findings import listing, warning

_WRITERS = 8


@dataclass(frozen=True, slots=True)
class ObjectState:
    """What the Profiles' status needs to know about one object."""

    is_fitted: bool = False
    problems: tuple[Problem, ...] = ()
    components: tuple[str, ...] = ()
    met_ports: frozenset[str] = frozenset()


class Reconciler:
    """Fits and writes the objects of each namespace, for one term as leader."""

    def __init__(self, manager: Manager, root_images: Mapping[str, Set[str]]) -> None:
        self._manager, self._root_images = manager, root_images
        self.records = Records(manager.client, manager.scope.own_namespace)
        self.writer = ObjectWriter(manager, self.records)
        self.outcomes: dict[Key, ObjectState] = {}
        self._batcher = Batcher()
        self.operators = KnownOperators(manager.cache, manager.recipes)
        self._config_maps: dict[Key, Cached] = {}

    def forget(self, key: Key) -> None:
        """Drops what is known of an object that has been deleted."""
        self.outcomes.pop(key, None)
        self._config_maps.pop(key, None)
        self._batcher.forget(key)
        self.writer.forget(key)

    def reconcile(self, namespace: str, changed: set[Key] | None) -> dict[Key, WriteResult]:
        """Fits the `changed` objects, or else all. Returns those that have to be tried again."""
        manager, layers = self._manager, self._manager.scope.layers(namespace)
        if layers.problem:
            return {}
        objects = manager.cache.within(namespace)
        for key in objects if changed is None else changed:
            self.outcomes.pop(key, None)
            if not layers.names:
                self.writer.backoffs.forget(key)
        retries: dict[Key, WriteResult] = {}
        writes: dict[Key, Future[WriteResult]] = {}
        under_way: list[Future[WriteResult]] = []
        with ThreadPoolExecutor(_WRITERS) as pool:
            for batch in self._batcher.batches(objects, changed, layers):
                if manager.scope.layers(namespace) is not layers or not manager.election.is_leader:
                    break
                manager.heartbeat.beat()
                # One batch is fitted while the one before it is written.
                checked = self._plan(namespace, batch, layers)
                retries |= checked.retries
                wait(under_way[:-_WRITERS])
                under_way, failed_moves = [], set[str]()
                for stage in _stages(checked.plans):
                    wait(under_way)
                    started = {plan.subject.key: pool.submit(self._write, plan, failed_moves) for plan in stage}
                    under_way = list(started.values())
                    writes |= started
        return retries | {
            key: write.result() for key, write in writes.items() if write.result() is not WriteResult.DONE
        }

    def _plan(self, namespace: str, batch: Mapping[Key, Cached], layers: Layers) -> CheckedPlans:
        subjects: list[LiveObject] = []
        owned: list[ObjectPlan] = []
        for key, cached in batch.items():
            if (whole := self._whole(key, cached)) is None:
                continue
            subject = self._subject(key, whole)
            if whole.is_owned and (key.is_workload or key.is_custom):
                try:
                    owned.append(self._plan_owned(subject, layers))
                except Exception as error:
                    owned.append(ObjectPlan(subject, problems=[crashed(key, error)]))
            else:
                subjects.append(subject)
        related = self._related(namespace, batch) if layers.names else []
        running = {Resource(each.original).ref: each.live for each in subjects if self._is_running_fitted(each)}
        context = Context(related, self._manager.recipes, is_whole=False, running=running)
        profile = following(layers.former_mirrors, layers.profile, (Resource(each.original) for each in subjects))
        checked = plan_whole_moves(subjects, profile, context, self.writer.dry_run)
        checked.plans += owned
        return checked

    def _is_running_fitted(self, subject: LiveObject) -> bool:
        """Whether the object was fitted earlier, and the kubelet has refused none of its images as root."""
        refused = self._root_images.get(subject.key.namespace, ())
        return bool(subject.record) and not any(f'"{image}"'.encode() in subject.cached.text for image in refused)

    def _plan_owned(self, subject: LiveObject, layers: Layers) -> ObjectPlan:
        """The plan for an owned object: restored if it was fitted earlier, or a DaemonSet as admission makes it."""
        plan = ObjectPlan(subject, problems=[*subject.problems])
        desired = subject.original
        if subject.key.kind == DAEMON_SET:
            desired = self._manager.fitter.fitted_daemon_set(subject.original, subject.key.namespace, layers)
        if subject.record is None:
            plan.problems += _unfitted_daemon_set(subject, Resource(desired), layers)
        elif not desired == subject.original == embedded(subject.key, subject.live, None):
            plan.desired, plan.fields = desired, changed_fields(subject.original, desired)
        return plan

    def _subject(self, key: Key, cached: Cached) -> LiveObject:
        live = cached.body
        subject = LiveObject(key, cached, live, embedded(key, live, None))
        if cached.is_owned:
            subject.fixed_because = "has an owner that would undo a change"
        elif key.kind == CONFIG_MAP and live.get("immutable"):
            subject.fixed_because = "is immutable"
            return subject
        try:
            record = self.records.read(key, live) if cached.has_record or key.kind == CSV else None
        except UnreadableRecordError as error:
            subject.fixed_because = "has an unreadable record"
            subject.problems = (Problem.failure(key, Code.ORIGINAL_UNREADABLE, str(error)),)
            return subject
        if record:
            metadata = cache(lambda: managed_fields_of(self._manager, key))
            subject.record = record
            # Whatever an owner writes is an upgrade.
            subject.original = restored(
                subject.original,
                record,
                lambda *asked: cached.is_owned or is_upgrade(metadata(), record.installs, *asked),
            )
            if deletes_claims(live, subject.original):
                # Deleting a Profile, or a namespace's label, must not delete volumes.
                subject.original = assign(subject.original, REPLICAS, replicas_of(live))
        return subject

    def _whole(self, key: Key, cached: Cached | None) -> Cached | None:
        """The object with its content. Of ConfigMaps only the metadata is watched, since some are large."""
        if cached is None or key.kind != CONFIG_MAP:
            return cached
        if key not in self._config_maps or self._config_maps[key].version != cached.version:
            self._manager.heartbeat.beat()
            if (body := self._manager.client.get(CONFIG_MAP, key.name, key.namespace)) is None:
                return None
            self._config_maps[key] = as_cached(body)
        return self._config_maps[key]

    def _related(self, namespace: str, batch: Mapping[Key, Cached]) -> list[Resource]:
        """The objects that fitting this batch reads, and does not change."""
        kinds = {SERVICE_ACCOUNT, CSV} if any(key.kind == SUBSCRIPTION for key in batch) else {SERVICE_ACCOUNT}
        present = self._manager.cache.within(namespace)
        keys = [key for key in present if key.kind in kinds]
        schemas: list[Resource] = []
        if any(key.is_custom for key in batch):
            keys += self.operators.objects(present).difference(keys)
            schemas += self._manager.schemas.values()
        found = ((key, self._whole(key, self._manager.cache.get(key))) for key in keys if key not in batch)
        return [*(Resource(self._subject(key, cached).original) for key, cached in found if cached), *schemas]

    def _write(self, plan: ObjectPlan, failed_moves: set[str]) -> WriteResult:
        """Writes one plan. `failed_moves` collects the port moves that have failed, whose later writes are dropped."""
        key = plan.subject.key
        if plan.moves & failed_moves and plan.changes_ports:
            plan.desired = None
        result, refusal, code = self.writer.write(plan)
        if result is not WriteResult.DONE and plan.changes_ports:
            failed_moves |= plan.moves
        if result is WriteResult.FAILED:
            plan.problems.append(Problem.failure(key, code, refusal))
        if self._manager.scope.layers(key.namespace).names:
            is_fitted = plan.desired is not None and bool(plan.fields) and result is not WriteResult.FAILED
            self.outcomes[key] = ObjectState(is_fitted, tuple(plan.problems), tuple(plan.components), plan.met_ports)
        return result


def _stages(plans: list[ObjectPlan]) -> list[list[ObjectPlan]]:
    """The plans in the order of writing: ConfigMaps, which new pods read, then Services, and rollouts last."""
    stages: list[list[ObjectPlan]] = [[], [], []]
    for plan in plans:
        key = plan.subject.key
        if key.kind == CONFIG_MAP:
            stages[0].append(plan)
        elif not key.is_workload and plan.changes_ports:
            stages[1].append(plan)
        else:
            stages[2].append(plan)
    return stages


def _unfitted_daemon_set(subject: LiveObject, fitted: Resource, layers: Layers) -> Iterator[Problem]:
    """Reports an owned DaemonSet that lacks its placement. A patch would restart it behind its operator's back."""
    key = subject.key
    before, after = (lookup(body, "spec", "template", "spec") for body in (subject.original, fitted.body))
    if missing := [name for name in NODE_FIELDS if lookup(before, name) != lookup(after, name)]:
        message = f"{key} has an owner and was created without the Profile's {listing(missing)}"
        fix = f"any update fits it, such as: kubectl rollout restart --namespace {key.namespace} daemonset/{key.name}"
        for finding in layers.profile.without_accepted([warning(Code.DAEMONSET_UNFITTED, fitted, message, fix)]):
            yield Problem.failure(key, finding.code, finding.text)
