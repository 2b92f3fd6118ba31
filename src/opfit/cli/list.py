import click

from opfit.actions.uninstall import list_releases
from opfit.cli.cluster_options import ClusterChoice, cluster_options
from opfit.cli.options import namespace_option, output_option
from opfit.cli.output import emit, emit_json, table


@click.command("list")
@namespace_option("Only the releases of this namespace. Default: all that you may see.")
@click.option("--all", "with_uninstalled", is_flag=True, help="Also uninstalled releases whose data was kept.")
@cluster_options
@output_option("text", "json")
def command(namespace: str, with_uninstalled: bool, cluster: ClusterChoice, output: str) -> None:
    """List the installed releases."""
    rows = [
        {
            "name": each.release.name,
            "namespace": each.release.namespace,
            "status": each.inventory.status,
            "revision": each.inventory.revision,
            "objects": len(each.inventory.items),
            "updated": f"{each.inventory.updated[:19]}Z",
        }
        for each in list_releases(cluster.connect(), namespace, with_uninstalled=with_uninstalled)
    ]
    if output == "json":
        emit_json({"releases": rows})
    else:
        emit(
            table(("NAME", "NAMESPACE", "STATUS", "REVISION", "OBJECTS", "UPDATED"), ([*row.values()] for row in rows))
        )
