"""For each operator, whether its pods and images are known, whatever a profile asks of them."""

from typing import TYPE_CHECKING

from msgspec import Struct

from opfit.fitting.components import Workload
from opfit.fitting.coverage.findings import has_all_images
from opfit.fitting.coverage.gap import Gap
from opfit.fitting.coverage.images import image_gaps
from opfit.fitting.coverage.operands import PodCreator, find_pod_creators, kinds_with_placement
from opfit.fitting.custom.operand import Operand
from opfit.fitting.discovery import Sites
from opfit.fitting.images.finders import FoundImages
from opfit.objects.resource import Resource
from opfit.results.codes import Code
from opfit.results.findings import Finding, listing

if TYPE_CHECKING:
    from opfit.fitting.images.compiled import RecipeImages


class Unknown(Struct, frozen=True):
    """One thing that is not known. `code` is that of the warning for a profile which concerns it."""

    code: Code
    text: str


class CoverageVerdict(Struct, frozen=True):
    """What is unknown of a workload's pods and images, or of those that another object leads to."""

    name: str
    resource: Resource | None
    # What is known of the pods that it creates. It is empty for an object that is no workload.
    basis: str
    unknown: list[Unknown]

    @property
    def is_covered(self) -> bool:
        return not self.unknown


def verdicts(sites: Sites, found: FoundImages, known: "RecipeImages | None") -> list[CoverageVerdict]:
    gaps = image_gaps(sites, found, known)
    creators = {creator.workload: creator for creator in find_pod_creators(sites)}
    by_workload = {each: _of_workload(each, creators.get(each), sites, gaps) for each in sites.workloads}
    others: dict[Resource | None, CoverageVerdict] = {}

    def add(resource: Resource | None, path: tuple[object, ...], unknown: Unknown) -> None:
        own = [each for each in sites.workloads if each.resource is resource]
        # What a ClusterServiceVersion declares belongs to its deployment that creates pods.
        own.sort(key=lambda each: (path[: len(each.path)] != each.path, each not in creators))
        other = CoverageVerdict(resource.name if resource else "chart", resource, "", [])
        (by_workload[own[0]] if own else others.setdefault(resource, other)).unknown.append(unknown)

    for gap in gaps:
        resource, path = (gap.where.resource, gap.where.path) if gap.where else (None, ())
        add(resource, path, Unknown(gap.code, gap.summary))
    for site in found.unreadable:
        add(site.resource, site.path, Unknown(Code.IMAGE_UNREADABLE, f"{site.value} is not a valid image"))
    for finding in _recipe_findings(known):
        resource = next((each for each in sites.resources if each.ref == finding.ref), None)
        add(resource, (), Unknown(finding.code, finding.message))
    for part in sites.components:
        if isinstance(part, Operand) and part.is_running and "tolerations" not in part.takes and not part.inherits:
            add(part.resource, part.path, Unknown(Code.SETTING_UNREACHABLE, f"placement cannot reach {part.name}"))
    return [*by_workload.values(), *others.values()]


def _recipe_findings(known: "RecipeImages | None") -> list[Finding]:
    if known is None:
        return []
    return [*(each.finding for each in known.unknown_tags), *(each.finding for each in known.listed if each.finding)]


def _of_workload(workload: Workload, creator: PodCreator | None, sites: Sites, gaps: list[Gap]) -> CoverageVerdict:
    if recipe := creator.recipe if creator else sites.operators.recipe_of(workload):
        unseen = creator.unseen if creator else []
        unknown = [Unknown(Code.OPERANDS_UNKNOWN, f"no trial saw {each}") for each in unseen]
        return CoverageVerdict(workload.name, workload.resource, f"the recipe {recipe} describes it", unknown)
    if creator is None:
        return CoverageVerdict(workload.name, workload.resource, "its account may not create pods", [])
    basis, missing = f"it may create {listing(creator.creates, 3)}", "the images and placement of its pods"
    if has_all_images(creator, gaps):
        basis, missing = f"{basis}, and declares all their images", "the placement of its pods"
    if kinds := kinds_with_placement(creator, sites):
        missing += f" ({listing(kinds, 4)} can take placement)"
    return CoverageVerdict(workload.name, workload.resource, basis, [Unknown(Code.OPERANDS_UNKNOWN, missing)])
