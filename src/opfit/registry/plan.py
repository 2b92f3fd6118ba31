"""Which images a set of fitted releases needs, and what is known to be wrong before any registry is contacted."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from opfit.fitting import Fitted
from opfit.fitting.image_sites import Pull
from opfit.objects.cursor import Cursor
from opfit.profile.images import Route
from opfit.profile.profile import Profile
from opfit.registry.architectures import selected_architectures
from opfit.registry.charts import ChartCopy
from opfit.registry.transfers import Transfer, pulled_name
from opfit.repository.unopened import declares_release
from opfit.results.codes import Code
from opfit.results.findings import Finding, error, warning

# The warnings of a fit that can mean a missing or a wrong image. Every error stops a run.
_ABOUT_IMAGES = frozenset(
    {
        Code.API_UNKNOWN,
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
        Code.RELEASE_UNOPENED,
        Code.VALUES_UNREAD,
    }
)


@dataclass(frozen=True)
class NeededAt:
    """One place where a release needs an image, and the architectures of the nodes that its profile selects there."""

    profile: Profile
    cursor: Cursor | None
    architectures: frozenset[str]


@dataclass(frozen=True)
class MirrorPlan:
    """Each transfer, with the places that need it."""

    uses: dict[Transfer, list[NeededAt]]
    findings: list[Finding]

    @property
    def transfers(self) -> list[Transfer]:
        return list(self.uses)


def plan_transfers(fits: Sequence[Fitted], charts: Iterable[ChartCopy] = ()) -> MirrorPlan:
    transfers: dict[tuple[str, str], Transfer] = {}
    uses: dict[Transfer, list[NeededAt]] = {}
    findings: list[Finding] = []
    for fitted in fits:
        findings += (each for each in fitted.findings if each.severity == "error" or each.code in _ABOUT_IMAGES)
        untagged: dict[str, Finding] = {}
        for pull in fitted.images.pulls:
            mapped = pull.mapped
            if pull.has_tag:
                transfer = Transfer(mapped.source, mapped.target, mapped.route, mapped.pin)
                transfer = transfers.setdefault((pulled_name(mapped.source), mapped.target.normal), transfer)
                use = NeededAt(fitted.profile, pull.cursor, selected_architectures(fitted, pull.cursor))
                uses.setdefault(transfer, []).append(use)
            elif mapped.route is not Route.KEEP:
                untagged.setdefault(mapped.source.name, _tag_unknown(pull))
        unknown = (*untagged.values(), *_taken_for_latest(fitted), *_names_unknown(fitted))
        # A chart's values are only parts of names, and `release-unopened` says all that is to be done about them.
        unopened = {each.ref for each in fitted.resources if declares_release(each)}
        findings += fitted.profile.without_accepted(each for each in unknown if each.ref not in unopened)
    for chart in charts:
        transfer = chart.as_transfer()
        transfer = transfers.setdefault((transfer.source.normal, transfer.target.normal), transfer)
        uses[transfer] = [NeededAt(fits[0].profile if fits else Profile(), None, frozenset())]
    if not any(each.code is Code.IMAGE_COLLISION for each in findings):
        findings += _collisions(list(uses))
    return MirrorPlan(uses, list(dict.fromkeys(findings)))


def _tag_unknown(pull: Pull) -> Finding:
    source = pull.mapped.source
    message = f"the operator chooses the tag of {source} itself, so that image is not copied"
    fix = f"add {source}:TAG to the profile's images.extra, for each tag that the operator uses"
    return warning(Code.IMAGE_TAG_UNKNOWN, pull.cursor, message, fix)


def _taken_for_latest(fitted: Fitted) -> Iterator[Finding]:
    """Warns of names without a tag that an operator is handed. It may add its own, where the kubelet adds none."""
    by_hand = {pull.mapped.source.name for pull in fitted.images.listed if pull.site is None}
    untagged = (use for use in fitted.images.uses if use.site.takes_suffix and not use.mapped.source.suffix)
    handed = {
        use.mapped.source: use.site.site
        for use in untagged
        if use.mapped.route is not Route.KEEP and not use.site.is_certain
    }
    for source, site in handed.items():
        if source.name not in by_hand:
            message = f"{source} has no tag, so `latest` is copied, but the operator may add another tag to it"
            fix = f"add {source}:TAG to the profile's images.extra for each tag that the operator uses, even `latest`"
            yield warning(Code.IMAGE_TAG_UNKNOWN, site.cursor, message, fix)


def _names_unknown(fitted: Fitted) -> Iterator[Finding]:
    for prefix in fitted.images.prefixes_without_images:
        message = f"the operator chooses the names under {prefix.site.prefix} itself, so those images are not copied"
        yield warning(
            Code.IMAGE_TAG_UNKNOWN, prefix.site.site.cursor, message, "add each to the profile's images.extra"
        )


def _collisions(transfers: list[Transfer]) -> Iterator[Finding]:
    """The images of different releases that would get one name. A fit finds those within its release."""
    sources: dict[str, str] = {}
    for transfer in transfers:
        source, target = transfer.source.name, transfer.target.name
        if transfer.is_copied and (other := sources.setdefault(target, source)) != source:
            message = f"{other} and {source} would both become {target}"
            yield error(Code.IMAGE_COLLISION, None, message, "give each its own target")
