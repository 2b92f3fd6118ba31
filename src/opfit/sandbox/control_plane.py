"""The files and command lines of a throwaway control plane. The tests also run it without a node, on loopback."""

import base64
import ipaddress
import json
import secrets
from dataclasses import dataclass, field

from opfit.sandbox.certificates import Authority

_SERVICE_NAMES = ("kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local")


@dataclass(frozen=True, kw_only=True)
class ControlPlane:
    """etcd, the API server, the controller manager and the scheduler, which find `files` in `directory`."""

    directory: str
    address: str
    port: int
    etcd_ports: tuple[int, int]
    service_range: str
    authority: Authority = field(default_factory=Authority)
    admin_token: str = field(default_factory=secrets.token_hex)
    # The control plane's own parts are another user, so that an audit log can tell them apart.
    own_token: str = field(default_factory=secrets.token_hex)

    @property
    def url(self) -> str:
        return f"https://{self.address}:{self.port}"

    @property
    def own_kubeconfig(self) -> str:
        return f"{self.directory}/control-plane.kubeconfig"

    def files(self) -> dict[str, bytes]:
        hosts = ["localhost", self.address, str(ipaddress.ip_network(self.service_range)[1]), *_SERVICE_NAMES]
        certificate, key = self.authority.issue("kube-apiserver", hosts)
        tokens = f"{self.admin_token},admin,1,system:masters\n{self.own_token},control-plane,2,system:masters\n"
        contents = {
            "ca.crt": self.authority.pem,
            "server.crt": certificate,
            "server.key": key,
            "accounts.key": self.authority.issue("service-accounts")[1],
            "tokens.csv": tokens.encode(),
            "control-plane.kubeconfig": self.kubeconfig(self.url, "control-plane", {"token": self.own_token}).encode(),
        }
        return {f"{self.directory}/{name}": content for name, content in contents.items()}

    def kubeconfig(
        self, url: str, user: str, login: dict[str, str], namespace: str = "", context: str = "opfit-sandbox"
    ) -> str:
        server = {"server": url, "certificate-authority-data": base64.b64encode(self.authority.pem).decode()}
        chosen = {"cluster": context, "user": user} | ({"namespace": namespace} if namespace else {})
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": context,
            "clusters": [{"name": context, "cluster": server}],
            "users": [{"name": user, "user": login}],
            "contexts": [{"name": context, "context": chosen}],
        }
        return json.dumps(config)

    def etcd(self, data_directory: str) -> list[str]:
        client, peer = (f"http://127.0.0.1:{port}" for port in self.etcd_ports)
        return [
            "etcd",
            f"--data-dir={data_directory}",
            "--unsafe-no-fsync",
            f"--listen-client-urls={client}",
            f"--advertise-client-urls={client}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            # A lone member waits out an election before it serves.
            "--heartbeat-interval=20",
            "--election-timeout=200",
        ]

    def apiserver(self) -> list[str]:
        return [
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{self.etcd_ports[0]}",
            f"--secure-port={self.port}",
            f"--bind-address={self.address}",
            f"--advertise-address={self.address}",
            f"--service-cluster-ip-range={self.service_range}",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            f"--token-auth-file={self.directory}/tokens.csv",
            f"--cert-dir={self.directory}",
            f"--tls-cert-file={self.directory}/server.crt",
            f"--tls-private-key-file={self.directory}/server.key",
            f"--client-ca-file={self.directory}/ca.crt",
            f"--service-account-issuer={self.url}",
            f"--service-account-key-file={self.directory}/accounts.key",
            f"--service-account-signing-key-file={self.directory}/accounts.key",
        ]

    def scheduler(self) -> list[str]:
        return ["kube-scheduler", *self._client_flags()]

    def controller_manager(self) -> list[str]:
        return [
            "kube-controller-manager",
            *self._client_flags(),
            # Nodes that are plain objects send no heartbeat, and their pods would be evicted.
            "--controllers=*,-node-lifecycle-controller",
            f"--root-ca-file={self.directory}/ca.crt",
            f"--service-account-private-key-file={self.directory}/accounts.key",
        ]

    def _client_flags(self) -> list[str]:
        unthrottled = ["--kube-api-qps=1000", "--kube-api-burst=2000"]
        return [f"--kubeconfig={self.own_kubeconfig}", "--secure-port=0", "--leader-elect=false", *unthrottled]
