"""Fits that share what they know of objects without images give the results of fits that do not."""

import pytest

from opfit.fitting import Context, fit
from opfit.fitting.image_sites import find_images, images_in
from opfit.fleet.imageless import ImagelessCache
from opfit.objects.reader import read_resources
from opfit.profile.load import load_profile
from tests.support.objects import as_yaml, config_map, workload


def outcome(resources, mirror, search=images_in):
    result = fit(resources, load_profile([], [("--mirror", mirror)]), Context(search_images=search))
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
def test_an_object_with_a_sign_of_an_image_is_searched_for_each_profile(body):
    resources, search = read_resources(as_yaml(body)), ImagelessCache().search
    outcome(resources, "first.test", search)
    assert outcome(resources, "second.test", search) == outcome(resources, "second.test") != ([body], [])


def test_a_changed_object_and_the_one_that_was_read_do_not_answer_for_each_other():
    plain, with_image = config_map({"a": "b"}), config_map({"image": "quay.io/acme/agent:1"})
    for written, changed in ((plain, with_image), (with_image, plain)):
        (read,), search = read_resources(as_yaml(written)), ImagelessCache().search
        for each in sorted([read, read.with_body(changed)], key=lambda each: each.body == with_image):
            assert outcome([each], "m.test", search) == outcome([each], "m.test")


def test_an_object_is_searched_again_where_the_profile_makes_a_registry_of_a_name_in_it():
    resources, search = (
        read_resources(as_yaml(config_map({"source": "corp.example/team/agent"}))),
        ImagelessCache().search,
    )
    assert [len(find_images(resources, [host], search).left_alone) for host in ("first.test", "corp.example")] == [0, 1]
