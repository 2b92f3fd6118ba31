"""Requests of our own to a registry: for referrers, which crane has no command for, and for tags at the target.

crane still finds the credentials, and they go only to the registry that asks for them.
"""

import re
import ssl
import threading
from functools import cache, cached_property
from typing import NamedTuple
from urllib.parse import urljoin, urlsplit

import urllib3
from urllib3.exceptions import HTTPError

from opfit.objects.reference import DEFAULT_REGISTRY
from opfit.registry.crane import Crane, is_own_machine
from opfit.registry.failures import Failure, FailureCause, from_complaint
from opfit.registry.oci import MANIFEST_TYPES, MAX_MANIFEST_BYTES, digest_of, parse_manifest
from opfit.system.proxies import connection_pool, environment_proxy
from opfit.system.tls import client_context

_RETRY = urllib3.Retry(
    total=None,
    connect=2,
    read=2,
    status=2,
    other=0,
    redirect=5,
    backoff_factor=1,
    status_forcelist=(429, 500, 502, 503, 504),
    respect_retry_after_header=False,
    raise_on_status=False,
)
# The answers of registries that lack the referrers API.
_NO_SUCH_API = (400, 404, 405, 406)


class Answer(NamedTuple):
    """A registry's answer. The body is empty if it has no such thing."""

    body: bytes = b""
    media_type: str = ""
    next_page: str = ""


class RegistryRequests:
    """Asks registries for manifests and referrers, from any thread. A repository is a full name, with its host."""

    def __init__(self, crane: Crane, *, pushes: bool = False, retries: bool = True) -> None:
        self._crane, self._pushes, self._retries = crane, pushes, retries
        # By repository, or by host for a password, which serves all of a host's repositories.
        self._authorizations: dict[str, str] = {}
        # Without retries, a host that did not answer is not asked again.
        self._down: dict[str, Failure] = {}
        # Threads would otherwise each probe the host and load the trusted roots.
        self._lock = threading.Lock()
        self._pool = cache(self._new_pool)
        self._root = cache(self._find_root)

    def manifest(self, repository: str, name: str) -> Answer:
        """The manifest under a tag or a digest."""
        return self._ask(repository, f"manifests/{name}")

    def put_manifest(self, repository: str, tag: str, manifest: Answer) -> None:
        self._ask(repository, f"manifests/{tag}", (), manifest)

    def tagged(self, repository: str, tag: str) -> str:
        """The digest that a tag points to, or nothing."""
        manifest = self.manifest(repository, tag).body
        return digest_of(manifest) if manifest else ""

    def referrers(self, repository: str, digest: str) -> list[str]:
        """The digests of the manifests that have this one as their subject."""
        pages, visited = [self._ask(repository, f"referrers/{digest}", _NO_SUCH_API)], set()
        if not pages[0].body:
            # Clients keep the list under this tag where the registry does not keep it.
            pages = [self.manifest(repository, digest.replace(":", "-"))]
        while (url := pages[-1].next_page) and url not in visited:
            visited.add(url)
            pages.append(self._ask(repository, url, ()))
        return [entry.digest for page in pages if page.body for entry in parse_manifest(page.body).manifests or ()]

    def _ask(self, repository: str, path: str, absent: tuple[int, ...] = (404,), put: Answer | None = None) -> Answer:
        """Gets a URL or a path in the repository, or puts a manifest there. `absent` statuses give an empty answer."""
        host, _, name = repository.partition("/")
        if host in self._down:
            raise self._down[host]
        with self._lock:
            root = self._root(host)
        url, method = urljoin(f"{root}{name}/", path), "PUT" if put else "GET"
        if not url.startswith(root):
            raise Failure(FailureCause.OTHER, f"{host} continues its list of referrers at another address")
        try:
            response, body = self._request(repository, url, put)
            if response.status == 401:
                is_basic = response.headers.get("WWW-Authenticate", "").lower().startswith("basic")
                authorization = self._crane.authorization(repository, is_basic=is_basic, pushes=self._pushes)
                self._authorizations[host if is_basic else repository] = authorization
                response, body = self._request(repository, url, put)
        except HTTPError as error:
            cause = FailureCause.INSECURE if "CERTIFICATE_VERIFY_FAILED" in str(error) else FailureCause.UNREACHABLE
            failure = Failure.of(cause, f"{method} {url}: {getattr(error, 'reason', error)}", host)
            if not self._retries:
                self._down[host] = failure
            raise failure from None
        if response.status in absent:
            return Answer()
        if response.status not in (200, 201):
            raise from_complaint(f"{method} {url}: unexpected status code {response.status}", (host,))
        link = re.search(r'<([^>]+)>; *rel="?next', response.headers.get("Link", ""))
        return Answer(body, response.headers.get("Content-Type", ""), urljoin(url, link[1]) if link else "")

    def _request(self, repository: str, url: str, put: Answer | None) -> tuple[urllib3.BaseHTTPResponse, bytes]:
        host = repository.partition("/")[0]
        headers = {"Accept": ",".join(MANIFEST_TYPES), "User-Agent": "opfit"}
        if authorization := self._authorizations.get(repository) or self._authorizations.get(host):
            headers["Authorization"] = authorization
        if put:
            headers["Content-Type"] = put.media_type
        with self._lock:
            pool = self._pool(self._root(host))
        with pool.request(
            "PUT" if put else "GET",
            url,
            body=put.body if put else None,
            headers=headers,
            retries=_RETRY if self._retries else False,
            preload_content=False,
        ) as response:
            return response, response.read(MAX_MANIFEST_BYTES)

    def _find_root(self, host: str) -> str:
        """The URL of a registry's API. It may be plain HTTP where crane allows that: on loopback, or if insecure."""
        root = f"https://{'index.docker.io' if host == DEFAULT_REGISTRY else host}/v2/"
        if self._crane.insecure or is_own_machine(urlsplit(root).hostname or ""):
            try:
                self._pool(root).request("GET", root, retries=False)
            except HTTPError as error:
                if "CERTIFICATE_VERIFY_FAILED" not in str(error):
                    return f"http://{host}/v2/"
        return root

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return client_context(verify=not self._crane.insecure)

    def _new_pool(self, root: str) -> urllib3.PoolManager:
        return connection_pool(
            environment_proxy(root), self._tls, maxsize=2 * self._crane.jobs, timeout=self._crane.idle_timeout
        )
