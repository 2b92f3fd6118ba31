"""The fields of objects that users wrote, each checked for its type."""

from typing import Any

from opfit.data.paths import Path, format_path, lookup
from opfit.objects.resource import Resource
from opfit.system.errors import InputError

NOUNS: dict[type, str] = {dict: "a mapping", list: "a list", str: "a string"}


def field(resource: Resource, path: Path, expected: type) -> Any:
    """The value at `path`, or an empty one of its type."""
    value = lookup(resource.body, *path)
    if expected is str and isinstance(value, int | float):
        return str(value)
    if value is not None and not isinstance(value, expected):
        raise problem(resource, path, f"{format_path(path)} must be {NOUNS[expected]}")
    return value or expected()


def item_paths(resource: Resource, path: Path) -> list[Path]:
    """The path of each item of the list at `path`."""
    return [(*path, index) for index in range(len(field(resource, path, list)))]


def problem(resource: Resource, path: Path, message: str) -> InputError:
    """An error about a field. A line of kustomize's output would mean nothing to the user, and is left out."""
    if resource.origin is None or resource.origin.document.rendered_from:
        return InputError(f"{resource.label}: {message}")
    file, line = resource.locate(path)
    return InputError(f"{file}:{line}: {resource.label}: {message}")
