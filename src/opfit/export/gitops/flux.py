"""A HelmRelease, read as helm-controller reads it."""

import base64
import binascii
import hashlib
import os
import re
from collections.abc import Iterator
from typing import Any

from opfit.data.paths import Path, lookup
from opfit.export.gitops.files import KUSTOMIZE_GROUP, Files, field, given_twice, problem, values_in
from opfit.export.gitops.usage import ChartUse, GivenValues
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Body, Resource
from opfit.results.codes import Code
from opfit.results.findings import Finding, listing, warning
from opfit.sources.options import Chart
from opfit.system.files import read_file

GROUP = "helm.toolkit.fluxcd.io"
_SOURCE_GROUP = "source.toolkit.fluxcd.io"
_LONGEST_NAME = 53
_SUBSTITUTE = "kustomize.toolkit.fluxcd.io/substitute"
_VARIABLE = re.compile(r"\$\{\w+[^}]*\}")
_SOPS_KEY = re.compile(r'^sops:|"sops":', re.MULTILINE)


def chart_use(release: Resource, files: Files) -> ChartUse:
    target = field(release, ("spec", "targetNamespace"), str)
    name = field(release, ("spec", "releaseName"), str) or (f"{target}-{release.name}" if target else release.name)
    if len(name) > _LONGEST_NAME:
        name = f"{name[:40]}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
    chart_name, chart = _chart(release, files)
    path = ("spec", "chartRef" if lookup(release.body, "spec", "chartRef") else "chart")
    holder, spec = _chart_spec(release, files)
    is_in_repository = lookup(holder.body, *spec, "sourceRef", "kind") == "HelmRepository"
    git_path = "" if is_in_repository else field(holder, (*spec, "chart"), str)
    return ChartUse(release, path, ("spec", "values"), chart_name, chart, name, target or release.namespace, git_path)


def read_values(use: ChartUse, files: Files, chart_directory: str, given: GivenValues) -> None:
    """Everything but the inline values, in helm-controller's order."""
    release = use.resource
    holder, spec = _chart_spec(release, files)
    for index in range(len(field(holder, (*spec, "valuesFiles"), list))):
        path = (*spec, "valuesFiles", index)
        name = os.path.normpath(field(holder, path, str))
        # In a Git repository the paths start at its root, and not at the chart's.
        inside = os.path.relpath(name, field(holder, (*spec, "chart"), str) or ".")
        if text := files.values_file([name, inside], chart_directory):
            given.add(values_in(text, name))
        elif text is None and not lookup(holder.body, *spec, "ignoreMissingValuesFiles"):
            given.unread(Cursor.of(holder, path), f"{name}, which is not given", "add it to the files")
    for index in range(len(field(release, ("spec", "valuesFrom"), list))):
        _read_reference(release, ("spec", "valuesFrom", index), files, given)
    on_install, on_upgrade = (lookup(release.body, "spec", each, "crds") for each in ("install", "upgrade"))
    given.skips_crds = on_install == "Skip" and on_upgrade in (None, "Skip")
    if lookup(release.body, "spec", "install", "disableSchemaValidation"):
        given.flags.append("--skip-schema-validation")


def substituted(release: Resource, own: Body) -> Iterator[Finding]:
    """The variables that opfit has copied from the chart into a release, which was `own` before."""
    metadata = [lookup(own, "metadata", each, _SUBSTITUTE) for each in ("annotations", "labels")]
    copied = set(_VARIABLE.findall(str(release.body))) - set(_VARIABLE.findall(str(own)))
    if copied and "disabled" not in metadata:
        message = f"{release.label} now holds {listing(sorted(copied))}, which Flux's postBuild would substitute"
        fix = f"annotate it with {_SUBSTITUTE}: disabled"
        yield warning(Code.VALUES_DIFFER, Cursor.of(release), message, fix)


def _chart(release: Resource, files: Files) -> tuple[str, Chart]:
    reference = field(release, ("spec", "chartRef"), dict)
    if reference.get("kind") == "OCIRepository":
        if not (source := _referred(release, reference, files)):
            return str(reference.get("name")), Chart("")
        url, (digest, semver, tag) = (
            field(source, ("spec", "url"), str),
            (field(source, ("spec", "ref", name), str) for name in ("digest", "semver", "tag")),
        )
        # OCI tags cannot hold the plus sign of a version.
        chart = Chart(f"{url}@{digest}") if digest else Chart(url, version=semver or tag.replace("_", "+"))
        return os.path.basename(url), chart
    holder, spec = _chart_spec(release, files)
    name, version = (field(holder, (*spec, each), str) for each in ("chart", "version"))
    if not name and not reference:
        raise problem(release, ("spec",), "it names no chart: if it is a patch, give its kustomization.yaml too")
    source = _referred(holder, field(holder, (*spec, "sourceRef"), dict), files)
    if not source or source.kind != "HelmRepository":
        return os.path.basename(name.rstrip("/")), Chart("", version=version)
    url = field(source, ("spec", "url"), str)
    if url.startswith("oci://"):
        return name, Chart(f"{url.rstrip('/')}/{name}", version=version)
    return name, Chart(name, version=version, repo=url)


def _chart_spec(release: Resource, files: Files) -> tuple[Resource, Path]:
    """A HelmChart's spec, which is either inside the release or an object of its own."""
    reference = field(release, ("spec", "chartRef"), dict)
    chart = _referred(release, reference, files) if reference.get("kind") == "HelmChart" else None
    return (chart, ("spec",)) if chart else (release, ("spec", "chart", "spec"))


def _referred(holder: Resource, reference: dict[str, Any], files: Files) -> Resource | None:
    namespace = str(reference.get("namespace") or holder.namespace)
    return files.find(_SOURCE_GROUP, str(reference.get("kind")), reference.get("name"), namespace)


def _read_reference(release: Resource, path: Path, files: Files, given: GivenValues) -> None:
    kind, name, key, target = (
        field(release, (*path, each), str) for each in ("kind", "name", "valuesKey", "targetPath")
    )
    key = key or "values.yaml"
    source = files.find("", kind, name, release.namespace)
    if source and "sops" in source.body:
        given.unread(Cursor.of(release, path), f"{source.label}, which is encrypted", "give a decrypted copy instead")
        return
    text = _data(source, key) if source else _generated(files, kind, name, key, release.namespace)
    if text is None:
        if not (source and lookup(release.body, *path, "optional")):
            what = f"the key {key} of {kind}/{name}, which is not given"
            given.unread(Cursor.of(release, path), what, "add it to the files, or the kustomization that generates it")
    elif not target:
        given.add(values_in(text, f"{kind}/{name} {key}"), is_secret=kind == "Secret")
    elif lookup(release.body, *path, "literal"):
        given.set(target, text, is_literal=True, is_secret=kind == "Secret")
    else:
        is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
        given.set(target, text.strip("'\"") if is_quoted else text, is_literal=is_quoted, is_secret=kind == "Secret")


def _data(source: Resource, key: str) -> str | None:
    for section in ("stringData", "data"):
        if lookup(source.body, section, key) is not None:
            text: str = field(source, (section, key), str)
            try:
                return base64.b64decode(text).decode() if (source.kind, section) == ("Secret", "data") else text
            except (binascii.Error, ValueError):
                raise problem(source, (section, key), f"{key} is not text in base64") from None
    return None


def _generated(files: Files, kind: str, name: str, key: str, namespace: str) -> str | None:
    """From the files that a given kustomization makes into a ConfigMap or a Secret."""
    generators = "secretGenerator" if kind == "Secret" else "configMapGenerator"
    texts: dict[str, str] = {}
    for file in files.all:
        for kustomization in (each for each in file.resources if each.group == KUSTOMIZE_GROUP):
            for index in range(len(field(kustomization, (generators,), list))):
                goes_to = kustomization.namespace or field(kustomization, (generators, index, "namespace"), str)
                is_elsewhere = namespace and goes_to not in ("", namespace)
                if is_elsewhere or field(kustomization, (generators, index, "name"), str) != name:
                    continue
                for entry in field(kustomization, (generators, index, "files"), list):
                    own_key, _, path = str(entry).rpartition("=")
                    if (own_key or os.path.basename(path)) == key:
                        texts.setdefault(read_file(os.path.join(os.path.dirname(file.name), path)), file.name)
                if len(texts) > 1:
                    raise given_twice(kustomization, (generators, index), next(iter(texts.values())))
    # The text may be a single value for a `targetPath`, and so need not be YAML.
    return next((text for text in texts if not _SOPS_KEY.search(text)), None)
