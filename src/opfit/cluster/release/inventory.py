"""What a release consists of, kept in a Secret in its namespace. Of its objects it holds only the identities."""

import base64
import gzip
import zlib
from collections.abc import Callable
from typing import Any, Literal, TypeVar

import msgspec

from opfit.cluster.client import Client
from opfit.cluster.discovery import SECRET
from opfit.cluster.release.own_webhooks import past_own_webhooks
from opfit.data.paths import lookup
from opfit.objects.builders import new_object
from opfit.objects.identity import ObjectRef
from opfit.objects.resource import Body
from opfit.system.errors import OperationError

T = TypeVar("T")

FORMAT = 1
# On each object, as NAMESPACE/NAME; and as a label on the inventory, as NAME.
RELEASE_KEY = "opfit.dev/release"
_PREFIX = "opfit.release."
_DATA_KEY = "inventory.json"
# A large inventory is compressed under this key. The plain one then only tells an older opfit that it cannot read it.
_PACKED_KEY = "inventory.json.gz"
_PACKED_FORMAT = 2
_SECRET_BYTES = 1024 * 1024


class Item(msgspec.Struct, frozen=True, omit_defaults=True):
    """One object of a release."""

    id: ObjectRef
    # That of what was last applied.
    digest: str = ""
    # Whether it has left the source, and stays because it holds data or is needed.
    kept: bool = False
    # The keys of its `data` that a chart generated.
    generated: tuple[str, ...] = ()


class Inventory(msgspec.Struct, frozen=True, kw_only=True):
    """While an install is `pending`, `items` hold both the old objects and the new, so that a crash orphans none."""

    format: int = FORMAT
    status: Literal["pending", "installed", "failed", "uninstalled"] = "pending"
    revision: int = 0
    updated: str = ""
    holder: str = ""
    profile: dict[str, Any] = {}
    items: list[Item] = []
    # The values of the Helm release that was adopted, which lie under those of every later install.
    values: dict[str, Any] = {}
    # The fitted delete hooks, for `uninstall --run-hooks`.
    hooks: list[Body] = []
    # The name of the fleet that installed it, if one did.
    fleet: str = ""
    # A digest of the files and values of its charts, if they generate a salted hash.
    inputs: str = ""

    @property
    def is_installed(self) -> bool:
        """Whether an install has ever finished, so that the next one is an upgrade."""
        return self.status != "uninstalled" and self.revision > 0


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
    data = {key: base64.b64encode(content).decode() for key, content in _contents(inventory).items()}
    secret = new_object(
        "v1", "Secret", _PREFIX + release.name, release.namespace, metadata=metadata, type=RELEASE_KEY, data=data
    )
    written = _past_own_webhooks(
        client, release, lambda: client.replace(SECRET, secret) if previous.version else client.create(SECRET, secret)
    )
    return Stored(release, inventory, written["metadata"]["resourceVersion"])


def delete_inventory(client: Client, release: ReleaseRef) -> None:
    _past_own_webhooks(client, release, lambda: client.delete(SECRET, _PREFIX + release.name, release.namespace))


def fits(inventory: Inventory, profile: dict[str, Any]) -> bool:
    """Whether it can still be stored once it has this profile, and each item its digest."""
    size = sum(map(len, _contents(msgspec.structs.replace(inventory, profile=profile)).values()))
    return size + 16 * len(inventory.items) + 1024 < _SECRET_BYTES


def _contents(inventory: Inventory) -> dict[str, bytes]:
    plain = msgspec.json.encode(inventory)
    if len(plain) < _SECRET_BYTES // 2:
        return {_DATA_KEY: plain}
    return {_DATA_KEY: msgspec.json.encode({"format": _PACKED_FORMAT}), _PACKED_KEY: gzip.compress(plain, 6, mtime=0)}


def _past_own_webhooks(client: Client, release: ReleaseRef, write: Callable[[], T]) -> T:
    name = _PREFIX + release.name
    return past_own_webhooks(client, write, lambda body: ReleaseRef.owner_of(body) == release, release.namespace, name)


def from_secret(secret: Body) -> Stored:
    metadata = secret["metadata"]
    release = ReleaseRef(metadata["name"].removeprefix(_PREFIX), metadata["namespace"])
    try:
        plain = msgspec.json.decode(base64.b64decode(lookup(secret, "data", _DATA_KEY) or ""))
        if lookup(plain, "format") == _PACKED_FORMAT and _PACKED_KEY in secret["data"]:
            plain = msgspec.json.decode(gzip.decompress(base64.b64decode(secret["data"][_PACKED_KEY])))
        if lookup(plain, "format") != FORMAT:
            raise OperationError(f"the release {release} was written by a newer opfit: upgrade this one")
        return Stored(release, msgspec.convert(plain, Inventory), metadata["resourceVersion"])
    except (msgspec.MsgspecError, ValueError, OSError, EOFError, zlib.error):
        fix = "delete that Secret and install again; objects that have left the source will not be pruned"
        raise OperationError(f"the inventory in Secret {metadata['name']} is damaged\nfix: {fix}") from None
