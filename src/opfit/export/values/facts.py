"""Objects as bags of small facts, so that two renders can be compared although their lists are in another order."""

import base64
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from opfit.codec.loader import YamlError, load
from opfit.data.paths import ABSENT, Path, assign, child, lookup
from opfit.export.values.renderer import ObjectId, Rendering
from opfit.fitting.catalog import Catalog
from opfit.fitting.components import workloads_of
from opfit.fitting.pods import inherited_pull_secrets
from opfit.objects.resource import Resource


class Item(NamedTuple):
    """A step into a list: to the item with this name, or without one, to any item."""

    name: str = ""


Address = tuple[str | Item, ...]


class Place(NamedTuple):
    object: ObjectId
    address: Address


class Fact(NamedTuple):
    """One scalar, or one line of a longer text."""

    place: Place
    value: Any


class Difference(NamedTuple):
    gained: Counter[Fact]
    lost: Counter[Fact]


def compare(old: Rendering, new: Rendering) -> Difference:
    found = Difference(Counter(), Counter())
    for identity in old | new:
        one, other = old.get(identity), new.get(identity)
        if one is None or other is None or one.outline is not other.outline:
            before, after = (_facts_of(identity, each) for each in (one, other))
            found.gained.update(after - before)
            found.lost.update(before - after)
    return found


def facts_at(place: Place, value: Any) -> Iterator[Fact]:
    """Null and empty collections state nothing."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from facts_at(Place(place.object, (*place.address, key)), inner)
    elif isinstance(value, list):
        for item in value:
            yield from facts_at(Place(place.object, (*place.address, _step_to(item))), item)
    elif value is not None and value is not ABSENT:
        yield from (Fact(place, line) for line in lines_of(value))


def lines_of(value: Any) -> list[Any]:
    """A line of JSON loses its comma, which only says that another line follows."""
    if isinstance(value, str) and "\n" in value:
        return [line.removesuffix(",") for line in value.split("\n")]
    return [value]


def address_of(body: Any, path: Path) -> Address:
    steps: list[str | Item] = []
    for step in path:
        body = child(body, step)
        steps.append(_step_to(body) if isinstance(step, int) else step)
    return tuple(steps)


def path_to(body: Any, address: Address) -> Path:
    """As far as the address leads in this object."""
    path: list[str | int] = []
    for step in address:
        if isinstance(body, str):
            break
        if isinstance(step, Item):
            items = body if isinstance(body, list) and step.name else []
            index = next((at for at, item in enumerate(items) if _step_to(item) == step), None)
            if index is None:
                break
            path.append(index)
        else:
            path.append(step)
        body = child(body, path[-1])
    return tuple(path)


def as_admitted(rendering: Rendering) -> Rendering:
    """Kubernetes gives a pod without pull secrets those of its ServiceAccount, and some charts rely on that."""
    accounts = [each for each in rendering.values() if each.kind == "ServiceAccount"]
    if not any(each.body.get("imagePullSecrets") for each in accounts):
        return rendering
    known, admitted = Catalog(accounts), dict(rendering)
    for identity, resource in rendering.items():
        for workload in workloads_of(resource):
            field = workload.pod / "imagePullSecrets"
            if not field.value and (secrets := inherited_pull_secrets(known, workload)):
                admitted[identity] = resource.with_body(assign(admitted[identity].body, field.path, secrets))
    return admitted


def with_documents_opened(config_map: Resource) -> Resource:
    """Each text that is a YAML or JSON mapping becomes that data, so that its fields can be told apart."""
    data = lookup(config_map.body, "data")
    if not isinstance(data, dict):
        return config_map
    return config_map.with_body(config_map.body | {"data": {key: opened(text) for key, text in data.items()}})


def with_data_decoded(secret: Resource) -> Resource:
    """So that a value which the chart passes on to it can be recognised."""
    data = lookup(secret.body, "data")
    if not isinstance(data, dict):
        return secret
    return secret.with_body(secret.body | {"data": {key: _decoded(text) for key, text in data.items()}})


def _decoded(text: Any) -> Any:
    try:
        return base64.b64decode(text, validate=True).decode()
    except (TypeError, ValueError):
        return text


def opened(text: Any) -> Any:
    try:
        value = load(text) if isinstance(text, str) and ("\n" in text or text.startswith("{")) else None
    except YamlError:
        return text
    return value if isinstance(value, dict) else text


def _step_to(item: Any) -> Item:
    name = lookup(item, "name")
    return Item(name if isinstance(name, str) else "")


def _facts_of(identity: ObjectId, resource: Resource | None) -> Counter[Fact]:
    return Counter(facts_at(Place(identity, ()), resource.body) if resource else ())
