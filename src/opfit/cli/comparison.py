"""A comparison for people: a summary in sections, the most dangerous first."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from opfit.cli.output import counted, printable
from opfit.compare.comparison import Comparison
from opfit.compare.crds import CrdChange
from opfit.compare.permissions import Permission
from opfit.results.codes import Code
from opfit.results.findings import Finding, listing

# A terminal gets a screen or two, and a pull request some more.
_MOST_LINES = {"text": 8, "markdown": 40}
_OF_CRDS = (
    Code.CRD_REMOVED,
    Code.CRD_VERSION_REMOVED,
    Code.CRD_STORAGE_CHANGED,
    Code.CRD_FIELD_REMOVED,
    Code.CRD_FIELD_REQUIRED,
)


def comparison_text(comparison: Comparison, style: str) -> str:
    """`style` is text or markdown."""
    parts = []
    for heading, lines in _sections(comparison).items():
        shown = [printable(line).replace("\n", " ") for line in lines[: _MOST_LINES[style]]]
        if len(lines) > len(shown):
            shown.append(f"... and {len(lines) - len(shown)} more; -o json has them all")
        if shown:
            parts.append(_markdown(heading, shown) if style == "markdown" else "\n  ".join([heading, *shown]))
    errors = sum(each.severity == "error" for each in comparison.findings)
    total = f"{counted(errors, 'error')}, {counted(len(comparison.findings) - errors, 'warning')}"
    return "\n\n".join([*parts, total] if parts or comparison.findings else ["Nothing changes."]) + "\n"


def _markdown(heading: str, lines: list[str]) -> str:
    """Inside a fence that no line can close, a name is no link, mention or HTML."""
    fence = "`" * max(3, *(len(run) + 1 for line in lines for run in re.findall("`*", line)))
    return "\n".join([f"### {heading}", "", f"{fence}text", *lines, fence])


def _sections(comparison: Comparison) -> dict[str, list[str]]:
    findings = sorted(comparison.findings, key=lambda each: (each.severity != "error", each.code != Code.SETTING_LOST))
    apart = (*_OF_CRDS, Code.VALUE_UNRECOVERABLE, Code.FIELD_IMMUTABLE, Code.PRIVILEGE_GAINED)
    return {
        "CRDs": list(_crd_lines(comparison)),
        "Data": [each.message for each in findings if each.code == Code.VALUE_UNRECOVERABLE],
        "Fields of CRDs": list(_field_lines(comparison.crds)),
        "Settings and coverage": [_line(each) for each in findings if each.code not in apart],
        "Fields that the server will refuse to change": [_line(e) for e in findings if e.code == Code.FIELD_IMMUTABLE],
        "Permissions gained": _permission_lines(comparison.permissions_added),
        "Permissions lost": _permission_lines(comparison.permissions_removed),
        "Privileges and webhooks gained": [each.message for each in findings if each.code == Code.PRIVILEGE_GAINED],
        "Images to mirror": comparison.images_added,
        "Ports": [
            f"{port.component}: {port.new}{f' ({port.name})' if port.name else ''} "
            + (f"replaces {port.old}" if port.old else "is new")
            for port in comparison.ports
        ],
        "Objects": list(_object_lines(comparison)),
    }


def _line(finding: Finding) -> str:
    return f"{finding.severity}: {finding.message} [{finding.code}]"


def _kinds(changes: Iterable[CrdChange]) -> str:
    return listing((each.kind for each in changes), 6)


def _crd_lines(comparison: Comparison) -> Iterator[str]:
    crds = comparison.crds
    for version, _ in Counter(version for each in crds for version in each.no_longer_served).most_common():
        yield f"{version} is no longer served for {_kinds(each for each in crds if version in each.no_longer_served)}"
    if one_way := [each for each in crds if each.is_one_way]:
        yield f"There is no way back: the old CRDs lack the version that will be stored for {_kinds(one_way)}"
    refused = {each.ref for each in comparison.findings if each.code in _OF_CRDS and each.severity == "error"}
    if dropped := [each for each in crds if each.new and each.new.ref in refused]:
        yield f"error: the server will refuse {_kinds(dropped)} until the objects have left the dropped version"
    if removed := [each for each in crds if each.new is None]:
        yield f"Removed, and their objects with them if they are pruned: {_kinds(removed)}"
    for old, new in dict.fromkeys(each.storage for each in crds if each.storage):
        yield f"{new} is stored in place of {old} for {_kinds(each for each in crds if each.storage == (old, new))}"
    if not one_way and any(each.storage or each.no_longer_served for each in crds):
        yield "The old CRDs can be put back."


def _field_lines(crds: list[CrdChange]) -> Iterator[str]:
    for each in crds:
        if each.removed_fields:
            yield f"{each.kind} removes or retypes {listing(each.removed_fields, 3)}"
        if each.required_fields:
            yield f"{each.kind} now requires {listing(each.required_fields, 3)}"


def _permission_lines(permissions: list[Permission]) -> list[str]:
    """Resources with the same verbs share a line. Wildcards and Secrets come first, so that no cut hides them."""
    verbs: dict[tuple[str, str, str], list[str]] = {}
    for each in sorted(permissions, key=_danger):
        resource = f"{each.resource}.{each.group}".removesuffix(".") + (f" named {each.name}" if each.name else "")
        verbs.setdefault((each.account, each.scope, resource), []).append(each.verb)
    resources: dict[tuple[str, str, str], list[str]] = {}
    for (account, scope, resource), own in verbs.items():
        resources.setdefault((account, scope, ",".join(sorted(own))), []).append(resource)
    return [f"{account} ({scope}): {own} on {listing(names, 4)}" for (account, scope, own), names in resources.items()]


def _danger(permission: Permission) -> tuple[bool, ...]:
    escalates = permission.verb in ("escalate", "bind", "impersonate") or permission.resource == "secrets"
    return permission.resource != "*", not escalates, permission.verb != "*", permission.scope != "cluster"


def _object_lines(comparison: Comparison) -> Iterator[str]:
    groups = {
        "added": comparison.objects_added,
        "removed": comparison.objects_removed,
        "changed": comparison.objects_changed,
    }
    for word, labels in groups.items():
        if labels:
            kinds = Counter(label.partition("/")[0] for label in labels).most_common()
            yield f"{len(labels)} {word}: {listing((f'{count} {kind}' for kind, count in kinds), 6)}"
