"""Listening, and draining on SIGTERM."""

import asyncio
import contextlib
import signal
import socket
import ssl
from collections.abc import Callable, Iterator
from typing import Any

import uvicorn
import uvloop

from opfit.controller.telemetry import log
from opfit.system.errors import OperationError

# For the Service to stop sending requests here.
_DRAIN_SECONDS = 3


class _Server(uvicorn.Server):
    """A server that leaves signals to `serve`, which stops all its servers together."""

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


def listen(address: str, port: int) -> socket.socket:
    """A listening socket. An empty address means all, of both families."""
    try:
        both = not address and socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if both or ":" in address else socket.AF_INET
        return socket.create_server((address, port), family=family, dualstack_ipv6=both, backlog=1024)
    except OSError as error:
        raise OperationError(f"cannot listen on {address}:{port}: {error.strerror}") from None


def serve(
    application: Any, listeners: list[tuple[socket.socket, ssl.SSLContext | None]], on_stop: Callable[[], None]
) -> None:
    async def run() -> None:
        stopping = asyncio.Event()
        for each in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(each, stopping.set)
        servers = [_server(application, tls) for _, tls in listeners]
        tasks = [asyncio.create_task(server.serve([own])) for server, (own, _) in zip(servers, listeners, strict=True)]
        await stopping.wait()
        log("draining")
        await asyncio.gather(asyncio.to_thread(on_stop), asyncio.sleep(_DRAIN_SECONDS))
        for server in servers:
            server.should_exit = True
        await asyncio.gather(*tasks)

    uvloop.run(run())


def _server(application: Any, tls: ssl.SSLContext | None) -> _Server:
    config = uvicorn.Config(
        application,
        interface="asgi3",
        http="httptools",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        # Longer than the API server keeps an idle connection, so that it never reuses one that we are closing.
        timeout_keep_alive=120,
        timeout_graceful_shutdown=5,
    )
    config.load()
    config.ssl = tls
    return _Server(config)
