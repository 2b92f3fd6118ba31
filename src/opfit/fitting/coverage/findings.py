"""The coverage warnings of one fitting. Each is given only where the profile has a setting that it concerns."""

from collections.abc import Iterator

from opfit.fitting.components import workloads_of
from opfit.fitting.coverage.gap import Gap, accept_hint
from opfit.fitting.coverage.operands import PodCreator, find_pod_creators, kinds_with_placement
from opfit.fitting.images.fitting import FittedImages
from opfit.fitting.images.site import is_container_image, is_declaration
from opfit.fitting.run import Run
from opfit.objects.reference import parse_reference
from opfit.profile.images import ImageMapper, Route
from opfit.profile.profile import Profile
from opfit.results.codes import Code
from opfit.results.findings import Finding, listing, warning

_LEARN = (
    "learn its recipe with `opfit trial SOURCE... --out RECIPE`, giving your custom resources too, and use "
    "`--recipe RECIPE`"
)


def coverage_findings(run: Run, images: FittedImages, gaps: list[Gap]) -> Iterator[Finding]:
    profile = run.profile
    # An override is about one image that the user knows of. Mirrors and a lock are about all of them.
    concerns_images = bool(profile.images.mirrors or profile.images.digests)
    if (settings := _settings_for_all_pods(profile)) or concerns_images:
        for creator in find_pod_creators(run.sites):
            lacks_images = concerns_images and not has_all_images(creator, gaps)
            if (creator.unseen or not creator.recipe) and (settings or lacks_images):
                yield _operands_unknown(run, creator, images, settings, lacks_images=lacks_images)
            elif creator.recipe and not run.sites.context.recipes.named(creator.recipe).shipped:
                # The user's recipe hides this warning, so it has to be for this version.
                run.sites.operators.note_use_in(creator.workload)
    yield from (gap.finding() for gap in gaps if _would_move(gap.name, run.mapper))
    if profile.images.digests:
        yield from _unpinned(images)


def has_all_images(creator: PodCreator, gaps: list[Gap]) -> bool:
    """Whether its bundle is made for disconnected clusters, and every image that it declares has a site."""
    csv = creator.workload.resource
    unset = (gap for gap in gaps if gap.code is Code.IMAGE_UNREACHABLE and gap.where and gap.where.resource is csv)
    return creator.declares_disconnected and not any(unset)


def _settings_for_all_pods(profile: Profile) -> list[str]:
    """The settings that are meant for every pod, and so also for those that an operator creates."""
    if not profile.sets_pods:
        return []
    for_all = tuple(index for index, entry in enumerate(profile.entries) if "*" in entry.names)
    edits = profile.settings_of(for_all).edits
    return list(dict.fromkeys(edit.setting.name for edit in edits if edit.setting.at_admission and edit.value))


def _operands_unknown(
    run: Run, creator: PodCreator, images: FittedImages, settings: list[str], *, lacks_images: bool
) -> Finding:
    workload = creator.workload
    missing = ["the profile's images"] if lacks_images else []
    why = f"no trial saw {listing(creator.unseen, 4)}" if creator.unseen else "no recipe describes them"
    way = _LEARN
    if draft := run.sites.operators.draft_of(workload):
        why, way = f"the recipe {draft} is a draft", "remove `draft` from it once you have checked those pods"
    lines = [
        f"{workload.label} may create {listing(creator.creates, 3)}, and {why}, "
        f"so their pods may lack {listing([*missing, *settings])}"
    ]
    if lacks_images and (moved := _moved_for(creator, images)):
        lines.append(f"these images of its pods did move: {listing(moved, 4)}")
    if settings and (kinds := kinds_with_placement(creator, run.sites)):
        lines.append(
            f"these kinds have placement fields, which are set in resources among the sources: {listing(kinds, 6)}"
        )
    fix = (
        f"{way}; or fit its pods with `opfit export policy` or `opfit controller`, and "
        f"{accept_hint(Code.OPERANDS_UNKNOWN, workload.cursor)}"
    )
    return warning(Code.OPERANDS_UNKNOWN, workload.cursor, "\n".join(lines), fix)


def _moved_for(creator: PodCreator, images: FittedImages) -> list[str]:
    """The moved images that are handed to it, or that stand in a ConfigMap or a custom resource."""
    workload = creator.workload
    moved = []
    for pull in images.pulls:
        site = pull.site
        if site is None or pull.mapped.target == pull.mapped.source or is_declaration(site):
            continue
        is_own = site.resource is workload.resource and site.path[: len(workload.path)] == workload.path
        if (is_own and not is_container_image(site)) or not any(workloads_of(site.resource)):
            moved.append(str(pull.mapped.source))
    return moved


def _would_move(name: str, mapper: ImageMapper) -> bool:
    if not name:
        return bool(mapper.mirrors)
    reference = parse_reference(name if "/" in name else f"{name}/any")
    return reference is not None and mapper.map(reference).route in (Route.MIRROR, Route.OVERRIDE)


def _unpinned(images: FittedImages) -> Iterator[Finding]:
    under_prefixes = {mapped.source for prefix in images.prefixes for mapped in prefix.images}
    joined = under_prefixes | {use.mapped.source for use in images.uses if use.site.is_tag_inferred}
    reported = set()
    for pull in images.pulls:
        source = pull.mapped.source
        if pull.mapped.route is Route.KEEP or source.digest or source in reported:
            continue
        if not pull.has_tag or source in joined:
            message = f"the operator puts the name of {source} together itself, so no digest can be set for it"
            fix = f"make its tag immutable in your registry; then {accept_hint(Code.IMAGE_UNPINNED, pull.cursor)}"
        elif not pull.mapped.target.digest:
            message, fix = f"the profile's digests lack {source}", "run `opfit mirror --lock FILE` again"
        else:
            continue
        reported.add(source)
        yield warning(Code.IMAGE_UNPINNED, pull.cursor, message, fix)
