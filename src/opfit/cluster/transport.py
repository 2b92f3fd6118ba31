"""HTTP to one API server: a pool of connections, fresh credentials, and bounded retries of transient faults."""

import re
import socket
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

import msgspec
import urllib3
from urllib3.connection import HTTPConnection
from urllib3.exceptions import HTTPError, SSLError

from opfit.cluster.errors import ApiError, unauthorized, unreachable
from opfit.cluster.kubeconfig import Access
from opfit.system.proxies import connection_pool, proxy_address

JSON = "application/json"

_CONNECT_SECONDS = 10
_TOKEN_SECONDS = 30
# A server that has just restarted denies everything until it has loaded its RBAC rules.
_WARM_UP_SECONDS = 5
_BUSY = (429, 502, 503, 504)
_TRANSIENT_INTERNAL = re.compile("etcdserver:|leader changed|rpc error|apiserver is shutting down|context canceled")
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')


@dataclass(frozen=True)
class _Session:
    access: Access
    pool: urllib3.PoolManager


class Transport:
    """Sends requests, from any thread. Once the server has answered, they retry for `retry_timeout` seconds."""

    def __init__(self, load: Callable[[], Access], connections: int, retry_timeout: float) -> None:
        self.retry_timeout = retry_timeout
        self._load, self._connections = load, connections
        self._lock = threading.Lock()
        self._has_answered = False
        self._lost_at = self._token_at = float("-inf")
        self._token: str | None = None
        self._session = self._open()
        self.server = self._session.access.server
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
        """Returns the successful response, or raises ApiError or ClusterError. Empty query values are left out."""
        given = urlencode({key: value for key, value in (query or {}).items() if value})
        url = self.server + path + (f"?{given}" if given else "")
        payload = None if body is None else msgspec.json.encode(body)
        timeout = urllib3.Timeout(connect=min(_CONNECT_SECONDS, seconds), read=seconds)
        give_up, pause, has_logged_in = time.monotonic() + self.retry_timeout, 0.05, False
        while True:
            session, token = self._current()
            headers = _headers(session.access, token, content_type, accept)
            wait = pause
            try:
                response = session.pool.urlopen(
                    method, url, False, body=payload, headers=headers, timeout=timeout, preload_content=not stream
                )
                status = _status(response) if response.status >= 300 else None
            except (HTTPError, OSError) as fault:
                self._lost_at = time.monotonic()
                is_permanent = isinstance(fault, SSLError) and "CERTIFICATE" in str(fault)
                if is_permanent or not self._has_answered or self._lost_at + pause > give_up:
                    proxy = session.access.proxy
                    raise unreachable(self.server, fault, proxy_address(proxy) if proxy else "") from None
            else:
                self._has_answered = True
                if on_warning:
                    for text in _WARNING.findall(response.headers.get("Warning", "")):
                        on_warning(re.sub(r"\\(.)", r"\1", text))
                if response.status < 300:
                    return response
                if response.status == 401 and not has_logged_in:
                    has_logged_in = True
                    self._log_in_again(session)
                    continue
                refusal = ApiError(response.status, status)
                is_down = refusal.code == 503 and not waits_when_busy
                asked_wait = _retry_after(response)
                wait = max(wait, asked_wait)
                if is_down or not (asked_wait or self._is_transient(refusal)) or time.monotonic() + wait > give_up:
                    raise unauthorized(self.server) if response.status == 401 else refusal
            time.sleep(wait)
            pause = min(pause * 2, 1)

    def _is_transient(self, refusal: ApiError) -> bool:
        if refusal.code in (401, 403):
            return time.monotonic() - self._lost_at < _WARM_UP_SECONDS
        return refusal.code in _BUSY or (refusal.code == 500 and bool(_TRANSIENT_INTERNAL.search(refusal.detail)))

    def _open(self) -> _Session:
        access = self._load()
        pool = connection_pool(
            access.proxy,
            access.tls,
            server_hostname=access.tls_server_name,
            maxsize=self._connections,
            retries=False,
            socket_options=_socket_options(),
        )
        return _Session(access, pool)

    def _log_in_again(self, refused: _Session) -> None:
        """Loads the credentials anew, since a token file may have been rotated or a plugin may have new ones."""
        with self._lock:
            if self._session is refused:
                self._session, self._token_at = self._open(), float("-inf")

    def _current(self) -> tuple[_Session, str | None]:
        """The session and its Authorization header. Renewing either can be slow, so it is only checked now and then."""
        with self._lock:
            if time.monotonic() - self._token_at > _TOKEN_SECONDS:
                if time.time() > self._session.access.expires_at:
                    self._session = self._open()
                self._token, self._token_at = self._session.access.authorization(), time.monotonic()
            return self._session, self._token


def _socket_options() -> list[tuple[int, int, int | bytes]]:
    """TCP keepalive as in client-go, so that a watch on a dead connection ends. Each system has some of these."""
    timing = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 9}
    known = [
        (socket.IPPROTO_TCP, getattr(socket, name), each) for name, each in timing.items() if hasattr(socket, name)
    ]
    return [*HTTPConnection.default_socket_options, (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1), *known]


def _headers(access: Access, token: str | None, content_type: str, accept: str) -> urllib3.HTTPHeaderDict:
    headers = urllib3.HTTPHeaderDict(access.headers)
    headers.update({"Accept": accept, "Content-Type": content_type, "User-Agent": "opfit"})
    if token:
        headers["Authorization"] = token.strip()
    return headers


def _retry_after(response: urllib3.BaseHTTPResponse) -> int:
    """The seconds that a throttled or failing server asks for, or 0."""
    seconds = response.headers.get("Retry-After", "")
    is_busy = response.status == 429 or response.status >= 500
    return int(seconds) if is_busy and re.fullmatch("[0-9]{1,9}", seconds) else 0


def _status(response: urllib3.BaseHTTPResponse) -> Any:
    try:
        return msgspec.json.decode(response.data)
    except msgspec.DecodeError:
        return None
