"""The verbs that installing and uninstalling are made of: apply, delete and wait, under one lock and one deadline."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from opfit.cluster import parallel, readiness
from opfit.cluster.client import Client
from opfit.cluster.discovery import Kind
from opfit.cluster.errors import ApiError
from opfit.cluster.release import removal
from opfit.cluster.release.adoption import take_over_fields
from opfit.cluster.release.desired import Desired
from opfit.cluster.release.plan import Step
from opfit.cluster.release.progress import Progress
from opfit.objects.crds import is_custom
from opfit.objects.identity import ObjectRef
from opfit.objects.resource import Resource
from opfit.system.errors import OperationError

T = TypeVar("T")


@dataclass
class Operation:
    """`confirm` raises if the lock was lost."""

    client: Client
    progress: Progress
    deadline: float
    confirm: Callable[[], None] = field(default=lambda: None)
    results: list[tuple[str, ObjectRef]] = field(default_factory=list)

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

    def wait_until_ready(self, objects: Iterable[Desired]) -> None:
        def state(desired: Desired) -> str:
            return readiness.not_ready_reason(
                self.client, self.client.get(desired.kind, desired.id.name, desired.id.namespace)
            )

        def look(pending: list[Desired]) -> dict[Desired, str]:
            states = {each: why for each, why in zip(pending, parallel.each(state, pending), strict=True) if why}
            if failed := [each for each, why in states.items() if why == readiness.FAILED]:
                raise OperationError("\n".join(self._stuck(each, "has failed") for each in failed))
            return states

        awaited = [each for each in objects if (each.id.group, each.id.kind) in readiness.AWAITED]
        if stuck := self._until(awaited, look, lambda each: each.id):
            lines = [self._stuck(each, f"is not ready: {why}") for each, why in stuck.items()]
            raise OperationError("\n".join(["timed out", *lines]))

    def remove(self, leaving: Iterable[removal.PruneCandidate]) -> None:
        for stage in removal.removal_stages(leaving):
            parallel.each(self._delete, stage)
            finalized = [
                each for each in stage if is_custom(Resource(each.live)) and each.live["metadata"].get("finalizers")
            ]
            self.wait_until_gone({each.id: each.kind for each in finalized})

    def delete_and_wait(self, desired: Desired) -> None:
        self.confirm()
        if self.client.delete(desired.kind, desired.id.name, desired.id.namespace):
            self.wait_until_gone({desired.id: desired.kind})

    def wait_until_gone(self, kinds: Mapping[ObjectRef, Kind]) -> None:
        def look(pending: list[ObjectRef]) -> dict[ObjectRef, str]:
            found = {
                each: self.client.get(kinds[each], each.name, each.namespace, metadata_only=True) for each in pending
            }
            return {
                each: f"held by {', '.join(live['metadata'].get('finalizers') or ['its pod'])}"
                for each, live in found.items()
                if live
            }

        if stuck := self._until(list(kinds), look, lambda identity: identity):
            raise OperationError(
                "\n".join(f"{identity} was not gone in time: it is {why}" for identity, why in stuck.items())
            )

    def _delete(self, leaving: removal.PruneCandidate) -> None:
        self.confirm()
        removal.delete(self.client, leaving)
        self.done("deleted", leaving.id)

    def _attempt(self, step: Step) -> ApiError | None:
        desired = step.desired
        self.confirm()
        try:
            if step.action == "adopted":
                take_over_fields(self.client, desired)
            elif step.action == "recreated":
                self.delete_and_wait(desired)
            if step.is_shared:
                self.client.patch(desired.kind, desired.id.name, "", step.body, manager="opfit-namespace")
            else:
                self.client.apply(desired.kind, step.body or desired.body, metadata_only=True)
        except ApiError as refusal:
            return refusal
        self.done(step.action, desired.id)
        return None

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

    def _stuck(self, desired: Desired, state: str) -> str:
        live = self.client.get(desired.kind, desired.id.name, desired.id.namespace)
        return "\n  ".join([f"{desired.id} {state}", *(readiness.diagnosis(self.client, live) if live else ())])


def _may_pass(step: Step, refusal: ApiError) -> bool:
    """A new kind takes a moment to be served, and a new namespace to get its default account."""
    is_new_kind = is_custom(step.desired.resource) and refusal.code in (404, 405) and "namespaces" not in refusal.detail
    return refusal.is_webhook_down or is_new_kind or "error looking up service account" in refusal.detail
