import json
import re
import socket
import ssl
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import opfit as api
from opfit.data.patch import json_patch
from opfit.data.paths import assign
from tests.support.cli import EXAMPLE, EXAMPLE_PROFILE
from tests.support.cluster import Cluster
from tests.support.controller import Controller, install_manifests
from tests.support.objects import data, find, profile_document
from tests.support.processes import end, eventually, free_ports, spawn

SPEC = {key: value for key, value in data(Path(EXAMPLE_PROFILE).read_text())["spec"].items() if key != "components"}
DEPLOYMENT = find(api.load(EXAMPLE), "Deployment")
CONNECTIONS, REQUESTS, WORKLOADS = 8, 8000, 2000


def review(pod, number, template):
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"app-{template}-1", "uid": str(template)}
    pod = pod | {"metadata": pod["metadata"] | {"generateName": f"app-{template}-1-", "ownerReferences": [owner]}}
    request = {"uid": str(number), "operation": "CREATE", "namespace": "widgets", "object": pod}
    text = json.dumps({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
    body = re.sub(
        r"kube-api-access-\w+", f"kube-api-access-{number:05}", text.replace('"5000"', f'"{template}"')
    ).encode()
    return b"POST /mutate HTTP/1.1\r\nHost: opfit\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)


def connect(address):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context.wrap_socket(socket.create_connection(address))


def requests_per_second(address, requests, expected):
    with ExitStack() as stack:
        connections = [stack.enter_context(connect(address)) for _ in range(CONNECTIONS)]
        started = time.perf_counter()
        for first in range(0, len(requests), CONNECTIONS):
            for connection, request in zip(connections, requests[first : first + CONNECTIONS], strict=True):
                connection.sendall(request)
            for connection in connections:
                answer = connection.recv(65536)
                while not answer.endswith(b"}"):
                    answer += connection.recv(65536)
                assert expected in answer, answer
        return len(requests) / (time.perf_counter() - started)


def admission(opfit, scratch):
    """pods fitted per second over TLS, beside an empty handler on the same server"""
    with Cluster(controllers=False, scheduler=False) as cluster:
        cluster.add_namespace("widgets")
        cluster.call("POST", "/api/v1/namespaces/widgets/serviceaccounts", {"metadata": {"name": "widget-operator"}})
        template = DEPLOYMENT["spec"]["template"]
        pod = cluster.call(
            "POST",
            "/api/v1/namespaces/widgets/pods?dryRun=All",
            template | {"metadata": template["metadata"] | {"name": "p"}},
        )
        del pod["metadata"]["name"]
        install_manifests(cluster)
        cluster.apply(profile_document(SPEC | {"namespaces": ["widgets"]}))
        (scratch / "pair.pem").write_bytes(b"".join(cluster.authority.issue("empty", ["localhost"])))
        empty = ("127.0.0.1", free_ports(1)[0])
        peer = spawn(
            [
                opfit.with_name("python"),
                "-I",
                Path(__file__).with_name("empty_handler.py"),
                empty[1],
                scratch / "pair.pem",
            ],
            scratch / "log",
        )

        def answers():
            with suppress(OSError), connect(empty):
                return True

        with Controller(cluster, program=opfit) as controller:
            eventually(answers)
            for title, templates in (("pods of 100 templates", 100), ("no two pods alike", REQUESTS)):
                requests = [review(pod, number, number % templates) for number in range(REQUESTS)]
                targets = (((controller.address, 9443), b'"patch"'), (empty, b"200 OK"))
                rounds = [[requests_per_second(address, requests, mark) for address, mark in targets] for _ in range(5)]
                ours, theirs = map(statistics.median, zip(*rounds, strict=True))
                print(f"  {title:26} opfit {ours:6.0f}/s   peer {theirs:6.0f}/s   {ours / theirs:.0%}", flush=True)
        end(peer)


def reconcile(opfit, scratch):
    """2,000 Deployments fitted, beside a plain client that sends the same patches on 8 connections"""
    with Cluster(controllers=False, scheduler=False) as cluster, ThreadPoolExecutor(CONNECTIONS) as pool:

        def create(namespace):
            cluster.add_namespace(namespace)
            path = f"/apis/apps/v1/namespaces/{namespace}/deployments"
            return list(
                pool.map(
                    lambda at: cluster.call("POST", path, DEPLOYMENT | {"metadata": {"name": f"app-{at}"}}),
                    range(WORKLOADS),
                )
            )

        def send(pair):
            path = f"/apis/apps/v1/namespaces/plain/deployments/{pair[0]['metadata']['name']}"
            cluster.call("PATCH", path, pair[1], content_type="application/json-patch+json")

        create("fitted")
        install_manifests(cluster)
        with Controller(cluster, program=opfit) as controller:
            eventually(lambda: controller.metric("leader"))
            time.sleep(5)
            started = time.perf_counter()
            cluster.call(
                "POST", "/apis/opfit.dev/v1alpha1/profiles", profile_document(SPEC | {"namespaces": ["fitted"]})
            )
            eventually(lambda: controller.metric('writes_total{result="patched"}') >= WORKLOADS, timeout=600)
            ours = time.perf_counter() - started
            time.sleep(5)
            before = len(cluster.writes())
            time.sleep(15)
            at_rest = sum(each["objectRef"]["resource"] != "leases" for each in cluster.writes()[before:])
            peak = (
                int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{controller.process.pid}/status").read_text())[1]) / 1024
            )
        record = cluster.get("/apis/apps/v1/namespaces/fitted/deployments/app-0")["metadata"]["annotations"]
        plain = create("plain")
        fitted = (assign(each, ("metadata", "annotations"), record) for each in api.fit(plain, SPEC).objects)
        patches = [(old, json_patch(old, new)) for old, new in zip(plain, fitted, strict=True)]
        started = time.perf_counter()
        list(pool.map(send, patches))
        theirs = time.perf_counter() - started
    print(f"  opfit {ours:.1f} s, {peak:.0f} MB   peer {theirs:.1f} s   {ours / theirs:.2f} times the time")
    print(f"  writes in 15 s at rest, besides the lease: {at_rest}", flush=True)


BENCHES = {"admission": admission, "reconcile": reconcile}
