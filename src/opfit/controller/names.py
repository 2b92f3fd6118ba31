"""What the controller's own objects are called."""

from opfit.cluster.discovery import DEPLOYMENT, Kind
from opfit.profile.model import API_VERSION

NAME = "opfit"
DEFAULT_NAMESPACE = "opfit-system"
CERTIFICATE_SECRET = "opfit-webhook-certificate"
# The label of the pull secrets and CA bundles that the controller puts into other namespaces.
COPIED_FROM = "opfit.dev/copied-from"
FIELD_MANAGER = "opfit-controller"
WEBHOOK_PORT = 9443
METRICS_PORT = 8080

PROFILE = Kind(API_VERSION, "Profile", "profiles", False)
WEBHOOK_KINDS = tuple(
    Kind(
        "admissionregistration.k8s.io/v1", f"{sort}WebhookConfiguration", f"{sort.lower()}webhookconfigurations", False
    )
    for sort in ("Mutating", "Validating")
)
DAEMON_SET = Kind("apps/v1", "DaemonSet", "daemonsets", True)
# Jobs cannot be edited, and ReplicaSets follow their owners, so those are reached through their pods.
WORKLOADS = (
    DEPLOYMENT,
    Kind("apps/v1", "StatefulSet", "statefulsets", True),
    DAEMON_SET,
    Kind("batch/v1", "CronJob", "cronjobs", True),
)
DEPLOYMENT_CONFIG = Kind("apps.openshift.io/v1", "DeploymentConfig", "deploymentconfigs", True)
