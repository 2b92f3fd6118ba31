"""What an install would do to each object, found without writing. A server dry run decides what is a change."""

from dataclasses import dataclass
from typing import Any, Literal

from opfit.cluster import parallel
from opfit.cluster.client import FIELD_MANAGER, Client
from opfit.cluster.errors import ApiError
from opfit.cluster.release.adoption import installer_of
from opfit.cluster.release.desired import Desired
from opfit.cluster.release.hooks import hook_events
from opfit.cluster.release.inventory import RELEASE_KEY, Item, ReleaseRef, Stored, read_inventory
from opfit.cluster.release.removal import PruneCandidate, find_leaving
from opfit.data.patch import differences
from opfit.data.paths import ABSENT, assign, lookup
from opfit.objects.crds import is_custom
from opfit.objects.identity import ObjectRef
from opfit.objects.ownership import without_server_fields
from opfit.objects.resource import Body
from opfit.results.findings import listing
from opfit.system.errors import OperationError

Action = Literal["created", "configured", "unchanged", "adopted", "recreated"]


@dataclass(frozen=True, eq=False)
class Step:
    """`after` is the object as the server would have it. One that `is_shared` is used, and not owned."""

    desired: Desired
    action: Action
    body: Body | None = None
    live: Body | None = None
    after: Body | None = None
    is_shared: bool = False


@dataclass(frozen=True)
class Plan:
    stored: Stored
    steps: list[Step]
    hooks: list[Desired]
    leaving: list[PruneCandidate]

    def changes(self, delete_data: bool) -> bool:
        return any(step.action != "unchanged" for step in self.steps) or any(e.goes(delete_data) for e in self.leaving)

    def items(self, delete_data: bool) -> list[Item]:
        """The inventory once it is done."""
        owned = [Item(step.desired.id, step.desired.digest) for step in self.steps if not step.is_shared]
        kept = [Item(each.id, kept=True) for each in self.leaving if not each.goes(delete_data)]
        return sorted((*owned, *(Item(hook.id) for hook in self.hooks), *kept), key=lambda item: item.id)


def make_plan(client: Client, stored: Stored, objects: list[Desired], *, adopt: bool) -> Plan:
    """Raises OperationError with every object that belongs to someone else, or whose change the server refuses."""
    planner = _Planner(client, stored, adopt)
    steps = parallel.each(planner.step, objects)
    if planner.problems or planner.foreign:
        raise OperationError("\n".join([*sorted(planner.problems), *planner.refusals()]))
    wanted = {each.id for each in objects}
    gone = [item.id for item in stored.inventory.items if item.id not in wanted]
    own = ObjectRef("", "Secret", stored.release.namespace, "")
    leaving = find_leaving(client, stored.release, gone, [*wanted, own])
    hooks = [each for each in objects if hook_events(each.resource)]
    return Plan(stored, [step for step in steps if not hook_events(step.desired.resource)], hooks, leaving)


class _Planner:
    def __init__(self, client: Client, stored: Stored, adopt: bool) -> None:
        self._client, self._release, self._adopt = client, stored.release, adopt
        self._digests = {item.id: item.digest for item in stored.inventory.items}
        self._claims: dict[ReleaseRef, set[ObjectRef]] = {}
        self.problems: list[str] = []
        self.foreign: dict[tuple[str, str], list[ObjectRef]] = {}

    def refusals(self) -> list[str]:
        return [
            f"{holder} has {listing(sorted(identities), 6)}\nfix: {fix}"
            for (holder, fix), identities in sorted(self.foreign.items())
        ]

    def step(self, desired: Desired) -> Step:
        identity = desired.id
        live = self._client.get(desired.kind, identity.name, identity.namespace)
        if live is None:
            return Step(desired, "created")
        owner = ReleaseRef.owner_of(live)
        is_taken = owner is not None and owner != self._release and identity in self._claimed_by(owner)
        if lookup(live, "metadata", "deletionTimestamp") and not hook_events(desired.resource):
            # An install that was cut off may have been recreating it.
            if identity.kind == "Job" and owner == self._release:
                return Step(desired, "recreated", live=live)
            self.problems.append(f"{identity} is being deleted: try again when it is gone")
        elif owner == self._release:
            return Step(desired, "unchanged") if hook_events(desired.resource) else self._compared(desired, live)
        elif identity.kind == "Namespace" and (is_taken or not self._adopt):
            return self._shared(desired, live)
        elif is_taken:
            self.foreign.setdefault((f"the release {owner}", "uninstall it, or install under its name"), []).append(
                identity
            )
        elif not self._adopt:
            holder = f"the former release {owner}" if owner else installer_of(live)
            self.foreign.setdefault((holder, "add --adopt to take them over"), []).append(identity)
        return Step(desired, "adopted", desired.beside(live), live)

    def _claimed_by(self, owner: ReleaseRef) -> set[ObjectRef]:
        if owner not in self._claims:
            self._claims[owner] = {
                item.id for item in read_inventory(self._client, owner).inventory.items if not item.kept
            }
        return self._claims[owner]

    def _shared(self, desired: Desired, live: Body) -> Step:
        """People make a namespace first, for a pull secret. It gets the labels that it lacks, and stays theirs."""
        metadata: dict[str, Any] = {}
        for field in ("labels", "annotations"):
            present, wanted = live["metadata"].get(field) or {}, desired.body["metadata"].get(field) or {}
            if missing := {key: value for key, value in wanted.items() if key not in (*present, RELEASE_KEY)}:
                metadata[field] = present | missing
        after = live | {"metadata": live["metadata"] | metadata}
        return Step(
            desired, "configured" if metadata else "unchanged", {"metadata": metadata}, live, after, is_shared=True
        )

    def _compared(self, desired: Desired, live: Body) -> Step:
        body = desired.beside(live)
        try:
            after = self._client.apply(desired.kind, body, dry_run=True)
        except ApiError as refusal:
            return self._refused(desired, body, live, refusal)
        if without_server_fields(after) == without_server_fields(live) and _claim(after) == _claim(live):
            return Step(desired, "unchanged")
        return Step(desired, "configured", body, live, after)

    def _refused(self, desired: Desired, body: Body, live: Body, refusal: ApiError) -> Step:
        fields = [(str(cause.get("field")), str(cause.get("message"))) for cause in refusal.causes]
        is_new_template = all(field == "spec.template" and text.endswith("immutable") for field, text in fields)
        if (desired.id.group, desired.id.kind) == ("batch", "Job") and fields and is_new_template:
            return Step(desired, "recreated", body, live)
        # A webhook may be down for the very reason that this install mends, and a CRD may be about to change.
        if (
            refusal.is_webhook_down
            or "dry run" in refusal.detail
            or (is_custom(desired.resource) and not refusal.is_denied)
        ):
            has_drifted = any(old is not ABSENT for _, old, _ in differences(body, live))
            if self._digests.get(desired.id) == desired.digest and not has_drifted:
                return Step(desired, "unchanged")
        else:
            self.problems.append(refusal.about(desired.id))
        return Step(desired, "configured", body, live)


def _claim(body: Body) -> Any:
    entries = body["metadata"].get("managedFields") or ()
    return [
        each.get("fieldsV1")
        for each in entries
        if (each.get("manager"), each.get("operation")) == (FIELD_MANAGER, "Apply")
    ]


def server_dry_run(client: Client, plan: Plan) -> None:
    """Raises OperationError with the new objects that the server refuses, of those whose namespace and kind it has."""

    def problem(step: Step) -> str:
        try:
            client.apply(step.desired.kind, step.desired.body, dry_run=True, metadata_only=True)
        except ApiError as refusal:
            is_early = refusal.code == 404 or refusal.is_webhook_down or "not found" in refusal.detail
            return "" if is_early else refusal.about(step.desired.id)
        return ""

    if problems := list(
        filter(None, parallel.each(problem, [step for step in plan.steps if step.action == "created"]))
    ):
        raise OperationError("\n".join(problems))


def preview(client: Client, step: Step) -> Body:
    """The object as it would be, as nearly as can be told where a dry run of the apply itself cannot say."""
    body = step.body or step.desired.body
    if step.after or not step.live or step.action == "recreated":
        return step.after or body
    try:
        whole = assign(body, ("metadata", "resourceVersion"), step.live["metadata"]["resourceVersion"])
        return client.replace(step.desired.kind, whole, dry_run=True)
    except ApiError:
        return body
