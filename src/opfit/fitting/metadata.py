"""Labels and annotations, on objects and pod templates. Selectors and claim templates are never changed."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from opfit.fitting.components import Workload
from opfit.fitting.run import Run
from opfit.objects.crds import is_crd
from opfit.objects.cursor import Cursor
from opfit.objects.olm import is_csv
from opfit.results.changes import Cause
from opfit.results.codes import Code
from opfit.results.findings import Finding, warning
from opfit.settings.setting import Edit, Target


def fit_metadata(run: Run) -> None:
    """Set labels and annotations: a workload's from its component, any other object's from the top level."""
    writer = MetadataWriter(run)
    for workload in run.sites.workloads:
        writer.fit_workload(workload, run.settings(workload).edits)
    workloads = {workload.resource for workload in run.sites.workloads if not workload.path}
    edits = [edit for edit in run.profile.settings_of(()).edits if edit.target is Target.METADATA]
    for resource in run.sites.resources:
        if resource.name and resource not in workloads:
            for edit in edits:
                writer.write(Cursor.of(resource, ("metadata", edit.field)), edit)


class MetadataWriter:
    """Writes labels and annotations, but no label that would change what a selector picks."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def fit_workload(self, workload: Workload, edits: tuple[Edit, ...]) -> None:
        for edit in edits:
            if edit.target is Target.METADATA:
                for field in _fields(workload, edit.field):
                    self.write(field, edit)
                if edit.field == "annotations" and is_csv(workload.resource):
                    self._run.findings += self._overwritten_by_olm(workload, edit)

    def _overwritten_by_olm(self, workload: Workload, edit: Edit) -> Iterator[Finding]:
        """Report each annotation that OLM will replace with that of the ClusterServiceVersion."""
        own = Cursor.of(workload.resource, ("metadata", "annotations"))
        of_all = (each.value for each in self._run.profile.settings_of(()).of("annotations"))
        final = own.mapping | (next(of_all, None) or {})
        for key, value in (edit.value or {}).items():
            if final.get(key, value) != value:
                message = f"{workload.label} does not get the annotation {key}: OLM gives it its owner's value"
                yield warning(Code.SETTING_UNREACHABLE, own / key, message, "set it for all components, or not at all")

    def write(self, field: Cursor, edit: Edit) -> None:
        wanted = edit.value
        if edit.field == "labels":
            wanted = {key: value for key, value in wanted.items() if self._may_set(field, key, value)}
        if wanted:
            self._run.log.set(field, field.mapping | wanted, Cause(edit.setting.name))

    def _may_set(self, labels: Cursor, key: str, value: str) -> bool:
        present = labels.mapping.get(key)
        if present == value:
            return True
        if present is not None and (key in self._selected or not self._run.sites.context.is_whole):
            why = f"a selector may need its value {present}"
        elif present is None and value in self._selected.get(key, ()):
            why = "a selector that is meant for others would then pick it"
        else:
            return True
        message = f"{labels.resource.label} does not get the label {key}={value}: {why}"
        self._run.findings.append(warning(Code.SETTING_UNREACHABLE, labels, message, "use a key of your own"))
        return False

    @cached_property
    def _selected(self) -> dict[str, set[str]]:
        """The values that the objects' selectors name, by label key."""
        found: dict[str, set[str]] = {}
        for resource in self._run.sites.resources:
            if not is_crd(resource):
                for key, values in _selector_terms(resource.body, is_selector=False):
                    found.setdefault(key, set()).update(map(str, values))
        return found


def _fields(workload: Workload, name: str) -> Iterator[Cursor]:
    """The workload's own metadata and that of each template below it, which for a CronJob includes its Job's."""
    if workload.path:
        paths = [workload.template_path]
    else:
        paths = [workload.template_path[:end] for end in range(0, len(workload.template_path) + 1, 2)]
    for path in paths:
        yield Cursor.of(workload.resource, (*path, "metadata", name))
    if is_csv(workload.resource) and name == "labels":
        yield workload.cursor / "label"


def _selector_terms(value: Any, *, is_selector: bool) -> Iterator[tuple[str, list[Any]]]:
    if isinstance(value, list):
        for item in value:
            yield from _selector_terms(item, is_selector=is_selector)
    elif isinstance(value, dict):
        if is_selector and "operator" in value and "key" in value:
            yield str(value["key"]), value["values"] if isinstance(value.get("values"), list) else []
            return
        for key, item in value.items():
            if is_selector and isinstance(item, str):
                yield key, [item]
            elif key not in ("nodeSelector", "nodeAffinity"):
                opens_selector = key.lower().endswith(("selector", "selectors"))
                yield from _selector_terms(item, is_selector=is_selector or opens_selector)
