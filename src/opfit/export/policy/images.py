"""`ImageMapper` in CEL. Each step is a variable with one item for each image of the pod."""

from opfit.export.policy import references
from opfit.export.policy.cel import PolicyVariables, bind, joined, literal, patch, record
from opfit.export.policy.references import HUB, PrefixTable, as_data, matches
from opfit.export.policy.subjects import EPHEMERAL_CONTAINERS, PolicySubject
from opfit.objects.original_images import CONTAINER_PREFIX, VOLUME_PREFIX
from opfit.objects.reference import is_under, parse_prefix
from opfit.profile.images import ImageMapper, mapper_for
from opfit.profile.profile import Profile

_LONGEST_NAME = 255
_NAMES_DOCKER_HUB = r"(?i)^(?:index\.)?docker\.io/"


def image_patches(variables: PolicyVariables, subject: PolicySubject, profile: Profile) -> str:
    """The patches that move the pod's images and record their former names. They need `annotations` to exist."""
    # A mesh's injector looks for the word `auto`, and puts its own image there.
    is_image = f'image.text != "auto" && {references.is_reference("image.text")}'
    if is_fitted := _is_fitted(variables, profile):
        is_image = f"!({is_fitted})\n&& {is_image}"
    images = variables.add("images", f"({_fields(subject)})\n.filter(image, {is_image})")
    sources = variables.add("sources", f"{images}.map(image, {references.parsed('image.text')})")
    targets = variables.add("targets", f"{sources}.map(source,\n{_routed(variables, profile)})")
    text = "target.written + target.tag + " + _digest(variables, profile, f"{sources}[i]")
    fitted = variables.add("fitted", f"{targets}.transformList(i, target, {text})")
    moved = variables.add("moved", f"{images}.transformList(i, image, image.text != {fitted}[i], i)")
    patches = [f"{moved}.map(i, {patch(f'{images}[i].path', f'{fitted}[i]')})"]
    if subject is not EPHEMERAL_CONTAINERS:
        original = f'{images}[i].text + "=" + {fitted}[i]'
        patches.append(f"{moved}.map(i, {patch(f'{images}[i].annotation', original)})")
    return variables.add("imagePatches", joined(patches))


def _fields(subject: PolicySubject) -> str:
    """Each field that holds an image: its path, its text, and the path of the annotation for its former name."""

    def annotation(prefix: str) -> str:
        return subject.pointer("metadata", "annotations", prefix.replace("/", "~1")) + " + string(c.name)"

    lists = []
    for each in subject.containers:
        path = subject.item_pointer(each.field, "image")
        fields = record(path=path, text='c.?image.orValue("").trim()', annotation=annotation(CONTAINER_PREFIX))
        lists.append(f"{subject.items(each.field)}.transformList(i, c, {each.condition}, {fields})")
    if subject is not EPHEMERAL_CONTAINERS:
        path, text = subject.item_pointer("volumes", "image", "reference"), 'c.image.?reference.orValue("").trim()'
        fields = record(path=path, text=text, annotation=annotation(VOLUME_PREFIX))
        lists.append(f"{subject.items('volumes')}.transformList(i, c, has(c.image), {fields})")
    return joined(lists)


def _is_fitted(variables: PolicyVariables, profile: Profile) -> str:
    """A quick test that `image` needs no parsing, where there is one. Each pod passes the policy twice."""
    mapper = mapper_for(profile)
    mirrors = [parse_prefix(mirror.to) or "" for mirror in profile.images.mirrors]
    targets = [each for each in mirrors if not any(is_under(source.name, each) for source, _, _ in mapper.overrides)]
    if not targets:
        return ""
    is_there = references.is_under_any(variables, "inPlace", targets, "image.text")
    return f'{is_there} && image.text.contains("@")' if profile.images.digests else is_there


def _routed(variables: PolicyVariables, profile: Profile) -> str:
    """Where `source` goes: `keep` comes first, then the overrides, the targets and the mirrors."""
    mapper, result = mapper_for(profile), "dyn(source)"
    if mapper.mirrors:
        is_in_place = references.is_under_any(variables, "inPlace", mapper.targets, "source.name")
        result = f"{is_in_place} ? dyn(source) :\n{_mirrored(variables, mapper)}"
    if mapper.in_full:
        is_asked = references.is_under_any(variables, "inFull", mapper.in_full, "source.name")
        is_short = f"!source.written.matches({literal(_NAMES_DOCKER_HUB)}) && source.name.startsWith({HUB})"
        in_full = record(written="source.name", name="source.name", tag="source.tag", digest="source.digest")
        result = f"{is_asked} && {is_short} ? dyn({in_full}) :\n{result}"
    if mapper.overrides:
        result = _overridden(variables, mapper, otherwise=result)
    if profile.images.keep:
        result = f"{references.is_kept(variables, profile.images.keep, 'source')} ? dyn(source) :\n{result}"
    return result


def _overridden(variables: PolicyVariables, mapper: ImageMapper, otherwise: str) -> str:
    rows: dict[str, list[dict[str, dict[str, str]]]] = {}
    for source, target, _ in mapper.overrides:
        rows.setdefault(source.name, []).append({"source": as_data(source), "target": as_data(target)})
    own = variables.add_table("overrides", rows).get("source.name", "[]")
    renamed = record(written="string(to.written)", name="string(to.name)", tag="source.tag", digest="source.digest")
    is_there = 'to.name == source.name && to.tag == source.tag && (to.digest == "" || to.digest == source.digest)'
    result = bind("to", "found[0].target", f'to.tag + to.digest == "" ? dyn({renamed}) : {is_there} ? dyn(source) : to')
    found = f"{own}.filter(override, {matches('override.source', 'source')})"
    return bind("found", found, f"found.size() > 0 ? {result} :\n{otherwise}")


def _mirrored(variables: PolicyVariables, mapper: ImageMapper) -> str:
    """Where the mirrors send `source`. An image that would become no reference stays as it is."""
    rows: dict[str, object] = {}
    for prefix, mirror in mapper.mirrors:
        row = {"written": mirror.to.removesuffix("/"), "name": parse_prefix(mirror.to), "flatten": mirror.flatten}
        rows.setdefault(prefix, row)
    mirrors = PrefixTable(variables, "mirrors", rows)
    # This is `prefix_path`: a registry becomes one segment, without colons or brackets.
    host = 'source.name.find("^[^/]+").replace("[", "").replace("]", "").replace(":", "-").find("[^-](?:.*[^-])?")'
    below = f'prefix == "" ? "/" + {host} + source.name.find("/.*") : source.name.substring(prefix.size())'
    rest = 'mirror.flatten && below != "" ? "/" + below.substring(1).replace("/", "-") : below'
    target = record(
        written="string(mirror.written) + rest",
        name="string(mirror.name) + rest",
        tag="source.tag",
        digest="source.digest",
    )
    is_valid = f'target.written.contains("/") && target.written.size() <= {_LONGEST_NAME}'
    result = bind("target", target, f"{is_valid} ? dyn(target) : dyn(source)")
    result = bind("below", below, "\n" + bind("rest", rest, "\n" + result))
    result = bind("mirror", mirrors.table.get("prefix", "{}"), "\n" + result)
    prefix = f'({mirrors.holding("source.name")} + [""])[0]'
    return bind("prefix", prefix, f"\n!{mirrors.table.has('prefix')} ? dyn(source) : {result}")


def _digest(variables: PolicyVariables, profile: Profile, source: str) -> str:
    """The target's digest, or else its pin. A new tag in the same repository is not what the source's pin names."""
    if not profile.images.digests:
        return "target.digest"
    digests = variables.add_table("digests", {name: f"@{pin}" for name, pin in profile.images.digests.items()})
    latest = digests.get('(key + ":latest")', literal(""))
    pin = bind("key", "r.name + r.tag + r.digest", digests.get("key", f'key == r.name ? {latest} : dyn("")'))
    owners = f"(target.name == {source}.name ? [dyn(target)] : [dyn({source}), dyn(target)])"
    return f'(target.digest != "" ? target.digest :\n({owners}.map(r, string({pin})).filter(pin, pin != "") + [""])[0])'
