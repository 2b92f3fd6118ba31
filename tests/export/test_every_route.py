"""From one reading of a source, every route gives the same objects."""

from random import Random

import pytest

from opfit.sources.load import load_sources
from tests.export.support import assert_same, export_chart, export_overlay, helm_template, kustomize_build
from tests.support import corpus, generate, tools
from tests.support.cli import run
from tests.support.objects import profile, resources


def hold_law(directory, loaded, wanted, helm):
    expected = export_chart(directory / "chart", loaded, wanted)
    assert_same(helm_template(directory / "chart", helm=helm), expected)
    export_overlay(directory / "overlay", loaded, wanted)
    assert_same(kustomize_build(directory / "overlay"), expected)


@pytest.mark.slow
def test_on_seeded_operators(tmp_path):
    for seed in range(16 * generate.SCALE):
        random = Random(seed)
        hold_law(tmp_path, resources(generate.operator(random)), profile(generate.profile_spec(random)), 3 + seed % 2)


@corpus.needs_corpus
@pytest.mark.slow
@pytest.mark.parametrize("name", corpus.DISTRIBUTIONS)
def test_on_the_corpus(name, tmp_path):
    """Each operator has one Helm for its plain chart, and the other for its fitted one."""
    plain, fitted = (3, 4) if sorted(corpus.DISTRIBUTIONS).index(name) % 2 else (4, 3)
    loaded = load_sources([corpus.source(name)])
    expected = export_chart(tmp_path / "chart", loaded, profile())
    assert_same(helm_template(tmp_path / "chart", helm=plain), expected)
    wanted = profile(generate.FULL_PROFILE | generate.CLUSTER_WIDE_PROFILE)
    hold_law(tmp_path, [*loaded, *load_sources(corpus.samples(name)[:1])], wanted, fitted)
    run(tools.program("helm", fitted), "lint", "--strict", tmp_path / "chart")
