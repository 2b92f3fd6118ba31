"""What `install`, `diff` and `uninstall` share."""

import click

from opfit.cli.options import duration

timeout_option = click.option(
    "--timeout", default="5m", metavar="TIME", callback=duration, help="How long to wait. Default: 5m."
)
adopt_option = click.option("--adopt", is_flag=True, help="Take over objects that kubectl or Helm installed.")
delete_data_option = click.option(
    "--delete-data", is_flag=True, help="Also delete CRDs, namespaces, volume claims and custom resources."
)
yes_option = click.option("--yes", is_flag=True, help="On a terminal, do not ask before deleting.")


def need_name(name: str) -> None:
    if not name:
        raise click.UsageError("Missing option '--name': the release's name.")
