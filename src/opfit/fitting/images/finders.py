"""Every place where an object holds an image, and those that only look as if they did."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct, field

from opfit.fitting.components import WORKLOAD_KINDS, is_csv, workloads_of
from opfit.fitting.containers import containers
from opfit.fitting.embedded import tree_of
from opfit.fitting.entries import Entry, arg_entries, env_entries, exec_entries, tree_entries
from opfit.fitting.images.defaults import default_trees
from opfit.fitting.images.prefixes import PrefixSite
from opfit.fitting.images.recognise import REPOSITORY_WORDS, Verdict, judge
from opfit.fitting.images.site import ImageSite
from opfit.fitting.images.split import split_images
from opfit.objects.cursor import Cursor
from opfit.objects.reference import parse_reference
from opfit.objects.resource import Resource
from opfit.results.changes import Site

_COMPUTED_TAG = re.compile(r"([^\s@]+/[^\s:@/]+)[:@][\w.-]*(?:\$|\{\{|%[sv]).*")
_IMAGELESS_GROUPS = re.compile(
    r"[^.]*|opfit\.dev|(?:rbac\.authorization|admissionregistration|apiregistration|networking|storage|scheduling"
    r"|coordination|flowcontrol\.apiserver|certificates|discovery|node)\.k8s\.io"
)
_KEYS_AND_LABELS = frozenset(("labels", "matchLabels", "matchExpressions", "nodeSelector", "tolerations"))
# A mesh's injector looks for this word, and puts its own image there.
_PLACEHOLDER = "auto"


class Found(Struct):
    """`left_alone` looks like an image, but not surely enough. `unreadable` must be one, and is no reference."""

    images: list[ImageSite] = field(default_factory=list)
    prefixes: list[PrefixSite] = field(default_factory=list)
    left_alone: list[Site] = field(default_factory=list)
    unreadable: list[Site] = field(default_factory=list)


def find_images(resources: Iterable[Resource]) -> Found:
    found = Found()
    for resource in resources:
        for source in _sources(resource):
            if isinstance(source, Cursor):
                _add_field(found, source)
            else:
                _add_entries(found, source)
    return found


def _sources(resource: Resource) -> Iterator[Cursor | list[Entry]]:
    """Fields that always hold an image, and runs of entries among which there may be some."""
    if (resource.group, resource.kind) in WORKLOAD_KINDS or is_csv(resource):
        for workload in workloads_of(resource):
            yield from _pod_sources(workload.template)
        if is_csv(resource):
            yield Cursor.of(resource, ("metadata", "annotations", "containerImage"))
            yield from (related / "image" for related in Cursor.of(resource, ("spec", "relatedImages")).items())
    elif resource.kind == "CustomResourceDefinition":
        yield from map(tree_entries, default_trees(resource))
    elif resource.kind == "ConfigMap" and not resource.group:
        yield tree_entries(tree_of(Cursor.of(resource, ("data",))))
    elif resource.kind == "PodTemplate" and not resource.group:
        yield from _pod_sources(Cursor.of(resource, ("template",)))
    elif not _IMAGELESS_GROUPS.fullmatch(resource.group):
        yield tree_entries(_own_fields(resource))


def _own_fields(resource: Resource) -> dict[str, Any]:
    fields = Cursor.of(resource).fields()
    return {key: tree_of(cursor) for key, cursor in fields if key not in ("apiVersion", "kind", "metadata", "status")}


def _pod_sources(template: Cursor) -> Iterator[Cursor | list[Entry]]:
    for container in containers(template / "spec"):
        yield container / "image"
        yield from (env_entries(container), arg_entries(container), exec_entries(container))
    yield from (volume / "image" / "reference" for volume in (template / "spec" / "volumes").items())
    yield tree_entries(tree_of(template / "metadata" / "annotations"), ("annotations",))


def _add_field(found: Found, cursor: Cursor) -> None:
    text = cursor.text.strip()
    if text and text != _PLACEHOLDER:
        if image := _image_at(Site.of(cursor), text):
            found.images.append(image)
        else:
            found.unreadable.append(Site.of(cursor))


def _image_at(site: Site, text: str) -> ImageSite | None:
    if reference := parse_reference(text):
        return ImageSite(site, reference)
    if (computed := _COMPUTED_TAG.fullmatch(text)) and (reference := parse_reference(computed[1])):
        start = site.span[0] if site.span else 0
        return ImageSite(
            Site(site.resource, site.path, (start, start + computed.end(1))), reference, takes_suffix=False
        )
    return None


def _add_entries(found: Found, entries: list[Entry]) -> None:
    entries = [entry for entry in entries if _KEYS_AND_LABELS.isdisjoint(entry.names)]
    joined: dict[Entry, ImageSite | None] = {}
    for section in {entry.section: None for entry in entries}:
        for whole, parts in split_images(section):
            joined |= dict.fromkeys(parts) | {parts[0]: whole}
        if any(entry.names[-1:] in (("newName",), ("newTag",)) for entry in section.entries):
            # Kustomize's `name` beside these says which image to replace.
            joined |= {entry: None for entry in section.entries if entry.names[-1:] == ("name",)}
    for entry in entries:
        image, verdict = (joined[entry], Verdict.IMAGE) if entry in joined else _judged(entry)
        if image and verdict is Verdict.IMAGE and "annotations" not in entry.names:
            found.images.append(image)
        elif image and verdict is not Verdict.NO:
            found.left_alone.append(image.site)


def _judged(entry: Entry) -> tuple[ImageSite | None, Verdict]:
    if not (image := _image_at(entry.site(), entry.text)):
        return None, Verdict.NO
    reference = image.reference
    if not image.takes_suffix:
        return image, judge(entry, parse_reference(f"{reference}:latest") or reference)
    names_repository = not REPOSITORY_WORDS.isdisjoint(entry.words) or entry.words[-2:] == ("base", "image")
    if names_repository and not reference.suffix:
        image = ImageSite(image.site, reference, takes_suffix=False)
    return image, judge(entry, reference)
