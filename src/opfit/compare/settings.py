"""The settings of a profile that reached the old version, and do not reach the new one."""

from collections import Counter
from collections.abc import Iterator

from opfit.fitting import Fitted
from opfit.profile.images import mapper_for
from opfit.profile.profile import Place, name_matches
from opfit.results.codes import Code
from opfit.results.findings import Finding, listing


def fitting_changes(old: Fitted, new: Fitted) -> list[Finding]:
    """The lost settings, every error of the new fit, and the warnings that the old fit did not have."""
    lost = list(_lost_settings(old, new))
    places = {(each.file, each.line, each.path) for each in lost if each.path}
    known, now = (Counter(map(_identity, fitted.findings)) for fitted in (old, new))
    said = {(_identity(each), each.message) for each in old.findings}

    def is_new(finding: Finding) -> bool:
        """Whether the object has more such findings than before. Only then do messages, with their versions, count."""
        identity = _identity(finding)
        return now[identity] > known[identity] and (identity, finding.message) not in said

    return lost + [
        each
        for each in new.findings
        if each.severity == "error" or (is_new(each) and (each.file, each.line, each.path) not in places)
    ]


def _identity(finding: Finding) -> tuple[object, ...]:
    if finding.ref is None:
        return finding.code, finding.object, finding.path or finding.message
    # Each version of a ClusterServiceVersion has a name of its own.
    name = "" if finding.ref.kind == "ClusterServiceVersion" else finding.ref.name
    return finding.code, finding.ref.kind, name


def _lost_settings(old: Fitted, new: Fitted) -> Iterator[Finding]:
    """The entries, port moves and overrides that no longer apply, even optional ones, of which a fit is silent."""
    profile = new.profile
    known = {each.name for each in old.components}
    added = [each.name for each in new.components if each.name not in known]
    for entry in profile.entries:
        for pattern in entry.names:
            before, after = _matched(pattern, old), _matched(pattern, new)
            # A glob that still matches something has lost a component only if that may have been renamed.
            if (gone := before - after) and (not after or (added and not after - before)):
                fix = f"name its successor; new components: {listing(added)}" if added else "remove the entry"
                yield _lost(entry.place, f"the entry {pattern} no longer reaches {listing(sorted(gone))}", fix)
    moves = {str(move.from_): move for each in old.components for move in each.settings(profile).ports}
    for port in sorted((old.met_ports - new.met_ports) & moves.keys()):
        yield _lost(moves[port].place, f"the move of port {port} no longer finds that port", "see `opfit inspect`")
    mapper = mapper_for(profile)
    was_unmatched, is_unmatched = (mapper.unmatched(p.mapped.source for p in fit.images.pulls) for fit in (old, new))
    for override in is_unmatched:
        if override not in was_unmatched:
            message = f"the override of {override.from_} no longer matches an image"
            yield _lost(override.place, message, "name the new image or tag")


def _matched(pattern: str, fitted: Fitted) -> set[str]:
    return {
        each.name for each in fitted.components if any(name_matches(pattern, n, each.namespace) for n in each.names)
    }


def _lost(place: Place, message: str, fix: str) -> Finding:
    return place.finding("warning", Code.SETTING_LOST, message, fix)
