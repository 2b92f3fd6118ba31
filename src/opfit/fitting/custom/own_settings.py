"""An operand's settings, without what would break its pods or hide what its operator sets."""

from msgspec.structs import replace

from opfit.fitting.components import workloads_of
from opfit.fitting.custom.olm_limits import cannot_carry
from opfit.fitting.custom.operand import Operand
from opfit.fitting.custom.subscriptions import Subscription
from opfit.fitting.egress import for_subscription
from opfit.fitting.pod_security import level_findings, startable
from opfit.fitting.run import Run
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.profile.profile import Settings
from opfit.settings.setting import Edit


def operand_settings(run: Run, operand: Operand) -> Settings:
    """The settings to write into the operand's fields. What stands in their way is added to the run's findings."""
    settings = run.settings(operand)
    if isinstance(operand, Subscription):
        return replace(settings, edits=tuple(_beside_csv(run, operand, edit) for edit in settings.edits))
    if not (settings.pod_security or settings.of("securityContext")):
        return settings
    pod = operand.pod_spec()
    findings = list(level_findings(operand, Cursor.of(Resource({"spec": pod})), settings.pod_security))
    if "securityContext" in operand.bindings:
        settings, of_users = startable(run, operand, pod, settings)
        findings += of_users
    if operand.is_running:
        run.findings += findings
    return settings


def _beside_csv(run: Run, subscription: Subscription, edit: Edit) -> Edit:
    """OLM lets a Subscription's env vars win over the ClusterServiceVersion's, and its annotations lose."""
    if edit.is_egress_env:
        return for_subscription(run, subscription, subscription.csv, edit)
    if subscription.csv and edit.field == "annotations":
        for deployment in workloads_of(subscription.csv):
            for key, value in (deployment.template / "metadata" / "annotations").mapping.items():
                if edit.value.get(key, value) != value:
                    run.findings += cannot_carry(
                        run, subscription, "annotations", f"a new value for the annotation {key}"
                    )
    return edit
