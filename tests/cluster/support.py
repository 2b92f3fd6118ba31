"""What the install tests share."""

import base64
import io
import json
import signal
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from types import SimpleNamespace

from opfit.cli import main
from opfit.system.errors import OpfitError
from tests.support.objects import as_yaml, config_map, write

QUICK = ("--no-wait", "--skip-checks")
MAIN = config_map({"a": "b"}, "main")


def opfit(*arguments, status=0):
    """The command line in this process, which saves half a second on each of some hundred runs."""
    handler = signal.getsignal(signal.SIGTERM)
    with tempfile.TemporaryFile("w+") as out, redirect_stdout(out), redirect_stderr(io.StringIO()) as err:
        try:
            main.opfit.main(list(map(str, arguments)))
        except SystemExit as stop:
            code = stop.code or 0
        except OpfitError as error:
            code = error.status
            err.write(f"error: {error}\n")
        finally:
            signal.signal(signal.SIGTERM, handler)
        out.seek(0)
        done = SimpleNamespace(stdout=out.read(), stderr=err.getvalue(), returncode=code)
    assert status in (None, done.returncode), f"status {done.returncode}\n{done.stderr}\n{done.stdout[-3000:]}"
    return done


def opfit_json(*arguments, **options):
    return json.loads(opfit(*arguments, "-o", "json", **options).stdout)


def write_chart(directory, templates, values=""):
    (directory / "templates").mkdir(parents=True, exist_ok=True)
    (directory / "Chart.yaml").write_text("{apiVersion: v2, name: c, version: 1.0.0}")
    (directory / "values.yaml").write_text(values)
    (directory / "templates" / "all.yaml").write_text(templates)
    return directory


def hook(body, events, weight=0, policy=""):
    annotations = {"helm.sh/hook": events, "helm.sh/hook-weight": str(weight)}
    annotations |= {"helm.sh/hook-delete-policy": policy} if policy else {}
    return body | {"metadata": {"name": body["metadata"]["name"], "annotations": annotations}}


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

    def chart(self, templates, values=""):
        """Writes a chart with this one file of templates, and gives the arguments that name it and the release."""
        directory = write_chart(self.source.with_name("chart"), templates, values)
        return directory, "--name", "demo", "-n", self.namespace

    def kubectl(self, *arguments, bodies=()):
        return self.cluster.kubectl("-n", self.namespace, *arguments, input=as_yaml(*bodies))

    def secret(self, name):
        data = self.get("secrets", name).get("data", {})
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def path(self, plural, name=""):
        groups = {"deployments": "apps/v1", "statefulsets": "apps/v1", "jobs": "batch/v1"}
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


def refused(releases, bodies, *flags):
    """What an install says that must stop before its first write."""
    said = []
    assert writes_during(releases.cluster, lambda: said.append(releases.install(bodies, *flags, status=1).stderr)) == []
    return said[0]
