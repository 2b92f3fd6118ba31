"""`inspect`: what can be set in a release's objects, and what is not known of its operators."""

from typing import Any

from msgspec import Struct

from opfit.actions.loading import Hooks, load_release
from opfit.actions.release import Release
from opfit.data.paths import format_path
from opfit.fitting import Component, Sites, Workload, discover
from opfit.fitting.describing import CoverageVerdict, verdicts
from opfit.fitting.image_sites import PrefixSite
from opfit.fitting.operands import Operand
from opfit.fitting.port_moves import Listener, Survey, is_configurable
from opfit.repository.unopened import unopened_releases
from opfit.results.changes import Site
from opfit.results.findings import Finding

Description = dict[str, list[dict[str, Any]]]


class Inspection(Struct, frozen=True):
    """What `inspect` found: the `description` that `-o json` prints, and the findings of fitting the release."""

    description: Description
    findings: list[Finding]


def inspect(release: Release) -> Inspection:
    """Describe a release's objects, after fitting them to its profile."""
    fitted = release.fit(load_release(release, hooks=Hooks.ALL).resources)
    # Whatever the profile, the listing lacks what a HelmRelease or an Application deploys.
    unopened = release.profile.without_accepted(unopened_releases(fitted.originals, release.profile, complete=True))
    description = describe(discover(fitted.resources, fitted.sites.context, release.profile))
    return Inspection(description, list(dict.fromkeys([*unopened, *fitted.findings])))


def describe(sites: Sites) -> Description:
    survey, (found, known) = sites.ports(), sites.images()
    return {
        "components": [_component(component) for component in sites.components],
        "images": [{"reference": str(image.reference), **_where(image.site)} for image in found.images],
        "compiledImages": [
            {"reference": str(image.reference), "recipe": image.recipe, **_where(image.site)}
            for image in (known.compiled if known else ())
        ],
        "prefixes": [_prefix(prefix) for prefix in found.prefixes],
        "leftAlone": [{"text": site.value, **_where(site)} for site in (*found.left_alone, *found.unreadable)],
        "ports": [_port(listener, survey) for listener in survey.listeners],
        "verdicts": [_verdict(verdict) for verdict in verdicts(sites, found, known)],
    }


def _where(site: Site) -> dict[str, str]:
    return {"object": site.resource.label, "path": format_path(site.path)}


def _prefix(prefix: PrefixSite) -> dict[str, Any]:
    return {"prefix": prefix.prefix, "images": list(map(str, prefix.images)), **_where(prefix.site)}


def _verdict(verdict: CoverageVerdict) -> dict[str, Any]:
    return {
        "name": verdict.name,
        "object": verdict.resource.label if verdict.resource else None,
        "covered": verdict.is_covered,
        "basis": verdict.basis,
        "unknown": [{"code": str(each.code), "text": each.text} for each in dict.fromkeys(verdict.unknown)],
    }


def _component(component: Component) -> dict[str, Any]:
    note = ""
    if isinstance(component, Operand) and not component.is_running:
        note = "it serves other components" if component.bindings else "its section is absent"
        note = f"not run by {component.ignored_by}" if component.ignored_by else note
    return {
        "name": component.name,
        "kind": component.kind,
        "namespace": component.namespace or None,
        "object": component.resource.label,
        "settings": list(component.takes),
        "workload": isinstance(component, Workload),
        "note": note,
    }


def _port(listener: Listener, survey: Survey) -> dict[str, Any]:
    return {
        "component": listener.workload.name,
        "port": listener.number,
        "name": listener.name,
        "sites": [_where(site) for site in survey.sites(listener)],
        "movable": is_configurable(listener),
    }
