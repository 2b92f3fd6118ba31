"""Putting a trial's cluster back as it was, so that each run starts afresh."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from opfit.cluster.client import Client
from opfit.cluster.discovery import CRD, Kind
from opfit.cluster.errors import ApiError
from opfit.objects.resource import Body
from opfit.trial.tracking import owner_uids, uid_of

# The control plane makes and removes these by itself.
_NEVER_DELETED = ("Event", "IPAddress", "ComponentStatus", "CSINode", "CertificateSigningRequest")
_IN_EVERY_NAMESPACE = (("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt"))
# These are slow to make and to remove, and hold nothing of a run. One with an owner goes when its owner does.
_KEPT_BETWEEN_RUNS = ("Namespace", "CustomResourceDefinition", "Node")
# Once their servers are gone, these would block other requests.
_INTERCEPTORS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "APIService")
_MOST_PASSES = 4


class Cleaner:
    """Deletes what runs have made. `earlier` are the UIDs of what the cluster had, which stays with what it owns."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self.earlier = {uid_of(body) for _, body in self._objects(self._kinds())}
        # What the trial itself needs from the first run to the last.
        self.lasting: set[str] = set()
        self._owned: list[tuple[Kind, Body]] = []

    def remove_interceptors(self) -> None:
        self._remove([kind for kind in self._kinds() if kind.name in _INTERCEPTORS], self.earlier)

    def clean_run(self) -> None:
        every_kind = self._kinds()
        kinds = [kind for kind in every_kind if kind.name not in _KEPT_BETWEEN_RUNS]
        # A controller may bring an object back as it goes, as the one for aggregated ClusterRoles does.
        for _ in range(_MOST_PASSES):
            kinds = self._remove(kinds, self.earlier | self.lasting)
        self._owned = [
            (kind, body)
            for kind, body in self._objects([kind for kind in every_kind if kind.name in _KEPT_BETWEEN_RUNS])
            if owner_uids(body) and self.earlier.isdisjoint([uid_of(body), *owner_uids(body)])
        ]
        for kind, body in self._owned:
            delete_at_once(self._client, kind, body)

    def is_clean(self) -> bool:
        """Whether the namespaces and CRDs have gone that belonged to a resource of the last run."""
        self._owned = [
            (kind, body)
            for kind, body in self._owned
            if self._client.get(kind, body["metadata"]["name"], metadata_only=True)
        ]
        return not self._owned

    def clean_all(self) -> None:
        self.lasting.clear()
        self.clean_run()
        self._remove([kind for kind in self._kinds() if kind.name in _KEPT_BETWEEN_RUNS], self.earlier)

    def _kinds(self) -> list[Kind]:
        discovery = self._client.discovery
        discovery.forget()
        # Any other version of a custom kind may need a conversion webhook that is gone.
        stored = {
            crd["metadata"]["name"]: crd["status"]["storedVersions"][-1]
            for crd in (self._client.list(CRD).items if self._has_converted_kinds() else ())
        }
        kinds: dict[str, Kind] = {}
        for group, versions in discovery.groups().items():
            for version in versions:
                for kind in discovery.kinds_if_reachable(version).values():
                    name = f"{kind.plural}.{group}"
                    if name not in kinds or version == f"{group}/{stored.get(name)}":
                        kinds[name] = kind
        return [kind for kind in kinds.values() if "/" not in kind.plural and kind.name not in _NEVER_DELETED]

    def _has_converted_kinds(self) -> bool:
        """Whether a custom group has several versions. Listing CRDs is slow, and needless without one."""
        groups = self._client.discovery.groups()
        return any(
            len(versions) > 1 and "." in group and not group.endswith(".k8s.io") for group, versions in groups.items()
        )

    def _objects(self, kinds: list[Kind]) -> Iterator[tuple[Kind, Body]]:
        def listed(kind: Kind) -> list[Body]:
            # Reviews and bindings cannot be listed.
            with suppress(ApiError):
                return self._client.list(kind, metadata_only=True).items
            return []

        with ThreadPoolExecutor(4) as pool:
            for kind, bodies in zip(kinds, pool.map(listed, kinds), strict=True):
                yield from ((kind, body) for body in bodies)

    def _remove(self, kinds: list[Kind], kept: set[str]) -> list[Kind]:
        """Gives the kinds of which it has deleted any object."""
        doomed = [
            (kind, body)
            for kind, body in self._objects(kinds)
            if kept.isdisjoint([uid_of(body), *owner_uids(body)])
            and (kind.name, body["metadata"]["name"]) not in _IN_EVERY_NAMESPACE
        ]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda pair: delete_at_once(self._client, *pair), doomed))
        return list(dict.fromkeys(kind for kind, _ in doomed))


def delete_at_once(client: Client, kind: Kind, body: Body) -> None:
    """Deletes an object without waiting for its finalizers, whose operator has stopped."""
    name, namespace = body["metadata"]["name"], body["metadata"].get("namespace", "")
    options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
    with suppress(ApiError):
        client.request("DELETE", kind.path(namespace, name), options)
        if body["metadata"].get("finalizers") and kind != CRD:
            client.patch(kind, name, namespace, {"metadata": {"finalizers": None}})
