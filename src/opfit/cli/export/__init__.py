"""`opfit export`: each module here is one format, and is imported only when it is used."""

import click

from opfit.cli.groups import ModuleGroup
from opfit.cli.options import FILE
from opfit.cli.output import counted, say
from opfit.export.directory import Files, replace_directory

out_option = click.option(
    "--out", type=FILE, metavar="DIR", required=True, help="A new directory, or an earlier export."
)


@click.group("export", cls=ModuleGroup, package=__name__)
def command() -> None:
    """Write the fit in a form that another tool takes."""


def write_directory(out: str, files: Files) -> None:
    replace_directory(out, files)
    say(f"wrote {counted(len(files), 'file')} to {out}")
