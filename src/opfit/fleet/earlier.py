"""Reading what an earlier `fleet render` wrote: its list of releases, and their objects."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from opfit.objects.reader import read_resources
from opfit.objects.resource import Resource
from opfit.system.errors import InputError
from opfit.system.files import read_file

INDEX_PREFIX = ".opfit-fleet-"
_KEY = re.compile(r"^[a-z0-9][\w.-]*/[a-z0-9][\w-]*$", re.MULTILINE)


def index_file(directory: str, fleet_name: str) -> Path:
    return Path(directory, INDEX_PREFIX + fleet_name)


def written_releases(directory: str, fleet_name: str) -> list[str]:
    """The CLUSTER/RELEASE directories that this fleet has written there."""
    index = index_file(directory, fleet_name)
    return _KEY.findall(index.read_text(errors="replace")) if index.is_file() else []


def holds_object(name: str) -> bool:
    """Whether this file of a release's directory holds one of its objects."""
    return name.endswith(".yaml") and name != "kustomization.yaml"


def objects_in(
    directory: Path, kinds: Iterable[str] = ("",), apart_from: Mapping[str, str] | None = None
) -> Iterator[Resource]:
    """The objects in a release's directory whose kinds start like one of these. `apart_from` has files to skip."""
    prefixes = tuple(kind.lower() for kind in kinds)
    for file in sorted(directory.glob("*.yaml")):
        if holds_object(file.name) and file.name.startswith(prefixes):
            # A file that cannot be read has been edited, for which the writer refuses the directory.
            with suppress(InputError):
                if (text := read_file(str(file))) != (apart_from or {}).get(file.name):
                    yield from read_resources(text, str(file))
