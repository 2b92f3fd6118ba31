"""Every setting that goes to pods, described once.

The profile's model, its flags and layering, pod templates, custom resources, admission and exported charts are all
derived from these rows.
"""

from typing import Annotated, Literal

from msgspec import Meta

from opfit.settings import flags, merge
from opfit.settings.affinity import AFFINITY_PARTS, merge_affinity
from opfit.settings.kubernetes import (
    Affinity,
    EnvVar,
    LabelKey,
    LabelValue,
    ObjectName,
    PullSecret,
    Resources,
    SpreadConstraint,
    Toleration,
)
from opfit.settings.setting import Setting, Target

_ROWS = (
    Setting(
        "imagePullSecrets",
        list[PullSecret],
        layer=merge.appended,
        merge=merge.united,
        flag=flags.PULL_SECRET,
    ),
    Setting("tolerations", list[Toleration], layer=merge.appended, merge=merge.tolerations, flag=flags.TOLERATION),
    Setting(
        "nodeSelector",
        dict[LabelKey, LabelValue],
        layer=merge.by_key,
        merge=merge.by_key,
        narrows=True,
        flag=flags.NODE_SELECTOR,
    ),
    Setting("affinity", Affinity, merge=merge_affinity, narrows=True),
    Setting("topologySpreadConstraints", list[SpreadConstraint], merge=merge.spread_constraints, narrows=True),
    Setting("priorityClassName", ObjectName),
    Setting("runtimeClassName", ObjectName),
    Setting("imagePullPolicy", Literal["Always", "IfNotPresent", "Never"], Target.EVERY_CONTAINER, in_chart=False),
    Setting(
        "env",
        list[EnvVar],
        Target.CONTAINER,
        layer=merge.env,
        merge=merge.env,
        top_level=False,
        at_admission=False,
        in_chart=False,
        is_secret=True,
        flag=flags.ENV,
    ),
    Setting(
        "resources",
        Resources,
        Target.CONTAINER,
        layer=merge.layered_resources,
        merge=merge.resources,
        top_level=False,
        at_admission=False,
        flag=flags.RESOURCES,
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
OPERAND_FIELDS = (*(setting.name for setting in _ROWS if not setting.expand), *AFFINITY_PARTS)
