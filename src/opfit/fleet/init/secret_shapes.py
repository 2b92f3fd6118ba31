"""Which of a chart's values look like a secret by their name or their form."""

import re
from itertools import groupby
from typing import Any

from opfit.data.paths import Path, lookup
from opfit.generated.texts import BCRYPT
from opfit.output.secrets import url_passwords

_SECRET_WORD = r"(pass(word|wd|phrase)?|pwd?|secret|token|credentials?|(api|access|secret|private|license)[-_]?key)s?"
_SECRET_KEY = re.compile(f"{_SECRET_WORD}$", re.IGNORECASE)
# Such a key names a Secret, and holds nothing of it.
_REFERENCE_KEY = re.compile(r"existing|pullsecret", re.IGNORECASE)
# Below a key such as `secret`, these describe the secret and are no part of it.
_DESCRIBING_KEY = re.compile(r"(name(space)?|^key|path|file|type|kind|ref|annotations|labels)$", re.IGNORECASE)
# As in a flag or a line of a configuration file, unless a variable, a path or a switch stands there.
_ASSIGNED = re.compile(
    rf"""((?<!by)(?<!proxy_){_SECRET_WORD}["']?[ \t]*[:=]|\bBearer )[ \t]*["']?(?![$<{{/%]|true|false)[^\s"']{{4}}""",
    re.IGNORECASE,
)
_KEY_OR_HASH = re.compile(rf"PRIVATE KEY-----|{BCRYPT}|\$apr1\$")
_PUBLIC_NOISE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]*|sha\d+:\w+|LS0tLS1CRUdJTiBDRVJUSUZJQ0FUR[\w+/]*")
_DIGEST_KEY = re.compile(r"(tag|digest|sha\d*|commit|revision|checksum|id)$", re.IGNORECASE)
_LONG_WORD = re.compile(r"[A-Za-z0-9]{16,}")
# A random text changes between capitals, small letters and digits more often than this, and a name does not.
_CHANGES_PER_CHARACTER = 0.4


def looks_secret(values: Any, path: Path, text: str) -> bool:
    """Whether the text at this path has the name or the form of a password, token or key."""
    keys = [step for step in path if isinstance(step, str)] + _name_beside(values, path)
    if _KEY_OR_HASH.search(text) or _ASSIGNED.search(text) or any(url_passwords(text)) or _is_named_so(keys):
        return True
    words = _LONG_WORD.findall(_PUBLIC_NOISE.sub("", text))
    return not (keys and _DIGEST_KEY.search(keys[-1])) and any(map(_is_random, words))


def _name_beside(values: Any, path: Path) -> list[str]:
    """The name of the environment variable or the flag whose value this is."""
    if path[-1] == "value":
        name = lookup(values, *path[:-1], "name")
    else:
        name = lookup(values, *path[:-1], path[-1] - 1) if isinstance(path[-1], int) and path[-1] else None
        name = name if str(name).startswith("-") else None
    return [str(name)] if name else []


def _is_named_so(keys: list[str]) -> bool:
    for key in reversed(keys):
        if _REFERENCE_KEY.search(key):
            return False
        if _SECRET_KEY.search(key):
            return True
        if _DESCRIBING_KEY.search(key):
            return False
    return False


def _is_random(word: str) -> bool:
    runs = sum(1 for _ in groupby(word, lambda character: (character.isdigit(), character.isupper())))
    return runs > len(word) * _CHANGES_PER_CHARACTER or bool(re.fullmatch(r"[0-9a-f]{32,}", word))
