"""The names that running images had before they were fitted, which are the names that `mirror` needs."""

from collections.abc import Iterator

from msgspec.structs import replace

from opfit.objects.cursor import Cursor
from opfit.objects.original_images import original_images
from opfit.objects.reference import Reference, parse_reference
from opfit.objects.resource import Resource
from opfit.profile.images import mapper_for
from opfit.profile.profile import Profile
from opfit.profile.reversal import is_flattened, unmirrored
from opfit.results.codes import Code
from opfit.results.findings import Finding, warning


class OriginalImages:
    """Collects images, and finds their originals: in annotations, else in the profile, else by reversing it."""

    def __init__(self, profile: Profile) -> None:
        self._profile, self._mapper = profile, mapper_for(profile)
        self._images: set[Reference] = set()

    def add(self, pod: Resource, images: list[Reference]) -> None:
        recorded = original_images(Cursor.of(pod, ("metadata", "annotations")).mapping)
        self._images.update(recorded.get(str(image), image) for image in images)

    def names(self) -> tuple[list[str], list[Finding]]:
        """The original names. An image whose original cannot be told keeps its running name, with a warning."""
        known = self._known_sources()
        names, findings = set(), []
        for image in sorted(self._images, key=str):
            sources = known.get(image.normal) or self._sources(image)
            if len(sources) == 1:
                names |= sources
                continue
            names.add(image.normal)
            message = f"{image} was fitted before admission, and the profile does not tell its original name"
            fix = "replace it in the saved file with the name that it was copied from, or audit with the lock as -p"
            findings.append(warning(Code.ORIGINAL_UNREADABLE, None, message, fix))
        return sorted(names), findings

    def _known_sources(self) -> dict[str, set[str]]:
        """The images that the profile names or that run unfitted, by what each becomes."""
        named = filter(None, map(parse_reference, (*self._profile.images.digests, *self._profile.images.extra)))
        known: dict[str, set[str]] = {}
        for source in (*named, *self._images):
            if (target := self._mapper.map(source).target) != source:
                known.setdefault(target.normal, set()).add(source.normal)
                # A pod may be older than the lock.
                if not source.digest and target.name != source.name:
                    known.setdefault(replace(target, digest="").normal, set()).add(source.normal)
        return known

    def _sources(self, image: Reference) -> set[str]:
        """Every name that the profile turns into this one. There is none where the mapping loses a part of it."""
        if self._loses_source(image):
            return set()
        sources = {each.normal for each in self._candidates(image) if self._mapper.map(each).target.name == image.name}
        return sources or {image.normal}

    def _loses_source(self, image: Reference) -> bool:
        """Whether the mapping drops a part of the name: by flattening, or by an override of all tags to one."""
        if any(is_flattened(image, mirror) for mirror in self._profile.images.mirrors):
            return True
        return any(
            target.name == image.name != source.name and target.suffix and not source.suffix
            for source, target, _ in self._mapper.overrides
        )

    def _candidates(self, image: Reference) -> Iterator[Reference]:
        for source, target, _ in self._mapper.overrides:
            if target.name == image.name != source.name and target.tag in ("", image.tag):
                yield source if target.suffix else replace(source, tag=image.tag, digest=image.digest)
        yield from filter(None, (unmirrored(image, mirror) for mirror in self._profile.images.mirrors))
