"""Charts, through the user's own helm, with its repositories and credentials."""

import glob
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from opfit.codec.loader import load
from opfit.data.paths import lookup
from opfit.sources.options import Chart
from opfit.system.errors import InputError
from opfit.system.programs import find_program, program_output

# helm runs for a moment, and would spend much of it collecting garbage.
_GO_GC_PERCENT = "400"
_LOOPBACK = re.compile(r"oci://(?:localhost|127\.[\d.]+|\[::1\])[:/]")


def helm() -> str:
    return find_program("helm", "a Helm chart")


def is_remote(chart: Chart) -> bool:
    is_path = os.path.exists(chart.location) or chart.location.endswith((".tgz", ".tar.gz"))
    return bool(chart.repo) or "://" in chart.location or not is_path


def render_chart(chart: Chart, name: str, namespace: str) -> str:
    with local_chart(chart) as path:
        arguments = [name, path] if name else [path]
        command = [helm(), "template", "--include-crds", *template_flags(chart, namespace), "--", *arguments]
        return program_output(command, chart.name, {"GOGC": os.environ.get("GOGC", _GO_GC_PERCENT)})


def value_flags(chart: Chart) -> list[str]:
    return [f"--values={file}" for file in chart.values] + [f"--set={text}" for text in chart.sets]


def template_flags(chart: Chart, namespace: str) -> list[str]:
    flags = value_flags(chart) + [f"--api-versions={version}" for version in chart.api_versions]
    if namespace:
        flags.append(f"--namespace={namespace}")
    if chart.kube_version:
        flags.append(f"--kube-version={chart.kube_version}")
    if chart.is_upgrade:
        flags.append("--is-upgrade")
    return flags


@contextmanager
def local_chart(chart: Chart) -> Iterator[str]:
    """The path of the chart's directory or archive. A remote chart is there until the block ends."""
    if is_remote(chart):
        with tempfile.TemporaryDirectory(prefix="opfit-") as scratch:
            yield pull_chart(chart, scratch)
        return
    path = os.path.abspath(chart.location)
    if chart.version and (version := chart_version(path)).removeprefix("v") != chart.version.removeprefix("v"):
        raise InputError(f"{chart.location}: this chart has the version {version}, not {chart.version}")
    yield path


@contextmanager
def as_local(chart: Chart) -> Iterator[Chart]:
    """The same chart, with a remote one pulled until the block ends."""
    with local_chart(chart) as path:
        yield replace(chart, location=path, repo="", version="", title=chart.name)


def chart_version(path: str) -> str:
    return str(lookup(load(program_output([helm(), "show", "chart", "--", path], path)), "version"))


def pull_chart(chart: Chart, empty_directory: str) -> str:
    """Gives the archive's path. This is apart from rendering, because Helm reports the download on stdout."""
    command = [helm(), "pull", f"--destination={empty_directory}", f"--version={chart.version}"]
    if chart.repo:
        command.append(f"--repo={chart.repo}")
    try:
        program_output([*command, "--", chart.location], chart.location)
    except InputError as error:
        # Docker and crane allow plain HTTP on loopback; Helm has to be told.
        if not (_LOOPBACK.match(chart.location) and "HTTP response to HTTPS client" in str(error)):
            raise InputError(_explained(chart, str(error))) from None
        program_output([*command, "--plain-http", "--", chart.location], chart.location)
    return glob.glob(os.path.join(glob.escape(empty_directory), "*"))[0]


def _explained(chart: Chart, complaint: str) -> str:
    if chart.repo or "://" in chart.location:
        return re.sub(r"//[^/\s]*@", "//", complaint)
    return f"{complaint}\nthere is no such file, so it was taken for REPO/CHART of a repository that helm knows"
