"""What Git knows of a work tree: the addresses of its repository, and its revisions."""

import os
import re
import shutil

from opfit.system.errors import InputError
from opfit.system.programs import program_output


def plain_url(url: str) -> str:
    """What is the same in a repository's SSH and HTTPS addresses."""
    address = re.sub(r"^(?:[\w+]+://)?(?:[^/@]*@)?([^/:]*)(?::\d+(?=/))?[:/]", r"\1/", url)
    return address.rstrip("/").removesuffix(".git").lower()


def git_remotes(root: str) -> set[str]:
    """The plain URLs of the work tree's remotes."""
    lines = (_git(root, "remote", "--verbose") or "").splitlines()
    return {plain_url(line.split()[1]) for line in lines if len(line.split()) > 1}


def is_pinned_elsewhere(root: str, revision: str, path: str) -> bool:
    """Whether `revision` is a tag or a commit at which `path` may differ from the work tree.

    A branch does not count, since the work tree can be merged to it. A commit that a shallow clone lacks does.
    """
    is_commit = bool(re.fullmatch(r"[0-9a-f]{7,40}", revision))
    changed = _git(root, "diff", "--name-only", revision if is_commit else f"refs/tags/{revision}", "--", path)
    return is_commit if changed is None else bool(changed)


def _git(root: str, *arguments: str) -> str | None:
    if not (shutil.which("git") and os.path.exists(os.path.join(root, ".git"))):
        return None
    try:
        return program_output(["git", "-C", root, *arguments], root)
    except InputError:
        return None
