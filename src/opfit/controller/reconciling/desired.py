"""The fit of a batch of originals, which one bad port move or image does not spoil for the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from opfit.data.paths import Path
from opfit.fitting.components import Workload
from opfit.fitting.context import Context
from opfit.fitting.engine import Fitted, fit
from opfit.objects.resource import Body, Resource
from opfit.profile.profile import Profile
from opfit.results.findings import Finding, has_errors
from opfit.settings.setting import Target
from opfit.settings.table import SETTINGS


@dataclass
class DesiredState:
    """`body` is None where the object has to stay as it is. `settings` are the fields that the profile sets."""

    body: Body | None
    settings: set[Path] = field(default_factory=set)
    findings: list[Finding] = field(default_factory=list)
    components: list[str] = field(default_factory=list)
    ports: set[str] = field(default_factory=set)


def desired_states(originals: Sequence[Resource], profile: Profile, context: Context) -> list[DesiredState]:
    refused: list[Finding] = []
    while has_errors((fitted := fit(originals, profile, context)).findings):
        errors = [each for each in fitted.findings if each.severity == "error"]
        refused += errors
        blamed = {each.object for each in errors if each.code.startswith("port-")}
        movers = [each for each in fitted.sites.workloads if each.settings(fitted.profile).ports]
        if stopped := [each for each in movers if each.resource.label in blamed] or (movers if blamed else []):
            profile = profile.then({"components": [{"names": [each.name for each in stopped], "ports": None}]})
        elif len(originals) > 1 and not profile.sets("ports"):
            return [
                desired_state
                for original in originals
                for desired_state in desired_states([original], profile, context)
            ]
        else:
            return [DesiredState(None, findings=[e for e in refused if e.object == each.label]) for each in originals]
    return _described(fitted, refused)


def _described(fitted: Fitted, refused: list[Finding]) -> list[DesiredState]:
    found = {resource: DesiredState(resource.body, ports=fitted.met_ports) for resource in fitted.resources}
    by_label = {resource.label: desired_state for resource, desired_state in found.items()}
    for finding in dict.fromkeys((*refused, *fitted.findings)):
        by_label.get(finding.object, next(iter(found.values()))).findings.append(finding)
    for change in fitted.changes:
        if change.cause.setting in SETTINGS and change.cause.setting != "env":
            found[change.site.resource].settings.add(change.site.path)
    for component in fitted.components:
        desired_state = found[component.resource]
        desired_state.components.append(component.name)
        if isinstance(component, Workload):
            names = (edit.field for edit in component.settings(fitted.profile).edits if edit.target is Target.POD)
            desired_state.settings.update((*component.template_path, "spec", name) for name in names)
    return list(found.values())
