"""For each shipped recipe, its operator from the corpus and custom resources that switch its components on."""

from opfit.objects.reader import read_resources
from opfit.sources.load import load_sources
from tests.support import corpus

RECIPES = {
    "3scale": "0.13",
    "awx": "24.6.1",
    "camel-k": "2.10.1",
    "cert-manager": "1.21.1",
    "cloudnative-pg": "1.30.0",
    "koperator": "0.26.0",
    "prometheus-operator": "0.80.0",
    "rook": "1.20.6",
    "strimzi": "1.2.0",
    "thundernetes": "0.6.0",
}
_WRITTEN = {
    "camel-k": """
{apiVersion: camel.apache.org/v1, kind: Integration, metadata: {name: i}, spec: {traits: {quarkus: {buildMode: [native]}}}}
---
{apiVersion: camel.apache.org/v1, kind: Pipe, metadata: {name: p}, spec: {source: {uri: 'timer:t'}, sink: {uri: 'log:l'}}}
""",
    "cert-manager": """
{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: i},
 spec: {acme: {server: 'https://acme.test', privateKeySecretRef: {name: k}, solvers: [{http01: {ingress: {}}}]}}}
""",
    "cloudnative-pg": """
{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, metadata: {name: c}, spec: {instances: 3, storage: {size: 1Gi}}}
---
{apiVersion: postgresql.cnpg.io/v1, kind: Pooler, metadata: {name: p}, spec: {cluster: {name: c}, pgbouncer: {}}}
""",
    "prometheus-operator": """
{apiVersion: monitoring.coreos.com/v1, kind: Prometheus, metadata: {name: p}, spec: {version: 3.0.0, thanos: {}}}
---
{apiVersion: monitoring.coreos.com/v1, kind: Alertmanager, metadata: {name: a}, spec: {}}
---
{apiVersion: monitoring.coreos.com/v1, kind: ThanosRuler, metadata: {name: t}, spec: {version: v0.36.0}}
""",
    "rook": """
{apiVersion: ceph.rook.io/v1, kind: CephCOSIDriver, metadata: {name: ceph-cosi-driver}, spec: {}}
---
{apiVersion: ceph.rook.io/v1, kind: CephNFS, metadata: {name: nfs}, spec: {server: {active: 1}}}
""",
    "strimzi": """
{apiVersion: kafka.strimzi.io/v1, kind: Kafka, metadata: {name: k},
 spec: {kafka: {listeners: [{name: plain, port: 9092, type: internal, tls: false}]}, entityOperator: {}, kafkaExporter: {}}}
---
{apiVersion: kafka.strimzi.io/v1, kind: KafkaBridge, metadata: {name: b}, spec: {replicas: 1, bootstrapServers: 'k:9092'}}
""",
    "thundernetes": """
{apiVersion: mps.playfab.com/v1alpha1, kind: GameServerBuild, metadata: {name: g},
 spec: {titleID: t, buildID: 85ffe8da-c82f-4035-86c5-9d2b5f42d6f6, standingBy: 1, max: 2, portsToExpose: [80],
        template: {spec: {containers: [{name: game, image: 'ghcr.io/example/game:1'}]}}}}
""",
}


def _directory(recipe):
    return "awx-operator" if recipe == "awx" else recipe


def operator_of(recipe):
    return load_sources([corpus.source(_directory(recipe))])


def resources_for(recipe):
    samples = corpus.samples(_directory(recipe))
    return [*(load_sources(samples) if samples else []), *read_resources(_WRITTEN.get(recipe, ""), f"{recipe}.yaml")]
