import sys
from typing import Any

import click

from opfit.cli.fleet import fleet_options, from_dir_option, report
from opfit.cli.help import example
from opfit.cli.options import FILE, strict_option, write_secrets_option
from opfit.cli.output import counted, say
from opfit.fleet.fleet import Fleet, Selection
from opfit.fleet.render import RenderedFleet, render_fleet
from opfit.fleet.tree import write_tree
from opfit.output.writer import writing

recreate_option = click.option(
    "--recreate", multiple=True, metavar="Secret/NAME", help="Let this Secret lose a value that you gave."
)


@click.command("render", epilog=example("opfit fleet render --out deploy"))
@fleet_options
@click.option("--out", type=FILE, metavar="DIR", required=True, help="Where DIR/CLUSTER/RELEASE go.")
@click.option("--check", is_flag=True, help="Write nothing, and fail if DIR is out of date.")
@recreate_option
@write_secrets_option
@from_dir_option
@strict_option
def command(fleet: Fleet, selection: Selection, out: str, **flags: Any) -> None:
    """Write a Kustomize directory for each cluster and release, with one file for each object."""
    render_tree(fleet, selection, out, **flags)


def render_tree(
    fleet: Fleet,
    selection: Selection,
    out: str,
    *,
    write_secrets: bool,
    strict: bool,
    check: bool = False,
    **flags: Any,
) -> None:
    """Renders and writes the tree, or with `check` only compares it, and prints the result."""

    def render() -> RenderedFleet:
        rendered = render_fleet(fleet, selection, directory=out, write_secrets=write_secrets, **flags)
        report(rendered.findings, strict=strict)
        return rendered

    if check:
        rendered = render()
    else:
        with writing(out, write_secrets=write_secrets) as writer:
            write_tree(rendered := render(), writer)
    for key, change in rendered.changes.items():
        say(f"{key} would be {change}" if check else f"{change:8} {key}")
    if check and rendered.changes:
        say(f"error: {out} is out of date\n  fix: undo any edit in it, and run this again without --check")
        sys.exit(1)
    say(f"{out} is up to date, with {counted(len(rendered.releases), 'release')}")
