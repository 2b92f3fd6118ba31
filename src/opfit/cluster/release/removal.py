"""Objects that leave a release. Only what still carries its mark is deleted, and data only on request."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from opfit.cluster import parallel
from opfit.cluster.client import Client
from opfit.cluster.discovery import Kind
from opfit.cluster.errors import ApiError
from opfit.cluster.olm import CSV, SUBSCRIPTION, csv_of
from opfit.cluster.release.inventory import ReleaseRef
from opfit.cluster.release.progress import Progress
from opfit.data.paths import lookup
from opfit.fitting.components import OLM_GROUP
from opfit.objects.crds import defined_kind, is_crd, is_custom
from opfit.objects.identity import ObjectRef
from opfit.objects.resource import Body, Resource
from opfit.results.findings import listing
from opfit.system.errors import OperationError

_DATA_KINDS = ("CustomResourceDefinition", "Namespace", "PersistentVolumeClaim", "PersistentVolume")


@dataclass(frozen=True)
class PruneCandidate:
    """One that `is_needed` stays even with --delete-data."""

    id: ObjectRef
    kind: Kind
    live: Body
    is_needed: bool = False

    @property
    def is_data(self) -> bool:
        return holds_data(Resource(self.live))

    def goes(self, delete_data: bool) -> bool:
        return not self.is_needed and (delete_data or not self.is_data)


def holds_data(resource: Resource) -> bool:
    body = resource.outline
    return (
        resource.kind in _DATA_KINDS
        or (is_custom(resource) and resource.group not in (OLM_GROUP, "apps.openshift.io"))
        or lookup(body, "metadata", "annotations", "helm.sh/resource-policy") == "keep"
        or lookup(body, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete"
    )


def find_leaving(
    client: Client, release: ReleaseRef, gone: list[ObjectRef], staying: Iterable[ObjectRef]
) -> list[PruneCandidate]:
    """A namespace or CRD that staying objects need is never deleted, nor an OperatorGroup that others use."""
    staying = list(staying)
    namespaces, kinds = {each.namespace for each in staying}, {(each.group, each.kind) for each in staying}

    def look(identity: ObjectRef) -> PruneCandidate | None:
        kind = client.discovery.preferred(identity.group, identity.kind)
        live = client.get(kind, identity.name, identity.namespace) if kind else None
        if not kind or not live or ReleaseRef.owner_of(live) != release:
            return None
        if is_crd(resource := Resource(live)):
            return PruneCandidate(identity, kind, live, defined_kind(resource) in kinds)
        if (identity.group, identity.kind) == (OLM_GROUP, "OperatorGroup"):
            names = [each["metadata"]["name"] for each in client.list(SUBSCRIPTION, identity.namespace).items]
            remaining = (ObjectRef(OLM_GROUP, "Subscription", identity.namespace, name) for name in names)
            return PruneCandidate(identity, kind, live, any(each not in gone for each in remaining))
        return PruneCandidate(identity, kind, live, identity.kind == "Namespace" and identity.name in namespaces)

    return list(filter(None, parallel.each(look, gone)))


def data_at_stake(client: Client, leaving: Iterable[PruneCandidate]) -> Iterator[str]:
    for each in leaving:
        resource = Resource(each.live)
        kind = client.discovery.preferred(*defined_kind(resource)) if is_crd(resource) else None
        if kind:
            try:
                found = [Resource(item) for item in client.list(kind, metadata_only=True).items]
                names = [f"{item.namespace}/{item.name}".lstrip("/") for item in found]
                yield f"{each.id}, with {len(names)} of its objects" + f": {listing(names)}" * bool(names)
            except ApiError:
                yield f"{each.id}, with all of its objects"
        elif each.is_data:
            yield f"{each.id}, with everything in it" if each.id.kind == "Namespace" else str(each.id)


def announce_removal(
    client: Client, leaving: list[PruneCandidate], progress: Progress, *, delete_data: bool, asks: bool
) -> None:
    """Raises OperationError if the caller declines."""
    for each in leaving:
        if not each.goes(delete_data):
            reason = "others need it" if each.is_needed else "it goes only with --delete-data"
            progress.note(f"{'kept':10} {each.id}: {reason}")
    if at_stake := list(data_at_stake(client, [each for each in leaving if each.goes(delete_data)])):
        if not asks:
            progress.note("\n  ".join(["--delete-data deletes:", *at_stake]))
        elif not progress.confirm("--delete-data deletes:", at_stake):
            raise OperationError("stopped, and nothing was changed")


def removal_stages(leaving: Iterable[PruneCandidate]) -> list[list[PruneCandidate]]:
    """Custom resources go while their operator can still finalize them, and webhooks before what answers them."""

    def stage(each: PruneCandidate) -> int:
        if is_custom(Resource(each.live)) and each.id.kind != "OperatorGroup":
            return 0
        if each.id.kind.endswith("WebhookConfiguration") or each.id.kind == "APIService":
            return 1
        return {"CustomResourceDefinition": 3, "Namespace": 4}.get(each.id.kind, 2)

    leaving = list(leaving)
    return [[each for each in leaving if stage(each) == number] for number in range(5)]


def delete(client: Client, leaving: PruneCandidate) -> None:
    identity = leaving.id
    # OLM leaves an operator running when its Subscription goes. The CSV goes first, so a crash cannot orphan it.
    csv = csv_of(client, leaving.live) if (identity.group, identity.kind) == (OLM_GROUP, "Subscription") else None
    if csv:
        client.delete(CSV, csv["metadata"]["name"], identity.namespace)
    try:
        client.delete(leaving.kind, identity.name, identity.namespace, uid=leaving.live["metadata"]["uid"])
    except ApiError as refusal:
        # It is going already, or another object has its name by now.
        if refusal.code != 409:
            raise
    if csv:
        client.delete(CSV, csv["metadata"]["name"], identity.namespace)
