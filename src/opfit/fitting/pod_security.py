"""`podSecurity` for one component: whether its pods can meet the level, and whether they would still start."""

from collections.abc import Iterator
from functools import lru_cache

from msgspec.structs import replace

from opfit.data.paths import assign, lookup
from opfit.fitting.components import Component, Workload
from opfit.fitting.custom.operand import Operand
from opfit.fitting.run import Run
from opfit.objects.containers import containers
from opfit.objects.cursor import Cursor
from opfit.objects.reference import parse_reference
from opfit.objects.resource import Body, Resource
from opfit.profile.images import Route, mapper_for
from opfit.profile.profile import Profile, Settings
from opfit.results.codes import Code
from opfit.results.findings import Finding, error, listing, warning
from opfit.settings.setting import Edit, Target
from opfit.validation.pod_security import is_addable, violations


def level_findings(component: Component, template: Cursor, level: str) -> Iterator[Finding]:
    """A warning for a pod that asks for what the level forbids."""
    level = "restricted" if level == "openshift" else level
    # What a pod only lacks is no reason, since that would have been added.
    reasons = [fault for fault in violations(template, level) if not is_addable(template, fault)]
    if reasons:
        message = f"{component.label} cannot meet the {level} level: {listing((each.message for each in reasons), 4)}"
        fix = "run it in a namespace that allows this, and give its components entry podSecurity: null"
        is_own = template.resource is component.resource
        where = Cursor.of(component.resource, reasons[0].path) if is_own else component.cursor
        yield warning(Code.POD_SECURITY, where, message, fix)


def startable(run: Run, component: Component, pod: Body, settings: Settings) -> tuple[Settings, list[Finding]]:
    """Checks the images that would newly run under `runAsNonRoot`, which the kubelet refuses without a numeric user.

    A fit of live objects has nobody to read a warning first, so there `podSecurity` leaves the field out, unless
    the pods run with it already.
    """
    if settings.pod_security == "openshift" or lookup(pod, "os", "name") == "windows":
        return settings, []
    users = {image: image_user(run.profile, image) for image in _images_newly_without_root(pod, settings)}
    refused = {image: user for image, user in users.items() if user is not None and not _is_numeric_non_root(user)}
    unknown = [image or "an image that its operator chooses" for image, user in users.items() if user is None]
    is_asked = any(_forbids_root(edit) for edit in settings.of("securityContext"))
    is_kept = not refused and _runs_as_non_root(run, component)
    # The kubelet's refusal of an image that the object does not name could not be traced back to it.
    if not refused and (is_asked or not unknown or (is_kept and "" not in users)):
        return settings, []
    fix = "give it a user that its images can run as, such as securityContext: {runAsUser: 65532}"
    if refused:
        images = (f"{image} runs as {user.partition(':')[0] or 'root'}" for image, user in refused.items())
        code, reason = Code.IMAGE_RUNS_AS_ROOT, listing(images, 4)
    else:
        code, reason = Code.IMAGE_USER_UNKNOWN, f"nothing shows the user of {listing(unknown, 4)}"
        if "" not in users:
            fix = f"`opfit mirror --lock FILE` records each image's user, for `-p FILE`; or {fix}"
    if not run.sites.context.is_whole and not is_asked and not is_kept:
        message = f"{component.label} does not get runAsNonRoot, which could keep it from starting: {reason}"
        edits = tuple(edit for edit in settings.edits if not _forbids_root(edit))
        return replace(settings, edits=edits), [warning(code, component.cursor, message, fix)]
    message = f"{component.label} gets runAsNonRoot, so it only starts with a numeric user other than 0: {reason}"
    report = error if refused and run.sites.context.is_whole else warning
    return settings, [report(code, component.cursor, message, fix)]


def _runs_as_non_root(run: Run, component: Component) -> bool:
    """Whether an earlier fit has given the component's live pods `runAsNonRoot`."""
    if (live := run.sites.context.running.get(component.resource.ref)) is None:
        return False
    context = None
    if isinstance(component, Workload):
        context = lookup(live, *component.pod.path, "securityContext")
    elif isinstance(component, Operand):
        context = component.bindings["securityContext"].current(live)
    return lookup(context, "runAsNonRoot") is True


def image_user(profile: Profile, image: str) -> str | None:
    """The USER that the profile's lock has for an image, under its name before or after fitting."""
    if not profile.images.users or not (reference := parse_reference(image.strip())):
        return None
    return _users_by_target(profile).get(mapper_for(profile).map(reference).target.pulled)


@lru_cache(maxsize=256)
def _users_by_target(profile: Profile) -> dict[str, str]:
    users = {}
    for image, user in profile.images.users.items():
        if source := parse_reference(image):
            mapped = mapper_for(profile).map(source)
            # A new tag in the same repository is another image, which may have another user.
            if mapped.route is not Route.IN_PLACE or mapped.target.tag == source.tag:
                users[mapped.target.pulled] = user
    return users


def _images_newly_without_root(pod: Body, settings: Settings) -> Iterator[str]:
    """The images that the edits forbid to run as root without naming a user. An image that is not shown is empty."""
    fitted = pod
    for edit in settings.edits:
        if edit.target is Target.POD and edit.applies_to(fitted):
            fitted = assign(fitted, (edit.field,), edit.applied_to(fitted.get(edit.field)))
    before, after = pod.get("securityContext"), fitted.get("securityContext")
    if lookup(after, "runAsNonRoot") is not True or lookup(after, "runAsUser") is not None:
        return
    if lookup(before, "runAsNonRoot") is True and lookup(before, "runAsUser") is None:
        return
    for container in [each.mapping for each in containers(Cursor.of(Resource({"spec": pod}), ("spec",)))] or [{}]:
        if all(lookup(container, "securityContext", field) is None for field in ("runAsUser", "runAsNonRoot")):
            yield str(container.get("image") or "")


def _forbids_root(edit: Edit) -> bool:
    return edit.field == "securityContext" and lookup(edit.value, "runAsNonRoot") is True


def _is_numeric_non_root(user: str) -> bool:
    name = user.partition(":")[0]
    return name.isascii() and name.isdecimal() and int(name) != 0
