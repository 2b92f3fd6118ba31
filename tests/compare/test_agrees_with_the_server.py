"""What `compare` calls immutable is what the API server refuses."""

from collections import Counter
from random import Random

import pytest

from opfit.data.paths import ABSENT, assign
from tests.compare.support import compared, granted
from tests.support import generate
from tests.support.cluster import Cluster
from tests.support.objects import codes, config_map, crd, data, service, thing, workload

pytestmark = pytest.mark.slow
TEMPLATE, CLAIM = "spec.template.spec", "{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
LABELLED = {"labels": {"tier": "a"}}
SELECTORS = {"spec.selector.matchLabels.tier": [ABSENT, "a"], f"{TEMPLATE}.containers.0.image": ["a:1", "a:2"]}
# Each object, with the values that its fields may have.
CHOICES = [
    (workload(**LABELLED), SELECTORS | {"spec.replicas": [ABSENT, 2], "spec.minReadySeconds": [ABSENT, 5]}),
    (workload(kind="DaemonSet", **LABELLED), SELECTORS),
    (
        workload(kind="StatefulSet", **LABELLED),
        SELECTORS
        | {
            "spec.serviceName": [ABSENT, "a", "b"],
            "spec.podManagementPolicy": [ABSENT, "OrderedReady", "Parallel"],
            "spec.revisionHistoryLimit": [ABSENT, 10, 3],
            "spec.volumeClaimTemplates": [
                ABSENT,
                *([{"metadata": {"name": name}, "spec": data(CLAIM)}] for name in "ab"),
            ],
        },
    ),
    (
        workload(kind="Job"),
        {
            f"{TEMPLATE}.containers.0.image": ["a:1", "a:2"],
            f"{TEMPLATE}.dnsPolicy": [ABSENT, "Default"],
            "spec.completions": [1, 2],
            "spec.parallelism": [1, 2],
            "spec.backoffLimit": [ABSENT, 1],
            "spec.activeDeadlineSeconds": [ABSENT, 60],
        },
    ),
    (
        service("[{port: 80}]"),
        {"spec.clusterIP": [ABSENT, "None"], "spec.ports.0.port": [80, 81], "spec.selector.app": "ab"},
    ),
    (config_map("{a: b}"), {"immutable": [ABSENT, True], "data.a": "bc", "metadata.labels": [ABSENT, {"a": "b"}]}),
    (
        thing("v1", "Secret", "s", "data: {a: Yg==}"),
        {
            "type": [ABSENT, "Opaque", "example.com/a"],
            "immutable": [ABSENT, True],
            "data.a": ["Yg==", "Yw=="],
            "stringData": [{"b": "c"}, {"b": "d"}],
        },
    ),
    (
        thing("v1", "PersistentVolumeClaim", "c", f"spec: {CLAIM}"),
        {
            "spec.accessModes": [["ReadWriteOnce"], ["ReadWriteMany"]],
            "spec.volumeMode": [ABSENT, "Filesystem", "Block"],
            "spec.storageClassName": "ab",
        },
    ),
    (granted(None)[0], {"roleRef.name": "ab", "subjects.0.name": "ab"}),
    (granted(None, binding="RoleBinding")[0], {"roleRef.kind": ["Role", "ClusterRole"], "subjects.0.name": "ab"}),
    (
        thing("storage.k8s.io/v1", "StorageClass", "s", "provisioner: a", ""),
        {
            "provisioner": "ab",
            "reclaimPolicy": [ABSENT, "Delete", "Retain"],
            "allowVolumeExpansion": [ABSENT, True],
            "parameters": [ABSENT, {"a": "b"}],
        },
    ),
    (
        thing("storage.k8s.io/v1", "CSIDriver", "d", "spec: {}", ""),
        {"spec.attachRequired": [ABSENT, True, False], "spec.podInfoOnMount": [ABSENT, True]},
    ),
    (
        thing("scheduling.k8s.io/v1", "PriorityClass", "p", "value: 1", ""),
        {"value": [1, 2], "preemptionPolicy": [ABSENT, "Never"], "description": "ab"},
    ),
    (thing("networking.k8s.io/v1", "IngressClass", "i", "spec: {}", ""), {"spec.controller": ["a.test/a", "a.test/b"]}),
    (
        thing("node.k8s.io/v1", "RuntimeClass", "r", "{}", ""),
        {"handler": "ab", "scheduling": [ABSENT, {"nodeSelector": {"a": "b"}}]},
    ),
]
PLURALS = {
    "StorageClass": "storageclasses",
    "PriorityClass": "priorityclasses",
    "IngressClass": "ingressclasses",
    "RuntimeClass": "runtimeclasses",
}


@pytest.fixture(scope="module")
def bare_cluster(_isolated_environment):
    with Cluster(controllers=False, scheduler=False) as running:
        yield running


def with_choice(body, field, value):
    return assign(body, tuple(int(step) if step.isdecimal() else step for step in field.split(".")), value)


def applied(cluster, body, query=""):
    version, metadata = body["apiVersion"], body["metadata"]
    scope = "/namespaces/ns" if "namespace" in metadata else ""
    plural = PLURALS.get(body["kind"], f"{body['kind'].lower()}s")
    path = f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{plural}/{metadata['name']}?fieldManager=test&force=true{query}"
    return cluster.request("PATCH", path, body, content_type="application/apply-patch+yaml")


def test_on_seeded_changes(bare_cluster):
    bare_cluster.add_namespace("ns")
    verdicts, disagreements = Counter(), []
    for seed in range(200 * generate.SCALE):
        random = Random(seed)
        old, fields = random.choice(CHOICES)
        old = assign(old, ("metadata", "name"), f"object-{seed}")
        for field, values in fields.items():
            old = with_choice(old, field, random.choice(values))
        field = random.choice(list(fields))
        new = with_choice(old, field, random.choice(fields[field]))
        assert applied(bare_cluster, old)[0] == 201, old
        status, answer = applied(bare_cluster, new, "&dryRun=All")
        verdicts[status] += 1
        if (status != 200) != ("field-immutable" in codes(compared([old], [new]))):
            disagreements.append(f"seed {seed}, {old['kind']} {field}: {status} {answer.get('message', '')[:150]}")
    assert not disagreements, "\n".join(disagreements)
    assert verdicts[200] > 50 and verdicts[422] > 25


def test_the_scope_of_a_crd(bare_cluster):
    old, new = crd("{}"), crd("{}", scope="Cluster")
    bare_cluster.apply(old)
    bare_cluster.wait_for_crds()
    assert (applied(bare_cluster, new)[0], codes(compared([old], [new]))) == (422, ["field-immutable"])
