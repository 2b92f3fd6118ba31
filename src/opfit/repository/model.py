"""What a reader finds in a repository: each release, and the place that declares it."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from opfit.objects.identity import ObjectRef
from opfit.results.codes import Code
from opfit.results.findings import Finding
from opfit.sources.options import Chart, ValuesText

_UNOPENED_FIX = "make that readable here, or fit the release where it is kept and accept this code for it"


class Declaration(Struct, frozen=True):
    """The object that declares a release, such as a HelmRelease, and where it is written."""

    kind: str
    namespace: str
    name: str
    file: str
    line: int

    @property
    def label(self) -> str:
        return f"{self.kind}/{self.name}"

    @property
    def key(self) -> str:
        """What tells the release from the others of its cluster."""
        return "/".join(filter(None, (self.kind, self.namespace, self.name)))

    def warning(self, code: Code, message: str, fix: str = "") -> Finding:
        return Finding("warning", code, self.label, "", message, fix, self.file, self.line)

    def error(self, code: Code, message: str, fix: str) -> Finding:
        return dataclasses.replace(self.warning(code, message, fix), severity="error")

    def unopened(self, reason: str, fix: str = _UNOPENED_FIX) -> Finding:
        message = f"{self.key} cannot be opened, so its pods and images are unknown: {reason}"
        return self.warning(Code.RELEASE_UNOPENED, message, fix)


class DeployedRelease(Struct, frozen=True, kw_only=True):
    """A chart with its values, or objects that are built already."""

    declaration: Declaration
    # Helm's name for the release.
    name: str = ""
    namespace: str = ""
    # Its version may be a range. A chart in the repository has the path of its directory as its location.
    chart: Chart | None = None
    # The YAML of a release that has no chart.
    manifests: str = ""
    # Each holds the `patches` and `images` of a kustomization, which is built on what Helm has rendered.
    post_renderers: Sequence[Mapping[str, Any]] = ()
    # A HelmRelease's `postRenderStrategy`. It is empty if the controller's default is not known.
    post_render_strategy: str = ""
    # The `labels` and `annotations` that every object gets.
    common_metadata: Mapping[str, Any] = {}
    # Files that take the place of the chart's values.yaml: paths in a remote chart, or absolute ones.
    default_values_files: Sequence[str] = ()
    ignores_missing_values_files: bool = False
    # With this regular expression, a range chooses among all OCI tags that match it, also those with a leading `v`.
    tag_filter: str = ""
    skips_crds: bool = False
    runs_tests: bool = False
    # The file that each object among `manifests` is written in, by its kind and name.
    files: Mapping[str, str] = {}
    # The objects among `manifests` that hold a variable from a Secret.
    with_secrets: Sequence[ObjectRef] = ()
    # The variables of such objects, for masking them in messages.
    variables: Sequence[ValuesText] = ()
    # The objects that hold other releases' values or variables. Those releases are fitted, and these stay.
    inputs: Sequence[ObjectRef] = ()
    # The workloads among its objects that deploy the repository, whose pods are therefore known.
    controllers: Sequence[str] = ()
    # The API groups of those of its objects that the reader has followed to other releases.
    followed_groups: Sequence[str] = ()

    @property
    def key(self) -> str:
        return self.declaration.key

    def locate(self, finding: Finding) -> Finding:
        """A finding about one of the release's objects, moved to the declaration."""
        file, line, message = self.declaration.file, self.declaration.line, finding.message
        if self.files.get(finding.object, file) != file:
            message += f"\n{finding.object} is written in {self.files[finding.object]}"
        return dataclasses.replace(finding, message=message, file=file, line=line, rendered_from="")


class Deployed(Struct, frozen=True):
    """All that one cluster gets from a repository. Each release that cannot be opened is among the findings."""

    releases: list[DeployedRelease]
    findings: list[Finding]
