"""An empty profile changes nothing; fitting twice equals fitting once; only sites change."""

import json
from pathlib import Path
from random import Random

import pytest

from opfit.data.patch import differences
from opfit.fitting import fit
from opfit.objects.crds import defined_kind, is_crd
from opfit.objects.reader import read_resources
from opfit.objects.writer import write_resources
from opfit.profile.profile import Profile
from opfit.sources.load import load_sources
from tests.support import corpus, generate
from tests.support.cli import run
from tests.support.objects import as_yaml, profile


def read_by_kubectl(text):
    printed = run("kubectl", "annotate", "--local", "--filename=-", "--output=json", "absent-", input=text).stdout
    decoder, values, position = json.JSONDecoder(), [], 0
    while position < len(printed):
        value, end = decoder.raw_decode(printed, position)
        values, position = [*values, value], end + 1
    return values


def hold_laws(text, wanted, read):
    assert write_resources(fit(read_resources(text), Profile(), complete=True).resources) == text
    result = fit(read_resources(text), wanted)
    assert [each for each in result.findings if each.severity == "error"] == []
    once = write_resources(result.resources)
    assert write_resources(fit(read_resources(once), wanted).resources) == once
    for resource, before, after in zip(result.resources, read(text), read(once), strict=True):
        sites = [change.site.path for change in result.changes if change.site.resource is resource]
        for path, _, _ in differences(before, after):
            assert any(site[: len(path)] == path[: len(site)] for site in sites), (resource, path)
    return result


def test_on_seeded_operators():
    changes = 0
    for seed in range(150 * generate.SCALE):
        random = Random(seed)
        text, wanted = "# header\n" + as_yaml(*generate.operator(random)), profile(generate.profile_spec(random))
        read = read_by_kubectl if seed % 20 == 0 else lambda text: [each.body for each in read_resources(text)]
        changes += len(hold_laws(text, wanted, read).changes)
    assert changes > 1000


@corpus.needs_corpus
@pytest.mark.slow
@pytest.mark.parametrize("name", corpus.DISTRIBUTIONS)
def test_on_the_corpus_with_its_samples(name):
    if name in corpus.SINGLE_FILES:
        assert write_resources(load_sources([corpus.source(name)])).encode() == Path(corpus.source(name)).read_bytes()
    loaded = load_sources([corpus.source(name), *corpus.samples(name)])
    # Schemas are most of the text, and only those of the resources here take part.
    kinds = {(each.group, each.kind) for each in loaded}
    text = write_resources(each for each in loaded if not is_crd(each) or defined_kind(each) in kinds)
    assert hold_laws(text, profile(generate.FULL_PROFILE | generate.CLUSTER_WIDE_PROFILE), read_by_kubectl).changes
