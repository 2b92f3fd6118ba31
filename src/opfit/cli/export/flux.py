import click

from opfit.actions.export_gitops import export_flux
from opfit.cli.gitops import gitops_command

_HELP = """Fill in the values and post-renderers of Flux's HelmReleases.

Give the files with their HelmRepositories or OCIRepositories too, and with what their valuesFrom names.
"""

command = click.command("flux", help=_HELP)(gitops_command(export_flux))
