"""A source that is a chart, as the call of `helm template` that Argo CD's repo server makes for it."""

import glob
import os
import re
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from opfit.codec.documents import split_documents
from opfit.data.paths import assign, lookup
from opfit.repository.argocd.checkout import Checkout
from opfit.repository.argocd.model import AppSource, HelmSourceRelease
from opfit.repository.argocd.templates import ACTION
from opfit.repository.fields import field, item_paths
from opfit.repository.tree import from_root, joined
from opfit.results.codes import Code
from opfit.results.findings import Finding
from opfit.sources.chart_images import chart_file
from opfit.sources.download import shown_url
from opfit.sources.given_values import merged_values
from opfit.sources.options import Chart, ValuesText
from opfit.sources.values import leaves, plain_values, values_from_text
from opfit.system.errors import InputError

_HELM = ("source", "helm")
_VARIABLE = re.compile(r"\$(?:(\$)|\{(\w+)\}|(\w+))")
# What `--set` does not read as a string.
_TYPED = re.compile(r"(?i)true|false|null|-?[0-9]+")


def remote_chart(source: AppSource) -> Chart | None:
    """The chart that a source takes from a Helm or an OCI repository."""
    name, url, version = (
        field(source.resource, ("source", key), str) for key in ("chart", "repoURL", "targetRevision")
    )
    if url.startswith("oci://"):
        # Such a URL names the artifact itself.
        return Chart(f"{url}@{version}") if version.startswith("sha256:") else Chart(url, version=version)
    if not name:
        return None
    if url.startswith(("http://", "https://")):
        return Chart(name, version=version, repo=url)
    return Chart(f"oci://{url.rstrip('/')}/{name}" if url else "", version=version)


def inline_documents(spec: Any) -> list[dict[str, Any]]:
    """A source's inline values. A `valuesObject`, even an empty one, hides the `values` string."""
    values, text = lookup(spec, "helm", "valuesObject"), lookup(spec, "helm", "values")
    try:
        documents = (
            [values] if values is not None else [e.value for e in split_documents(str(text or ""), "helm.values")]
        )
    except InputError:
        if action := ACTION.search(str(text)):
            raise InputError(f"helm.values is no YAML; it may lack the parameter for {action[0]}") from None
        raise
    if not all(isinstance(each, dict | None) for each in documents) or not isinstance(text, str | None):
        raise InputError("helm.valuesObject must be a mapping, and helm.values a string that holds one")
    return [each or {} for each in documents]


def substituted(text: str, source: AppSource) -> str:
    """The text with the variables of Argo CD's build environment put in. An unknown one is empty."""
    application = source.application
    variables = {
        "ARGOCD_APP_NAME": application.name,
        "ARGOCD_APP_NAMESPACE": lookup(application.body, "spec", "destination", "namespace"),
        "ARGOCD_APP_PROJECT_NAME": lookup(application.body, "spec", "project"),
        "ARGOCD_APP_SOURCE_REPO_URL": source.spec.get("repoURL"),
        "ARGOCD_APP_SOURCE_PATH": source.spec.get("path"),
    }
    # Only the repo server knows the commit.
    for name in ("SOURCE_TARGET_REVISION", "REVISION", "REVISION_SHORT", "REVISION_SHORT_8"):
        variables[f"ARGOCD_APP_{name}"] = source.spec.get("targetRevision")
    return _VARIABLE.sub(lambda use: use[1] or str(variables.get(use[2] or use[3]) or ""), text)


class HelmSource:
    """Reads one source. `locate` gives the path of a chart on this machine, and is only called for a file in it."""

    def __init__(self, source: AppSource, chart: Chart, checkout: Checkout, locate: Callable[[Chart], str]) -> None:
        self._source, self._chart, self._checkout, self._locate = source, chart, checkout, locate
        self._resource = source.resource
        self.findings: list[Finding] = []

    def release(self, namespace: str) -> HelmSourceRelease:
        source, documents = self._source, inline_documents(self._source.spec)
        sets, literals = self._parameters()
        values = [*self._value_files(), *(plain_values("helm.values", each) for each in (*documents, literals) if each)]
        chart = replace(
            self._chart,
            values=values,
            sets=sets,
            kube_version=self._field("kubeVersion", str),
            api_versions=list(map(str, self._field("apiVersions", list))),
            skips_schema=lookup(source.spec, "helm", "skipSchemaValidation") is True,
        )
        return HelmSourceRelease(
            declaration=source.declaration,
            name=self._field("releaseName", str) or source.application.name,
            namespace=self._field("namespace", str) or namespace,
            chart=chart,
            skips_crds=lookup(source.spec, "helm", "skipCrds") is True,
            locked_keys=[key for each in (*documents[1:], literals) for key in leaves(each)],
        )

    def _field(self, name: str, expected: type) -> Any:
        field(self._resource, _HELM, dict)
        return field(self._resource, (*_HELM, name), expected)

    def _parameters(self) -> tuple[list[str], dict[str, Any]]:
        """The arguments of `--set`, and as values those of `--set-string` and `--set-file` that it would misread."""
        resource, sets, texts = self._resource, {}, {}
        for path in item_paths(resource, (*_HELM, "parameters")):
            name = field(resource, (*path, "name"), str)
            text = substituted(field(resource, (*path, "value"), str), self._source)
            if lookup(resource.body, *path, "forceString") and _TYPED.fullmatch(text) and "[" not in name:
                texts[name] = text
            else:
                sets[name] = text if re.fullmatch(r"\{.*\}", text) else re.sub(r"(?<!\\),", r"\\,", text)
        for path in item_paths(resource, (*_HELM, "fileParameters")):
            for _, text in self._texts(field(resource, (*path, "path"), str), may_be_missing=False):
                texts[field(resource, (*path, "name"), str)] = text
        literals: dict[str, Any] = {}
        for name, text in texts.items():
            steps = tuple(step.replace("\\.", ".") for step in re.split(r"(?<!\\)\.", name))
            literals = merged_values(literals, assign({}, steps, text))
        return [f"{name}={text}" for name, text in sets.items()], literals

    def _value_files(self) -> list[ValuesText]:
        names = [field(self._resource, path, str) for path in item_paths(self._resource, (*_HELM, "valueFiles"))]
        ignores = lookup(self._source.spec, "helm", "ignoreMissingValueFiles") is True
        found = [(each, glob.has_magic(name)) for name in names for each in self._texts(name, may_be_missing=ignores)]
        # A file counts once: where it is named, or else where a pattern first matches it.
        named = {file for file, is_pattern in found if not is_pattern}
        files = dict.fromkeys(file for file, is_pattern in found if not (is_pattern and file in named))
        return [values_from_text(*each) for each in files]

    def _texts(self, written: str, *, may_be_missing: bool) -> list[tuple[str, str]]:
        """The name and the text of each file that a path or a pattern stands for."""
        tree, source = self._checkout.tree, self._source
        # The helm-secrets plugin decrypts what is behind this scheme.
        reference, _, rest = written.removeprefix("secrets://").partition("/")
        sources = field(source.application, ("spec", "sources"), list)
        lender = next((each for each in sources if f"${lookup(each, 'ref')}" == reference), None)
        name = substituted(f"/{rest}" if lender else written.removeprefix("secrets://"), source)
        path = from_root(name) if name.startswith("/") else joined(source.directory, name)
        is_in_chart = not (lender or name.startswith("/") or source.directory)
        found, is_known = [], "://" not in name
        if is_known and is_in_chart:
            text = chart_file(self._locate(self._chart), name)
            found, is_known = [] if text is None else [(name, text)], not glob.has_magic(name) and ".." not in name
        elif is_known and (is_known := self._checkout.has(str(lookup(lender or source.spec, "repoURL")), path)):
            paths = sorted(glob.glob(path, root_dir=tree.root, recursive=True)) if glob.has_magic(path) else [path]
            found = [(tree.shown(each), tree.text(each)) for each in paths if tree.is_file(each)]
        found = found or self._given(name)
        if not found and not (may_be_missing and is_known):
            message = f"{source.key} takes values from {shown_url(written)}, which is not here, so they are left out"
            self.findings.append(source.declaration.warning(Code.VALUES_UNREAD, message, "add it to the files"))
        return found

    def _given(self, name: str) -> list[tuple[str, str]]:
        """The one file among those that the user gave whose path ends like this one."""
        ending = os.sep + os.path.normpath(name).lstrip("/").rpartition(f"..{os.sep}")[2]
        given = [each for each in self._checkout.given.items() if os.path.abspath(each[1]).endswith(ending)]
        return [(shown, self._checkout.tree.text(path)) for path, shown in given] if len(given) == 1 else []
