"""A component's edits, made in its pod template."""

from collections.abc import Iterator

from opfit.data.paths import lookup
from opfit.fitting.components import Workload
from opfit.fitting.run import Run
from opfit.objects.containers import containers
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.profile.profile import Settings
from opfit.results.changes import Cause
from opfit.results.codes import Code
from opfit.results.findings import Finding, listing, warning
from opfit.settings.setting import Edit, Target


def localize(run: Run) -> list[Resource]:
    """Completes the run's profile with what only this release can say, and returns the objects added for it."""
    if not run.sites.context.is_whole:
        return []
    if run.profile.sets("proxy"):
        from opfit.fitting.egress import in_cluster_hosts, proxied_services

        run.findings += proxied_services(run)
        run.profile = run.profile.with_direct_hosts(in_cluster_hosts(run))
    if any(bundle.get("pem") for bundle in run.profile.values_of("caBundle")):
        from opfit.fitting.ca_bundles import add_ca_bundles

        return add_ca_bundles(run)
    return []


def fit_pods(run: Run) -> None:
    for workload in run.sites.workloads:
        _fit_spec(run, workload, run.settings(workload))
    if run.profile.sets("labels") or run.profile.sets("annotations"):
        from opfit.fitting.metadata import fit_metadata

        fit_metadata(run)


def fit_workload(run: Run, workload: Workload, settings: Settings) -> None:
    """Fits one workload alone, with settings that the caller has chosen."""
    _fit_spec(run, workload, settings)
    if any(edit.target is Target.METADATA for edit in settings.edits):
        from opfit.fitting.metadata import MetadataWriter

        MetadataWriter(run).fit_workload(workload, settings.edits)


def _fit_spec(run: Run, workload: Workload, settings: Settings) -> None:
    missed: list[Edit] = []
    if settings.of("podSecurity") or settings.of("securityContext"):
        from opfit.fitting.pod_security import startable

        settings, findings = startable(run, workload, workload.pod.mapping, settings)
        run.findings += findings
    for edit in settings.edits:
        if edit.target is Target.METADATA or not edit.applies_to(workload.pod.mapping):
            continue
        holders = workload.holders(edit.target, edit.container)
        if not holders and edit.target is not Target.EVERY_CONTAINER:
            missed.append(edit)
        for holder in holders:
            field = holder / edit.field
            upstream = field.value
            if edit.field == "imagePullSecrets" and not upstream:
                upstream = workload.inherited_pull_secrets(run.sites.known)
            if (value := _adapted(run, workload, holder, edit).applied_to(upstream)) is not None:
                run.log.set(field, value, Cause(edit.setting.name), may_reshape=edit.replaces)
    run.findings += _missed(workload, missed)
    if settings.pod_security:
        from opfit.fitting.pod_security import level_findings

        run.findings += level_findings(workload, workload.template, settings.pod_security)


def _adapted(run: Run, workload: Workload, holder: Cursor, edit: Edit) -> Edit:
    """The edit for one pod or container. Those of the proxy and the CA depend on more than their own field."""
    if edit.is_egress_env:
        from opfit.fitting.egress import for_container

        return for_container(run, workload, holder, edit)
    if edit.setting.name == "caBundle" and edit.field == "volumes":
        from opfit.fitting.ca_bundles import for_hook

        return for_hook(run.sites.known, workload, edit)
    return edit


def _missed(workload: Workload, edits: list[Edit]) -> Iterator[Finding]:
    by_container: dict[str, list[str]] = {}
    for edit in edits:
        if edit.target is Target.CONTAINER:
            by_container.setdefault(edit.container, []).append(edit.field)
        else:
            message = f"{workload.label} has no {edit.field} to set"
            fix = f"leave it out of that components entry, or give it a later one with {edit.field}: null"
            yield warning(Code.SETTING_UNREACHABLE, workload.cursor, message, fix)
    for name, fields in by_container.items():
        names = listing(lookup(each.value, "name") for each in containers(workload.pod))
        message = f"{workload.label} has no container {name}, so it gets no {' or '.join(fields)}"
        yield warning(Code.CONTAINER_UNMATCHED, workload.pod, message, f"use one of: {names}")
