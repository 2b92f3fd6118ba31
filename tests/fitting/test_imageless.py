"""Fits that share what they know of objects without images give the results of fits that do not."""

import pytest

from opfit.fitting.context import Context
from opfit.fitting.engine import fit
from opfit.fitting.images.finders import find_images
from opfit.fitting.images.imageless import Imageless
from opfit.objects.reader import read_resources
from opfit.profile.load import load_profile
from tests.support.objects import as_yaml, config_map, workload


def outcome(resources, mirror, imageless=None):
    result = fit(resources, load_profile([], [("--mirror", mirror)]), Context(imageless=imageless))
    return [each.body for each in result.resources], result.findings


@pytest.mark.parametrize(
    "body",
    [
        workload(),
        config_map({"image": "quay.io/acme/agent:1"}),
        config_map({"source": "quay.io/acme/agent"}),
        config_map({"imageRegistry": "quay.io"}),
        config_map({"image": "docker://quay.io/acme/agent:1"}),
    ],
)
def test_an_object_with_a_sign_of_an_image_is_read_for_each_profile(body):
    resources, shared = read_resources(as_yaml(body)), Imageless()
    outcome(resources, "first.test", shared)
    assert outcome(resources, "second.test", shared) == outcome(resources, "second.test") != ([body], [])


def test_an_object_is_read_again_where_the_profile_makes_a_registry_of_a_name_in_it():
    resources, shared = read_resources(as_yaml(config_map({"source": "corp.example/team/agent"}))), Imageless()
    assert find_images(resources, ["first.test"], shared).left_alone == []
    relabelled = resources[0].with_body(resources[0].body | {"metadata": {"name": "config", "labels": {"a": "b"}}})
    assert shared.hosts_in(relabelled) == {"corp.example"}
    assert len(find_images(resources, ["corp.example"], shared).left_alone) == 1


def test_a_changed_object_and_the_one_that_was_read_do_not_answer_for_each_other():
    plain, with_image = config_map({"a": "b"}), config_map({"image": "quay.io/acme/agent:1"})
    for written, changed in ((plain, with_image), (with_image, plain)):
        (read,), shared = read_resources(as_yaml(written)), Imageless()
        both = sorted([read, read.with_body(changed)], key=lambda each: each.body == with_image)
        assert [len(find_images([each], (), shared).images) for each in both] == [0, 1]
