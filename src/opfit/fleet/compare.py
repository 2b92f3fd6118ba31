"""`fleet compare`: each release as it is now, against another checkout of the fleet or an earlier tree."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from opfit.actions.compare import compare_releases
from opfit.actions.release import Release
from opfit.cache.charts import CachingRenderer
from opfit.compare.comparison import Comparison, compare_fits
from opfit.compare.settings import fitting_changes
from opfit.fitting import Context, fit
from opfit.fleet.earlier import holds_object, objects_in, written_releases
from opfit.fleet.fleet import EVERYTHING, Fleet, FleetFinding, Selection, errors_about
from opfit.fleet.load import load_fleet
from opfit.fleet.release_files import RenderedRelease
from opfit.fleet.render import RenderedFleet, render_fleet
from opfit.objects.reader import read_resources
from opfit.output.record import RECORD
from opfit.profile.profile import Profile
from opfit.results.codes import Code
from opfit.system.errors import InputError
from opfit.system.workers import run_all

_ABSENT = Release(sources=[])
# These do not stop a comparison, since it is there to show what leaves or changes.
_LOSSES = (Code.DATA_LEAVES_TREE, Code.VALUE_UNRECOVERABLE)


@dataclass(frozen=True)
class FleetComparison:
    # By CLUSTER/RELEASE, for the releases that differ.
    releases: dict[str, Comparison]
    # The errors that keep the fleet from being rendered, and so from being compared.
    errors: list[FleetFinding]


def compare_fleet(
    fleet: Fleet, against: str, selection: Selection = EVERYTHING, *, from_dir: str | None = None
) -> FleetComparison:
    """Compares the fleet with `against`: a Fleet file, a directory with a file of the same name, or a tree."""
    earlier = _other_checkout(fleet, against)
    rendered = render_fleet(
        fleet, selection, directory="" if earlier else against, from_dir=from_dir, write_secrets=True
    )
    errors = [e for e in rendered.findings if e.finding.severity == "error" and e.finding.code not in _LOSSES]
    if errors:
        return FleetComparison({}, errors)
    if earlier:
        clusters = [each for each in earlier.clusters if each.name in (selection.clusters or [each.name])]
        before = render_fleet(replace(earlier, clusters=clusters), from_dir=from_dir, write_secrets=True)
        return FleetComparison(_against_checkout(before, rendered, selection), [])
    now = {member.key: (member.release, files) for member, files in rendered.releases.items()}
    jobs = [(Path(against, key), *now.get(key, (_ABSENT, None))) for key in rendered.changes]
    return FleetComparison(dict(zip(rendered.changes, run_all(_against_tree, jobs), strict=True)), [])


def _other_checkout(fleet: Fleet, against: str) -> Fleet | None:
    """The fleet that `against` names, or None if it is this fleet's tree."""
    if written_releases(against, fleet.name):
        return None
    for file in (Path(against), Path(against, Path(fleet.file).name)):
        if file.is_file():
            return load_fleet(str(file))
    if any(Path(against).glob(f"*/*/{RECORD}")):
        raise InputError(
            f"{against} has no list of the releases of the fleet {fleet.name}, so those that go would be missed\n"
            f"fix: give this fleet's whole tree, with its .opfit-fleet-{fleet.name}"
        )
    raise InputError(f"{against} holds no tree and no fleet: give another checkout, or what `fleet render --out` wrote")


def _against_checkout(old: RenderedFleet, new: RenderedFleet, selection: Selection) -> dict[str, Comparison]:
    """Compares the releases whose files would differ."""
    before, after = (
        {
            key.key: (key.release, each.record)
            for key, each in side.releases.items()
            if selection.covers(key.cluster, key.name)
        }
        for side in (old, new)
    )
    pairs = {key: (before.get(key, (_ABSENT, b"")), after.get(key, (_ABSENT, b""))) for key in after | before}
    jobs = [(key, was[0], now[0]) for key, (was, now) in pairs.items() if was[1] != now[1]]
    return dict(zip((job[0] for job in jobs), run_all(_compare_releases, jobs), strict=True))


def _compare_releases(key: str, old: Release, new: Release) -> Comparison:
    with errors_about(key):
        return compare_releases(old, new, CachingRenderer)


def _against_tree(directory: Path, release: Release, rendered: RenderedRelease | None) -> Comparison:
    """Compares the files as they are, since both sides are fitted. The profile only shows what it no longer reaches."""
    files, secrets = (rendered.files, rendered.secrets) if rendered else ({}, {})
    by_file = {name: read_resources(files[name], str(directory / name)) for name in sorted(filter(holds_object, files))}
    old, new = list(objects_in(directory)), [each for own in by_file.values() for each in own]
    plain, context = Profile(), Context(recipes=release.recipes)
    as_written = [fit(resources, plain, context, complete=True) for resources in (old, new)]
    of_fitting = fitting_changes(*(release.fit(resources, complete=True) for resources in (old, new)))
    hidden = {each.ref for name, own in by_file.items() if name in secrets for each in own}
    return compare_fits(as_written[0], as_written[1], of_fitting, release.profile, hidden=hidden)
