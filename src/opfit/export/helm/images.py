"""One value for each image, wherever it occurs."""

import re
from typing import Any

from msgspec.structs import replace

from opfit.data.paths import present
from opfit.export.helm.draft import Draft
from opfit.export.helm.template import Expression, Text, When, go_string
from opfit.fitting.image_sites import CompiledImage, FileImage, ImageSite, PrefixSite, ReferencePart
from opfit.objects.reference import Reference
from opfit.output.names import unique
from opfit.profile.images import Mapped, Route, mapper_for, mirror_path, prefix_path
from opfit.results.codes import Code
from opfit.results.findings import listing, warning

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
    if known:
        fixed = [image.reference for image in known.listed if image.finding]
        for image in known.compiled:
            if isinstance(image, FileImage):
                fixed.append(image.reference)
            else:
                _offer_compiled(draft, image, key_of(image.reference))
        if fixed:
            message = f"the chart's values, such as global.imageRegistry, do not reach {listing(fixed, 4)}"
            draft.findings.append(warning(Code.VALUES_CANNOT_CARRY, None, message, "export it with --mirror"))
    for prefix in found.prefixes:
        _offer_prefix(draft, prefix, registry)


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
    if not (image.prefixes or image.tag or image.digest):
        template.put_text(image.site, draft.include("image" if image.takes_suffix else "image.name", "$", key))
        return
    for field in image.fields:
        site, code = field.site, _field_code(draft, field, key)
        if site is image.tag and image.tag_is_unquoted:
            code = draft.include("image.plainTag", f"({code})", go_string(str(site.value)))
        if isinstance(site.value, str):
            template.put_text(site, code)
        else:
            changed = f"ne ({code}) {go_string(str(site.value))}"
            template.put(site.path, When(changed, Text((Expression(code),)), site.value))


def _field_code(draft: Draft, field: ReferencePart, key: str) -> str:
    """What `ReferencePart.text` gives, as a template expression."""
    name, tag, digest = (f"({draft.include(f'image.{part}', '$', key)})" for part in ("name", "tag", "digest"))
    parts = []
    if field.position is not None:
        segments = draft.include("segments", name, *map(str, (field.position, field.skip, field.count)))
        parts.append(f"({segments}) {go_string(field.ending)}")
    if field.has_tag:
        parts.append(f'(regexReplaceAll "^." {tag} ":$0")' if parts else tag)
    if field.has_digest:
        parts.append(f'(regexReplaceAll "^." {digest} "@$0")' if parts else digest)
    return f"print {' '.join(parts)}"


def _offer_prefix(draft: Draft, prefix: PrefixSite, registry: str) -> None:
    """Makes a prefix follow `global.imageRegistry`, as the images under it would."""
    moved = (use.site for use in draft.fitted.images.prefixes if use.moves and use.target == prefix.normal)
    upstream = next(moved, prefix)
    under = prefix_path(upstream.normal)
    is_free = upstream is prefix and not registry and not mapper_for(draft.fitted.profile).stays(prefix.normal)
    if not (is_free or prefix.normal == f"{registry}/{under}"):
        return
    code = draft.include("prefix", "$", go_string(upstream.prefix.removesuffix("/")), go_string(under))
    template, site = draft.templates[prefix.site.resource], prefix.site
    if site.value == prefix.prefix:
        template.put_text(site, f'print ({code}) "/"' if prefix.prefix.endswith("/") else code)
        return
    # The operator's own option is only written once the prefix differs from its default.
    changed, value = (
        f"ne ({code}) {go_string(prefix.prefix.removesuffix('/'))}",
        _templated(prefix.value(_NAME), {_NAME: code}),
    )
    if prefix.appends:
        template.append(site.path, When(changed, value))
    else:
        template.put(site.path, When(changed, value, present(site.resource.body, site.path)))


def _templated(value: Any, codes: dict[str, str]) -> Any:
    """The value with an expression in the place of each stand-in."""
    if isinstance(value, dict):
        return {field: _templated(item, codes) for field, item in value.items()}
    if not isinstance(value, str):
        return value
    pieces = re.split(f"({'|'.join(codes)})", value)
    return Text(tuple(Expression(codes[each]) if each in codes else each for each in pieces)) if pieces[1:] else value


def _offer_compiled(draft: Draft, image: CompiledImage, key: str) -> None:
    """Adds the operator's option for a compiled-in image, which is only written once its value differs."""
    name, whole = draft.include("image.name", "$", key), draft.include("image", "$", key)
    codes = {f"{_NAME}:{_TAG}": whole, _NAME: name, _TAG: f'{whole} | trimPrefix (print ({name}) ":")'}
    changed = f"ne ({whole}) {go_string(str(image.reference))}"
    condition = changed if image.takes_suffix else f"ne ({name}) {go_string(image.reference.written)}"
    template = draft.templates[image.site.resource]
    for path, value in image.values(replace(image.reference, written=_NAME, tag=_TAG, digest="")).items():
        if image.appends:
            template.append(image.site.path, When(condition, _templated(value, codes)))
        else:
            template.put(path, When(condition, _templated(value, codes), present(image.site.resource.body, path)))
