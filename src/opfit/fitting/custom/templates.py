"""Pod templates inside other objects, as components: among a resource's fields, or in YAML or JSON text."""

import re
from collections.abc import Iterator
from typing import Any

from opfit.codec.documents import Document, split_documents
from opfit.data.paths import Path, lookup
from opfit.fitting.components import POD_SETTINGS, Component, Workload
from opfit.fitting.custom.operand import POD_FIELDS, Operand, pod_bindings, settings_taken
from opfit.fitting.custom.pod_specs import component_words, is_daemon, pod_specs_in, takes_any_field
from opfit.fitting.entries import is_prose, words_of
from opfit.objects.crds import properties, schema_at
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.recipes.conditions import item_name
from opfit.settings.setting import Target
from opfit.settings.table import SETTINGS
from opfit.system.errors import InputError

_TEMPLATE_SETTINGS = tuple(name for name in POD_SETTINGS if name != "ports")
_CONTAINERS = re.compile(r"""containers(?:\\?["'])?\s*:\s*(?:\[|-\s|\{[{%]|#)""")
_IMAGE = re.compile(r"""image(?:\\?["'])?\s*:""")


class PodTemplate(Workload, frozen=True, eq=False):
    """A template that an operator makes pods from. It may add to it, so the template need not be a whole pod."""


class TextTemplate(Component, frozen=True, eq=False):
    """A pod spec in the text at `path`. `inner` is its path in the document with the number `document`."""

    document: int
    inner: Path


def template_component(pod: Cursor, schema: Any = None) -> Component:
    """The component for a pod spec inside a resource. `schema` is that of the whole resource."""
    return _component(_name(pod.resource.name, pod), pod, schema_at(schema, *pod.path[:-1]))


def text_components(resource: Resource, section: Cursor) -> Iterator[Component]:
    """The pods in a section's texts. One that cannot be read, such as a Go template's, takes no setting."""
    for text in _texts(section):
        key = "-".join(words_of(str(text.path[-1]).rpartition(".")[0] or str(text.path[-1])))
        name = f"{resource.name}-{key}"
        pods = [(index, pod) for index, each in enumerate(documents_in(text.text)) for pod in _pods_of(each)]
        for index, pod in pods:
            own = f"{name}-{pod.resource.name or index}" if pods[0][0] != pods[-1][0] else name
            inner = _component(_name(own, pod), pod, None)
            yield TextTemplate(inner.name, resource, text.path, {}, inner.daemon, inner.takes, index, pod.path)
        if _hides_pod(text.text):
            hint = "its text shows a pod, and is no plain YAML or JSON of one: edit it"
            yield Operand(f"{name}-text" if pods else name, resource, text.path, {}, False, (), hint=hint)


def documents_in(text: str) -> list[Document]:
    """The YAML or JSON documents of a text. There are none unless all of it can be read."""
    try:
        documents = split_documents(text, "")
        return documents if all(isinstance(each.value, dict | list | None) for each in documents) else []
    except InputError:
        return []


def as_resource(document: Document) -> Resource:
    """The document's value is under a key, so that a list, or a pod spec that is the whole text, has a place too."""
    value = document.value
    identity = {key: lookup(value, key) for key in ("kind", "metadata")}
    return Resource(identity | {"template": value})


def _pods_of(document: Document) -> Iterator[Cursor]:
    return pod_specs_in(Cursor.of(as_resource(document)), None)


def _hides_pod(text: str) -> bool:
    """Whether it shows a pod that cannot be read as data: it is a template, or it holds such text itself."""
    if not (documents := documents_in(text)):
        return bool(_IMAGE.search(text))
    return any(_IMAGE.search(inner.text) for each in documents for inner in _texts(Cursor.of(as_resource(each))))


def _texts(section: Cursor) -> Iterator[Cursor]:
    if "containers" in section.text and _CONTAINERS.search(section.text):
        yield section
    for name, field in section.fields():
        if not is_prose(name):
            yield from _texts(field)
    for item in section.items():
        yield from _texts(item)


def _name(start: str, pod: Cursor) -> str:
    words, cursor = [start], Cursor.of(pod.resource)
    for step in pod.path:
        cursor = cursor / step
        words += component_words(step) if isinstance(step, str) else [item_name(cursor)]
    return "-".join(words)


def _component(name: str, pod: Cursor, schema: Any) -> Component:
    resource, daemon = pod.resource, is_daemon(pod)
    if pod.path[-1] == "spec":
        template = Cursor.of(resource, pod.path[:-1])
        labels = (template / "metadata" / "labels").mapping
        takes = _TEMPLATE_SETTINGS
        if not _has_metadata(template, schema):
            takes = tuple(name for name in takes if SETTINGS[name].target is not Target.METADATA)
        return PodTemplate(name, resource, template.path, labels, daemon, takes, template.path)
    has_one_container = len((pod / "containers").sequence) == 1 and not (pod / "initContainers").value
    bindings = {field: each for field, each in pod_bindings(pod).items() if has_one_container or field in POD_FIELDS}
    return Operand(name, resource, pod.path, {}, daemon, settings_taken(bindings), bindings=bindings, hint="edit it")


def _has_metadata(template: Cursor, schema: Any) -> bool:
    """The API server would prune labels that the schema does not name."""
    if takes_any_field(schema):
        return "metadata" in template.mapping or "template" in words_of(str(template.path[-1]))
    metadata = properties(schema).get("metadata")
    return metadata is not None and (takes_any_field(metadata) or "labels" in properties(metadata))
