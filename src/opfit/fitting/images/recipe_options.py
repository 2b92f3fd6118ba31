"""The images and registries that an operator takes as args, env vars or keys of its configuration."""

from functools import cached_property
from typing import Any

from opfit.fitting.entries import Entry, words_of
from opfit.fitting.images.compiled import (
    CompiledImage,
    ImageOption,
    Prefix,
    RecipeImages,
    Setters,
    unknown_tag,
    unreachable,
)
from opfit.fitting.images.prefixes import PrefixSite
from opfit.fitting.images.site import ImageSite
from opfit.fitting.index import ObjectIndex
from opfit.fitting.inputs import InputReader, Inputs
from opfit.fitting.operators import KnownContainer
from opfit.objects.containers import command_line, runs_a_script
from opfit.objects.reference import Reference, parse_prefix, parse_reference
from opfit.recipes.model import ContainerImage, ContainerPrefix, Option
from opfit.recipes.templates import filled, first_filled, repository_of, tag_of, under_registry, with_tag
from opfit.recipes.versions import still_holds
from opfit.results.changes import Site
from opfit.results.codes import Code
from opfit.results.findings import warning


def read_options(sites: ObjectIndex, container: KnownContainer, setters: Setters, known: RecipeImages) -> None:
    """Add a container's options to `setters`, and their images to `known`."""
    reader = _OptionReader(sites, container, known)
    choices: dict[tuple[str, ...], list[ContainerImage]] = {}
    for image in container.described.images:
        choices.setdefault(image.names, []).append(image)
    for names, images in choices.items():
        if option := reader.image(images):
            setters.add(container.file.name, names, option)
    for described in container.described.prefixes:
        if prefix := reader.prefix(described):
            setters.add(container.file.name, described.names, prefix)


class _OptionReader:
    def __init__(self, sites: ObjectIndex, container: KnownContainer, known: RecipeImages) -> None:
        self._sites, self._container, self._known = sites, container, known
        self._cursor, self._recipe = container.cursor, container.file.name
        self._is_fitted = self._cursor.resource in sites.own

    def image(self, choices: list[ContainerImage]) -> ImageOption | None:
        """Read one option. `choices` are the same option's defaults in different versions."""
        option, default = choices[0], self._default(choices)
        if option.digest_only and not self._has_digest(option):
            return None
        if not self._is_set(option):
            if not self._is_fitted:
                return None
            if default:
                default = under_registry(default, self._registry)
                self._add_default(option, default)
            return ImageOption(default, option.repository_only, is_fitted=True, registry=self._registry)
        entry = self._entry(option)
        if not entry and self._is_fitted:
            self._add_hidden(option, has_default=default is not None)
        reference = parse_reference(entry.text) if entry else None
        if not entry or not reference:
            return ImageOption(None, is_repository=False, is_fitted=self._is_fitted, registry=self._registry)
        reference = under_registry(reference, self._registry)
        # An operator uses a value that has a tag already as it stands.
        is_repository = option.repository_only and not reference.suffix
        if is_repository:
            reference = with_tag(reference, tag_of(default))
        if is_fitted := entry.site().resource in self._sites.own:
            self._known.declared.append(ImageSite(entry.site(), reference, takes_suffix=not is_repository))
            self._known.registries[entry.site()] = self._registry
        return ImageOption(reference, is_repository, is_fitted, self._registry)

    def prefix(self, option: ContainerPrefix) -> Prefix | None:
        renamed_by = next(filter(self._has_setting, option.unknown_with), "")
        if (entry := self._entry(option)) and parse_prefix(entry.text):
            # A short name such as `postgres` is the default itself, and no namespace of Docker Hub.
            short = parse_reference(entry.text)
            text = option.default if short and short.name == option.default else entry.text
            site = PrefixSite(entry.site(), text, recipe=self._recipe)
            return Prefix(site, option.default, entry.site().resource in self._sites.own, renamed_by)
        if self._is_set(option) or not self._is_fitted or not (addition := self._addition(option, "{prefix}")):
            return None
        site = PrefixSite(addition[0], option.default, recipe=self._recipe, form=addition[1], appends=True)
        return Prefix(site, option.default, True, renamed_by)

    @cached_property
    def _inputs(self) -> Inputs:
        return InputReader(self._sites.known).read(self._container.workload.pod, self._cursor)

    @cached_property
    def _env(self) -> dict[str, Entry]:
        return {entry.names[0]: entry for entry in self._inputs.env if len(entry.names) == 1 and entry.text}

    @cached_property
    def _written_names(self) -> set[str]:
        """Options that are there, even with a value that cannot be read, such as one from a Secret."""
        names = {(each / "name").text for each in (self._cursor / "env").items()}
        return names | {item.text.partition("=")[0] for item in command_line(self._cursor)}

    @property
    def _version(self) -> str:
        return self._sites.operators.version(self._recipe, self._container)

    @property
    def _registry(self) -> str:
        entry = self._env.get(self._container.described.registry_env or "")
        return entry.text if entry else ""

    def _entry(self, option: Option) -> Entry | None:
        """The value that the operator uses."""
        arg = (option.arg or "").lstrip("-")
        found = [entry for entry in self._inputs.files if entry.names[-1] == option.config and entry.text]
        if option.env in self._env:
            found.append(self._env[option.env])
        found += [entry for entry in self._inputs.args if entry.names == (arg,)]
        return found[-1] if found else None

    def _is_set(self, option: Option) -> bool:
        return bool(self._entry(option)) or not self._written_names.isdisjoint(option.names)

    def _has_digest(self, option: Option) -> bool:
        entry = self._entry(option)
        return entry is not None and "@sha256:" in entry.text

    def _has_setting(self, name: str) -> bool:
        """Whether an arg, an env var or a key with these words is there and is not switched off."""
        named = [entry for entry in self._inputs.all if entry.words == words_of(name)]
        return any(entry.text not in ("", "false") for entry in named) if named else f"--{name}" in self._written_names

    def _value(self, placeholder: str) -> str:
        if placeholder == "version":
            return self._version
        entry = self._env.get(placeholder.removeprefix("env."))
        return entry.text if entry else ""

    def _default(self, choices: list[ContainerImage]) -> Reference | None:
        """The compiled-in image. It has no tag where that is unknown, and one written without a tag means `latest`."""
        current = next((choice for choice in choices if still_holds(self._version, choice.versions)), None)
        repository = repository_of((current or choices[0]).default, self._value)
        if repository and (tag := first_filled((current or choices[0]).tags, self._value)):
            return with_tag(repository, tag)
        if current and (whole := parse_reference(filled(current.default, self._value))):
            return whole
        if repository and not choices[0].repository_only:
            self._add_unknown(choices[0], under_registry(repository, self._registry))
            return None
        return repository

    def _add_unknown(self, option: ContainerImage, repository: Reference) -> None:
        if self._is_fitted and not self._is_set(option):
            fix = f"set {option.names[0]} to that image"
            if not self._version:
                fix = f"--operator-version {self._recipe}=VERSION, or {fix}"
            self._known.unknown_tags.append(unknown_tag(repository, self._list_for(option).cursor, fix))

    def _add_hidden(self, option: ContainerImage, has_default: bool) -> None:
        """Report an env var that is empty, or that comes from an object which is not read."""
        for variable in (self._cursor / "env").items():
            source = (variable / "valueFrom").mapping
            if (variable / "name").text != option.env or "fieldRef" in source or not (source or has_default):
                continue
            how = (
                "takes it from a Secret, or a ConfigMap that is not among the sources" if source else "leaves it empty"
            )
            message = f"{option.env} names an image for pods, and {self._cursor.resource.label} {how}"
            fix = "give the env var that image as its value, and opfit will move it there"
            self._known.hidden.append(warning(Code.IMAGE_UNREACHABLE, variable, message, fix))

    def _add_default(self, option: ContainerImage, default: Reference) -> None:
        if addition := self._addition(option, "{image}"):
            image = CompiledImage(default, self._recipe, *addition, True, takes_suffix=not option.repository_only)
            self._known.compiled.append(image)
            self._known.registries[image.site] = self._registry
        else:
            where = "the container's script" if option.arg else "the operator's configuration"
            fix = f"set {option.names[0]} to {default} in {where}, and opfit will move it there"
            self._known.listed.append(unreachable(default, Site.of(self._cursor), fix))

    def _list_for(self, option: Option) -> Site:
        return Site.of(self._cursor / ("env" if option.env else "args"))

    def _addition(self, option: Option, placeholder: str) -> tuple[Site, Any] | None:
        """The list to which an absent option can be added, and its form there."""
        if option.env:
            return self._list_for(option), {"name": option.env, "value": placeholder}
        if option.arg and not runs_a_script(self._cursor):
            return self._list_for(option), f"{option.arg}={placeholder}"
        return None
