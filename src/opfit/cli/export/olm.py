import click

from opfit.actions.export import export_olm
from opfit.actions.release import Release
from opfit.cli.export import out_option, write_directory
from opfit.cli.options import release_options, strict_option
from opfit.cli.output import report


@click.command("olm")
@release_options
@out_option
@strict_option
def command(release: Release, out: str, strict: bool) -> None:
    """Write a bundle with its ClusterServiceVersion fitted, and its relatedImages complete."""
    export = export_olm(release, out)
    report(export.findings, strict=strict)
    write_directory(out, export.files)
