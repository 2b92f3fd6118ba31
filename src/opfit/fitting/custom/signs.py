"""Signs that a custom resource becomes pods, where its schema shows no field for their settings."""

from collections.abc import Iterator, Sequence

from opfit.data.paths import Path
from opfit.fitting.custom.levels import PULL_SECRETS
from opfit.fitting.custom.pod_specs import is_about_rules
from opfit.fitting.entries import words_of
from opfit.fitting.images.recognise import MACHINE_WORDS
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.settings.table import PLACEMENT

_SIGNS_OF_PODS = PLACEMENT | {"replicas", "instances", "containers", "imagePullPolicy", PULL_SECRETS}
# Further in, such a key is usually part of a program's own configuration.
_DEEPEST_SIGN = 3


def holds_pod_fields(spec: Cursor, pods: list[Path]) -> bool:
    """Whether containers or tolerations appear at any depth, outside the pod specs that were found."""
    return any((each / "containers").sequence or (each / "tolerations").sequence for each in _sections(spec, pods))


def suggests_pods(spec: Cursor) -> bool:
    """Whether it has an image at any depth, or a key such as `replicas` near its top and outside lists."""
    sections = list(_sections(spec))
    near = (each for each in sections if len(each.path) <= _DEEPEST_SIGN and int not in map(type, each.path))
    signs = _SIGNS_OF_PODS & {key for each in near for key in each.mapping}
    if is_about_images(spec.resource):
        return bool(signs - {PULL_SECRETS})
    with_images = (each for each in sections if (each / "image").value)
    return bool(signs) or any(MACHINE_WORDS.isdisjoint(words_of(str(each.path))) for each in with_images)


def is_about_images(resource: Resource) -> bool:
    """Whether its kind names an image and does not run it, as an ImageRepository does."""
    return "image" in words_of(resource.kind)


def _sections(section: Cursor, skipped: Sequence[Path] = ()) -> Iterator[Cursor]:
    """A section and all inside it, but for rules about pods."""
    if isinstance(section.value, dict | list) and section.path not in skipped:
        yield section
        for step, value in section.value.items() if isinstance(section.value, dict) else enumerate(section.value):
            if isinstance(value, dict | list) and not (isinstance(step, str) and is_about_rules(step)):
                yield from _sections(section / step, skipped)
