"""The kinds of pod that a run has made, each as admission leaves it, and with the resource that it was made for."""

import json
from contextlib import suppress

from opfit.audit.owners import LiveObjects, top_owner
from opfit.cluster.client import Client
from opfit.cluster.discovery import CONFIG_MAP, POD
from opfit.cluster.errors import ApiError
from opfit.data.paths import assign, lookup
from opfit.fitting import Workload, workloads_of
from opfit.fitting.image_sites import find_images
from opfit.objects.builders import new_object
from opfit.objects.containers import containers
from opfit.objects.resource import Body, Resource
from opfit.trial.observation import ImageKeys, ObservedPod, PodKey
from opfit.trial.staging import Staging
from opfit.trial.tracking import Tracker

_CONTAINER_LISTS = ("initContainers", "containers")


def observed_pods(client: Client, tracker: Tracker, staging: Staging) -> dict[PodKey, ObservedPod]:
    given, objects = {each.ref for each in staging.early}, LiveObjects(client, "")
    outermost = (
        each for each in tracker.seen() if tracker.workload_of(each) is each and not tracker.has_unseen_workload(each)
    )
    found: dict[PodKey, ObservedPod] = {}
    for workload in (
        workload for each in sorted(outermost, key=lambda each: each.name) for workload in workloads_of(each)
    ):
        resource, key = workload.resource, PodKey.of(workload.resource)
        pod = _with_fitted_names(_admitted(client, workload), staging.images)
        if resource.ref in given:
            original = next(each for each in staging.early if each.ref == resource.ref)
            if injected := _injected_part(pod, original):
                found[key] = ObservedPod(key, resource, Resource(injected), None, is_injected=True)
            continue
        observed = ObservedPod(key, resource, Resource(pod), _owner(resource, objects, staging.late))
        # Names that differ only by a number, as those of shards do, may still be those of different pods.
        while key in found and _differ(found[key], observed):
            key = key._replace(stem=f"{key.stem}+")
        found.setdefault(key, ObservedPod(key, resource, observed.pod, observed.owner))
    return found


def configured_images(
    client: Client, staging: Staging, pods: dict[PodKey, ObservedPod], known: ImageKeys | None
) -> tuple[ImageKeys, dict[PodKey, ObservedPod]]:
    """The images in the ConfigMaps that the operator has made beside its pods, each ConfigMap as a kind of pod.

    With `known`, only those keys are read, since a marker in one may no longer look like an image.
    """
    given, objects = {each.ref for each in staging.early}, LiveObjects(client, "")
    keys: ImageKeys = dict(known or {})
    found: dict[PodKey, ObservedPod] = {}
    for namespace in sorted({key.namespace for key, pod in pods.items() if pod.has_settings}):
        for config in map(Resource, client.list(CONFIG_MAP, namespace).items):
            name, data = PodKey.of(config), config.body.get("data") or {}
            if known is None and config.ref not in given:
                sites = (each.site for each in find_images([config]).images if len(each.sites) == 1)
                keys[namespace, name.stem] = [str(each.path[1]) for each in sites if not each.span]
            if held := [
                {"name": key, "image": data[key]} for key in keys.get((namespace, name.stem), ()) if key in data
            ]:
                pod = new_object("v1", POD.name, config.name, namespace, spec={"containers": held})
                owner = _owner(config, objects, staging.late)
                found[name] = ObservedPod(name, config, Resource(_with_fitted_names(pod, staging.images)), owner)
    return keys, found


def _differ(one: ObservedPod, other: ObservedPod) -> bool:
    placements = [[each.spec.get(name) for name in ("tolerations", "imagePullSecrets")] for each in (one, other)]
    return one.owner is not other.owner or one.images != other.images or placements[0] != placements[1]


def _admitted(client: Client, workload: Workload) -> Body:
    """A pod from a workload's template, by a dry run. So it also serves a CronJob, or a DaemonSet with no node."""
    resource = workload.resource
    if resource.kind == POD.name:
        return {key: value for key, value in resource.body.items() if key != "status"}
    claims = lookup(resource.body, "spec", "volumeClaimTemplates") or ()
    names = [each["metadata"]["name"] for each in claims]
    volumes = [each for each in (workload.pod / "volumes").sequence if each["name"] not in names]
    volumes += [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in names]
    owner = {"apiVersion": resource.api_version, "kind": resource.kind, "name": resource.name, "controller": True}
    metadata = (workload.template / "metadata").mapping | {
        "name": f"{resource.name[:50]}-opfit",
        "namespace": resource.namespace,
        "ownerReferences": [owner | {"uid": resource.body["metadata"]["uid"]}],
    }
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": workload.pod.mapping | {"volumes": volumes}}
    with suppress(ApiError):
        return client.create(POD, pod, dry_run=True)
    return pod


def _with_fitted_names(pod: Body, images: dict[str, str]) -> Body:
    """The pod with the fitted name of the operator's own image, which the node can have under another."""
    text = json.dumps(pod)
    for name, fitted in images.items():
        text = text.replace(f'"{name}"', f'"{fitted}"')
    renamed: Body = json.loads(text)
    return renamed


def _injected_part(pod: Body, original: Resource) -> Body | None:
    own = {(each / "name").text for workload in workloads_of(original) for each in containers(workload.pod)}
    for name in _CONTAINER_LISTS:
        pod = assign(pod, ("spec", name), [each for each in pod["spec"].get(name) or () if each["name"] not in own])
    return pod if any(pod["spec"][name] for name in _CONTAINER_LISTS) else None


def _owner(workload: Resource, objects: LiveObjects, resources: list[Resource]) -> Resource | None:
    """The resource that owns a workload, or else the one that it is named after, or else the only one."""
    top = top_owner(workload, objects)
    owners = [each for each in resources if (each.group, each.kind, each.name) == (top.group, top.kind, top.name)]
    namesakes = [each for each in resources if f"-{each.name}-" in f"-{workload.name}-"]
    ranked = sorted(owners or namesakes, key=lambda each: (each.namespace != workload.namespace, -len(each.name)))
    return ranked[0] if ranked else resources[0] if len(resources) == 1 else None
