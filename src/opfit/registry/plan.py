"""Which images a set of fitted releases needs, and what is known to be wrong before any registry is contacted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opfit.fitting.engine import Fitted
from opfit.fitting.images.fitting import Images
from opfit.fitting.images.mapping import Mapped, Route
from opfit.objects.cursor import Cursor
from opfit.registry.transfers import Transfer, asked_name
from opfit.results.codes import Code
from opfit.results.findings import Finding, error, warning

# The warnings of a fit that can mean a missing or a wrong image. Every error stops a run.
_ABOUT_IMAGES = frozenset(
    {
        Code.IMAGE_DOUBTFUL,
        Code.IMAGE_TAG_UNKNOWN,
        Code.IMAGE_TAG_UNREACHABLE,
        Code.IMAGE_UNPINNED,
        Code.IMAGE_UNREACHABLE,
        Code.IMAGE_UNREADABLE,
        Code.OLM_CANNOT_CARRY,
        Code.OPERANDS_UNKNOWN,
        Code.OVERRIDE_UNMATCHED,
        Code.RECIPE_UNMATCHED,
        Code.RECIPE_VERSION,
    }
)


@dataclass(frozen=True)
class MirrorPlan:
    transfers: list[Transfer]
    findings: list[Finding]


def plan_transfers(fits: Sequence[Fitted]) -> MirrorPlan:
    transfers: dict[tuple[str, str], Transfer] = {}
    findings: list[Finding] = []
    for fitted in fits:
        findings += (each for each in fitted.findings if each.severity == "error" or each.code in _ABOUT_IMAGES)
        untagged: dict[str, Finding] = {}
        for mapped, has_tag, cursor in _occurrences(fitted.images):
            if has_tag:
                transfer = Transfer(mapped.source, mapped.target, mapped.route, mapped.pin)
                transfers.setdefault((asked_name(mapped.source), mapped.target.normal), transfer)
            elif mapped.route is not Route.KEEP:
                untagged.setdefault(mapped.source.name, _tag_unknown(mapped, cursor))
        findings += fitted.profile.without_accepted(untagged.values())
    if not any(each.code is Code.IMAGE_COLLISION for each in findings):
        findings += _collisions(list(transfers.values()))
    return MirrorPlan(list(transfers.values()), list(dict.fromkeys(findings)))


def _occurrences(images: Images) -> Iterator[tuple[Mapped, bool, Cursor | None]]:
    """Each image, whether its tag is known, and where it appears."""
    for use in images.uses:
        yield use.mapped, use.site.takes_suffix, use.site.site.cursor
    for image, mapped in images.compiled:
        yield mapped, bool(image.takes_suffix or mapped.source.suffix), image.site.cursor


def _tag_unknown(mapped: Mapped, cursor: Cursor | None) -> Finding:
    message = f"the operator chooses the tag of {mapped.source} itself, so that image is not copied"
    fix = f"add {mapped.source}:TAG to the profile's images.extra, for each tag that the operator uses"
    return warning(Code.IMAGE_TAG_UNKNOWN, cursor, message, fix)


def _collisions(transfers: list[Transfer]) -> Iterator[Finding]:
    """A fit finds the collisions within its release. Only here do the releases meet."""
    sources: dict[str, str] = {}
    for transfer in transfers:
        source, target = transfer.source.name, transfer.target.name
        if transfer.is_copied and (other := sources.setdefault(target, source)) != source:
            message = f"{other} and {source} would both become {target}"
            yield error(Code.IMAGE_COLLISION, None, message, "give each its own target")
