"""A value together with where it stands, so that a finder can walk an object and say what it found."""

from collections.abc import Iterator
from typing import Any

from opfit.data.paths import Path, child
from opfit.objects.resource import Resource


class Cursor:
    """A place in a resource and its value when the cursor was made: None where it is absent or the shape differs."""

    __slots__ = ("path", "resource", "value")

    def __init__(self, resource: Resource, path: Path, value: Any) -> None:
        self.resource = resource
        self.path = path
        self.value = value

    @classmethod
    def of(cls, resource: Resource, path: Path = ()) -> "Cursor":
        return cls(resource, (), resource.body).at(path)

    def __truediv__(self, step: str | int) -> "Cursor":
        return Cursor(self.resource, (*self.path, step), child(self.value, step))

    def __repr__(self) -> str:
        return f"<Cursor {self.resource.label} {self.path}>"

    def at(self, path: Path) -> "Cursor":
        value = self.value
        for step in path:
            value = child(value, step)
        return Cursor(self.resource, self.path + path, value)

    def items(self) -> Iterator["Cursor"]:
        """The items of a list. Anything else, `null` included, has none."""
        if isinstance(self.value, list):
            for index, item in enumerate(self.value):
                yield Cursor(self.resource, (*self.path, index), item)

    def fields(self) -> Iterator[tuple[str, "Cursor"]]:
        """The entries of a mapping. Anything else, `null` included, has none."""
        if isinstance(self.value, dict):
            for key, item in self.value.items():
                yield key, Cursor(self.resource, (*self.path, key), item)

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else ""

    @property
    def mapping(self) -> dict[str, Any]:
        return self.value if isinstance(self.value, dict) else {}

    @property
    def sequence(self) -> list[Any]:
        return self.value if isinstance(self.value, list) else []
