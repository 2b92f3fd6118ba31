"""The rule that no file for Git holds a secret unasked.

Whoever makes a file says which secrets came into it from the sources. A password in a URL is found here, in any file.
"""

import re
from collections.abc import Iterator, Mapping

from msgspec import Struct

from opfit.output.record import Files
from opfit.results.codes import Code
from opfit.results.findings import Finding, error, listing

_URL_PASSWORD = re.compile(r"://[^\s/:@\"'`]*:([^\s/@\"`]+)@([\w.\[\]-]*)")
# A variable, a template's action or a format's verb stands for the password, and is none itself.
_PLACEHOLDER = re.compile(r"\$\$?[({].*[)}]|\$[A-Z_][A-Z0-9_]*|\{.*\}|<.*>|%[sv]|%\(.*\)s|\*+")
_CRD = re.compile(r"^kind: *[\"']?CustomResourceDefinition\b", re.MULTILINE)


class SecretOrigin(Struct, frozen=True):
    """Where a secret came from, as in "the password in ...", and the safe way to do without it."""

    what: str
    fix: str
    code: Code = Code.SECRET_IN_FILE


def url_passwords(text: str) -> Iterator[tuple[str, str]]:
    """Each password in a URL, with its host. Comments and the descriptions in CRDs only show examples."""
    if "@" not in text:
        return
    for document in text.split("\n---"):
        if not _CRD.search(document) and _URL_PASSWORD.search(document):
            for line in document.splitlines():
                if not line.lstrip().startswith("#"):
                    yield from (each for each in _URL_PASSWORD.findall(line) if not _PLACEHOLDER.fullmatch(each[0]))


def secrets_in(
    files: Files, known: Mapping[str, SecretOrigin] | None = None, before: Mapping[str, str] | None = None
) -> dict[str, SecretOrigin]:
    """The files that hold a secret. `before` has the text of those that are edited, whose own passwords may stay."""
    found = {name: origin for name, origin in (known or {}).items() if name in files}
    for name, content in files.items():
        text = content if isinstance(content, str) else content.decode(errors="replace")
        added = set(url_passwords(text)) - set(url_passwords((before or {}).get(name, "")))
        if added and name not in found:
            found[name] = SecretOrigin(
                f"the password in the URL of {listing(sorted(host for _, host in added))}",
                "keep that URL in a Secret, and for a proxy give --proxy-secret NAME/KEY",
            )
    return found


def refusals(secrets: Mapping[str, SecretOrigin]) -> list[Finding]:
    """One error for each secret, which names the files that would hold it."""
    files: dict[SecretOrigin, list[str]] = {}
    for name, origin in secrets.items():
        files.setdefault(origin, []).append(name)
    return [
        error(
            origin.code,
            None,
            f"{listing(names, 3)} would hold {origin.what}",
            f"{origin.fix}; or give --write-secrets",
        )
        for origin, names in files.items()
    ]
