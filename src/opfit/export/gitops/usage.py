"""One use of a chart by a HelmRelease or an Application, as the flags of `helm template` that would repeat it."""

import json
import pathlib
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from opfit.data.paths import Path
from opfit.export.values.proposals import leaves
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.results.codes import Code
from opfit.results.findings import Finding, warning
from opfit.sources.options import Chart


class ChartUse(Struct, frozen=True):
    resource: Resource
    # The section of the resource that names the chart, and where its inline values go.
    path: Path
    values_path: Path
    chart_name: str
    # Its location is empty if the files do not say where Helm can get it.
    chart: Chart
    release_name: str
    namespace: str
    # The chart's directory, if it is in a Git repository.
    git_path: str = ""


class GivenValues:
    """The user's values, gathered as files in `scratch`, so that no secret stands in a command line."""

    def __init__(self, scratch: pathlib.Path) -> None:
        self._scratch = scratch
        self.flags: list[str] = []
        # The keys and the texts that come from a Secret, and must not be copied into a file in Git.
        self.locked: set[Path] = set()
        self.secrets: set[str] = set()
        self.findings: list[Finding] = []
        # The chart's crds/ directory is not deployed.
        self.skips_crds = False

    def add(self, values: dict[str, Any], *, is_secret: bool = False) -> None:
        self.flags.append(f"--values={self._file(json.dumps(values, ensure_ascii=False))}")
        if is_secret:
            self.locked.update(leaves(values))
            self.secrets.update(_texts(values))

    def set(self, key: str, text: str, *, is_literal: bool = False, is_secret: bool = False) -> None:
        """As `--set` reads them, unless `is_literal`."""
        is_typed = re.fullmatch(r"(?i)true|false|null|-?[0-9]+|\{.*\}", text) and not is_literal
        self.flags.append(f"--set={key}={text}" if is_typed else f"--set-file={key}={self._file(text)}")
        if is_secret:
            steps = re.split(r"(?<!\\)\.", key.partition("[")[0])
            self.locked.add(tuple(step.replace("\\.", ".") for step in steps))
            self.secrets.add(text)

    def unread(self, cursor: Cursor, what: str, fix: str) -> None:
        message = f"{cursor.resource.label} takes values from {what}, so the derived ones may miss or replace them"
        self.findings.append(warning(Code.VALUES_UNREAD, cursor, message, fix))

    def _file(self, text: str) -> pathlib.Path:
        file = self._scratch / f"given-{len(self.flags)}"
        file.write_bytes(text.encode())
        return file


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)
