"""Salted password hashes, from `htpasswd` or `bcrypt`. They differ on every render, even if the password does not."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from opfit.data.paths import Path
from opfit.generated.texts import BCRYPT, leaves

HASH = re.compile(BCRYPT)
# Trying a password takes about 60 ms, by bcrypt's design. A hash whose password is not found is reported.
_MOST_TRIED = 48
# Go's bcrypt hashes no more than this.
_LONGEST_PASSWORD = 72
_LIKELY_KEYS = (re.compile("pass|pwd?$", re.IGNORECASE), re.compile("secret|token|key|cred|auth|user", re.IGNORECASE))


class Passwords:
    """Finds the password of a new hash among the texts that a release has, and gives the hash that goes with it."""

    def __init__(self, generated: Mapping[str, str], sources: Iterable[Any]) -> None:
        """`generated` maps each new generated text to the one that is used. `sources` are mappings of given values."""
        self._generated, self._sources = generated, sources
        self._candidates: list[str] | None = None
        self._found: dict[str, str | None] = {}

    def hash_to_use(self, new: str, earlier: str | None) -> str | None:
        """The earlier hash while it fits the password that is used, or else a new one. None if that is unknown."""
        password = self._password_of(new)
        if password is None:
            return None
        used = self._generated.get(password, password)
        if earlier and _hashed(used, earlier) == earlier:
            return earlier
        return new if used == password else _hashed(used, new)

    def _password_of(self, hashed: str) -> str | None:
        if self._candidates is None:
            given = [each for source in self._sources for each in leaves(source)]
            # A generated text counts as one under the key "secret".
            keyed = sorted([*((("secret",), each) for each in self._generated), *given], key=_unlikeliness)
            texts = dict.fromkeys(text for _, text in keyed)
            possible = (each for each in texts if 0 < len(each) <= _LONGEST_PASSWORD and not HASH.search(each))
            self._candidates = list(possible)[:_MOST_TRIED]
        if hashed not in self._found:
            self._found[hashed] = next((each for each in self._candidates if _hashed(each, hashed) == hashed), None)
        return self._found[hashed]


def _hashed(password: str, like: str) -> str:
    """The hash of a password with the salt and cost of another hash. Empty if those are not valid."""
    import bcrypt

    try:
        return bcrypt.hashpw(password.encode(errors="replace")[:_LONGEST_PASSWORD], like.encode()).decode()
    except ValueError:
        return ""


def _unlikeliness(found: tuple[Path, str]) -> list[bool]:
    keys = ["", *(step for step in found[0] if isinstance(step, str))]
    return [not pattern.search(key) for key in (keys[-1], ".".join(keys)) for pattern in _LIKELY_KEYS]
