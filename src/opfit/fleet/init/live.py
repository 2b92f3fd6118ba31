"""What a live cluster has: its Helm and opfit releases, its version, and its nodes."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from opfit.cluster import parallel
from opfit.cluster.client import Client, connect
from opfit.cluster.discovery import NAMESPACE, NODE, POD, SECRET, Kind
from opfit.cluster.errors import ApiError
from opfit.cluster.kubeconfig_files import choose_context
from opfit.cluster.release.helm_record import read_helm_record
from opfit.cluster.release.inventory import InstalledChart
from opfit.cluster.release.listing import InstalledRelease, installed_releases
from opfit.data.paths import lookup
from opfit.fleet.init.charts import HelmRepositories, chart_of
from opfit.fleet.init.found import FoundCluster, FoundRelease, FoundSource, as_name, not_imported
from opfit.fleet.init.suggestions import suggestions
from opfit.objects.identity import ObjectRef
from opfit.objects.reader import read_resources
from opfit.objects.resource import Body
from opfit.results.codes import Code
from opfit.results.findings import Finding, warning
from opfit.sources.chart_images import chart_metadata
from opfit.sources.charts import render_chart
from opfit.system.activity import activity
from opfit.system.errors import InputError

_FLUX_LABEL = "helm.toolkit.fluxcd.io/name"
# The pods are only a sample, for suggestions.
_MOST_PODS = 2000


def from_context(kubeconfig: str | None, context: str | None, repositories: HelmRepositories) -> FoundCluster:
    """Reads the cluster of a context, or of the current one."""
    context = choose_context(kubeconfig, context).name
    client, findings = connect(kubeconfig, context), list[Finding]()
    with activity(f"reading the cluster {context}"):
        version = re.sub(r"[-+].*", "", client.request("GET", "/version")["gitVersion"]).removeprefix("v")
        apis = [each for group, own in client.discovery.groups().items() if "." in group for each in own]
        apis += [f"{api}/{kind}" for api in apis for kind in client.discovery.kinds_if_reachable(api)]
        cluster = FoundCluster(as_name(context.rpartition("/")[2]), context, [], findings, version, apis)
        found = parallel.each(lambda each: _release(client, each, cluster, repositories), installed_releases(client))
        nodes, namespaces, pods = (_readable(client, kind, findings) for kind in (NODE, NAMESPACE, POD))
    return replace(
        cluster,
        releases=[each for each in found if isinstance(each, FoundRelease)],
        findings=[*findings, *(each for each in found if isinstance(each, Finding))],
        nodes=list(map(_for_scheduling, nodes)),
        suggestions=dict(suggestions(nodes, namespaces, pods)),
    )


def _release(
    client: Client, installed: InstalledRelease, cluster: FoundCluster, repositories: HelmRepositories
) -> FoundRelease | Finding:
    ref, stored = installed.release, installed.stored
    title = f"the release {ref} on {cluster.name}"
    record = None if stored else read_helm_record(client, ref)
    if record and _FLUX_LABEL in record.manifest:
        return not_imported(f"Flux manages {title}, so it is left out", "fit it with `opfit export flux`")
    if installed.charts is None and not stored:
        return not_imported(f"Helm's record of {title} cannot be read, so it is left out", "add it to the Fleet file")
    profile = (stored.inventory.profile.get("spec") or {}) if stored else {}
    if not installed.charts or len(installed.charts) > 1:
        return FoundRelease(ref.name, ref.namespace, FoundSource("", is_known=False), profile=profile)
    [chart] = installed.charts
    candidates = _as_recorded(chart) or repositories.candidates(chart.name, chart.version)
    unknown = FoundSource(chart.name, version=chart.version, is_known=False)
    refs = [each.ref for each in record.objects] if record else []
    refs += (each.id for each in (stored.inventory.items if stored else ()))
    found = FoundRelease(
        ref.name,
        ref.namespace,
        unknown,
        chart.values,
        chart.secret_paths,
        profile=profile,
        in_secrets=set(_values_in_secrets(client, refs)),
    )
    releases = [replace(found, source=each) for each in candidates] or [found]
    if len(releases) == 1:
        return releases[0]
    labels = {each.label for each in refs}
    return min(releases, key=lambda each: len(labels ^ _rendered_labels(each, cluster)))


def _values_in_secrets(client: Client, refs: list[ObjectRef]) -> Iterator[str]:
    """The values of the Secrets among these objects, in base64. They do not depend on finding the right chart."""
    for ref in refs:
        if (ref.group, ref.kind) == ("", "Secret"):
            with suppress(ApiError):
                yield from (lookup(client.get(SECRET, ref.name, ref.namespace), "data") or {}).values()


def _as_recorded(chart: InstalledChart) -> list[FoundSource]:
    """The chart where opfit took it from, if it still can."""
    if chart.repo or "://" in chart.location:
        is_exact = not chart.repo and re.search(r"[:@][^/]*$|\.tgz$", chart.location)
        return [FoundSource(chart.location, chart.repo, "" if is_exact else chart.version)]
    if not chart.location:
        return []
    # The path may have been relative to another directory, or on another machine, so it may lead to another chart.
    with suppress(InputError):
        metadata = chart_metadata(chart.location)
        if [str(lookup(metadata, key)) for key in ("name", "version")] == [chart.name, chart.version]:
            return [FoundSource(os.path.abspath(chart.location))]
    return []


def _rendered_labels(release: FoundRelease, cluster: FoundCluster) -> set[str]:
    """The objects that a chart gives, which tell apart two charts of one name and version."""
    with suppress(InputError):
        chart = chart_of(release, cluster.kube_version, cluster.api_versions)
        return {each.label for each in read_resources(render_chart(chart, release.name, release.namespace))}
    return set()


def _readable(client: Client, kind: Kind, findings: list[Finding]) -> list[Body]:
    found: list[Body] = []
    try:
        for page in client.pages(kind):
            found += page.items
            if kind is POD and len(found) >= _MOST_PODS:
                break
    except ApiError as refusal:
        message = f"the cluster's {kind.plural} cannot be read, so the files say nothing of them: {refusal}"
        findings.append(warning(Code.CLUSTER_UNREADABLE, None, message))
    return found


def _for_scheduling(node: Body) -> Body:
    """What the checks read of a node."""
    ready = [each for each in lookup(node, "status", "conditions") or () if each["type"] == "Ready"]
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {key: node["metadata"][key] for key in ("name", "labels") if key in node["metadata"]},
        "spec": {key: node["spec"][key] for key in ("taints", "unschedulable") if lookup(node, "spec", key)},
        "status": {
            "allocatable": lookup(node, "status", "allocatable") or {},
            "conditions": [{"type": "Ready", "status": each["status"]} for each in ready],
        },
    }
