import click

from opfit.cli.options import output_option, recipe_option
from opfit.cli.output import emit, emit_json, table
from opfit.recipes.library import load_recipes
from opfit.results.findings import listing
from opfit.system.errors import InputError


@click.command("recipes")
@click.argument("name", required=False)
@recipe_option
@output_option("text", "json")
def command(name: str | None, recipe_files: tuple[str, ...], output: str) -> None:
    """List the recipes and the operator versions that each was read from, or print the recipe NAME."""
    files = {file.name: file for file in sorted(load_recipes(recipe_files).files, key=lambda file: file.name)}
    if name and name not in files:
        raise InputError(f"there is no recipe {name}; there are: {listing(files, 30)}")
    if name:
        emit_json(files[name].document.value) if output == "json" else emit(files[name].document.text)
        return
    rows = [
        {
            "name": file.name,
            "versions": file.recipe.spec.versions,
            "source": file.recipe.spec.source,
            "file": None if file.shipped else file.document.file,
        }
        for file in files.values()
    ]
    if output == "json":
        emit_json({"recipes": rows})
    else:
        cells = (
            (file.name, ", ".join(file.recipe.spec.versions), row["file"] or row["source"])
            for file, row in zip(files.values(), rows, strict=True)
        )
        emit(table(("RECIPE", "VERSIONS", "READ FROM"), cells))
