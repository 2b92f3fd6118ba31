"""The places where a moved port's old number remains. It may mean something else there, so it is only reported."""

import re
from collections.abc import Iterator

from opfit.data.paths import format_path
from opfit.fitting.embedded import tree_of
from opfit.fitting.entries import tree_entries, words_of
from opfit.fitting.ports.listener import Listener
from opfit.fitting.ports.outside import covers_by_range
from opfit.fitting.ports.survey import Survey
from opfit.fitting.texts import decoded, strings_in
from opfit.objects.containers import containers
from opfit.objects.crds import is_crd
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.results.changes import Change, Site
from opfit.results.codes import Code
from opfit.results.findings import Finding, warning

_IN_SECRET = "opfit does not edit a Secret: if that is the same port, change it where the Secret comes from"


def left_in_pod(survey: Survey, listener: Listener, to: int, moved: set[Site]) -> Iterator[Finding]:
    """Mentions in what the listener's own pod is given, and policies whose range no longer has the port."""
    workload, number = listener.workload, listener.number
    entries = [entry for inputs in survey.pods[workload].inputs.values() for entry in inputs.all]
    entries += tree_entries(tree_of(workload.template / "metadata" / "annotations"))
    pattern = re.compile(rf"(?<![\w.-]){number}(?![.-]?\w)")
    sites = (entry.site(match.span()) for entry in entries for match in pattern.finditer(entry.text))
    for site in dict.fromkeys(site for site in sites if moved.isdisjoint((site, Site(site.resource, site.path)))):
        fix = "if that is the same port, name it with `arg`, `env` or `configMap` in a profile or a recipe"
        yield _remains(workload.label, number, site.cursor, fix)
    for name in dict.fromkeys(_secret_names(workload.pod)):
        if secret := survey.catalog.find("Secret", name, workload.namespace):
            holding = (each for each in _values(secret) if pattern.search(decoded(each)))
            yield from (_remains(workload.label, number, each, _IN_SECRET) for each in holding)
    for rule in survey.rules.get(workload, ()):
        if (span := covers_by_range(rule, listener)) and to not in span:
            message = f"{rule.item.resource.label} allows {number} of {workload.label} by a range that lacks {to}"
            yield warning(Code.PORT_MENTION_REMAINS, rule.item / "endPort", message, f"add port {to} to the policy")


def left_in_clients(resources: list[Resource], changes: list[Change]) -> Iterator[Finding]:
    """Addresses, in any object, that still have the old number of a Service whose own port these changes moved."""
    moved = {(each.site.resource.name, each.old): each.site.resource for each in changes if _is_service_port(each.site)}
    if not moved:
        return
    names = "|".join(re.escape(name) for name, _ in moved)
    address = re.compile(rf"(?<![\w-])({names})(?:\.[\w.$(){{}}-]*)?:([0-9]{{1,5}})\b")
    for resource in (each for each in resources if not is_crd(each)):
        is_secret = resource.kind == "Secret"
        texts = {each: decoded(each) for each in strings_in(Cursor.of(resource))}
        # A Secret often has the host under one key and the port under another.
        hosts = {text.strip().partition(".")[0] for text in texts.values()} if is_secret else set()
        for cursor, text in texts.items():
            dialled = [(name, int(port)) for name, port in address.findall(text)]
            if is_secret and "port" in words_of(str(cursor.path[-1])) and text.strip().isdecimal():
                dialled += [(host, int(text)) for host in hosts]
            for name, port in filter(moved.__contains__, dict.fromkeys(dialled)):
                fix = _IN_SECRET if is_secret else "if that is the same port, change it with values or a patch"
                yield _remains(moved[name, port].label, port, cursor, fix)


def _remains(owner: str, number: int, where: Cursor, fix: str) -> Finding:
    message = f"{owner} moves from port {number}, which still appears at {format_path(where.path)}"
    return warning(Code.PORT_MENTION_REMAINS, where, f"{message} of {where.resource.label}", fix)


def _is_service_port(site: Site) -> bool:
    return site.resource.kind == "Service" and site.path[-1] == "port"


def _values(secret: Resource) -> Iterator[Cursor]:
    return (value for field in ("data", "stringData") for _, value in Cursor.of(secret, (field,)).fields())


def _secret_names(pod: Cursor) -> Iterator[str]:
    for volume in (pod / "volumes").items():
        yield (volume / "secret" / "secretName").text
        yield from ((each / "secret" / "name").text for each in (volume / "projected" / "sources").items())
    for container in containers(pod):
        yield from ((each / "secretRef" / "name").text for each in (container / "envFrom").items())
        yield from ((each / "valueFrom" / "secretKeyRef" / "name").text for each in (container / "env").items())
