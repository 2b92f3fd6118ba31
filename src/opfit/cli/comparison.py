"""A comparison for people: a summary in sections, the most dangerous first."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import takewhile
from typing import NoReturn

from opfit.cli.output import emit, emit_json, tally
from opfit.cli.terminal import printable, styled
from opfit.compare.comparison import Comparison
from opfit.compare.crds import CrdChange
from opfit.compare.permissions import Permission
from opfit.compare.review import ShownChange
from opfit.results.codes import Code
from opfit.results.findings import Finding, listing

# The most lines of one section, and of all. A terminal gets a screen, and a pull request some more.
_MOST_LINES = {"text": (12, 40), "markdown": (40, 200)}
_LONGEST_VALUE = 70
_OF_CRDS = (
    Code.CRD_REMOVED,
    Code.CRD_VERSION_REMOVED,
    Code.CRD_STORAGE_CHANGED,
    Code.CRD_FIELD_REMOVED,
    Code.CRD_FIELD_REQUIRED,
)


def print_comparisons(comparisons: Mapping[str, Comparison], output: str, *, strict: bool) -> NoReturn:
    """Prints the releases that change, by `RELEASE` or `CLUSTER/RELEASE`, and ends the command with their status."""
    changed = {key: each for key, each in comparisons.items() if not each.is_empty}
    if output == "json":
        rows = [
            {"cluster": key.rpartition("/")[0], "release": key.rpartition("/")[2]} | each.as_json(strict=strict)
            for key, each in changed.items()
        ]
        emit_json({"releases": rows})
    else:
        # A release that changes in the same way on several clusters is shown once.
        keys: dict[str, list[str]] = {}
        for key, each in changed.items():
            keys.setdefault(comparison_text(each, output), []).append(_name(key, output))
        emit("\n".join(f"## {', '.join(own)}\n\n{text}" for text, own in keys.items()) or "Nothing changes.\n")
    sys.exit(1 if any(each.fails(strict=strict) for each in changed.values()) else 0)


def comparison_text(comparison: Comparison, style: str) -> str:
    """The summary of one comparison. `style` is text or markdown."""
    if comparison.is_empty:
        return "Nothing changes.\n"
    sections = {heading: lines for heading, lines in _sections(comparison).items() if lines}
    most, budget = _MOST_LINES[style]
    # A section also takes a heading, an empty line and perhaps a count of the rest.
    while most > 2 and sum(min(len(lines), most + 1) + 2 for lines in sections.values()) > budget - 3:
        most -= 1
    parts = list(_title(comparison.versions, style))
    for heading, lines in sections.items():
        shown = [printable(line).replace("\n", " ") for line in (lines if len(lines) == most + 1 else lines[:most])]
        if len(lines) > len(shown):
            shown.append(f"... and {len(lines) - len(shown)} more; -o json has them all")
        parts.append(
            _markdown(heading, shown) if style == "markdown" else "\n  ".join([styled(heading, "bold"), *shown])
        )
    return "\n\n".join([*parts, tally(comparison.findings)]) + "\n"


def _title(versions: tuple[str, str], style: str) -> Iterator[str]:
    old, new = (_name(each or "none", style) for each in versions)
    if any(versions):
        yield f"Version {old}, as before" if old == new else f"Version {old} -> {new}"


def _name(text: str, style: str) -> str:
    """A name from a manifest. In Markdown it is inline code, where it is no link, mention or HTML."""
    return "`" + re.sub(r"[`\s]", " ", printable(text)) + "`" if style == "markdown" else printable(text)


def _markdown(heading: str, lines: list[str]) -> str:
    """A section in a fence that no line can close, where a name is no link, mention or HTML."""
    fence = "`" * max(3, *(len(run) + 1 for line in lines for run in re.findall("`*", line)))
    return "\n".join([f"### {heading}", "", f"{fence}text", *lines, fence])


def _sections(comparison: Comparison) -> dict[str, list[str]]:
    findings = sorted(comparison.findings, key=lambda each: (each.severity != "error", each.code != Code.SETTING_LOST))
    apart = (*_OF_CRDS, Code.VALUE_UNRECOVERABLE, Code.FIELD_IMMUTABLE, Code.PRIVILEGE_GAINED)

    def lines_of(code: Code) -> list[str]:
        return [_line(each) for each in findings if each.code == code]

    return {
        "CRDs": list(_crd_lines(comparison)),
        "Data": lines_of(Code.VALUE_UNRECOVERABLE),
        "Fields of CRDs": list(_field_lines(comparison)),
        "Settings and coverage": [_line(each) for each in findings if each.code not in apart],
        "Fields that the server will refuse to change": lines_of(Code.FIELD_IMMUTABLE),
        "Permissions gained": _permission_lines(comparison.permissions_added),
        "Privileges and webhooks gained": lines_of(Code.PRIVILEGE_GAINED),
        "Changes": _change_lines(comparison.changes),
        "Images to mirror": comparison.images_added,
        "Ports": [
            f"{port.component}: {port.new}{f' ({port.name})' if port.name else ''} "
            + (f"replaces {port.old}" if port.old else "is new")
            for port in comparison.ports
        ],
        "Permissions lost": _permission_lines(comparison.permissions_removed),
        "Objects": list(_object_lines(comparison)),
    }


def _change_lines(changes: list[ShownChange]) -> list[str]:
    """A line for each change. Objects that change in the same way share one."""
    objects: dict[str, list[str]] = {}
    for each in changes:
        old, new = (value and re.sub(r"(@sha256:\w{12})\w{52}", r"\1", value) for value in (each.old, each.new))
        objects.setdefault(f"{each.field}: {_values(old, new)}", []).append(each.object)
    return [f"{listing(names, 1)} {text}" for text, names in objects.items()]


def _values(old: str | None, new: str | None) -> str:
    if old is None or new is None:
        return f"+ {_short(new, 0)}" if old is None else f"- {_short(old, 0)}"
    # A long common start is cut, at a slash if there is one.
    common = sum(takewhile(bool, map(str.__eq__, old, new)))
    start = max(common - _LONGEST_VALUE // 2, 0)
    start = start and max(start, old.rfind("/", 0, common))
    return f"{_short(old, start)} -> {_short(new, start)}"


def _short(value: str | None, start: int) -> str:
    text = f"...{value[start:]}" if value and start else value or '""'
    return text if len(text) <= _LONGEST_VALUE + 3 else f"{text[:_LONGEST_VALUE]}..."


def _line(finding: Finding) -> str:
    return f"{finding.severity}: {finding.message} [{finding.code}]"


def _crd_line(comparison: Comparison, code: Code, crds: list[CrdChange], text: str) -> str:
    """A line about CRDs. It is marked as the warning that it sums up, unless the profile accepts that for all."""
    warned = {each.ref for each in comparison.findings if each.code == code and each.severity == "warning"}
    return f"warning: {text} [{code}]" if any(each.old.ref in warned for each in crds) else text


def _kinds(changes: Iterable[CrdChange]) -> str:
    return listing((each.kind for each in changes), 6)


def _crd_lines(comparison: Comparison) -> Iterator[str]:
    crds, line = comparison.crds, partial(_crd_line, comparison)
    for version, _ in Counter(version for each in crds for version in each.no_longer_served).most_common():
        own = [each for each in crds if version in each.no_longer_served]
        yield line(Code.CRD_VERSION_REMOVED, own, f"{version} is no longer served for {_kinds(own)}")
    if one_way := [each for each in crds if each.is_one_way]:
        yield f"There is no way back: the old CRDs lack the version that will be stored for {_kinds(one_way)}"
    refused = {each.ref for each in comparison.findings if each.code in _OF_CRDS and each.severity == "error"}
    if dropped := [each for each in crds if each.new and each.new.ref in refused]:
        yield f"error: the server will refuse {_kinds(dropped)} until the objects have left the dropped version"
    if gone := [each for each in crds if each.new is None]:
        yield line(Code.CRD_REMOVED, gone, f"removed, and their objects with them if they are pruned: {_kinds(gone)}")
    for old, new in dict.fromkeys(each.storage for each in crds if each.storage):
        own = [each for each in crds if each.storage == (old, new)]
        yield line(Code.CRD_STORAGE_CHANGED, own, f"{new} is stored in place of {old} for {_kinds(own)}")
    if not one_way and any(each.storage or each.no_longer_served for each in crds):
        yield "The old CRDs can be put back."


def _field_lines(comparison: Comparison) -> Iterator[str]:
    line = partial(_crd_line, comparison)
    for crd in comparison.crds:
        if crd.removed_fields:
            yield line(Code.CRD_FIELD_REMOVED, [crd], f"{crd.kind} removes or retypes {listing(crd.removed_fields, 3)}")
        if crd.required_fields:
            yield line(Code.CRD_FIELD_REQUIRED, [crd], f"{crd.kind} now requires {listing(crd.required_fields, 3)}")


def _permission_lines(permissions: list[Permission]) -> list[str]:
    """A line for the resources that have the same verbs. Wildcards and Secrets come first, so no cut hides them."""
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
