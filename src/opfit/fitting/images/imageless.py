"""The objects in which one fit saw no sign of an image, so that fits to other profiles need not read them again."""

from collections.abc import Iterable

from opfit.fitting.entries import Entry
from opfit.objects.resource import Origin, Resource


class Imageless:
    """Dashboards and alerting rules are most of some charts' text, and searching them is most of a fit."""

    def __init__(self) -> None:
        self._hosts: dict[Origin, set[str]] = {}

    def add(self, resource: Resource, entries: Iterable[Entry]) -> None:
        if origin := _origin_if_unchanged(resource):
            self._hosts[origin] = {entry.text.partition("/")[0] for entry in entries}

    def hosts_in(self, resource: Resource) -> set[str] | None:
        """What would count as a registry in it, if a profile named it as one. None if it has to be read."""
        return self._hosts.get(origin) if (origin := _origin_if_unchanged(resource)) else None


def _origin_if_unchanged(resource: Resource) -> Origin | None:
    """Its metadata may have changed, since that is not searched, and a profile's labels go to every object."""
    origin = resource.origin
    if origin is None or resource.is_as_read:
        return origin
    return origin if resource.body | {"metadata": None} == origin.body | {"metadata": None} else None
