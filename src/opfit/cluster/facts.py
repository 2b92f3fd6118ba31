"""Asking a cluster for what fitting and checking need. What the user may not read is noted, and passed over."""

import re
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from opfit.checks.bundles import target_namespace
from opfit.checks.facts import Facts
from opfit.checks.node_ports import requested_node_ports
from opfit.checks.port_rules import rules_for
from opfit.checks.requirements import ca_bundles, keys_of, required_secrets
from opfit.checks.scheduling.pods import Pod
from opfit.checks.scheduling.volumes import bound_volumes
from opfit.cluster.client import Client
from opfit.cluster.discovery import (
    CONFIG_MAP,
    CRD,
    DEPLOYMENT,
    NAMESPACE,
    NODE,
    POD,
    SECRET,
    SERVICE,
    SERVICE_ACCOUNT,
    VOLUME,
    Kind,
)
from opfit.cluster.errors import ApiError
from opfit.cluster.olm import SUBSCRIPTION, csv_of
from opfit.data.paths import lookup
from opfit.fitting import Fitted, Workload, find_workloads
from opfit.objects.catalog import Catalog
from opfit.objects.crds import is_crd, is_custom
from opfit.objects.dependents import claims_by_pod
from opfit.objects.olm import OLM_GROUP, is_csv, is_subscription
from opfit.objects.resource import Body, Resource

T = TypeVar("T")

_PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", False)
_LIMIT_RANGE = Kind("v1", "LimitRange", "limitranges", True)
_QUOTA = Kind("v1", "ResourceQuota", "resourcequotas", True)
_CONTAINER_FIELDS = ("resources", "ports", "restartPolicy")
_POD_FIELDS = (
    "nodeName hostNetwork affinity overhead resources priority priorityClassName activeDeadlineSeconds".split()
)
_NO_NAMESPACES = "missing ones and their Pod Security levels go unnoticed"


class ClusterReader:
    """Reads what one release needs to know of a cluster."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._unreadable: dict[str, str] = {}
        self._related: list[Resource] = []

    def related(self, resources: Sequence[Resource], *, accounts: bool) -> list[Resource]:
        """The CRDs, ClusterServiceVersions and, on request, ServiceAccounts that the objects use and do not bring."""
        own = Catalog(resources)
        kinds = {(each.api_version, each.kind) for each in resources if is_custom(each) and not own.crd_of(each)}
        names = {(each.namespace, each.account) for each in find_workloads(resources) if accounts}
        wanted = [
            (namespace, name) for namespace, name in sorted(names) if not own.find("ServiceAccount", name, namespace)
        ]
        with ThreadPoolExecutor(8) as pool:
            crds, found = pool.map(self._crd, sorted(kinds)), pool.map(self._account, wanted)
            csvs = pool.map(self._installed_csv, filter(is_subscription, resources))
            self._related = [Resource(body) for body in (*crds, *found, *csvs) if body]
        return self._related

    def facts(self, fitted: Fitted | Iterable[Fitted], node_port_range: range | None = None) -> Facts:
        """What the checks need for one release, or for several that are checked together."""
        client, releases = self._client, [fitted] if isinstance(fitted, Fitted) else list(fitted)
        resources = [resource for each in releases for resource in each.resources]
        workloads = [workload for each in releases for workload in each.sites.workloads]
        own_namespaces = sorted({target_namespace(each.resource) for each in workloads} - {""})
        config_maps = list({bundle[:2] for each in releases for bundle in ca_bundles(each) if bundle.namespace})
        kinds = list({(each.api_version, each.kind): None for each in resources})
        secrets = list({secret for each in releases for secret in required_secrets(each) if secret[0]})
        has_node_ports = any(requested_node_ports(resources))
        needs_range = has_node_ports or any(
            rules_for(resource, each.sites.context.recipes) for each in releases for resource in each.resources
        )
        client.discovery.groups()
        with ThreadPoolExecutor(8) as pool:
            nodes = pool.submit(self._list, NODE, "scheduling is not checked", _node_part)
            pods = pool.submit(self._list, POD, "nodes count as empty", _pod_part)
            namespaces = pool.submit(self._list, NAMESPACE, _NO_NAMESPACES, lambda body: body["metadata"])
            classes = pool.submit(self._list, _PRIORITY_CLASS, "missing ones go unnoticed", dict)
            version = pool.submit(client.request, "GET", "/version")
            served, missing = pool.map(self._serves, kinds), pool.map(self._is_missing, secrets)
            ranges = pool.map(lambda name: self._list(_LIMIT_RANGE, "they are not applied", dict, name), own_namespaces)
            quotas = pool.map(lambda name: self._list(_QUOTA, "they are not checked", dict, name), own_namespaces)
            keys = pool.map(self._config_map_keys, config_maps)
            deployments = pool.map(self._deployment, filter(_uses_host_ports, workloads))
            services = self._list(SERVICE, "taken node ports go unnoticed", dict) if has_node_ports else None
            has_claims = any(claims_by_pod(each.resource) for each in workloads)
            volumes = self._list(VOLUME, "their nodes are not checked", _volume_part) if has_claims else None
            numbers = [re.sub(r"\D", "", str(version.result().get(part))) for part in ("major", "minor")]
            return Facts(
                nodes=nodes.result(),
                pods=pods.result(),
                crds=list(filter(is_crd, self._related)),
                serves={kind: answer for kind, answer in zip(kinds, served, strict=True) if answer is not None},
                namespaces=_by_name(namespaces.result(), lambda each: (each["name"], each.get("labels") or {})),
                missing_secrets={secret for secret, is_missing in zip(secrets, missing, strict=True) if is_missing},
                priority_classes=_by_name(classes.result(), lambda each: (each["metadata"]["name"], each)),
                node_ports={
                    n.value: n.resource.body["metadata"] for n in requested_node_ports(map(Resource, services or ()))
                },
                node_port_range=node_port_range or (self._node_port_range() if needs_range else None),
                version=(int(numbers[0]), int(numbers[1])) if all(numbers) else None,
                limit_ranges=[each for found in ranges for each in found or ()],
                quotas=[each for found in quotas for each in found or ()],
                config_map_keys={name: own for found in keys for name, own in (found or {}).items()},
                deployments={name: spec for found in deployments for name, spec in found.items()},
                volumes=bound_volumes(volumes or ()),
                unreadable=dict(sorted(self._unreadable.items())),
            )

    def _allowed(self, what: str, consequence: str, read: Callable[[], T]) -> T | None:
        try:
            return read()
        except ApiError as refusal:
            if refusal.code != 403:
                raise
            self._unreadable[what] = consequence
            return None

    def _list(
        self, kind: Kind, consequence: str, part: Callable[[Body], Body], namespace: str = ""
    ) -> list[Body] | None:
        pages = self._client.pages(kind, namespace)
        return self._allowed(kind.plural, consequence, lambda: [part(item) for page in pages for item in page.items])

    def _serves(self, kind: tuple[str, str]) -> bool | None:
        try:
            return self._client.discovery.kind(*kind) is not None
        except ApiError:
            return None

    def _get(self, kind: Kind, name: str, namespace: str, consequence: str) -> Body | None:
        return self._allowed(kind.plural, consequence, lambda: self._client.get(kind, name, namespace))

    def _crd(self, wanted: tuple[str, str]) -> Body | None:
        kind = self._client.discovery.kind(*wanted) if self._serves(wanted) else None
        return self._get(CRD, f"{kind.plural}.{kind.group}", "", "their kinds are not checked") if kind else None

    def _account(self, wanted: tuple[str, str]) -> Body | None:
        return self._get(SERVICE_ACCOUNT, wanted[1], wanted[0], "their pull secrets are not carried over to pods")

    def _installed_csv(self, subscription: Resource) -> Body | None:
        client, namespace = self._client, subscription.namespace

        def read() -> Body | None:
            found = csv_of(client, client.get(SUBSCRIPTION, subscription.name, namespace))
            # The Subscription in the sources has no status to name it by. OLM's own label does as well.
            label = {f"{OLM_GROUP}/{lookup(subscription.body, 'spec', 'name')}.{namespace}": ""}
            return found and found | {"metadata": found["metadata"] | {"labels": label}}

        return self._allowed("OLM's objects", "settings are not merged with the operator's own", read)

    def _is_missing(self, secret: tuple[str, str]) -> bool | None:
        def read() -> bool:
            return self._client.get(SECRET, secret[1], secret[0], metadata_only=True) is None

        return self._allowed("secrets", "missing ones go unnoticed", read)

    def _config_map_keys(self, wanted: tuple[str, str]) -> dict[tuple[str, str], set[str] | None] | None:
        def read() -> dict[tuple[str, str], set[str] | None]:
            found = self._client.get(CONFIG_MAP, wanted[1], wanted[0])
            return {wanted: keys_of(found) if found else None}

        return self._allowed(CONFIG_MAP.plural, "a missing CA bundle goes unnoticed", read)

    def _deployment(self, workload: Workload) -> dict[tuple[str, str], Body]:
        namespace = target_namespace(workload.resource) or "default"
        consequence = "their update strategy is taken from the sources alone"
        found = self._get(DEPLOYMENT, workload.name, namespace, consequence)
        return {(namespace, workload.name): found["spec"]} if found else {}

    def _node_port_range(self) -> range | None:
        """The range of node ports. No API gives it, but the refusal of a Service with an invalid name does."""
        metadata = {"name": "-opfit-asks-for-the-node-port-range-", "namespace": "default"}
        try:
            self._client.create(
                SERVICE, {"metadata": metadata, "spec": {"type": "NodePort", "ports": [{"port": 1, "nodePort": 1}]}}
            )
        except ApiError as refusal:
            if found := re.search(r"range of valid ports is (\d+)-(\d+)", refusal.detail):
                return range(int(found[1]), int(found[2]) + 1)
        self._unreadable["the node-port range"] = "the default is assumed"
        return None


def _uses_host_ports(workload: Workload) -> bool:
    """Whether it is a Deployment with host ports, the only workload whose rollout depends on its live state."""
    pod = Pod(workload.pod.mapping, {}, "")
    is_deployment = workload.kind == "Deployment" or is_csv(workload.resource)
    return is_deployment and bool(workload.name) and bool(pod.host_ports or pod.spec.get("hostNetwork"))


def _by_name(items: Iterable[Body] | None, entry: Callable[[Body], tuple[str, Any]]) -> dict[str, Any] | None:
    return None if items is None else dict(map(entry, items))


def _only(value: Body, fields: Sequence[str]) -> Body:
    return {name: value[name] for name in fields if name in value}


def _node_part(node: Body) -> Body:
    status = _only(node.get("status", {}), ("allocatable", "capacity", "daemonEndpoints"))
    return {"metadata": _only(node["metadata"], ("name", "labels")), "spec": node.get("spec"), "status": status}


def _volume_part(volume: Body) -> Body:
    return {"spec": _only(volume["spec"], ("claimRef", "nodeAffinity")), "status": volume.get("status")}


def _pod_part(pod: Body) -> Body:
    """What scheduling needs of a pod. A large cluster's pods would not fit in memory whole."""
    spec = _only(pod["spec"], _POD_FIELDS)
    for sort in ("containers", "initContainers"):
        spec[sort] = [_only(container, _CONTAINER_FIELDS) for container in pod["spec"].get(sort, ())]
    metadata = _only(pod["metadata"], ("name", "namespace", "labels"))
    return {"metadata": metadata, "spec": spec, "status": _only(pod.get("status", {}), ("phase",))}
