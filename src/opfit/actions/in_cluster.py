"""Reading and fitting a release for one cluster, as `check --cluster`, `diff` and `install` all do."""

from collections.abc import Sequence

from msgspec.structs import replace

from opfit.actions.release import Release
from opfit.cluster.client import Client
from opfit.cluster.facts import ClusterReader
from opfit.cluster.olm import is_openshift, without_second_group
from opfit.cluster.release.inventory import RELEASE_KEY, ReleaseRef
from opfit.fitting.engine import Fitted
from opfit.objects.resource import Resource
from opfit.sources.load import as_source
from opfit.sources.options import Chart, Package, Source


def release_ref(client: Client, release: Release) -> ReleaseRef:
    return ReleaseRef(release.name, release.namespace or client.namespace)


def load_for_cluster(client: Client, release: Release, *, is_upgrade: bool = False) -> list[Resource]:
    ref = release_ref(client, release)
    sources = [_for_cluster(client, as_source(source), is_upgrade) for source in release.sources]
    resources = replace(release, sources=sources, namespace=ref.namespace).load()
    return without_second_group(client, resources, (RELEASE_KEY, str(ref)))


def fit_for_cluster(
    client: Client, release: Release, resources: list[Resource], related: Sequence[Resource] = ()
) -> tuple[Fitted, ClusterReader]:
    reader = ClusterReader(client)
    live = reader.related(resources, accounts=release.profile.sets("imagePullSecrets"))
    return release.fit(resources, [*related, *live]), reader


def _for_cluster(client: Client, source: Source, is_upgrade: bool) -> Source:
    if isinstance(source, Package):
        return replace(source, on_openshift=is_openshift(client))
    if not isinstance(source, Chart):
        return source
    # This is what `helm install` would learn from the cluster.
    versions = [version for group in client.discovery.groups().values() for version in group]
    kinds = [f"{version}/{kind}" for version in versions for kind in client.discovery.kinds_if_reachable(version)]
    kube_version = client.request("GET", "/version")["gitVersion"]
    return replace(source, kube_version=kube_version, api_versions=[*versions, *kinds], is_upgrade=is_upgrade)
