"""Asking a cluster for what fitting and checking need. What the user may not read is noted, and passed over."""

import re
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from opfit.checks.facts import Facts
from opfit.checks.node_ports import requested_node_ports
from opfit.checks.port_rules import rules_for
from opfit.checks.requirements import pull_secrets
from opfit.cluster.client import Client
from opfit.cluster.discovery import CRD, NAMESPACE, NODE, POD, SECRET, SERVICE, SERVICE_ACCOUNT, Kind
from opfit.cluster.errors import ApiError
from opfit.cluster.olm import SUBSCRIPTION, csv_of
from opfit.data.paths import lookup
from opfit.fitting.catalog import Catalog
from opfit.fitting.components import OLM_GROUP, find_workloads
from opfit.fitting.custom.subscriptions import is_subscription
from opfit.fitting.engine import Fitted
from opfit.fitting.pods import account_name
from opfit.objects.crds import is_crd, is_custom
from opfit.objects.resource import Body, Resource

T = TypeVar("T")

_PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", False)
_CONTAINER_FIELDS = ("resources", "ports", "restartPolicy")
_POD_FIELDS = ("nodeName", "hostNetwork", "affinity", "overhead", "resources", "priority")


class ClusterReader:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._unreadable: dict[str, str] = {}
        self._related: list[Resource] = []

    def related(self, resources: Sequence[Resource], *, accounts: bool) -> list[Resource]:
        """The CRDs, ClusterServiceVersions and, on request, ServiceAccounts that the objects use and do not bring."""
        own = Catalog(resources)
        kinds = {(each.api_version, each.kind) for each in resources if is_custom(each) and not own.crd_of(each)}
        names = {(each.namespace, account_name(each)) for each in find_workloads(resources) if accounts}
        wanted = [
            (namespace, name) for namespace, name in sorted(names) if not own.find("ServiceAccount", name, namespace)
        ]
        with ThreadPoolExecutor(8) as pool:
            crds, found = pool.map(self._crd, sorted(kinds)), pool.map(self._account, wanted)
            csvs = pool.map(self._installed_csv, filter(is_subscription, resources))
            self._related = [Resource(body) for body in (*crds, *found, *csvs) if body]
        return self._related

    def facts(self, fitted: Fitted, node_port_range: range | None = None) -> Facts:
        client, resources = self._client, fitted.resources
        kinds = list({(each.api_version, each.kind): None for each in resources})
        secrets = list(pull_secrets(fitted))
        has_node_ports = any(requested_node_ports(resources))
        needs_range = has_node_ports or any(rules_for(each, fitted.sites.context.recipes) for each in resources)
        client.discovery.groups()
        with ThreadPoolExecutor(8) as pool:
            nodes = pool.submit(self._list, NODE, "scheduling is not checked", _node_part)
            pods = pool.submit(self._list, POD, "nodes count as empty", _pod_part, "spec.nodeName!=")
            namespaces = pool.submit(self._list, NAMESPACE, "missing ones go unnoticed", lambda body: body["metadata"])
            classes = pool.submit(self._list, _PRIORITY_CLASS, "missing ones go unnoticed", dict)
            version = pool.submit(client.request, "GET", "/version")
            served, missing = pool.map(self._serves, kinds), pool.map(self._is_missing, secrets)
            services = self._list(SERVICE, "taken node ports go unnoticed", dict) if has_node_ports else None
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

    def _list(self, kind: Kind, consequence: str, part: Callable[[Body], Body], fields: str = "") -> list[Body] | None:
        pages = self._client.pages(kind, fields=fields)
        return self._allowed(kind.plural, consequence, lambda: [part(item) for page in pages for item in page.items])

    def _serves(self, kind: tuple[str, str]) -> bool | None:
        try:
            return self._client.discovery.kind(*kind) is not None
        except ApiError:
            return None

    def _crd(self, wanted: tuple[str, str]) -> Body | None:
        kind = self._client.discovery.kind(*wanted) if self._serves(wanted) else None
        if kind is None:
            return None
        name = f"{kind.plural}.{kind.group}"
        return self._allowed(CRD.plural, "their kinds are not checked", lambda: self._client.get(CRD, name))

    def _account(self, wanted: tuple[str, str]) -> Body | None:
        consequence = "their pull secrets are not carried over to pods"
        return self._allowed("serviceaccounts", consequence, lambda: self._client.get(SERVICE_ACCOUNT, *wanted[::-1]))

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

        return self._allowed("secrets", "missing pull secrets go unnoticed", read)

    def _node_port_range(self) -> range | None:
        """No API gives it, and a dry run does not check it. A create with an invalid name stores nothing, and tells."""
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


def _by_name(items: Iterable[Body] | None, entry: Callable[[Body], tuple[str, Any]]) -> dict[str, Any] | None:
    return None if items is None else dict(map(entry, items))


def _only(value: Body, fields: Sequence[str]) -> Body:
    return {name: value[name] for name in fields if name in value}


def _node_part(node: Body) -> Body:
    status = _only(node.get("status", {}), ("allocatable", "capacity"))
    return {"metadata": _only(node["metadata"], ("name", "labels")), "spec": node.get("spec"), "status": status}


def _pod_part(pod: Body) -> Body:
    """A large cluster's pods would not fit in memory whole."""
    spec = _only(pod["spec"], _POD_FIELDS)
    for sort in ("containers", "initContainers"):
        spec[sort] = [_only(container, _CONTAINER_FIELDS) for container in pod["spec"].get(sort, ())]
    metadata = _only(pod["metadata"], ("name", "namespace", "labels"))
    return {"metadata": metadata, "spec": spec, "status": _only(pod.get("status", {}), ("phase",))}
