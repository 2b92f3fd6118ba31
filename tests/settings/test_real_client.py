"""Real clients, with a fitted container's variables and its mounted file, against loopback servers."""

import contextlib
import http.server
import shutil
import socket
import ssl
import subprocess
import sys
import threading

import pytest

from tests.support.certificates import Authority
from tests.support.objects import fitted, pod_of, workload

API_SERVER = "127.96.0.1"
PYTHON = (sys.executable, "-c", "import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().decode())")


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", "5")
        self.end_headers()
        self.wfile.write(b"hello")

    def do_CONNECT(self):
        """Whatever the name, the tunnel leads to the test's own server."""
        self.server.tunnels.append(self.path)
        with socket.create_connection(self.server.upstream) as upstream:
            self.send_response(200)
            self.end_headers()
            threading.Thread(target=relay, args=(self.connection, upstream), daemon=True).start()
            relay(upstream, self.connection)

    def log_message(self, *_):
        pass


def relay(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)


@contextlib.contextmanager
def serving(address, context=None):
    with http.server.ThreadingHTTPServer((address, 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True) if context else server.socket
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def container_environment(flags, config_map, root):
    """What the kubelet would make of the pod: the mounted keys below `root`, and the expanded variables."""
    pod = pod_of(fitted([workload()], None, *flags).resources[0].body)
    container, volumes = pod["containers"][0], {each["name"]: each for each in pod.get("volumes", ())}
    for mount in container.get("volumeMounts", ()):
        directory = root / mount["mountPath"].lstrip("/")
        directory.mkdir(parents=True)
        for item in volumes[mount["name"]]["configMap"]["items"]:
            (directory / item["path"]).write_bytes(config_map[item["key"]])
    values = {
        each["name"]: each["value"].replace("$(KUBERNETES_SERVICE_HOST)", API_SERVER) for each in container["env"]
    }
    return {name: f"{root}{value}" if value.startswith("/") else value for name, value in values.items()}


@pytest.mark.parametrize("client", [PYTHON, ("curl", "--silent", "--show-error")], ids=["python", "curl"])
def test_it_trusts_the_ca_uses_the_proxy_and_reaches_the_api_server_directly(client, tmp_path):
    if not (program := shutil.which(client[0])):
        pytest.skip(f"{client[0]} is not installed")
    authority, context = Authority(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    (tmp_path / "server.pem").write_bytes(b"".join(authority.issue("outside", ["outside.test"])))
    context.load_cert_chain(tmp_path / "server.pem")

    def get(url, env):
        return subprocess.run([program, *client[1:], url], env=env, capture_output=True, text=True, timeout=60)

    with serving("127.0.0.1", context) as outside, serving("127.0.0.1") as proxy, serving(API_SERVER) as api:
        proxy.tunnels, proxy.upstream = [], outside.server_address
        flags = ("--proxy", f"http://127.0.0.1:{proxy.server_port}")
        untrusting = container_environment(flags, {}, tmp_path)
        env = container_environment((*flags, "--ca-bundle", "corp/root"), {"root": authority.pem}, tmp_path)
        assert "certificate" in get("https://outside.test/", untrusting).stderr.lower()
        assert get("https://outside.test/", env).stdout.strip() == "hello"
        assert proxy.tunnels == ["outside.test:443"] * 2
        proxy.shutdown()
        proxy.server_close()
        assert get(f"http://{API_SERVER}:{api.server_port}/", env).stdout.strip() == "hello"
