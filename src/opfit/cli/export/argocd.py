import click

from opfit.actions.export_gitops import export_argocd
from opfit.cli.gitops import gitops_command

_HELP = """Fill in the Helm values of Argo CD's Applications.

Give the files that their valueFiles name too, unless those are in the chart.
"""

command = click.command("argocd", help=_HELP)(gitops_command(export_argocd))
