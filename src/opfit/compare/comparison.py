"""All that differs between two fitted versions of a release."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from typing import Any

from opfit.checks.upgrade import has_upgrade_rules, immutable_changes, immutable_finding
from opfit.compare.crds import CrdChange, crd_change, crd_findings, has_same_versions
from opfit.compare.fields import field_changes
from opfit.compare.permissions import (
    Permission,
    ambiguous_accounts,
    built_in_roles_widened,
    install_modes_narrowed,
    not_covered,
    permissions_of,
)
from opfit.compare.review import ShownChange, shown_changes
from opfit.compare.versions import stated_version
from opfit.compare.workloads import PortChange, port_changes, privileges_gained, webhooks_gained
from opfit.data.paths import lookup
from opfit.fitting import Fitted
from opfit.objects.crds import defined_kind, is_crd
from opfit.objects.data import holds_data
from opfit.objects.hooks import hook_events
from opfit.objects.identity import ObjectRef
from opfit.objects.resource import Resource
from opfit.profile.profile import Profile
from opfit.results.codes import Code
from opfit.results.findings import Finding, as_errors, has_errors, warning


@dataclass(frozen=True)
class Comparison:
    """What an upgrade changes. Images are as the fitted objects name them, and objects are `Kind/name`."""

    # What each side is called, with its version where that is known.
    versions: tuple[str, str]
    changes: list[ShownChange]
    images_added: list[str]
    images_removed: list[str]
    permissions_added: list[Permission]
    permissions_removed: list[Permission]
    objects_added: list[str]
    objects_removed: list[str]
    objects_changed: list[str]
    crds: list[CrdChange]
    ports: list[PortChange]
    findings: list[Finding]

    @property
    def ok(self) -> bool:
        return not has_errors(self.findings)

    @property
    def is_reversible(self) -> bool:
        return not any(each.is_one_way for each in self.crds)

    @property
    def is_empty(self) -> bool:
        return not (
            self.objects_added or self.objects_removed or self.objects_changed or self.images_added or self.findings
        )

    def fails(self, *, strict: bool) -> bool:
        return bool(self.findings) if strict else not self.ok

    def as_json(self, *, strict: bool = False) -> dict[str, Any]:
        findings = as_errors(self.findings) if strict else self.findings
        return {
            "versions": dict(zip(("old", "new"), self.versions, strict=True)),
            "changes": [each._asdict() for each in self.changes],
            "images": {"added": self.images_added, "removed": self.images_removed},
            "permissions": {
                "added": [each.as_json() for each in self.permissions_added],
                "removed": [each.as_json() for each in self.permissions_removed],
            },
            "objects": {"added": self.objects_added, "removed": self.objects_removed, "changed": self.objects_changed},
            "ports": [each._asdict() for each in self.ports],
            "reversible": self.is_reversible,
            "findings": [each.as_json() for each in findings],
        }


def compare_fits(
    old: Fitted,
    new: Fitted,
    of_fitting: Sequence[Finding],
    profile: Profile,
    *,
    versions: tuple[str, str] | None = None,
    hidden: Set[ObjectRef] = frozenset(),
) -> Comparison:
    """Compares two `complete` fits. `of_fitting` comes from `fitting_changes`, and `hidden` objects hold secrets."""
    before, after = _by_ref(old.resources), _by_ref(new.resources)
    changed = [ref for ref in after if ref in before and _differs(before[ref], after[ref])]
    gone = [ref for ref in before if ref not in after]
    kinds = {defined_kind(each) for each in (*old.resources, *new.resources) if is_crd(each)}
    crds = [crd_change(before[ref], after.get(ref), kinds) for ref in (*changed, *gone) if is_crd(before[ref])]
    findings = [
        *(finding for change in crds for finding in crd_findings(change)),
        *(_data_removed(before[ref]) for ref in gone if holds_data(before[ref]) and not is_crd(before[ref])),
        *(_claims_left(before[ref]) for ref in gone if _has_claims(before[ref])),
        *of_fitting,
        *(finding for ref in changed for finding in _immutable(before[ref], after[ref])),
        *privileges_gained(old.sites, new.sites),
        *built_in_roles_widened(old.sites, new.sites),
        *install_modes_narrowed(old.sites, new.sites),
        *webhooks_gained(old.sites, new.sites),
    ]
    old_images, new_images = _images(old), _images(new)
    ambiguous = ambiguous_accounts(old.sites) | ambiguous_accounts(new.sites)
    old_permissions, new_permissions = permissions_of(old.sites, ambiguous), permissions_of(new.sites, ambiguous)
    images = {*old_images.values(), *new_images.values()}
    return Comparison(
        versions=versions or (stated_version(old), stated_version(new)),
        changes=shown_changes(field_changes(before, after), [*old.resources, *new.resources], hidden, images),
        images_added=sorted(text for normal, text in new_images.items() if normal not in old_images),
        images_removed=sorted(text for normal, text in old_images.items() if normal not in new_images),
        permissions_added=not_covered(new_permissions, old_permissions),
        permissions_removed=not_covered(old_permissions, new_permissions),
        objects_added=sorted(ref.label for ref in after if ref not in before),
        objects_removed=sorted(ref.label for ref in gone),
        objects_changed=sorted(ref.label for ref in changed),
        crds=crds,
        ports=port_changes(old.sites, new.sites),
        findings=profile.without_accepted(dict.fromkeys(findings)),
    )


def _by_ref(resources: Iterable[Resource]) -> dict[ObjectRef, Resource]:
    return {resource.ref: resource for resource in resources}


def _differs(old: Resource, new: Resource) -> bool:
    return old.outline != new.outline if has_same_versions(old, new) else old.body != new.body


def _immutable(old: Resource, new: Resource) -> list[Finding]:
    """The changes that the server will refuse. A chart's hook is created anew, so it may change any field."""
    if not has_upgrade_rules(new) or hook_events(new):
        return []
    return [immutable_finding(new, path) for path in immutable_changes(old, new)]


def _data_removed(resource: Resource) -> Finding:
    message = f"{resource.ref} is gone, and any data that it holds is lost if it is pruned"
    return warning(Code.VALUE_UNRECOVERABLE, resource, message, "`opfit install` keeps it; Flux and Argo CD may not")


def _has_claims(resource: Resource) -> bool:
    return resource.kind == "StatefulSet" and bool(lookup(resource.outline, "spec", "volumeClaimTemplates"))


def _claims_left(resource: Resource) -> Finding:
    message = f"{resource.ref} is gone, and a successor of another name starts without the data in its claims"
    return warning(Code.VALUE_UNRECOVERABLE, resource, message, "keep its name, or move the data")


def _images(fitted: Fitted) -> dict[str, str]:
    return {pull.mapped.target.normal: str(pull.mapped.target) for pull in fitted.images.pulls}
