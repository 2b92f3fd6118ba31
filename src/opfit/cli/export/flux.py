from collections.abc import Sequence
from typing import Any

import click

from opfit.actions.export_flux import export_flux
from opfit.actions.export_gitops import GitOpsOptions
from opfit.actions.repository.export_flux import export_cluster
from opfit.actions.repository.flux_patches import ClusterOptions
from opfit.cli.gitops import conclude, gitops_options, secret_findings, stream, writing_files
from opfit.cli.help import example
from opfit.cli.options import FILE, Fitting, output_option
from opfit.cli.output import emit, report
from opfit.output.secrets import refusals, secrets_in
from opfit.results.findings import as_errors, has_errors


@click.command("flux", epilog=example("opfit export flux --path clusters/prod -p prod.yaml --out fitted/prod"))
@click.argument("locations", metavar="[FILE]...", nargs=-1, type=FILE)
@click.option("--path", type=FILE, metavar="PATH", help="A cluster's directory, as given to `flux bootstrap --path`.")
@click.option("--check", is_flag=True, help="With --path: write nothing, and fail if --out is out of date.")
@click.option("--only", multiple=True, metavar="RELEASE", help="With --path: fit this one anew, and keep the others.")
@output_option("text", "json")
@gitops_options
def command(
    locations: Sequence[str],
    path: str | None,
    check: bool,
    only: Sequence[str],
    output: str,
    fitting: Fitting,
    out: str | None,
    strict: bool,
    write_secrets: bool,
    **options: Any,
) -> None:
    """Fit a whole Flux cluster by overlays in --out, or edit the HelmReleases in FILEs.

    Give FILEs with their HelmRepositories or OCIRepositories too, and with what their valuesFrom names.
    """
    flags = GitOpsOptions(profile=fitting.profile, recipes=fitting.recipes, **options)
    if cluster := next((each for each in locations if each.startswith("flux:")), None):
        raise click.UsageError(f"give a whole cluster as --path {cluster.removeprefix('flux:')}, with --out")
    if not path:
        if not locations or check or only or output != "text":
            raise click.UsageError("give --path and --out, or FILEs; --check, --only and -o need --path")
        _export_files(locations, flags, out, strict=strict, write_secrets=write_secrets)
        return
    if locations or not out or flags.charts or flags.repo or flags.chart_version or flags.namespace:
        raise click.UsageError("--path needs --out, and takes no FILE, --chart, --repo, --chart-version or -n")
    chosen = ClusterOptions(path.removeprefix("flux:"), out, only, flags.kube_version, flags.api_versions)
    exported = export_cluster(flags.given, chosen)
    findings = as_errors(exported.findings) if strict else exported.findings
    if not write_secrets:
        findings = findings + refusals(secrets_in(exported.overlays, exported.secrets))
    if not (check or has_errors(findings)):
        exported.write(write_secrets=write_secrets)
    conclude(exported.releases, exported.stale, findings, check=check, output=output, out=out, edited=exported.edited)


def _export_files(
    locations: Sequence[str], options: GitOpsOptions, out: str | None, *, strict: bool, write_secrets: bool
) -> None:
    exported = export_flux(locations, options)
    report(exported.findings, strict=strict)
    if not write_secrets:
        report(secret_findings(exported.files))
    if out and out != "-":
        with writing_files(exported.files, out, locations, write_secrets):
            return
    emit(stream(exported.files))
