import click

from opfit.actions.export import export_kustomize
from opfit.actions.release import Release
from opfit.cli.export import out_option, write_directory
from opfit.cli.options import release_options, strict_option
from opfit.cli.output import report


@click.command("kustomize")
@release_options
@out_option
@strict_option
def command(release: Release, out: str, strict: bool) -> None:
    """Write the untouched objects as a base, and the profile's changes as an overlay of guarded patches."""
    export = export_kustomize(release)
    report(export.findings, strict=strict)
    write_directory(out, export.files)
