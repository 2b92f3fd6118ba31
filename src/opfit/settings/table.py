"""Every setting that goes to pods, described once.

The profile's model, its flags and layering, pod templates, custom resources, admission and exported charts are all
derived from these rows.
"""

from typing import Annotated, Literal

from msgspec import Meta

from opfit.settings import ca_bundle, egress, flags, merge, security
from opfit.settings.affinity import AFFINITY_PARTS, merge_affinity
from opfit.settings.default_resources import default_resources_writes
from opfit.settings.kubernetes import (
    Affinity,
    EnvVar,
    HostAlias,
    LabelKey,
    LabelValue,
    ObjectName,
    PullSecret,
    Resources,
    SpreadConstraint,
    Toleration,
    Volume,
    VolumeMount,
)
from opfit.settings.setting import Setting, Target

_ROWS = (
    Setting(
        "imagePullSecrets",
        list[PullSecret],
        layer=merge.appended,
        merge=merge.united,
        flags=(flags.PULL_SECRET,),
    ),
    Setting("tolerations", list[Toleration], layer=merge.appended, merge=merge.tolerations, flags=(flags.TOLERATION,)),
    Setting(
        "nodeSelector",
        dict[LabelKey, LabelValue],
        layer=merge.by_key,
        merge=merge.by_key,
        narrows=True,
        flags=(flags.NODE_SELECTOR,),
    ),
    Setting("affinity", Affinity, merge=merge_affinity, narrows=True),
    Setting("topologySpreadConstraints", list[SpreadConstraint], merge=merge.spread_constraints, narrows=True),
    Setting("priorityClassName", ObjectName),
    Setting("runtimeClassName", ObjectName),
    Setting("hostAliases", list[HostAlias], layer=merge.keyed("ip"), merge=merge.keyed("ip")),
    Setting("imagePullPolicy", Literal["Always", "IfNotPresent", "Never"], Target.EVERY_CONTAINER, in_chart=False),
    Setting(
        "env",
        list[EnvVar],
        Target.CONTAINER,
        layer=merge.by_name,
        merge=merge.by_name,
        top_level=False,
        at_admission=False,
        in_chart=False,
        is_secret=True,
        flags=(flags.ENV,),
    ),
    Setting(
        "resources",
        Resources,
        Target.CONTAINER,
        layer=merge.layered_resources,
        merge=merge.resources,
        top_level=False,
        at_admission=False,
        flags=(flags.RESOURCES,),
    ),
    Setting("volumes", list[Volume], layer=merge.by_name, merge=merge.by_name, at_admission=False, in_chart=False),
    Setting(
        "volumeMounts",
        list[VolumeMount],
        Target.CONTAINER,
        layer=merge.volume_mounts,
        merge=merge.volume_mounts,
        top_level=False,
        at_admission=False,
        in_chart=False,
    ),
    # Only fitting, which knows the selectors, changes a label that is there already.
    Setting(
        "labels",
        dict[LabelKey, LabelValue],
        Target.METADATA,
        layer=merge.by_key,
        merge=merge.where_unset,
        in_chart=False,
        is_replaceable=False,
        flags=(flags.LABEL,),
    ),
    Setting(
        "annotations",
        dict[LabelKey, str],
        Target.METADATA,
        layer=merge.by_key,
        merge=merge.by_key,
        in_chart=False,
        is_replaceable=False,
        flags=(flags.ANNOTATION,),
    ),
    Setting(
        "proxy",
        egress.Proxy,
        Target.EVERY_CONTAINER,
        layer=egress.layered_proxy,
        expand=egress.proxy_writes,
        in_chart=False,
        is_replaceable=False,
        is_secret=True,
        flags=(flags.PROXY, flags.PROXY_SECRET, flags.NO_PROXY),
    ),
    Setting(
        "caBundle",
        ca_bundle.CaBundle,
        Target.EVERY_CONTAINER,
        expand=ca_bundle.ca_bundle_writes,
        in_chart=False,
        is_replaceable=False,
        flags=(flags.CA_FILE, flags.CA_BUNDLE, flags.CA_SECRET),
    ),
    Setting(
        "defaultResources",
        Resources,
        Target.EVERY_CONTAINER,
        layer=merge.layered_resources,
        expand=default_resources_writes,
        in_chart=False,
        is_replaceable=False,
    ),
    Setting(
        "hostNetwork",
        bool,
        expand=security.host_network_writes,
        top_level=False,
        at_admission=False,
        in_chart=False,
        is_replaceable=False,
        flags=(flags.HOST_NETWORK,),
    ),
    Setting(
        "securityContext",
        security.SecurityContext,
        layer=merge.by_key,
        expand=security.security_context_writes,
        at_admission=False,
        in_chart=False,
    ),
    # This comes after every row that could decide whether a pod can meet the level.
    Setting(
        "podSecurity",
        Literal["restricted", "baseline", "openshift"],
        expand=security.pod_security_writes,
        in_chart=False,
        is_replaceable=False,
        flags=(flags.POD_SECURITY,),
    ),
    Setting(
        "replicas",
        Annotated[int, Meta(ge=0, le=2**31 - 1)],
        Target.WORKLOAD,
        top_level=False,
        at_admission=False,
        is_replaceable=False,
    ),
)

SETTINGS = {setting.name: setting for setting in _ROWS}
# The fields that a custom resource may offer for its pods.
OPERAND_FIELDS = (
    *(setting.name for setting in _ROWS if not setting.expand),
    *AFFINITY_PARTS,
    "hostNetwork",
    "dnsPolicy",
    "securityContext",
    "containerSecurityContext",
)
# Those of them that choose a pod's nodes.
PLACEMENT = frozenset(("tolerations", "affinity", "nodeAffinity", "nodeSelector"))
ADMISSION_HINT = "run `opfit controller`, which fits pods as they are created"
