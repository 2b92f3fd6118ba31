"""The profile's image mapping as a runtime sees one: prefixes of names, of which the longest match wins."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from msgspec.structs import replace

from opfit.objects.reference import Reference, parse_prefix, parse_reference
from opfit.output.record import Files
from opfit.profile.images import ImageMapper, Route, mapper_for, prefixes
from opfit.profile.profile import Profile
from opfit.results.codes import Code
from opfit.results.findings import Finding, listing, warning
from opfit.system.proxies import is_loopback

# A mirror of everything needs a rule for each registry. These get one when no source says which are in use.
PUBLIC_REGISTRIES = (
    "docker.io",
    "gcr.io",
    "ghcr.io",
    "mcr.microsoft.com",
    "nvcr.io",
    "public.ecr.aws",
    "quay.io",
    "registry.k8s.io",
)
# It stands for every tag that the profile does not name.
_ANY_TAG = "opfit-any-tag"


@dataclass(frozen=True)
class Redirect:
    """References that start with `source` are pulled from under `target`. Where both are equal, it is an exception."""

    source: str
    target: str

    @property
    def is_exception(self) -> bool:
        return self.source == self.target

    @property
    def wish(self) -> str:
        """What the profile asks for, to follow "cannot" in a message."""
        if self.is_exception:
            return f"leave {self.source} out of the mirror around it"
        return f"pull {self.source} from {self.target}"

    def matches(self, reference: str) -> bool:
        return reference.startswith(self.source) and reference[len(self.source) :][:1] in ("", "/", ":", "@")


@dataclass(frozen=True)
class NodeOptions:
    """The flags of `opfit export mirrors`."""

    # A node tries the source when the mirror fails or lacks an image.
    fallback: bool = True
    # The mirror may use plain HTTP or an untrusted certificate.
    insecure: bool = False
    # The name of the objects, for OpenShift.
    name: str = "opfit"

    def is_insecure(self, target: str) -> bool:
        """Whether the target may be plain or untrusted. One on loopback always may, as for `mirror`."""
        return self.insecure or is_loopback(urlsplit(f"//{target}").hostname or "")


@dataclass(frozen=True)
class NodeMirrors:
    """A runtime's files, and what they cannot express."""

    files: Files
    findings: list[Finding]


def cannot_carry(message: str, fix: str = "fit those pods with `opfit render` or `opfit export policy`") -> Finding:
    return warning(Code.MIRROR_CANNOT_CARRY, None, message, fix)


def find_redirects(
    profile: Profile, images: Sequence[Reference], *, has_sources: bool, knows_all_images: bool
) -> tuple[list[Redirect], list[Finding]]:
    """As few redirects as give the profile's result for every prefix that it names, and for these images."""
    mapper, settings = mapper_for(profile), profile.images
    used = [*images, *_references(settings.digests)]
    overridden = _references(text for each in settings.overrides for text in (each.from_, each.to))
    named = [*used, *overridden, *_references(text for text in settings.keep if not parse_prefix(text))]
    registries = {each.registry for each in used if mapper.map(each).route is Route.MIRROR}
    registries.update(() if has_sources else PUBLIC_REGISTRIES)
    written = [*settings.keep, *(text for mirror in settings.mirrors for text in (mirror.from_, mirror.to))]
    paths = [path for text in written if text and parse_prefix(text) for path in prefixes(text)]

    wanted = {path: Redirect(path, mapper.map_prefix(path)[0]) for path in (*registries, *paths)}
    findings = [] if knows_all_images else list(_about_unknown_images(profile, sorted(registries)))
    for image in named:
        target = _target(mapper, replace(image, tag=_ANY_TAG, digest=""))
        if target.tag == _ANY_TAG:
            wanted[image.name] = Redirect(image.name, target.name)
        else:
            findings.append(cannot_carry(f"a runtime cannot replace every tag of {image.name} with {target.normal}"))
    redirects = _without_implied(wanted.values())
    # The manual of registries.conf allows a tag in a prefix, but a pull chooses its rule by the repository alone.
    for image in named:
        source, target_name = image.pulled, _target(mapper, image).pulled
        if image.name in wanted and (image.suffix or image in used) and redirected(redirects, source) != target_name:
            wish = Redirect(source, target_name).wish
            findings.append(cannot_carry(f"a runtime cannot {wish}, as it treats all tags of a repository alike"))
    if settings.digests:
        findings.append(cannot_carry("a runtime cannot pin a tag to a digest, so images.digests has no effect on it"))
    return redirects, list(dict.fromkeys(findings))


def redirected(redirects: Iterable[Redirect], reference: str) -> str:
    matching = [each for each in redirects if each.matches(reference)]
    if not matching:
        return reference
    longest = max(matching, key=lambda each: len(each.source))
    return longest.target + reference[len(longest.source) :]


def _without_implied(wanted: Iterable[Redirect]) -> list[Redirect]:
    needed: list[Redirect] = []
    # A prefix sorts before everything that starts with it.
    for redirect in sorted(wanted, key=lambda each: each.source):
        if redirected(needed, redirect.source) != redirect.target:
            needed.append(redirect)
    return needed


def _about_unknown_images(profile: Profile, registries: list[str]) -> Iterator[Finding]:
    for mirror in profile.images.mirrors:
        fix = "give the operator as a SOURCE, and list any further images under images.extra"
        if mirror.flatten:
            yield cannot_carry(f"a runtime cannot flatten names, so only known images go to {mirror.to}", fix)
        elif not mirror.from_:
            message = (
                f"a runtime needs a rule for each registry, so only these go to {mirror.to}: {listing(registries)}"
            )
            yield cannot_carry(message, f"{fix}; or name each registry: --mirror HOST={mirror.to}/HOST")


def _references(texts: Iterable[str]) -> list[Reference]:
    return [reference for text in texts if (reference := parse_reference(text))]


def _target(mapper: ImageMapper, image: Reference) -> Reference:
    """Where the profile sends an image, without the digest of a lock."""
    mapped = mapper.map(image)
    return replace(mapped.target, digest="") if mapped.pin else mapped.target
