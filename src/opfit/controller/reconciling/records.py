"""Where records are kept: in an annotation, which is written together with the change.

OLM copies a ClusterServiceVersion's annotations to its pods, so its record is a ConfigMap of the controller's.
"""

from typing import Any

import msgspec

from opfit.cluster.client import Client
from opfit.cluster.discovery import CONFIG_MAP
from opfit.cluster.errors import ApiError
from opfit.cluster.olm import CSV
from opfit.controller.annotation import ORIGINAL, annotation_of, parse_record, with_record
from opfit.controller.cache import Key
from opfit.controller.names import FIELD_MANAGER
from opfit.controller.originals import Record
from opfit.data.paths import lookup
from opfit.objects.builders import new_object
from opfit.objects.resource import Body

_PREFIX = "opfit-original-"


def embedded(key: Key, body: Body, record: Record | None) -> Body:
    """The object as it is stored together with this record."""
    return body if key.kind == CSV else with_record(body, record)


class Records:
    """Reads and stores records, for one term as leader, since another replica may write between terms."""

    def __init__(self, client: Client, namespace: str) -> None:
        self._client, self._namespace = client, namespace
        self._of_csvs = {
            each["metadata"]["name"].removeprefix(_PREFIX): each.get("data") or {}
            for each in client.list(CONFIG_MAP, namespace, labels=ORIGINAL).items
        }

    def read(self, key: Key, body: Body) -> Record | None:
        if key.kind == CSV:
            return parse_record(lookup(self._of_csvs, body["metadata"]["uid"], "record"))
        return parse_record(annotation_of(body))

    def store(self, key: Key, uid: str, record: Record | None) -> None:
        """Stores a ClusterServiceVersion's record, which is done before its patch and again after it."""
        if key.kind != CSV:
            return
        data = {"object": f"{key.namespace}/{key.name}", "record": msgspec.json.encode(record).decode()}
        if record is None and uid in self._of_csvs:
            self._forget(uid)
        elif record and self._of_csvs.get(uid) != data:
            save_config_map(self._client, self._namespace, _PREFIX + uid, data, {ORIGINAL: "true"})
            self._of_csvs[uid] = data

    def sweep(self) -> None:
        """Removes the records of deleted ClusterServiceVersions. It asks the server, since the cache may be behind."""
        for uid, data in list(self._of_csvs.items()):
            namespace, _, name = data.get("object", "").partition("/")
            if name and lookup(self._client.get(CSV, name, namespace, metadata_only=True), "metadata", "uid") != uid:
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
        body = new_object("v1", "ConfigMap", name, namespace, metadata={"labels": labels}, data=data)
        client.create(CONFIG_MAP, body, manager=FIELD_MANAGER)
