"""The user's crane, run many times at once. It finds the credentials, and it moves every layer."""

import base64
import ipaddress
import os
import re
import subprocess
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import IO, NamedTuple, Self

import msgspec

from opfit.objects.reference import parse_reference
from opfit.registry.failures import Failure, FailureCause, from_complaint
from opfit.system.programs import find_program
from opfit.system.proxies import is_loopback

# Between tries. crane also repeats single requests by itself, but not a whole command, nor a refused connection.
RETRY_WAITS = (1.0, 3.0)
# A process that moves fewer bytes than this each second is idle. Go's runtime reads a few of its own.
_IDLE_BYTES_PER_SECOND = 256

# Go refuses every plain HTTP request, whatever NO_PROXY says, in a CGI program that has HTTP_PROXY set
# (golang.org/x/net/http/httpproxy). The proxy is never dialled. crane has no flag that does this.
_TLS_ONLY = {"REQUEST_METHOD": "GET", "HTTP_PROXY": "unused.invalid", "http_proxy": "unused.invalid"}


class Stopped(Exception):
    """The run was interrupted, and this piece of it abandoned."""


class TagCopy(NamedTuple):
    """The result of a copy to a tag that may be in use."""

    # The digests of the manifests that were copied. The image's own is the last.
    copied: Sequence[str] = ()
    # The digest that the tag held already.
    holder: str = ""


class Crane:
    """Runs crane, in at most `jobs` processes at once. Leaving the `with` block ends those that still run."""

    def __init__(self, jobs: int, insecure: bool, idle_timeout: float, program: str = "") -> None:
        self.jobs, self.insecure, self.idle_timeout = jobs, insecure, idle_timeout
        self._command = [program or find_program("crane", "copying images"), *(["--insecure"] if insecure else [])]
        self._slots = threading.Semaphore(jobs)
        self._stopped = threading.Event()
        self._lock = threading.Lock()
        self._running: set[subprocess.Popen[bytes]] = set()
        self._down: dict[str, Failure] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        self._stopped.set()
        with self._lock:
            for process in self._running:
                process.kill()

    def digest(self, reference: str) -> str:
        return self._run(["digest", reference], [reference]).decode().strip()

    def manifest(self, reference: str) -> bytes:
        return self._run(["manifest", reference], [reference])

    def config(self, reference: str) -> bytes:
        return self._run(["config", reference], [reference])

    def authorization(self, repository: str, *, is_basic: bool, pushes: bool) -> str:
        """The value of an Authorization header that may pull from the repository, and with `pushes` push to it."""
        if not is_basic:
            header = self._run(["auth", "token", "--header", *(["--push"] if pushes else []), repository], [repository])
            return header.decode().partition(": ")[2].strip()
        login = msgspec.json.decode(self._run(["auth", "get", repository.partition("/")[0]], [repository]))
        return "Basic " + base64.b64encode(f"{login['Username']}:{login['Secret']}".encode()).decode()

    def blob(self, reference: str, into: IO[bytes]) -> None:
        self._run(["blob", reference], [reference], into=into)

    def copy(self, source: str, target: str) -> None:
        self._run(["copy", source, target], [source, target])

    def copy_to_free_tag(self, source: str, target: str) -> TagCopy:
        """Copies unless the tag is in use. This saves the lookups, since crane's log names each manifest."""
        try:
            log = self._run(["copy", "--no-clobber", source, target], [source, target]).decode(errors="replace")
        except Failure as failure:
            if taken := re.search(r"refusing to clobber existing tag \S+@(sha256:\w+)", failure.complaint):
                return TagCopy(holder=taken[1])
            # Some registries say "denied" of a repository that does not exist yet.
            if failure.cause is not FailureCause.DENIED or failure.method != "HEAD":
                raise
            return TagCopy()
        return TagCopy(re.findall(r"(?:existing manifest: (?:\S*?@)?|: digest: )(sha256:[0-9a-f]{64})", log))

    def enforces_tls(self, hosts: Sequence[str]) -> bool:
        """Whether one command for all these hosts can keep each of them from plain HTTP where it must."""
        return self.insecure or would_fall_back(hosts) or not any(would_fall_back([host]) for host in hosts)

    def push(self, layout: str, target: str) -> None:
        self._run(["push", layout, target], [target])

    def lacks_part(self, reference: str) -> bool:
        """Whether a platform, a configuration or a layer of an image is absent. No layer is downloaded."""
        try:
            self._run(["validate", "--fast", "--remote", reference], [reference])
        except Failure as failure:
            # It also judges how an image was built, which is no concern of a copy.
            if failure.cause not in (FailureCause.OTHER, FailureCause.NOT_FOUND):
                raise
            return failure.cause is FailureCause.NOT_FOUND
        return False

    def _run(self, arguments: list[str], about: Sequence[str], into: IO[bytes] | None = None) -> bytes:
        hosts = tuple(parsed.registry for text in about if (parsed := parse_reference(text)))
        waits = iter(RETRY_WAITS)
        while True:
            try:
                with self._slots:
                    return self._run_once(arguments, hosts, into)
            except Failure as failure:
                if not failure.is_transient:
                    raise
                if (wait := next(waits, None)) is None:
                    self._give_up_on(hosts, failure)
                    raise
                self._stopped.wait(wait)

    def _give_up_on(self, hosts: tuple[str, ...], failure: Failure) -> None:
        """Remembers a registry that never answered, so that its other images do not wait in the same way."""
        if len(hosts) == 1 and failure.cause is FailureCause.UNREACHABLE and f'{hosts[0]}/v2/": ' in failure.detail:
            self._down[hosts[0]] = failure

    def _run_once(self, arguments: list[str], hosts: tuple[str, ...], into: IO[bytes] | None) -> bytes:
        for host in hosts:
            if known := self._down.get(host):
                raise Failure(known.cause, known.detail, known.fix)
        if into:
            into.seek(0)
            into.truncate()
        process = self._start(arguments, hosts, into)
        try:
            output, errors = self._wait(process, arguments[0] in ("copy", "push"), into)
        except subprocess.TimeoutExpired:
            process.kill()
            process.communicate()
            hosts_named = " and ".join(dict.fromkeys(hosts))
            fix = f"check the connection to {hosts_named}, or raise --idle-timeout; then run again"
            raise Failure(FailureCause.UNREACHABLE, f"no data moved for {self.idle_timeout:g} seconds", fix) from None
        finally:
            with self._lock:
                self._running.discard(process)
        if self._stopped.is_set():
            raise Stopped
        if process.returncode:
            raise from_complaint(errors.decode(errors="replace") or f"crane ended with {process.returncode}", hosts)
        return errors if arguments[0] == "copy" else output or b""

    def _wait(self, process: subprocess.Popen[bytes], is_transfer: bool, into: IO[bytes] | None) -> tuple[bytes, bytes]:
        """A process's output and errors, or TimeoutExpired once it is idle. crane itself has no such limit."""
        moved, moved_at = 0, time.monotonic()
        while True:
            try:
                return process.communicate(timeout=self.idle_timeout / 4)
            except subprocess.TimeoutExpired:
                total = os.fstat(into.fileno()).st_size if into else _bytes_moved(process)
                if total is None and is_transfer:
                    # There is no way to tell a silent registry from a large layer.
                    continue
                if (total or 0) - moved >= _IDLE_BYTES_PER_SECOND * self.idle_timeout:
                    moved, moved_at = total or 0, time.monotonic()
                elif time.monotonic() - moved_at >= self.idle_timeout:
                    raise

    def _start(self, arguments: list[str], hosts: tuple[str, ...], into: IO[bytes] | None) -> subprocess.Popen[bytes]:
        environment = os.environ | _TLS_ONLY if not self.insecure and would_fall_back(hosts) else None
        with self._lock:
            if self._stopped.is_set():
                raise Stopped
            process = subprocess.Popen(
                [*self._command, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=into or subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=environment,
            )
            self._running.add(process)
        return process


def _bytes_moved(process: subprocess.Popen[bytes]) -> int | None:
    """The bytes that a process has read and written, sockets included. Only Linux counts that."""
    try:
        return sum(map(int, re.findall(r"[rw]char: (\d+)", Path(f"/proc/{process.pid}/io").read_text())))
    except OSError:
        return None


def would_fall_back(hosts: Sequence[str]) -> bool:
    """Whether crane, unasked, would try plain HTTP across a network: it does for private addresses and `.local`.

    This machine's own registries may be plain, as they may for Docker. A copy that involves one cannot be held to TLS,
    but the lookups that come before it, to one registry each, are.
    """
    names = [re.sub(r":\d+$", "", host).strip("[]") for host in hosts]
    return not any(map(is_own_machine, names)) and any(map(_is_private, names))


def is_own_machine(name: str) -> bool:
    return is_loopback(name) or name.endswith(".localhost")


def _is_private(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_private
    except ValueError:
        return name.endswith(".local")
