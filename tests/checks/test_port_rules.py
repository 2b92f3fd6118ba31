"""The rules of the koperator recipe."""

import pytest

import opfit
from opfit.sources.load import load_sources
from tests.support import corpus
from tests.support.kafka import BAD, BAD_PATHS, L, kafka_cluster


def errors(body, **options):
    return [each for each in opfit.check([body], **options).findings if each.severity == "error"]


def test_all_errors_come_in_one_run_in_upstreams_order():
    found = errors(BAD)
    assert [(each.code, each.path) for each in found] == list(
        zip(["port-duplicate"] * 2 + ["port-range"] * 2, BAD_PATHS, strict=True)
    )
    assert found[0].message == f"{BAD_PATHS[0]}: Duplicate value: 29095"
    assert [each.message.split(" for brokers ")[1] for each in found[2:]] == ["[1 200]", "[200]"]
    assert "Invalid value: 65535: invalid external listener starting port number" in found[2].message


START, TARGET = (f"{L}.externalListeners[0].{name}" for name in ("externalStartingPort", "ingressControllerTargetPort"))


@pytest.mark.parametrize(
    ("listener", "spec", "expected"),
    [
        ({}, {}, []),
        ({"containerPort": 29092}, {}, [("port-duplicate", f"{L}.externalListeners[0].containerPort", "29092")]),
        ({"externalStartingPort": 0}, {}, [("port-range", START, "[0]")]),
        ({"externalStartingPort": 29091}, {"ingressController": "istioingress"}, [("port-conflict", START, "[1]")]),
        ({"externalStartingPort": 8080}, {}, [("port-conflict", START, "[0 1]")]),
        ({"externalStartingPort": 8080}, {"ingressController": "istioingress"}, []),
        (None, {"envoyConfig": {"adminPort": 8080}}, [("port-conflict", "spec.envoyConfig.adminPort", "(8080)")]),
        ({"ingressControllerTargetPort": 8081}, {}, [("port-conflict", TARGET, "admin port (8081)")]),
        ({"ingressControllerTargetPort": 8080}, {}, [("port-conflict", TARGET, "health-check port (8080)")]),
        ({"ingressControllerTargetPort": 8080, "accessMethod": "NodePort"}, {}, []),
        ({"anyCastPort": 19091}, {}, [("port-conflict", f"{L}.externalListeners[0].anyCastPort", "(19090)")]),
        ({"anyCastPort": 70000}, {}, [("port-range", f"{L}.externalListeners[0].anyCastPort", "65535")]),
    ],
)
def test_each_rule(listener, spec, expected):
    found = errors(kafka_cluster([] if listener is None else [listener], **spec))
    assert [
        (each.code, each.path, each.message[-len(end) :]) for each, (_, _, end) in zip(found, expected, strict=True)
    ] == expected


def test_node_ports_must_be_in_range_and_not_overlap():
    listeners = [{"accessMethod": "NodePort", "externalStartingPort": start} for start in (32600, 32601)]
    found = errors(kafka_cluster(listeners), node_port_range=range(30000, 32768))
    assert [(each.code, each.message.split()[-1]) for each in found] == [
        ("node-port-range", "[200]"),
        ("port-conflict", "[0]"),
        ("node-port-range", "[200]"),
    ]


def test_letting_kubernetes_choose_is_a_warning():
    report = opfit.check([kafka_cluster([{"accessMethod": "NodePort", "externalStartingPort": 0}])])
    assert report.ok
    assert "port-discouraged" in [each.code for each in report.findings]


@corpus.needs_corpus
def test_the_schema_has_its_own_bounds():
    body = kafka_cluster([{"containerPort": 89092, "externalStartingPort": 65536}])
    found = opfit.check([*load_sources([corpus.source("koperator")]), body]).findings
    assert [each.path for each in found if each.code == "schema-value"] == [
        f"{L}.externalListeners[0].containerPort",
        START,
    ]
