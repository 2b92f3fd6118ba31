"""What the operator's configuration gives a resource is kept when opfit fills that resource's own field."""

import pytest

from tests.recipes.fixtures import operator, resource
from tests.support.objects import TOLERATE, TOLERATION, codes, config_map, find, fitted, thing

OWN = {"key": "db", "operator": "Exists", "effect": "NoSchedule"}
AS_TEXT = "key:db, operator:Exists,effect:NoSchedule"


def reading(variable, name):
    return operator("ghcr.io/zalando/postgres-operator:v2.0.1", fields=f"env: [{{name: {variable}, value: {name}}}]")


def configuration(name):
    fields = {"configuration": {"kubernetes": {"toleration": OWN}}}
    return thing("acid.zalan.do/v1", "OperatorConfiguration", name, fields)


def cluster_after(bodies, spec="{enableConnectionPooler: true}"):
    result = fitted([*bodies, resource("acid.zalan.do", "postgresql", spec)], None, *TOLERATE)
    return find(result, "postgresql")["spec"].get("tolerations"), codes(result)


@pytest.mark.parametrize(
    ("bodies", "carried"),
    [
        ([reading("POSTGRES_OPERATOR_CONFIGURATION_OBJECT", "a"), configuration("a")], [OWN]),
        ([reading("POSTGRES_OPERATOR_CONFIGURATION_OBJECT", "a"), configuration("b")], []),
        ([configuration("a")], [OWN]),
        ([reading("CONFIG_MAP_NAME", "a"), config_map({"toleration": AS_TEXT}, "a")], [OWN]),
        ([reading("CONFIG_MAP_NAME", "ns/a"), config_map({"toleration": AS_TEXT}, "a")], [OWN]),
        ([reading("CONFIG_MAP_NAME", "a"), config_map({"toleration": AS_TEXT}, "b")], []),
        ([config_map({"toleration": AS_TEXT}, "a")], []),
    ],
)
def test_the_configured_toleration_is_carried_over(bodies, carried):
    assert cluster_after(bodies) == ([*carried, TOLERATION], [])


def test_a_cluster_with_its_own_list_never_had_it():
    assert cluster_after([configuration("a")], "{tolerations: [{key: x}]}") == ([{"key": "x"}, TOLERATION], [])


def test_one_that_cannot_be_read_is_reported():
    bodies = [reading("CONFIG_MAP_NAME", "a"), config_map({"toleration": "db"}, "a")]
    assert cluster_after(bodies) == (None, ["setting-unreachable"])
