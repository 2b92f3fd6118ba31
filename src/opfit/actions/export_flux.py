"""`export flux FILE...`: the user's own HelmReleases, with the values and patches that make their charts fitted."""

import dataclasses
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from opfit.actions.export_gitops import ExportedFile, ExportedFiles, GitOpsOptions
from opfit.actions.repository.edits import edit_of_chart
from opfit.actions.repository.jobs import DeclaredRelease, merged_findings, results_of
from opfit.actions.repository.opening import open_releases
from opfit.cache.entries import forget_inputs
from opfit.data.paths import lookup
from opfit.export.gitops.charts import ChartUse, other_chart, replaced_charts
from opfit.export.gitops.files import GivenFiles
from opfit.export.gitops.helm_release import ANY_NAMESPACE, HelmEdit
from opfit.export.gitops.variables import edit_with_variables
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.objects.secrets import is_secret
from opfit.repository.fields import problem
from opfit.repository.flux.helm_release import ChartSource, HelmRelease, read_helm_release
from opfit.repository.flux.loose_files import LooseFiles, Variant, read_loose_files
from opfit.repository.flux.objects import HELM_GROUP
from opfit.repository.flux.variables import SUBSTITUTE, is_exempt
from opfit.repository.model import Declaration, Deployed, DeployedRelease
from opfit.repository.record import unfitted
from opfit.repository.tree import Tree
from opfit.results.codes import Code
from opfit.results.findings import Finding, listing, warning
from opfit.sources.charts import is_remote
from opfit.sources.options import Chart
from opfit.system.errors import InputError

_VARIABLE = re.compile(r"\$\{\w+[^}]*\}")
_BY_PATH = "fit each cluster by itself, with `opfit export flux --path`"


def export_flux(locations: Sequence[str], options: GitOpsOptions) -> ExportedFiles:
    """Edits each HelmRelease where it is written, as the kustomizations among the files build it."""
    forget_inputs()
    files = GivenFiles(locations, options.namespace)
    for document in files.of_kind(HELM_GROUP, "HelmRelease"):
        document.body = unfitted(document).body
    read = _read(files)
    variants = {each: own for each in files.of_kind(HELM_GROUP, "HelmRelease") if (own := read.variants[each])}
    if not variants:
        raise InputError(f"{listing(locations)}: there is no HelmRelease here\nfix: give a whole cluster as --path")
    edits, findings = _edits(variants, options)
    for document, edit in edits.items():
        variant = variants[document][0]
        if variant.variables is None:
            findings += _copied_variables(document, edit)
        else:
            edit = edit_with_variables(variant.object, edit, variant.variables)
        document.body = edit.applied_to(document.body, is_recorded=True)
    findings += [*_unbuilt(read), *_undone(variants, _read(files), edits), *_left_unfitted(read, options)]
    return _exported_files(files, list(variants), options.profile.without_accepted(findings))


def _read(files: GivenFiles) -> LooseFiles:
    """The files with the present bodies of their objects, in a tree that is the whole file system."""
    paths = {os.path.realpath(each.name).lstrip("/"): each for each in files.all}
    tree = Tree("/", {path: each.edited_text() for path, each in paths.items()})
    return read_loose_files(tree, {path: each.resources for path, each in paths.items()})


def _edits(
    variants: dict[Resource, list[Variant]], options: GitOpsOptions
) -> tuple[dict[Resource, HelmEdit], list[Finding]]:
    """One edit for each document, which has to serve every way in which it is built."""
    pairs = [(document, _helm_release(document, each)) for document, own in variants.items() for each in own]
    uses = _with_given_charts([_use(document, each) for document, each in pairs], options)
    namespaces: dict[Resource, set[str]] = {}
    for document, each in pairs:
        namespaces.setdefault(document, set()).add(each.release.namespace)
    releases = [
        _deployed(use, each, min(namespaces[document]) if len(namespaces[document]) == 1 else "", options, number)
        for number, ((document, each), use) in enumerate(zip(pairs, uses, strict=True))
    ]
    opened = open_releases(
        Deployed(releases, []), options.given, options.kube_version, options.api_versions, raises=True
    )
    ready = [_as_declared(each, pair[1].chart_source) for each, pair in zip(opened.releases, pairs, strict=True)]
    results = results_of(edit_of_chart, ready, HelmEdit, "deriving values", raises=True).values
    edits: dict[Resource, HelmEdit] = {}
    findings = merged_findings({each.key: results[each.key].findings for each in ready})
    for (document, helm_release), use, release in zip(pairs, uses, ready, strict=True):
        assert release.deployed.chart
        edit = replace(results[release.key], findings=[])
        first = edits.setdefault(document, edit)
        if (first.values, first.images, first.patches) != (edit.values, edit.images, edit.patches):
            raise problem(document, (), f"its kustomizations need different values or patches: {_BY_PATH}")
        file, line = document.locate()
        findings += (dataclasses.replace(found, file=file, line=line) for found in helm_release.findings)
        findings += other_chart(use, release.deployed.chart.location)
        if edit.added:
            message = f"the pods of {document.label} need {listing(Resource(body).label for body in edit.added)}"
            findings.append(warning(Code.VALUES_CANNOT_CARRY, document, f"{message}, which no file has", _BY_PATH))
    return edits, list(dict.fromkeys(findings))


def _helm_release(document: Resource, variant: Variant) -> HelmRelease:
    if not document.name:
        raise problem(document, ("metadata",), "it has no metadata.name")
    return read_helm_release(variant.object, variant.neighbours, lambda source: source)


def _is_in_git(source: ChartSource) -> bool:
    return source.reference.get("kind") not in ("HelmRepository", "OCIRepository")


def _use(document: Resource, read: HelmRelease) -> ChartUse:
    source, release = read.chart_source, read.release
    assert release.chart
    path = ("spec", "chartRef" if lookup(document.body, "spec", "chartRef") else "chart")
    name = os.path.basename(source.name.rstrip("/")) or str(source.reference.get("name"))
    git_path = source.name if _is_in_git(source) else ""
    return ChartUse(document, path, name, release.chart, git_path)


def _deployed(use: ChartUse, read: HelmRelease, namespace: str, options: GitOpsOptions, number: int) -> DeployedRelease:
    """The release with the chart that stands for its own."""
    file, line = use.resource.locate()
    # The files may give a range of versions, which only a repository can resolve.
    chart = use.chart if is_remote(use.chart) else replace(use.chart, version="")
    values_files = [_in_git(each, use) if use.git_path else each for each in read.release.default_values_files]
    return replace(
        read.release,
        # The number tells apart the ways in which one document is built.
        declaration=Declaration("HelmRelease", str(number), use.resource.name, file or "", line or 1),
        namespace=namespace or options.namespace,
        chart=replace(chart, title=f"{use.resource.label} {use.chart_name}"),
        default_values_files=values_files,
    )


def _in_git(values_file: str, use: ChartUse) -> str:
    """A values file of a chart in Git, whose path starts at the repository's root."""
    inside = os.path.relpath(values_file, use.git_path)
    if not inside.startswith(".."):
        return inside
    above = (*Path(use.chart.location).resolve().parents, *Path(use.resource.locate()[0] or "").resolve().parents)
    return str(next((each / values_file for each in above if (each / values_file).is_file()), values_file))


def _as_declared(release: DeclaredRelease, source: ChartSource) -> DeclaredRelease:
    """The release with the chart that the files name, which decides whether its version floats."""
    is_unknown = _is_in_git(source) or not source.name
    return replace(release, declared_chart=Chart("", version="0.0.0") if is_unknown else source.chart)


def _copied_variables(document: Resource, edit: HelmEdit) -> Iterator[Finding]:
    """A warning for variables that stay unescaped, since only a Kustomization tells whether Flux substitutes."""
    copied = set(_VARIABLE.findall(str((edit.values, edit.patches)))) - set(_VARIABLE.findall(str(document.body)))
    if copied and not is_exempt(document):
        message = f"{document.label} now holds {listing(sorted(copied))}, which Flux's postBuild would substitute"
        fix = f"give its Kustomization too, or annotate it with {SUBSTITUTE}: disabled"
        yield warning(Code.VALUES_DIFFER, Cursor.of(document), message, fix)


def _unbuilt(read: LooseFiles) -> Iterator[Finding]:
    for complaint in read.failures.values():
        message = f"a kustomization cannot be built, so what it changes in its releases is unknown: {complaint}"
        yield warning(Code.VALUES_UNREAD, None, message, "mend it, or leave it out of the files")


def _undone(
    before: dict[Resource, list[Variant]], after: LooseFiles, edits: dict[Resource, HelmEdit]
) -> Iterator[Finding]:
    """A warning for each release in which a kustomization's patch replaces what was written."""
    for document, edit in edits.items():
        wanted, actual = (
            [[lookup(body, "spec", key) for key in ("values", "postRenderers")] for body in bodies]
            for bodies in (
                [edit.applied_to(each.object.resource.body, is_recorded=False) for each in before[document]],
                [each.object.resource.body for each in after.variants[document]],
            )
        )
        if wanted != actual:
            message = f"a kustomization patches {document.label} later, and replaces derived values or patches"
            yield warning(Code.VALUES_UNREAD, document, message, _BY_PATH)


def _left_unfitted(read: LooseFiles, options: GitOpsOptions) -> Iterator[Finding]:
    """A warning for the objects beside the HelmReleases whose pods or images the profile would change."""
    documents = {
        own[0].object.resource: each
        for each, own in read.variants.items()
        if own
        and not each.group.endswith("toolkit.fluxcd.io")
        and own[0].object.resource.ref not in own[0].neighbours.referred
    }
    fitted = options.given.fit(list(documents))
    changed = {change.site.resource for change in fitted.changes if change.site.path[:1] != ("metadata",)}
    left = [document for document, each in zip(documents.values(), fitted.resources, strict=False) if each in changed]
    if options.profile.chart_mirror:
        left += [each for each in read.variants if each.kind in ("HelmRepository", "OCIRepository")]
    if left:
        message = f"only HelmReleases are edited, so these stay unfitted: {listing(each.label for each in left)}"
        yield warning(Code.VALUES_CANNOT_CARRY, left[0], message, _BY_PATH)


def _with_given_charts(uses: list[ChartUse], options: GitOpsOptions) -> list[ChartUse]:
    """Each use with the chart that the flags put in place of its own."""
    replaced = replaced_charts(uses, options.charts, options.repo, options.chart_version)
    chosen = [new or use for use, new in zip(uses, replaced, strict=True)]
    for use in chosen:
        if not use.chart.location:
            message = "the files name no Helm or OCI repository for its chart: add that to them, or give --chart"
            raise problem(use.resource, use.path, message)
    return chosen


def _exported_files(files: GivenFiles, releases: list[Resource], findings: list[Finding]) -> ExportedFiles:
    """The files with the present bodies of their objects."""
    for release in releases:
        if ANY_NAMESPACE in str(release.body):
            message = "what fits its chart depends on the namespace, and the files do not name a single one: give -n"
            raise problem(release, (), message)
    exported = []
    for file in files.all:
        has_releases = any(each in releases for each in file.resources)
        is_input = any(map(is_secret, file.resources))
        if has_releases or (file.resources and not is_input):
            exported.append(ExportedFile(file.name, file.edited_text(), has_releases, file.text))
    return ExportedFiles(exported, findings)
