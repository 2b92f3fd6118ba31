"""The findings of a run: what failed, and what each observed pod lacks of the profile."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from opfit.audit.engine import Auditor
from opfit.audit.owners import SavedObjects
from opfit.cluster.client import Client
from opfit.data.paths import assign
from opfit.fitting import Fitted
from opfit.fitting.describing import schema_fields
from opfit.objects.crds import defined_kind, is_crd, is_custom, schema_of
from opfit.objects.reference import Reference, parse_reference
from opfit.objects.resource import Resource
from opfit.profile.images import Route, mapper_for
from opfit.recipes.library import Recipes
from opfit.results.codes import Code
from opfit.results.findings import Finding, error, listing, warning
from opfit.trial.observation import Observation, ObservedPod, PodKey, Trouble
from opfit.trial.signs import is_listening

_AT_ADMISSION = "fit its pods as they are created, with `opfit export policy` or `opfit controller`"
_LIST_IMAGE = "add its name at the source to images.extra"
_LEARN = "learn a recipe with `opfit trial --out`, or "


@dataclass(frozen=True)
class PodVerdict:
    """What one kind of pod lacks. `unmoved` has each image that the profile would change, with its fitted name."""

    pod: ObservedPod
    unmoved: dict[str, str]
    # Images at the profile's targets that `opfit mirror` would not put there.
    unlisted: list[str]
    missing: list[str]
    findings: list[Finding]


def judge_pod(pod: ObservedPod, fitted: Fitted, recipes: Recipes) -> PodVerdict:
    owners = [_owned_by(pod.workload, pod.owner), *([pod.owner] if pod.owner else [])]
    images_only = frozenset([] if pod.has_settings else [pod.pod.namespace])
    auditor = Auditor(fitted.profile, recipes, SavedObjects(owners), images_only)
    auditor.add(
        owners[0].with_body(pod.pod.body | {"metadata": _living(owners[0])}) if pod.key.kind == "Pod" else pod.pod
    )
    report = auditor.report(lists_images=False)
    mapper, unmoved, unlisted = mapper_for(fitted.profile), {}, []
    listed = {_pulled_name(pull.mapped.target) for pull in fitted.images.pulls}
    listed |= {
        _pulled_name(mapper.map(each).target)
        for each in filter(None, map(parse_reference, fitted.profile.images.extra))
    }
    for image in filter(None, map(parse_reference, dict.fromkeys(pod.images.values()))):
        mapped = mapper.map(image)
        if mapped.target != image:
            unmoved[str(image)] = str(mapped.target)
        elif mapped.route is Route.IN_PLACE and _pulled_name(image) not in listed:
            unlisted.append(str(image))
    missing = [name for each in report.workloads for name in each.missing]
    return PodVerdict(pod, unmoved, unlisted, missing, report.findings)


def pod_findings(verdicts: list[PodVerdict], hints: dict[PodKey, str] | None) -> Iterator[Finding]:
    """One finding for each image and each set of lacking settings, with all the pods of one resource that it concerns.

    `hints` say how some pods can be reached after all. They are None if the trial has not tried to learn.
    """
    learn, because = (_LEARN, "") if hints is None else ("", ", and nothing that the trial tried sets that")
    concerned: dict[tuple[Code, Resource, str, str], list[ObservedPod]] = defaultdict(list)
    for verdict in verdicts:
        pod = verdict.pod
        where = pod.owner or pod.workload
        for image, target in verdict.unmoved.items():
            fix = f"{learn}give the nodes `opfit export mirrors`, or {_AT_ADMISSION}"
            concerned[Code.IMAGE_UNREACHABLE, where, f"pull {image}, not {target}{because}", fix].append(pod)
        for image in verdict.unlisted:
            what, fix = f"pull {image}, which `opfit mirror` would not put there", f"{learn}{_LIST_IMAGE}"
            concerned[Code.IMAGE_UNREACHABLE, where, what, fix].append(pod)
        if verdict.missing:
            hint = (hints or {}).get(pod.key)
            what = f"lack {listing(verdict.missing)}{'' if hint else because}"
            concerned[
                Code.SETTING_UNREACHABLE, where, what, (f"{hint}; or " if hint else learn) + _AT_ADMISSION
            ].append(pod)
        yield from verdict.findings
    for (code, where, what, fix), pods in concerned.items():
        verb, _, rest = what.partition(" ")
        owner = f" of {pods[0].owner.label}" if pods[0].owner else ""
        message = f"{listing(map(_named, pods), 6)}{owner} {verb}{'s' if len(pods) == 1 else ''} {rest}"
        yield error(code, where, message, fix)


def _named(pod: ObservedPod) -> str:
    if pod.is_injected:
        return f"a container that a webhook adds to {pod.key}"
    return f"a pod that is made from {pod.key}" if pod.is_configuration else str(pod.key)


def run_findings(observed: Observation, fitted: Fitted, unfitted: Observation | None) -> Iterator[Finding]:
    """What kept a run from being whole. `unfitted` is a run of the same sources with an empty profile."""
    for trouble in observed.failures:
        yield error(Code.OPERATOR_FAILED, trouble.resource, *_blamed(trouble, unfitted.failures if unfitted else None))
    for trouble in observed.refusals:
        yield error(Code.WRITE_REFUSED, trouble.resource, *_blamed(trouble, unfitted.refusals if unfitted else None))
    if not observed.has_run:
        return
    for trouble in (*observed.open_ends, *_without_pods(observed, fitted)):
        fix = "give it what it lacks among the sources; if it waits for its real pods, check them with `opfit audit`"
        yield warning(Code.TRIAL_INCOMPLETE, trouble.resource, _text(trouble, ", so more pods may come"), fix)


def lost_pods(unfitted: Observation, fitted: Observation) -> Iterator[Finding]:
    """A warning for each kind of pod that the operator makes only while it is not fitted."""
    for key, pod in unfitted.pods.items():
        if fitted.has_run and key not in fitted.pods:
            message = "\n".join([f"{key} is made without the profile, and did not come with it", *fitted.said])
            yield warning(
                Code.TRIAL_INCOMPLETE, pod.owner, message, "see what the profile changes: `opfit render --explain`"
            )


def ignored_ports(client: Client, observed: Observation, fitted: Fitted) -> Iterator[Finding]:
    """An error for each moved port that its process has kept. `observed` has to be the run that is going on."""
    for (workload, new), old in fitted.former_ports.items():
        pod = observed.running.get(workload.resource.ref)
        if pod and not is_listening(client, pod, new) and is_listening(client, pod, old):
            message = f"{workload.label} was told to listen on {new}, and listens on {old}"
            fix = f"learn the option with `opfit trial --out`, or name it: --port {old}={new},arg=--OPTION={{port}}"
            yield error(Code.OPERATOR_FAILED, workload.resource, message, fix)


def _blamed(trouble: Trouble, unfitted: list[Trouble] | None) -> tuple[str, str]:
    """A message, and a fix that depends on whether the same happens without the profile."""
    same = [each for each in unfitted or () if each.resource.label == trouble.resource.label]
    if unfitted is not None and not same:
        return _text(
            trouble, "\nunfitted, that does not happen"
        ), "see what the profile changes: `opfit render --explain`"
    also = "\nunfitted, that happens too" if same else ""
    return _text(trouble, also), "give it what it lacks among the sources, such as a Secret, a CRD or another operator"


def _text(trouble: Trouble, more: str) -> str:
    return "\n".join([f"{trouble.resource.label} {trouble.what}{more}", *trouble.said])


def _without_pods(observed: Observation, fitted: Fitted) -> Iterator[Trouble]:
    """The custom resources that gave no pod. Beside others that did, one with no field for pods is only a setting."""
    accounted = {each.owner.ref for each in observed.pods.values() if each.owner}
    accounted |= {each.resource.ref for each in observed.open_ends}
    crds = {defined_kind(each): each for each in fitted.resources if is_crd(each)}
    for resource in observed.resources:
        crd = crds.get((resource.group, resource.kind))
        describes_pods = crd is not None and bool(schema_fields(schema_of(crd, resource.version)))
        if is_custom(resource) and resource.ref not in accounted and (describes_pods or not observed.pods):
            yield Trouble(resource, "gave no pod", observed.said)
    if not observed.resources and not observed.pods and any(map(is_crd, fitted.resources)) and not observed.open_ends:
        yield Trouble(next(iter(crds.values())), "has no resource among the sources, and no pod was made")


def _owned_by(workload: Resource, owner: Resource | None) -> Resource:
    references = [{"apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name}] if owner else []
    return workload.with_body(assign(workload.body, ("metadata", "ownerReferences"), references))


def _living(pod: Resource) -> dict[str, object]:
    """A pod's metadata as it was before the pod was deleted."""
    return {key: value for key, value in pod.body["metadata"].items() if key != "deletionTimestamp"}


def _pulled_name(image: Reference) -> str:
    return f"{image.name}@{image.digest}" if image.digest else f"{image.name}:{image.tag or 'latest'}"
