import json

import pytest

from opfit.controller.reconciling.batches import Batcher
from opfit.controller.scope import Layers
from opfit.data.paths import assign
from tests.controller.support import cached, owned
from tests.support.objects import TOLERATION, config_map, custom, profile, service, thing, workload

TOLERATE = Layers(("p",), profile({"tolerations": [TOLERATION]}))
MOVE = Layers(("p",), profile({"ports": [{"from": 80, "to": 81}]}))
UNCOVERED = Layers((), profile())
SERVICE = service("[{port: 80}]")


def batches(bodies, layers, changed=None):
    objects = dict(map(cached, bodies))
    keys = changed and {key for key in objects if key.name in changed}
    return [[key.name for key in batch] for batch in Batcher().batches(objects, keys, layers)]


def recorded(body, **field):
    record = {"format": 1, "fields": [{"path": ["spec", "a"], "fitted": 1} | field]}
    return assign(body, ("metadata", "annotations"), {"opfit.dev/original": json.dumps(record)})


def test_batches_are_small_unless_a_port_moves():
    bodies = [*(workload(name=f"app-{number}") for number in range(150)), SERVICE, custom("{}")]
    assert list(map(len, batches(bodies, TOLERATE))) == [100, 50, 1]
    assert batches(bodies, TOLERATE, {"app-1", "svc"}) == [["app-1"]]
    assert list(map(len, batches(bodies, MOVE, {"svc"}))) == [151, 1]


def test_a_move_is_taken_back_together_too():
    bodies = [recorded(each, moves=["port 80=81"]) for each in (workload(), SERVICE)]
    assert batches([*bodies, workload(name="untouched")], UNCOVERED, {"svc"}) == [["app", "svc"]]


@pytest.mark.parametrize(
    ("container", "pod"),
    [
        ("{}", "{volumes: [{name: v, configMap: {name: config}}]}"),
        ("{}", "{volumes: [{name: v, projected: {sources: [{configMap: {name: config}}]}}]}"),
        ("{envFrom: [{configMapRef: {name: config}}]}", "{}"),
        ("{env: [{name: A, valueFrom: {configMapKeyRef: {name: config, key: a}}}]}", "{}"),
        ("{args: [--config-map=ns/config]}", "{}"),
        ("{}", "{initContainers: [{name: i, env: [{name: CONFIG_MAP, value: config}]}]}"),
    ],
)
def test_only_a_config_map_that_a_workload_reads_is_fitted(container, pod):
    bodies = [workload(container, pod), config_map("{}"), config_map("{}", "main")]
    assert batches(bodies, TOLERATE, {"app"}) == [["app", "config"]]
    assert batches(bodies, TOLERATE, {"config"}) == [["config"]]
    assert batches(bodies, MOVE, {"main"}) == []


def test_a_service_account_concerns_every_workload():
    account = thing("v1", "ServiceAccount", "default", "imagePullSecrets: [{name: s}]")
    assert batches([workload(), account], TOLERATE, {"default"}) == [["app"]]


def test_of_owned_objects_only_daemon_sets_and_those_that_the_controller_wrote_are_looked_at():
    fitted_before = assign(
        recorded(workload(name="ours")), ("metadata", "managedFields"), [{"manager": "opfit-controller"}]
    )
    copied = recorded(workload(name="copied"))
    bodies = map(owned, [workload(), workload(name="agent", kind="DaemonSet"), fitted_before, copied])
    assert batches(bodies, TOLERATE) == [["agent", "ours"]]


def test_labels_reach_services_and_nothing_reaches_what_is_being_deleted():
    going = assign(workload(), ("metadata", "deletionTimestamp"), "2026-01-01T00:00:00Z")
    assert batches([going, SERVICE], Layers(("p",), profile({"labels": {"a": "b"}}))) == [["svc"]]
