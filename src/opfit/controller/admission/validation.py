"""Refusing an invalid Profile, or a custom resource that breaks its recipe's rules, with every reason at once."""

from collections.abc import Iterator
from typing import Any

from opfit.checks.facts import Facts
from opfit.checks.port_rules import check_port_rules
from opfit.controller.names import PROFILE
from opfit.data.paths import format_path, lookup
from opfit.objects.resource import Body, Resource
from opfit.profile.load import profile_from_objects
from opfit.profile.validation import profile_problems
from opfit.recipes.library import Recipes
from opfit.results.codes import Code
from opfit.results.findings import Finding
from opfit.system.errors import InputError

_MOST_CAUSES = 100


def validate(body: Body, old: Body | None, recipes: Recipes) -> dict[str, Any]:
    """An AdmissionResponse. An object that was invalid before can still lose its finalizers, or get a label."""
    resource = Resource(body)
    if old is not None and (body.get("spec") == old.get("spec") or lookup(body, "metadata", "deletionTimestamp")):
        return {"allowed": True}
    is_profile = (resource.group, resource.kind) == (PROFILE.group, PROFILE.name)
    findings = list(_profile_findings(resource) if is_profile else check_port_rules([resource], recipes, Facts()))
    errors = [each for each in findings if each.severity == "error"][:_MOST_CAUSES]
    warnings = [f"{each.message} [{each.code}]" for each in findings if each.severity == "warning"][:_MOST_CAUSES]
    if not errors:
        return {"allowed": True, "warnings": warnings}
    causes = [
        {
            "reason": "FieldValueDuplicate" if each.code == Code.PORT_DUPLICATE else "FieldValueInvalid",
            "field": each.path,
            "message": f"{each.message.removeprefix(f'{each.path}: ')} [{each.code}]",
        }
        for each in errors
    ]
    listed = ", ".join(f"{cause['field']}: {cause['message']}" for cause in causes)
    status = {
        "status": "Failure",
        "code": 422,
        "reason": "Invalid",
        "message": f'{resource.kind}.{resource.group} "{resource.name}" is invalid: [{listed}]',
        "details": {"group": resource.group, "kind": resource.kind, "name": resource.name, "causes": causes},
    }
    return {"allowed": False, "status": status, "warnings": warnings}


def _profile_findings(profile: Resource) -> Iterator[Finding]:
    problems = [(format_path(each.path), each.message) for each in profile_problems(profile.body)]
    try:
        profile_from_objects([] if problems else [profile.body])
    except InputError as error:
        problems.append(("spec.images.overrides", str(error)))
    yield from (Finding("error", Code.PROFILE_INVALID, profile.label, path, message) for path, message in problems)
