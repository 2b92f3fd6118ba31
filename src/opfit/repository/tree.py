"""The files that a controller would get from a repository. Paths are relative to its root."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from opfit.sources.load import KUSTOMIZATION_FILES
from opfit.system.errors import InputError
from opfit.system.files import decode, reason_of
from opfit.system.limits import MAX_BYTES


def work_tree_of(path: str) -> str:
    """The root of the Git work tree that holds the path. Outside of any, it is the working directory."""
    if not os.path.isdir(path):
        raise InputError(f"{path}: there is no such directory")
    directory = Path(os.path.realpath(path))
    root = next((each for each in (directory, *directory.parents) if (each / ".git").exists()), Path.cwd())
    if not directory.is_relative_to(root):
        raise InputError(f"{path} is in no Git work tree: run opfit in the root of its repository")
    return str(root)


def joined(directory: str, path: str) -> str:
    return os.path.normpath(os.path.join(directory, path))


def from_root(path: str) -> str:
    """A path in a custom resource, which starts at the root however it is spelled."""
    return os.path.normpath(f"/{path}").lstrip("/") or "."


def is_inside(path: str, directory: str) -> bool:
    return directory == "." or f"{path}/".startswith(f"{directory}/")


def _children_of(files: Iterable[str]) -> dict[str, set[str]]:
    """The paths in each directory that holds one of these files."""
    children: dict[str, set[str]] = {}
    for path in files:
        for each in (Path(path), *Path(path).parents[:-1]):
            children.setdefault(str(each.parent), set()).add(str(each))
    return children


class Tree:
    """A work tree. `edits` take the place of its files, and an edit of None removes a file or a directory."""

    def __init__(
        self,
        root: str,
        edits: Mapping[str, str | None] | None = None,
        is_ignored: Callable[[str], bool] = lambda _: False,
    ) -> None:
        self.root, self.edits, self.is_ignored = root, dict(edits or {}), is_ignored
        self._written = {path for path, text in self.edits.items() if text is not None}
        self._written_directories = _children_of(self._written)
        self._removed = self.edits.keys() - self._written

    def edited(self, edits: Mapping[str, str | None]) -> "Tree":
        return Tree(self.root, {**self.edits, **edits}, self.is_ignored)

    def path_of(self, path: str) -> str:
        """The path in this tree of a path on this machine."""
        return os.path.relpath(os.path.realpath(path), self.root)

    def in_repository(self, path: str) -> str:
        """The path in the repository of what is at `path` here."""
        return path

    def on_disk(self, path: str) -> str:
        return joined(self.root, self.in_repository(path))

    def shown(self, path: str) -> str:
        """The path for a message: from the working directory if it is below that."""
        absolute = Path(self.on_disk(path))
        return os.path.relpath(absolute) if absolute.is_relative_to(Path.cwd()) else str(absolute)

    def is_file(self, path: str) -> bool:
        return path in self._written or (self._is_on_disk(path, os.path.isfile) and not self.is_ignored(path))

    def is_directory(self, path: str) -> bool:
        return path in self._written_directories or self._is_on_disk(path, os.path.isdir)

    def entries(self, directory: str) -> list[str]:
        """The paths of the files and directories in a directory, in order."""
        names = os.listdir(self.on_disk(directory)) if os.path.isdir(self.on_disk(directory)) else []
        paths = {joined(directory, name) for name in names if name != ".git"}
        paths |= self._written_directories.get(directory, set())
        # A link to a directory could lead in a circle, and Flux does not follow it either.
        return sorted(
            each
            for each in paths
            if self.is_file(each) or (self.is_directory(each) and not os.path.islink(self.on_disk(each)))
        )

    def files_under(self, directory: str) -> Iterator[str]:
        for path in self.entries(directory):
            yield from [path] if self.is_file(path) else self.files_under(path)

    def kustomization_in(self, directory: str) -> str:
        """The path of a directory's kustomization file, which is empty if it has none."""
        return next(filter(self.is_file, (joined(directory, name) for name in KUSTOMIZATION_FILES)), "")

    def read(self, path: str) -> bytes:
        if (text := self.edits.get(path)) is not None:
            return text.encode()
        if is_inside(self.path_of(self.on_disk(path)), ".."):
            raise InputError(f"{self.shown(path)} is a link that leads out of the repository")
        try:
            with open(self.on_disk(path), "rb") as stream:
                content = stream.read(MAX_BYTES + 1)
        except OSError as error:
            raise InputError(f"{self.shown(path)}: {reason_of(error)}") from None
        if len(content) > MAX_BYTES:
            raise InputError(f"{self.shown(path)}: larger than {MAX_BYTES // 2**20} MiB, which is the limit")
        return content

    def text(self, path: str) -> str:
        return decode(self.read(path), self.shown(path))

    def _is_on_disk(self, path: str, test: Callable[[str], bool]) -> bool:
        is_outside = os.path.isabs(path) or is_inside(path, "..")
        return not is_outside and not any(is_inside(path, each) for each in self._removed) and test(self.on_disk(path))


class Artifact(Tree):
    """Files of a work tree that are copied to other paths. `copies` gives each one's path in the work tree."""

    def __init__(self, source: Tree, copies: Mapping[str, str]) -> None:
        super().__init__(source.root)
        self._source, self._copies = source, copies
        self._children = _children_of(copies)

    def in_repository(self, path: str) -> str:
        if path not in self._children:
            return self._copies.get(path, path)
        return os.path.dirname(self.in_repository(self.kustomization_in(path) or min(self._children[path]))) or "."

    def is_file(self, path: str) -> bool:
        return path in self._copies

    def is_directory(self, path: str) -> bool:
        return path in self._children

    def entries(self, directory: str) -> list[str]:
        return sorted(self._children.get(directory, ()))

    def read(self, path: str) -> bytes:
        return self._source.read(self.in_repository(path))
