import sys

import click

from opfit.cli.fleet import fleet_options, from_dir_option, report
from opfit.cli.options import FILE, strict_option
from opfit.cli.output import counted, say
from opfit.fleet.fleet import Fleet, Selection
from opfit.fleet.render import render_fleet
from opfit.fleet.tree import stale_releases, write_tree


@click.command("render")
@fleet_options
@click.option("--out", type=FILE, metavar="DIR", required=True, help="Where DIR/CLUSTER/RELEASE go.")
@click.option("--check", is_flag=True, help="Write nothing, and fail if DIR is out of date.")
@click.option("--write-secrets", is_flag=True, help="Write the Secret values that charts generate, once.")
@from_dir_option
@strict_option
def command(
    fleet: Fleet, selection: Selection, out: str, check: bool, write_secrets: bool, from_dir: str | None, strict: bool
) -> None:
    """Write a Kustomize directory for each cluster and release, with one file for each object."""
    rendered = render_fleet(fleet, selection, from_dir=from_dir, write_secrets=write_secrets)
    report(rendered.findings, strict=strict)
    changes = stale_releases(rendered, out) if check else write_tree(rendered, out)
    for key, change in changes.items():
        say(f"{key} would be {change}" if check else f"{change:8} {key}")
    if check and changes:
        say(f"error: {out} is out of date\n  fix: undo any edit in it, and run this again without --check")
        sys.exit(1)
    say(f"{out} is up to date, with {counted(len(rendered.releases), 'release')}")
