"""Each kind of SOURCE into objects."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from msgspec.structs import replace

from opfit.objects.olm import is_csv
from opfit.objects.reader import read_rendered, read_resources
from opfit.objects.resource import Resource
from opfit.objects.scopes import write_namespace
from opfit.objects.secrets import is_encrypted
from opfit.sources.options import Chart, Manifests, Package, Repository, Source
from opfit.system.errors import InputError
from opfit.system.files import decode, read_file, read_stream, reason_of

SourceKind = Literal["stdin", "url", "olm", "repository", "chart", "overlay", "bundle", "directory", "file"]

# Gives a chart's YAML for a release's name and namespace, in place of `helm template`.
ChartRenderer = Callable[[Chart, str, str], str]

# OLM goes by a bundle's kinds, so its objects may lack an apiVersion.
_BUNDLE_API_VERSIONS = {
    **dict.fromkeys(("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"), "rbac.authorization.k8s.io/v1"),
    **dict.fromkeys(("Service", "ServiceAccount", "ConfigMap", "Secret"), "v1"),
    "ClusterServiceVersion": "operators.coreos.com/v1alpha1",
}
KUSTOMIZATION_FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")


def source_kind(source: str) -> SourceKind:
    if source == "-":
        return "stdin"
    if source.startswith(("flux:", "argocd:")):
        return "repository"
    if source.startswith("oci://") or source.endswith((".tgz", ".tar.gz")):
        return "chart"
    if source.startswith(("http://", "https://")):
        return "url"
    if source.startswith("olm:"):
        return "olm"
    if not os.path.isdir(source):
        return "chart" if _is_in_repository(source) else "file"
    if _has(source, "Chart.yaml"):
        return "chart"
    if any(_has(source, name) for name in KUSTOMIZATION_FILES):
        return "overlay"
    return "bundle" if _has(source, "manifests") and _has(source, "metadata/annotations.yaml") else "directory"


def as_source(source: Source | str) -> Source:
    """The source that a SOURCE argument stands for, with the default options of its kind."""
    if not isinstance(source, str):
        return source
    kind = source_kind(source)
    if kind == "olm":
        return Package(source.removeprefix("olm:"))
    if kind == "repository":
        return Repository(source.partition(":")[0], source.partition(":")[2])
    return Chart(source) if kind == "chart" else Manifests(source)


def load_sources(
    sources: Iterable[Source | str],
    *,
    name: str = "",
    namespace: str = "",
    without_olm: bool = False,
    render: ChartRenderer | None = None,
    decrypts: bool = False,
) -> list[Resource]:
    """The objects of all sources, in order. Raises InputError with the first problem of each one.

    What SOPS has encrypted stays as it is, unless this `decrypts` it.
    """
    wanted = list(map(as_source, sources))
    if without_olm and any(isinstance(source, Package) for source in wanted):
        raise InputError("--without-olm takes an operator's bundle directory, and olm:PACKAGE only names one")
    if wanted.count(Manifests("-")) > 1:
        raise InputError("- is given twice, and stdin can only be read once")
    resources: list[Resource] = []
    problems: list[str] = []
    for source in wanted:
        try:
            loaded = _load(source, name, namespace, render)
            if decrypts:
                from opfit.sources.sops import decrypted_resources

                loaded = decrypted_resources(loaded)
            resources += loaded
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*problems)
    if without_olm and any(map(is_csv, resources)):
        from opfit.sources.unbundle import unbundled

        resources = unbundled(resources, namespace or "default")
    if namespace:
        write_namespace([each for each in resources if not is_encrypted(each)], namespace)
    return resources


def with_options(locations: Iterable[str], chart: Mapping[str, Any], package: Mapping[str, Any]) -> list[Source]:
    """Sources as a command line gives them, where one set of options is for every source of its kind."""
    sources = list(map(as_source, locations))
    if chart.get("repo"):
        sources = [
            Chart(each.location) if isinstance(each, Manifests) and _is_name(each.location) else each
            for each in sources
        ]
    # A cluster's capabilities may be given with any source, so that one command line serves them all.
    capabilities = {key: chart[key] for key in chart.keys() & {"kube_version", "api_versions"}}
    if chart.keys() - capabilities.keys() and not any(isinstance(source, Chart) for source in sources):
        raise InputError("--values, --set, --repo and --chart-version are for a Helm chart, and no SOURCE is one")
    if package and not any(isinstance(source, Package) for source in sources):
        raise InputError("--channel, --catalog and the other OLM options are for olm:PACKAGE, and no SOURCE is one")
    options: dict[type, Mapping[str, Any]] = {Chart: chart, Package: package, Repository: capabilities}
    return [replace(source, **options.get(type(source), {})) for source in sources]


def manifest_files(directory: str) -> list[str]:
    """The files of a directory that `kubectl -f` would read."""
    try:
        names = sorted(name for name in os.listdir(directory) if name.endswith((".yaml", ".yml", ".json")))
    except OSError as error:
        raise InputError(f"{directory}: {reason_of(error)}") from None
    return [path for path in (os.path.join(directory, name) for name in names) if not os.path.isdir(path)]


def _is_in_repository(source: str) -> bool:
    """Whether this is `REPO/CHART` as Helm takes it, and could not be a mistyped path."""
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w-]*", source)) and not os.path.exists(source.partition("/")[0])


def _is_name(location: str) -> bool:
    return bool(re.fullmatch(r"\w[\w-]*", location))


def _has(directory: str, name: str) -> bool:
    return os.path.exists(os.path.join(directory, name))


def _load(source: Source, name: str, namespace: str, render: ChartRenderer | None) -> list[Resource]:
    if isinstance(source, Repository):
        raise InputError(f"{source.name} is a whole cluster: only inspect, render, check, mirror and compare take it")
    if isinstance(source, Package):
        from opfit.sources.subscription import subscribe

        return subscribe(source, namespace or "default")
    if isinstance(source, Chart):
        return _load_chart(source, name, namespace, render)
    kind = source_kind(source.location) if source.text is None else "file"
    if kind == "overlay":
        from opfit.sources.overlays import build_overlay

        return _of_rendering(build_overlay(source.location), source.name, namespace)
    texts = _texts(source.location) if source.text is None else [(source.name, source.text)]
    by_kind = _BUNDLE_API_VERSIONS if kind == "bundle" else None
    found = [each for file, text in texts for each in read_resources(text, source.title or file, namespace, by_kind)]
    if found:
        return found
    if kind in ("directory", "bundle"):
        raise InputError(f"{source.location}: no .yaml, .yml or .json file directly in it holds a Kubernetes object")
    raise InputError(f"{source.title or texts[0][0]}: is empty: it holds no Kubernetes object")


def _load_chart(chart: Chart, name: str, namespace: str, render: ChartRenderer | None) -> list[Resource]:
    from opfit.sources.chart_images import annotated_images
    from opfit.sources.charts import as_local, render_chart

    with as_local(chart) as local:
        resources = _of_rendering((render or render_chart)(local, name, namespace), chart.name, namespace)
        images = annotated_images(local.location)
    for resource in resources:
        resource.origin = resource.origin and replace(resource.origin, is_from_chart=True, chart_images=images)
    return resources


def _of_rendering(text: str, source: str, namespace: str) -> list[Resource]:
    if resources := read_rendered(text, source, namespace):
        return resources
    raise InputError(f"{source} (rendered): is empty: it holds no Kubernetes object")


def _texts(location: str) -> list[tuple[str, str]]:
    """The name and the text of each file."""
    match source_kind(location):
        case "stdin":
            return [("<stdin>", read_stream(sys.stdin.buffer, "<stdin>"))]
        case "url":
            from opfit.sources.download import download, shown_url

            return [(shown_url(location), decode(download(location), shown_url(location)))]
        case "bundle":
            files = manifest_files(os.path.join(location, "manifests"))
        case "directory":
            files = manifest_files(location)
        case _:
            files = [location]
    return [(file, read_file(file)) for file in files]
