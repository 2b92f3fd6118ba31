"""The policies and their bindings as objects."""

import re
from typing import Any, Literal

from opfit.export.policy.expressions import mutation, service_mutation, validation
from opfit.export.policy.subjects import EPHEMERAL_CONTAINERS, PODS, SUBJECTS, PolicySubject
from opfit.objects.builders import new_object
from opfit.objects.resource import Body
from opfit.profile.profile import Profile
from opfit.settings.ca_bundle import ca_config_map
from opfit.system.errors import InputError

Enforcement = Literal["warn", "deny"]

GROUP = "admissionregistration.k8s.io"
# Its value is the export's name, so that one selector finds all of its objects.
LABEL = "opfit.dev/policy"
_NAMESPACE_NAME = "kubernetes.io/metadata.name"


def mutating_api_version(kube_version: str) -> str:
    """The API version of mutating policies in a version of Kubernetes, by default the newest."""
    if not kube_version:
        return f"{GROUP}/v1"
    if not (match := re.fullmatch(r"v?([0-9]{1,4})\.([0-9]{1,4})(?:[-+.]\S*)?", kube_version)):
        raise InputError(f"--kube-version {kube_version}: expected a version such as 1.36 or v1.34.3")
    version = int(match[1]), int(match[2])
    if version < (1, 34):
        raise InputError(
            f"--kube-version {kube_version}: mutating admission policies need Kubernetes 1.34 or later\n"
            "fix: use `opfit controller` there, or `opfit export mirrors` for images alone"
        )
    return f"{GROUP}/v1" if version >= (1, 36) else f"{GROUP}/v1beta1"


def mutating_policies(profile: Profile, name: str, api_version: str) -> dict[str, list[Body]]:
    """Each policy with its bindings, by the kind of request that it fits."""

    def policy(suffix: str, subject: PolicySubject, spec: dict[str, Any], binding: dict[str, Any]) -> list[Body]:
        common = {
            "failurePolicy": "Ignore",
            # A webhook that runs later may add a sidecar.
            "reinvocationPolicy": "IfNeeded",
            "matchConstraints": _constraints(subject.group, [subject.resource], list(subject.operations)),
        }
        body = _object(api_version, "MutatingAdmissionPolicy", f"{name}-{suffix}", name, common | spec)
        return [body, *_bindings(body, profile, binding)]

    policies = {subject.name: policy(subject.name, subject, mutation(subject, profile), {}) for subject in SUBJECTS}
    if profile.sets("proxy"):
        # The API server runs this one for each Service in the pod's namespace.
        spec = {"paramKind": {"apiVersion": "v1", "kind": "Service"}} | service_mutation()
        every_service = {"paramRef": {"selector": {}, "parameterNotFoundAction": "Allow"}}
        policies["services"] = policy("services", PODS, spec, every_service)
    return policies


def ca_config_maps(profile: Profile, name: str) -> list[Body]:
    """The ConfigMap that pods mount, in each of the profile's namespaces, where the profile holds the certificates."""
    bundle = profile.spec.get("caBundle") or {}
    if not bundle.get("pem"):
        return []
    config = ca_config_map(bundle)
    metadata = config["metadata"] | {"labels": {LABEL: name}}
    return [config | {"metadata": metadata | {"namespace": each}} for each in sorted(set(profile.namespaces))]


def validating_policy(profile: Profile, name: str, enforcement: Enforcement) -> list[Body]:
    constraints = _constraints("", ["pods", EPHEMERAL_CONTAINERS.resource], ["CREATE", "UPDATE"])
    spec = {"failurePolicy": "Fail", "matchConstraints": constraints} | validation(profile)
    policy = _object(f"{GROUP}/v1", "ValidatingAdmissionPolicy", f"{name}-images", name, spec)
    return [policy, *_bindings(policy, profile, {"validationActions": [enforcement.capitalize(), "Audit"]})]


def _constraints(group: str, resources: list[str], operations: list[str]) -> dict[str, Any]:
    rule = {"apiGroups": [group], "apiVersions": ["v1"], "resources": resources, "operations": operations}
    return {"resourceRules": [rule]}


def _bindings(policy: Body, profile: Profile, fields: dict[str, Any]) -> list[Body]:
    name, export = policy["metadata"]["name"], policy["metadata"]["labels"][LABEL]
    bindings = []
    for binding_name, selector in zip((name, f"{name}-selected"), _namespace_selectors(profile), strict=False):
        spec = {"policyName": name, "matchResources": {"namespaceSelector": selector}} | fields
        bindings.append(_object(policy["apiVersion"], f"{policy['kind']}Binding", binding_name, export, spec))
    return bindings


def _namespace_selectors(profile: Profile) -> list[dict[str, Any]]:
    """The selectors of the profile's namespaces. One cannot say "named or selected", so there may be two."""
    named, selector = sorted(set(profile.namespaces)), profile.namespace_selector
    selectors = []
    if named:
        selectors.append({"matchExpressions": [{"key": _NAMESPACE_NAME, "operator": "In", "values": named}]})
    if selector is not None or not named:
        others = {"key": _NAMESPACE_NAME, "operator": "NotIn", "values": sorted({"kube-system", *named})}
        given = {key: value for key, value in (selector or {}).items() if value}
        selectors.append(given | {"matchExpressions": [*given.get("matchExpressions", ()), others]})
    return selectors


def _object(api_version: str, kind: str, name: str, export: str, spec: dict[str, Any]) -> Body:
    spec = {key: value for key, value in spec.items() if value}
    return new_object(api_version, kind, name, metadata={"labels": {LABEL: export}}, spec=spec)
