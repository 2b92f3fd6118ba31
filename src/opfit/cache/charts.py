"""Rendering each chart once for each input that can make a difference to it."""

import datetime
import re
import tarfile
import time
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from opfit.cache.clock import clock_reads, with_slow_clock
from opfit.cache.entries import CacheEntry, entry_for
from opfit.sources.charts import render_chart
from opfit.sources.options import Chart, ValuesText
from opfit.sources.renderer import Renderer, Rendering, chart_texts, keywords_in, render_secrets, template_actions
from opfit.system.errors import InputError

_ASKS_BY_NAME = re.compile(rb'APIVersions\.Has\s+"([^"]+)"')
_WHOLE_CAPABILITIES = re.compile(rb"Capabilities(?!\.)")
_REQUIRED_VERSION = re.compile(rb"kubeVersion\"?:")
_API_VERSION = re.compile(rb"(?<![\w.-])[\w-]+(?:\.[\w-]+)+/v\d\w*")
_GROUP = re.compile(rb"group: ['\"]?([\w-]+\.[\w.-]+)")
_LONGEST_GROUP = 253
_MAKES_KEYS = re.compile(rb"gen[A-Z]")
# Making RSA keys for each cluster takes helm as long as a chart of this many bytes does.
_SIZE_OF_KEYS = 10**7

# By its key, each rendering that has been used, with its second text for as long as that has not.
EarlierRenderings = dict[str, tuple[Rendering, str | None]]


class Traits(Struct, frozen=True):
    """What a chart's templates can depend on, told from their text."""

    reads_kube_version: bool
    reads_api_versions: bool
    # Whether a template works out which API to ask about, so that it may be any.
    asks_for_any: bool
    clock_reads: int
    # The words of its actions that decide how it is rendered.
    keywords: bytes
    may_have_crds: bool
    # The groups of the CRDs that its files spell out. Only a render shows which it really has.
    crd_groups: frozenset[str]
    # The groups and versions that it is likely to ask the cluster about.
    asks_for: frozenset[str]
    # Roughly how long it takes to render and to fit, counted in the bytes of its files.
    size: int

    @property
    def reads_clock(self) -> bool:
        return self.clock_reads > 0


_known_traits: dict[str, Traits] = {}


def traits_of(chart: Chart) -> Traits:
    """The traits of a local chart with its values, which are read once for each content."""
    entry = entry_for([Chart(chart.location, chart.values, chart.sets)]).part("traits")
    traits = _known_traits.get(entry.key) or entry.read(Traits)
    if traits is None:
        entry.write(traits := _read_traits(chart))
    if entry.key:
        _known_traits[entry.key] = traits
    return traits


def _read_traits(chart: Chart) -> Traits:
    texts = chart_texts(chart.location, chart)
    actions = template_actions(texts)
    asked = _ASKS_BY_NAME.findall(actions)
    reads_all = bool(_WHOLE_CAPABILITIES.search(actions))
    asks_for_any = reads_all or len(asked) < actions.count(b"APIVersions")
    keywords = keywords_in(actions)
    with_crds = [text for text in texts if b"CustomResourceDefinition" in text]
    return Traits(
        reads_kube_version=reads_all or b"KubeVersion" in actions or any(map(_REQUIRED_VERSION.search, texts)),
        reads_api_versions=asks_for_any or bool(asked),
        asks_for_any=asks_for_any,
        clock_reads=clock_reads(actions) if {b"now", b"ago"}.intersection(keywords.split()) else 0,
        keywords=keywords,
        may_have_crds=bool(with_crds),
        crd_groups=frozenset(group.decode() for text in with_crds for group in _GROUP.findall(text)),
        asks_for=frozenset(name for text in (texts if asks_for_any else asked) for name in _api_versions_in(text)),
        size=sum(map(len, texts)) + (_SIZE_OF_KEYS if _MAKES_KEYS.search(keywords) else 0),
    )


def _api_versions_in(text: bytes) -> Iterator[str]:
    """Each GROUP/VERSION in a text. Only what precedes a version is searched, since trying every word takes long."""
    for version in re.finditer(rb"/v\d\w*", text):
        for name in _API_VERSION.findall(text, max(version.start() - _LONGEST_GROUP, 0), version.end()):
            yield name.decode()


def narrowed(chart: Chart) -> Chart:
    """The chart without the capabilities that it never reads, so that clusters which differ in those share a render."""
    traits = traits_of(chart)
    chart = chart if traits.reads_kube_version else replace(chart, kube_version="")
    return chart if traits.reads_api_versions else replace(chart, api_versions=())


def with_api_versions(chart: Chart, served: set[str]) -> Chart:
    """The chart with those of the served APIs that it may ask about. Any other then does not render it again."""
    traits = traits_of(chart)
    relevant = (each for each in served if traits.asks_for_any or "/".join(each.split("/")[:2]) in traits.asks_for)
    return replace(chart, api_versions=(*chart.api_versions, *sorted(relevant)))


def has_secret_values(chart: Chart) -> bool:
    """Whether any of the chart's values, once they are read, was decrypted or came from a Secret."""
    return any(isinstance(each, ValuesText) and each.decoy for each in chart.values)


def generates(rendering: Rendering) -> bool:
    """Whether the chart's two renders differ."""
    return rendering.again not in (None, rendering.text)


def for_today(entry: CacheEntry) -> CacheEntry:
    """The entry of a result that may depend on the date."""
    return entry.part(datetime.date.today(), datetime.datetime.now(datetime.UTC).date())


class CachingRenderer(Renderer):
    """Takes a chart's rendering from the cache. One with a generated or a secret value is never stored.

    Renderers that share `earlier` still get generated values of their own, for one run of helm each.
    """

    def __init__(self, earlier: EarlierRenderings | None = None) -> None:
        super().__init__()
        self._earlier = {} if earlier is None else earlier

    def rendering(self, chart: Chart, name: str, namespace: str) -> Rendering:
        entry, traits = entry_for([chart]).part("rendering", name, namespace), traits_of(chart)
        if traits.reads_clock:
            entry = for_today(entry)
        if earlier := self._earlier.get(entry.key):
            known, spare = earlier
            self._earlier[entry.key] = known, None
            if spare and generates(known):
                return replace(known, chart=chart, text=spare, again=known.text)
            text = render_chart(chart, name, namespace) if generates(known) else known.text
            return replace(known, chart=chart, text=text)
        if (found := entry.read(Rendering)) is None:
            found = self._rendering(chart, name, namespace, traits.keywords)
            if not generates(found):
                found = replace(found, again=None)
                if not has_secret_values(chart):
                    entry.write(replace(found, chart=Chart("")))
        if entry.key:
            # The second text of a chart that reads the clock has the wrong time.
            self._earlier[entry.key] = found, None if traits.reads_clock else found.again
        return replace(found, chart=chart)

    def _two_texts(self, chart: Chart, name: str, namespace: str, second: Chart | None = None) -> tuple[str, str]:
        """Two renders, of which the second has an earlier time, since only then does a time show as generated."""
        if not (reads := traits_of(chart).clock_reads):
            return super()._two_texts(chart, name, namespace)
        # Whatever is wrong with the chart, helm reports it below.
        with (
            suppress(OSError, EOFError, tarfile.TarError, InputError),
            with_slow_clock(chart.location) as (copy, slowed),
        ):
            if slowed == reads:
                return super()._two_texts(chart, name, namespace, replace(chart, location=copy))
        again = render_chart(chart, name, namespace)
        time.sleep(1 - time.time() % 1)
        return render_chart(chart, name, namespace), again


def render_defaults(chart: Chart, name: str, namespace: str) -> str:
    """The Secrets of a chart that is given no values. What it generates in them is never used, so they are cached."""
    entry = entry_for([chart]).part("default secrets", name, namespace)
    if (text := entry.read(str)) is None:
        entry.write(text := render_secrets(chart, name, namespace))
    return text
