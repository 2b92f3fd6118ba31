"""Which containers are known operators, and which version each of those is."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from opfit.fitting.components import Workload, is_csv
from opfit.fitting.containers import command_line, find_container
from opfit.fitting.images.mapping import mapper_for
from opfit.objects.cursor import Cursor
from opfit.objects.reference import parse_reference
from opfit.profile.profile import Profile
from opfit.recipes.library import RecipeFile, Recipes
from opfit.recipes.versions import in_ranges, is_version, still_holds
from opfit.results.codes import Code
from opfit.results.findings import Finding, finding, listing, warning

if TYPE_CHECKING:
    from opfit.recipes import model


class KnownContainer(Struct, frozen=True):
    workload: Workload
    index: int
    file: RecipeFile
    position: int

    @property
    def cursor(self) -> Cursor:
        return self.workload.pod / "containers" / self.index

    @property
    def described(self) -> "model.Container":
        return self.file.recipe.spec.containers[self.position]


class Operators:
    """Containers are matched at once, before any image is renamed. A recipe is parsed when it is first asked."""

    def __init__(self, workloads: Iterable[Workload], recipes: Recipes, profile: Profile) -> None:
        self._recipes, self._profile, self._mapper = recipes, profile, mapper_for(profile)
        self._by_workload = {workload: list(_known(workload, recipes)) for workload in workloads}
        self.containers = [known for each in self._by_workload.values() for known in each]
        self._versions: dict[str, str] = {}
        self._used: dict[str, Cursor] = {}

    def version(self, recipe: str, container: KnownContainer | None = None) -> str:
        """Empty where it is unknown. A profile only speaks where the source does not; a flag always does."""
        given = self._profile.operator_versions.get(recipe, "").removeprefix("v")
        if given and f"operatorVersions.{recipe}" in self._profile.from_flags:
            return given
        if container and (own := self._stated(container)):
            return own
        if recipe not in self._versions:
            stated = (self._stated(known) for known in self.containers if known.file.name == recipe)
            self._versions[recipe] = next(filter(None, stated), given)
        return self._versions[recipe]

    def port_options(self, workload: Workload) -> dict[str, Sequence["model.ContainerPort"]]:
        return {
            (known.cursor / "name").text: [
                port
                for port in known.described.ports
                if still_holds(self.version(known.file.name, known), port.versions)
            ]
            for known in self._by_workload[workload]
        }

    def note_use(self, recipe: str, where: Cursor) -> None:
        self._used.setdefault(recipe, where)

    def note_use_in(self, workload: Workload) -> None:
        for known in self._by_workload[workload]:
            self.note_use(known.file.name, known.cursor)

    def findings(self) -> Iterator[Finding]:
        files = (
            {file.name: file for file in self._recipes.files} if self._used or self._profile.operator_versions else {}
        )
        for name, where in self._used.items():
            version, ranges = self.version(name), files[name].recipe.spec.versions
            if is_version(version) and not in_ranges(version, ranges):
                message = f"the recipe {name} was read from versions {listing(ranges)}, and this is {version}"
                yield warning(
                    Code.RECIPE_VERSION, where, message, "check its changes with --explain, or give a --recipe"
                )
        for name in self._profile.operator_versions.keys() - files.keys():
            is_typed = f"operatorVersions.{name}" in self._profile.from_flags
            message = f"there is no recipe {name} to take a version; there are: {listing(files, 30)}"
            yield finding("error" if is_typed else "warning", Code.RECIPE_UNMATCHED, None, message)

    def _stated(self, known: KnownContainer) -> str:
        source, container, workload = known.described.version_from, known.cursor, known.workload
        said = [(each / "value").text for each in (container / "env").items() if (each / "name").value == source.env]
        if source.image_tag and (image := parse_reference((container / "image").text)):
            said += [self._mapper.map(image).target.tag, image.tag]
        for holder in (workload.template, workload.cursor) if source.label else ():
            said.append((holder / "metadata" / "labels" / str(source.label)).text)
        if source.image_tag and is_csv(workload.resource):
            said.append(Cursor.of(workload.resource, ("spec", "version")).text)
        # Generators stamp 0.0.x on what has no version yet.
        versions = (text.removeprefix("v") for text in said if is_version(text))
        return next((version for version in versions if not version.startswith("0.0.")), "")


def is_known_operator(workload: Workload, recipes: Recipes) -> bool:
    return any(_known(workload, recipes))


def _known(workload: Workload, recipes: Recipes) -> Iterator[KnownContainer]:
    for index, container in enumerate((workload.pod / "containers").items()):
        traits = _traits(workload, container)
        for match, file, position in recipes.container_matches:
            if _matches(match, traits):
                yield KnownContainer(workload, index, file, position)
                break


def _traits(workload: Workload, container: Cursor) -> dict[str, Any]:
    image, default = parse_reference((container / "image").text), find_container(workload.template)
    return {
        "image": f"/{image.repository}" if image else "",
        "container": (container / "name").text,
        "env": {(each / "name").text for each in (container / "env").items()},
        "arg": [item.text for item in command_line(container)],
        "workload": workload.name if default and default.path == container.path else "",
    }


def _matches(match: Mapping[str, Any], traits: dict[str, Any]) -> bool:
    return bool(
        (match.get("image") and traits["image"].endswith(f"/{match['image']}"))
        or any(match.get(name) and match[name] == traits[name] for name in ("container", "workload"))
        or match.get("env") in traits["env"]
        or (match.get("arg") and any(arg.startswith(match["arg"]) for arg in traits["arg"]))
    )
