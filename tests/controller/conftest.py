import itertools

import pytest

from tests.controller.support import Space
from tests.support.controller import Controller, install_manifests

_NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def controller(cluster):
    install_manifests(cluster, "--custom-resource", "things.test.example.com", "--watch-recipe", "zalando-postgres")
    with Controller(cluster) as running:
        yield running
    assert [line for line in running.logs() if "trace" in line] == []


@pytest.fixture
def space(cluster, controller):
    return Space(cluster, f"test-{next(_NUMBERS)}")
