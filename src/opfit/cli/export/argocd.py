import os
from collections.abc import Sequence
from typing import Any

import click

from opfit.actions.export_argocd.export import ArgoExport, export_argocd
from opfit.actions.export_gitops import GitOpsOptions
from opfit.cli.gitops import conclude, gitops_options, secret_findings, stream, writing_files
from opfit.cli.help import example
from opfit.cli.options import FILE, Fitting, output_option
from opfit.cli.output import emit, report
from opfit.results.findings import as_errors, has_errors


@click.command("argocd", epilog=example("opfit export argocd bootstrap -p prod.yaml --out ."))
@click.argument("locations", metavar="FILE...", nargs=-1, required=True, type=FILE)
@click.option("--check", is_flag=True, help="Write nothing, and fail if the files are out of date.")
@click.option(
    "--only", multiple=True, metavar="NAME", help="Fit this Application or ApplicationSet, and keep the rest."
)
@output_option("text", "json")
@gitops_options
def command(
    locations: Sequence[str],
    check: bool,
    only: Sequence[str],
    output: str,
    fitting: Fitting,
    out: str | None,
    strict: bool,
    write_secrets: bool,
    **options: Any,
) -> None:
    """Edit Argo CD's Applications and ApplicationSets, so that they deploy fitted.

    FILE may be a directory, or argocd:PATH. With the repository's root as --out, all that they reach is fitted
    where it is.
    """
    locations = [each.removeprefix("argocd:") for each in locations]
    out = "" if out in (None, "-") else str(out)
    if output == "json" and not (out or check):
        raise click.UsageError("-o json needs --out or --check, since the files would be printed too")
    within = out if os.path.isdir(out) else "/" if check and not out else ""
    chosen = GitOpsOptions(profile=fitting.profile, recipes=fitting.recipes, **options)
    exported = export_argocd(locations, chosen, within=within, only=only)
    findings = as_errors(exported.findings) if strict else exported.findings
    if not write_secrets:
        findings = findings + secret_findings(
            [*exported.files, *(file for _, file in exported.others.values() if file)]
        )
    if not (out or check):
        report(findings)
        emit(stream(exported.files))
        return
    if not (check or has_errors(findings)):
        _write(exported, out, locations, write_secrets)
    shown = "the repository" if out == "." else out or ", ".join(locations)
    conclude(exported.releases, exported.stale, findings, check=check, output=output, out=shown, edited=exported.stale)


def _write(exported: ArgoExport, out: str, locations: Sequence[str], write_secrets: bool) -> None:
    with writing_files(exported.files, out, locations, write_secrets) as writer:
        for path, (as_read, file) in exported.others.items():
            if file:
                writer.put_file(path, file.text, as_read=as_read, is_new=as_read is None, secret=file.secret)
            else:
                writer.remove_file(path, as_read=as_read or "")
