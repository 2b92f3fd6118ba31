"""What a program can rely on: commands, flags, JSON keys and the Python API.

`python interface.py EXAMPLES` prints this for whichever opfit that Python imports.
"""

import inspect
import json
import subprocess
import sys

import click

import opfit
from opfit.cli.main import opfit as root


def flags(command, name):
    yield name
    yield from (
        f"{name} {flag}" for each in command.params for flag in each.opts + each.secondary_opts if flag[0] == "-"
    )
    if isinstance(command, click.Group):
        context = click.Context(command)
        for each in command.list_commands(context):
            yield from flags(command.get_command(context, each), f"{name} {each}")


def keys(value, path):
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from keys(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from keys(item, path)


def json_keys(examples):
    operator = f"{examples}/operator.yaml"
    for command in (
        ["inspect", operator, "--recipe", f"{examples}/recipe.yaml"],
        ["check", operator, "--nodes", f"{examples}/nodes.yaml"],
        ["mirror", operator, "--mirror", "m.test", "--dry-run"],
        ["recipes"],
    ):
        printed = subprocess.run([sys.executable, "-m", "opfit", *command, "-o", "json"], capture_output=True).stdout
        yield from keys(json.loads(printed), command[0])


def api():
    for name in opfit.__all__:
        member = getattr(opfit, name)
        yield f"opfit.{name}"
        if inspect.isfunction(member):
            yield from (f"opfit.{name}({parameter})" for parameter in inspect.signature(member).parameters)
        for field in getattr(member, "__dataclass_fields__", ()):
            if not field.startswith("_"):
                yield f"opfit.{name}.{field}"


if __name__ == "__main__":
    print("\n".join(sorted({*flags(root, "opfit"), *json_keys(sys.argv[1]), *api()})))
