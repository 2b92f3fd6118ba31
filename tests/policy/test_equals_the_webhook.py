"""Each seeded profile goes to one namespace as a policy, and to another through the real controller."""

import json
import re
from random import Random

import pytest

from opfit.data.patch import differences
from opfit.data.paths import lookup
from tests.controller.support import kill
from tests.policy import generate
from tests.policy.support import exported, install, only, policy_cluster
from tests.support.controller import Controller, install_manifests
from tests.support.generate import SCALE
from tests.support.objects import config_map, profile_document, thing
from tests.support.processes import eventually

SEEDS = range(20 * SCALE)
PODS_OF_EACH = 15
# Compiling policies takes most of the time, so only these seeds get those for DaemonSets and ephemeral containers.
FULL_SEEDS = SEEDS[::4]
ROUTES = ("policy", "webhook")
CLASSES = [
    thing("scheduling.k8s.io/v1", "PriorityClass", "high", "value: 9", ""),
    thing("scheduling.k8s.io/v1", "PriorityClass", "low", "{value: 1, preemptionPolicy: Never}", ""),
    thing("node.k8s.io/v1", "RuntimeClass", "light", "handler: a", ""),
    thing("node.k8s.io/v1", "RuntimeClass", "heavy", "{handler: b, overhead: {podFixed: {cpu: 1}}}", ""),
]


@pytest.fixture(scope="module")
def cluster(_isolated_environment):
    with policy_cluster("ImageVolume", controllers=False, scheduler=False) as running:
        install_manifests(running)
        specs = {seed: generate.profile_spec(Random(seed)) for seed in SEEDS}
        for seed in SEEDS:
            for route in ROUTES:
                running.add_namespace(f"{route}-{seed}")
        profiles = [profile_document(specs[seed] | {"namespaces": [f"webhook-{seed}"]}, f"p{seed}") for seed in SEEDS]
        # The webhook only mounts a CA that is there.
        bundles = [config_map({"ca.crt": "pem"}, "corp", f"webhook-{seed}") for seed in SEEDS]
        running.apply(*CLASSES, *bundles, *profiles)
        exports = [exported(specs[seed] | {"namespaces": [f"policy-{seed}"]}, name=f"p{seed}") for seed in SEEDS]
        # No difference is excused: the only warnings are those about the components of custom resources.
        paths = {finding.path for export in exports for finding in export.findings}
        assert all("components" in path for path in paths - {"spec.caBundle"})
        exports = [each if seed in FULL_SEEDS else only(each, "pods") for seed, each in enumerate(exports)]
        install(running, *exports)
        with Controller(running) as controller:
            yield running
            kill(controller)


def comparable(status, answer, template=()):
    """The pod without what is random or names its route. A pod that the server refuses must be refused on both."""
    if status >= 300:
        assert "CEL" not in answer["message"] and "policy" not in answer["message"].replace('"policy-', ""), answer
        return status
    pod = lookup(answer, *template)
    annotations = {k: v for k, v in pod["metadata"].get("annotations", {}).items() if k != "opfit.dev/profiles"}
    fields = {"labels": pod["metadata"].get("labels"), "annotations": annotations, "spec": pod["spec"]}
    return json.loads(re.sub(r"kube-api-access-\w+", "kube-api-access", json.dumps(fields)))


def same_on_both(send):
    """The webhook fails open on a busy machine, so it is asked again before a difference counts."""
    by_policy = send("policy")
    if by_policy != send("webhook"):
        try:
            eventually(lambda: send("webhook") == by_policy, timeout=5, interval=1)
        finally:
            by_webhook = send("webhook")
            assert by_policy == by_webhook, list(differences(by_policy, by_webhook))
    return by_policy


@pytest.mark.parametrize("seed", SEEDS)
def test_new_pods(cluster, seed):
    random, results = Random(f"pods {seed}"), []
    for _ in range(PODS_OF_EACH):
        pod = generate.pod(random)

        def send(route, pod=pod):
            return comparable(*cluster.request("POST", f"/api/v1/namespaces/{route}-{seed}/pods?dryRun=All", pod))

        results.append(same_on_both(send))
    assert sum(isinstance(result, dict) for result in results) >= PODS_OF_EACH * 0.7


@pytest.mark.parametrize("seed", FULL_SEEDS)
def test_the_template_of_an_owned_daemon_set(cluster, seed):
    template = generate.pod(Random(f"daemon set {seed}"))
    template["metadata"] = {"labels": {"app": "own"}}
    # Without any, the policy gives the pull secrets to the pods instead.
    template["spec"].setdefault("imagePullSecrets", [{"name": "s1"}])
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": "1"}
    spec = {"selector": {"matchLabels": {"app": "own"}}, "template": template}
    body = {"metadata": {"name": "agent", "ownerReferences": [owner]}, "spec": spec}

    def send(route):
        path = f"/apis/apps/v1/namespaces/{route}-{seed}/daemonsets?dryRun=All"
        return comparable(*cluster.request("POST", path, body), ("spec", "template"))

    assert isinstance(same_on_both(send), dict)


@pytest.mark.parametrize("seed", FULL_SEEDS)
def test_ephemeral_containers(cluster, seed):
    random = Random(f"debug {seed}")
    debuggers = [generate.container(random, name) for name in ("first", "second")]
    debuggers = [{key: value for key, value in each.items() if key != "resources"} for each in debuggers]
    for route in ROUTES:
        pod = {"metadata": {"name": "web"}, "spec": {"containers": [{"name": "c", "image": "nginx"}]}}
        cluster.call("POST", f"/api/v1/namespaces/{route}-{seed}/pods", pod)

    def add(route, debugger, query=""):
        path = f"/api/v1/namespaces/{route}-{seed}/pods/web/ephemeralcontainers{query}"
        patch = {"spec": {"ephemeralContainers": [debugger]}}
        answer = cluster.call("PATCH", path, patch, content_type="application/strategic-merge-patch+json")
        return next(each for each in answer["spec"]["ephemeralContainers"] if each["name"] == debugger["name"])

    for route in ROUTES:
        add(route, debuggers[0])
    same_on_both(lambda route: add(route, debuggers[1], "?dryRun=All"))
