"""Decides what each source needs, and in which file that can go."""

from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from opfit.actions.export_argocd.charts import ChartEdit, chart_edit, shared_values
from opfit.actions.repository.edits import PlainEdit, edit_of_objects, findings_of
from opfit.actions.repository.jobs import DeclaredRelease, results_of
from opfit.data.paths import assign, format_path, lookup, present
from opfit.export.gitops.argocd import SourceEdit, mirror_fields
from opfit.export.gitops.argocd_kustomize import kustomize_fields
from opfit.objects.resource import Body, Resource
from opfit.output.secrets import SecretOrigin
from opfit.profile.profile import Profile
from opfit.repository.argocd.helm_source import remote_chart
from opfit.repository.argocd.model import AppSource
from opfit.repository.argocd.originals import name_of
from opfit.repository.argocd.reader import ArgoCluster
from opfit.repository.charts import is_floating
from opfit.results.codes import Code
from opfit.results.findings import Finding, listing
from opfit.system.errors import InputError

_NAMESPACE = ("metadata", "namespace")
CONTROLLER_FIX = "leave that to `opfit controller`, or deploy the output of `opfit render`"


class PlacedEdit(Struct, frozen=True, eq=False):
    """One edit in one place: the declaring object, an `.argocd-source` file, or a directory's own manifests."""

    place: Literal["declaration", "override", "manifests"]
    # The sources that it serves, each with what Argo CD has to see of it.
    sources: Mapping[AppSource, SourceEdit]
    edit: SourceEdit = SourceEdit()
    # The fitted manifests, by their positions in the source.
    bodies: Mapping[int, Body] = {}
    secret: SecretOrigin | None = None

    @property
    def source(self) -> AppSource:
        return next(iter(self.sources))


def cannot_carry(sources: list[AppSource], reason: str, fix: str = CONTROLLER_FIX) -> Finding:
    names = listing((each.declaration.name for each in sources), 6)
    message = f"the Application {names} is not fitted, because {reason}"
    return sources[0].declared.declaration.warning(Code.VALUES_CANNOT_CARRY, message, fix)


def template_groups(sources: list[AppSource]) -> list[list[AppSource]]:
    """The sources, with those together that one place in one file declares."""
    groups: dict[object, list[AppSource]] = {}
    for each in sources:
        declared, written = each.declared, each.declared.editable
        key = (declared.overlay or declared.file, name_of(written.body), each.declared_path) if written else each
        groups.setdefault(key, []).append(each)
    return list(groups.values())


class EditPlanner:
    """Fits the `releases`. A source that is not `current` afterwards keeps what an earlier export wrote for it."""

    def __init__(
        self, cluster: ArgoCluster, releases: Mapping[AppSource, DeclaredRelease], profile: Profile, *, is_whole: bool
    ) -> None:
        self._tree, self._releases, self._profile = cluster.checkout.tree, releases, profile
        fitted = list(releases.values()) if profile.spec.keys() - {"accept", "charts"} else []
        charts = results_of(chart_edit, [each for each in fitted if each.deployed.chart], ChartEdit, "deriving values")
        plain = results_of(edit_of_objects, [each for each in fitted if not each.deployed.chart], PlainEdit, "fitting")
        self._charts = charts.values
        self._plain = {e.key: _as_written(plain.values[e.key], e) for e in releases if e.key in plain.values}
        results: dict[str, ChartEdit | PlainEdit] = {**plain.values, **charts.values}
        self.findings = [*charts.unopened, *plain.unopened, *findings_of(fitted, results, is_whole=is_whole)]
        failed = {each.key for each in fitted} - results.keys()
        self.current: set[AppSource] = set()
        self.placements: list[PlacedEdit] = []
        for group in template_groups(cluster.sources):
            ready = [each for each in group if each in releases and each.key not in failed]
            # A template that serves an Application which cannot be judged has to stay as it is.
            if ready == group or (ready and _may_be_apart(group)):
                self.current.update(ready)
                self.placements += self._placed(ready, may_share=ready == group)

    def _placed(self, group: list[AppSource], *, may_share: bool) -> Iterator[PlacedEdit]:
        edits = {}
        for source in group:
            try:
                edits[source] = self._edit_of(source)
            except InputError as error:
                edits[source] = SourceEdit()
                self.findings.append(cannot_carry([source], str(error)))
                continue
            if source.type == "directory" and (plain := self._plain.get(source.key)) and plain.bodies:
                yield PlacedEdit("manifests", {source: SourceEdit()}, bodies=plain.bodies)
        if not any(edits.values()):
            return
        is_written = may_share and group[0].declared.editable is not None
        is_one_source = len({(each.directory, each.type) for each in group}) == 1
        try:
            templated = [edit.as_template(source) for source, edit in edits.items()] if is_written else []
            if is_written and (is_one_source or not _may_be_apart(group)) and _agree(templated):
                yield PlacedEdit("declaration", edits, templated[0], secret=self._secret(group))
                return
            if is_written and not _may_be_apart(group):
                yield self._shared(edits, templated)
                return
        except InputError as error:
            self.findings.append(cannot_carry(group, str(error)))
            return
        for source, edit in edits.items():
            if edit and source.directory:
                yield PlacedEdit("override", {source: edit}, edit, secret=self._secret([source]))
            elif edit:
                reason = "a chart makes it"
                self.findings.append(
                    cannot_carry([source], reason, "put `opfit export values` into the values of that chart")
                )

    def _shared(self, edits: dict[AppSource, SourceEdit], templated: list[SourceEdit]) -> PlacedEdit:
        """What one template can do for Applications that need different things."""
        charts = {source: self._releases[source] for source in edits if source.type == "helm"}
        edit, own, unshared = shared_values(charts, {source: edits[source] for source in charts})
        fields = templated[0].fields if all(each.fields == templated[0].fields for each in templated) else {}
        parts = {
            source: SourceEdit(own[source].values if source in own else {}, fields=each.fields if fields else {})
            for source, each in edits.items()
        }
        if unserved := [each for each in edits if not _agree([parts[each], edits[each]])]:
            keys = [*map(format_path, unshared), *({} if fields else (key for e in templated for key in e.fields))]
            holder = unserved[0].declared.declaration
            message = (
                f"the one template of {holder.label} cannot serve {listing(e.declaration.name for e in unserved)} "
                f"in full, because its Applications differ in what they need in {listing(keys, 6)}"
            )
            fix = "give those an ApplicationSet of their own, or set these keys in each one's value files"
            self.findings.append(holder.warning(Code.VALUES_CANNOT_CARRY, message, fix))
        return PlacedEdit("declaration", parts, replace(edit, fields=fields), secret=self._secret(list(edits)))

    def _edit_of(self, source: AppSource) -> SourceEdit:
        if source.type == "helm":
            return self._chart_edit_of(source)
        plain = self._plain.get(source.key, PlainEdit({}, [], []))
        if plain.bodies and self._profile.namespace_moves:
            raise InputError("Argo CD would delete the objects of a namespace that moves")
        if plain.added:
            message = f"{source.key} needs {listing(Resource(each).label for each in plain.added)}, which it lacks"
            fix = "add that object from the output of `opfit render` to its directory"
            self.findings.append(source.declaration.warning(Code.VALUES_CANNOT_CARRY, message, fix))
        if source.type == "directory" or not plain.bodies:
            return SourceEdit()
        fields, differing = kustomize_fields(self._tree, source, plain.bodies)
        if differing:
            message = f"no patch of {source.key} fits {listing(differing, 4)} in full, as Argo CD's patches run early"
            self.findings.append(source.declaration.warning(Code.VALUES_CANNOT_CARRY, message, CONTROLLER_FIX))
        return SourceEdit(fields=fields)

    def _chart_edit_of(self, source: AppSource) -> SourceEdit:
        found, chart, release = self._charts.get(source.key), remote_chart(source), self._releases[source]
        if found and found.with_tags and chart and chart.version and is_floating(chart):
            message = (
                f"{source.key} follows the chart's versions ({chart.version}), and "
                f"{listing(map(format_path, found.with_tags), 4)} has to hold a tag of the present one, "
                "so the next version would run the old image"
            )
            fix = "pin the chart's version, and export again when you raise it"
            self.findings.append(source.declaration.warning(Code.CHART_FLOATING, message, fix))
        declared, local = release.declared_chart, release.deployed.chart
        if self._profile.chart_mirror and not chart and declared and local and declared.location != local.location:
            message = f"the chart of {source.key} has dependencies that are not in Git, and not in the mirror"
            fix = "run `helm dependency build` there, and commit its charts directory"
            self.findings.append(source.declaration.warning(Code.VALUES_CANNOT_CARRY, message, fix))
        return replace(found.edit if found else SourceEdit(), fields=mirror_fields(source, self._profile.chart_mirror))

    def _secret(self, group: list[AppSource]) -> SecretOrigin | None:
        return next((own.secret for each in group if (own := self._charts.get(each.key)) and own.secret), None)


def _as_written(edit: PlainEdit, source: AppSource) -> PlainEdit:
    """The edit without the destination's namespace, which loading has put into the objects that name none."""
    bodies = {}
    for position, body in edit.bodies.items():
        written = source.objects[position].resource.body
        own = assign(body, _NAMESPACE, present(written, _NAMESPACE)) if not lookup(written, *_NAMESPACE) else body
        if own != written:
            bodies[position] = own
    return replace(edit, bodies=bodies)


def _may_be_apart(group: list[AppSource]) -> bool:
    """Whether each of these sources has a directory in Git, where it can be fitted by itself."""
    return all(each.directory or (each.release is None and not each.spec.get("chart")) for each in group)


def _agree(edits: list[SourceEdit]) -> bool:
    return all((each.values, each.fields) == (edits[0].values, edits[0].fields) for each in edits)
