"""Names for the files of an export."""

import re
from collections.abc import Iterable

from opfit.objects.resource import Resource


def slug(*words: str) -> str:
    """A safe name for a file or a directory."""
    return re.sub(r"[^a-z0-9.]+", "-", "-".join(words).lower())[:150].strip("-.")


def file_names(resources: Iterable[Resource]) -> dict[Resource, str]:
    """A file name for each object, which is safe whatever the object is called."""
    taken: set[str] = set()
    return {each: unique(slug(each.label), taken) + ".yaml" for each in resources}


def unique(name: str, taken: set[str]) -> str:
    """The name, numbered if it is in `taken`, to which the result is added."""
    chosen, number = name, 1
    while chosen in taken:
        number += 1
        chosen = f"{name}-{number}"
    taken.add(chosen)
    return chosen
