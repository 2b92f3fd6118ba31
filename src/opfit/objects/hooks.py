"""Helm's hook annotations, which say when an object is created and when it is deleted again."""

from opfit.data.paths import lookup
from opfit.objects.crds import is_crd
from opfit.objects.resource import Resource

INSTALL_EVENTS = frozenset(("pre-install", "post-install", "pre-upgrade", "post-upgrade"))
DELETE_EVENTS = frozenset(("pre-delete", "post-delete"))


def hook_events(resource: Resource) -> set[str]:
    """A CRD or a namespace that is installed counts as an ordinary object, since a hook is deleted and made again."""
    events = _listed(resource, "helm.sh/hook")
    is_lasting = is_crd(resource) or resource.kind == "Namespace"
    return set() if is_lasting and events & INSTALL_EVENTS else events


def is_installed(resource: Resource) -> bool:
    """Whether an install or an upgrade creates it."""
    events = hook_events(resource)
    return not events or bool(events & INSTALL_EVENTS)


def hook_weight(resource: Resource) -> int:
    """Helm takes a weight that is no number for 0."""
    try:
        return int(str(lookup(resource.outline, "metadata", "annotations", "helm.sh/hook-weight")))
    except ValueError:
        return 0


def delete_policies(resource: Resource) -> set[str]:
    return _listed(resource, "helm.sh/hook-delete-policy")


def _listed(resource: Resource, annotation: str) -> set[str]:
    text = str(lookup(resource.outline, "metadata", "annotations", annotation) or "")
    return {word.strip().lower() for word in text.split(",")} - {""}
