"""Keeping the live value of whatever a chart generates. Such a value is one that differs between two renders."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from opfit.cluster.release.certificates import groups_of, shortcoming
from opfit.cluster.release.desired import Desired
from opfit.cluster.release.ownership import PEM_START, after_write, has_keys, is_remade, plan_write
from opfit.cluster.release.templates import Template, decoded, encoded, is_pem
from opfit.data.patch import differences
from opfit.data.paths import ABSENT, Path, assign, child, format_path, lookup
from opfit.objects.cursor import Cursor
from opfit.objects.hooks import hook_events
from opfit.objects.identity import ObjectRef
from opfit.objects.resource import Body
from opfit.results.codes import Code
from opfit.results.findings import Finding, error, listing, warning

_REGENERATE = "set the value with --values, or add --regenerate to replace all that the chart generates"
_BCRYPT = re.compile(r"\$2[aby]\$\d\d\$")


@dataclass(eq=False)
class _Place:
    """One generated field. A value that is no text has no `template`, and is kept whole."""

    desired: Desired
    path: Path
    template: Template | None
    is_encoded: bool
    live: Any
    # The live value of each generated part, as this field has it.
    found: dict[str, str]

    @property
    def parts(self) -> list[str]:
        return self.template.generated if self.template else []

    @property
    def is_secret(self) -> bool:
        return has_keys(self.desired.body) and self.desired.id.kind == "Secret"

    @property
    def has_hash(self) -> bool:
        """A salted hash differs on every render, also where it is that of a password which the user gives."""
        return bool(self.template and _BCRYPT.search(self.template.filled({})))

    @property
    def is_metadata(self) -> bool:
        return self.path[-2:-1] in (("annotations",), ("labels",))


@dataclass
class Kept:
    """`bodies` are those of the objects that had a value put back. `texts` are generated, and must not be shown."""

    bodies: dict[ObjectRef, Body] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    texts: set[str] = field(default_factory=set)
    has_hashes: bool = False
    # These only count if the chart or its values have changed.
    doubts: list[Finding] = field(default_factory=list)


def generated_keys(desired: Desired) -> set[str]:
    if desired.twin is None or not has_keys(desired.body):
        return set()
    return {str(path[1]) for path, _, _ in differences(desired.body, desired.twin) if path[0] == "data" and path[1:]}


def keep_generated(
    objects: list[Desired], lives: Mapping[ObjectRef, Body | None], *, is_first: bool, is_unfinished: bool
) -> Kept:
    """`is_unfinished` if the last install failed, and `is_first` if none before that had succeeded."""
    places = [place for each in objects if each.twin for place in _places(each, lives[each.id])]
    kept = Kept(texts={text for place in places for text in (*place.parts, *place.found.values())})
    kept.has_hashes = any(place.has_hash for place in places)
    places = [place for place in places if not place.desired.regenerates]
    in_secrets = {part: value for place in places if place.is_secret for part, value in place.found.items()}
    known = {part: value for place in places for part, value in place.found.items()} | in_secrets
    renewed = _renewed_certificates(places, known, kept.findings, is_first=is_first)
    kept.findings += _outdated_certificates(places, renewed)
    kept.doubts += _kept_hashes(places)

    def restore(place: _Place) -> None:
        # A Secret is where a value lives. Other objects hold copies of it, such as a CA bundle.
        values = known | place.found if place.is_secret else known | place.found | in_secrets
        value = _restored(place, {part: values[part] for part in place.parts if part in values}, renewed, kept.findings)
        if value is not ABSENT:
            identity = place.desired.id
            kept.bodies[identity] = assign(kept.bodies.get(identity, place.desired.body), place.path, value)

    checksums = [place for place in places if place.is_metadata and "template" in place.path]
    for place in places:
        if place not in checksums:
            restore(place)
    # A checksum over generated values cannot be worked out, and its job is to restart the pods when they change.
    if checksums and not is_unfinished and not any(_changes_keys(each, kept, lives[each.id]) for each in objects):
        for place in checksums:
            restore(place)
    return kept


def _places(desired: Desired, live: Body | None) -> Iterator[_Place]:
    # A hook that runs is made anew, so what its last run had is out of date.
    source = None if is_remade(desired) else live
    for path, first, second in differences(desired.body, desired.twin):
        if first is ABSENT:
            continue
        candidates = _counterparts(source, desired.body, path)
        if not (isinstance(first, str) and isinstance(second, str)):
            yield _Place(desired, path, None, False, next(iter(candidates), ABSENT), {})
            continue
        is_encoded = first.startswith(PEM_START) or (desired.id.kind == "Secret" and path[0] == "data")
        template = Template.of(decoded(first, is_encoded), decoded(second, is_encoded))
        readings = [(each, template.read(decoded(each, is_encoded))) for each in candidates if isinstance(each, str)]
        value, found = max(readings, key=lambda reading: len(reading[1]), default=(ABSENT, {}))
        # Among a list's plain items, one that does not match is some other item.
        yield _Place(
            desired, path, template, is_encoded, value if found or isinstance(path[-1], str) else ABSENT, found
        )


def _counterparts(live: Any, body: Any, path: Path) -> list[Any]:
    """What the live object has in that place. An item goes by its name, and one of a plain list may be anywhere."""
    for depth, step in enumerate(path, 1):
        siblings, body = body, child(body, step)
        items = live if isinstance(live, list) else []
        if isinstance(step, int) and depth == len(path):
            # It most likely follows the item that it follows now, as a value does its flag.
            start = items.index(siblings[step - 1]) + 1 if step and siblings[step - 1] in items else step
            return [each for each in (*items[start:], *items[:start]) if each and each not in siblings]
        if isinstance(step, int) and (name := lookup(body, "name")):
            live = next((item for item in items if lookup(item, "name") == name), None)
        else:
            live = child(live, step)
    return [] if live in (None, "") else [live]


def _restored(place: _Place, values: dict[str, str], renewed: set[str], findings: list[Finding]) -> Any:
    """ABSENT where the new value stands."""
    if place.template is None:
        return place.live
    is_lost = any(part not in values and part not in renewed for part in place.parts)
    if is_lost and place.live is not ABSENT and not place.is_metadata:
        message = (
            f"the chart generates part of {format_path(place.path)} in {place.desired.id.label}, and that part cannot "
            "be found in the live value, so all of the live value stays"
        )
        findings.append(
            warning(Code.VALUE_UNRECOVERABLE, Cursor.of(place.desired.resource, place.path), message, _REGENERATE)
        )
        return place.live
    values = {part: value for part, value in values.items() if part not in renewed}
    if not values:
        return ABSENT
    return encoded(place.template.filled(values), place.is_encoded)


def _renewed_certificates(
    places: list[_Place], known: Mapping[str, str], findings: list[Finding], *, is_first: bool
) -> set[str]:
    """A new certificate does not work with an old authority, so a group of them is kept whole or not at all."""
    pems = {place: {part for part in place.parts if is_pem(part)} for place in places}
    if all(part in known for parts in pems.values() for part in parts):
        return set()
    together: dict[object, set[str]] = {}
    for place, parts in pems.items():
        together.setdefault(place.desired.id if place.is_secret else place, set()).update(parts)
    renewed: set[str] = set()
    for group in groups_of(filter(None, together.values())):
        if group <= known.keys():
            continue
        renewed |= group
        holders = [place.desired for place in places if place.is_secret and group & place.found.keys()]
        if not holders:
            continue
        lacking = listing(place.desired.id.label for place in places if pems[place] & group - known.keys())
        message = f"{lacking} needs a certificate that goes with those in {listing(each.id.label for each in holders)}"
        if is_first:
            findings.append(warning(Code.VALUE_REPLACED, holders[0].resource, f"{message}, so all are made anew"))
        else:
            message += ", and the chart can only make them all anew"
            findings.append(error(Code.VALUE_UNRECOVERABLE, holders[0].resource, message, _REGENERATE))
    return renewed


def _outdated_certificates(places: list[_Place], renewed: set[str]) -> Iterator[Finding]:
    for place in (place for place in places if place.is_secret):
        for new, live in place.found.items():
            if is_pem(new) and new not in renewed and (problem := shortcoming(live, new)):
                message = f"the certificate {place.path[-1]} that {place.desired.id.label} keeps {problem}"
                yield warning(Code.VALUE_KEPT, place.desired.resource, message, _REGENERATE)


def _kept_hashes(places: list[_Place]) -> Iterator[Finding]:
    for place in places:
        if place.has_hash and place.live is not ABSENT:
            message = (
                f"{place.desired.id.label} keeps the password hash in {format_path(place.path)}, "
                "though the chart or its values have changed"
            )
            fix = "if that password is among the changes, remove this field in the cluster and install again"
            yield warning(Code.VALUE_KEPT, Cursor.of(place.desired.resource, place.path), message, fix)


def _changes_keys(desired: Desired, kept: Kept, live: Body | None) -> bool:
    if not has_keys(desired.resource.outline) or hook_events(desired.resource):
        return False
    if live is None:
        return True
    write = plan_write(desired.with_body(kept.bodies.get(desired.id, desired.body)), live, adopts=False)
    return (after_write(live, write).get("data") or {}) != (live.get("data") or {})
