"""Every source that Argo CD reaches from some Applications and ApplicationSets, through app-of-apps to any depth."""

import json
import os
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from opfit.cache.charts import CachingRenderer
from opfit.objects.resource import Resource
from opfit.objects.writer import write_resources
from opfit.repository.argocd.checkout import Checkout
from opfit.repository.argocd.generators import Generators, is_cluster_secret, merge_patched
from opfit.repository.argocd.helm_source import HelmSource, remote_chart
from opfit.repository.argocd.model import GROUP, AppSource, Declared, SourceType, declares_applications
from opfit.repository.argocd.originals import restoring_edits
from opfit.repository.argocd.plain_sources import directory_objects, file_objects, is_manifest, kustomization_of
from opfit.repository.argocd.record import unfitted
from opfit.repository.charts import fetch_chart, with_local_chart
from opfit.repository.fields import field, item_paths, problem
from opfit.repository.kustomize import BuiltObject, build, files_of, read_kustomization, written_as
from opfit.repository.model import Declaration, Deployed, DeployedRelease
from opfit.repository.tree import Tree, from_root, is_inside, joined
from opfit.results.findings import Finding, listing
from opfit.sources.charts import is_remote
from opfit.sources.load import load_sources
from opfit.sources.options import Chart, ValuesText
from opfit.sources.values import values_in
from opfit.system.errors import InputError

_SET_FIX = "add what it needs to the files, such as a cluster's Secret without its `config`, or accept this code for it"
_MENTION = re.compile(rb"kind\"?: *[\"']?Application|argoproj\.io/secret-type")
# Past this many, Applications are taken to generate each other without end.
_MOST_APPLICATIONS = 20_000


class ReadOptions(Struct, frozen=True, kw_only=True):
    """Where the reader gets what the files do not hold."""

    # The chart that stands in for a source's own, if any does.
    substitute: Callable[[AppSource], Chart | None] = lambda _: None
    # The path of a remote chart's archive.
    fetch: Callable[[Chart], str] = lambda chart: fetch_chart(chart).path
    # For an Application that names none.
    namespace: str = ""


class ArgoCluster(Struct, frozen=True):
    """All that was reached. `checkout` lacks opfit's edits if it was read as upstream."""

    checkout: Checkout
    declared: list[Declared]
    sources: list[AppSource]
    # The objects whose Applications, or whose Application's sources, are not all known.
    unopened: list[Declared]
    findings: list[Finding]

    def deployed(self) -> Deployed:
        return Deployed([each.release for each in self.sources if each.release], self.findings)


def read_argocd(
    checkout: Checkout, paths: Sequence[str], options: ReadOptions | None = None, *, upstream: bool = False
) -> ArgoCluster:
    """Reads all that these paths reach. With `upstream`, it is as it was before `export argocd` fitted it."""
    if upstream:
        checkout = checkout.edited(restoring_edits(checkout.tree, checkout.files))
    reader = _ApplicationReader(checkout, options or ReadOptions(), upstream)
    reader.add_files(paths)
    if not (reader.cluster.declared or reader.cluster.findings):
        raise InputError(f"{listing(map(checkout.shown, paths))}: there is no Application or ApplicationSet here")
    reader.run()
    return reader.cluster


def _files_outside_charts(checkout: Checkout, path: str) -> Iterator[str]:
    tree = checkout.tree
    if not tree.is_directory(path):
        yield path
    elif not tree.is_file(joined(path, "Chart.yaml")):
        for each in tree.entries(path):
            if not os.path.basename(each).startswith("."):
                yield from _files_outside_charts(checkout, each)


class _ApplicationReader:
    def __init__(self, checkout: Checkout, options: ReadOptions, upstream: bool) -> None:
        self._checkout, self._options, self._upstream = checkout, options, upstream
        self.cluster = ArgoCluster(checkout, [], [], [], [])
        self._clusters: dict[str, Resource] = {}
        self._waiting: deque[tuple[Declared, Resource]] = deque()
        self._seen: set[tuple[str, ...]] = set()
        self._names: set[tuple[str, str]] = set()
        self._written: dict[str, list[BuiltObject]] = {}

    def add_files(self, paths: Sequence[str]) -> None:
        """Notes the objects under these paths. A file that a kustomization takes counts as that builds it."""
        tree = self._checkout.tree
        files = list(dict.fromkeys(file for path in paths for file in _files_outside_charts(self._checkout, path)))
        taken: dict[str, Collection[str]] = {}
        for file in (each for each in files if each == tree.kustomization_in(os.path.dirname(each))):
            directory = os.path.dirname(file) or "."
            # One that cannot be read takes no file, so that those count as they are.
            with suppress(InputError):
                taken[directory] = files_of(tree, directory, read_kustomization(tree, directory) or {})[0].keys()
        used = {file for own in taken.values() for file in own}
        for directory, own in taken.items():
            file = tree.kustomization_in(directory)
            if file not in used and any(_MENTION.search(tree.read(each)) for each in own):
                root = Declaration("Kustomization", "", tree.shown(directory), tree.shown(file), 1)
                try:
                    built = build(tree, directory, read_kustomization(tree, directory) or {})
                except InputError as error:
                    self.cluster.findings.append(root.unopened(str(error), "mend that"))
                    continue
                for each in built:
                    self._add(each.resource, each.file, root, directory)
        for file in (each for each in files if each not in used and (each in paths or is_manifest(each))):
            if GROUP in tree.text(file):
                for each in file_objects(self._checkout, file):
                    self._add(each.resource, file)

    def _add(self, resource: Resource, file: str, parent: Declaration | None = None, built_in: str = "") -> None:
        """Notes an object from a file of the tree, or from the chart of `parent`. Kustomize may have built it."""
        if is_cluster_secret(resource):
            self._clusters.setdefault(resource.name, resource)
        if not declares_applications(resource):
            return
        if not resource.name:
            raise problem(resource, ("metadata",), "it has no metadata.name")
        written = self._as_written(resource, file) if file else None
        if self._upstream:
            resource = resource.with_body(unfitted(resource))
        is_from_base = built_in and not (written and is_inside(file, built_in))
        overlay = self._checkout.tree.kustomization_in(built_in) if is_from_base else ""
        if not self._is_new(resource, overlay or file):
            return
        shown, line = (parent.file, parent.line) if parent and not file else (self._checkout.shown(file), 1)
        line = (written and written.locate()[1]) or line
        declaration = Declaration(resource.kind, resource.namespace, resource.name, shown, line)
        self.cluster.declared.append(declared := Declared(resource, declaration, file, written, overlay))
        if not declared.is_set:
            self._waiting.append((declared, resource))

    def run(self) -> None:
        """Opens all that is waiting. The sets come last, and again whenever an Application brings a cluster."""
        failures: dict[Declared, str] = {}
        clusters_known: dict[Declared, int] = {}
        while True:
            while self._waiting:
                self._open(*self._waiting.popleft())
            sets = (each for each in self.cluster.declared if each.is_set)
            if not (due := [each for each in sets if clusters_known.get(each) != len(self._clusters)]):
                break
            for each in due:
                clusters_known[each], failures[each] = len(self._clusters), self._generate(each)
        for each, reason in failures.items():
            if reason:
                self.cluster.unopened.append(each)
                self.cluster.findings.append(each.declaration.unopened(reason, _SET_FIX))

    def _is_new(self, resource: Resource, file: str) -> bool:
        """Whether this object has not been met. The same one is often both under the path and deployed by a parent."""
        key = (file, resource.kind, resource.name, json.dumps(resource.body.get("spec"), sort_keys=True))
        is_new = key not in self._seen
        self._seen.add(key)
        if len(self._seen) > _MOST_APPLICATIONS:
            raise InputError(f"there are more than {_MOST_APPLICATIONS:,} Applications, which is the limit")
        return is_new

    def _as_written(self, resource: Resource, file: str) -> Resource | None:
        """The object as it is in its file."""
        if resource.origin and not resource.origin.document.rendered_from:
            return resource
        if file not in self._written:
            self._written[file] = []
            with suppress(InputError):
                self._written[file] = file_objects(self._checkout, file)
        return written_as(
            resource, (each.resource for each in self._written[file] if each.resource.name in resource.name)
        )

    def _generate(self, declared: Declared) -> str:
        """Queues the set's Applications, and gives the reason if a generator fails."""
        try:
            generators = Generators(declared.resource, self._checkout, list(self._clusters.values()))
            listed = field(declared.resource, ("spec", "generators"), list)
        except InputError as error:
            return str(error)
        reasons, file = [], declared.overlay or declared.file
        for generator in listed:
            try:
                self._waiting += [(declared, e) for e in generators.applications(generator) if self._is_new(e, file)]
            except InputError as error:
                reasons.append(str(error))
        return "; ".join(dict.fromkeys(reasons))

    def _open(self, declared: Declared, application: Resource) -> None:
        try:
            listed = item_paths(application, ("spec", "sources")) or [("spec", "source")]
            paths = [each for each in listed if not _only_lends_files(field(application, each, dict))]
        except InputError as error:
            self.cluster.unopened.append(declared)
            self.cluster.findings.append(declared.declaration.unopened(str(error)))
            return
        for path in paths:
            name = self._unique(application, f"{application.name}[{path[-1]}]" if paths[1:] else application.name)
            declaration = replace(declared.declaration, kind="Application", name=name)
            source = AppSource(declared, application, path, declaration, field(application, path, dict))
            self.cluster.sources.append(source)
            try:
                source.release = self._release(source)
            except InputError as error:
                self.cluster.findings.append(declaration.unopened(str(error)))

    def _unique(self, application: Resource, name: str) -> str:
        """A name for the release. Two clusters' directories may each have an Application of one name."""
        candidates = (f"{name}#{number}" if number > 1 else name for number in range(1, len(self._names) + 2))
        chosen = next(each for each in candidates if (application.namespace, each) not in self._names)
        self._names.add((application.namespace, chosen))
        return chosen

    def _release(self, source: AppSource) -> DeployedRelease:
        tree = self._checkout.tree
        namespace = field(source.application, ("spec", "destination", "namespace"), str).strip("*")
        for text in (namespace, *(source.spec.get(key) for key in ("repoURL", "chart", "path", "targetRevision"))):
            if "{{" in str(text) or "<no value>" in str(text):
                raise InputError(f"its generator has no parameter for {text}")
        namespace = namespace or self._options.namespace
        chart = self._options.substitute(source) or remote_chart(source)
        if chart and not chart.location:
            raise InputError("it names no repository for its chart")
        if not remote_chart(source):
            self._locate_in_git(source, chart)
        if source.type == "helm":
            chart = chart or Chart(tree.on_disk(source.directory), title=tree.shown(source.directory))
            reader = HelmSource(source, chart, self._checkout, self._on_this_machine)
            release = reader.release(namespace)
            self.cluster.findings.extend(reader.findings)
            return self._followed(release)
        is_kustomize = source.type == "kustomize"
        if is_kustomize:
            source.objects = build(tree, source.directory, kustomization_of(tree, source))
        else:
            source.objects = directory_objects(self._checkout, source)
        for each in source.objects:
            self._add(each.resource, each.file, source.declaration, source.directory if is_kustomize else "")
        manifests = write_resources(each.resource for each in source.objects)
        return DeployedRelease(
            declaration=source.declaration, namespace=namespace, manifests=manifests, followed_groups=(GROUP,)
        )

    def _locate_in_git(self, source: AppSource, substitute: Chart | None) -> None:
        """Gives the source its directory, the fields that files there override, and its type."""
        checkout, tree = self._checkout, self._checkout.tree
        url, revision, path = (
            field(source.resource, ("source", key), str) for key in ("repoURL", "targetRevision", "path")
        )
        if substitute:
            directory = tree.path_of(substitute.location)
            source.directory = directory if tree.is_directory(directory) else ""
        else:
            checkout.require(url, revision, path)
            source.directory = from_root(path)
            if not tree.is_directory(source.directory):
                raise InputError(f"its path, {path}, is not in the repository")
        own = {key: source.spec[key] for key in ("chart", "path", "repoURL", "targetRevision") if key in source.spec}
        for name in (".argocd-source.yaml", override_name(source)) if source.directory else ():
            if tree.is_file(file := joined(source.directory, name)):
                override = values_in(tree.text(file), tree.shown(file), "a source")
                source.spec = merge_patched(source.spec, override) | own
        source.type = "helm" if substitute else _type_of(tree, source)

    def _on_this_machine(self, chart: Chart) -> str:
        return self._options.fetch(chart) if is_remote(chart) else chart.location

    def _followed(self, release: DeployedRelease) -> DeployedRelease:
        """Renders a chart that seems to hold Applications, and notes those. In any other, one is reported later."""
        chart = release.chart
        assert chart
        values = " ".join([*(each.text for each in chart.values if isinstance(each, ValuesText)), *chart.sets])
        if "repoURL" not in values and (is_remote(chart) or not _has_applications(chart.location)):
            return release
        try:
            local = replace(chart, location=self._on_this_machine(chart), repo="", version="", title=chart.name)
            ready = with_local_chart(replace(release, chart=local), None).chart
            assert ready
            rendered = load_sources([ready], name=release.name, namespace=release.namespace, render=CachingRenderer())
        except InputError:
            # It may render once it sees its cluster's capabilities, and is reported then if it does not.
            return release
        for each in rendered:
            self._add(each, "", release.declaration)
        return replace(release, followed_groups=(GROUP,))


def _type_of(tree: Tree, source: AppSource) -> SourceType:
    """The type that a source in Git states, or else that its directory shows."""
    types: list[SourceType] = ["helm", "kustomize", "directory"]
    explicit = [each for each in types if source.spec.get(each) is not None]
    if source.spec.get("plugin") is not None:
        raise InputError("a plugin renders it")
    if explicit[1:]:
        raise InputError(f"it has both {' and '.join(explicit)}")
    if explicit:
        return explicit[0]
    if tree.kustomization_in(source.directory):
        return "kustomize"
    return "helm" if tree.is_file(joined(source.directory, "Chart.yaml")) else "directory"


def _only_lends_files(spec: dict[str, Any]) -> bool:
    return bool(spec.get("ref")) and not (spec.get("path") or spec.get("chart"))


def override_name(source: AppSource) -> str:
    """The name of the file in a source's directory that overrides its fields for this one Application."""
    return f".argocd-source-{source.application.name}.yaml"


def _has_applications(directory: str) -> bool:
    files: Iterable[str] = (os.path.join(folder, name) for folder, _, names in os.walk(directory) for name in names)
    for file in filter(is_manifest, files):
        with suppress(OSError), open(file, "rb") as stream:
            if b"\nkind: Application" in stream.read():
                return True
    return False
