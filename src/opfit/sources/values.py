"""A chart's values, read into memory once, with which of them are secret."""

import base64
from collections.abc import Iterable, Iterator
from typing import Any

from opfit.codec.documents import split_documents
from opfit.codec.emitter import dump
from opfit.data.patch import differences
from opfit.data.paths import Path, child
from opfit.objects.secrets import SOPS_CIPHERTEXT, is_sops_document
from opfit.sources.options import ValuesText
from opfit.system.errors import InputError
from opfit.system.files import read_file

# A shorter secret is likely to be a word of the message around it.
_SHORTEST_MASKED = 4


def read_values(values: str | ValuesText) -> ValuesText:
    """The text of a values file. One that SOPS has encrypted is decrypted."""
    return values if isinstance(values, ValuesText) else values_from_text(values, read_file(values))


def values_from_text(name: str, text: str) -> ValuesText:
    """The values in a text, decrypted if SOPS has encrypted it."""
    if SOPS_CIPHERTEXT not in text:
        return ValuesText(name, text)
    encrypted = _documents(text, name)
    if not any(map(is_sops_document, encrypted)):
        if any(str(leaf).startswith(SOPS_CIPHERTEXT) for leaf in scalars_in(encrypted)):
            raise InputError(f"{name}: holds SOPS ciphertext, and lacks the `sops` section that decrypts it")
        return ValuesText(name, text)
    from opfit.sources.sops import decrypt

    plain = decrypt(text, name)
    return ValuesText(name, plain, "---\n".join(map(dump, _decoy(_documents(plain, name), encrypted))))


def values_in(text: str, file: str, what: str = "a chart's values") -> dict[str, Any]:
    """The mapping in a file's first document. `what` names it in the error if that is no mapping."""
    documents = split_documents(text, file)
    values = documents[0].value if documents else None
    if not isinstance(values, dict | None):
        raise InputError(f"{file}: {what} must be a mapping")
    return values or {}


def plain_values(name: str, values: Any) -> ValuesText:
    """Values that are data already, and hold no secret."""
    return ValuesText(name, dump(values))


def secret_values(name: str, values: Any) -> ValuesText:
    """Values that were read from a Secret, so that every one of them is secret."""
    return ValuesText(name, dump(values), dump(_decoy(values, None)))


def secret_entries(values: Iterable[str | ValuesText]) -> Iterator[tuple[Path, Any]]:
    """The path and the value of each secret among the values that have been read."""
    for each in values:
        if isinstance(each, ValuesText) and each.decoy:
            for plain, decoy in zip(_documents(each.text, each.name), _documents(each.decoy, each.name), strict=False):
                yield from ((path, secret) for path, secret, _ in differences(plain, decoy))


def without_secrets(message: str, values: Iterable[str | ValuesText]) -> str:
    """A program's message, with the secret values that it quotes masked."""
    lines = {line for _, secret in secret_entries(values) for line in str(secret).splitlines()}
    for line in sorted(lines, key=len, reverse=True):
        if len(line) >= _SHORTEST_MASKED:
            for spelling in (line, dump(line).splitlines()[0].strip("'\""), _base64(line)):
                message = message.replace(spelling, "***")
    return message


def leaves(values: Any, path: Path = ()) -> list[Path]:
    """The keys that a values file sets."""
    if not isinstance(values, dict) or (path and not values):
        return [path]
    return [leaf for key, inner in values.items() for leaf in leaves(inner, (*path, key))]


def scalars_in(value: Any) -> Iterator[Any]:
    """Each value inside that is neither a mapping nor a list."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from scalars_in(item)
    else:
        yield value


def _documents(text: str, name: str) -> list[Any]:
    return [each.value for each in split_documents(text, name)]


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _decoy(value: Any, encrypted: Any) -> Any:
    """Another value of the same shape for each that SOPS did not leave readable in `encrypted`."""
    if isinstance(value, dict):
        return {key: _decoy(item, child(encrypted, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_decoy(item, child(encrypted, index)) for index, item in enumerate(value)]
    # A switch decides what is rendered at all, and tells nobody anything.
    if value == encrypted or value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return "".join(map(_next_character, value))
    return value + 1


def _next_character(character: str) -> str:
    """Letters and digits stay letters and digits, so that a chart's checks of length and form still pass."""
    for alphabet in ("abcdef", "ghijklmnopqrstuvwxyz", "ABCDEF", "GHIJKLMNOPQRSTUVWXYZ", "0123456789"):
        if character in alphabet:
            return alphabet[(alphabet.index(character) + 1) % len(alphabet)]
    return character if character.isascii() else "x"
