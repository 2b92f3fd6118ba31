"""The objects of one run: the fitted ones, changed only as far as a single small node needs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from opfit.data.paths import assign, lookup
from opfit.fitting import Fitted, Workload, find_workloads, workloads_of
from opfit.objects.containers import PROBES, containers
from opfit.objects.crds import is_custom
from opfit.objects.cursor import Cursor
from opfit.objects.identity import ObjectRef
from opfit.objects.reference import Reference, parse_reference
from opfit.objects.resource import Body, Resource
from opfit.profile.images import Route, mapper_for
from opfit.sandbox.certificates import Authority
from opfit.trial.nodes import TRIAL_KEY, required_labels

# A pod may need what comes before it. Webhooks come late, since they refuse requests until their pods are Ready.
_FIRST = ("Namespace", "CustomResourceDefinition", "PriorityClass", "RuntimeClass", "StorageClass")
_LAST = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "APIService", "Job")


@dataclass
class Staging:
    """A run's objects. `early` ones come at once, and `late`, the custom resources, once the operator is Ready."""

    early: list[Resource] = field(default_factory=list)
    late: list[Resource] = field(default_factory=list)
    # The workloads that run for real.
    real: dict[ObjectRef, Resource] = field(default_factory=dict)
    # The fitted name of each image that runs, by the name under which the node has it.
    images: dict[str, str] = field(default_factory=dict)
    real_node_labels: dict[str, str] = field(default_factory=dict)


def stage(fitted: Fitted, provide: Callable[[Reference, Reference], str], *, has_probes: bool = True) -> Staging:
    """The objects to run. `provide` turns an image's fitted name and its source into the name that the node has."""
    staging, sources = Staging(), _image_sources(fitted)
    moved = {workload.resource.ref for workload, _ in fitted.former_ports}
    resources = [each.copy() for each in fitted.resources]
    for workload in find_workloads(resources):
        if runs_for_real(workload) or (workload.kind == "DaemonSet" and workload.resource.ref in moved):
            for container in containers(workload.pod):
                if wanted := parse_reference((container / "image").text):
                    name = provide(wanted, sources.get(wanted, wanted))
                    staging.images[name] = str(wanted)
                    _put(container / "image", name)
            _make_small_and_quick(workload, has_probes)
            staging.real[workload.resource.ref] = workload.resource
            staging.real_node_labels |= required_labels(workload.pod.value)
    supporting = _supporting_groups(resources)
    for resource in sorted([*resources, *_stand_ins(fitted)], key=_rank):
        is_late = is_custom(resource) and resource.group not in supporting
        (staging.late if is_late else staging.early).append(resource)
    return staging


def runs_for_real(workload: Workload) -> bool:
    spec = lookup(workload.resource.body, "spec")
    is_off = lookup(spec, "replicas") == 0 or lookup(spec, "suspend")
    return workload.kind not in ("DaemonSet", "CronJob") and not is_off and not is_custom(workload.resource)


def _image_sources(fitted: Fitted) -> dict[Reference, Reference]:
    """Where each fitted image of the workloads can be had, before anything is mirrored."""
    mapper, sources = mapper_for(fitted.profile), {}
    for workload in find_workloads(fitted.originals):
        for container in containers(workload.pod):
            if source := parse_reference((container / "image").text):
                mapped = mapper.map(source)
                pinned = replace(source, digest=mapped.pin or source.digest)
                sources[mapped.target] = mapped.target if mapped.route is Route.IN_PLACE else pinned
    return sources


def _put(place: Cursor, value: Any) -> None:
    place.resource.body = assign(place.resource.body, place.path, value)


def _make_small_and_quick(workload: Workload, has_probes: bool) -> None:
    if workload.replicas:
        _put(workload.replicas, 1)
    if workload.kind == "DaemonSet":
        tolerations = workload.pod / "tolerations"
        _put(tolerations, [*tolerations.sequence, {"key": TRIAL_KEY, "operator": "Exists"}])
    # With 0, a deleted pod would be gone before its process, which could then act in the next run.
    _put(workload.pod / "terminationGracePeriodSeconds", 1)
    for container in containers(workload.pod):
        # The kubelet would refuse pods that together ask for more than this machine has.
        if (container / "resources").mapping:
            requests = container / "resources" / "requests"
            _put(requests, requests.mapping | {"cpu": 0, "memory": 0})
        for name in PROBES:
            # A busy machine must not get the operator killed.
            if (container / name).mapping and (name != "readinessProbe" or not has_probes):
                _put(container / name, None)
        probe = next((container / name for name in ("readinessProbe", *PROBES) if (container / name).mapping), None)
        if probe and has_probes and container.path[-2] == "containers":
            often = {"initialDelaySeconds": 0, "periodSeconds": 1, "timeoutSeconds": 10, "failureThreshold": 10}
            _put(container / "readinessProbe", probe.mapping | often | {"terminationGracePeriodSeconds": None})


def _rank(resource: Resource) -> int:
    if resource.kind in _FIRST:
        return _FIRST.index(resource.kind) - len(_FIRST)
    return 2 + _LAST.index(resource.kind) if resource.kind in _LAST else int(any(workloads_of(resource)))


def _supporting_groups(resources: list[Resource]) -> set[str]:
    """The groups of the custom resources that make a Secret which a workload mounts, as a certificate's does."""
    volumes = (volume for workload in find_workloads(resources) for volume in (workload.pod / "volumes").items())
    mounted = {(volume / "secret" / "secretName").text for volume in volumes} - {""}
    return {
        each.group for each in resources if is_custom(each) and Cursor.of(each, ("spec", "secretName")).text in mounted
    }


def _stand_ins(fitted: Fitted) -> Iterator[Resource]:
    """The objects that the sources and the profile expect a cluster to have."""
    present = {(each.kind, each.namespace, each.name) for each in fitted.resources}
    present |= {(kind, "", name) for kind, _, name in present}
    namespaces = sorted({each.namespace for each in fitted.resources} - {""})
    for body in _expected(fitted, namespaces):
        resource = Resource(body)
        if (resource.kind, resource.namespace, resource.name) not in present:
            present.add((resource.kind, resource.namespace, resource.name))
            yield resource


def _expected(fitted: Fitted, namespaces: list[str]) -> Iterator[Body]:
    profile, pods = fitted.profile, [each.pod for each in find_workloads(fitted.resources)]
    yield from (_named("v1", "Namespace", name) for name in namespaces)
    for name in (*profile.values_of("priorityClassName"), *((pod / "priorityClassName").text for pod in pods)):
        if name and not name.startswith("system-"):
            yield _named("scheduling.k8s.io/v1", "PriorityClass", name) | {"value": 0}
    for name in profile.values_of("runtimeClassName"):
        yield _named("node.k8s.io/v1", "RuntimeClass", name) | {"handler": "runc"}
    for bundle in profile.values_of("caBundle"):
        for namespace in namespaces:
            data = {bundle.get("key", "ca.crt"): Authority().pem.decode()}
            if "configMap" in bundle:
                yield _named("v1", "ConfigMap", bundle["configMap"], namespace) | {"data": data}
            elif "secret" in bundle:
                yield _named("v1", "Secret", bundle["secret"], namespace) | {"stringData": data}
    for pod in pods:
        for variable in (each for container in containers(pod) for each in (container / "env").items()):
            source = (variable / "valueFrom" / "secretKeyRef").mapping
            if source and (variable / "name").text.upper().endswith("_PROXY") and profile.sets("proxy"):
                secret = _named("v1", "Secret", source["name"], pod.resource.namespace)
                yield secret | {"stringData": {source["key"]: "http://proxy.invalid"}}


def _named(api_version: str, kind: str, name: str, namespace: str = "") -> Body:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}}
