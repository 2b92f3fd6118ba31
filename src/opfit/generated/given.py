"""The one rule, for a cluster and for a tree, on a Secret that would lose a value which no input holds any longer."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import takewhile
from typing import Any

from msgspec import Struct

from opfit.data.paths import Path, format_path, lookup
from opfit.generated.hashes import HASH, Passwords
from opfit.generated.texts import decoded, leaves, texts_in
from opfit.objects.resource import Resource
from opfit.results.codes import Code
from opfit.results.findings import Finding, error, listing

# A shorter value would be found by chance inside texts that it has nothing to do with.
SHORTEST_INSIDE = 6

# A Secret's values in base64, by key.
SecretData = Mapping[str, str]
# By a Secret's key, the paths of the given values that can be seen in it.
HeldPaths = Mapping[str, Sequence[Path]]


class ValueChange(Struct, frozen=True):
    """How the values of a release's charts differ from the last ones."""

    # Each chart's values.
    now: Sequence[Any] = ()
    # The values that were given and no longer are, by their paths.
    dropped: Mapping[Path, Any] = {}
    # By a Secret's name, the keys that come out otherwise when the charts are rendered with the dropped values.
    affected: Mapping[str, Set[str]] = {}
    # Whether a chart refused the dropped values, so that `affected` may lack keys.
    is_uncertain: bool = False

    def lost_keys(self, name: str, old: SecretData, new: SecretData, held: HeldPaths | None) -> list[str]:
        """The keys of a Secret that lose a given value. `held` is None if it is unknown where `old` came from."""
        changed = (key for key, value in old.items() if value and value != new.get(key))
        affected = self.affected.get(name, ())
        return [key for key in changed if key in affected or self._seems_lost(key, old[key], new.get(key), held)]

    def is_only_copy(self, name: str, old: SecretData, held: HeldPaths | None) -> bool:
        """Whether a Secret that leaves its release may hold a value which no input holds any longer."""
        if held is None or self.is_uncertain:
            return bool(old)
        return name in self.affected or bool(self._dropped_in(old, held))

    def refusal(self, secret: Resource, keys: Sequence[str], held: HeldPaths | None) -> Finding:
        """The error for a Secret that would lose these keys."""
        shown = self._dropped_in(keys, held or {})
        paths = shown or (list(self.dropped) if secret.name in self.affected else [])
        cause = f"you no longer give {listing(map(format_path, paths), 6)}" if paths else "no input sets it"
        if len(paths) > 1 and not shown:
            cause += ", and at least one of those sets it"
        message = f"{secret.label} would lose its value of {listing(keys, 6)}: {cause}"
        fix = f"give the chart that value again, or fall back to its defaults with --recreate {secret.label}"
        return error(Code.VALUE_UNRECOVERABLE, secret, message, fix)

    def _seems_lost(self, key: str, old: str, new: str | None, held: HeldPaths | None) -> bool:
        """Whether a value of the user's gives way to one that is not, by their texts alone.

        This finds what a render cannot, such as a value that the chart now reads under another name.
        """
        given, paths = texts_in(list(self.now)), (held or {}).get(key, ())
        if new is None:
            return not held_texts(old, given) and (held is None or bool(self.dropped))
        # A short text counts too where there is a reason to expect it: its path, or it itself, was here before.
        expected = texts_in([lookup(values, *path) for values in self.now for path in paths]) | held_texts(old, given)
        is_given = held_texts(new, given) or any(text in decoded(new, True) for text in expected)
        return not is_given and (held is None or self.is_uncertain or bool(paths))

    def _dropped_in(self, keys: Iterable[str], held: HeldPaths) -> list[Path]:
        paths = {outside_lists(path) for key in keys for path in held.get(key, ())}
        return [path for path in self.dropped if path in paths]


def held_paths(data: SecretData, values: Sequence[Any]) -> dict[str, list[Path]]:
    """Where a Secret shows the values of these charts."""
    given = [each for own in values for each in leaves(own)]
    found = {key: held_texts(value, (text for _, text in given)) for key, value in data.items()}
    return {key: [path for path, text in given if text in texts] for key, texts in found.items() if texts}


def held_texts(stored: str, texts: Iterable[str]) -> set[str]:
    """Those of the texts that a Secret's value is, in base64 or not, or that are long and stand inside it."""
    plain = decoded(stored, True).encode("latin-1", "replace").decode(errors="replace")
    return {text for text in texts if text in (stored, plain) or (len(text) >= SHORTEST_INSIDE and text in plain)}


def dropped_values(before: Any, now: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """The values of `before` that `now` lacks, or leaves blank as an unset variable does. A list is one value."""
    if isinstance(before, dict) and isinstance(now, dict | None):
        for key, value in before.items():
            if isinstance(value, dict):
                yield from dropped_values(value, lookup(now, key), (*path, key))
            elif key not in (now or ()) or (texts_in(value) and not texts_in(lookup(now, key))):
                yield (*path, key), value


def affected_keys(renders: Sequence[Mapping[str, SecretData]], texts: Set[str], values: Any) -> dict[str, set[str]]:
    """The keys that dropped `texts` set. `renders` are a chart's Secrets with its `values`, and twice with both."""
    (now, restored, again), passwords = renders, Passwords({}, [values])

    def is_set(name: str, key: str, value: str) -> bool:
        if value == lookup(again, name, key):
            return bool(value != lookup(now, name, key))
        # A generated value differs in any case, so it only counts if a dropped value, or a hash of one, may be in it.
        hashes = HASH.findall(decoded(value, True))
        return bool(held_texts(value, texts)) or not all(passwords.hash_to_use(each, None) for each in hashes)

    keys = {name: {key for key, value in data.items() if is_set(name, key, value)} for name, data in restored.items()}
    return {name: found for name, found in keys.items() if found}


def outside_lists(path: Path) -> Path:
    """The path up to its first list, which Helm takes as one value."""
    return tuple(takewhile(lambda step: not isinstance(step, int), path))
