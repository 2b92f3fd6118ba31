"""The fields of a pod that admission decodes.

Pods of one template differ in fields such as the name of their token's volume. Without the fields that fitting does
not read they are equal, and one patch serves them all. Which fields it reads follows from the profile's edits.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, TypedDict

import msgspec

from opfit.fitting.pod_alone import DERIVED_FIELDS
from opfit.objects.containers import PROBES
from opfit.profile.profile import Profile
from opfit.settings.setting import Target
from opfit.settings.table import SETTINGS

_IMAGE_FIELDS = ("name", "image", "command", "args", "env", "envFrom", "lifecycle", *PROBES)


class _Fields(msgspec.Struct, omit_defaults=True, gc=False):
    pass


class _Volume(_Fields):
    """A volume that fitting reads: an image, or one that shows its pod an annotation, which may hold one."""

    name: Any = None
    image: Any = None
    downwardAPI: Any = None

    def __post_init__(self) -> None:
        if self.image is None and self.downwardAPI is None:
            self.name = None


class _Metadata(TypedDict, total=False):
    name: str
    generateName: str
    labels: dict[str, str] | None
    annotations: dict[str, str] | None
    ownerReferences: list[Any] | None


class AdmittedPod(_Fields):
    metadata: _Metadata
    spec: msgspec.Raw


PODS = msgspec.json.Decoder(AdmittedPod)


@lru_cache(maxsize=256)
def spec_decoder(profile: Profile) -> msgspec.json.Decoder[Any]:
    """A decoder for the fields of a pod's spec that this profile reads or writes."""
    choices = [(), *((index,) for index in range(len(profile.entries)))]
    edits = [edit for entries in choices for edit in profile.settings_of(entries).at_admission(is_pinned=False).edits]
    if any(edit.condition for edit in edits):
        # A condition may read any field.
        return msgspec.json.Decoder(dict[str, Any])
    of_pod = [edit.field for edit in edits if edit.target is Target.POD]
    of_containers = [edit.field for edit in edits if edit.target in (Target.CONTAINER, Target.EVERY_CONTAINER)]
    derived = [field for name in of_pod for field in DERIVED_FIELDS.get(name, ())]
    container = _struct("Container", _untyped([*_IMAGE_FIELDS, *of_containers]))
    placement = [name for name, row in SETTINGS.items() if row.narrows]
    fields = {"containers": list[container], "initContainers": list[container], "volumes": list[_Volume]}  # type: ignore[valid-type]
    return msgspec.json.Decoder(_struct("Spec", fields | _untyped(["nodeName", *placement, *of_pod, *derived])))


def _untyped(names: Iterable[str]) -> dict[str, Any]:
    return dict.fromkeys(names, Any)


def _struct(name: str, types: dict[str, Any]) -> Any:
    return msgspec.defstruct(name, [(field, model | None, None) for field, model in types.items()], bases=(_Fields,))
