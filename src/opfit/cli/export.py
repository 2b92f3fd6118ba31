import os
import re

import click

from opfit.actions.release import Release
from opfit.actions.render import render
from opfit.cli.options import FILE, release_options, strict_option
from opfit.cli.output import counted, report, say
from opfit.export.directory import Files, replace_directory
from opfit.export.kustomize import kustomize_files
from opfit.export.olm import NOT_A_BUNDLE, bundle_files
from opfit.sources.load import source_kind
from opfit.sources.options import Manifests
from opfit.system.errors import InputError

_out_option = click.option(
    "--out", type=FILE, metavar="DIR", required=True, help="A new directory, or an earlier export."
)


@click.group("export")
def command() -> None:
    """Write a Helm chart, a Kustomize overlay or an OLM bundle."""


@command.command("helm")
@release_options
@_out_option
@click.option("--version", default="0.1.0", metavar="VERSION", help="The new chart's version. Default: 0.1.0.")
@click.option("--crds-apart", is_flag=True, help="Keep the CRDs out of the release, in crds-apart/.")
@strict_option
def helm(release: Release, out: str, version: str, crds_apart: bool, strict: bool) -> None:
    """Write a chart with values for images, placement and ports. The profile gives their defaults.

    The chart is called --name, or after its directory.
    """
    from opfit.export.helm.chart import chart_files

    if not re.fullmatch(r"[0-9]+\.[0-9]+\.[0-9]+(?:[-+][0-9A-Za-z.+-]+)?", version):
        raise click.BadParameter("expected a version such as 1.2.3", param_hint="--version")
    fitted = render(release, complete=True)
    report(fitted.findings, strict=strict)
    name = release.name or "-".join(re.findall("[a-z0-9]+", os.path.basename(os.path.abspath(out)).lower()))
    files, findings = chart_files(fitted, name[:53] or "operator", version, crds_apart=crds_apart)
    report(findings, strict=strict)
    _write(out, files)


@command.command("kustomize")
@release_options
@_out_option
@strict_option
def kustomize(release: Release, out: str, strict: bool) -> None:
    """Write the untouched objects as a base, and the profile's changes as an overlay of guarded patches."""
    fitted = render(release)
    report(fitted.findings, strict=strict)
    _write(out, kustomize_files(fitted))


@command.command("olm")
@release_options
@_out_option
@strict_option
def olm(release: Release, out: str, strict: bool) -> None:
    """Write a bundle with its ClusterServiceVersion fitted, and its relatedImages complete."""
    source, *others = release.sources
    bundle = source.location if isinstance(source, Manifests) else ""
    resources = release.load()
    if others or release.without_olm or source_kind(bundle) not in ("bundle", "directory"):
        raise InputError(NOT_A_BUNDLE)
    if os.path.join(os.path.realpath(out), "").startswith(os.path.join(os.path.realpath(bundle), "")):
        raise InputError(f"--out {out} is inside the bundle: choose a directory beside it")
    fitted = release.fit(resources, complete=True)
    files = bundle_files(bundle, fitted)
    report(fitted.findings, strict=strict)
    _write(out, files)


def _write(out: str, files: Files) -> None:
    replace_directory(out, files)
    say(f"wrote {counted(len(files), 'file')} to {out}")
