"""The workloads, pods and claims of a trial's cluster, kept current by watches."""

import threading
from collections.abc import Iterator
from contextlib import suppress

from opfit.cluster.client import Client
from opfit.cluster.discovery import CLAIM, DEPLOYMENT, POD, Kind
from opfit.cluster.errors import ApiError, ClusterError
from opfit.data.paths import lookup
from opfit.objects.resource import Body, Resource

# Owners come before what they own.
TRACKED_KINDS = (
    Kind("batch/v1", "CronJob", "cronjobs", True),
    DEPLOYMENT,
    Kind("apps/v1", "StatefulSet", "statefulsets", True),
    Kind("apps/v1", "DaemonSet", "daemonsets", True),
    Kind("apps/v1", "ReplicaSet", "replicasets", True),
    Kind("v1", "ReplicationController", "replicationcontrollers", True),
    Kind("batch/v1", "Job", "jobs", True),
    POD,
    CLAIM,
)


def uid_of(body: Body) -> str:
    return str(body["metadata"]["uid"])


def owner_uids(body: Body) -> list[str]:
    return [each["uid"] for each in lookup(body, "metadata", "ownerReferences") or ()]


class Tracker:
    """Watches workloads, pods and claims, apart from those with the UIDs in `earlier` and all that they own."""

    def __init__(self, client: Client, earlier: set[str]) -> None:
        self._client, self._earlier = client, earlier
        self._lock = threading.Lock()
        self._live: dict[str, Resource] = {}
        self._seen: dict[str, Resource] = {}
        self._is_stopped = False
        for kind in TRACKED_KINDS:
            threading.Thread(target=self._follow, args=[kind], daemon=True).start()

    def stop(self) -> None:
        self._is_stopped = True

    def live(self, kind: Kind | None = None) -> list[Resource]:
        with self._lock:
            return [each for each in self._live.values() if kind is None or each.kind == kind.name]

    def seen(self) -> list[Resource]:
        """The last state of all that has existed since `forget`."""
        with self._lock:
            return list(self._seen.values())

    def forget(self) -> None:
        with self._lock:
            self._seen = dict(self._live)

    def workload_of(self, resource: Resource) -> Resource:
        """The outermost workload that owns a pod or another workload, or that object itself."""
        chain = [resource]
        while owner := next(filter(None, map(self._seen.get, owner_uids(chain[-1].body))), None):
            if owner in chain:
                break
            chain.append(owner)
        return chain[-1]

    def has_unseen_workload(self, resource: Resource) -> bool:
        """Whether the event of an object has overtaken that of the workload which made it."""
        owners = lookup(self.workload_of(resource).body, "metadata", "ownerReferences") or ()
        tracked = {(kind.api_version, kind.name) for kind in TRACKED_KINDS if kind not in (POD, CLAIM)}
        return any((each["apiVersion"], each["kind"]) in tracked and each.get("controller") for each in owners)

    def _follow(self, kind: Kind) -> None:
        with suppress(ClusterError):
            while not self._is_stopped:
                with suppress(ApiError):
                    for event, body in self._events(kind):
                        if self._is_stopped:
                            return
                        self._note(event, body)

    def _events(self, kind: Kind) -> Iterator[tuple[str, Body]]:
        known = self.live(kind)
        listed = self._client.list(kind)
        present = set(map(uid_of, listed.items))
        yield from (("DELETED", each.body) for each in known if uid_of(each.body) not in present)
        yield from (("ADDED", body) for body in listed.items)
        yield from self._client.watch(kind, resource_version=listed.resource_version)

    def _note(self, event: str, body: Body) -> None:
        if event == "BOOKMARK" or not self._earlier.isdisjoint([uid_of(body), *owner_uids(body)]):
            return
        with self._lock:
            self._seen[uid_of(body)] = self._live[uid_of(body)] = Resource(body)
            if event == "DELETED":
                del self._live[uid_of(body)]
