"""What the install tests share."""

from tests.support.cli import opfit
from tests.support.objects import write


class Releases:
    """Installs objects as a release in a namespace of their own."""

    def __init__(self, cluster, namespace, directory):
        self.cluster, self.namespace, self.source = cluster, namespace, directory / "source.yaml"
        cluster.add_namespace(namespace)

    def arguments(self, verb, bodies, *flags, name="demo"):
        own = [each | {"metadata": {k: v for k, v in each["metadata"].items() if k != "namespace"}} for each in bodies]
        return [verb, write(self.source, *own), "--name", name, "-n", self.namespace, *flags]

    def install(self, bodies, *flags, name="demo", **options):
        return opfit(*self.arguments("install", bodies, *flags, name=name), **options)

    def diff(self, bodies, *flags, **options):
        return opfit(*self.arguments("diff", bodies, *flags), **options)

    def uninstall(self, *flags, **options):
        return opfit("uninstall", "demo", "-n", self.namespace, *flags, **options)

    def path(self, plural, name=""):
        groups = {"deployments": "apps/v1", "jobs": "batch/v1"}
        root = f"/apis/{groups[plural]}" if plural in groups else "/api/v1"
        return f"{root}/namespaces/{self.namespace}/{plural}/{name}".rstrip("/")

    def get(self, plural, name):
        return self.cluster.get(self.path(plural, name))

    def names(self, plural):
        found = {each["metadata"]["name"] for each in self.cluster.get(self.path(plural))["items"]}
        return found - {"kube-root-ca.crt"}


def writes_during(cluster, action):
    before = len(cluster.writes())
    action()
    return [f"{each['verb']} {each['requestURI']}" for each in cluster.writes()[before:]]
