"""Awkward charts through every route. Each gives the objects that `render` gives, or a finding that says why not.

A new route is one more function in ROUTES, and a new awkward input one more row of INPUTS.
"""

import json
import re
from pathlib import Path

import pytest

from opfit.codec.emitter import dump
from opfit.codec.loader import load
from opfit.data.patch import differences
from opfit.data.paths import lookup
from tests.export.in_process import opfit
from tests.export.values.support import chart, post_rendered
from tests.fleet.support import write_fleet, write_profile
from tests.support import tools
from tests.support.cli import objects, run
from tests.support.objects import TOLERATION, as_yaml, profile_document, thing, write

PROFILE = {"tolerations": [TOLERATION], "images": {"mirrors": [{"to": "m.test"}]}}
VALUES = "{tolerations: [], image: quay.io/acme/app:1}"
GENERATED = re.compile(r"generated-\w{16}")


def deployment(name, container="", pod=""):
    return f"""
apiVersion: apps/v1
kind: Deployment
metadata: {{name: {name}, namespace: "{{{{ .Release.Namespace }}}}"}}
spec:
  selector: {{matchLabels: {{app: {name}}}}}
  template:
    metadata: {{labels: {{app: {name}}}}}
    spec:
      tolerations: {{{{ toJson .Values.tolerations }}}}
      {pod}
      containers:
        - name: main
          image: "{{{{ .Values.image }}}}"
          {container}
"""


def other(api_version, kind, name, fields, annotations="{}"):
    metadata = f'{{name: {name}, namespace: "{{{{ .Release.Namespace }}}}", annotations: {annotations}}}'
    return f"apiVersion: {api_version}\nkind: {kind}\nmetadata: {metadata}\n{fields}\n"


def hook(event):
    return other("v1", "ConfigMap", event, "data: {image: '{{ .Values.image }}'}", f"{{helm.sh/hook: {event}}}")


BINDING = """
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects:
- kind: ServiceAccount
  name: app
  namespace:
"""
# The templates, and the finding that has to be given where the objects cannot be the same.
INPUTS = {
    "hooks": ([hook("pre-install"), hook("pre-delete")], None),
    "generated": ([deployment("generated", 'env: [{name: KEY, value: "generated-{{ randAlpha 16 }}"}]')], None),
    "repeated-env": ([deployment("repeated", "env: [{name: A, value: a}, {name: A, value: $(A)b}]")], "env-duplicate"),
    "blank-subject": ([other("rbac.authorization.k8s.io/v1", "RoleBinding", "app", BINDING)], None),
    "nulls": ([deployment("nulls", "env:\n          resources: {limits: null}", "nodeSelector:")], None),
}


def helm_template(source, namespace, *flags, helm=3):
    """What an install would create, which leaves out the hooks of a deletion."""
    text = run(tools.program("helm", helm), "template", "app", source, "-n", namespace, *flags).stdout
    return [each for each in objects(text) if lookup(each, "metadata", "annotations", "helm.sh/hook") != "pre-delete"]


def fitting(*command, namespace):
    return opfit(*command, "chart", "--name", "app", "-n", namespace, "-p", "profile.yaml")


def by_render(namespace, cluster):
    done = fitting("render", namespace=namespace)
    return objects(done.stdout), done


def by_post_renderer(namespace, cluster):
    done = opfit("plugin", "post-render", "-p", "profile.yaml", input=as_yaml(*helm_template("chart", namespace)))
    return objects(done.stdout), done


def by_krm_function(namespace, cluster):
    given = {"items": helm_template("chart", namespace), "functionConfig": profile_document(PROFILE)}
    done = opfit("plugin", "krm", input=dump({"kind": "ResourceList", **given}))
    return load(done.stdout)["items"], done


def by_exported_chart(namespace, cluster):
    done = fitting("export", "helm", "--out", "exported-chart", namespace=namespace)
    return helm_template("exported-chart", namespace), done


def by_overlay(namespace, cluster):
    done = fitting("export", "kustomize", "--out", "overlay", namespace=namespace)
    return objects(run("kustomize", "build", "overlay").stdout), done


def by_values(namespace, cluster):
    done = fitting("export", "values", "--out", "fitted-values.yaml", namespace=namespace)
    return helm_template("chart", namespace, "--values=fitted-values.yaml"), done


def by_flux(namespace, cluster):
    spec = {"spec": {"chart": {"spec": {"chart": "app", "version": "1.0.0"}}}}
    write(Path("release.yaml"), thing("helm.toolkit.fluxcd.io/v2", "HelmRelease", "app", spec, namespace))
    done = opfit("export", "flux", "release.yaml", "--chart", "chart", "-p", "profile.yaml")
    [release] = objects(done.stdout)
    values = write(Path("flux-values.yaml"), release["spec"].get("values", {}))
    return post_rendered(release, as_yaml(*helm_template("chart", namespace, f"--values={values}")), Path("post")), done


def by_fleet_tree(namespace, cluster):
    write_fleet([{"name": "app", "namespace": namespace, "sources": [{"chart": "./chart"}]}], profiles=["profile.yaml"])
    done = opfit("fleet", "render", "--out", "tree", env={"OPFIT_CACHE": "cache"})
    return objects(run("kustomize", "build", "tree/default/app").stdout), done


def by_install(namespace, cluster):
    done = fitting("install", "--no-wait", "--skip-checks", namespace=namespace)
    listed = json.loads(cluster.kubectl("get", "deployments,configmaps,rolebindings", "-n", namespace, "-ojson").stdout)
    live = [each for each in listed["items"] if each["metadata"]["name"] != "kube-root-ca.crt"]
    return [each | {"metadata": {key: each["metadata"][key] for key in ("name", "namespace")}} for each in live], done


# The install comes last, because the server's answers to the others are for an empty namespace.
ROUTES = [
    by_post_renderer,
    by_krm_function,
    by_exported_chart,
    by_overlay,
    by_values,
    by_flux,
    by_fleet_tree,
    by_install,
]


def as_stored(bodies, cluster):
    """What a server-side apply makes of the objects, without their metadata. None if it refuses one."""
    arguments = ("apply", "--server-side", "--force-conflicts", "--dry-run=server", "-ojson", "--filename=-")
    done = cluster.kubectl(*arguments, input=as_yaml(*bodies), check=False)
    if done.returncode:
        return None
    answer = json.loads(GENERATED.sub("generated", done.stdout))
    return {
        f"{each['kind']}/{each['metadata']['name']}": {key: each.get(key) for key in ("spec", "data", "subjects")}
        for each in answer.get("items", [answer])
    }


@pytest.mark.parametrize("excuse", dict.fromkeys(excuse for _, excuse in INPUTS.values()))
def test_every_route_gives_the_same_objects_or_a_finding(excuse, cluster, tmp_path, monkeypatch):
    """The inputs that have the same excuse, or none, share a chart."""
    monkeypatch.chdir(tmp_path)
    name, templates = excuse or "same", [each for own, code in INPUTS.values() if code == excuse for each in own]
    chart(Path("chart"), VALUES, deployment("app"), *templates)
    write_profile("profile.yaml", PROFILE)
    cluster.add_namespace(name)
    expected = as_stored(by_render(name, cluster)[0], cluster)
    pod = expected["Deployment/app"]["spec"]["template"]["spec"]
    assert (pod["tolerations"], pod["containers"][0]["image"]) == ([TOLERATION], "m.test/quay.io/acme/app:1")

    differing = {}
    for route in ROUTES:
        bodies, done = route(name, cluster)
        # Only a route that leaves the rendering to upstream's chart has an excuse.
        is_excused = route in (by_values, by_flux) and f"[{excuse}]" in done.stderr
        if (stored := as_stored(bodies, cluster)) != expected and not is_excused:
            differing[route.__name__] = [path for path, _, _ in differences(expected, stored)]
    assert differing == {}
