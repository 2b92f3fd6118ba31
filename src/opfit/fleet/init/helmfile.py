"""What a Helmfile deploys, learnt from the user's own helmfile.

`helmfile build` gives the releases. `helmfile template` then gives each one's values exactly as helm gets them: it runs
a helm that renders, in place of the release's chart, one that prints its values.
"""

import base64
import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from opfit.codec.documents import split_documents
from opfit.codec.emitter import dump
from opfit.codec.loader import YamlError, load
from opfit.data.paths import lookup
from opfit.fleet.init.charts import HelmRepositories
from opfit.fleet.init.found import FoundCluster, FoundRelease, FoundSource, as_name, not_imported
from opfit.fleet.init.public_words import PublicWords
from opfit.generated.texts import leaves, texts_in
from opfit.objects.resource import Body
from opfit.results.findings import Finding, listing
from opfit.sources.charts import helm
from opfit.sources.download import shown_url
from opfit.sources.load import source_kind
from opfit.system.activity import activity
from opfit.system.errors import InputError
from opfit.system.files import read_file, scratch_directory
from opfit.system.programs import find_program, program_output

_VERSION_KEY = "opfit-chart-version"
# Helmfile's own renders for patching a chart go to a directory, and are left alone.
_HELM = """#!/bin/sh
case " $* " in *" --output-dir"*) exec {helm} "$@" ;; esac
position=before previous=
for argument do
  shift
  case $position in
    before) [ "$argument" = template ] && position=name ;;
    name) position=chart ;;
    chart) argument={probe} position=flags ;;
    flags) [ "$argument" = --verify ] && continue ;;
  esac
  set -- "$@" "$argument"
  [ "$position$previous" = flags--version ] && set -- "$@" --set-literal "{version_key}=$argument"
  previous=$argument
done
exec {helm} "$@"
"""
_PROBE = """apiVersion: v1
kind: ConfigMap
metadata: {name: probe}
data:
  opfit-release: {{ list .Release.Name .Release.Namespace .Values | toJson | b64enc }}
"""
_PROBED = re.compile(r"opfit-release: [\"']?([\w+/=]+)")
_STATE = re.compile(r"^#  Source: (.*)$", re.MULTILINE)
_NOT_CARRIED = ("hooks", "postRenderer", "transformers", "dependencies", "forceNamespace")


def from_helmfile(file: str, environments: Sequence[str], repositories: HelmRepositories) -> list[FoundCluster]:
    """A cluster for each of the environments. Without any, for each that the Helmfile defines."""
    if not os.path.exists(file):
        raise InputError(f"{file}: no such file or directory")
    return [_cluster(file, each, repositories) for each in environments or _environments(file)]


def _helmfile(file: str, environment: str, *arguments: str) -> str:
    command = [find_program("helmfile", "a Helmfile"), f"--file={file}", f"--environment={environment}", "--quiet"]
    return program_output([*command, *arguments], file, {"HELMFILE_UPGRADE_NOTICE_DISABLED": "1"})


def _states(file: str, environment: str) -> list[tuple[str, Body]]:
    """The Helmfile and each that it includes, with their directories."""
    text = _helmfile(file, environment, "build", "--embed-values")
    states = [each.value for each in split_documents(text, f"{file} (built)") if each.value]
    return list(zip(map(os.path.dirname, _STATE.findall(text)), states, strict=True))


def _environments(file: str) -> list[str]:
    try:
        return list(
            dict.fromkeys(name for _, state in _states(file, "default") for name in state.get("environments") or ())
        ) or ["default"]
    except InputError as error:
        # Many a Helmfile renders only for one of its environments, whose names then stand in a part that is plain YAML.
        if names := list(dict.fromkeys(_written_environments(file))):
            return names
        raise InputError(f"{error}\nfix: name each environment with --environment") from None


def _written_environments(file: str, depth: int = 1) -> Iterator[str]:
    for part in re.split(r"(?m)^---\s*$", read_file(file)) if os.path.isfile(file) else ():
        with suppress(YamlError):
            state = load(part)
            yield from lookup(state, "environments") or ()
            for base in lookup(state, "bases") or () if depth else ():
                yield from _written_environments(os.path.join(os.path.dirname(file), str(base)), depth - 1)


def _probed(file: str, environment: str) -> list[tuple[str, str, dict[str, Any]]]:
    """The name, namespace and values of each release that `helmfile template` renders."""
    with scratch_directory() as scratch:
        probe, program = Path(scratch, "probe"), Path(scratch, "helm")
        (probe / "templates").mkdir(parents=True)
        (probe / "Chart.yaml").write_text("{apiVersion: v2, name: probe, version: 1.0.0}")
        (probe / "templates" / "values.yaml").write_text(_PROBE)
        program.write_text(
            _HELM.format(helm=shlex.quote(helm()), probe=shlex.quote(str(probe)), version_key=_VERSION_KEY)
        )
        program.chmod(0o700)
        text = _helmfile(file, environment, f"--helm-binary={program}", "--allow-no-matching-release", "template")
    return [tuple(json.loads(base64.b64decode(each))) for each in _PROBED.findall(text)]


def _cluster(file: str, environment: str, repositories: HelmRepositories) -> FoundCluster:
    with activity(f"asking helmfile about {environment}"):
        states = _states(file, environment)
        probed = _probed(file, environment)
    urls = {each["name"]: _url_of(each) for _, state in states for each in state.get("repositories") or ()}
    specs = [(directory, state, spec) for directory, state in states for spec in state.get("releases") or ()]
    public = PublicWords({directory for directory, _ in states})
    releases, findings, contexts = [], list[Finding](), set[str]()
    for name, namespace, values in sorted(probed, key=lambda each: each[:2]):
        title = f"the release {namespace}/{name} in {environment}"
        matching = [
            each for each in specs if (each[2]["name"], each[2].get("namespace") or namespace) == (name, namespace)
        ]
        if sum(each[:2] == (name, namespace) for each in probed) > 1 or not matching:
            findings.append(
                not_imported(f"{title} is there twice, so it is left out", "give each context its own environment")
            )
            continue
        directory, state, spec = next((each for each in matching if each[2].get("installed") is not False), matching[0])
        version = values.pop(_VERSION_KEY, spec.get("version") or "")
        source = _source(spec["chart"], version, directory, repositories.urls | urls)
        patches, lacking = _patches(spec, directory)
        if lacking := [*lacking, *(key for key in _NOT_CARRIED if spec.get(key) or lookup(state, "helmDefaults", key))]:
            message = f"{title} has {listing(lacking)}, which a fleet does not take over"
            findings.append(
                not_imported(message, "compare `opfit fleet render` with `helmfile template`, and add `patches`")
            )
        written = texts_in([spec.get(key) for key in ("values", "set", "setString")])
        # What the Helmfile does not spell out was decrypted, fetched, or read from the environment.
        fetched = [path for path, text in leaves(values) if text not in written or not public.spell(text)]
        needs = [(parts[-1], parts[-2]) for parts in (f"/{each}".split("/") for each in spec.get("needs") or ())]
        private = [each for each in patches if not public.spell(each["patch"])]
        releases.append(FoundRelease(name, namespace, source, values, fetched, needs, patches, private))
        contexts.add(spec.get("kubeContext") or lookup(state, "environments", environment, "kubeContext") or "")
    contexts.discard("")
    if len(contexts) > 1:
        message = f"the releases of {environment} go to several contexts, and a fleet's cluster has one"
        findings.append(not_imported(message, "make a cluster for each context in the Fleet file"))
    holders = [each for _, state, spec in specs for each in (state, spec)]
    return FoundCluster(
        as_name(environment),
        contexts.pop() if len(contexts) == 1 else "",
        releases,
        list(dict.fromkeys(findings)),
        next((str(each["kubeVersion"]) for each in holders if each.get("kubeVersion")), ""),
        list(dict.fromkeys(api for each in holders for api in each.get("apiVersions") or ())),
    )


def _url_of(repository: Body) -> str:
    url = str(repository.get("url") or "")
    return shown_url(f"oci://{url.removeprefix('oci://')}" if repository.get("oci") else url)


def _source(chart: str, version: str, directory: str, urls: dict[str, str]) -> FoundSource:
    path, (repository, _, name) = os.path.abspath(os.path.join(directory, chart)), chart.partition("/")
    if os.path.exists(path):
        return FoundSource(path, is_chart=source_kind(path) == "chart")
    if chart.startswith(("oci://", "http://", "https://")):
        return FoundSource(shown_url(chart), version=version)
    if url := urls.get(repository):
        return (
            FoundSource(f"{url}/{name}", "", version) if url.startswith("oci://") else FoundSource(name, url, version)
        )
    return FoundSource(chart.partition("?")[0].rpartition("/")[2], version=version, is_known=False)


def _patches(spec: Body, directory: str) -> tuple[list[Body], list[str]]:
    """A release's patches as a kustomization has them, and the files of those that are templates."""
    patches, templates = [], []
    for key in ("jsonPatches", "strategicMergePatches"):
        for given in spec.get(key) or ():
            if isinstance(given, str) and given.endswith(".gotmpl"):
                templates.append(given)
                continue
            patch = load(read_file(os.path.join(directory, given))) if isinstance(given, str) else given
            if key == "jsonPatches":
                patches.append({"target": patch["target"], "patch": dump(patch["patch"])})
            else:
                target = {
                    "kind": patch["kind"],
                    "name": re.escape(lookup(patch, "metadata", "name")).replace("\\-", "-"),
                }
                patches.append({"target": target, "patch": dump(patch)})
    return patches, templates
