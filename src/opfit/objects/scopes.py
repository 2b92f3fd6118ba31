"""Which objects live in a namespace, as far as can be told without a cluster."""

from collections import Counter
from collections.abc import Iterable

from opfit.data.paths import assign, lookup
from opfit.objects.crds import defined_kind, is_crd, is_custom
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.objects.workloads import WORKLOAD_KINDS

_CLUSTER_SCOPED = frozenset(
    """APIService CertificateSigningRequest ClusterRole ClusterRoleBinding ClusterTrustBundle CSIDriver CSINode
    CustomResourceDefinition DeviceClass FlowSchema IngressClass IPAddress MutatingAdmissionPolicy
    MutatingAdmissionPolicyBinding MutatingWebhookConfiguration Namespace Node PersistentVolume PodSecurityPolicy
    PriorityClass PriorityLevelConfiguration ResourceSlice RuntimeClass ServiceCIDR StorageClass
    ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeAttachment
    VolumeAttributesClass""".split()
)


def namespaced(resources: Iterable[Resource], crds: Iterable[Resource] = ()) -> list[Resource]:
    """The objects that live in a namespace.

    A custom resource whose CRD is not at hand counts as namespaced: a server ignores a needless namespace.
    """
    resources = list(resources)
    scopes = {defined_kind(crd): lookup(crd.outline, "spec", "scope") for crd in filter(is_crd, (*crds, *resources))}
    return [
        each
        for each in resources
        if each.name
        and lookup(each.outline, "metadata")
        and not is_builtin_cluster_scoped(each)
        and scopes.get((each.group, each.kind)) != "Cluster"
    ]


def is_builtin_cluster_scoped(resource: Resource) -> bool:
    return resource.kind in _CLUSTER_SCOPED and not is_custom(resource)


def names_namespace(resource: Resource) -> bool:
    return bool(lookup(resource.outline, "metadata", "namespace"))


def write_namespace(resources: Iterable[Resource], namespace: str) -> None:
    """Writes the namespace into the objects that live in one and name none."""
    for resource in namespaced(resources):
        if not names_namespace(resource):
            resource.body = assign(resource.body, ("metadata", "namespace"), namespace)
            resource.namespace = namespace


def own_namespace(resources: list[Resource]) -> str:
    """The namespace of most workloads, or where they name none, the one in which bindings expect their accounts."""
    named = Counter(
        each.namespace for each in resources if each.namespace and (each.group, each.kind) in WORKLOAD_KINDS
    )
    accounts = {each.name for each in resources if each.kind == "ServiceAccount"}
    subjects = [
        subject
        for each in resources
        if each.kind.endswith("RoleBinding")
        for subject in Cursor.of(each, ("subjects",)).items()
    ]
    bound = Counter((each / "namespace").text for each in subjects if (each / "name").text in accounts)
    return next((name for name, _ in (named or bound).most_common() if name), "")
