"""What OLM in a cluster asks of those who subscribe to operators and change them."""

from opfit.cluster.client import Client
from opfit.cluster.discovery import Kind
from opfit.cluster.errors import ApiError
from opfit.data.paths import lookup
from opfit.fitting.components import OLM_GROUP
from opfit.objects.resource import Body, Resource

CSV = Kind(f"{OLM_GROUP}/v1alpha1", "ClusterServiceVersion", "clusterserviceversions", True)
SUBSCRIPTION = Kind(f"{OLM_GROUP}/v1alpha1", "Subscription", "subscriptions", True)
OPERATOR_GROUP = Kind(f"{OLM_GROUP}/v1", "OperatorGroup", "operatorgroups", True)


def is_openshift(client: Client) -> bool:
    return any(group in client.discovery.groups() for group in ("config.openshift.io", "route.openshift.io"))


def csv_of(client: Client, subscription: Body | None) -> Body | None:
    name = lookup(subscription, "status", "installedCSV") or lookup(subscription, "status", "currentCSV")
    return client.get(CSV, name, lookup(subscription, "metadata", "namespace")) if name else None


def release_if_stuck(client: Client, csv: Body | None) -> bool:
    """OLM applies no change while the operator's Deployment is unready, until its CSV is sent back to Pending."""
    phase, reason = lookup(csv, "status", "phase"), lookup(csv, "status", "reason")
    if csv is None or not (phase == "Installing" or (phase == "Failed" and "OperatorGroup" not in str(reason))):
        return False
    patch = [
        {"op": "test", "path": "/status/phase", "value": phase},
        {"op": "replace", "path": "/status/phase", "value": "Pending"},
    ]
    try:
        client.patch(
            CSV, csv["metadata"]["name"], csv["metadata"]["namespace"], patch, style="json", subresource="status"
        )
    except ApiError as refusal:
        if refusal.code not in (404, 422):
            raise
        return False
    return True


def without_second_group(client: Client, resources: list[Resource], own_mark: tuple[str, str]) -> list[Resource]:
    """A second OperatorGroup stops every operator in a namespace, so the one made for `olm:PACKAGE` gives way."""
    made = [each for each in resources if (each.group, each.kind, each.origin) == (OLM_GROUP, "OperatorGroup", None)]
    if not made or not client.discovery.kind(OPERATOR_GROUP.api_version, OPERATOR_GROUP.name):
        return [each for each in resources if each not in made[1:]]
    groups = client.list(OPERATOR_GROUP, made[0].namespace, metadata_only=True).items
    has_other = any(lookup(group, "metadata", "annotations", own_mark[0]) != own_mark[1] for group in groups)
    return [each for each in resources if each not in made[0 if has_other else 1 :]]
