"""Image references, by the grammar of the distribution project, and their normal form."""

import re
from functools import lru_cache

from msgspec import Struct

DEFAULT_REGISTRY = "docker.io"

_LABEL = r"[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?"
HOST = re.compile(rf"(?:{_LABEL}(?:\.{_LABEL})*|\[[0-9a-fA-F:]+\])(?::[0-9]+)?")
_SEGMENT = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
PATH = re.compile(rf"{_SEGMENT}(?:/{_SEGMENT})*")
TAG = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}"
DIGEST = r"[A-Za-z][A-Za-z0-9]*(?:[-_+.][A-Za-z][A-Za-z0-9]*)*:[0-9a-fA-F]{32,}"
_REFERENCE = re.compile(rf"([^@\s]{{1,255}}?)(?::({TAG}))?(?:@({DIGEST}))?")


class Reference(Struct, frozen=True):
    """An image reference.

    `written` is the name as its author spelled it, such as `nginx`; `name` is its normal form.
    """

    written: str
    registry: str
    repository: str
    tag: str = ""
    digest: str = ""

    @property
    def name(self) -> str:
        return f"{self.registry}/{self.repository}"

    @property
    def suffix(self) -> str:
        return (f":{self.tag}" if self.tag else "") + (f"@{self.digest}" if self.digest else "")

    @property
    def normal(self) -> str:
        return self.name + self.suffix

    @property
    def pulled(self) -> str:
        """The name that a runtime pulls: by digest if there is one, and otherwise by tag or as `latest`."""
        return f"{self.name}@{self.digest}" if self.digest else f"{self.name}:{self.tag or 'latest'}"

    @property
    def names_registry(self) -> bool:
        first, slash, _ = self.written.partition("/")
        return bool(slash) and is_registry(first)

    def __str__(self) -> str:
        return self.written + self.suffix


def is_registry(segment: str) -> bool:
    """Whether a reference's first segment is a host, and not the start of a repository on Docker Hub."""
    looks_like_one = "." in segment or ":" in segment or segment == "localhost" or segment != segment.lower()
    return looks_like_one and bool(HOST.fullmatch(segment))


@lru_cache(maxsize=4096)
def parse_reference(text: str) -> Reference | None:
    if not (match := _REFERENCE.fullmatch(text)):
        return None
    written = match[1]
    first, slash, rest = written.partition("/")
    registry, repository = (_normal_host(first), rest) if slash and is_registry(first) else (DEFAULT_REGISTRY, written)
    if not PATH.fullmatch(repository):
        return None
    if registry == DEFAULT_REGISTRY and "/" not in repository:
        repository = f"library/{repository}"
    return Reference(written, registry, repository, match[2] or "", match[3] or "")


def parse_prefix(text: str) -> str | None:
    """The normal form of a registry, or of a path in one. A lone host is a registry; no tag or digest is allowed."""
    first, slash, rest = text.removesuffix("/").partition("/")
    if is_registry(first):
        return None if slash and not PATH.fullmatch(rest) else _normal_host(first) + slash + rest
    return f"{DEFAULT_REGISTRY}/{first}{slash}{rest}" if PATH.fullmatch(first + slash + rest) else None


def is_under(name: str, prefix: str) -> bool:
    """Whether a name is under a prefix: `quay.io/a` holds `quay.io/a/b`, and not `quay.io/ab`."""
    return name.startswith(prefix) and name[len(prefix) : len(prefix) + 1] in ("", "/")


def _normal_host(host: str) -> str:
    return DEFAULT_REGISTRY if host == "index.docker.io" else host.lower()
