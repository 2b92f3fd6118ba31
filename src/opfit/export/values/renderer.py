"""One chart, rendered again and again by the user's helm, with other values on top each time."""

import base64
import itertools
import json
import os
import re
import shutil
import tarfile
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from opfit.codec.documents import Document, split_documents
from opfit.objects.identity import ObjectRef
from opfit.objects.reader import read_rendered
from opfit.objects.resource import Resource
from opfit.sources.charts import capability_flags, helm_template, is_test, values_of
from opfit.sources.options import Chart, ValuesText
from opfit.system.errors import InputError
from opfit.system.files import is_disk_full

Values = dict[str, Any]


class ObjectId(NamedTuple):
    """An object's place in Helm's output. Unlike its name, that is the same whatever the values are."""

    template: str
    kind: str
    position: int

    @property
    def is_static(self) -> bool:
        """Whether it comes from a `crds/` directory, which Helm installs as it is."""
        return "/templates/" not in self.template


Rendering = dict[ObjectId, Resource]

# Helm renders templates in reverse order of their names, so this one sees what the others have merged into .Values.
_DUMP_FILE = "0-opfit-values.yaml"
_DUMP_KIND = "OpfitValues"
_DUMP = f"{{apiVersion: v1, kind: {_DUMP_KIND}, metadata: {{name: values}}, json: '{{{{ toJson .Values | b64enc }}}}'}}"
_SOURCE = re.compile(r"^# Source: (.*)", re.MULTILINE)


class HelmCall(Struct, frozen=True):
    """How a chart is rendered where it is deployed."""

    # Its location is only used in messages.
    chart: Chart
    # The chart's directory or archive on this machine.
    path: str
    name: str = ""
    namespace: str = ""
    post_render: Callable[[Rendering], Rendering] | None = None
    # Whether anything runs the chart's tests. Otherwise their objects are left out.
    runs_tests: bool = False


class ChartRunner:
    """Renders one chart. Trials use the chart itself, and probes a copy without the schemas, which refuse markers.

    Every method raises InputError with Helm's complaint if the chart refuses the values.
    """

    def __init__(self, call: HelmCall, scratch: Path) -> None:
        self._call = call
        # A pipe can only be read once, and SOPS should only be asked once.
        self.given = values_of(call.chart)
        self._parsed: dict[str, list[Resource]] = {}
        self._first_refs: dict[tuple[str, str], list[ObjectRef]] = {}
        self.count = 0
        self.directory = unpacked(call.path, scratch / "chart")

    def first(self) -> tuple[Rendering, Values]:
        """The objects as they are without opfit, and all values as the templates see them."""
        dump = self.directory / "templates" / _DUMP_FILE
        dump.parent.mkdir(exist_ok=True)
        dump.write_text(_DUMP)
        rendering = self._template(str(self.directory), {})
        dump.unlink()
        for schema in self.directory.rglob("values.schema.json"):
            schema.unlink()
        dumped = [rendering.pop(each).body["json"] for each in list(rendering) if each.kind == _DUMP_KIND]
        values = json.loads(base64.b64decode("".join(dumped)) or "{}")
        return self._post_rendered(rendering), values

    def probe(self, values: Values) -> Rendering:
        return self._post_rendered(self._template(str(self.directory), values))

    def trial(self, values: Values, *, is_upgrade: bool = False) -> Rendering:
        return self._post_rendered(self._template(self._call.path, values, ["--is-upgrade"] if is_upgrade else []))

    def _post_rendered(self, rendering: Rendering) -> Rendering:
        return self._call.post_render(rendering) if self._call.post_render else rendering

    def _template(self, path: str, values: Values, flags: Sequence[str] = ()) -> Rendering:
        call = self._call
        self.count += 1
        derived = ValuesText("the derived values", json.dumps(values, ensure_ascii=False))
        chart = replace(call.chart, location=path, title=call.chart.name, values=[*self.given, derived])
        options = ["--include-crds", *capability_flags(chart, call.namespace), *flags]
        output = helm_template(chart, call.name, options)
        found: dict[tuple[str, str], list[Resource]] = {}
        template = ""
        for document in split_documents(output, call.chart.name):
            if source := _SOURCE.search(document.text) or _SOURCE.search(document.before):
                template = source[1].strip()
            for resource in self._resources(document):
                if call.runs_tests or not is_test(resource):
                    found.setdefault((template, resource.kind), []).append(resource)
        return {
            ObjectId(*key, position): resource
            for key in sorted(found)
            for position, resource in self._positions(key, found[key])
        }

    def _positions(self, key: tuple[str, str], resources: list[Resource]) -> list[tuple[int, Resource]]:
        """Numbers one template's objects of a kind, whose order may be random: by name, as in the first render."""
        resources = sorted(resources, key=lambda each: each.ref)
        first = self._first_refs.setdefault(key, [each.ref for each in resources])
        positions = {ref: position for position, ref in enumerate(first)}
        numbered = {positions.pop(each.ref): each for each in resources if each.ref in positions}
        # A value may have renamed an object, and so may chance.
        free = (position for position in itertools.count() if position not in numbered)
        others = Counter(resources) - Counter(numbered.values())
        return sorted([*numbered.items(), *zip(free, others.elements(), strict=False)], key=lambda each: each[0])

    def _resources(self, document: Document) -> list[Resource]:
        """A document's objects. Most come out the same each time, and can then be compared by identity."""
        text = document.text.rstrip("\n")
        if text not in self._parsed:
            self._parsed[text] = read_rendered(document.text, document.file, self._call.namespace)
            for resource in self._parsed[text]:
                assert resource.origin
                resource.origin.document.first_line = document.first_line
        return self._parsed[text]


def unpacked(chart: str, directory: Path) -> Path:
    """A writable copy of a chart's directory or archive, with its subcharts unpacked too. Gives its root."""
    try:
        if os.path.isdir(chart):
            root = Path(shutil.copytree(chart, directory, ignore=_never_in_a_chart, copy_function=shutil.copyfile))
            for each, _, _ in os.walk(root):
                os.chmod(each, 0o700)
        else:
            with tarfile.open(chart) as archive:
                archive.extractall(directory, filter="data")
            root = next((file.parent for file in directory.glob("*/Chart.yaml")), directory)
    except shutil.Error as error:
        # copytree keeps only the text of each failure, so the first is repeated to get its cause.
        source, copy, _ = error.args[0][0]
        if os.access(source, os.R_OK):
            shutil.copyfile(source, copy)
        file = os.path.relpath(source, chart)
        raise InputError(f"{chart}: cannot read {file} in the chart: it may be a link that leads nowhere") from None
    except (OSError, EOFError, tarfile.TarError) as error:
        if is_disk_full(error):
            raise
        problem = "it is not a chart's archive" if isinstance(error, tarfile.ReadError) else error
        raise InputError(f"{chart}: cannot read the chart: {problem}") from None
    while subchart := next(root.glob("**/charts/[!._]*.tgz"), None):
        with tempfile.TemporaryDirectory(dir=directory.parent) as scratch:
            unpacked(str(subchart), Path(scratch, "chart")).rename(subchart.with_name(f"{subchart.name}.d"))
        subchart.unlink()
    return root


def _never_in_a_chart(_: str, names: list[str]) -> list[str]:
    return [name for name in names if name == ".git"]
