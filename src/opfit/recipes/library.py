"""The recipes at hand: the user's, then the shipped ones, each parsed only once something in the input matches it."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from opfit.codec.documents import Document
from opfit.codec.loader import load
from opfit.data.paths import lookup
from opfit.system.errors import InputError
from opfit.system.files import read_file

if TYPE_CHECKING:
    from opfit.recipes.model import CustomResource, Recipe

_SHIPPED = os.path.dirname(__file__)
_MATCH_ON_ONE_LINE = re.compile(r"- match: (\{.*\})$", re.MULTILINE)


class RecipeFile(Struct, frozen=True, dict=True):
    name: str
    document: Document
    shipped: bool = False

    @cached_property
    def recipe(self) -> "Recipe":
        import msgspec

        from opfit.profile.validation import validate
        from opfit.recipes.model import Recipe

        validate(self.document, Recipe)
        return msgspec.convert(self.document.value, Recipe)

    @cached_property
    def matches(self) -> list[Mapping[str, Any]]:
        """Every `match`, as plain data. Those of a shipped file are picked out of its text, to spare parsing it."""
        lines = _MATCH_ON_ONE_LINE.findall(self.document.text)
        if self.shipped and len(lines) == self.document.text.count("match:"):
            return list(load(f"[{','.join(lines)}]"))
        spec = self.document.value["spec"]
        return [entry["match"] for entry in (*spec.get("containers", ()), *spec.get("resources", ()))]


class Recipes(Struct, frozen=True, dict=True):
    """`own` are the user's. One of them replaces the shipped recipe of its name, and goes before all the others."""

    own: tuple[RecipeFile, ...] = ()

    @cached_property
    def files(self) -> list[RecipeFile]:
        by_name: dict[str, RecipeFile] = {}
        for file in (*reversed(self.own), *_shipped()):
            by_name.setdefault(file.name, file)
        return list(by_name.values())

    @cached_property
    def kinds(self) -> dict[tuple[str, str], RecipeFile]:
        """The (group, kind) of every custom resource that a recipe knows."""
        found = [(match, file) for file in reversed(self.files) for match in file.matches if "kind" in match]
        return {(match["group"], match["kind"]): file for match, file in found}

    @cached_property
    def container_matches(self) -> list[tuple[Mapping[str, Any], RecipeFile, int]]:
        """Each container's `match`, with its file and its index there."""
        return [
            (match, file, index)
            for file in self.files
            for index, match in enumerate(match for match in file.matches if "kind" not in match)
        ]

    def for_kind(self, group: str, kind: str) -> "tuple[Recipe, CustomResource] | None":
        if (file := self.kinds.get((group, kind))) is None:
            return None
        entries = file.recipe.spec.resources
        return file.recipe, next(entry for entry in entries if (entry.match.group, entry.match.kind) == (group, kind))


def load_recipes(files: Iterable[str] = ()) -> Recipes:
    """The shipped recipes and those in `files`, where the later one wins. Raises InputError with every problem."""
    own: list[RecipeFile] = []
    problems: list[str] = []
    for path in files:
        try:
            own += _own_recipes(read_file(path), path)
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*problems)
    return Recipes(tuple(own))


def _own_recipes(text: str, path: str) -> Iterator[RecipeFile]:
    from opfit.profile.load import own_documents

    for document in own_documents(text, path, "Recipe"):
        file = RecipeFile(str(lookup(document.value, "metadata", "name")), document)
        _ = file.recipe
        yield file


@cache
def _shipped() -> list[RecipeFile]:
    names = sorted(name for name in os.listdir(_SHIPPED) if name.endswith(".yaml"))
    paths = {name.removesuffix(".yaml"): os.path.join(_SHIPPED, name) for name in names}
    return [RecipeFile(name, Document(path, read_file(path)), shipped=True) for name, path in paths.items()]
