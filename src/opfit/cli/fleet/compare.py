import sys

import click

from opfit.cli.comparison import comparison_text
from opfit.cli.fleet import fleet_options, from_dir_option, report
from opfit.cli.options import FILE, output_option, strict_option
from opfit.cli.output import emit, emit_json
from opfit.fleet.compare import compare_fleet
from opfit.fleet.fleet import Fleet, Selection


@click.command("compare")
@fleet_options
@click.option("--against", type=FILE, metavar="DIR", required=True, help="A tree from an earlier `fleet render`.")
@from_dir_option
@output_option("text", "markdown", "json")
@strict_option
def command(fleet: Fleet, selection: Selection, against: str, from_dir: str | None, output: str, strict: bool) -> None:
    """Say what changes in each release, against an earlier `fleet render`."""
    compared = compare_fleet(fleet, against, selection, from_dir=from_dir)
    report(compared.errors)
    if output == "json":
        rows = [
            dict(zip(("cluster", "release"), key.split("/"), strict=True)) | each.as_json(strict=strict)
            for key, each in compared.releases.items()
        ]
        emit_json({"releases": rows})
    else:
        # A release that changes in the same way on several clusters is shown once.
        keys: dict[str, list[str]] = {}
        for key, each in compared.releases.items():
            keys.setdefault(comparison_text(each, output), []).append(f"`{key}`" if output == "markdown" else key)
        emit("\n".join(f"## {', '.join(own)}\n\n{text}" for text, own in keys.items()) or "Nothing changes.\n")
    sys.exit(1 if any(each.fails(strict=strict) for each in compared.releases.values()) else 0)
