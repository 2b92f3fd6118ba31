"""`render`: a release's objects, fitted."""

from opfit.actions.release import Release
from opfit.fitting.engine import Fitted


def render(release: Release, *, complete: bool = False) -> Fitted:
    """`complete` also finds the images that the profile does not move."""
    return release.fit(release.load(), complete=complete)
