"""`trial`: run a fitted operator for real, judge the pods that it makes, and on request learn its recipe."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from opfit.actions.loading import Destination, load_release
from opfit.actions.release import Release
from opfit.cluster.client import Client
from opfit.codec.emitter import dump
from opfit.fitting import Fitted
from opfit.objects.crds import defined_kind, is_crd
from opfit.objects.olm import CSV_KIND, OLM_GROUP, is_subscription
from opfit.objects.resource import Body, Resource
from opfit.objects.scopes import namespaced, write_namespace
from opfit.profile.profile import Profile
from opfit.results.codes import Code
from opfit.results.findings import Finding, has_errors
from opfit.sources.unbundle import unbundled
from opfit.system.errors import InputError
from opfit.trial.clock import Clock
from opfit.trial.judging import PodVerdict, ignored_ports, judge_pod, lost_pods, pod_findings, run_findings
from opfit.trial.learning.confirming import with_recipe
from opfit.trial.learning.learner import Learner
from opfit.trial.nodes import required_labels
from opfit.trial.observation import Observation, PodKey
from opfit.trial.running import Runner, open_runner
from opfit.trial.staging import runs_for_real
from opfit.trial.venue import open_venue

_HEADER = (
    "# Learned by `opfit trial`. The `observed` fields say what it saw, and so what this covers: do not edit them.\n"
    "# `opfit schema recipe` describes every field.\n"
)
_DRAFT_NOTE = "# The trial did not see or reach every pod. Remove `draft` once you have checked them.\n"


@dataclass(frozen=True, kw_only=True)
class TrialOptions:
    learns: bool = False
    # The nodes to simulate. Without any, they are shaped to the profile.
    nodes: Sequence[Body] = ()
    from_dir: str | None = None
    # A throwaway cluster to use in place of the sandbox.
    scratch: Client | None = None
    timeout: float = 900


@dataclass(frozen=True)
class TrialReport:
    """What a trial found. `recipe` is the learned recipe's YAML, and `runs` how often the operator was started."""

    findings: list[Finding]
    pods: list[PodVerdict] = field(default_factory=list)
    recipe: str = ""
    runs: int = 0

    @property
    def ok(self) -> bool:
        """Whether it passed. An incomplete trial has not, unless the profile accepts that."""
        return not has_errors(self.findings) and not _is_incomplete(self.findings)


def trial(release: Release, options: TrialOptions) -> TrialReport:
    clock = Clock(options.timeout)
    with clock.enforced():
        resources = trial_sources(release)
        fitted = release.fit(resources, complete=True)
        if not any(map(runs_for_real, fitted.sites.workloads)) and not fitted.former_ports:
            raise InputError("the sources hold no workload to run: give the operator together with its resources")
        if has_errors(fitted.findings) and not options.learns:
            return TrialReport(_errors(fitted))
        settings = ({name: value} for name in ("nodeSelector", "affinity") for value in release.profile.values_of(name))
        labels = {key: value for each in settings for key, value in required_labels(each).items()}
        with (
            open_venue(options.scratch, options.from_dir) as venue,
            open_runner(venue, clock, options.nodes, labels) as runner,
        ):
            return _learn(runner, release, resources) if options.learns else _watch(runner, release, resources, fitted)


def trial_sources(release: Release) -> list[Resource]:
    """The objects to run, each with the namespace that the cluster will give it."""
    if release.is_repository:
        raise InputError("a trial takes one operator, not a repository: give its chart or its manifests")
    namespace = release.namespace or "default"
    resources = load_release(
        replace(release, without_olm=False, namespace=namespace), destination=Destination.CLUSTER
    ).resources
    # Where OLM itself is on trial, its kinds are custom resources like any other.
    if not any(is_crd(each) and defined_kind(each) == (OLM_GROUP, CSV_KIND) for each in resources):
        if any(map(is_subscription, resources)):
            raise InputError("a trial has no OLM to act on a Subscription: give the operator's bundle in its place")
        resources = unbundled(resources, namespace)
    write_namespace(resources, namespace)
    in_namespaces = set(namespaced(resources))
    for each in resources:
        if each not in in_namespaces:
            each.namespace = each.default_namespace = ""
    return resources


def _watch(runner: Runner, release: Release, resources: list[Resource], fitted: Fitted) -> TrialReport:
    observed = runner.run(fitted, "watching")
    findings = list(ignored_ports(runner.client, observed, fitted))
    unfitted = None
    if not observed.has_run and fitted.changes:
        unfitted = runner.run(_unfitted(release, resources), "watching it unfitted")
    findings += run_findings(observed, fitted, unfitted)
    return _report(runner, fitted, observed, findings)


def _learn(runner: Runner, release: Release, resources: list[Resource]) -> TrialReport:
    unfitted = _unfitted(release, resources)
    unmarked = runner.run(unfitted, "watching it unfitted")
    findings = release.profile.without_accepted(run_findings(unmarked, unfitted, None))
    if not unmarked.has_run:
        return TrialReport(findings, runs=runner.runs)
    learner = Learner(runner, unfitted, unmarked, release.recipes, release.name)
    learned = learner.learn()
    is_draft = _is_incomplete(findings) or not learned.is_whole
    recipe = learned.recipe(is_draft=is_draft)
    text = _HEADER + (_DRAFT_NOTE if is_draft else "") + dump(recipe)
    fitted = replace(release, recipes=with_recipe(release.recipes, recipe)).fit(resources, complete=True)
    if has_errors(fitted.findings):
        return TrialReport([*_errors(fitted), *findings], recipe=text, runs=runner.runs)
    observed = unmarked
    if fitted.changes:
        observed = runner.run(fitted, "watching it fitted", learner.patience)
        findings += ignored_ports(runner.client, observed, fitted)
        if not observed.has_run or observed.is_cut_short:
            findings += run_findings(observed, fitted, unmarked)
        findings += lost_pods(unmarked, observed)
    return _report(runner, fitted, observed, findings, text, learned.hints)


def _report(
    runner: Runner,
    fitted: Fitted,
    observed: Observation,
    findings: list[Finding],
    recipe: str = "",
    hints: dict[PodKey, str] | None = None,
) -> TrialReport:
    pods = [judge_pod(pod, fitted, fitted.sites.context.recipes) for pod in observed.pods.values()]
    findings = fitted.profile.without_accepted(dict.fromkeys([*findings, *pod_findings(pods, hints)]))
    return TrialReport(findings, pods, recipe, runner.runs)


def _unfitted(release: Release, resources: list[Resource]) -> Fitted:
    """The sources as they are."""
    return replace(release, profile=Profile()).fit(resources)


def _errors(fitted: Fitted) -> list[Finding]:
    return [each for each in fitted.findings if each.severity == "error"]


def _is_incomplete(findings: list[Finding]) -> bool:
    return any(each.code is Code.TRIAL_INCOMPLETE for each in findings)
