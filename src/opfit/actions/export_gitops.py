"""The options and the result of the exports that edit the user's own files: `export flux` and `export argocd`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from opfit.actions.release import Release
from opfit.output.secrets import SecretOrigin
from opfit.profile.profile import Profile
from opfit.recipes.library import Recipes
from opfit.results.findings import Finding


@dataclass(frozen=True, kw_only=True)
class GitOpsOptions:
    """The flags of both commands. `charts`, `repo` and `chart_version` take the place of what the files say."""

    profile: Profile = field(default_factory=Profile)
    recipes: Recipes = field(default_factory=Recipes)
    charts: Sequence[str] = ()
    repo: str = ""
    chart_version: str = ""
    kube_version: str = ""
    api_versions: Sequence[str] = ()
    # For a release whose file names none.
    namespace: str = ""

    @property
    def given(self) -> Release:
        """A release without sources, for the profile and the recipes."""
        return Release(sources=[], profile=self.profile, recipes=self.recipes)


@dataclass(frozen=True)
class ExportedFile:
    """One of the user's files, with its new text."""

    name: str
    text: str
    has_releases: bool
    # The text that the edit started from.
    as_read: str = ""
    secret: SecretOrigin | None = None


@dataclass(frozen=True)
class ExportedFiles:
    """The edited files, without those that were given only for their values. With an error, use none."""

    files: list[ExportedFile]
    findings: list[Finding]
