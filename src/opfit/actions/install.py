"""`install`: plan a release against a cluster without writing, and then carry the plan out."""

import dataclasses
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from opfit.actions.in_cluster import release_ref
from opfit.actions.prepare import PreparedRelease, changed_values, checked, decrypted_objects, objects_of, prepare
from opfit.actions.release import Release
from opfit.cluster.client import Client
from opfit.cluster.errors import ApiError
from opfit.cluster.release import install as installing
from opfit.cluster.release.executor import Executor
from opfit.cluster.release.helm_record import HelmRecord, read_helm_record, unknown_values
from opfit.cluster.release.inventory import ReleaseRef, Stored, fits, read_inventory
from opfit.cluster.release.lock import wait_until_free
from opfit.cluster.release.options import InstallOptions as InstallOptions
from opfit.cluster.release.options import ReleaseContext
from opfit.cluster.release.plan import InstallPlan, make_plan
from opfit.cluster.release.predecessor import find_predecessor
from opfit.cluster.release.progress import SILENT, Progress, ReleaseOutcome, Remark, ask
from opfit.cluster.release.recording import pending_inventory
from opfit.cluster.release.removal import data_at_stake
from opfit.data.paths import format_path, lookup
from opfit.fitting import Fitted
from opfit.generated.given import dropped_values
from opfit.objects.crds import defined_kind, is_crd
from opfit.objects.resource import Resource
from opfit.results.codes import Code
from opfit.results.findings import Finding, as_errors, error, has_errors, listing
from opfit.sources.load import as_source
from opfit.sources.options import Chart, Manifests, Source
from opfit.sources.values import read_values
from opfit.system.activity import activity
from opfit.system.errors import InputError
from opfit.system.files import is_stream, read_once


@dataclass(frozen=True)
class PlannedInstall:
    """A release that is fitted, checked and compared with a cluster."""

    client: Client
    release: Release
    context: ReleaseContext
    prepared: PreparedRelease
    # The records of the Helm releases whose place it takes.
    helm: list[HelmRecord]
    findings: list[Finding]
    # There is none where an error was found before the objects could be compared with the cluster.
    plan: InstallPlan | None = None

    @property
    def ref(self) -> ReleaseRef:
        return self.context.release

    @property
    def options(self) -> InstallOptions:
        return self.context.options

    @property
    def fitted(self) -> Fitted:
        return self.prepared.fitted

    @property
    def ok(self) -> bool:
        return not has_errors(self.findings)

    @property
    def hidden_values(self) -> list[str]:
        """The paths of the adopted values that the user's own lack."""
        return [
            format_path(path)
            for each in self.prepared.charts
            for path, value in dropped_values(self.context.adopted_values, each.own_values)
            if lookup(each.record.values, *path) == value
        ]

    def remarks(self) -> Iterator[Remark]:
        """What stays as it is, and why."""
        if self.plan is None:
            return
        steps = self.plan.steps
        if self.options.adopt and not self.plan.stored.version and all(step.live is None for step in steps):
            yield Remark("new", "there is nothing to adopt; a chart names its objects by the release and its namespace")
        if self.context.adopted_values and not self.options.fleet:
            keys = listing(self.context.adopted_values, 6)
            yield Remark("kept", f"the values of the adopted Helm release ({keys}); --reset-values drops them")
        wanted = {step.desired.id.label for step in steps}
        for record in self.helm:
            if left := [each.label for each in record.objects if each.label not in wanted]:
                yield Remark("kept", f"{listing(left)}: Helm made them, and the sources lack them")
        yield from self.plan.remarks()


_DEFAULTS = InstallOptions()


def install(
    client: Client, release: Release, options: InstallOptions = _DEFAULTS, progress: Progress = SILENT
) -> ReleaseOutcome:
    """Plans an install, reports the findings, and applies it unless one is an error."""
    wait_until_free(client, release_ref(client, release), time.monotonic() + options.timeout, progress.note)
    planned = plan_install(client, release, options)
    progress.report(planned.findings)
    return apply_install(planned, progress)


def plan_install(
    client: Client, release: Release, options: InstallOptions = _DEFAULTS, related: Sequence[Resource] = ()
) -> PlannedInstall:
    """Plans an install, and writes nothing. `related` are the objects of releases that will be installed by then."""
    if not release.name:
        raise InputError("a release needs a name to be installed under")
    with activity(f"planning {release.name}") as update:
        stored = read_inventory(client, release_ref(client, release))
        update("reading the sources")
        planned = _prepared_install(client, release, options, related, stored)
        prepared, findings = planned.prepared, planned.fitted.findings
        if not options.skip_checks:
            update("checking")
            findings = checked(client, prepared, related, creates_namespaces=options.create_namespace)
        planned = _with_findings(planned, [*findings, *prepared.loaded.findings, *prepared.loaded.mended])
        update("comparing with the cluster")
        return _compared(planned, stored) if planned.ok else planned


def apply_install(planned: PlannedInstall, progress: Progress = SILENT) -> ReleaseOutcome:
    """Carries out a plan. If the release has changed since, it is compared again. Several may run side by side."""
    client, options = planned.client, planned.options
    executor = Executor(client, progress, time.monotonic() + options.timeout)
    while (plan := planned.plan) and planned.ok:
        for remark in planned.remarks():
            progress.line(*remark)
        at_stake = [*data_at_stake(client, plan.removal.leaving), *plan.overwritten_data]
        ask(progress, "--delete-data deletes:", at_stake, options.dry_run)
        if not options.dry_run:
            ask(progress, "most of the release is deleted:", list(map(str, plan.large_prune)), False)
        executor.findings = list(planned.findings)
        with activity(f"installing {planned.ref.name}"):
            is_done = installing.install(executor, plan)
        if is_done:
            unchanged = [("unchanged", step.desired.id) for step in plan.steps if step.action == "unchanged"]
            return ReleaseOutcome(planned.ref, [*executor.results, *unchanged], executor.findings)
        stored = wait_until_free(client, planned.ref, executor.deadline, progress.note)
        known = planned.findings
        context = dataclasses.replace(
            planned.context, is_upgrade=plan.context.is_upgrade or stored.inventory.is_installed
        )
        earlier = [each for each in known if each not in plan.findings]
        planned = _compared(dataclasses.replace(planned, context=context, findings=earlier), stored)
        progress.report([each for each in planned.findings if each not in known])
    return ReleaseOutcome(planned.ref, findings=planned.findings)


def _prepared_install(
    client: Client, release: Release, options: InstallOptions, related: Sequence[Resource], stored: Stored
) -> PlannedInstall:
    """The fitted release, and whose place it takes.

    Only its objects show that, so a chart is rendered again if another has them than the Helm release of its name.
    """

    def prepared_on(source: Release, helm: list[HelmRecord], is_upgrade: bool) -> PreparedRelease:
        values = _adopted_values(stored, helm, options)
        return prepare(client, source, related, is_upgrade=is_upgrade, values=values, regenerate=options.regenerate)

    def records(releases: Sequence[ReleaseRef]) -> list[HelmRecord]:
        return list(filter(None, (read_helm_record(client, each) for each in releases)))

    if stored.inventory.is_installed:
        prepared, helm, is_upgrade = prepared_on(release, [], True), [], True
        adopts_from = _left_by_earlier_adoption(client, stored)
    else:
        again = replace(release, sources=[_in_memory(as_source(each)) for each in release.sources])
        expected = records([stored.release] if options.adopt else [])
        prepared = prepared_on(again, expected, bool(expected))
        found = find_predecessor(client, stored, prepared.fitted.resources, adopts=options.adopt)
        helm = expected if found.helm_releases == [stored.release] else records(found.helm_releases)
        # An uninstall keeps the values of an earlier adoption, which has retired Helm's record.
        knows_values = options.reset_values or bool(stored.inventory.values)
        if prepared.charts and found.is_running and found.helm_releases and not (helm or knows_values):
            raise unknown_values(found.helm_releases[0], "is gone")
        is_upgrade, adopts_from = found.is_running or bool(helm), [each.release for each in helm]
        if prepared.charts and (helm[:1], is_upgrade) != (expected, bool(expected)):
            prepared = prepared_on(again, helm, is_upgrade)
    context = ReleaseContext(
        stored.release,
        options,
        is_upgrade,
        profile=release.profile.as_document(release.name),
        charts=[each.record for each in prepared.charts],
        adopted_values=_adopted_values(stored, helm, options),
        adopts_from=adopts_from,
        looked_up=prepared.looked_up,
        decrypted=decrypted_objects(prepared),
        value_layers=[layer for each in prepared.loaded.renderings for layer in each.given],
        inputs="".join(each.inputs for each in prepared.loaded.renderings),
        coming_kinds={defined_kind(each) for each in related if is_crd(each)},
        coming_namespaces={each.name for each in related if each.kind == "Namespace"},
    )
    return PlannedInstall(client, release, context, prepared, helm, [])


def _in_memory(source: Source) -> Source:
    """The source with what comes from stdin or a pipe read, so that it can be loaded twice."""
    if isinstance(source, Chart):
        values = [each if isinstance(each, str) and "://" in each else read_values(each) for each in source.values]
        return replace(source, values=values)
    if isinstance(source, Manifests) and source.text is None and is_stream(source.location):
        return replace(source, title="<stdin>" if source.name == "-" else source.name, text=read_once(source.location))
    return source


def _adopted_values(stored: Stored, helm: list[HelmRecord], options: InstallOptions) -> dict[str, Any]:
    """The values of the Helm release that is adopted, or once was. Without them the next install would lose them."""
    if options.reset_values:
        return {}
    if not helm:
        return stored.inventory.values
    if helm[0].chart is None:
        raise unknown_values(helm[0].release, "cannot be read")
    return helm[0].chart.values


def _left_by_earlier_adoption(client: Client, stored: Stored) -> list[ReleaseRef]:
    """The Helm release of the same name and objects, whose record an opfit before 0.2 left in force."""
    record = None
    if stored.inventory.charts is None:
        with suppress(ApiError):
            record = read_helm_record(client, stored.release)
    own = {item.id.label for item in stored.inventory.items if item.id.namespace}
    return [record.release] if record and any(each.label in own for each in record.objects) else []


def _with_findings(planned: PlannedInstall, findings: list[Finding]) -> PlannedInstall:
    findings = planned.release.profile.without_accepted(dict.fromkeys(findings))
    findings = as_errors(findings) if planned.options.strict else findings
    return dataclasses.replace(planned, findings=[*planned.findings, *findings])


def _compared(planned: PlannedInstall, stored: Stored) -> PlannedInstall:
    """The install with its plan against the cluster as it is now."""
    client, context = planned.client, planned.context
    objects = objects_of(client, planned.prepared, context)
    labels = {each.id.label.lower() for each in objects}
    if unknown := [text for text in context.options.recreate if text.lower() not in labels]:
        raise InputError(f"--recreate {listing(unknown)}: the sources have no such object; give it as KIND/NAME")
    plan = make_plan(client, stored, objects, context, changed_values(planned.prepared, stored))
    findings, pending = list(plan.findings), pending_inventory(plan)
    if not fits(replace(pending, profile=context.profile)):
        message = f"the inventory of these {len(pending.items)} objects and their values does not fit in a Secret"
        findings.append(error(Code.RELEASE_TOO_LARGE, None, message, "split them into several releases"))
    return _with_findings(dataclasses.replace(planned, plan=plan), findings)
