"""Work on each release of a repository: in worker processes, cached, and with no failure stopping the others."""

import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from opfit.actions.loading import Destination, Hooks, Loaded, load_release
from opfit.actions.release import Release
from opfit.cache.charts import CachingRenderer, for_today, generates, has_secret_values, traits_of
from opfit.cache.entries import CacheEntry, entry_for
from opfit.fitting import Context, Fitted
from opfit.objects.hooks import hook_events
from opfit.objects.reader import read_crds
from opfit.objects.resource import Resource
from opfit.objects.scopes import write_namespace
from opfit.objects.secrets import is_encrypted
from opfit.profile.profile import Profile
from opfit.recipes.library import Recipes
from opfit.repository.charts import FetchedChart
from opfit.repository.model import Declaration, DeployedRelease
from opfit.repository.post_render import post_rendered, with_common_metadata
from opfit.repository.unopened import declares_release
from opfit.results.codes import Code
from opfit.results.findings import Finding, listing
from opfit.sources.charts import is_test
from opfit.sources.mending import mend
from opfit.sources.options import Chart, Manifests
from opfit.sources.renderer import chart_texts, template_actions
from opfit.sources.values import without_secrets
from opfit.system.activity import activity
from opfit.system.errors import InputError
from opfit.system.workers import run_all

T = TypeVar("T")

UNMATCHED = (Code.COMPONENT_UNMATCHED, Code.PORT_UNMATCHED, Code.OVERRIDE_UNMATCHED)
_IDENTITY = ("apiVersion", "kind", "metadata")
_TEMPLATE = re.compile(r"^# Source: (.*)", re.MULTILINE)
_QUESTION = re.compile(rb'APIVersions\.Has\s+"([\w-]+\.[\w.-]+/[\w/]+)"')


class DeclaredRelease(Struct, frozen=True, eq=False):
    """A release of a repository whose chart is on this machine, with what it is fitted to."""

    deployed: DeployedRelease
    profile: Profile
    recipes: Recipes
    # The chart as the repository names it, and the copy of a remote one.
    declared_chart: Chart | None = None
    fetched: FetchedChart | None = None
    # The YAML of the CRDs that other releases bring for its custom resources.
    crds: Sequence[str] = ()

    @property
    def key(self) -> str:
        return self.deployed.key

    def is_followed(self, resource: Resource) -> bool:
        """Whether the reader has followed this object: it stands for releases, or is their source or their values."""
        is_flux = resource.group.endswith("fluxcd.io")
        is_declaration = resource.group in self.deployed.followed_groups and (is_flux or declares_release(resource))
        return is_declaration or resource.ref in self.deployed.inputs

    def fit(self, resources: list[Resource], *, complete: bool = False) -> Fitted:
        """Fits the release's objects. A followed one is fitted through its releases, and so only in its metadata."""
        bodies = {
            at: each.body for at, each in enumerate(resources) if self.is_followed(each) and not is_encrypted(each)
        }
        shown = [
            each.with_body({key: each.body.get(key) for key in _IDENTITY}) if at in bodies else each
            for at, each in enumerate(resources)
        ]
        related = [each for text in self.crds for each in read_crds(text, "a CRD of another release")]
        given = Release(sources=[], profile=self.profile, recipes=self.recipes)
        fitted = given.fit(shown, related, complete=complete)
        for at, body in bodies.items():
            fitted.resources[at].body = body | {"metadata": fitted.resources[at].body["metadata"]}
        # The repository shows the pods that these stand for.
        known = {(Code.RELEASE_UNOPENED, each.label) for each in resources if self.is_followed(each)}
        known |= {(Code.OPERANDS_UNKNOWN, label) for label in self.deployed.controllers}
        return replace(fitted, findings=[each for each in fitted.findings if (each.code, each.object) not in known])

    def with_changes(self, **fields: Any) -> "DeclaredRelease":
        """The release with other values in these fields of `deployed`."""
        return replace(self, deployed=replace(self.deployed, **fields))

    def without_secrets(self, findings: Iterable[Finding]) -> list[Finding]:
        values = self.deployed.chart.values if self.deployed.chart else self.deployed.variables
        return [dataclasses.replace(each, message=without_secrets(each.message, values)) for each in findings]

    def located(self, findings: Iterable[Finding]) -> list[Finding]:
        """The findings that the profile does not accept, at the release's declaration unless they are the profile's."""
        kept = self.without_secrets(self.profile.without_accepted(findings))
        return [each if each.code in UNMATCHED else self.deployed.locate(each) for each in kept]


class Results(Struct, Generic[T], frozen=True):
    """What a job gave."""

    # By release, for those that could be opened.
    values: dict[str, T]
    unopened: list[Finding]


# Gives its result, and whether that may be cached.
Job = Callable[[DeclaredRelease], tuple[T, bool]]


def results_of(
    job: Job[T], releases: list[DeclaredRelease], model: type[T], doing: str, *, raises: bool = False
) -> Results[T]:
    """Runs a job on each release that has no cached result. With `raises`, a release that fails stops them all.

    `job` has to be a module's own function, and `doing` names it for the user.
    """
    known = {each: _entry(job, each).read(model) for each in releases}
    missing = [each for each, result in known.items() if result is None]
    sizes = [traits_of(each.deployed.chart).size if each.deployed.chart else 0 for each in missing]
    done: list[int] = []
    with activity(doing) as update:

        def show(index: int) -> None:
            done.append(index)
            update(f"{doing}: {len(done)}/{len(missing)} {missing[index].key}")

        outcomes = run_all(_run, [(job, each, raises) for each in missing], sizes, show)
    computed = dict(zip(missing, outcomes, strict=True))
    results: Results[T] = Results({}, [])
    for release, cached in known.items():
        if isinstance(result := computed[release] if cached is None else cached, Finding):
            results.unopened.append(result)
        else:
            results.values[release.key] = result
    return results


def _run(job: Job[T], release: DeclaredRelease, raises: bool) -> T | Finding:
    entry = _entry(job, release)
    try:
        result, is_repeatable = job(release)
    except InputError as error:
        if raises:
            raise
        return unopened(release, error)
    if is_repeatable:
        entry.write(result)
    return result


def unopened(release: DeclaredRelease, error: InputError) -> Finding:
    return release.deployed.declaration.unopened(str(error), "mend that, or accept this code for the release")


def _entry(job: Job[T], release: DeclaredRelease) -> CacheEntry:
    deployed, chart = release.deployed, release.deployed.chart
    asked_for = release.declared_chart and replace(release.declared_chart, values=())
    entry = entry_for([chart] if chart else [], is_patched=bool(deployed.post_renderers)).part(
        f"{job.__module__}.{job.__name__}",
        deployed,
        asked_for,
        release.crds,
        dict(release.profile.spec),
        [file.document.text for file in release.recipes.own],
    )
    return for_today(entry) if chart and traits_of(chart).reads_clock else entry


def load_deployed(release: DeclaredRelease) -> Loaded:
    """The objects that the release's controller applies, with every hook that it runs."""
    deployed = release.deployed
    if not (deployed.chart or deployed.manifests):
        return Loaded([], [], [])
    source = deployed.chart or Manifests(deployed.key, text=deployed.manifests)
    plain = Release(sources=[source], name=deployed.name, namespace=deployed.namespace, profile=release.profile)
    loaded = load_release(plain, hooks=Hooks.ALL, destination=Destination.TREE, renderer=CachingRenderer())
    resources = _as_applied(deployed, loaded.resources) if deployed.chart else loaded.resources
    # What a chart generates is made in the cluster, and not from this rendering.
    findings = [each for each in loaded.findings if each.code != Code.CHART_UNSTABLE]
    resources = [with_common_metadata(each, deployed.common_metadata) for each in resources]
    return replace(loaded, resources=resources, findings=findings)


def is_repeatable(loaded: Loaded) -> bool:
    """Whether these objects hold no generated and no secret value."""
    return not any(generates(each) or has_secret_values(each.chart) for each in loaded.renderings)


def _as_applied(deployed: DeployedRelease, rendered: list[Resource]) -> list[Resource]:
    static, templated, template = [], [], "/templates/"
    for each in rendered:
        if each.origin and (source := _TEMPLATE.search(each.origin.document.before + each.origin.document.text[:512])):
            template = source[1]
        if "/templates/" not in template:
            static.append(each)
        elif deployed.runs_tests or not is_test(each):
            templated.append(each)
    if deployed.post_renderers:
        # A patch finds an object as the chart wrote it, which may be without a namespace.
        as_rendered = [each.with_body(each.origin.body) for each in templated if each.origin]
        templated = list(filter(None, post_rendered(deployed, as_rendered)))
        mend(templated)
        if deployed.namespace:
            write_namespace([*static, *templated], deployed.namespace)
    return templated if deployed.skips_crds else [*static, *templated]


def unknown_apis(release: DeclaredRelease, *, complete: bool = False) -> Iterator[Finding]:
    """A warning if the chart has other pods or images on a cluster with APIs that the repository does not bring."""
    deployed, chart = release.deployed, release.deployed.chart
    matters = complete or release.profile.sets_pods or release.profile.images.moves_images
    if not (matters and chart and traits_of(chart).reads_api_versions):
        return
    asked = {each.decode() for each in _QUESTION.findall(template_actions(chart_texts(chart.location, chart)))}
    # Kubernetes' own groups are offered already, and what is missing of them has been removed.
    others = sorted(each for each in asked - set(chart.api_versions) if not _is_built_in(each.partition("/")[0]))
    if not others:
        return
    try:
        without, with_all = (
            _pods_and_images(release, replace(chart, api_versions=(*chart.api_versions, *more)))
            for more in ((), others)
        )
    except InputError:
        return
    if gained := sorted(with_all - without):
        message = (
            f"the chart of {deployed.declaration.label} asks whether the cluster has {listing(others, 4)}, "
            f"and with them also has {listing(gained, 4)}"
        )
        fix = "give those that the cluster has with --api-versions; if it has none, accept this code"
        yield deployed.declaration.warning(Code.API_UNKNOWN, message, fix)


def _is_built_in(group: str) -> bool:
    from opfit.checks.builtin import builtin

    return any(each.startswith(f"{group}/") for each in builtin().kinds)


def _pods_and_images(release: DeclaredRelease, chart: Chart) -> set[str]:
    resources = load_deployed(release.with_changes(chart=chart, post_renderers=())).resources
    fitted = Release(sources=[]).fit_in(Context(recipes=release.recipes, is_whole=False), resources, complete=True)
    return {str(use.mapped.source) for use in fitted.images.uses} | {
        each.resource.label for each in fitted.components if not hook_events(each.resource)
    }


def merged_findings(by_release: Mapping[str, list[Finding]], *, is_whole: bool = True) -> list[Finding]:
    """All releases' findings. A line of the profile is unmatched only if it is so in each, and `is_whole` has all."""

    def line_of(finding: Finding) -> tuple[object, ...]:
        # A finding about a flag has no place, and starts with the flag.
        return finding.code, finding.file or finding.message.partition(": ")[0], finding.line, finding.path

    missed = [{line_of(each): each for each in own if each.code in UNMATCHED} for own in by_release.values()]
    everywhere = [each for line, each in missed[-1].items() if all(line in own for own in missed)] if missed else []
    others = [each for own in by_release.values() for each in own if each.code not in UNMATCHED]
    return list(dict.fromkeys([*others, *(everywhere if is_whole else [])]))


def selected(declarations: list[Declaration], only: Sequence[str]) -> set[Declaration]:
    """The releases that `--only` names, or all without it."""

    def names(each: Declaration) -> set[str]:
        return {each.name, f"{each.namespace}/{each.name}", each.label, each.key}

    if unknown := [name for name in only if not any(name in names(each) for each in declarations)]:
        raise InputError(
            f"--only {unknown[0]}: no release has that name; there are: {listing(each.name for each in declarations)}"
        )
    return {each for each in declarations if not only or not names(each).isdisjoint(only)}
