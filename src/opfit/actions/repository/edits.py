"""What fitting changes in each release of a repository, as data that can be cached."""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from opfit.actions.repository.jobs import (
    UNMATCHED,
    DeclaredRelease,
    is_repeatable,
    load_deployed,
    merged_findings,
    unknown_apis,
)
from opfit.export.gitops.helm_release import HelmEdit, helm_edit
from opfit.export.values.derive import Fit
from opfit.fitting import Fitted
from opfit.objects.resource import Body, Resource
from opfit.profile.profile import Profile
from opfit.repository.charts import is_floating, wanted_version
from opfit.results.codes import Code
from opfit.results.findings import Finding, listing

_BY_CAUSE = (Code.VALUES_CANNOT_CARRY, Code.SETTING_UNREACHABLE)


class PlainEdit(Struct, frozen=True):
    """What fitting makes of a release without a chart."""

    # The fitted objects that have changed, by their positions in the release.
    bodies: dict[int, Body]
    added: list[Body]
    findings: list[Finding]


class ReleaseEdit(Protocol):
    """What the edits of all kinds of release have in common."""

    @property
    def findings(self) -> list[Finding]: ...


def is_empty(profile: Profile) -> bool:
    """Whether the profile asks for no change, so that an export only takes out what an earlier one wrote."""
    return not profile.spec.keys() - {"accept"}


def chart_fit(release: DeclaredRelease) -> tuple[Fit, list[Finding]]:
    """The fit for `derive`, and a list that gets the profile's lines which the chart as it is has no use for.

    Such a line may be for another release, and so must not stop this one.
    """
    unmatched: list[Finding] = []
    calls = itertools.count()

    def fit(resources: list[Resource]) -> Fitted:
        fitted = release.fit(resources)
        if next(calls) == 0:
            unmatched.extend(each for each in fitted.findings if each.code in UNMATCHED)
        return replace(fitted, findings=[each for each in fitted.findings if each.code not in UNMATCHED])

    return fit, unmatched


def edit_of_chart(release: DeclaredRelease) -> tuple[HelmEdit, bool]:
    """The edit for a HelmRelease, and whether it may be cached."""
    assert release.declared_chart
    fit, unmatched = chart_fit(release)
    floating = wanted_version(release.declared_chart) if is_floating(release.declared_chart) else None
    edit = helm_edit(release.deployed, fit, floating)
    findings = [*unmatched, *unknown_apis(release), *edit.findings]
    # An edit holds no secret, so it may be cached even where the values do.
    return replace(edit, findings=release.without_secrets(findings)), True


def edit_of_objects(release: DeclaredRelease) -> tuple[PlainEdit, bool]:
    """The edit for a release without a chart, and whether it may be cached."""
    loaded = load_deployed(release.with_changes(common_metadata={}))
    fitted = release.fit(loaded.resources)
    changed = {change.site.resource for change in fitted.changes}
    pairs = enumerate(zip(fitted.resources, loaded.resources, strict=False))
    # Loading mends what a server-side apply would refuse.
    bodies = {at: new.body for at, (new, old) in pairs if new in changed or not old.is_as_read}
    findings = [*loaded.findings, *fitted.findings]
    return PlainEdit(bodies, [each.body for each in fitted.added], findings), is_repeatable(loaded)


def findings_of(releases: list[DeclaredRelease], edits: Mapping[str, ReleaseEdit], *, is_whole: bool) -> list[Finding]:
    """The findings of the releases that have an edit, each at its declaration. With `is_whole`, none is skipped."""
    located = {each.key: each.located(edits[each.key].findings) for each in releases if each.key in edits}
    return merged_findings({key: _one_for_each_cause(own) for key, own in located.items()}, is_whole=is_whole)


def _one_for_each_cause(findings: list[Finding]) -> list[Finding]:
    """The findings, in which the first of the changes that fail for one reason stands for all."""
    causes: dict[object, list[Finding]] = {}
    for each in findings:
        causes.setdefault((each.code, each.fix) if each.code in _BY_CAUSE else each, []).append(each)
    result = []
    for first, *others in causes.values():
        if others and first not in others:
            more = f"likewise for {len(others)} more, in {listing((each.object for each in others), 4)}"
            first = dataclasses.replace(first, message=f"{first.message}\n{more}")
        result.append(first)
    return result
