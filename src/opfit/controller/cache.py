"""The objects that may be fitted, kept as compact JSON, since there can be many thousands."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from opfit.cluster.discovery import Kind
from opfit.controller.informer import Handler, Name
from opfit.controller.reconciling.managed_fields import last_install
from opfit.objects.ownership import VOLATILE_METADATA
from opfit.objects.resource import Body


class Key(NamedTuple):
    kind: Kind
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind.name}/{self.name}"


@dataclass(frozen=True, slots=True)
class Cached:
    """One that `is_owned` is an operator's, which would put it back."""

    text: bytes
    version: str
    is_owned: bool
    installed_at: str

    @property
    def body(self) -> Body:
        body: Body = msgspec.json.decode(self.text)
        return body


def as_cached(body: Body) -> Cached:
    metadata = body["metadata"]
    is_owned = bool(metadata.get("ownerReferences") or metadata.get("deletionTimestamp"))
    return Cached(
        msgspec.json.encode(_trimmed(body), order="sorted"), metadata["resourceVersion"], is_owned, last_install(body)
    )


def _trimmed(body: Body) -> Body:
    """Without what changes by itself. A Subscription's status names its ClusterServiceVersion, and that stays."""
    status = (
        {"status": {"installedCSV": body["status"].get("installedCSV")}}
        if body["kind"] == "Subscription" and body.get("status")
        else {}
    )
    metadata = {key: value for key, value in body["metadata"].items() if key not in VOLATILE_METADATA}
    return {key: value for key, value in body.items() if key != "status"} | {"metadata": metadata} | status


class Cache:
    """`listeners` hear of each object that came, went or changed in more than its status."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_namespace: dict[str, dict[Key, Cached]] = {}
        self.listeners: list[Callable[[Key], None]] = []

    def handler(self, kind: Kind) -> Handler:
        def see(name: Name, body: Body | None) -> None:
            self.put(Key(kind, *name), body)

        return see

    def put(self, key: Key, body: Body | None, *, is_own_write: bool = False) -> None:
        if body and (known := self.get(key)) and known.version == body["metadata"]["resourceVersion"]:
            return
        new = None if body is None else as_cached(body)
        with self._lock:
            own = self._by_namespace.setdefault(key.namespace, {})
            old = own.get(key)
            # The answer to a write may be here before the watch's older events are.
            if (
                old
                and new
                and old.version.isdecimal()
                and new.version.isdecimal()
                and int(new.version) < int(old.version)
            ):
                return
            if new and (old or not is_own_write):
                own[key] = new
            elif own.pop(key, None) and not own:
                del self._by_namespace[key.namespace]
        if (old and old.text) != (new and new.text) and not is_own_write:
            for listener in self.listeners:
                listener(key)

    def get(self, key: Key) -> Cached | None:
        return self._by_namespace.get(key.namespace, {}).get(key)

    def within(self, namespace: str) -> dict[Key, Cached]:
        with self._lock:
            return dict(self._by_namespace.get(namespace, {}))

    def namespaces(self) -> list[str]:
        with self._lock:
            return list(self._by_namespace)

    def drop_kind(self, kind: Kind) -> None:
        for key in (key for namespace in self.namespaces() for key in self.within(namespace) if key.kind == kind):
            self.put(key, None)
