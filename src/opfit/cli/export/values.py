import os

import click

from opfit.actions.release import Release
from opfit.cli.options import FILE, release_options, strict_option
from opfit.cli.output import counted, emit, report, say
from opfit.sources.options import Chart
from opfit.system.files import write_file


@click.command("values")
@release_options
@click.option("--out", type=FILE, metavar="FILE", help="Write to this file. Default: stdout.")
@strict_option
def command(release: Release, out: str | None, strict: bool) -> None:
    """Write the values that make a Helm chart render fitted.

    SOURCE is the chart. Give the result to Helm after your own --values.
    """
    from opfit.actions.export_values import export_values

    given = [file for source in release.sources if isinstance(source, Chart) for file in source.values]
    if out and os.path.realpath(out) in map(os.path.realpath, given):
        raise click.UsageError("--out is one of the --values files, and would lose what is in it: name a new file")
    exported = export_values(release)
    report(exported.findings, strict=strict)
    if out and out != "-":
        write_file(out, exported.text)
    else:
        emit(exported.text)
    say(f"the values carry {max(exported.changes - exported.remaining, 0)} of {counted(exported.changes, 'change')}")
