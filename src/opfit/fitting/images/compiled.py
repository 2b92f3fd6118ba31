"""Images that recipes know of: sites that they declare, and the defaults compiled into an operator."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from opfit.data.paths import Path
from opfit.fitting.images.finders import FoundImages
from opfit.fitting.images.prefixes import PrefixSite, filled_form
from opfit.fitting.images.site import ImageSite
from opfit.objects.containers import appended
from opfit.objects.cursor import Cursor
from opfit.objects.reference import Reference
from opfit.results.changes import Site
from opfit.results.codes import Code
from opfit.results.findings import Finding, warning


class CompiledImage(Struct, frozen=True):
    """A default in an operator's code. `form` with the image sets it at `site`, or with `appends` in that list."""

    reference: Reference
    recipe: str
    site: Site
    form: Any
    appends: bool = False
    tag_path: Path | None = None
    takes_suffix: bool = True
    # Values that have to be written along with it.
    needs: Mapping[Path, Any] = field(default_factory=dict)

    def values(self, target: Reference) -> dict[Path, Any]:
        """What to write for it to come from `target`."""
        path = appended(self.site.cursor).path if self.appends else self.site.path
        return {path: self.value(target), **self._tag(target), **self.needs}

    def value(self, target: Reference) -> Any:
        text = str(target) if self.takes_suffix and not self.tag_path else target.written
        return filled_form(self.form, "{image}", text)

    def _tag(self, target: Reference) -> dict[Path, str]:
        digest = f"@{target.digest}" if target.digest else ""
        return {self.tag_path: (target.tag or "latest") + digest} if self.tag_path else {}


class FileImage(CompiledImage, frozen=True, kw_only=True):
    """A default that is set inside a ConfigMap's file. `site` is the whole file, and `inner` the field within it."""

    inner: Path
    real_writes: Callable[[Mapping[Path, Any]], dict[Path, Any]]

    def values(self, target: Reference) -> dict[Path, Any]:
        return self.real_writes({self.inner: self.value(target), **self._tag(target), **self.needs})


class UnknownTag(Struct, frozen=True):
    """A compiled-in image whose tag cannot be told. `finding` is given where the profile would have moved it."""

    reference: Reference
    finding: Finding


class ListedImage(Struct, frozen=True):
    """An image with no site of its own. Without `finding`, it follows one of the operator's options."""

    reference: Reference
    site: Site
    # It is given where the profile would have moved the image.
    finding: Finding | None = None


class RecipeImages(Struct):
    declared: list[ImageSite] = field(default_factory=list)
    compiled: list[CompiledImage] = field(default_factory=list)
    prefixes: list[PrefixSite] = field(default_factory=list)
    listed: list[ListedImage] = field(default_factory=list)
    unknown_tags: list[UnknownTag] = field(default_factory=list)
    # The sites for which a recipe speaks, even to say that they hold no image that is pulled.
    claimed: set[Site] = field(default_factory=set)
    # Options whose image cannot be read. These are given where the profile moves any image.
    hidden: list[Finding] = field(default_factory=list)
    # The registry that an operator puts before a short name at each of these sites.
    registries: dict[Site, str] = field(default_factory=dict)

    def merged_into(self, found: FoundImages) -> FoundImages:
        """What a recipe says of a site takes the place of what the finders made of it."""
        declared = {image.site: image for image in self.declared}
        taken = self.claimed | {site for image in self.declared for site in image.sites}
        taken |= {prefix.site for prefix in self.prefixes}
        images = [
            declared.pop(image.site, image)
            for image in found.images
            if image.site in declared or taken.isdisjoint(image.sites)
        ]
        return replace(
            found,
            images=images + list(declared.values()),
            prefixes=[prefix for prefix in found.prefixes if prefix.site not in taken] + self.prefixes,
            left_alone=[site for site in found.left_alone if site not in taken],
        )


class ImageOption(Struct, frozen=True):
    """An option of the operator that holds an image. `reference` is what the operator uses now, where that is known."""

    reference: Reference | None
    # It holds only the repository, and a resource may choose the tag.
    is_repository: bool
    is_fitted: bool
    # The operator puts it before a short name, also one that a resource gives in place of this option.
    registry: str = ""


class Prefix(Struct, frozen=True):
    """An option or a field that holds a registry, with the images that have been found under it so far."""

    site: PrefixSite
    default: str
    is_fitted: bool
    # The setting that changes the names under it, if there is one.
    renamed_by: str = ""
    images: list[Reference] = field(default_factory=list)


class Setters(Struct):
    """The options and prefixes that are available, so that resources need not repeat their images."""

    # By the recipe's name and the name that `operatorSets` gives. Of several installations, the first one counts.
    by_name: dict[tuple[str, str], ImageOption | Prefix] = field(default_factory=dict)
    prefixes: list[Prefix] = field(default_factory=list)

    def add(self, recipe: str, names: Iterable[str], setter: ImageOption | Prefix) -> None:
        for name in names:
            self.by_name.setdefault((recipe, name), setter)
        if isinstance(setter, Prefix):
            self.prefixes.append(setter)


def unknown_tag(reference: Reference, where: Cursor, fix: str) -> UnknownTag:
    message = f"{where.resource.label} will make pods from {reference.written}, and its tag is not known"
    return UnknownTag(reference, warning(Code.IMAGE_TAG_UNKNOWN, where, message, fix))


def unreachable(reference: Reference, site: Site, fix: str) -> ListedImage:
    message = f"{site.resource.label} will make pods from {reference}, and opfit cannot set that image"
    return ListedImage(reference, site, warning(Code.IMAGE_UNREACHABLE, site.cursor, message, fix))
