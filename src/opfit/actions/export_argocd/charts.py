"""The values for a source that is a chart, and for all the Applications that share one template."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from opfit.actions.repository.edits import chart_fit
from opfit.actions.repository.jobs import DeclaredRelease, load_deployed, results_of, unknown_apis
from opfit.cache.charts import has_secret_values
from opfit.data.paths import Path, assign, format_path, lookup
from opfit.export.gitops.argocd import SourceEdit
from opfit.export.gitops.helm_release import ANY_NAMESPACE, derive_for
from opfit.export.values.report import secret_origin, uncarried_findings
from opfit.generated.detection import without_generated
from opfit.objects.resource import Body
from opfit.output.secrets import SecretOrigin
from opfit.repository.argocd.model import AppSource, HelmSourceRelease
from opfit.results.findings import Finding, listing
from opfit.sources.values import leaves, plain_values
from opfit.system.errors import InputError

_FIX = "Argo CD runs no post-renderer: run `opfit controller`, or deploy the output of `opfit render`"


class ChartEdit(Struct, frozen=True):
    """The derived values of one source."""

    edit: SourceEdit
    # The keys that hold a tag of this version of the chart.
    with_tags: list[Path]
    secret: SecretOrigin | None
    findings: list[Finding]


def chart_edit(release: DeclaredRelease) -> tuple[ChartEdit, bool]:
    """The values for one release, and whether they may be cached."""
    deployed = release.deployed
    assert isinstance(deployed, HelmSourceRelease)
    assert deployed.chart
    fit, findings = chart_fit(release)
    derived = derive_for(deployed, fit, deployed.locked_keys)
    if ANY_NAMESPACE in str(derived.values):
        raise InputError("what fits its chart depends on the namespace, and it names none: give -n")
    fix = _FIX
    if deployed.locked_keys:
        keys = listing(map(format_path, deployed.locked_keys), 4)
        fix = f"parameters win over values: change {keys} in the Application or its .argocd-source file, or {fix}"
    findings += [*unknown_apis(release), *derived.findings, *uncarried_findings(derived, fix)]
    result = ChartEdit(
        SourceEdit(derived.values, derived.upstream), derived.with_tags, secret_origin(derived), findings
    )
    return result, not (result.secret or has_secret_values(deployed.chart))


def shared_values(
    releases: Mapping[AppSource, DeclaredRelease], edits: dict[AppSource, SourceEdit]
) -> tuple[SourceEdit, dict[AppSource, SourceEdit], list[Path]]:
    """One edit for the template of these sources, each one's own part of it, and the keys that they cannot share.

    A key is not shared if two need different values in it, or if it changes the objects of one that does not need it.
    The values are then derived again without it, so that no change is left half done.
    """
    unshared: list[Path] = []
    while True:
        templated = {source: edit.as_template(source) for source, edit in edits.items()}
        wanted = [(key, lookup(each.values, *key)) for each in templated.values() for key in leaves(each.values) if key]
        values = dict(wanted)
        failing = [key for key, value in wanted if values[key] != value or any(_holds(key, each) for each in values)]
        if not (failing := failing or list(_harmful_keys(releases, edits, values))):
            break
        unshared += dict.fromkeys(failing)
        again = {source: _with_locked(each, unshared) for source, each in releases.items()}
        results = results_of(chart_edit, list(again.values()), ChartEdit, "deriving shared values").values
        edits = {source: results[source.key].edit if source.key in results else SourceEdit() for source in edits}
    united: dict[str, Any] = {}
    for key, value in values.items():
        united = assign(united, key, value)
    return SourceEdit(united, next(iter(templated.values())).upstream), edits, unshared


def _holds(key: Path, other: Path) -> bool:
    return key != other and other[: len(key)] == key


def _harmful_keys(
    releases: Mapping[AppSource, DeclaredRelease], edits: Mapping[AppSource, SourceEdit], values: Mapping[Path, Any]
) -> Iterator[Path]:
    """The keys that some sources need, and that change the objects of another."""
    for source, edit in edits.items():
        others = [key for key in values if key not in leaves(edit.values)]

        def objects(keys: list[Path], release: DeclaredRelease = releases[source], own: Any = edit.values) -> Any:
            for key in keys:
                own = assign(own, key, values[key])
            return _objects(release, own)

        if others and objects(others) != (expected := objects([])):
            yield from [key for key in others if objects([key]) != expected] or others


def _objects(release: DeclaredRelease, values: dict[str, Any]) -> dict[object, Body] | None:
    """The release's objects with these values, without what its chart generates. None if the chart refuses them."""
    chart = release.deployed.chart
    assert chart
    chart = replace(chart, values=[*chart.values, plain_values("the derived values", values)])
    try:
        loaded = load_deployed(release.with_changes(chart=chart))
    except InputError:
        return None
    named = (each for each in loaded.resources if not loaded.generated.names(each))
    return {each.ref: without_generated(each.body, loaded.generated.in_second(each).body) for each in named}


def _with_locked(release: DeclaredRelease, keys: list[Path]) -> DeclaredRelease:
    deployed = release.deployed
    assert isinstance(deployed, HelmSourceRelease)
    return release.with_changes(locked_keys=[*deployed.locked_keys, *keys])
