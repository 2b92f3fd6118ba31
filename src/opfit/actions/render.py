"""`render`: a release's objects, fitted, with what is lost when they are written to files instead of installed."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec import Struct, field
from msgspec.structs import replace

from opfit.actions.release import Release
from opfit.fitting.engine import Fitted
from opfit.objects.hooks import hook_events, is_installed
from opfit.objects.resource import Resource
from opfit.results.codes import Code
from opfit.results.findings import Finding, warning
from opfit.sources.load import as_source
from opfit.sources.options import Chart

if TYPE_CHECKING:
    from opfit.sources.unstable import Renderer


class Loaded(Struct, frozen=True):
    resources: list[Resource]
    findings: list[Finding] = field(default_factory=list)
    # Whether a chart reads the Kubernetes version, and was given none.
    assumes_kube_version: bool = False


def render(
    release: Release, *, complete: bool = False, keep_hooks: bool = False, renderer: "Renderer | None" = None
) -> Fitted:
    """`complete` also finds the images that the profile does not move, those of every hook included."""
    loaded = load_release(release, keep_hooks=keep_hooks or complete, renderer=renderer)
    fitted = release.fit(loaded.resources, complete=complete)
    findings = loaded.findings
    if complete and loaded.assumes_kube_version:
        findings = [*findings, *release.profile.without_accepted(_assumed_tags(fitted))]
    return replace(fitted, findings=[*findings, *fitted.findings]) if findings else fitted


def load_release(release: Release, *, keep_hooks: bool = False, renderer: "Renderer | None" = None) -> Loaded:
    """Leaves out a chart's delete, rollback and test hooks, which kubectl would create at once.

    A `renderer` remembers what it rendered, so each call needs one of its own.
    """
    charts = [source for source in map(as_source, release.sources) if isinstance(source, Chart)]
    if not charts:
        return Loaded(release.load())
    from opfit.sources.unstable import Renderer

    renderer = renderer or Renderer()
    resources = release.load(renderer)
    files = {f"{chart.name} (rendered)" for chart in charts}
    left_out = [each for each in resources if not (keep_hooks or is_installed(each)) and each.locate()[0] in files]
    resources = [each for each in resources if each not in left_out]
    findings = [*map(_left_out, left_out), *_unstable(resources, renderer, release.namespace)]
    assumes = any(each.reads_kube_version and not each.chart.kube_version for each in renderer.renderings)
    return Loaded(resources, release.profile.without_accepted(findings), assumes)


def _left_out(hook: Resource) -> Finding:
    message = f"{hook.label} is a {' and '.join(sorted(hook_events(hook)))} hook, and is left out: it would run at once"
    return warning(Code.HOOK_NOT_RUN, hook, message, "apply it from `helm template` when it is needed")


def _unstable(resources: list[Resource], renderer: "Renderer", namespace: str) -> Iterator[Finding]:
    unstable = {first.ref for first, _ in renderer.unstable(namespace)}
    for each in resources:
        if each.ref in unstable and is_installed(each):
            message = (
                f"the chart generates a value in {each.label}, such as a password or a key: "
                "it is in this output, and the next render replaces it"
            )
            fix = "set it with --values, or have the chart use an existing Secret; `opfit install` keeps the live value"
            yield warning(Code.CHART_UNSTABLE, each, message, fix)


def _assumed_tags(fitted: Fitted) -> Iterator[Finding]:
    """A tag that repeats Helm's built-in Kubernetes version will be another in a cluster."""
    from opfit.sources.unstable import default_kube_version

    uses = [use for use in fitted.images.uses if re.match(r":v?1\.\d\d\b", use.mapped.source.suffix)]
    major, minor = default_kube_version() if uses else (0, 0)
    for use in uses:
        if re.match(rf":v?{major}\.{minor}(\.0)?(?![.\d])", use.mapped.source.suffix):
            message = (
                f"the tag of {use.mapped.source} is the Kubernetes version that Helm assumes, "
                "and an install would use the cluster's"
            )
            yield warning(
                Code.IMAGE_TAG_UNKNOWN, use.site.site.cursor, message, "give the cluster's with --kube-version"
            )
