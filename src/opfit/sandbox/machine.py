"""An empty machine in private namespaces, which holds only the programs that it is given, and has no network.

opfit reaches it through one socket to its first process, and never opens a path that something inside could write.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from opfit.sandbox.errors import SandboxUnavailable
from opfit.sandbox.identities import map_ids
from opfit.system.errors import OperationError

_NAMESPACES_FIX = (
    "it needs Linux 5.12 or later with user namespaces, which a container, AppArmor (on Ubuntu 24.04) or the sysctl "
    "user.max_user_namespaces may forbid: run it as root and outside any container"
)
_LOG_TAIL_BYTES = 2000


class Machine:
    """An empty machine, which threads may share. It ends with `close` or this process, and `directory` goes with it."""

    def __init__(self, files: Mapping[str, str]) -> None:
        """`files` are this machine's files, by the paths at which they appear inside, read-only."""
        self._lock = threading.Lock()
        self._servers: dict[int, str] = {}
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.directory = Path(tempfile.mkdtemp(prefix="opfit-sandbox-"))
        disk = self.directory / "disk"
        disk.mkdir()
        # The sandbox's root is another user. The directory above keeps everyone else out.
        disk.chmod(0o777)
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-S", str(Path(__file__).with_name("init.py")), str(self.directory)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={"LC_ALL": "C.UTF-8"},
                start_new_session=True,
            )
        try:
            self._set_up(None)
            map_ids(self.process.pid)
            self.has_overlay: bool = self._set_up(dict(files))["has_overlay"]
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._channel.shutdown(socket.SHUT_RDWR)
        self.process.wait()
        self._channel.close()
        shutil.rmtree(self.directory, ignore_errors=True)

    def write(self, path: str, content: str | bytes, mode: int = 0o644) -> None:
        with tempfile.TemporaryFile(dir=self.directory) as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.seek(0)
            self._ask({"write": path, "mode": mode}, file.fileno())

    def start(self, command: Sequence[str]) -> None:
        """Starts a server, which `check_servers` expects to keep running."""
        with self._log(command[0]).open("ab") as log:
            self._servers[self._ask({"start": command}, log.fileno())[0]["pid"]] = command[0]

    def run(self, command: Sequence[str]) -> str:
        """What a program prints. If it fails, that is the error's message."""
        with tempfile.TemporaryFile(dir=self.directory) as output:
            pid = self._ask({"start": command}, output.fileno())[0]["pid"]
            while (status := self._statuses([pid])[0]) is None:
                time.sleep(0.005)
            output.seek(0)
            text = output.read().decode(errors="replace")
        if status:
            raise OperationError(f"in the sandbox, {' '.join(command)} failed: {text.strip()}")
        return text

    def check_servers(self) -> None:
        """Raises OperationError, with the end of its log, if one of the servers has stopped."""
        servers = dict(self._servers)
        for name, status in zip(servers.values(), self._statuses(list(servers)), strict=True):
            if status is not None:
                raise OperationError(f"the sandbox's {name} stopped with status {status}:\n{self.log_tail(name)}")

    def log_tail(self, server: str) -> str:
        return self._log(server).read_bytes()[-_LOG_TAIL_BYTES:].decode(errors="replace").strip()

    def socket(self) -> socket.socket:
        """A new TCP socket in the sandbox's network. Its addresses mean nothing outside."""
        descriptor = self._ask({"socket": True})[1][0]
        os.set_inheritable(descriptor, False)
        return socket.socket(fileno=descriptor)

    def _log(self, server: str) -> Path:
        return self.directory / f"{server}.log"

    def _statuses(self, pids: list[int]) -> list[int | None]:
        return list(self._ask({"statuses": pids})[0]["statuses"])

    def _set_up(self, request: dict[str, str] | None) -> dict[str, Any]:
        if request is not None:
            self._channel.send(json.dumps(request).encode())
        answer: dict[str, Any] = json.loads(self._channel.recv(2**16) or '{"error": "its first process ended"}')
        if "error" in answer:
            raise SandboxUnavailable(answer["error"], _NAMESPACES_FIX)
        return answer

    def _ask(self, request: dict[str, Any], *descriptors: int) -> tuple[dict[str, Any], list[int]]:
        with self._lock:
            try:
                socket.send_fds(self._channel, [json.dumps(request).encode()], descriptors)
                message, received, _, _ = socket.recv_fds(self._channel, 2**16, 1)
            except OSError:
                message = b""
        if not message:
            raise OperationError("the sandbox has ended")
        if "error" in (answer := json.loads(message)):
            raise OperationError(f"in the sandbox, {answer['error']}")
        return answer, received
