"""Which of Flux's sources are this repository, and the files that each one gives."""

import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from opfit.data.paths import lookup
from opfit.objects.resource import Resource
from opfit.repository.fields import field, item_paths
from opfit.repository.flux.objects import SOURCE_GROUP, Objects
from opfit.repository.remotes import git_remotes, plain_url
from opfit.repository.tree import Artifact, Tree, from_root, is_inside, joined
from opfit.sources.download import shown_url
from opfit.system.errors import InputError
from opfit.system.files import read_file

_GENERATOR_GROUP = "source.extensions.fluxcd.io"
# The YAML files among those that source-controller always leaves out.
_ALWAYS_IGNORED = re.compile(
    r"(?:^|/)(?:\.github/|\.circleci/|(?:\.(?:travis|gitlab-ci|drone|goreleaser)\.yml|\.(?:sops|flux)\.yaml"
    r"|appveyor\.yml|cloudbuild\.yaml|codeship-(?:services|steps)\.yml)$)"
)


def flux_tree(root: str) -> Tree:
    """A work tree without the files that `.sourceignore` keeps from Flux."""

    @cache
    def rules_in(directory: str) -> Callable[[str], bool | None] | None:
        file = os.path.join(root, directory, ".sourceignore")
        return _matcher(read_file(file).splitlines()) if os.path.isfile(file) else None

    def is_ignored(path: str) -> bool:
        for directory in Path(path).parents:
            rules = rules_in(str(directory))
            if rules and (verdict := rules(os.path.relpath(path, directory))) is not None:
                return verdict
        return bool(_ALWAYS_IGNORED.search(path))

    return Tree(root, is_ignored=is_ignored)


def _matcher(patterns: list[str]) -> Callable[[str], bool | None]:
    """Tells whether the last pattern that matches a path selects it, and gives None if none matches."""
    from pathspec import GitIgnoreSpec

    rules = [each for each in GitIgnoreSpec.from_lines(patterns).patterns if each.include is not None]
    return lambda path: next((each.include for each in reversed(rules) if each.match_file(path)), None)


class Sources:
    """Flux's sources as trees. `own` is the one that `flux bootstrap` made, if that is in the repository."""

    def __init__(self, tree: Tree, objects: Objects) -> None:
        self._tree, self._objects = tree, objects
        self.own: Resource | None = None
        self._artifacts: dict[tuple[str, str], Tree] = {}
        self._remotes = cache(lambda: git_remotes(tree.root))

    def is_known(self, reference: Any, holder: Resource) -> bool:
        return bool(self._objects.find(SOURCE_GROUP, reference, holder) or self._generator_of(reference, holder))

    def tree_of(self, reference: Any, holder: Resource, path: str) -> Tree:
        """The files of a source in which `holder` wants `path`. Raises InputError for another repository."""
        kind, name = lookup(reference, "kind"), lookup(reference, "name")
        if generated := self._generator_of(reference, holder):
            key = (generated[0].namespace, name)
            if key not in self._artifacts:
                self._artifacts[key] = self._artifact(*generated)
            return self._artifacts[key]
        # With nothing else to go by, a source is this repository if it has Flux's usual name, or if the path is here.
        seems_own = name == "flux-system" or (from_root(path) != "." and self._tree.is_directory(from_root(path)))
        source = self._objects.find(SOURCE_GROUP, reference, holder)
        if source is None:
            if seems_own and kind in ("GitRepository", "OCIRepository", "Bucket"):
                return self._tree
            raise InputError(f"its source, {kind}/{name}, is not in the repository")
        url = field(source.resource, ("spec", "url"), str)
        known = {plain_url(field(self.own, ("spec", "url"), str))} if self.own else set()
        if source.resource is not self.own and plain_url(url) not in known:
            known = known | self._remotes()
            is_presumed = seems_own and not self.own and (not known or name == "flux-system")
            if plain_url(url) not in known and not is_presumed:
                raise InputError(f"{kind}/{name} is another repository: {shown_url(url)}")
        if self.own and len({str(lookup(each.body, "spec", "ref")) for each in (self.own, source.resource)}) > 1:
            raise InputError(f"{kind}/{name} follows another branch or tag than {self.own.label}")
        return self._tree

    def withholding(self, flux: Resource, path: str) -> Resource | None:
        """A Kustomization's source, if its `ignore` or `sparseCheckout` keeps a file from Flux."""
        if found := self._objects.find(SOURCE_GROUP, field(flux, ("spec", "sourceRef"), dict), flux):
            source = found.resource
            taken = [from_root(str(each)) for each in field(source, ("spec", "sparseCheckout"), list)] or ["."]
            is_ignored = _matcher(field(source, ("spec", "ignore"), str).splitlines())
            if is_ignored(path) or not any(is_inside(path, each) for each in taken):
                return source
        return None

    def git_reference(self, reference: Any, holder: Resource) -> dict[str, Any]:
        """A reference to the source that has the whole repository, where this one may have a part of it."""
        if not (generated := self._generator_of(reference, holder)):
            return dict(reference)
        generator, artifact = generated
        source = self._source_of(generator, (*artifact, "copy", 0))[0]
        namespace = source.get("namespace") or generator.namespace
        elsewhere = {} if namespace == holder.namespace else {"namespace": namespace}
        return {"kind": source.get("kind"), "name": source.get("name"), **elsewhere}

    def _generator_of(self, reference: Any, holder: Resource) -> tuple[Resource, tuple[str | int, ...]] | None:
        """The ArtifactGenerator that makes an ExternalArtifact, and the path of that in it."""
        if lookup(reference, "kind") != "ExternalArtifact":
            return None
        for each in self._objects.of_kind(_GENERATOR_GROUP, "ArtifactGenerator"):
            if each.resource.namespace == (lookup(reference, "namespace") or holder.namespace):
                for path in item_paths(each.resource, ("spec", "artifacts")):
                    if lookup(each.resource.body, *path, "name") == lookup(reference, "name"):
                        return each.resource, path
        return None

    def _source_of(self, generator: Resource, copy: tuple[str | int, ...]) -> tuple[dict[str, Any], str]:
        alias, _, pattern = field(generator, (*copy, "from"), str).removeprefix("@").partition("/")
        sources = [field(generator, path, dict) for path in item_paths(generator, ("spec", "sources"))]
        return next((each for each in sources if each.get("alias") == alias), {}), pattern

    def _artifact(self, generator: Resource, artifact: tuple[str | int, ...]) -> Tree:
        """The files of a generator's artifact. Each copy works as `cp -r` does."""
        copies = {}
        for copy in item_paths(generator, (*artifact, "copy")):
            source, pattern = self._source_of(generator, copy)
            strategy = field(generator, (*copy, "strategy"), str) or "Overwrite"
            if strategy != "Overwrite" or source.get("kind") == "ExternalArtifact":
                raise InputError(f"{generator.label} does more than copy files, which only its controller can do")
            base = from_root(re.split(r"[^/]*[*?\[{]", pattern)[0])
            tree = self.tree_of(source, generator, base)
            target = field(generator, (*copy, "to"), str).removeprefix("@artifact")
            is_excluded = _matcher(list(map(str, field(generator, (*copy, "exclude"), list))))
            is_glob = base != from_root(pattern)
            is_matched = _matcher([f"/{from_root(pattern)}" if is_glob else "*"])
            for file in [base] if tree.is_file(base) else tree.files_under(base):
                inside = os.path.relpath(file, base if is_glob else os.path.dirname(base) or ".")
                if file == base and not target.endswith("/"):
                    inside = "."
                if is_matched(file) and not is_excluded(file) and not is_excluded(inside):
                    copies[joined(from_root(target), inside)] = file
        return Artifact(self._tree, copies)
