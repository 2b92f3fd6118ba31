"""The client against a real API server: logging in as kubectl does, each verb, and each way to fail."""

import json
import sys
import threading

import pytest

from opfit.cluster.client import connect
from opfit.cluster.discovery import CONFIG_MAP, DEPLOYMENT, NODE
from opfit.cluster.errors import ApiError, ClusterError
from opfit.system.errors import InputError
from tests.support.cluster import Cluster
from tests.support.processes import free_ports


@pytest.fixture(scope="module")
def cluster():
    with Cluster(controllers=False, scheduler=False) as running:
        yield running


@pytest.fixture
def client(cluster):
    return connect(str(cluster.kubeconfig))


@pytest.fixture
def kubeconfig(cluster, tmp_path):
    def write(user=None, name="config", server=None, **context):
        config = json.loads(cluster.kubeconfig.read_text())
        config["current-context"] = config["contexts"][0]["name"] = name
        config["contexts"][0]["context"] |= context
        config["users"][0]["user"] = user or config["users"][0]["user"]
        config["clusters"][0]["cluster"] |= server or {}
        (tmp_path / name).write_text(json.dumps(config))
        return str(tmp_path / name)

    return write


def config_map(name, **data):
    metadata = {"name": name, "namespace": "default", "labels": {"set": name.partition("-")[0]}}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def plugin(script):
    return {
        "exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "args": ["-c", script]}
    }


def test_each_verb(client):
    created = client.create(CONFIG_MAP, config_map("verbs", a="1"))
    assert client.apply(CONFIG_MAP, config_map("verbs", a="2"), dry_run=True)["data"] == {"a": "2"}
    assert client.get(CONFIG_MAP, "verbs", "default")["data"] == {"a": "1"}
    assert client.patch(CONFIG_MAP, "verbs", "default", {"data": {"b": "3"}})["data"] == {"a": "1", "b": "3"}
    with pytest.raises(ApiError) as stale:
        client.replace(CONFIG_MAP, created)
    assert (stale.value.code, stale.value.reason) == (409, "Conflict")
    assert "data" not in client.get(CONFIG_MAP, "verbs", "default", metadata_only=True)
    assert client.delete(CONFIG_MAP, "verbs", "default", uid=created["metadata"]["uid"])
    assert not client.delete(CONFIG_MAP, "verbs", "default")
    assert client.get(CONFIG_MAP, "verbs", "default") is None


def test_lists_come_in_pages_and_a_watch_goes_on_from_them(client):
    for number in range(5):
        client.apply(CONFIG_MAP, config_map(f"paged-{number}", a="1"))
    pages = list(client.pages(CONFIG_MAP, "default", labels="set=paged", metadata_only=True, size=2))
    assert [len(page.items) for page in pages] == [2, 2, 1]
    assert pages[0].items[0].keys() == {"apiVersion", "kind", "metadata"}
    client.delete(CONFIG_MAP, "paged-3", "default")
    change, body = next(client.watch(CONFIG_MAP, labels="set=paged", resource_version=pages[-1].resource_version))
    assert (change, body["kind"], body["metadata"]["name"]) == ("DELETED", "ConfigMap", "paged-3")


def test_discovery(client):
    assert client.discovery.kind("apps/v1", "Deployment") == DEPLOYMENT
    assert client.discovery.preferred("", "Node") == NODE
    assert client.discovery.preferred("autoscaling", "HorizontalPodAutoscaler").api_version == "autoscaling/v2"
    assert client.discovery.kind("apiextensions.k8s.io/v1beta1", "CustomResourceDefinition") is None


def test_the_first_file_chooses_the_context_and_the_flag_beats_it(kubeconfig, monkeypatch, tmp_path):
    (tmp_path / "empty").touch()
    files = [str(tmp_path / "empty"), kubeconfig(name="one", namespace="first"), kubeconfig(name="two")]
    monkeypatch.setenv("KUBECONFIG", ":".join(files))
    assert connect().namespace == "first"
    assert connect(context="two").namespace == "default"
    with pytest.raises(InputError, match="no context three: give --context with one of: one, two"):
        connect(context="three")


def test_a_credential_plugin_logs_in(cluster, kubeconfig):
    answer = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
    script = f"print({json.dumps(answer | {'status': {'token': cluster.token}})!r})"
    assert connect(kubeconfig(plugin(script))).list(NODE).items == []


def test_a_failing_credential_plugin_is_quoted(kubeconfig):
    with pytest.raises(ClusterError, match=r"credential plugin.*session has expired"):
        connect(kubeconfig(plugin("raise SystemExit('session has expired')")))


def test_a_rotated_token_file_is_read_again(cluster, kubeconfig, tmp_path):
    (tmp_path / "token").write_text("old")
    client = connect(kubeconfig({"tokenFile": "token"}))
    with pytest.raises(ClusterError, match="expired"):
        client.list(NODE)
    (tmp_path / "token").write_text(cluster.token + "\n")
    assert client.list(NODE).items == []


def test_impersonation_is_not_ignored(cluster, kubeconfig):
    with pytest.raises(ApiError, match=r'permission denied: .*User "guest" cannot list') as refusal:
        connect(kubeconfig({"token": cluster.token, "as": "guest"})).list(NODE)
    assert refusal.value.is_denied


def test_an_unreachable_or_untrusted_server_fails_at_once(kubeconfig):
    with pytest.raises(ClusterError, match=r"cannot reach the API server at .*: connection refused"):
        connect(kubeconfig(server={"server": f"https://127.0.0.1:{free_ports(1)[0]}"})).list(NODE)
    with pytest.raises(ClusterError, match="is not trusted"):
        connect(kubeconfig(server={"tls-server-name": "another.test"})).list(NODE)


@pytest.mark.parametrize("text", ["token: 'hunter2\n- x", "[1]", "just words", "contexts: [1]", "# nothing"])
def test_a_broken_kubeconfig_is_bad_input_and_is_not_quoted(tmp_path, text):
    (tmp_path / "config").write_text(text)
    with pytest.raises(InputError, match="not a usable kubeconfig") as refusal:
        connect(str(tmp_path / "config"))
    assert "hunter2" not in str(refusal.value)


def test_a_request_outlasts_a_restart(cluster, client):
    client.create(CONFIG_MAP, config_map("lasting"))
    cluster.stop_apiserver()
    starting = threading.Thread(target=cluster.start_apiserver)
    starting.start()
    assert client.get(CONFIG_MAP, "lasting", "default")
    starting.join()
