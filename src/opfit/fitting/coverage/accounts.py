"""What each workload's ServiceAccount may do, by the roles and bindings in the sources."""

from opfit.fitting.components import Workload
from opfit.objects.catalog import Catalog
from opfit.objects.olm import OLM_GROUP, is_csv
from opfit.objects.rbac import Grant, account_grants, csv_grants, permitted
from opfit.objects.workloads import WORKLOAD_KINDS

_POD_RESOURCES = [
    *((group, f"{kind.lower()}s") for group, kind in WORKLOAD_KINDS if (group, kind) != ("", "DeploymentConfig")),
    # OLM makes another operator's pods from it.
    (OLM_GROUP, "subscriptions"),
]
# Every cluster has these roles, and each of them may create pods.
_BUILT_IN_ROLES = frozenset(("cluster-admin", "admin", "edit"))


def grants_of(workload: Workload, known: Catalog) -> list[Grant]:
    """The effective rules of the workload's account."""
    account = workload.account
    if not is_csv(workload.resource):
        return account_grants(account, workload.namespace, known)
    own = [grant for name, grant in csv_grants(workload.resource) if name == account]
    # OLM puts a bundle's objects into the operator's namespace, whichever they name.
    return [*own, *account_grants(account, "", known)]


def creatable_workloads(grants: list[Grant]) -> list[str]:
    """The resources among pods, deployments, jobs and the like that these grants allow to create."""
    if any(not grant.is_known and grant.role in _BUILT_IN_ROLES for grant in grants):
        return list(dict.fromkeys(resource for _, resource in _POD_RESOURCES))
    return list(dict.fromkeys(name for _, name in permitted(grants, "create", _POD_RESOURCES)))
