"""Objects that leave a release. Only what still carries its mark is deleted, and data only on request."""

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property

from msgspec import structs

from opfit.cluster import parallel
from opfit.cluster.client import Client
from opfit.cluster.discovery import Kind
from opfit.cluster.errors import ApiError
from opfit.cluster.olm import CSV, csvs_of
from opfit.cluster.release.claims import live_claims
from opfit.cluster.release.desired import Desired
from opfit.cluster.release.inventory import Item, ReleaseRef, Stored
from opfit.cluster.release.needs import shared_foundations, still_named
from opfit.cluster.release.options import ReleaseContext
from opfit.cluster.release.ownership import added_keys
from opfit.cluster.release.progress import Remark
from opfit.cluster.release.values import held_in
from opfit.generated.given import ValueChange
from opfit.objects.crds import defined_kind, is_crd, is_custom
from opfit.objects.data import has_keys, holds_data
from opfit.objects.dependents import uses_claim
from opfit.objects.hooks import hook_events, is_installed
from opfit.objects.identity import ObjectRef
from opfit.objects.olm import OLM_GROUP, is_subscription
from opfit.objects.ownership import without_server_fields
from opfit.objects.resource import Body, Resource
from opfit.objects.secrets import is_secret
from opfit.results.findings import listing
from opfit.system.errors import OperationError

RESOURCES, WEBHOOKS, OPERATORS, _PLAIN, CRDS, NAMESPACES = range(6)
WEBHOOK_KINDS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "APIService")
_HOOK = "it is a hook"


@dataclass(frozen=True)
class PruneCandidate:
    """A live object that leaves its release."""

    id: ObjectRef
    kind: Kind
    live: Body
    # Why it stays. It goes if there is no reason.
    stays_because: str = ""
    # The keys of a Secret or ConfigMap whose values no input holds.
    only_copies: tuple[str, ...] = ()
    # What goes before it, though it is not the release's: a CRD's objects, or a Subscription's CSVs.
    dependents: tuple["PruneCandidate", ...] = ()

    @property
    def goes(self) -> bool:
        return not self.stays_because

    @property
    def is_data(self) -> bool:
        return holds_data(Resource(self.live), has_only_copy=bool(self.only_copies))

    @property
    def is_awaited(self) -> bool:
        """Whether a later stage needs it gone, or a finalizer may hold it for good."""
        is_held = self.stage != NAMESPACES and bool(self.live["metadata"].get("finalizers"))
        return is_held or self.stage in (RESOURCES, OPERATORS, CRDS)

    @property
    def stage(self) -> int:
        """When it is deleted. Custom resources go while their operator runs, and webhooks before their servers."""
        if self.id.group == OLM_GROUP:
            return _PLAIN if self.id.kind == "OperatorGroup" else OPERATORS
        if is_custom(Resource(self.live)):
            return RESOURCES
        if self.id.kind in WEBHOOK_KINDS:
            return WEBHOOKS
        return {"CustomResourceDefinition": CRDS, "Namespace": NAMESPACES}.get(self.id.kind, _PLAIN)


@dataclass(frozen=True)
class Removal:
    """What happens to the objects that leave a release."""

    leaving: list[PruneCandidate]
    # The claims that stay behind, among these objects or mounted by them.
    claims: Set[ObjectRef]
    # The inventory's entries for the objects that stay, and for deleted ones that the data depends on.
    kept_items: list[Item]

    @cached_property
    def going(self) -> list[PruneCandidate]:
        """All that is deleted, in order."""
        found = [each for candidate in self.leaving if candidate.goes for each in (*candidate.dependents, candidate)]
        return sorted(found, key=lambda each: each.stage)

    @property
    def staying(self) -> list[tuple[Kind, Body]]:
        return [(each.kind, each.live) for each in self.leaving if not each.goes]

    def pending_items(self, before: Iterable[Item]) -> list[Item]:
        """The inventory's entries before anything is deleted, with what the later ones have to remember."""
        kept = {item.id: item for item in self.kept_items}
        return [
            structs.replace(item, generated=kept[item.id].generated, last=kept[item.id].last)
            if item.id in kept
            else item
            for item in before
        ]

    def remarks(self) -> Iterator[Remark]:
        """What stays, and why."""
        for each in self.leaving:
            if each.stays_because not in ("", _HOOK):
                yield Remark("kept", f"{each.id}: {each.stays_because}")
        going = [Resource(each.live) for each in self.leaving if each.goes and each.id.kind == "StatefulSet"]
        made = sorted(self.claims - {each.id for each in self.leaving})
        if left := [claim for claim in made if any(uses_claim(each, claim) for each in going)]:
            yield Remark("kept", f"{listing(left, 3)}: a StatefulSet's claims outlast it, until you delete them")


def read_items(client: Client, stored: Stored, but: Set[ObjectRef] = frozenset()) -> list[PruneCandidate]:
    """The objects of an inventory that are live, and still carry the release's mark."""

    def read(item: Item) -> PruneCandidate | None:
        kind = client.discovery.preferred(item.id.group, item.id.kind)
        live = client.get(kind, item.id.name, item.id.namespace) if kind else None
        if not kind or not live or ReleaseRef.owner_of(live) != stored.release:
            return None
        return PruneCandidate(item.id, kind, live, only_copies=tuple(sorted({*added_keys(live), *item.generated})))

    return list(filter(None, parallel.each(read, [item for item in stored.inventory.items if item.id not in but])))


def plan_prune(
    client: Client, stored: Stored, objects: Sequence[Desired], context: ReleaseContext, values: ValueChange
) -> Removal:
    """Judges what has left the source. Hooks are never pruned, nor what a chart leaves out as `lookup` finds it."""
    wanted, leaving = {each.id for each in objects}, []
    for each in read_items(client, stored, wanted):
        if hook_events(Resource(each.live)):
            each = replace(each, stays_because=_HOOK)
        elif each.id in context.looked_up:
            each = replace(each, stays_because="the chart looks it up")
        data = each.live.get("data") or {}
        if is_secret(Resource(each.live)) and values.is_only_copy(each.id.name, data, held_in(each.live, stored)):
            each = _as_only_copy(each)
        leaving.append(each)
    remaining = [each.resource for each in objects if is_installed(each.resource)]
    wanted.add(ObjectRef("", "Secret", stored.release.namespace, ""))
    return _judged(client, stored, leaving, remaining, wanted, delete_data=context.options.delete_data)


def plan_removal(client: Client, stored: Stored, *, delete_data: bool) -> Removal:
    """Judges every object of a release that is uninstalled."""
    leaving = read_items(client, stored)
    if stored.inventory.charts is None:
        # This inventory does not say which Secrets hold a generated value.
        leaving = list(map(_as_only_copy, leaving))
    return _judged(client, stored, leaving, [], frozenset(), delete_data=delete_data)


def _as_only_copy(each: PruneCandidate) -> PruneCandidate:
    """A Secret with all of its keys marked as data. Any other object is unchanged."""
    is_marked = is_secret(Resource(each.live)) and each.live.get("type") != "kubernetes.io/service-account-token"
    return replace(each, only_copies=tuple(sorted(each.live.get("data") or ()))) if is_marked else each


def _judged(
    client: Client,
    stored: Stored,
    leaving: list[PruneCandidate],
    remaining: list[Resource],
    wanted: Set[ObjectRef],
    *,
    delete_data: bool,
) -> Removal:
    """Keeps data, then what other releases rest on, and then whatever anything that remains still names."""

    def going() -> list[Resource]:
        return [Resource(each.live) for each in leaving if each.goes]

    def keep(reasons: dict[ObjectRef, str]) -> list[PruneCandidate]:
        return [replace(e, stays_because=reasons[e.id]) if e.id in reasons else e for e in leaving]

    if not delete_data:
        leaving = keep({each.id: _as_data(each) for each in leaving if each.goes and each.is_data})
    leaving = keep(shared_foundations(client, stored.release, going(), wanted))
    kept = [Resource(each.live) for each in leaving if each.stays_because not in ("", _HOOK)]
    named = still_named(client, stored.release, going(), [*remaining, *kept])
    # The source no longer holds the values of a Secret that has left it and is still in use.
    leaving = [_as_only_copy(each) if each.id in named else each for each in keep(named)]
    identities = {each.id for each in leaving}
    leaving = [
        replace(each, dependents=tuple(e for e in _dependents(client, Resource(each.live)) if e.id not in identities))
        if each.goes
        else each
        for each in leaving
    ]
    return _recorded(client, stored.inventory.items, leaving, wanted | identities, delete_data=delete_data)


def _recorded(
    client: Client, before: list[Item], leaving: list[PruneCandidate], present: Set[ObjectRef], *, delete_data: bool
) -> Removal:
    """The removal, with the claims that it leaves behind and with what the inventory has to remember."""
    going = {each.id: without_server_fields(each.live) for each in leaving if each.goes}
    deleted = {item.id: item.last for item in before if item.last and item.id not in present} | going
    claims = live_claims(client, list(map(Resource, deleted.values()))) - going.keys()
    claims |= {each.id for each in leaving if not each.goes and each.id.kind == "PersistentVolumeClaim"}
    known = {
        item.id: Item(item.id, has_generated=item.has_generated, is_decrypted=item.is_decrypted) for item in before
    }
    items = [
        structs.replace(known[each.id], kept=each.stays_because != _HOOK, generated=each.only_copies)
        for each in leaving
        if not each.goes
    ]
    if (items or claims) and not delete_data:
        # The data may depend on a value that was generated in these, and a later install has to find their claims.
        items += [
            structs.replace(known[identity], kept=True, last=last)
            for identity, last in deleted.items()
            if known[identity].has_generated or any(uses_claim(Resource(last), claim) for claim in claims)
        ]
    return Removal(leaving, claims, items)


def _as_data(each: PruneCandidate) -> str:
    holding = f"holds {listing(each.only_copies, 3)}, and " if each.only_copies else ""
    return f"it {holding}goes only with --delete-data"


def _dependents(client: Client, live: Resource) -> Iterator[PruneCandidate]:
    if is_subscription(live):
        # OLM leaves an operator running when its Subscription goes.
        yield from (PruneCandidate(Resource(csv).ref, CSV, csv) for csv in csvs_of(client, live.body))
    elif kind := is_crd(live) and client.discovery.preferred(*defined_kind(live)):
        yield from (PruneCandidate(Resource(each).ref, kind, each) for each in _objects_of(client, kind) or ())


def _objects_of(client: Client, kind: Kind) -> list[Body] | None:
    try:
        return client.list(kind, metadata_only=True).items
    except ApiError:
        return None


def data_at_stake(client: Client, leaving: Iterable[PruneCandidate]) -> Iterator[str]:
    """A line for each piece of data that is deleted."""
    for each in (each for each in leaving if each.goes and each.is_data):
        resource = Resource(each.live)
        kind = client.discovery.preferred(*defined_kind(resource)) if is_crd(resource) else None
        if kind is None:
            yield f"{each.id}, with everything in it" if each.id.kind == "Namespace" else str(each.id)
        elif (found := _objects_of(client, kind)) is None:
            yield f"{each.id}, with all of its objects"
        else:
            names = [f"{item.namespace}/{item.name}".lstrip("/") for item in map(Resource, found)]
            yield f"{each.id}, with {len(names)} of its objects" + (f": {listing(names)}" if names else "")


def delete(client: Client, leaving: PruneCandidate) -> None:
    """Deletes the very object that the plan saw, unless it has become data since."""
    identity = leaving.id
    if has_keys(leaving.live) and not leaving.is_data:
        live = client.get(leaving.kind, identity.name, identity.namespace)
        if live and (keys := added_keys(live)):
            raise OperationError(
                f"{identity} has just gained {listing(keys, 3)}, so it was not deleted: run this again"
            )
    try:
        client.delete(leaving.kind, identity.name, identity.namespace, uid=leaving.live["metadata"]["uid"])
    except ApiError as refusal:
        # It is going already, or another object has its name by now.
        if refusal.code != 409:
            raise
    if identity.group == OLM_GROUP:
        # Until its Subscription was gone, OLM could make a CSV again.
        for csv in leaving.dependents:
            client.delete(CSV, csv.id.name, csv.id.namespace)
