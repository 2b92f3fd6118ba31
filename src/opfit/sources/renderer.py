"""Rendering a chart twice if it can generate values, such as passwords, which then show as the difference."""

import hashlib
import io
import os
import re
import tarfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from opfit.generated.detection import Generated, detect_in_texts
from opfit.sources.charts import evaluated, render_chart
from opfit.sources.given_values import given_values
from opfit.sources.load import ChartRenderer
from opfit.sources.options import Chart, ValuesText

ACTION = re.compile(rb"\{\{(?!-?\s*/\*).*?\}\}", re.DOTALL)
# Sprig's functions whose result is not decided by their arguments.
_GENERATORS = (
    rb"rand[A-Z]\w+",
    rb"gen[A-Z]\w+",
    b"uuidv4",
    b"shuffle",
    b"htpasswd",
    b"bcrypt",
    b"encryptAES",
    b"now",
    b"ago",
)
_SECRET_KIND = re.compile(r"kind\W+Secret\b")
_PART_OF_NAME = re.compile(rb"[\w.$]")


class Rendering(Struct, frozen=True):
    """The text of a chart, and of a second run where that can differ."""

    chart: Chart
    text: str
    again: str | None
    reads_kube_version: bool
    looks_up: bool
    # A digest of the chart's files and values, if it was rendered twice.
    inputs: str = ""
    # The layers of its values, if it hashes a password, which may be among them.
    given: list[Any] = []


class Renderer:
    """Renders a release's charts and remembers them. One that can generate values is rendered twice."""

    def __init__(self, render: ChartRenderer = render_chart) -> None:
        self._render = render
        self.renderings: list[Rendering] = []

    def __call__(self, chart: Chart, name: str, namespace: str) -> str:
        rendering = self.rendering(chart, name, namespace)
        self.renderings.append(rendering)
        return rendering.text

    def rendering(self, chart: Chart, name: str, namespace: str) -> Rendering:
        """Renders a chart that is on this machine."""
        texts = chart_texts(chart.location, chart)
        found = self._rendering(chart, name, namespace, template_actions(texts))
        return replace(found, inputs=hashlib.sha256(b"\0".join(sorted(texts))).hexdigest()[:16] if found.again else "")

    def _rendering(self, chart: Chart, name: str, namespace: str, actions: bytes) -> Rendering:
        again: str | None
        if can_generate(actions):
            text, again = self._two_texts(chart, name, namespace)
        else:
            text, again = self._render(chart, name, namespace), None
        given = given_values(chart) if again and again != text and re.search(rb"htpasswd|bcrypt", actions) else []
        return Rendering(chart, text, again, b"KubeVersion" in actions, b"lookup" in actions, given=given)

    def _two_texts(self, chart: Chart, name: str, namespace: str, second: Chart | None = None) -> tuple[str, str]:
        """Renders the chart and, at the same time, `second` or the chart again."""
        with ThreadPoolExecutor(1) as pool:
            again = pool.submit(self._render, second or chart, name, namespace)
            return self._render(chart, name, namespace), again.result()

    def generated(self, namespace: str) -> Generated:
        """What the charts that have been rendered generate."""
        return detect_in_texts([(each.text, each.again) for each in self.renderings], namespace)


def render_secrets(chart: Chart, name: str, namespace: str) -> str:
    """Only those documents of a chart's render that may hold a Secret, so that the others need not be parsed."""
    return "\n---\n".join(filter(_SECRET_KIND.search, render_chart(chart, name, namespace).split("\n---\n")))


def chart_texts(path: str, chart: Chart) -> list[bytes]:
    """The files of a local chart and its subcharts, and its values."""
    texts = [*_contents(Path(path)), *(text.encode(errors="replace") for text in chart.sets)]
    for values in chart.values:
        texts += [values.text.encode(errors="replace")] if isinstance(values, ValuesText) else _contents(Path(values))
    return texts


def template_actions(texts: list[bytes]) -> bytes:
    """Every `{{ ... }}`, also outside the templates, since `tpl` can run what any file or value holds."""
    return b"\n".join(action for text in texts for action in ACTION.findall(text))


def keywords_in(actions: bytes) -> bytes:
    """The few words of these actions that decide how a chart is rendered. They can stand for all of the actions."""
    others = (word for word in (b"KubeVersion", b"lookup") if word in actions)
    return b" ".join(sorted({*_generators_in(actions), *others}))


def can_generate(actions: bytes) -> bool:
    return any(_generators_in(actions))


def _generators_in(actions: bytes) -> Iterator[bytes]:
    # A pattern that starts with plain text is found many times as fast as one with alternatives.
    for name in _GENERATORS:
        for found in re.finditer(name + rb"\b", actions):
            if not (found.start() and _PART_OF_NAME.match(actions, found.start() - 1)):
                yield found[0]


def default_kube_version() -> tuple[int, int]:
    """The major and minor version that a chart sees where it is given none."""
    major, minor = re.findall(r"\d+", evaluated(".Capabilities.KubeVersion.Version", Chart("helm")))[:2]
    return int(major), int(minor)


def _contents(path: Path) -> Iterator[bytes]:
    """The content of each file at or under a path. One that cannot be read is left for Helm to report."""
    if path.is_dir():
        for folder, _, names in os.walk(path, followlinks=True):
            for name in names:
                yield from _contents(Path(folder, name))
    elif path.is_file() and os.access(path, os.R_OK):
        yield from _unpacked(path.name, path.read_bytes())


def _unpacked(name: str, content: bytes) -> Iterator[bytes]:
    if not name.endswith((".tgz", ".tar.gz")):
        if not name.endswith((".md", "NOTES.txt")):
            yield content
        return
    try:
        with tarfile.open(fileobj=io.BytesIO(content)) as archive:
            for member in archive:
                if member.isfile() and (file := archive.extractfile(member)):
                    yield from _unpacked(member.name, file.read())
    except (tarfile.TarError, EOFError, OSError):
        return
