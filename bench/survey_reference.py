"""What a bundle says, read with PyYAML and nothing of opfit's, so that the survey can judge opfit by it."""

import re
from pathlib import Path

import yaml

_POD_RESOURCES = {
    "": {"pods", "replicationcontrollers"},
    "apps": {"deployments", "statefulsets", "daemonsets", "replicasets"},
    "extensions": {"deployments", "daemonsets", "replicasets"},
    "batch": {"jobs", "cronjobs"},
    "apps.openshift.io": {"deploymentconfigs"},
    "operators.coreos.com": {"subscriptions"},
}


def read_objects(text):
    """Every scalar is read as text. CRDs are left out, as they are large and say nothing of permissions."""
    parts = re.split(r"^---.*$", text, flags=re.MULTILINE)
    wanted = (part for part in parts if not re.search(r"^kind: \W?CustomResourceDefinition", part, re.MULTILINE))
    return [each for part in wanted if isinstance(each := yaml.load(part, yaml.CBaseLoader), dict)]


def read_bundle(directory):
    files = sorted(each for each in Path(directory, "manifests").iterdir() if each.suffix in (".yaml", ".yml", ".json"))
    return [each for file in files for each in read_objects(file.read_text(encoding="utf-8-sig"))]


def get(value, *keys):
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def items(value, *keys):
    found = get(value, *keys)
    return found if isinstance(found, list) else []


def csv_of(objects):
    return next(each for each in objects if each.get("kind") == "ClusterServiceVersion")


def related_images(objects):
    return sorted({get(each, "image") for each in items(csv_of(objects), "spec", "relatedImages")} - {None, ""})


def declares_disconnected(objects):
    annotations = get(csv_of(objects), "metadata", "annotations")
    older = "disconnected" in str(get(annotations, "operators.openshift.io/infrastructure-features")).lower()
    return older or str(get(annotations, "features.operators.openshift.io/disconnected")).lower() == "true"


def pod_creators(objects):
    """The names of the deployments whose account may create pods or workloads."""
    strategy = get(csv_of(objects), "spec", "install", "spec")
    accounts = {
        get(entry, "serviceAccountName") or "default"
        for entry in items(strategy, "permissions") + items(strategy, "clusterPermissions")
        if any(map(_creates_pods, items(entry, "rules")))
    }
    roles = {(each.get("kind"), get(each, "metadata", "name")): items(each, "rules") for each in objects}
    for binding in (each for each in objects if str(each.get("kind")).endswith("RoleBinding")):
        role = get(binding, "roleRef", "kind"), get(binding, "roleRef", "name")
        if role[1] in ("cluster-admin", "admin", "edit") or any(map(_creates_pods, roles.get(role, ()))):
            accounts |= {get(subject, "name") for subject in items(binding, "subjects")}
    names = []
    for deployment in items(strategy, "deployments"):
        pod = get(deployment, "spec", "template", "spec")
        if (get(pod, "serviceAccountName") or get(pod, "serviceAccount") or "default") in accounts:
            names.append(deployment["name"])
    return names


def _creates_pods(rule):
    if items(rule, "resourceNames") or not {"create", "*"} & set(items(rule, "verbs")):
        return False
    groups, resources = set(items(rule, "apiGroups")), set(items(rule, "resources"))
    return any(groups & {group, "*"} and resources & {*names, "*"} for group, names in _POD_RESOURCES.items())


def effective_words(objects):
    """The words in what an operator can read: its deployments and the bundle's other objects, but not its listing."""
    csv = csv_of(objects)
    others = [each for each in objects if each is not csv]
    return {word for text in _texts([get(csv, "spec", "install"), others]) for word in re.findall(r"[\w.:/@-]+", text)}


def _texts(value):
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif value:
        yield value
