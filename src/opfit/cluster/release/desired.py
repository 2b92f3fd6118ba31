"""Fitted objects in the form that is sent to the server."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import msgspec

from opfit.checks.schemas import missing_kind_fix
from opfit.checks.structure import stored_form
from opfit.cluster.client import Client
from opfit.cluster.discovery import Kind
from opfit.cluster.release.inventory import RELEASE_KEY, ReleaseRef
from opfit.cluster.release.options import ReleaseContext
from opfit.data.paths import Path, lookup
from opfit.generated.detection import without_generated
from opfit.objects.catalog import Catalog
from opfit.objects.crds import is_crd, schema_of
from opfit.objects.cursor import Cursor
from opfit.objects.data import has_keys
from opfit.objects.dependents import mounted_claims
from opfit.objects.hooks import hook_events
from opfit.objects.identity import ObjectRef
from opfit.objects.ownership import SERVER_METADATA
from opfit.objects.resource import Body, Resource
from opfit.objects.scaling import REPLICAS
from opfit.objects.secrets import stored_data
from opfit.system.errors import OperationError

_NOT_SENT = (*SERVER_METADATA, "namespace")


@dataclass(frozen=True, eq=False)
class Desired:
    """One object as an install wants it."""

    resource: Resource
    kind: Kind
    id: ObjectRef
    context: ReleaseContext
    schema: Any = None
    # Its body in a second render of its chart, where that differs.
    second_render: Body | None = None
    has_generated_name: bool = False
    # The keys of its `data` that a chart generates, or once did.
    generated_keys: tuple[str, ...] = ()
    # The rendered checksums that the live ones stand in for.
    checksums: dict[str, str] = field(default_factory=dict)
    # For a Job that is no hook, the digest of what it does.
    work: str = ""
    # Whether the profile sets its replicas. Otherwise they stay as an autoscaler or a person has set them.
    sets_replicas: bool = False
    # The field that `kubectl scale` sets. A CRD may name any.
    replicas_path: Path = REPLICAS

    @cached_property
    def body(self) -> Body:
        """What is sent. It is made on first use, so that parsing a large CRD overlaps with the server's work."""
        body = stored_form(
            {key: value for key, value in self.resource.body.items() if key != "status" and value is not None},
            self.schema,
            defaults=False,
        )
        metadata = {key: value for key, value in body["metadata"].items() if key not in _NOT_SENT and value is not None}
        metadata["annotations"] = Cursor.of(self.resource, ("metadata", "annotations")).mapping | {
            RELEASE_KEY: str(self.context.release)
        }
        body["metadata"] = metadata | ({"namespace": self.id.namespace} if self.id.namespace else {})
        if (self.id.group, self.id.kind) == ("", "Secret") and _is_all_text(body.get("stringData")):
            # The server keeps no record of stringData, so a key that left it would stay for ever.
            body["data"] = stored_data(body)
            del body["stringData"]
        if self.id.kind == "ClusterRole" and body.get("aggregationRule"):
            body.pop("rules", None)
        return dict(body)

    @cached_property
    def digest(self) -> str:
        return _digest(self.body)

    @cached_property
    def stable_digest(self) -> str:
        """Digest of the object, without its generated values."""
        return _digest(without_generated(self.body, self.second_render or self.body))

    @cached_property
    def mounts(self) -> dict[str, ObjectRef | None]:
        """For a workload, the claim at each path that it mounts."""
        return {} if is_crd(self.resource) else mounted_claims(Resource(self.body))

    @property
    def has_generated_field(self) -> bool:
        """Whether it holds a generated value, and is no Secret or ConfigMap."""
        return bool(self.second_render) and not has_keys(self.resource.outline) and not hook_events(self.resource)

    @property
    def deletes_itself(self) -> bool:
        return self.id.kind == "Job" and lookup(self.body, "spec", "ttlSecondsAfterFinished") is not None

    @property
    def may_recreate(self) -> bool:
        """Whether --recreate names it."""
        return self.id.label.lower() in map(str.lower, self.context.options.recreate)

    def is_ours(self, live: Body | None) -> bool:
        """Whether a live object carries the mark of this release."""
        return ReleaseRef.owner_of(live) == self.context.release

    def with_body(self, body: Body) -> "Desired":
        return replace(self, resource=self.resource.with_body(body))


def _digest(body: Body) -> str:
    return hashlib.sha256(msgspec.json.encode(body, order="sorted")).hexdigest()[:16]


def _is_all_text(values: Any) -> bool:
    """Whether each value is a text. An unquoted 0123 is no longer what was typed, so the server has to refuse it."""
    return isinstance(values, dict) and all(each is None or isinstance(each, str) for each in values.values())


def desired_objects(
    client: Client, resources: Iterable[Resource], known: Catalog, context: ReleaseContext
) -> list[Desired]:
    """The objects with their kinds and identities. Of two with one identity the later counts, as after an apply."""
    found: dict[ObjectRef, Desired] = {}
    problems, served = dict[str, None](), client.discovery.kind
    for resource in resources:
        crd = known.crd_of(resource)
        kind = Kind.defined_by(crd, resource.version) if crd else served(resource.api_version, resource.kind)
        if kind is None:
            message = f"the cluster has no {resource.kind} in {resource.api_version}: {missing_kind_fix(resource)}"
            problems[message] = None
        elif not lookup(resource.outline, "metadata", "name"):
            problems[f"{resource.label} has no name, and only an object with one can be kept track of"] = None
        else:
            namespace = (resource.namespace or context.release.namespace) if kind.namespaced else ""
            identity = ObjectRef(resource.group, resource.kind, namespace, resource.name)
            schema = schema_of(crd, resource.version) if crd and not is_crd(resource) else None
            found[identity] = Desired(
                resource, kind, identity, context, schema, replicas_path=_scaled_field(crd, resource)
            )
    if problems:
        raise OperationError("\n".join(problems))
    return list(found.values())


def _scaled_field(crd: Resource | None, resource: Resource) -> Path:
    for version in Cursor.of(crd, ("spec", "versions")).items() if crd else ():
        path = (version / "subresources" / "scale" / "specReplicasPath").text
        if path and (version / "name").value == resource.version:
            return tuple(path.strip(".").split("."))
    return REPLICAS
