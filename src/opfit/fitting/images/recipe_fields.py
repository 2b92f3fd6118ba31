"""The images of a custom resource or a ConfigMap's file, as its recipe describes them."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from opfit.data.paths import Path, format_path, lookup
from opfit.fitting.custom.subjects import RecipeSubject, subjects_of
from opfit.fitting.images.compiled import (
    CompiledImage,
    FileImage,
    ImageOption,
    ListedImage,
    Prefix,
    RecipeImages,
    Setters,
    UnknownTag,
    unknown_tag,
    unreachable,
)
from opfit.fitting.images.prefixes import PrefixSite
from opfit.fitting.images.site import ImageSite
from opfit.fitting.index import ObjectIndex
from opfit.fitting.inputs import InputReader
from opfit.objects.cursor import Cursor
from opfit.objects.reference import Reference, parse_prefix, parse_reference
from opfit.objects.resource import Resource
from opfit.recipes.conditions import absolute, expand, holds, is_true
from opfit.recipes.model import Recipe
from opfit.recipes.paths import steps
from opfit.recipes.resources import ResourceImage, Trigger
from opfit.recipes.templates import filled, first_filled, repository_of, tag_of, under_registry, with_tag
from opfit.recipes.versions import still_holds
from opfit.results.changes import Site
from opfit.results.codes import Code
from opfit.results.findings import warning


def read_fields(sites: ObjectIndex, resources: list[Resource], setters: Setters, known: RecipeImages) -> None:
    """Add the images of these resources to `known`, or to the prefixes among `setters` that they lie under."""
    subjects = [subject for resource in resources for subject in subjects_of(resource, sites.context.recipes)]
    own_prefixes = [dict(_prefixes(subject)) for subject in subjects]
    for subject, prefixes in zip(subjects, own_prefixes, strict=True):
        for path, prefix in prefixes.items():
            setters.add(subject.recipe.name, [path], prefix)
    for subject, prefixes in zip(subjects, own_prefixes, strict=True):
        for described in subject.described.images:
            image = _with_default(described, subject.recipe, sites.operators.version(subject.recipe.name))
            if any(_is_triggered(sites, subject.recipe, trigger) for trigger in image.unless_with):
                continue
            if any(_is_triggered(sites, subject.recipe, trigger) for trigger in image.also_with):
                image = replace(image, when=[], unless=[])
            setter = prefixes.get(image.operator_sets) or setters.by_name.get(
                (subject.recipe.name, image.operator_sets)
            )
            for section, _ in expand(subject.root, steps(image.at or "spec")):
                if not image.at or isinstance(section.value, dict):
                    _FieldReader(sites, subject, image, section, setter, known).read()


def _with_default(image: ResourceImage, recipe: Recipe, version: str) -> ResourceImage:
    """The image, with the default of the operator's option where it has none of its own."""
    options = (option for container in recipe.spec.containers for option in container.images)
    choices = [option for option in options if image.operator_sets in option.names]
    if image.default or image.prefix_path or not choices:
        return image
    current = next((choice for choice in choices if still_holds(version, choice.versions)), choices[0])
    return replace(image, default=current.default, versions=current.versions)


def _is_triggered(sites: ObjectIndex, recipe: Recipe, trigger: Trigger) -> bool:
    if trigger.recipe:
        return any(each.file.name == trigger.recipe for each in sites.operators.containers)
    if trigger.kind:
        specs = (Cursor.of(each, ("spec",)) for each in sites.known.of_kind(trigger.kind, trigger.group))
        return any(all(is_true(condition, spec) for condition in trigger.when) for spec in specs)
    operators = (each for each in sites.operators.containers if each.file.name == recipe.name)
    env = (entry for each in operators for entry in InputReader(sites.known).read(each.workload.pod, each.cursor).env)
    return any(entry.names == (trigger.env,) and entry.text.lower() not in ("", "0", "f", "false") for entry in env)


def _prefixes(subject: RecipeSubject) -> Iterator[tuple[str, Prefix]]:
    spec = subject.root / "spec"
    for described in subject.described.prefixes:
        field = subject.root.at(absolute(spec, described.path))
        is_set = parse_prefix(field.text) and field.text != described.means_default
        text = field.text if is_set else described.default
        renamed_by = next((each for each in described.unknown_with if is_true(each, spec)), "")
        site = PrefixSite(subject.site(field.path), text, recipe=subject.recipe.name)
        # In a file, only a value that is written out can be replaced.
        yield described.path, Prefix(site, described.default, not subject.key or bool(site.site.span), renamed_by)


class _FieldReader:
    """One image of a recipe, in one section of one resource."""

    def __init__(
        self,
        sites: ObjectIndex,
        subject: RecipeSubject,
        image: ResourceImage,
        section: Cursor,
        setter: ImageOption | Prefix | None,
        known: RecipeImages,
    ) -> None:
        self._subject, self._image, self._section, self._setter, self._known = subject, image, section, setter, known
        self._version, self._mapper = sites.operators.version(subject.recipe.name), sites.operators.mapper
        self._tag = subject.root.at(self._path(image.tag_path)) if image.tag_path else None
        # A field that `tags` reads holds the tag, and is replaced by the whole image.
        self._holds_tag = any(f"{{{image.path}}}" in tag for tag in image.tags)

    def read(self) -> None:
        image, applies = self._image, holds(self._image, self._section)
        if not image.path:
            if applies and image.default:
                self._read_default(None)
            elif applies:
                message = f"{self._subject.resource.label} leads to pods whose images another operator chooses"
                where = Cursor.of(self._subject.resource, self._subject.real_path(self._section.path))
                self._known.hidden.append(warning(Code.IMAGE_UNREACHABLE, where, message, image.hint))
            return
        for field, _ in expand(self._subject.root, self._path(image.path)):
            if image.prefix_path:
                self._read_joined(self._subject.root.at(self._path(image.prefix_path)), field, applies)
            elif field.value and not self._holds_tag:
                if applies or image.default:
                    self._read_filled(field)
                else:
                    self._known.claimed.add(self._site(field))
            elif applies:
                self._read_default(field)

    def _path(self, path: str) -> Path:
        return absolute(self._section, path) if self._image.at else steps(path)

    def _site(self, field: Cursor) -> Site:
        return self._subject.site(field.path)

    def _value(self, placeholder: str) -> Any:
        start, *rest = steps(placeholder)
        if start == "version":
            return self._version
        return lookup(self._section.value if start == "at" else (self._subject.root / "spec").value, *rest)

    def _own_tag(self) -> str:
        """The tag that the resource asks for, if it does."""
        if self._tag and self._tag.value:
            return str(self._tag.value)
        if "{spec." in self._image.default or "{at." in self._image.default:
            return first_filled(self._image.tags, self._value) or tag_of(self._default())
        return first_filled(self._image.tags, self._value)

    def _default(self) -> Reference | None:
        is_current = still_holds(self._version, self._image.versions)
        return parse_reference(filled(self._image.default, self._value)) if is_current else None

    def _has_unknown_tag(self) -> bool:
        is_written = self._tag and self._tag.value
        return not is_written and any(is_true(each, self._section) for each in self._image.unknown_with)

    def _pulled_tag(self) -> str:
        """The tag that the operator gives a repository, or nothing where that is unknown."""
        if self._has_unknown_tag():
            return ""
        default = self._setter.reference if isinstance(self._setter, ImageOption) else self._default()
        return self._own_tag() or tag_of(default)

    def _read_filled(self, field: Cursor) -> None:
        if not (reference := parse_reference(field.text)):
            return
        site = self._site(field)
        if isinstance(self._setter, ImageOption):
            reference = under_registry(reference, self._setter.registry)
            self._known.registries[site] = self._setter.registry
        if self._tag and self._tag.value and (whole := parse_reference(f"{reference}:{self._tag.value}")):
            self._declare(ImageSite(site, whole, tag=self._site(self._tag)))
        elif reference.suffix or not (self._tag or self._image.repository_only):
            self._declare(ImageSite(site, reference))
        else:
            tag = self._pulled_tag() if self._image.repository_only else ""
            self._declare(ImageSite(site, with_tag(reference, tag), takes_suffix=False))

    def _read_joined(self, prefix: Cursor, name: Cursor, applies: bool) -> None:
        """Read an image in three fields. With nothing before it, the name is a whole image."""
        assert self._tag, "a prefixPath comes with a tagPath"
        parts = [field for field in (prefix, name, self._tag) if field.value]
        self._known.claimed.update(map(self._site, parts))
        repository = parse_reference(f"{prefix.text.removesuffix('/')}/{name.text}" if prefix.text else name.text)
        if not applies or not repository:
            return
        site, prefixes = self._site(name), (self._site(prefix),) if prefix.text else ()
        tag, suffix = str(self._tag.value or ""), filled(self._image.tag_suffix, self._value)
        if repository.suffix or not (tag or prefixes):
            image = ImageSite(site, repository, prefixes)
        elif tag.startswith("sha256:"):
            image = ImageSite(site, with_tag(repository, tag), prefixes, digest=self._site(self._tag))
        elif tag and not suffix:
            image = ImageSite(site, with_tag(repository, tag), prefixes, tag=self._site(self._tag))
        else:
            # Neither an absent tag nor a suffix with * makes a valid tag, so the image then has none.
            image = ImageSite(site, with_tag(repository, tag and tag + suffix), prefixes, takes_suffix=False)
        self._declare(image)

    def _declare(self, image: ImageSite) -> None:
        if self._subject.key and not all(site.span for site in image.sites):
            fix = f"write it out in {self._subject.key}, without an alias, escapes or a byte order mark"
            self._known.listed.append(unreachable(image.reference, Site(image.site.resource, image.site.path), fix))
        else:
            self._known.declared.append(image)

    def _read_default(self, field: Cursor | None) -> None:
        if not (repository := repository_of(self._image.default, self._value)):
            return
        if field and field.value:
            self._known.claimed.add(self._site(field))
        where = Site(self._subject.resource, self._subject.real_path((field or self._section).path))
        if isinstance(self._setter, Prefix):
            self._follow_prefix(self._setter, repository, field, where)
        elif self._setter:
            self._follow_option(self._setter, field, where)
        else:
            self._set_alone(repository, field, where)

    def _follow_prefix(self, prefix: Prefix, repository: Reference, field: Cursor | None, where: Site) -> None:
        rest = repository.written.removeprefix(prefix.default.removesuffix("/"))
        repository = parse_reference(prefix.site.prefix.removesuffix("/") + rest) or repository
        reference = with_tag(repository, self._pulled_tag())
        if prefix.renamed_by:
            message = f"{where.resource.label} will make pods from images whose names {prefix.renamed_by} changes"
            finding = warning(Code.IMAGE_TAG_UNKNOWN, prefix.site.site.cursor, message, "list them in images.extra")
            self._known.unknown_tags.append(UnknownTag(repository, finding))
        elif field and self._is_version_chosen(reference):
            self._write(reference, field)
        elif prefix.is_fitted:
            prefix.images.append(reference)
        else:
            self._known.listed.append(unreachable(reference, where, self._fix(field, reference)))

    def _follow_option(self, option: ImageOption, field: Cursor | None, where: Site) -> None:
        """Add the image if the resource chooses its tag. Otherwise the option has listed it."""
        if not (option.reference and option.is_repository and (self._own_tag() or self._has_unknown_tag())):
            return
        reference = with_tag(option.reference, self._pulled_tag())
        follows = self._mapper.map(reference).target.name == self._mapper.map(option.reference).target.name
        if field and (self._is_version_chosen(reference) or (self._image.repository_only and not follows)):
            self._write(reference, field)
        elif follows and option.is_fitted:
            self._known.listed.append(ListedImage(reference, where))
        else:
            self._known.listed.append(unreachable(reference, where, self._fix(field, reference)))

    def _set_alone(self, repository: Reference, field: Cursor | None, where: Site) -> None:
        """Set or report an image for which the operator has no option, or whose operator is not among the sources."""
        image, default = self._image, self._default()
        reference = with_tag(repository, self._pulled_tag())
        is_tag_known = reference.suffix or (default and not self._has_unknown_tag())
        # A whole image in its own field would outrank every later change of the field that gives the version.
        would_freeze = image.operator_sets and (image.tags or self._own_tag()) and not (self._tag or self._holds_tag)
        if not is_tag_known and not (image.repository_only and field):
            fix = f"set {format_path(field.path)} to that image" if field else "list it in images.extra"
            if not self._version and not self._has_unknown_tag():
                fix = f"--operator-version {self._subject.recipe.name}=VERSION, or {fix}"
            elif image.operator_sets:
                fix = f"add what sets {image.operator_sets} to the sources, or {fix}"
            self._known.unknown_tags.append(unknown_tag(repository, where.cursor, fix))
        elif field and self._subject.is_readable and (not would_freeze or self._is_version_chosen(reference)):
            self._write(reference, field)
        else:
            self._known.listed.append(unreachable(reference, where, self._fix(field, reference)))

    def _is_version_chosen(self, reference: Reference) -> bool:
        """Whether the profile gives this image a tag or a digest, which only its own field can hold."""
        return self._mapper.map(reference).target.suffix != reference.suffix

    def _fix(self, field: Cursor | None, reference: Reference) -> str:
        ways = [self._image.hint] if self._image.hint else []
        if self._image.operator_sets:
            ways.append(f"add what sets {self._image.operator_sets} to the sources")
        if field:
            ways.append(f"set {format_path(field.path)} to {reference}, which fixes its version")
        return "; or ".join(ways) or "use `opfit export policy` or `opfit controller`, which fit pods as they are made"

    def _write(self, reference: Reference, field: Cursor) -> None:
        image, subject = self._image, self._subject
        entry = {key: value.replace("{version}", self._version) for key, value in (image.entry or {}).items()}
        takes_suffix = not image.repository_only or bool(self._tag and self._is_version_chosen(reference))
        needs = {self._path(path): value for path, value in image.needs.items()}
        shared: dict[str, Any] = {
            "reference": reference,
            "recipe": subject.recipe.name,
            "site": Site(subject.resource, subject.real_path(field.path)),
            "form": entry or "{image}",
            "tag_path": self._tag.path if self._tag and takes_suffix else None,
            "takes_suffix": takes_suffix,
            "needs": {path: value for path, value in needs.items() if subject.root.at(path).value is None},
        }
        if isinstance(self._setter, ImageOption):
            self._known.registries[shared["site"]] = self._setter.registry
        if subject.key:
            self._known.compiled.append(FileImage(**shared, inner=field.path, real_writes=subject.real_writes))
        else:
            self._known.compiled.append(CompiledImage(**shared, appends=bool(entry)))
