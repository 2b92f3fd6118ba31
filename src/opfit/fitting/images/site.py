"""One occurrence of an image, and how a new reference is written there."""

import json

from msgspec import Struct
from msgspec.structs import replace

from opfit.codec.scalars import resolve
from opfit.objects.reference import Reference
from opfit.results.changes import Cause, Change, Site


class ImageSite(Struct, frozen=True):
    """`reference` is all of its parts put together.

    `prefixes` are fields that hold the start of the name, such as a registry; `tag` and `digest` are set where those
    stand apart. Where `takes_suffix` is false, the operator adds a tag that we cannot see.
    """

    site: Site
    reference: Reference
    prefixes: tuple[Site, ...] = ()
    tag: Site | None = None
    digest: Site | None = None
    takes_suffix: bool = True
    tag_is_unquoted: bool = False

    @property
    def sites(self) -> list[Site]:
        return [*self.prefixes, self.site, *filter(None, (self.tag, self.digest))]

    def writable(self, target: Reference) -> Reference:
        """As much of `target` as this site can hold."""
        if not self.takes_suffix:
            return replace(target, tag="", digest="")
        return replace(target, tag=self.reference.tag) if self.tag and not target.tag else target

    def changes(self, target: Reference, cause: Cause) -> list[Change]:
        target = self.writable(target)
        *heads, name = self._name_parts(target.written)
        values = dict(zip(self.prefixes, heads, strict=True))
        digest = f"@{target.digest}" if target.digest and not self.digest else ""
        values[self.site] = name if self.tag else name + (f":{target.tag}" if target.tag else "") + digest
        if self.tag and (tag := target.tag + digest) != str(self.tag.value):
            values[self.tag] = json.dumps(tag) if self.tag_is_unquoted and resolve(tag) != tag else tag
        if self.digest:
            values[self.digest] = target.digest
        return [site.change(value, cause) for site, value in values.items()]

    def _name_parts(self, name: str) -> list[str]:
        """Each later field keeps as many segments as it had, so under a mirror only the first field changes."""
        segments = name.split("/")
        parts: list[str] = []
        for position, site in reversed(list(enumerate([*self.prefixes, self.site]))[1:]):
            count = max(min(site.value.strip("/").count("/") + 1, len(segments) - position), 1)
            parts.insert(0, "/".join(segments[-count:]))
            del segments[-count:]
        parts.insert(0, "/".join(segments))
        slashes = ["/" * site.value.endswith("/") for site in self.prefixes]
        return [part + slash for part, slash in zip(parts, [*slashes, ""], strict=True)]
