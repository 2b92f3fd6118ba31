"""`install`: plan a release against a cluster without writing, and then carry the plan out."""

import dataclasses
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from opfit.actions.in_cluster import fit_for_cluster, load_for_cluster, release_ref
from opfit.actions.release import Release
from opfit.checks.engine import check
from opfit.cluster.client import Client
from opfit.cluster.release import install as installing
from opfit.cluster.release.desired import desired_objects
from opfit.cluster.release.hooks import hooks_not_run, is_installed
from opfit.cluster.release.inventory import ReleaseRef, read_inventory
from opfit.cluster.release.lock import wait_until_free
from opfit.cluster.release.operation import Operation
from opfit.cluster.release.plan import Plan, make_plan, server_dry_run
from opfit.cluster.release.progress import SILENT, Outcome, Progress
from opfit.cluster.release.removal import announce_removal
from opfit.fitting.engine import Fitted
from opfit.objects.crds import defined_kind, is_crd
from opfit.objects.resource import Resource
from opfit.results.codes import Code
from opfit.results.findings import Finding, as_errors, has_errors, listing, warning
from opfit.sources.load import as_source
from opfit.sources.options import Chart, Package
from opfit.system.errors import InputError, OperationError


@dataclass(frozen=True, kw_only=True)
class InstallOptions:
    """The flags of `opfit install`. `timeout` is in seconds, and `recreate` holds `KIND/NAME`."""

    create_namespace: bool = False
    wait: bool = True
    timeout: float = 300
    dry_run: bool = False
    skip_checks: bool = False
    strict: bool = False
    adopt: bool = False
    delete_data: bool = False
    regenerate: bool = False
    recreate: Sequence[str] = ()


@dataclass(frozen=True)
class PlannedInstall:
    client: Client
    release: Release
    options: InstallOptions
    ref: ReleaseRef
    fitted: Fitted
    findings: list[Finding]
    # There is none where an error was found before the objects could be compared with the cluster.
    plan: Plan | None = None
    new_namespaces: Sequence[str] = ()

    @property
    def ok(self) -> bool:
        return not has_errors(self.findings)


_DEFAULTS = InstallOptions()


def install(
    client: Client, release: Release, options: InstallOptions = _DEFAULTS, progress: Progress = SILENT
) -> Outcome:
    """Plans, reports the findings, and applies unless one is an error."""
    wait_until_free(client, release_ref(client, release), time.monotonic() + options.timeout, progress.note)
    planned = plan_install(client, release, options)
    progress.report(planned.findings)
    return apply_install(planned, progress)


def plan_install(
    client: Client, release: Release, options: InstallOptions = _DEFAULTS, related: Sequence[Resource] = ()
) -> PlannedInstall:
    """Writes nothing. `related` are the objects of releases that will have been installed by then."""
    if not release.name:
        raise InputError("a release needs a name to be installed under")
    ref = release_ref(client, release)
    stored = read_inventory(client, ref)
    sources = list(map(as_source, release.sources))
    is_upgrade = stored.inventory.status != "uninstalled" and stored.inventory.revision > 0
    loading = replace(release, without_olm=release.without_olm or not any(isinstance(s, Package) for s in sources))
    resources = load_for_cluster(client, loading, is_upgrade=is_upgrade)
    own = list(hooks_not_run(resources))
    if charts := [source for source in sources if isinstance(source, Chart)]:
        own += _unstable(resources, load_for_cluster(client, replace(loading, sources=charts), is_upgrade=is_upgrade))
    fitted, reader = fit_for_cluster(client, loading, list(filter(is_installed, resources)), related)
    coming = {each.name for each in related if each.kind == "Namespace"}
    findings = fitted.findings
    if not options.skip_checks:
        facts = reader.facts(fitted)
        crds = [each for each in related if is_crd(each)]
        kinds = set(map(defined_kind, crds))
        facts = dataclasses.replace(
            facts,
            creates_namespaces=options.create_namespace,
            crds=[*facts.crds, *crds],
            serves={
                key: served for key, served in facts.serves.items() if (key[0].partition("/")[0], key[1]) not in kinds
            },
            namespaces=None if facts.namespaces is None else {name: {} for name in coming} | dict(facts.namespaces),
        )
        findings = check(fitted, facts).findings
    findings = [*findings, *release.profile.without_accepted(own)]
    planned = PlannedInstall(client, release, options, ref, fitted, as_errors(findings) if options.strict else findings)
    if not planned.ok:
        return planned
    objects = desired_objects(client, fitted.resources, fitted.sites.known, ref)
    missing = [name for name in installing.missing_namespaces(client, ref, objects) if name not in coming]
    if missing and not options.create_namespace:
        raise OperationError(f"the namespace {listing(missing)} does not exist\nfix: add --create-namespace")
    plan = make_plan(client, stored, objects, adopt=options.adopt)
    if options.dry_run:
        server_dry_run(client, plan)
    return dataclasses.replace(planned, plan=plan, new_namespaces=missing)


def apply_install(planned: PlannedInstall, progress: Progress = SILENT) -> Outcome:
    """If the release has changed since it was planned, it is planned again. Several may run side by side."""
    client, options = planned.client, planned.options
    operation = Operation(client, progress, time.monotonic() + options.timeout)
    while (plan := planned.plan) and planned.ok:
        announce_removal(client, plan.leaving, progress, delete_data=options.delete_data, asks=not options.dry_run)
        unchanged = [("unchanged", step.desired.id) for step in plan.steps if step.action == "unchanged"]
        if options.dry_run:
            for step in (step for step in plan.steps if step.action != "unchanged"):
                operation.done(step.action, step.desired.id)
            for each in (each for each in plan.leaving if each.goes(options.delete_data)):
                operation.done("deleted", each.id)
            return Outcome(planned.ref, [*operation.results, *unchanged], planned.findings)
        profile = planned.release.profile.as_document(planned.ref.name)
        settings = installing.InstallOptions(profile, list(planned.new_namespaces), options.wait, options.delete_data)
        if installing.install(operation, plan, settings):
            return Outcome(planned.ref, [*operation.results, *unchanged], planned.findings)
        wait_until_free(client, planned.ref, operation.deadline, progress.note)
        known, planned = planned.findings, plan_install(client, planned.release, options)
        progress.report([each for each in planned.findings if each not in known])
    return Outcome(planned.ref, findings=planned.findings)


def _unstable(first: list[Resource], second: list[Resource]) -> Iterator[Finding]:
    bodies = {(each.label, each.namespace): each.outline for each in first}
    for each in second:
        if bodies.get((each.label, each.namespace)) != each.outline and is_installed(each):
            message = f"the chart renders {each.label} differently each time, so every install changes it"
            yield warning(
                Code.CHART_UNSTABLE, each, message, "set the generated value, such as a certificate, with --values"
            )
