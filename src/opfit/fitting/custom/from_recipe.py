"""The components of a custom resource or a ConfigMap, as its recipe lists them."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from opfit.data.paths import ABSENT, Path, assign, lookup
from opfit.fitting.custom.config_files import file_as_body, written_file
from opfit.fitting.custom.operand import FieldBinding, Operand, pod_bindings, settings_taken
from opfit.fitting.custom.subjects import RecipeSubject
from opfit.fitting.index import ObjectIndex
from opfit.objects.containers import containers
from opfit.objects.cursor import Cursor
from opfit.recipes.conditions import absolute, expand, holds
from opfit.recipes.paths import steps
from opfit.recipes.resources import Field, Part, StatedHostPort
from opfit.recipes.syntax import PLACEHOLDER
from opfit.recipes.versions import still_holds


class _FileBinding(FieldBinding, frozen=True, kw_only=True):
    """A field inside a ConfigMap's file. `path` is the file's, and `inner` is the field within it."""

    key: str
    inner: FieldBinding

    @property
    def place(self) -> Path:
        return self.path + self.inner.path

    def inherited(self, body: Any) -> Any:
        return self.inner.inherited(file_as_body(body, self.key))

    def current(self, body: Any) -> Any:
        return self.inner.current(file_as_body(body, self.key))

    def writes(self, body: Any, value: Any) -> dict[Path, Any]:
        return written_file(body, self.key, self.inner.writes(file_as_body(body, self.key), value))


class _EntryBinding(FieldBinding, frozen=True, kw_only=True):
    """A field of an item that a list lacks. `path` is the list's, and `inner` takes the item for the list's first.

    The first write adds the item. Its position is only known then, since other components add theirs too.
    """

    entry: Mapping[str, str]
    inner: FieldBinding

    @property
    def place(self) -> Path:
        return (*self.path, *self.entry.values(), *self.inner.path[len(self.path) :])

    def inherited(self, body: Any) -> Any:
        return self.inner.inherited(self._alone(body))

    def current(self, body: Any) -> Any:
        return self.inner.current(self._alone(body))

    def writes(self, body: Any, value: Any) -> dict[Path, Any]:
        item = (*self.path, _position(lookup(body, *self.path), self.entry))
        writes: dict[Path, Any] = {} if lookup(body, *item) or value is ABSENT else {item: dict(self.entry)}
        for path, written in self.inner.writes(self._alone(body), value).items():
            if value is not ABSENT or lookup(body, *item):
                writes[item + path[len(item) :] if path[: len(self.path)] == self.path else path] = written
        return writes

    def _alone(self, body: Any) -> Any:
        items = lookup(body, *self.path)
        return assign(body, self.path, [lookup(items, _position(items, self.entry)) or {}])


def _position(items: Any, entry: Mapping[str, str]) -> int:
    """Where a list has the item with these values, or else where it would be added."""
    items = items if isinstance(items, list) else []
    matches = (at for at, item in enumerate(items) if isinstance(item, dict) and entry.items() <= item.items())
    return next(matches, len(items))


def described_operands(sites: ObjectIndex, subject: RecipeSubject) -> Iterator[Operand]:
    for part in subject.described.components:
        for place, key in expand(subject.root, steps(part.at)):
            names = {"name": subject.resource.name, "key": key}
            entry = _filled(part.entry, names)
            section = place / _position(place.value, entry) if entry else place
            exists = isinstance(section.value, dict)
            if (exists or part.create or part.at == "spec") and holds(part, section):
                names["key"] = (section / part.key_from).text or key
                section, find = (place, _entry_bindings) if entry and not exists else (section, _bindings)
                yield _operand(sites, subject, part, section, find(sites, subject, part, section, names), names)


def _bindings(
    sites: ObjectIndex, subject: RecipeSubject, part: Part, section: Cursor, names: dict[str, str]
) -> dict[str, FieldBinding]:
    pod = subject.root.at(absolute(section, part.pod_spec)) if part.pod_spec else None
    # An absent pod spec is not created, because one without containers is not valid.
    bindings = pod_bindings(pod) if pod and isinstance(pod.value, dict) else {}
    for name, field in part.fields.items():
        bindings[name] = _binding(part, field, section, names)
        if isinstance(field, Field) and (configured := next(_configured(sites, subject, field), None)):
            bindings[name] = replace(bindings[name], configured=configured)
    return bindings


def _entry_bindings(
    sites: ObjectIndex, subject: RecipeSubject, part: Part, items: Cursor, names: dict[str, str]
) -> dict[str, FieldBinding]:
    """The bindings of a component whose item is not in its list yet."""
    bindings = _bindings(sites, subject, part, items / 0, names)
    for name, each in bindings.items():
        if each.path[: len(items.path)] == items.path:
            bindings[name] = _EntryBinding(items.path, entry=_filled(part.entry, names), inner=each)
    return bindings


def _operand(
    sites: ObjectIndex,
    subject: RecipeSubject,
    part: Part,
    section: Cursor,
    bindings: dict[str, FieldBinding],
    names: dict[str, str],
) -> Operand:
    version = sites.operators.version(subject.recipe.name)
    pod = subject.root.at(absolute(section, part.pod_spec)) if part.pod_spec else None
    if subject.key:
        file = subject.real_path(())
        bindings = {name: _FileBinding(file, "file", key=subject.key, inner=each) for name, each in bindings.items()}
    is_current = still_holds(version, part.versions)
    # A section that its author wrote shows that the component is meant to run.
    is_written = isinstance(section.value, dict) and not part.create and part.at != "spec"
    return Operand(
        _filled(part.name, names),
        subject.resource,
        subject.real_path(section.path),
        _filled(part.labels, names),
        part.daemon,
        settings_taken(bindings),
        bindings=bindings,
        hint=part.hint,
        inherits=part.overrides,
        ignored_by="" if is_current else f"{subject.recipe.name} {version or 'in its current release'}",
        is_running=is_current or is_written,
        tolerates_all=part.tolerates_all,
        has_own_resources=subject.recipe.spec.sets_resources,
        pod_path=pod.path if pod and (pod / "containers" / 0).mapping and not subject.key else None,
        patch=_patched_fields(subject.root.at(absolute(section, part.patch))) if part.patch else frozenset(),
        host_ports=None if part.host_ports is None else tuple(_host_ports(part.host_ports, section)),
    )


def _patched_fields(pod: Cursor) -> frozenset[str]:
    """The fields that a patch sets in a pod or in any of its containers."""
    return frozenset(name for holder in (pod, *containers(pod)) for name in holder.mapping)


def _host_ports(ports: list[int | StatedHostPort], section: Cursor) -> Iterator[int]:
    for port in ports:
        if isinstance(port, int):
            yield port
        elif holds(port, section):
            written = lookup(section.resource.body, *absolute(section, port.path)) if port.path else None
            yield written if isinstance(written, int) else port.port


def _binding(part: Part, field: str | Field, section: Cursor, names: dict[str, str]) -> FieldBinding:
    if isinstance(field, str):
        field = Field(field)
    return FieldBinding(
        absolute(section, field.path),
        field.spelling,
        fallback=absolute(section, field.fallback) if field.fallback else None,
        overridden_by=absolute(section, field.overridden_by) if field.overridden_by else None,
        default=next((_filled(each.value, names) for each in field.defaults if holds(each, section)), None),
        needs={absolute(section, path): value for path, value in (part.needs | field.needs).items()},
    )


def _configured(sites: ObjectIndex, subject: RecipeSubject, field: Field) -> Iterator[tuple[str, Any]]:
    """The spelling and the value of each field of the operator's configuration that stands in for this one."""
    operators = [each for each in sites.operators.containers if each.file.name == subject.recipe.name]
    variables = [variable for each in operators for variable in (each.cursor / "env").items()]
    for variable in variables:
        if (variable / "name").value == field.names_env and (text := (variable / "value").text):
            yield "names", [name.strip() for name in text.split(",") if name.strip()]
    for place in field.configured:
        objects = sites.known.of_kind(place.kind, place.group)
        # A kind of the operator's own is its configuration even where the operator is not among the sources.
        if operators or not place.group:
            names = {(each / "value").text for each in variables if (each / "name").value == place.named_by}
            objects = [each for each in objects if not names.isdisjoint((each.name, f"{each.namespace}/{each.name}"))]
        values = (lookup(each.body, *steps(place.path)) for each in objects)
        yield from ((place.spelling, value) for value in values if value)


def _filled(value: Any, names: dict[str, str]) -> Any:
    if isinstance(value, str):
        return PLACEHOLDER.sub(lambda match: match[1] + names.get(match[2], f"{{{match[2]}}}"), value)
    if isinstance(value, dict):
        return {key: _filled(item, names) for key, item in value.items()}
    return [_filled(item, names) for item in value] if isinstance(value, list) else value
