"""A profile's edits, made in the pod templates that other objects hold."""

import json
from difflib import SequenceMatcher

from msgspec.structs import replace

from opfit.codec.documents import Document
from opfit.codec.emitter import dump
from opfit.codec.splice import splice
from opfit.data.paths import assign
from opfit.fitting.components import Component, Workload
from opfit.fitting.context import Context
from opfit.fitting.crd_defaults import default_at
from opfit.fitting.custom.filling import fill_operands
from opfit.fitting.custom.templates import PodTemplate, TextTemplate, as_resource, documents_in, template_component
from opfit.fitting.discovery import Sites
from opfit.fitting.pods import fit_workload
from opfit.fitting.run import Run
from opfit.objects.containers import containers
from opfit.objects.cursor import Cursor
from opfit.profile.profile import Profile, Settings
from opfit.results.changes import Cause, Site
from opfit.results.codes import Code
from opfit.results.findings import listing, warning
from opfit.settings.setting import Edit, Target
from opfit.settings.table import ADMISSION_HINT


def fit_templates(run: Run, components: list[Component]) -> None:
    for component in components:
        if isinstance(component, PodTemplate):
            _write_defaults(run, component)
            _fit_template(run, component, run.settings(component))
        elif isinstance(component, TextTemplate):
            _fit_text(run, component)


def _write_defaults(run: Run, template: PodTemplate) -> None:
    """Write out the CRD's defaults that the edits would end, so that they are merged with them."""
    crd = run.sites.known.crd_of(template.resource)
    for edit in run.settings(template).edits:
        field = template.pod / edit.field
        if edit.target is Target.POD and edit.value and field.value is None:
            default = default_at(crd, template.resource, field.path)
            for path, value in (default.beside | {field.path: default.value}).items():
                if value is not None and Cursor.of(template.resource, path).value is None:
                    run.log.set(Cursor.of(template.resource, path), value, Cause(edit.setting.name))


def _fit_template(run: Run, template: Workload, settings: Settings) -> None:
    def reaches(edit: Edit) -> bool:
        if edit.target in (Target.CONTAINER, Target.EVERY_CONTAINER):
            return any(containers(template.pod))
        return edit.setting.name in template.takes

    fit_workload(run, template, replace(settings, edits=tuple(filter(reaches, settings.edits))))
    if missed := [edit.setting.name for edit in settings.edits if edit.value is not None and not reaches(edit)]:
        message = f"{listing(missed)} cannot reach {template.label}: its pod template has no place for it"
        run.findings.append(warning(Code.SETTING_UNREACHABLE, template.cursor, message, ADMISSION_HINT))


def _fit_text(run: Run, template: TextTemplate) -> None:
    """Fit the document as an object of its own, and then write each setting's work into the text."""
    document = documents_in(template.cursor.text)[template.document]
    resource = as_resource(document)
    resource.namespace = template.namespace
    pod = replace(template_component(Cursor.of(resource, template.inner)), name=template.name)
    inner = Run(_Alone(pod, run.sites), run.profile)
    if isinstance(pod, PodTemplate):
        _fit_template(inner, pod, run.settings(template))
    else:
        fill_operands(inner, [pod])
    run.log.blocked += (Site.of(template.cursor).change(each.new, each.cause) for each in inner.log.blocked)
    for found in inner.findings:
        message = found.message.replace(pod.label, template.label)
        run.findings.append(warning(found.code, template.cursor, message, found.fix))
    replayed = as_resource(document)
    for change in inner.log.changes:
        replayed.body = assign(replayed.body, change.site.path, change.new)
        _write(run, template, replayed.body["template"], change.cause)


class _Alone(Sites):
    """The sites of a document that has one component to fit. The objects around it can still be read."""

    def __init__(self, component: Component, around: Sites) -> None:
        super().__init__([], Context(is_whole=around.context.is_whole), Profile())
        self.known, self.components = around.known, [component]


def _write(run: Run, template: TextTemplate, value: object, cause: Cause) -> None:
    """Write a document back. Only the lines that differ are recorded, since the rest may be long or private."""
    text = template.cursor.text
    documents = documents_in(text)
    start = 0
    for document in documents[: template.document + 1]:
        start = text.index(document.text, start) + len(document.text)
    document = documents[template.document]
    start -= len(document.text)
    old, new = document.text.splitlines(keepends=True), _rewritten(document, value).splitlines(keepends=True)
    changes = []
    for kind, first, last, new_first, new_last in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind != "equal":
            span = start + sum(map(len, old[:first])), start + sum(map(len, old[:last]))
            changes.append(Site(template.resource, template.path, span).change("".join(new[new_first:new_last]), cause))
    run.log.apply(changes)


def _rewritten(document: Document, value: object) -> str:
    if not document.is_json:
        return splice(document, value) or dump(value)
    stripped = document.text.strip()
    return document.text.replace(stripped, json.dumps(value, indent=2 if "\n" in stripped else None))
