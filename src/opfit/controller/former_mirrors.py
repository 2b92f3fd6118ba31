"""Following a change of mirror.

An operator copies the fitted images that it is given into objects of its own. After the mirror has changed, those
images must go to the new mirror under their upstream names, and not under the old mirror's name.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from opfit.controller.telemetry import log_errors
from opfit.fitting.image_sites import find_images
from opfit.objects.reference import Reference, parse_reference
from opfit.objects.resource import Resource
from opfit.profile.images import Route, mapper_for
from opfit.profile.model import Mirror
from opfit.profile.profile import Profile
from opfit.profile.reversal import is_flattened, path_in_mirror, unmirrored

_ANY_IMAGE = "/any/image"


def following(former: Sequence[Mirror], profile: Profile, resources: Iterable[Resource]) -> Profile:
    """The profile, with a rule for each image and registry prefix of these objects that a former mirror had moved."""
    if not former or not profile.images.mirrors:
        return profile
    overrides: dict[str, str] = {}
    mirrors: dict[str, str] = {}
    for resource in resources:
        with log_errors("former mirrors"):
            found = find_images([resource])
            for site in found.images:
                if target := _new_place(site.reference, former, profile):
                    overrides[site.reference.normal] = target.normal
            for prefix in (site.normal for site in found.prefixes):
                # A prefix goes where any image under it would go.
                image = parse_reference(prefix + _ANY_IMAGE)
                if image and (target := _new_place(image, former, profile)) and target.name.endswith(_ANY_IMAGE):
                    mirrors[prefix] = target.name.removesuffix(_ANY_IMAGE)
    if not overrides and not mirrors:
        return profile
    rules = {"overrides": overrides, "mirrors": mirrors}
    return profile.then({"images": {name: [{"from": a, "to": b} for a, b in rules[name].items()] for name in rules}})


def _new_place(image: Reference, former: Sequence[Mirror], profile: Profile) -> Reference | None:
    """Where an image in a former mirror goes now, or None for any other image. It stays if no mirror takes it."""
    mapper, current = mapper_for(profile), profile.images.mirrors
    paths = {each: path for each in (*current, *reversed(former)) if (path := path_in_mirror(image, each)) is not None}
    mirror = min(paths, key=lambda each: len(paths[each]), default=None)
    if mirror is None or mirror in current or mapper.map(image).route in (Route.KEEP, Route.OVERRIDE):
        return None
    if is_flattened(image, mirror):
        # A flattened name can only follow a mirror that flattens the same images.
        successor = next((each for each in current if replace(each, to=mirror.to) == mirror), mirror)
        return parse_reference(successor.to.removesuffix("/") + paths[mirror] + image.suffix)
    if (upstream := unmirrored(image, mirror)) is None:
        return None
    mapped = mapper.map(upstream)
    return mapped.target if mapped.route in (Route.MIRROR, Route.OVERRIDE) else image
