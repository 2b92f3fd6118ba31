"""`olm:PACKAGE` in one cluster: what its catalog says of the package, and what the namespace already has."""

import contextlib
from collections.abc import Iterator

from opfit.cluster.client import Client
from opfit.cluster.discovery import Kind
from opfit.cluster.errors import ApiError
from opfit.cluster.olm import OPERATOR_GROUP, SUBSCRIPTION
from opfit.data.paths import assign, lookup
from opfit.objects.cursor import Cursor
from opfit.objects.olm import OLM_GROUP, is_subscription
from opfit.objects.resource import Body, Resource
from opfit.results.codes import Code
from opfit.results.findings import Finding, error, listing

PACKAGE_MANIFEST = Kind(f"packages.{OLM_GROUP}/v1", "PackageManifest", "packagemanifests", True)


def for_cluster(client: Client, resources: list[Resource], own_mark: tuple[str, str]) -> list[Resource]:
    """Completes the objects made for `olm:PACKAGE`, which are those that come from no file."""
    made = [each for each in resources if each.group == OLM_GROUP and each.origin is None]
    groups = [each for each in made if each.kind == "OperatorGroup"]
    if not made or not client.discovery.kind(OPERATOR_GROUP.api_version, OPERATOR_GROUP.name):
        return [each for each in resources if each not in groups[1:]]
    subscriptions = list(filter(is_subscription, made))
    for each in subscriptions:
        channel = lookup(client.get(SUBSCRIPTION, each.name, each.namespace), "spec", "channel")
        if channel and not lookup(each.body, "spec", "channel"):
            each.body = assign(each.body, ("spec", "channel"), channel)
    live = client.list(OPERATOR_GROUP, groups[0].namespace).items if groups else []
    # A second OperatorGroup stops every operator in a namespace.
    if not groups or any(lookup(group, "metadata", "annotations", own_mark[0]) != own_mark[1] for group in live):
        return [each for each in resources if each not in groups]
    modes = [_install_modes(channel_of(package_of(client, each.body), each.body)) for each in subscriptions]
    needs_all = any("AllNamespaces" in each and "OwnNamespace" not in each for each in modes)
    # While the catalog cannot be read, an operator that watches all namespaces may need to.
    stays_all = not all(modes) and any(_mode_of(group) == "AllNamespaces" for group in live)
    if needs_all or stays_all:
        groups[0].body = assign(groups[0].body, ("spec",), {})
    return [each for each in resources if each not in groups[1:]]


def package_findings(client: Client, resources: list[Resource]) -> Iterator[Finding]:
    """What would leave a Subscription waiting for good."""
    for subscription in filter(is_subscription, resources):
        if (package := package_of(client, subscription.body)) is None:
            continue
        name, channel = lookup(subscription.body, "spec", "name"), channel_of(package, subscription.body)
        if channel is None and (wanted := lookup(subscription.body, "spec", "channel")):
            names = listing(each.get("name") for each in lookup(package, "status", "channels") or ())
            where = Cursor.of(subscription, ("spec", "channel"))
            yield error(Code.VALUE_INVALID, where, f"{name} has no channel {wanted}", f"choose one of: {names}")
        modes, group = _install_modes(channel), _group_of(client, subscription.namespace, resources)
        if modes and group and (mode := _mode_of(group)) and mode not in modes:
            message = f"{name} supports {listing(modes)}, and OperatorGroup/{group['metadata']['name']} asks for {mode}"
            fix = "install it in a namespace of its own, and have it watch all namespaces only if it supports that"
            yield error(Code.INSTALL_MODE, subscription, message, fix)


def package_of(client: Client, subscription: Body) -> Body | None:
    """The package in the Subscription's own catalog, or None where OLM's package server does not tell."""
    spec = subscription.get("spec") or {}
    for namespace in filter(None, (spec.get("sourceNamespace"), lookup(subscription, "metadata", "namespace"))):
        with contextlib.suppress(ApiError):
            if not client.discovery.kind(PACKAGE_MANIFEST.api_version, PACKAGE_MANIFEST.name):
                return None
            for each in client.list(PACKAGE_MANIFEST, namespace, fields=f"metadata.name={spec.get('name')}").items:
                if lookup(each, "status", "catalogSource") == spec.get("source"):
                    return each
    return None


def channel_of(package: Body | None, subscription: Body) -> Body | None:
    name = lookup(subscription, "spec", "channel") or lookup(package, "status", "defaultChannel")
    return next((each for each in lookup(package, "status", "channels") or () if each.get("name") == name), None)


def _install_modes(channel: Body | None) -> list[str]:
    return [each["type"] for each in lookup(channel, "currentCSVDesc", "installModes") or () if each.get("supported")]


def _group_of(client: Client, namespace: str, resources: list[Resource]) -> Body | None:
    for each in resources:
        if (each.group, each.kind, each.namespace) == (OLM_GROUP, "OperatorGroup", namespace):
            return each.body
    with contextlib.suppress(ApiError):
        return next(iter(client.list(OPERATOR_GROUP, namespace).items), None)
    return None


def _mode_of(group: Body) -> str:
    """The install mode that an OperatorGroup asks for. It is empty for one that selects namespaces by labels."""
    targets = lookup(group, "spec", "targetNamespaces") or []
    if not targets:
        return "" if lookup(group, "spec", "selector") else "AllNamespaces"
    if len(targets) > 1:
        return "MultiNamespace"
    return "OwnNamespace" if targets[0] == lookup(group, "metadata", "namespace") else "SingleNamespace"
