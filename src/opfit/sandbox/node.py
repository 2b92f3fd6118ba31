"""The files and command lines of the sandbox's node: containerd, the kubelet, kube-proxy, CoreDNS and a registry.

The private addresses exist only in the sandbox's network namespace, which has no device that leads out of it.
"""

import json

from opfit.sandbox.control_plane import ControlPlane

NODE_NAME = "sandbox"
NODE_ADDRESS = "10.200.0.1"
SERVICE_RANGE = "10.96.0.0/16"
POD_RANGE = "10.244.0.0/20"
REGISTRY_PORT = 61000
PAUSE_IMAGE = "sandbox.opfit.invalid/pause:1"
HOSTS_DIRECTORY = "/etc/containerd/certs.d"

NETWORK_COMMANDS = (
    ["ip", "link", "set", "lo", "up"],
    ["ip", "address", "add", f"{NODE_ADDRESS}/32", "dev", "lo"],
    # kube-proxy rewrites a packet's address only after the packet has found a route.
    ["ip", "route", "add", SERVICE_RANGE, "dev", "lo", "src", NODE_ADDRESS],
)
REGISTRY = ["crane", "registry", "serve", f"--address=127.0.0.1:{REGISTRY_PORT}", "--disk=/var"]
CONTAINERD = ["containerd", "--config=/etc/containerd/config.toml"]
KUBE_PROXY = ["kube-proxy", "--config=/etc/kubernetes/kube-proxy.json"]
COREDNS = ["coredns", "-conf", "/etc/Corefile"]

_SOCKET = "/run/containerd/containerd.sock"
_CONTAINERD_CONFIG = """\
version = 2
disabled_plugins = ["io.containerd.snapshotter.v1.aufs", "io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
disable_apparmor = true
restrict_oom_score_adj = true
disable_hugetlb_controller = true
enable_unprivileged_ports = true
cni.bin_dir = "/usr/bin"
registry.config_path = "{hosts}"
containerd.snapshotter = "{snapshotter}"
containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
containerd.runtimes.runc.options.BinaryName = "{runtime}"
"""
RUNTIME_PATH = "/usr/bin/runc-without-cgroups"
# containerd 2 has no option for this. runc does without cgroups where a container names none and has no limits.
RUNTIME_SCRIPT = """\
#!/bin/sh
for argument; do
    [ "$previous" = --bundle ] && sed -i 's/"\\(cgroupsPath\\|resources\\)":/"unused":/g' "$argument/config.json"
    previous=$argument
done
exec runc "$@"
"""
_COREFILE = """\
. {{
    bind {address}
    kubernetes cluster.local in-addr.arpa {{
        kubeconfig {kubeconfig} opfit-sandbox
        pods insecure
    }}
}}
"""


def node_files(plane: ControlPlane, *, has_overlay: bool) -> dict[str, str]:
    snapshotter = "overlayfs" if has_overlay else "native"
    return {
        "/etc/passwd": "root:x:0:0::/tmp:/bin/sh\n",
        "/etc/group": "root:x:0:\n",
        "/etc/hosts": f"127.0.0.1 localhost\n{NODE_ADDRESS} {NODE_NAME}\n",
        "/etc/resolv.conf": f"nameserver {NODE_ADDRESS}\n",
        "/etc/machine-id": f"{'0' * 31}1\n",
        "/etc/os-release": 'ID=opfit\nPRETTY_NAME="opfit sandbox"\n',
        "/etc/Corefile": _COREFILE.format(address=NODE_ADDRESS, kubeconfig=plane.own_kubeconfig),
        "/etc/containerd/config.toml": _CONTAINERD_CONFIG.format(
            pause=PAUSE_IMAGE, hosts=HOSTS_DIRECTORY, snapshotter=snapshotter, runtime=RUNTIME_PATH
        ),
        "/etc/cni/net.d/10-sandbox.conflist": json.dumps(_pod_network()),
        "/etc/kubernetes/kubelet.json": json.dumps(_kubelet_config(plane)),
        "/etc/kubernetes/kube-proxy.json": json.dumps(_kube_proxy_config(plane)),
    }


def kubelet(plane: ControlPlane) -> list[str]:
    config = "--config=/etc/kubernetes/kubelet.json"
    return ["kubelet", config, f"--kubeconfig={plane.own_kubeconfig}", f"--node-ip={NODE_ADDRESS}"]


def apiserver_flags(plane: ControlPlane) -> list[str]:
    """What the API server needs to reach the kubelet, and aggregated API servers in pods."""
    certificate, key = f"{plane.directory}/server.crt", f"{plane.directory}/server.key"
    return [
        "--kubelet-preferred-address-types=InternalIP",
        f"--kubelet-client-certificate={certificate}",
        f"--kubelet-client-key={key}",
        f"--proxy-client-cert-file={certificate}",
        f"--proxy-client-key-file={key}",
        f"--requestheader-client-ca-file={plane.directory}/ca.crt",
        "--requestheader-allowed-names=kube-apiserver",
        "--requestheader-username-headers=X-Remote-User",
        "--requestheader-group-headers=X-Remote-Group",
        "--requestheader-extra-headers-prefix=X-Remote-Extra-",
        # A webhook then answers as soon as its pod is Ready, without waiting for kube-proxy.
        "--enable-aggregator-routing",
        # The controller that would remove this plugin's taint does not run.
        "--disable-admission-plugins=TaintNodesByCondition",
    ]


def _pod_network() -> dict[str, object]:
    """The pods' network, which ends at the node. It is routed, so that Services work without a bridge's netfilter."""
    addresses = {"type": "host-local", "subnet": POD_RANGE, "routes": [{"dst": "0.0.0.0/0"}]}
    return {"cniVersion": "0.4.0", "name": "sandbox", "plugins": [{"type": "ptp", "ipam": addresses}]}


def _kubelet_config(plane: ControlPlane) -> dict[str, object]:
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix://{_SOCKET}",
        "authentication": {"x509": {"clientCAFile": f"{plane.directory}/ca.crt"}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        # With the API server's certificate it need not make an RSA key.
        "tlsCertFile": f"{plane.directory}/server.crt",
        "tlsPrivateKeyFile": f"{plane.directory}/server.key",
        "clusterDNS": [NODE_ADDRESS],
        "clusterDomain": "cluster.local",
        "healthzPort": 0,
        "featureGates": {"KubeletInUserNamespace": True},
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failCgroupV1": False,
        "failSwapOn": False,
        "makeIPTablesUtilChains": False,
        "localStorageCapacityIsolation": False,
        # The disk and the memory are the whole machine's. Their use is no reason to evict a pod or delete an image.
        "evictionHard": {"memory.available": "0%"},
        "imageGCHighThresholdPercent": 100,
        "serializeImagePulls": False,
        "registryPullQPS": 0,
    }


def _kube_proxy_config(plane: ControlPlane) -> dict[str, object]:
    return {
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "clientConnection": {"kubeconfig": plane.own_kubeconfig},
        "mode": "nftables",
        "clusterCIDR": POD_RANGE,
        "nftables": {"minSyncPeriod": "100ms"},
        # With zeros it leaves the sysctls of connection tracking alone.
        "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
    }
