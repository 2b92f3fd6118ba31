"""Objects and a profile in; fitted objects, changes and findings out. Every command is a consumer of this."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from opfit.fitting.components import Component
from opfit.fitting.context import Context
from opfit.fitting.coverage.findings import coverage_findings
from opfit.fitting.coverage.images import image_gaps
from opfit.fitting.discovery import Sites, discover
from opfit.fitting.images.fitting import FittedImages, fit_images
from opfit.fitting.run import Run
from opfit.objects.resource import Resource
from opfit.objects.secrets import is_encrypted
from opfit.profile.profile import Profile
from opfit.results.changes import Change
from opfit.results.codes import Code
from opfit.results.findings import Finding, listing, warning

_NO_CONTEXT = Context()


class Fitted(Struct, frozen=True):
    """The result of a fit. `resources` are in the order of `originals`. With an error finding, do not use them."""

    originals: list[Resource]
    profile: Profile
    # The sites of the fitted objects.
    sites: Sites
    changes: list[Change]
    findings: list[Finding]
    images: FittedImages
    # The `from` of each port move that found its port.
    met_ports: set[str]
    # The number that each moved port had, by its workload and its new number.
    former_ports: dict[tuple[Component, int], int]
    # The objects that the profile itself brings, such as a CA's ConfigMap. They are the last of `resources`.
    added: list[Resource]

    @property
    def resources(self) -> list[Resource]:
        return self.sites.all_resources

    @property
    def components(self) -> list[Component]:
        return self.sites.components


def fit(
    resources: Iterable[Resource], profile: Profile, context: Context = _NO_CONTEXT, *, complete: bool = False
) -> Fitted:
    """Fit copies of the objects to a profile. Images are looked for where it moves them, or with `complete`."""
    originals = list(resources)
    run = Run(discover((resource.copy() for resource in originals), context, profile), profile)
    if profile.namespace_moves:
        from opfit.fitting.namespace_moves import move_namespaces

        move_namespaces(run)
    added = _fit_components(run) if profile.sets_pods else []
    if profile.sets("ports"):
        from opfit.fitting.ports.moving import move_ports

        move_ports(run)
    images, gaps = FittedImages(), []
    if complete or profile.images.moves_images:
        found, known = run.sites.images()
        if context.is_whole and profile.images.moves_images:
            gaps = image_gaps(run.sites, found, known)
        images = fit_images(run, found, known)
    if context.is_whole:
        run.findings += [*coverage_findings(run, images, gaps), *_unmatched_entries(run)]
    run.findings += _encrypted_findings(run)
    run.findings += run.closing_findings()
    findings = profile.without_accepted(dict.fromkeys(run.findings))
    return Fitted(
        originals + added,
        profile,
        run.sites,
        run.log.changes,
        findings,
        images,
        run.met_ports,
        run.former_ports,
        run.sites.all_resources[len(originals) :],
    )


def _fit_components(run: Run) -> list[Resource]:
    """Gives every component its settings, and returns the objects that those brought."""
    from opfit.fitting.pods import fit_pods, localize

    added = localize(run)
    # Operands are found first, because a Subscription's start from its operator's values before the fit.
    has_operands = len(run.sites.components) > len(run.sites.workloads)
    fit_pods(run)
    if has_operands:
        from opfit.fitting.custom.fitting import fit_operands

        fit_operands(run)
    return added


def _encrypted_findings(run: Run) -> Iterator[Finding]:
    """A warning for each object that the profile would have changed, had SOPS not encrypted it."""
    for resource in filter(is_encrypted, run.sites.all_resources):
        unlocked = resource.with_body({key: value for key, value in resource.body.items() if key != "sops"})
        context = Context([*run.sites.context.related, *run.sites.resources], run.sites.context.recipes, is_whole=False)
        attempt = fit([unlocked], run.profile, context)
        settings = {change.cause.setting for change in attempt.changes}
        if any(each.code is Code.IMAGE_UNREADABLE for each in attempt.findings):
            settings.add("images")
        if settings:
            code = Code.NAMESPACE_MENTION_REMAINS if "moveNamespaces" in settings else Code.SETTING_UNREACHABLE
            message = f"{listing(sorted(settings))} cannot reach {resource.label}, which SOPS has encrypted"
            yield warning(code, resource, message, "make the change with `sops edit`")


def _unmatched_entries(run: Run) -> Iterator[Finding]:
    if not run.profile.entries:
        return
    components = run.sites.components
    for entry in run.profile.unmatched_entries((name, each.namespace) for each in components for name in each.names):
        names = listing((component.name for component in components), 40)
        message = f"no component is named {' or '.join(entry.names)}; there are: {names}"
        yield entry.place.unmet(Code.COMPONENT_UNMATCHED, message)
