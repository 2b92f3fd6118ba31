"""The real Dask operator, as an image, and as a local process against the test control plane.

It is installed on demand, in an environment of its own under .cache. Do not scale a cluster down or autoscale it: the
operator then dials the scheduler's Service, where nothing runs.
"""

import fcntl
import functools
import hashlib
import io
import os
import shutil
import subprocess
import tarfile
import urllib.request
from pathlib import Path

from opfit.codec.loader import load
from tests.support import images, tools
from tests.support.objects import thing
from tests.support.processes import end, eventually, free_ports, spawn

API = "/apis/kubernetes.dask.org/v1"
IMAGE = "ghcr.io/dask/dask:2026.3.0"
# The chart gives its Deployment and its ServiceAccount this name, in a release called `dask`.
OPERATOR = "dask-dask-kubernetes-operator"

ENTRYPOINT = ("kopf", "run", "-m", "dask_kubernetes.operator.controller")

_CONSTRAINTS = Path(__file__).with_name("dask-constraints.txt")


@functools.cache
def environment():
    prefix = tools.ROOT / "dask-python3.13"
    stamp, wanted = prefix / "installed.txt", _CONSTRAINTS.read_text()
    tools.ROOT.mkdir(parents=True, exist_ok=True)
    with (tools.ROOT / "dask.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != wanted or not (prefix / "bin" / "python").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            subprocess.run([tools.program("python3.13"), "-m", "venv", prefix], check=True)
            install = ["install", "--quiet", "--constraint", _CONSTRAINTS, "dask-kubernetes"]
            subprocess.run([prefix / "bin" / "python", "-m", "pip", *install], check=True)
            stamp.write_text(wanted)
    return prefix


@images.cached_layer(f"dask-{hashlib.sha256(_CONSTRAINTS.read_bytes()).hexdigest()[:12]}")
def _layer(archive):
    archive.add(environment() / "lib/python3.13/site-packages", "usr/local/lib/python3.13/site-packages")
    for name in ("kopf", "dask"):
        script = b"#!/usr/local/bin/python\n" + (environment() / "bin" / name).read_bytes()
        member = tarfile.TarInfo(f"usr/local/bin/{name}")
        member.size, member.mode = len(script), 0o755
        archive.addfile(member, io.BytesIO(script))


def layers():
    """The layers of an image that serves as the operator's, and as Dask's own."""
    users = "root:x:0:0::/tmp:/bin/sh\ndask:x:1000:1000::/tmp:/bin/sh\n"
    return images.busybox(), images.python(), _layer(), {"etc/passwd": users}


def chart():
    """The operator's own chart, with its CRDs, which comes in the wheel."""
    return next(environment().glob("lib/*/site-packages/dask_kubernetes/operator/deployment/helm/dask-*-operator"))


def operator_image():
    image = load((chart() / "values.yaml").read_text())["image"]
    return f"{image['name']}:{image['tag']}"


def install_chart(cluster, namespace="dask"):
    """As upstream ships it, with the real Helm and without opfit."""
    command = [tools.program("helm"), "install", "dask", chart(), "--namespace", namespace, "--create-namespace"]
    subprocess.run(command, env=cluster.env, check=True, capture_output=True)
    cluster.wait_for_crds()


class DaskOperator:
    """While entered: the operator, under the ServiceAccount that its chart has made in `namespace`."""

    def __init__(self, cluster, namespace="dask", account=OPERATOR):
        self._kubeconfig = cluster.kubeconfig_for_service_account(namespace, account)
        self._directory = cluster.directory
        self.log = cluster.directory / "dask-operator.log"

    def __enter__(self):
        health = f"http://127.0.0.1:{free_ports(1)[0]}/healthz"
        kopf = [environment() / "bin" / "python", "-m", *ENTRYPOINT]
        # It inherits no proxy and no login of the user's.
        env = {"KUBECONFIG": str(self._kubeconfig), "HOME": str(self._directory), "PATH": os.defpath, "POD_ID": "test"}
        self.process = spawn([*kopf, f"--liveness={health}", "--all-namespaces", "--standalone"], self.log, env=env)

        def is_alive():
            assert self.process.poll() is None, self.log.read_text()
            try:
                return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(health, timeout=10).read()
            except OSError:
                return False

        eventually(is_alive, "the Dask operator", timeout=240)
        return self

    def __exit__(self, *_):
        end(self.process)


def dask_cluster(name, namespace, workers=2):
    """The operator makes a Deployment for the scheduler, and one for each worker."""
    return thing("kubernetes.dask.org/v1", "DaskCluster", name, {"spec": _cluster_spec(name, workers)}, namespace)


def dask_job(name, namespace, workers=1):
    """The operator makes a cluster and a bare pod, and deletes the cluster once that pod has succeeded."""
    spec = {"job": {"spec": _pod("job")}, "cluster": {"spec": _cluster_spec(name, workers)}}
    return thing("kubernetes.dask.org/v1", "DaskJob", name, {"spec": spec}, namespace)


def scheduled_pods(cluster, namespace, count):
    """Waits until that many of the operator's pods have a node, and gives them."""

    def bound():
        pods = cluster.get(f"/api/v1/namespaces/{namespace}/pods?labelSelector=dask.org/component")["items"]
        return pods if len(pods) == count and all(pod["spec"].get("nodeName") for pod in pods) else None

    return eventually(bound, f"{count} scheduled Dask pods in {namespace}", timeout=180)


def _cluster_spec(name, workers):
    service = {
        "type": "ClusterIP",
        "selector": {"dask.org/cluster-name": name, "dask.org/component": "scheduler"},
        "ports": [{"name": "tcp-comm", "protocol": "TCP", "port": 8786, "targetPort": "tcp-comm"}],
    }
    return {
        "worker": {"replicas": workers, "spec": _pod("worker")},
        "scheduler": {"spec": _pod("scheduler"), "service": service},
    }


def _pod(role):
    ports = [{"name": "tcp-comm", "containerPort": 8786, "protocol": "TCP"}]
    return {"containers": [{"name": role, "image": IMAGE, "args": ["dask", role], "ports": ports}]}
