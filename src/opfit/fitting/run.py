"""The state that the stages of one fitting share. Nothing outside this package sees it."""

from collections.abc import Iterator

from msgspec import Struct, field

from opfit.fitting.components import Component
from opfit.fitting.discovery import Sites
from opfit.profile.images import ImageMapper, mapper_for
from opfit.profile.profile import Profile, Settings
from opfit.results.changes import ChangeLog
from opfit.results.codes import Code
from opfit.results.findings import Finding, warning


class Run(Struct):
    """One fitting under way. The resources of `sites` are copies, which the stages change through `log` alone."""

    sites: Sites
    profile: Profile
    log: ChangeLog = field(default_factory=ChangeLog)
    findings: list[Finding] = field(default_factory=list)
    met_ports: set[str] = field(default_factory=set)
    former_ports: dict[tuple[Component, int], int] = field(default_factory=dict)

    @property
    def mapper(self) -> ImageMapper:
        return mapper_for(self.profile)

    def settings(self, component: Component) -> Settings:
        return component.settings(self.profile)

    def closing_findings(self) -> Iterator[Finding]:
        """The findings that can only be given once every stage has run."""
        for change in self.log.blocked:
            site = change.site
            message = f"{change.cause} cannot reach {site.resource.label}: a value on its way has another shape"
            fix = "correct it, or substitute its variables before fitting; `opfit check` names the field"
            yield warning(Code.SETTING_UNREACHABLE, site.cursor, message, fix)
        if not (self.log.changes or self.profile.operator_versions or self.sites.context.recipes.own):
            return
        kinds = self.sites.context.recipes.kinds
        for site in (change.site for change in self.log.changes if "." in change.site.resource.group):
            if file := kinds.get((site.resource.group, site.resource.kind)):
                self.sites.operators.note_use(file.name, site.cursor)
        yield from self.sites.operators.findings()
