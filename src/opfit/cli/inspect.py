from typing import Any

import click

from opfit.actions.release import Release
from opfit.actions.render import render
from opfit.cli.options import output_option, release_options
from opfit.cli.output import emit, emit_json, report, table
from opfit.data.paths import format_path
from opfit.fitting.components import Component, Workload
from opfit.fitting.custom.operand import Operand
from opfit.fitting.discovery import Sites, discover
from opfit.fitting.ports.configure import is_configurable
from opfit.fitting.ports.listeners import Listener
from opfit.fitting.ports.survey import Reach
from opfit.results.changes import Site


@click.command("inspect")
@release_options
@output_option("text", "json")
def command(release: Release, output: str) -> None:
    """List an operator's components, images and ports: what can be set, and where it stands.

    With a profile, it describes the fitted objects.
    """
    fitted = render(release)
    report(fitted.findings)
    found = _describe(discover(fitted.resources, fitted.sites.context, release.profile))
    if output == "json":
        emit_json(found)
    else:
        emit(_tables(found))


def _where(site: Site) -> dict[str, str]:
    return {"object": site.resource.label, "path": format_path(site.path)}


def _describe(sites: Sites) -> dict[str, list[dict[str, Any]]]:
    reach, (found, known) = Reach(sites.ports()), sites.images()
    return {
        "components": [_component(component) for component in sites.components],
        "images": [{"reference": str(image.reference), **_where(image.site)} for image in found.images],
        "compiledImages": [
            {"reference": str(image.reference), "recipe": image.recipe, **_where(image.site)}
            for image in (known.compiled if known else ())
        ],
        "leftAlone": [{"text": site.value, **_where(site)} for site in (*found.left_alone, *found.unreadable)],
        "ports": [_port(listener, reach) for listener in reach.survey.listeners],
    }


def _component(component: Component) -> dict[str, Any]:
    note = ""
    if isinstance(component, Operand) and not component.is_running:
        note = f"not run by {component.ignored_by}" if component.ignored_by else "its section is absent"
    return {
        "name": component.name,
        "kind": component.kind,
        "namespace": component.namespace or None,
        "object": component.resource.label,
        "settings": list(component.takes),
        "workload": isinstance(component, Workload),
        "note": note,
    }


def _port(listener: Listener, reach: Reach) -> dict[str, Any]:
    return {
        "component": listener.workload.name,
        "port": listener.number,
        "name": listener.name,
        "sites": [_where(site) for site in reach.sites(listener)],
        "movable": is_configurable(listener),
    }


def _tables(found: dict[str, list[dict[str, Any]]]) -> str:
    def takes(each: dict[str, Any]) -> str:
        settings = "all settings" if each["workload"] else ", ".join(each["settings"]) or "no setting"
        return settings + (f" ({each['note']})" if each["note"] else "")

    sections: dict[tuple[str, ...], list[tuple[object, ...]]] = {
        ("COMPONENT", "KIND", "NAMESPACE", "TAKES"): [
            (each["name"], each["kind"], each["namespace"] or "-", takes(each)) for each in found["components"]
        ],
        ("IMAGE", "OBJECT", "PATH"): [(each["reference"], each["object"], each["path"]) for each in found["images"]],
        ("COMPILED-IN IMAGE", "OBJECT", "RECIPE"): [
            (each["reference"], each["object"], each["recipe"]) for each in found["compiledImages"]
        ],
        ("LEFT ALONE", "OBJECT", "PATH"): [(each["text"], each["object"], each["path"]) for each in found["leftAlone"]],
        ("PORT", "NAME", "COMPONENT", "SITES", "MOVES"): [
            (p["port"], p["name"] or "-", p["component"], len(p["sites"]), "yes" if p["movable"] else "needs an arg")
            for p in found["ports"]
        ],
    }
    return "\n".join(table(header, rows) for header, rows in sections.items() if rows) or "No components or images.\n"
