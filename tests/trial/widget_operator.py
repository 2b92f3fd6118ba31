"""An operator with the habits that make real ones hard to fit. It runs in the sandbox, as a pod."""

import argparse
import base64
import json
import os
import signal
import ssl
import threading
import time
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
ADMISSION = "/apis/admissionregistration.k8s.io/v1"
WIDGETS = "/apis/test.example.com/v1/namespaces/widgets/widgets"


def compiled_in(name):
    return f"quay.io/acme/{name}:2.1"


def call(method, path, body=None):
    with open(f"{ACCOUNT}/token") as token:
        headers = {"Authorization": f"Bearer {token.read()}"}
    headers["Content-Type"] = "application/merge-patch+json" if method == "PATCH" else "application/json"
    url = f"https://{os.environ['KUBERNETES_SERVICE_HOST']}{path}"
    request = urllib.request.Request(url, body and json.dumps(body).encode(), headers, method=method)
    try:
        return json.load(urllib.request.urlopen(request, context=API_TLS))
    except urllib.error.HTTPError as refusal:
        return {"code": refusal.code}


def create(widget, kind, name, spec):
    group = "batch/v1" if kind.endswith("Job") else "apps/v1"
    owner = {"apiVersion": widget["apiVersion"], "kind": "Widget", "controller": True}
    owner |= {key: widget["metadata"][key] for key in ("name", "uid")}
    metadata = {"name": f"{widget['metadata']['name']}-{name}", "ownerReferences": [owner]}
    path = f"/apis/{group}/namespaces/widgets/{kind.lower()}s"
    call("POST", path, {"metadata": metadata, "spec": spec})
    return f"{path}/{metadata['name']}"


def register_webhooks(spec):
    """Its server is to check ConfigMaps, and perhaps to change pods."""
    service = {"metadata": {"name": "server"}, "spec": {"selector": {"part": "server"}, "ports": [{"port": 443}]}}
    call("POST", "/api/v1/namespaces/widgets/services", service)
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}
    hook = {"name": "settings.test.example.com", "rules": [rule], "sideEffects": "None"}
    hook |= {"admissionReviewVersions": ["v1"], "clientConfig": {"service": {"name": "server", "namespace": "widgets"}}}
    call("POST", f"{ADMISSION}/validatingwebhookconfigurations", {"metadata": {"name": "server"}, "webhooks": [hook]})
    if spec.get("waits"):
        hook |= {"name": "mesh.test.example.com", "rules": [rule | {"resources": ["pods"]}], "failurePolicy": "Ignore"}
        call("POST", f"{ADMISSION}/mutatingwebhookconfigurations", {"metadata": {"name": "server"}, "webhooks": [hook]})


def workload(name, pod):
    labels = {"part": name}
    return {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}


def reconcile(widget):
    """It acts once on each resource, and ignores later changes."""
    spec = widget["spec"]
    # Its own toleration goes once the resource has any.
    common = {"tolerations": spec.get("putUpWith") or [{"key": "acme/reserved", "operator": "Exists"}]}
    common["imagePullSecrets"] = spec.get("credentials")
    # These two only look like an image and a selector. They are the server's business.
    env = [{"name": "DISK", "value": spec["diskImage"]}] if "diskImage" in spec else []
    env += [{"name": "SCRAPE", "value": json.dumps(spec["targetNodeSelector"])}] if "targetNodeSelector" in spec else []
    containers = [
        {"name": "server", "image": spec.get("engine", compiled_in("server")), "env": env},
        {"name": "sidecar", "image": os.environ.get("WIDGET_SIDECAR_IMAGE", compiled_in("sidecar"))},
    ]
    # An affinity arrives, but also puts the server on its node's network.
    placed = {"nodeSelector": spec.get("runOn"), "affinity": spec.get("affinity"), "hostNetwork": "affinity" in spec}
    placed["serviceAccountName"] = "operator"
    register_webhooks(spec)
    server = create(widget, "Deployment", "server", workload("server", common | placed | {"containers": containers}))
    # It asks for another tag once the registry is not its own.
    agent = spec.get("agentRepository", "quay.io/acme/agent")
    agent += ":2.1" if agent.startswith("quay.io/") else ":2.1-ubi"
    create(
        widget, "DaemonSet", "agent", workload("agent", common | {"containers": [{"name": "agent", "image": agent}]})
    )
    backup = {"restartPolicy": "Never", "containers": [{"name": "backup", "image": compiled_in("backup")}]}
    if "backup" in spec:
        backup["containers"][0]["env"] = [{"name": "KEEP", "value": str(spec["backup"]["keep"])}]
        backup["tolerations"] = spec["backup"].get("tolerations")
    override = next((each for each in spec.get("overrides", ()) if each["name"] == "backup"), {})
    backup["imagePullSecrets"] = override.get("imagePullSecrets")
    create(
        widget, "CronJob", "backup", {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": {"template": {"spec": backup}}}}
    )
    while not call("GET", server).get("status", {}).get("readyReplicas"):
        time.sleep(0.3)
    # The server starts workers from this image, and places them by `workers`.
    worker = spec.get("config", {}).get("settings", {}).get("worker-image", compiled_in("worker"))
    settings = {"metadata": {"name": "settings"}, "data": {"worker-image": worker}}
    while call("POST", "/api/v1/namespaces/widgets/configmaps", settings).get("code") == 500:
        time.sleep(0.3)
    job = {"restartPolicy": "Never", "containers": [{"name": "migrate", "image": OPTIONS.migrator_image}]}
    create(widget, "Job", f"migrate-{os.urandom(4).hex()}", {"template": {"spec": common | job}})
    ready = {"type": "Ready", "status": str(not spec.get("waits")), "message": "the server does not answer"}
    call("PATCH", f"{WIDGETS}/{widget['metadata']['name']}", {"status": {"conditions": [ready]}})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer({})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["request"]
        response, body = {"uid": request["uid"], "allowed": True}, request["object"]
        if body["kind"] == "Pod":
            proxy = {"name": "proxy", "image": os.environ.get("PROXY_IMAGE", compiled_in("proxy"))}
            patch = json.dumps([{"op": "add", "path": "/spec/containers/-", "value": proxy}])
            response |= {"patchType": "JSONPatch", "patch": base64.b64encode(patch.encode()).decode()}
        elif "legacyImage" in body["spec"] or "forbidden" in json.dumps(body["spec"]):
            response |= {"allowed": False, "status": {"message": "widgets do not put up with that"}}
        self.answer({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})

    def answer(self, body):
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


def serve(port, tls=None):
    server = HTTPServer(("", port), Handler, bind_and_activate=False)
    server.socket.bind(("", port))
    server.socket.listen()
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()


parser = argparse.ArgumentParser(formatter_class=argparse.ArgumentDefaultsHelpFormatter)
parser.add_argument("--migrator-image", default=compiled_in("migrator"), help="The image of migrations.")
parser.add_argument("--metrics-address", default=":8080", help="Where to serve metrics.")
parser.add_argument("--admin-port", default=8090, help="This is accepted, and ignored.")
OPTIONS = parser.parse_args()
signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
API_TLS = ssl.create_default_context(cafile=f"{ACCOUNT}/ca.crt")
webhook_tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
webhook_tls.load_cert_chain("/tls/tls.pem")
serve(int(OPTIONS.metrics_address.lstrip(":")))
serve(8090)
serve(9443, webhook_tls)
seen = set()
while True:
    for each in call("GET", WIDGETS).get("items", ()):
        if each["metadata"]["uid"] not in seen:
            seen.add(each["metadata"]["uid"])
            print("reconciling", each["metadata"]["name"], flush=True)
            reconcile(each)
    time.sleep(0.4)
