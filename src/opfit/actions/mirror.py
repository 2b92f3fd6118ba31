"""`mirror`: copy the images and charts of fitted releases to where their profiles point."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from opfit.actions.loading import Destination, Hooks
from opfit.actions.mirror_charts import fetched_charts
from opfit.actions.release import Release
from opfit.actions.render import render
from opfit.fitting import Fitted
from opfit.registry.charts import ChartCopy
from opfit.registry.crane import Crane
from opfit.registry.download import downloading
from opfit.registry.findings import outcome_findings
from opfit.registry.lock import read_lock, update_lock
from opfit.registry.oci import Platform
from opfit.registry.plan import MirrorPlan, plan_transfers
from opfit.registry.platforms import parse_platform
from opfit.registry.runs import MirrorRun
from opfit.registry.transfers import ImageOutcome
from opfit.results.codes import Code
from opfit.results.findings import Finding, as_errors, has_errors, warning
from opfit.system.errors import InputError

if TYPE_CHECKING:
    from opfit.cluster.client import Client

Progress = Callable[[ImageOutcome], None]


@dataclass(frozen=True, kw_only=True)
class MirrorOptions:
    """The flags of `opfit mirror`."""

    dry_run: bool = False
    verify: bool = False
    to_dir: str | None = None
    from_dir: str | None = None
    lock: str | None = None
    signatures: bool = False
    # Each is OS/ARCH[/VARIANT], or several of those with commas between.
    platforms: Sequence[str] = ()
    insecure: bool = False
    jobs: int = 8
    # In seconds.
    idle_timeout: float = 60
    strict: bool = False

    def __post_init__(self) -> None:
        if self.to_dir and (self.from_dir or self.verify):
            raise InputError("--to-dir cannot be used with --from-dir or --verify")
        if sum(map(bool, (self.dry_run, self.verify, self.lock))) > 1:
            raise InputError("only one of --dry-run, --verify and --lock can be used at a time")
        if self.idle_timeout <= 0:
            raise InputError("--idle-timeout must be at least 1s")
        self.parse_platforms()

    def parse_platforms(self) -> list[Platform]:
        return [parse_platform(text) for texts in self.platforms for text in texts.split(",")]

    @property
    def needs_target(self) -> bool:
        return not (self.to_dir or self.dry_run or (self.lock and not self.from_dir))


@dataclass(frozen=True)
class MirrorResult:
    plan: MirrorPlan
    # One for each of the plan's transfers. There are none after a dry run, or if the plan has an error.
    outcomes: list[ImageOutcome] = field(default_factory=list)
    # What the registries showed. The findings that need no registry are the plan's.
    findings: list[Finding] = field(default_factory=list)
    # The digests that the lock file held before this run, by image.
    former_pins: Mapping[str, str] = field(default_factory=dict)
    succeeded: bool = True


_DEFAULTS = MirrorOptions()


def mirror(
    release: Release,
    options: MirrorOptions = _DEFAULTS,
    progress: Progress | None = None,
    *,
    client: "Client | None" = None,
) -> MirrorResult:
    """Copies the release's images, and with `charts.mirror` its remote charts."""
    with to_mirror(release, options, client) as (fits, charts):
        return run_mirror(plan_mirror(fits, options, charts), options, progress)


@contextmanager
def to_mirror(
    release: Release, options: MirrorOptions, client: "Client | None" = None
) -> Iterator[tuple[Sequence[Fitted], Sequence[ChartCopy]]]:
    """The fitted releases of the sources, and the charts to copy, whose archives last until the block ends."""
    if not release.is_repository:
        with fetched_charts(release, options.from_dir) as (local, charts):
            yield [_fit_for_mirror(local, client)], charts
    elif client:
        raise InputError("--cluster is for one release: for a repository, give --kube-version and --api-versions")
    else:
        from opfit.actions.repository.verbs import repository_to_mirror

        yield repository_to_mirror(release, options)


def _fit_for_mirror(release: Release, client: "Client | None" = None) -> Fitted:
    """The release with all its images found. With a client, a chart sees that cluster's version and APIs."""
    if not (release.sources or release.profile.images.extra):
        raise InputError("there is nothing to copy: give a SOURCE, or a profile that has images.extra")
    if client is None:
        return render(release, complete=True)
    from opfit.actions.in_cluster import loaded_for_cluster

    # Nothing goes to the cluster, so what SOPS has encrypted can stay that way.
    loaded = loaded_for_cluster(client, release, Hooks.ALL, destination=Destination.TREE)
    return release.fit(loaded.resources, complete=True)


def plan_mirror(
    fits: Sequence[Fitted], options: MirrorOptions = _DEFAULTS, charts: Sequence[ChartCopy] = ()
) -> MirrorPlan:
    """Lists each image and chart once, and contacts no registry. Fit the releases with `complete=True`."""
    has_target = any(fitted.profile.images.mirrors or fitted.profile.images.overrides for fitted in fits)
    if options.needs_target and not (has_target or charts):
        raise InputError("there is nowhere to copy to: give --mirror, --image or a profile that has them")
    plan = plan_transfers(fits, charts)
    # The lock that is being written will pin these images.
    findings = [each for each in plan.findings if not (options.lock and each.code is Code.IMAGE_UNPINNED)]
    return replace(plan, findings=as_errors(findings) if options.strict else findings)


def run_mirror(plan: MirrorPlan, options: MirrorOptions = _DEFAULTS, progress: Progress | None = None) -> MirrorResult:
    """Carries out a plan. `progress` is called from any thread as each transfer ends."""
    if has_errors(plan.findings) or options.dry_run:
        return MirrorResult(plan, succeeded=not has_errors(plan.findings))
    former_pins = read_lock(options.lock).digests if options.lock else {}
    platforms, index_mended = options.parse_platforms(), False
    with Crane(options.jobs, options.insecure, options.idle_timeout) as crane:
        run = MirrorRun(
            plan.transfers,
            crane,
            progress or (lambda _: None),
            locking=bool(options.lock),
            signatures=options.signatures,
            platforms=platforms,
            lists_platforms={transfer for transfer, uses in plan.uses.items() if any(u.architectures for u in uses)},
        )
        if options.verify:
            outcomes = run.verify(options.from_dir)
        elif options.to_dir:
            with downloading(options.to_dir, crane) as downloads:
                outcomes, index_mended = run.save(downloads), downloads.was_mended
        elif options.from_dir:
            outcomes = run.push(options.from_dir)
        else:
            outcomes = run.copy()
    has_failed = any(outcome.failure for outcome in outcomes)
    if options.lock and not has_failed:
        update_lock(options.lock, outcomes)
    findings = outcome_findings(plan, outcomes, platforms, from_directory=bool(options.from_dir))
    if index_mended:
        message = f"the index of {options.to_dir} was damaged, and has been written again from what could be read"
        fix = "repeat every other --to-dir run that saved images there; no layer is downloaded twice"
        findings.append(warning(Code.LAYOUT_MENDED, None, message, fix))
    if options.strict:
        has_failed = has_failed or bool(findings)
        findings = as_errors(findings)
    return MirrorResult(plan, outcomes, findings, former_pins, succeeded=not has_failed)
