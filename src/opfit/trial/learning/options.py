"""The candidates among an operator's options: those that are set, and those that its help or its image's text names."""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from opfit.cluster.discovery import POD
from opfit.cluster.errors import ApiError
from opfit.data.paths import lookup
from opfit.fitting import Workload
from opfit.objects.containers import PROBES, command_line, runs_a_script
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.trial.learning.candidates import OptionCandidate
from opfit.trial.nodes import TRIAL_KEY
from opfit.trial.running import Runner
from opfit.trial.signs import log_of

_SECONDS_FOR_HELP = 10
_FLAG = re.compile(r"^\s*(?:-\w(?: \S+)?, +)?(--?[A-Za-z][\w.-]+)", re.MULTILINE)
_NAMES_IMAGE = re.compile(
    r"(?:image|img|registry|repository|repo)(?:[-_.](?:name|url|prefix|override))?$|^-*(?:related[-_])?image[-_]",
    re.IGNORECASE,
)
_IS_NO_IMAGE = re.compile(r"pull|secret|policy|tag|version|^-*(?:enable|disable|skip|allow|no)[-_]", re.IGNORECASE)
_NAMES_PORT = re.compile(r"(?:port|addr|address|listen|bind)$", re.IGNORECASE)
_DEFAULT_PORT = re.compile(r"""default:?\s+["']?((?:[\w.]*|\[[:\w]*\]):)?(\d{2,5})\b""")
_WORDS = re.compile(rb"IMAGE|REGISTRY|PORT")
_NAME_BEFORE, _NAME_AFTER = re.compile(rb"[A-Z0-9_]*\Z"), re.compile(rb"[A-Z0-9_]*")
_LONGEST_PART = 48
# The constants of executable formats, which every Go and Python program holds.
_OF_FILE_FORMATS = re.compile(
    r"IMAGE_(?:FILE|SCN|SYM|REL|DLL|SUBSYSTEM|DIRECTORY|COMDAT|DEBUG|DOS|NT|OPTIONAL|SECTION)"
)
_MOST_NAMES = 2000


@dataclass(frozen=True)
class OperatorContainer:
    """A container that runs for real, with its help, and the names in its image that may be env vars."""

    workload: Workload
    container: Cursor
    help: str
    names: list[str]

    @property
    def name(self) -> str:
        return (self.container / "name").text

    def image_options(self, resources: list[Resource], images: set[str]) -> list[OptionCandidate]:
        def may_be_image(name: str, value: str) -> bool:
            is_part = len(value) > 3 and any(
                image == value or image.startswith((f"{value}:", f"{value.removesuffix('/')}/")) for image in images
            )
            return is_part or (not value and _is_for_images(name))

        given = list(self._given(resources))
        found = [each for each in given if may_be_image(each.name, each.current)]
        flags = [name for name, _ in self._unset_flags() if _is_for_images(name)]
        names = [name for name in self._unset_names(given) if "IMAGE" in name or "REGISTRY" in name]
        found += (self._option("arg", name, _role(name)) for name in flags)
        return found + [self._option("env", name, _role(name)) for name in names if not _IS_NO_IMAGE.search(name)]

    def port_options(self, resources: list[Resource]) -> list[OptionCandidate]:
        found = []
        for name, text in self._unset_flags():
            if _NAMES_PORT.search(name) and not name.endswith(("export", "import", "support", "report", "transport")):
                default = _DEFAULT_PORT.search(text)
                host = (default[1] or "") if default else "" if "port" in name.lower() else ":"
                port = int(default[2]) if default else 0
                found.append(self._option("arg", name, "port", form=f"{host}{{port}}", default_port=port))
        names = (
            name for name in self._unset_names(list(self._given(resources))) if re.fullmatch(r"(?:\w+_)?PORT", name)
        )
        # The kubelet tells a pod of the API server by variables with such names.
        return found + [self._option("env", name, "port", form="{port}") for name in names if "KUBERNETES_" not in name]

    def _option(self, kind: Any, name: str, role: str, place: Cursor | None = None, **more: Any) -> OptionCandidate:
        place, workload = place or self.container, self.workload.resource.ref
        return OptionCandidate(
            resource=place.resource,
            path=place.path,
            role=role,
            workload=workload,
            container=self.name,
            kind=kind,
            name=name,
            **more,
        )

    def _given(self, resources: list[Resource]) -> Iterator[OptionCandidate]:
        """The options that the sources set. Each has its value as `current`."""
        for variable in (self.container / "env").items():
            name, value = (variable / "name").text, variable / "value"
            if "valueFrom" not in variable.mapping:
                yield self._option("env", name, _role(name), value, current=value.text)
        line = command_line(self.container)
        for item, following in zip(line, [*line[1:], None], strict=False):
            name, equals, text = item.text.partition("=")
            if _FLAG.fullmatch(name) and equals:
                yield self._option("arg", name, _role(name), item, current=text, lead=f"{name}=")
            elif _FLAG.fullmatch(name) and following and not following.text.startswith("-"):
                yield self._option("arg", name, _role(name), following, current=following.text)
        as_variables = {(each / "configMapRef" / "name").text for each in (self.container / "envFrom").items()}
        mentions = str(self.workload.pod.value)
        for config in resources:
            if config.kind == "ConfigMap" and config.namespace == self.workload.namespace and config.name in mentions:
                for key, entry in Cursor.of(config, ("data",)).fields():
                    yield self._option(
                        "env" if config.name in as_variables else "config", key, _role(key), entry, current=entry.text
                    )

    def _unset_flags(self) -> Iterator[tuple[str, str]]:
        """Each flag of its help that is not set, with the text about it."""
        given = {item.text.partition("=")[0].lstrip("-") for item in command_line(self.container)}
        parts = _FLAG.split(self.help)
        yield from (
            (name, text)
            for name, text in dict(zip(parts[1::2], parts[2::2], strict=True)).items()
            if name.lstrip("-") not in given
        )

    def _unset_names(self, given: list[OptionCandidate]) -> list[str]:
        taken = {each.name for each in given} | {(each / "name").text for each in (self.container / "env").items()}
        in_help = re.findall(r"\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b", self.help)
        return [name for name in dict.fromkeys([*in_help, *self.names]) if name not in taken]


def _is_for_images(name: str) -> bool:
    return bool(_NAMES_IMAGE.search(name)) and not _IS_NO_IMAGE.search(name)


def _role(name: str) -> str:
    return "registry" if "registry" in name.lower() else "image"


def names_in(contents: Iterable[bytes]) -> list[str]:
    """The names in an image's files that may be those of env vars for images and ports, the likeliest first."""
    runs: set[tuple[str, str, str]] = set()
    for chunk in contents:
        for word in _WORDS.finditer(chunk):
            before = _NAME_BEFORE.search(chunk[max(word.start() - _LONGEST_PART, 0) : word.start()])
            after = _NAME_AFTER.match(chunk, word.end(), word.end() + _LONGEST_PART)
            assert before and after, "both match an empty text"
            runs.add((before[0].decode(), word[0].decode(), after[0].decode()))
    ranks: dict[str, int] = {}
    for run in runs:
        for rank, name in _readings(*run):
            ranks[name] = min(rank, ranks.get(name, rank))
    return sorted(ranks, key=lambda name: (ranks[name], name))[:_MOST_NAMES]


def _readings(before: str, word: str, after: str) -> Iterator[tuple[int, str]]:
    """The names that a run of capitals may hold, each with its rank. Go stores strings with nothing between them."""
    if _OF_FILE_FORMATS.match(word + after) or (word == "PORT" and before and not before.endswith("_")):
        return
    starts = {at: at for at in range(len(before) + 1) if before.endswith("_") or at == len(before)}
    starts |= {found.end(): 0 for found in re.finditer(r"IMAGE(?!_)|PORT(?!_)|(?=RELATED_)", before)}
    can_go_on = after.startswith("_") and word != "PORT"
    ends = {at: len(after) - at for at in range(2, len(after) + 1) if can_go_on} | {0: int(can_go_on)}
    for start, skipped in starts.items():
        for end, dropped in ends.items():
            name = before[start:] + word + after[:end]
            if name[0].isalpha() and not name.endswith("_"):
                yield skipped + dropped, name


def help_of(runner: Runner, pod: Resource, container: str) -> str:
    """What a container of a running pod prints for `--help`. A copy of the pod runs it."""
    own = next(each for each in Cursor.of(pod, ("spec", "containers")).items() if (each / "name").text == container)
    if runs_a_script(own):
        return ""
    left_out = (*PROBES, "ports", "lifecycle")
    asking = {key: value for key, value in own.mapping.items() if key not in left_out}
    asking["args"] = [*(own / "args").sequence, "--help"]
    spec = {key: value for key, value in pod.body["spec"].items() if key not in ("nodeName", "initContainers")}
    metadata = {"generateName": "opfit-help-", "namespace": pod.namespace}
    with suppress(ApiError):
        made = Resource(
            runner.client.create(
                POD, {"metadata": metadata, "spec": spec | {"containers": [asking], "restartPolicy": "Never"}}
            )
        )
        binding = {
            "metadata": {"name": made.name, "annotations": {TRIAL_KEY: "bound"}},
            "target": {"name": runner.nodes.real},
        }
        runner.client.request("POST", POD.path(made.namespace, made.name, "binding"), binding)
        started = time.monotonic()
        while not runner.clock.has_waited(_SECONDS_FOR_HELP, started):
            if any(
                each.name == made.name and lookup(each.body, "status", "containerStatuses", 0, "state", "terminated")
                for each in runner.tracker.live(POD)
            ):
                break
            runner.clock.pause()
        return "\n".join(log_of(runner.client, made, container, 5000))
    return ""
