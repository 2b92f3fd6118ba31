"""Removing a release. Its inventory stays for as long as it lists kept data, so that --delete-data can follow later."""

from opfit.cluster.client import Client
from opfit.cluster.errors import ApiError
from opfit.cluster.release.inventory import Item, ReleaseRef, Stored, delete_inventory, list_inventories
from opfit.cluster.release.lock import Lock
from opfit.cluster.release.operation import Operation
from opfit.cluster.release.removal import PruneCandidate
from opfit.objects.identity import ObjectRef


def others_objects(client: Client, release: ReleaseRef) -> list[ObjectRef]:
    """Those of the other releases that the user may see, whose namespaces and CRDs must stay."""
    try:
        others = [each for each in list_inventories(client, "") if each.release != release]
    except ApiError:
        return []
    own = [ObjectRef("", "Secret", each.release.namespace, "") for each in others]
    return own + [item.id for each in others for item in each.inventory.items]


def uninstall(operation: Operation, stored: Stored, leaving: list[PruneCandidate], *, delete_data: bool) -> bool:
    """False if the inventory has changed since it was read, in which case the release is untouched."""
    lock = Lock(operation.client, stored)
    if not lock.take():
        return False
    with lock:
        operation.confirm = lock.confirm
        operation.remove(each for each in leaving if each.goes(delete_data))
        if not delete_data and (kept := [Item(each.id, kept=True) for each in leaving if each.is_data]):
            lock.finish(status="uninstalled", items=kept, profile={})
        else:
            lock.abandon()
            delete_inventory(operation.client, stored.release)
    return True
