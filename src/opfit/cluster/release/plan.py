"""What an install would do, found without writing. `diff`, `--dry-run` and `install` all follow this one plan."""

import contextlib
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field, replace
from functools import cached_property

from msgspec import structs

from opfit.cluster import parallel
from opfit.cluster.client import Client
from opfit.cluster.discovery import NAMESPACE
from opfit.cluster.errors import ApiError
from opfit.cluster.release.desired import Desired
from opfit.cluster.release.dropped_fields import dropped_field_findings
from opfit.cluster.release.generated import generated_keys, keep_generated
from opfit.cluster.release.inventory import Item, ReleaseRef, Stored, read_inventory
from opfit.cluster.release.ownership import has_keys, installer_of, is_remade
from opfit.cluster.release.removal import PruneCandidate, find_pruned
from opfit.cluster.release.steps import Step, compared_step, judge_new, shared_step
from opfit.data.paths import lookup
from opfit.objects.crds import defined_kind, is_crd, is_custom
from opfit.objects.hooks import DELETE_EVENTS, hook_events, hook_weight, is_installed
from opfit.objects.identity import ObjectRef
from opfit.objects.resource import Body
from opfit.results.codes import Code
from opfit.results.findings import Finding, error, listing, warning

# Fewer deletions than this are never called large, whatever their share.
_LARGE_PRUNE = 3
_UPGRADE_EVENTS = frozenset(("pre-upgrade", "post-upgrade"))


@dataclass(frozen=True, kw_only=True)
class PlanOptions:
    is_upgrade: bool = False
    adopt: bool = False
    delete_data: bool = False
    # Whether the server judges every new object, which takes about as long as creating it.
    thoroughly: bool = False
    # The live objects that a chart asked for.
    looked_up: Set[ObjectRef] = frozenset()
    # The groups and kinds whose CRDs other releases are about to install.
    coming_kinds: Set[tuple[str, str]] = frozenset()
    # As in the inventory.
    inputs: str = ""


@dataclass(frozen=True)
class Plan:
    stored: Stored
    is_upgrade: bool
    steps: list[Step]
    # The hooks of this install or upgrade. They run only if it `acts`.
    hook_steps: list[Step]
    # The hooks of other events.
    other_hooks: list[Desired]
    leaving: list[PruneCandidate]
    findings: list[Finding] = field(default_factory=list)
    # The objects in which a generated value stays as it is.
    kept_values: list[ObjectRef] = field(default_factory=list)
    # Generated values, old and new, which are never shown.
    generated_texts: Set[str] = frozenset()
    inputs: str = ""

    @cached_property
    def acts(self) -> bool:
        """Whether there is anything to do. An upgrade hook that is new or has changed is reason enough."""
        return (
            self.stored.inventory.status != "installed"
            or any(step.action != "unchanged" for step in self.steps)
            or any(each.goes for each in self.leaving)
            or any(map(self._has_changed, self.hook_steps))
        )

    @cached_property
    def _digests(self) -> dict[ObjectRef, str]:
        return {item.id: item.digest for item in self.stored.inventory.items}

    def _has_changed(self, hook: Step) -> bool:
        desired = hook.desired
        # One that is changed in place has been compared with the cluster. An empty digest says nothing.
        if hook.action != "created":
            return hook.action != "unchanged"
        return not desired.has_generated_name and self._digests.get(desired.id) not in ("", desired.stable_digest)

    @cached_property
    def finished_hooks(self) -> list[Step]:
        """The pre-install Jobs that succeeded in an install which then failed. Its pods may have run ever since."""
        return [
            hook
            for hook in hooks_for(self.hook_steps, "pre-install")
            if not self.is_upgrade
            and hook.desired.id.kind in ("Job", "Pod")
            and self._digests.get(hook.desired.id) == hook.desired.stable_digest
        ]

    @property
    def event(self) -> str:
        return "upgrade" if self.is_upgrade else "install"

    def hooks(self, phase: str) -> list[Step]:
        """Those that run at `pre` or `post`, in order."""
        hooks = hooks_for(self.hook_steps, f"{phase}-{self.event}") if self.acts else []
        return [each for each in hooks if phase == "post" or each not in self.finished_hooks]

    @property
    def delete_hooks(self) -> list[Body]:
        hooks = (*(step.desired for step in self.hook_steps), *self.other_hooks)
        return [each.body for each in hooks if hook_events(each.resource) & DELETE_EVENTS]

    @property
    def is_large_prune(self) -> bool:
        count = sum(each.goes for each in self.leaving)
        return count >= _LARGE_PRUNE and 2 * count > len(self.stored.inventory.items)

    @cached_property
    def items(self) -> list[Item]:
        """The inventory once it is done."""
        before = {item.id: item for item in self.stored.inventory.items}
        items = [_item(step.desired, step.desired.digest) for step in self.steps if not step.is_shared]
        items += [_item(step.desired, step.desired.stable_digest) for step in self.hook_steps]
        for hook in self.other_hooks:
            if hook.id in before:
                items.append(before[hook.id])
            elif hook_events(hook.resource) & _UPGRADE_EVENTS:
                # It has not run, and the next install has to tell whether it has changed.
                items.append(_item(hook, hook.stable_digest))
        items += [Item(e.id, kept=not e.is_hook, generated=e.generated_keys) for e in self.leaving if not e.goes]
        return sorted(items, key=lambda item: item.id)

    @cached_property
    def pending_items(self) -> list[Item]:
        """The inventory meanwhile. It has both the old objects and the new, so that a crash orphans none."""
        items = {item.id: item for item in self.stored.inventory.items}
        for step in (*self.steps, *self.hook_steps):
            if not step.is_shared:
                identity = step.desired.id
                items[identity] = _item(step.desired, items[identity].digest if identity in items else "")
        return list(items.values())

    @property
    def items_after_pre_hooks(self) -> list[Item]:
        digests = {hook.desired.id: hook.desired.stable_digest for hook in self.hooks("pre")}
        return [structs.replace(item, digest=digests.get(item.id, item.digest)) for item in self.pending_items]


def _item(desired: Desired, digest: str) -> Item:
    return Item(desired.id, digest, generated=desired.generated_keys)


def hooks_for(hooks: list[Step], event: str) -> list[Step]:
    """As Helm orders them: by weight, by name, and then by kind, in which order it also prints them."""
    chosen = (step for step in hooks if event in hook_events(step.desired.resource))
    return sorted(chosen, key=lambda step: (hook_weight(step.desired.resource), step.desired.id.name))


def make_plan(client: Client, stored: Stored, objects: list[Desired], options: PlanOptions) -> Plan:
    events = _UPGRADE_EVENTS if options.is_upgrade else {"pre-install", "post-install"}
    idle = [each for each in objects if hook_events(each.resource) and not hook_events(each.resource) & events]
    # A hook that does not run may still hold the value that a chart generated for it and for others.
    read = [each for each in objects if each not in idle or (each.twin and is_installed(each.resource))]
    found = parallel.each(lambda each: client.get(each.kind, each.id.name, each.id.namespace), read)
    lives = dict(zip((each.id for each in read), found, strict=True))
    before = {item.id: item for item in stored.inventory.items}
    read = [_with_generated_keys(each, before.get(each.id), options) for each in read]
    is_unfinished = stored.inventory.status in ("pending", "failed")
    kept = keep_generated(read, lives, is_first=is_unfinished and not options.is_upgrade, is_unfinished=is_unfinished)
    skipped = {each.id for each in idle}
    active = [e.with_body(kept.bodies[e.id]) if e.id in kept.bodies else e for e in read if e.id not in skipped]

    planner = Planner(client, stored, options)
    steps = planner.steps(active, lives)
    staying = [each.id for each in objects]
    plan = Plan(
        stored,
        options.is_upgrade,
        [step for step in steps if not hook_events(step.desired.resource)],
        [step for step in steps if hook_events(step.desired.resource)],
        idle,
        find_pruned(client, stored, staying, options.looked_up, delete_data=options.delete_data),
        kept_values=[each.id for each in active if each.id in kept.bodies and lives[each.id]],
        generated_texts=kept.texts,
        inputs=options.inputs if kept.has_hashes else "",
    )
    findings = [*planner.conflicts(), *kept.findings, *(each for step in steps for each in step.findings)]
    findings += dropped_field_findings(client, steps)
    if plan.inputs != stored.inventory.inputs:
        findings += kept.doubts
    return replace(plan, findings=[*findings, *_large_prune(plan)])


def _with_generated_keys(desired: Desired, before: Item | None, options: PlanOptions) -> Desired:
    """A value that comes from `lookup` no longer differs between renders, so the inventory remembers its key."""
    if not has_keys(desired.resource.outline):
        return desired
    keys = generated_keys(desired) | set(before.generated if before else ())
    if not keys and desired.id in options.looked_up and desired.id.kind == "Secret":
        keys = set(desired.body.get("data") or ())
    return replace(desired, generated_keys=tuple(sorted(keys))) if keys else desired


def _large_prune(plan: Plan) -> Iterator[Finding]:
    if plan.is_large_prune:
        going, stored = [each.id.label for each in plan.leaving if each.goes], plan.stored
        message = (
            f"this deletes {len(going)} of the {len(stored.inventory.items)} objects of the release {stored.release}: "
            f"{listing(going, 6)}"
        )
        yield warning(Code.PRUNE_LARGE, None, message, "check that --name and the sources are the ones that you mean")


class Planner:
    """Decides by its owner what happens to each object."""

    def __init__(self, client: Client, stored: Stored, options: PlanOptions) -> None:
        self._client, self._release, self._options = client, stored.release, options
        self._digests = {item.id: item.digest for item in stored.inventory.items}
        self._claims: dict[ReleaseRef, set[ObjectRef]] = {}
        self._changing = set(options.coming_kinds)
        self._foreign: dict[tuple[str, str], list[Desired]] = {}

    def conflicts(self) -> Iterator[Finding]:
        for (holder, fix), objects in sorted(self._foreign.items()):
            objects.sort(key=lambda each: each.id)
            message = f"{holder} has {listing((each.id for each in objects), 6)}"
            yield error(Code.RELEASE_CONFLICT, objects[0].resource, message, fix)

    def steps(self, objects: list[Desired], lives: Mapping[ObjectRef, Body | None]) -> list[Step]:
        """CRDs are planned first, since the server cannot judge a custom resource whose CRD is about to change."""

        def planned(some: list[Desired]) -> dict[Desired, Step]:
            return dict(zip(some, parallel.each(lambda each: self._step(each, lives[each.id]), some), strict=True))

        steps = planned([each for each in objects if is_crd(each.resource)])
        self._changing |= {defined_kind(each.resource) for each, step in steps.items() if step.action != "unchanged"}
        steps |= planned([each for each in objects if each not in steps])
        return [steps[each] for each in objects]

    def _step(self, desired: Desired, live: Body | None) -> Step:
        if live is None:
            return Step(desired, "created", findings=self._judged(desired))
        identity, options, owner = desired.id, self._options, ReleaseRef.owner_of(live)
        is_ours = owner == self._release
        is_taken = owner is not None and not is_ours and identity in self._claimed_by(owner)
        is_going = bool(lookup(live, "metadata", "deletionTimestamp"))
        if identity.kind == "Namespace" and not (is_ours or is_going) and (is_taken or not options.adopt):
            return shared_step(desired, live)
        if is_taken:
            return self._refuse(desired, f"the release {owner}", "uninstall it, or install under its name")
        if not is_ours and not options.adopt:
            holder = f"the former release {owner}" if owner else installer_of(live)
            return self._refuse(desired, holder, "add --adopt to take them over")
        if is_remade(desired):
            return Step(desired, "created", live)
        if is_going and identity.kind == "Job" and is_ours:
            # An install that was cut off may have been recreating it.
            return Step(desired, "recreated", live)
        if is_going:
            message = f"{identity} is being deleted"
            refusal = error(Code.WRITE_REFUSED, desired.resource, message, "try again when it is gone")
            return Step(desired, "configured", live, findings=[refusal])
        digest = self._digests.get(identity, "")
        return compared_step(
            self._client,
            desired,
            live,
            adopts=not is_ours,
            digest=digest,
            delete_data=options.delete_data,
            crd_changes=(identity.group, identity.kind) in self._changing,
        )

    def _judged(self, desired: Desired) -> list[Finding]:
        """An upgrade that stops halfway harms what is running, so its new objects are always tried first."""
        resource, options = desired.resource, self._options
        if (resource.group, resource.kind) in self._changing:
            return []
        if options.thoroughly or (options.is_upgrade and not is_crd(resource) and not is_custom(resource)):
            return judge_new(self._client, desired, thoroughly=options.thoroughly)
        return []

    def _refuse(self, desired: Desired, holder: str, fix: str) -> Step:
        self._foreign.setdefault((holder, fix), []).append(desired)
        return Step(desired, "adopted")

    def _claimed_by(self, owner: ReleaseRef) -> set[ObjectRef]:
        if owner not in self._claims:
            items = read_inventory(self._client, owner).inventory.items
            self._claims[owner] = {item.id for item in items if not item.kept}
        return self._claims[owner]


def missing_namespaces(client: Client, release: ReleaseRef, objects: list[Desired]) -> list[str]:
    """Those that neither the cluster nor the objects have. One that the user may not look up is taken to be there."""
    brought = {each.id.name for each in objects if each.id.kind == "Namespace"}
    used = {each.id.namespace for each in objects if is_installed(each.resource)}
    missing = []
    for name in sorted({release.namespace, *used} - brought - {""}):
        with contextlib.suppress(ApiError):
            if client.get(NAMESPACE, name, metadata_only=True) is None:
                missing.append(name)
    return missing
