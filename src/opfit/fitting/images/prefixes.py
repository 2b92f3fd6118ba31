"""Registry prefixes: a registry, or a path in one, that an operator puts before the names of its images."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from opfit.data.paths import Path
from opfit.objects.containers import appended
from opfit.objects.reference import Reference, is_registry, parse_prefix, parse_reference
from opfit.profile.images import ImageMapper, Mapped, Route
from opfit.results.changes import Cause, Change, Site


class PrefixSite(Struct, frozen=True):
    """A place that holds a prefix. Where it is absent, `prefix` is the operator's default. A final slash is kept.

    It is set by putting `form`, with the prefix for `{prefix}`, at `site`, or with `appends` in the list there.
    """

    site: Site
    prefix: str
    # The images known to be under it, with their whole names. One without a tag or digest has a tag that is unknown.
    images: tuple[Reference, ...] = ()
    # The sites of the names that the operator joins to it. They are no images by themselves, and never change.
    names: tuple[Site, ...] = ()
    recipe: str = ""
    form: Any = "{prefix}"
    appends: bool = False
    # It may be for some images only, as INIT_REGISTRY is.
    is_specific: bool = False

    @property
    def normal(self) -> str:
        return parse_prefix(self.prefix) or self.prefix

    @property
    def path(self) -> Path:
        return appended(self.site.cursor).path if self.appends else self.site.path

    def value(self, prefix: str) -> Any:
        return filled_form(self.form, "{prefix}", f"{prefix}/" if self.prefix.endswith("/") else prefix)

    def change(self, prefix: str, cause: Cause) -> Change:
        return replace(self.site, path=self.path).change(self.value(prefix), cause)


def filled_form(form: Any, placeholder: str, text: str) -> Any:
    """A value, an arg or an item of a list, with the text for its placeholder."""
    if isinstance(form, dict):
        return {key: text if item == placeholder else item for key, item in form.items()}
    return form.replace(placeholder, text)


class PrefixUse(Struct, frozen=True):
    """Where one prefix goes. `target` is in normal form."""

    site: PrefixSite
    target: str
    cause: Cause
    # Where each of the site's images has to be copied to.
    images: list[Mapped]
    # The images that the profile wants somewhere else than under `target`, as it wants them.
    missed: list[Mapped]
    # It stays where it is, and gains the registry that it left out.
    is_written_in_full: bool = False

    @property
    def moves(self) -> bool:
        return self.target != self.site.normal or self.is_written_in_full


def map_prefix(site: PrefixSite, mapper: ImageMapper) -> PrefixUse:
    """Move a prefix as the images under it would move, so that their names can stay."""
    source, wanted = site.normal, [mapper.map(image) for image in site.images]
    target, cause = _agreed(site, wanted) or mapper.map_prefix(source)
    images, missed = [], []
    for mapped in wanted:
        pulled = parse_reference(target + _rest(mapped.source, source) + mapped.source.suffix) or mapped.source
        # A lock's digest is reported as `image-unpinned`. A version that the profile chooses is missed like a name.
        if pulled.normal == (replace(mapped.target, digest="") if mapped.pin else mapped.target).normal:
            images.append(mapped)
        else:
            missed.append(mapped)
            images.append(mapped if target == source else Mapped(mapped.source, pulled, Route.MIRROR, cause))
    is_short = not is_registry(site.prefix.partition("/")[0])
    if is_short and target == source and (in_full := mapper.writes_in_full(source)):
        return PrefixUse(site, target, in_full, images, missed, is_written_in_full=True)
    return PrefixUse(site, target, cause, images, missed)


def _agreed(site: PrefixSite, wanted: list[Mapped]) -> tuple[str, Cause] | None:
    """The prefix to which all of its images go. Only a recipe lists them all."""
    targets = set()
    for mapped in wanted:
        rest = _rest(mapped.source, site.normal)
        targets.add(mapped.target.name.removesuffix(rest) if mapped.target.name.endswith(rest) else "")
    if site.recipe and len(targets) == 1 and (target := targets.pop()):
        return target, wanted[0].cause
    return None


def _rest(image: Reference, prefix: str) -> str:
    """What the operator adds to the prefix. It does not add the `library/` that Docker Hub's short names stand for."""
    rest = image.name.removeprefix(prefix)
    return rest if image.written.endswith(rest[1:]) else rest.removeprefix("/library")
