"""The paths in a recipe: keys joined by dots, with a key that has dots or slashes of its own in brackets."""

import re
from collections.abc import Iterable

KEY = r"(?:\.[\w-]+|\[[\w./-]+\])"

_STEP = re.compile(r"\[([^\]]+)\]|([^.\[]+)")
# These start at the top of an object, wherever they are written.
_FROM_THE_TOP = ("spec.", "metadata.annotations[", "metadata.labels[", "data[")


def steps(path: str) -> tuple[str, ...]:
    return tuple(bracketed or plain for bracketed, plain in _STEP.findall(path))


def is_from_the_top(path: str) -> bool:
    return path == "spec" or path.startswith(_FROM_THE_TOP)


def spelled(path: Iterable[str]) -> str:
    """The text that `steps` reads."""
    return "".join(f".{step}" if is_plain(step) or step == "*" else f"[{step}]" for step in path).removeprefix(".")


def is_plain(key: str) -> bool:
    """Whether a key needs no brackets."""
    return bool(re.fullmatch(r"[\w-]+", key, re.ASCII))
