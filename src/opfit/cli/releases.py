"""What `install`, `diff` and `uninstall` share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import click

from opfit.cli.options import Command, duration
from opfit.cli.output import printable
from opfit.cli.terminal import Style, styled
from opfit.objects.identity import ObjectRef
from opfit.system.errors import OpfitError

DIFF_FAILURE = 2

timeout_option = click.option(
    "--timeout", default="5m", metavar="TIME", callback=duration, help="How long to wait. Default: 5m."
)
delete_data_option = click.option(
    "--delete-data", is_flag=True, help="Also delete CRDs, namespaces, claims, custom resources and generated Secrets."
)
yes_option = click.option("--yes", is_flag=True, help="On a terminal, do not ask before deleting.")


def plan_options(command: Command) -> Command:
    """The options that change what an install does to an object, and so what `diff` shows."""
    for option in (
        click.option(
            "--recreate",
            multiple=True,
            metavar="KIND/NAME",
            help="Replace this object, even if that loses its value or runs it again.",
        ),
        click.option(
            "--regenerate", is_flag=True, help="Replace the passwords and certificates that a chart generated."
        ),
        click.option("--reset-values", is_flag=True, help="Drop the values that came from an adopted Helm release."),
        click.option("--adopt", is_flag=True, help="Take over objects that kubectl, Helm or another tool installed."),
    ):
        command = option(command)
    return command


def install_options(command: Command) -> Command:
    """The options of both `install` and `fleet install`."""
    for option in (
        yes_option,
        delete_data_option,
        plan_options,
        click.option("--skip-checks", is_flag=True, help="Do not run the checks first."),
        click.option("--dry-run", is_flag=True, help="Say what would be done, and write nothing."),
        timeout_option,
        click.option("--wait/--no-wait", default=True, help="Wait until the pods are ready, which is the default."),
    ):
        command = option(command)
    return command


def object_rows(objects: Iterable[tuple[str, ObjectRef]]) -> list[dict[str, str | None]]:
    """What happened to each object, for `-o json`."""
    return [
        {"object": ref.label, "namespace": ref.namespace or None, "action": action}
        for action, ref in sorted(objects, key=lambda row: row[1])
    ]


def coloured_diff(text: str) -> str:
    """A unified diff with its added lines green and its removed ones red."""
    colours: dict[str, Style] = {"+": "green", "-": "red", "@": "cyan"}
    lines = printable(text).split("\n")
    return "\n".join(styled(line, colours[line[0]]) if line[:1] in colours else line for line in lines)


@contextmanager
def failing_as_diff() -> Iterator[None]:
    """Gives an error in the block the status `DIFF_FAILURE`, since 1 says that there are differences."""
    try:
        yield
    except OpfitError as error:
        error.status = DIFF_FAILURE
        raise


def need_name(name: str) -> None:
    if not name:
        raise click.UsageError("Missing option '--name': the release's name.")
