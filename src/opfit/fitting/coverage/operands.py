"""Operators that may create pods, and what is known of those pods."""

import re
from collections.abc import Iterator

from msgspec import Struct

from opfit.fitting.components import Workload
from opfit.fitting.discovery import Sites
from opfit.objects.catalog import Catalog
from opfit.objects.crds import CRD_GROUP, CRD_KIND, defined_kind, is_custom
from opfit.objects.cursor import Cursor
from opfit.objects.olm import OLM_GROUP, is_csv
from opfit.objects.rbac import Grant, account_grants, csv_grants, permitted
from opfit.objects.resource import Resource
from opfit.objects.workloads import WORKLOAD_KINDS

_POD_RESOURCES = [
    *((group, f"{kind.lower()}s") for group, kind in WORKLOAD_KINDS if (group, kind) != ("", "DeploymentConfig")),
    # OLM makes another operator's pods from it.
    (OLM_GROUP, "subscriptions"),
]
# Every cluster has these roles, and each of them may create pods.
_BUILT_IN_ROLES = frozenset(("cluster-admin", "admin", "edit"))
_PLACEMENT_FIELD = re.compile(r"(?:olerations|odeSelector|ode_selector|odeAffinity|odTemplate)['\"]?:\s*(?:\n|\{)")


class PodCreator(Struct, frozen=True):
    """A workload whose account may create pods. `recipe` is the one that describes those pods, if any does."""

    workload: Workload
    # The resources that it may create, such as `deployments`.
    creates: list[str]
    grants: list[Grant]
    recipe: str
    # What the sources ask of it that the trial did not see which wrote that recipe.
    unseen: list[str]

    @property
    def declares_disconnected(self) -> bool:
        """Whether its authors state that its `relatedImages` are all that it pulls."""
        if not is_csv(self.workload.resource):
            return False
        annotations = Cursor.of(self.workload.resource, ("metadata", "annotations"))
        if (stated := (annotations / "features.operators.openshift.io/disconnected").value) is not None:
            return str(stated).lower() == "true"
        return "disconnected" in str((annotations / "operators.openshift.io/infrastructure-features").value).lower()


def find_pod_creators(sites: Sites) -> Iterator[PodCreator]:
    """The workloads that may create pods. A Job that only borrows the account of a running operator is none."""
    lasting = {(each.account, each.namespace) for each in sites.workloads if each.kind != "Job"}
    for workload in sites.workloads:
        if workload.kind == "Job" and (workload.account, workload.namespace) in lasting:
            continue
        grants = _grants_of(workload, sites.known)
        if creates := _creatable_workloads(grants) or _foreign_kinds(grants, sites):
            recipe = sites.operators.recipe_of(workload)
            yield PodCreator(workload, creates, grants, recipe, _unseen(recipe, grants, sites))


def _grants_of(workload: Workload, known: Catalog) -> list[Grant]:
    """The effective rules of the workload's account."""
    account = workload.account
    if not is_csv(workload.resource):
        return account_grants(account, workload.namespace, known)
    own = [grant for name, grant in csv_grants(workload.resource) if name == account]
    # OLM puts a bundle's objects into the operator's namespace, whichever they name.
    return [*own, *account_grants(account, "", known)]


def _creatable_workloads(grants: list[Grant]) -> list[str]:
    """The resources among pods, deployments, jobs and the like that these grants allow to create."""
    if any(not grant.is_known and grant.role in _BUILT_IN_ROLES for grant in grants):
        return list(dict.fromkeys(resource for _, resource in _POD_RESOURCES))
    return list(dict.fromkeys(name for _, name in permitted(grants, "create", _POD_RESOURCES)))


def _foreign_kinds(grants: list[Grant], sites: Sites) -> list[str]:
    """The resources that these grants allow to create by name, and from which another operator makes pods."""
    updated = {pair for grant in grants for verb in ("update", "patch") for pair in grant.allowed(verb)}
    # Whoever writes a kind's status is its own operator.
    own_groups = {group for group, name in updated if name.endswith("/status")}
    created = {pair for grant in grants for pair in grant.allowed("create") if "." in pair[0]}
    foreign = sorted(pair for pair in created if pair[0] not in own_groups)
    return [f"{name}.{group}" for group, name in foreign if _becomes_pods(group, name, sites)]


def _becomes_pods(group: str, plural: str, sites: Sites) -> bool:
    files = {file for (of_group, _), file in sites.context.recipes.kinds.items() if of_group == group}
    described = (each for file in files for each in file.recipe.spec.resources if each.components)
    if any((each.match.group, each.match.resource) == (group, plural) for each in described):
        return True
    crd = sites.known.find(CRD_KIND, f"{plural}.{group}", group=CRD_GROUP)
    return (
        crd is not None and _has_placement(crd) and any(_creates_and_owns(each, crd, sites) for each in sites.workloads)
    )


def _creates_and_owns(workload: Workload, crd: Resource, sites: Sites) -> bool:
    grants, (plural, _, group) = _grants_of(workload, sites.known), crd.name.partition(".")
    return bool(_creatable_workloads(grants) and permitted(grants, "watch", [(group, plural)]))


def _unseen(recipe: str, grants: list[Grant], sites: Sites) -> list[str]:
    file = sites.context.recipes.named(recipe) if recipe else None
    if file is None or file.shipped or not file.recipe.spec.observed:
        return []
    from opfit.fitting.coverage.observed import unseen_in

    # Its own kinds are those of the recipe's groups, and those whose status it writes.
    groups = {each.match.group for each in file.recipe.spec.resources}
    groups |= {group for grant in grants for group, name in grant.allowed("update") if name.endswith("/status")}
    kinds = sites.context.recipes.kinds
    own = (each for each in sites.resources if each.group in groups and is_custom(each))
    return [
        section
        for resource in own
        if kinds.get((resource.group, resource.kind), file) is file
        for section in unseen_in(resource, file.recipe)
    ]


def kinds_with_placement(creator: PodCreator, sites: Sites) -> list[str]:
    """The kinds that it watches and whose schemas have fields for placement."""
    crds = {(defined_kind(crd)[0], crd.name.partition(".")[0]): crd for crd in sites.known.of_kind(CRD_KIND, CRD_GROUP)}
    watched = (crds[resource] for resource in permitted(creator.grants, "watch", crds))
    return [defined_kind(crd)[1] for crd in watched if _has_placement(crd)]


def _has_placement(crd: Resource) -> bool:
    """Whether a CRD has placement fields. Its text is searched, since parsing would take most of a render's time."""
    return bool(_PLACEMENT_FIELD.search(crd.unparsed_text or str(crd.body)))
