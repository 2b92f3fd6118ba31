"""What two renders of an object differ in, whatever the order of their lists."""

import base64
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from opfit.codec.loader import YamlError, load
from opfit.data.paths import assign, lookup
from opfit.export.values.renderer import Rendering
from opfit.fitting import workloads_of
from opfit.objects.catalog import Catalog
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.results.changes import Site


class Fact(NamedTuple):
    """One scalar, or one line of a text, at its site in the fitted object.

    The site of a list's plain item is the list. So is that of an item which the fitted object lacks, given as JSON.
    """

    site: Site
    value: Any


def facts_at(place: Cursor, value: Any) -> Iterator[Fact]:
    """The facts that `value` would state at this place of a fitted object. Null and empty collections state none."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from facts_at(place / key, inner)
    elif isinstance(value, list):
        for position, item in enumerate(value):
            if not isinstance(item, dict | list):
                yield from facts_at(place, item)
            elif (index := _counterpart(value, position, place.sequence)) is not None:
                yield from facts_at(place / index, item)
            else:
                yield Fact(Site.of(place), json.dumps(item, sort_keys=True))
    elif isinstance(value, str) and "\n" in value:
        # A line of JSON loses its comma, which only says that another line follows.
        yield from (Fact(Site.of(place), line.removesuffix(",")) for line in value.split("\n"))
    elif value is not None:
        yield Fact(Site.of(place), value)


def differing_fields(place: Cursor, old: Any, new: Any) -> Iterator[tuple[Cursor, Any, Any]]:
    """The innermost fields that differ, with their old and new values. A list counts as one value."""
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from differing_fields(place / key, old.get(key), new.get(key))
    else:
        yield place, old, new


def holders(site: Site) -> Iterator[Site]:
    """The site itself, and each list or mapping that it is in."""
    return (Site(site.resource, site.path[:length]) for length in range(len(site.path) + 1))


def as_admitted(rendering: Rendering) -> Rendering:
    """The objects with each ServiceAccount's pull secrets in its pods that have none, as Kubernetes admits them."""
    accounts = [each for each in rendering.values() if each.kind == "ServiceAccount"]
    if not any(each.body.get("imagePullSecrets") for each in accounts):
        return rendering
    known, admitted = Catalog(accounts), dict(rendering)
    for identity, resource in rendering.items():
        for workload in workloads_of(resource):
            field = workload.pod / "imagePullSecrets"
            if not field.value and (secrets := workload.inherited_pull_secrets(known)):
                admitted[identity] = resource.with_body(assign(admitted[identity].body, field.path, secrets))
    return admitted


def with_data_opened(resource: Resource) -> Resource:
    """A Secret with its data decoded, or a ConfigMap with its YAML and JSON parsed, so that their parts can be seen."""
    data, read = lookup(resource.body, "data"), _decoded if resource.kind == "Secret" else parsed
    if not isinstance(data, dict):
        return resource
    return resource.with_body(resource.body | {"data": {key: read(text) for key, text in data.items()}})


def parsed(text: Any) -> Any:
    """The mapping that a text holds as YAML or JSON, or else the text."""
    try:
        value = load(text) if isinstance(text, str) and ("\n" in text or text.startswith("{")) else None
    except YamlError:
        return text
    return value if isinstance(value, dict) else text


def _decoded(text: Any) -> Any:
    try:
        return base64.b64decode(text, validate=True).decode()
    except (TypeError, ValueError):
        return text


def _counterpart(items: list[Any], position: int, fitted: list[Any]) -> int | None:
    """The index of an item in the fitted list: by its name, else by its content, else by its position."""
    item = items[position]
    if fitted[position : position + 1] == [item]:
        return position
    name, names = lookup(item, "name"), [lookup(each, "name") for each in fitted]
    if name and names.count(name) == 1:
        return names.index(name)
    if item in fitted:
        return fitted.index(item)
    is_vacant = position < len(fitted) and fitted[position] not in items
    return position if is_vacant and names[position] == name else None
