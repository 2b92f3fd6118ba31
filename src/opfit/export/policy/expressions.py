"""The CEL of each policy: its variables, and the one mutation or validation that uses them."""

from typing import Any

from opfit.export.policy import references
from opfit.export.policy.cel import PolicyVariables, as_json_patches, bind, joined, literal, only_if, patch
from opfit.export.policy.images import image_patches
from opfit.export.policy.settings import setting_patches
from opfit.export.policy.subjects import DAEMON_SETS, EPHEMERAL_CONTAINERS, PODS, PolicySubject
from opfit.profile.images import mapper_for
from opfit.profile.profile import Profile
from opfit.settings.egress import ALWAYS_DIRECT, NO_PROXY, PUBLIC_DOMAINS, WEB_PORTS

# These are no `matchConditions`, for each of which the API server would convert the object once more.
_CONDITIONS = {
    PODS: '!object.metadata.?annotations[?"kubernetes.io/config.mirror"].hasValue()',
    DAEMON_SETS: "!has(object.metadata.deletionTimestamp)",
}


def mutation(subject: PolicySubject, profile: Profile) -> dict[str, Any]:
    """The profile as one mutation, since the API server encodes and decodes the object for each."""
    variables = PolicyVariables()
    lists = setting_patches(variables, subject, profile)
    if profile.images.moves_images:
        images = image_patches(variables, subject, profile)
        lists.append(images)
        if subject is not EPHEMERAL_CONTAINERS:
            needs_annotations = f"{images}.size() > 0 && !has({subject.value('metadata', 'annotations')})"
            lists.insert(0, only_if(needs_annotations, f"[{patch(subject.pointer('metadata', 'annotations'), '{}')}]"))
    # A policy with nothing to do is still written, so that applying it replaces that of an earlier profile.
    conditions = [] if lists else [{"name": "has-anything-to-do", "expression": "false"}]
    patches = only_if(_CONDITIONS[subject], f"\n{joined(lists)}") if subject in _CONDITIONS else joined(lists)
    return {"matchConditions": conditions} | _patching(variables, patches)


def service_mutation() -> dict[str, Any]:
    """Adds the short names of the Service `params` to each NO_PROXY that the policy for pods has written."""
    variables = PolicyVariables()
    ports = f"params.spec.?ports.orValue([]).filter(p, !(p.port in {literal(list(WEB_PORTS))}))"
    short = f'name in {literal(sorted(PUBLIC_DOMAINS))} ? {ports}.map(p, name + ":" + string(p.port)) : [name]'
    names = variables.add(
        "names", bind("name", "string(params.metadata.name)", f'({short}) + [name + "." + request.namespace]')
    )
    missing = f'{names}.filter(host, !(host in v.value.split(",")))'
    is_ours = f'v.name in {literal(list(NO_PROXY))} && v.?value.orValue("").contains({literal(ALWAYS_DIRECT[-1])})'
    lacks = f"{is_ours} && {missing}.size() > 0"
    completed = f'{{"name": string(v.name), "value": string(v.value) + "," + {missing}.join(",")}}'
    env = f"c.env.map(v, {lacks} ? dyn({completed}) : dyn(v))"
    lists = [
        f"{PODS.items(each.field)}.transformList(i, c, c.?env.orValue([]).exists(v, {lacks}), "
        f"{patch(PODS.item_pointer(each.field, 'env'), env)})"
        for each in PODS.containers
    ]
    patches = only_if(_CONDITIONS[PODS], f"\n{joined(lists)}")
    return _patching(variables, patches)


def _patching(variables: PolicyVariables, patches: str) -> dict[str, Any]:
    return {
        "variables": variables.as_json(),
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": as_json_patches(patches)}}],
    }


def validation(profile: Profile) -> dict[str, Any]:
    """The rule of `--enforce`: each image that a request adds is under a target of the profile, or is kept."""
    variables = PolicyVariables()
    images = variables.add("images", _images_of("object"))
    former = variables.add("formerImages", f"oldObject == null ? [] : {_images_of('oldObject')}")
    is_inside = references.is_under_any(variables, "targets", mapper_for(profile).targets, "image.name")
    is_kept = references.is_kept(variables, profile.images.keep, "image")
    is_allowed = bind("image", references.parsed("text"), f"\n{is_inside} || {is_kept}")
    outside = variables.add(
        "outside",
        f"{images}.filter(text, !(text in {former}) && !({references.is_reference('text')}\n&& {is_allowed}))",
    )
    message = f'"these images are not from a registry that the opfit profile names: " + {outside}.join(", ")'
    return {
        # A static pod runs whether or not its mirror pod is admitted, so a refusal would only hide it.
        "matchConditions": [{"name": "is-not-a-kubelet", "expression": '!("system:nodes" in request.userInfo.groups)'}],
        "variables": variables.as_json(),
        "validations": [{"expression": f"{outside}.size() == 0", "messageExpression": message, "reason": "Forbidden"}],
    }


def _images_of(pod: str) -> str:
    lists = [
        f'{pod}.spec.?{field}.orValue([]).map(c, c.?image.orValue("").trim())'
        for field in ("initContainers", "containers", "ephemeralContainers")
    ]
    volumes = f'{pod}.spec.?volumes.orValue([]).map(v, has(v.image), v.image.?reference.orValue("").trim())'
    return joined([*lists, volumes])
