"""What a resource asks of its operator beyond what the trial saw that wrote the operator's recipe."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from opfit.fitting.entries import words_of
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.recipes.conditions import is_true, leads_to
from opfit.recipes.paths import is_plain, steps

if TYPE_CHECKING:
    from opfit.recipes.model import Recipe

# These fields describe pods that exist anyway, and a profile may have written them.
_OF_PODS = tuple(
    "tolerations affinity selector constraints resources env volumes mounts secrets context labels annotations "
    "metadata hostnetwork".split()
)
_DEEPEST = 5
_OFF = {"enabled": False, "enable": False, "disabled": True, "disable": True}


def sections_of(resource: Resource) -> list[str]:
    """A resource's sections, modes, and switches that are on, as a recipe's paths. Any of them may add pods."""
    return list(dict.fromkeys(".".join(path) for path in _sections(resource.body.get("spec"), ("spec",))))


def _sections(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if isinstance(value, list):
        for item in value:
            yield from _sections(item, (*path, "*"))
    elif len(path) > 1 and (value is True or isinstance(value, dict) or _is_choice(path[-1], value)):
        yield path
    if isinstance(value, dict) and len(path) < _DEEPEST:
        for key, item in value.items():
            if is_plain(key) and not "".join(words_of(key)).endswith(_OF_PODS):
                yield from _sections(item, (*path, key))


def _is_choice(key: str, value: Any) -> bool:
    """Whether a field chooses how the operator deploys, as `mode: daemonset` and `strategy: production` do."""
    is_named = key == "strategy" or words_of(key)[-1:] in (("mode",), ("model",))
    return is_named and isinstance(value, str) and bool(is_plain(value))


def switches_off(resource: Resource) -> list[str]:
    """The modes and switches that keep other pods from running, as a recipe's conditions."""
    sections = (steps(each) for each in ("spec", *sections_of(resource)) if "*" not in each)
    return [
        f"{'.'.join(path)}.{name}={value if isinstance(value, str) else str(value).lower()}"
        for path in sections
        for name, value in Cursor.of(resource, path).mapping.items()
        if value is _OFF.get(name, ...) or (is_plain(name) and _is_choice(name, value))
    ]


def unseen_in(resource: Resource, recipe: "Recipe") -> list[str]:
    """What no trial saw of a resource: its kind, its outermost new sections, or its lack of what they all had."""
    kind = resource.group, resource.kind
    described = next((each for each in recipe.spec.resources if (each.match.group, each.match.kind) == kind), None)
    if described is None:
        return [resource.label]
    seen = [*map(steps, described.observed_sections), *described.paths]
    unseen = [each for each in sections_of(resource) if not any(leads_to(steps(each), p) for p in seen)]
    inner = tuple(f"{each}." for each in unseen)
    spec = Cursor.of(resource, ("spec",))
    lacking = (each for each in described.observed_when if not is_true(each, spec))
    return [
        *(f"{each} of {resource.label}" for each in unseen if not each.startswith(inner)),
        *(f"{resource.label} without {each}" for each in lacking if each.partition("=")[0] not in unseen),
    ]
