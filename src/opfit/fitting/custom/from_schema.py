"""The parts of a custom resource that no recipe knows, from the shapes in its CRD's schema."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from opfit.data.paths import Path, format_path, lookup
from opfit.fitting.components import Component
from opfit.fitting.custom.holders import Holder, Presence, ResourceSection, holders_in
from opfit.fitting.custom.levels import (
    PULL_SECRETS,
    Level,
    holds_an_image,
    holds_defaults,
    is_shared_only,
    levels_of,
    only_refines,
    pull_secret_levels,
    share_settings,
)
from opfit.fitting.custom.node_agents import NodeAgent, judge_node_agent
from opfit.fitting.custom.operand import Operand, settings_taken
from opfit.fitting.custom.pod_specs import is_whole_pod, pod_specs_in
from opfit.fitting.custom.signs import holds_pod_fields, is_about_images, suggests_pods
from opfit.fitting.custom.switches import description_of, required_fields, starts_pods
from opfit.fitting.custom.templates import template_component, text_components
from opfit.fitting.entries import words_of
from opfit.fitting.index import ObjectIndex
from opfit.objects.catalog import Catalog
from opfit.objects.crds import properties, schema_of
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.recipes.library import RECIPE_HINT
from opfit.results.findings import listing
from opfit.settings.table import PLACEMENT

_FALLS_BACK = re.compile(r"default|inherit|overrid|instead|fall", re.IGNORECASE)
_POD_KEY = re.compile(
    r"""(?:(?:rations|node_?selector|affinity|pull_?secret|template|pod_?spec)\w*|statefulset|deployment)["']?:""",
    re.IGNORECASE,
)


def schema_operands(resource: Resource, sites: ObjectIndex) -> list[Component]:
    """The components that a resource's schema and shape show. Without its CRD, only the shape counts."""
    crd = sites.known.crd_of(resource)
    schema = schema_of(crd, resource.version) if crd else None
    spec, spec_schema = Cursor.of(resource, ("spec",)), properties(schema).get("spec")
    pods = list(pod_specs_in(spec, spec_schema))
    is_worth_walking = crd and (crd.unparsed_text is None or _names_pod_fields(crd.unparsed_text))
    holders = list(holders_in(ResourceSection(spec, spec_schema, spec.value))) if is_worth_walking else []
    pods += _pods_to_create(holders, [pod.path for pod in pods])
    taken = [pod.path for pod in pods]
    operands = list(_operands(resource, holders, taken, sites))
    found = [*operands, *(template_component(pod, schema) for pod in pods), *text_components(resource, spec)]
    if not operands and (holds_pod_fields(spec, taken) or (not found and suggests_pods(spec))):
        hint = RECIPE_HINT if schema else f"add its CRD to the sources, or {RECIPE_HINT}"
        found.append(Operand(resource.name, resource, spec.path, {}, False, (), hint=hint))
    return found


@lru_cache(maxsize=64)
def _names_pod_fields(crd_text: str) -> bool:
    """Whether a large CRD has any key for pods. Most have none, and a chart may hold dozens of their resources."""
    return bool(_POD_KEY.search(crd_text))


def _pods_to_create(holders: list[Holder], written: list[Path]) -> Iterator[Cursor]:
    """The absent pod specs that are the only way to place their pods, and that are safe to add."""
    absent = [each for each in holders if each.is_pod_spec and each.section.presence is Presence.CREATABLE]
    if not absent:
        return
    placed = _placed(_live_levels(_outside(holders, written)))
    templates = [each for each in holders if each.section.cursor.path in written]
    for holder in sorted(absent, key=lambda each: len(each.level)):
        if not _is_covered(holder, placed) and not _follows(holder, templates):
            templates.append(holder)
            yield holder.section.cursor


def _outside(holders: list[Holder], pods: list[Path]) -> list[Holder]:
    """The holders that are not part of these pod specs, and not absent ones for the same pods."""
    templates = [each for each in holders if any(_overlaps(each, pod) for pod in pods)]
    free = (each for each in holders if not any(_overlaps(each, pod) for pod in pods))
    return [each for each in free if each.section.presence is Presence.WRITTEN or not _follows(each, templates)]


def _live_levels(holders: list[Holder]) -> list[Level]:
    """The levels of the sections that are written or can be added. A pod spec is only ever added whole."""
    certain = (each for each in holders if each.section.presence is not Presence.UNCERTAIN)
    return levels_of([each for each in certain if not each.section.absent or not is_whole_pod(each.section.schema)])


def _operands(resource: Resource, holders: list[Holder], pods: list[Path], sites: ObjectIndex) -> Iterator[Operand]:
    free = _outside(holders, pods)
    levels = _live_levels(free)
    placed = _placed(levels)
    verdicts = {level: judge_node_agent(level, sites.known) for level in placed}
    for level in placed:
        level.is_daemon = verdicts[level] is not NodeAgent.NO
    named = {each for each in placed if _operand(each).is_named(sites.profile, exactly=False)}
    # An absent section that is left out must not come into being for the sake of its pull secrets.
    levels = [each for each in levels if each in placed or PLACEMENT.isdisjoint(each.bindings)]
    for outer in sorted(placed, key=lambda each: len(each.key)):
        if inner := _directly_inside(outer, placed):
            share_settings(outer, inner, named)
    for level in placed:
        if source := next(pull_secret_levels(level, levels), None):
            level.bindings.setdefault(PULL_SECRETS, source.bindings[PULL_SECRETS])
    templated = {each.level for each in holders if each.section.cursor.path in pods}
    for level in placed:
        # Another component stands for the same pods, and reports what they lack.
        is_double = level.key in templated or any(only_refines(level, outer) for outer in placed)
        if level.bindings:
            is_running = not (level.is_shared_only or is_double)
            yield replace(_operand(level), may_be_daemon=verdicts[level] is NodeAgent.MAYBE, is_running=is_running)
    absent = [each for each in free if each.section.presence is Presence.UNCERTAIN]
    uncertain = list(_uncertain(resource, absent, placed, sites.known))
    yield from uncertain
    is_all = not (placed or pods or uncertain or is_about_images(resource))
    yield from _other_pull_secrets(levels, placed, is_all=is_all)


def _overlaps(holder: Holder, pod: Path) -> bool:
    """Whether it is that pod spec, a part of it, or an open section in which it was found."""
    path = holder.section.cursor.path
    return path[: len(pod)] == pod or (holder.is_open and pod[: len(path)] == path)


def _follows(holder: Holder, templates: list[Holder]) -> bool:
    """Whether an absent section is for the pods of a template that is written, or only overrides that template."""
    path = holder.section.cursor.path
    for template in templates:
        is_inside = holder.level[: len(template.level)] == template.level
        keys = tuple(step for step in template.section.cursor.path if "template" in words_of(str(step)))
        if holder.level == template.level or (is_inside and keys[-1:] and keys[-1] in path):
            return True
    return False


def _placed(levels: list[Level]) -> list[Level]:
    """The levels that place pods. An absent one inside a level with pods of its own inherits from it, or is off."""
    having = [each for each in levels if not PLACEMENT.isdisjoint(each.bindings)]
    for level in having:
        level.is_shared_only = is_shared_only(level, _directly_inside(level, having))
    placed = [each for each in having if each.is_placed or each.is_shared_only]
    return [
        level
        for level in placed
        if level.main.section.presence is Presence.WRITTEN or not _is_covered(level.main, placed)
    ]


def _is_covered(holder: Holder, placed: list[Level]) -> bool:
    """Whether another section places the holder's pods, or the pods around them."""
    others = (each for each in placed if each.main.section is not holder.section and not each.is_shared_only)
    around = [each for each in others if holder.level[: len(each.key)] == each.key]
    return any(not _is_for_other_pods(holder, each) for each in around)


def _is_for_other_pods(holder: Holder, outer: Level) -> bool:
    """Whether it is the pod spec of a further workload, as `jobPodSpec` is beside a resource's own `replicas`."""
    is_separate = holder.level != outer.key and outer.has_workload and not holds_defaults(outer, [])
    has_fallback = _FALLS_BACK.search(description_of(holder.section.schema))
    is_one_step = holder.section.absent is not None and holder.section.absent[0] == holder.section.cursor.path
    return holder.is_pod_spec and is_one_step and is_separate and not has_fallback


def _directly_inside(outer: Level, levels: list[Level]) -> list[Level]:
    inside = {each.key: each for each in levels if each.is_inside(outer)}
    return [each for key, each in inside.items() if not any(key[:end] in inside for end in range(len(key)))]


def _operand(level: Level) -> Operand:
    section, bindings = level.main.section, level.bindings
    resource = section.cursor.resource
    return Operand(
        "-".join((resource.name, *section.words, *level.main.stem)),
        resource,
        section.cursor.path,
        {},
        level.is_daemon,
        settings_taken(bindings),
        bindings=bindings,
        hint=RECIPE_HINT,
    )


def _other_pull_secrets(levels: list[Level], placed: list[Level], *, is_all: bool) -> Iterator[Operand]:
    """The pull secrets beside images that no placed level has taken. With `is_all`, the first stands for the pods."""
    taken = {level.bindings[PULL_SECRETS].path for level in placed if PULL_SECRETS in level.bindings}
    for level in levels:
        binding = level.bindings.get(PULL_SECRETS)
        if binding and binding.path not in taken and level not in placed and holds_an_image(level):
            if taken and level.key[-1:] == ("image",):
                # It is an image of pods that have their own field.
                continue
            yield replace(_operand(replace(level, bindings={PULL_SECRETS: binding})), is_running=is_all)
            is_all = False


def _uncertain(resource: Resource, holders: list[Holder], placed: list[Level], known: Catalog) -> Iterator[Operand]:
    """One component for all sections that could place pods, and that only the resource's author may add."""
    placing = [each for each in holders if each.is_open or any(field.setting == "tolerations" for field in each.fields)]
    if placed:
        placing = [each for each in placing if each.section.is_provided or not _is_optional(each, placed)]
    outermost: dict[tuple[str, ...], Holder] = {}
    for holder in sorted(placing, key=lambda each: len(each.level)):
        level = holder.level
        if not any(level[:end] in outermost for end in range(len(level) + 1)):
            outermost[level] = holder
    if not outermost:
        return
    first, *others = outermost.values()
    words = ("other", "parts") if others else (*first.section.words, *first.stem)
    hint = f"if those pods run, {listing(map(_advice, outermost.values()), 6)}"
    is_daemon = all(judge_node_agent(each, known) is not NodeAgent.NO for each in levels_of(list(outermost.values())))
    path = ("spec",) if others else first.section.cursor.path
    is_running = first.is_open and not placed
    yield Operand(
        "-".join((resource.name, *words)), resource, path, {}, is_daemon, (), hint=hint, is_running=is_running
    )


def _is_optional(holder: Holder, placed: list[Level]) -> bool:
    """Whether an absent section beside placed ones is off, or only overrides one of those."""
    schema = holder.section.schema
    if starts_pods(schema) or lookup(schema, "additionalProperties") or _is_covered(holder, placed):
        return True
    is_repeated = any(properties(schema).keys() == properties(each.main.section.schema).keys() for each in placed)
    return is_repeated and holder.section.is_in_plain_item


def _advice(holder: Holder) -> str:
    """What to add to the resource so that opfit can fill the holder, and the server still takes it."""
    path = holder.section.cursor.path
    if holder.is_open or not holder.section.absent:
        return f"write a pod's spec at {format_path(path)}"
    start, schema = holder.section.absent
    return f"add {format_path(start)}: {json.dumps(_smallest(schema, path[len(start) :]))}"


def _smallest(schema: Any, path: Path = ()) -> Any:
    """The smallest value that has all required fields, and the sections on this path."""
    if lookup(schema, "type") == "array":
        return []
    if not (path or properties(schema) or lookup(schema, "type") == "object"):
        return "..."
    fields = properties(schema)
    value = {name: _smallest(fields.get(name)) for name in required_fields(schema)}
    return value | {step: _smallest(fields.get(str(step), {"type": "object"}), path[1:]) for step in path[:1]}
