import shlex

import pytest

from tests.checks.support import checked, port_flags, verdicts
from tests.support import corpus
from tests.support.cli import opfit, opfit_json
from tests.support.cluster import node_object
from tests.support.objects import crd, custom, data, service, thing, workload, write
from tests.support.processes import eventually

CLASH, MAY_CLASH, ROLLOUT = "error host-port-clash", "warning host-port-clash", "warning host-port-rollout"
PINNED = {"nodeSelector": {"kubernetes.io/hostname": "a"}}


def node(name="a", kubelet=10250, **options):
    body = node_object(name, **options)
    body["status"]["daemonEndpoints"] = {"kubeletEndpoint": {"Port": kubelet}}
    return body


def on_host(port, name="app", *, declared=True, told=True, pod=None, container=None, **options):
    fields = {"args": [f"--port={port}"] if told else ["run"], "ports": [{"containerPort": port}] if declared else []}
    return workload(fields | (container or {}), {"hostNetwork": True} | (pod or {}), name, **options)


def running(body, node_name="a"):
    template = body["spec"]["template"]
    metadata = template["metadata"] | {"name": "old", "namespace": "ns"}
    return {"metadata": metadata, "spec": template["spec"] | {"nodeName": node_name}}


def with_spec(body, **fields):
    return body | {"spec": body["spec"] | {key: data(value) for key, value in fields.items()}}


def pasted(bodies, *flags, **facts):
    """The flags that the findings offer, which must leave none."""
    offered = port_flags(each.fix for each in checked(bodies, *flags, **facts))
    assert offered
    assert checked(bodies, *flags, *offered, **facts) == []
    return offered[1::2]


@pytest.mark.parametrize(
    "body",
    [
        on_host(10250),
        on_host(10250, declared=False),
        on_host(10250, kind="DaemonSet"),
        workload("{env: [{name: LISTEN, value: '0.0.0.0:10250 ssl'}]}", "hostNetwork: true"),
        workload("{ports: [{containerPort: 80, hostPort: 10250}]}"),
    ],
)
def test_the_kubelets_port_is_taken(body):
    assert verdicts(checked([body], nodes=[node()])) == [CLASH]
    assert pasted([body], nodes=[node()])[0].startswith("app:10250=10260")
    assert verdicts(checked([body])) == verdicts(checked([body], nodes=[node_object("a")])) == [MAY_CLASH]
    assert checked([body], nodes=[node(kubelet=4000)]) == []


def test_only_tcp_on_the_hosts_network_can_take_the_kubelets_port():
    udp = {"ports": [{"containerPort": 10250, "protocol": "UDP"}]}
    early = {"initContainers": [{"name": "i", "image": "i", "args": ["--port=10250"]}]}
    for bodies in (
        [workload("{args: [--port=10250]}")],
        [on_host(10250, container=udp)],
        [on_host(10250, declared=False), service("[{port: 10250, protocol: UDP}]")],
        [on_host(80, pod=early)],
        [on_host(10250, replicas=0)],
    ):
        assert checked(bodies, nodes=[node()]) == []
    early["initContainers"][0]["restartPolicy"] = "Always"
    assert verdicts(checked([on_host(80, pod=early)], nodes=[node()])) == [CLASH]


@pytest.mark.parametrize(
    ("bodies", "nodes", "expected"),
    [
        ([on_host(9000, declared=False), on_host(9000, "b")], "a", [CLASH]),
        ([on_host(9000, declared=False), on_host(9000, "b")], "ab", [MAY_CLASH]),
        ([on_host(9000, declared=False), on_host(9000, "b")], None, [MAY_CLASH]),
        ([on_host(9000, declared=False), on_host(9000, "b", replicas=2)], "ab", [CLASH]),
        ([on_host(9000, declared=False), on_host(9000, "b", kind="DaemonSet")], None, [CLASH]),
        ([on_host(9000, declared=False), on_host(9000, "b", kind="Job")], "a", [MAY_CLASH]),
        ([on_host(9000), on_host(9000, "b")], "a", [CLASH]),
        ([on_host(9000), on_host(9000, "b", kind="DaemonSet")], "ab", [CLASH]),
    ],
)
def test_components_that_share_a_node(bodies, nodes, expected):
    facts = {"nodes": nodes and list(map(node, nodes))}
    assert verdicts(checked(bodies, **facts)) == expected
    assert pasted(bodies, **facts) == ["b:9000=9001"]


def test_components_that_are_kept_apart_do_not_clash():
    assert checked([on_host(9000), on_host(9000, "b")], nodes=[node("a"), node("b")]) == []
    apart = [on_host(9000, label, declared=False, pod={"nodeSelector": {label: "y"}}) for label in "xz"]
    assert checked(apart, nodes=[node("a", labels={"x": "y"}), node("b", labels={"z": "y"})]) == []
    by_rule = [on_host(9000, os, declared=False, pod={"nodeSelector": {"os": os}}) for os in ("linux", "windows")]
    assert checked(by_rule) == []


def test_replicas_with_an_undeclared_listener():
    body = on_host(9000, declared=False, replicas=2)
    assert verdicts(checked([body], nodes=[node()])) == [CLASH]
    assert verdicts(checked([body], nodes=[node("a"), node("b")])) == [MAY_CLASH]
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "app"}}}
    apart = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}
    assert checked([on_host(9000, declared=False, replicas=2, pod=apart)]) == []


def test_pinned_replicas_clash_once():
    labelled = node(labels=PINNED["nodeSelector"])
    found = verdicts(checked([on_host(9000, replicas=2, pod=PINNED)], nodes=[labelled]))
    assert [each for each in found if each != ROLLOUT] == [CLASH]


def test_moving_a_port_is_not_offered_for_too_many_replicas():
    [finding] = checked([on_host(9000, replicas=2)], nodes=[node()])
    assert (finding.code, finding.fix) == ("unschedulable", "fewer replicas, or more nodes")


def test_another_pod_has_the_port_and_the_fix_avoids_all_that_is_taken():
    pods = [running(on_host(port, "other")) for port in (9000, 9001)]
    neighbour = workload("{args: [--port=9002, --peer=x:9003]}", name="neighbour")
    facts = {"nodes": [node(kubelet=9004)], "pods": pods}
    for declared, verdict in ((True, "error unschedulable"), (False, CLASH)):
        bodies = [on_host(9000, declared=declared), neighbour]
        assert verdicts(checked(bodies, **facts)) == [verdict]
        assert pasted(bodies, **facts) == ["app:9000=9005"]
    assert verdicts(checked([on_host(9000, declared=False)], nodes=[node("a"), node("b")], pods=pods)) == [MAY_CLASH]


@pytest.mark.parametrize(("port", "free"), [(443, 1024), (29999, 1024), (9098, 9101)])
def test_a_fix_avoids_privileged_ports_node_ports_and_those_that_nodes_commonly_use(port, free):
    assert pasted([on_host(port)], nodes=[node(kubelet=port)]) == [f"app:{port}={free}"]


def test_three_components_get_two_different_ports():
    assert pasted([on_host(9000, name) for name in "abc"], nodes=[node()]) == ["b:9000=9001", "c:9000=9002"]


def test_the_fix_moves_the_component_that_can_move():
    bodies = [on_host(9000, "a", declared=False), on_host(9000, "b", told=False)]
    assert pasted(bodies, nodes=[node()]) == ["a:9000=9001"]
    [finding] = checked([on_host(10250, told=False)], nodes=[node()])
    assert "--port" not in finding.fix
    assert "knows no way to move port 10250 of app" in finding.fix


def test_a_fix_that_rests_on_a_guess_says_so():
    body = on_host(8080, container={"args": ["--leader-elect"]})
    assert "unverified" in checked([body], nodes=[node(kubelet=8080)])[0].fix
    assert pasted([body], nodes=[node(kubelet=8080)]) == ["app:8080=8081,arg=--metrics-bind-address=:{port}"]


def test_the_fix_replaces_the_move_that_caused_the_clash():
    body = on_host(80, told=False, container={"ports": [{"name": "web", "containerPort": 80}]})
    assert pasted([body], "--port", "web=10250,env=WEB", nodes=[node()]) == ["app:web=10260,env=WEB"]
    assert pasted([on_host(9001)], "--port", "9001=9000", nodes=[node(kubelet=9000)]) == ["app:9001=9002"]


def test_the_fix_tells_namesakes_apart():
    bodies = [on_host(9000, namespace=namespace) for namespace in ("one", "two")]
    assert pasted(bodies, nodes=[node()]) == ["two/app:9000=9001"]


@pytest.mark.parametrize(
    ("body", "hangs"),
    [
        (on_host(9555, pod=PINNED), True),
        (on_host(9555, pod=PINNED, declared=False), True),
        (workload("{ports: [{containerPort: 1, hostPort: 1}]}", PINNED), True),
        (with_spec(on_host(9555, pod=PINNED), strategy="rollingUpdate: {maxUnavailable: 99%}"), True),
        (with_spec(on_host(9555, kind="DaemonSet"), updateStrategy="rollingUpdate: {maxSurge: 10%}"), True),
        (with_spec(on_host(9555, pod=PINNED), strategy="type: Recreate"), False),
        (with_spec(on_host(9555, pod=PINNED), strategy="rollingUpdate: {maxUnavailable: 1}"), False),
        (with_spec(on_host(9555, pod=PINNED), strategy="rollingUpdate: {maxSurge: 0}"), False),
        (on_host(9555), False),
        (on_host(9555, pod=PINNED, kind="DaemonSet"), False),
        (on_host(9555, pod=PINNED, kind="Job"), False),
        (workload("{args: [--port=9555]}", PINNED), False),
    ],
)
def test_a_rolling_update_that_hangs_on_any_cluster(body, hangs):
    assert verdicts(checked([body])) == ([ROLLOUT] if hangs else [])


@pytest.mark.parametrize("declared", [True, False])
def test_a_rolling_update_hangs_where_old_pods_fill_the_nodes(declared):
    old, new = (on_host(9555, declared=declared, container={"image": image}) for image in ("a:1", "a:2"))
    facts = {"nodes": [node()], "pods": [running(old)], "deployments": {("ns", "app"): old["spec"]}}
    assert verdicts(checked([new], **facts)) == [ROLLOUT]
    assert checked([old], **facts) == []
    assert checked([new], **facts | {"nodes": [node("a"), node("b")]}) == []
    assert checked([new], **facts | {"pods": []}) == []
    if declared:
        assert checked([new], "--port", "9555=9556", **facts) == []


def test_the_servers_spelling_of_a_quantity_is_no_update():
    live, given = (on_host(9555, container={"resources": {"limits": {"cpu": cpu}}}) for cpu in ("500m", 0.5))
    assert checked([given], nodes=[node()], pods=[running(live)], deployments={("ns", "app"): live["spec"]}) == []


def bound(cluster, namespace):
    pods = cluster.get(f"/api/v1/namespaces/{namespace}/pods")["items"]
    return [(pod["spec"]["containers"][0]["image"], pod["spec"].get("nodeName")) for pod in pods]


@pytest.fixture(scope="module")
def one_node(cluster, kubelet):
    cluster.add_node("a")
    cluster.call("PATCH", "/api/v1/nodes/a/status", {"status": node()["status"]})
    return cluster


def test_on_a_cluster_the_rollout_hangs_as_foretold_and_the_fix_ends_it(one_node, tmp_path):
    one_node.add_namespace("ns")
    old, new = (on_host(9555, container={"image": image}) for image in ("a:1", "a:2"))

    def findings(body):
        return opfit_json("check", write(tmp_path / "a.yaml", body), "--cluster")["findings"]

    one_node.apply(old)
    eventually(lambda: one_node.get("/apis/apps/v1/namespaces/ns/deployments/app")["status"].get("availableReplicas"))
    assert findings(old) == []
    [finding] = findings(new)
    assert (finding["severity"], finding["code"]) == ("warning", "host-port-rollout")
    one_node.apply(new)
    eventually(lambda: "free ports" in str(one_node.get("/api/v1/namespaces/ns/pods")))
    assert set(bound(one_node, "ns")) == {("a:1", "a"), ("a:2", None)}
    one_node.kubectl(*shlex.split(finding["fix"].partition("run: kubectl")[2]))
    eventually(lambda: bound(one_node, "ns") == [("a:2", "a")])
    assert findings(on_host(9555, container={"image": "a:3"})) == []


@corpus.needs_corpus
def test_cert_manager_and_keda_share_one_node_after_pasting_the_fixes(one_node):
    one_node.add_namespace("cert-manager")
    command = [corpus.source("cert-manager"), corpus.source("keda"), "--host-network", "cert-manager-webhook"]
    command += ["--host-network", "keda-*"]
    findings = opfit_json("check", *command, "--cluster", status=1)["findings"]
    clashes = " ".join(each["message"] for each in findings if each["code"] == "host-port-clash")
    assert all(f"host port {port}" in clashes for port in (10250, 8080, 8081))
    command += port_flags(each["fix"] for each in findings)
    assert opfit_json("check", *command, "--cluster")["findings"] == []
    opfit("install", *command, "--name", "both", "--no-wait")
    for namespace in ("cert-manager", "keda"):
        eventually(lambda: [name for _, name in bound(one_node, namespace)].count("a") >= 3)  # noqa: B023


def test_one_number_may_serve_two_protocols():
    udp = on_host(9000, "b", container={"ports": [{"containerPort": 9000, "protocol": "UDP"}]})
    assert checked([on_host(9000), udp], nodes=[node()]) == []


def test_no_patch_is_offered_for_a_strategy_that_the_source_would_put_back():
    body = on_host(9555, pod=PINNED)
    assert "kubectl -n ns patch deployment app" in checked([body])[0].fix
    assert "kubectl" not in checked([with_spec(body, strategy="type: RollingUpdate")])[0].fix


def test_the_servers_defaults_are_no_update():
    body, live = on_host(9555), on_host(9555, container={"imagePullPolicy": "IfNotPresent"})
    assert checked([body], nodes=[node()], pods=[running(live)], deployments={("ns", "app"): live["spec"]}) == []


def test_a_custom_resource_on_the_host_network_has_its_recipes_ports_or_a_warning():
    prometheus = thing("monitoring.coreos.com/v1", "Prometheus", "main", "spec: {hostNetwork: true}")
    assert CLASH in verdicts(checked([prometheus, on_host(9090, kind="DaemonSet")]))
    assert "warning host-ports-unknown" not in verdicts(checked([prometheus]))
    selector = {"type": "object", "additionalProperties": {"type": "string"}}
    schema = crd({"properties": {"hostNetwork": {"type": "boolean"}, "nodeSelector": selector}})
    assert "warning host-ports-unknown" in verdicts(checked([schema, custom("hostNetwork: true")]))
    assert "warning host-ports-unknown" not in verdicts(checked([schema, custom("hostNetwork: false")]))
