"""A workload's number of replicas, and what is lost when it falls."""

from opfit.data.paths import Path, lookup
from opfit.objects.resource import Body

REPLICAS: Path = ("spec", "replicas")


def replicas_of(workload: Body | None) -> int:
    count = lookup(workload, *REPLICAS)
    return count if isinstance(count, int) else 1


def deletes_claims(before: Body | None, after: Body | None) -> bool:
    """Whether the change scales down a StatefulSet whose claims go with their pods."""
    policy = lookup(after, "spec", "persistentVolumeClaimRetentionPolicy", "whenScaled")
    return policy == "Delete" and replicas_of(after) < replicas_of(before)
