"""Each object against the schema of its kind: a built-in one, or that of a CRD among the sources or in the cluster."""

from collections.abc import Iterable, Iterator

from opfit.checks.builtin import builtin, is_removed
from opfit.checks.cel import rule_faults
from opfit.checks.facts import Facts
from opfit.checks.structure import UNEVALUATED, faults, stored_form
from opfit.data.paths import format_path
from opfit.fitting.catalog import Catalog
from opfit.fitting.components import OLM_GROUP
from opfit.objects.crds import is_crd, is_custom, schema_of, served_versions
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.profile.validation import nearest
from opfit.results.codes import Code
from opfit.results.findings import Finding, error, finding, listing, warning
from opfit.validation.fault import Fault

_METADATA = {"$ref": "meta.v1.ObjectMeta"}


def check_schemas(resources: Iterable[Resource], known: Catalog, facts: Facts) -> Iterator[Finding]:
    unchecked: dict[tuple[str, str], Resource] = {}
    for resource in resources:
        served = facts.serves.get((resource.api_version, resource.kind))
        kinds = builtin().kinds.get(resource.api_version, {})
        if crd := known.crd_of(resource):
            yield from _custom(resource, crd)
        elif not is_custom(resource) and not served and is_removed(resource.api_version, resource.kind):
            message = f"{resource.label} is {resource.api_version}, which Kubernetes has removed"
            yield error(
                Code.API_REMOVED, Cursor.of(resource, ("apiVersion",)), message, "use a newer release of the operator"
            )
        elif served is False or (kinds and resource.kind not in kinds and not served):
            fix = nearest(resource.kind, list(kinds)) if kinds else missing_kind_fix(resource)
            message = (
                f"{'the cluster' if served is False else 'Kubernetes'} has no {resource.kind} in {resource.api_version}"
            )
            yield error(Code.KIND_MISSING, Cursor.of(resource, ("kind",)), message, fix)
        elif resource.kind in kinds:
            yield from _native(resource, kinds[resource.kind], facts)
        else:
            unchecked.setdefault((resource.api_version, resource.kind), resource)
    for (api_version, kind), first in unchecked.items():
        message = f"{kind} ({api_version}) is not checked, as its schema is not at hand"
        yield warning(Code.SCHEMA_UNAVAILABLE, first, message, "add its CRD to the sources, or use --cluster")


def missing_kind_fix(resource: Resource) -> str:
    if resource.group == OLM_GROUP:
        return "OLM is not installed: install it, or give `opfit install` the operator's bundle directory"
    return f"install what provides {resource.group or 'it'} first, or add its CRD to the sources"


def _native(resource: Resource, definition: str, facts: Facts) -> Iterator[Finding]:
    body = {key: value for key, value in resource.outline.items() if key != "status"}
    if is_crd(resource) and isinstance(body.get("spec"), dict):
        body["spec"] = {key: value for key, value in body["spec"].items() if key != "versions"}
    is_newer = facts.version is not None and facts.version > builtin().version
    for fault in faults(body, {"$ref": definition}, native=True):
        may_be_new = fault.code == Code.SCHEMA_UNKNOWN_FIELD or fault.message.startswith("is not one of")
        yield as_finding(resource, fault, is_certain=not (is_newer and may_be_new))


def _custom(resource: Resource, crd: Resource) -> Iterator[Finding]:
    if resource.version not in (versions := served_versions(crd)):
        message = f"{crd.name} does not serve {resource.version}"
        yield error(
            Code.KIND_MISSING, Cursor.of(resource, ("apiVersion",)), message, f"use one of: {listing(versions)}"
        )
        return
    found = list(faults(resource.body.get("metadata"), _METADATA, ("metadata",), native=True))
    schema = schema_of(crd, resource.version)
    if isinstance(schema, dict):
        # The server drops a status that comes with the object.
        body = stored_form(
            {key: value for key, value in resource.body.items() if key != "status"}, schema, defaults=True
        )
        is_closed = crd.version == "v1"
        try:
            found += faults(body, schema | {"x-kubernetes-embedded-resource": True}, closed=is_closed)
            unsound = [each.path for each in found if each.code in (Code.SCHEMA_TYPE, Code.SCHEMA_REQUIRED)]
            found += (
                each for each in rule_faults(body, schema) if not any(p[: len(each.path)] == each.path for p in unsound)
            )
        except (TypeError, AttributeError, KeyError):
            found.append(Fault(UNEVALUATED, (), f"is not checked, as the schema in {crd.label} is malformed"))
    yield from (as_finding(resource, fault) for fault in found)


def as_finding(resource: Resource, fault: Fault, *, is_certain: bool = True) -> Finding:
    where = Cursor(resource, fault.path, None)
    message = f"{format_path(fault.path) or resource.label}: {fault.message}"
    is_error = is_certain and fault.is_refused and fault.code != UNEVALUATED
    return finding("error" if is_error else "warning", fault.code, where, message, fault.fix)
