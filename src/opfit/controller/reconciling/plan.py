"""What each object of a batch should become: the fit of its original. One bad object does not spoil the rest."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from opfit.controller.cache import Cached, Key
from opfit.controller.originals import FittedPaths, Record, RecordedField, changed_fields, value_of
from opfit.controller.reconciling.batches import config_map_names
from opfit.controller.telemetry import log
from opfit.data.paths import ABSENT
from opfit.fitting import Context, Fitted, Workload, fit
from opfit.fitting.operands import Operand
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Body, Resource
from opfit.objects.selectors import has_labels
from opfit.profile.profile import Profile
from opfit.results.codes import Code
from opfit.results.findings import Finding, listing
from opfit.settings.setting import Target
from opfit.settings.table import SETTINGS

_PORT_CODES = frozenset(code for code in Code if code.name.startswith("PORT_"))
# An edit of a field that one of these sets is put back. In the other fields, people add items of their own.
_WHOLE_FIELDS = frozenset(
    name for name, row in SETTINGS.items() if row.expand is None and row.target is not Target.METADATA
) - {"env", "volumes", "volumeMounts"}


@dataclass(frozen=True, order=True)
class Problem:
    """Something that a Profile asks for, and that did not happen. With `is_failure` the Profile is not Ready."""

    namespace: str
    object: str
    code: Code
    message: str
    is_failure: bool = False

    @classmethod
    def of(cls, key: Key, finding: Finding) -> "Problem":
        return cls(key.namespace, str(key), finding.code, finding.text, finding.severity == "error")

    @classmethod
    def failure(cls, key: Key, code: Code, message: str) -> "Problem":
        return cls(key.namespace, str(key), code, message, is_failure=True)


@dataclass
class LiveObject:
    """A live object, and what it was before it was fitted."""

    key: Key
    cached: Cached
    live: Body
    original: Body
    record: Record | None = None
    # Why it may not be fitted, such as "is immutable". It is then only read, or restored if it has a record.
    fixed_because: str = ""
    problems: tuple[Problem, ...] = ()


@dataclass
class ObjectPlan:
    """What one object should become, and the record that leads back."""

    subject: LiveObject
    # None leaves the object as it is.
    desired: Body | None = None
    fields: list[RecordedField] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    components: list[str] = field(default_factory=list)
    # Those of its workloads whose ports the profile moves.
    movers: list[Workload] = field(default_factory=list)
    # The `from` of each port move that found its port in the batch.
    met_ports: frozenset[str] = frozenset()
    # The port moves that would have to change it, although it is fixed.
    blocked_moves: frozenset[str] = frozenset()

    @property
    def moves(self) -> set[str]:
        """The port moves that it is part of, or was until now."""
        return {move for each in self._port_fields for move in each.moves} | self.blocked_moves

    @property
    def changes_ports(self) -> bool:
        live, desired = self.subject.live, self.desired
        return desired is not None and any(
            value_of(live, each) != value_of(desired, each) for each in self._port_fields
        )

    @property
    def _port_fields(self) -> list[RecordedField]:
        recorded = self.subject.record.fields if self.subject.record else []
        return [each for each in (*self.fields, *recorded) if each.moves]


def plan_batch(subjects: Sequence[LiveObject], profile: Profile, context: Context) -> list[ObjectPlan]:
    """A plan for each object. A port move that is refused is left out, and what cannot be fitted stays as it is."""
    try:
        return _plan_together(subjects, profile, context)
    except Exception:
        failed = {each.key: problem for each in subjects if (problem := _crash(each, profile, context))}
        if not failed:
            raise
    rest = plan_batch([each for each in subjects if each.key not in failed], profile, context)
    return [*rest, *(ObjectPlan(each, problems=[failed[each.key]]) for each in subjects if each.key in failed)]


def without_ports(profile: Profile, workloads: Iterable[Workload]) -> Profile:
    return profile.then({"components": [{"names": [each.name for each in workloads], "ports": None}]})


def movers_of(resource: Resource, movers: Sequence[Workload]) -> list[Workload]:
    """The workloads whose port moves reach this object, or all of them where that cannot be told."""
    if resource.kind == "Service":
        selector = Cursor.of(resource, ("spec", "selector")).mapping
        found = [each for each in movers if selector and has_labels(selector, each.labels)]
    elif resource.kind == "ConfigMap":
        found = [each for each in movers if resource.name in config_map_names(each)]
    else:
        found = [each for each in movers if each.resource.ref == resource.ref]
    return found or list(movers)


def crashed(key: Key, error: Exception) -> Problem:
    """Logs an error that an object's own content has caused, and gives its problem."""
    log("cannot be fitted", logging.ERROR, object=key, namespace=key.namespace, error=type(error).__name__)
    return Problem.failure(
        key, Code.VALUE_INVALID, f"{key}, or its recorded original, has a shape that opfit cannot fit"
    )


def _crash(subject: LiveObject, profile: Profile, context: Context) -> Problem | None:
    try:
        _plan_together([subject], profile, context)
    except Exception as error:
        return crashed(subject.key, error)
    return None


def _plan_together(subjects: Sequence[LiveObject], profile: Profile, context: Context) -> list[ObjectPlan]:
    resources = [Resource(each.original) for each in subjects]
    plans = {
        each.ref: ObjectPlan(subject, problems=[*subject.problems])
        for each, subject in zip(resources, subjects, strict=True)
    }
    findings: list[Finding] = []
    met_ports: set[str] = set()
    while resources:
        fitted = fit(resources, profile, context)
        met_ports |= fitted.met_ports
        errors = [each for each in fitted.findings if each.severity == "error"]
        if not errors:
            findings += fitted.findings
            _describe(fitted, [plans[each.ref] for each in resources])
            break
        findings += errors
        refusals = {each.ref for each in errors if each.code in _PORT_CODES}
        if refusals and (movers := _movers(fitted)):
            stopped = [mover for each in resources if each.ref in refusals for mover in movers_of(each, movers)]
            profile = without_ports(profile, stopped or movers)
        else:
            rest = [each for each in resources if not any(error.ref == each.ref for error in errors)]
            resources = rest if len(rest) < len(resources) else []
    for finding in dict.fromkeys(findings):
        # A finding about a related object, such as the operator's Deployment, goes with the first of the batch.
        plan = plans[finding.ref] if finding.ref in plans else next(iter(plans.values()))
        plan.problems.append(Problem.of(plan.subject.key, finding))
    ports = frozenset(met_ports)
    for plan in plans.values():
        plan.met_ports = ports
    return list(plans.values())


def _movers(fitted: Fitted) -> list[Workload]:
    if not fitted.profile.sets("ports"):
        return []
    return [each for each in fitted.sites.workloads if each.settings(fitted.profile).ports]


def _describe(fitted: Fitted, ordered: list[ObjectPlan]) -> None:
    plans = dict(zip(fitted.resources, ordered, strict=True))
    paths = {resource: FittedPaths() for resource in plans}
    # The path of a component whose item is still to be added is that of its list.
    operands = {(each.resource, each.path) for each in fitted.components if isinstance(each, Operand)}
    for change in fitted.changes:
        site, own = change.site, paths[change.site.resource]
        if (site.resource, site.path[:-1]) in operands and isinstance(site.path[-1], int) and change.old is ABSENT:
            own.entries[site.path] = change.new
        elif change.cause.setting == "ports":
            own.moves[site.path] = str(change.cause)
        elif change.cause.setting in _WHOLE_FIELDS and site.resource.kind != "ConfigMap" and not site.span:
            own.settings.add(site.path)
    for component in fitted.components:
        plan = plans[component.resource]
        plan.components += component.names
        if isinstance(component, Workload) and plan.subject.key.is_workload:
            for edit in component.settings(fitted.profile).edits:
                if edit.target is Target.POD and edit.setting.name in _WHOLE_FIELDS:
                    paths[component.resource].settings.add((*component.template_path, "spec", edit.field))
    for mover in _movers(fitted):
        plans[mover.resource].movers.append(mover)
    for resource, plan in plans.items():
        if plan.subject.fixed_because:
            _describe_fixed(plan, resource, frozenset(paths[resource].moves.values()))
        else:
            plan.desired = resource.body
            if resource.body != plan.subject.original:
                plan.fields = changed_fields(plan.subject.original, resource.body, paths[resource])


def _describe_fixed(plan: ObjectPlan, fitted: Resource, moves: frozenset[str]) -> None:
    subject, key = plan.subject, plan.subject.key
    plan.desired = subject.original if subject.record else None
    plan.blocked_moves = moves
    if moves:
        message = f"{key} {subject.fixed_because}, so {listing(sorted(moves))} is not made"
        plan.problems.append(Problem.failure(key, Code.SETTING_UNREACHABLE, message))
    elif fitted.body != subject.original and not subject.cached.is_owned and not subject.problems:
        message = f"{key} {subject.fixed_because}, so it is not fitted"
        plan.problems.append(Problem(key.namespace, str(key), Code.SETTING_UNREACHABLE, message))
