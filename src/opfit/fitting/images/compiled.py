"""Images that recipes know of: sites that they declare, and the defaults compiled into an operator."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct, field

from opfit.data.paths import Path, format_path, lookup
from opfit.fitting.containers import appended, command_line
from opfit.fitting.custom.conditions import expand, holds
from opfit.fitting.discovery import Sites
from opfit.fitting.entries import arg_entries
from opfit.fitting.images.site import ImageSite
from opfit.fitting.operators import KnownContainer
from opfit.fitting.ports.inputs import InputReader
from opfit.objects.cursor import Cursor
from opfit.objects.reference import Reference, parse_reference
from opfit.objects.resource import Resource
from opfit.recipes import model
from opfit.recipes.versions import still_holds
from opfit.results.changes import Site
from opfit.results.codes import Code
from opfit.results.findings import Finding, warning


class CompiledImage(Struct, frozen=True):
    """It is set by putting `form`, with the image for `{image}`, at `site`, or with `appends` in the list there."""

    reference: Reference
    recipe: str
    site: Site
    form: Any
    appends: bool = False
    tag_path: Path | None = None
    takes_suffix: bool = True

    def values(self, target: Reference) -> dict[Path, Any]:
        """What to write for it to come from `target`."""
        text = str(target) if self.takes_suffix and not self.tag_path else target.written
        if isinstance(self.form, dict):
            value: Any = {key: text if item == "{image}" else item for key, item in self.form.items()}
        else:
            value = self.form.replace("{image}", text)
        tag = (
            {self.tag_path: (target.tag or "latest") + target.suffix.removeprefix(f":{target.tag}")}
            if self.tag_path
            else {}
        )
        return {appended(self.site.cursor).path if self.appends else self.site.path: value, **tag}


class UnknownTag(Struct, frozen=True):
    """A compiled-in image whose tag cannot be told. `finding` is given where the profile would have moved it."""

    reference: Reference
    finding: Finding


class Known(Struct):
    declared: list[ImageSite] = field(default_factory=list)
    compiled: list[CompiledImage] = field(default_factory=list)
    unknown_tags: list[UnknownTag] = field(default_factory=list)


def known_images(sites: Sites) -> Known:
    known = Known()
    reader = InputReader(sites.known)
    covered: set[tuple[str, str]] = set()
    for container in sites.operators.containers:
        covered |= _read_container(sites, container, reader, known)
    for resource in sites.resources:
        if found := sites.context.recipes.for_kind(resource.group, resource.kind):
            _read_resource(sites, resource, *found, covered, known)
    return known


def _read_container(sites: Sites, container: KnownContainer, reader: InputReader, known: Known) -> set[tuple[str, str]]:
    """Gives the options through which the operator has its images, so that its resources need not repeat them."""
    cursor, recipe, images = container.cursor, container.file.name, container.described.images
    is_fitted = cursor.resource in sites.own
    env = reader.read(container.workload.pod, cursor).env if images else []
    present = {(each / "name").text for each in (cursor / "env").items()} | {
        entry.names[0] for entry in env if entry.text
    }
    present |= {item.text.partition("=")[0] for item in command_line(cursor)}
    by_option: dict[str, list[model.ContainerImage]] = {}
    for image in images:
        by_option.setdefault(image.env or image.arg or "", []).append(image)
    version = sites.operators.version(recipe, container)
    for option, choices in by_option.items() if is_fitted else ():
        image = choices[0]
        if option in present:
            for entry in env if image.env else arg_entries(cursor):
                if entry.names == (option.lstrip("-"),) and (reference := parse_reference(entry.text)):
                    known.declared.append(ImageSite(entry.site(), reference, takes_suffix=not image.repository_only))
            continue
        site = Site.of(cursor / ("env" if image.env else "args"))
        if reference := _default(known, choices, recipe, version, site, f"set {option}"):
            form = {"name": option, "value": "{image}"} if image.env else f"{option}={{image}}"
            known.compiled.append(CompiledImage(reference, recipe, site, form, True, None, not image.repository_only))
    return {(recipe, option) for option in by_option if is_fitted or option in present}


def _read_resource(
    sites: Sites,
    resource: Resource,
    recipe: model.Recipe,
    kind: model.CustomResource,
    covered: set[tuple[str, str]],
    known: Known,
) -> None:
    spec, version = Cursor.of(resource, ("spec",)), sites.operators.version(recipe.name)
    for image in kind.images:
        tag_path = tuple(image.tag_path.split(".")) if image.tag_path else None
        for cursor, _ in expand(Cursor.of(resource), tuple(image.path.split("."))):
            site = Site.of(cursor)
            if cursor.value:
                known.declared += _declared(cursor, Cursor.of(resource, tag_path) if tag_path else None)
            elif holds(image, spec) and (recipe.name, image.operator_sets) not in covered:
                way = f"set {format_path(cursor.path)}"
                if reference := _default(known, [image], recipe.name, version, site, way):
                    if tag_path and (tag := lookup(resource.body, *tag_path)):
                        reference = parse_reference(f"{reference.written}:{tag}") or reference
                    form = {key: value.replace("{version}", version) for key, value in (image.entry or {}).items()}
                    known.compiled.append(
                        CompiledImage(reference, recipe.name, site, form or "{image}", bool(form), tag_path)
                    )


def _declared(cursor: Cursor, tag: Cursor | None) -> Iterator[ImageSite]:
    if tag and tag.value and (whole := parse_reference(f"{cursor.text}:{tag.value}")):
        yield ImageSite(Site.of(cursor), whole, tag=Site.of(tag))
    elif reference := parse_reference(cursor.text):
        yield ImageSite(Site.of(cursor), reference, takes_suffix=tag is None or bool(reference.suffix))


def _default(
    known: Known,
    choices: Sequence[model.ContainerImage | model.ResourceImage],
    recipe: str,
    version: str,
    site: Site,
    way: str,
) -> Reference | None:
    """A tag is never guessed."""
    current = next((choice for choice in choices if still_holds(version, choice.versions)), None)
    if current and (reference := parse_reference(_expanded(current.default, version, site.resource))):
        return reference
    any_tag = parse_reference(model.PLACEHOLDER.sub("1", choices[0].default))
    if any_tag and getattr(choices[0], "repository_only", False):
        return parse_reference(any_tag.written)
    if any_tag:
        message = f"{site.resource.label} will make pods from {any_tag.written}, and its tag is not known"
        fix = f"{way} to that image" if version else f"--operator-version {recipe}=VERSION, or {way} to that image"
        known.unknown_tags.append(UnknownTag(any_tag, warning(Code.IMAGE_TAG_UNKNOWN, site.cursor, message, fix)))
    return None


def _expanded(template: str, version: str, resource: Resource) -> str:
    """Empty where a placeholder has no value."""
    text = template
    for match in model.PLACEHOLDER.finditer(template):
        value = version if match[2] == "version" else lookup(resource.body, *match[2].split("."))
        if not value:
            return ""
        text = text.replace(match[0], f"v{str(value).removeprefix('v')}" if match[1] else str(value))
    return text
