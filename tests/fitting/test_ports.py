import base64

import pytest

from opfit.fitting import discover
from opfit.fitting.port_moves import AppendItem, is_configurable, plan_move
from opfit.fitting.ports.edits import SetSite
from opfit.recipes.model import ContainerPort
from tests.checks.support import checked
from tests.support.objects import (
    changed,
    codes,
    config_map,
    data,
    find,
    fitted,
    pod_of,
    resources,
    service,
    thing,
    workload,
)

DECLARED = "ports: [{name: web, containerPort: 8080}]"
MOVE = ("--port", "8080=9090")
CONTAINER_PORT = {"Deployment containers[0].ports[0].containerPort": 9090}
MOUNTED = "{volumes: [{name: c, configMap: {name: config}}]}"
MOUNT = "volumeMounts: [{name: c, mountPath: /c}]"


def told(extra="", **options):
    return workload(f"{{{DECLARED}, args: [--port=8080], {extra}}}", **options)


def beyond_the_pod(result):
    return {where: value for where, value in changed(result).items() if not where.startswith("Deployment")}


@pytest.mark.parametrize(
    ("container", "where", "new"),
    [
        ("args: [--port=8080]", "args[0]", "--port=9090"),
        ("args: [-p, '8080']", "args[1]", "9090"),
        ("args: [--webhook-port=8080, --webhook-service=svc]", "args[0]", "--webhook-port=9090"),
        ("args: [--port, '8080']", "args[1]", "9090"),
        ("args: ['--metrics-bind-address=:8080']", "args[0]", "--metrics-bind-address=:9090"),
        ("args: ['--listen=[::]:8080']", "args[0]", "--listen=[::]:9090"),
        ("args: ['--secure-listen-address=[$(IP)]:8080']", "args[0]", "--secure-listen-address=[$(IP)]:9090"),
        ("args: ['--client-urls=http://0.0.0.0:8080']", "args[0]", "--client-urls=http://0.0.0.0:9090"),
        ("command: [sh, -c, 'exec app --port 8080 --wait 80800']", "command[2]", "exec app --port 9090 --wait 80800"),
        ("env: [{name: API_PORT, value: '8080'}]", "env[0].value", "9090"),
        ("env: [{name: P, value: '8080'}], args: ['--listen=:$(P)']", "env[0].value", "9090"),
    ],
)
def test_what_sets_the_listener_moves(container, where, new):
    result = fitted([workload(f"{{{DECLARED}, {container}}}")], None, *MOVE)
    assert changed(result) == CONTAINER_PORT | {f"Deployment containers[0].{where}": new}
    assert codes(result) == []


@pytest.mark.parametrize(
    "other",
    [
        "--max-connections=8080",
        "--db-host=db, --db-port=8080",
        "'--upstream=http://other:8080'",
        "--min-port=8080",
        "--support=8080",
        "--kubelet-port=8080",
    ],
)
def test_an_equal_number_that_means_something_else_stays_and_is_reported(other):
    result = fitted([workload(f"{{{DECLARED}, args: [--port=8080, {other}]}}")], None, *MOVE)
    assert changed(result) == CONTAINER_PORT | {"Deployment containers[0].args[0]": "--port=9090"}
    assert codes(result) == ["port-mention-remains"]


@pytest.mark.parametrize(
    ("use", "pod", "before", "after"),
    [
        (MOUNT, MOUNTED, "server:\n  port: 8080 # web\n", "server:\n  port: 9090 # web\n"),
        (MOUNT, MOUNTED, '{"listen": ":8080"}', '{"listen": ":9090"}'),
        (MOUNT, MOUNTED, "http.port=8080\nsize=1", "http.port=9090\nsize=1"),
        ("env: [{name: PORT, valueFrom: {configMapKeyRef: {name: config, key: PORT}}}]", "{}", "8080", "9090"),
        ("envFrom: [{configMapRef: {name: config}}]", "{}", "8080", "9090"),
        ("env: [{name: CONFIG_MAP_NAME, value: config}]", "{}", "8080", "9090"),
    ],
)
def test_a_config_map_that_the_pod_uses_moves(use, pod, before, after):
    bodies = [workload(f"{{{DECLARED}, {use}}}", pod), config_map({"PORT": before}), config_map({"PORT": before}, "x")]
    result = fitted(bodies, None, *MOVE)
    assert [each.body["data"]["PORT"] for each in result.resources[1:]] == [after, before]


@pytest.mark.parametrize("text", ["# port: 8080\nother: 1\n", "size: 8080\n"])
def test_a_port_that_nothing_sets_is_refused_with_a_workaround(text):
    result = fitted([workload(f"{{{DECLARED}, {MOUNT}}}", MOUNTED), config_map({"c.yaml": text})], None, *MOVE)
    assert codes(result) == ["port-untold"]
    assert "{port}" in result.findings[0].fix


@pytest.mark.parametrize(
    ("way", "expected"),
    [
        ("arg: '--web={port}'", {"Deployment containers[0].args[1]": "--web=9090"}),
        ("env: WEB", {"Deployment containers[0].env": [{"name": "WEB", "value": "9090"}]}),
        ("configMap: config/web", {"ConfigMap data.web": "9090"}),
    ],
)
def test_the_profile_can_say_how_to_tell_the_process(way, expected):
    bodies = [workload(f"{{{DECLARED}, args: [run]}}"), config_map("{a: b}")]
    assert changed(fitted(bodies, f"ports: [{{from: web, to: 9090, {way}}}]")) == CONTAINER_PORT | expected


def test_the_env_var_that_tells_it_outlasts_replace():
    result = fitted([workload(f"{{{DECLARED}}}")], "{replace: [env], ports: [{from: 8080, to: 9090, env: WEB}]}")
    assert changed(result) == CONTAINER_PORT | {"Deployment containers[0].env": [{"name": "WEB", "value": "9090"}]}


def test_an_arg_cannot_reach_into_a_shell_script():
    bodies = [workload(f"{{{DECLARED}, command: [/bin/sh, -c, exec app]}}")]
    assert codes(fitted(bodies, "ports: [{from: web, to: 9090, arg: '--web={port}'}]")) == ["port-untold"]


def test_everything_in_the_pod_follows_for_every_protocol():
    container = """{args: [--port=8080], livenessProbe: {httpGet: {port: 8080}}, readinessProbe: {tcpSocket: {port: web}},
        startupProbe: {exec: {command: [curl, 'localhost:8080/up']}}, lifecycle: {preStop: {httpGet: {port: 8080}}},
        ports: [{name: web, containerPort: 8080, hostPort: 8080}, {containerPort: 8080, hostPort: 80, protocol: UDP}]}"""
    sidecar = "containers: [{name: proxy, image: p, args: ['--upstream=http://127.0.0.1:8080/']}]"
    result = fitted([workload(container, sidecar, annotations={"prometheus.io/port": "8080"})], None, *MOVE)
    assert "8080" not in str(result.resources[0].body)
    assert len(changed(result)) == 9
    assert result.resources[0].body["spec"]["template"]["metadata"]["annotations"]["prometheus.io/port"] == "9090"


@pytest.mark.parametrize(
    ("spec", "before", "after"),
    [
        ("{}", "{port: 8080}", "{port: 8080, targetPort: 9090}"),
        ("{}", "{port: 80, targetPort: 8080}", "{port: 80, targetPort: 9090}"),
        ("{}", "{port: 8080, targetPort: web}", "{port: 8080, targetPort: web}"),
        ("{}", "{port: 8080, targetPort: 7000}", "{port: 8080, targetPort: 7000}"),
        ("{type: LoadBalancer}", "{port: 8080, targetPort: 8080}", "{port: 9090, targetPort: 9090}"),
        ("{type: LoadBalancer}", "{port: 80, targetPort: 8080}", "{port: 80, targetPort: 9090}"),
        ("{clusterIP: None}", "{port: 8080, targetPort: web}", "{port: 9090, targetPort: web}"),
        ("{selector: {app: other}}", "{port: 8080}", "{port: 8080}"),
    ],
)
def test_services(spec, before, after):
    result = fitted([told(), service(f"[{before}]", spec)], None, *MOVE)
    assert find(result, "Service")["spec"]["ports"] == [data(after)]


def test_a_service_in_another_namespace_is_another_pods():
    assert beyond_the_pod(fitted([told(), service("[{port: 8080}]", namespace="elsewhere")], None, *MOVE)) == {}


def test_clients_follow_a_service_port_that_moved():
    target = "{name: svc, namespace: ns, port: 8080}"
    client = "{args: ['--api=http://svc.ns.svc:8080/v1', --api-host=svc, --api-port=8080, '--x=other:8080']}"
    bodies = [
        told(),
        service("[{port: 8080}]", "{clusterIP: None}"),
        workload(client, name="client", kind="Job"),
        config_map("{url: 'svc:8080'}"),
        thing(
            "admissionregistration.k8s.io/v1",
            "ValidatingWebhookConfiguration",
            "w",
            f"webhooks: [{{clientConfig: {{service: {target}}}}}]",
        ),
        thing("apiregistration.k8s.io/v1", "APIService", "a", f"spec: {{service: {target}}}"),
        thing(
            "networking.k8s.io/v1",
            "Ingress",
            "i",
            "spec: {defaultBackend: {service: {name: svc, port: {number: 8080}}}}",
        ),
    ]
    assert beyond_the_pod(fitted(bodies, None, *MOVE)) == {
        "Service ports[0].port": 9090,
        "Job containers[0].args[0]": "--api=http://svc.ns.svc:9090/v1",
        "Job containers[0].args[2]": "--api-port=9090",
        "ConfigMap data.url": "svc:9090",
        "ValidatingWebhookConfiguration webhooks[0].clientConfig.service.port": 9090,
        "APIService service.port": 9090,
        "Ingress defaultBackend.service.port.number": 9090,
    }


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (
            "{podSelector: {matchLabels: {app: app}}, ingress: [{ports: [{port: 8080}]}]}",
            {"ingress[0].ports[0].port": 9090},
        ),
        ("{podSelector: {matchLabels: {app: x}}, ingress: [{ports: [{port: 8080}]}]}", {}),
        ("{podSelector: {}, ingress: [{ports: [{port: 8080}]}]}", {"ingress[0].ports[1]": {"port": 9090}}),
        (
            "{egress: [{to: [{podSelector: {matchLabels: {app: app}}}], ports: [{port: 8080}]}]}",
            {"egress[0].ports[0].port": 9090},
        ),
        ("{podSelector: {matchLabels: {app: app}}, egress: [{ports: [{port: 8080}]}]}", {}),
    ],
)
def test_network_policies(spec, expected):
    bodies = [told(), told(name="second"), thing("networking.k8s.io/v1", "NetworkPolicy", "p", f"spec: {spec}")]
    result = fitted(bodies, None, "--port", "app:8080=9090")
    assert beyond_the_pod(result) == {f"NetworkPolicy {where}": value for where, value in expected.items()}


def test_a_policy_range_that_loses_the_port_is_reported():
    spec = "spec: {podSelector: {}, ingress: [{ports: [{port: 8000, endPort: 8100}]}]}"
    result = fitted([told(), thing("networking.k8s.io/v1", "NetworkPolicy", "p", spec)], None, *MOVE)
    assert [(each.code, each.path) for each in result.findings] == [
        ("port-mention-remains", "spec.ingress[0].ports[0].endPort")
    ]


def test_monitors_and_a_kind_cluster_follow():
    mappings = "[{containerPort: 8080, hostPort: 8080}, {containerPort: 8081, hostPort: 8081}]"
    selector = "selector: {matchLabels: {app: app}}"
    bodies = [
        workload("{args: [--port=8080], ports: [{containerPort: 8080, hostPort: 8080}]}"),
        service("[{port: 80, targetPort: 8080}]", labels={"app": "app"}),
        thing(
            "monitoring.coreos.com/v1",
            "PodMonitor",
            "m",
            f"spec: {{{selector}, podMetricsEndpoints: [{{portNumber: 8080}}]}}",
        ),
        thing(
            "monitoring.coreos.com/v1",
            "ServiceMonitor",
            "m",
            f"spec: {{{selector}, endpoints: [{{targetPort: 8080}}]}}",
        ),
        data(f"{{apiVersion: kind.x-k8s.io/v1alpha4, kind: Cluster, nodes: [{{extraPortMappings: {mappings}}}]}}"),
    ]
    assert beyond_the_pod(fitted(bodies, None, *MOVE)) == {
        "Service ports[0].targetPort": 9090,
        "PodMonitor podMetricsEndpoints[0].portNumber": 9090,
        "ServiceMonitor endpoints[0].targetPort": 9090,
        "Cluster nodes[0].extraPortMappings[0].containerPort": 9090,
        "Cluster nodes[0].extraPortMappings[0].hostPort": 9090,
    }


def test_an_olm_webhook_keeps_its_service_port():
    deployments = [{"name": "app", "spec": told()["spec"]}]
    spec = {
        "install": {"spec": {"deployments": deployments}},
        "webhookdefinitions": [{"deploymentName": "app", "containerPort": 8080}],
    }
    result = fitted([thing("operators.coreos.com/v1alpha1", "ClusterServiceVersion", "x", {"spec": spec})], None, *MOVE)
    assert result.resources[0].body["spec"]["webhookdefinitions"][0] == data(
        "{deploymentName: app, containerPort: 8080, targetPort: 9090}"
    )


def test_pods_that_share_a_service_move_together_or_not_at_all():
    bodies = [
        told(labels={"tier": "x"}),
        told(name="b", labels={"tier": "x"}),
        service("[{port: 8080}]", "{selector: {tier: x}}"),
    ]
    assert codes(fitted(bodies, None, "--port", "app:8080=9090")) == ["port-shared"]
    assert beyond_the_pod(fitted(bodies, None, *MOVE)) == {"Service ports[0].targetPort": 9090}


@pytest.mark.parametrize(
    ("moves", "code"),
    [
        (["8080=8081"], "port-in-use"),
        (["8080=8081", "8081=8080"], "port-in-use"),
        (["8080=9000", "8081=9000"], "port-in-use"),
        (["8080=9000", "9000=9001"], "port-in-use"),
        (["80=81"], "port-outer-only"),
        (["1234=1235"], "port-unmatched"),
    ],
)
def test_refusals(moves, code):
    bodies = [
        workload(f"{{{DECLARED}, args: [--port=8080, --health-port=8081]}}"),
        service("[{port: 80, targetPort: web}]"),
    ]
    result = fitted(bodies, None, *(word for move in moves for word in ("--port", move)))
    assert (result.findings[0].severity, result.findings[0].code) == ("error", code)


def test_a_profiles_unmatched_port_is_a_warning_that_optional_silences():
    [finding] = fitted([told()], "ports: [{from: 1, to: 2}]").findings
    assert (finding.severity, "app:8080 (web)" in finding.message) == ("warning", True)
    assert codes(fitted([told()], "ports: [{from: 1, to: 2, optional: true}]")) == []


def test_only_the_outer_number_moves_on_request():
    bodies = [workload("{ports: [{containerPort: 8080, hostPort: 8080}]}"), service("[{port: 8080}]")]
    assert changed(fitted(bodies, "ports: [{from: 8080, to: 81, only: hostPort}]")) == {
        "Deployment containers[0].ports[0].hostPort": 81
    }
    assert changed(fitted(bodies, "ports: [{from: 8080, to: 81, only: service}]")) == {
        "Service ports[0].port": 81,
        "Service ports[0].targetPort": 8080,
    }
    pod_of(bodies[0])["hostNetwork"] = True
    assert codes(fitted(bodies, "ports: [{from: 8080, to: 81, only: hostPort}]")) == ["port-outer-fixed"]


def test_a_shell_script_is_not_movable_by_a_recipes_arg():
    [listener] = discover(resources([workload(f"{{{DECLARED}, command: [sh, -c, exec app]}}")])).ports().listeners
    listener.option = ContainerPort(port=8080, arg="--web={port}")
    assert not is_configurable(listener)


def test_a_plan_does_not_know_the_new_number():
    policy = thing(
        "networking.k8s.io/v1", "NetworkPolicy", "p", "spec: {podSelector: {}, ingress: [{ports: [{port: 8080}]}]}"
    )
    survey = discover(resources([told(), told(name="second"), service("[{port: 8080}]"), policy])).ports()
    plan = plan_move(survey, survey.listeners[0])
    assert [(type(edit), edit.site.path[-1], edit.filled(lambda hole: hole.holding(7))) for edit in plan.edits] == [
        (SetSite, 0, "7"),
        (SetSite, "containerPort", 7),
        (SetSite, "targetPort", 7),
        (AppendItem, "ports", {"port": 7}),
    ]


def test_a_refused_move_changes_nothing():
    bodies = [workload(f"{{{DECLARED}, command: [sh, -c, exec app]}}"), service("[{port: 8080}]")]
    assert changed(fitted(bodies, None, "--port", "web=9090,arg=--web={port}")) == {}


def test_two_ports_cannot_be_set_by_one_arg():
    body = workload("{args: [run], ports: [{containerPort: 1}, {containerPort: 2}]}")
    flags = ("--port", "1=11,arg=--port={port}", "--port", "2=12,arg=--port={port}")
    assert codes(fitted([body], None, *flags)) == ["port-in-use"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [("8080", "9090"), ("a=1 x=8080", "a=1 x=9090"), ("x=9090", "x=9090"), ("x=8080 y=8080", None)],
)
def test_a_named_env_var_keeps_the_rest_of_its_value(value, expected):
    result = fitted(
        [workload(f"{{{DECLARED}, env: [{{name: X, value: '{value}'}}]}}")], None, "--port", "web=9090,env=X"
    )
    assert codes(result) == ([] if expected else ["port-untold"])
    assert pod_of(result.resources[0].body)["containers"][0]["env"][0]["value"] == (expected or value)


@pytest.mark.parametrize("target", [{}, {"targetPort": 8080}, {"targetPort": "web"}])
def test_a_services_equal_port_follows_on_request(target):
    bodies = [
        told(),
        service([{"port": 8080} | target, {"port": 80, "targetPort": "web"}]),
        config_map({"url": "svc:8080"}),
    ]
    result = fitted(bodies, None, "--port", "8080=9090,with=service")
    moved = {"Service ports[0].targetPort": 9090} if target == {"targetPort": 8080} else {}
    assert beyond_the_pod(result) == {"Service ports[0].port": 9090, "ConfigMap data.url": "svc:9090"} | moved


def secret(entries):
    return thing("v1", "Secret", "s", {"data": {k: base64.b64encode(v.encode()).decode() for k, v in entries.items()}})


@pytest.mark.parametrize(
    ("other", "paths"),
    [
        (secret({"url": "postgres://me:hunter2@svc.ns.svc:8080/app"}), ["data.url"]),
        (secret({"url": "http://app-0.svc:8080"}), ["data.url"]),
        (secret({"host": "svc.ns", "port": "8080"}), ["data.port"]),
        (thing("v1", "Secret", "s", "stringData: {url: 'svc:8080'}"), ["stringData.url"]),
        (thing("test.example.com/v1", "Thing", "t", "spec: {url: 'http://svc.ns:8080'}"), ["spec.url"]),
        (secret({"url": "other-svc:8080", "port": "8080", "next": "svc:80801"}), []),
    ],
)
def test_an_address_that_cannot_follow_its_service_is_reported(other, paths):
    result = fitted([told(), service("[{port: 8080}]", "clusterIP: None"), other], None, *MOVE)
    assert [(each.code, each.path) for each in result.findings] == [("port-mention-remains", path) for path in paths]
    assert not any("hunter2" in each.text for each in result.findings)
    assert codes(fitted([told(), service("[{port: 8080}]"), other], None, *MOVE)) == []


def test_the_old_number_in_a_secret_of_the_pod_is_reported():
    bodies = [told("envFrom: [{secretRef: {name: s}}]"), secret({"SELF": "http://localhost:8080"})]
    assert codes(fitted(bodies, None, *MOVE)) == ["port-mention-remains"]


@pytest.mark.parametrize("probed", [8080, "web"])
def test_probes_that_miss_their_listener_move_onto_it(probed):
    container = data(DECLARED) | {"livenessProbe": {"httpGet": {"port": probed}}}
    body = workload(container | {"args": ["--health-probe-bind-address=:9090"]})
    [found] = checked([body])
    assert (found.code, found.fix) == ("port-dangling", "--port app:8080=9090")
    assert checked([body], *found.fix.split()) == []
    assert set(changed(fitted([body], None, *MOVE)).values()) == {9090}
    assert codes(fitted([workload(container | {"args": ["--metrics-bind-address=:9090"]})], None, *MOVE)) == [
        "port-in-use"
    ]


@pytest.mark.parametrize(
    ("text", "is_listener"),
    [
        ("stats:\n  address: 0.0.0.0:8080\n", True),
        ("server:\n  port: 8080\n", True),
        ("server {\n  listen 8080;\n}\n", True),
        ("port: 8080\nuser: app\n", False),
        ("upstream:\n  address: db:8080\n", False),
    ],
)
def test_a_listener_that_only_a_mounted_file_names(text, is_listener):
    result = fitted([workload(MOUNT, MOUNTED), config_map({"app.conf": text})], None, *MOVE)
    assert changed(result) == ({"ConfigMap data[app.conf]": text.replace("8080", "9090")} if is_listener else {})
    named = [workload("args: [--config-map=config]"), config_map({"app.conf": text})]
    assert codes(fitted(named, None, *MOVE)) == ["port-unmatched"]


@pytest.mark.parametrize(("section", "expected"), [("intake", []), ("advertise", ["port-untold"])])
def test_the_pods_own_address_sets_a_declared_port(section, expected):
    text = f"{section}:\n  endpoint: ${{env:POD_IP}}:8080\n"
    result = fitted([workload(f"{{{DECLARED}, {MOUNT}}}", MOUNTED), config_map({"c.yaml": text})], None, *MOVE)
    assert codes(result) == expected


def test_the_host_beside_a_port_is_found_after_any_number_of_other_variables():
    env = [{"name": f"OTHER_{number}", "value": "x"} for number in range(600)]
    env += data("[{name: METRICS_PORT, value: '8080'}, {name: METRICS_HOST, value: elsewhere}]")
    assert codes(fitted([workload(data(DECLARED) | {"env": env})], None, *MOVE)) == ["port-untold"]
