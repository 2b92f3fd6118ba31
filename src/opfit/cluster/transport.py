"""HTTP to one API server: a pool of connections, fresh credentials, and bounded retries of faults that pass."""

import re
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

import msgspec
import urllib3
from kubernetes.client.rest import RESTClientObject
from urllib3.exceptions import HTTPError, InsecureRequestWarning, SSLError

from opfit.cluster.errors import ApiError, unauthorized, unreachable
from opfit.cluster.kubeconfig import Access

JSON = "application/json"

_CONNECT_SECONDS = 10
_TOKEN_SECONDS = 30
# A server that has just restarted denies everything until it has loaded its RBAC rules.
_WARM_UP_SECONDS = 5
_BUSY = (429, 502, 503, 504)
_PASSING_INTERNAL = re.compile("etcdserver:|leader changed|rpc error|apiserver is shutting down|context canceled")
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')


@dataclass(frozen=True)
class _Session:
    access: Access
    pool: urllib3.PoolManager


class Transport:
    """Safe to share between threads. `patience` is how many seconds a request keeps trying a server that was there."""

    def __init__(self, load: Callable[[], Access], connections: int, retry_timeout: float) -> None:
        self.retry_timeout = retry_timeout
        self.on_warning: Callable[[str], None] = lambda text: None
        self._load, self._connections = load, connections
        self._lock = threading.Lock()
        self._has_answered = False
        self._lost_at = self._token_at = float("-inf")
        self._token: str | None = None
        self._session = self._open()
        self.server: str = self._session.access.configuration.host
        self.namespace = self._session.access.namespace

    def close(self) -> None:
        self._session.pool.clear()

    def send(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Mapping[str, Any] | None = None,
        content_type: str = JSON,
        accept: str = JSON,
        seconds: float = 70,
        stream: bool = False,
        waits_when_busy: bool = True,
        on_warning: Callable[[str], None] | None = None,
    ) -> urllib3.BaseHTTPResponse:
        """A successful response, or ApiError, or ClusterError. Empty query values are left out."""
        given = urlencode({key: value for key, value in (query or {}).items() if value})
        url = self.server + path + (f"?{given}" if given else "")
        payload = None if body is None else msgspec.json.encode(body)
        timeout = urllib3.Timeout(connect=min(_CONNECT_SECONDS, seconds), read=seconds)
        give_up, pause, has_logged_in = time.monotonic() + self.retry_timeout, 0.05, False
        while True:
            session = self._session
            headers = self._headers(session, content_type, accept)
            try:
                response = session.pool.urlopen(
                    method, url, False, body=payload, headers=headers, timeout=timeout, preload_content=not stream
                )
                status = _status(response) if response.status >= 300 else None
            except (HTTPError, OSError) as fault:
                self._lost_at = time.monotonic()
                is_lasting = isinstance(fault, SSLError) and "CERTIFICATE" in str(fault)
                if is_lasting or not self._has_answered or self._lost_at + pause > give_up:
                    raise unreachable(self.server, fault) from None
            else:
                self._has_answered = True
                for text in _WARNING.findall(response.headers.get("Warning", "")):
                    (on_warning or self.on_warning)(re.sub(r"\\(.)", r"\1", text))
                if response.status < 300:
                    return response
                if response.status == 401 and not has_logged_in:
                    has_logged_in = True
                    self._log_in_again(session)
                    continue
                refusal = ApiError(response.status, status)
                is_down = refusal.code == 503 and not waits_when_busy
                if is_down or not self._is_passing(refusal) or time.monotonic() + pause > give_up:
                    raise unauthorized(self.server) if response.status == 401 else refusal
            time.sleep(pause)
            pause = min(pause * 2, 1)

    def _is_passing(self, refusal: ApiError) -> bool:
        if refusal.code in (401, 403):
            return time.monotonic() - self._lost_at < _WARM_UP_SECONDS
        return refusal.code in _BUSY or (refusal.code == 500 and bool(_PASSING_INTERNAL.search(refusal.detail)))

    def _open(self) -> _Session:
        access = self._load()
        access.configuration.connection_pool_maxsize = self._connections
        access.configuration.retries = False
        access.configuration.keep_alive = True
        if not access.configuration.verify_ssl:
            urllib3.disable_warnings(InsecureRequestWarning)
        return _Session(access, RESTClientObject(access.configuration).pool_manager)

    def _log_in_again(self, refused: _Session) -> None:
        """A token file may have been rotated, or a plugin may hand out a new token or certificate."""
        with self._lock:
            if self._session is refused:
                self._session, self._token_at = self._open(), float("-inf")

    def _headers(self, session: _Session, content_type: str, accept: str) -> urllib3.HTTPHeaderDict:
        # Near a token's expiry the official client runs the plugin each time that it is asked.
        with self._lock:
            if time.monotonic() - self._token_at > _TOKEN_SECONDS:
                self._token = self._session.access.configuration.get_api_key_with_prefix("BearerToken")
                self._token_at = time.monotonic()
            token = self._token
        headers = urllib3.HTTPHeaderDict(session.access.headers)
        headers.update({"Accept": accept, "Content-Type": content_type, "User-Agent": "opfit"})
        if token:
            headers["Authorization"] = token.strip()
        return headers


def _status(response: urllib3.BaseHTTPResponse) -> Any:
    try:
        return msgspec.json.decode(response.data)
    except msgspec.DecodeError:
        return None
