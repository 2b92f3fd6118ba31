"""Images that will be pulled, or may be, and that no site sets."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from opfit.data.paths import lookup
from opfit.fitting.coverage.gap import REDIRECT, Gap
from opfit.fitting.discovery import Sites
from opfit.fitting.images.finders import PARTIAL_NAME, FoundImages
from opfit.fitting.images.prefixes import PrefixSite
from opfit.fitting.images.site import ImageSite, is_declaration
from opfit.objects.crds import is_custom
from opfit.objects.cursor import Cursor
from opfit.objects.olm import is_csv
from opfit.objects.reference import Reference, is_under, parse_prefix, parse_reference
from opfit.results.changes import Site
from opfit.results.codes import Code

if TYPE_CHECKING:
    from opfit.fitting.images.compiled import RecipeImages


def image_gaps(sites: Sites, found: FoundImages, known: "RecipeImages | None") -> list[Gap]:
    """The images that no site sets. `found` and `known` are of the objects before any image is moved."""
    doubtful = (site for site in found.left_alone if not _is_unused(site, sites))
    gaps = [*_only_declared(sites, found, known), *map(_doubt, doubtful)]
    if known and any(each.file.recipe.spec.tag_suffixes for each in sites.operators.containers):
        from opfit.fitting.coverage.tag_suffixes import suffix_gaps

        gaps += suffix_gaps(sites, known)
    if custom := [each for each in sites.resources if is_custom(each) and not is_csv(each)]:
        from opfit.fitting.coverage.resources import resource_gaps

        gaps += resource_gaps(custom, sites, found)
    return gaps


def _only_declared(sites: Sites, found: FoundImages, known: "RecipeImages | None") -> Iterator[Gap]:
    declared: dict[Reference, tuple[Cursor | None, str]] = {}
    for image in found.images:
        if is_declaration(image.site) and image.site.path[0] == "spec":
            declared.setdefault(image.reference, (image.site.cursor, f"{image.site.resource.label} lists"))
    for reference, chart in sites.chart_images.items():
        declared.setdefault(reference, (None, f"the annotations of {chart} list"))
    if not declared:
        return
    settable = [image for image in found.images if not is_declaration(image.site)]
    if known:
        settable += [ImageSite(each.site, each.reference, takes_suffix=each.takes_suffix) for each in known.compiled]
        # A recipe has a finding of its own for each of these that nothing sets.
        settable += [ImageSite(each.site, each.reference) for each in known.listed]
    for reference, (where, subject) in declared.items():
        is_under_prefix = any(_is_under(reference, prefix) for prefix in found.prefixes)
        if not is_under_prefix and not any(_sets(image, reference) for image in settable):
            message = f"{subject} {reference}, and no field, env var or arg sets it, so pods will pull it from there"
            fix = f"`opfit mirror` copies it; name the option that sets it in a recipe, or {REDIRECT}"
            yield Gap(Code.IMAGE_UNREACHABLE, where, reference.name, f"{reference} is only declared", message, fix)


def _is_under(declared: Reference, prefix: PrefixSite) -> bool:
    if prefix.is_specific:
        return any(image.name == declared.name for image in prefix.images)
    return is_under(declared.name, prefix.normal)


def _sets(image: ImageSite, declared: Reference) -> bool:
    own = image.reference
    if own.name != declared.name:
        return False
    if own.digest and declared.digest:
        return own.digest == declared.digest
    return not image.takes_suffix or own.suffix == declared.suffix or (bool(own.tag) and own.tag == declared.tag)


def _is_unused(site: Site, sites: Sites) -> bool:
    """Whether a field of a custom resource is in a part that is off, or a trial has seen what that resource pulls."""
    resource = site.resource
    if not is_custom(resource) or is_csv(resource):
        return False
    if any(lookup(resource.body, *site.path[:end], "enabled") is False for end in range(2, len(site.path))):
        return True
    described = sites.context.recipes.for_kind(resource.group, resource.kind)
    return described is not None and described[0].spec.observed


def _doubt(site: Site) -> Gap:
    text = str(site.value)
    partial = PARTIAL_NAME.fullmatch(text)
    written = (partial[1] or partial[2]) if partial else text
    reference = parse_reference(written)
    # A name without a host may stand under any registry.
    has_host = "." in written.partition("/")[0].partition(":")[0]
    name = (parse_prefix(written) or (reference.name if reference else "")) if has_host else ""
    message = f"{site.resource.label} has {text}, which may be an image, a registry or part of one, and was left alone"
    fix = f"if pods pull it, declare it in a recipe, or add its whole name to images.extra and {REDIRECT}"
    return Gap(Code.IMAGE_DOUBTFUL, site.cursor, name, f"{text} may be an image", message, fix)
