"""Where objects refer to a namespace."""

import re
from collections.abc import Iterator

from opfit.data.paths import lookup
from opfit.fitting.embedded import tree_of
from opfit.fitting.entries import Entry, tree_entries
from opfit.objects.catalog import Catalog
from opfit.objects.crds import is_crd
from opfit.objects.cursor import Cursor
from opfit.objects.rbac import RBAC_GROUP
from opfit.objects.resource import Resource
from opfit.results.changes import Site, Span

_NAME_LABEL = "kubernetes.io/metadata.name"


def namespace_references(resources: list[Resource], namespace: str) -> Iterator[tuple[Site, str]]:
    """Each site that has to change when the objects leave a namespace, with the whole text that holds it."""
    services = "|".join(re.escape(each.name) for each in resources if each.kind == "Service") or "(?!)"
    name = rf"({re.escape(namespace)})"
    hosts = rf"\.{name}\.(?:svc|pod)\b|(?<![\w.-])(?:{services})\.{name}(?![\w.-])"
    anywhere = re.compile(rf"{hosts}|system:serviceaccounts?:{name}(?![\w-])")
    staying = staying_bindings(resources, namespace)
    for resource in resources:
        sites = _sites(resource, namespace, anywhere)
        yield from (each for each in sites if resource not in staying or each[0].path != ("metadata", "namespace"))


def staying_bindings(resources: list[Resource], namespace: str) -> set[Resource]:
    """The RoleBindings that cannot leave a namespace, because their Role is the cluster's own and stays there."""
    catalog = Catalog(resources)
    if catalog.find("Namespace", namespace):
        # The objects create the namespace, so it has no Role before them.
        return set()
    bindings = {each: Cursor.of(each, ("roleRef",)) for each in catalog.of_kind("RoleBinding", RBAC_GROUP)}
    return {
        binding
        for binding, role in bindings.items()
        if lookup(binding.body, "metadata", "namespace") == namespace
        and (role / "kind").value == "Role"
        and not catalog.find("Role", (role / "name").text, namespace, RBAC_GROUP)
    }


def _sites(resource: Resource, namespace: str, anywhere: re.Pattern[str]) -> Iterator[tuple[Site, str]]:
    root = Cursor(resource, (), resource.outline)
    if is_crd(resource):
        tree = {"metadata": tree_of(root / "metadata"), "conversion": tree_of(root / "spec" / "conversion")}
    else:
        tree = {key: tree_of(cursor) for key, cursor in root.fields() if resource.kind != "Secret" or key == "metadata"}
        tree.pop("kind", None)
    for entry in tree_entries(tree):
        if namespace in entry.text and isinstance(entry.leaf.cursor.value, str):
            yield from ((entry.site(span), entry.leaf.cursor.value) for span in _spans(entry, namespace, anywhere))


def _spans(entry: Entry, namespace: str, anywhere: re.Pattern[str]) -> Iterator[Span]:
    last, path = entry.names[-1] if entry.names else "", entry.leaf.cursor.path
    is_selected = last == "values" and lookup(entry.leaf.cursor.resource.outline, *path[:-2], "key") == _NAME_LABEL
    if last == "resourceNames":
        is_selected = lookup(entry.leaf.cursor.resource.outline, *path[:-2], "resources") == ["namespaces"]
    is_named = not {"namespace", "namespaces", "ns"}.isdisjoint(entry.words) or last in (_NAME_LABEL, "matchNames")
    is_listed = " " not in entry.leaf.cursor.text.replace(", ", ",")
    if (entry.text == namespace and (is_named or is_selected) and (not entry.loose or is_listed)) or (
        entry.text.startswith(f"{namespace}/")
        and not {"inject", "secret", "service", "configmap"}.isdisjoint(entry.words)
    ):
        yield 0, len(namespace)
    elif last in ("dnsNames", "commonName") and re.fullmatch(rf"[^.]+\.{re.escape(namespace)}", entry.text):
        yield len(entry.text) - len(namespace), len(entry.text)
    else:
        yield from (match.span(match.lastindex or 0) for match in anywhere.finditer(entry.text))
