"""What a HelmRelease needs so that its chart deploys fitted: derived values, and post-renderers for the rest."""

import pathlib
import re
from collections.abc import Collection
from functools import partial
from itertools import takewhile
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from opfit.data.paths import Path, assign, lookup
from opfit.export.gitops.post_renderers import PatchContext, post_renderers
from opfit.export.values.derive import Derived, Fit, derive
from opfit.export.values.renderer import ChartRunner, HelmCall, Rendering
from opfit.export.values.report import echo_findings
from opfit.objects.resource import Body
from opfit.repository.model import DeployedRelease
from opfit.repository.post_render import post_rendered
from opfit.repository.record import POST_RENDERERS, with_derived_values
from opfit.results.codes import Code
from opfit.results.findings import Finding, listing
from opfit.sources.given_values import merged_values
from opfit.sources.options import ValuesText
from opfit.sources.values import secret_entries
from opfit.system.errors import InputError
from opfit.system.files import scratch_directory

# A chart is rendered into this one if its own is not known, which shows whether the result depends on that.
ANY_NAMESPACE = "opfit-any"

_VALUES = ("spec", "values")
_REVISION = re.compile(rb"(?:\$\w*)?(?:\.\w+)*\.Release\.Revision\b")


class HelmEdit(Struct, frozen=True):
    """What is added to one HelmRelease."""

    values: dict[str, Any] = {}
    # What the chart saw before at the keys of `values`.
    upstream: dict[str, Any] = {}
    images: list[dict[str, str]] = []
    patches: list[dict[str, Any]] = []
    # Objects that the fitted pods need, and that the chart does not make.
    added: list[Body] = []
    findings: list[Finding] = []

    def applied_to(self, release: Body, *, is_recorded: bool) -> Body:
        """The HelmRelease with this edit. With `is_recorded`, an annotation tells a later run how to undo it."""
        body = release
        if self.images:
            renderers = [*(lookup(body, *POST_RENDERERS) or ()), {"kustomize": {"images": self.images}}]
            body = _with_values(body, ("spec",), {"postRenderers": renderers}, body["spec"], is_recorded)
        if self.values:
            body = _with_values(body, _VALUES, self.values, self.upstream, is_recorded)
        if self.patches:
            renderer = {"kustomize": {"patches": self.patches}}
            body = assign(body, POST_RENDERERS, [*(lookup(body, *POST_RENDERERS) or ()), renderer])
        return body


def _with_values(body: Body, path: Path, values: dict[str, Any], before: dict[str, Any], is_recorded: bool) -> Body:
    if is_recorded:
        return with_derived_values(body, path, values, before)
    return dict(assign(body, path, merged_values(lookup(body, *path) or {}, values)))


def derive_for(release: DeployedRelease, fit: Fit, locked: Collection[Path], *, keeps_tags: bool = False) -> Derived:
    """The values for a chart as Flux or Argo CD deploys it. `upstream` has only the lists that they replace."""
    derived = derive(_call_of(release), fit, locked, keeps_tags=keeps_tags)
    remainders = [each for each in derived.remainders if not (release.skips_crds and each.identity.is_static)]
    return replace(derived, remainders=remainders, upstream=_at_keys(derived.upstream, derived.values))


def _call_of(release: DeployedRelease) -> HelmCall:
    assert release.chart
    chart, namespace = release.chart, release.namespace or ANY_NAMESPACE
    return HelmCall(
        chart, chart.location, release.name, namespace, partial(_post_rendered, release), release.runs_tests
    )


def helm_edit(release: DeployedRelease, fit: Fit, floating_version: str | None) -> HelmEdit:
    """The edit for a release with a local chart. `floating_version` is its range, if it has no one version."""
    assert release.chart
    # A secret in an item of a list locks the whole list.
    secrets = [
        tuple(takewhile(lambda step: isinstance(step, str), at)) for at, _ in secret_entries(release.chart.values)
    ]
    derived = derive_for(release, fit, secrets, keeps_tags=floating_version is not None)
    context = PatchContext(
        variant=_variant(_call_of(release), derived) if derived.remainders else None,
        has_secrets=bool(secrets),
        strategy=release.post_render_strategy,
        knows_namespace=bool(release.namespace),
        renames_images=floating_version is not None,
    )
    renderers = post_renderers(derived, context)
    findings = [*derived.findings, *renderers.findings, *echo_findings(derived)]
    if floating_version is not None and renderers.patches:
        findings.append(_floating(release, floating_version, renderers.patches))
    added = [each.body for each in derived.added]
    return HelmEdit(derived.values, derived.upstream, renderers.images, renderers.patches, added, findings)


def _post_rendered(release: DeployedRelease, rendering: Rendering) -> Rendering:
    """The objects after the user's own post-renderers, since values are judged by what reaches the cluster."""
    templated = [key for key in rendering if not key.is_static]
    results = dict(zip(templated, post_rendered(release, [rendering[key] for key in templated]), strict=True))
    return {key: result for key, each in rendering.items() if (result := results.get(key, each))}


def _variant(call: HelmCall, derived: Derived) -> Rendering | None:
    """The chart's objects with other secrets, at its second revision, and with its random values drawn again."""
    values = [
        ValuesText(each.name, each.decoy) if isinstance(each, ValuesText) and each.decoy else each
        for each in call.chart.values
    ]
    with scratch_directory() as scratch:
        other = replace(call, chart=replace(call.chart, values=values, skips_schema=True))
        runner = ChartRunner(other, pathlib.Path(scratch))
        # `helm template` has no flag for the revision.
        for file in filter(pathlib.Path.is_file, runner.directory.glob("**/templates/**/*")):
            if b".Release.Revision" in (text := file.read_bytes()):
                file.write_bytes(_REVISION.sub(rb"(add1 \g<0>)", text))
        try:
            return runner.probe(derived.values)
        except InputError:
            return None


def _at_keys(values: Any, keys: dict[str, Any]) -> dict[str, Any]:
    """The lists among `values` that `keys` replace."""
    found = {key: lookup(values, key) for key in keys}
    lists = {key: each for key, each in found.items() if isinstance(each, list)}
    return lists | {key: _at_keys(each, keys[key]) for key, each in found.items() if isinstance(keys[key], dict)}


def _floating(release: DeployedRelease, version: str, patches: list[dict[str, Any]]) -> Finding:
    targets = (each["target"] for each in patches if "target" in each)
    objects = listing((f"{each['kind']}/{each['name']}".replace("\\", "") for each in targets), 4)
    message = (
        f"{release.declaration.label} follows the chart's versions ({version or '*'}), and the patches for {objects} "
        "are for the present one: if the next one differs there, its upgrade fails"
    )
    fix = "pin the chart's version, and export again when you raise it"
    return release.declaration.warning(Code.CHART_FLOATING, message, fix)
