"""The verbs that installing and uninstalling are made of: apply, delete and wait, under one lock and one deadline."""

import itertools
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from opfit.cluster import parallel, readiness
from opfit.cluster.client import Client
from opfit.cluster.discovery import Kind
from opfit.cluster.errors import ApiError
from opfit.cluster.release import removal
from opfit.cluster.release.desired import Desired
from opfit.cluster.release.inventory import ReleaseRef
from opfit.cluster.release.progress import Progress
from opfit.cluster.release.steps import Step, server_says
from opfit.cluster.release.writing import write_step
from opfit.data.paths import lookup
from opfit.objects.crds import is_custom
from opfit.objects.hooks import hook_events
from opfit.objects.identity import ObjectRef
from opfit.results.findings import listing
from opfit.system.errors import OperationError

T = TypeVar("T")

_MOST_LINES = 20


class TimedOutError(OperationError):
    pass


@dataclass
class Operation:
    client: Client
    progress: Progress
    deadline: float
    # Raises if the lock was lost.
    confirm: Callable[[], None] = field(default=lambda: None)
    results: list[tuple[str, ObjectRef]] = field(default_factory=list)
    # The server's warnings that have been shown.
    said: set[str] = field(default_factory=set)
    _written: dict[ObjectRef, str] = field(default_factory=dict)
    _watchers: dict[Step, readiness.Watcher] = field(default_factory=dict)

    def done(self, action: str, identity: ObjectRef) -> None:
        self.results.append((action, identity))
        self.progress.done(action, identity)

    def apply(self, steps: list[Step]) -> dict[Step, str]:
        """Gives those that cannot be applied yet, each with why. Raises OperationError with every lasting refusal."""
        refusals = {
            step: refusal for step, refusal in zip(steps, parallel.each(self._attempt, steps), strict=True) if refusal
        }
        lasting = [refusal.about(step.desired.id) for step, refusal in refusals.items() if not _may_pass(step, refusal)]
        if lasting:
            raise OperationError("\n".join(lasting))
        return {step: refusal.detail for step, refusal in refusals.items()}

    def apply_when_possible(self, steps: list[Step]) -> None:
        """For what needs a kind to be served, or a webhook to answer."""
        if stuck := self._until(steps, self.apply, lambda step: step.desired.id):
            lines = [f"{step.desired.id} could not be applied in time: {why}" for step, why in stuck.items()]
            raise OperationError("\n".join([*lines, "fix: see that the webhook's pod runs, and install again"]))

    def wait_until_ready(self, steps: Iterable[Step]) -> None:
        def look(pending: list[Step]) -> dict[Step, str]:
            found = parallel.each(lambda step: self._watcher(step).not_ready_reason(), pending)
            states = {step: why for step, why in zip(pending, found, strict=True) if why}
            if failed := {step: why for step, why in states.items() if why in readiness.HOPELESS}:
                raise OperationError("\n".join(self._stuck(step, why) for step, why in failed.items()))
            return states

        awaited = [step for step in steps if (step.desired.id.group, step.desired.id.kind) in readiness.AWAITED]
        if stuck := self._until(awaited, look, lambda step: step.desired.id):
            lines = [self._stuck(step, f"is not ready: {why}") for step, why in stuck.items()]
            raise TimedOutError("\n".join(["timed out", *lines]))

    def remove(self, going: Iterable[removal.PruneCandidate]) -> None:
        """Takes them in the order of `removal.going`."""
        for stage, group in itertools.groupby(going, lambda each: each.stage):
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
        is_own_hook = bool(hook_events(desired.resource)) and ReleaseRef.owner_of(live) == desired.release
        if uid and (is_own_hook or uid == lookup(step.live, "metadata", "uid")):
            self.client.delete(desired.kind, desired.id.name, desired.id.namespace, uid=uid)
            self.wait_until_gone({desired.id: (desired.kind, uid)})

    def wait_until_gone(self, objects: Mapping[ObjectRef, tuple[Kind, str]]) -> None:
        """Each is given with its kind and uid."""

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
        """For Jobs and pods, which may also fail or be deleted. Gives those that had not ended at the deadline."""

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
            written = write_step(self.client, step, self._warn)
        except ApiError as refusal:
            return refusal
        self._written[step.desired.id] = written["metadata"]["resourceVersion"]
        self._watchers.pop(step, None)
        self.done(step.action, step.desired.id)
        return None

    def _warn(self, text: str) -> None:
        if (message := server_says(text)) not in self.said:
            self.said.add(message)
            self.progress.note(f"warning: {message}")

    def _watcher(self, step: Step) -> readiness.Watcher:
        if step not in self._watchers:
            desired = step.desired
            version = self._written.get(desired.id) or lookup(step.live, "metadata", "resourceVersion")
            self._watchers[step] = readiness.Watcher(self.client, desired.kind, desired.id, version, step.live)
        return self._watchers[step]

    def _until(
        self, pending: list[T], look: Callable[[list[T]], dict[T, str]], name: Callable[[T], ObjectRef]
    ) -> dict[T, str]:
        """Gives what was still pending at the deadline."""
        pause = 0.05
        try:
            while pending and (states := look(pending)):
                if time.monotonic() > self.deadline:
                    return states
                self.progress.waiting({name(each): why for each, why in states.items()})
                time.sleep(pause)
                pending, pause = list(states), min(pause * 1.5, 1)
        finally:
            self.progress.waiting({})
        return {}

    def _stuck(self, step: Step, state: str) -> str:
        last = self._watcher(step).last
        return "\n  ".join([f"{step.desired.id} {state}", *(readiness.diagnosis(self.client, last) if last else ())])


def _may_pass(step: Step, refusal: ApiError) -> bool:
    """A new kind takes a moment to be served, and a new namespace to get its default account."""
    is_new_kind = is_custom(step.desired.resource) and refusal.code in (404, 405) and "namespaces" not in refusal.detail
    return refusal.is_webhook_down or is_new_kind or "error looking up service account" in refusal.detail
