"""The sandbox as its users see it: a cluster to enter, with a kubeconfig, and a way to bring images in."""

import contextlib
import hashlib
import os
import platform
import socket
import sys
import tarfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Self

from opfit.cluster.client import connect
from opfit.cluster.errors import ApiError, ClusterError
from opfit.data.paths import lookup
from opfit.objects.reference import parse_reference
from opfit.sandbox import node
from opfit.sandbox.control_plane import ControlPlane
from opfit.sandbox.errors import SandboxUnavailable
from opfit.sandbox.identities import require_ids
from opfit.sandbox.machine import Machine
from opfit.sandbox.programs import find_programs, with_libraries
from opfit.sandbox.relay import Address, Relay
from opfit.system.activity import activity
from opfit.system.errors import InputError, OperationError
from opfit.system.programs import program_output

_START_SECONDS = 240


def new_machine() -> tuple[Machine, dict[str, str]]:
    """An empty machine with the sandbox's programs, and their paths outside. Raises SandboxUnavailable."""
    if sys.platform != "linux" or platform.machine() not in ("x86_64", "aarch64"):
        raise SandboxUnavailable("it needs Linux on amd64 or arm64", "run it on such a machine, virtual or not")
    require_ids()
    programs = find_programs()
    files = with_libraries(programs)
    # runc runs itself from an overlay of its directory, in which a mounted file is empty. So it is copied in later.
    del files["/usr/bin/runc"]
    return Machine(files), programs


class Sandbox:
    """A throwaway cluster. Once entered, its node is Ready, and `kubeconfig` and `client` are an administrator's."""

    def __init__(self, apiserver_flags: Sequence[str] = (), *, has_scheduler: bool = True) -> None:
        self._apiserver_flags, self._has_scheduler = apiserver_flags, has_scheduler
        self._cleanups = contextlib.ExitStack()
        self.control_plane = ControlPlane(
            directory="/etc/kubernetes",
            address=node.NODE_ADDRESS,
            port=6443,
            etcd_ports=(2379, 2380),
            service_range=node.SERVICE_RANGE,
        )

    def __enter__(self) -> Self:
        try:
            with activity("starting the sandbox"):
                self.machine, self.programs = new_machine()
                self._cleanups.callback(self.machine.close)
                self._start_cluster()
        except BaseException:
            self._cleanups.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanups.close()

    @property
    def platform(self) -> str:
        """The platform of the images that can run here."""
        return "linux/arm64" if platform.machine() == "aarch64" else "linux/amd64"

    def forward(self, address: Address) -> Relay:
        """Opens a loopback port of this machine that leads to an address in the sandbox. Nothing leads back."""
        relay = Relay(socket.create_server(("127.0.0.1", 0)), self.machine.socket, address)
        self._cleanups.callback(relay.close)
        return relay

    @contextlib.contextmanager
    def publishing(self, image: str) -> Iterator[str]:
        """Gives a name to push to with crane. The node then finds what was pushed there when it pulls `image`."""
        if not (reference := parse_reference(image)):
            raise InputError(f"{image} is not the name of an image")
        # A registry's name can have a port and capitals, which a repository's cannot.
        folder = hashlib.sha256(reference.registry.encode()).hexdigest()[:12]
        mirror = f'[host."http://127.0.0.1:{node.REGISTRY_PORT}/v2/{folder}"]\noverride_path = true\n'
        self.machine.write(f"{node.HOSTS_DIRECTORY}/{reference.registry}/hosts.toml", mirror)
        with contextlib.closing(self.forward(("127.0.0.1", node.REGISTRY_PORT))) as relay:
            yield f"127.0.0.1:{relay.port}/{folder}/{reference.repository}:{reference.tag or 'latest'}"

    def _start_cluster(self) -> None:
        machine, plane = self.machine, self.control_plane
        for path, content in (plane.files() | node.node_files(plane, has_overlay=machine.has_overlay)).items():
            machine.write(path, content)
        machine.write("/usr/bin/runc", Path(self.programs["runc"]).read_bytes(), 0o755)
        machine.write(node.RUNTIME_PATH, node.RUNTIME_SCRIPT, 0o755)
        for command in node.NETWORK_COMMANDS:
            machine.run(command)
        for command in (plane.etcd("/var/etcd"), node.REGISTRY, node.CONTAINERD):
            machine.start(command)
        # The API server waits a second before it tries etcd again.
        self._wait("etcd", lambda: self._listens(plane.etcd_ports[0]))
        machine.start([*plane.apiserver(), *node.apiserver_flags(plane), *self._apiserver_flags])
        self._wait("crane", lambda: self._listens(node.REGISTRY_PORT))
        self._publish_pause_image()
        self._log_in()
        self._wait("kube-apiserver", lambda: self.client.transport.send("GET", "/readyz"))
        for command in (node.kubelet(plane), plane.controller_manager(), node.COREDNS):
            machine.start(command)
        if self._has_scheduler:
            machine.start(plane.scheduler())
        self._wait("kubelet", self._is_node_ready)
        machine.start(node.KUBE_PROXY)
        root_ca = "/api/v1/namespaces/default/configmaps/kube-root-ca.crt"
        self._wait("kube-controller-manager", lambda: self.client.request("GET", root_ca))
        self._wait("kube-proxy", self._are_services_routed)

    def _log_in(self) -> None:
        plane = self.control_plane
        self.url = f"https://127.0.0.1:{self.forward((plane.address, plane.port)).port}"
        self.kubeconfig = self.machine.directory / "admin.kubeconfig"
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(plane.kubeconfig(self.url, "admin", {"token": plane.admin_token}))
        self.client = connect(str(self.kubeconfig), retry_timeout=10)
        self._cleanups.callback(self.client.close)

    def _publish_pause_image(self) -> None:
        """Publishes the image whose process holds each pod's namespaces. That process is this machine's `sleep`."""
        layer = self.machine.directory / "pause.tar"
        with tarfile.open(layer, "w", dereference=True) as archive:
            for path, source in with_libraries({"sleep": self.programs["sleep"]}).items():
                archive.add(source, path)
            for name in ("lib", "lib64", "usr/lib64"):
                link = tarfile.TarInfo(name)
                link.type, link.linkname = tarfile.SYMTYPE, "/usr/lib"
                archive.addfile(link)
        crane, subject = self.programs["crane"], "the sandbox's pause image"
        with self.publishing(node.PAUSE_IMAGE) as target:
            program_output([crane, "append", "--oci-empty-base", "-f", os.fspath(layer), "-t", target], subject)
            changes = ["--entrypoint=/usr/bin/sleep,2147483647", "--user=65535:65535", "--set-platform", self.platform]
            program_output([crane, "mutate", target, *changes], subject)

    def _listens(self, port: int) -> bool:
        with self.machine.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def _is_node_ready(self) -> bool:
        conditions = lookup(self.client.request("GET", f"/api/v1/nodes/{node.NODE_NAME}"), "status", "conditions")
        return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions or ())

    def _are_services_routed(self) -> bool:
        return "default/kubernetes/tcp/https" in self.machine.run(["nft", "list", "ruleset"])

    def _wait(self, server: str, is_ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            self.machine.check_servers()
            with contextlib.suppress(ApiError, ClusterError):
                if is_ready():
                    return
            time.sleep(0.1)
        raise OperationError(f"the sandbox's {server} did not become ready:\n{self.machine.log_tail(server)}")
