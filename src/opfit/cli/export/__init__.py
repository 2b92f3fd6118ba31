"""`opfit export`: each module here is one format, and is imported only when it is used."""

import importlib
import pkgutil

import click

from opfit.cli.options import FILE
from opfit.cli.output import counted, say
from opfit.export.directory import Files, replace_directory

out_option = click.option(
    "--out", type=FILE, metavar="DIR", required=True, help="A new directory, or an earlier export."
)


class _Formats(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        found: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return found


@click.group("export", cls=_Formats)
def command() -> None:
    """Write the fit in a form that another tool takes."""


def write_directory(out: str, files: Files) -> None:
    replace_directory(out, files)
    say(f"wrote {counted(len(files), 'file')} to {out}")
