"""The files of a chart, with one template for each object."""

import base64
import json
import os
import zlib
from collections.abc import Iterator

from opfit.codec.emitter import dump
from opfit.export.helm.draft import Draft
from opfit.export.helm.images import add_images
from opfit.export.helm.namespace import KEEP, add_namespace
from opfit.export.helm.placement import add_placement
from opfit.export.helm.ports import add_ports
from opfit.export.helm.template import LOST_TEXT, Template, escaped
from opfit.export.helm.values import readme_text, schema_text, values_text
from opfit.fitting import Fitted
from opfit.fitting.operands import TextTemplate
from opfit.objects.crds import defined_kind, is_crd
from opfit.objects.reader import versions_span
from opfit.objects.resource import Resource
from opfit.objects.scopes import own_namespace
from opfit.objects.writer import write_resources
from opfit.output.names import file_names
from opfit.output.record import RECORD, Files
from opfit.results.codes import Code
from opfit.results.findings import Finding, listing, warning
from opfit.system.files import read_file

_APART = "crds-apart"
_RECORD_LIMIT = 2**20


def chart_files(fitted: Fitted, name: str, version: str, *, crds_apart: bool) -> tuple[Files, list[Finding]]:
    draft = Draft(name, fitted)
    resources = fitted.resources
    namespace = own_namespace(resources)
    for add in (add_ports, add_images, add_placement):
        add(draft)
    add_namespace(draft, namespace)
    # Helm can only create a custom resource whose CRD is there before any template is.
    used = {(each.group, each.kind) for each in resources}
    crds = list(filter(is_crd, resources))
    plain = [crd for crd in crds if crds_apart or defined_kind(crd) in used or crd.version != "v1"]
    files: dict[str, str] = {}
    for resource, file in file_names(resources).items():
        if resource in plain:
            files[f"{_APART if crds_apart else 'crds'}/{file}"] = write_resources([resource]).removeprefix("\ufeff")
        else:
            files[f"templates/{file}"] = _template_text(draft.templates[resource])
    helpers = read_file(os.path.join(os.path.dirname(__file__), "helpers.tpl")).replace('"CHART.', f'"{name}.')
    files |= {
        "Chart.yaml": dump(
            {"apiVersion": "v2", "name": name, "version": version, "description": f"The {name} operator"}
        ),
        "values.yaml": values_text(draft.values),
        "values.schema.json": schema_text(draft.values),
        "templates/_helpers.tpl": helpers.replace('"UPSTREAM_NAMESPACE"', json.dumps(namespace)).replace(
            "EXPORTED_IMAGES\n", dump(draft.exported_images)
        ),
        "README.md": readme_text(name, namespace, list(_notes(draft, crds, plain, crds_apart))),
        ".helmignore": f"{RECORD}\n{_APART}/\n",
    }
    return files, [*draft.findings, *_findings(draft, files, plain)]


def _template_text(template: Template) -> str:
    resource = template.resource
    if is_crd(resource):
        template.put(KEEP, "keep")
    source = resource.unparsed_text or ""
    versions = source[versions_span(source) or slice(0)]
    is_untouched = not any(path[:2] == ("spec", "versions") for path in template.paths)
    if is_untouched and versions.startswith("\n  versions:") and LOST_TEXT not in versions and "\r" not in versions:
        # A CRD's schemas pass through as text, which spares parsing them.
        outline = {key: value for key, value in resource.outline.items() if key != "spec"} | {
            "spec": resource.outline["spec"]
        }
        return template.text(outline) + escaped(versions[1:]).removesuffix("\n") + "\n"
    text = template.text(resource.body)
    return f"{{{{- if {template.condition} }}}}\n{text}{{{{- end }}}}\n" if template.condition else text


def _notes(draft: Draft, crds: list[Resource], plain: list[Resource], crds_apart: bool) -> Iterator[str]:
    if crds and crds_apart:
        yield f"Before each install and upgrade: `kubectl apply --server-side -f {_APART}/`."
    elif crds:
        yield "The CRDs stay after `helm uninstall`, and with them their objects."
    if plain and not crds_apart:
        yield "Helm does not upgrade what is in `crds/`. Before an upgrade: `kubectl apply --server-side -f crds/`."
    if in_text := [each.name for each in draft.sites.components if isinstance(each, TextTemplate)]:
        yield f"Values reach only the images of {listing(in_text)}, which a text holds. Set the rest at export."
    if "createNamespace" in draft.values:
        yield "Helm makes the release's own namespace without the labels in this chart's Namespace: add those yourself."


def _findings(draft: Draft, files: dict[str, str], plain: list[Resource]) -> Iterator[Finding]:
    if frozen := [crd.name for crd in plain if draft.templates[crd].paths]:
        message = f"{listing(frozen, 4)} cannot be templates, so values do not reach the images or namespace in them"
        yield warning(Code.CHART_CRD_FIXED, None, message, "set those in the profile, and keep upstream's namespace")
    # Helm stores every file in base64, and the rendered templates again, gzipped and then in base64 once more.
    stored = [text.encode() for file, text in files.items() if not file.startswith(_APART)]
    rendered = [json.dumps(text).encode() for file, text in files.items() if file.startswith("templates/")]
    size = len(zlib.compress(b"".join([*map(base64.b64encode, stored), *rendered]))) * 4 // 3
    if size > _RECORD_LIMIT * 0.98:
        message = f"Helm's record of this release would take about {size / 2**20:.1f} MiB, and its limit is 1 MiB"
        yield warning(Code.CHART_TOO_LARGE, None, message, "export with --crds-apart, and apply the CRDs with kubectl")
