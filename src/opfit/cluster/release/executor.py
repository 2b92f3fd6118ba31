"""Operations, and the verbs that they are made of: apply, delete and wait, under one lock and one deadline."""

import itertools
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from opfit.cluster import parallel, readiness
from opfit.cluster.client import Client
from opfit.cluster.discovery import Kind
from opfit.cluster.errors import ApiError, Refusal
from opfit.cluster.release import removal
from opfit.cluster.release.desired import Desired
from opfit.cluster.release.progress import Progress, Remark
from opfit.cluster.release.steps import Step, server_warnings
from opfit.cluster.release.writing import write_step
from opfit.data.paths import lookup
from opfit.objects.crds import is_custom
from opfit.objects.hooks import hook_events
from opfit.objects.identity import ObjectRef
from opfit.objects.resource import Body
from opfit.results.findings import Finding, listing
from opfit.system.activity import activity
from opfit.system.errors import OperationError

T = TypeVar("T")

_MOST_LINES = 20


class TimedOutError(OperationError):
    pass


@dataclass(frozen=True)
class Operation:
    """One part of an install or an uninstall, with what it does to which objects, for a dry run to report."""

    run: Callable[["Executor"], object]
    results: Sequence[tuple[str, ObjectRef]] = ()
    remark: Remark | None = None


def writing(steps: Sequence[Step]) -> Operation:
    """Applies one stage of objects, side by side."""
    return Operation(lambda executor: executor.apply_stage(steps), [(step.action, step.desired.id) for step in steps])


def deleting(going: Sequence[removal.PruneCandidate]) -> Operation:
    return Operation(lambda executor: executor.remove(going), [("deleted", each.id) for each in going])


@dataclass
class Executor:
    """Runs operations, and keeps what came of them."""

    client: Client
    progress: Progress
    deadline: float
    # Raises if the lock was lost.
    confirm: Callable[[], None] = field(default=lambda: None)
    results: list[tuple[str, ObjectRef]] = field(default_factory=list)
    # The plan's findings, and then the warnings that the server gave on writes.
    findings: list[Finding] = field(default_factory=list)
    # The metadata that each write answered with.
    written: dict[ObjectRef, Body] = field(default_factory=dict)
    # The steps that the server could not take yet, each with why.
    postponed: dict[Step, str] = field(default_factory=dict)
    _watchers: dict[Step, readiness.Watcher] = field(default_factory=dict)

    def run(self, operations: Iterable[Operation], *, dry_run: bool = False) -> None:
        """Runs the operations. In a dry run, it only says what they would do."""
        for operation in operations:
            if operation.remark:
                self.progress.line(*operation.remark)
            if dry_run:
                for action, identity in operation.results:
                    self.done(action, identity)
            else:
                operation.run(self)

    def done(self, action: str, identity: ObjectRef) -> None:
        self.results.append((action, identity))
        self.progress.done(action, identity)

    def apply_stage(self, steps: Sequence[Step]) -> None:
        """Applies these objects, and postpones those that need a kind to be served or a webhook to answer."""
        new = [step for step in steps if step.action in ("created", "adopted") and step.desired.id.kind != "Namespace"]
        # A release's first object goes alone. Of two releases with the same objects, one then stops with none.
        if new and all(identity.kind == "Namespace" for _, identity in self.results):
            # The others wait for it, so it should not be a large CRD.
            first = min(new, key=lambda step: (len(step.desired.resource.unparsed_text or ""), step.desired.id))
            self.postponed |= self._apply([first])
            steps = [step for step in steps if step is not first]
        self.postponed |= self._apply(steps)

    def apply_postponed(self) -> None:
        steps, self.postponed = list(self.postponed), {}
        self.apply_when_possible(steps)

    def _apply(self, steps: Sequence[Step]) -> dict[Step, str]:
        """Applies these objects, and gives those that have to wait. Raises with every lasting refusal."""
        refusals = {
            step: refusal for step, refusal in zip(steps, parallel.each(self._attempt, steps), strict=True) if refusal
        }
        lasting = [refusal.about(step.desired.id) for step, refusal in refusals.items() if not _may_pass(step, refusal)]
        if lasting:
            raise OperationError("\n".join(lasting))
        return {step: refusal.detail for step, refusal in refusals.items()}

    def apply_when_possible(self, steps: list[Step]) -> None:
        """Applies these objects, and tries again until the deadline where a kind or a webhook is not there yet."""
        if stuck := self._until(steps, self._apply, lambda step: step.desired.id):
            lines = [f"{step.desired.id} could not be applied in time: {why}" for step, why in stuck.items()]
            raise OperationError("\n".join([*lines, "fix: see that the webhook's pod runs, and install again"]))

    def wait_until_ready(self, steps: Iterable[Step]) -> None:
        """Waits for those of these objects that have been written, and whose kind has a status to wait for."""

        def look(pending: list[Step]) -> dict[Step, str]:
            found = parallel.each(lambda step: self._watcher(step).not_ready_reason(), pending)
            states = {step: why for step, why in zip(pending, found, strict=True) if why}
            if failed := {step: why for step, why in states.items() if why in readiness.HOPELESS}:
                raise OperationError("\n".join(self._stuck(step, why) for step, why in failed.items()))
            return states

        steps = [step for step in steps if step not in self.postponed]
        awaited = [step for step in steps if (step.desired.id.group, step.desired.id.kind) in readiness.AWAITED]
        if stuck := self._until(awaited, look, lambda step: step.desired.id):
            lines = [self._stuck(step, f"is not ready: {why}") for step, why in stuck.items()]
            raise TimedOutError("\n".join(["timed out", *lines]))

    def remove(self, going: Iterable[removal.PruneCandidate]) -> None:
        """Deletes these objects stage by stage, apart from those that an earlier operation has deleted."""
        deleted = {identity for action, identity in self.results if action == "deleted"}
        for stage, group in itertools.groupby((e for e in going if e.id not in deleted), lambda each: each.stage):
            members = list(group)
            if stage == removal.OPERATORS:
                # One by one, the CSVs before their Subscription, so that a crash cannot orphan one.
                for each in members:
                    self._delete(each)
            else:
                parallel.each(self._delete, members)
            self.wait_until_gone({e.id: (e.kind, e.live["metadata"]["uid"]) for e in members if e.is_awaited})

    def delete_and_wait(self, step: Step) -> None:
        """Deletes the object that the plan saw, or a hook that this release has made since, and never another."""
        self.confirm()
        desired = step.desired
        live = self.client.get(desired.kind, desired.id.name, desired.id.namespace, metadata_only=True)
        uid = lookup(live, "metadata", "uid")
        is_own_hook = bool(hook_events(desired.resource)) and desired.is_ours(live)
        if uid and (is_own_hook or uid == lookup(step.live, "metadata", "uid")):
            self.client.delete(desired.kind, desired.id.name, desired.id.namespace, uid=uid)
            self.wait_until_gone({desired.id: (desired.kind, uid)})

    def wait_until_gone(self, objects: Mapping[ObjectRef, tuple[Kind, str]]) -> None:
        """Waits for deleted objects to disappear. Each is given with its kind and uid."""

        def state(identity: ObjectRef) -> str:
            kind, uid = objects[identity]
            live = self.client.get(kind, identity.name, identity.namespace, metadata_only=True)
            if lookup(live, "metadata", "uid") != uid:
                return ""
            return f"held by {listing(lookup(live, 'metadata', 'finalizers') or ['its pod'])}"

        def look(pending: list[ObjectRef]) -> dict[ObjectRef, str]:
            return {each: why for each, why in zip(pending, parallel.each(state, pending), strict=True) if why}

        if stuck := self._until(list(objects), look, lambda identity: identity):
            lines = [f"{identity} was not gone in time: it is {why}" for identity, why in stuck.items()]
            fix = "fix: see that the operator runs, or remove the finalizer yourself, and run this again"
            raise OperationError("\n".join([*lines[:_MOST_LINES], fix]))

    def wait_until_ended(self, steps: list[Step]) -> list[Step]:
        """Waits for Jobs and pods to succeed, fail or be deleted. Gives those that had not at the deadline."""

        def has_ended(desired: Desired) -> bool:
            live = self.client.get(desired.kind, desired.id.name, desired.id.namespace)
            return live is None or readiness.not_ready_reason(live) in ("", readiness.FAILED)

        def look(pending: list[Step]) -> dict[Step, str]:
            return {step: "still running from the last install" for step in pending if not has_ended(step.desired)}

        return list(self._until(steps, look, lambda step: step.desired.id))

    def _delete(self, leaving: removal.PruneCandidate) -> None:
        self.confirm()
        removal.delete(self.client, leaving)
        self.done("deleted", leaving.id)

    def _attempt(self, step: Step) -> ApiError | None:
        self.confirm()
        try:
            if step.action == "recreated":
                self.delete_and_wait(step)
            self.written[step.desired.id] = write_step(self.client, step, lambda text: self._warn(step, text))
        except ApiError as refusal:
            return refusal
        self._watchers.pop(step, None)
        self.done(step.action, step.desired.id)
        return None

    def _warn(self, step: Step, text: str) -> None:
        [finding] = server_warnings(step.desired, [text])
        if all(each.message != finding.message for each in self.findings):
            self.findings.append(finding)
            self.progress.report([finding])

    def _watcher(self, step: Step) -> readiness.Watcher:
        if step not in self._watchers:
            desired = step.desired
            version = lookup(self.written.get(desired.id) or step.live, "metadata", "resourceVersion")
            self._watchers[step] = readiness.Watcher(self.client, desired.kind, desired.id, version, step.live)
        return self._watchers[step]

    def _until(
        self, pending: list[T], look: Callable[[list[T]], dict[T, str]], name: Callable[[T], ObjectRef]
    ) -> dict[T, str]:
        """Looks again and again, and gives what was still pending at the deadline."""
        pause = 0.05
        try:
            with activity("waiting") as update:
                while pending and (states := look(pending)):
                    if time.monotonic() > self.deadline:
                        return states
                    reasons = {name(each): why for each, why in states.items()}
                    self.progress.waiting(reasons)
                    update("waiting for " + "; ".join(f"{each.label}: {why}" for each, why in reasons.items()))
                    time.sleep(pause)
                    pending, pause = list(states), min(pause * 1.5, 1)
        finally:
            self.progress.waiting({})
        return {}

    def _stuck(self, step: Step, state: str) -> str:
        last = self._watcher(step).last
        return "\n  ".join([f"{step.desired.id} {state}", *(readiness.diagnosis(self.client, last) if last else ())])


def _may_pass(step: Step, refusal: ApiError) -> bool:
    """Whether a refusal may pass: a new kind takes a moment to be served, and a namespace to get its account."""
    is_new_kind = is_custom(step.desired.resource) and refusal.code in (404, 405) and refusal.why is Refusal.NOT_FOUND
    return is_new_kind or refusal.why in (Refusal.WEBHOOK_DOWN, Refusal.NO_ACCOUNT)
