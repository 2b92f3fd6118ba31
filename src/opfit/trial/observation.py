"""What one run of an operator showed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from opfit.data.paths import Path, assign, lookup
from opfit.fitting.image_sites import find_images
from opfit.objects.containers import containers
from opfit.objects.cursor import Cursor
from opfit.objects.identity import ObjectRef
from opfit.objects.resource import Body, Resource

# Numbers, hashes, and the suffixes that Kubernetes generates.
_CHANCE = re.compile(
    r"(?<![a-zA-Z0-9])(?:\d+|(?=[a-f]*\d)[0-9a-f]{4,}|[0-9a-f]{8,}|[bcdfghjklmnpqrstvwxz2456789]{5,10})(?![a-zA-Z0-9])"
)
_PULL_SECRETS = re.compile(r"PULL_?SECRET")
_UID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def without_chance(text: str) -> str:
    """A text without the parts that differ from one run to the next."""
    return _CHANCE.sub("", _UID.sub("", text))


class PodKey(NamedTuple):
    """What like pods have in common, from run to run: their workload's kind and namespace, and its name's stem."""

    kind: str
    namespace: str
    stem: str

    @classmethod
    def of(cls, workload: Resource) -> "PodKey":
        name = lookup(workload.body, "metadata", "generateName") or workload.name
        return cls(
            workload.kind, workload.namespace, re.sub("[-.]{2,}", "-", without_chance(name)).strip("-.") or "pod"
        )

    def __str__(self) -> str:
        return f"{self.kind}/{self.stem}"


# The keys that hold an image, by the namespace and name of their ConfigMap.
ImageKeys = dict[tuple[str, str], list[str]]


class Slot(NamedTuple):
    """A place in a pod that can name an image: a container itself, or one of its env vars or flags."""

    container: str
    option: str = ""


@dataclass(frozen=True)
class ObservedPod:
    """One kind of pod, as admission leaves it.

    `owner` is the resource among the sources that it was made for. With `is_injected`, its workload is among the
    sources itself, and `pod` has only the containers that a webhook added. Where `workload` is a ConfigMap that the
    operator made, `pod` has a container for each image in it, which its operands will give to pods of their own.
    """

    key: PodKey
    workload: Resource
    pod: Resource
    owner: Resource | None
    is_injected: bool = False

    @property
    def is_configuration(self) -> bool:
        return self.key.kind == "ConfigMap"

    @property
    def has_settings(self) -> bool:
        """Whether it is a whole pod of the operator's making, and not just some images."""
        return not (self.is_injected or self.is_configuration)

    @property
    def spec(self) -> Body:
        spec: Body = self.pod.body["spec"]
        return spec

    @property
    def labels(self) -> dict[str, str]:
        """The labels by which its workload selects it, or else all of its own."""
        selected = lookup(self.workload.body, "spec", "selector", "matchLabels") if self.key.kind != "Job" else None
        return selected or lookup(self.pod.body, "metadata", "labels") or {}

    @cached_property
    def own_spec(self) -> Body:
        """Its spec without the env vars that hand its pull secrets on, to pods of its own."""
        body = self.pod.body
        for container in containers(Cursor.of(self.pod, ("spec",))):
            kept = [each for each in (container / "env").sequence if not _PULL_SECRETS.search(each["name"])]
            body = assign(body, (*container.path, "env"), kept)
        spec: Body = body["spec"]
        return spec

    @cached_property
    def texts(self) -> dict[Slot, str]:
        return {slot: text for slot, _, text in self._slots()}

    @cached_property
    def images(self) -> dict[Slot, str]:
        """The images that it pulls, and those that it is told of, which its own pods would pull."""
        named = {each.site.path for each in find_images([self.pod]).images if len(each.sites) == 1}
        return {slot: text for slot, path, text in self._slots() if not slot.option or path in named}

    def _slots(self) -> Iterator[tuple[Slot, Path, str]]:
        for container in containers(Cursor.of(self.pod, ("spec",))):
            name = (container / "name").text
            yield Slot(name), (container / "image").path, (container / "image").text
            for variable in (container / "env").items():
                if text := (variable / "value").text:
                    yield Slot(name, (variable / "name").text), (variable / "value").path, text
            for item in (*(container / "command").items(), *(container / "args").items()):
                if flag := re.fullmatch(r"(--?[\w.-]+)=(\S+)", item.text):
                    yield Slot(name, flag[1]), item.path, flag[2]


@dataclass(frozen=True)
class Trouble:
    """Something that went wrong with one of the sources' objects, and what the cluster or the operator said."""

    resource: Resource
    what: str
    said: tuple[str, ...] = ()


@dataclass
class Observation:
    pods: dict[PodKey, ObservedPod] = field(default_factory=dict)
    image_keys: ImageKeys = field(default_factory=dict)
    # The custom resources that the operator was given, and the end of its log.
    resources: list[Resource] = field(default_factory=list)
    said: tuple[str, ...] = ()
    # The operator's own workloads that did not become Ready.
    failures: list[Trouble] = field(default_factory=list)
    refusals: list[Trouble] = field(default_factory=list)
    # Why more pods may be to come.
    open_ends: list[Trouble] = field(default_factory=list)
    # Whether it ended while pods were still changing.
    is_cut_short: bool = False
    # A Ready pod of each workload that ran for real. They run until the next run begins.
    running: dict[ObjectRef, Resource] = field(default_factory=dict)
    # The longest time in which the operator seemed to do nothing, and then made another kind of pod.
    longest_pause: float = 0

    @property
    def has_run(self) -> bool:
        return not self.failures and not self.refusals
