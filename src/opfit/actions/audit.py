"""`audit`: the running workloads that are not fitted, from a cluster or from a saved list of pods. It only reads."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field
from msgspec.structs import replace

from opfit.audit.engine import Auditor
from opfit.audit.owners import LiveObjects, Owners, SavedObjects
from opfit.audit.report import AuditReport
from opfit.cluster.discovery import NAMESPACE, POD
from opfit.codec.emitter import dump
from opfit.data.paths import lookup
from opfit.objects.resource import Resource
from opfit.objects.selectors import selects
from opfit.output.writer import write_text
from opfit.profile.profile import Profile
from opfit.recipes.library import Recipes
from opfit.registry.lock import replaceable_images
from opfit.results.codes import Code
from opfit.results.findings import Finding, listing, warning
from opfit.sources.load import load_sources
from opfit.system.errors import InputError

if TYPE_CHECKING:
    from opfit.cluster.client import Client

# Each namespace's labels, by its name.
Namespaces = Mapping[str, Mapping[str, Any]]


class AuditOptions(Struct, frozen=True, kw_only=True):
    profile: Profile = field(default_factory=Profile)
    recipes: Recipes = field(default_factory=Recipes)
    # Without one, those of the profile are audited, and without those, all.
    namespace: str = ""
    # The file that gets the images of the pods, as a Profile.
    save_images: str | None = None


def audit_cluster(client: "Client", options: AuditOptions) -> AuditReport:
    def read_namespaces() -> Namespaces:
        return _labels_by_name(map(Resource, client.list(NAMESPACE, metadata_only=True).items))

    def pods() -> Iterator[Resource]:
        for namespace in [""] if chosen is None else chosen:
            for page in client.pages(POD, namespace):
                yield from map(Resource, page.items)

    chosen = _chosen_namespaces(options, read_namespaces)
    only = chosen[0] if chosen and len(chosen) == 1 else ""
    return _audit(pods(), LiveObjects(client, only), chosen, options)


def audit_sources(sources: Sequence[str], options: AuditOptions) -> AuditReport:
    """Audits pods that were saved with `kubectl get`, perhaps beside their owners and Namespaces."""
    resources = load_sources(sources)
    pods = [each for each in resources if (each.group, each.kind) == ("", "Pod")]
    if resources and not pods:
        raise InputError(
            f"there are no pods in {listing(sources)}\n"
            "fix: save them with `kubectl get pods -A -o yaml`, or judge manifests with `opfit check`"
        )

    def read_namespaces() -> Namespaces:
        saved = _labels_by_name(each for each in resources if (each.group, each.kind) == ("", "Namespace"))
        if unknown := {pod.namespace for pod in pods} - saved.keys():
            raise InputError(
                f"the profile has a namespaceSelector, and these Namespaces are not saved: {listing(sorted(unknown))}\n"
                "fix: save them too, with `kubectl get namespaces,pods -A -o yaml`, or give -n"
            )
        return saved

    chosen = _chosen_namespaces(options, read_namespaces)
    # A pod that names no namespace could be in any.
    within = (pod for pod in pods if chosen is None or not pod.namespace or pod.namespace in chosen)
    return _audit(within, SavedObjects(resources), chosen, options)


def _audit(pods: Iterable[Resource], objects: Owners, chosen: list[str] | None, options: AuditOptions) -> AuditReport:
    if options.save_images:
        replaceable_images(options.save_images, "--save-images", "a list of images", ["extra"])
    # Admission leaves kube-system alone unless it is named, but its images have to come from somewhere too.
    images_only = frozenset(["kube-system"] if chosen is None else [])
    auditor = Auditor(options.profile, options.recipes, objects, images_only)
    for pod in pods:
        auditor.add(pod)
    report = auditor.report(lists_images=bool(options.save_images))
    if options.save_images:
        write_text(options.save_images, dump(Profile({"images": {"extra": report.images}}).as_document("images")))
    findings = [*report.findings, *_nothing_audited(report, chosen)]
    return replace(report, findings=options.profile.without_accepted(findings))


def _nothing_audited(report: AuditReport, chosen: list[str] | None) -> Iterator[Finding]:
    """Warns that no pod was found, since a misspelt namespace must not look like a fitted one."""
    if not report.pods and chosen is not None:
        message = f"no pod is running in the audited namespaces: {listing(chosen)}"
        yield warning(Code.NAMESPACE_MISSING, None, message, "check -n, or the profile's namespaces")


def _chosen_namespaces(options: AuditOptions, read_namespaces: Callable[[], Namespaces]) -> list[str] | None:
    """The namespaces to audit, or None for all. As in the controller, a selector never takes kube-system."""
    profile = options.profile
    if options.namespace:
        return [options.namespace]
    if profile.namespace_selector is None:
        return sorted(set(profile.namespaces)) or None
    selected = {name for name, labels in read_namespaces().items() if selects(profile.namespace_selector, labels)}
    return sorted(selected - {"kube-system"} | set(profile.namespaces))


def _labels_by_name(namespaces: Iterable[Resource]) -> Namespaces:
    return {each.name: lookup(each.body, "metadata", "labels") or {} for each in namespaces}
