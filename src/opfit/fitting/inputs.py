"""All that a container is told: its command line, its env, and the ConfigMaps that it reads."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from opfit.fitting.embedded import tree_of
from opfit.fitting.entries import Entry, arg_entries, exec_entries, tree_entries
from opfit.objects.catalog import Catalog
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource

_CONFIG_WORDS = frozenset(("config", "configs", "configmap", "configuration", "cm"))


class Inputs(Struct, frozen=True):
    """The named values that one container is given."""

    args: list[Entry]
    env: list[Entry]
    # The entries of ConfigMaps that it mounts or is given by name.
    files: list[Entry]
    # The command lines of its exec probes and hooks.
    commands: list[Entry]
    # The ConfigMaps that it is only given by name, which may well configure the programs that it starts.
    named: set[Resource]

    @property
    def all(self) -> list[Entry]:
        return [*self.args, *self.env, *self.files, *self.commands]


class InputReader:
    """Reads the inputs of containers, and each ConfigMap only once."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._files: dict[tuple[int, tuple[str, ...] | None], list[Entry]] = {}

    def read(self, pod: Cursor, container: Cursor) -> Inputs:
        args, env = arg_entries(container), tree_entries(self._environment(container))
        mounted, named = list(self._mounted(pod, container)), list(self._named(container, [*args, *env]))
        only_named = {data.resource for data, _ in named} - {data.resource for data, _ in mounted}
        files = [entry for data, keys in (*mounted, *named) for entry in self._entries(data, keys)]
        return Inputs(args, env, list(dict.fromkeys(files)), exec_entries(container), only_named)

    def _data(self, beside: Cursor, name: str, namespace: str = "") -> Cursor | None:
        found = self._catalog.find("ConfigMap", name, namespace or beside.resource.namespace)
        return Cursor.of(found, ("data",)) if found else None

    def _environment(self, container: Cursor) -> dict[str, Any]:
        """Each variable at the place that holds its value. A later one hides an earlier one, as it does in the pod."""
        variables: dict[str, Any] = {}
        for source in (container / "envFrom").items():
            if data := self._data(container, (source / "configMapRef" / "name").text):
                variables |= {(source / "prefix").text + key: tree_of(value) for key, value in data.fields()}
        for variable in (container / "env").items():
            reference = variable / "valueFrom" / "configMapKeyRef"
            data = self._data(container, (reference / "name").text) if reference.value else None
            variables[(variable / "name").text] = tree_of(
                data / (reference / "key").text if data else variable / "value"
            )
        return variables

    def _mounted(self, pod: Cursor, container: Cursor) -> Iterator[tuple[Cursor, tuple[str, ...] | None]]:
        for volume in (pod / "volumes").items():
            mounts = [m for m in (container / "volumeMounts").items() if (m / "name").value == (volume / "name").value]
            files = {(mount / "subPath").text for mount in mounts}
            if not mounts:
                continue
            for source in (volume, *(volume / "projected" / "sources").items()):
                if data := self._data(pod, (source / "configMap" / "name").text):
                    items = (source / "configMap" / "items").items()
                    paths = {(item / "key").text: (item / "path").text for item in items}
                    paths = paths or {key: key for key in data.mapping}
                    yield data, tuple(key for key, path in paths.items() if "" in files or path in files)

    def _named(self, container: Cursor, entries: list[Entry]) -> Iterator[tuple[Cursor, None]]:
        """The ConfigMaps whose names a container is given, so that it can read them through the API."""
        for entry in entries:
            namespace, _, name = entry.text.rpartition("/")
            is_named = not _CONFIG_WORDS.isdisjoint(entry.words)
            if is_named and (data := self._data(container, name, "" if "$" in namespace else namespace)):
                yield data, None

    def _entries(self, data: Cursor, keys: tuple[str, ...] | None) -> list[Entry]:
        identity = (id(data.resource), keys)
        if identity not in self._files:
            tree = {key: tree_of(value) for key, value in data.fields() if keys is None or key in keys}
            self._files[identity] = [entry for entry in tree_entries(tree) if not _is_in_manifest(entry)]
        return self._files[identity]


def _is_in_manifest(entry: Entry) -> bool:
    """Whether an entry is in a pod or a Service that a ConfigMap holds as text, whose ports are not the reader's."""
    # The first name is the file's.
    names = entry.names[1:]
    return "containers" in names or "initContainers" in names or ("spec" in names and "ports" in names)
