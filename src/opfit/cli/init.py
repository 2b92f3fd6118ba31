import os
import shlex
from typing import Any

import click

from opfit.cli.help import example
from opfit.cli.options import FILE, strict_option, write_secrets_option
from opfit.cli.output import counted, printable, report, say
from opfit.cli.terminal import styled
from opfit.fleet.init.start import init_fleet


@click.command("init", epilog=example("opfit init --context dev --context prod", "opfit init --helmfile helmfile.yaml"))
@click.option(
    "--context", "contexts", multiple=True, metavar="NAME", help="A cluster to read. Default: the current one."
)
@click.option("--kubeconfig", metavar="FILE", help="Default: KUBECONFIG, or ~/.kube/config.")
@click.option("--helmfile", type=FILE, metavar="FILE", help="Read this Helmfile instead, through your own helmfile.")
@click.option(
    "-e", "--environment", "environments", multiple=True, metavar="NAME", help="Only this one of its environments."
)
@click.option("--out", type=FILE, default=".", metavar="DIR", help="Where the files go. Default: here.")
@write_secrets_option
@strict_option
def command(out: str, strict: bool, **options: Any) -> None:
    """Write a fleet for the releases of live clusters, or of a Helmfile. No file is overwritten."""
    if options["helmfile"] and (options["contexts"] or options["kubeconfig"]):
        raise click.UsageError("--helmfile names its own contexts, so it cannot be used with --context or --kubeconfig")
    if options["environments"] and not options["helmfile"]:
        raise click.UsageError("--environment needs --helmfile")
    fleet = init_fleet(out, **options)
    for file in fleet.files:
        say(f"{styled('created', 'green')}  {printable(file)}")
    report(fleet.findings, strict=strict)
    count = sum(len(each.releases) for each in fleet.clusters)
    say(f"found {counted(count, 'release')} on {counted(len(fleet.clusters), 'cluster')}; next:")
    if os.path.abspath(out) != os.getcwd():
        say(f"  cd {shlex.quote(out)}")
    say("  opfit fleet lock")
    if lacking := [each.name for each in fleet.clusters if not each.context]:
        say(f"  # give {', '.join(lacking)} a `context` in opfit.yaml")
    say("  opfit fleet diff")
    say("  opfit fleet install --adopt" + (" --all" if len(fleet.clusters) > 1 else ""))
