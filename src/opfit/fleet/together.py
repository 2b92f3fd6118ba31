"""The findings that only a whole fleet shows: objects claimed twice, images that collide, and what matches nothing."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from opfit.fitting import Fitted
from opfit.fleet.fleet import Fleet, FleetFinding, Member
from opfit.objects.identity import ObjectRef
from opfit.objects.scopes import namespaced
from opfit.profile.images import Route
from opfit.results.codes import Code
from opfit.results.findings import Finding, Severity

_UNMATCHED = (Code.COMPONENT_UNMATCHED, Code.PORT_UNMATCHED, Code.OVERRIDE_UNMATCHED)


class Summary(Struct, frozen=True):
    """What the other releases need to know of a fitted one."""

    findings: list[Finding]
    objects: list[ObjectRef]
    # The name that each image had, by the name that it was given.
    images: dict[str, str]


def summary_of(fitted: Fitted, findings: list[Finding] | None = None) -> Summary:
    """The summary of a fitted release. `findings` take the place of the fit's own."""
    in_namespace = set(namespaced(fitted.resources))
    objects = [
        ObjectRef(each.group, each.kind, each.namespace if each in in_namespace else "", each.name)
        for each in fitted.resources
    ]
    moved = (pull.mapped for pull in fitted.images.pulls if pull.mapped.route in (Route.MIRROR, Route.OVERRIDE))
    images = {mapped.target.name: mapped.source.name for mapped in moved}
    return Summary(fitted.findings if findings is None else findings, objects, images)


def fleet_findings(fleet: Fleet, summaries: Mapping[Member, Summary]) -> list[FleetFinding]:
    """Each release's own findings, and the shared ones. `summaries` may cover only a part of the fleet."""
    found = [
        FleetFinding(member.cluster, member.name, finding)
        for member, summary in summaries.items()
        for finding in summary.findings
        if finding.code not in _UNMATCHED
    ]
    for member, finding in (*_claimed_twice(summaries), *_image_collisions(summaries)):
        found += [
            FleetFinding(member.cluster, member.name, each)
            for each in member.release.profile.without_accepted([finding])
        ]
    return found + list(_unmatched_everywhere(fleet, summaries))


def _claimed_twice(summaries: Mapping[Member, Summary]) -> Iterator[tuple[Member, Finding]]:
    owners: dict[tuple[str, ObjectRef], Member] = {}
    for member, summary in summaries.items():
        for ref in summary.objects:
            if (owner := owners.setdefault((member.cluster, ref), member)) is not member:
                message = f"the releases {owner.name} and {member.name} both have {ref}"
                fix = "leave it out of one, with the chart's values or a patch that says `$patch: delete`"
                # An install shares a namespace, but Flux and Argo CD would take turns at its labels.
                severity: Severity = "warning" if (ref.group, ref.kind) == ("", "Namespace") else "error"
                yield member, member.place.finding(severity, Code.RELEASE_CONFLICT, message, fix)


def _image_collisions(summaries: Mapping[Member, Summary]) -> Iterator[tuple[Member, Finding]]:
    """An error for two images that get one name. Clusters may share a registry, so this looks across them."""
    first: dict[str, tuple[str, Member]] = {}
    for member, summary in summaries.items():
        for target, source in summary.images.items():
            other, owner = first.setdefault(target, (source, member))
            if other != source:
                message = f"{other} of {owner.key} and {source} of {member.key} would both become {target}"
                yield member, member.place.finding("error", Code.IMAGE_COLLISION, message, "give one its own target")


def _unmatched_everywhere(fleet: Fleet, summaries: Mapping[Member, Summary]) -> Iterator[FleetFinding]:
    """The findings on the lines of profiles that are unmatched in every release that has them."""
    missed: dict[tuple[str | None, int | None, str], dict[str, FleetFinding]] = {}
    for member, summary in summaries.items():
        for finding in summary.findings:
            if finding.code in _UNMATCHED:
                own = FleetFinding(member.cluster, member.name, finding)
                missed.setdefault((finding.file, finding.line, finding.path), {})[member.key] = own
    holders: dict[tuple[str | None, int | None, str], set[str]] = {}
    for member in fleet.members if missed else ():
        for place in member.release.profile.places:
            holders.setdefault((place.file, place.line, place.path), set()).add(member.key)
    for line, by_member in missed.items():
        if holders.get(line, set()) <= by_member.keys():
            yield next(iter(by_member.values()))
