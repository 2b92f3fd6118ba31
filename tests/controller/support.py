import signal

from opfit.cluster.discovery import Kind
from opfit.controller.cache import Key, as_cached
from opfit.controller.reconciling.plan import LiveObject
from opfit.data.paths import assign
from tests.support.controller import HOME
from tests.support.objects import data, pod_of, profile_document
from tests.support.processes import eventually

LEASE = f"/apis/coordination.k8s.io/v1/namespaces/{HOME}/leases/opfit"


class Space:
    """A namespace, with a Profile of the same name."""

    def __init__(self, cluster, name):
        self.cluster, self.name = cluster, name
        self.profile_path = f"/apis/opfit.dev/v1alpha1/profiles/{name}"
        self.deployment_path = f"/apis/apps/v1/namespaces/{name}/deployments/app"
        cluster.add_namespace(name)

    def apply(self, *bodies):
        apply(self.cluster, *(assign(each, ("metadata", "namespace"), self.name) for each in bodies))

    def path(self, plural, name):
        group = "/api/v1" if plural in ("pods", "services", "configmaps", "secrets") else "/apis/apps/v1"
        return f"{group}/namespaces/{self.name}/{plural}/{name}"

    def get(self, plural, name):
        return self.cluster.get(self.path(plural, name))

    def owned(self, body):
        """The object as an operator would make it, with an owner that the garbage collector can find."""
        uid = self.cluster.get(f"/api/v1/namespaces/{self.name}")["metadata"]["uid"]
        return owned(body, "Namespace", self.name, uid)

    def findings(self):
        return [(each["object"], each["code"]) for each in self.status()["findings"]]

    def set_profile(self, spec):
        """Returns once the controller has acted on it."""
        apply(self.cluster, profile_document({"namespaces": [self.name]} | data(spec), self.name))
        generation = self.cluster.get(self.profile_path)["metadata"]["generation"]
        eventually(lambda: self.status().get("observedGeneration") == generation, "the Profile's status")

    def delete_profile(self):
        self.cluster.call("DELETE", self.profile_path)

    def status(self):
        return self.cluster.get(self.profile_path).get("status", {})

    def template(self):
        return pod_of(self.cluster.get(self.deployment_path))

    def edit_template(self, fields, manager="kubectl-edit"):
        self.cluster.call(
            "PATCH", f"{self.deployment_path}?fieldManager={manager}", {"spec": {"template": {"spec": fields}}}
        )

    def pods(self):
        return [
            each
            for each in self.cluster.get(f"/api/v1/namespaces/{self.name}/pods")["items"]
            if "deletionTimestamp" not in each["metadata"]
        ]

    def admitted(self, pod, dry_run=True, **metadata):
        body = pod | {"metadata": pod["metadata"] | {"namespace": self.name} | metadata}
        return self.cluster.call("POST", f"/api/v1/namespaces/{self.name}/pods" + "?dryRun=All" * dry_run, body)


def apply(cluster, *bodies):
    """Does what `kubectl apply --server-side --force-conflicts` does, without starting it."""
    for body in bodies:
        version, metadata = body["apiVersion"], body["metadata"]
        plural = f"{body['kind'].lower()}s".replace("policys", "policies").replace("classs", "classes")
        scope = f"/namespaces/{metadata['namespace']}" if metadata.get("namespace") else ""
        path = f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{plural}/{metadata['name']}"
        cluster.call(
            "PATCH", f"{path}?fieldManager=kubectl&force=true", body, content_type="application/apply-patch+yaml"
        )


def kill(controller):
    """Ends the controller at once, and frees its lease, so that the next one need not wait."""
    controller.stop(signal.SIGKILL)
    controller.cluster.request("DELETE", LEASE)


def becomes(read, expected):
    try:
        eventually(lambda: read() == expected, timeout=40)
    except TimeoutError:
        # This shows the difference. After a success, a second look could find that the state has moved on.
        assert read() == expected


def cached(body):
    """The key and the cache's entry for an object, as if it had come from the API server."""
    metadata = {"resourceVersion": "1", "uid": body["metadata"]["name"]} | body["metadata"]
    kind = Kind(body["apiVersion"], body["kind"], f"{body['kind'].lower()}s", True)
    return Key(kind, metadata["namespace"], metadata["name"]), as_cached(body | {"metadata": metadata})


def subject(body, **fields):
    return LiveObject(*cached(body), live=body, original=body, **fields)


def owned(body, kind="ConfigMap", name="owner", uid="1", api_version="v1"):
    owner = {"apiVersion": api_version, "kind": kind, "name": name, "uid": uid}
    return assign(body, ("metadata", "ownerReferences"), [owner])
