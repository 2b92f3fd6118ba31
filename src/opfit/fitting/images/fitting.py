"""The profile's mirrors, overrides and digests, applied at every image site."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from msgspec import Struct, field

from opfit.fitting.images.finders import FoundImages
from opfit.fitting.images.prefixes import PrefixUse, map_prefix
from opfit.fitting.images.site import ImageSite, is_container_image
from opfit.fitting.run import Run
from opfit.objects.cursor import Cursor
from opfit.objects.olm import is_subscription
from opfit.objects.reference import Reference, is_under, parse_reference
from opfit.profile.images import ImageMapper, Mapped, Route
from opfit.results.changes import Cause, Site
from opfit.results.codes import Code
from opfit.results.findings import Finding, error, listing, warning

if TYPE_CHECKING:
    from opfit.fitting.images.compiled import CompiledImage, RecipeImages


class ImageUse(Struct, frozen=True):
    """One occurrence of an image. Its site's spans are those of the text before the image was moved."""

    site: ImageSite
    mapped: Mapped


class Pull(Struct, frozen=True):
    """An image that the fitted objects need. Without `has_tag`, the operator adds a tag that we cannot see."""

    mapped: Mapped
    has_tag: bool
    # Where it is named or set. It is None for an image that only the profile or a chart's annotations name.
    site: Site | None

    @property
    def cursor(self) -> Cursor | None:
        return self.site.cursor if self.site else None


class FittedImages(Struct, frozen=True):
    """The images of one fitting, by the way in which each is set."""

    uses: list[ImageUse] = field(default_factory=list)
    # Defaults in an operator's code, which a recipe knows how to set.
    compiled: list[tuple["CompiledImage", Mapped]] = field(default_factory=list)
    prefixes: list[PrefixUse] = field(default_factory=list)
    # Images that no site sets, such as those of `images.extra`.
    listed: list[Pull] = field(default_factory=list)
    # Values that look like images, and are not taken for any.
    left_alone: list[tuple[Site, str]] = field(default_factory=list)

    @property
    def pulls(self) -> list[Pull]:
        """Every occurrence of every image, however it is set. This is what `mirror` copies and pins."""
        # Whoever lists an image by hand supplies the tags that we could not see.
        listed = {pull.mapped.source.name for pull in self.listed if pull.site is None}
        pulls = [
            Pull(use.mapped, use.site.takes_suffix or bool(use.mapped.source.suffix), use.site.site)
            for use in self.uses
            if not _only_describes(use) and not (use.site.is_tag_inferred and use.mapped.source.name in listed)
        ]
        for image, mapped in self.compiled:
            pulls.append(Pull(mapped, image.takes_suffix or bool(mapped.source.suffix), image.site))
        for prefix in self.prefixes:
            pulls += [Pull(mapped, bool(mapped.source.suffix), prefix.site.site) for mapped in prefix.images]
        return [pull for pull in (*pulls, *self.listed) if pull.has_tag or pull.mapped.source.name not in listed]

    @property
    def prefixes_without_images(self) -> list[PrefixUse]:
        """The prefixes that move, and under which no image is known, so that `mirror` has nothing to copy for them."""
        names = {
            pull.mapped.source.name for pull in self.pulls if pull.site is None or not is_container_image(pull.site)
        }
        extra = {pull.mapped.source.name for pull in self.listed if pull.site is None}
        unknown = (each for each in self.prefixes if each.moves and not each.site.recipe and not each.images)
        # A specific prefix may be for other images than those that happen to lie under it.
        return [
            each
            for each in unknown
            if not any(is_under(name, each.site.normal) for name in (extra if each.site.is_specific else names))
        ]


def _only_describes(use: ImageUse) -> bool:
    """Whether it is a bundle's `containerImage` that names just the repository, whose `latest` need not exist."""
    return use.site.site.path == ("metadata", "annotations", "containerImage") and not use.mapped.source.suffix


def move_images(run: Run, found: FoundImages) -> FittedImages:
    uses = [ImageUse(site, run.mapper.map(site.reference)) for site in found.images]
    prefixes = [map_prefix(site, run.mapper) for site in found.prefixes]
    for use in uses:
        run.findings += _problems(use)
    for prefix in prefixes:
        run.findings += _prefix_problems(prefix, run.mapper)
    if not run.mapper.is_empty:
        run.findings += map(_unreadable, found.unreadable)
    left_alone = [(site, site.value) for site in (*found.left_alone, *found.unreadable)]
    moved = (use for use in uses if use.mapped.target != use.mapped.source)
    changes = [change for use in moved for change in use.site.changes(use.mapped.target, use.mapped.cause)]
    moved_prefixes = [use for use in prefixes if use.moves]
    run.log.apply(changes + [use.site.change(use.target, use.cause) for use in moved_prefixes if not use.site.appends])
    for prefix in moved_prefixes:
        # Each new item takes the place after the last, so these cannot be made as one batch.
        if prefix.site.appends:
            run.log.apply([prefix.site.change(prefix.target, prefix.cause)])
        if prefix.site.recipe:
            run.sites.operators.note_use(prefix.site.recipe, prefix.site.site.cursor)
    return FittedImages(uses, prefixes=prefixes, left_alone=left_alone)


def fit_images(run: Run, found: FoundImages, known: "RecipeImages | None") -> FittedImages:
    images = move_images(run, found)
    if known:
        images.compiled.extend(_set_compiled(run, known))
        images.listed.extend(_listed_by_recipes(run, known))
        if not run.mapper.is_empty:
            run.findings += known.hidden
    for reference in (*filter(None, map(parse_reference, run.profile.images.extra)), *run.sites.chart_images):
        images.listed.append(Pull(run.mapper.map(reference), True, None))
    pulls = images.pulls
    run.findings += [_invalid_target(pull) for pull in pulls if pull.mapped.problem]
    run.findings += _collisions(pulls)
    if known and any(known.registries.values()):
        run.findings += _prefixed_again(pulls, known.registries)
    if run.sites.context.is_whole:
        run.findings += _unreached(run, pulls)
    return images


def _set_compiled(run: Run, known: "RecipeImages") -> list[tuple["CompiledImage", Mapped]]:
    for unknown in known.unknown_tags:
        if run.mapper.map(unknown.reference).target.name != unknown.reference.name:
            run.findings.append(unknown.finding)
    compiled = [(image, run.mapper.map(image.reference)) for image in known.compiled]
    for image, mapped in compiled:
        run.findings += _problems(ImageUse(ImageSite(image.site, image.reference), mapped))
        if mapped.target != mapped.source and (image.takes_suffix or mapped.target.written != mapped.source.written):
            run.sites.operators.note_use(image.recipe, image.site.cursor)
            cause = Cause(mapped.cause.setting, f"{mapped.cause} (recipe {image.recipe})")
            for path, value in image.values(mapped.target).items():
                run.log.set(Cursor.of(image.site.resource, path), value, cause)
    return compiled


def _listed_by_recipes(run: Run, known: "RecipeImages") -> list[Pull]:
    pulls = []
    for image in known.listed:
        mapped = run.mapper.map(image.reference)
        pulls.append(Pull(mapped, bool(image.reference.suffix), image.site))
        if image.finding and mapped.target.name != image.reference.name:
            run.findings.append(image.finding)
    return pulls


def _prefix_problems(prefix: PrefixUse, mapper: ImageMapper) -> Iterator[Finding]:
    site, label = prefix.site.site, prefix.site.site.resource.label
    fix = f"use a mirror of all of {prefix.site.normal} without flatten, or redirect pulls with `opfit export policy`"
    for mapped in prefix.missed:
        message = (
            f"{label} puts {prefix.target} before the name of {mapped.source}, which cannot become {mapped.target}"
        )
        yield warning(Code.IMAGE_UNREACHABLE, site.cursor, message, fix)
    if not (prefix.moves or prefix.images or prefix.site.recipe) and mapper.mirrors_part_of(prefix.target):
        message = f"{label} sets the registry {prefix.site.prefix}, and the profile cannot move that as a whole"
        yield warning(Code.IMAGE_UNREACHABLE, site.cursor, message, fix)


def _prefixed_again(pulls: list[Pull], registries: dict[Site, str]) -> Iterator[Finding]:
    """Targets that are so short that the operator takes them for names without a registry."""
    from opfit.recipes.templates import under_registry

    for pull in pulls:
        target, registry = pull.mapped.target, registries.get(pull.site, "") if pull.site else ""
        pulled = under_registry(target, registry)
        if target not in (pull.mapped.source, pulled):
            message = f"the operator puts {registry} before {target}, so its pods would pull {pulled}"
            fix = "use a mirror with a path after its host, so that each name has two slashes"
            yield warning(Code.IMAGE_UNREACHABLE, pull.cursor, message, fix)


def _unreadable(site: Site) -> Finding:
    message = f"{site.resource.label} has the image {site.value!r}, which is not a valid reference, so it stays"
    return warning(Code.IMAGE_UNREADABLE, site.cursor, message, "replace the placeholder before fitting")


def _invalid_target(pull: Pull) -> Finding:
    return error(Code.IMAGE_TARGET_INVALID, pull.cursor, pull.mapped.problem, "give it an override to its final name")


def _unreached(run: Run, pulls: list[Pull]) -> Iterator[Finding]:
    if subscriptions := list(filter(is_subscription, run.sites.resources)):
        from opfit.fitting.custom.olm_limits import cannot_carry
        from opfit.fitting.custom.subscriptions import subscription_operand

        for subscription in (subscription_operand(each, run.sites.known) for each in subscriptions):
            for setting in ("mirrors", "overrides", "digests"):
                if getattr(run.profile.images, setting):
                    yield from cannot_carry(run, subscription, setting, f"image {setting}")
        return
    for override in run.mapper.unmatched(pull.mapped.source for pull in pulls):
        if not override.optional:
            names = listing(pull.mapped.source.written for pull in pulls)
            yield override.place.unmet(Code.OVERRIDE_UNMATCHED, f"no image is {override.from_}; there are: {names}")


def _problems(use: ImageUse) -> Iterator[Finding]:
    mapped, site = use.mapped, use.site.site
    if mapped.problem:
        yield _invalid_target(Pull(mapped, True, site))
    elif not use.site.has_room_for(mapped.target):
        message = f"{site.resource.label} spreads {mapped.source} over more fields than {mapped.target} has segments"
        yield error(Code.IMAGE_TARGET_INVALID, site.cursor, message, "give it a target with a longer path")
    elif not mapped.pin and mapped.target.suffix not in (mapped.source.suffix, use.site.writable(mapped.target).suffix):
        message = f"{site.resource.label} holds {mapped.source} without room for {mapped.target.suffix}"
        yield warning(
            Code.IMAGE_TAG_UNREACHABLE, site.cursor, message, "set the version through the operator's own option"
        )


def _collisions(pulls: Iterable[Pull]) -> Iterator[Finding]:
    first: dict[str, Reference] = {}
    reported: set[str] = set()
    for pull in pulls:
        source, target = pull.mapped.source, pull.mapped.target
        if pull.mapped.route in (Route.MIRROR, Route.OVERRIDE):
            other = first.setdefault(target.name, source)
            if other.name != source.name and source.name not in reported:
                reported.add(source.name)
                message = f"{other.name} and {source.name} would both become {target.name}"
                yield error(Code.IMAGE_COLLISION, pull.cursor, message, "give one of them its own target with --image")
