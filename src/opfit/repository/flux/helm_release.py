"""A HelmRelease, read as helm-controller reads it."""

import hashlib
import os
import re
from collections.abc import Callable
from copy import deepcopy
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from opfit.codec.emitter import dump
from opfit.codec.loader import load
from opfit.data.paths import Path, lookup
from opfit.objects.crds import CRD_GROUP, CRD_KIND
from opfit.objects.resource import Resource
from opfit.repository.fields import field, item_paths, problem
from opfit.repository.flux.objects import HELM_GROUP, SOURCE_GROUP, Applied, Data, Objects, data_of
from opfit.repository.model import DeployedRelease
from opfit.results.codes import Code
from opfit.results.findings import Finding
from opfit.sources.given_values import merged_values
from opfit.sources.options import Chart, ValuesText
from opfit.sources.values import secret_values, values_in
from opfit.system.errors import InputError

_LONGEST_NAME = 53
_LARGEST_INDEX = 65536
_STEP = re.compile(r"((?:\\.|[^.\[\\])+)|\[(\d+)\]")


class ChartSource(Struct, frozen=True):
    """Where a HelmRelease gets its chart."""

    # The object that names the chart's source, and its reference to that.
    holder: Resource
    reference: dict[str, Any]
    # None if that is not in the repository.
    source: Applied | None
    # The chart's name, or its path in a Git repository.
    name: str
    # Its location is empty unless Helm can fetch it.
    chart: Chart
    tag_filter: str = ""
    values_files: list[str] = []
    ignores_missing_values_files: bool = False


class HelmRelease(Struct, frozen=True):
    object: Applied
    chart_source: ChartSource
    release: DeployedRelease
    # About values that could not be read.
    findings: list[Finding]


# Gives a chart that Helm cannot fetch its location, and its values files theirs. It raises InputError if there is none.
LocateChart = Callable[[ChartSource], ChartSource]


def read_helm_release(applied: Applied, objects: Objects, locate: LocateChart) -> HelmRelease:
    resource, declaration = applied.resource, applied.declaration()
    source = locate(chart_source(resource, objects))
    values, unread = _values(applied, objects)
    target = field(resource, ("spec", "targetNamespace"), str)
    on_install, on_upgrade = (lookup(resource.body, "spec", each, "crds") for each in ("install", "upgrade"))
    skips_install = on_install == "Skip" or (not on_install and lookup(resource.body, "spec", "install", "skipCRDs"))
    skips_schema = lookup(resource.body, "spec", "install", "disableSchemaValidation") is True
    release = DeployedRelease(
        declaration=declaration,
        name=_release_name(resource, target),
        namespace=target or resource.namespace,
        chart=replace(source.chart, values=[values], skips_schema=skips_schema),
        post_renderers=_post_renderers(resource),
        post_render_strategy=field(resource, ("spec", "postRenderStrategy"), str) or _default_strategy(objects),
        common_metadata=field(resource, ("spec", "commonMetadata"), dict),
        default_values_files=source.values_files,
        ignores_missing_values_files=source.ignores_missing_values_files,
        tag_filter=source.tag_filter,
        skips_crds=bool(skips_install) and on_upgrade in (None, "Skip"),
        runs_tests=lookup(resource.body, "spec", "test", "enable") is True,
    )
    findings = []
    if unread:
        message = f"{resource.label} takes values from {', and from '.join(unread)}, so its chart may render otherwise"
        fix = "add it to the files, or let sops decrypt it; accept this code if it changes no pod and no image"
        findings.append(declaration.warning(Code.VALUES_UNREAD, message, fix))
    return HelmRelease(applied, source, release, findings)


def _default_strategy(objects: Objects) -> str:
    """Whether post-renderers see hooks, as told by Flux's own manifests if the repository has them."""
    crds = objects.candidates(CRD_GROUP, CRD_KIND, f"helmreleases.{HELM_GROUP}", "")
    controllers = objects.candidates("apps", "Deployment", "helm-controller", "")
    if not (crds and controllers):
        return ""
    # The field came with the first controller that shows hooks.
    has_field = "postRenderStrategy" in (crds[0].resource.unparsed_text or str(crds[0].resource.body))
    return "combined" if has_field and "UseHelm3Defaults=true" not in str(controllers[0].resource.body) else "nohooks"


def _post_renderers(release: Resource) -> list[dict[str, Any]]:
    """The release's post-renderers as parts of a kustomization. The two deprecated fields are of its betas."""
    steps = []
    for path in item_paths(release, ("spec", "postRenderers")):
        patches, merges, operations, images = (
            field(release, (*path, "kustomize", name), list)
            for name in ("patches", "patchesStrategicMerge", "patchesJson6902", "images")
        )
        patches = [*patches, *({"patch": dump(each)} for each in merges)]
        patches += [{"target": lookup(each, "target"), "patch": dump(lookup(each, "patch"))} for each in operations]
        if patches or images:
            steps.append({"patches": patches, "images": images})
    return steps


def chart_source(release: Resource, objects: Objects) -> ChartSource:
    holder, reference = release, field(release, ("spec", "chartRef"), dict)
    spec: Path = ("spec", "chart", "spec")
    if reference:
        source = objects.find(SOURCE_GROUP, reference, release)
        if source is None or source.resource.kind == "ExternalArtifact":
            return ChartSource(release, reference, None, "", Chart(""))
        if source.resource.kind == "OCIRepository":
            return _from_oci_repository(release, reference, source)
        holder, spec = source.resource, ("spec",)
    name, version = (field(holder, (*spec, each), str) for each in ("chart", "version"))
    if not name:
        raise problem(release, ("spec",), "it names no chart: if it is a patch, give its kustomization.yaml too")
    reference = field(holder, (*spec, "sourceRef"), dict)
    source, chart = objects.find(SOURCE_GROUP, reference, holder), Chart("", version=version)
    if source and source.resource.kind == "HelmRepository":
        url = field(source.resource, ("spec", "url"), str)
        is_oci = url.startswith("oci://")
        chart = (
            Chart(f"{url.rstrip('/')}/{name}", version=version) if is_oci else Chart(name, version=version, repo=url)
        )
    files = [field(holder, path, str) for path in item_paths(holder, (*spec, "valuesFiles"))]
    ignores_missing = lookup(holder.body, *spec, "ignoreMissingValuesFiles") is True
    return ChartSource(holder, reference, source, name, chart, "", files, ignores_missing)


def _from_oci_repository(release: Resource, reference: dict[str, Any], source: Applied) -> ChartSource:
    url = field(source.resource, ("spec", "url"), str).rstrip("/")
    digest, semver, tag, tag_filter = (
        field(source.resource, ("spec", "ref", name), str) for name in ("digest", "semver", "tag", "semverFilter")
    )
    found = ChartSource(release, reference, source, os.path.basename(url), Chart(f"{url}:{tag or 'latest'}"))
    if digest:
        return replace(found, chart=Chart(f"{url}@{digest}"))
    return replace(found, chart=Chart(url, version=semver), tag_filter=tag_filter or ".") if semver else found


def _release_name(release: Resource, target: str) -> str:
    name: str = field(release, ("spec", "releaseName"), str) or (f"{target}-{release.name}" if target else release.name)
    if len(name) > _LONGEST_NAME:
        return f"{name[:40]}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
    return name


def _values(applied: Applied, objects: Objects) -> tuple[ValuesText, list[str]]:
    """All values in helm-controller's order, and the references that could not be read."""
    release = applied.resource
    inline, inline_decoys = (deepcopy(field(each, ("spec", "values"), dict)) for each in (release, applied.decoy))
    values: dict[str, Any] = {}
    decoys: dict[str, Any] = {}
    unread = []
    for path in item_paths(release, ("spec", "valuesFrom")):
        reference = field(release, path, dict)
        key, target = field(release, (*path, "valuesKey"), str) or "values.yaml", reference.get("targetPath")
        title = f"the key {key} of {reference.get('kind')}/{reference.get('name')}"
        source = objects.find("", reference | {"namespace": ""}, release)
        try:
            data = data_of(source) if source else Data({}, {}, is_secret=False)
        except InputError as error:
            unread.append(f"{title}, which is encrypted or damaged ({str(error).splitlines()[0]})")
            continue
        if key not in data.texts:
            if not (source and reference.get("optional")):
                unread.append(f"{title}, which is not given")
        elif target:
            # As in ChartValuesFromReferences of github.com/fluxcd/pkg/chartutil, the value is set in place. So it also
            # changes the inline values wherever the merge has shared them, and there survives their last merge.
            steps, is_literal = _steps(release, path), reference.get("literal") is True
            values = _set(merged_values(values, inline), steps, _typed(data.texts[key], is_literal))
            decoys = _set(merged_values(decoys, inline_decoys), steps, _typed(data.decoys[key], is_literal))
        else:
            own = values_in(data.texts[key], title)
            own_decoys = load(secret_values("", own).decoy) if data.is_secret else values_in(data.decoys[key], title)
            values, decoys = merged_values(values, own), merged_values(decoys, own_decoys)
    values, decoys = merged_values(values, inline), merged_values(decoys, inline_decoys)
    name = f"the values of {release.label}"
    return ValuesText(name, dump(values), "" if decoys == values else dump(decoys)), unread


def _steps(release: Resource, reference: Path) -> Path:
    """A `targetPath`, in the syntax of Helm's `--set`."""
    text = field(release, (*reference, "targetPath"), str)
    steps = tuple(int(index) if index else re.sub(r"\\(.)", r"\1", key) for key, index in _STEP.findall(text))
    if not steps or isinstance(steps[0], int) or any(isinstance(each, int) and each > _LARGEST_INDEX for each in steps):
        raise problem(release, (*reference, "targetPath"), f"{text} is no path into values")
    return steps


def _set(holder: Any, steps: Path, value: Any) -> Any:
    """Sets a value in place, and gives its holder. Helm fills a list with nulls up to an index."""
    if not steps:
        return value
    step = steps[0]
    if isinstance(step, int):
        holder = holder if isinstance(holder, list) else []
        holder += [None] * (step + 1 - len(holder))
    elif not isinstance(holder, dict):
        holder = {}
    holder[step] = _set(lookup(holder, step), steps[1:], value)
    return holder


def _typed(text: str, is_literal: bool) -> Any:
    """The value that Helm's `--set` makes of a text, or its `--set-string` of one in quotes."""
    if is_literal:
        return text
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return re.sub(r"\\(.)", r"\1", text.strip("'\""))
    if text.startswith("{") and text.endswith("}"):
        return [_typed(each, is_literal=False) for each in re.split(r"(?<!\\),", text[1:-1])]
    if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text):
        return int(text)
    return {"true": True, "false": False, "null": None}.get(text.lower(), re.sub(r"\\(.)", r"\1", text))
