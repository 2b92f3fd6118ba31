"""The work tree as Argo CD's Git repository."""

import os
from collections.abc import Iterator, Mapping
from functools import cached_property

from opfit.repository.remotes import git_remotes, is_pinned_elsewhere, plain_url
from opfit.repository.tree import Tree, from_root
from opfit.sources.download import shown_url
from opfit.system.errors import InputError


class Checkout:
    """A work tree. `given` has the names of the files that the user gave, by their paths in it."""

    def __init__(self, tree: Tree, given: Mapping[str, str] | None = None) -> None:
        self.tree, self.given = tree, dict(given or {})

    def edited(self, edits: Mapping[str, str | None]) -> "Checkout":
        return Checkout(self.tree.edited(edits), self.given)

    def shown(self, path: str) -> str:
        return self.given.get(path) or self.tree.shown(path)

    def has(self, url: str, path: str) -> bool:
        """Whether a Git URL is this repository. Without remotes to go by, it is if the start of `path` is here."""
        if self._remotes:
            return plain_url(url) in self._remotes
        return self.tree.is_directory(from_root(path).partition("/")[0]) or self.tree.is_file(from_root(path))

    def require(self, url: str, revision: str, path: str) -> None:
        """Raises InputError unless the work tree has what Argo CD would find at `path`."""
        if not self.has(url, path):
            problem = "is another repository" if self._remotes else f"is not this directory, which lacks {path}"
            raise InputError(f"{shown_url(url)} {problem}")
        if revision not in ("", "HEAD") and is_pinned_elsewhere(self.tree.root, revision, from_root(path)):
            raise InputError(f"it is pinned to {revision}, which this clone lacks or where {path} differs")

    @cached_property
    def files(self) -> list[str]:
        return list(self.tree.files_under("."))

    def directories(self, holder: str = ".") -> Iterator[str]:
        """The directories that a Git generator sees, which leaves out hidden ones."""
        for path in self.tree.entries(holder):
            if self.tree.is_directory(path) and not os.path.basename(path).startswith("."):
                yield path
                yield from self.directories(path)

    @cached_property
    def _remotes(self) -> set[str]:
        return git_remotes(self.tree.root)
