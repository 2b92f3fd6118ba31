"""The kinds of the Operator Lifecycle Manager."""

from opfit.objects.resource import Resource

OLM_GROUP = "operators.coreos.com"
CSV_KIND = "ClusterServiceVersion"


def is_csv(resource: Resource) -> bool:
    """Whether it is a ClusterServiceVersion. OLM goes by the kind alone, and bundles do have other `apiVersion`s."""
    return resource.kind == CSV_KIND


def is_subscription(resource: Resource) -> bool:
    return resource.kind == "Subscription" and resource.group == OLM_GROUP
