"""Ports that a recipe or the move itself says how to set."""

import pytest

from opfit.fitting import Context
from opfit.fitting.port_moves import suggestions
from opfit.recipes.library import load_recipes
from tests.support.objects import changed, codes, config_map, data, fitted, pod_of, thing, workload, write

WEB = {"name": "web", "port": 8080, "arg": "--acme={port}"}
BY_ENV = {"name": "web", "port": 8080, "env": "ACME"}
DECLARED = {"ports": [{"name": "web", "containerPort": 8080}]}


@pytest.fixture
def moved(tmp_path):
    def move(option, container, flag="web=9090"):
        spec = {"versions": ["1"], "containers": [{"match": {"image": "app"}, "ports": [option]}]}
        path = write(tmp_path / "recipe.yaml", thing("opfit.dev/v1alpha1", "Recipe", "acme", {"spec": spec}, ""))
        return fitted([workload(container)], None, "--port", flag, context=Context(recipes=load_recipes([str(path)])))

    return move


def container_of(result, index=0):
    return pod_of(result.resources[0].body)["containers"][index]


@pytest.mark.parametrize(
    ("option", "before", "after"),
    [
        (WEB, "args: [run]", "args: [run, --acme=9090]"),
        (WEB, "args: [--acme=7000]", "args: [--acme=9090]"),
        (WEB, "command: [sh, -c, run --acme=7000]", "command: [sh, -c, run --acme=9090]"),
        (BY_ENV, "{}", "env: [{name: ACME, value: '9090'}]"),
        (BY_ENV, "env: [{name: ACME, value: '7000'}]", "env: [{name: ACME, value: '9090'}]"),
    ],
)
def test_a_recipes_option_is_set_or_added(moved, option, before, after):
    result = moved(option, before)
    assert (codes(result), container_of(result)) == ([], {"name": "main", "image": "example.com/app:1"} | data(after))


@pytest.mark.parametrize("container", ["args: [--acme=0]", "args: [--acme=off]"])
def test_an_option_that_is_switched_off_is_no_listener(moved, container):
    assert codes(moved(WEB, container)) == ["port-unmatched"]


def test_a_recipes_option_is_not_used_where_this_release_has_the_port_elsewhere(moved):
    assert codes(moved(WEB, "{args: [run], ports: [{name: web, containerPort: 7000}]}", "8080=9090")) == [
        "port-unmatched"
    ]


def test_a_fixed_port_is_refused_with_the_recipes_reason_and_no_guess(moved):
    result = moved({"port": 8080, "fixed": "it is compiled in"}, "args: [--leader-elect]", "8080=9090")
    assert [each.message.endswith("it is compiled in") for each in result.findings] == [True]
    assert suggestions(result.sites.ports().listeners[0]) == []


def test_an_arg_cannot_be_added_to_a_script_and_may_replace_the_images_command(moved):
    assert codes(moved(WEB, "command: [sh, -c, run]")) == ["port-untold"]
    assert codes(moved(WEB, "{}")) == ["port-arg-replaces-cmd"]


def test_a_named_arg_that_a_script_has_already_moves_there():
    body = workload(DECLARED | {"command": ["sh", "-c", "run --port=8080"]})
    result = fitted([body], None, "--port", "web=9090,arg=--port={port}")
    assert (codes(result), container_of(result)["command"][2]) == ([], "run --port=9090")


def test_a_named_env_var_that_came_from_elsewhere_is_replaced():
    body = workload(DECLARED | data("env: [{name: X, valueFrom: {secretKeyRef: {name: s, key: k}}}]"))
    assert container_of(fitted([body], None, "--port", "web=9090,env=X"))["env"] == [{"name": "X", "value": "9090"}]


def test_in_a_named_file_only_the_certain_place_moves():
    container = DECLARED | {"volumeMounts": [{"name": "c", "mountPath": "/c"}]}
    bodies = [workload(container, "volumes: [{name: c, configMap: {name: config}}]")]
    result = fitted(
        [*bodies, config_map({"f": "port: 8080\nsize: 8080"})], None, "--port", "web=9090,configMap=config/f"
    )
    assert result.resources[1].body["data"]["f"] == "port: 9090\nsize: 8080"


def test_a_config_map_that_only_another_container_mounts_is_not_read():
    bodies = [workload(DECLARED, "volumes: [{name: c, configMap: {name: config}}]"), config_map({"f": "port: 8080"})]
    assert codes(fitted(bodies, None, "--port", "web=9090")) == ["port-untold"]


def test_a_move_may_name_its_container():
    body = workload(DECLARED, "containers: [{name: side, image: i}]")
    result = fitted([body], "ports: [{from: web, to: 9090, env: X, container: side}]")
    assert container_of(result, 1)["env"] == [{"name": "X", "value": "9090"}]
    assert codes(fitted([body], "ports: [{from: web, to: 9090, env: X, container: no-such}]")) == [
        "container-unmatched"
    ]


@pytest.mark.parametrize(
    ("first", "annotations", "index"),
    [("main", {}, 0), ("kube-rbac-proxy", {}, 1), ("main", {"kubectl.kubernetes.io/default-container": "side"}, 1)],
)
def test_a_port_that_only_a_service_names_is_the_default_containers(first, annotations, index):
    body = workload({"name": first}, "containers: [{name: side, image: i}]", annotations=annotations)
    service = thing("v1", "Service", "s", "spec: {selector: {app: app}, ports: [{port: 8080}]}")
    assert f"Deployment containers[{index}].env" in changed(fitted([body, service], None, "--port", "8080=9090,env=X"))


def test_a_port_that_only_a_service_names_is_the_containers_that_sets_it():
    body = workload("{}", "containers: [{name: side, image: i, env: [{name: API_PORT, value: '8080'}]}]")
    service = thing("v1", "Service", "s", "spec: {selector: {app: app}, ports: [{port: 8080}]}")
    assert len(container_of(fitted([body, service], None, "--port", "8080=9090,env=X"), 1)["env"]) == 2


def test_a_refusal_names_an_uncertain_value_and_offers_no_flag_for_a_part_of_one():
    body = workload(DECLARED | {"env": [{"name": "OPTIONS", "value": "open=8080 size=1"}]})
    [refusal] = fitted([body], None, "--port", "web=9090").findings
    assert ("the number appears in open" in refusal.message, "unverified" in refusal.fix) == (True, False)
