"""An ordinary recipe from the facts that a trial has learned."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from opfit.data.paths import lookup
from opfit.fitting import Workload
from opfit.fitting.describing import sections_of, switches_off
from opfit.objects.cursor import Cursor
from opfit.objects.reference import parse_reference
from opfit.objects.resource import Body, Resource
from opfit.recipes.paths import is_plain, spelled, steps
from opfit.recipes.resources import regular_plural
from opfit.recipes.spellings import decode
from opfit.recipes.versions import minor_version
from opfit.results.findings import listing
from opfit.settings.affinity import AFFINITY_PARTS
from opfit.trial.learning.candidates import EntryCandidate, FieldCandidate, OptionCandidate
from opfit.trial.learning.facts import Fact, Holds, ImageFact, PortFact, SettingFact
from opfit.trial.learning.fields import schema_at
from opfit.trial.learning.subject import Gate, Subject
from opfit.trial.observation import ObservedPod, PodKey, without_chance

_VERSION_FIELDS = ("version", "tag", "imageTag")


def recipe_of(
    subject: Subject, facts: list[Fact], unreached: Iterable[tuple[PodKey, str]] = (), *, is_draft: bool = False
) -> Body:
    """The recipe as plain data. `unreached` are the images that nothing moves, each with its kind of pod."""
    tags = (reference.tag for _, each in subject.containers if (reference := parse_reference((each / "image").text)))
    spec: Body = {
        "observed": True,
        "draft": is_draft,
        "versions": [next(filter(None, map(minor_version, tags)), ">=0")],
    }
    spec["containers"] = [_container(subject, *each, facts) for each in subject.containers]
    kinds: dict[tuple[str, str], Body] = {}
    for resource in subject.unmarked.resources:
        match = {"group": resource.group, "kind": resource.kind}
        if (plural := subject.plurals.get(resource)) and plural != regular_plural(resource.kind):
            match["plural"] = plural
        entry = kinds.setdefault((resource.group, resource.kind), {"match": match})
        for key, item in _entries(subject, resource, facts, list(unreached)):
            if item not in entry.setdefault(key, []):
                entry[key].append(item)
    for (group, kind), entry in kinds.items():
        observed = [each for each in subject.unmarked.resources if (each.group, each.kind) == (group, kind)]
        entry["observedWhen"] = _conditions(entry, observed)
    spec["resources"] = list(map(_filled, kinds.values()))
    return {
        "apiVersion": "opfit.dev/v1alpha1",
        "kind": "Recipe",
        "metadata": {"name": subject.name},
        "spec": _filled(spec),
    }


def _conditions(entry: Body, observed: list[Resource]) -> list[str]:
    """What all of these resources have, and without which other pods may run than the recipe describes."""
    described = (each for key in ("images", "components") for each in entry.get(key, ()))
    sections = [each["at"] for each in described if "*" not in each.get("at", "*") and not each.get("create")]
    found = [
        {*switches_off(resource), *(each for each in sections if lookup(resource.body, *steps(each)) is not None)}
        for resource in observed
    ]
    return sorted(set.intersection(*found))


def gate_hint(subject: Subject, gate: Gate, facts: list[Fact]) -> str:
    settings = listing(dict.fromkeys(each.candidate.role for each in facts if gate.holds(each.candidate)))
    return (
        f"for {settings}, add `{spelled(gate.path)}: {{}}` to the resource, "
        f"which lets the defaults of its CRD change those pods ({listing(subject.gates[gate], 4)})"
    )


def home_of(pod: ObservedPod, facts: list[Fact], resources: list[Resource]) -> Resource | None:
    """The resource under which a recipe describes a kind of pod."""
    setters = (each.candidate for each in facts if not isinstance(each, PortFact) and each.pod == pod.key)
    setter = next((each.resource for each in setters if isinstance(each, FieldCandidate)), None)
    homes = (each for wanted in (setter, pod.owner) if wanted for each in resources if each.ref == wanted.ref)
    return next(homes, next(iter(resources), None))


def _filled(mapping: Body) -> Body:
    return {key: value for key, value in mapping.items() if value}


def _container(subject: Subject, workload: Workload, container: Cursor, facts: list[Fact]) -> Body:
    image, name = (container / "image").text, (container / "name").text
    reference = parse_reference(image)
    assert reference, "it has run"
    # A mirror may flatten the name, so only its last part is sure to stay.
    match = {"all": {"image": reference.repository.rpartition("/")[2], "container": name}}
    if sum((each / "image").text == image and (each / "name").text == name for _, each in subject.containers) > 1:
        match["all"]["workload"] = workload.name
    entry: Body = {"match": match, "observedImage": image}
    for fact in facts:
        option = fact.candidate
        if isinstance(option, OptionCandidate) and (option.workload, option.container) == (workload.resource.ref, name):
            key, item = _option_entry(fact, option)
            if not any(each.get(option.kind) == item[option.kind] for each in entry.setdefault(key, [])):
                entry[key].append(item)
    return entry


def _option_entry(fact: Fact, option: OptionCandidate) -> tuple[str, Body]:
    if isinstance(fact, PortFact):
        return "ports", {
            "port": fact.port,
            option.kind: option.name if option.kind == "env" else f"{option.name}={option.form}",
        }
    assert isinstance(fact, ImageFact), "an option sets an image or a port"
    if fact.holds is Holds.PREFIX:
        return "prefixes", {option.kind: option.name, "default": fact.prefix}
    # The default of an option that is set was never seen, but the recipe needs the tag that goes with a repository.
    is_repository = fact.holds is Holds.REPOSITORY
    default = fact.image if is_repository or not option.current else ""
    return "images", _filled({option.kind: option.name, "default": default, "repositoryOnly": is_repository})


def _entries(
    subject: Subject, resource: Resource, facts: list[Fact], unreached: list[tuple[PodKey, str]]
) -> Iterator[tuple[str, Any]]:
    resources = subject.unmarked.resources
    pods = [pod for pod in subject.unmarked.pods.values() if home_of(pod, facts, resources) is resource]
    for pod in pods:
        for slot in pod.images:
            own = [each for each in facts if isinstance(each, ImageFact) and (each.pod, each.slot) == (pod.key, slot)]
            yield from _image_entries(subject, resource, own)
        yield from (("images", {"default": image}) for key, image in unreached if key == pod.key)
    keys = [pod.key for pod in pods if pod.has_settings]
    for key in (*keys, *(key for key, home in subject.inferred.items() if home is resource)):
        own_settings = [each for each in facts if isinstance(each, SettingFact) and each.pod == key]
        if own_settings or key in keys:
            yield from (("components", each) for each in _components(subject, resource, key, own_settings))
    for each in (resource, *(each for each in subject.confirmed if each.ref == resource.ref)):
        yield from (("observedSections", section) for section in sections_of(each))


def _image_entries(subject: Subject, resource: Resource, facts: list[ImageFact]) -> Iterator[tuple[str, Body]]:
    """One image, with the field that holds it, and the option or prefix that sets it while that field is empty."""
    in_fields = [(each, each.candidate) for each in facts if isinstance(each.candidate, FieldCandidate)]
    own = next(((fact, place) for fact, place in in_fields if fact.holds is not Holds.PREFIX), None)
    setters = (each for each in facts if each.holds is Holds.PREFIX or isinstance(each.candidate, OptionCandidate))
    setter = next(setters, None)
    if setter and (joined := _joined(setter)):
        yield "images", joined
        return
    entry: Body = {}
    if own:
        fact, place = own
        is_repository = fact.holds is Holds.REPOSITORY
        is_filled = bool(lookup(place.resource.body, *place.path))
        default = subject.defaults.get(place, fact.image if is_repository or not is_filled else "")
        anchor = _anchor(place)
        is_at_top = anchor == ("spec",)
        entry = {"at": "" if is_at_top else spelled(anchor), "path": _relative(place, anchor, always=is_at_top)}
        entry |= {"default": default, "repositoryOnly": is_repository}
        entry |= _versioning(subject, place.resource, place.path[: len(anchor)], fact, holds_tag=is_repository)
    elif setter and setter.holds is not Holds.IMAGE:
        entry = {"default": setter.image} | _versioning(subject, resource, ("spec",), setter, holds_tag=False)
    if setter and entry:
        place_or_option = setter.candidate
        if isinstance(place_or_option, OptionCandidate):
            entry["operatorSets"] = place_or_option.name
        elif isinstance(place_or_option, FieldCandidate) and "*" not in place_or_option.pattern:
            entry["operatorSets"] = spelled(place_or_option.pattern)
            yield "prefixes", {"path": entry["operatorSets"], "default": setter.prefix}
        entry["default"] = entry["default"] or setter.image
    if entry:
        yield "images", _filled(entry)


def _joined(fact: ImageFact) -> Body | None:
    """The entry for an image whose prefix, name and tag are three fields of one section."""
    prefix, name, reference = fact.candidate, fact.name_field, parse_reference(fact.image)
    if not (name and reference and isinstance(prefix, FieldCandidate)) or name.marked_suffix:
        return None
    tag, anchor = reference.tag or reference.digest, _anchor(name)
    siblings = Cursor.of(name.resource, name.path[:-1]).fields()
    tag_field = max(
        (each for _, each in siblings if each.text and tag.startswith(each.text)),
        key=lambda each: len(each.text),
        default=None,
    )
    if tag_field is None or "*" in _relative(prefix, anchor):
        return None
    paths = {
        "prefixPath": _relative(prefix, anchor),
        "path": _relative(name, anchor),
        "tagPath": str(tag_field.path[-1]),
    }
    return _filled({"at": spelled(anchor)} | paths | {"tagSuffix": tag.removeprefix(tag_field.text)})


def _versioning(
    subject: Subject, resource: Resource, section: tuple[Any, ...], fact: ImageFact, *, holds_tag: bool
) -> Body:
    """How a version beside an image bears on its tag. One that was not set may change the tag in an unknown way."""
    reference, here = parse_reference(fact.image), Cursor.of(resource, section)
    tag, start = reference.tag if reference else "", "spec" if section == ("spec",) else "at"
    for name, value in here.fields():
        if name.lower().endswith(("version", "tag")) and value.text and value.text in tag:
            if holds_tag and value.text == tag:
                return {"tagPath": name if start == "at" else f"spec.{name}"}
            return {"tags": [tag.replace(value.text, f"{{{start}.{name}}}")]}
    schema = schema_at(subject.schemas.get(resource), section)
    unset = [name for name in _VERSION_FIELDS if lookup(schema, "properties", name) and not (here / name).value]
    return {"unknownWith": unset}


def _anchor(place: FieldCandidate) -> tuple[str, ...]:
    """The innermost section of a field that the observed resource has. Without it, the pods may not run."""
    return place.pattern[: place.depth]


def _section(place: FieldCandidate, anchor: tuple[str, ...], names: dict[str, str]) -> Body:
    if isinstance(place, EntryCandidate):
        return {"at": spelled(anchor), "entry": {"name": _templated(place.name, names)}, "create": True}
    return {} if anchor == ("spec",) else {"at": spelled(anchor), "create": place.is_creatable}


def _relative(place: FieldCandidate, anchor: tuple[str, ...], *, always: bool = False) -> str:
    """A field's path from a section. It starts at the top with `always`, or where it lies outside that section."""
    rest = place.pattern[len(anchor) :]
    is_inside = place.pattern[: len(anchor)] == anchor and rest[0] != "spec" and (is_plain(rest[0]) or rest[0] == "*")
    return spelled(rest if is_inside and not always else place.pattern)


def _components(subject: Subject, resource: Resource, key: PodKey, facts: list[SettingFact]) -> Iterator[Body]:
    """The component for one kind of pod. Where its fields lie behind gates, one more for each gate that is shut."""
    gates = [gate for gate in subject.gates if any(gate.holds(each.candidate) for each in facts)]
    paths = [spelled(gate.path) for gate in gates]
    yield _filled(_component(subject, resource, key, facts) | {"when": paths})
    free = [each for each in facts if not any(gate.holds(each.candidate) for gate in gates)]
    for at, gate in enumerate(gates):
        shut = {"when": paths[:at], "unless": [paths[at]], "hint": gate_hint(subject, gate, list(facts))}
        yield _filled(_component(subject, resource, key, free) | shut)


def _component(subject: Subject, resource: Resource, key: PodKey, facts: list[SettingFact]) -> Body:
    # Of two fields that both arrive, the one that is nearer to the pods leaves the others alone.
    by_role = {each.candidate.role: each for each in sorted(facts, key=lambda each: len(each.candidate.path))}
    if "affinity" in by_role:
        by_role = {role: each for role, each in by_role.items() if role not in AFFINITY_PARTS}
    places = [each.candidate for each in by_role.values()]
    deepest = max(places, key=lambda each: (isinstance(each, EntryCandidate), each.depth), default=None)
    anchor = _anchor(deepest) if deepest else ("spec",)
    names = {resource.name: "{name}"}
    if deepest and "*" in anchor:
        step = len(anchor) - anchor[::-1].index("*")
        item = Cursor.of(resource, deepest.path[:step])
        names[str(lookup(item.value, "name") or item.path[-1])] = "{key}"
    entry: Body = {"name": _templated(key.stem.rstrip("+"), names)} | (
        _section(deepest, anchor, names) if deepest else {}
    )
    # Where a resource is named after its kind, a label with that word may well be a constant.
    is_ambiguous = resource.name in f"{resource.kind.lower()} {resource.group} {subject.name}"
    entry["daemon"] = key.kind == "DaemonSet"
    if pod := subject.unmarked.pods.get(key):
        entry["labels"] = _labels(subject, pod, {} if is_ambiguous else names)
        tolerations = pod.spec.get("tolerations") or ()
        entry["toleratesAll"] = "tolerations" not in by_role and {"operator": "Exists"} in tolerations
    if sum(each.is_in_pod_spec and _anchor(each) == anchor for each in places) == 4:
        return entry | {"podSpec": "."}
    usable = {role: each for role, each in by_role.items() if deepest and _is_within_reach(each.candidate, deepest)}
    return entry | {"fields": {role: _field(subject, each, anchor) for role, each in usable.items()}}


def _is_within_reach(place: FieldCandidate, deepest: FieldCandidate) -> bool:
    """Whether a component whose section is that of `deepest` can name this field."""
    if isinstance(place, EntryCandidate):
        return isinstance(deepest, EntryCandidate) and (place.items, place.name) == (deepest.items, deepest.name)
    return "*" not in _relative(place, _anchor(deepest))


def _field(subject: Subject, fact: SettingFact, anchor: tuple[str, ...]) -> Body | str:
    place = fact.candidate
    entry: Body = {"path": _relative(place, anchor)}
    if place.spelling != "native":
        entry["spelling"] = place.spelling
    inherited = (
        each
        for each in subject.fields
        if each.resource is place.resource and each.role == place.role and "*" not in each.pattern
    )
    fallback = next(
        (each for each in inherited if fact.replaced and decode(each.spelling, each.current) == fact.replaced), None
    )
    is_own_default = place.current and not lookup(place.resource.body, *place.path)
    if fallback and fallback is not place:
        entry["fallback"] = spelled(fallback.pattern)
    elif default := (place.current if is_own_default else fact.replaced):
        entry["defaults"] = [{"value": default}]
    return entry if len(entry) > 1 else str(entry["path"])


def _labels(subject: Subject, pod: ObservedPod, names: dict[str, str]) -> dict[str, str]:
    return {
        key: _templated(value, names)
        for key, value in pod.labels.items()
        if without_chance(value) == value and "job-name" not in key and (pod.key, key) not in subject.varying_labels
    }


def _templated(text: str, names: dict[str, str]) -> str:
    for name, placeholder in names.items():
        text = re.sub(rf"(?<![^-.]){re.escape(name)}(?![^-.])", placeholder, text, count=1)
    return text
