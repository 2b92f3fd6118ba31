"""The profile's mirrors, overrides and digests, applied at every image site."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from msgspec import Struct, field

from opfit.fitting.components import OLM_GROUP
from opfit.fitting.images.finders import Found
from opfit.fitting.images.mapping import Mapped, Route
from opfit.fitting.images.site import ImageSite
from opfit.fitting.run import Run
from opfit.objects.cursor import Cursor
from opfit.results.changes import Cause, Site
from opfit.results.codes import Code
from opfit.results.findings import Finding, error, listing, warning

if TYPE_CHECKING:
    from opfit.fitting.images.compiled import CompiledImage


class ImageUse(Struct, frozen=True):
    """One occurrence of an image. Its site's spans are those of the text before the image was moved."""

    site: ImageSite
    mapped: Mapped


class Images(Struct, frozen=True):
    """`left_alone` looks like an image and is not taken for one. `compiled` stands in no manifest."""

    uses: list[ImageUse] = field(default_factory=list)
    compiled: list[tuple["CompiledImage", Mapped]] = field(default_factory=list)
    left_alone: list[tuple[Site, str]] = field(default_factory=list)


def move_images(run: Run, found: Found) -> list[ImageUse]:
    uses = [ImageUse(site, run.mapper.map(site.reference)) for site in found.images]
    for use in uses:
        run.findings += _problems(use)
    for site in () if run.mapper.is_empty else found.unreadable:
        message = f"{site.resource.label} has the image {site.value!r}, which is no reference, so it stays"
        run.findings.append(warning(Code.IMAGE_UNREADABLE, site.cursor, message, "fill in what it stands for first"))
    moved = (use for use in uses if use.mapped.target != use.mapped.source)
    run.log.apply([change for use in moved for change in use.site.changes(use.mapped.target, use.mapped.cause)])
    return uses


def fit_images(run: Run) -> Images:
    found, known = run.sites.images()
    compiled = [(image, run.mapper.map(image.reference)) for image in known.compiled] if known else []
    for unknown in known.unknown_tags if known else ():
        if run.mapper.map(unknown.reference).target.name != unknown.reference.name:
            run.findings.append(unknown.finding)
    left_alone = [(site, site.value) for site in (*found.left_alone, *found.unreadable)]
    uses = move_images(run, found)
    unwritten = [ImageUse(ImageSite(image.site, image.reference), mapped) for image, mapped in compiled]
    run.findings += [*_collisions([*uses, *unwritten]), *(each for use in unwritten for each in _problems(use))]
    for image, mapped in compiled:
        if mapped.target != mapped.source and (image.takes_suffix or mapped.target.name != mapped.source.name):
            run.sites.operators.note_use(image.recipe, image.site.cursor)
            for path, value in image.values(mapped.target).items():
                run.log.set(
                    Cursor.of(image.site.resource, path),
                    value,
                    Cause(mapped.cause.setting, f"{mapped.cause} (recipe {image.recipe})"),
                )
    if run.sites.context.is_whole:
        run.findings += _unreached(run, [*uses, *unwritten])
    return Images(uses, compiled, left_alone)


def _unreached(run: Run, uses: list[ImageUse]) -> Iterator[Finding]:
    has_subscriptions = bool(run.sites.known.of_kind("Subscription", OLM_GROUP))
    subscriptions = [each for each in run.sites.components if each.kind == "Subscription"] if has_subscriptions else []
    for component in subscriptions:
        from opfit.fitting.custom.subscriptions import Subscription, cannot_carry

        for setting in ("mirrors", "overrides", "digests"):
            if isinstance(component, Subscription) and getattr(run.profile.images, setting):
                yield from cannot_carry(run, component, setting, f"image {setting}")
    for override in () if subscriptions else run.mapper.unmatched(use.mapped.source for use in uses):
        if not override.optional:
            names = listing(use.mapped.source.written for use in uses)
            yield override.place.unmet(Code.OVERRIDE_UNMATCHED, f"no image is {override.from_}; there are: {names}")


def _problems(use: ImageUse) -> Iterator[Finding]:
    mapped, site = use.mapped, use.site.site
    if mapped.problem:
        yield error(Code.IMAGE_TARGET_INVALID, site.cursor, mapped.problem, "give it an override to its final name")
    elif not mapped.pin and mapped.target.suffix != use.site.writable(mapped.target).suffix:
        message = f"{site.resource.label} holds {mapped.source} without room for {mapped.target.suffix}"
        yield warning(
            Code.IMAGE_TAG_UNREACHABLE, site.cursor, message, "set the version through the operator's own option"
        )


def _collisions(uses: Iterable[ImageUse]) -> Iterator[Finding]:
    first: dict[str, ImageUse] = {}
    reported: set[str] = set()
    for use in uses:
        source, target = use.mapped.source, use.mapped.target
        if use.mapped.route in (Route.MIRROR, Route.OVERRIDE):
            other = first.setdefault(target.name, use).mapped.source
            if other.name != source.name and source.name not in reported:
                reported.add(source.name)
                message = f"{other.name} and {source.name} would both become {target.name}"
                yield error(Code.IMAGE_COLLISION, use.site.site.cursor, message, "give each its own target")
