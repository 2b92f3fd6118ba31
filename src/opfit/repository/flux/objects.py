"""The objects that Flux applies to a cluster, where its controllers look up what a release refers to."""

import base64
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from opfit.codec.loader import load
from opfit.data.paths import lookup
from opfit.objects.identity import ObjectRef
from opfit.objects.reader import read_rendered
from opfit.objects.resource import Resource
from opfit.objects.secrets import SOPS_CIPHERTEXT, is_encrypted, is_secret, stored_data
from opfit.objects.writer import write_resources
from opfit.repository.fields import field, problem
from opfit.repository.flux.variables import Variables
from opfit.repository.kustomize import BuiltObject, line_of
from opfit.repository.model import Declaration
from opfit.repository.record import unfitted
from opfit.repository.tree import Tree
from opfit.sources.sops import decrypted_resources
from opfit.sources.values import secret_values, values_from_text
from opfit.system.errors import InputError

HELM_GROUP = "helm.toolkit.fluxcd.io"
KUSTOMIZE_GROUP = "kustomize.toolkit.fluxcd.io"
SOURCE_GROUP = "source.toolkit.fluxcd.io"


class Applied(Struct, frozen=True, eq=False):
    """One object of a Kustomization."""

    # As kustomize built it, with its variables.
    built: Resource
    # The same, unless opfit's earlier edits have been taken out of it.
    written: Resource
    # What `written` becomes when its variables are substituted.
    resource: Resource
    # The same with another value for each variable that came from a Secret. Without one, this is `resource`.
    decoy: Resource
    tree: Tree
    file: str

    @property
    def has_secret(self) -> bool:
        return self.decoy is not self.resource and self.decoy.body != self.resource.body

    def is_a(self, group: str, kind: str) -> bool:
        return (self.resource.group, self.resource.kind) == (group, kind)

    def declaration(self) -> Declaration:
        resource, line = self.resource, line_of(self.tree, self.file, self.built)
        return Declaration(resource.kind, resource.namespace, resource.name, self.tree.shown(self.file), line)


def applied(built: BuiltObject, tree: Tree, variables: Variables, decoys: Variables, *, upstream: bool) -> Applied:
    """A built object as Flux applies it. With `upstream`, a HelmRelease loses what `export flux` wrote into it."""
    is_release = (built.resource.group, built.resource.kind) == (HELM_GROUP, "HelmRelease")
    written = unfitted(built.resource) if upstream and is_release else built.resource
    resource = substituted(written, variables)
    decoy = resource if decoys == variables else substituted(written, decoys)
    return Applied(built.resource, written, resource, decoy, tree, built.file)


def substituted(resource: Resource, variables: Variables) -> Resource:
    """The object with the variables substituted in its YAML, as Flux does it."""
    if is_encrypted(resource) or not variables.apply_to(resource):
        return resource
    before = write_resources([resource])
    try:
        text = variables.substituted(before)
    except InputError as error:
        raise problem(resource, (), str(error)) from None
    try:
        return resource if text == before else read_rendered(text, resource.label)[0]
    except InputError:
        # The parser's own message could quote a secret.
        raise problem(resource, (), "it is no valid object once its variables are substituted") from None


class Data(Struct, frozen=True):
    """The texts in a ConfigMap or Secret, and the same with another in place of each secret one."""

    texts: dict[str, str]
    decoys: dict[str, str]
    is_secret: bool


class Objects:
    """Objects by their names. What is not among them is looked up in `others`."""

    def __init__(self, others: "Objects | None" = None) -> None:
        self._others = others
        # All that a reference has led to.
        self.referred: set[ObjectRef] = others.referred if others else set()
        self._by_name: dict[tuple[str, str, str], list[Applied]] = {}

    def add(self, objects: Iterable[Applied]) -> None:
        for each in objects:
            self._by_name.setdefault((each.resource.group, each.resource.kind, each.resource.name), []).append(each)

    def of_kind(self, group: str, kind: str) -> list[Applied]:
        return [each for key, named in self._by_name.items() if key[:2] == (group, kind) for each in named]

    def candidates(self, group: str, kind: str, name: str, namespace: str) -> list[Applied]:
        """The objects of this name. One without a namespace may be in any."""
        named = self._by_name.get((group, kind, name), [])
        exact = [each for each in named if each.resource.namespace == namespace]
        found = exact or [each for each in named if not each.resource.namespace or not namespace]
        return found or (self._others.candidates(group, kind, name, namespace) if self._others else [])

    def find(self, group: str, reference: Any, holder: Resource) -> Applied | None:
        """The object that a reference in `holder` names by its `kind`, `name` and perhaps `namespace`."""
        kind, name, namespace = (str(lookup(reference, key) or "") for key in ("kind", "name", "namespace"))
        found = self.candidates(group, kind, name, namespace or holder.namespace)
        contents = [{key: each.resource.body.get(key) for key in ("spec", "data", "stringData")} for each in found]
        for other, content in zip(found, contents, strict=True):
            if content != contents[0]:
                first, second = found[0].declaration(), other.declaration()
                raise InputError(
                    f"{second.file}:{second.line}: {second.label}: {first.file} has another of the same name, "
                    "so opfit cannot tell which one counts"
                )
        self.referred.update(each.resource.ref for each in found)
        return found[0] if found else None


def data_of(source: Applied) -> Data:
    """The texts in a ConfigMap or Secret. Raises InputError if the user's sops cannot decrypt them."""
    if not is_secret(source.resource):
        texts, decoys = (
            {key: field(each, ("data", key), str) for key in field(each, ("data",), dict)}
            for each in (source.resource, source.decoy)
        )
        return Data(texts, decoys, is_secret=False)
    secret = decrypted_resources([source.resource])[0] if is_encrypted(source.resource) else source.resource
    field(secret, ("data",), dict)
    texts = {}
    for key, encoded in (stored_data(secret.body) or {}).items():
        try:
            texts[key] = base64.b64decode(str(encoded or "")).decode(errors="replace")
        except ValueError:
            raise problem(secret, ("data", key), f"{key} is not in base64") from None
        if SOPS_CIPHERTEXT in texts[key]:
            # Flux also decrypts the files that a secretGenerator has read.
            texts[key] = values_from_text(f"{secret.label} {key}", texts[key]).text
    return Data(texts, {key: _decoy_text(text) for key, text in texts.items()}, is_secret=True)


def _decoy_text(text: str) -> str:
    """Another text in place of a secret one. A switch is no secret, and stays."""
    return text if text.strip().lower() in ("true", "false") else str(load(secret_values("", text).decoy))
