"""`--nodes FILE`: the output of `kubectl get nodes -o yaml`, or of `kubectl get nodes,pods -A -o yaml`."""

from opfit.checks.facts import Facts
from opfit.objects.reader import read_resources
from opfit.system.errors import InputError
from opfit.system.files import read_file


def read_nodes(path: str) -> Facts:
    resources = read_resources(read_file(path), path)
    nodes, pods = ([each.body for each in resources if each.kind == kind] for kind in ("Node", "Pod"))
    if not nodes:
        raise InputError(f"{path}: holds no Node: save the output of `kubectl get nodes -o yaml`")
    return Facts(nodes=nodes, pods=pods)
