"""The client against a real API server: logging in as kubectl does, each verb, and each way to fail."""

import base64
import json
import os
import subprocess
import sys
import threading
from urllib.parse import urlsplit

import pytest

from opfit.cluster.client import connect
from opfit.cluster.discovery import CONFIG_MAP, DEPLOYMENT, NODE
from opfit.cluster.errors import ApiError, ClusterError
from opfit.system.errors import InputError
from tests.support.cli import run
from tests.support.cluster import Cluster
from tests.support.processes import free_ports
from tests.support.proxy import Proxy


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


def plugin(script, **changes):
    command = {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "args": ["-c", script]}
    return {"exec": command | changes}


def api_port(cluster):
    return urlsplit(json.loads(cluster.kubeconfig.read_text())["clusters"][0]["cluster"]["server"]).port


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


@pytest.mark.parametrize(
    "script, changes, why",
    [
        ("raise SystemExit(3)", {}, "it ended with status 3"),
        ("print('hunter2')", {}, "its output is not an ExecCredential"),
        ("""print('{"status": {}}')""", {}, "neither a token nor a certificate"),
        ("", {"command": "./absent", "installHint": "brew install it"}, "it was not found\nfix: brew install it"),
    ],
)
def test_a_failing_credential_plugin_is_an_error(kubeconfig, script, changes, why):
    with pytest.raises(ClusterError, match=why) as refusal:
        connect(kubeconfig(plugin(script, **changes)))
    assert "hunter2" not in str(refusal.value)


_PROMPTING = """
import json, os, sys
print("Enter your token:", file=sys.stderr, flush=True)
if not json.loads(os.environ["KUBERNETES_EXEC_INFO"])["spec"]["interactive"]:
    sys.exit("nobody to ask")
print(json.dumps({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": input()}}))
"""
_LIST_NAMESPACES = (
    "import sys; from opfit.cluster.client import connect;"
    "print(connect(sys.argv[1]).request('GET', '/api/v1/namespaces'))"
)


@pytest.mark.parametrize("program", ["opfit", "kubectl"])
@pytest.mark.parametrize("mode, succeeds", [("IfAvailable", True), ("Always", True), ("Never", False)])
def test_a_plugin_can_prompt_while_stdout_is_redirected(cluster, kubeconfig, program, mode, succeeds):
    file = kubeconfig(plugin(_PROMPTING, interactiveMode=mode))
    commands = {
        "opfit": [sys.executable, "-c", _LIST_NAMESPACES, file],
        "kubectl": ["kubectl", "--kubeconfig", file, "get", "--raw", "/api/v1/namespaces"],
    }
    keyboard, terminal = os.openpty()
    os.write(keyboard, f"{cluster.token}\n".encode())
    done = subprocess.run(commands[program], stdin=terminal, capture_output=True, text=True, timeout=120)
    os.close(keyboard), os.close(terminal)
    assert "Enter your token:" in done.stderr
    assert ("kube-system" in done.stdout) == succeeds


def test_a_plugin_is_told_of_its_cluster_and_may_give_a_certificate(cluster, kubeconfig, tmp_path):
    certificate, key = cluster.authority.issue("by-plugin")
    answer = json.dumps({"status": {"clientCertificateData": certificate.decode(), "clientKeyData": key.decode()}})
    (tmp_path / "log-in").write_text('#!/bin/sh\nprintf %s "$KUBERNETES_EXEC_INFO" > "$1"; printf %s "$ANSWER"')
    (tmp_path / "log-in").chmod(0o755)
    changes = {"command": "./log-in", "args": [str(tmp_path / "told")], "env": [{"name": "ANSWER", "value": answer}]}
    client = connect(kubeconfig(plugin("", provideClusterInfo=True, **changes)))
    with pytest.raises(ApiError, match='User "by-plugin" cannot list'):
        client.list(NODE)
    told = json.loads((tmp_path / "told").read_text())["spec"]["cluster"]
    assert told["server"] == client.server
    assert base64.b64decode(told["certificate-authority-data"]) == cluster.authority.pem


@pytest.mark.parametrize("expiry, runs", [("2001-01-01T00:00:00Z", 2), ("2999-01-01T00:00:00Z", 1)])
def test_a_plugin_runs_again_only_when_its_token_has_expired(cluster, kubeconfig, tmp_path, expiry, runs):
    answer = json.dumps({"status": {"token": cluster.token, "expirationTimestamp": expiry}})
    client = connect(kubeconfig(plugin(f"open({str(tmp_path / 'runs')!r}, 'a').write('x'); print({answer!r})")))
    client.list(NODE), client.list(NODE)
    assert len((tmp_path / "runs").read_text()) == runs


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_the_kubeconfigs_proxy_takes_a_password_and_ignores_no_proxy(cluster, kubeconfig, monkeypatch, scheme):
    monkeypatch.setenv("NO_PROXY", "*")
    with Proxy(api_port(cluster), login="me:p@ss/wörd") as proxy:
        file = kubeconfig(server={"proxy-url": f"{scheme}://me:p%40ss%2Fw%C3%B6rd@{proxy.address}"})
        assert connect(file).list(NODE).items == []
        run("kubectl", "--kubeconfig", file, "get", "--raw", "/version")
        assert proxy.asked == [f"127.0.0.1:{api_port(cluster)}"] * 2
        with pytest.raises(ClusterError, match=f"through the proxy {proxy.address}") as refusal:
            connect(kubeconfig(server={"proxy-url": f"{scheme}://me:hunter2@{proxy.address}"})).list(NODE)
        assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("scheme", ["", "http://", "socks5://"])
def test_https_proxy_serves_a_remote_server_and_not_a_loopback_one(cluster, kubeconfig, monkeypatch, scheme):
    with Proxy(api_port(cluster)) as proxy:
        monkeypatch.setenv("NO_PROXY", "other.test")
        monkeypatch.setenv("HTTPS_PROXY", scheme + proxy.address)
        assert connect(kubeconfig()).list(NODE).items == []
        assert proxy.asked == []
        # Only the proxy knows this name.
        file = kubeconfig(server={"server": "https://cluster.test:6443", "tls-server-name": "127.0.0.1"})
        assert connect(file).list(NODE).items == []
        run("kubectl", "--kubeconfig", file, "get", "--raw", "/version")
        assert proxy.asked == ["cluster.test:6443"] * 2


@pytest.mark.parametrize("url", ["ftp://me:hunter2@proxy.test", "http://me:hunter2/@proxy.test", "proxy.test:3128"])
def test_an_unusable_proxy_is_bad_input_and_is_not_quoted(kubeconfig, url):
    with pytest.raises(InputError, match="proxy-url is not the URL") as refusal:
        connect(kubeconfig(server={"proxy-url": url}))
    assert "hunter2" not in str(refusal.value)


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


def test_a_client_certificate_logs_in_from_wrapped_base64_or_from_files(cluster, kubeconfig, tmp_path):
    pair = dict(zip(("client-certificate", "client-key"), cluster.authority.issue("by-certificate"), strict=True))
    for name, pem in pair.items():
        (tmp_path / name).write_bytes(pem)
    for user in (
        {name: name for name in pair},
        {f"{name}-data": base64.encodebytes(pair[name]).decode() for name in pair},
    ):
        with pytest.raises(ApiError, match='User "by-certificate" cannot list'):
            connect(kubeconfig(user)).list(NODE)


def test_the_token_of_an_oidc_provider_is_used_after_kubectl_has_renewed_it(cluster, kubeconfig, tmp_path, monkeypatch):
    file = kubeconfig({"auth-provider": {"name": "oidc", "config": {"id-token": "expired"}}})
    (tmp_path / "kubectl").write_text(f'#!/bin/sh\nsed -i s/expired/{cluster.token}/ "$KUBECONFIG"')
    (tmp_path / "kubectl").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert connect(file).list(NODE).items == []


def test_the_first_file_that_defines_a_name_wins_and_paths_are_relative_to_it(
    cluster, kubeconfig, tmp_path, monkeypatch
):
    (tmp_path / "first").mkdir()
    (tmp_path / "first" / "token").write_text(cluster.token)
    name = json.loads(cluster.kubeconfig.read_text())["users"][0]["name"]
    (tmp_path / "first" / "users").write_text(
        f"clusters: null\nusers: [{{name: {name}, user: {{tokenFile: token, exec: null}}}}]"
    )
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path}/first/users:{kubeconfig({'token': 'wrong'})}")
    assert connect().list(NODE).items == []


def test_a_pod_logs_in_with_its_service_account(cluster, tmp_path, monkeypatch):
    for name, content in (("token", cluster.token), ("namespace", "mine"), ("ca.crt", cluster.authority.pem.decode())):
        (tmp_path / name).write_text(content)
    monkeypatch.setattr("opfit.cluster.kubeconfig_files._SERVICE_ACCOUNT", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(api_port(cluster)))
    client = connect()
    assert (client.namespace, client.list(NODE).items) == ("mine", [])
