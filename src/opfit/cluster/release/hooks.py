"""Running a chart's hooks as Helm does."""

import contextlib

from opfit.cluster.release.operation import Operation
from opfit.cluster.release.ownership import holds_data
from opfit.cluster.release.steps import Step
from opfit.objects.hooks import delete_policies
from opfit.system.errors import OperationError


def run_hooks(operation: Operation, hooks: list[Step], event: str) -> None:
    """One at a time. Jobs and pods are waited for, even with --no-wait."""
    if hooks:
        operation.progress.note(hooks_line(hooks, event))
    for index, hook in enumerate(hooks):
        if hook.action == "created" and _is_disposable(hook) and hook.desired.id.kind not in ("Secret", "ConfigMap"):
            operation.delete_and_wait(hook)
        operation.apply_when_possible([hook])
        if hook.desired.id.kind not in ("Job", "Pod"):
            continue
        try:
            operation.wait_until_ready([hook])
        except OperationError as error:
            with contextlib.suppress(OperationError):
                _delete(operation, [hook], "hook-failed")
                _delete(operation, hooks[:index], "hook-succeeded")
            raise OperationError(f"the {event} hook {hook.desired.id.label} did not succeed: {error}") from None
    _delete(operation, hooks[::-1], "hook-succeeded")


def hooks_line(hooks: list[Step], event: str) -> str:
    return f"{'hooks':10} {event}: {', '.join(hook.desired.id.label for hook in hooks)}"


def _is_disposable(hook: Step) -> bool:
    return not holds_data(hook.desired.resource)


def _delete(operation: Operation, hooks: list[Step], policy: str) -> None:
    for hook in hooks:
        if policy in delete_policies(hook.desired.resource) and _is_disposable(hook):
            operation.confirm()
            operation.client.delete(hook.desired.kind, hook.desired.id.name, hook.desired.id.namespace)
