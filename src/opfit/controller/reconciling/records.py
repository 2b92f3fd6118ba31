"""Where originals are recorded: in an annotation, which is written together with the change.

OLM copies a ClusterServiceVersion's annotations to its pods, so its record is a ConfigMap of the controller's.
"""

from typing import Any

import msgspec

from opfit.cluster.client import Client
from opfit.cluster.discovery import CONFIG_MAP
from opfit.cluster.errors import ApiError
from opfit.cluster.olm import CSV
from opfit.controller.cache import Cached, Key
from opfit.controller.names import FIELD_MANAGER
from opfit.controller.reconciling.originals import FORMAT, Record
from opfit.data.paths import ABSENT, assign, lookup
from opfit.objects.builders import new_object
from opfit.objects.resource import Body
from opfit.system.errors import OperationError

ORIGINAL = "opfit.dev/original"
_ANNOTATION = ("metadata", "annotations", ORIGINAL)
_PREFIX = "opfit-original-"


class Records:
    """Make a new one for each term as leader, since another replica may have written meanwhile."""

    def __init__(self, client: Client, namespace: str) -> None:
        self._client, self._namespace = client, namespace
        self._of_csvs = {
            each["metadata"]["name"].removeprefix(_PREFIX): each["data"]
            for each in client.list(CONFIG_MAP, namespace, labels=ORIGINAL).items
        }

    def may_have(self, key: Key, cached: Cached) -> bool:
        return key.kind == CSV or ORIGINAL.encode() in cached.text

    def read(self, key: Key, body: Body) -> Record | None:
        text = (
            lookup(self._of_csvs, body["metadata"]["uid"], "record") if key.kind == CSV else lookup(body, *_ANNOTATION)
        )
        try:
            plain = msgspec.json.decode(text) if text else None
            if plain is not None and lookup(plain, "format") != FORMAT:
                raise OperationError("its original was recorded by a newer opfit: upgrade the controller")
            return msgspec.convert(plain, Record) if plain else None
        except (msgspec.MsgspecError, RecursionError):
            raise OperationError(f"its recorded original is damaged: remove the annotation {ORIGINAL}") from None

    def embedded(self, key: Key, body: Body, record: Record | None) -> Body:
        if key.kind == CSV or (record is None and lookup(body, *_ANNOTATION) is None):
            return body
        marked: Body = assign(body, _ANNOTATION, msgspec.json.encode(record).decode() if record else ABSENT)
        return marked

    def store(self, key: Key, uid: str, record: Record | None) -> None:
        """For a ClusterServiceVersion, before its patch and again after it."""
        data = {"object": f"{key.namespace}/{key.name}", "record": msgspec.json.encode(record).decode()}
        if key.kind != CSV or self._of_csvs.get(uid) == (data if record else None):
            return
        if record is None:
            self._forget(uid)
        else:
            save_config_map(self._client, self._namespace, _PREFIX + uid, data, {ORIGINAL: "true"})
            self._of_csvs[uid] = data

    def sweep(self) -> None:
        """Those of ClusterServiceVersions that are gone. The server is asked, since a cache may only be behind."""
        for uid, data in list(self._of_csvs.items()):
            namespace, _, name = data["object"].partition("/")
            if lookup(self._client.get(CSV, name, namespace, metadata_only=True), "metadata", "uid") != uid:
                self._forget(uid)

    def _forget(self, uid: str) -> None:
        self._client.delete(CONFIG_MAP, _PREFIX + uid, self._namespace)
        self._of_csvs.pop(uid, None)


def save_config_map(client: Client, namespace: str, name: str, data: dict[str, Any], labels: dict[str, str]) -> None:
    try:
        client.patch(CONFIG_MAP, name, namespace, {"data": data}, manager=FIELD_MANAGER)
    except ApiError as refusal:
        if refusal.code != 404:
            raise
        client.create(
            CONFIG_MAP,
            new_object("v1", "ConfigMap", name, namespace, metadata={"labels": labels}, data=data),
            manager=FIELD_MANAGER,
        )
