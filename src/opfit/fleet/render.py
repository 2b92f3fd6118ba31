"""`fleet render`: what each release's directory in a tree is to hold, and what that changes. Nothing is written."""

from collections.abc import Iterator, Sequence, Set
from pathlib import Path

from msgspec import Struct

from opfit.cache.store import forget_unused
from opfit.fleet.earlier import holds_object, objects_in, written_releases
from opfit.fleet.fleet import EVERYTHING, Fleet, FleetFinding, Member, Selection
from opfit.fleet.given import lost_value_findings
from opfit.fleet.prepare import prepared, size_of
from opfit.fleet.release_files import RenderedRelease, RenderJob, entry_of, recalled, render_variants
from opfit.fleet.syncing import is_among, leaving_findings
from opfit.fleet.together import fleet_findings
from opfit.objects.identity import ObjectRef
from opfit.objects.reader import read_resources
from opfit.objects.secrets import is_secret
from opfit.output.record import RECORD, actual_record
from opfit.output.secrets import refusals
from opfit.results.findings import has_errors, listing
from opfit.system.activity import activity
from opfit.system.workers import run_all


class RenderedFleet(Struct, frozen=True):
    fleet: Fleet
    directory: str
    releases: dict[Member, RenderedRelease]
    # What a write does to each CLUSTER/RELEASE: created, updated or removed.
    changes: dict[str, str]
    findings: list[FleetFinding]

    @property
    def ok(self) -> bool:
        return not has_errors(each.finding for each in self.findings)


def render_fleet(
    fleet: Fleet,
    selection: Selection = EVERYTHING,
    *,
    directory: str = "",
    from_dir: str | None = None,
    write_secrets: bool = False,
    recreate: Sequence[str] = (),
) -> RenderedFleet:
    """Renders the selected releases for the tree in `directory`, whose generated values they keep.

    `recreate` names the Secrets that may lose a value, as `Secret/NAME`.
    """
    members = prepared(fleet, selection, from_dir).members
    present = {each: _record(directory, each) for each in members if selection.covers(each.cluster, each.name)}
    rendered = _render_all(members, directory, present)
    forget_unused()
    selected = {member: rendered[member] for member in present}
    changes = {
        member.key: "updated" if directory and Path(directory, member.key).exists() else "created"
        for member, each in selected.items()
        if present[member] != each.record
    }
    wanted = {member.key for member in members}
    for key in written_releases(directory, fleet.name) if directory else ():
        if key not in wanted and selection.covers(*key.split("/")) and Path(directory, key).exists():
            changes[key] = "removed"
    findings = selection.findings(fleet_findings(fleet, {member: each.summary for member, each in rendered.items()}))
    findings += _losses(rendered, directory, changes, set(map(str.lower, recreate)))
    if not write_secrets:
        findings += (each for member, release in selected.items() for each in _refused_secrets(member, release))
    return RenderedFleet(fleet, directory, selected, changes, findings)


def _record(directory: str, member: Member) -> bytes:
    """The record of what the release's directory holds. It is empty if opfit has not written there."""
    target = Path(directory, member.key)
    return actual_record(target) if directory and (target / RECORD).is_file() else b""


def _render_all(members: list[Member], directory: str, present: dict[Member, bytes]) -> dict[Member, RenderedRelease]:
    results: dict[Member, RenderedRelease] = {}
    # A release's clusters are one job, so that they share the parsing of its objects.
    missing: dict[str, list[RenderJob]] = {}
    for member in members:
        entry = entry_of(member)
        if known := recalled(entry, present.get(member)):
            results[member] = known
        else:
            job = RenderJob(member, entry, Path(directory, member.key) if directory else None)
            missing.setdefault(member.name, []).append(job)
    groups = list(missing.values())
    sizes = [size_of(group[0].member) for group in groups]
    with activity("rendering the releases") as update:
        waiting = set(missing)

        def on_done(at: int) -> None:
            waiting.remove(groups[at][0].member.name)
            update(
                f"rendered {len(groups) - len(waiting)} of {len(groups)} releases; {listing(sorted(waiting), 3)} to go"
            )

        rendered = run_all(render_variants, [(each,) for each in groups], sizes, on_done)
    for group, own in zip(groups, rendered, strict=True):
        results.update(zip((job.member for job in group), own, strict=True))
    return {member: results[member] for member in members}


def _refused_secrets(member: Member, rendered: RenderedRelease) -> Iterator[FleetFinding]:
    for each in refusals(rendered.secrets):
        yield FleetFinding(
            member.cluster, member.name, member.place.finding("error", each.code, each.message, each.fix)
        )


def _losses(
    rendered: dict[Member, RenderedRelease], directory: str, changes: dict[str, str], accepted: Set[str]
) -> Iterator[FleetFinding]:
    """The findings on the objects that leave a cluster's part of the tree, and on the values that its Secrets lose."""
    members = {member.key: member for member in rendered}
    staying: dict[str, set[ObjectRef]] = {}
    for member, each in rendered.items():
        staying.setdefault(member.cluster, set()).update(each.summary.objects)
    for key in (key for key, change in changes.items() if change != "created"):
        cluster, name = key.split("/")
        owner = members.get(key)
        files = rendered[owner].files if owner else {}
        earlier = list(objects_in(Path(directory, key), apart_from=files))
        leaving = [each for each in earlier if not is_among(each, staying.get(cluster, set()))]
        if not (leaving or any(map(is_secret, earlier))):
            continue
        remaining = [each for file in filter(holds_object, files) for each in read_resources(files[file])]
        findings = list(leaving_findings(leaving, remaining))
        if owner:
            # A Secret that leaves gets one finding, and none if another release takes it over.
            labels, unreported = {e.label for e in remaining}, {e.ref for e in leaving} - {e.ref for e in findings}
            earlier = [each for each in earlier if each.label in labels or each.ref in unreported]
            findings += lost_value_findings(owner, Path(directory, key), earlier, remaining, accepted)
            findings = owner.release.profile.without_accepted(findings)
        yield from (FleetFinding(cluster, name, each) for each in findings)
