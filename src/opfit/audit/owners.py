"""The top owner of a pod: the workload or custom resource that someone created, and that a fix has to change."""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Protocol

from opfit.cluster.errors import ApiError
from opfit.data.paths import lookup
from opfit.fitting.pod_alone import workload_names
from opfit.objects.cursor import Cursor
from opfit.objects.identity import ObjectRef
from opfit.objects.resource import Body, Resource
from opfit.results.codes import Code
from opfit.results.findings import Finding, warning

if TYPE_CHECKING:
    from opfit.cluster.client import Client
    from opfit.cluster.discovery import Kind

# After this many lookups of one kind, listing all of its objects is faster.
_GETS_BEFORE_LISTING = 20


class Owners(Protocol):
    """The objects that may own pods. `findings` says what could not be read."""

    findings: list[Finding]

    def body(self, ref: ObjectRef) -> Body | None: ...

    def owner(self, ref: ObjectRef) -> ObjectRef | None:
        """The object's owner. Raises LookupError where the object itself is not available."""


def _owner_of(metadata: Any, namespace: str) -> ObjectRef | None:
    """The owner that controls an object, or else its first. A Node only stands in as the owner of a static pod."""
    owners = lookup(metadata, "ownerReferences")
    if not isinstance(owners, list):
        return None
    owner = next((each for each in owners if lookup(each, "controller")), next(iter(owners), None))
    if not isinstance(owner, dict) or (owner.get("apiVersion"), owner.get("kind")) == ("v1", "Node"):
        return None
    group = str(owner.get("apiVersion")).rpartition("/")[0]
    return ObjectRef(group, str(owner.get("kind")), namespace, str(owner.get("name")))


def top_owner(pod: Resource, objects: Owners) -> ObjectRef:
    """The last of a pod's chain of owners. A pod without one stands for itself."""
    chain = [pod.ref]
    owner = _owner_of(pod.body.get("metadata"), pod.namespace)
    while owner and owner not in chain:
        chain.append(owner)
        try:
            owner = objects.owner(owner)
        except LookupError:
            owner = _deployment_of(chain[-1], pod)
    return chain[-1]


def _deployment_of(owner: ObjectRef, pod: Resource) -> ObjectRef | None:
    """A ReplicaSet's Deployment, as its name tells it."""
    name = workload_names(owner.kind, owner.name, Cursor.of(pod, ("metadata", "labels")).mapping)[0]
    is_known = owner.kind == "ReplicaSet" and name != owner.name
    return ObjectRef("apps", "Deployment", owner.namespace, name) if is_known else None


class SavedObjects:
    """The objects that were saved beside the pods."""

    def __init__(self, resources: Iterable[Resource]) -> None:
        self.findings: list[Finding] = []
        self._by_ref = {resource.ref: resource for resource in resources}

    def body(self, ref: ObjectRef) -> Body | None:
        found = self._by_ref.get(ref) or self._by_ref.get(ObjectRef(ref.group, ref.kind, "", ref.name))
        return found.body if found else None

    def owner(self, ref: ObjectRef) -> ObjectRef | None:
        if (body := self.body(ref)) is None:
            raise LookupError(ref)
        return _owner_of(body.get("metadata"), ref.namespace)


class LiveObjects:
    """A cluster's objects, read as they are needed. With `namespace`, no other one is listed."""

    def __init__(self, client: "Client", namespace: str) -> None:
        self.findings: list[Finding] = []
        self._client, self._namespace = client, namespace
        self._owners: dict[ObjectRef, ObjectRef | None] = {}
        self._absent: set[ObjectRef] = set()
        self._lookups: Counter[Kind] = Counter()
        self._unreadable: set[tuple[str, str]] = set()

    def body(self, ref: ObjectRef) -> Body | None:
        return self._get(ref, metadata_only=False)

    def owner(self, ref: ObjectRef) -> ObjectRef | None:
        if ref not in self._owners and ref not in self._absent:
            if body := self._get(ref, metadata_only=True):
                self._owners[ref] = _owner_of(body["metadata"], ref.namespace)
            else:
                self._absent.add(ref)
        return self._owners[ref]

    def _get(self, ref: ObjectRef, *, metadata_only: bool) -> Body | None:
        if (ref.group, ref.kind) in self._unreadable:
            return None
        try:
            if (kind := self._client.discovery.preferred(ref.group, ref.kind)) is None:
                return None
            self._lookups[kind] += 1
            if self._lookups[kind] == _GETS_BEFORE_LISTING and kind.namespaced:
                self._list_owners(kind)
            return self._client.get(kind, ref.name, ref.namespace, metadata_only=metadata_only)
        except ApiError as refusal:
            self._unreadable.add((ref.group, ref.kind))
            message = f"cannot read {ref}, so the owners of its kind are not followed: {refusal.detail}"
            self.findings.append(warning(Code.CLUSTER_UNREADABLE, None, message, "ask for get and list on that kind"))
            return None

    def _list_owners(self, kind: "Kind") -> None:
        try:
            for page in self._client.pages(kind, self._namespace, metadata_only=True):
                for body in page.items:
                    ref = Resource(body).ref
                    self._owners[ref] = _owner_of(body["metadata"], ref.namespace)
        except ApiError:
            # The user may still be allowed to get them one by one.
            return
