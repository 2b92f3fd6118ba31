"""`compare`: what an upgrade from one release to another changes."""

from opfit.actions.release import Release
from opfit.actions.render import render
from opfit.compare.comparison import Comparison, compare_fits
from opfit.compare.settings import fitting_changes


def compare_releases(old: Release, new: Release) -> Comparison:
    """Give both the same profile, or its own changes are shown as well."""
    before, after = render(old, complete=True), render(new, complete=True)
    return compare_fits(before, after, fitting_changes(before, after), new.profile)
