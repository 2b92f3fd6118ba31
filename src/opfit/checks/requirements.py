"""What the objects need and do not bring: namespaces, pull secrets, priority classes and CA bundles."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from opfit.checks.bundles import installed_by_olm, target_namespace
from opfit.checks.facts import Facts
from opfit.checks.scheduling.pods import mapping
from opfit.data.paths import lookup
from opfit.fitting import Component, Fitted, Workload
from opfit.fitting.operands import Operand, PodTemplate
from opfit.objects.catalog import Catalog
from opfit.objects.crds import CRD_GROUP, CRD_KIND
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Body
from opfit.objects.scopes import namespaced
from opfit.results.codes import Code
from opfit.results.findings import Finding, Severity, error, finding, listing, warning
from opfit.settings.ca_bundle import CA_VOLUME

_PLACEHOLDER = re.compile(r"\{\{.*\}\}|\$\(.+\)|\$\{.+\}")


def has_placeholder(*values: Any) -> bool:
    """Whether one of these texts holds something for the operator to fill in, as `{{ .Name }}` or `$(params.size)`."""
    return any(isinstance(each, str) and _PLACEHOLDER.search(each) for each in values)


def pod_field(component: Component, name: str) -> Cursor:
    """A field of its pods' spec, at the place that sets it."""
    if isinstance(component, Workload):
        return component.pod / name
    bindings, spec = (component.bindings, component.pod_spec()) if isinstance(component, Operand) else ({}, {})
    return Cursor(component.resource, bindings[name].path if name in bindings else component.path, spec.get(name))


def pull_secrets(fitted: Fitted) -> dict[tuple[str, str], Cursor]:
    """The pull secrets that pods use and the sources lack, by namespace and name."""
    used: dict[tuple[str, str], Cursor] = {}
    for component in fitted.components:
        field, namespace = pod_field(component, "imagePullSecrets"), target_namespace(component.resource)
        for name in (lookup(each, "name") for each in field.sequence):
            if name and isinstance(name, str) and not fitted.sites.known.find("Secret", name, namespace):
                used.setdefault((namespace, name), field)
    return used


def required_secrets(fitted: Fitted) -> list[tuple[str, str]]:
    """The namespace and name of each Secret whose absence from a cluster is a finding."""
    return [*pull_secrets(fitted), *(secret[:2] for secret in _secrets_of_settings(fitted))]


def _secrets_of_settings(fitted: Fitted) -> dict[tuple[str, str, str], Component]:
    """The Secrets that `proxy` and `caBundle` name, by namespace, name and setting, each with its first user."""
    used: dict[tuple[str, str, str], Component] = {}
    if fitted.profile.sets("proxy") or fitted.profile.sets("caBundle"):
        for component in fitted.components:
            settings = component.settings(fitted.profile)
            for setting in (name for name in ("proxy", "caBundle") if name in component.takes):
                for item in (item for edit in settings.of(setting) for item in edit.value):
                    name = lookup(item, "valueFrom", "secretKeyRef", "name") or lookup(item, "secret", "secretName")
                    if name:
                        used.setdefault((target_namespace(component.resource), name, setting), component)
    return used


class MountedBundle(NamedTuple):
    """The key of a ConfigMap that holds a pod's CA."""

    namespace: str
    config_map: str
    key: str


def ca_bundles(fitted: Fitted) -> dict[MountedBundle, Cursor]:
    """The CA ConfigMaps that pods mount, each with the volumes of the first such pod."""
    used: dict[MountedBundle, Cursor] = {}
    for component in fitted.components:
        volumes = pod_field(component, "volumes")
        for volume in volumes.items():
            source = volume / "configMap"
            if (volume / "name").value == CA_VOLUME and (source / "name").text:
                key = (source / "items" / 0 / "key").text
                used.setdefault(
                    MountedBundle(target_namespace(component.resource), (source / "name").text, key), volumes
                )
    return used


def check_requirements(fitted: Fitted, known: Catalog, facts: Facts) -> Iterator[Finding]:
    """Findings for what the objects need and nothing provides. `known` holds the objects of all releases."""
    for what, consequence in facts.unreadable.items():
        yield warning(Code.CLUSTER_UNREADABLE, None, f"you may not read {what}, so {consequence}")
    yield from _namespaces(fitted, known, facts)
    for (namespace, name), field in pull_secrets(fitted).items():
        if (namespace, name) in facts.missing_secrets and not known.find("Secret", name, namespace):
            message = f"the pull secret {name} is not in the namespace {namespace}, so private images cannot be pulled"
            fix = f"kubectl -n {namespace} create secret docker-registry {name} ..."
            yield warning(Code.PULL_SECRET_MISSING, field, message, fix)
    for (namespace, name, setting), component in _secrets_of_settings(fitted).items():
        if (namespace, name) in facts.missing_secrets and not known.find("Secret", name, namespace):
            message = f"the {setting}'s Secret {name} is not in the namespace {namespace}, so pods cannot start"
            code = Code.CA_BUNDLE_MISSING if setting == "caBundle" else Code.SETTING_UNREACHABLE
            # A controller may put it into each new namespace.
            report = error if namespace in (facts.namespaces or ()) else warning
            yield report(code, component.cursor, message, f"kubectl -n {namespace} create secret generic {name} ...")
    yield from _priority_classes(fitted, known, facts)
    for bundle, field in ca_bundles(fitted).items():
        yield from _ca_bundle(bundle, field, known, facts)


def _namespaces(fitted: Fitted, known: Catalog, facts: Facts) -> Iterator[Finding]:
    if facts.namespaces is None or facts.creates_namespaces:
        return
    bundled = installed_by_olm(fitted.resources)
    first_in = {
        each.default_namespace if each in bundled else each.namespace: each
        for each in reversed(namespaced(fitted.resources, [*facts.crds, *known.of_kind(CRD_KIND, CRD_GROUP)]))
    }
    for name, first in sorted(first_in.items()):
        if name and name not in facts.namespaces and not known.find("Namespace", name):
            fix = f"kubectl create namespace {name}, or install with --create-namespace"
            yield error(Code.NAMESPACE_MISSING, first, f"the namespace {name} does not exist", fix)


def _priority_classes(fitted: Fitted, known: Catalog, facts: Facts) -> Iterator[Finding]:
    if facts.priority_classes is None:
        return
    for component in fitted.components:
        field = pod_field(component, "priorityClassName")
        is_there = field.text in facts.priority_classes or known.find(
            "PriorityClass", field.text, "", "scheduling.k8s.io"
        )
        is_filled_in = isinstance(component, PodTemplate) and has_placeholder(field.text)
        if field.text and not (is_there or is_filled_in):
            message = f"the pods of {component.label} will be refused: there is no PriorityClass {field.text}"
            yield error(Code.PRIORITY_CLASS_MISSING, field, message, "create it, or set another priorityClassName")


def _ca_bundle(bundle: MountedBundle, field: Cursor, known: Catalog, facts: Facts) -> Iterator[Finding]:
    namespace, name, key = bundle
    own, live = known.find("ConfigMap", name, namespace), facts.config_map_keys.get((namespace, name))
    keys = set(live or ()) | (keys_of(own.body) if own else set())
    # An empty ConfigMap in the sources is there for an injector to fill.
    if key in keys or (own and not keys):
        return
    severity: Severity = "error"
    if own or live is not None:
        message = f"the CA bundle's ConfigMap {name} has no key {key}, so pods cannot start"
        fix = f"add it, or give --ca-bundle {name}/KEY with one of: {listing(sorted(keys))}"
    elif (namespace, name) in facts.config_map_keys or known.find("Namespace", namespace):
        message = f"the CA bundle's ConfigMap {name} is not in the namespace {namespace}, so pods cannot start"
        fix = f"add it to the sources, or run: kubectl -n {namespace} create configmap {name} --from-file={key}=FILE"
        if (namespace, name) not in facts.config_map_keys or namespace not in (facts.namespaces or [namespace]):
            # A controller such as trust-manager may put it into each new namespace.
            severity = "warning"
    else:
        return
    yield finding(severity, Code.CA_BUNDLE_MISSING, field, message, fix)


def keys_of(config_map: Body) -> set[str]:
    return {key for section in ("data", "binaryData") for key in mapping(config_map.get(section))}
