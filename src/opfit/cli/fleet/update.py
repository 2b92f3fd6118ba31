from typing import Any

import click

from opfit.cli.fleet import fleet_options
from opfit.cli.fleet.lock import insecure_option, print_locked
from opfit.cli.fleet.render import recreate_option, render_tree
from opfit.cli.help import example
from opfit.cli.options import FILE, strict_option, write_secrets_option
from opfit.fleet.fleet import Fleet, Selection
from opfit.fleet.locking import lock_fleet


@click.command("update", epilog=example("opfit fleet update --out deploy"))
@fleet_options
@click.option("--out", type=FILE, metavar="DIR", help="The tree to render. Without it, only the lock is written.")
@recreate_option
@write_secrets_option
@insecure_option
@strict_option
def command(fleet: Fleet, selection: Selection, out: str | None, insecure: bool, **flags: Any) -> None:
    """Bring the lock and the tree along after an edit, such as Renovate's, and move no other pin."""
    print_locked(fleet, lock_fleet(fleet, selection, insecure=insecure, renews=False))
    if out:
        render_tree(fleet, selection, out, **flags)
