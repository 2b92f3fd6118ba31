import itertools

import pytest

from opfit.data.paths import assign
from opfit.export.policy.findings import MAX_HOSTS, MAX_ITEMS
from opfit.sandbox.certificates import Authority
from tests.controller.support import becomes
from tests.policy.support import KUBE_VERSION, add_mutation, admitted, exported, install, only, pod, wait_for_policies
from tests.settings.support import environment
from tests.support.in_process import opfit, opfit_json
from tests.support.objects import config_map, data, pod_of, profile_document, required, service, workload, write
from tests.support.processes import eventually

DIGEST = "sha256:" + "ab" * 32
MIRROR = ("--mirror", "reg.test/m")
FLAGS = (
    *MIRROR,
    "--toleration",
    "dedicated=infra:NoSchedule",
    "--node-selector",
    "pool=infra",
    "--pull-secret",
    "ours",
)
_NUMBERS = itertools.count()


@pytest.fixture
def namespace(cluster):
    name = f"test-{next(_NUMBERS)}"
    cluster.add_namespace(name)
    return name


def use(cluster, namespace, spec, *flags, files=(), **options):
    export = exported(data(spec) | {"namespaces": [namespace]}, *flags, name=namespace, **options)
    install(cluster, only(export, "pods", "services", "ca-bundle", "enforce", *files))


def images_of(body):
    return [container["image"] for container in body["spec"]["containers"]]


@pytest.fixture(scope="module")
def infra(cluster, tmp_path_factory):
    """Tainted nodes, and the namespace `infra` with the policy as a user installs it."""
    for name, pool in (("infra-1", "infra"), ("other-1", "other")):
        cluster.add_node(name, {"pool": pool}, ["dedicated=infra:NoSchedule"])
    cluster.add_namespace("infra")
    directory = tmp_path_factory.mktemp("policy")
    flags = ("-p", write(directory / "profile.yaml", profile_document("namespaces: [infra]")), *FLAGS)
    opfit("export", "policy", *flags, "--kube-version", KUBE_VERSION, "--strict", "--out", directory / "out")
    cluster.kubectl("apply", "--filename", directory / "out")
    wait_for_policies(cluster)
    return flags


def test_the_pods_of_any_controller_are_mirrored_and_scheduled(cluster, infra, tmp_path):
    cluster.apply(*(workload(name=kind.lower(), kind=kind, namespace="infra") for kind in ("Deployment", "Job")))

    def placed():
        pods = cluster.get("/api/v1/namespaces/infra/pods")["items"]
        return [(*images_of(each), each["spec"].get("nodeName")) for each in pods]

    becomes(placed, [("reg.test/m/example.com/app:1", "infra-1")] * 2)
    assert opfit_json("audit", *infra) == {"workloads": [], "findings": []}
    # Without the mirror, only the policy's annotations tell the original names.
    opfit("audit", "-n", "infra", "--save-images", tmp_path / "images.yaml")
    saved = data((tmp_path / "images.yaml").read_text())["spec"]["images"]["extra"]
    assert saved == ["example.com/app:1"]


def test_an_owned_daemon_set_reaches_tainted_nodes_and_keeps_its_accounts_secret(cluster, infra):
    account = {"metadata": {"name": "agent"}, "imagePullSecrets": [{"name": "theirs"}]}
    uid = cluster.call("POST", "/api/v1/namespaces/infra/serviceaccounts", account)["metadata"]["uid"]
    owner = {"apiVersion": "v1", "kind": "ServiceAccount", "name": "agent", "uid": uid}
    agent = workload(pod="serviceAccountName: agent", name="agent", kind="DaemonSet", namespace="infra")
    cluster.apply(agent := assign(agent, ("metadata", "ownerReferences"), [owner]))

    def bound():
        pods = cluster.get("/api/v1/namespaces/infra/pods?labelSelector=app%3Dagent")["items"]
        return pods if {each["spec"].get("nodeName") for each in pods} == {"infra-1", "other-1"} else None

    assert eventually(bound)[0]["spec"]["imagePullSecrets"] == [{"name": "theirs"}, {"name": "ours"}]
    # An operator that writes its own version again must not start a rollout.
    cluster.apply(agent)
    stored = cluster.get("/apis/apps/v1/namespaces/infra/daemonsets/agent")
    assert (stored["metadata"]["generation"], pod_of(stored)["containers"][0]["image"]) == (
        1,
        "reg.test/m/example.com/app:1",
    )


def test_a_sidecar_that_is_injected_later_is_fitted(cluster, infra):
    inject = '[JSONPatch{op: "add", path: "/spec/containers/-", value: {"name": "sidecar", "image": "quay.io/a/b"}}]'
    add_mutation(cluster, "sidecar", "pods", inject)
    wait_for_policies(cluster)
    assert images_of(admitted(cluster, "infra", pod("a", labels={"mark": "sidecar"})))[1] == "reg.test/m/quay.io/a/b"


def test_a_static_pod_and_an_image_in_env_stay(cluster, infra):
    static = pod("nginx", spec="nodeName: infra-1", annotations={"kubernetes.io/config.mirror": "x"})
    assert images_of(admitted(cluster, "infra", static)) == ["nginx"]
    env = [{"name": "HELPER_IMAGE", "value": "quay.io/a/b:1"}]
    with_env = assign(pod("nginx"), ("spec", "containers", 0, "env"), env)
    assert admitted(cluster, "infra", with_env)["spec"]["containers"][0]["env"] == env


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("{}", {"plain", "labelled"}),
        ("namespaces: [plain, kube-system]", {"plain", "kube-system"}),
        ("namespaceSelector: {matchLabels: {fit: x}}", {"labelled"}),
        ("{namespaces: [plain], namespaceSelector: {matchLabels: {fit: x}}}", {"plain", "labelled"}),
    ],
)
def test_the_namespaces_that_are_fitted(cluster, spec, expected):
    labels = {"plain": {}, "labelled": {"fit": "x"}, "kube-system": {"fit": "x"}}
    for name in labels:
        cluster.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        cluster.call("PATCH", f"/api/v1/namespaces/{name}", {"metadata": {"labels": labels[name]}})
        cluster.request("POST", f"/api/v1/namespaces/{name}/serviceaccounts", {"metadata": {"name": "default"}})
    install(cluster, only(exported(spec, "--label", "fitted=yes", name="scope"), "pods"))
    assert {name for name in labels if "labels" in admitted(cluster, name, pod("a"))["metadata"]} == expected
    bindings = "/apis/admissionregistration.k8s.io/v1beta1/mutatingadmissionpolicybindings"
    cluster.call("DELETE", f"{bindings}?labelSelector=opfit.dev/policy%3Dscope")


def test_many_mirrors_and_digests_fit_a_large_pod(cluster, namespace):
    """The digests fill more than one expression."""
    mirrors = [{"from": f"r{number}.test/team", "to": f"reg.test/r{number}"} for number in range(50)]
    digests = {f"r{number % 50}.test/team/app{number}:1": DIGEST for number in range(1500)}
    use(cluster, namespace, {"images": {"mirrors": mirrors, "digests": digests}}, enforce="deny")
    numbers = range(0, 1500, 13)
    large = pod(*(f"r{number % 50}.test/team/app{number}:1" for number in numbers))
    expected = [f"reg.test/r{number % 50}/app{number}:1@{DIGEST}" for number in numbers]
    assert images_of(admitted(cluster, namespace, large)) == expected


def test_the_largest_settings_that_are_exported_fit_a_large_pod(cluster, namespace):
    def fields(prefix, count, terms):
        keys = [f"{prefix}{number}" for number in range(count)]
        return {
            "tolerations": [{"key": key, "operator": "Exists"} for key in keys],
            "affinity": required(*({f"{key}-{at}": ["a", "b"] for at in range(3)} for key in keys[:terms])),
        }

    use(cluster, namespace, fields("ours", MAX_ITEMS, MAX_ITEMS // 4), "--proxy", "http://p.test", "--ca-bundle", "a/b")
    large = pod(*["nginx"] * 10, spec=fields("own", 64, 4))
    for container in large["spec"]["containers"]:
        container["env"] = [{"name": f"V{number}", "value": "x"} for number in range(100)]
    spec = admitted(cluster, namespace, large)["spec"]
    assert (len(spec["tolerations"]), len(spec["containers"][-1]["env"])) == (64 + MAX_ITEMS + 2, 108)


def hosts_of(container):
    env = environment(container, [config_map({"NO_PROXY": "db"})])
    assert set(env["NO_PROXY"].split(",")) - {"$(no_proxy)"} == set(env["no_proxy"].split(",")) - {"$(no_proxy)"}
    return set(env["NO_PROXY"].split(","))


def test_services_and_upstreams_hosts_go_direct(cluster, namespace):
    cluster.apply(*(service("[{port: 80}]", name=name, namespace=namespace) for name in ("core", "jobs")))
    cluster.apply(service("[{port: 443, name: a}, {port: 8080, name: b}]", name="io", namespace=namespace))
    use(cluster, namespace, "proxy: {https: {secret: proxy, key: url}}")
    own = data("""
    - {name: a, image: a, envFrom: [{configMapRef: {name: config}}]}
    - {name: b, image: b, env: [{name: no_proxy, valueFrom: {configMapKeyRef: {name: config, key: NO_PROXY}}}]}
    - {name: c, image: c, env: [{name: NO_PROXY, value: "db,core"}]}
    """)
    spec = admitted(cluster, namespace, pod(spec={"initContainers": own[:1], "containers": own[1:]}))["spec"]
    for container in spec["initContainers"] + spec["containers"]:
        assert hosts_of(container) > {"db", "core", "jobs", f"core.{namespace}", f"jobs.{namespace}", ".svc."}
        assert {host for host in hosts_of(container) if host.startswith("io")} == {"io:8080", f"io.{namespace}"}
        assert data("{name: HTTPS_PROXY, valueFrom: {secretKeyRef: {name: proxy, key: url}}}") in container["env"]


def test_the_longest_no_proxy_that_is_exported_fits_a_large_pod(cluster, namespace):
    hosts = [f"host-{number}.corp.example" for number in range(MAX_HOSTS)]
    use(cluster, namespace, {"proxy": {"https": "http://proxy.test:3128", "noProxy": hosts}})
    containers = admitted(cluster, namespace, pod(*["a"] * 24))["spec"]["containers"]
    assert all(hosts_of(container) > set(hosts) for container in containers)


def test_the_profiles_own_certificates_come_with_the_policy(cluster, namespace):
    pem = Authority().pem.decode()
    use(cluster, namespace, {"caBundle": {"pem": pem}})
    volumes = admitted(cluster, namespace, pod("a"))["spec"]["volumes"]
    [name] = [each["configMap"]["name"] for each in volumes if "configMap" in each]
    assert cluster.call("GET", f"/api/v1/namespaces/{namespace}/configmaps/{name}")["data"] == {"ca.crt": pem}


def test_an_image_that_would_become_no_reference_stays(cluster, namespace):
    use(cluster, namespace, "{}", "--mirror", "quay.io/a=reg.test")
    assert images_of(admitted(cluster, namespace, pod("quay.io/a:1", "quay.io/a/b:1"))) == [
        "quay.io/a:1",
        "reg.test/b:1",
    ]


ENFORCED = "images: {mirrors: [{from: quay.io, to: reg.test/q}], keep: [gcr.io/kept, 'nginx:v1']}"


def test_enforce_denies_only_new_images_from_elsewhere(cluster, namespace):
    path = f"/api/v1/namespaces/{namespace}/pods"
    cluster.call("POST", path, pod("old.test/app", name="old"))
    use(cluster, namespace, ENFORCED, enforce="deny", files=["ephemeral-containers"])

    def refused(body):
        status, answer = cluster.request("POST", f"{path}?dryRun=All", body)
        return answer["message"].rpartition("names: ")[2] if status == 403 else None

    eventually(lambda: refused(pod("redis")))
    assert refused(pod("quay.io/a/b", "reg.test/q/c", "gcr.io/kept/a", "nginx:v1")) is None
    strays = ["nginx:2", "gcr.io/kept-not/a", "reg.test/qq/a", "reg.test.evil.test/q/a", "No/Reference"]
    assert refused(pod("quay.io/a/b", *strays)) == ", ".join(strays)
    assert refused(pod("nginx:v1", spec="initContainers: [{name: i, image: redis}]")) == "redis"

    def patched(subresource, body):
        kind = "application/strategic-merge-patch+json"
        return cluster.request("PATCH", f"{path}/old{subresource}", body, content_type=kind)[0]

    assert patched("", {"metadata": {"labels": {"a": "b"}}}) == 200
    assert patched("", {"spec": {"containers": [{"name": "c0", "image": "redis"}]}}) == 403
    assert patched("/ephemeralcontainers", {"spec": {"ephemeralContainers": [{"name": "d", "image": "redis"}]}}) == 403
    assert (
        patched("/ephemeralcontainers", {"spec": {"ephemeralContainers": [{"name": "d", "image": "quay.io/d"}]}}) == 200
    )
    policy = f"/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/{namespace}-images"
    assert eventually(lambda: cluster.get(policy)["status"])["typeChecking"] == {}


def test_enforce_warns(cluster, namespace):
    use(cluster, namespace, ENFORCED, enforce="warn")
    run = ("run", "p", "--image=redis", "--dry-run=server", "--namespace", namespace)
    assert eventually(lambda: cluster.kubectl(*run).stderr).strip().endswith("names: redis")


def test_a_later_export_replaces_every_policy(cluster, namespace):
    use(cluster, namespace, "{}", *MIRROR, files=["daemonsets"])
    use(cluster, namespace, "{}", "--node-selector", "a=b", files=["daemonsets"])
    agent = workload(kind="DaemonSet", namespace=namespace)
    stored = cluster.call("POST", f"/apis/apps/v1/namespaces/{namespace}/daemonsets?dryRun=All", agent)
    assert pod_of(stored)["containers"][0]["image"] == "example.com/app:1"
