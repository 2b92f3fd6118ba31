"""The cluster as a chart sees it while it is rendered: its version, its APIs, and its objects through `lookup`.

Helm is pointed at a read-only view on loopback, and not at the cluster itself. There it would ignore --kube-version and
--api-versions, and refuse every kind whose CRD is yet to be installed. The view also reads with this client's identity.
"""

import http.server
import os
import re
import secrets
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import msgspec

from opfit.cluster import parallel
from opfit.cluster.client import Client
from opfit.cluster.discovery import Kind
from opfit.cluster.errors import ApiError
from opfit.data.paths import lookup
from opfit.objects.crds import is_crd, served_versions
from opfit.objects.identity import ObjectRef
from opfit.objects.reader import read_resources
from opfit.objects.resource import Body, Resource
from opfit.sources.charts import helm_template, helm_version
from opfit.sources.options import Chart
from opfit.system.errors import InputError, OpfitError
from opfit.system.files import PRIVATE, scratch_directory, write_file

_UNKNOWN_KIND = re.compile(r'no matches for kind "(\w+)" in version "([^"]+)"')
_FIRST_TEMPLATE = re.compile(r"^# Source: .*/templates/", re.MULTILINE)
_NOT_FOUND = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404}

Kinds = dict[str, dict[str, Kind]]


class ChartView:
    """Renders charts against a cluster.

    `related` may bring CRDs that will be there. `lookup` does not find the objects that `hides` is true of.
    """

    def __init__(
        self,
        client: Client,
        related: Sequence[Resource] = (),
        hides: Callable[[Body], bool] = lambda body: False,
        *,
        hides_forbidden: bool = False,
    ) -> None:
        self._client, self._related, self._hides, self._hides_forbidden = client, related, hides, hides_forbidden
        # The live objects that Helm asked for by name.
        self.looked_up: set[ObjectRef] = set()

    def render(self, chart: Chart, name: str, namespace: str) -> str:
        """The YAML of a chart that is on this machine."""
        kinds = _with(self._served, [*_defined(self._related), *map(_named, chart.api_versions)])
        while True:
            text = ""
            try:
                text = self._render(chart, name, namespace, kinds)
                # Helm installs the directory crds/, which it prints first, before it renders the templates.
                more = _with(kinds, _defined(read_resources(_FIRST_TEMPLATE.split(text, 1)[0])))
            except InputError as error:
                # Whether anything will define these kinds is for the checks to say.
                more = _with(
                    kinds, (_named(f"{version}/{kind}") for kind, version in _UNKNOWN_KIND.findall(str(error)))
                )
                if more == kinds:
                    raise
            if more == kinds:
                return text
            kinds = more

    @cached_property
    def _served(self) -> Kinds:
        versions = [version for group in self._client.discovery.groups().values() for version in group]
        return dict(zip(versions, parallel.each(self._client.discovery.kinds_if_reachable, versions), strict=True))

    def _version(self, chart: Chart) -> Body:
        if not chart.kube_version:
            return dict(self._client.request("GET", "/version"))
        if not (numbers := re.match(r"v?(\d+)\.(\d+)", chart.kube_version)):
            raise InputError(f"--kube-version {chart.kube_version}: expected a version, such as 1.34.3")
        return {"major": numbers[1], "minor": numbers[2], "gitVersion": f"v{chart.kube_version.removeprefix('v')}"}

    def _render(self, chart: Chart, name: str, namespace: str, kinds: Kinds) -> str:
        documents = _discovery_documents(kinds) | {"/version": self._version(chart)}
        with (
            scratch_directory() as scratch,
            _serving(lambda path: documents.get(path) or self._read(path)) as url,
        ):
            config = {
                "current-context": "opfit",
                "contexts": [{"name": "opfit", "context": {"cluster": "opfit"}}],
                "clusters": [{"name": "opfit", "cluster": {"server": url}}],
            }
            write_file(path := os.path.join(scratch, "kubeconfig"), msgspec.json.encode(config).decode(), PRIVATE)
            flags = ["--include-crds", f"--namespace={namespace}"]
            flags += ["--dry-run=server", "--take-ownership", "--disable-openapi-validation", "--qps=1000"]
            # The empty flags overrule Helm's own environment variables.
            flags += [f"--kubeconfig={path}", "--kube-context=opfit", "--kube-apiserver=", "--kube-token="]
            if helm_version() < (4,):
                flags.append("--validate")
            if chart.is_upgrade:
                flags.append("--is-upgrade")
            return helm_template(chart, name, flags, {"KUBECACHEDIR": scratch})

    def _read(self, path: str) -> Body:
        try:
            found: Body = self._client.request("GET", path)
        except ApiError as refusal:
            if refusal.is_denied and self._hides_forbidden:
                raise ApiError(404, _NOT_FOUND) from None
            raise
        if lookup(found, "metadata", "name"):
            if self._hides(found):
                raise ApiError(404, _NOT_FOUND)
            self.looked_up.add(Resource(found).ref)
        return found


def _defined(resources: Iterable[Resource]) -> Iterator[Kind]:
    return (Kind.defined_by(crd, version) for crd in filter(is_crd, resources) for version in served_versions(crd))


def _named(text: str) -> Kind:
    """The kind of `GROUP/VERSION/Kind`. Clients drop a version without kinds, so `GROUP/VERSION` gets one."""
    version, _, name = text.rpartition("/")
    if not name[:1].isupper():
        version, name = text, "Placeholder"
    return Kind(version, name, f"{name.lower()}s", True)


def _with(kinds: Kinds, more: Iterable[Kind]) -> Kinds:
    result = {version: dict(named) for version, named in kinds.items()}
    for kind in more:
        result.setdefault(kind.api_version, {}).setdefault(kind.name, kind)
    return result


def _discovery_documents(kinds: Kinds) -> dict[str, Body]:
    documents: dict[str, Body] = {"/api": {"kind": "APIVersions", "versions": ["v1"]}}
    groups: dict[str, list[Body]] = {}
    for api_version, named in kinds.items():
        group, _, version = api_version.rpartition("/")
        resources = [
            {"name": each.plural, "kind": each.name, "namespaced": each.namespaced, "verbs": ["get", "list"]}
            for each in named.values()
        ]
        path = f"/apis/{api_version}" if group else f"/api/{api_version}"
        documents[path] = {"kind": "APIResourceList", "groupVersion": api_version, "resources": resources}
        if group and named:
            groups.setdefault(group, []).append({"groupVersion": api_version, "version": version})
    listed = [{"name": name, "versions": each, "preferredVersion": each[0]} for name, each in groups.items()]
    return documents | {"/apis": {"kind": "APIGroupList", "groups": listed}}


@contextmanager
def _serving(answer: Callable[[str], Body]) -> Iterator[str]:
    """Serves on loopback, and gives the URL. It ends in a secret, without which other users get no answer."""
    secret = secrets.token_hex(24)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            given, _, path = self.path.partition("?")[0].removeprefix("/").partition("/")
            code, body = 404, _NOT_FOUND
            try:
                if secrets.compare_digest(given.encode(), secret.encode()):
                    code, body = 200, answer(f"/{path}")
            except OpfitError as error:
                code, reason = (error.code, error.reason) if isinstance(error, ApiError) else (500, "InternalError")
                body = _NOT_FOUND | {"code": code, "reason": reason, "message": str(error)}
            content = msgspec.json.encode(body)
            self.send_response(code)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_: Any) -> None:
            pass

    class Server(http.server.ThreadingHTTPServer):
        # Helm asks for every API version at once.
        request_queue_size = 512

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/{secret}"
        finally:
            server.shutdown()
