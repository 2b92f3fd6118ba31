"""`recipes new`: a first recipe for an operator, from its manifests, with a TODO wherever they cannot tell."""

import json
import re
from collections import Counter
from collections.abc import Iterator

from opfit.actions.draft_resources import resource_lines
from opfit.actions.loading import Hooks, load_release
from opfit.actions.release import Release
from opfit.fitting import Sites, Workload
from opfit.fitting.describing import find_pod_creators
from opfit.fitting.port_moves import is_configurable
from opfit.objects.containers import find_container
from opfit.objects.crds import is_crd
from opfit.objects.cursor import Cursor
from opfit.objects.reference import Reference, parse_reference
from opfit.recipes.versions import minor_version
from opfit.system.errors import InputError

_Container = tuple[Workload, Cursor, Reference]


def draft_recipe(release: Release) -> str:
    """The recipe's YAML. It loads as it is, and covers nothing until its author removes `draft`."""
    sites = release.fit(load_release(release, hooks=Hooks.ALL).resources).sites
    containers = _containers(sites)
    resources = [line for crd in filter(is_crd, sites.resources) for line in resource_lines(crd)]
    if not containers and not resources:
        raise InputError("the sources hold no workload, and no CRD that describes pods: give the operator's manifests")
    lines = [*_header(release, sites, containers)]
    if containers:
        lines += ["  containers:", *(f"    {line}" for line in _container_lines(sites, containers))]
    if resources:
        lines += ["  resources:", *(f"    {line}" for line in resources)]
    else:
        lines.append("  # TODO: no CRD here has fields for pods. If the operator makes any, list them under resources.")
    # Names come from the manifests, and one with a line break must not end its comment.
    return "".join(re.sub(r"[^ -~]", "?", line) + "\n" for line in lines)


def _containers(sites: Sites) -> list[_Container]:
    """The main container of each lasting workload, with those that may create pods first."""
    creators = [creator.workload for creator in find_pod_creators(sites)]
    found = []
    for workload in dict.fromkeys([*creators, *sites.workloads]):
        container = find_container(workload.template)
        image = parse_reference((container / "image").text) if container else None
        if container and image and workload.kind not in ("Job", "CronJob", "Pod"):
            found.append((workload, container, image))
    return found


def _header(release: Release, sites: Sites, containers: list[_Container]) -> Iterator[str]:
    wanted = release.name or (containers[0][0].name if containers else "")
    name = re.sub(r"[^a-z0-9]+", "-", wanted.lower())[:63].strip("-") or "operator"
    version = next(filter(None, (minor_version(image.tag) for _, _, image in containers)), "")
    yield "apiVersion: opfit.dev/v1alpha1"
    yield "kind: Recipe"
    yield f"metadata: {{name: {json.dumps(name)}}}"
    yield "spec:"
    for shipped in dict.fromkeys(filter(None, map(sites.operators.recipe_of, sites.workloads))):
        yield f"  # There is a recipe already, which this one would hide: see `opfit recipes {shipped}`."
    yield "  # TODO: remove this once every other TODO is done. Until then, operands-unknown is still reported."
    yield "  draft: true"
    yield '  source: ""  # TODO: the repository and the revision that you read.'
    yield f'  versions: ["{version or ">=0"}"]  # TODO: the versions that you read.'


def _container_lines(sites: Sites, containers: list[_Container]) -> Iterator[str]:
    found, _ = sites.images()
    listeners = sites.ports().listeners
    users = Counter(image.repository for _, _, image in containers)
    for workload, container, image in containers:
        traits = f"image: {json.dumps(image.repository)}"
        if users[image.repository] > 1:
            traits = f"all: {{{traits}, workload: {json.dumps(workload.name)}}}"
        yield f"# {workload.label}. TODO: add an env or an arg that no other operator has, for a renamed image."
        yield f"- match: {{{traits}}}"
        for each in found.images:
            is_inside = (
                each.site.resource is workload.resource and each.site.path[: len(container.path)] == container.path
            )
            if is_inside and not each.is_certain:
                yield f"  # {each.reference} is written out, and needs no entry."
        yield "  # TODO: search the source for images that are compiled in, and for the option that sets each."
        yield "  # images:"
        yield '  #   - {env: NAME, default: "REPOSITORY:{version}"}'
        fixed = [each for each in listeners if each.workload is workload and not is_configurable(each)]
        if fixed:
            yield "  # TODO: nothing sets these ports. Give the arg or env that does, or `fixed` with the reason."
            yield "  # ports:"
        for listener in fixed:
            name = f"name: {listener.name}, " if listener.name else ""
            yield f'  #   - {{{name}port: {listener.number}, arg: "--OPTION=:{{port}}"}}'
