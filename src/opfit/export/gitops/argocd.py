"""An Application, read as Argo CD's repo server reads it."""

import os
import re
from collections.abc import Iterator

from opfit.codec.documents import Document
from opfit.codec.loader import YamlError, load
from opfit.codec.marks import entries
from opfit.data.paths import ABSENT, Path, assign, lookup
from opfit.export.gitops.files import Files, field, values_in
from opfit.export.gitops.usage import ChartUse, GivenValues
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.sources.options import Chart

GROUP = "argoproj.io"


def source_paths(application: Resource) -> list[Path]:
    """`sources` takes the place of `source`. One with only a `ref` just lends its files to the others."""
    listed: list[Path] = [
        ("spec", "sources", index) for index in range(len(field(application, ("spec", "sources"), list)))
    ]
    paths = listed or [("spec", "source")]
    return [path for path in paths if field(application, path, dict).keys() & {"chart", "path", "helm"}]


def chart_use(application: Resource, path: Path) -> ChartUse:
    name, url, directory, version = (
        field(application, (*path, each), str) for each in ("chart", "repoURL", "path", "targetRevision")
    )
    location = repo = git_path = ""
    if name and url.startswith(("http://", "https://")):
        location, repo = name, url
    elif name and url and not url.startswith("oci://"):
        location = f"oci://{url.rstrip('/')}/{name}"
    elif url.startswith("oci://"):
        # Such a URL names the artifact itself.
        location, name = url, os.path.basename(url.rstrip("/"))
    else:
        name, version, git_path = os.path.basename(directory.rstrip("/")), "", directory
    helm = (*path, "helm")
    chart = Chart(
        location,
        version=version,
        repo=repo,
        kube_version=field(application, (*helm, "kubeVersion"), str),
        api_versions=list(map(str, field(application, (*helm, "apiVersions"), list))),
    )
    release_name = field(application, (*helm, "releaseName"), str) or application.name
    namespace = field(application, (*helm, "namespace"), str) or field(
        application, ("spec", "destination", "namespace"), str
    )
    return ChartUse(application, path, (*helm, "valuesObject"), name, chart, release_name, namespace, git_path)


def read_values(use: ChartUse, files: Files, chart_directory: str, given: GivenValues) -> None:
    """Everything but `valuesObject`. Parameters win over that, as `--set` does over `--values`."""
    application, helm = use.resource, (*use.path, "helm")

    def items(name: str) -> Iterator[Path]:
        return ((*helm, name, index) for index in range(len(field(application, (*helm, name), list))))

    def text_of(path: Path) -> str | None:
        name = field(application, path, str)
        # `$name/` stands for the root of another source's repository.
        text = files.values_file([re.sub(r"^(?:\$[\w-]+)?/", "", name)], "" if name[:1] in "$/" else chart_directory)
        if text is None:
            given.unread(Cursor.of(application, path), f"{name}, which is not given", "add it to the files")
        return text

    for path in items("valueFiles"):
        given.add(values_in(text_of(path) or "", field(application, path, str)))
    if not field(application, use.values_path, dict):
        given.add(_string_values(application, helm))
    for path in items("parameters"):
        name, value = (field(application, (*path, each), str) for each in ("name", "value"))
        given.set(name, value, is_literal=bool(lookup(application.body, *path, "forceString")))
    for path in items("fileParameters"):
        if (text := text_of((*path, "path"))) is not None:
            given.set(field(application, (*path, "name"), str), text, is_literal=True)
    given.skips_crds = lookup(application.body, *helm, "skipCrds") is True
    if lookup(application.body, *helm, "skipSchemaValidation"):
        given.flags.append("--skip-schema-validation")


def use_values_object(use: ChartUse) -> None:
    """Argo CD ignores the string `values` beside a `valuesObject`, so the one has to become the other."""
    application, helm = use.resource, (*use.path, "helm")
    values = _string_values(application, helm)
    if field(application, use.values_path, dict) or not values:
        return
    application.body = assign(assign(application.body, (*helm, "values"), ABSENT), use.values_path, values)
    assert application.origin
    _unquote_block(application.origin.document, (*application.origin.path, *helm))


def _string_values(application: Resource, helm: Path) -> dict[str, object]:
    return values_in(field(application, (*helm, "values"), str), f"{application.label} helm.values")


def _unquote_block(document: Document, helm: Path) -> None:
    """Under another heading, a literal block is the same values with the same comments."""
    node = document.marks
    for step in helm:
        node = node.value[step] if isinstance(step, int) else entries(node).get(step, (None, node))[1]
    if document.is_json or "values" not in entries(node) or "valuesObject" in entries(node):
        return
    start = entries(node)["values"][0].start_mark.index
    text = document.text[:start] + re.sub(r"\Avalues:\s*\|[-+0-9]*", "valuesObject:", document.text[start:])
    try:
        value = load(text)
    except YamlError:
        return
    document.text, document.value = text, value
    del document.marks
