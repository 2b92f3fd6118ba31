"""values.yaml, its schema, and the chart's README."""

import json
from typing import Any

from opfit.codec.emitter import dump
from opfit.export.helm.placement import COMPONENT_SETTINGS
from opfit.objects.reference import DIGEST, TAG
from opfit.profile.model import ComponentEntry
from opfit.profile.schema import json_schema

_COMMENTS = {
    "global": "imageRegistry pulls every image from under this registry, with its own host in the path:\n"
    "registry.example.com/quay.io/team/app. An image whose repository you set is taken from there instead.",
    "imagePullSecrets": "Added to every pod, as in: [{name: regcred}]",
    "images": "One entry for each image, wherever it occurs: containers, env vars, args and configuration.",
    "namespaceOverride": "The operator's namespace. Empty means the release's, or upstream's own if that is `default`.",
    "createNamespace": "Whether to create that namespace, where it is not the release's.",
    "components": "Tolerations, node selectors, affinity, spread and resources are merged into what upstream wrote.\n"
    "`ports` maps a port's original number to the one that it listens on; all that refers to it follows.",
}
_NAME = r"^[A-Za-z0-9\[][A-Za-z0-9._:/\[\]-]*$"


def values_text(values: dict[str, Any]) -> str:
    order = [*COMPONENT_SETTINGS, "ports"]
    components = {
        key: dict(sorted(own.items(), key=lambda e: order.index(e[0]))) for key, own in values["components"].items()
    }
    values = values | {"components": components}
    return "\n".join(
        "".join(f"# {line}\n" for line in comment.split("\n")) + dump({name: values[name]})
        for name, comment in _COMMENTS.items()
        if name in values
    )


def _closed(properties: dict[str, Any], **more: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "additionalProperties": False, **more}


def schema_text(values: dict[str, Any]) -> str:
    entry = json_schema(ComponentEntry)
    settings = entry["properties"]
    for name in (name for name, row in COMPONENT_SETTINGS.items() if row.json_type is str):
        settings[name] = {"anyOf": [settings[name], {"const": ""}]}
    image = {
        "repository": {"type": "string", "pattern": _NAME},
        "tag": {"type": ["string", "integer"], "pattern": f"^({TAG})?$"},
        "digest": {"type": "string", "pattern": f"^({DIGEST})?$"},
    }
    port = {"type": "integer", "minimum": 1, "maximum": 65535}

    def component(own: dict[str, Any]) -> dict[str, Any]:
        ports = _closed(dict.fromkeys(own.get("ports", ()), port), required=list(own.get("ports", ())))
        return _closed({name: ports if name == "ports" else {"$ref": f"#/$defs/{name}"} for name in own})

    properties = {
        "global": {"type": "object", "properties": {"imageRegistry": {"type": "string", "pattern": f"^$|{_NAME}"}}},
        "imagePullSecrets": settings["imagePullSecrets"],
        "images": _closed({key: {"$ref": "#/$defs/image"} for key in values["images"]}),
        "namespaceOverride": {"type": "string", "pattern": "^[-a-z0-9]*$"},
        "createNamespace": {"type": "boolean"},
        "components": _closed({key: component(own) for key, own in values["components"].items()}),
    }
    definitions = {name: settings[name] for name in COMPONENT_SETTINGS} | {
        "image": _closed(image, required=["repository"])
    }
    # A parent chart switches this one on with `enabled`.
    schema = _closed({name: properties[name] for name in values} | {"enabled": {"type": "boolean"}})
    draft = {"$schema": "http://json-schema.org/draft-07/schema#"}
    return json.dumps(draft | schema | {"$defs": definitions | entry["$defs"]}, indent=2) + "\n"


def readme_text(name: str, namespace: str, notes: list[str]) -> str:
    return (
        f"# {name}\n\nA chart made by `opfit export helm`.\n\n"
        f"    helm install {name} . --namespace {namespace or name} --create-namespace\n\n"
        "`values.yaml` lists the images, and each component's placement, replicas, resources and ports.\n\n"
        + "".join(f"- {note}\n" for note in notes)
    )
