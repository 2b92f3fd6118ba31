"""Charts, through the user's own helm, with its repositories and credentials."""

import base64
import glob
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from opfit.codec.loader import load
from opfit.data.paths import lookup
from opfit.objects.hooks import hook_events
from opfit.objects.resource import Resource
from opfit.sources.chart_address import is_loopback
from opfit.sources.options import Chart, ValuesText
from opfit.sources.values import read_values, without_secrets
from opfit.system.errors import InputError, MissingProgramError
from opfit.system.files import scratch_directory
from opfit.system.programs import find_program, pipe_with, program_output, short_go_run

# Older versions cannot render against a cluster whose objects are not Helm's own.
_OLDEST_HELM = (3, 17)


def helm() -> str:
    return find_program("helm", "a Helm chart")


def is_remote(chart: Chart) -> bool:
    is_path = os.path.exists(chart.location) or chart.location.endswith((".tgz", ".tar.gz"))
    return bool(chart.repo) or "://" in chart.location or not is_path


def is_test(resource: Resource) -> bool:
    """Whether only `helm test` creates this object."""
    events = hook_events(resource)
    return bool(events) and all(event.startswith("test") for event in events)


@cache
def helm_build(program: str) -> str:
    """What a helm says of its own version, such as v3.19.0+g3d8990f."""
    return program_output([program, "version", "--short"], "helm").strip()


def helm_version() -> tuple[int, ...]:
    """The version of the helm on PATH. One that is too old is refused."""
    build = helm_build(helm())
    version = tuple(map(int, re.findall(r"\d+", build)[:3]))
    if version < _OLDEST_HELM:
        oldest = ".".join(map(str, _OLDEST_HELM))
        raise MissingProgramError(f"{helm()} is {build}, and opfit needs Helm {oldest} or later: install a newer one")
    return version


def render_chart(chart: Chart, name: str, namespace: str) -> str:
    with as_local(chart) as local:
        return helm_template(local, name, ["--include-crds", *capability_flags(chart, namespace)])


def helm_template(chart: Chart, name: str, flags: Sequence[str], env: Mapping[str, str] | None = None) -> str:
    """What `helm template` prints for a chart on this machine, with its values and these flags."""
    helm_version()
    values = values_of(chart)
    with ExitStack() as stack:
        pipes = {stack.enter_context(pipe_with(each.text)): each for each in values if isinstance(each, ValuesText)}
        paths = (f"/dev/fd/{descriptor}" for descriptor in pipes)
        command = [helm(), "template", *flags, *(f"--set={text}" for text in chart.sets)]
        command += [f"--values={each if isinstance(each, str) else next(paths)}" for each in values]
        if chart.skips_schema:
            command.append("--skip-schema-validation")
        command += ["--", name or "release-name", os.path.abspath(chart.location)]
        env = {**short_go_run(), **(env or {})}
        try:
            return program_output(command, chart.name, env, pipes=list(pipes))
        except InputError as error:
            names = {f"/dev/fd/{descriptor}": each.name for descriptor, each in pipes.items()}
            complaint = re.sub(r"/dev/fd/\d+", lambda path: names.get(path[0], path[0]), str(error))
            raise InputError(without_secrets(complaint, pipes.values())) from None


def evaluated(expression: str, chart: Chart, templates: Mapping[str, str] | None = None, prelude: str = "") -> Any:
    """The value of a template expression in an empty chart called `probe`, which has only the options of `chart`."""
    # In base64, no character of the result has to pass through YAML.
    result = f"{prelude}\nresult: {{{{ toJson ({expression}) | b64enc }}}}"
    with scratch_directory() as scratch:
        Path(scratch, "Chart.yaml").write_text("{apiVersion: v2, name: probe, version: 1.0.0}")
        Path(scratch, "templates").mkdir()
        for name, text in {**(templates or {}), "result.yaml": result}.items():
            Path(scratch, "templates", name).write_text(text, encoding="utf-8")
        output = helm_template(replace(chart, location=scratch, title=chart.name), "", [])
    return json.loads(base64.b64decode(output.rpartition("result: ")[2]))


def capability_flags(chart: Chart, namespace: str) -> list[str]:
    """The flags that tell `helm template` about the release and its cluster."""
    flags = [f"--api-versions={version}" for version in chart.api_versions]
    if namespace:
        flags.append(f"--namespace={namespace}")
    if chart.kube_version:
        flags.append(f"--kube-version={chart.kube_version}")
    if chart.is_upgrade:
        flags.append("--is-upgrade")
    return flags


def values_of(chart: Chart) -> list[str | ValuesText]:
    """A chart's values, read into memory. A URL stays, since helm fetches it, perhaps through a plugin."""
    return [each if isinstance(each, str) and "://" in each else read_values(each) for each in chart.values]


@contextmanager
def local_chart(chart: Chart) -> Iterator[str]:
    """The path of the chart's directory or archive. A remote chart is there until the block ends."""
    if is_remote(chart):
        with scratch_directory() as scratch:
            yield pull_chart(chart, scratch)
        return
    path = os.path.abspath(chart.location)
    if chart.version and (version := chart_version(path)).removeprefix("v") != chart.version.removeprefix("v"):
        raise InputError(f"{chart.location}: this chart has the version {version}, not {chart.version}")
    yield path


@contextmanager
def as_local(chart: Chart) -> Iterator[Chart]:
    """The same chart with its values read, and a remote one pulled until the block ends."""
    values = values_of(chart)
    with local_chart(chart) as path:
        yield replace(chart, location=path, values=values, repo="", version="", title=chart.name)


def chart_version(path: str) -> str:
    return str(lookup(load(program_output([helm(), "show", "chart", "--", path], path)), "version"))


def pull_chart(chart: Chart, empty_directory: str) -> str:
    """Downloads a chart and gives its path. This is apart from rendering, since Helm reports a download on stdout."""
    command = [helm(), "pull", f"--destination={empty_directory}", f"--version={chart.version}"]
    if chart.repo:
        command.append(f"--repo={chart.repo}")
    try:
        program_output([*command, "--", chart.location], chart.location)
    except InputError as error:
        # `--repo` ignores the login that `helm repo add` has stored.
        if chart.repo and (name := _added_repository(chart.repo)):
            program_output([helm(), "repo", "update", "--", name], chart.location)
            return pull_chart(replace(chart, location=f"{name}/{chart.location}", repo=""), empty_directory)
        # Docker and crane allow plain HTTP on loopback; Helm has to be told.
        if not (is_loopback(chart.location) and "HTTP response to HTTPS client" in str(error)):
            raise InputError(_explained(chart, str(error))) from None
        program_output([*command, "--plain-http", "--", chart.location], chart.location)
    return glob.glob(os.path.join(glob.escape(empty_directory), "*"))[0]


def _added_repository(url: str) -> str:
    """The name under which the user's helm knows a repository, if it does."""
    try:
        added = load(program_output([helm(), "repo", "list", "--output=yaml"], "helm")) or []
    except InputError:
        # Helm 3 fails where there are none.
        return ""
    return next((each["name"] for each in added if each["url"].rstrip("/") == url.rstrip("/")), "")


def _explained(chart: Chart, complaint: str) -> str:
    if chart.repo or "://" in chart.location:
        return re.sub(r"//[^/\s]*@", "//", complaint)
    return f"{complaint}\nthere is no such file, so it was taken for REPO/CHART of a repository that helm knows"
