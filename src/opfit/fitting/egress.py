"""`proxy` and `caBundle` for one release: its Services go direct, and its own variables stay in effect."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from opfit.data.paths import Path, lookup
from opfit.fitting.components import Component, Workload, workloads_of
from opfit.fitting.run import Run
from opfit.fitting.texts import strings_in
from opfit.objects.catalog import Catalog
from opfit.objects.containers import containers
from opfit.objects.crds import is_crd
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Body, Resource
from opfit.objects.secrets import is_encrypted, is_secret
from opfit.results.codes import Code
from opfit.results.findings import Finding, listing, warning
from opfit.settings.ca_bundle import CA_FILE
from opfit.settings.egress import (
    NO_PROXY,
    OWN_NAMESPACE,
    PUBLIC_DOMAINS,
    hosts_by_port,
    hosts_in,
    service_hosts,
    service_ports,
    with_hosts,
)
from opfit.settings.setting import Edit

_URL = re.compile(r"\b(https?|grpc|wss?)://(?:[^/\s]*@)?((?:[a-z0-9.-]|\$\(\w+\))+)(:[0-9]+)?(?![^/?\s\"',;])")
_CLUSTER_DOMAIN = re.compile(r".+\.([^.]+)(\.svc\.[a-z0-9.-]*[a-z0-9])\.?")

_ROOTS = "SSL_CERT_FILE"


class _Inherited(NamedTuple):
    """What a container's `envFrom` gives it. A value is None where it is secret, and is never copied."""

    values: dict[str, str | None]
    # The sources that are not among the objects, as `Kind/name`.
    unread: list[str]


def in_cluster_hosts(run: Run) -> list[str]:
    """The short names of the release's Services, and the other names in its URLs that only the cluster resolves."""
    resources = [each for each in run.sites.resources if not is_crd(each) and not is_secret(each)]
    services = [(each.name, each.namespace) for each in resources if _is_service(each)]
    namespaces = {each.namespace for each in resources}
    # A URL that fitting adds or removes must not change the result, or a second fit would differ from the first.
    skipped = ("description", "env") if run.profile.replaces("env") else ("description",)
    strings = [each for resource in resources for each in strings_in(Cursor.of(resource), skipped)]
    strings += strings_in(Cursor.of(Resource(dict(run.profile.spec))))
    texts = (each.text for each in strings if "://" in each.text)
    mentioned = {host for text in texts for url in _URL.finditer(text) for host in _in_cluster(url, namespaces)}
    for service in _named_like_domains(run):
        mentioned.update(hosts_by_port(service.name, service_ports(service.body)))
    return list(dict.fromkeys([*service_hosts(services), *sorted(mentioned)]))


def proxied_services(run: Run) -> Iterator[Finding]:
    """A warning for each Service whose bare name cannot go direct, unless the profile's `noProxy` has it."""
    listed = {host for proxy in run.profile.values_of("proxy") for host in proxy.get("noProxy") or ()}
    for service in _named_like_domains(run):
        if (name := service.name) not in listed:
            message = f"calls to `{name}` may go to the proxy, since that name in NO_PROXY would exempt all of *.{name}"
            fix = f"give --no-proxy {name} if no pod calls such a host; or call it with its namespace, and accept this"
            yield warning(Code.SETTING_UNREACHABLE, service, message, fix)


def for_container(run: Run, workload: Workload, container: Cursor, edit: Edit) -> Edit:
    """An edit of the proxy's or the CA's variables, changed so that it hides nothing that the container has."""
    if edit.setting.name == "caBundle":
        return _without_own_roots(run, workload, [container], edit)
    return with_hosts(edit, _unplaced_hosts(run) + _inherited_hosts(run.sites.known, container))


def for_operand(run: Run, operand: Component, path: Path, env: object, edit: Edit) -> Edit:
    """Such an edit for a custom resource's field at `path`, which holds `env` and may stand beside an `envFrom`."""
    fields = {"env": env, "envFrom": lookup(operand.resource.body, *path[:-1], "envFrom")}
    container = Cursor.of(Resource(fields, default_namespace=operand.namespace))
    if edit.setting.name == "caBundle":
        return _without_own_roots(run, operand, [container], edit)
    return with_hosts(edit, _inherited_hosts(run.sites.known, container))


def for_subscription(run: Run, subscription: Component, csv: Resource | None, edit: Edit) -> Edit:
    """Such an edit for a Subscription, whose variables OLM puts in place of those of the operator's containers."""
    if csv is None:
        run.findings += _replaced_blindly(run, subscription, edit)
        return edit
    own = [each for deployment in workloads_of(csv) for each in containers(deployment.pod) if "containers" in each.path]
    if edit.setting.name == "caBundle":
        return _without_own_roots(run, subscription, own, edit)
    variables = [each for container in own for each in (container / "env").items()]
    hosts = [
        host for each in variables if (each / "name").value in NO_PROXY for host in hosts_in((each / "value").value)
    ]
    hosts += [host for container in own for host in _inherited_hosts(run.sites.known, container)]
    for variable in variables:
        if (variable / "name").text.endswith(NO_PROXY) and (variable / "valueFrom").value:
            message = f"OLM will put {subscription.label}'s NO_PROXY in place of the one that {csv.label} refers to"
            run.findings.append(warning(Code.OLM_REPLACES, subscription.cursor, message, "add its hosts to --no-proxy"))
    # OLM adds new variables at the end, where it is too late for NO_PROXY to refer to them.
    return with_hosts(edit, [host for host in dict.fromkeys(hosts) if "$(OPFIT_" not in host])


def _replaced_blindly(run: Run, subscription: Component, edit: Edit) -> Iterator[Finding]:
    """A warning for a variable that may hide an unknown operator's, unless the user has already chosen to set it."""
    name = "NO_PROXY" if edit.setting.name == "proxy" else _ROOTS
    present = (subscription.cursor / "env").sequence
    if all(lookup(each, "name") != name for each in (*present, *_given_env(run, subscription))):
        message = (
            f"OLM will put {subscription.label}'s {name} in place of the operator's own, which is not among the sources"
        )
        fix = "add its ClusterServiceVersion to the sources, or accept this warning if the operator sets none"
        yield warning(Code.OLM_REPLACES, subscription.cursor, message, fix)


def _given_env(run: Run, component: Component) -> list[Body]:
    return [each for edit in run.settings(component).of("env") for each in edit.value or ()]


def _named_like_domains(run: Run) -> list[Resource]:
    return [each for each in run.sites.resources if _is_service(each) and each.name in PUBLIC_DOMAINS]


def _unplaced_hosts(run: Run) -> list[str]:
    """`NAME.NAMESPACE` of the Services whose namespace is only decided when they are applied."""
    if not run.sites.context.is_whole:
        return []
    services = run.sites.known.of_kind("Service")
    return sorted(f"{each.name}.{OWN_NAMESPACE}" for each in services if not each.namespace and each in run.sites.own)


def _is_service(resource: Resource) -> bool:
    return (resource.group, resource.kind) == ("", "Service") and bool(resource.name)


def _in_cluster(url: re.Match[str], namespaces: set[str]) -> list[str]:
    """The NO_PROXY entries for a URL whose host is surely in the cluster."""
    scheme, host, port = url.groups()
    if (match := _CLUSTER_DOMAIN.fullmatch(host)) and (match[1] in namespaces or match[1].startswith("$(")):
        return [] if match[2] == ".svc.cluster.local" else [match[2], f"{match[2]}."]
    name, dot, namespace = host.partition(".")
    # `https://go.dev` is no Service of the namespace `dev`, and `https://example` is a placeholder.
    is_internal = bool(port) or scheme != "https"
    if is_internal and re.fullmatch("[a-z][-a-z0-9]*", name) and (not dot or (namespace and namespace in namespaces)):
        if host in PUBLIC_DOMAINS:
            return hosts_by_port(host, [int(port[1:6])] if port else [])
        return [] if host == "localhost" else [host]
    return []


def _inherited(known: Catalog, container: Cursor) -> _Inherited:
    values: dict[str, str | None] = {}
    unread = []
    namespace = container.resource.namespace
    for source in (container / "envFrom").items():
        prefix = (source / "prefix").text
        if config := known.find("ConfigMap", (source / "configMapRef" / "name").text, namespace):
            data = Cursor.of(config, ("data",)).fields()
            values |= {prefix + key: None if is_encrypted(config) else each.text for key, each in data}
        elif secret := known.find("Secret", (source / "secretRef" / "name").text, namespace):
            keys = (key for field in ("data", "stringData") for key in Cursor.of(secret, (field,)).mapping)
            values |= dict.fromkeys(prefix + key for key in keys)
        elif not prefix:
            kind, field = ("Secret", "secretRef") if (source / "secretRef").value else ("ConfigMap", "configMapRef")
            unread.append(f"{kind}/{(source / field / 'name').text}")
    for variable in (container / "env").items():
        values.pop((variable / "name").text, None)
    return _Inherited(values, unread)


def _inherited_hosts(known: Catalog, container: Cursor) -> list[str]:
    """The hosts that `envFrom` exempts. Where they cannot be read, the kubelet is left to fill them in."""
    if not (container / "envFrom").value:
        return []
    values, unread = _inherited(known, container)
    own = [lookup(each, "name") for each in (container / "env").sequence]
    hosts = []
    for name in (name for name in NO_PROXY if name not in own):
        if unread or values.get(name, "") is None:
            hosts.append(f"$({name})")
        else:
            hosts += hosts_in(values.get(name))
    return list(dict.fromkeys(hosts))


def _without_own_roots(run: Run, component: Component, holders: list[Cursor], edit: Edit) -> Edit:
    """Leaves out each CA variable that one of the containers sets itself, and reports it."""
    wanted = {each["name"]: each for each in edit.value}
    given = _given_env(run, component)
    for container in holders:
        # Such a container only shows what an operator will make, and has not got the profile's `env` yet.
        is_foreign = container.resource is not component.resource
        inherited, unread = _inherited(run.sites.known, container)
        variables = {name: (value, container / "envFrom") for name, value in inherited.items()}
        variables |= {(each / "name").text: ((each / "value").text, each) for each in (container / "env").items()}
        if unread and _ROOTS not in variables and not (is_foreign and wanted.get(_ROOTS) in given):
            message = (
                f"{component.label} reads {listing(unread)}, which opfit cannot: the caBundle hides any {_ROOTS} there"
            )
            fix = "accept this warning if that sets none; otherwise add your CA to its file, and give it caBundle: null"
            run.findings.append(warning(Code.SETTING_UNREACHABLE, component.cursor, message, fix))
        for name, (value, where) in variables.items():
            if name in wanted and value != CA_FILE and not (is_foreign and wanted[name] in given):
                del wanted[name]
                message = f"{component.label} sets {name} itself, so it does not get the caBundle that way"
                fix = f"add your CA to that file, or use --env {component.name}:{name}={CA_FILE}"
                place = component.cursor if is_foreign else where
                run.findings.append(warning(Code.SETTING_UNREACHABLE, place, message, fix))
    return replace(edit, value=list(wanted.values()))
