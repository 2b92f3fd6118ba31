"""Where the profile sends one image reference. Rendering, mirroring and admission all ask here."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from opfit.objects.reference import DEFAULT_REGISTRY, Reference, is_under, parse_prefix, parse_reference
from opfit.profile.model import Mirror
from opfit.profile.profile import ImageOverride, Profile
from opfit.results.changes import Cause


class Route(StrEnum):
    """The rule of the profile that decides an image."""

    MIRROR = "mirror"
    OVERRIDE = "override"
    # Nothing says where it would come from, since it is at a target already or only changes version.
    IN_PLACE = "in-place"
    KEEP = "keep"
    NONE = "none"


class Mapped(Struct, frozen=True):
    """Where one image goes. `pin` is the profile's digest for it, and `problem` why the target cannot be used."""

    source: Reference
    target: Reference
    route: Route
    cause: Cause = Cause("digests")
    pin: str = ""
    problem: str = ""


class ImageMapper:
    """A profile's rules for images. `overrides` and `mirrors` are tried in order, and what is under `targets` stays."""

    def __init__(self, profile: Profile) -> None:
        images = profile.images
        self.is_empty = not images.moves_images
        self._keep = images.keep
        self._digests = images.digests
        mirrors = [(prefix, mirror) for mirror in profile.images.mirrors for prefix in prefixes(mirror.from_)]
        self.mirrors = sorted(mirrors, key=lambda mirror: -len(mirror[0]))
        # A mirror of a prefix to itself asks for the short names under it to be written in full.
        self.in_full = {prefix: mirror for prefix, mirror in self.mirrors if prefix == parse_prefix(mirror.to)}
        # An override of one tag goes before one of its whole repository.
        overrides = [(_parsed(each.from_), self._written(_parsed(each.to)), each) for each in profile.images.overrides]
        self.overrides = sorted(overrides, key=lambda override: -len(override[0].suffix))
        self.targets = [parse_prefix(mirror.to) or "" for mirror in profile.images.mirrors]
        self.targets += [target.name for _, target, _ in overrides]
        self.map = lru_cache(maxsize=8192)(self._map)

    def _written(self, target: Reference) -> Reference:
        """An override's target, in full where a second fit would write it so."""
        is_short = not target.names_registry and self.writes_in_full(target.name)
        return replace(target, written=target.name) if is_short else target

    def unmatched(self, references: Iterable[Reference]) -> list[ImageOverride]:
        """Overrides that none of these references is taken by, or is the result of."""
        unique = set(references)
        return [
            override
            for source, target, override in self.overrides
            if not any(_matches(source, each) or _matches(target, each) for each in unique)
        ]

    def map_prefix(self, prefix: str) -> tuple[str, Cause]:
        """Where a registry or a path in one goes. It stays under a flattening mirror, which changes the names too."""
        stays = prefix, Cause("mirrors")
        if self.stays(prefix):
            return stays
        for source, mirror in self.mirrors:
            if not source or is_under(prefix, source):
                rest = prefix[len(source) :] if source else f"/{prefix_path(prefix)}"
                return stays if mirror.flatten else (mirror.to.removesuffix("/") + rest, _cause(mirror))
        return stays

    def writes_in_full(self, name: str) -> Cause | None:
        """The rule that asks for this name of Docker Hub to be written with its registry, if there is one."""
        return next((_cause(mirror) for prefix, mirror in self.in_full.items() if is_under(name, prefix)), None)

    def mirrors_part_of(self, prefix: str) -> bool:
        """Whether a mirror takes any image that could be under the prefix."""
        sources = (source for source, _ in self.mirrors)
        overlaps = any(not source or is_under(prefix, source) or is_under(source, prefix) for source in sources)
        return overlaps and not self.stays(prefix)

    def stays(self, prefix: str) -> bool:
        """Whether everything under the prefix is kept, or is at a target already."""
        kept = [each for text in self._keep if parse_prefix(text) for each in prefixes(text)]
        return any(is_under(prefix, each) for each in (*kept, *self.targets))

    def _map(self, source: Reference) -> Mapped:
        mapped = self._pinned(self._routed(source))
        if mapped.target != source and (again := self._routed(mapped.target)).target.name != mapped.target.name:
            problem = f"{source} becomes {mapped.target}, which {again.cause} would move again"
            return replace(mapped, problem=problem)
        return mapped

    def _routed(self, source: Reference) -> Mapped:
        if any(_keeps(kept, source) for kept in self._keep):
            return Mapped(source, source, Route.KEEP)
        for taken, result, override in self.overrides:
            if _matches(taken, source):
                route = Route.IN_PLACE if result.name == source.name else Route.OVERRIDE
                return Mapped(
                    source, _overridden(source, result), route, Cause("overrides", f"override {override.from_}")
                )
        if not source.names_registry and (cause := self.writes_in_full(source.name)):
            return Mapped(source, replace(source, written=source.name), Route.IN_PLACE, cause)
        if any(is_under(source.name, target) for target in self.targets):
            return Mapped(source, source, Route.IN_PLACE)
        for prefix, mirror in self.mirrors:
            if not prefix or is_under(source.name, prefix):
                rest = source.name[len(prefix) :] if prefix else f"/{mirror_path(source)}"
                if mirror.flatten:
                    rest = rest[:1] + rest[1:].replace("/", "-")
                text = mirror.to.removesuffix("/") + rest + source.suffix
                cause = _cause(mirror)
                target = parse_reference(text)
                if target and target.names_registry:
                    return Mapped(source, target, Route.MIRROR, cause)
                return Mapped(source, source, Route.MIRROR, cause, problem=f"{source} would become {text}, no image")
        return Mapped(source, source, Route.NONE)

    def _pinned(self, mapped: Mapped) -> Mapped:
        source, target = mapped.source, mapped.target
        if target.digest or not self._digests:
            return mapped
        # A new tag in the same repository is another image, which the source's digest does not name.
        keys = [target] if mapped.route is Route.IN_PLACE else [source, target]
        for key in keys:
            if pin := self._digests.get(key.normal) or (not key.suffix and self._digests.get(f"{key.name}:latest")):
                return replace(mapped, target=replace(target, digest=pin), pin=pin)
        return mapped


@lru_cache(maxsize=256)
def mapper_for(profile: Profile) -> ImageMapper:
    """The profile's mapper. It is cached, because the controller fits one object at a time."""
    return ImageMapper(profile)


def _cause(mirror: Mirror) -> Cause:
    return Cause("mirrors", f"mirror {mirror.from_}={mirror.to}" if mirror.from_ else f"mirror {mirror.to}")


def _parsed(text: str) -> Reference:
    reference = parse_reference(text)
    assert reference, "profiles are validated"
    return reference


def prefixes(text: str) -> Iterator[str]:
    """The prefixes that a text means: `bitnami` is a namespace of Docker Hub, and `nginx` an image of its library."""
    prefix = parse_prefix(text) or ""
    yield prefix
    host, _, path = prefix.partition("/")
    if host == DEFAULT_REGISTRY and path and "/" not in path and path != "library":
        yield f"{host}/library/{path}"


def _keeps(kept: str, source: Reference) -> bool:
    # `nginx:1` reads both as an image with a tag and as a host with a port, so both readings are tried.
    if parse_prefix(kept) and any(is_under(source.name, prefix) for prefix in prefixes(kept)):
        return True
    reference = parse_reference(kept)
    return reference is not None and _matches(reference, source)


def _matches(pattern: Reference, reference: Reference) -> bool:
    tag = reference.tag or ("" if reference.digest else "latest")
    return pattern.name == reference.name and pattern.tag in ("", tag) and pattern.digest in ("", reference.digest)


def _overridden(source: Reference, result: Reference) -> Reference:
    if not result.suffix:
        return replace(result, tag=source.tag, digest=source.digest)
    return source if _matches(result, source) and result.tag == source.tag else result


def mirror_path(source: Reference) -> str:
    """An image's place under a mirror of everything."""
    return prefix_path(source.name)


def prefix_path(prefix: str) -> str:
    """A prefix's place under a mirror of everything. The host becomes one segment, without colons or brackets."""
    host, slash, path = prefix.partition("/")
    return host.replace("[", "").replace("]", "").replace(":", "-").strip("-") + slash + path
