"""What a live pod says about itself. Admission, the controller's status and `audit` all read it this way."""

from typing import Any, NamedTuple

from opfit.data.paths import lookup
from opfit.objects.resource import Body

# The API server adds five random characters to at most this much of a `generateName`.
_LONGEST_PREFIX = 58


class PodOwner(NamedTuple):
    kind: str
    name: str
    uid: str


def pod_owner(metadata: Any) -> PodOwner:
    """The owner by which `components` entries find a pod. A pod without one counts as its own."""
    if owner := lookup(metadata, "ownerReferences", 0):
        return PodOwner(*(str(lookup(owner, field) or "") for field in PodOwner._fields))
    name, prefix = (str(lookup(metadata, field) or "") for field in ("name", "generateName"))
    # Admission comes before a name is generated, so the prefix stands for that name afterwards too.
    is_generated = not name or (prefix and name[:-5] == prefix[:_LONGEST_PREFIX])
    return PodOwner("Pod", prefix.rstrip("-") if is_generated else name, name or prefix.rstrip("-"))


def is_static(metadata: Any) -> bool:
    """Whether the pod only mirrors one that a kubelet runs from a file."""
    return lookup(metadata, "annotations", "kubernetes.io/config.mirror") is not None


def is_running(pod: Body) -> bool:
    """Whether the pod still runs or waits to. A Pending one may be waiting for the very thing that it lacks."""
    is_finished = lookup(pod, "status", "phase") in ("Succeeded", "Failed")
    return not is_finished and not lookup(pod, "metadata", "deletionTimestamp")


def spec_as_created(pod: Body) -> Body:
    """The pod's spec as admission saw it, before the pod was scheduled or debugged."""
    spec, managers = pod.get("spec"), lookup(pod, "metadata", "managedFields")
    added = {"ephemeralContainers", "nodeName"}
    # Every scheduled pod has a `nodeName`. Only one that its creator wrote has a field manager.
    for each in managers if isinstance(managers, list) else ():
        if lookup(each, "fieldsV1", "f:spec", "f:nodeName") is not None:
            added.discard("nodeName")
    return {key: value for key, value in spec.items() if key not in added} if isinstance(spec, dict) else {}
