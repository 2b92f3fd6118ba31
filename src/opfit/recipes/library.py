"""The available recipes: the user's, then the shipped ones. A shipped one is read only once the input matches it."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cache, cached_property
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from opfit.codec.documents import Document
from opfit.data.paths import lookup
from opfit.objects.resource import Resource
from opfit.recipes.index import Summary, read_index, shipped_paths, summary_of
from opfit.recipes.matching import MatchedContainer, Matcher
from opfit.system.errors import InputError
from opfit.system.files import read_file

if TYPE_CHECKING:
    from opfit.recipes.model import Recipe
    from opfit.recipes.resources import CustomResource

RECIPE_HINT = "describe its fields in a recipe"


class RecipeFile(Struct, frozen=True, dict=True, eq=False):
    """One recipe, which is parsed on first use."""

    name: str
    # The path of a shipped recipe, or the validated document of a user's.
    source: str | Document
    indexed: Summary | None = None

    @property
    def shipped(self) -> bool:
        return isinstance(self.source, str)

    @property
    def covers(self) -> bool:
        """Whether it accounts for its operator's pods. A draft does not, nor a user's that only gives ports."""
        if self.shipped:
            return True
        spec = self.recipe.spec
        has_images = any(each.images or each.prefixes for each in spec.containers)
        has_ports = spec.port_rules or any(each.ports for each in spec.containers)
        names_pods = spec.observed or has_images or spec.resources or spec.config_maps
        return not spec.draft and bool(names_pods or not has_ports)

    @cached_property
    def document(self) -> Document:
        return Document(self.source, read_file(self.source)) if isinstance(self.source, str) else self.source

    @cached_property
    def recipe(self) -> "Recipe":
        from opfit.recipes.model import Recipe

        return msgspec.convert(self.document.value, Recipe)

    @cached_property
    def summary(self) -> Summary:
        return self.indexed or summary_of(self.document.value)


class ContainerEntries:
    """The container entries of some recipes, in the order in which they are tried."""

    def __init__(self, files: Iterable[RecipeFile]) -> None:
        self._entries = [(file, at) for file in files for at in range(len(file.summary.get("containers", ())))]
        self._matcher = Matcher(file.summary["containers"][at] for file, at in self._entries)

    def find(self, candidate: MatchedContainer) -> tuple[RecipeFile, int] | None:
        """The recipe that knows a container, and the position of its entry there."""
        position = self._matcher.first(candidate)
        return None if position is None else self._entries[position]


class Recipes(Struct, frozen=True, dict=True):
    """All recipes. `own` are the user's, which go first and replace the shipped recipes of their names."""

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
        files = reversed(self.files)
        return {(each["group"], each["kind"]): file for file in files for each in file.summary.get("resources", ())}

    @cached_property
    def operators(self) -> ContainerEntries:
        return ContainerEntries(file for file in self.files if "framework" not in file.summary)

    @cached_property
    def frameworks(self) -> ContainerEntries:
        return ContainerEntries(file for file in self.files if "framework" in file.summary)

    @cached_property
    def _config_maps(self) -> list[tuple[str, str, str, RecipeFile, int]]:
        return [
            (match["key"], match.get("name", "*"), match.get("value", ""), file, position)
            for file in self.files
            for position, match in enumerate(file.summary.get("configMaps", ()))
        ]

    def for_kind(self, group: str, kind: str) -> "tuple[Recipe, CustomResource] | None":
        if (file := self.kinds.get((group, kind))) is None:
            return None
        entries = file.recipe.spec.resources
        return file.recipe, next(entry for entry in entries if (entry.match.group, entry.match.kind) == (group, kind))

    def unproven_entry(self, resource: Resource) -> "CustomResource | None":
        """The entry for a resource's kind, if its recipe is the user's and no trial wrote it, and so may be partial."""
        file = self.kinds.get((resource.group, resource.kind))
        found = self.for_kind(resource.group, resource.kind) if file and not file.shipped else None
        return found[1] if found and not found[0].spec.observed else None

    def named(self, name: str) -> RecipeFile:
        return next(file for file in self.files if file.name == name)

    def for_config_map(self, resource: Resource) -> list[tuple[RecipeFile, int]]:
        """For each file of a ConfigMap that a recipe knows: that recipe, and the position of its entry there."""
        data = resource.body.get("data") if resource.kind == "ConfigMap" and not resource.group else None
        if not isinstance(data, dict):
            return []
        by_key: dict[str, tuple[RecipeFile, int]] = {}
        for key, name, value, file, position in self._config_maps:
            if key in data and value in ("", data[key]) and fnmatchcase(resource.name, name):
                by_key.setdefault(key, (file, position))
        return list(by_key.values())

    def describes(self, resource: Resource) -> bool:
        """Whether a recipe knows this custom resource, or a file in this ConfigMap."""
        return (resource.group, resource.kind) in self.kinds or bool(self.for_config_map(resource))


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
    from opfit.profile.validation import validate
    from opfit.recipes.model import Recipe

    for document in own_documents(text, path, "Recipe"):
        validate(document, Recipe)
        yield RecipeFile(str(lookup(document.value, "metadata", "name")), document)


@cache
def _shipped() -> list[RecipeFile]:
    index = read_index()
    return [RecipeFile(name, path, index.get(name)) for name, path in shipped_paths().items()]
