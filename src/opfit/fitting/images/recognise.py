"""Whether a value is an image. Its shape and its name decide together: the less one says, the more the other must."""

import enum
import re

from opfit.fitting.entries import Entry, Section, words_of
from opfit.objects.reference import Reference, parse_prefix

_REGISTRY = re.compile(
    r"(?:^|[.-])(?:registry\d*|docker|dockerhub|quay|harbor|[a-z]{0,2}cr|nvcr|azurecr|containers?|images|oci|reg|xpkg"
    r"|artifactory|jfrog)[.:-]|\.pkg\.dev$|^cgr\.dev$|^ghcr\.io$"
)
_NOT_A_REGISTRY = re.compile(
    r"(?:^|\.)(?:kubernetes\.io|x-k8s\.io|svc|cluster\.local)$|^(?:github\.com|gitlab\.com|bitbucket\.org|golang\.org"
    r"|gopkg\.in|(?:sigs\.)?k8s\.io|[\d.]+)$|^(?:org|com|net)\."
)
_VERSION = re.compile(r"v?\d+\.\d|v\d+$|(?:latest|stable|main|master|nightly|edge)$|(?:sha-)?[0-9a-f]{7,40}$")
_FILE = re.compile(r"\.(?:png|jpe?g|gif|svg|ico|webp|iso|img|qcow2|raw|ova|vhdx?|tar|t?gz|xz|ya?ml|json|txt|sh|conf)$")
_ORDINARY_WORDS = frozenset("true false yes no on off none null nil auto default latest always never all unset".split())

IMAGE_WORDS = frozenset(("image", "images", "img"))
REPOSITORY_WORDS = frozenset(("repository", "repo"))
REGISTRY_WORDS = frozenset(("registry", "hub"))
# After "image", these still name the image itself.
_ITSELF = REPOSITORY_WORDS | {"name", "ref", "reference", "uri", "url", "override", "default", "spec", "new"}
# These name something about an image.
_ABOUT = REGISTRY_WORDS | frozenset(
    "tag tags version digest policy secret secrets prefix registries namespace dir directory file format type class "
    "credentials user username password account stream streams selector label labels key endpoint host address "
    "config configmap".split()
)
# Under these, a name with slashes and colons is a label, a rule about images, or a machine's disk.
_OTHER_NAMES = frozenset(
    "label labels selector selectors taint taints toleration tolerations annotation annotations affinity".split()
)
_RULES = frozenset("mirror mirrors allowed allow deny denied blocked exclude excluded ignore skip pattern".split())
_MACHINES = frozenset("machine vm os ami boot disk snapshot stream".split())
# A switch that starts with one of these takes no value, so what follows it is something else.
_VERBS = frozenset("enable disable use check scan verify prune skip".split())
_CONTAINER_LISTS = frozenset(("containers", "initContainers", "ephemeralContainers", "sidecars", "steps"))


class Verdict(enum.Enum):
    NO = enum.auto()
    DOUBTFUL = enum.auto()
    IMAGE = enum.auto()


def judge(entry: Entry, reference: Reference) -> Verdict:
    has_path = "/" in reference.written
    if not has_path and ("." in reference.written or reference.written in _ORDINARY_WORDS | {"localhost"}):
        return Verdict.NO
    if not re.search("[a-z]", reference.repository.removeprefix("library/")) or _FILE.search(reference.written):
        return Verdict.NO
    if not (has_path or reference.suffix or _mentions_image(entry)):
        return Verdict.NO
    words = entry.all_words
    if reference.digest and (has_path or reference.tag or _mentions_image(entry)):
        return Verdict.DOUBTFUL if entry.loose and not _in_list(entry) else Verdict.IMAGE
    if not reference.names_registry and _has_registry_nearby(entry, reference):
        return Verdict.DOUBTFUL if _mentions_image(entry) else Verdict.NO
    if _by_name(entry, reference, words) or _by_shape(entry, reference, words):
        return Verdict.DOUBTFUL if entry.loose and not _in_list(entry) else Verdict.IMAGE
    on_registry = reference.names_registry and _REGISTRY.search(reference.registry)
    is_versioned = re.match(r"v?\d+\.\d", reference.tag) and words.isdisjoint(_OTHER_NAMES) and not entry.loose
    return Verdict.DOUBTFUL if on_registry or is_versioned else Verdict.NO


def is_image_word(word: str) -> bool:
    return word in IMAGE_WORDS or word.endswith(("image", "images"))


def _mentions_image(entry: Entry) -> bool:
    return any(map(is_image_word, entry.all_words))


def names_image(entry: Entry) -> bool:
    """`image`, `--sidecar-image`, `image.repository` and `RELATED_IMAGE_X` do; `imagePullPolicy` does not."""
    words = [word for name in entry.names[-3:] for word in words_of(name)]
    if entry.words[:2] == ("related", "image"):
        return True
    while words and words[-1] in _ITSELF:
        words.pop()
    return bool(words) and is_image_word(words[-1])


def _by_name(entry: Entry, reference: Reference, words: set[str]) -> bool:
    if not reference.tag and not words.isdisjoint(_RULES - {"mirror"}):
        return False
    if names_image(entry):
        if _in_container(entry) or reference.names_registry or ":" in entry.text:
            return True
        is_switch = not _VERBS.isdisjoint(entry.words)
        return words.isdisjoint(_MACHINES) and (bool(reference.tag) or not (is_switch or _is_matcher(entry)))
    if entry.words[-1:] in (("container",), ("sidecar",)) and _VERSION.match(reference.tag):
        return True
    if _mentions_image(entry) and _ABOUT.isdisjoint(entry.words[-1:]) and words.isdisjoint(_OTHER_NAMES):
        if reference.names_registry:
            is_address = entry.words[-1] in ("url", "uri") and not reference.tag and not _is_on_registry(reference)
            return not is_address and not _NOT_A_REGISTRY.search(reference.registry)
        is_plain = words.isdisjoint(_MACHINES | _VERBS) and _ABOUT.isdisjoint(entry.words)
        return is_plain and ("/" in reference.written or bool(_VERSION.match(reference.tag)))
    is_repository = not REPOSITORY_WORDS.isdisjoint(entry.words[-1:]) and words.isdisjoint(("chart", "helm", "git"))
    return is_repository and "/" in reference.repository and _is_on_registry(reference)


def _by_shape(entry: Entry, reference: Reference, words: set[str]) -> bool:
    is_chart = "chart" in words and not {"chart", *REPOSITORY_WORDS}.isdisjoint(entry.words[-1:])
    if not reference.tag or "/" not in reference.written or is_chart:
        return False
    if _is_on_registry(reference):
        return True
    if not words.isdisjoint(_OTHER_NAMES) or _NOT_A_REGISTRY.search(reference.registry):
        return False
    if reference.names_registry:
        is_deep = "/" in reference.repository and "." in reference.registry
        return bool(_VERSION.match(reference.tag) or (is_deep and re.search(r"\d[-_.]", reference.tag)))
    return bool(re.match(r"v?\d+\.\d|latest$", reference.tag)) and words.isdisjoint(("model", "chart", "plugin"))


def _is_on_registry(reference: Reference) -> bool:
    host = reference.registry
    return reference.names_registry and bool(_REGISTRY.search(host)) and not _NOT_A_REGISTRY.search(host)


def _in_container(entry: Entry) -> bool:
    return len(entry.names) > 1 and entry.names[-1] == "image" and entry.names[-2] in _CONTAINER_LISTS


def _in_list(entry: Entry) -> bool:
    """Words that are all references are a list of them. Among other words, one is part of a sentence or a script."""
    return all(":" in other.text or "/" in other.text for other in entry.section.entries[:50])


def _is_matcher(entry: Entry) -> bool:
    """In a list of images, a bare `name` is what an entry is called."""
    return entry.words == ("name",) and "images" in entry.all_words


def _has_registry_nearby(entry: Entry, reference: Reference) -> bool:
    """An operator that is given a registry apart puts it before the names that lack one."""
    if _in_container(entry):
        return False
    section: Section | None = entry.section
    while section:
        if any(_sets_registry(other) for other in section.entries[:200]):
            return True
        section = None if reference.tag else section.parent
    return False


def _sets_registry(entry: Entry) -> bool:
    words = entry.words
    general = {"default", "image", "images", "container", "docker", "global", "system"}
    is_named = bool(words) and words[-1] in REGISTRY_WORDS and (len(words) == 1 or words[-2] in general)
    return is_named and parse_prefix(entry.text) is not None and entry.text not in _ORDINARY_WORDS
