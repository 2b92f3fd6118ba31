"""One occurrence of an image, and how a new reference is written there."""

import json

from msgspec import Struct
from msgspec.structs import replace

from opfit.codec.scalars import resolve
from opfit.objects.olm import is_csv
from opfit.objects.reference import Reference
from opfit.results.changes import Cause, Change, Site


class ReferencePart(Struct, frozen=True):
    """The part of a reference that one site holds. `render` and the exported chart both write images by these."""

    site: Site
    # Its place among the fields that hold the name, or None if it holds no part of the name.
    position: int | None = None
    # It has `count` segments of the name, before the last `skip`. The first field has all that are left.
    skip: int = 0
    count: int = 0
    has_tag: bool = False
    has_digest: bool = False

    @property
    def ending(self) -> str:
        return "/" if self.position is not None and self.site.value.endswith("/") else ""

    def segments(self, name: str) -> str:
        """This field's segments of a name. In a shorter name, each field before it still gets one."""
        if self.position is None:
            return ""
        segments = name.split("/")
        end = max(len(segments) - self.skip, self.position + 1)
        start = max(end - self.count, self.position) if self.position else 0
        return "/".join(segments[start:end]) + self.ending

    def text(self, target: Reference) -> str:
        text = self.segments(target.written)
        if self.has_tag and target.tag:
            text += f":{target.tag}" if self.position is not None else target.tag
        if self.has_digest and target.digest:
            text += f"@{target.digest}" if self.position is not None or self.has_tag else target.digest
        return text


class ImageSite(Struct, frozen=True):
    """The fields that hold one image. `reference` is all of its parts put together.

    `prefixes` are fields that hold the start of the name, such as a registry; `tag` and `digest` are set where those
    have fields of their own. Where `takes_suffix` is false, the operator adds a tag that we cannot see.
    """

    site: Site
    reference: Reference
    prefixes: tuple[Site, ...] = ()
    tag: Site | None = None
    digest: Site | None = None
    takes_suffix: bool = True
    tag_is_unquoted: bool = False
    # The tag comes from a version elsewhere in the sources, so `images.extra` may correct it.
    is_tag_inferred: bool = False

    @property
    def sites(self) -> list[Site]:
        return [*self.prefixes, self.site, *filter(None, (self.tag, self.digest))]

    @property
    def is_certain(self) -> bool:
        """Whether Kubernetes or OLM defines its field to hold an image, so that no rule had to recognise it."""
        is_of_volume = self.site.path[-2:] == ("image", "reference")
        return is_of_volume or is_container_image(self.site) or is_declaration(self.site)

    def writable(self, target: Reference) -> Reference:
        """As much of `target` as this site can hold."""
        if not self.takes_suffix:
            return replace(target, tag="", digest="")
        return replace(target, tag=self.reference.tag) if self.tag and not target.tag else target

    @property
    def fields(self) -> list[ReferencePart]:
        """Each later field keeps as many segments as it has, so under a mirror only the first field changes."""
        has_suffix = self.takes_suffix and not self.tag
        fields: list[ReferencePart] = []
        skip = 0
        for position, site in reversed(list(enumerate([*self.prefixes, self.site]))):
            count = site.value.strip("/").count("/") + 1 if position else 0
            is_last = site is self.site and has_suffix
            fields.insert(0, ReferencePart(site, position, skip, count, is_last, is_last and not self.digest))
            skip += count
        if self.tag:
            fields.append(ReferencePart(self.tag, has_tag=True, has_digest=not self.digest))
        if self.digest:
            fields.append(ReferencePart(self.digest, has_digest=True))
        return fields

    def has_room_for(self, target: Reference) -> bool:
        """Whether the name has a segment for each field."""
        return target.written.count("/") >= len(self.prefixes)

    def changes(self, target: Reference, cause: Cause) -> list[Change]:
        target, changes = self.writable(target), []
        for field in self.fields:
            text = field.text(target)
            if text != str(field.site.value):
                # A tag that looks like a number would not be read as text.
                needs_quotes = field.site is self.tag and self.tag_is_unquoted and resolve(text) != text
                changes.append(field.site.change(json.dumps(text) if needs_quotes else text, cause))
        return changes


def is_container_image(site: Site) -> bool:
    return site.path[-1] == "image" and site.path[-3:-2] in (("containers",), ("initContainers",))


def is_declaration(site: Site) -> bool:
    """Whether a ClusterServiceVersion only lists the image there, for mirroring tools. No pod gets it from there."""
    return is_csv(site.resource) and (site.path[:2] == ("spec", "relatedImages") or site.path[-1] == "containerImage")
