"""A chart's hooks: which run when, and in which order."""

from collections.abc import Iterable, Iterator

from opfit.cluster.release.desired import Desired
from opfit.data.paths import lookup
from opfit.objects.crds import is_crd
from opfit.objects.resource import Resource
from opfit.results.codes import Code
from opfit.results.findings import Finding, warning

_RUN = frozenset(("pre-install", "post-install", "pre-upgrade", "post-upgrade"))


def hook_events(resource: Resource) -> set[str]:
    """A CRD or a namespace is installed like any other, since a hook is deleted and made again."""
    is_lasting = is_crd(resource) or resource.kind == "Namespace"
    return set() if is_lasting else _listed(lookup(resource.outline, "metadata", "annotations", "helm.sh/hook"))


def is_installed(resource: Resource) -> bool:
    events = hook_events(resource)
    return not events or not events.isdisjoint(_RUN)


def hooks_not_run(resources: Iterable[Resource]) -> Iterator[Finding]:
    for resource in resources:
        if others := sorted(hook_events(resource) - _RUN):
            message = (
                f"{resource.label} is a {' and '.join(others)} hook, and opfit runs only install and upgrade hooks"
            )
            yield warning(Code.HOOK_NOT_RUN, resource, message, "apply it from `opfit render` when it is needed")


def hooks_for(hooks: Iterable[Desired], event: str) -> list[Desired]:
    """By weight. Among equals, what runs comes after what it may need."""

    def order(hook: Desired) -> tuple[int, bool, bool, str]:
        weight = str(hook.annotations.get("helm.sh/hook-weight", "0")).strip()
        number = int(weight) if weight.lstrip("+-").isdecimal() and len(weight.lstrip("+-")) + 1 >= len(weight) else 0
        return number, hook.id.kind in ("Job", "Pod"), hook.id.kind.endswith("Binding"), hook.id.name

    return sorted((hook for hook in hooks if event in hook_events(hook.resource)), key=order)


def delete_policies(hook: Desired) -> set[str]:
    return _listed(hook.annotations.get("helm.sh/hook-delete-policy"))


def _listed(text: object) -> set[str]:
    return {word.strip() for word in str(text or "").split(",")} - {""}
