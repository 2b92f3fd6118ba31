"""`diff`: the plan of an install, as a unified diff."""

from collections.abc import Sequence
from dataclasses import dataclass

from opfit.actions.install import InstallOptions, PlannedInstall, plan_install
from opfit.actions.release import Release
from opfit.cluster.client import Client
from opfit.cluster.release.difference import plan_diff
from opfit.objects.resource import Resource
from opfit.results.findings import Finding, has_errors

_DEFAULTS = InstallOptions(skip_checks=True, create_namespace=True)


@dataclass(frozen=True)
class Difference:
    """`text` is empty where an install would change nothing, and where a finding is an error."""

    text: str
    findings: list[Finding]

    @property
    def ok(self) -> bool:
        return not has_errors(self.findings)


def diff(
    client: Client, release: Release, options: InstallOptions = _DEFAULTS, related: Sequence[Resource] = ()
) -> Difference:
    """By default it runs no checks, and takes it that missing namespaces will be created."""
    return diff_of(plan_install(client, release, options, related))


def diff_of(planned: PlannedInstall) -> Difference:
    if planned.plan is None or not planned.ok:
        return Difference("", planned.findings)
    return Difference("".join(plan_diff(planned.client, planned.plan, planned.options.delete_data)), planned.findings)
