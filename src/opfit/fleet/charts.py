"""Rendering each chart once for each input that can make a difference to it."""

import re
from collections.abc import Iterator
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from opfit.fleet.cache import digest_of, recall, remember
from opfit.fleet.fingerprints import program_fingerprint, source_fingerprint
from opfit.objects.crds import api_versions_of
from opfit.objects.reader import read_crds
from opfit.sources.options import Chart
from opfit.sources.unstable import Renderer, Rendering, chart_texts, template_actions

_ASKS_BY_NAME = re.compile(rb'APIVersions\.Has\s+"([^"]+)"')
_WHOLE_CAPABILITIES = re.compile(rb"Capabilities(?!\.)")
_REQUIRED_VERSION = re.compile(rb"kubeVersion\"?:")
_API_VERSION = re.compile(rb"(?<![\w.-])[\w-]+(?:\.[\w-]+)+/v\d\w*")
_GROUP = re.compile(rb"group: ['\"]?([\w-]+\.[\w.-]+)")
_LONGEST_GROUP = 253


class Traits(Struct, frozen=True):
    """What a chart's templates can depend on, told from their text."""

    reads_kube_version: bool
    reads_api_versions: bool
    # The groups of the CRDs that its files spell out. Only a render shows which it really has.
    crd_groups: frozenset[str]
    # The groups and versions that it may ask the cluster about.
    asks_for: frozenset[str]
    # The bytes in its files, which tell roughly how long it takes to render and to fit.
    size: int


@cache
def _traits(fingerprint: str, location: str, values: tuple[str, ...]) -> Traits:
    key = digest_of("traits", program_fingerprint(), fingerprint)
    if known := recall(key, Traits):
        return known
    chart = Chart(location, values)
    texts = chart_texts(location, chart)
    actions = template_actions(texts)
    asked = _ASKS_BY_NAME.findall(actions)
    # A question that a template puts together may be about any API that the chart or its values name.
    sources = asked if len(asked) == actions.count(b"APIVersions") else texts
    asks_for = frozenset(name for text in sources for name in _api_versions_in(text))
    reads_all = bool(_WHOLE_CAPABILITIES.search(actions))
    with_crds = (text for text in texts if b"CustomResourceDefinition" in text)
    traits = Traits(
        reads_kube_version=reads_all or b"KubeVersion" in actions or any(map(_REQUIRED_VERSION.search, texts)),
        reads_api_versions=reads_all or b"APIVersions" in actions,
        crd_groups=frozenset(group.decode() for text in with_crds for group in _GROUP.findall(text)),
        asks_for=asks_for,
        size=sum(map(len, texts)),
    )
    remember(key, traits)
    return traits


def _api_versions_in(text: bytes) -> Iterator[str]:
    """Only the text before each version is searched, since trying every word of a chart's CRDs takes long."""
    for version in re.finditer(rb"/v\d\w*", text):
        for name in _API_VERSION.findall(text, max(version.start() - _LONGEST_GROUP, 0), version.end()):
            yield name.decode()


def traits_of(chart: Chart) -> Traits:
    return _traits(source_fingerprint(chart), chart.location, tuple(chart.values))


def narrowed(chart: Chart) -> Chart:
    """Without the capabilities that it never reads, so that clusters which differ in those share its rendering."""
    traits = traits_of(chart)
    chart = chart if traits.reads_kube_version else replace(chart, kube_version="")
    return chart if traits.reads_api_versions else replace(chart, api_versions=())


def with_api_versions(chart: Chart, served: set[str]) -> Chart:
    """The chart is told only what it may ask about, so that a CRD in another release does not render it again."""
    asks_for = traits_of(chart).asks_for
    relevant = sorted(each for each in served if "/".join(each.split("/")[:2]) in asks_for)
    return replace(chart, api_versions=(*chart.api_versions, *relevant))


def rendering_key(chart: Chart, name: str, namespace: str) -> str:
    inputs = (source_fingerprint(chart), name, namespace, chart.kube_version, list(chart.api_versions))
    return digest_of("rendering", program_fingerprint(), *inputs)


class CachingRenderer(Renderer):
    def rendering(self, chart: Chart, name: str, namespace: str) -> Rendering:
        key = rendering_key(chart, name, namespace)
        if known := recall(key, Rendering):
            return replace(known, chart=chart)
        rendering = super().rendering(chart, name, namespace)
        remember(key, rendering)
        return rendering


def render_into_cache(chart: Chart, name: str, namespace: str) -> list[str]:
    """Gives the API versions that the chart's CRDs serve, which are remembered too."""
    text = CachingRenderer().rendering(chart, name, namespace).text
    served = api_versions_of(read_crds(text, f"{chart.name} (rendered)"))
    remember(served_key(chart, name, namespace), served)
    return served


def served_key(chart: Chart, name: str, namespace: str) -> str:
    return digest_of("served", rendering_key(chart, name, namespace))
