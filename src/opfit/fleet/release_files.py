"""One release as the files of a Kustomize directory, from the cache where that has them."""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from opfit.actions.loading import Destination, Loaded, load_release
from opfit.actions.release import Release
from opfit.actions.secrets import SecretObjects, by_file, secret_objects
from opfit.cache.charts import (
    CachingRenderer,
    EarlierRenderings,
    for_today,
    has_secret_values,
    render_defaults,
    traits_of,
)
from opfit.cache.entries import CacheEntry
from opfit.cache.store import digest_of
from opfit.data.paths import assign, lookup
from opfit.export.kustomize import directory_files
from opfit.fitting import Context, Fitted
from opfit.fleet.fleet import Member, errors_about
from opfit.fleet.generated import with_earlier_values
from opfit.fleet.given import GIVEN_FILE, given_record
from opfit.fleet.imageless import ImagelessCache
from opfit.fleet.prepare import release_entry
from opfit.fleet.syncing import guarded, hook_findings
from opfit.fleet.together import Summary, summary_of
from opfit.generated.detection import generated_paths
from opfit.objects.resource import Body, Resource
from opfit.objects.secrets import is_secret
from opfit.output.record import record_of
from opfit.output.secrets import SecretOrigin, secrets_in
from opfit.profile.profile import Profile

# The cached record of a release with generated values, which each directory has its own of.
_VARYING = b"varying"


class RenderedRelease(Struct, frozen=True):
    """One release on one cluster, as its directory in the tree is to be."""

    summary: Summary
    # The name and digest of each file.
    record: bytes
    # The files that hold a secret.
    secrets: dict[str, SecretOrigin]
    # These may be left out where the release's directory holds them already, or where it is not written.
    files: dict[str, str] = {}


class RenderJob(Struct, frozen=True):
    member: Member
    entry: CacheEntry
    # Where the tree has the release, with its earlier generated values.
    directory: Path | None


def entry_of(member: Member) -> CacheEntry:
    """The cache entry for the member's files."""
    release = member.release
    recipes = [(file.document.file, file.document.text) for file in release.recipes.own]
    entry = release_entry(release).part("tree", dict(release.profile.spec), recipes)
    return for_today(entry) if any(traits_of(chart).reads_clock for chart in member.charts) else entry


def recalled(entry: CacheEntry, present: bytes | None) -> RenderedRelease | None:
    """The cached result for a directory that has the record `present`, which is None for an unselected release."""
    known = entry.read(RenderedRelease)
    if known is None or present in (None, known.record):
        return known
    if known.record == _VARYING:
        return for_today(entry).part(present).read(RenderedRelease)
    files = entry.part("files").read(dict[str, str])
    return replace(known, files=files) if files else None


def render_variants(jobs: list[RenderJob]) -> list[RenderedRelease]:
    """Renders one release for several clusters, which share its loading unless it has generated values."""
    variants = _Variants()
    results = []
    for job in jobs:
        with errors_about(job.member.key):
            results.append(variants.render(job))
    return results


class _Variants:
    """Renders one release for cluster after cluster, and keeps what they can share."""

    def __init__(self) -> None:
        self._loaded: dict[str, tuple[Loaded, SecretObjects]] = {}
        self._renderings = EarlierRenderings()
        self._imageless = ImagelessCache()
        # Most files are the same on every cluster, and are then held and sent once.
        self._texts: dict[str, str] = {}

    def render(self, job: RenderJob) -> RenderedRelease:
        release = job.member.release
        loaded, secrets = self._load(release)
        fitted = self._fit(release, loaded.resources)
        seconds = self._in_second_render(release, loaded, fitted)
        resources, of_values = fitted.resources, []
        is_repeatable = not any(map(loaded.generated.names, loaded.resources))
        if seconds:
            given = [layer for each in loaded.renderings for layer in each.given]
            resources, preserved = with_earlier_values(resources, seconds, job.directory, given)
            of_values = [*preserved.findings, *preserved.doubts]
            is_repeatable = is_repeatable and not (of_values or preserved.has_unknown_hashes)
        resources = [
            guarded(new, is_generated=old in seconds) for old, new in zip(fitted.resources, resources, strict=True)
        ]
        files, names = directory_files(resources)
        # An install replaces a hook anyway, but in a tree a new name is a change.
        renamed = loaded.generated.findings(filter(loaded.generated.names, loaded.resources), keeps_values=False)
        own = [*loaded.findings, *renamed, *of_values, *hook_findings(fitted.resources)]
        own = release.profile.without_accepted(dict.fromkeys(own))
        known = by_file(secrets, zip(fitted.originals, map(names.__getitem__, resources), strict=True))
        if job.member.charts and any(map(is_secret, resources)):
            holders = [each for each, name in names.items() if name in known and is_secret(each)]
            files[GIVEN_FILE] = given_record(holders, job.member.charts)
        result = RenderedRelease(
            summary_of(fitted, [*own, *fitted.findings]), record_of(files), secrets_in(files, known)
        )
        if is_repeatable:
            _remember(job, result, files, is_varying=bool(seconds))
        return replace(result, files={name: self._texts.setdefault(text, text) for name, text in files.items()})

    def _load(self, release: Release) -> tuple[Loaded, SecretObjects]:
        """The release's objects, and which hold secrets. No profile has a part in this, so clusters share it."""
        inputs = digest_of(release.sources, release.patches)
        loaded, secrets = self._loaded.get(inputs, (None, None))
        if loaded is None or _has_generated(loaded):
            renderer = CachingRenderer(self._renderings)
            loaded = load_release(replace(release, profile=Profile()), destination=Destination.TREE, renderer=renderer)
        if secrets is None or any(map(loaded.generated.names, loaded.resources)):
            secrets = secret_objects(release, loaded, render_defaults)
        self._loaded[inputs] = loaded, secrets
        return loaded, secrets

    def _fit(self, release: Release, resources: list[Resource]) -> Fitted:
        return release.fit_in(Context(recipes=release.recipes, search_images=self._imageless.search), resources)

    def _in_second_render(self, release: Release, loaded: Loaded, fitted: Fitted) -> dict[Resource, Body]:
        """The fitted body that the second render gives, for each fitted object that holds a generated value."""
        again = list(map(loaded.generated.in_second, loaded.resources))
        differing = [at for at, each in enumerate(loaded.resources) if again[at] is not each]
        seconds = {}
        for at in differing:
            first, second, body = loaded.resources[at].body, again[at].body, fitted.resources[at].body
            for path in generated_paths(first, second):
                if lookup(body, *path) != lookup(first, *path):
                    # Fitting has edited or moved a generated field, so only fitting the second render shows it.
                    refitted = self._fit(release, again).resources
                    return {fitted.resources[each]: refitted[each].body for each in differing}
                body = assign(body, path, lookup(second, *path))
            seconds[fitted.resources[at]] = body
        return seconds


def _remember(job: RenderJob, result: RenderedRelease, files: dict[str, str], *, is_varying: bool) -> None:
    """Stores what `recalled` reads. Files with a generated or a decrypted value are not stored."""
    if is_varying:
        job.entry.write(replace(result, record=_VARYING))
        # A directory with this record is up to date, until a certificate in it comes near its end.
        for_today(job.entry).part(result.record).write(result)
        return
    job.entry.write(result)
    if not any(map(has_secret_values, job.member.charts)):
        job.entry.part("files").write(files)


def _has_generated(loaded: Loaded) -> bool:
    return any(loaded.generated.names(each) or loaded.generated.has_value_in(each) for each in loaded.resources)
