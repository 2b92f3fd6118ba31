"""Whatever shape an object has, fitting, checking and exporting it end in a result or a message, never a crash."""

from random import Random

import pytest

import opfit
from opfit.data.paths import ABSENT, assign
from opfit.export.helm.chart import chart_files
from opfit.export.kustomize import kustomize_files
from opfit.fitting import fit
from opfit.objects.reader import read_resources
from opfit.sources.unbundle import unbundled
from tests.checks import mutations
from tests.support import generate
from tests.support.bundles import csv
from tests.support.cli import EXAMPLE
from tests.support.cluster import node_object
from tests.support.kafka import BAD
from tests.support.objects import as_yaml, profile, thing

ODD = [None, ABSENT, "text", "", 5, -1, 1.5, True, [], [None], ["a"], [[1]], [{}], {}, {"a": None}, {"name": ["a"]}]
WANTED = generate.FULL_PROFILE | {
    "components": [{"names": ["*"], "env": [{"name": "A", "value": "b"}], "resources": {"limits": {"cpu": "1"}}}]
}
AWX = thing(
    "awx.ansible.com/v1beta1",
    "AWX",
    "a",
    "spec: {image: a.io/a, image_version: '1', tolerations: '[]', image_pull_secrets: [a], ee_images: []}",
)
SUBSCRIPTION = thing(
    "operators.coreos.com/v1alpha1", "Subscription", "demo", "spec: {name: demo, config: {nodeSelector: {a: b}}}"
)


@pytest.mark.slow
def test_on_seeded_damage():
    groups = [
        [each.body for each in opfit.load(EXAMPLE)],
        mutations.OWN,
        [BAD],
        [AWX],
        [csv(namespace="ns"), SUBSCRIPTION],
    ]
    finished = 0
    for seed in range(500 * generate.SCALE):
        random = Random(seed)
        bodies = [*random.choice(groups), node_object("a", {"pool": "infra", "zone": "a"}, ["a=b:NoSchedule"])]
        path, _ = random.choice([pair for pair in mutations.places(bodies, ()) if len(pair[0]) > 1])
        *bodies, node = assign(bodies, path, odd := random.choice(ODD))
        try:
            resources = read_resources(as_yaml(*bodies))
            resources = unbundled(resources, "ns") if seed % 2 else resources
            opfit.check(opfit.fit(resources, WANTED), nodes=[node])
            fitted = fit(resources, profile(WANTED), complete=True)
            if seed % 4 < 2:
                chart_files(fitted, "c", "1.0.0", crds_apart=False), kustomize_files(fitted)
            finished += 1
        except opfit.InputError:
            continue
        except Exception as error:
            raise AssertionError(f"seed {seed}: {path} = {odd!r}") from error
    assert finished > 400
