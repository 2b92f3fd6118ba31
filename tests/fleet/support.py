"""Fleets of the tests' own, in the working directory."""

import contextlib
import functools
import http.server
import json
import os
import threading
from pathlib import Path

from opfit.data.paths import ABSENT, assign
from opfit.fleet.load import load_fleet
from opfit.fleet.render import render_fleet
from opfit.fleet.tree import write_tree
from opfit.output.writer import writing
from tests.fleet.forked import forked_opfit
from tests.support import tools
from tests.support.cli import opfit, run
from tests.support.objects import as_yaml, data, profile_document, thing, workload, write

GENERATED_SECRET = """
apiVersion: v1
kind: Secret
metadata: {name: password}
stringData: {password: {{ randAlphaNum 16 | quote }}, user: {{ .Values.user | default "admin" }} }
"""


def write_fleet(releases, clusters=None, **spec):
    """A release's namespace is its name, unless it says otherwise."""
    spec["releases"] = [{"namespace": each["name"]} | each for each in data(releases)]
    spec |= {"clusters": data(clusters)} if clusters else {}
    return write(Path("opfit.yaml"), thing("opfit.dev/v1alpha1", "Fleet", "platform", {"spec": spec}, ""))


def patch_of(kind, op, path, value):
    return {"target": {"kind": kind}, "patch": json.dumps([{"op": op, "path": path, "value": value}])}


def write_profile(name, spec):
    return write(Path(name), profile_document(spec))


def write_app(name, container="{}", pod="{}", **options):
    return write(Path(f"{name}.yaml"), workload(container, pod, name, namespace="", **options))


def write_chart(name, *templates, version="1.0.0", image="example.com/app:1"):
    """A Deployment whose replicas are a value, beside the given templates."""
    write(Path(name, "Chart.yaml"), {"apiVersion": "v2", "name": name, "version": version})
    write(Path(name, "values.yaml"), {"replicas": 1})
    deployment = as_yaml(workload({"image": image}, name=name, namespace="")) + "  replicas: {{ .Values.replicas }}\n"
    Path(name, "templates").mkdir(exist_ok=True)
    for index, text in enumerate((deployment, *templates)):
        Path(name, "templates", f"{index}.yaml").write_text(text)
    return Path(name)


def fleet(*arguments, **options):
    """With `env`, opfit starts afresh."""
    return (opfit if options.keys() - {"status", "cwd"} else forked_opfit)("fleet", *arguments, **options)


def rendered_into(directory, **options):
    """`fleet render --write-secrets` in this process. A fleet with errors is not written."""
    with writing(directory, write_secrets=True) as writer:
        rendered = render_fleet(load_fleet("opfit.yaml"), directory=directory, write_secrets=True, **options)
        if rendered.ok:
            write_tree(rendered, writer)
    return rendered


def tree(directory="out"):
    return {
        str(path.relative_to(directory)): path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()
    }


def without_guards(body):
    """An object of the tree without the annotations that are there for Flux and Argo CD."""
    own = (body["metadata"].get("annotations") or {}).items()
    rest = {key: value for key, value in own if not key.startswith(("kustomize.toolkit.", "argocd.argoproj."))}
    return assign(body, ("metadata", "annotations"), rest or ABSENT)


def publish(chart, directory, url):
    run("helm", "package", chart, "--destination", directory)
    run("helm", "repo", "index", directory, "--url", url)


class _Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(directory):
    """Gives the URL."""
    Path(directory).mkdir(exist_ok=True)
    handler = functools.partial(_Quiet, directory=os.path.abspath(directory))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def counting_helm(monkeypatch):
    """Puts a helm on PATH that notes each `helm template`. Gives a function that returns and forgets their releases."""
    log, program = Path("helm.log").absolute(), Path("bin", "helm").absolute()
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\n[ "$1" = template ] && echo "$@" >> {log}\nexec {tools.program("helm")} "$@"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")

    def rendered():
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return sorted(line.split()[-2] for line in lines)

    return rendered
