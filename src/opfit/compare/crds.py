"""What an upgrade does to CRDs: their versions, their fields, and whether the old ones can be put back."""

from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from typing import Any

from opfit.checks.upgrade import crd_version_findings, storage_versions
from opfit.data.paths import lookup
from opfit.objects.crds import defined_kind, keeps_unlisted_fields, properties, schema_of, served_versions
from opfit.objects.cursor import Cursor
from opfit.objects.reader import versions_span
from opfit.objects.resource import Resource
from opfit.results.codes import Code
from opfit.results.findings import Finding, warning

_WIDENED = (("integer", "number"), ("integer", "int-or-string"), ("string", "int-or-string"))


@dataclass(frozen=True)
class CrdChange:
    """What changes in one CRD. `new` is None if it is gone."""

    old: Resource
    new: Resource | None
    # Its kind, with its group where another CRD has the same kind.
    kind: str
    no_longer_served: list[str] = field(default_factory=list)
    # The old and the new storage version, where they differ.
    storage: tuple[str, str] | None = None
    # The old CRD lacks the new storage version, so the server will refuse it once the new one has been applied.
    is_one_way: bool = False
    # Each is `VERSION PATH`. A field that is retyped, or that takes fewer values, counts as removed.
    removed_fields: list[str] = field(default_factory=list)
    required_fields: list[str] = field(default_factory=list)


def has_same_versions(old: Resource, new: Resource) -> bool:
    """Whether two CRDs that have not been parsed have the same YAML in `spec.versions`. This spares parsing most."""
    texts = (old.unparsed_text, new.unparsed_text)
    before, after = (text and text[versions_span(text) or slice(None)] for text in texts)
    return bool(before) and before == after


def crd_change(old: Resource, new: Resource | None, all_kinds: Set[tuple[str, str]]) -> CrdChange:
    """Compares two versions of a CRD. `all_kinds` are the groups and kinds that either release defines."""
    group, kind = defined_kind(old)
    if sum(other == kind for _, other in all_kinds) > 1:
        kind += f".{group}"
    if new is None or has_same_versions(old, new):
        return CrdChange(old, new, kind)
    before, after = served_versions(old), served_versions(new)
    stored, now_stored = (next(iter(storage_versions(crd) or served_versions(crd)), "") for crd in (old, new))
    known = {*before, *((each / "name").text for each in Cursor.of(old, ("spec", "versions")).items())}
    change = CrdChange(
        old,
        new,
        kind,
        no_longer_served=[version for version in before if version not in after],
        storage=(stored, now_stored) if stored != now_stored else None,
        is_one_way=now_stored not in known,
    )
    for version in (version for version in before if version in after):
        _compare_fields(schema_of(old, version), schema_of(new, version), f"{version} ", change)
    return change


def crd_findings(change: CrdChange) -> Iterator[Finding]:
    crd = change.new
    if crd is None:
        message = f"{change.old.label} is gone, and deleting it deletes every {change.kind}"
        yield warning(Code.CRD_REMOVED, change.old, message, "`opfit install` keeps it; Flux and Argo CD may prune it")
        return
    if change.no_longer_served or change.storage:
        yield from crd_version_findings(change.old, crd)
    if change.storage:
        message = f"{crd.label} stores {change.storage[1]} in place of {change.storage[0]}"
        if change.is_one_way:
            message += ", which the old CRD lacks, so the upgrade cannot be undone"
        yield warning(Code.CRD_STORAGE_CHANGED, crd, message, "back up its objects first")
    if change.removed_fields:
        message = f"{crd.label} removes or retypes {', '.join(change.removed_fields)}"
        yield warning(Code.CRD_FIELD_REMOVED, crd, message, "the server drops or refuses these: stop using them first")
    if change.required_fields:
        message = f"{crd.label} now requires {', '.join(change.required_fields)}"
        yield warning(Code.CRD_FIELD_REQUIRED, crd, message, "add them to your objects")


def _compare_fields(old: Any, new: Any, path: str, change: CrdChange) -> None:
    if old == new or not (isinstance(old, dict) and isinstance(new, dict)):
        return
    types = (_type(old), _type(new))
    if all(types) and types[0] != types[1] and types not in _WIDENED:
        change.removed_fields.append(path)
        return
    prefix = path if path.endswith(" ") else f"{path}."
    keeps_any = keeps_unlisted_fields(new)
    if keeps_unlisted_fields(old) and not keeps_any and types[1] == "object":
        change.removed_fields.append(f"{prefix}* (unlisted fields)")
    if lost := _values_lost(old.get("enum"), new.get("enum")):
        change.removed_fields.append(f"{path} ({lost})")
    for name, schema in properties(old).items():
        # Only the operator writes the status, and the server knows the other three by itself.
        if prefix == path and name in ("status", "metadata", "apiVersion", "kind"):
            continue
        if name in properties(new):
            _compare_fields(schema, properties(new)[name], prefix + name, change)
        elif not keeps_any:
            change.removed_fields.append(prefix + name)
    for name in new.get("required") or ():
        is_supplied = lookup(properties(new).get(name), "default") is not None or (
            prefix == path and name == "metadata"
        )
        if name not in (old.get("required") or ()) and not is_supplied:
            change.required_fields.append(f"{prefix}{name}")
    for keyword in ("items", "additionalProperties"):
        _compare_fields(old.get(keyword), new.get(keyword), f"{path}[*]", change)


def _type(schema: dict[str, Any]) -> Any:
    return "int-or-string" if schema.get("x-kubernetes-int-or-string") else schema.get("type")


def _values_lost(before: Any, after: Any) -> str:
    """What an `enum` no longer allows, in words."""
    if not (after and isinstance(after, list)):
        return ""
    if not (before and isinstance(before, list)):
        return f"any value but {'|'.join(map(str, after))}"
    return "|".join(str(each) for each in before if each not in after)
