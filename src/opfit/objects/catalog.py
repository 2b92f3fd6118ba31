"""Objects by kind and name, so that following a reference costs the same however many there are."""

from collections.abc import Iterable
from functools import cached_property

from opfit.objects.crds import CRD_GROUP, CRD_KIND, defined_kind
from opfit.objects.resource import Resource


def same_namespace(one: str, other: str) -> bool:
    """Whether two namespaces may be the same. An object that names none may end up in any."""
    return one == other or not one or not other


class Catalog:
    """An index of objects by group, kind and name."""

    def __init__(self, resources: Iterable[Resource]) -> None:
        self._by_kind: dict[tuple[str, str], list[Resource]] = {}
        self._by_name: dict[tuple[str, str, str], dict[str, Resource]] = {}
        for resource in resources:
            self._by_kind.setdefault((resource.group, resource.kind), []).append(resource)
            self._by_name.setdefault((resource.group, resource.kind, resource.name), {})[resource.namespace] = resource

    def of_kind(self, kind: str, group: str = "") -> list[Resource]:
        return self._by_kind.get((group, kind), [])

    def crd_of(self, resource: Resource) -> Resource | None:
        return self._crds.get((resource.group, resource.kind))

    @cached_property
    def _crds(self) -> dict[tuple[str, str], Resource]:
        return {defined_kind(crd): crd for crd in self.of_kind(CRD_KIND, CRD_GROUP)}

    def find(self, kind: str, name: str, namespace: str = "", group: str = "") -> Resource | None:
        """The object of that name. Of several in one namespace, the last counts, as it does in an apply."""
        found = self._by_name.get((group, kind, name), {})
        return found.get(namespace) or found.get("") or (None if namespace else next(iter(found.values()), None))
