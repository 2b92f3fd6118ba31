"""Creating the sources' objects in a trial's cluster."""

from opfit.cluster.client import Client
from opfit.cluster.discovery import Kind
from opfit.cluster.errors import ApiError
from opfit.data.paths import assign
from opfit.objects.crds import is_crd
from opfit.objects.resource import Resource

# The reason of the ApiError for a kind that the cluster does not have.
NOT_SERVED = "NotServed"


class Creator:
    """Creates a run's objects. Each CRD is created once, since those stay from run to run."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self._defined: set[str] = set()

    def create(self, resource: Resource, *, dry_run: bool = False) -> None:
        """Raises ApiError if the server refuses the object, or does not serve its kind."""
        if is_crd(resource) and resource.name in self._defined:
            return
        kind = self.kind_of(resource)
        body = assign(resource.body, ("metadata", "namespace"), resource.namespace if kind.namespaced else "")
        body = assign(body, ("metadata", "resourceVersion"), "")
        try:
            self.client.create(kind, body, dry_run=dry_run)
        except ApiError as refusal:
            if refusal.reason != "AlreadyExists":
                raise
            if not dry_run:
                self.client.patch(kind, resource.name, resource.namespace, body)
        if is_crd(resource):
            self._defined.add(resource.name)

    def kind_of(self, resource: Resource) -> Kind:
        if kind := self.client.discovery.kind(resource.api_version, resource.kind):
            return kind
        self.client.discovery.forget()
        raise ApiError(
            404, {"reason": NOT_SERVED, "message": f"no CRD defines {resource.kind} in {resource.api_version}"}
        )
