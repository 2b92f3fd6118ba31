"""Reads what the given files reach, fits it, and confirms that Argo CD would see each edit."""

import os
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from opfit.actions.export_argocd.files import FileEditor
from opfit.actions.export_argocd.plan import EditPlanner, PlacedEdit, cannot_carry, template_groups
from opfit.actions.export_gitops import ExportedFile, GitOpsOptions
from opfit.actions.repository.edits import is_empty
from opfit.actions.repository.jobs import DeclaredRelease, selected
from opfit.actions.repository.opening import open_releases
from opfit.cache.entries import forget_inputs
from opfit.data.paths import Path
from opfit.export.gitops.charts import ChartUse, is_at, other_chart, replaced_charts
from opfit.output.secrets import SecretOrigin
from opfit.repository.argocd.checkout import Checkout
from opfit.repository.argocd.helm_source import remote_chart
from opfit.repository.argocd.model import AppSource, Declared
from opfit.repository.argocd.plain_sources import file_objects
from opfit.repository.argocd.reader import ArgoCluster, ReadOptions, read_argocd
from opfit.repository.charts import fetch_chart
from opfit.repository.model import Declaration
from opfit.repository.tree import Tree, is_inside, work_tree_of
from opfit.results.findings import Finding, as_errors, has_errors
from opfit.sources.options import Chart
from opfit.system.activity import activity
from opfit.system.errors import InputError
from opfit.system.files import read_file, read_stream

_UNSEEN = "something that Argo CD applies later replaces the edit: a patch, a templatePatch or an .argocd-source file"


class ArgoExport(Struct, frozen=True):
    """The edited files of a repository. With an error among the findings, write none of them."""

    # The given files that hold objects, edited or not. Those given for their values or Secrets are left out.
    files: list[ExportedFile]
    # The other files that change, each with its present and its new text. None stands for no file.
    others: dict[str, tuple[str | None, ExportedFile | None]]
    # "fitted", "unchanged", "skipped" or "unopened", for each release.
    releases: dict[Declaration, str]
    findings: list[Finding]

    @property
    def stale(self) -> list[str]:
        """The files whose content would change."""
        return [*(each.name for each in self.files if each.text != each.as_read), *self.others]


def export_argocd(
    locations: Sequence[str], options: GitOpsOptions, *, within: str = "", only: Sequence[str] = ()
) -> ArgoExport:
    """The edited files, of which none is written yet. Besides the given ones, only those in `within` may change."""
    forget_inputs()
    actual, paths = _checkout_of(locations)
    directory = actual.tree.path_of(within) if within else None

    def may_edit(path: str) -> bool:
        return path in declaring or (directory is not None and (is_inside(path, directory) or _holds_all(directory)))

    with activity("reading the Applications"):
        uses = _given_charts(actual, paths, options)
        reading = ReadOptions(
            substitute=lambda source: use.chart if (use := uses.get(source.key)) else None,
            fetch=lambda chart: fetch_chart(chart, mirror=options.profile.chart_mirror).path,
            namespace=options.namespace,
        )
        cluster = read_argocd(actual, paths, reading, upstream=True)
    declaring = dict.fromkeys(e.file for e in cluster.declared if e.file and any(is_inside(e.file, p) for p in paths))
    chosen = _chosen(cluster, only)
    releases, findings = _opened(cluster, chosen, options, uses)
    planner = EditPlanner(cluster, releases, options.profile, is_whole=not only)
    restores = is_empty(options.profile)
    current = chosen if restores else planner.current
    kept = _kept(cluster, current, undoes_all=restores and not only)
    findings = options.profile.without_accepted([*findings, *planner.findings])
    if not (current or restores) and (chosen or cluster.unopened):
        # With nothing to go on with, a release that cannot be opened is the run's failure.
        findings = as_errors(findings)
    placements = [] if has_errors(findings) else planner.placements
    while True:
        editor = FileEditor(actual, cluster, current, kept, may_edit)
        refusals = {each: refusal for each in placements if (refusal := editor.place(each))}
        placed = [each for each in placements if each not in refusals]
        with activity("confirming the edits"):
            unseen = _unseen(placed, actual.edited(texts := editor.texts()), paths, cluster, reading)
        findings += [*refusals.values(), *(cannot_carry(list(each.sources), _UNSEEN) for each in unseen)]
        placements = [each for each in placed if each not in unseen]
        if not unseen:
            break
    fitted = {source for each in placements for source, edit in each.sources.items() if edit or each.bodies}
    statuses = {each.declaration: "unopened" for each in cluster.unopened}
    for each in cluster.sources:
        waiting = "unopened" if each in chosen else "skipped"
        statuses[each.declaration] = "fitted" if each in fitted else "unchanged" if each in current else waiting
    files, others = _files(actual, texts, editor.secrets, declaring)
    return ArgoExport(files, others, statuses, options.profile.without_accepted(dict.fromkeys(findings)))


def _holds_all(directory: str) -> bool:
    return set(directory.split("/")) == {".."}


def _checkout_of(locations: Sequence[str]) -> tuple[Checkout, list[str]]:
    """The work tree of the first location, and each location's path in it. A file from elsewhere gets a made-up one."""
    directories = [each for each in locations if os.path.isdir(each)]
    first = next(iter(directories), None) or (os.path.dirname(locations[0]) if os.path.isfile(locations[0]) else "")
    try:
        root = work_tree_of(first or ".")
    except InputError:
        root = os.path.commonpath([os.path.realpath(each) for each in (first or ".", *directories)])
    tree, paths, given, texts = Tree(root), [], {}, {}
    for at, location in enumerate(locations):
        path = tree.path_of(location)
        if location in directories:
            if is_inside(path, ".."):
                raise InputError(f"{location} is outside the repository of {locations[0]}: export each by itself")
        else:
            path = path if tree.is_file(path) else f".given/{at}/{os.path.basename(location)}"
            given[path] = "<stdin>" if location == "-" else location
            texts[path] = read_stream(sys.stdin.buffer, "<stdin>") if location == "-" else read_file(location)
        paths.append(path)
    return Checkout(tree.edited(texts), given), paths


def _given_charts(actual: Checkout, paths: list[str], options: GitOpsOptions) -> dict[str, ChartUse]:
    """The chart that --chart, --repo and --chart-version put in the place of each source's own, by its key."""

    def refuse(_: Chart) -> str:
        raise InputError("it is not fetched yet")

    if not (options.charts or options.repo or options.chart_version):
        return {}
    sources = read_argocd(actual, paths, ReadOptions(fetch=refuse), upstream=True).sources
    uses = {each.key: _use_of(each) for each in sources}
    # A directory in Git may be a chart without saying so.
    charts = {
        each.key: uses[each.key]
        for each in sources
        if each.spec.keys() & {"chart", "helm"}
        or uses[each.key].chart.location
        or any(is_at(uses[each.key], location) for location in options.charts)
    } or (uses if len(uses) == 1 else {})
    replaced = replaced_charts(list(charts.values()), options.charts, options.repo, options.chart_version)
    return {key: use for key, use in zip(charts, replaced, strict=True) if use}


def _use_of(source: AppSource) -> ChartUse:
    chart, path = None, str(source.spec.get("path") or "")
    with suppress(InputError):
        chart = remote_chart(source)
    name = os.path.basename(str(source.spec.get("chart") or (chart.location if chart else path)).rstrip("/"))
    return ChartUse(source.application, source.path, name, chart or Chart(""), "" if chart else path)


def _chosen(cluster: ArgoCluster, only: Sequence[str]) -> set[AppSource]:
    """The sources that --only names, by their Application or their ApplicationSet, with all that share a template."""

    def names(source: AppSource) -> list[Declaration]:
        return [
            source.declaration,
            replace(source.declaration, name=source.application.name),
            source.declared.declaration,
        ]

    known = [*(name for each in cluster.sources for name in names(each)), *(e.declaration for e in cluster.declared)]
    wanted = selected(known, only)
    groups = (group for group in template_groups(cluster.sources) if any(wanted.intersection(names(e)) for e in group))
    return {each for group in groups for each in group}


def _opened(
    cluster: ArgoCluster, chosen: set[AppSource], options: GitOpsOptions, uses: dict[str, ChartUse]
) -> tuple[dict[AppSource, DeclaredRelease], list[Finding]]:
    """The chosen sources with their charts on this machine, and what there is to say about reading them."""
    if is_empty(options.profile):
        return {}, []
    opened = open_releases(cluster.deployed(), options.given, options.kube_version, options.api_versions)
    by_key = {each.key: each for each in opened.releases}
    releases = {each: by_key[each.key] for each in cluster.sources if each in chosen and each.key in by_key}
    skipped = {(each.declaration.file, each.declaration.line) for each in cluster.sources if each not in chosen}
    findings = [each for each in opened.findings if (each.file, each.line) not in skipped]
    for source, release in releases.items():
        if (use := uses.get(source.key)) and release.deployed.chart:
            findings += release.located(other_chart(use, release.deployed.chart.location))
    return releases, findings


def _kept(cluster: ArgoCluster, current: set[AppSource], *, undoes_all: bool) -> dict[Declared, set[Path]]:
    """The sources of each declaring object that stay as they are. One whose sources are not known is left out."""
    known = {each.declared for each in cluster.sources}.difference(cluster.unopened)
    kept: dict[Declared, set[Path]] = {each: set() for each in cluster.declared if undoes_all or each in known}
    for source in cluster.sources:
        if source not in current and source.declared in kept:
            kept[source.declared].add(source.declared_path)
    return kept


def _unseen(
    placements: list[PlacedEdit], edited: Checkout, paths: list[str], before: ArgoCluster, options: ReadOptions
) -> list[PlacedEdit]:
    """The placements that Argo CD would not see as they are meant, by reading the edited repository."""
    if not (placements := [each for each in placements if each.edit]):
        return []
    # The mirror need not have the charts yet.
    charts = {each.key: each.release.chart for each in before.sources if each.release and not each.directory}
    same = replace(options, substitute=lambda source: charts.get(source.key) or options.substitute(source))
    after = {each.key: each for each in read_argocd(edited, paths, same).sources}

    def has_arrived(placement: PlacedEdit) -> Iterator[bool]:
        for source, edit in placement.sources.items():
            found = after.get(source.key)
            yield bool(found and found.release and edit.has_arrived(source, found))

    return [each for each in placements if not all(has_arrived(each))]


def _files(
    actual: Checkout, texts: dict[str, str | None], secrets: dict[str, SecretOrigin], declaring: Collection[str]
) -> tuple[list[ExportedFile], dict[str, tuple[str | None, ExportedFile | None]]]:
    tree = actual.tree

    def exported(path: str, text: str) -> ExportedFile:
        as_read = tree.text(path) if tree.is_file(path) else ""
        return ExportedFile(actual.shown(path), text, path in declaring, as_read, secrets.get(path))

    def is_output(path: str) -> bool:
        kinds = set() if path in declaring else {each.resource.kind for each in file_objects(actual, path)}
        return path in declaring or bool(kinds and kinds.isdisjoint(("Secret", "Kustomization")))

    given = [each for each in dict.fromkeys([*actual.given, *declaring]) if is_output(each)]
    others = {}
    for path, text in sorted(texts.items()):
        if path not in given and text != (old := tree.text(path) if tree.is_file(path) else None):
            others[tree.shown(path)] = (old, None if text is None else exported(path, text))
    return [exported(each, texts.get(each) or tree.text(each)) for each in given], others
