"""The Kubernetes API on plain dicts. Typed models would drop the fields that they do not know."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
from urllib3.exceptions import HTTPError

from opfit.cluster.answers import decode_answer
from opfit.cluster.discovery import Discovery, Kind
from opfit.cluster.errors import ApiError, ClusterError
from opfit.cluster.kubeconfig import load_access
from opfit.cluster.transport import JSON, Transport
from opfit.objects.resource import Body

FIELD_MANAGER = "opfit"

_PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "json": "application/json-patch+json",
    "strategic": "application/strategic-merge-patch+json",
}


@dataclass(frozen=True)
class Listing:
    """Objects, and the version at which to start watching them."""

    items: list[Body]
    resource_version: str


def connect(
    kubeconfig: str | None = None, context: str | None = None, *, connections: int = 16, retry_timeout: float = 60
) -> "Client":
    """Reads the kubeconfig and logs in; the server is first contacted by the first request."""
    return Client(Transport(lambda: load_access(kubeconfig, context), connections, retry_timeout))


class Client:
    """A client of one API server, which threads may share.

    A refusal is an ApiError; no server or no login is a ClusterError.
    Transient faults are retried, so a `create` whose answer was lost can come back as AlreadyExists.
    Writes take their name and namespace from the body.
    """

    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.server = transport.server
        self.namespace = transport.namespace
        self.discovery = Discovery(lambda path: self.request("GET", path, waits_when_busy=path.count("/") < 3))

    def close(self) -> None:
        self.transport.close()

    def request(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        """Any request that is answered in JSON. The options are those of `Transport.send`."""
        try:
            return decode_answer(self.transport.send(method, path, body, **options).data)
        except msgspec.DecodeError:
            raise ClusterError(
                f"{self.server} does not answer as a Kubernetes API server: check your kubeconfig"
            ) from None

    def get(self, kind: Kind, name: str, namespace: str = "", *, metadata_only: bool = False) -> Body | None:
        accept = _accept("PartialObjectMetadata", metadata_only)
        return self._unless_absent("GET", kind.path(namespace, name), accept=accept)

    def pages(
        self,
        kind: Kind,
        namespace: str = "",
        *,
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
        size: int = 500,
    ) -> Iterator[Listing]:
        """A list a page at a time, for callers that keep only a part of each object."""
        query = {"labelSelector": labels, "fieldSelector": fields, "limit": size}
        accept = _accept("PartialObjectMetadataList", metadata_only)
        identity = {"apiVersion": kind.api_version, "kind": kind.name}
        while True:
            try:
                page = self.request("GET", kind.path(namespace), query=query, accept=accept)
            except ApiError as refusal:
                # For an expired token the server offers another, which goes on in a newer snapshot.
                if refusal.code != 410 or refusal.continue_token in ("", query.get("continue")):
                    raise
                query["continue"] = refusal.continue_token
                continue
            items = [item | identity for item in page.get("items") or []]
            yield Listing(items, page["metadata"].get("resourceVersion", ""))
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                return

    def list(
        self, kind: Kind, namespace: str = "", *, labels: str = "", fields: str = "", metadata_only: bool = False
    ) -> Listing:
        pages = [*self.pages(kind, namespace, labels=labels, fields=fields, metadata_only=metadata_only)]
        return Listing([item for page in pages for item in page.items], pages[0].resource_version)

    def create(self, kind: Kind, body: Body, *, dry_run: bool = False, manager: str = FIELD_MANAGER) -> Body:
        path = kind.path(body.get("metadata", {}).get("namespace", ""))
        created: Body = self.request("POST", path, body, query=_write_query(manager, dry_run))
        return created

    def replace(
        self, kind: Kind, body: Body, *, subresource: str = "", manager: str = FIELD_MANAGER, dry_run: bool = False
    ) -> Body:
        """With a `resourceVersion` in the body, a concurrent write is an ApiError with code 409."""
        replaced: Body = self.request("PUT", _path(kind, body, subresource), body, query=_write_query(manager, dry_run))
        return replaced

    def apply(
        self,
        kind: Kind,
        body: Body,
        *,
        subresource: str = "",
        manager: str = FIELD_MANAGER,
        dry_run: bool = False,
        metadata_only: bool = False,
        on_warning: Callable[[str], None] | None = None,
    ) -> Body:
        """Server-side apply, which takes over other managers' fields. `on_warning` gets the server's warnings."""
        applied: Body = self.request(
            "PATCH",
            _path(kind, body, subresource),
            body,
            query=_write_query(manager, dry_run) | {"force": "true"},
            content_type="application/apply-patch+yaml",
            accept=_accept("PartialObjectMetadata", metadata_only),
            on_warning=on_warning,
        )
        return applied

    def patch(
        self,
        kind: Kind,
        name: str,
        namespace: str,
        patch: Any,
        *,
        style: Literal["merge", "json", "strategic"] = "merge",
        subresource: str = "",
        manager: str = FIELD_MANAGER,
        dry_run: bool = False,
    ) -> Body:
        path, query = kind.path(namespace, name, subresource), _write_query(manager, dry_run)
        patched: Body = self.request("PATCH", path, patch, query=query, content_type=_PATCH_TYPES[style])
        return patched

    def delete(self, kind: Kind, name: str, namespace: str = "", *, uid: str = "", resource_version: str = "") -> bool:
        """Deletes in the background. False if it was gone; another `uid` or `resource_version` is a 409."""
        given = {key: value for key, value in (("uid", uid), ("resourceVersion", resource_version)) if value}
        options = {"propagationPolicy": "Background", "preconditions": given}
        return self._unless_absent("DELETE", kind.path(namespace, name), options) is not None

    def watch(
        self,
        kind: Kind,
        namespace: str = "",
        *,
        resource_version: str = "",
        labels: str = "",
        fields: str = "",
        metadata_only: bool = False,
        seconds: int = 300,
    ) -> Iterator[tuple[str, Body]]:
        """Events (ADDED, MODIFIED, DELETED, BOOKMARK) with their objects, for `seconds` or until the connection ends.

        Go on from the last object's `resourceVersion`. An ApiError with code 410 says to list again.
        """
        query = {"watch": "true", "allowWatchBookmarks": "true", "resourceVersion": resource_version}
        response = self.transport.send(
            "GET",
            kind.path(namespace),
            query=query | {"labelSelector": labels, "fieldSelector": fields, "timeoutSeconds": seconds},
            accept=_accept("PartialObjectMetadata", metadata_only),
            seconds=seconds + 30,
            stream=True,
        )
        try:
            for line in response:
                event = decode_answer(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"].get("code", 500), event["object"])
                yield event["type"], event["object"] | {"apiVersion": kind.api_version, "kind": kind.name}
        except (HTTPError, OSError, msgspec.DecodeError):
            return
        finally:
            response.close()
            response.release_conn()

    def _unless_absent(self, method: str, path: str, body: Any = None, **options: Any) -> Body | None:
        try:
            found: Body = self.request(method, path, body, **options)
        except ApiError as refusal:
            if refusal.code == 404:
                return None
            raise
        return found


def _path(kind: Kind, body: Body, subresource: str) -> str:
    return kind.path(body["metadata"].get("namespace", ""), body["metadata"]["name"], subresource)


def _write_query(manager: str, dry_run: bool) -> dict[str, Any]:
    return {"fieldManager": manager, "dryRun": dry_run and "All"}


def _accept(partial: str, metadata_only: bool) -> str:
    return f"{JSON};as={partial};g=meta.k8s.io;v=v1,{JSON}" if metadata_only else JSON
