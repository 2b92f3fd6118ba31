"""Seeded edits of objects, in the fields that opfit sets and checks. Some are harmless and some are not."""

from opfit.data.paths import ABSENT, assign
from tests.support.objects import data, service, workload

KEYS = ["a", "example.com/b", "a/b/c", "", "-a", "A.b_c", "x" * 64, "UP.example/b"]
VALUES = ["v", "", "a b", "1", "x" * 64, "-v", "V_1.x"]
PORTS = [0, 1, 80, 8080, 9090, 65535, 65536, -1, "80", "web", "Web", "a--b", "much-too-long-a-name", 2**31]
NUMBERS = [-1, 0, 1, 2, 100, 101, "1"]
AMOUNTS = ["1", "100m", "2Gi", "0", "-1", "1.5", 3, "1 Gi", "1e3", "lots", "1GB"]
OPERATORS = ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Equal", "", "in"]
BY_FIELD = {
    **dict.fromkeys(("key", "topologyKey"), KEYS),
    **dict.fromkeys(("containerPort", "hostPort", "port", "targetPort"), PORTS),
    **dict.fromkeys(("weight", "maxSkew", "minDomains", "tolerationSeconds", "replicas"), NUMBERS),
    **dict.fromkeys(("cpu", "memory", "example.com/gpu"), AMOUNTS),
    "operator": OPERATORS,
    "effect": ["NoSchedule", "NoExecute", "PreferNoSchedule", "", "Never"],
    "protocol": ["TCP", "UDP", "SCTP", "tcp", ""],
    "whenUnsatisfiable": ["DoNotSchedule", "ScheduleAnyway", "", "Fail"],
    "nodeTaintsPolicy": ["Honor", "Ignore", "honor"],
    "name": ["web", "metrics", "Web", "", "a.b", "much-too-long-a-name", "1"],
    "nodePort": [0, 1, 29999, 30000, 32767, 32768, 70000],
    "type": ["ClusterIP", "NodePort", "LoadBalancer", "Other"],
    "hostNetwork": [True, False],
}
POD_FIELDS = data("""
hostNetwork: false
priorityClassName: high
nodeSelector: {pool: infra}
tolerations: [{key: a, operator: Equal, value: v, effect: NoSchedule}, {key: b, operator: Exists, effect: NoExecute, tolerationSeconds: 1}]
topologySpreadConstraints:
  - {maxSkew: 1, minDomains: 2, topologyKey: a, whenUnsatisfiable: DoNotSchedule, nodeTaintsPolicy: Honor, labelSelector: {matchLabels: {a: v}}, matchLabelKeys: [k]}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms: [{matchExpressions: [{key: a, operator: In, values: [v]}], matchFields: [{key: metadata.name, operator: In, values: [node]}]}]
    preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: a, operator: Gt, values: ['1']}]}}]
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      - {topologyKey: a, namespaces: [ns], matchLabelKeys: [k], labelSelector: {matchExpressions: [{key: a, operator: In, values: [v]}]}}
    preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: {topologyKey: a}}]
""")
CONTAINER_FIELDS = data("""
ports: [{name: web, containerPort: 8080, hostPort: 8080, protocol: TCP}, {name: metrics, containerPort: 9090}]
livenessProbe: {httpGet: {port: 8080}}
resources: {limits: {cpu: '1', memory: 1Gi, example.com/gpu: '1'}, requests: {cpu: 100m, example.com/gpu: '1'}}
""")
OWN = [
    workload(CONTAINER_FIELDS, POD_FIELDS, replicas=1),
    service(
        "[{name: web, port: 80, targetPort: 8080, nodePort: 30000, protocol: TCP}, {name: metrics, port: 9090, targetPort: web}]",
        "{type: NodePort}",
    ),
]


def furnished(deployment):
    """A real Deployment, with every field that the mutations are about."""
    pod = deployment["spec"]["template"]["spec"]
    containers = [pod["containers"][0] | CONTAINER_FIELDS, *pod["containers"][1:]]
    return assign(deployment, ("spec", "template", "spec"), pod | POD_FIELDS | {"containers": containers})


def places(value, path):
    for step, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield (*path, step), item
        yield from places(item, (*path, step))


def is_in_scope(body, path):
    if body["kind"] == "Deployment":
        return (
            path[-1] == "replicas"
            or (len(path) > 3 and path[3] in POD_FIELDS)
            or (len(path) > 5 and path[5] in CONTAINER_FIELDS)
        )
    return body["kind"] != "Service" or path[1] in ("ports", "type")


def mutate(random, body):
    """The edited object, and what was done to it."""
    path, old = random.choice([pair for pair in places(body["spec"], ("spec",)) if is_in_scope(body, pair[0])])
    chance = random.random()
    if chance < 0.15:
        new = ABSENT
    elif isinstance(old, list):
        new = random.choice([[], old + old[:1], old[::-1], old[:1]])
    elif isinstance(old, dict):
        new = random.choice([{}, old | {random.choice(KEYS[:5]): "v"}, dict(list(old.items())[1:])])
    elif chance < 0.2:
        new = random.choice([True, 5, "text", ["x"]])
    else:
        new = random.choice(
            BY_FIELD.get(path[-1])
            or (NUMBERS + PORTS if type(old) is int else [not old] if type(old) is bool else VALUES)
        )
    return assign(body, path, new), f"{body['kind']} {'.'.join(map(str, path))} = {new!r}"[:300]
