"""Which fields of a live object are the server's own, and which field managers install objects."""

from opfit.objects.resource import Body

# These change with every write.
VOLATILE_METADATA = ("managedFields", "resourceVersion", "generation")
SERVER_METADATA = (*VOLATILE_METADATA, "uid", "creationTimestamp", "selfLink")

_INSTALLERS = frozenset(
    (
        "kubectl",
        "kubectl-client-side-apply",
        "kubectl-create",
        "kubectl-replace",
        "kubectl-last-applied",
        "helm",
        "before-first-apply",
    )
)


def without_server_fields(body: Body) -> Body:
    metadata = {key: value for key, value in body["metadata"].items() if key not in SERVER_METADATA}
    return {key: value for key, value in body.items() if key != "status"} | {"metadata": metadata}


def is_installer(managed_fields_entry: Body) -> bool:
    """Whether kubectl or Helm wrote these fields from a whole manifest. kubectl's other verbs are edits by hand."""
    return managed_fields_entry.get("manager") in _INSTALLERS and not managed_fields_entry.get("subresource")
