"""One run of an operator, from an empty cluster until nothing changes any more."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from opfit.cluster.discovery import POD
from opfit.cluster.errors import ApiError, Refusal
from opfit.cluster.readiness import diagnosis, has_condition
from opfit.data.paths import lookup
from opfit.fitting import workloads_of
from opfit.objects.containers import containers
from opfit.objects.cursor import Cursor
from opfit.objects.identity import ObjectRef
from opfit.objects.resource import Resource
from opfit.results.findings import listing
from opfit.trial.clock import Clock
from opfit.trial.creating import NOT_SERVED, Creator
from opfit.trial.nodes import Nodes, pinned_node
from opfit.trial.observation import ImageKeys, Observation, PodKey, Trouble, without_chance
from opfit.trial.pods import configured_images, observed_pods
from opfit.trial.signs import is_hopeless, last_log_lines, waiting_reason
from opfit.trial.simulation import Simulator
from opfit.trial.staging import Staging
from opfit.trial.tracking import Tracker
from opfit.trial.webhooks import OperandWebhooks

_RETRIED = (Refusal.WEBHOOK_DOWN, Refusal.NOT_FOUND, Refusal.NO_ACCOUNT, Refusal.NO_NAMESPACE)
_SECONDS_TO_START = 60
_SECONDS_TO_ACCEPT = 20
_SECONDS_TO_SETTLE = 120
_SECONDS_BEFORE_BARE_PODS_END = 1.5


@dataclass(frozen=True)
class Patience:
    """For how many seconds nothing may change before a run ends: when it looks finished, and when it does not."""

    finished: float = 8
    unfinished: float = 30
    # With these, a run looks finished once they have all come, whatever its resources say.
    expected: frozenset[PodKey] | None = None
    allowed_restarts: int = 2


class TrialRun:
    """One run. `states` drives it, and `observed` then says what it showed."""

    def __init__(
        self, creator: Creator, clock: Clock, tracker: Tracker, nodes: Nodes, staging: Staging, patience: Patience
    ) -> None:
        self._creator, self._client, self._clock, self._tracker = creator, creator.client, clock, tracker
        self._real_node, self._staging, self._patience = nodes.real, staging, patience
        self._result = Observation()
        classes = {each.name for each in staging.early if each.kind == "StorageClass"}
        self._simulator = Simulator(creator.client, tracker, nodes, self._runs_for_real, classes)
        self._webhooks = OperandWebhooks(creator.client, tracker, staging.real)
        self._given = {each.ref for each in staging.early}
        self._pending: dict[Resource, ApiError | None] = {}
        self._tried_at = self._asked_at = 0.0
        self._changed_at = time.monotonic()
        self._shapes: set[object] = set()
        self._versions: set[str] = set()
        self._kinds: set[PodKey] = set()

    def states(self) -> Iterator[str]:
        """Drives the run, and says at each step what it waits for."""
        self._pending = dict.fromkeys(self._staging.early)
        self._step()
        started = time.monotonic()
        while unready := self._unready():
            if self._has_failed() or self._result.refusals:
                return
            if self._clock.has_waited(_SECONDS_TO_START, started):
                self._result.failures += map(self._failure, unready)
                return
            yield f"waiting for {unready[0].label}"
            self._step()
        self._pending |= dict.fromkeys(self._staging.late)
        started = self._changed_at = time.monotonic()
        while self._pending and not self._clock.has_waited(_SECONDS_TO_ACCEPT, started):
            yield f"creating {next(iter(self._pending)).label}"
            self._step()
        while not self._has_failed() and not self._result.refusals and not self._has_settled():
            if self._clock.has_waited(_SECONDS_TO_SETTLE, started):
                self.cut_short("is still changing its pods")
                return
            yield f"kinds of pod so far: {len(self._kinds)}"
            self._step()

    def cut_short(self, what: str) -> None:
        self._result.is_cut_short = True
        self._result.open_ends.append(Trouble(self._subject(), what, self._operator_said()))

    def _subject(self) -> Resource:
        """The object that a finding about the whole run names."""
        return next(iter([*self._staging.late, *self._staging.real.values(), *self._staging.early]))

    def observed(self, image_keys: ImageKeys | None) -> Observation:
        """What the run showed. `image_keys` are those of an earlier run; without them, they are searched for."""
        result = self._result
        for resource, refusal in self._pending.items():
            if refusal and refusal.reason == NOT_SERVED:
                result.open_ends.append(Trouble(resource, f"was left out, since {refusal.detail}"))
            elif refusal and not result.failures:
                result.refusals.append(Trouble(resource, refusal.about("is refused")))
        result.running = {ref: pods[-1] for ref in self._staging.real if (pods := self._ready_pods(ref))}
        result.pods = observed_pods(self._client, self._tracker, self._staging)
        result.image_keys, configured = configured_images(self._client, self._staging, result.pods, image_keys)
        result.pods |= configured
        result.resources, result.said = self._staging.late, self._operator_said()
        if result.has_run:
            waiting = ((each, self._waiting_reason(each)) for each in self._staging.late if each not in self._pending)
            result.open_ends += [Trouble(each, f"is still waiting: {why}", result.said) for each, why in waiting if why]
            if names := sorted(self._webhooks.for_pods):
                what = f"leads to {listing(names, 3)}, a webhook for pods whose server is only simulated"
                result.open_ends.append(Trouble(self._subject(), what))
        return result

    def _step(self) -> None:
        if time.monotonic() - self._tried_at > 0.5:
            self._create_pending()
            self._tried_at = time.monotonic()
        self._webhooks.step()
        is_quiet = self._clock.has_waited(_SECONDS_BEFORE_BARE_PODS_END, self._changed_at)
        for each in self._simulator.step(ends_bare_pods=is_quiet):
            self._note_change((PodKey.of(self._tracker.workload_of(each)), lookup(each.body, "status", "phase")))
        for each in self._tracker.seen():
            if (
                version := each.body["metadata"]["resourceVersion"]
            ) in self._versions or self._tracker.has_unseen_workload(each):
                continue
            self._versions.add(version)
            if self._tracker.workload_of(each) is each and each.ref not in self._given:
                for workload in workloads_of(each):
                    self._kinds.add(PodKey.of(each))
                    self._note_change((PodKey.of(each), without_chance(json.dumps(workload.pod.value))))

    def _note_change(self, shape: object) -> None:
        """Notes a shape if it is new, since some operators make the same pod again and again."""
        if shape not in self._shapes:
            self._shapes.add(shape)
            self._result.longest_pause = max(self._result.longest_pause, time.monotonic() - self._changed_at)
            self._changed_at = time.monotonic()

    def _create_pending(self) -> None:
        for resource in list(self._pending):
            try:
                self._creator.create(resource)
            except ApiError as refusal:
                self._pending[resource] = refusal
                if refusal.why in _RETRIED:
                    continue
                self._result.refusals.append(Trouble(resource, refusal.about("is refused")))
            del self._pending[resource]
            self._changed_at = time.monotonic()

    def _has_settled(self) -> bool:
        patience = self._patience
        if not self._clock.has_waited(patience.finished, self._changed_at) or time.monotonic() - self._asked_at < 1:
            return False
        self._asked_at = time.monotonic()
        if unready := self._unready():
            if self._clock.has_waited(_SECONDS_TO_START, self._changed_at):
                self._result.failures += map(self._failure, unready)
            return bool(self._result.failures)
        if patience.expected is not None:
            looks_finished = patience.expected <= self._kinds
        else:
            has_acted = self._kinds or not self._staging.late
            looks_finished = bool(has_acted) and not any(map(self._waiting_reason, self._staging.late))
        return looks_finished or self._clock.has_waited(patience.unfinished, self._changed_at)

    def _waiting_reason(self, resource: Resource) -> str:
        with suppress(ApiError):
            return waiting_reason(
                self._client.get(self._creator.kind_of(resource), resource.name, resource.namespace) or {}
            )
        return ""

    def _runs_for_real(self, pod: Resource) -> bool:
        """Whether a pod is the operator's own. One with an injected container is simulated, for want of that image."""
        images = {(each / "image").text for each in containers(Cursor.of(pod, ("spec",)))}
        is_own = self._tracker.workload_of(pod).ref in self._staging.real
        return (
            is_own and images <= self._staging.images.keys() and pinned_node(pod.body["spec"]) in ("", self._real_node)
        )

    def _pods(self, workload: ObjectRef) -> list[Resource]:
        pods = (each for each in self._tracker.seen() if each.kind == POD.name)
        own = [pod for pod in pods if self._tracker.workload_of(pod).ref == workload]
        return [pod for pod in own if pinned_node(pod.body["spec"]) in ("", self._real_node)]

    def _ready_pods(self, workload: ObjectRef) -> list[Resource]:
        return [pod for pod in self._pods(workload) if has_condition(pod.body, "Ready")]

    def _unready(self) -> list[Resource]:
        def is_up(ref: ObjectRef) -> bool:
            has_succeeded = any(lookup(pod.body, "status", "phase") == "Succeeded" for pod in self._pods(ref))
            return has_succeeded or (ref.kind != "Job" and bool(self._ready_pods(ref)))

        return [resource for ref, resource in self._staging.real.items() if not is_up(ref)]

    def _has_failed(self) -> bool:
        for ref, resource in self._staging.real.items():
            pods, allowed = self._pods(ref), self._patience.allowed_restarts
            failed = sum(lookup(pod.body, "status", "phase") == "Failed" for pod in pods)
            if failed > allowed or (failed and ref.kind == POD.name) or any(is_hopeless(pod, allowed) for pod in pods):
                self._result.failures.append(self._failure(resource))
        return bool(self._result.failures)

    def _failure(self, workload: Resource) -> Trouble:
        pods = self._pods(workload.ref)[-1:]
        live = pods or [each for each in self._tracker.seen() if each.ref == workload.ref]
        said = [line for each in live for line in diagnosis(self._client, each.body)]
        said += (line for pod in pods for line in last_log_lines(self._client, pod, 5))
        said += (refusal.about(each.label) for each, refusal in self._pending.items() if refusal)
        return Trouble(workload, "does not become Ready", tuple(said))

    def _operator_said(self) -> tuple[str, ...]:
        pods = (pod for ref in self._staging.real for pod in self._ready_pods(ref)[-1:])
        return tuple(line for pod in pods for line in last_log_lines(self._client, pod, 2))
