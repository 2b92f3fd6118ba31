"""A profile's edits into the fields of custom resources, and a finding for each that has no field."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from opfit.data.paths import ABSENT, keeps_shape, lookup
from opfit.fitting.components import Component
from opfit.fitting.custom.discovery import is_found_by_shape
from opfit.fitting.custom.olm_limits import cannot_carry
from opfit.fitting.custom.operand import FieldBinding, Operand
from opfit.fitting.custom.own_settings import operand_settings
from opfit.fitting.custom.subscriptions import Subscription, replaced_blindly
from opfit.fitting.egress import for_operand
from opfit.fitting.run import Run
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.profile.profile import Settings
from opfit.results.changes import Cause, Site
from opfit.results.codes import Code
from opfit.results.findings import Finding, listing, warning
from opfit.settings.affinity import AFFINITY_PARTS
from opfit.settings.setting import Edit
from opfit.settings.table import ADMISSION_HINT

# The operands that one warning is about, by their resource or themselves, the settings that they lack, and the fix.
_Unreached = dict[tuple[Resource | Operand, str, str], list[Operand]]


class _FieldRequest(NamedTuple):
    operand: Operand
    edit: Edit
    binding: FieldBinding


def fill_operands(run: Run, components: list[Component]) -> None:
    """Write each operand's edits. Several may share one field, so the requests for each field are gathered first."""
    by_field: dict[Site, list[_FieldRequest]] = {}
    unreached: _Unreached = {}
    for operand in components:
        if isinstance(operand, Operand):
            for request in _requests(run, operand, unreached):
                by_field.setdefault(Site(operand.resource, request.binding.place), []).append(request)
    for (_, settings, fix), operands in unreached.items():
        label = operands[0].label
        if len(operands) > 1:
            label = f"{listing((each.name for each in operands), 6)} of {operands[0].resource.label}"
        run.findings.append(
            warning(Code.SETTING_UNREACHABLE, operands[0].cursor, f"{settings} cannot reach {label}", fix)
        )
    for site, requests in by_field.items():
        cursor = Cursor.of(site.resource, requests[0].binding.path)
        try:
            _fill(run, cursor, requests)
        except ValueError as reason:
            names, field = listing(request.operand.name for request in requests), requests[0].edit.field
            message = f"{field} cannot reach {names} of {site.resource.label} through this field: {reason}"
            fix = f"edit it, or {ADMISSION_HINT}"
            run.findings.append(warning(Code.SETTING_UNREACHABLE, cursor, message, fix))


def _requests(run: Run, operand: Operand, unreached: _Unreached) -> list[_FieldRequest]:
    is_named = operand.is_named(run.profile, exactly=bool(operand.ignored_by))
    if operand.ignored_by and not (is_named or operand.is_running):
        return []
    settings = operand_settings(run, operand)
    edits = operand.edits(settings)
    in_order = (edit for field in operand.bindings for edit in edits if edit.binding == field)
    requests = [_FieldRequest(operand, edit, binding) for edit in in_order for binding in operand.bindings_for(edit)]
    if operand.inherits and not is_named:
        return [each for each in requests if lookup(operand.resource.body, *each.binding.path)]
    missing = [
        edit
        for edit in edits
        if edit.value is not None and edit.binding not in operand.bindings and not edit.only_changes
    ]
    if operand.tolerates_all:
        missing = [edit for edit in missing if edit.field != "tolerations" or edit.replaces]
    # One that has fields and no pods only serves other components, which report what they lack themselves.
    if operand.is_running or operand.ignored_by or not operand.bindings:
        _note_unreached(run, operand, missing, settings, unreached)
    patched = (each for each in requests if each.edit.field in operand.patch and not each.binding.overridden_by)
    if fields := [each.edit.field for each in patched]:
        message = f"the patch of {operand.label} sets {listing(fields)} too, and wins over the profile"
        fix = "move those from the patch to the resource's own fields"
        run.findings.append(warning(Code.SETTING_UNREACHABLE, operand.cursor, message, fix))
    if operand.may_be_daemon and not is_named:
        run.findings += _left_wide(run, operand)
    if operand.ignored_by and requests:
        where = operand.resource.label
        message = f"{operand.ignored_by} does not run {operand.name}, and ignores its fields in {where}"
        fix = "if the operator is an older one, say so with --operator-version"
        run.findings.append(warning(Code.COMPONENT_IGNORED, operand.cursor, message, fix))
    return requests


def _left_wide(run: Run, operand: Operand) -> Iterator[Finding]:
    """The settings that it does not get, only because it may be a DaemonSet."""
    own, narrowed = (each.settings(run.profile).edits for each in (operand, replace(operand, daemon=False)))
    if skipped := sorted({edit.setting.name for edit in narrowed} - {edit.setting.name for edit in own}):
        message = f"{operand.label} may be a DaemonSet that has to run on every node, so it gets no {listing(skipped)}"
        fix = f"if it is none, give it those in a components entry for {operand.name}; otherwise add an empty entry"
        yield warning(Code.SETTING_UNREACHABLE, operand.cursor, message, fix)


def _note_unreached(run: Run, operand: Operand, missing: list[Edit], settings: Settings, unreached: _Unreached) -> None:
    names = [str(_cause(edit)) for edit in missing]
    if operand.is_running and any(edit.container for edit in settings.edits):
        names.append("settings for a single container")
    if isinstance(operand, Subscription):
        for name in dict.fromkeys(names):
            run.findings += cannot_carry(run, operand, name)
        for name in sorted({edit.field for edit in settings.edits if edit.replaces} - {"nodeSelector", "resources"}):
            run.findings += cannot_carry(run, operand, "replace", f"the removal of the operator's own {name}")
    elif names:
        can_admit = any(edit.setting.at_admission for edit in missing)
        ways = [way for way in (operand.hint, ADMISSION_HINT if can_admit else "") if way]
        fix = "; or ".join(ways) or "leave it out of that components entry"
        # Without a recipe, the parts of a resource lack a field for one reason, and not all of them need run.
        subject = operand.resource if is_found_by_shape(run.sites, operand.resource) else operand
        unreached.setdefault((subject, listing(names), fix), []).append(operand)


def _fill(run: Run, cursor: Cursor, requests: list[_FieldRequest]) -> None:
    binding, body, cause = requests[0].binding, cursor.resource.body, _cause(requests[0].edit)
    current = binding.current(body)
    first, *others = (
        each._replace(edit=for_operand(run, each.operand, binding.path, current, each.edit))
        if each.edit.is_egress_env and each.operand.is_running
        else each
        for each in requests
    )
    value = first.edit.applied_to(current)
    for _, edit, _ in others:
        if edit.value is not None:
            value = edit.merge(value, edit.value)
    for operand, edit, _ in requests:
        if isinstance(edit.value, str | int) and edit.applied_to(value) != value:
            message = f"{operand.label} shares one {edit.field} with other components, which set it to {value}"
            run.findings.append(warning(Code.SETTING_UNREACHABLE, cursor, message, "give them all the same value"))
    if value is ABSENT:
        value = _cleared(first)
    elif value == current:
        return
    elif isinstance(first.operand, Subscription) and not first.edit.replaces:
        run.findings += replaced_blindly(first.operand, first.edit.field, cursor)
    if not (first.edit.replaces or keeps_shape(current, value)):
        raise ValueError("it holds a value of another shape")
    for path, written in binding.writes(body, value).items():
        run.log.set(Cursor.of(cursor.resource, path), written, cause, may_reshape=True)


def _cause(edit: Edit) -> Cause:
    return Cause(edit.setting.name, edit.field if edit.field in AFFINITY_PARTS else "")


def _cleared(request: _FieldRequest) -> Any:
    """What removes a field's value. Where an absent field would let an inherited value in, that is an empty one."""
    inherited = request.binding.inherited(request.operand.resource.body) or request.binding.crd_default
    if isinstance(request.operand, Subscription):
        # OLM reads an empty podAntiAffinity as the removal of all affinity.
        inherited = {} if request.edit.field in ("nodeSelector", "resources") else None
    return type(inherited)() if isinstance(inherited, dict | list) else ABSENT
