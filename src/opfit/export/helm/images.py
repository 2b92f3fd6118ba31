"""One value for each image, wherever it occurs."""

import re
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from opfit.data.paths import present
from opfit.export.directory import unique
from opfit.export.helm.draft import Draft
from opfit.export.helm.template import Expression, Text, When, go_string
from opfit.fitting.images.mapping import Mapped, Route, mirror_path
from opfit.fitting.images.site import ImageSite
from opfit.objects.reference import Reference

if TYPE_CHECKING:
    from opfit.fitting.images.compiled import CompiledImage

# Stand-ins that a compiled image's form is filled with, and that then give way to expressions.
_NAME, _TAG = "\0name", "\0tag"


def add_images(draft: Draft) -> None:
    profile, before = draft.fitted.profile, draft.fitted.images
    registry = next((mirror.to.removesuffix("/") for mirror in profile.images.mirrors if not mirror.from_), "")
    draft.values |= {"global": {"imageRegistry": registry}, "images": {}}
    origins = {
        each.target.name: each for each in (*(use.mapped for use in before.uses), *(m for _, m in before.compiled))
    }
    keys: dict[Reference, str] = {}

    def key_of(reference: Reference) -> str:
        if reference not in keys:
            keys[reference] = _add_value(draft, reference, origins.get(reference.name), registry)
        return go_string(keys[reference])

    # An annotation is often stale, so an image that something runs gets the plainer key.
    found, known = draft.sites.images()
    for site in sorted(found.images, key=lambda each: "annotations" in each.site.path):
        _fill_site(draft, site, key_of(site.reference))
    for image in known.compiled if known else ():
        _offer_compiled(draft, image, key_of(image.reference))


def _add_value(draft: Draft, reference: Reference, origin: Mapped | None, registry: str) -> str:
    first, *rest = re.findall("[a-z0-9]+", reference.repository.rpartition("/")[2])
    key = unique(first + "".join(map(str.title, rest)), set(draft.values["images"]))
    source = origin.source if origin else reference
    is_mirrored = bool(
        origin and origin.route is Route.MIRROR and reference.written == f"{registry}/{mirror_path(source)}"
    )
    follows = is_mirrored or (not registry and (not origin or origin.route is Route.NONE))
    value = {
        "repository": (source if is_mirrored else reference).written,
        "tag": reference.tag,
        "digest": reference.digest,
    }
    draft.values["images"][key] = value
    draft.exported_images[key] = value | {"underRegistry": mirror_path(source) if follows else ""}
    return key


def _fill_site(draft: Draft, image: ImageSite, key: str) -> None:
    template = draft.templates[image.site.resource]
    name, tag, digest = (draft.include(f"image.{part}", "$", key) for part in ("name", "tag", "digest"))
    if not (image.prefixes or image.tag or image.digest):
        template.put_text(image.site, draft.include("image", "$", key) if image.takes_suffix else name)
        return
    # Each later field keeps as many segments of the name as it has, and the first takes the rest.
    codes, taken = {}, 0
    for position, site in reversed(list(enumerate([*image.prefixes, image.site]))):
        count = site.value.partition("@")[0].strip("/").count("/") + 1 if position else 0
        segments = draft.include("segments", f"({name})", str(taken), str(count)) if image.prefixes else name
        codes[site], taken = f'print ({segments}) "/"' if site.value.endswith("/") else segments, taken + count
    pinned = "" if image.digest else f' (regexReplaceAll "^." ({digest}) "@$0")'
    if image.tag:
        codes[image.tag] = f"print ({tag}){pinned}"
        if image.tag_is_unquoted:
            codes[image.tag] = draft.include("image.plainTag", f"({codes[image.tag]})", go_string(str(image.tag.value)))
    elif image.takes_suffix:
        codes[image.site] = f'print ({codes[image.site]}) (regexReplaceAll "^." ({tag}) ":$0"){pinned}'
    codes |= {image.digest: digest} if image.digest else {}
    for site, code in codes.items():
        if isinstance(site.value, str):
            template.put_text(site, code)
        else:
            template.put(
                site.path, When(f"ne ({code}) {go_string(str(site.value))}", Text((Expression(code),)), site.value)
            )


def _offer_compiled(draft: Draft, image: "CompiledImage", key: str) -> None:
    """The operator's own option for it is only written once the image differs from the one compiled in."""
    name, whole = draft.include("image.name", "$", key), draft.include("image", "$", key)
    codes = {f"{_NAME}:{_TAG}": whole, _NAME: name, _TAG: f'{whole} | trimPrefix (print ({name}) ":")'}
    changed = f"ne ({whole}) {go_string(str(image.reference))}"
    condition = changed if image.takes_suffix else f"ne ({name}) {go_string(image.reference.written)}"

    def templated(value: Any) -> Any:
        if isinstance(value, dict):
            return {field: templated(item) for field, item in value.items()}
        pieces = re.split(f"({'|'.join(codes)})", value)
        return (
            Text(tuple(Expression(codes[each]) if each in codes else each for each in pieces)) if pieces[1:] else value
        )

    template = draft.templates[image.site.resource]
    for path, value in image.values(replace(image.reference, written=_NAME, tag=_TAG, digest="")).items():
        if image.appends:
            template.append(image.site.path, When(condition, templated(value)))
        else:
            template.put(path, When(condition, templated(value), present(image.site.resource.body, path)))
