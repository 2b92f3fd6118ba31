"""The patches that fit the releases of a Flux cluster, by the Kustomization that they go into."""

import os
from collections.abc import Iterator, Sequence

from msgspec import Struct

from opfit.actions.release import Release
from opfit.actions.repository.edits import PlainEdit, edit_of_chart, edit_of_objects, findings_of, is_empty
from opfit.actions.repository.jobs import results_of, selected
from opfit.actions.repository.opening import open_releases
from opfit.codec.loader import load
from opfit.export.gitops.chart_sources import in_mirror
from opfit.export.gitops.helm_release import HelmEdit
from opfit.export.gitops.overlay_tree import BuildChanges, overlay_name
from opfit.export.gitops.patches import ObjectPatch, file_stems, object_patch
from opfit.export.gitops.post_renderers import exposes_secret_data
from opfit.export.gitops.variables import freezes_secret, with_variables
from opfit.export.kustomize import guarded_patch
from opfit.export.selectors import Selectors
from opfit.objects.resource import Body, Resource
from opfit.objects.secrets import is_encrypted
from opfit.output.names import slug
from opfit.profile.profile import Profile
from opfit.repository.flux.objects import HELM_GROUP, SOURCE_GROUP, Applied
from opfit.repository.flux.reader import Build, FluxCluster
from opfit.repository.model import Declaration
from opfit.repository.tree import Tree
from opfit.results.codes import Code
from opfit.results.findings import Finding, has_errors


class ClusterOptions(Struct, frozen=True):
    """The flags of `export flux --path`."""

    path: str
    out: str
    # The releases to fit anew, each by its name, perhaps with its namespace and kind. The others keep their files.
    only: Sequence[str] = ()
    kube_version: str = ""
    api_versions: Sequence[str] = ()


class ClusterEdits(Struct, frozen=True):
    """What fitting changes in each release, by the release's key."""

    charts: dict[str, HelmEdit]
    plain: dict[str, PlainEdit]
    # "unchanged", "skipped" or "unopened". Only the first kind is fitted anew.
    outcomes: dict[Declaration, str]
    findings: list[Finding]


def cluster_edits(cluster: FluxCluster, given: Release, options: ClusterOptions) -> ClusterEdits:
    deployed, profile = cluster.deployed(), given.profile
    declarations = [*(each.declaration for each in deployed.releases), *cluster.unopened]
    chosen = selected(declarations, options.only)
    if is_empty(profile):
        # An empty profile needs no chart, and leaves even what an export of single files wrote into the bases.
        return ClusterEdits({}, {}, {each: "unchanged" if each in chosen else "skipped" for each in declarations}, [])
    opened = open_releases(deployed, given, options.kube_version, options.api_versions)
    releases = [each for each in opened.releases if each.deployed.declaration in chosen]
    charts = results_of(edit_of_chart, [each for each in releases if each.deployed.chart], HelmEdit, "deriving values")
    plain = results_of(edit_of_objects, [each for each in releases if not each.deployed.chart], PlainEdit, "fitting")
    edits: dict[str, HelmEdit | PlainEdit] = {**plain.values, **charts.values}
    places = {(each.file, each.line) for each in chosen}
    of_reading = [
        each for each in (*opened.findings, *plain.unopened, *charts.unopened) if (each.file, each.line) in places
    ]
    findings = [*profile.without_accepted(of_reading), *findings_of(releases, edits, is_whole=not options.only)]
    outcomes = {
        each: "unchanged" if each.key in edits else "unopened" if each in chosen else "skipped" for each in declarations
    }
    return ClusterEdits(charts.values, plain.values, outcomes, findings)


class PatchMaker:
    """Turns the releases' edits into patches. `actual` has the last export in `out`."""

    def __init__(self, cluster: FluxCluster, edits: ClusterEdits, profile: Profile, actual: Tree, out: str) -> None:
        self._cluster, self._charts, self._plain, self._profile = cluster, edits.charts, edits.plain, profile
        self._current = {each.key for each, outcome in edits.outcomes.items() if outcome == "unchanged"}
        self._declared = {each.object: each.release.declaration for each in cluster.helm_releases}
        self._chart_sources = {each.chart_source.source for each in cluster.helm_releases}
        self._earlier = _earlier_files(actual, out, overlay_name(cluster.builds[0].declaration))
        self._added: set[str] = set()
        self.findings = list(edits.findings)
        # As in `ClusterEdits`, with "fitted" for each release that has got a patch.
        self.outcomes = dict(edits.outcomes)
        # The names of the patches that hold a secret.
        self.with_secrets: set[str] = set()

    def changes(self) -> dict[Build, BuildChanges]:
        if has_errors(self.findings):
            return {each: BuildChanges() for each in self._cluster.builds}
        return {each: self._changes_of(each) for each in self._cluster.builds}

    def _changes_of(self, built: Build) -> BuildChanges:
        changes, stems = BuildChanges(), file_stems(built.objects)
        selectors = Selectors(each.built for each in built.objects)
        plain = self._plain.get(built.declaration.key, PlainEdit({}, [], []))
        self._add_objects(changes, built, built.declaration, plain.added)
        for position, applied in enumerate(built.objects):
            for suffix, owner, fitted in self._steps(built, applied, plain.bodies.get(position)):
                name = f"{stems[applied]}{suffix}.yaml"
                if owner.key not in self._current:
                    changes.patches.extend(self._kept(built, applied, name))
                elif fitted is not None:
                    before, after = changes.result_of(applied), with_variables(applied, fitted, built.variables)
                    if before != after and self._is_writable(owner, applied, before, after):
                        changes.patches.append(object_patch(name, applied, before, after, selectors))
                        self.outcomes[owner] = "fitted"
                        if freezes_secret(applied, after):
                            self.with_secrets.add(name)
            if release := self._declared.get(applied):
                self._add_objects(changes, built, release, self._charts.get(release.key, HelmEdit()).added)
        return changes

    def _steps(
        self, built: Build, applied: Applied, fitted: Body | None
    ) -> Iterator[tuple[str, Declaration, Body | None]]:
        """Each patch that an object may get: its file's suffix, the release that it is for, and the object after it."""
        yield "", built.declaration, fitted
        if applied.is_a(HELM_GROUP, "HelmRelease"):
            owner = self._declared.get(applied) or applied.declaration()
            edit = self._charts.get(owner.key)
            body = fitted or applied.resource.body
            yield ".values", owner, edit.applied_to(body, is_recorded=False) if edit else None
        elif applied.is_a(SOURCE_GROUP, "HelmRepository") or (
            applied in self._chart_sources and applied.resource.kind == "OCIRepository"
        ):
            source = applied.resource.with_body(fitted or applied.resource.body)
            yield ".chart", built.declaration, in_mirror(source, self._profile) if self._profile.chart_mirror else None

    def _is_writable(self, owner: Declaration, applied: Applied, before: Body, after: Body) -> bool:
        if is_encrypted(applied.built):
            reason = "SOPS has encrypted it"
        elif exposes_secret_data(applied.built, guarded_patch(Resource(before), Resource(after))):
            reason = "a patch would hold its data"
        else:
            return True
        message = f"{applied.resource.label} is not fitted, because {reason}"
        self.findings += self._profile.without_accepted(
            [owner.warning(Code.VALUES_CANNOT_CARRY, message, "change it in its own file")]
        )
        return False

    def _kept(self, built: Build, applied: Applied, name: str) -> list[ObjectPatch]:
        """The last export's patch, which a release keeps so that a server that is down does not unfit it."""
        text = self._earlier.get(overlay_name(built.declaration), {}).get(name)
        return [ObjectPatch(name, applied, text, None)] if text else []

    def _add_objects(self, changes: BuildChanges, built: Build, owner: Declaration, bodies: list[Body]) -> None:
        """Adds each new object to the first Kustomization that needs it, since two would take it from each other."""
        if owner.key not in self._current:
            earlier = self._earlier.get(overlay_name(built.declaration), {})
            bodies = [load(text) for name, text in earlier.items() if name.endswith(".added.yaml")]
        for body in bodies:
            resource = Resource(body)
            name = f"{slug(resource.kind, resource.namespace, resource.name)}.added.yaml"
            if name not in self._added:
                self._added.add(name)
                changes.added[name] = body


def _earlier_files(tree: Tree, out: str, root: str) -> dict[str, dict[str, str]]:
    """The texts of the last export, by overlay and file. The overlays of the cluster's own directory count as one."""
    files: dict[str, dict[str, str]] = {}
    for path in tree.files_under(out):
        folder = os.path.basename(os.path.dirname(path))
        overlay = root if folder.startswith(f"{root}.") else folder
        files.setdefault(overlay, {})[os.path.basename(path)] = tree.text(path)
    return files
