"""Which kinds a cluster serves, and at which URL. Each API group is asked about once, on first need."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from opfit.cluster.errors import ApiError
from opfit.data.paths import lookup
from opfit.objects.crds import defined_kind
from opfit.objects.resource import Resource


@dataclass(frozen=True, slots=True)
class Kind:
    """A kind of object in one API version, with its place in the server's URLs."""

    api_version: str
    name: str
    plural: str
    namespaced: bool

    @classmethod
    def defined_by(cls, crd: Resource, version: str) -> "Kind":
        """The kind that a CRD defines, in one of its versions."""
        (group, name), spec = defined_kind(crd), crd.outline.get("spec")
        return cls(f"{group}/{version}", name, str(lookup(spec, "names", "plural")), lookup(spec, "scope") != "Cluster")

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        """The URL path of one object or a list. Without a namespace, that is the list of all namespaces."""
        scope = ("namespaces", namespace) if self.namespaced and namespace else ()
        steps = filter(None, (*scope, self.plural, name, subresource))
        return "/".join((_root(self.api_version), *(quote(step, safe=":") for step in steps)))


CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims", True)
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps", True)
EVENT = Kind("v1", "Event", "events", True)
NAMESPACE = Kind("v1", "Namespace", "namespaces", False)
NODE = Kind("v1", "Node", "nodes", False)
POD = Kind("v1", "Pod", "pods", True)
SECRET = Kind("v1", "Secret", "secrets", True)
SERVICE = Kind("v1", "Service", "services", True)
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts", True)
VOLUME = Kind("v1", "PersistentVolume", "persistentvolumes", False)
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", False)
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments", True)
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases", True)


class Discovery:
    """The kinds that a server has, remembered until `forget`. Two threads may ask the same, which does no harm."""

    def __init__(self, get: Callable[[str], Any]) -> None:
        self._get = get
        self._groups: dict[str, list[str]] | None = None
        self._kinds: dict[str, dict[str, Kind]] = {}

    def forget(self) -> None:
        self._groups, self._kinds = None, {}

    def groups(self) -> dict[str, list[str]]:
        """Each group's API versions, such as `apps/v1`, the preferred one first. The core group is ""."""
        groups = self._groups
        if groups is None:
            served = self._get("/apis").get("groups") or []
            groups = {"": ["v1"]} | {g["name"]: [v["groupVersion"] for v in g["versions"]] for g in served}
            self._groups = groups
        return groups

    def kinds_if_reachable(self, api_version: str) -> dict[str, Kind]:
        """The kinds of one API version, with those of subresources such as `Scale`. None if its server is down."""
        try:
            return self._resources(api_version)
        except ApiError:
            return {}

    def kind(self, api_version: str, name: str) -> Kind | None:
        found = self._resources(api_version).get(name)
        return found if found and "/" not in found.plural else None

    def preferred(self, group: str, name: str) -> Kind | None:
        """A kind in the best version that has it."""
        return next(filter(None, (self.kind(version, name) for version in self.groups().get(group, ()))), None)

    def _resources(self, api_version: str) -> dict[str, Kind]:
        kinds = self._kinds.get(api_version)
        if kinds is None:
            is_served = api_version in self.groups().get(api_version.rpartition("/")[0], ())
            kinds = self._kinds[api_version] = self._read(api_version) if is_served else {}
        return kinds

    def _read(self, api_version: str) -> dict[str, Kind]:
        try:
            entries = self._get(_root(api_version)).get("resources") or []
        except ApiError as refusal:
            if refusal.code != 404:
                raise
            entries = []
        # A subresource such as `status` has the kind of its object, whose own entry has to win.
        entries.sort(key=lambda entry: "/" not in entry["name"])
        return {each["kind"]: Kind(api_version, each["kind"], each["name"], each["namespaced"]) for each in entries}


def _root(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
