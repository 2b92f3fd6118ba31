"""A ClusterServiceVersion into the plain objects that OLM would make of it."""

from collections.abc import Iterator
from typing import Any

from opfit.data.paths import assign, lookup
from opfit.fitting import workloads_of
from opfit.objects.builders import account, binding, new_object, role
from opfit.objects.crds import is_crd
from opfit.objects.cursor import Cursor
from opfit.objects.olm import is_csv
from opfit.objects.resource import Body, Origin, Resource
from opfit.objects.scopes import write_namespace
from opfit.settings.merge import kept, keyed
from opfit.system.errors import InputError

# These describe the package. OLM copies every annotation to the pods, where they are only noise.
_CATALOG_ANNOTATIONS = ("alm-examples", "description", "containerImage", "createdAt")
# OLM adds this to the roles of an operator that watches all namespaces.
_READ_NAMESPACES = {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get", "list", "watch"]}
_POD = ("spec", "template", "spec")
# Where OLM mounts the certificate, and what it calls the files there.
_MOUNTS = {
    "webhook-cert": ("/tmp/k8s-webhook-server/serving-certs", "tls"),
    "apiservice-cert": ("/apiserver.local.config/certificates", "apiserver"),
}
_KINDS = {
    "ValidatingAdmissionWebhook": "ValidatingWebhookConfiguration",
    "MutatingAdmissionWebhook": "MutatingWebhookConfiguration",
}
_COPIED = ("admissionReviewVersions", "sideEffects", "failurePolicy", "matchPolicy", "objectSelector", "rules")


def unbundled(resources: list[Resource], namespace: str) -> list[Resource]:
    """The objects with each ClusterServiceVersion replaced. An operator watches all namespaces if it can."""
    for csv in [each for each in resources if is_csv(each)]:
        made = list(_plain_objects(csv, namespace, resources))
        taken = {(each.kind, each.name) for each in made if each.kind != "ServiceAccount"}
        kept = [each for each in resources if each is not csv and (each.kind, each.name) not in taken]
        present = {(each.kind, each.name) for each in kept}
        resources = kept + [each for each in made if (each.kind, each.name) not in present]
        write_namespace(resources, namespace)
    return resources


def _plain_objects(csv: Resource, namespace: str, beside: list[Resource]) -> Iterator[Resource]:
    spec = Cursor.of(csv, ("spec",))
    deployments = list((spec / "install" / "spec" / "deployments").items())
    if not deployments or not all((each / "name").text and (each / "spec").mapping for each in deployments):
        raise InputError("{}:{}: {} has no deployments to install".format(*csv.locate(spec.path), csv.label))
    modes = {(mode / "type").text for mode in (spec / "installModes").items() if (mode / "supported").value}
    watched = "" if "AllNamespaces" in modes else namespace
    yield from map(Resource, _accounts_and_roles(csv, namespace, is_global=not watched))
    for deployment in deployments:
        serving = _Serving(csv, deployment, namespace, watched)
        body = serving.with_certificate(_deployment(csv, deployment, namespace, watched))
        yield Resource(body, Origin(csv.origin.document, csv.origin.path + deployment.path) if csv.origin else None)
        yield from map(Resource, serving.objects())
        yield from serving.converted(beside)


def _deployment(csv: Resource, entry: Cursor, namespace: str, watched: str) -> Body:
    metadata: dict[str, Any] = {"name": (entry / "name").text, "namespace": namespace}
    metadata |= {"labels": (entry / "label").mapping} if (entry / "label").mapping else {}
    own = (entry / "spec" / "template" / "metadata" / "annotations").mapping
    # OLM copies the ClusterServiceVersion's annotations over those of the template.
    of_csv = Cursor.of(csv, ("metadata", "annotations")).mapping
    inherited = {key: value for key, value in of_csv.items() if isinstance(value, str)}
    annotations = (
        own
        | {key: value for key, value in inherited.items() if key in own or key not in _CATALOG_ANNOTATIONS}
        | {"olm.targetNamespaces": watched, "olm.operatorNamespace": namespace}
    )
    spec = assign((entry / "spec").mapping, ("template", "metadata", "annotations"), annotations)
    # Operators tell by this that they run from a bundle, and then use the certificate that is mounted for them.
    condition = [{"name": "OPERATOR_CONDITION_NAME", "value": csv.name}]
    for index, container in enumerate((entry.at(_POD) / "containers").items()):
        env = keyed("name", combine=kept)((container / "env").value, condition)
        spec = assign(spec, ("template", "spec", "containers", index, "env"), env)
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}


def _accounts_and_roles(csv: Resource, namespace: str, *, is_global: bool) -> Iterator[Body]:
    """The accounts, roles and bindings. An operator that watches all namespaces has its permissions in all."""
    strategy = Cursor.of(csv, ("spec", "install", "spec"))
    rules: dict[tuple[str, str], list[Body]] = {}
    for field, scope in (("permissions", "" if is_global else namespace), ("clusterPermissions", "")):
        for entry in (strategy / field).items():
            name = (entry / "serviceAccountName").text or "default"
            rules.setdefault((name, scope), []).extend((entry / "rules").sequence)
            if field == "permissions" and is_global and _READ_NAMESPACES not in rules[name, scope]:
                rules[name, scope].append(_READ_NAMESPACES)
    used = ((workload.pod / "serviceAccountName").text for workload in workloads_of(csv))
    for name in dict.fromkeys((*(name for name, _ in rules), *used)):
        if name not in ("", "default"):
            yield account(name, namespace)
    package = csv.name.partition(".")[0]
    for (name, scope), granted in rules.items():
        title = f"{package}:{name}" if scope else f"{package}:{namespace}:{name}"
        yield role(title, scope, granted)
        yield binding(title, scope, ("Role" if scope else "ClusterRole", title), (namespace, name))


class _Serving:
    """The webhooks and API services of one deployment, with the Service and the certificate that they need."""

    def __init__(self, csv: Resource, deployment: Cursor, namespace: str, watched: str) -> None:
        spec, name = Cursor.of(csv, ("spec",)), (deployment / "name").text
        self._webhooks, self._apis = (
            [each for each in definitions.items() if (each / "deploymentName").value == name]
            for definitions in (spec / "webhookdefinitions", spec / "apiservicedefinitions" / "owned")
        )
        self._deployment, self._namespace, self._watched = deployment, namespace, watched
        self._service = f"{name.replace('.', '-')}-service"
        self._certificate = f"{self._service}-cert"
        self._inject = {"cert-manager.io/inject-ca-from": f"{namespace}/{self._certificate}"}

    def with_certificate(self, deployment: Body) -> Body:
        if not (self._webhooks or self._apis):
            return deployment
        pod = Cursor.of(Resource(deployment), _POD)
        paths = [path for path, _ in _MOUNTS.values()]
        mounts = [mount for each in (pod / "containers").items() for mount in (each / "volumeMounts").items()]
        displaced = {(mount / "name").text for mount in mounts if (mount / "mountPath").text.rstrip("/") in paths}
        volumes = [each for each in (pod / "volumes").sequence if lookup(each, "name") not in {*displaced, *_MOUNTS}]
        for name, (_, file) in _MOUNTS.items():
            items = [{"key": f"tls.{ending}", "path": f"{file}.{ending}"} for ending in ("crt", "key")]
            volumes.append({"name": name, "secret": {"secretName": self._certificate, "items": items}})
        mounted: Body = assign(deployment, (*_POD, "volumes"), volumes)
        for container in (pod / "containers").items():
            kept = [m for m in (container / "volumeMounts").sequence if lookup(m, "name") not in {*displaced, *_MOUNTS}]
            kept += [{"name": name, "mountPath": path, "readOnly": True} for name, (path, _) in _MOUNTS.items()]
            mounted = assign(mounted, (*container.path, "volumeMounts"), kept)
        return mounted

    def objects(self) -> Iterator[Body]:
        if not (self._webhooks or self._apis):
            return
        name, namespace = self._service, self._namespace
        targets = {_port(each): (each / "targetPort").value or _port(each) for each in (*self._apis, *self._webhooks)}
        ports = [{"name": f"https-{port}", "port": port, "targetPort": target} for port, target in targets.items()]
        selector = (self._deployment / "spec" / "selector" / "matchLabels").mapping
        yield new_object("v1", "Service", name, namespace, spec={"selector": selector, "ports": ports})
        yield new_object("cert-manager.io/v1", "Issuer", name, namespace, spec={"selfSigned": {}})
        hosts = [f"{name}.{namespace}{ending}" for ending in ("", ".svc", ".svc.cluster.local")]
        issued = {"secretName": self._certificate, "dnsNames": hosts, "issuerRef": {"kind": "Issuer", "name": name}}
        yield new_object("cert-manager.io/v1", "Certificate", self._certificate, namespace, spec=issued)
        yield from (self._configuration(each) for each in self._webhooks if (each / "type").text in _KINDS)
        yield from self._api_services()

    def converted(self, resources: list[Resource]) -> Iterator[Resource]:
        for webhook in (each for each in self._webhooks if (each / "type").value == "ConversionWebhook"):
            versions = (webhook / "admissionReviewVersions").value or ["v1"]
            settings = {"clientConfig": self._client(webhook), "conversionReviewVersions": versions}
            for crd in (
                each for each in resources if is_crd(each) and each.name in (webhook / "conversionCRDs").sequence
            ):
                body = assign(crd.body, ("spec", "conversion"), {"strategy": "Webhook", "webhook": settings})
                annotations = Cursor.of(crd, ("metadata", "annotations"))
                yield crd.with_body(assign(body, annotations.path, annotations.mapping | self._inject))

    def _client(self, definition: Cursor) -> dict[str, Any]:
        service = {"name": self._service, "namespace": self._namespace, "port": _port(definition)}
        return {"service": service | ({"path": path} if (path := (definition / "webhookPath").text) else {})}

    def _configuration(self, definition: Cursor) -> Body:
        kind, name = _KINDS[(definition / "type").text], (definition / "generateName").text.rstrip("-")
        fields = (*_COPIED, "timeoutSeconds", *(["reinvocationPolicy"] if kind.startswith("Mutating") else []))
        webhook = {"name": name, "clientConfig": self._client(definition)}
        webhook |= {field: definition.value[field] for field in fields if definition.mapping.get(field) is not None}
        if self._watched:
            webhook["namespaceSelector"] = {"matchLabels": {"kubernetes.io/metadata.name": self._watched}}
        version = "admissionregistration.k8s.io/v1"
        return new_object(version, kind, name, metadata={"annotations": self._inject}, webhooks=[webhook])

    def _api_services(self) -> Iterator[Body]:
        for (group, version), api in {((e / "group").text, (e / "version").text): e for e in self._apis}.items():
            spec = {"group": group, "version": version, "groupPriorityMinimum": 2000, "versionPriority": 15}
            metadata, name = {"annotations": self._inject}, f"{version}.{group}"
            yield new_object(
                "apiregistration.k8s.io/v1", "APIService", name, metadata=metadata, spec=spec | self._client(api)
            )
        if self._apis:
            account = (self._namespace, (self._deployment.at(_POD) / "serviceAccountName").text or "default")
            prefix, reader = f"{self._namespace}:{self._service}", "extension-apiserver-authentication-reader"
            yield binding(f"{prefix}:auth-delegator", "", ("ClusterRole", "system:auth-delegator"), account)
            yield binding(f"{prefix}:auth-reader", "kube-system", ("Role", reader), account)


def _port(definition: Cursor) -> int:
    port = (definition / "containerPort").value
    return port if type(port) is int and port else 443
