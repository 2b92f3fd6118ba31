"""Seeded and real pods, judged by opfit and then by the real API server's Pod Security and LimitRange plugins."""

from collections import Counter
from random import Random

import pytest

from opfit.data.paths import assign
from opfit.fitting import fit
from opfit.sources.load import load_sources
from tests.checks.support import checked
from tests.support import corpus, generate
from tests.support.objects import data, profile, thing, workload

PREFIX = "pod-security.kubernetes.io/"
POLICIES = [(level, version) for level in ("baseline", "restricted") for version in ("latest", "v1.24", "v1.30")]
HARDENED = "{allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}"

# Values for the fields of a security context, allowed and forbidden ones alike.
OF_BOTH = data("""
runAsNonRoot: [true, false, null]
runAsUser: [0, 1000]
runAsGroup: [0]
seccompProfile: [{type: Unconfined}, {type: RuntimeDefault}, {type: Localhost, localhostProfile: p}, null]
appArmorProfile: [{type: Unconfined}, {type: RuntimeDefault}]
seLinuxOptions: [{type: spc_t}, {type: container_t}, {type: container_engine_t}, {user: u}, {role: r}, {level: s0}]
""")
OF_CONTAINERS = OF_BOTH | data("""
privileged: [false]
allowPrivilegeEscalation: [true, null]
procMount: [Default]
capabilities: [{drop: [all]}, {drop: [NET_RAW]}, {drop: [ALL], add: [NET_BIND_SERVICE]}, {drop: [ALL], add: [CHOWN]},
               {drop: [ALL], add: [NET_ADMIN]}, {add: [CAP_CHOWN]}, null]
""")
SYSCTLS = "kernel.shm_rmid_forced kernel.msgmax net.ipv4.tcp_keepalive_time net.ipv4.tcp_rmem net.ipv4.ip_local_reserved_ports"
OF_PODS = OF_BOTH | {"sysctls": [[{"name": name, "value": "1"}] for name in SYSCTLS.split()], "fsGroup": [0]}
CONTAINER_FIELDS = data("""
- {ports: [{containerPort: 80, hostPort: 80}]}
- {ports: [{containerPort: 80, hostPort: 0}]}
- {securityContext: {privileged: true}}
- {livenessProbe: {httpGet: {port: 80, host: localhost}}}
- {readinessProbe: {tcpSocket: {port: 80}}}
- {lifecycle: {preStop: {httpGet: {port: 80, host: localhost}}}}
""")
POD_FIELDS = data("""
- {hostNetwork: true}
- {hostNetwork: false}
- {hostPID: true}
- {hostIPC: true}
- {volumes: [{name: v, hostPath: {path: /x}}]}
- {volumes: [{name: v, nfs: {server: s, path: /x}}]}
- {volumes: [{name: v, emptyDir: {}}, {name: w, configMap: {name: c}}, {name: x}]}
- {volumes: [{name: v, persistentVolumeClaim: {claimName: c}}, {name: w, csi: {driver: d}}]}
- {os: {name: windows}, securityContext: {runAsNonRoot: true}, containers: [{name: c0, image: i}], initContainers: []}
- {os: {name: windows}, hostNetwork: true, securityContext: {windowsOptions: {hostProcess: true}},
   containers: [{name: c0, image: i}], initContainers: []}
- {hostUsers: false, containers: [{name: c0, image: i, securityContext: {procMount: Unmasked}}]}
""")


@pytest.fixture(scope="module", autouse=True)
def _namespaces(server):
    for policy in POLICIES:
        server.add_namespace(name_of(policy), labels_of(policy))


def name_of(policy):
    return "-".join(policy).replace(".", "-")


def labels_of(policy):
    return {f"{PREFIX}enforce": policy[0], f"{PREFIX}enforce-version": policy[1]}


def submit(server, pod, namespace):
    """The server's refusal, or "" if it admits the pod."""
    pod = assign(pod, ("metadata", "namespace"), namespace)
    status, answer = server.request("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", pod)
    return "" if status == 201 else answer["message"]


def seeded_pod(random):
    def varied(context, choices):
        key = random.choice(list(choices))
        return context | {key: random.choice(choices[key])} if random.random() < 0.35 else context

    def container(name):
        return {"name": name, "image": "i", "securityContext": varied(data(HARDENED), OF_CONTAINERS)}

    spec = {
        "securityContext": varied(data("{runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}"), OF_PODS),
        "containers": [container(f"c{index}") for index in range(random.randint(1, 2))],
        "initContainers": [container(f"i{index}") for index in range(random.randint(0, 1))],
    }
    if random.random() < 0.2:
        spec["containers"][-1] |= random.choice(CONTAINER_FIELDS)
    if random.random() < 0.3:
        spec |= random.choice(POD_FIELDS)
    annotations = {}
    if random.random() < 0.1 and "appArmor" not in str(spec) and "os" not in spec:
        profile_name = random.choice(["unconfined", "runtime/default", "localhost/p"])
        annotations = {"container.apparmor.security.beta.kubernetes.io/c0": profile_name}
    return thing("v1", "Pod", "p", {"spec": spec}, annotations=annotations)


@pytest.mark.slow
def test_pod_security_on_seeded_pods(server):
    verdicts = Counter()
    for seed in range(300 * generate.SCALE):
        random = Random(seed)
        pod = seeded_pod(random)
        if (refusal := submit(server, pod, "baseline-latest")) and "PodSecurity" not in refusal:
            assert "is invalid" in refusal
            continue
        for policy in (("baseline", "latest"), ("restricted", "latest"), random.choice(POLICIES)):
            refusal = submit(server, pod, name_of(policy))
            findings = checked([pod], namespaces={"ns": labels_of(policy)})
            is_refused = any(each.code == "pod-security" and each.severity == "error" for each in findings)
            assert is_refused == bool(refusal), (seed, policy, refusal, findings)
            verdicts[policy[0], is_refused] += 1
    assert verdicts.total() > 870 * generate.SCALE
    assert min(verdicts.values()) > 80, verdicts


@pytest.mark.slow
@corpus.needs_corpus
@pytest.mark.parametrize("name", corpus.DISTRIBUTIONS)
def test_a_restricted_namespace_admits_all_real_pods_but_those_with_a_finding(server, name):
    result = fit(load_sources([corpus.source(name)]), profile(None, "--pod-security", "restricted"))
    assert result.sites.workloads
    for each in result.sites.workloads:
        # These name objects that the test's namespace lacks, and have no part in Pod Security.
        needs = ("serviceAccountName", "serviceAccount", "priorityClassName")
        spec = {key: value for key, value in each.pod.mapping.items() if key not in needs}
        annotations = (each.template / "metadata" / "annotations").mapping
        refusal = submit(server, thing("v1", "Pod", "p", {"spec": spec}, annotations=annotations), "restricted-latest")
        is_reported = any(found.code == "pod-security" and each.label in found.message for found in result.findings)
        assert ("violates PodSecurity" in refusal) if is_reported else (refusal == ""), (each.label, refusal)


def seeded_limits(random):
    amounts = ["100m", "200m", "500m", "1", "2"]
    least, request, default, most = sorted(random.choices(amounts, k=4), key=amounts.index)
    fields = {"min": least, "defaultRequest": request, "default": default, "max": most}
    item = {field: {"cpu": amount} for field, amount in fields.items() if random.random() < 0.45}
    if random.random() < 0.25:
        return {"type": "Pod", **{field: item[field] for field in ("min", "max") if field in item}}
    if random.random() < 0.3 and not {"min", "max"} <= item.keys() and not {"default", "defaultRequest"} <= item.keys():
        item["maxLimitRequestRatio"] = {"cpu": "2"}
    return {"type": "Container", **item}


def seeded_resources(random):
    amounts = ["50m", "100m", "300m", "1", "3"]
    request, limit = sorted(random.choices(amounts, k=2), key=amounts.index)
    bounds = {"requests": request, "limits": limit}
    return {"resources": {bound: {"cpu": amount} for bound, amount in bounds.items() if random.random() < 0.5}}


@pytest.mark.slow
def test_limit_ranges_on_seeded_pods(server):
    verdicts = Counter()
    for seed in range(25 * generate.SCALE):
        random, namespace = Random(seed), f"limits-{seed}"
        limits = thing("v1", "LimitRange", "range", {"spec": {"limits": [seeded_limits(random)]}}, namespace)
        server.add_namespace(namespace)
        server.call("POST", f"/api/v1/namespaces/{namespace}/limitranges", limits)
        for _ in range(8):
            sort = random.choice(["containers", "initContainers", "none"])
            others = {} if sort == "none" else {sort: [{"name": "other", "image": "i"} | seeded_resources(random)]}
            pod = workload(seeded_resources(random), others, kind="Pod", namespace=namespace)
            refusal, findings = submit(server, pod, namespace), checked([pod, limits])
            assert [each.code for each in findings] == (["limit-range"] if refusal else []), (limits, pod, refusal)
            verdicts[bool(refusal)] += 1
    assert min(verdicts[True], verdicts[False]) > 45, verdicts
