"""What an install would do, found without writing. `diff`, `--dry-run` and `install` all follow this one plan."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from opfit.cluster import parallel
from opfit.cluster.client import Client
from opfit.cluster.discovery import NAMESPACE
from opfit.cluster.errors import ApiError
from opfit.cluster.release.claims import abandoned_claim_findings
from opfit.cluster.release.desired import Desired
from opfit.cluster.release.dropped_fields import dropped_field_findings
from opfit.cluster.release.inventory import Stored, read_inventory
from opfit.cluster.release.options import ReleaseContext
from opfit.cluster.release.planner import Planner
from opfit.cluster.release.preserving import with_kept_values
from opfit.cluster.release.progress import Remark
from opfit.cluster.release.removal import Removal, plan_prune, read_items
from opfit.cluster.release.steps import Step
from opfit.cluster.release.values import lost_value_findings
from opfit.generated.given import ValueChange
from opfit.generated.preservation import Preserved
from opfit.objects.hooks import UPGRADE_EVENTS, hook_events, hook_weight, is_installed
from opfit.objects.identity import ObjectRef
from opfit.objects.resource import Resource
from opfit.results.codes import Code
from opfit.results.findings import Finding, error, listing, warning

# Fewer deletions than this are never called large, whatever their share.
_LARGE_PRUNE = 3


@dataclass(frozen=True)
class InstallPlan:
    """What happens to each object of a release."""

    stored: Stored
    context: ReleaseContext
    new_namespaces: Sequence[str]
    steps: list[Step]
    # The hooks of this install or upgrade. They run only if it `acts`.
    hook_steps: list[Step]
    # The hooks of other events.
    other_hooks: list[Desired]
    removal: Removal
    preserved: Preserved
    findings: list[Finding] = field(default_factory=list)
    # The fields that live objects lose with their CRD's new schema, in words.
    dropped_fields: Sequence[str] = ()

    @cached_property
    def acts(self) -> bool:
        """Whether there is anything to do. An upgrade hook that is new or has changed is reason enough."""
        return (
            self.stored.inventory.status != "installed"
            or any(step.action != "unchanged" for step in self.steps)
            or bool(self.removal.going)
            or any(map(self._has_changed, self.hook_steps))
        )

    @cached_property
    def _digests(self) -> Mapping[ObjectRef, str]:
        return {item.id: item.digest for item in self.stored.inventory.items}

    def _has_changed(self, hook: Step) -> bool:
        desired = hook.desired
        # One that is changed in place has been compared with the cluster. An empty digest says nothing.
        if hook.action != "created":
            return hook.action != "unchanged"
        return not desired.has_generated_name and self._digests.get(desired.id) not in ("", desired.stable_digest)

    @cached_property
    def _finished_hooks(self) -> list[Step]:
        """The pre-install Jobs that succeeded in an install which then failed. Its pods may have run ever since."""
        return [
            hook
            for hook in hooks_for(self.hook_steps, "pre-install")
            if not self.context.is_upgrade
            and hook.desired.id.kind in ("Job", "Pod")
            and self._digests.get(hook.desired.id) == hook.desired.stable_digest
        ]

    @property
    def event(self) -> str:
        return "upgrade" if self.context.is_upgrade else "install"

    def hooks(self, phase: str) -> list[Step]:
        """The hooks that run at `pre` or `post`, in order."""
        hooks = hooks_for(self.hook_steps, f"{phase}-{self.event}") if self.acts else []
        return [each for each in hooks if phase == "post" or each not in self._finished_hooks]

    @property
    def large_prune(self) -> list[ObjectRef]:
        """The objects that are pruned, if they are most of the release."""
        going = [each.id for each in self.removal.leaving if each.goes]
        return going if len(going) >= _LARGE_PRUNE and 2 * len(going) > len(self.stored.inventory.items) else []

    @property
    def overwritten_data(self) -> list[str]:
        """The data that goes with a change to an object that stays, in words."""
        return [
            *(str(step.desired.id) for step in self.steps if step.destroys_data),
            *(f"claims of {e.desired.id}" for e in self.steps if e.deletes_claims and self.context.options.delete_data),
            *self.dropped_fields,
        ]

    def remarks(self) -> Iterator[Remark]:
        """What stays as it is, and why."""
        yield from self.removal.remarks()
        for step in self._finished_hooks:
            yield Remark("kept", f"{step.desired.id}: this hook ran in the install that failed")
        for step in (*self.steps, *self.hook_steps):
            identity = step.desired.id
            if self.acts and step.live and identity in self.preserved.bodies:
                yield Remark("kept", f"{identity}: its generated values; --regenerate replaces them")
            if step.kept_replicas is not None:
                yield Remark("kept", f"{identity}: its {step.kept_replicas} replicas, which another manager set")
            if step.has_run:
                yield Remark("kept", f"{identity}: it has run; --recreate {identity.label} runs it again")


def hooks_for(hooks: list[Step], event: str) -> list[Step]:
    """The hooks of one event as Helm orders them: by weight, by name, and then by kind, as it prints them."""
    chosen = (step for step in hooks if event in hook_events(step.desired.resource))
    return sorted(chosen, key=lambda step: (hook_weight(step.desired.resource), step.desired.id.name))


def make_plan(
    client: Client, stored: Stored, objects: list[Desired], context: ReleaseContext, values: ValueChange
) -> InstallPlan:
    """Compares a release's objects with the cluster, and judges each change by what depends on it."""
    before = stored.inventory
    events = UPGRADE_EVENTS if context.is_upgrade else {"pre-install", "post-install"}
    idle = {e.id: e for e in objects if hook_events(e.resource) and not hook_events(e.resource) & events}
    # A hook that does not run may still hold the value that a chart generated for it and for others.
    read = [each for each in objects if each.id not in idle or (each.second_render and is_installed(each.resource))]
    found = parallel.each(lambda each: client.get(each.kind, each.id.name, each.id.namespace), read)
    lives = dict(zip((each.id for each in read), found, strict=True))
    removal = plan_prune(client, stored, objects, context, values)
    former = [each.live for each in removal.leaving]
    if moved_from := context.options.moved_from:
        former += (each.live for each in read_items(client, read_inventory(client, moved_from)))
    names = {each.id.label for each in objects}
    former += (item.last for item in before.items if item.last and item.id.label in names)
    read, preserved = with_kept_values(read, lives, former, before, context)

    planner = Planner(client, before, context)
    steps = planner.steps([each for each in read if each.id not in idle], lives)
    lasting = [step for step in steps if not hook_events(step.desired.resource)]
    hooks = [step for step in steps if hook_events(step.desired.resource)]
    namespaces = _missing_namespaces(client, objects, context)
    plan = InstallPlan(stored, context, namespaces, lasting, hooks, list(idle.values()), removal, preserved)
    dropped = dropped_field_findings(client, steps)
    findings = [
        *planner.conflicts(),
        *preserved.findings,
        *(preserved.doubts if context.inputs != before.inputs else ()),
        *(each for step in steps for each in step.findings),
        *lost_value_findings(steps, stored, values),
        *abandoned_claim_findings(client, lasting, list(map(Resource, former))),
        *(() if context.options.delete_data else dropped),
        *_plan_findings(plan),
    ]
    return replace(plan, findings=findings, dropped_fields=[each.message for each in dropped])


def _plan_findings(plan: InstallPlan) -> Iterator[Finding]:
    if plan.new_namespaces and not plan.context.options.create_namespace:
        message = f"the namespace {listing(plan.new_namespaces)} does not exist"
        yield error(Code.NAMESPACE_MISSING, None, message, "add --create-namespace")
    if going := plan.large_prune:
        share = f"{len(going)} of the {len(plan.stored.inventory.items)} objects of the release {plan.stored.release}"
        message = f"this deletes {share}: {listing((each.label for each in going), 6)}"
        yield warning(Code.PRUNE_LARGE, None, message, "check that the release and its sources are those that you mean")


def _missing_namespaces(client: Client, objects: list[Desired], context: ReleaseContext) -> list[str]:
    """The namespaces that are used, and that nothing brings. One that the user may not look up counts as there."""
    brought = {each.id.name for each in objects if each.id.kind == "Namespace"}
    used = {each.id.namespace for each in objects if is_installed(each.resource)}
    missing = []
    for name in sorted({context.release.namespace, *used} - brought - context.coming_namespaces - {""}):
        with contextlib.suppress(ApiError):
            if client.get(NAMESPACE, name, metadata_only=True) is None:
                missing.append(name)
    return missing
