"""`uninstall`: remove a release from a cluster."""

import contextlib
import time

from opfit.cluster.client import Client
from opfit.cluster.errors import ApiError
from opfit.cluster.release import uninstall as uninstalling
from opfit.cluster.release.executor import Executor
from opfit.cluster.release.inventory import ReleaseRef, list_inventories
from opfit.cluster.release.listing import list_releases as list_releases
from opfit.cluster.release.lock import wait_until_free
from opfit.cluster.release.progress import SILENT, Progress, ReleaseOutcome, ask
from opfit.cluster.release.removal import data_at_stake
from opfit.cluster.release.uninstall import UninstallOptions as UninstallOptions
from opfit.results.findings import has_errors, listing
from opfit.system.activity import activity
from opfit.system.errors import OperationError

_DEFAULTS = UninstallOptions()


def uninstall(
    client: Client, name: str, namespace: str = "", options: UninstallOptions = _DEFAULTS, progress: Progress = SILENT
) -> ReleaseOutcome:
    """Deletes a release's objects, apart from its data and what is still in use."""
    release, delete_data = ReleaseRef(name, namespace or client.namespace), options.delete_data
    executor = Executor(client, progress, time.monotonic() + options.timeout)
    while True:
        stored = wait_until_free(client, release, executor.deadline, progress.note)
        if not stored.version:
            raise OperationError(
                f"there is no release {name} in the namespace {release.namespace}{_elsewhere(client, name)}"
            )
        if stored.inventory.status == "uninstalled" and not delete_data:
            raise OperationError(f"the release {release} is uninstalled already; --delete-data removes what was kept")
        plan = uninstalling.plan_uninstall(client, stored, options)
        progress.report(plan.findings)
        if has_errors(plan.findings):
            return ReleaseOutcome(release, findings=plan.findings)
        for remark in plan.removal.remarks():
            progress.line(*remark)
        if stored.inventory.values and not delete_data:
            progress.line("kept", "the values of the adopted Helm release: they go only with --delete-data")
        ask(progress, "--delete-data deletes:", list(data_at_stake(client, plan.removal.leaving)), options.dry_run)
        with activity(f"uninstalling {name}"):
            if uninstalling.uninstall(executor, plan):
                return ReleaseOutcome(release, executor.results, plan.findings)


def _elsewhere(client: Client, name: str) -> str:
    """A line that names the namespaces which do have a release of this name."""
    with contextlib.suppress(ApiError):
        if found := [each.release.namespace for each in list_inventories(client, "") if each.release.name == name]:
            return f"\nthere is one of that name in {listing(found)}, which -n would select"
    return ""
