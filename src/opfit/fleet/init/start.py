"""From found clusters to a fleet's directory, in which no file is ever overwritten."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from opfit.cache.charts import traits_of
from opfit.cluster import parallel
from opfit.fleet.init.charts import HelmRepositories, chart_of
from opfit.fleet.init.files import FLEET_FILE, SECRETS, fleet_files
from opfit.fleet.init.found import FoundCluster, FoundRelease, as_name
from opfit.fleet.init.helmfile import from_helmfile
from opfit.fleet.init.live import from_context
from opfit.fleet.init.secret_shapes import looks_secret
from opfit.fleet.init.secret_values import passwords_of, secret_paths, with_copies_of
from opfit.generated.texts import leaves
from opfit.output.names import unique
from opfit.output.secrets import SecretOrigin, refusals, secrets_in
from opfit.output.writer import writing
from opfit.results.codes import Code
from opfit.results.findings import Finding, FindingsError, warning
from opfit.system.activity import activity
from opfit.system.errors import InputError, OperationError
from opfit.system.files import PRIVATE, read_file

_IGNORED = f"/{SECRETS}/"


@dataclass(frozen=True)
class NewFleet:
    clusters: list[FoundCluster]
    # The paths of the files that were written.
    files: list[str]

    @property
    def findings(self) -> list[Finding]:
        return [each for cluster in self.clusters for each in cluster.findings]


def init_fleet(
    directory: str,
    *,
    contexts: Sequence[str] = (),
    kubeconfig: str | None = None,
    helmfile: str | None = None,
    environments: Sequence[str] = (),
    write_secrets: bool = False,
) -> NewFleet:
    """Writes a fleet for a Helmfile's environments, or else for the clusters of these contexts or the current one."""
    if os.path.lexists(fleet_file := os.path.normpath(os.path.join(directory, FLEET_FILE))):
        raise OperationError(f"{fleet_file} is there already, so nothing is written\nfix: choose another --out")
    repositories, taken = HelmRepositories(), set[str]()
    if helmfile:
        found = from_helmfile(helmfile, environments, repositories)
    else:
        found = [from_context(kubeconfig, each, repositories) for each in dict.fromkeys(contexts or [""])]
    passwords = {text for cluster in found for each in cluster.releases for text in passwords_of(each)}
    clusters = [_examined(replace(each, name=unique(each.name, taken)), passwords) for each in found]
    files = fleet_files(as_name(os.path.basename(os.path.abspath(directory))), clusters, directory)
    paths = {name: os.path.normpath(os.path.join(directory, name)) for name in (*files, ".gitignore")}
    for_git = {name: text for name, text in files.items() if not name.startswith(f"{SECRETS}/")}
    if not write_secrets and (refused := refusals(secrets_in(for_git, _in_profiles(clusters)))):
        raise FindingsError(refused)
    with writing(directory, write_secrets=True) as writer:
        if len(for_git) < len(files):
            before = read_file(paths[".gitignore"]) if os.path.exists(paths[".gitignore"]) else None
            writer.put_file(paths[".gitignore"], _ignoring_secrets(before or ""), as_read=before)
        for name, text in files.items():
            writer.put_file(paths[name], text, is_new=True, mode_limit=0o777 if name in for_git else PRIVATE)
    return NewFleet(clusters, [paths[name] for name in files])


def _in_profiles(clusters: list[FoundCluster]) -> dict[str, SecretOrigin]:
    """The Fleet file, if it would hold a secret among the variables of a profile that opfit installed with."""
    for release in (each for cluster in clusters for each in cluster.releases):
        if any("env" in path and looks_secret(release.profile, path, text) for path, text in leaves(release.profile)):
            what = f"a secret in the `env` that {release.name} was installed with"
            return {FLEET_FILE: SecretOrigin(what, "install it with that variable taken from a Secret")}
    return {}


def _ignoring_secrets(text: str) -> str:
    if _IGNORED in text.splitlines():
        return text
    return f"{text}{_IGNORED}\n" if not text or text.endswith("\n") else f"{text}\n{_IGNORED}\n"


def _examined(cluster: FoundCluster, passwords: set[str]) -> FoundCluster:
    """The cluster with its releases' secret values known, and with only the APIs that a chart asks about."""
    with activity(f"finding the secrets among the values of {cluster.name}"):
        results = parallel.each(lambda release: _examined_release(release, cluster), cluster.releases)
    asked = {api for _, apis, _ in results for api in apis}
    return replace(
        cluster,
        releases=[with_copies_of(release, passwords) for release, _, _ in results],
        findings=[*cluster.findings, *(finding for _, _, finding in results if finding)],
        api_versions=[
            each for each in cluster.api_versions if not cluster.nodes or "/".join(each.split("/")[:2]) in asked
        ],
    )


def _examined_release(
    release: FoundRelease, cluster: FoundCluster
) -> tuple[FoundRelease, frozenset[str], Finding | None]:
    """The release with its secret values known, the APIs that its chart asks about, and why that could not be told."""
    source, title = release.source, f"{release.namespace}/{release.name} on {cluster.name}"
    if not source.is_chart:
        return replace(release, values={}), frozenset(), None
    if source.is_known:
        try:
            chart = chart_of(release, cluster.kube_version, cluster.api_versions)
            return replace(release, secret_paths=secret_paths(release, chart)), traits_of(chart).asks_for, None
        except InputError as error:
            message, fix = f"the chart of {title} does not render here: {error}", "mend that, and run this again"
    elif source.chart:
        message = (
            f"none of your Helm repositories has the chart {f'{source.chart} {source.version}'.strip()} of {title}"
        )
        fix = f"fill in its line in {FLEET_FILE}; or `helm repo add` and `helm repo update`, and run this again"
    else:
        message, fix = f"the sources of {title} are not recorded", f"fill in its line in {FLEET_FILE}"
    if everything := [path for path, _ in leaves(release.values)]:
        message += f"\nany of its values may be a secret, so all are in {SECRETS}/"
    return replace(release, secret_paths=everything), frozenset(), warning(Code.CHART_UNKNOWN, None, message, fix)
