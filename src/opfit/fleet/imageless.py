"""A cache of the objects in which one fit found no image, so that fits to other profiles need not search them."""

from opfit.fitting.image_sites import FoundImages, Pulled, images_in
from opfit.objects.resource import Origin, Resource


class ImagelessCache:
    """Remembers the objects without images, such as dashboards, whose search would be most of each fit."""

    def __init__(self) -> None:
        # The hosts that counted as registries when each object was searched.
        self._hosts: dict[Origin, set[str]] = {}

    def search(self, resource: Resource, pulled: Pulled) -> FoundImages:
        """The image sites of one object. It is searched again if it names a host that is new as a registry."""
        origin = _origin_if_unchanged(resource)
        if origin in self._hosts:
            text = resource.unparsed_text or str(resource.body)
            if not any(host in text for host in pulled.hosts ^ self._hosts[origin]):
                return FoundImages()
        found = images_in(resource, pulled)
        if origin and found == FoundImages():
            self._hosts[origin] = pulled.hosts
        return found


def _origin_if_unchanged(resource: Resource) -> Origin | None:
    """Where the object was read, if only its metadata has changed since. Metadata is not searched."""
    origin = resource.origin
    if origin is None or resource.is_as_read:
        return origin
    return origin if resource.body | {"metadata": None} == origin.body | {"metadata": None} else None
