"""Finding the top owners of unfitted pods. No pod is kept, so a cluster of any size fits in memory."""

from collections.abc import Iterator

from opfit.audit.originals import OriginalImages
from opfit.audit.owners import Owners, top_owner
from opfit.audit.report import AuditReport, UnfittedWorkload
from opfit.audit.usage import Usage
from opfit.fitting import Component, Context, discover
from opfit.fitting.pod_alone import PodMatch, is_pinned, match_pod, missing_settings, pod_settings
from opfit.objects.crds import is_custom
from opfit.objects.cursor import Cursor
from opfit.objects.identity import ObjectRef
from opfit.objects.pods import is_running, is_static, pod_owner, spec_as_created
from opfit.objects.reference import Reference, parse_reference
from opfit.objects.resource import Resource
from opfit.profile.images import Route, mapper_for
from opfit.profile.profile import Profile
from opfit.recipes.library import Recipes
from opfit.results.codes import Code
from opfit.results.findings import Finding, Severity

_CONTAINER_LISTS = ("initContainers", "containers", "ephemeralContainers")


class Auditor:
    """Judges pods against a profile. In the namespaces of `images_only`, it judges only their images."""

    def __init__(self, profile: Profile, recipes: Recipes, objects: Owners, images_only: frozenset[str]) -> None:
        self._profile, self._recipes, self._objects, self._images_only = profile, recipes, objects, images_only
        self._mapper = mapper_for(profile)
        self._originals = OriginalImages(profile)
        self._workloads: dict[ObjectRef, UnfittedWorkload] = {}
        self._operands: dict[ObjectRef, list[Component]] = {}
        self._findings: dict[Finding, None] = {}
        self._pods = 0
        self._usage = None if profile.images.moves_images or profile.sets_pods else Usage()

    def add(self, pod: Resource) -> None:
        images = list(_pulled_images(pod))
        # A pod that has finished needed its images too.
        self._originals.add(pod, images)
        if not is_running(pod.body):
            return
        self._pods += 1
        if self._usage:
            self._usage.add(pod, images)
        moves, missing = self._moves(pod, images), self._missing(pod)
        if moves or missing:
            owner = top_owner(pod, self._objects)
            workload = self._workloads.setdefault(owner, UnfittedWorkload(owner, is_static(pod.body.get("metadata"))))
            workload.pods += 1
            workload.images |= moves
            workload.missing += [name for name in missing if name not in workload.missing]

    def report(self, *, lists_images: bool) -> AuditReport:
        images, unnamed = self._originals.names() if lists_images else ([], [])
        workloads = sorted(self._workloads.values(), key=lambda each: (each.ref.namespace, each.ref.label))
        return AuditReport(
            workloads, [*self._objects.findings, *self._findings, *unnamed], self._pods, images, self._usage
        )

    def _moves(self, pod: Resource, images: list[Reference]) -> dict[str, str]:
        moves = {}
        for image in images:
            mapped = self._mapper.map(image)
            if mapped.problem:
                fix = "give it an override to its final name"
                self._note("error", Code.IMAGE_TARGET_INVALID, pod, f"cannot be fitted: {mapped.problem}", fix)
            elif mapped.target != image:
                moves[str(image)] = str(mapped.target)
            if mapped.route is Route.NONE and self._profile.images.mirrors:
                fix = f"add a mirror from {image.registry}, or list it under images.keep"
                self._note("warning", Code.POD_UNFITTED, pod, f"pulls {image}, which no mirror takes", fix)
        return moves

    def _note(self, severity: Severity, code: Code, pod: Resource, predicate: str, fix: str) -> None:
        owner = top_owner(pod, self._objects)
        self._findings[Finding(severity, code, owner.label, "", f"{owner} {predicate}", fix, ref=owner)] = None

    def _missing(self, pod: Resource) -> list[str]:
        profile, metadata = self._profile, pod.body.get("metadata")
        if not profile.sets_pods or pod.namespace in self._images_only or is_static(metadata):
            return []
        if not profile.entries and not missing_settings(pod.body, pod_settings(pod.body, profile, PodMatch((), False))):
            # The usual case needs no owner to be read.
            return []
        labels = Cursor.of(pod, ("metadata", "labels")).mapping
        operands = self._operands_of(top_owner(pod, self._objects))
        match = match_pod(profile, pod.namespace, pod_owner(metadata)[:2], labels, operands)
        match = match._replace(is_pinned=match.is_pinned or is_pinned(spec_as_created(pod.body)))
        return missing_settings(pod.body, pod_settings(pod.body, profile, match))

    def _operands_of(self, owner: ObjectRef) -> list[Component]:
        if owner not in self._operands:
            self._operands[owner] = []
            stand_in = Resource({"apiVersion": f"{owner.group}/v1", "kind": owner.kind})
            if is_custom(stand_in) and (body := self._objects.body(owner)):
                context = Context(recipes=self._recipes, is_whole=False)
                self._operands[owner] = discover([Resource(body)], context, self._profile).components
        return self._operands[owner]


def _pulled_images(pod: Resource) -> Iterator[Reference]:
    """The images that the kubelet pulls for a pod. One in an env var or an arg is pulled by another pod."""
    spec = Cursor.of(pod, ("spec",))
    fields = [each / "image" for name in _CONTAINER_LISTS for each in (spec / name).items()]
    fields += (volume / "image" / "reference" for volume in (spec / "volumes").items())
    return filter(None, (parse_reference(field.text.strip()) for field in fields))
