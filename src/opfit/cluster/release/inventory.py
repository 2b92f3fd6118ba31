"""What a release consists of, kept in a Secret in its namespace. It holds identities and the profile, and no bodies."""

import base64
from typing import Any, Literal

import msgspec

from opfit.cluster.client import Client
from opfit.cluster.discovery import SECRET
from opfit.data.paths import lookup
from opfit.objects.builders import new_object
from opfit.objects.identity import ObjectRef
from opfit.objects.resource import Body
from opfit.system.errors import OperationError

FORMAT = 1
# On each object, as NAMESPACE/NAME; and as a label on the inventory, as NAME.
RELEASE_KEY = "opfit.dev/release"
_PREFIX = "opfit.release."
_DATA_KEY = "inventory.json"


class Item(msgspec.Struct, frozen=True, omit_defaults=True):
    """`digest` is that of what was last applied. One that is `kept` has left the source and holds data."""

    id: ObjectRef
    digest: str = ""
    kept: bool = False


class Inventory(msgspec.Struct, frozen=True, kw_only=True):
    """While an install is `pending`, `items` hold both the old objects and the new, so that a crash orphans none."""

    format: int = FORMAT
    status: Literal["pending", "installed", "failed", "uninstalled"] = "pending"
    revision: int = 0
    updated: str = ""
    holder: str = ""
    profile: dict[str, Any] = {}
    items: list[Item] = []


class ReleaseRef(msgspec.Struct, frozen=True):
    name: str
    namespace: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @classmethod
    def owner_of(cls, body: Body | None) -> "ReleaseRef | None":
        namespace, _, name = str(lookup(body, "metadata", "annotations", RELEASE_KEY) or "").partition("/")
        return cls(name, namespace) if name else None


class Stored(msgspec.Struct, frozen=True):
    """`version` is the Secret's resourceVersion, and empty where there is none yet."""

    release: ReleaseRef
    inventory: Inventory
    version: str = ""


def read_inventory(client: Client, release: ReleaseRef) -> Stored:
    secret = client.get(SECRET, _PREFIX + release.name, release.namespace)
    return from_secret(secret) if secret else Stored(release, Inventory(status="uninstalled"))


def list_inventories(client: Client, namespace: str) -> list[Stored]:
    secrets = client.list(SECRET, namespace, labels=RELEASE_KEY).items
    return [from_secret(each) for each in secrets if each["metadata"]["name"].startswith(_PREFIX)]


def write_inventory(client: Client, previous: Stored, inventory: Inventory) -> Stored:
    """Raises an ApiError with code 409 if someone has written it since `previous`."""
    release = previous.release
    metadata = {"labels": {RELEASE_KEY: release.name}, "resourceVersion": previous.version}
    data = {_DATA_KEY: base64.b64encode(msgspec.json.encode(inventory)).decode()}
    secret = new_object(
        "v1", "Secret", _PREFIX + release.name, release.namespace, metadata=metadata, type=RELEASE_KEY, data=data
    )
    written = client.replace(SECRET, secret) if previous.version else client.create(SECRET, secret)
    return Stored(release, inventory, written["metadata"]["resourceVersion"])


def delete_inventory(client: Client, release: ReleaseRef) -> None:
    client.delete(SECRET, _PREFIX + release.name, release.namespace)


def from_secret(secret: Body) -> Stored:
    metadata = secret["metadata"]
    release = ReleaseRef(metadata["name"].removeprefix(_PREFIX), metadata["namespace"])
    try:
        plain = msgspec.json.decode(base64.b64decode(lookup(secret, "data", _DATA_KEY) or ""))
        if lookup(plain, "format") != FORMAT:
            raise OperationError(f"the release {release} was written by a newer opfit: upgrade this one")
        return Stored(release, msgspec.convert(plain, Inventory), metadata["resourceVersion"])
    except (msgspec.MsgspecError, ValueError):
        fix = "delete that Secret and install again; objects that have left the source will not be pruned"
        raise OperationError(f"the inventory in Secret {metadata['name']} is damaged\nfix: {fix}") from None
