"""Which containers are known operators, and which version each of those is."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from opfit.fitting.components import Workload
from opfit.objects.containers import command_line, find_container, handlers
from opfit.objects.cursor import Cursor
from opfit.objects.olm import is_csv
from opfit.objects.reference import parse_reference
from opfit.profile.images import mapper_for
from opfit.profile.profile import Profile
from opfit.recipes.library import ContainerEntries, RecipeFile, Recipes
from opfit.recipes.versions import in_ranges, is_version, still_holds
from opfit.results.codes import Code
from opfit.results.findings import Finding, finding, listing, warning

if TYPE_CHECKING:
    from opfit.recipes import model


class KnownContainer(Struct, frozen=True):
    """The container at `index` of a workload, and the `position` of its entry in a recipe."""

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
    """The containers that recipes know. They are matched at once, before any image is renamed."""

    def __init__(self, workloads: Iterable[Workload], recipes: Recipes, profile: Profile) -> None:
        self._recipes, self._profile, self.mapper = recipes, profile, mapper_for(profile)
        self._by_workload = {workload: list(_known(workload, recipes.operators)) for workload in workloads}
        self.containers = [known for each in self._by_workload.values() for known in each]
        self._versions: dict[str, str] = {}
        self._used: dict[str, Cursor] = {}
        self._unobserved = {known.file.name: image for known in self.containers if (image := self._other_image(known))}

    def version(self, recipe: str, container: KnownContainer | None = None) -> str:
        """The operator's version, or nothing. A flag wins over the source, and the source wins over a profile."""
        given = self._profile.operator_versions.get(recipe, "").removeprefix("v")
        if given and f"operatorVersions.{recipe}" in self._profile.from_flags:
            return given
        if container and (own := self._stated(container)):
            return own
        if recipe not in self._versions:
            stated = (self._stated(known) for known in self.containers if known.file.name == recipe)
            self._versions[recipe] = next(filter(None, stated), given)
        return self._versions[recipe]

    def recipe_of(self, workload: Workload) -> str:
        """The name of the recipe that knows this workload's pods, or nothing. Frameworks and drafts do not."""
        files = (known.file for known in self._by_workload.get(workload, ()))
        return next((file.name for file in files if file.covers), "")

    def draft_of(self, workload: Workload) -> str:
        """The name of an unfinished recipe for this workload, or nothing."""
        files = (known.file for known in self._by_workload.get(workload, ()))
        return next((file.name for file in files if not file.shipped and file.recipe.spec.draft), "")

    def port_options(self, workload: Workload) -> dict[str, Sequence["model.ContainerPort"]]:
        """The ports that recipes know, by container. An operator's own recipe wins over its framework's."""
        options: dict[str, Sequence[model.ContainerPort]] = {}
        for known in _known(workload, self._recipes.frameworks):
            options[(known.cursor / "name").text] = known.described.ports
        for known in self._by_workload.get(workload, ()):
            version = self.version(known.file.name, known)
            ports = [port for port in known.described.ports if still_holds(version, port.versions)]
            options[(known.cursor / "name").text] = ports
        return options

    def note_use(self, recipe: str, where: Cursor) -> None:
        self._used.setdefault(recipe, where)

    def note_use_in(self, workload: Workload) -> None:
        for known in self._by_workload.get(workload, ()):
            self.note_use(known.file.name, known.cursor)

    def findings(self) -> Iterator[Finding]:
        if not self._used and not self._profile.operator_versions:
            return
        files = {file.name: file for file in self._recipes.files}
        for name, where in self._used.items():
            version, ranges = self.version(name), files[name].recipe.spec.versions
            if name in self._unobserved:
                message = f"the recipe {name} was learned from {self._unobserved[name]}, and this is another image"
                yield warning(
                    Code.RECIPE_VERSION, where, message, "learn it again with `opfit trial SOURCE... --out RECIPE`"
                )
            elif is_version(version) and not in_ranges(version, ranges):
                message = f"the recipe {name} was read from versions {listing(ranges)}, and this is {version}"
                fix = "check its changes with --explain, or give a --recipe"
                yield warning(Code.RECIPE_VERSION, where, message, fix)
        for name in self._profile.operator_versions.keys() - files.keys():
            is_typed = f"operatorVersions.{name}" in self._profile.from_flags
            message = f"there is no recipe {name} to take a version; there are: {listing(files, 60)}"
            yield finding("error" if is_typed else "warning", Code.RECIPE_UNMATCHED, None, message)

    def _other_image(self, known: KnownContainer) -> str:
        """The image that a trial ran, if the container has another tag or digest. Its registry may differ."""
        observed = None if known.file.shipped else parse_reference(known.described.observed_image)
        own = parse_reference((known.cursor / "image").text)
        if not observed or not own:
            return ""
        own = self.mapper.map(own).target
        is_same = own.digest == observed.digest if own.digest and observed.digest else own.tag == observed.tag
        return "" if is_same else str(observed)

    def _stated(self, known: KnownContainer) -> str:
        source, container, workload = known.described.version_from, known.cursor, known.workload
        said = [(each / "value").text for each in (container / "env").items() if (each / "name").value == source.env]
        if source.image_tag and (image := parse_reference((container / "image").text)):
            said += [self.mapper.map(image).target.tag, image.tag]
        if source.label:
            holders = (workload.template, workload.cursor)
            said += [(holder / "metadata" / "labels" / source.label).text for holder in holders]
        if source.image_tag and is_csv(workload.resource):
            said.append(Cursor.of(workload.resource, ("spec", "version")).text)
        # Generators stamp 0.0.x on what has no version yet.
        versions = (text.removeprefix("v") for text in said if is_version(text))
        return next((version for version in versions if not version.startswith("0.0.")), "")


def known_containers(workload: Workload, recipes: Recipes) -> Iterator[KnownContainer]:
    return _known(workload, recipes.operators)


def _known(workload: Workload, entries: ContainerEntries) -> Iterator[KnownContainer]:
    for index, container in enumerate((workload.pod / "containers").items()):
        if found := entries.find(_ContainerTraits(workload, container)):
            yield KnownContainer(workload, index, *found)


class _ContainerTraits:
    """A container's traits, each worked out when a match first asks for it."""

    def __init__(self, workload: Workload, container: Cursor) -> None:
        self._workload, self._container = workload, container
        self._values: dict[str, list[str]] = {}

    def values(self, trait: str) -> list[str]:
        if trait not in self._values:
            self._values[trait] = self._read(trait)
        return self._values[trait]

    def _read(self, trait: str) -> list[str]:
        workload, container = self._workload, self._container
        match trait:
            case "image":
                image = parse_reference((container / "image").text)
                return [image.repository] if image else []
            case "container":
                return [(container / "name").text]
            case "env":
                return [(each / "name").text for each in (container / "env").items()]
            case "arg":
                return [item.text for item in command_line(container)]
            case "workload":
                default = find_container(workload.template)
                return [workload.name] if default and default.path == container.path else []
            case "probe":
                return [_probe_address(container, handler / "httpGet") for handler in handlers(container)]
            case _:
                annotations = Cursor.of(workload.resource, ("metadata", "annotations"))
                return [f"{key}={value.text}" for key, value in annotations.fields()]


def _probe_address(container: Cursor, request: Cursor) -> str:
    """`:PORT/PATH`, with the number of a port that the probe names."""
    port = (request / "port").value
    named = ((each / "containerPort").value for each in (container / "ports").items() if (each / "name").value == port)
    return f":{next(named, port)}{(request / 'path').text}"
