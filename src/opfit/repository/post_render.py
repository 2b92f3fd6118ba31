"""What helm-controller does to a chart's objects before it applies them."""

from collections.abc import Mapping, Sequence
from typing import Any

from opfit.codec.emitter import dump
from opfit.data.paths import assign, lookup
from opfit.objects.reader import read_resources
from opfit.objects.resource import Resource
from opfit.repository.kustomize import built_text
from opfit.repository.model import DeployedRelease
from opfit.sources.patches import INDEX, without_index


def is_hook(resource: Resource) -> bool:
    return bool(lookup(resource.outline, "metadata", "annotations", "helm.sh/hook"))


def post_rendered(release: DeployedRelease, resources: Sequence[Resource]) -> list[Resource | None]:
    """Each object after the release's post-renderers, or None if they delete it. Leave out those from `crds/`."""
    shown = {
        at: each for at, each in enumerate(resources) if release.post_render_strategy != "nohooks" or not is_hook(each)
    }
    if not (release.post_renderers and shown):
        return list(resources)
    text = "---\n".join(dump(assign(each.body, INDEX, f"n{at}")) for at, each in shown.items())
    title = f"the postRenderers of {release.declaration.label}"
    for step in release.post_renderers:
        files = {"rendered.yaml": text, "kustomization.yaml": dump({"resources": ["rendered.yaml"], **step})}
        # A chart's output may hold generated values, which no cache may keep.
        text = built_text({name: each.encode() for name, each in files.items()}, ".", title, is_repeatable=False)
    result = [None if at in shown else each for at, each in enumerate(resources)]
    labels = {each.label: at for at, each in shown.items()}
    for each in read_resources(text, title):
        # A patch that replaces all annotations takes the position with them.
        position = lookup(each.body, *INDEX)
        if (at := int(position[1:]) if position else labels.get(each.label)) is not None:
            result[at] = resources[at].with_body(without_index(each.body) if position else each.body)
    return result


def with_common_metadata(resource: Resource, common: Mapping[str, Any]) -> Resource:
    body = resource.body if common else resource.outline
    for section in ("labels", "annotations"):
        if isinstance(added := common.get(section), dict):
            body = assign(body, ("metadata", section), (lookup(body, "metadata", section) or {}) | added)
    return resource.with_body(body) if common else resource
