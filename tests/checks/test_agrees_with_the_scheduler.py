"""Seeded nodes and pods, judged by opfit and then given to the real scheduler. Cases are kept apart by a node label."""

from collections import Counter
from random import Random

import pytest

import opfit
from tests.support import generate
from tests.support.objects import TOLERATION, required, workload
from tests.support.processes import eventually

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
HOST = "kubernetes.io/hostname"


def make_nodes(random, cluster, case):
    for index in range(random.randint(1, 4)):
        labels = {"case": case, "pool": random.choice("xxy"), "size": random.choice("159")}
        labels |= {"zone": random.choice("ab")} if random.random() < 0.9 else {}
        taints = random.choice(
            [[], [], [], ["dedicated=infra:NoSchedule"], ["gpu:NoExecute"], ["soft:PreferNoSchedule"]]
        )
        capacity = {"cpu": random.choice(["1", "2", "4"]), "memory": "2Gi", "pods": random.choice(["2", "110", "110"])}
        yield cluster.add_node(f"{case}-{index}", labels, taints, capacity, unschedulable=random.random() < 0.07)


def make_workload(random, case):
    def maybe(chance):
        return random.random() < chance

    own = {"labelSelector": {"matchLabels": {"app": case}}}
    container, pod, affinity = {}, {"nodeSelector": {"case": case} | ({"pool": "x"} if maybe(0.2) else {})}, {}
    if maybe(0.6):
        pod["tolerations"] = random.choice(
            [[TOLERATION], [{"operator": "Exists"}], [{"key": "gpu", "operator": "Exists"}]]
        )
    if maybe(0.25):
        affinity = required({"zone": ["a"]}, *[{"pool": ["y"]}] * maybe(0.5))
        terms = affinity["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
        terms[0]["matchExpressions"] += [
            {"key": "size", "operator": random.choice(["Gt", "Lt", "NotIn"]), "values": ["5"]}
        ] * maybe(0.4)
    if maybe(0.25):
        affinity["podAntiAffinity"] = {REQUIRED: [own | {"topologyKey": random.choice([HOST, "zone"])}]}
    elif maybe(0.35):
        spread = own | {
            "topologyKey": random.choice([HOST, "zone"]),
            "maxSkew": random.randint(1, 2),
            "whenUnsatisfiable": "DoNotSchedule",
        }
        pod["topologySpreadConstraints"] = [
            spread | ({"minDomains": 3} if maybe(0.2) else {}) | ({"nodeTaintsPolicy": "Honor"} if maybe(0.3) else {})
        ]
    if maybe(0.5):
        container["resources"] = {
            random.choice(["requests", "limits"]): random.choice(
                [{"cpu": "700m"}, {"cpu": "1500m"}, {"memory": "1100Mi"}]
            )
        }
    if maybe(0.15):
        sidecar = {"restartPolicy": "Always"} if maybe(0.5) else {}
        pod["initContainers"] = [{"name": "init", "image": "i", "resources": {"requests": {"cpu": "900m"}}} | sidecar]
    if maybe(0.2):
        container["ports"] = [{"containerPort": 80, "hostPort": 80}]
    return workload(
        container, pod | {"affinity": affinity}, case, namespace="default", replicas=random.choice([1, 1, 2, 2, 3, 4])
    )


def is_settled(pod):
    return pod["spec"].get("nodeName") or any(
        each.get("reason") == "Unschedulable" for each in pod["status"].get("conditions", [])
    )


@pytest.mark.slow
def test_on_seeded_nodes_and_pods(server):
    server.call("POST", "/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": "default"}})
    verdicts = Counter()
    for batch in range(generate.SCALE):
        for resources in ("namespaces/default/pods?gracePeriodSeconds=0", "nodes"):
            server.call("DELETE", f"/api/v1/{resources}")
        verdicts += run_batch(server, range(batch * 120, batch * 120 + 120))
    assert min(verdicts[True], verdicts[False]) > 30, verdicts


def run_batch(cluster, seeds):
    cases = {}
    for seed in seeds:
        random, case = Random(seed), f"c{seed}"
        nodes, body = list(make_nodes(random, cluster, case)), make_workload(random, case)
        cases[case] = body, opfit.check([body], nodes=nodes)
    for case, (body, _) in cases.items():
        for index in range(body["spec"]["replicas"]):
            template = body["spec"]["template"]
            cluster.call(
                "POST",
                "/api/v1/namespaces/default/pods",
                template | {"metadata": template["metadata"] | {"name": f"{case}-{index}"}},
            )

    def disagreements():
        pods = cluster.get("/api/v1/namespaces/default/pods")["items"]
        bound = {
            case: [pod["spec"].get("nodeName") for pod in pods if pod["metadata"]["labels"]["app"] == case]
            for case in cases
        }
        wrong = [case for case, (_, report) in cases.items() if report.ok != all(bound[case])]
        wrong += [
            case for case, (_, report) in cases.items() if bound[case][0] not in (report.placements[0].nodes or [None])
        ]
        return [(bound[case], *cases[case]) for case in wrong] if all(map(is_settled, pods)) else ["unsettled"]

    try:
        eventually(lambda: not disagreements(), timeout=60, interval=1)
    finally:
        assert disagreements() == []
    return Counter(report.ok for _, report in cases.values())
