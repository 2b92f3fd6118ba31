"""The objects of a Kustomize or a directory source."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from opfit.data.paths import lookup
from opfit.objects.reader import read_resources
from opfit.repository.argocd.checkout import Checkout
from opfit.repository.argocd.helm_source import substituted
from opfit.repository.argocd.model import AppSource
from opfit.repository.fields import field
from opfit.repository.kustomize import BuiltObject, Kustomization, read_kustomization
from opfit.repository.tree import Tree, joined
from opfit.system.errors import InputError

_SKIP_MARK = "+argocd:skip-file-rendering"
_IMAGE = re.compile(r"(?:([^=]+)=)?([^@]*?)(?::([\w.*{}$-]+))?(?:@(.+))?")


def kustomization_of(tree: Tree, source: AppSource) -> Kustomization:
    """The directory's kustomization, after the `kustomize edit` commands that the source's options stand for."""
    resource, options = source.resource, ("source", "kustomize")
    if (written := read_kustomization(tree, source.directory)) is None:
        raise InputError(f"{tree.shown(source.directory)} has no kustomization.yaml")
    own, given = dict(written), field(resource, options, dict)

    def option(name: str, expected: type) -> Any:
        return field(resource, (*options, name), expected)

    def filled(name: str) -> dict[str, str]:
        return {key: substituted(str(text), source) for key, text in option(name, dict).items()}

    def extended(name: str, items: list[Any]) -> None:
        if items:
            own[name] = [*(own.get(name) or ()), *items]

    own |= {name: text for name in ("namePrefix", "nameSuffix", "namespace") if (text := option(name, str))}
    for text in option("images", list):
        own["images"] = _with_image(own.get("images") or [], substituted(str(text), source))
    for each in option("replicas", list):
        name, count = lookup(each, "name"), str(lookup(each, "count"))
        others = [other for other in own.get("replicas") or () if lookup(other, "name") != name]
        own["replicas"] = [*others, {"name": name, "count": int(count) if count.isdigit() else count}]
    if labels := filled("commonLabels"):
        reach = {"includeSelectors": not given.get("labelWithoutSelector")}
        extended("labels", [{"pairs": labels, "includeTemplates": given.get("labelIncludeTemplates") is True, **reach}])
    if annotations := option("commonAnnotations", dict):
        added = filled("commonAnnotations") if given.get("commonAnnotationsEnvsubst") else annotations
        own["commonAnnotations"] = (own.get("commonAnnotations") or {}) | added
    extended("patches", option("patches", list))
    components = [each for each in map(str, option("components", list)) if each not in (own.get("components") or ())]
    if given.get("ignoreMissingComponents"):
        components = [each for each in components if tree.is_directory(joined(source.directory, each))]
    extended("components", components)
    return own


def image_name(text: str) -> str:
    """The name that an item of `kustomize.images` matches."""
    match = _IMAGE.fullmatch(text)
    return (match[1] or match[2]) if match else text


def _with_image(images: list[Any], text: str) -> list[Any]:
    """The entries after `kustomize edit set image`, where `*` keeps what the entry of that name has."""
    if not (match := _IMAGE.fullmatch(text)):
        raise InputError(f"{text} in kustomize.images is no image")
    name = image_name(text)
    earlier = next((each for each in images if lookup(each, "name") == name), None)
    parts = {"newName": match[1] and match[2], "newTag": match[3], "digest": match[4]}
    entry = {key: lookup(earlier, key) if part == "*" else part for key, part in parts.items()}
    others = [each for each in images if each is not earlier]
    return sorted([*others, {"name": name} | {key: part for key, part in entry.items() if part}], key=_name)


def _name(entry: Any) -> str:
    return str(lookup(entry, "name"))


def directory_objects(checkout: Checkout, source: AppSource) -> list[BuiltObject]:
    tree, resource, options = checkout.tree, source.resource, ("source", "directory")
    recurses = field(resource, options, dict).get("recurse") is True
    include, exclude = (field(resource, (*options, name), str) for name in ("include", "exclude"))
    objects = []
    files = tree.files_under(source.directory) if recurses else filter(tree.is_file, tree.entries(source.directory))
    for path in files:
        inside = os.path.relpath(path, source.directory)
        if (exclude and _matches(inside, exclude)) or (include and not _matches(inside, include)):
            continue
        if path.endswith(".jsonnet"):
            raise InputError(f"{tree.shown(path)} is Jsonnet, which opfit does not run")
        objects += file_objects(checkout, path) if is_manifest(path) else []
    return objects


def is_manifest(path: str) -> bool:
    return path.endswith((".yaml", ".yml", ".json"))


def file_objects(checkout: Checkout, path: str) -> list[BuiltObject]:
    """The objects of a file. One that looks like no manifest, such as a chart's values, has none."""
    text = checkout.tree.text(path)
    if _SKIP_MARK in text or not all(word in text for word in ("apiVersion", "kind", "metadata")):
        return []
    try:
        return [BuiltObject(each, path) for each in read_resources(text, checkout.shown(path))]
    except InputError:
        if re.search(r'^(?:\s*\{)?\s*"apiVersion"|^apiVersion:', text, re.MULTILINE):
            raise
        return []


def _matches(path: str, pattern: str) -> bool:
    """Whether a path matches a pattern in which `*` also stands for slashes, and `{a,b}` for either."""
    return any(fnmatchcase(path, each) for each in _alternatives(pattern))


def _alternatives(pattern: str) -> Iterator[str]:
    if not (group := re.search(r"\{([^{}]*)\}", pattern)):
        yield pattern
        return
    for each in group[1].split(","):
        yield from _alternatives(pattern[: group.start()] + each + pattern[group.end() :])
