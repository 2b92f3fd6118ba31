"""`mirror`: copy the images of fitted releases to where their profiles point."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from opfit.actions.release import Release
from opfit.actions.render import render
from opfit.fitting.engine import Fitted
from opfit.registry.crane import Crane
from opfit.registry.lock import pins_of, read_lock, write_lock
from opfit.registry.plan import MirrorPlan, plan_transfers
from opfit.registry.runs import Run
from opfit.registry.transfers import Outcome
from opfit.results.findings import Finding, as_errors, has_errors
from opfit.system.errors import InputError

Progress = Callable[[Outcome], None]


@dataclass(frozen=True, kw_only=True)
class MirrorOptions:
    """The flags of `opfit mirror`."""

    dry_run: bool = False
    verify: bool = False
    to_dir: str | None = None
    from_dir: str | None = None
    lock: str | None = None
    insecure: bool = False
    jobs: int = 8
    strict: bool = False

    def __post_init__(self) -> None:
        if self.to_dir and (self.from_dir or self.verify):
            raise InputError("--to-dir cannot be used with --from-dir or --verify")
        if sum(map(bool, (self.dry_run, self.verify, self.lock))) > 1:
            raise InputError("only one of --dry-run, --verify and --lock can be used at a time")

    @property
    def needs_target(self) -> bool:
        return not (self.to_dir or self.dry_run or (self.lock and not self.from_dir))


@dataclass(frozen=True)
class MirrorResult:
    plan: MirrorPlan
    # One for each of the plan's transfers. There are none after a dry run, or if the plan has an error.
    outcomes: list[Outcome] = field(default_factory=list)
    # What the registries showed. The findings that need no registry are the plan's.
    findings: list[Finding] = field(default_factory=list)
    # The digests that the lock file held before this run, by image.
    former_pins: Mapping[str, str] = field(default_factory=dict)
    succeeded: bool = True


_DEFAULTS = MirrorOptions()


def mirror(release: Release, options: MirrorOptions = _DEFAULTS, progress: Progress | None = None) -> MirrorResult:
    return run_mirror(plan_mirror([render(release, complete=True)], options), options, progress)


def plan_mirror(fits: Sequence[Fitted], options: MirrorOptions = _DEFAULTS) -> MirrorPlan:
    """Each image once, however many releases use it. Fit them with `complete=True`. No registry is contacted."""
    has_target = any(fitted.profile.images.mirrors or fitted.profile.images.overrides for fitted in fits)
    if options.needs_target and not has_target:
        raise InputError("there is nowhere to copy to: give --mirror, --image or a profile that has them")
    plan = plan_transfers(fits)
    return MirrorPlan(plan.transfers, as_errors(plan.findings)) if options.strict else plan


def run_mirror(plan: MirrorPlan, options: MirrorOptions = _DEFAULTS, progress: Progress | None = None) -> MirrorResult:
    """`progress` is called from any thread as each image ends. `registry.lock.pins_of` gives the outcomes' digests."""
    if has_errors(plan.findings) or options.dry_run:
        return MirrorResult(plan, succeeded=not has_errors(plan.findings))
    former_pins = read_lock(options.lock) if options.lock else {}
    with Crane(options.jobs, options.insecure) as crane:
        run = Run(plan.transfers, crane, progress or (lambda _: None), locking=bool(options.lock))
        if options.verify:
            outcomes = run.verify(options.from_dir)
        elif options.to_dir:
            outcomes = run.save(options.to_dir)
        elif options.from_dir:
            outcomes = run.push(options.from_dir)
        else:
            outcomes = run.copy()
    has_failed = any(outcome.failure for outcome in outcomes)
    if options.lock and not has_failed:
        write_lock(options.lock, former_pins | pins_of(outcomes))
    has_moved_tag = any(outcome.moved_to for outcome in outcomes)
    return MirrorResult(plan, outcomes, [], former_pins, not has_failed and not (options.strict and has_moved_tag))
