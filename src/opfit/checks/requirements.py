"""What the objects need from the cluster and do not bring: namespaces, pull secrets and priority classes."""

from collections.abc import Iterator

from opfit.checks.facts import Facts
from opfit.data.paths import lookup
from opfit.fitting.components import Component, Workload
from opfit.fitting.custom.operand import Operand
from opfit.fitting.engine import Fitted
from opfit.objects.cursor import Cursor
from opfit.objects.scopes import namespaced
from opfit.results.codes import Code
from opfit.results.findings import Finding, error, warning


def pod_field(component: Component, name: str) -> Cursor:
    """A field of its pods' spec, at the place that sets it."""
    if isinstance(component, Workload):
        return component.pod / name
    bindings, spec = (component.bindings, component.pod_spec()) if isinstance(component, Operand) else ({}, {})
    return Cursor(component.resource, bindings[name].path if name in bindings else component.path, spec.get(name))


def pull_secrets(fitted: Fitted) -> dict[tuple[str, str], Cursor]:
    """By namespace and name, those that pods use and the sources do not hold."""
    used: dict[tuple[str, str], Cursor] = {}
    for component in fitted.components:
        field = pod_field(component, "imagePullSecrets")
        for name in (lookup(each, "name") for each in field.sequence):
            if name and isinstance(name, str) and not fitted.sites.known.find("Secret", name, component.namespace):
                used.setdefault((component.namespace, name), field)
    return used


def check_requirements(fitted: Fitted, facts: Facts) -> Iterator[Finding]:
    known = fitted.sites.known
    for what, consequence in facts.unreadable.items():
        yield warning(Code.CLUSTER_UNREADABLE, None, f"you may not read {what}, so {consequence}")
    needed = {each.namespace: each for each in reversed(namespaced(fitted.resources, facts.crds)) if each.namespace}
    for name, first in sorted(needed.items()) if facts.namespaces is not None and not facts.creates_namespaces else ():
        if name not in (facts.namespaces or ()) and not known.find("Namespace", name):
            fix = f"kubectl create namespace {name}, or install with --create-namespace"
            yield error(Code.NAMESPACE_MISSING, first, f"the namespace {name} does not exist", fix)
    for (namespace, name), field in pull_secrets(fitted).items():
        if (namespace, name) in facts.missing_secrets:
            message = f"the pull secret {name} is not in the namespace {namespace}, so private images cannot be pulled"
            yield warning(
                Code.PULL_SECRET_MISSING,
                field,
                message,
                f"kubectl -n {namespace} create secret docker-registry {name} ...",
            )
    for component in fitted.components if facts.priority_classes is not None else ():
        field = pod_field(component, "priorityClassName")
        name = field.text
        if (
            name
            and name not in (facts.priority_classes or ())
            and not known.find("PriorityClass", name, "", "scheduling.k8s.io")
        ):
            message = f"the pods of {component.label} will be refused: there is no PriorityClass {name}"
            yield error(Code.PRIORITY_CLASS_MISSING, field, message, "create it, or set another priorityClassName")
