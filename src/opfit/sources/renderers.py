"""Charts and overlays, through the user's own helm and kustomize."""

import glob
import os
import re
import shutil
import tempfile

from opfit.sources.options import Chart
from opfit.system.errors import InputError
from opfit.system.programs import find_program, program_output

_LOOPBACK = re.compile(r"oci://(?:localhost|127\.[\d.]+|\[::1\])[:/]")


def build_overlay(directory: str) -> str:
    kubectl = None if shutil.which("kustomize") else shutil.which("kubectl")
    command = [kubectl, "kustomize"] if kubectl else [find_program("kustomize", "a Kustomize directory"), "build"]
    return program_output([*command, os.path.abspath(directory)], directory)


def render_chart(chart: Chart, name: str, namespace: str) -> str:
    helm = find_program("helm", "a Helm chart")
    flags = [f"--values={file}" for file in chart.values] + [f"--set={text}" for text in chart.sets]
    flags += [f"--api-versions={version}" for version in chart.api_versions]
    if namespace:
        flags.append(f"--namespace={namespace}")
    if chart.kube_version:
        flags.append(f"--kube-version={chart.kube_version}")
    if chart.is_upgrade:
        flags.append("--is-upgrade")
    with tempfile.TemporaryDirectory(prefix="opfit-") as scratch:
        is_remote = "://" in chart.location
        path = _pull(helm, chart.location, chart.version, scratch) if is_remote else os.path.abspath(chart.location)
        arguments = [name, path] if name else [path]
        return program_output([helm, "template", "--include-crds", *flags, "--", *arguments], chart.location)


def _pull(helm: str, chart: str, version: str, scratch: str) -> str:
    """Apart from rendering, because Helm reports the download on stdout."""
    command = [helm, "pull", chart, f"--destination={scratch}", f"--version={version}"]
    try:
        program_output(command, chart)
    except InputError as error:
        # Docker and crane allow plain HTTP on loopback; Helm has to be told.
        if not (_LOOPBACK.match(chart) and "HTTP response to HTTPS client" in str(error)):
            raise
        program_output([*command, "--plain-http"], chart)
    return glob.glob(os.path.join(glob.escape(scratch), "*"))[0]
