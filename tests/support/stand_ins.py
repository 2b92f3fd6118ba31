"""What the test cluster lacks because no pod really runs: a kubelet, and operators' webhook servers."""

import contextlib
import http.client
import http.server
import json
import socket
import ssl
import tempfile
import threading

# Without a version the server waits for its cache to catch up, which it cannot on etcd 3.4 while no pod changes.
_BOUND_PODS = "/api/v1/pods?watch=1&resourceVersion=0&fieldSelector=spec.nodeName!="


class Kubelet:
    """While entered: marks bound pods Ready, finishes pods that are not meant to restart, removes Terminating ones.

    `status_of(pod)` may give a status to set instead, such as a crash, or {} to leave the pod alone.
    """

    def __init__(self, cluster, status_of=lambda pod: None):
        self._cluster, self.status_of = cluster, status_of
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._watch = None

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        while self._thread.is_alive():
            self.look_again()
            self._thread.join(0.1)

    def look_again(self):
        """Go over every pod anew, as is needed after `status_of` has changed its mind."""
        with contextlib.suppress(OSError, AttributeError):
            socket.socket.shutdown(self._watch.sock, socket.SHUT_RDWR)

    def _run(self):
        headers = {"Authorization": f"Bearer {self._cluster.control_plane_token}"}
        while not self._stopping.wait(0.05):
            self._watch = self._cluster.connect(timeout=None)
            with contextlib.closing(self._watch), contextlib.suppress(OSError, ValueError, http.client.HTTPException):
                self._watch.request("GET", _BOUND_PODS, headers=headers)
                for event in map(json.loads, self._watch.getresponse()):
                    if event.get("type") in ("ADDED", "MODIFIED"):
                        self._tend(event["object"])

    def _tend(self, pod):
        metadata, token = pod["metadata"], self._cluster.control_plane_token
        path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
        if "deletionTimestamp" in metadata:
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
            self._cluster.request("DELETE", path, options, token=token)
        elif pod["status"]["phase"] not in ("Succeeded", "Failed"):
            wanted = self.status_of(pod)
            if wanted is None:
                wanted = None if _is_ready(pod) else _healthy_status(pod)
            if wanted:
                self._cluster.request("PATCH", f"{path}/status", {"status": wanted}, token=token)


def _is_ready(pod):
    return any(each["type"] == "Ready" and each["status"] == "True" for each in pod["status"].get("conditions", []))


def _healthy_status(pod):
    runs = pod["spec"]["restartPolicy"] == "Always"
    state = {"running": {}} if runs else {"terminated": {"exitCode": 0, "reason": "Completed"}}
    since = {"lastTransitionTime": pod["metadata"]["creationTimestamp"]}
    conditions = {"PodScheduled": True, "Initialized": True, "ContainersReady": runs, "Ready": runs}
    return {
        "phase": "Running" if runs else "Succeeded",
        "conditions": [{"type": name, "status": str(holds)} | since for name, holds in conditions.items()],
        "containerStatuses": [
            {"name": each["name"], "image": each["image"], "imageID": "", "restartCount": 0, "ready": runs}
            | {"state": state}
            for each in pod["spec"]["containers"]
        ],
    }


class Webhook:
    """While entered: a TLS server on a Service's own address, where the API server will look for it.

    `answer(request)` gives an AdmissionResponse without its uid. What was asked is kept in `requests`. Its certificate is
    from the cluster's authority. A Service port below 1024 needs the right to bind one.
    """

    def __init__(self, cluster, namespace, service, port=None, answer=lambda request: {"allowed": True}):
        path = f"/api/v1/namespaces/{namespace}/services/{service}"
        spec = cluster.call("GET", path, token=cluster.control_plane_token)["spec"]
        self.address = (spec["clusterIP"], port or spec["ports"][0]["port"])
        self.answer, self.requests = answer, []
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.NamedTemporaryFile() as pair:
            pair.write(b"".join(cluster.authority.issue(service, [f"{service}.{namespace}.svc"])))
            pair.flush()
            self._tls.load_cert_chain(pair.name)

    def __enter__(self):
        self._server = http.server.ThreadingHTTPServer(self.address, _Review)
        self._server.socket = self._tls.wrap_socket(
            self._server.socket, server_side=True, do_handshake_on_connect=False
        )
        self._server.webhook = self
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class _Review(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        self.server.webhook.requests.append(request)
        if review["kind"] == "ConversionReview":
            converted = [each | {"apiVersion": request["desiredAPIVersion"]} for each in request["objects"]]
            response = {"result": {"status": "Success"}, "convertedObjects": converted}
        else:
            response = self.server.webhook.answer(request)
        body = json.dumps(review | {"response": response | {"uid": request["uid"]}}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
