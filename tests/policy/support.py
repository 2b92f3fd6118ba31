"""A control plane with mutating admission policies turned on, and a way to wait until it uses one."""

import itertools

from msgspec.structs import replace

from opfit.actions.export_policy import export_policy
from opfit.data.paths import assign, lookup
from tests.controller.support import apply
from tests.support.cluster import Cluster
from tests.support.objects import data, profile
from tests.support.processes import eventually

KUBE_VERSION = "1.34"
_MARKS = itertools.count()


def policy_cluster(*features, **options):
    gates = ",".join(f"{name}=true" for name in ("MutatingAdmissionPolicy", *features))
    flags = (f"--feature-gates={gates}", "--runtime-config=admissionregistration.k8s.io/v1beta1=true")
    return Cluster(apiserver_args=flags, **options)


def exported(spec, *flags, **options):
    return export_policy(profile(data(spec), *flags), kube_version=KUBE_VERSION, **options)


def only(export, *stems):
    """A part of an export. Compiling policies takes most of these tests' time."""
    return replace(
        export, objects={name: each for name, each in export.objects.items() if name.removesuffix(".yaml") in stems}
    )


def install(cluster, *exports):
    """A policy that fails is ignored, so here each is made to fail closed, which shows the cause."""
    for export in exports:
        for policy, *bindings in export.objects.values():
            if policy["kind"] != "ConfigMap":
                policy = assign(policy, ("spec", "failurePolicy"), "Fail")
            apply(cluster, policy, *bindings)
    wait_for_policies(cluster)


def wait_for_policies(cluster):
    """The API server loads policies and bindings in order, so once a new one works, so do all earlier ones."""
    name = f"mark-{next(_MARKS)}"
    add_mutation(cluster, name, "configmaps", '[JSONPatch{op: "add", path: "/data", value: {"marked": "yes"}}]')
    probe = {"metadata": {"name": name, "labels": {"mark": name}}}
    path = "/api/v1/namespaces/default/configmaps?dryRun=All"
    eventually(lambda: lookup(cluster.request("POST", path, probe)[1], "data"), "the policies", timeout=240)


def add_mutation(cluster, name, resource, expression):
    """A policy for the new objects that have the label `mark: NAME`."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": [resource], "operations": ["CREATE"]}
    spec = {
        "matchConstraints": {"resourceRules": [rule], "objectSelector": {"matchLabels": {"mark": name}}},
        "reinvocationPolicy": "Never",
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": expression}}],
    }
    common = {"apiVersion": "admissionregistration.k8s.io/v1beta1", "metadata": {"name": name}}
    apply(cluster, common | {"kind": "MutatingAdmissionPolicy", "spec": spec})
    apply(cluster, common | {"kind": "MutatingAdmissionPolicyBinding", "spec": {"policyName": name}})


def admitted(cluster, namespace, pod):
    return cluster.call("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", pod)


def pod(*images, spec="{}", **metadata):
    containers = [{"name": f"c{index}", "image": image} for index, image in enumerate(images)]
    return {"metadata": {"name": "p"} | metadata, "spec": {"containers": containers} | data(spec)}
