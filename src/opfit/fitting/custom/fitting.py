"""A profile's edits, made in every component that is not a workload of its own."""

from collections.abc import Iterator

from opfit.data.paths import ABSENT, format_path, lookup
from opfit.fitting.coverage.gap import accept_hint
from opfit.fitting.custom.discovery import is_found_by_shape
from opfit.fitting.custom.filling import fill_operands
from opfit.fitting.custom.fit_templates import fit_templates
from opfit.fitting.custom.switches import is_count
from opfit.fitting.run import Run
from opfit.objects.crds import properties, schema_at, schema_of
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.results.changes import Cause, Change
from opfit.results.codes import Code
from opfit.results.findings import Finding, listing, warning


def fit_operands(run: Run) -> None:
    """Fit them in rounds, since a section that one round creates may show further fields, as it would to a new fit."""
    components, start = run.sites.components, len(run.log.changes)
    while components:
        bodies = {each.resource: each.resource.body for each in components}
        changes, findings = len(run.log.changes), len(run.findings)
        fill_operands(run, components)
        fit_templates(run, components)
        sites = (change.site for change in run.log.changes[changes:])
        grown = {site.resource for site in sites if lookup(bodies[site.resource], *site.path[:-1]) is None}
        grown = {resource for resource in grown if is_found_by_shape(run.sites, resource)}
        refs = {resource.ref for resource in grown}
        run.findings[findings:] = [each for each in run.findings[findings:] if each.ref not in refs]
        components = run.sites.rediscover(grown)
    run.findings += _replaced_defaults(run, run.log.changes[start:])


def _replaced_defaults(run: Run, changes: list[Change]) -> Iterator[Finding]:
    """Warn where several pods got their first affinity. Operators often spread them until there is one."""
    by_resource: dict[Resource, list[Cursor]] = {}
    for change in changes:
        field = change.site.cursor
        is_first = change.cause == Cause("affinity") and change.old in (ABSENT, None, {})
        may_replace = is_first and field.mapping and "podAntiAffinity" not in field.mapping
        if may_replace and is_found_by_shape(run.sites, field.resource) and _pod_count(run, field) > 1:
            by_resource.setdefault(field.resource, []).append(field)
    for resource, fields in by_resource.items():
        paths = listing((format_path(each.path) for each in fields), 3)
        message = f"{resource.label} now has {paths}, which may replace its operator's way of spreading the replicas"
        fix = "if the operator has a default podAntiAffinity, write that into the resource"
        yield warning(
            Code.DEFAULT_REPLACED, fields[0], message, f"{fix}; or {accept_hint(Code.DEFAULT_REPLACED, fields[0])}"
        )


def _pod_count(run: Run, field: Cursor) -> int:
    """The pods of the nearest section around a field that counts any. An item of a list is one pool of several."""
    resource, crd = field.resource, run.sites.known.crd_of(field.resource)
    root = schema_of(crd, resource.version) if crd else None
    for end in range(len(field.path) - 1, 0, -1):
        path = field.path[:end]
        defaults = {name: lookup(each, "default") for name, each in properties(schema_at(root, *path)).items()}
        pools = Cursor.of(resource, path[:-1]).items() if isinstance(path[-1], int) else [Cursor.of(resource, path)]
        fields = ((defaults | pool.mapping).items() for pool in pools)
        counts = [[value for name, value in each if type(value) is int and is_count(name)] for each in fields]
        if any(counts):
            return sum(max(each) for each in counts if each)
    return 0
