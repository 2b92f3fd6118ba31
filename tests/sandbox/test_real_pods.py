"""opfit's promises, kept by pods that really run."""

import json
import os
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from opfit.sandbox.certificates import Authority
from opfit.sandbox.node import HOSTS_DIRECTORY, NODE_ADDRESS, NODE_NAME
from tests.policy.support import wait_for_policies
from tests.support import dask, debian, images, tools
from tests.support.cli import ROOT, run
from tests.support.in_process import opfit
from tests.support.kafka import BAD, BAD_PATHS, kafka_cluster
from tests.support.objects import TOLERATE, TOLERATION, crd, service, thing, workload, write
from tests.support.processes import eventually
from tests.support.proxy import Proxy
from tests.support.registry import PASSWORD, USER, PrivateRegistry, Registry
from tests.support.sandbox import BUSYBOX, is_ready

pytestmark = pytest.mark.slow

SLEEPER = {"image": BUSYBOX, "command": ["sleep", "999"]}
PYTHON = "images.test/python:3.13"


def profile_file(path, spec):
    return write(path, thing("opfit.dev/v1alpha1", "Profile", "site", {"spec": spec}, ""))


def apply_rendered(cluster, *arguments):
    cluster.kubectl("apply", "--server-side", "--filename=-", input=opfit("render", *arguments).stdout)


def web_server(name, namespace, pod="{}"):
    """A program that answers with its name on the port of its flag, with a probe and a Service."""
    container = {
        "image": BUSYBOX,
        "command": ["sh", "-c", f'echo {name} > /tmp/index.html; exec httpd -f -h /tmp -p "${{0#*=}}"'],
        "args": ["--port=8080"],
        "ports": [{"containerPort": 8080}],
        "readinessProbe": {"httpGet": {"port": 8080}, "periodSeconds": 1},
    }
    ports = [{"port": 80, "targetPort": 8080}]
    return workload(container, pod, name, namespace=namespace), service(ports, name=name, app=name, namespace=namespace)


def test_two_programs_want_one_host_port(node_cluster, namespace, tmp_path):
    first, second = (web_server(name, namespace, {"hostNetwork": True}) for name in ("first", "second"))
    node_cluster.apply(*first)
    node_cluster.ready_pods(namespace, 1)
    node_cluster.apply(*second)
    eventually(lambda: "didn't have free ports" in str(node_cluster.pods(namespace, "app=second")))
    node_cluster.kubectl("delete", "-n", namespace, "deployment/second", "service/second")

    apply_rendered(node_cluster, write(tmp_path / "both.yaml", *first, *second), "--port", "second:8080=8090")
    node_cluster.ready_pods(namespace, 2)
    fetch = "for name in first second; do until timeout 3 wget -qO- $name 2>/dev/null; do sleep 1; done; done"
    client = {"image": BUSYBOX, "command": ["sh", "-c", fetch]}
    node_cluster.apply(workload(client, {"restartPolicy": "Never"}, "client", "Pod", namespace))
    assert node_cluster.output_of(namespace, "client") == "first\nsecond\n"


@pytest.fixture
def tainted(node_cluster):
    node_cluster.kubectl("taint", "node", NODE_NAME, "dedicated=infra:NoSchedule")
    yield
    node_cluster.kubectl("taint", "node", NODE_NAME, "dedicated-")


@pytest.mark.parametrize("route", ["install", "chart", "policy"])
def test_on_a_tainted_node_components_start_once_fitted(node_cluster, namespace, tainted, route, tmp_path):
    components = [
        workload(SLEEPER, name=kind.lower(), kind=kind, namespace=namespace) for kind in ("Deployment", "DaemonSet")
    ]
    source, out = write(tmp_path / "operator.yaml", *components), tmp_path / "out"
    node_cluster.apply(*components)
    eventually(lambda: "untolerated taint" in str(node_cluster.pods(namespace)))
    assert not any(pod["spec"].get("nodeName") for pod in node_cluster.pods(namespace))
    node_cluster.kubectl("delete", "--filename", source)

    if route == "install":
        opfit("install", source, "--name", "fitted", "-n", namespace, *TOLERATE)
    elif route == "chart":
        opfit("export", "helm", source, "--name", "fitted", "-n", namespace, *TOLERATE, "--out", out)
        run("helm", "install", "fitted", out, "--namespace", namespace)
    else:
        site = profile_file(tmp_path / "site.yaml", {"namespaces": [namespace], "tolerations": [TOLERATION]})
        opfit("export", "policy", "-p", site, "--kube-version", "1.34", "--out", out)
        node_cluster.kubectl("apply", "--filename", out)
        wait_for_policies(node_cluster)
        node_cluster.apply(*components)
    node_cluster.ready_pods(namespace, 2)


@pytest.fixture(scope="module")
def upstream(tmp_path_factory):
    with Registry(tmp_path_factory.mktemp("upstream")) as registry:
        yield registry


def upstream_image(upstream, name):
    """An image of its own content, so that the node cannot have it already."""
    return images.push_image(f"{upstream.host}/acme/{name}:1", images.busybox(), {"name": name})


def shows_its_name(image, name, namespace):
    return workload({"image": image, "command": ["cat", "/name"]}, {"restartPolicy": "Never"}, name, "Pod", namespace)


def test_images_cross_the_gap_and_are_pulled_with_a_password(node_cluster, namespace, upstream, tmp_path):
    releases = {}
    with PrivateRegistry(tmp_path / "registry") as private:
        node_cluster.let_in(private.port)
        node_cluster.machine.write(f"{HOSTS_DIRECTORY}/{private.host}/ca.crt", private.authority.read_bytes())
        hosts = f'[host."https://{private.host}"]\nca = "ca.crt"\n'
        node_cluster.machine.write(f"{HOSTS_DIRECTORY}/{private.host}/hosts.toml", hosts)
        private.log_in(tmp_path / "docker")
        login = {"DOCKER_CONFIG": str(tmp_path / "docker"), "SSL_CERT_FILE": str(private.authority)}
        for form in ("flattened", "pinned", "plain"):
            source = write(
                tmp_path / form / "pod.yaml", shows_its_name(upstream_image(upstream, form), form, namespace)
            )
            mirror, lock = {"to": f"{private.host}/site", "flatten": form == "flattened"}, tmp_path / form / "lock.yaml"
            release = [source, "-p", profile_file(tmp_path / form / "site.yaml", {"images": {"mirrors": [mirror]}})]
            opfit("mirror", *release, "--to-dir", tmp_path / "disk", "--lock", lock)
            releases[form] = [*release, "-p", lock] if form == "pinned" else release
            opfit("mirror", *releases[form], "--from-dir", tmp_path / "disk", env=login)

        apply_rendered(node_cluster, *releases["plain"])
        eventually(
            lambda: "ErrImagePull" in str(node_cluster.pods(namespace)[0]["status"]), "a pull without the password"
        )
        node_cluster.kubectl("delete", "-n", namespace, "pod/plain", "--now")
        secret = [f"--docker-server={private.host}", f"--docker-username={USER}", f"--docker-password={PASSWORD}"]
        node_cluster.kubectl("create", "secret", "docker-registry", "regcred", "-n", namespace, *secret)
        for release in releases.values():
            apply_rendered(node_cluster, *release, "--pull-secret", "regcred")
        assert [node_cluster.output_of(namespace, form) for form in releases] == list(releases)
    pulled = [pod["spec"]["containers"][0]["image"] for pod in node_cluster.pods(namespace)]
    assert [("acme-" in image, "@sha256:" in image) for image in pulled] == [
        (True, False),
        (False, True),
        (False, False),
    ]


@pytest.mark.parametrize("flags", [[], ["--no-fallback"]], ids=["fallback", "no-fallback"])
def test_the_node_pulls_through_an_exported_mirror_file(node_cluster, namespace, upstream, flags, tmp_path):
    host = f"upstream-{len(flags)}.test"
    images.push_image(f"{upstream.host}/site/{host}/acme/app:1", images.busybox(), {"name": host})
    source = write(tmp_path / "pod.yaml", shows_its_name(f"{host}/acme/app:1", "app", namespace))
    out = tmp_path / "certs.d"
    opfit("export", "mirrors", source, "--mirror", f"{upstream.host}/site", "--for", "containerd", "--out", out, *flags)
    node_cluster.let_in(upstream.port)
    node_cluster.machine.write(f"{HOSTS_DIRECTORY}/{host}/hosts.toml", (out / host / "hosts.toml").read_text())
    node_cluster.kubectl("apply", "--filename", source)
    assert node_cluster.output_of(namespace, "app") == host


_CLIENT = """
import os, ssl, time, urllib.request
api = ssl.create_default_context(cafile="/var/run/secrets/kubernetes.io/serviceaccount/ca.crt")
own = [f"http://{host}" for host in ("web", f"web.{os.environ['NAMESPACE']}", f"web.{os.environ['NAMESPACE']}.svc")]
for url, context in [("https://outside.test", None), *((url, None) for url in own),
                     (f"https://{os.environ['KUBERNETES_SERVICE_HOST']}/livez", api), ("https://kubernetes.default.svc/livez", api)]:
    try:
        print(urllib.request.urlopen(url, context=context, timeout=60).read().decode().strip())
    except Exception as error:
        print(url, error)
"""


class _Outside(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(b"outside")


def test_behind_a_proxy_with_a_private_authority(node_cluster, namespace, tmp_path):
    authority, tls = Authority(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    (tmp_path / "outside.pem").write_bytes(b"".join(authority.issue("outside", ["outside.test"])))
    tls.load_cert_chain(tmp_path / "outside.pem")
    node_cluster.add_image(PYTHON, images.busybox(), images.python())
    node_cluster.apply(thing("v1", "ConfigMap", "corp-ca", {"data": {"ca.crt": authority.pem.decode()}}, namespace))
    container = {
        "image": PYTHON,
        "command": ["python", "-c", _CLIENT],
        "env": [{"name": "NAMESPACE", "value": namespace}],
    }
    waits = {
        "name": "waits",
        "image": BUSYBOX,
        "command": ["sh", "-c", "until timeout 3 wget -Y off -qO- web; do sleep 1; done"],
    }
    client = workload(container, {"restartPolicy": "Never", "initContainers": [waits]}, "client", "Pod", namespace)
    source = write(tmp_path / "release.yaml", *web_server("web", namespace), client)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Outside) as outside, Proxy(outside.server_port) as proxy:
        outside.socket = tls.wrap_socket(outside.socket, server_side=True)
        threading.Thread(target=outside.handle_request, daemon=True).start()
        node_cluster.let_in(proxy.server_address[1])
        url = f"http://{NODE_ADDRESS}:{proxy.server_address[1]}"
        apply_rendered(node_cluster, source, "--proxy", url, "--ca-bundle", "corp-ca/ca.crt")
        assert node_cluster.output_of(namespace, "client").splitlines() == ["outside", "web", "web", "web", "ok", "ok"]
    assert proxy.asked == ["outside.test:443"]


def build_controller_image(target, upstream, scratch):
    """Builds the Containerfile with buildah. Docker Hub's name leads to a stand-in for its base image, on loopback."""
    # Python's own copy of pip runs from its wheel.
    wheel = next(tools.program("python3.13").parents[1].glob("lib/python3.13/ensurepip/_bundled/pip-*.whl"))
    pip = {"usr/local/lib/python3.13/site-packages/pip.pth": f"../ensurepip/_bundled/{wheel.name}"}
    base = f"{upstream.host}/library/python:3.13-slim"
    images.push_image(base, images.busybox(), images.python(), pip, env=[f"PIP_CERT={images.CA_BUNDLE}"])
    (scratch / "registries.conf").write_text(
        f'[[registry]]\nprefix = "docker.io"\nlocation = "{upstream.host}"\ninsecure = true\n'
    )
    (scratch / "policy.json").write_text(json.dumps({"default": [{"type": "insecureAcceptAnything"}]}))
    # buildah insists on finding netavark, which it does not run for the host's network.
    helpers = f'[engine]\nhelper_binaries_dir = ["{debian.unpacked()}/usr/lib/podman", "/usr/libexec/podman"]\n'
    (scratch / "containers.conf").write_text(f'{helpers}[network]\nnetwork_config_dir = "{scratch}/networks"\n')
    storage = ["--root", scratch / "root", "--runroot", scratch / "run", "--storage-driver=vfs"]
    common = ["--registries-conf", scratch / "registries.conf", "--signature-policy", scratch / "policy.json"]
    build = ["build", *common, "--isolation=chroot", "--network=host", "--tls-verify=false", "--file=Containerfile"]
    # Its default limits are higher than some machines allow.
    limits = ["--ulimit=nofile=1024:1024", "--ulimit=nproc=4096:4096"]
    command = [tools.program("buildah"), *storage, *build, *limits, f"--tag=docker://{target}", "."]
    env = os.environ | {"CONTAINERS_CONF": str(scratch / "containers.conf")}
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, timeout=1500)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-3000:]


def test_the_controller_runs_from_its_image(node_cluster, namespace, upstream, tmp_path):
    with node_cluster.sandbox.publishing("images.test/opfit:1") as target:
        build_controller_image(target, upstream, tmp_path)
    kafka = crd({"x-kubernetes-preserve-unknown-fields": True}, "KafkaCluster", "kafka.banzaicloud.io")
    kafka["spec"]["versions"][0]["name"] = "v1beta1"
    node_cluster.apply(kafka)
    manifests = opfit("controller", "manifests", "--image", "localhost/opfit=images.test/opfit:1").stdout
    node_cluster.kubectl("apply", "--server-side", "--filename=-", input=manifests)
    node_cluster.ready_pods("opfit-system", 2)

    def create(body):
        return node_cluster.request(
            "POST", "/apis/kafka.banzaicloud.io/v1beta1/namespaces/default/kafkaclusters?dryRun=All", body
        )

    def leader():
        return node_cluster.get("/apis/coordination.k8s.io/v1/namespaces/opfit-system/leases/opfit")["spec"].get(
            "holderIdentity"
        )

    eventually(lambda: create(BAD)[0] == 422, "the refusal")
    assert {cause["field"] for cause in create(BAD)[1]["details"]["causes"]} >= set(BAD_PATHS)
    assert create(kafka_cluster())[0] == 201

    first = eventually(leader)
    [pod] = [each for each in node_cluster.pods("opfit-system") if each["metadata"]["name"] in first]
    container = pod["status"]["containerStatuses"][0]["containerID"].partition("://")[2]
    node_cluster.machine.run(["runc", "--root=/run/containerd/runc/k8s.io", "kill", container, "KILL"])
    node_cluster.apply(workload(SLEEPER, namespace=namespace))
    spec = {"namespaces": [namespace], "tolerations": [TOLERATION]}
    node_cluster.apply(thing("opfit.dev/v1alpha1", "Profile", "site", {"spec": spec}, ""))
    deployment = f"/apis/apps/v1/namespaces/{namespace}/deployments/app"
    eventually(
        lambda: node_cluster.get(deployment)["spec"]["template"]["spec"].get("tolerations") == [TOLERATION], timeout=240
    )
    eventually(lambda: create(BAD)[0] == 422, "the refusal")
    restarts = sorted(
        each["status"]["containerStatuses"][0]["restartCount"] for each in node_cluster.ready_pods("opfit-system", 2)
    )
    assert restarts == [0, 1]
    node_cluster.kubectl("delete", "--filename=-", "--wait=false", input=manifests)


def test_the_dask_operator_and_its_pods_run(node_cluster, namespace, tainted, tmp_path):
    resources = write(tmp_path / "work.yaml", dask.dask_cluster("one", namespace, workers=1))
    release = [dask.chart(), resources, "--name", "dask", "-n", namespace, "--mirror", "images.test/site", *TOLERATE]
    node_cluster.add_image(f"images.test/site/{dask.IMAGE}", *dask.layers())
    node_cluster.add_image(f"images.test/site/{dask.operator_image()}", *dask.layers(), entrypoint=dask.ENTRYPOINT)
    opfit("install", *release)
    [worker] = node_cluster.ready_pods(namespace, 1, "dask.org/component=worker")
    log = f"/api/v1/namespaces/{namespace}/pods/{worker['metadata']['name']}/log"
    eventually(lambda: "Registered to" in node_cluster.get(log), "the worker to find its scheduler", 240, 1)
    assert [is_ready(pod) for pod in node_cluster.pods(namespace)] == [True] * 3


def test_the_release_workflow_passes_actionlint():
    run(tools.program("actionlint"), ROOT / ".github" / "workflows" / "release.yml")
