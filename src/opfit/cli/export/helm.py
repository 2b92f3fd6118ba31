import os
import re

import click

from opfit.actions.release import Release
from opfit.actions.render import render
from opfit.cli.export import out_option, write_directory
from opfit.cli.options import release_options, strict_option
from opfit.cli.output import report


@click.command("helm")
@release_options
@out_option
@click.option("--version", default="0.1.0", metavar="VERSION", help="The new chart's version. Default: 0.1.0.")
@click.option("--crds-apart", is_flag=True, help="Keep the CRDs out of the release, in crds-apart/.")
@strict_option
def command(release: Release, out: str, version: str, crds_apart: bool, strict: bool) -> None:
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
    write_directory(out, files)
