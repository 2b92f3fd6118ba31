"""What a policy cannot carry, and what is too much for one."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from opfit.export.policy.cel import MAX_EXPRESSION
from opfit.export.policy.entries import MAX_COMBINATIONS, admission_entries, combinations
from opfit.export.policy.settings import uncarried_settings
from opfit.objects.reference import is_under, parse_prefix
from opfit.objects.resource import Body
from opfit.profile.images import mapper_for
from opfit.profile.profile import Profile
from opfit.results.codes import Code
from opfit.results.findings import Finding, error, listing
from opfit.settings.egress import ALWAYS_DIRECT, hosts_in
from opfit.settings.table import SETTINGS

# etcd takes 1.5 MiB for an object, by default.
MAX_POLICY_BYTES = 2**20
# A merge compares each item of a setting with each of the pod's, and CEL stops at a fixed cost. The policy then fails
# open, so a setting that could get there with an ordinary pod is refused. Images are looked up at a constant cost.
MAX_ITEMS = 64
# Comparing two hosts costs less than merging two items.
MAX_HOSTS = 128

_ELSEWHERE = "fit the operator's own objects with `opfit render` or `opfit install`"


def uncarried(profile: Profile) -> Iterator[Finding]:
    outside = [name for name, setting in SETTINGS.items() if not setting.at_admission and profile.sets(name)]
    for name in (*outside, *filter(profile.sets, ("ports", "moveNamespaces"))):
        yield _cannot_carry(name, f"{name} is not set at admission, so the policy leaves it out", _ELSEWHERE)
    left_out = list(uncarried_settings(profile))
    if profile.sets("caBundle") and SETTINGS["caBundle"] not in left_out:
        message = "a policy reads no ConfigMap or Secret, so the caBundle hides an SSL_CERT_FILE that `envFrom` gives"
        fix = "accept this warning if no pod gets it that way; otherwise give that pod's entry caBundle: null"
        yield _cannot_carry("caBundle", message, fix)
    for setting in left_out:
        if setting.name == "caBundle":
            message = "a policy cannot make the CA's ConfigMap wherever pods need it, so it leaves caBundle out"
            fix = (
                "give one caBundle at the top level and list its `namespaces`, name a configMap, or use the controller"
            )
            yield _cannot_carry(setting.name, message, fix)
        elif setting.at_admission:
            message = f"{setting.name} cannot be written in CEL, so the policy leaves it out"
            yield _cannot_carry(setting.name, message, f"{_ELSEWHERE}, or use `opfit controller`")
    for entry in admission_entries(profile).values():
        message = (
            f"a policy finds {listing(entry.names)} only by the name of a pod's own workload; "
            "the pods of a custom resource's component with that name get the top level's settings instead"
        )
        fix = "accept this warning if these are workloads, or use `opfit controller`, which reads custom resources"
        yield entry.place.finding("warning", Code.POLICY_CANNOT_CARRY, message, fix)
    yield from _second_moves(profile)


def _cannot_carry(setting: str, message: str, fix: str) -> Finding:
    return Finding("warning", Code.POLICY_CANNOT_CARRY, "", f"spec.{setting}", message, fix)


def _second_moves(profile: Profile) -> Iterator[Finding]:
    """Warnings for an override from under a mirror's target. Other routes refuse an image that would move twice."""
    targets = {parse_prefix(mirror.to) or "" for mirror in profile.images.mirrors} - mapper_for(profile).in_full.keys()
    for source, target, override in mapper_for(profile).overrides:
        if source.name != target.name and any(is_under(source.name, each) for each in targets):
            message = f"{override.from_} is under a mirror's target, so the policy may move an image there or on"
            fix = "write the override for the image's original name"
            yield override.place.finding("warning", Code.POLICY_CANNOT_CARRY, message, fix)


def too_many(profile: Profile) -> Iterator[Finding]:
    """The errors for a profile that is too costly, as far as they show before a policy is written."""
    found = combinations(profile)
    if len(found) > MAX_COMBINATIONS:
        message = f"pods could match the components entries in more than {MAX_COMBINATIONS} ways"
        yield _too_costly(message, "use fewer entries, or fewer wildcards at the start of their names")
        return
    edits = (edit for entries in found for edit in profile.settings_of(entries).at_admission(is_pinned=False).edits)
    for name in {edit.setting.name: None for edit in edits if _count_items(edit.value) > MAX_ITEMS}:
        yield _too_costly(f"{name} has more than {MAX_ITEMS} items, which CEL's cost limit may not cover", "use fewer")
    for entries in found:
        hosts = (len(hosts_in(edit.value[-1]["value"])) for edit in profile.settings_of(entries).of("proxy"))
        if max(hosts, default=0) > MAX_HOSTS + len(ALWAYS_DIRECT):
            message = f"proxy.noProxy has more than {MAX_HOSTS} hosts, which CEL's cost limit may not cover"
            yield _too_costly(message, "name domains and CIDRs in place of single hosts")
            break


def too_large(objects: Iterable[Body]) -> Iterator[Finding]:
    fix = "split the profile by namespace, or leave out the lock"
    for body in objects:
        name = body["metadata"]["name"]
        if len(json.dumps(body)) > MAX_POLICY_BYTES:
            yield _too_costly(f"the policy {name} would be larger than 1 MiB", fix)
        elif any(len(each["expression"]) > MAX_EXPRESSION for each in body["spec"].get("variables", ())):
            message = f"the policy {name} would have an expression of more than {MAX_EXPRESSION:,} characters"
            yield _too_costly(message, "shorten the profile's longest values")


def _too_costly(message: str, fix: str) -> Finding:
    return error(Code.POLICY_TOO_COSTLY, None, message, f"{fix}; `opfit controller` has no such limit")


def _count_items(value: Any) -> int:
    """The number of mappings in all of a value's lists."""
    if isinstance(value, list):
        return sum(1 + _count_items(item) for item in value if isinstance(item, dict))
    return sum(map(_count_items, value.values())) if isinstance(value, dict) else 0
